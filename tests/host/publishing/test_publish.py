import json
import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from importlib import resources

import jsonschema
import numpy as np
import pystac
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio import warp
from rasterio.transform import xy

from cloudsieve import Mission, decode, downlink, publish, read_scene, receive
from cloudsieve.errors import BadInput
from cloudsieve.ground.receive import intact_packets
from cloudsieve.publishing.stac import bbox_of, footprint_of
from cloudsieve.scenes.maps.corners import georeference_from
from cloudsieve.scenes.maps.georeference import ground_of
from cloudsieve.scenes.sensor.column_tables import write_responses
from cloudsieve.scenes.synthetic.cameras import flawed_response, through_columns
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.records import Kind
from tests.host.making import COLOURS, bare_scene, cloudy, opened, read, rhb_of
from tests.host.test_outputs import disk_full_at

TIME = datetime(2026, 5, 1, 10, 30, tzinfo=UTC)
TURNED = [[8.0, 47.0], [8.06, 46.99], [8.05, 46.95], [7.99, 46.96]]
TRAPEZOID = [[8.0, 47.0], [8.06, 47.0], [8.07, 46.95], [7.98, 46.95]]
OFFSETS = [(0, 0), (9, 2), (-5, -3), (20, 0)]
BORDER = 20
UNHARMED = {"max_cloud": 1, "blank": False}


@pytest.fixture(params=["generated", "real"])
def ground(request):
    """Blue, green, red and nir in 12 bits, with room to spare for a column's dark and gain."""
    if request.param == "generated":
        pixels = cloudy(140, 600).pixels
    else:
        pixels = read(request.getfixturevalue("shared_data") / "oncloudn/chip3.tif")
    return 50 + pixels.clip(0, 14_000) // 4


def recorded(folder, frame, responses, corners, **camera):
    """The mission of a raw frame, and the frame's file as the spacecraft makes it."""
    frame.astype("<u2").tofile(folder / "frame.raw")
    write_responses(folder / "columns.csv", responses)
    camera |= {"depth": 12, "height": frame.shape[-2], "width": frame.shape[-1]}
    mission = Mission(
        camera={"sun_corrected": True, "column_tables": str(folder / "columns.csv"), **camera},
        frames=[{"file": "frame.raw", "time": TIME, "corners": corners}],
    )
    return mission, rhb_of(
        read_scene(folder / "frame.raw", mission=mission), segment_rows=64, **UNHARMED
    )


def over_a_lossy_link(folder, data, rng):
    (folder / "board.rhb").write_bytes(data)
    link = Mission().override(parity=0.3)
    sent = downlink([folder / "board.rhb"], folder / "pass.bin", mission=link).out
    heard = [packet for _, packet in intact_packets(sent, 0x100) if rng.random() > 0.1]
    (folder / "heard.bin").write_bytes(b"".join(heard))
    assert receive([folder / "heard.bin"], folder / "ground").recovered_packets
    return folder / "ground"


def published(folder, data, mission=None):
    (folder / "ground").mkdir(exist_ok=True)
    (folder / "ground" / "a.rhb").write_bytes(data)
    return publish(folder / "ground", folder / "out", mission=mission)


def only(data, keep):
    kept = (each for each in records.scan(data) if keep(each))
    return b"".join(data[each.offset : each.offset + each.size] for each in kept)


def without_packets(data):
    return only(data, lambda record: record.kind < Kind.NO_DATA)


def assert_corners_within_a_pixel(file, corners):
    points, crs = file.gcps if file.gcps[0] else (file.transform, file.crs)
    height, width = file.shape
    places = xy(points, [0, 0, height, height], [0, width, width, 0], offset="ul")
    found, corners = np.transpose(warp.transform(crs, "EPSG:4326", *places)), np.array(corners)
    a_pixel = [(corners[1] - corners[0]) / width, (corners[3] - corners[0]) / height]
    assert np.abs((found - corners) @ np.linalg.inv(a_pixel)).max() < 1


def assert_valid(result):
    catalog = pystac.read_file(str(result.catalog))
    catalog.validate()
    eo = resources.files("pystac.extensions") / "json-schema/eo/v1.1.0.json"
    items = list(catalog.get_items())
    for item in items:
        fields = json.loads((result.catalog.parent / item.id / "item.json").read_text())
        pystac.validation.validate_dict(fields, extensions=[])
        if fields["stac_extensions"]:
            jsonschema.validate(fields, json.loads(eo.read_text()))
        for key in ("image", "mask"):
            with opened(item.assets[key].get_absolute_href()) as file:
                assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
    return items


def stripes(picture, truth, live):
    """The largest error in the level of a live column, as a share of the band's."""
    errors = (picture.astype(float) - truth).mean(axis=0)
    return np.abs(errors[live]).max() / truth.mean()


