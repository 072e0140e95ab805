from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cloudsieve import Mission, generate_scene, read_scene
from cloudsieve.errors import BadInput
from cloudsieve.scenes import capture_of, frame_store, write_scene
from cloudsieve.scenes.datasets.catalogue import fingerprint
from cloudsieve.scenes.datasets.finding import find_scenes
from tests.host.making import COLOURS, cloudy, decoded, read, rhb_of, write

PIXELS = cloudy().pixels


def notes(scene):
    return " ".join(scene.notes)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.tif", {"interleave": "pixel", "compress": "lzw", "predictor": 2}),
        ("a.TIF", {"interleave": "band", "compress": "zstd", "tiled": True}),
        ("a b é.tiff", {"bigtiff": "yes", "endianness": "big"}),
        ("a.jp2", {"driver": "JP2OpenJPEG"}),
        ("a.png", {"driver": "PNG"}),
    ],
)
def test_every_container_gives_the_same_pixels(tmp_path, name, options):
    scene = read_scene(write(tmp_path / name, PIXELS, **options), bands="Blue, GREEN,red,nir")
    np.testing.assert_array_equal(scene.pixels, PIXELS, strict=True)
    assert scene.roles == COLOURS


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (["NIR", "RED", "Green", "blue"], {}, [3, 2, 1, 0]),
        (["B08", "B04", "B03", "B02"], {}, [3, 2, 1, 0]),
        (["B5", "B4", "B3", "B2"], {"sensor": "landsat9"}, [3, 2, 1, 0]),
        (["Near Infrared", "R", "green band", "Blue (490 nm)"], {}, [3, 2, 1, 0]),
        (["B1", "B2", "B3", "B4", "B5", "B6", "B7"], {"sensor": "Landsat-8"}, [1, 2, 3, 4]),
        (["coastal", "blue", "green", "red", "red edge", "nir"], {}, [1, 2, 3, 5]),
        ([""] * 6, {"bands": "blue=6,green=5,red=1"}, [5, 4, 0]),
        ([""] * 5, {"bands": "-,blue,green,skip,red"}, [1, 2, 4]),
        (["coastal_blue", "blue", "green_i", "green", "red", "rededge", "nir"], {}, [1, 3, 4, 6]),
        (["deep blue", "blue 490", "green", "far red", "red 665"], {}, [1, 2, 4]),
        (["a", "b1", "c", "d", "e"], {"bands": "blue,green,red,-,-"}, [0, 1, 2]),
        (["x", "y", "z"], {"bands": "red=X,green=y,blue=z"}, [2, 1, 0]),
        (["blue", "green", "red", "nir"], {"bands": "red,green,blue"}, [0, 1, 2]),
    ],
)
def test_bands_are_found(tmp_path, names, options, expected):
    numbered = np.arange(len(names), dtype=np.uint16)[:, None, None].repeat(4, 1).repeat(4, 2)
    scene = read_scene(write(tmp_path / "a.tif", numbered, names), **options)
    assert [
        scene.pixels[scene.roles.index(role), 0, 0] for role in COLOURS[: len(expected)]
    ] == expected
    assert len(scene.bands) == (len(expected) if "bands" in options else len(names))
    assert len(scene.bands) + len(scene.left_out) == len(names) and not scene.guess


def test_numbers_that_could_be_either_satellites_are_not_guessed(tmp_path):
    scene = read_scene(write(tmp_path / "a.tif", PIXELS, ["B1", "B2", "B3", "B4"], 1e-4))
    assert scene.roles == (None,) * 4 and "--bands" in notes(scene)


@pytest.mark.parametrize(
    ("count", "bands", "message"),
    [
        (17, None, "has 17 bands"),
        (4, "blue,-,red", "3 bands are named"),
        (4, "blue,green", "2 bands are named"),
        (4, "blue=9", "no band is called '9'"),
        (4, "red,red,green,blue", "several red bands"),
        (4, "blue=1,green", "name=band"),
        (4, "blue=1,green=1,red=2", "more than once"),
    ],
)
def test_a_bad_choice_of_bands_is_explained(tmp_path, count, bands, message):
    with pytest.raises(BadInput, match=message):
        read_scene(write(tmp_path / "a.tif", np.ones((count, 4, 4), np.uint16)), bands=bands)


