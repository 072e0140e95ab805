"""Where a scene lies: its regions and its latitude."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from rasterio import warp
from rasterio.crs import CRS
from rasterio.transform import xy

from cloudsieve import Mission, read_scene
from cloudsieve.errors import BadInput
from cloudsieve.scenes import capture_of, regions_of, write_scene
from cloudsieve.scenes.maps.corners import georeference_from
from cloudsieve.scenes.maps.georeference import ground_of
from cloudsieve.scenes.metadata import describe
from tests.host.making import bare_scene

PIXELS = np.zeros((4, 100, 200), np.uint8)
DEGREES = {"crs": "EPSG:4326", "transform": [0.01, 0, 4, 0, -0.01, 52]}
POINTS = [[0, 0, 4, 52, 0], [0, 200, 6, 52, 0], [100, 0, 4, 51, 0], [100, 200, 6, 51, 0]]
ONE = [1.0] + [0.0] * 19
RPCS = {
    **{"line_off": 49.5, "line_scale": 50, "samp_off": 99.5, "samp_scale": 100},
    **{"lat_off": 51.5, "lat_scale": 0.5, "long_off": 5, "long_scale": 1},
    **{"height_off": 0, "height_scale": 1, "line_den_coeff": ONE, "samp_den_coeff": ONE},
    **{"line_num_coeff": [0, 0, -1] + [0] * 17, "samp_num_coeff": [0, 1] + [0] * 18},
}
PLACES = [DEGREES, {"crs": "EPSG:4326", "gcps": POINTS}, {"rpcs": RPCS}]
UTM = {"crs": "EPSG:32631", "transform": [30, 0, 5e5, 0, -30, 5.2e6]}


def found(place, *regions, **fields):
    return regions_of(bare_scene(PIXELS, georeference=place, **fields), Mission(regions=regions))


def test_pixels_are_clipped_and_halved_for_a_mosaic():
    scene, mission = bare_scene(PIXELS), Mission().with_regions("191,3,50,4", "191,3,50,4")
    assert regions_of(scene, mission) == ((191, 3, 9, 4),)
    assert regions_of(replace(scene, bayer="rggb"), mission) == ((95, 1, 26, 3),)
    with pytest.raises(BadInput, match=r"0,100,5,5 lies outside bare, which is 200 x 100"):
        regions_of(scene, Mission().with_regions("0,100,5,5"))


def test_a_region_may_belong_to_one_file():
    region = {"x": 1, "y": 2, "width": 3, "height": 4, "file": "A.raw"}
    assert found({}, region, path=Path("x/a.raw")) and not found({}, region, path=Path("b.raw"))


@pytest.mark.parametrize("place", PLACES)
def test_bounds_under_each_kind_of_georeference(place):
    near, far = {"bounds": [4.505, 51.205, 7, 51.795]}, {"bounds": [-70, -30, -60, -20]}
    assert found(place, near, far) == ((50, 20, 150, 60),)
    assert capture_of(bare_scene(PIXELS, georeference=place)).latitude == pytest.approx(52)


def test_bounds_in_the_scenes_own_crs():
    assert found(UTM, {"bounds": [500_300, 5_199_100, 500_900, 5_199_700], "crs": 32631}) == (
        (10, 10, 20, 20),
    )


def test_geojson_gives_a_rectangle_around_each_shape_that_is_in_the_scene(tmp_path):
    def position(column, row):
        x, y = 5e5 + 30 * column, 5.2e6 - 30 * row
        return np.ravel(warp.transform("EPSG:32631", "EPSG:4326", [x], [y])).tolist()

    ring = [position(*at) for at in ((10.5, 20.5), (39.5, 25), (20, 49.5), (10.5, 20.5))]
    antipodes = [[x - 180, -y] for x, y in ring]
    shapes = [
        {"type": "MultiPolygon", "coordinates": [[ring], [antipodes]]},
        {"type": "Point", "coordinates": [*position(150.5, 7.5), 12]},
        None,
    ]
    features = [{"type": "Feature", "geometry": shape} for shape in shapes]
    (tmp_path / "a.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    assert found(UTM, {"geojson": str(tmp_path / "a.json")}) == ((10, 20, 30, 30), (150, 7, 1, 1))


def test_a_scene_across_the_antimeridian():
    place = {"crs": "EPSG:32660", "transform": [1000, 0, 7e5, 0, -1000, 1e5]}
    (region,) = found(place, {"bounds": [179.9, 0.2, -179.9, 0.4]})
    assert (region.left, region.left + region.width) == (122, 146)


def polygon(path, *ring):
    path.write_text(json.dumps({"type": "Polygon", "coordinates": [[*ring, ring[0]]]}))
    return {"geojson": str(path)}


@pytest.mark.parametrize("west", [-181, -180.6, -1, 178.5, 179.2, 204, 359.2])
@pytest.mark.parametrize("kind", ["transform", "datum", "mercator", "gcps", "rpcs", "corners"])
def test_a_region_is_found_however_longitudes_are_written(tmp_path, kind, west):
    spellings = (lambda x: (x + 180) % 360 - 180), (lambda x: x % 360)
    metres = 6_378_137 * np.pi / 180
    for in_scene, in_region in product(spellings, spellings):
        points = [[row, x, in_scene(west + x / 100), 0.5 - row / 100, 0] for row, x, *_ in POINTS]
        place = {
            "transform": {"crs": "EPSG:4326", "transform": [0.01, 0, west, 0, -0.01, 0.5]},
            "datum": {"crs": "EPSG:4322", "transform": [0.01, 0, west, 0, -0.01, 0.5]},
            "mercator": {
                "crs": "EPSG:3857",
                "transform": [metres * x for x in (0.01, 0, west, 0, -0.01, 0.5)],
            },
            "gcps": {"crs": "EPSG:4326", "gcps": points},
            "rpcs": {"rpcs": RPCS | {"long_off": in_scene(west + 1), "lat_off": 0}},
            "corners": georeference_from([points[at][2:4] for at in (0, 1, 3, 2)], (100, 200), "a"),
        }[kind]
        left, right = in_region(west + 0.505), in_region(west + 1.695)
        ring = [left, -0.295], [right, -0.295], [right, 0.295], [left, 0.295]
        for region in ({"bounds": [*ring[0], *ring[2]]}, polygon(tmp_path / "a.json", *ring)):
            assert found(place, region) == ((50, 20, 120, 60),)


def test_regions_on_a_map_of_the_whole_earth(tmp_path):
    for west, place in [
        (-180, {"transform": [1.8, 0, -180, 0, -1.8, 90]}),
        (0, {"transform": [1.8, 0, 0, 0, -1.8, 90]}),
        (-180, {"gcps": [[y, x, 1.8 * x - 180, 90 - 1.8 * y, 0] for y, x, *_ in POINTS]}),
    ]:
        place["crs"], path = "EPSG:4326", tmp_path / "a.json"
        edge = {"bounds": [west + 342, 0, west + 9, 18]}
        assert set(found(place, edge)) == {(0, 40, 5, 10), (190, 40, 10, 10)}
        assert found(place, {"bounds": [west, 0, west + 9, 18]}) == ((0, 40, 5, 10),)
        wide = polygon(path, [west + 9, 0], [west + 225, 0], [west + 225, 18], [west + 9, 18])
        assert found(place, wide) == ((5, 40, 120, 10),)
        for ring, top, height in [
            ([[-180, 0], [180, 0], [180, 18], [-180, 18]], 40, 10),
            ([[x, -72] for x in range(-162, 180, 72)], 90, 10),
        ]:
            regions = found(place, polygon(path, *ring))
            assert {(each.top, each.height) for each in regions} == {(top, height)}
            assert sum(each.width for each in regions) == 200


def swath(longitude, latitude, heading, shape, narrowing=0.0, metres=5):
    """From (column, row) to degrees, for a frame that is flat and may narrow towards its top."""
    local = f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84"

    def degrees(columns, rows):
        across = (np.array(columns) - shape[1] / 2) * (1 + narrowing * np.divide(rows, shape[0]))
        spots = metres * (across - 1j * (np.array(rows) - shape[0] / 2)) * np.exp(-1j * heading)
        return np.transpose(warp.transform(local, "EPSG:4326", spots.real, spots.imag))

    return degrees


@pytest.mark.parametrize(
    ("where", "shape", "narrowing", "miss"),
    [
        ((4, 52, 0.2), (400, 600), 0, 1),
        ((4, 52, 3.3), (1000, 1000), 0.05, 1),
        ((180, -17, 0.2), (40_000, 4096), 0, 3),
        ((20, 45, 0.2), (40_000, 4096), 0, 3),
        ((20, 63, 0.35), (40_000, 4096), 0, 3),
        ((-170, 80, 1), (40_000, 4096), 0, 3),
        ((0, -89.9, 1), (40_000, 4096), 0, 3),
    ],
)
def test_corners_place_a_frame_anywhere(where, shape, narrowing, miss):
    degrees, (height, width) = swath(*where, shape, narrowing), shape
    columns = np.array([0, 1, 1, 0, 0.3, 0.5, 0.9, 0]) * width
    rows = np.array([0, 0, 1, 1, 0.2, 0.5, 0.8, 0.7]) * height
    spots = degrees(columns, rows)
    ground = ground_of(georeference_from(spots[:4].tolist(), shape, "a"), shape)
    mapped = warp.transform(
        ground.crs, "EPSG:4326", *xy(ground.transform, rows, columns, offset="ul")
    )
    local = f"+proj=aeqd +lon_0={where[0]} +lat_0={where[1]} +datum=WGS84"
    ours, true = (np.array(warp.transform("EPSG:4326", local, *x)) for x in (mapped, spots.T))
    misses = np.hypot(*(ours - true)) / 5
    boxes = ground.pixel_boxes(CRS.from_epsg(4326), [(*spot, *spot) for spot in spots[4:7]])
    back = np.abs(np.array(boxes)[:, :2] - np.c_[columns, rows][4:7]).max()
    assert misses[:4].max() < 0.5 and max(misses.max(), back) < miss


def from_orbit(start, columns, rows):
    """Degrees under a pushbroom of 4,096 pixels of 5 m, in a sun-synchronous orbit at 500 km."""
    along, across = start + 5 * rows / 6.371e6, 5 * (columns - 2048) / 6.371e6
    x = np.cos(across) * np.cos(along)
    y_and_z = (np.cos(across) * np.sin(along) + 1j * np.sin(across)) * np.exp(1j * np.radians(97.4))
    earths_turn = along * 5677 / 86_400
    return np.degrees([np.arctan2(y_and_z.real, x) - earths_turn, np.arcsin(y_and_z.imag)]).T


@pytest.mark.parametrize(("lines", "metres"), [(4096, 5), (40_000, 150), (200_000, 4000)])
def test_how_far_the_middle_of_a_strip_strays(lines, metres):
    """With ``-s``, this prints the figures of docs/scenes.md."""
    columns = np.array([0, 1, 1, 0, 0, 0.5, 1, 0.5, 0.5]) * 4096
    rows = np.array([0, 0, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.75]) * lines
    worst = np.zeros(9)
    for start in np.radians(range(0, 180, 6)):
        spots = from_orbit(start, columns, rows)
        ground = ground_of(georeference_from(spots[:4], (lines, 4096), "a"), (lines, 4096))
        mapped = xy(ground.transform, rows, columns, offset="ul")
        east, north = warp.transform(ground.crs, "EPSG:4326", *mapped) - spots.T
        east = ((east + 180) % 360 - 180) * np.cos(np.radians(spots[:, 1]))
        worst = np.maximum(worst, 111_195 * np.hypot(east, north))
    print(f"{lines} lines: corners {worst[:4].max():.0f} m, middle {worst[4:].max():.0f} m")
    assert worst.max() < metres


@pytest.mark.parametrize("camera", [{"bands": ["pan"]}, {"bayer": "rggb"}])
def test_corners_give_a_raw_frame_its_latitude_its_regions_and_its_header(tmp_path, camera):
    PIXELS[0].tofile(path := tmp_path / "a.raw")
    corners = [[4, 62], [4.02, 62], [4.02, 61.99], [4, 61.99]]
    tables = {
        "camera": camera | {"width": 200, "height": 100, "depth": 8},
        "regions": [{"bounds": [4.005, 61.992, 4.01, 61.998]}],
    }
    mission = Mission(**tables, frames=[{"file": "a.raw", "corners": corners}])
    scene = read_scene(path, mission=mission)
    (region,) = regions_of(scene, mission)
    assert [scene.geometry.scale * value for value in region] == [50, 20, 50, 60]
    capture = capture_of(scene)
    assert capture.latitude == pytest.approx(62)
    assert describe(capture).georeference["transform"] == [1e-4, 0, 4, 0, -1e-4, 62]
    for order in ([0, 1, 3, 2], [0, 1, 1, 0]):
        frame = {"file": "a.raw", "corners": [corners[at] for at in order]}
        with pytest.raises(BadInput, match="do not go round a frame"):
            read_scene(path, mission=Mission(**tables, frames=[frame]))


@pytest.mark.parametrize(("side", "kept"), [(12, 144), (41, 128)])
def test_control_points_are_thinned_only_if_the_header_cannot_hold_them(tmp_path, side, kept):
    grid = product(np.linspace(0, 100, side), np.linspace(0, 200, side))
    points = [[row, x, 4 + x / 100 + 1e-9, 52 - row / 100 - 1e-9, 0] for row, x in grid]
    write_scene(
        bare_scene(PIXELS, georeference={"crs": "EPSG:4326", "gcps": points}), tmp_path / "a.tif"
    )
    scene = read_scene(tmp_path / "a.tif")
    place = describe(capture_of(scene)).georeference
    assert len(place["gcps"]) == kept and ("thinned" in str(scene.notes)) == (kept < side**2)
    assert all(corner[:2] in [point[:2] for point in place["gcps"]] for corner in POINTS)
    assert found(place, {"bounds": [4.505, 51.205, 7, 51.795]}) == ((50, 20, 150, 60),)


def test_entries_that_name_no_scene_are_named(tmp_path):
    for name in ("zu\u0308rich.tif", "next.tif"):
        write_scene(bare_scene(PIXELS), tmp_path / name)
    square = {"x": 1, "y": 2, "width": 3, "height": 4}
    mission = Mission(
        frames=[{"file": name} for name in ("next.tif", "gone.tif")],
        regions=[square | {"file": name} for name in ("Z\u00fcrich.tif", "zurich.tif")],
    )
    scene = read_scene(tmp_path / "zu\u0308rich.tif", mission=mission)
    assert regions_of(scene, mission) == ((1, 2, 3, 4),)
    assert "nothing: [[regions]] file 'zurich.tif'; [[frames]] file 'gone.tif'." in str(scene.notes)


@pytest.mark.parametrize(
    ("place", "region", "message"),
    [
        ({}, {"bounds": [4, 51, 5, 52]}, "no CRS"),
        (UTM, {"bounds": [5e5, 5e6, 6e5, 6e6]}, "name their CRS"),
        (UTM, {"bounds": [4, 51, 5, 52], "crs": "UTM"}, "'UTM' is unknown"),
        (UTM, {"geojson": __file__}, "not GeoJSON"),
        (UTM, {"geojson": "gone.json"}, "gone.json: No such file"),
    ],
)
def test_a_region_that_cannot_be_placed_is_refused(place, region, message):
    with pytest.raises(BadInput, match=message):
        found(place, region)


@pytest.mark.parametrize(
    ("place", "latitude"),
    [
        ({"crs": "EPSG:3031", "transform": [5000, 0, -5e5, 0, -5000, 2.5e5]}, -90),
        ({"crs": 'LOCAL_CS["lab",UNIT["metre",1]]', "transform": UTM["transform"]}, None),
        ({"crs": "EPSG:4326", "gcps": POINTS[:1]}, None),
        ({"gcps": POINTS}, None),
    ],
)
def test_the_latitude_is_the_one_nearest_a_pole_if_it_is_known(place, latitude):
    assert capture_of(bare_scene(PIXELS, georeference=place)).latitude == latitude


def test_points_without_a_crs_survive_and_a_frame_may_state_its_latitude(tmp_path):
    write_scene(bare_scene(PIXELS, georeference={"gcps": POINTS}), tmp_path / "a.tif")
    mission = Mission(frames=[{"file": "a.tif", "latitude": -71}])
    scene = read_scene(tmp_path / "a.tif", mission=mission)
    assert scene.georeference == {"gcps": POINTS} and capture_of(scene).latitude == -71
