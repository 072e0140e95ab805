"""Raw frames, against a writer that lays out one bit at a time."""

from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve import Mission, read_scene, run
from cloudsieve import mission as missions
from cloudsieve.errors import BadInput
from cloudsieve.scenes import capture_of, frame_store
from cloudsieve.scenes.metadata import describe
from cloudsieve.scenes.reading.raw import RawFrame, open_raw
from cloudsieve_golden.payload import Packing
from tests.host.making import COLOURS, decoded, write


def packed_row(samples, depth, packing, byte_order):
    samples = samples.astype(int) % (1 << depth if packing != "none" else 1 << 16)
    if depth == 8:
        return samples.astype(np.uint8).tobytes()
    if packing in ("none", "msb-aligned"):
        words = samples << (16 - depth if packing == "msb-aligned" else 0)
        return words.astype("<u2" if byte_order == "little" else ">u2").tobytes()
    bits = (samples[:, None] >> np.arange(depth) & 1).astype(np.uint8)
    if packing == "msb-first":
        return np.packbits(bits[:, ::-1]).tobytes()
    if packing == "gige":
        first, second = np.pad(samples, (0, len(samples) % 2)).reshape(-1, 2).T
        low = 1 << depth - 8
        pairs = np.c_[first // low, first % low + 16 * (second % low), second // low]
        return pairs.astype(np.uint8).tobytes()[: -(-3 * len(samples) // 2)]
    if packing == "mipi":
        group = 2 if depth == 12 else 4
        bits = np.pad(bits, ((0, -len(bits) % group), (0, 0))).reshape(-1, group, depth)
        bits = np.hstack([part.reshape(len(bits), -1) for part in np.split(bits, [-8], 2)[::-1]])
    return np.packbits(bits, bitorder="little").tobytes()


def write_frame(path, pixels, padding=0, **keys):
    """The file, and the mission that describes it."""
    count, height, width = pixels.shape
    camera = Mission(camera=keys).camera
    rows = {
        "band": pixels.reshape(-1, width),
        "line": pixels.transpose(1, 0, 2).reshape(-1, width),
        "pixel": pixels.transpose(1, 2, 0).reshape(height, -1),
    }[camera.interleave]
    stored = [
        b"\xff" * camera.line_header_bytes
        + packed_row(row, camera.depth, camera.packing, camera.byte_order)
        + b"\xff" * padding
        for row in rows
    ]
    path.write_bytes(b"\xff" * camera.header_bytes + b"".join(stored))
    size = {"bands": list("uvwxyzt"[:count]), "height": height, "width": width}
    return Mission(camera=size | keys | ({"row_bytes": len(stored[0])} if padding else {}))


@st.composite
def cameras(draw):
    packing = draw(st.sampled_from(get_args(missions.Packing)))
    depths = {"mipi": [8, 10, 12, 14], "gige": [8, 10, 12]}.get(packing, range(8, 17))
    return {
        "packing": packing,
        "depth": draw(st.sampled_from(depths)),
        "signed": draw(st.booleans()),
        "interleave": draw(st.sampled_from(["band", "line", "pixel"])),
        "byte_order": draw(st.sampled_from(["little", "big"])),
        "header_bytes": draw(st.integers(0, 3)),
        "line_header_bytes": draw(st.integers(0, 3)),
        "padding": draw(st.integers(0, 3)),
    }


@given(cameras(), st.integers(1, 5), st.integers(1, 21), st.data())
def test_any_window_of_any_layout(tmp_path_factory, keys, count, width, data):
    lowest = -(1 << keys["depth"] - 1) * keys["signed"]
    pixels = np.random.default_rng(width).integers(1 << keys["depth"], size=(count, 3, width))
    path = tmp_path_factory.getbasetemp() / "any.raw"
    mission = write_frame(path, pixels + lowest, **keys)
    frame = RawFrame(path, open_raw(path, mission.camera).raw_layout, range(count))
    frame.check()
    left = data.draw(st.integers(0, width - 1))
    for window in (np.s_[:, :, :], np.s_[-1:, 1:, left : data.draw(st.integers(left, width))]):
        np.testing.assert_array_equal(frame[window], pixels[window] + lowest)


def fetched(data, layout, band, y, x):
    """One sample of a plane, as `FrameLayout` describes it."""
    start, first_bit, dx, dy = layout.bands[band]
    row = data[start + (y + dy) % layout.height * layout.row_bytes :]
    at, bits = first_bit + (x + dx) % layout.width * layout.step_bits, layout.sample_bits
    if layout.packing is Packing.MIPI:
        count = 2 if bits == 12 else 4
        group, slot = divmod(at // bits, count)
        row = row[group * count * bits // 8 :]
        low = int.from_bytes(row[count:], "little") >> slot * (bits - 8)
        return row[slot] << bits - 8 | low % (1 << bits - 8)
    if layout.packing is Packing.GIGE:
        pair, second = divmod(at // bits, 2)
        low_bits = 4 - layout.low_bits
        low = (row[3 * pair + 1] >> 4 * second) % (1 << low_bits)
        return row[3 * pair + 2 * second] << low_bits | low
    big = layout.packing is Packing.BIG
    word = int.from_bytes(row, "big" if big else "little") >> (
        8 * len(row) - at - bits if big else at
    )
    return word % (1 << bits) >> layout.low_bits


@given(cameras(), st.sampled_from([None, "grbg", "bggr"]))
def test_the_fpga_is_told_where_each_plane_lies(tmp_path_factory, keys, bayer):
    keys |= {"signed": False}
    keys |= {"bayer": bayer} if bayer else {"band_offsets": [(1, 0), (-2, 3), (0, -1)]}
    keys |= {} if bayer else {"bands": ["green", "red", "blue"]}
    pixels = np.random.default_rng(0).integers(1 << keys["depth"], size=(1 if bayer else 3, 4, 6))
    path = tmp_path_factory.getbasetemp() / "any.raw"
    scene = read_scene(path, mission=write_frame(path, pixels, **keys))
    data, layout = scene.stored[0].read_bytes(), scene.stored[1]
    found = [fetched(data, layout, *at) for at in np.ndindex(scene.pixels.shape)]
    assert found == scene.pixels.ravel().tolist()


@pytest.mark.parametrize(
    ("depth", "packing", "data", "samples"),
    [
        (10, "mipi", "ff 00 80 01 e4", [0x3FC, 0x001, 0x202, 0x007]),
        (12, "mipi", "ab 12 3c", [0xABC, 0x123]),
        (12, "gige", "ab 3c 12", [0xABC, 0x123]),
        (10, "gige", "aa 13 55", [0x2AB, 0x155]),
        (12, "lsb-first", "bc 3a 12", [0xABC, 0x123]),
        (12, "msb-first", "ab c1 23", [0xABC, 0x123]),
        (12, "msb-aligned", "c0 ab 30 12", [0xABC, 0x123]),
    ],
)
def test_the_packings_byte_by_byte(tmp_path, depth, packing, data, samples):
    (tmp_path / "a.raw").write_bytes(bytes.fromhex(data))
    keys = {"bands": ["pan"], "height": 1, "width": len(samples), "depth": depth}
    scene = read_scene(tmp_path / "a.raw", mission=Mission(camera=keys | {"packing": packing}))
    assert scene.pixels.ravel().tolist() == samples


@pytest.mark.parametrize("depth", [10, 12])
def test_the_flight_engine_unpacks_gige_frames_itself(tmp_path, depth):
    pixels = np.random.default_rng(0).integers(1 << depth, size=(3, 20, 35))
    mission = write_frame(
        tmp_path / "a.raw", pixels, depth=depth, packing="gige", interleave="pixel"
    )
    run(tmp_path / "a.raw", tmp_path / "out", mission=mission, engine="flight")
    picture, _, _ = decoded((tmp_path / "out" / "scene.rhb").read_bytes())
    np.testing.assert_array_equal(picture, pixels)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"width": 9}, "has 192 bytes, but the mission's camera gives 216"),
        ({"height": None, "width": 10}, "has 192 bytes, but .* 200 for the nearest whole"),
        ({"row_bytes": 15}, "is 15, but a row needs 16"),
        ({"packing": "msb-aligned"}, "bits set below the top 12"),
        ({"depth": 10}, "value 4095, which does not fit 10 bits"),
        ({"band_offsets": [0, 6]}, "span 6 lines, but a has only 6"),
    ],
)
def test_a_frame_that_does_not_match_its_camera(tmp_path, changes, message):
    mission = write_frame(tmp_path / "a.raw", np.full((2, 6, 8), 4095), depth=12, interleave="line")
    with pytest.raises(BadInput, match=message):
        read_scene(
            tmp_path / "a.raw", mission=Mission(camera=mission.camera.model_dump() | changes)
        )


@pytest.mark.parametrize("in_memory", [1 << 20, 0])
def test_a_strips_bands_are_named_aligned_and_calibrated(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(frame_store, "IN_MEMORY_BYTES", in_memory)
    ground = np.random.default_rng(0).integers(300, 900, (7, 40, 12))
    offsets = [(5 * band - 3, band % 2) for band in range(7)]
    pixels = np.array([np.roll(*pair, (0, 1)) for pair in zip(ground, offsets, strict=True)])
    scales = [n * 1e-4 for n in range(1, 8)]
    keys = {"depth": 12, "interleave": "line", "height": None, "band_offsets": offsets}
    mission = write_frame(tmp_path / "a.raw", pixels, **keys, scale=scales, bands=list("uvwxyzt"))
    scene = read_scene(tmp_path / "a.raw", mission=mission, bands="nir,-,red,blue,green,-,swir")
    stored = [3, 4, 2, 0, 6]
    np.testing.assert_array_equal(scene.pixels[:, :, :], ground[stored])
    assert scene.calibration.scales == tuple(scales[at] for at in stored)
    assert (scene.roles, scene.left_out) == ((*COLOURS, None), ("v", "z"))
    capture = capture_of(scene, mission.override(max_error=[0, 1, 2, 3, 4]))
    assert capture.margins == (3, 0, 27, 1) and capture.coding.max_error == (2, 3, 1, 0, 4)
    assert describe(capture).geometry == scene.geometry
    with pytest.raises(BadInput, match="has 2 values, but 5 bands"):
        capture_of(scene, mission.override(max_error=[1, 2]))


@pytest.mark.parametrize("pattern", ["rggb", "grbg", "gbrg", "bggr"])
def test_each_bayer_pattern_gives_the_same_planes(tmp_path, pattern):
    levels = {"b": 100, "g": 200, "r": 300}
    mosaic = np.tile(np.reshape([levels[c] for c in pattern], (1, 2, 2)), (1, 3, 4))
    keys = {"bayer": pattern, "bands": ["red", "green", "blue"], "scale": [3e-4, 2e-4, 1e-3]}
    mission = write_frame(tmp_path / "a.raw", mosaic, depth=10, packing="mipi", **keys)
    for path in (tmp_path / "a.raw", write(tmp_path / "a.tif", mosaic.astype(np.uint16))):
        scene = read_scene(path, mission=mission)
        assert scene.pixels.shape == (4, 3, 4) and scene.roles == (*COLOURS[:3], None)
        assert np.unique(scene.pixels.reshape(4, -1), axis=1).T.tolist() == [[100, 200, 300, 200]]
        assert scene.calibration.scales == (1e-3, 2e-4, 3e-4, 2e-4)
        assert describe(capture_of(scene)).geometry == scene.geometry


@pytest.mark.parametrize(
    ("shape", "keys", "message"),
    [
        ((3, 4, 4), {}, "has 3 bands, but .* has 1"),
        ((1, 5, 4), {}, "even sides"),
        ((1, 4, 4), {"width": 6}, "is 4 x 4 pixels, but the mission's camera is 6 x 4"),
    ],
)
def test_what_cannot_be_the_cameras_mosaic(tmp_path, shape, keys, message):
    path = write(tmp_path / "a.tif", np.ones(shape, np.uint16))
    with pytest.raises(BadInput, match=message):
        read_scene(path, mission=Mission(camera={"bayer": "rggb", **keys}))