def test_a_folder_of_bands_leaves_out_what_is_not_one(tmp_path):
    for band, name in enumerate(["x_B02_10m", "x_B03_10m", "x_B04_10m", "x_B08_10m"]):
        write(tmp_path / f"{name}.tif", PIXELS[[band]])
    write(tmp_path / "x_B11_20m.tif", PIXELS[:1, ::2, ::2])
    (tmp_path / "._x_B02_10m.tif").write_bytes(b"resource fork")
    write(tmp_path / "elsewhere.tif", PIXELS[:1], transform=(10, 0, 5e5, 0, -10, 6e6))
    write(tmp_path / "label.tif", PIXELS[:1].astype(np.uint8))
    write(tmp_path / "preview.tif", PIXELS[:3])
    write(tmp_path / "x_B01.tif", PIXELS[:1])
    scene = read_scene(tmp_path)
    np.testing.assert_array_equal(scene.pixels, PIXELS[[0, 1, 2, 3, 0]])
    assert scene.left_out == ("B11", "elsewhere", "label", "preview") and "B11 (56" in notes(scene)
    with pytest.raises(BadInput, match="B11 is 56 x 48"):
        read_scene(tmp_path, bands="B02,B11")
    write(tmp_path / "x_B08_10m.tif", PIXELS[3:], transform=(10, 0, 5e5, 0, -10, 6e6))
    with pytest.raises(BadInput, match="same ground"):
        read_scene(tmp_path)


def test_a_sensors_name_does_not_undo_the_offset_that_a_file_declares(tmp_path):
    path = write(tmp_path / "a.tif", PIXELS + 1000, COLOURS, 1e-4, -0.1)
    assert read_scene(path, sensor="sentinel2").calibration.offsets == (-0.1,) * 4


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jp2", "a.jpg"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.9])
def test_a_truncated_file_is_refused(tmp_path, name, kept):
    driver = {"tif": "GTiff", "png": "PNG", "jp2": "JP2OpenJPEG", "jpg": "JPEG"}[name[2:]]
    path = write(tmp_path / name, (PIXELS[:3] >> 5).astype(np.uint8), driver=driver)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(BadInput, match=r"empty|truncated"):
        read_scene(path)


