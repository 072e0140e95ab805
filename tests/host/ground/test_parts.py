"""Files of several parts, many bands, bounded errors and other cameras' layouts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve import decode, decode_folder, info
from cloudsieve.errors import BadInput
from cloudsieve.scenes import Band, Calibration
from cloudsieve.scenes.sensor.geometry import Planes
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.records import Kind
from tests.host.ground.test_decode import saved
from tests.host.ground.test_partial import without
from tests.host.making import (
    COLOURS,
    assert_stock_decoders_give,
    bare_scene,
    cloudy,
    decoded,
    opened,
    read,
    rhb_of,
)

REGIONS = ("20,10,250,20", "240,20,30,60")
IN_REGIONS = np.zeros((96, 300), bool)
IN_REGIONS[10:30, 20:270] = IN_REGIONS[20:80, 240:270] = True


def many_bands(count=7, fill=None):
    """A cloudy scene. With a ``fill``, bands 0 and 5 each have gaps of their own."""
    pixels = (
        cloudy(96, 300).pixels[np.arange(count) % 4] + np.arange(count, dtype="u2")[:, None, None]
    )
    if fill is not None:
        pixels[0, ::5, ::7] = pixels[5, 3::4, 100:200] = pixels[:, :20, :30] = fill
    names = (*COLOURS, *(f"extra {band}" for band in range(4, count)))
    calibration = Calibration((1e-4,) * count, (0.0,) * count, "test")
    return bare_scene(pixels, names, fill=fill, calibration=calibration)


def valid_in(path):
    with opened(path) as file:
        return file.read_masks() > 0


@given(
    bands=st.integers(1, 16),
    bound=st.sampled_from([0, 1, 8]),
    fill=st.sampled_from([None, 0, 100, 255]),
    wavelet=st.sampled_from(["53", "haar"]),
    rows=st.sampled_from([None, 32]),
)
def test_any_bands_come_back_within_the_bound_with_their_own_gaps(
    bands, bound, fill, wavelet, rows
):
    pixels = np.random.default_rng(bands).integers(0, 256, (bands, 70, 40), np.uint8)
    scene = bare_scene(pixels, [f"b{band}" for band in range(bands)], fill=fill)
    options = {"max_error": bound, "wavelet": wavelet, "segment_rows": rows}
    picture, mask, missing = decoded(rhb_of(scene, **options))
    assert np.abs(picture.astype(int) - pixels).max() == bound and not missing.any()
    np.testing.assert_array_equal(picture == fill, pixels == fill)
    np.testing.assert_array_equal(mask == 255, (pixels[:4] == fill).any(axis=0))


@pytest.mark.parametrize("fill", [None, 0, 65_535])
@pytest.mark.parametrize("options", [{}, {"step": 16}, {"max_error": 3}])
def test_gdal_masks_just_the_samples_that_are_blanked_or_have_no_data(tmp_path, fill, options):
    scene = many_bands(fill=fill)
    path = saved(tmp_path, rhb_of(scene, segment_rows=64, max_cloud=1, **options))
    blanked = decoded(rhb_of(scene, max_cloud=1))[0][1] == 0
    result = decode(path, tmp_path / "out.tif")
    assert result.blanked_pixels
    np.testing.assert_array_equal(valid_in(result.image), (scene.pixels != fill) & ~blanked)
    assert (tmp_path / "out.tif.msk").exists() == (fill == 65_535)
    assert decode(path, tmp_path / "out.j2c").transcoded
    assert_stock_decoders_give(tmp_path / "out.j2c", read(result.image))


@pytest.mark.parametrize("options", [{"step": 16}, {"max_error": 8}, {"max_cloud": 0.01}])
def test_regions_are_exact_whatever_becomes_of_the_rest(tmp_path, options):
    scene = many_bands()
    path = saved(tmp_path, rhb_of(scene, REGIONS, segment_rows=64, **options))
    result = decode(path, tmp_path / "out.tif")
    picture, (mask, missing) = read(result.image), read(result.mask)
    np.testing.assert_array_equal(picture[:, IN_REGIONS], scene.pixels[:, IN_REGIONS])
    assert (picture != scene.pixels)[:, ~IN_REGIONS].mean() > 0.5
    assert set(np.unique(mask[IN_REGIONS])) == {0, 1} and not missing[IN_REGIONS].any()
    valid = valid_in(result.image)
    assert valid[:, IN_REGIONS].all()
    if result.decision == "drop":  # The preview has only the first four bands.
        assert valid[:4].all() and not valid[4:, ~IN_REGIONS].any()


@pytest.mark.parametrize("lost", range(3))
def test_a_lost_header_costs_only_its_own_segment(tmp_path, lost):
    data = rhb_of(many_bands(fill=9), segment_rows=32, max_cloud=1)
    path = saved(tmp_path, without(data, lambda r: (r.kind, r.part) == (Kind.HEADER, lost)))
    result, (whole, whole_mask, _) = decode(path, tmp_path / "out.tif"), decoded(data)
    picture, (mask, missing) = read(result.image), read(result.mask)
    rest = np.arange(96) // 32 != lost
    np.testing.assert_array_equal(picture[:, rest], whole[:, rest])
    np.testing.assert_array_equal(mask[rest], whole_mask[rest])
    assert not missing[rest].any() and (missing[~rest] == 5).all() and (mask[~rest] == 254).all()
    assert not valid_in(result.image)[:, ~rest].any()
    found = info(path)
    assert (found.lost_parts, result.lost_parts, found.whole) == (1, 1, False)
    assert found.complete_fraction == pytest.approx(2 / 3)
    assert [area.top for area in found.segments] == [32 * n for n in range(3) if n != lost]


def test_a_region_outlives_every_segment():
    scene = many_bands()
    data = rhb_of(scene, REGIONS[:1])
    picture, _, missing = decoded(without(data, lambda record: record.part))
    assert np.count_nonzero(missing == 0) == 250 * 20
    np.testing.assert_array_equal(picture[:, missing == 0], scene.pixels[:, missing == 0])


@pytest.mark.parametrize("options", [{}, {"max_error": 2}, {"step": 8}])
def test_after_any_losses_the_unmarked_pixels_are_final(rng, options):
    data = rhb_of(many_bands(fill=9), REGIONS, segment_rows=64, max_cloud=1, **options)
    whole, final = decoded(data)[0], 0
    for _ in range(12):
        holed = without(data, lambda r: r.kind != Kind.HEADER and rng.random() < 0.015)
        picture, _, missing = decoded(holed)
        np.testing.assert_array_equal(picture[:, missing == 0], whole[:, missing == 0])
        final += np.mean(missing == 0) / 12
    assert 0.3 < final < 0.95


def test_parts_of_two_scenes_are_not_joined():
    scenes = cloudy(), replace(cloudy(), name="another")
    first, second = (rhb_of(scene, segment_rows=64) for scene in scenes)
    with pytest.raises(BadInput, match="more than one scene"):
        decoded(without(first, lambda r: r.part) + without(second, lambda r: not r.part))


def test_info_lists_the_parts(tmp_path):
    data = rhb_of(many_bands(), REGIONS, segment_rows=64, max_error=(1, 2, 3, 4, 5, 6, 7))
    found = info(saved(tmp_path, data))
    places = [(each.left, each.top, each.width, each.height) for each in found.regions]
    assert places == [(20, 10, 250, 20), (240, 30, 30, 34), (240, 64, 30, 16)]
    assert [(each.top, each.height) for each in found.segments] == [(0, 64), (64, 32)]
    assert found.error_bound == [1, 2, 3, 4, 5, 6, 7] and found.whole and not found.lossless
    for listing in (found.parts, found.segments + found.regions):
        assert sum(each.bytes for each in listing) == len(data)


def recorded(file, **layout):
    """The scene of a camera whose file is ``file``."""
    scene = replace(many_bands(4), **layout)
    return replace(scene, pixels=Planes(file, scene.geometry))


def test_a_mosaic_comes_back_as_a_mosaic(tmp_path):
    mosaic = cloudy(192, 600).pixels[:1]
    bands = tuple(
        map(Band, ("blue", "green", "red", "green 2"), (*COLOURS[:3], None), (2, 0, 1, 3))
    )
    path = saved(tmp_path, rhb_of(recorded(mosaic, bands=bands, bayer="grbg"), max_cloud=1))
    result = decode(path, tmp_path / "out.tif")
    picture, blanked = read(result.image), read(result.mask)[0] == 2
    assert result.blanked_pixels == blanked.sum() > 0 and result.pixels == mosaic.size
    np.testing.assert_array_equal(picture, mosaic * ~blanked)
    np.testing.assert_array_equal(valid_in(result.image)[0], ~blanked)
    assert_stock_decoders_give(decode(path, tmp_path / "out.j2c").image, picture)
    assert (info(path).width, info(path).height, info(path).bayer) == (600, 192, "grbg")


@pytest.mark.parametrize("fill", [None, 9])
def test_band_offsets_are_undone_and_the_margins_keep_their_samples(tmp_path, fill):
    offsets, aligned = ((0, 0), (20, 3), (-9, 0), (5, -30)), many_bands(4).pixels
    file = np.stack([np.roll(band, by, (0, 1)) for band, by in zip(aligned, offsets, strict=True)])
    scene = recorded(file, band_offsets=offsets, fill=fill)
    path = saved(tmp_path, rhb_of(scene, segment_rows=32, max_cloud=1))
    result = decode(path, tmp_path / "out.tif")
    mask = read(result.mask)[0]
    assert set(np.unique(mask)) == {0, 1, 2}
    blanked = np.stack([np.roll(mask == 2, by, (0, 1)) for by in offsets])
    np.testing.assert_array_equal(read(result.image), file * ~blanked)
    np.testing.assert_array_equal(valid_in(result.image), ~blanked)
    assert_stock_decoders_give(decode(path, tmp_path / "out.j2c").image, file * ~blanked)


def test_a_long_codestream_has_rows_of_tiles(tmp_path, rng, monkeypatch):
    monkeypatch.setattr("cloudsieve.ground.j2c._TILE_ROWS", 512)
    pixels = rng.integers(0, 99, (3, 1025, 257), np.uint8)
    path = saved(tmp_path, rhb_of(bare_scene(pixels), segment_rows=608))
    assert_stock_decoders_give(decode(path, tmp_path / "out.j2c").image, pixels)


def test_a_folder_decodes_file_by_file(tmp_path):
    data = rhb_of(cloudy(), blank=False)
    for name, content in {
        "a": data,
        "b": data[:3000],
        "c": data[next(records.scan(data)).size :],
    }.items():
        (tmp_path / f"{name}.rhb").write_bytes(content)
    result = decode_folder(tmp_path, tmp_path / "pictures")
    assert [each.image.name for each in result.scenes] == ["a.tif", "b.tif"]
    assert "header is lost" in result.undecodable["c.rhb"]
    np.testing.assert_array_equal(read(result.scenes[0].image), cloudy().pixels)
    with pytest.raises(BadInput, match="holds 3 scenes"):
        decode(tmp_path, tmp_path / "one.tif")
    with pytest.raises(BadInput, match=r"no \.rhb"):
        decode_folder(tmp_path / "pictures", tmp_path)


def test_the_stored_version_2_file_decodes(tmp_path):
    """Seven bands with bounds of 0 to 6, a region, and three segments, the second dropped."""
    samples = Path(__file__).with_name("samples")
    result = decode(samples / "version-2.rhb", tmp_path / "out.tif")
    picture, (mask, missing) = read(result.image), read(result.mask)
    with np.load(samples / "version-2.npz") as source:
        np.testing.assert_array_equal(mask, source["mask"])
        original = source["pixels"]
    np.testing.assert_array_equal(np.flatnonzero(missing.any(axis=1)), range(32, 64))
    errors = np.abs(picture.astype(int) - original)
    assert errors[:, (mask < 2) & (missing == 0)].max(axis=1).tolist() == list(range(7))
    assert not errors[:, 70:80, 2:14].any()
    assert ((picture == 65_535) == (original == 65_535))[:, missing == 0].all()