def test_a_pushbroom_strip_is_aligned_level_and_in_its_place(tmp_path, ground, rng):
    height, width = np.array(ground.shape[1:]) - 2 * BORDER
    truth = ground[:, BORDER:-BORDER, BORDER:-BORDER]
    seen = [
        band[BORDER - lines :, BORDER - columns :][:height, :width]
        for band, (lines, columns) in zip(ground, OFFSETS, strict=True)
    ]
    responses = {name: flawed_response(width, 12, rng) for name in COLOURS}
    responses["blue"].gain[255] = responses["blue"].gain[256] = 0  # Where two strips meet.
    frame = through_columns(np.array(seen), list(responses.values()), 12)
    camera = {"bands": COLOURS, "band_offsets": OFFSETS, "scale": 4e-4}
    mission, data = recorded(tmp_path, frame, responses, TURNED, **camera)
    result = publish(over_a_lossy_link(tmp_path, data, rng), tmp_path / "out", mission=mission)
    (item,) = assert_valid(result)
    assert item.datetime == TIME and item.properties["cloudsieve:arrived"] == 1
    assert 0 < item.properties["eo:cloud_cover"] < 100 and not result.scenes[0].notes
    assert len(item.properties["cloudsieve:model_digest"]) == 16
    np.testing.assert_allclose(item.bbox, [7.99, 46.95, 8.06, 47], atol=2e-4)
    with opened(item.assets["image"].get_absolute_href()) as file:
        assert_corners_within_a_pixel(file, TURNED)
        assert file.descriptions == COLOURS and file.scales == (4e-4,) * 4
        picture = file.read(masked=True)
    rows, columns = np.indices((height, width))
    for band, true, response, (dy, dx) in zip(
        picture, truth, responses.values(), OFFSETS, strict=True
    ):
        unseen = ((rows + dy) // height != 0) | ((columns + dx) // width != 0)
        np.testing.assert_array_equal(band.mask, unseen)
        live = np.roll(response.live, -dx)
        assert np.abs(band.astype(int) - true)[:, live].max() <= 1
        print(f"stripes: {stripes(band, true, live):.3%}")
        assert stripes(band, true, live) < 0.002
    between = (2 * picture[0, :, 254].astype(int) + picture[0, :, 257]) / 3
    assert np.abs(picture[0, :, 255] - between).max() <= 0.5


@pytest.mark.parametrize("pattern", ["rggb", "gbrg"])
def test_a_mosaic_is_in_colour_level_and_in_its_place(tmp_path, ground, rng, pattern):
    truth = np.tile(ground[2::-1, :128], 2)[..., :600]
    names = (
        ["red", "green", "green2", "blue"]
        if pattern == "rggb"
        else ["green", "blue", "red", "green2"]
    )
    sites = [(slice(row, None, 2), slice(column, None, 2)) for row, column in np.ndindex(2, 2)]
    planes = np.array([truth["rgb".index(c)][at] for c, at in zip(pattern, sites, strict=True)])
    responses = {name: flawed_response(300, 12, rng) for name in names}
    mosaic = np.empty(truth.shape[1:])
    for at, plane in zip(sites, through_columns(planes, list(responses.values()), 12), strict=True):
        mosaic[at] = plane
    camera = {"bayer": pattern, "bands": COLOURS[:3], "scale": [4e-4, 4.1e-4, 4.2e-4]}
    mission, data = recorded(tmp_path, mosaic, responses, TRAPEZOID, **camera)
    result = publish(over_a_lossy_link(tmp_path, data, rng), tmp_path / "out", mission=mission)
    (item,) = assert_valid(result)
    with opened(item.assets["image"].get_absolute_href()) as file:
        assert_corners_within_a_pixel(file, TRAPEZOID)
        assert [each.name for each in file.colorinterp] == ["red", "green", "blue"]
        assert file.scales == (4.2e-4, 4.1e-4, 4e-4) and file.read_masks().all()
        picture = file.read()
    assert read(item.assets["mask"].get_absolute_href()).shape == (2, 128, 600)
    for colour, at, plane, response in zip(pattern, sites, planes, responses.values(), strict=True):
        measured = picture["rgb".index(colour)][at]
        assert np.abs(measured.astype(int) - plane)[:, response.live].max() <= 1
        print(f"stripes: {stripes(measured, plane, response.live):.3%}")
        assert stripes(measured, plane, response.live) < 0.002
    # Between two red samples, also where strips meet, red is their mean.
    rows, columns = sites[pattern.index("r")]
    line = picture[0, rows, columns.start :].astype(int)
    assert np.abs(line[:, 1:-1:2] - (line[:, :-2:2] + line[:, 2::2]) / 2).max() <= 0.5


@settings(max_examples=20)
@given(
    depth=st.sampled_from([8, 12, 16]),
    signed=st.booleans(),
    fill=st.sampled_from([None, 0, 100]),
    bands=st.sampled_from([1, 3, 6]),
    lost=st.sampled_from([0, 0.3]),
    width=st.sampled_from([1, 259]),
)
def test_with_nothing_to_correct_the_samples_are_those_of_decode(
    tmp_path_factory, depth, signed, fill, bands, lost, width
):
    folder, rng = tmp_path_factory.mktemp("scene"), np.random.default_rng(depth)
    low = -(1 << depth - 1) if signed else 0
    pixels = rng.choice([low, low + (1 << depth) - 1, 0, 100, 7], (bands, 40, width))
    pixels = pixels.astype(f"{'i' if signed else 'u'}{-(-depth // 8)}")
    scene = bare_scene(pixels, "abcdef"[:bands], depth=depth, fill=fill)
    data = rhb_of(scene, preview_bytes=0)
    last = list(records.scan(data))[-1]
    data = only(data, lambda r: r.kind == Kind.HEADER or r == last or rng.random() >= lost)
    published(folder, data)
    decoded = decode(folder / "ground", folder / "decoded.tif")
    np.testing.assert_array_equal(read(folder / "out/a/mask.tif"), read(decoded.mask))
    with opened(folder / "out/a/image.tif") as ours, opened(decoded.image) as theirs:
        found, expected = ours.read(masked=True), theirs.read(masked=True)
        hidden = np.ma.getmaskarray(expected)
        if ours.nodata is None:
            hidden = np.broadcast_to(hidden.any(axis=0), hidden.shape)
    np.testing.assert_array_equal(np.ma.getmaskarray(found), hidden)
    np.testing.assert_array_equal(found.data[~hidden], expected.data[~hidden], strict=True)


@pytest.mark.parametrize("corners", [TURNED, TRAPEZOID])
@pytest.mark.parametrize("options", [{}, {"segment_rows": 96, "preview_bytes": 300}])
def test_a_preview_is_published_at_its_own_size(tmp_path, corners, options):
    rows, columns = np.indices((200, 300))
    ramps = np.array([500 + 9 * rows, 500 + 7 * columns, 500 + rows + columns], np.uint16)
    scene = bare_scene(ramps, georeference=georeference_from(corners, (200, 300), ""))
    (entry,) = published(tmp_path, without_packets(rhb_of(scene, **options))).scenes
    pitch = 32 if options else 16
    assert entry.is_preview and entry.arrived == 0
    with opened(tmp_path / "out/a/image.tif") as file:
        assert_corners_within_a_pixel(file, corners)
        errors = file.read().astype(int) - ramps[:, ::pitch, ::pitch]
    assert np.abs(errors).max() < 9 * pitch and np.median(np.abs(errors)) <= 1
    assert read(tmp_path / "out/a/mask.tif")[1].all()


def test_no_time_or_place_is_invented_but_the_mission_may_give_them(tmp_path):
    data = rhb_of(bare_scene(cloudy().pixels, name="frame"))
    result = published(tmp_path, data)
    assert not assert_valid(result) and (tmp_path / "out/a/thumbnail.png").exists()
    assert "no STAC item, as its time is unknown" in result.page.read_text()
    (item,) = assert_valid(
        published(tmp_path, data, Mission(frames=[{"file": "Frame.raw", "time": TIME}]))
    )
    assert item.datetime == TIME and item.geometry is None
    mission = Mission(frames=[{"file": "frame.raw", "time": TIME, "corners": TURNED}])
    assert assert_valid(published(tmp_path, data, mission))[0].geometry
    assert not published(tmp_path, data).written


def test_only_scenes_that_changed_are_made_again(tmp_path):
    files = {name: rhb_of(replace(cloudy(), name=name, time=TIME), **UNHARMED) for name in "abc"}
    ground, out = tmp_path / "ground", tmp_path / "out"

    def written(**contents):
        ground.mkdir(exist_ok=True)
        for name, data in contents.items():
            (ground / f"{name}.rhb").write_bytes(data)
        return publish(ground, out).written

    header = next(records.scan(files["c"])).size
    assert written(a=files["a"], b=files["b"][:9000], c=files["c"][:header]) == ["a", "b"]
    assert "c.rhb has its header, but no pixels" in (out / "index.html").read_text()
    before = (out / "a/image.tif").stat()
    assert written(**files) == ["b", "c"] and not written()
    assert (out / "a/image.tif").stat().st_mtime_ns == before.st_mtime_ns
    (out / "b/mask.tif").unlink()
    (ground / "a.rhb").unlink()
    assert written() == ["b"]
    moved = shutil.move(out, tmp_path / "moved")
    assert [item.id for item in assert_valid(publish(ground, moved))] == ["a", "b", "c"]


def test_the_page_says_how_many_bytes_an_incomplete_scene_has(tmp_path):
    (tmp_path / "board.rhb").write_bytes(rhb_of(cloudy(200, 200), **UNHARMED))
    packets = downlink([tmp_path / "board.rhb"], tmp_path / "pass.bin").out.read_bytes()
    (tmp_path / "half.bin").write_bytes(packets[: len(packets) // 2])
    for capture, is_said in (("half.bin", True), ("pass.bin", False)):
        receive([tmp_path / capture], tmp_path / "ground")
        page = publish(tmp_path / "ground", tmp_path / "out").page.read_text()
        assert bool(re.search(r"from 4\d\.\d% of its bytes", page)) == is_said


def test_a_file_begun_anew_does_not_replace_a_better_picture(tmp_path):
    data, name = rhb_of(cloudy(), **UNHARMED), "x-0123456789abcdef.rhb"
    for size, count in ((20_000, 1), (9000, 0), (len(data), 1)):
        (tmp_path / name).write_bytes(data[:size])
        assert len(publish(tmp_path / name, tmp_path / "out").written) == count


def test_a_bad_file_or_another_cameras_tables_stop_nothing(tmp_path, rng):
    data = rhb_of(cloudy(), **UNHARMED)
    (tmp_path / "ground").mkdir()
    malformed = data + rhb_of(cloudy(20, 20))
    (tmp_path / "ground" / "0.rhb").write_bytes(malformed)
    write_responses(tmp_path / "c.csv", {name: flawed_response(50, 12, rng) for name in COLOURS})
    result = published(tmp_path, data, Mission(camera={"column_tables": str(tmp_path / "c.csv")}))
    assert result.failed == ["0.rhb"] and not (tmp_path / "out/0").exists()
    assert "tables do not fit" in result.scenes[0].notes[0]
    np.testing.assert_array_equal(read(tmp_path / "out/a/image.tif"), cloudy().pixels)


def test_a_full_disk_leaves_the_old_pictures(tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.glob("out/**/*") if path.is_file()}

    noise = np.random.default_rng(0).integers(0, 1 << 16, (4, 64, 528), np.uint16)
    new = rhb_of(bare_scene(noise))
    published(tmp_path, new)
    size = (tmp_path / "out/a/image.tif").stat().st_size  # With overviews, the largest file.
    published(tmp_path, rhb_of(cloudy()))
    before = contents()
    (tmp_path / "ground/a.rhb").write_bytes(new)
    for limit in (0, size // 2, size * 9 // 10, size - 9):
        with disk_full_at(limit), pytest.raises(BadInput, match="could not write"):
            publish(tmp_path / "ground", tmp_path / "out")
        assert contents() == before


def test_a_users_own_page_is_not_replaced(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/index.html").write_text("mine")
    with pytest.raises(BadInput, match="--force"):
        published(tmp_path, rhb_of(cloudy()))
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["index.html"]


@pytest.mark.parametrize(
    ("corners", "pieces"),
    [
        (TURNED, 1),
        (TURNED[::-1], 1),
        ([[179.9, 10], [-179.9, 10], [-179.9, 9.9], [179.9, 9.9]], 2),
        ([[-179.9, 10], [-179.9, 9.9], [179.9, 9.9], [179.8, 10]], 2),
        ([[179.5, 75], [-179.5, 75], [-179.5, 74.8], [179.5, 74.8]], 2),
        ([[350, 10], [351, 10], [351, 9], [350, 9]], 1),
    ],
)
def test_a_footprint_is_anticlockwise_and_cut_at_180_degrees(corners, pieces):
    place = ground_of(georeference_from(corners, (100, 100), ""), (100, 100))
    shape, (west, south, east, north) = footprint_of(place), bbox_of(place)
    polygons = shape["coordinates"] if pieces > 1 else [shape["coordinates"]]
    assert len(polygons) == pieces and (west > east) == (pieces > 1)
    for (ring,) in polygons:
        x, y = np.transpose(ring)
        assert 0 < (x[:-1] * y[1:] - x[1:] * y[:-1]).sum() < 3 and np.abs(x).max() <= 180
        assert south - 1e-6 <= y.min() and y.max() <= north + 1e-6
        assert ((x - west + 1e-6) % 360 <= (east - west) % 360 + 2e-6).all()


def test_a_footprint_round_a_pole_reaches_it():
    corners = [[-135, 89], [135, 89], [45, 89], [-45, 89]]
    place = ground_of(georeference_from(corners, (100, 100), ""), (100, 100))
    x, y = np.vstack([ring for (ring,) in footprint_of(place)["coordinates"]]).T
    assert (x.min(), x.max(), y.max()) == (-180, 180, 90) and bbox_of(place)[::2] == [-180, 180]
