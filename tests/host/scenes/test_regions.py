"""Where a scene lies: its regions and its latitude."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rasterio import warp

from cloudsieve import Mission, read_scene
from cloudsieve.errors import BadInput
from cloudsieve.scenes import capture_of, regions_of, write_scene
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
    west, east = found(place, {"bounds": [179.9, 0.2, -179.9, 0.4]})
    assert (west.left, east.left + east.width) == (122, 146)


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