def test_a_table_of_numbers_is_not_taken_for_an_image(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z\n0,0,1\n1,0,2\n0,1,3\n1,1,4\n")
    with pytest.raises(BadInput, match="not an image"):
        read_scene(tmp_path / "a.csv")


def test_a_scene_beyond_the_limit_is_refused(tmp_path):
    with pytest.raises(BadInput, match="limit is 16,384"):
        read_scene(write(tmp_path / "a.tif", np.zeros((1, 1, 16_385), np.uint8)))


@pytest.mark.parametrize(
    ("pixels", "scale", "offset", "why"),
    [
        (PIXELS, None, 0, "carries none"),
        (PIXELS, 1e-3, 0, "far brighter"),
        (PIXELS, 2e-5, -0.1, "below"),
        (PIXELS >> 6, 1e-4, 0, "darker than open sea"),
    ],
)
def test_without_a_credible_calibration_nothing_is_lost(tmp_path, pixels, scale, offset, why):
    scene = read_scene(write(tmp_path / "a.tif", pixels, COLOURS, scale, offset))
    assert scene.calibration is None and why in notes(scene) and "--sensor" in notes(scene)
    picture, mask, _ = decoded(rhb_of(scene, max_cloud=0))
    np.testing.assert_array_equal(picture, pixels)
    assert not mask.any()


@pytest.mark.parametrize("lowest", [0.0, -0.02])
@pytest.mark.parametrize("gap", [np.nan, -9999.0])
def test_float_reflectance_is_converted_and_gaps_become_no_data(tmp_path, lowest, gap):
    values = (PIXELS / 10_000).astype(np.float32)
    values[:, :5], values[:, 9, 9] = gap, lowest
    scene = read_scene(write(tmp_path / "a.tif", values, COLOURS, nodata=gap))
    assert "steps of 0.0001" in notes(scene) and scene.calibration.scales == (1e-4,) * 4
    np.testing.assert_array_equal((scene.pixels == scene.fill).all(axis=0).nonzero()[0].max(), 4)
    np.testing.assert_allclose(scene.pixels[:, 5:] * 1e-4, values[:, 5:], atol=5e-5)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_whole_numbers_in_a_wide_type_are_kept_exactly(tmp_path, dtype):
    scene = read_scene(write(tmp_path / "a.tif", PIXELS.astype(dtype), COLOURS), sensor="sentinel2")
    np.testing.assert_array_equal(scene.pixels, PIXELS)
    assert scene.calibration.scales == (1e-4,) * 4
    with pytest.raises(BadInput, match="do not fit 16 bits"):
        read_scene(write(tmp_path / "b.tif", PIXELS.astype(dtype) * 100))


def test_an_undeclared_fill_cannot_crush_the_other_values(tmp_path):
    values = (PIXELS / 10_000).astype(np.float32)
    values[:, :70] = -9999
    path = write(tmp_path / "a.tif", values, COLOURS)
    with pytest.raises(BadInput, match="no_data"):
        read_scene(path)
    scene = read_scene(path, mission=Mission(camera={"no_data": -9999}))
    np.testing.assert_array_equal(scene.pixels[:, 70:], PIXELS[:, 70:])


def test_radiance_is_not_mistaken_for_reflectance(tmp_path):
    values = (PIXELS * 0.0613).astype(np.float32)
    scene = read_scene(write(tmp_path / "a.tif", values, COLOURS))
    assert scene.calibration is None and "not reflectance" in notes(scene)
    unit = scene.declared.scales[0]
    np.testing.assert_allclose(scene.pixels * unit, values, atol=unit / 2)


@pytest.mark.parametrize("interleave", ["band", "line", "pixel"])
@pytest.mark.parametrize("byte_order", ["little", "big"])
def test_a_raw_frame_takes_its_own_exposure_and_sun(tmp_path, interleave, byte_order):
    pixels = cloudy(300, 70).pixels >> 2
    stored = pixels.transpose(
        {"band": (0, 1, 2), "line": (1, 0, 2), "pixel": (1, 2, 0)}[interleave]
    )
    data = b"head" + stored.astype("<u2" if byte_order == "little" else ">u2").tobytes()
    camera = {"bands": COLOURS, "depth": 12, "width": 70, "height": 300, "header_bytes": 4}
    camera |= {"interleave": interleave, "byte_order": byte_order, "scale": 1e-4, "exposure_ms": 2}
    frame = {
        "file": "f1.raw",
        "time": "2026-05-01T12:30:00+02:00",
        "sun_elevation": 30,
        "exposure_ms": 1,
    }
    mission = Mission(camera=camera, frames=[frame])
    for name in ("f1.raw", "unlisted.raw"):
        (tmp_path / name).write_bytes(data)
    scene = read_scene(tmp_path / "f1.raw", mission=mission)
    np.testing.assert_array_equal(scene.pixels, pixels)
    assert (scene.depth, scene.time) == (12, datetime(2026, 5, 1, 10, 30, tzinfo=UTC))
    assert scene.declared.scales == pytest.approx([4e-4] * 4)
    assert (decoded(rhb_of(scene))[1] == decoded(rhb_of(cloudy(300, 70)))[1]).mean() > 0.97
    assert "exposure_ms" in notes(read_scene(tmp_path / "unlisted.raw", mission=mission))


def test_a_raw_frame_that_does_not_match_the_camera_is_refused(tmp_path):
    (tmp_path / "a.raw").write_bytes(b"\x00\xff" * 6)
    camera = {"bands": ["pan"], "depth": 12, "width": 3}
    for height, message in ((None, "give --mission"), (3, "gives 18"), (2, "byte_order")):
        with pytest.raises(BadInput, match=message):
            read_scene(tmp_path / "a.raw", mission=Mission(camera={**camera, "height": height}))


@given(start=st.integers(0, 199), count=st.integers(1, 200), top=st.integers(0, 8))
def test_the_frame_store_gives_any_window(start, count, top):
    pixels = np.arange(3 * 9 * 200, dtype=np.uint16).reshape(3, 9, 200)
    store = frame_store.FrameStore(pixels.shape, pixels.dtype)
    store.put_rows(0, pixels[:, :4])
    store.put_rows(4, pixels[:, 4:])
    window = np.s_[:, top:, start : start + count]
    np.testing.assert_array_equal(store[window], pixels[window])


def test_a_scene_too_large_for_memory_gives_the_same_file(tmp_path, monkeypatch):
    write_scene(cloudy(300, 600), tmp_path / "a.tif")
    expected = rhb_of(read_scene(tmp_path / "a.tif"))
    monkeypatch.setattr(frame_store, "IN_MEMORY_BYTES", 0)
    scene = read_scene(tmp_path / "a.tif")
    assert not isinstance(scene.pixels, np.ndarray) and rhb_of(scene) == expected


def test_the_generator_is_seeded_and_meets_its_cloud_share(tmp_path):
    scene, truth = generate_scene(200, 150, seed=5, cloud=0.3)
    assert truth.mean() == pytest.approx(0.3, abs=0.02)
    assert scene.pixels[0][truth].mean() > 2 * scene.pixels[0][~truth].mean()
    write_scene(generate_scene(200, 150, seed=5, cloud=0.3)[0], tmp_path / "a.tif")
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), scene.pixels)
    assert (generate_scene(200, 150, seed=6)[0].pixels != scene.pixels).mean() > 0.9


