"""Invalid samples, however a file states them."""

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.enums import ColorInterp

from cloudsieve import read_scene
from cloudsieve.errors import BadInput
from cloudsieve.scenes import files_of
from tests.host.making import COLOURS, cloudy, opened, write

PIXELS = cloudy().pixels
HIDDEN = np.indices(PIXELS.shape[1:]).sum(axis=0) < 70
OPAQUE = np.where(HIDDEN, 0, 255).astype(np.uint8)
RGB = (PIXELS[2::-1] >> 6).astype(np.uint8)


def with_mask(path, valid=OPAQUE, internal=True):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), opened(path, "r+") as file:
        file.write_mask(valid)
    return path


def assert_hides(scene, hidden, pixels):
    samples, hidden = scene.pixels[scene.file_order], np.broadcast_to(hidden, pixels.shape)
    np.testing.assert_array_equal(samples == scene.fill, hidden)
    np.testing.assert_array_equal(samples[~hidden], pixels[~hidden])


@pytest.mark.parametrize("internal", [True, False])
@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
def test_a_mask_becomes_no_data(tmp_path, internal, dtype):
    path = with_mask(write(tmp_path / "a.tif", PIXELS.astype(dtype), COLOURS), internal=internal)
    scene = read_scene(path)
    assert_hides(scene, HIDDEN, PIXELS)
    assert scene.files == files_of(path) == tuple(sorted(tmp_path.iterdir()))


def test_a_mask_and_a_no_data_value_both_count(tmp_path):
    pixels = PIXELS.copy()
    pixels[1, -1] = 7
    scene = read_scene(with_mask(write(tmp_path / "a.tif", pixels, COLOURS, nodata=7)))
    assert_hides(scene, HIDDEN | (pixels == 7), pixels)


def test_each_file_of_a_folder_has_its_own_no_data_value(tmp_path):
    pixels = PIXELS[:3].copy()
    pixels[0, 5], pixels[1, 6], pixels[2, 7] = 0, 65_535, 0
    for band, value in enumerate((0, 65_535, None)):
        write(tmp_path / f"{COLOURS[band]}.tif", pixels[[band]], nodata=value)
    hidden = np.zeros(pixels.shape, bool)
    hidden[0, 5] = hidden[1, 6] = True
    scene = read_scene(tmp_path)
    assert_hides(scene, hidden, pixels)
    assert scene.missing(scene.pixels).all(axis=1).nonzero()[0].tolist() == [5, 6]


@pytest.mark.parametrize("bands", [None, "red,green,blue", "red,green,blue,alpha", "1,2,3"])
def test_a_true_alpha_band_is_a_mask(tmp_path, bands):
    path = write(tmp_path / "a.png", np.concatenate([RGB, OPAQUE[None]]), driver="PNG")
    scene = read_scene(path, bands=bands)
    assert_hides(scene, HIDDEN, RGB)
    assert not scene.left_out and (scene.guess is None) == str(bands).startswith("red")


def test_a_transparent_colour_hides_only_the_pixels_that_have_all_its_values(tmp_path):
    colour = np.array([10, 20, 30], np.uint8)[:, None, None]
    pixels = np.where(HIDDEN, colour, RGB)
    pixels[:, -1, :3] = [[10, 1, 1], [2, 20, 2], [3, 3, 30]]
    Image.fromarray(pixels.transpose(1, 2, 0)).save(tmp_path / "a.png", transparency=(10, 20, 30))
    assert_hides(read_scene(tmp_path / "a.png"), (pixels == colour).all(axis=0), pixels)


def test_an_alpha_band_after_four_others_is_a_mask(tmp_path):
    path = write(tmp_path / "a.tif", np.concatenate([PIXELS, OPAQUE[None] * np.uint16(257)]))
    with opened(path, "r+") as file:
        file.colorinterp = [ColorInterp.gray, *[ColorInterp.undefined] * 3, ColorInterp.alpha]
    assert_hides(read_scene(path, bands="blue,green,red,nir"), HIDDEN, PIXELS)


@pytest.mark.parametrize(
    ("fourth", "options"),
    [
        (np.where(HIDDEN, 0, RGB[0]), {}),
        (OPAQUE * 0, {}),
        (OPAQUE, {"bands": "red,green,blue,nir"}),
    ],
)
def test_near_infrared_under_an_alpha_tag_hides_nothing(tmp_path, fourth, options):
    pixels = np.concatenate([RGB, fourth[None]])
    scene = read_scene(write(tmp_path / "a.tif", pixels), **options)
    np.testing.assert_array_equal(scene.pixels, pixels, strict=True)
    assert scene.fill is None and scene.roles[3] == "nir"


def test_samples_that_use_every_value_gain_a_bit_or_are_refused(tmp_path):
    valid = np.full((257, 256), 255, np.uint8)
    valid[-1] = 0
    every = np.arange(valid.size).reshape(1, *valid.shape)
    scene = read_scene(with_mask(write(tmp_path / "a.tif", every.astype(np.uint8)), valid))
    assert (scene.depth, scene.signed, scene.fill) == (9, True, -1)
    assert_hides(scene, valid == 0, every.astype(np.uint8))
    with pytest.raises(BadInput, match="none is left"):
        read_scene(with_mask(write(tmp_path / "b.tif", every.astype(np.uint16)), valid))
