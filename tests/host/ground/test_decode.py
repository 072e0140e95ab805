import io
import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint

from cloudsieve import decode, decode_folder, info, read_scene
from cloudsieve.errors import BadInput
from cloudsieve.ground.rhb import Rhb
from cloudsieve_golden.formats import checksums, records
from cloudsieve_golden.formats.records import Kind, Place
from tests.host.making import (
    COLOURS,
    assert_stock_decoders_give,
    bare_scene,
    cloudy,
    decoded,
    opened,
    read,
    rhb_of,
    write,
)

WAVELETS = ("53", "haar", "sym2")


def saved(tmp_path, data):
    (tmp_path / "scene.rhb").write_bytes(data)
    return tmp_path / "scene.rhb"


def with_hole(scene, fill):
    pixels = scene.pixels.copy()
    pixels[:, np.add(*np.indices(pixels.shape[1:])) % 97 < 21] = fill
    return replace(scene, pixels=pixels, fill=fill)


@given(
    height=st.integers(1, 80),
    width=st.sampled_from([1, 2, 17, 255, 257, 300]),
    bands=st.integers(1, 4),
    depth=st.integers(8, 16),
    signed=st.booleans(),
    wavelet=st.sampled_from(WAVELETS),
    levels=st.integers(2, 4),
)
def test_noise_comes_back_exactly(height, width, bands, depth, signed, wavelet, levels):
    low = -(1 << depth - 1) if signed else 0
    pixels = np.random.default_rng(height).integers(low, low + (1 << depth), (bands, height, width))
    pixels = pixels.astype(f"{'i' if signed else 'u'}{-(-depth // 8)}")
    picture, mask, missing = decoded(
        rhb_of(bare_scene(pixels, depth=depth), wavelet=wavelet, levels=levels)
    )
    np.testing.assert_array_equal(picture, pixels, strict=True)
    assert not mask.any() and not missing.any()


@pytest.mark.parametrize("wavelet", WAVELETS)
@pytest.mark.parametrize("step", [1, 16])
@pytest.mark.parametrize("fill", [0, 65_535])
def test_blanked_is_zero_and_no_data_is_fill_in_every_output(tmp_path, wavelet, step, fill):
    scene = with_hole(cloudy(120, 300), fill)
    path = saved(tmp_path, rhb_of(scene, wavelet=wavelet, step=step))
    result = decode(path, tmp_path / "out.tif")
    picture, (mask, missing) = read(result.image), read(result.mask)
    np.testing.assert_array_equal(mask == 255, (scene.pixels == fill).all(axis=0))
    assert (picture[:, mask == 255] == fill).all()
    assert result.blanked_pixels == (mask == 2).sum() > 0
    assert not picture[:, mask == 2].any() and not missing.any()
    errors = picture[:, mask < 2].astype(float) - scene.pixels[:, mask < 2]
    assert (0 < np.sqrt((errors**2).mean()) < step) if step > 1 else not errors.any()
    decode(path, tmp_path / "out.j2c")
    assert_stock_decoders_give(tmp_path / "out.j2c", picture)


@pytest.mark.parametrize("wavelet", WAVELETS)
@pytest.mark.parametrize(
    ("dtype", "depth"), [("u1", 8), ("u2", 12), ("u2", 16), ("i2", 10), ("i1", 8)]
)
def test_lossy_overshoot_is_clipped_not_wrapped(tmp_path, rng, wavelet, dtype, depth):
    low = -(1 << depth - 1) if dtype[0] == "i" else 0
    pixels = (low + rng.integers(0, 2, (3, 40, 50)) * ((1 << depth) - 1)).astype(dtype)
    path = saved(tmp_path, rhb_of(bare_scene(pixels, depth=depth), wavelet=wavelet, step=16))
    picture = read(decode(path, tmp_path / "out.tif").image)
    assert picture.min() == low and picture.max() == low + (1 << depth) - 1
    assert np.abs(picture.astype(int) - pixels).max() < 100
    decode(path, tmp_path / "out.j2c")
    assert_stock_decoders_give(tmp_path / "out.j2c", picture)


def test_lossy_coding_never_turns_a_valid_pixel_into_no_data(rng):
    pixels = rng.integers(0, 4, (1, 40, 40)).astype(np.uint8)
    picture, mask, _ = decoded(rhb_of(bare_scene(pixels, fill=0), step=8))
    np.testing.assert_array_equal(picture == 0, pixels == 0)
    np.testing.assert_array_equal(mask == 255, pixels[0] == 0)


@pytest.mark.parametrize("options", [{}, {"step": 8, "blank": False}])
def test_a_whole_53_file_becomes_a_codestream_of_its_own_packets(tmp_path, options):
    data = rhb_of(cloudy(), **options)
    assert not decode(saved(tmp_path, data), tmp_path / "out.j2c").transcoded
    coding = Rhb(io.BytesIO(data), "").headers[0].coding
    packets = [
        r.payload[: -checksums.BYTES * checksums.is_carried(coding, Place.at(r.address)) or None]
        for r in records.scan(data)
        if r.kind == Kind.PACKET
    ]
    assert b"".join(packets) in (tmp_path / "out.j2c").read_bytes()


def test_band_order_names_calibration_and_place_survive(tmp_path):
    names, pixels = ("NIR", "Red", "Blue", "Green"), cloudy().pixels[[3, 2, 0, 1]] + 1000
    place = {"crs": "EPSG:32736", "transform": (10, 0, 446_235, 0, -10, 9_705_660)}
    source = write(tmp_path / "in.tif", pixels, names, 1e-4, -0.1, nodata=0, **place)
    path = saved(tmp_path, rhb_of(read_scene(source), blank=False))
    result = decode(path, tmp_path / "out.tif")
    assert info(path).colour_transform
    with opened(source) as before, opened(result.image) as after, opened(result.mask) as mask:
        for field in ("crs", "transform", "descriptions", "scales", "offsets", "nodata", "dtypes"):
            assert getattr(after, field) == getattr(before, field)
        assert (mask.crs, mask.transform, mask.count) == (before.crs, before.transform, 2)
        np.testing.assert_array_equal(after.read(), pixels)
    assert decode(path, tmp_path / "out.j2c").transcoded
    assert_stock_decoders_give(tmp_path / "out.j2c", pixels)