@pytest.mark.parametrize(
    ("folder", "sensor"), [("38-cloud", "landsat8"), ("oncloudn", "sentinel2")]
)
def test_published_folders(shared_data, folder, sensor):
    path = shared_data / "as-published" / folder
    assert read_scene(path).calibration is None
    scene = read_scene(path, sensor=sensor)
    assert scene.roles == COLOURS and scene.calibration


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["B01", "B02", "B03", "B04"], {}),
        (["B2", "B3", "B4", "B5"], {}),
        (None, {"photometric": "rgb"}),
    ],
)
def test_guessed_roles_destroy_nothing_until_they_are_confirmed(tmp_path, names, options):
    path = write(tmp_path / "a.tif", PIXELS, names, 1e-4, **options)
    scene = read_scene(path)
    assert not capture_of(scene).trusts_mask and scene.guess in scene.notes
    confirmed = read_scene(path, bands=scene.guess.rpartition("--bands ")[2])
    assert capture_of(confirmed).trusts_mask and confirmed.roles == scene.roles
    corrected = read_scene(path, bands="red,nir,blue,green")
    np.testing.assert_array_equal(corrected.pixels, PIXELS[[2, 3, 0, 1]])
    assert read_scene(path, bands="1,2,3").guess


@pytest.mark.parametrize(
    ("model_bands", "first_group"),
    [
        (None, ["blue", "green", "red", "nir"]),
        (["SWIR", "red"], ["blue", "green", "red", "swir"]),
        (["swir", "cirrus", "red"], ["cirrus", "red", "swir", "nir"]),
    ],
)
def test_the_models_bands_go_in_the_first_group(tmp_path, model_bands, first_group):
    names = ["cirrus", "nir", "red", "green", "blue", "swir"]
    pixels = PIXELS[[0, 1, 2, 3, 0, 1]] + np.arange(6, dtype=np.uint16)[:, None, None]
    scene = read_scene(write(tmp_path / "a.tif", pixels, names), model_bands=model_bands)
    assert [band.name for band in scene.bands[:4]] == first_group
    np.testing.assert_array_equal(scene.pixels[scene.file_order], pixels)


def test_pages_are_bands_unless_their_size_differs(tmp_path):
    pages = [Image.fromarray(plane) for plane in (*PIXELS, PIXELS[0, ::4, ::4])]
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    scene = read_scene(tmp_path / "a.tif")
    np.testing.assert_array_equal(scene.pixels, PIXELS)
    assert scene.left_out == ("band 5",) and "28 x 24 pixels, not 112 x 96" in notes(scene)


