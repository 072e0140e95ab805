"""Files that are cut, or have holes."""

import io
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve import decode, info
from cloudsieve.errors import BadInput
from cloudsieve.ground import rhb
from cloudsieve.scenes import Calibration
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.records import Kind, Place
from tests.host.making import bare_scene, cloudy, decoded, read, rhb_of


def without(data, unwanted):
    return b"".join(
        data[r.offset : r.offset + r.size] for r in records.scan(data) if not unwanted(r)
    )


def small_scene():
    """Ground above, cloud below and no data in a corner of each, in few bytes."""
    rows, columns = np.indices((70, 12))
    pixels = (
        (np.where(rows < 40, 20, 150) + (rows + columns) // 9).astype(np.uint8)[None].repeat(3, 0)
    )
    pixels[:, (columns < 3) & ((rows < 4) | (rows > 62))] = 255
    calibration = Calibration((0.004,) * 3, (0.0,) * 3, "test")
    return bare_scene(pixels, fill=255, calibration=calibration)


@pytest.mark.parametrize("harm", ["cut", "flip"])
def test_any_one_harm_leaves_unmarked_pixels_exact_or_is_refused(harm):
    scene = small_scene()
    data = rhb_of(scene)
    whole, whole_mask, _ = decoded(data)
    assert set(np.unique(whole_mask)) >= {0, 2, 255}
    np.testing.assert_array_equal(whole[:, whole_mask != 2], scene.pixels[:, whole_mask != 2])
    header_bytes, marked = next(records.scan(data)).size, 0
    for at in range(len(data)):
        rest = b"" if harm == "cut" else bytes([data[at] ^ 0xFF]) + data[at + 1 :]
        if at < header_bytes:
            with pytest.raises(BadInput):
                decoded(data[:at] + rest)
            continue
        picture, mask, missing = decoded(data[:at] + rest)
        final = missing == 0
        assert (picture[:, final] == whole[:, final]).all()
        assert ((mask == whole_mask) | ((mask == 254) & (whole_mask != 2)))[final].all()
        marked += not final.all()
    assert marked > len(data) // 3


@given(
    wavelet=st.sampled_from(["53", "haar", "sym2"]),
    levels=st.integers(2, 4),
    height=st.sampled_from([31, 64, 65, 257, 513, 600]),
    step=st.sampled_from([1, 8]),
    seed=st.integers(0, 999),
)
def test_pixels_that_a_lost_record_changes_are_marked(wavelet, levels, height, step, seed):
    rng = np.random.default_rng(seed)
    scene = cloudy(600, 64).crop(0, 0, height, 20)
    scene.pixels[:, ::7, :3] = 9
    data = rhb_of(replace(scene, fill=9), wavelet=wavelet, levels=levels, step=step, max_cloud=1)
    picture, _, missing = decoded(without(data, lambda r: r.offset and rng.random() < 0.04))
    np.testing.assert_array_equal(picture[:, missing == 0], decoded(data)[0][:, missing == 0])


@pytest.mark.parametrize("resolution", range(5))
def test_a_hole_blurs_only_its_own_region(resolution):
    scene = cloudy(1100, 300)
    data, lost = rhb_of(scene, blank=False), Place(resolution, 1, 1, 0)
    picture, _, missing = decoded(
        without(data, lambda r: (r.kind, r.address) == (Kind.PACKET, lost.address))
    )
    rows, columns = np.nonzero(missing)
    height = (512, 512, 256, 64, 32)[resolution]
    assert missing.max() == 1 and columns.min() == 256
    assert height - 32 < rows.min() <= height and 2 * height - 1 <= rows.max() < 2 * height + 32
    errors = np.abs(picture.astype(int) - scene.pixels)[:, missing > 0]
    assert 0 < errors.mean() < 400


def test_a_cut_file_sharpens_as_it_grows(tmp_path):
    scene = cloudy(300, 300)
    data, errors = rhb_of(scene, blank=False), []
    for arrived in range(1, 6):
        picture, _, missing = decoded(
            without(
                data,
                lambda r, n=arrived: r.kind == Kind.PACKET and Place.at(r.address).resolution >= n,
            )
        )
        assert (missing == 5 - arrived).all()
        errors.append(np.abs(picture.astype(int) - scene.pixels).mean())
    assert (np.diff(errors) < 0).all() and errors[-1] == 0


def test_the_codestream_of_a_cut_file_shows_the_same_picture(tmp_path):
    data = rhb_of(cloudy(120, 300))
    for size in (500, 2000, 3000, len(data) // 2):
        (tmp_path / "cut.rhb").write_bytes(data[:size])
        picture = read(decode(tmp_path / "cut.rhb", tmp_path / "cut.tif").image)
        stream = decode(tmp_path / "cut.rhb", tmp_path / "cut.j2c").image.read_bytes()
        np.testing.assert_array_equal(imagecodecs.jpeg2k_decode(stream, planar=True), picture)


def test_info_tells_a_whole_file_from_a_cut_one(tmp_path):
    path, data = tmp_path / "scene.rhb", rhb_of(cloudy(120, 300), blank=False)
    path.write_bytes(data)
    whole = info(path)
    assert (whole.whole, whole.complete_fraction, whole.unreadable_bytes) == (True, 1, 0)
    assert (whole.width, whole.height, whole.crs) == (300, 120, "EPSG:32631")
    assert sum(part.bytes for part in whole.parts) == len(data)
    path.write_bytes(data[: len(data) * 3 // 4])
    cut = info(path)
    assert not cut.whole and cut.unreadable_bytes
    assert cut.complete_fraction == (decoded(path.read_bytes())[2] == 0).mean() > 0
    assert [part.name for part in cut.parts if part.received < 1] == ["resolution 4"]


def test_reading_in_chunks_finds_the_same_records(monkeypatch, rng):
    data = b"".join(
        records.frame(Kind.PACKET, i, rng.bytes(rng.choice([0, 9000, 65_535])))
        + rng.bytes(i % 3 * 70_000)
        for i in range(60)
    )
    monkeypatch.setattr(rhb, "_CHUNK", 140_000)
    assert list(rhb.scan_file(io.BytesIO(data))) == list(records.scan(data))