def test_control_points_and_an_unlisted_crs_survive(tmp_path):
    points = [
        GroundControlPoint(r, c, 1000.5 + 30 * c, 900.0 - 30 * r) for r, c in np.ndindex(2, 2)
    ]
    crs = "+proj=laea +lat_0=47.1 +lon_0=8.3 +datum=WGS84"
    source = write(tmp_path / "in.tif", cloudy().pixels, COLOURS, gcps=points, crs=crs)
    result = decode(saved(tmp_path, rhb_of(read_scene(source))), tmp_path / "out.tif")
    with opened(source) as before, opened(result.image) as after:
        assert after.gcps[1] == before.gcps[1]
        assert [p.asdict() for p in after.gcps[0]] == [p.asdict() for p in before.gcps[0]]


def test_a_fourth_band_is_never_written_as_alpha(tmp_path):
    source = write(tmp_path / "in.png", (cloudy().pixels >> 6).astype(np.uint8), driver="PNG")
    result = decode(saved(tmp_path, rhb_of(read_scene(source))), tmp_path / "out.tif")
    with opened(result.image) as file:
        assert [colour.name for colour in file.colorinterp] == ["red", "green", "blue", "undefined"]
        np.testing.assert_array_equal(file.read(), read(source))


def test_gdals_mask_hides_just_what_was_blanked_though_it_begins_in_a_later_strip(tmp_path):
    clear = cloudy(40, 256, cloud=0)
    scene = replace(
        clear, pixels=np.dstack([clear.pixels, cloudy(40, 64, cloud=1).pixels, clear.pixels])
    )
    scene.pixels[:, :, 256:288] = clear.pixels[:, :, :32]
    result = decode(saved(tmp_path, rhb_of(scene)), tmp_path / "out.tif")
    blanked = read(result.mask)[0] == 2
    assert blanked.any() and not blanked[:, :256].any()
    with opened(result.image) as file:
        np.testing.assert_array_equal(file.read_masks(1) == 0, blanked)


def test_a_dropped_scene_decodes_to_its_preview(tmp_path):
    scene = cloudy(200, 300)
    result = decode(saved(tmp_path, rhb_of(scene, max_cloud=0.05)), tmp_path / "out.tif")
    assert (result.decision, result.blanked_pixels) == ("drop", 0)
    mask, missing = read(result.mask)
    assert set(np.unique(mask)) == {0, 1} and (missing == 5).all()
    assert np.corrcoef(read(result.image)[0].ravel(), scene.pixels[0].ravel())[0, 1] > 0.85


def rewritten_header(data, offset, patch):
    header = next(records.scan(data))
    payload = header.payload[:offset] + patch + header.payload[offset + len(patch) :]
    return records.frame(header.kind, 0, payload) + data[header.size :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"not a scene\n" * 99, "not a .rhb file"),
        (lambda data: data[:100], "header is cut short"),
        (lambda data: data[50:], "header is lost or damaged"),
        (lambda data: data + rhb_of(cloudy(20, 20)), "more than one scene"),
        (lambda data: rewritten_header(data, 0, b"\4"), "version 4"),
        (
            lambda data: rewritten_header(data, 4, struct.pack("<HH", 65_535, 96)),
            "width is 65535",
        ),
        (lambda data: rewritten_header(data, 4, struct.pack("<HH", 16_384, 16_384)), "but counts"),
        (lambda data: rewritten_header(data, 10, b"\0"), "bands is 0"),
    ],
)
def test_unusable_files_are_refused_and_leave_nothing(tmp_path, damage, message):
    path = saved(tmp_path, damage(rhb_of(cloudy())))
    with pytest.raises(BadInput, match=message):
        decode(path, tmp_path / "out.tif")
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_that_does_not_decode_stops_no_other(tmp_path):
    data = rhb_of(cloudy(), blank=False)
    malformed = rewritten_header(data, 10, b"\0")
    for name, content in {"a": malformed, "b": data[50:], "c": data}.items():
        (tmp_path / f"{name}.rhb").write_bytes(content)
    result = decode_folder(tmp_path, tmp_path / "out")
    assert (list(result.undecodable), result.failed) == (["a.rhb", "b.rhb"], ["a.rhb"])
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["c.mask.tif", "c.tif"]
    np.testing.assert_array_equal(read(result.scenes[0].image), cloudy().pixels)


@pytest.mark.parametrize("out", ["out.png", "scene.rhb", "."])
def test_only_a_tif_or_a_codestream_is_written(tmp_path, out):
    with pytest.raises(BadInput, match=r"\.tif or a \.j2c"):
        decode(saved(tmp_path, rhb_of(cloudy())), tmp_path / out)


@pytest.mark.parametrize(
    "metadata", [b"\xff\0", b"[1]", b'{"crs":"nowhere"}', b'{"transform":[1]}']
)
def test_another_projects_metadata_is_passed_over(tmp_path, monkeypatch, metadata):
    monkeypatch.setattr("cloudsieve.scenes.capture.metadata_of", lambda scene: metadata)
    result = decode(saved(tmp_path, rhb_of(cloudy(), blank=False)), tmp_path / "out.tif")
    np.testing.assert_array_equal(read(result.image), cloudy().pixels)