def test_small_floats_keep_their_precision_or_are_refused(tmp_path):
    values = (PIXELS * 1e-8).astype(np.float32)
    scene = read_scene(write(tmp_path / "a.tif", values, COLOURS))
    assert scene.fill is None and scene.calibration is None
    np.testing.assert_allclose(scene.pixels * scene.declared.scales[0], values, atol=1e-9)
    values[:3] *= 10_000
    with pytest.raises(BadInput, match="a band whose values reach only"):
        read_scene(write(tmp_path / "b.tif", values, COLOURS))


def test_an_envi_file_is_read_with_its_header_and_refused_if_cut(tmp_path):
    path = write(tmp_path / "a.img", PIXELS, driver="ENVI")
    scene = read_scene(path, mission=Mission(camera={"bands": COLOURS}))
    assert scene.roles == COLOURS and tmp_path / "a.hdr" in scene.files
    before = fingerprint(find_scenes(tmp_path))
    with (tmp_path / "a.hdr").open("a") as header:
        header.write("data ignore value = 0\n")
    assert fingerprint(find_scenes(tmp_path)) != before
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(BadInput, match="truncated"):
        read_scene(path)


@pytest.mark.parametrize(
    ("samples", "header"), [("a.raw", "a.hdr"), ("a", "a.hdr"), ("A.BIL", "A.BIL.HDR")]
)
def test_an_envi_header_names_its_cube_and_calibrates_it(tmp_path, samples, header):
    PIXELS.transpose(1, 0, 2).astype(">u2").tofile(tmp_path / samples)
    (tmp_path / header).write_text(
        f"ENVI\nsamples = {PIXELS.shape[2]}\nlines = {PIXELS.shape[1]}\nbands = 4\n"
        "data type = 12\ninterleave = bil\nbyte order = 1\nband names = {blue, green, red, nir}\n"
        "Reflectance Scale Factor = 10000.0\nsun elevation = 41.5\n"
        "acquisition time = 2026-05-01T10:30:00Z\n"
    )
    for name in (samples, header):
        scene = read_scene(tmp_path / name)
        np.testing.assert_array_equal(scene.pixels, PIXELS)
        assert scene.calibration.scales == (1e-4,) * 4
        assert (scene.sun_elevation, scene.time.hour) == (41.5, 10)
    mission = Mission(frames=[{"file": samples}])
    assert f"file '{samples}'" in notes(read_scene(tmp_path / header, mission=mission))
    (tmp_path / samples).unlink()
    with pytest.raises(BadInput, match="samples are not beside it"):
        read_scene(tmp_path / header)


def test_a_folders_scenes_are_all_that_can_be_read(tmp_path):
    small = (PIXELS[:3, :8, :8] >> 6).astype(np.uint8)
    for name, driver in {"a.img": "HFA", "b": "ENVI", "c.bmp": "BMP", "d.tif.ovr": "GTiff"}.items():
        write(tmp_path / name, small, driver=driver)
    for name in ("e.zip", "notes.txt", "mission.toml", "columns.plot.png"):
        (tmp_path / name).write_text("text")
    for name in ("__MACOSX", "$RECYCLE.BIN", "lost+found"):
        (tmp_path / name).mkdir()
    assert [entry.name for entry in find_scenes(tmp_path)] == ["a", "b", "c", "e"]


def test_a_band_that_the_camera_does_not_list_leaves_the_others_calibrated(tmp_path):
    path = write(tmp_path / "a.tif", PIXELS, ["blue", "green", "red", "swir"])
    camera = {"bands": ["red", "green", "blue"], "scale": [3e-5, 2e-5, 1e-4], "offset": 0.01}
    calibration = read_scene(path, mission=Mission(camera=camera)).calibration
    assert calibration.scales == (1e-4, 2e-5, 3e-5, 1) and calibration.offsets[2:] == (0.01, 0)
    camera["bands"][0] = "nir"
    assert "not those under" in notes(read_scene(path, mission=Mission(camera=camera)))
