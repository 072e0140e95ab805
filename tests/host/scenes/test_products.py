"""Small products in the layouts that USGS and ESA ship."""

import json
import re
from datetime import UTC, datetime

import numpy as np
import pytest

from cloudsieve import read_scene
from cloudsieve.errors import BadInput
from tests.host.making import COLOURS, cloudy, read, write

REFLECTANCE = cloudy().pixels / 10_000


def reflectance_of(scene):
    assert scene.roles[:4] == COLOURS and scene.calibration and scene.fill == 0
    scales, offsets = np.array([scene.declared.scales, scene.declared.offsets])[..., None, None]
    return (scene.pixels * scales + offsets)[:4]


def group(name, fields):
    lines = [f"  GROUP = {name}", *(f"    {k} = {v}" for k, v in fields.items())]
    return "\r\n".join([*lines, f"  END_GROUP = {name}", ""])


def landsat(folder, craft, level):
    numbers = range(2, 6) if craft >= 8 else range(1, 5)
    top = {"scale": 2e-5, "offset": -0.1, "sine": 0.5, "file": f"L{craft}_L1TP_B{{}}.TIF"}
    surface = {"scale": 2.75e-5, "offset": -0.2, "sine": 1, "file": f"L{craft}_L2SP_SR_B{{}}.TIF"}
    own = top if level == "L1TP" else surface
    samples = np.rint((REFLECTANCE * own["sine"] - own["offset"]) / own["scale"]).astype(np.uint16)
    for band, number in enumerate([*numbers, 7]):
        write(folder / own["file"].format(number), samples[[band % 4]])

    def contents(product, name):
        files = {f"FILE_NAME_BAND_{n}": f'"{product["file"].format(n)}"' for n in range(1, 8)}
        return {"PROCESSING_LEVEL": f'"{name}"', **files}

    def factors(product):
        terms = {"MULT": product["scale"], "ADD": product["offset"]}
        return {
            f"REFLECTANCE_{t}_BAND_{n}": f"{v:E}" for t, v in terms.items() for n in range(1, 8)
        }

    attributes = {
        "SPACECRAFT_ID": f'"LANDSAT_{craft}"',
        "DATE_ACQUIRED": "2024-01-10",
        "SCENE_CENTER_TIME": '"02:59:41.1234560Z"',
        "SUN_ELEVATION": 30.0,
    }
    text = group("PRODUCT_CONTENTS", contents(own, level)) + group("IMAGE_ATTRIBUTES", attributes)
    if own is surface:
        text += group("LEVEL2_SURFACE_REFLECTANCE_PARAMETERS", factors(surface))
    text += group("LEVEL1_PROCESSING_RECORD", contents(top, "L1TP"))
    text += group("LEVEL1_RADIOMETRIC_RESCALING", factors(top))
    (folder / "product_MTL.txt").write_text(text + "END\r\n")
    return folder / "product_MTL.txt"


def sentinel2(folder, level, added):
    granule = folder / "GRANULE" / f"L{level}_T31TDF"
    samples = np.rint(REFLECTANCE * 10_000 + added).astype(np.uint16)
    for band, name in enumerate(["B02", "B03", "B04", "B08"]):
        if level == "1C":
            files = {f"T31TDF_20260601_{name}.jp2": 1, "T31TDF_20260601_B8A.jp2": 2}
        else:
            files = {f"R{m}0m/T31TDF_20260601_{name}_{m}0m.jp2": m for m in (1, 2, 6)}
        for file, stride in files.items():
            thinned = samples[[band], ::stride, ::stride]
            write(granule / "IMG_DATA" / file, thinned, driver="JP2OpenJPEG")
    angle = "<Mean_Sun_Angle><ZENITH_ANGLE unit='deg'>35.5</ZENITH_ANGLE></Mean_Sun_Angle>"
    (granule / "MTD_TL.xml").write_text(f"<n1:Tile xmlns:n1='psd'>{angle}</n1:Tile>")
    unit, offset = (
        ("QUANTIFICATION_VALUE", "RADIO") if level == "1C" else ("BOA_QUANTIFICATION_VALUE", "BOA")
    )
    offsets = [
        f'<{offset}_ADD_OFFSET band_id="{i}">{-added}</{offset}_ADD_OFFSET>' for i in range(13)
    ]
    (folder / f"MTD_MSIL{level}.xml").write_text(
        "<n1:Product xmlns:n1='psd'><n1:General_Info>"
        "<PRODUCT_START_TIME>2026-06-01T10:30:31.024Z</PRODUCT_START_TIME>"
        f"<{unit} unit='none'>10000</{unit}>{''.join(offsets) if added else ''}"
        "</n1:General_Info></n1:Product>"
    )
    return folder / f"MTD_MSIL{level}.xml"


@pytest.mark.parametrize(("craft", "level"), [(8, "L1TP"), (9, "L2SP"), (7, "L1TP")])
def test_landsat(tmp_path, craft, level):
    metadata = landsat(tmp_path, craft, level)
    for scene in (read_scene(tmp_path), read_scene(metadata)):
        np.testing.assert_allclose(reflectance_of(scene), REFLECTANCE, atol=3e-5)
        assert (scene.time, scene.sun_elevation) == (
            datetime(2024, 1, 10, 2, 59, 41, tzinfo=UTC),
            30,
        )
        assert scene.bands[4].name == "B7" and not scene.left_out


@pytest.mark.parametrize("level", ["1C", "2A"])
@pytest.mark.parametrize("added", [0, 1000])
def test_sentinel2(tmp_path, level, added):
    sentinel2(tmp_path / "S2A.SAFE", level, added)
    scene = read_scene(tmp_path / "S2A.SAFE", sensor="sentinel2")
    np.testing.assert_allclose(reflectance_of(scene), REFLECTANCE, atol=1e-9)
    assert (scene.name, scene.sun_elevation, scene.time.year) == ("S2A", 54.5, 2026)


def test_cut_metadata_is_refused(tmp_path):
    for metadata in (landsat(tmp_path / "l", 8, "L1TP"), sentinel2(tmp_path / "s", "1C", 1000)):
        metadata.write_bytes(metadata.read_bytes()[:600])
        with pytest.raises(BadInput, match=metadata.name):
            read_scene(metadata.parent)


def converted(metadata, suffix):
    """The same metadata as XML, or as JSON with its groups in another order."""
    groups = {
        name: dict(re.findall(r'(\w+) = "?([^"\s]+)', body))
        for name, body in re.findall(r"(?s) GROUP = (\w+)(.*?)END_GROUP", metadata.read_text())
    }

    def xml(fields):
        is_text = isinstance(fields, str)
        return fields if is_text else "".join(f"<{k}>{xml(v)}</{k}>" for k, v in fields.items())

    root = {"LANDSAT_METADATA_FILE": groups}
    text = xml(root) if suffix == ".xml" else json.dumps(root, sort_keys=True)
    metadata.with_suffix(suffix).write_text(text)
    return metadata.with_suffix(suffix)


@pytest.mark.parametrize("suffix", [".xml", ".json"])
def test_landsat_metadata_in_its_other_formats(tmp_path, suffix):
    text = landsat(tmp_path, 7, "L2SP")
    other = converted(text, suffix)
    assert text in read_scene(tmp_path).files
    text.unlink()
    scene = read_scene(tmp_path)
    np.testing.assert_allclose(reflectance_of(scene), REFLECTANCE, atol=3e-5)
    assert other in scene.files


def test_renamed_landsat_bands_are_found_but_not_another_products(tmp_path):
    landsat(tmp_path, 8, "L1TP")
    for path in sorted(tmp_path.glob("*.TIF")):
        path.rename(tmp_path / f"clip band_{path.stem[-1]}.tif")
    for stranger in ("LC80200392015216LGN00_B6.TIF", "x_sr_band2.tif", "x_BQA.TIF"):
        write(tmp_path / stranger, np.ones((1, *REFLECTANCE.shape[1:]), np.uint16))
    scene = read_scene(tmp_path)
    np.testing.assert_allclose(reflectance_of(scene), REFLECTANCE, atol=3e-5)
    assert len(scene.bands) == 5 and scene.left_out == ("x_BQA", "x_sr_band2")


def test_sentinel2_in_geotiffs_with_saturated_samples(tmp_path):
    metadata = sentinel2(tmp_path, "1C", 1000)
    special = "<SPECIAL_VALUE_TEXT>SATURATED</SPECIAL_VALUE_TEXT>"
    special = f"<S>{special}<SPECIAL_VALUE_INDEX>65535</SPECIAL_VALUE_INDEX></S></n1:Product>"
    metadata.write_text(metadata.read_text().replace("</n1:Product>", special))
    for path in sorted(tmp_path.rglob("*.jp2")):
        samples = read(path)
        samples[0, 0] = 65_535
        write(path.with_suffix(".tif"), samples)
        path.unlink()
    scene = read_scene(tmp_path)
    np.testing.assert_allclose(reflectance_of(scene)[:, 1:], REFLECTANCE[:, 1:], atol=1e-9)
    assert not scene.pixels[:, 0].any() and scene.left_out == ("B8A",)


@pytest.mark.parametrize("kind", ["sentinel2", "landsat", "folder"])
def test_an_unreadable_band_matters_only_if_it_is_used(tmp_path, kind):
    metadata = sentinel2(tmp_path, "1C", 0) if kind == "sentinel2" else landsat(tmp_path, 8, "L1TP")
    if kind == "folder":
        metadata.unlink()
    spare, blue = ("B8A", "B02") if kind == "sentinel2" else ("B7", "B2")
    next(tmp_path.rglob(f"*_{spare}.*")).write_bytes(b"")
    scene = read_scene(tmp_path, bands="blue=1,green=2,red=3,nir=4")
    assert scene.roles == COLOURS and scene.left_out == (spare,)
    for bands in (spare, None):
        if kind == "sentinel2" and not bands:  # Its bands of 20 m are left out anyway.
            assert read_scene(tmp_path).roles == COLOURS
            continue
        with pytest.raises(BadInput, match=f"{spare}.* truncated"):
            read_scene(tmp_path, bands=bands)
    next(tmp_path.rglob(f"*_{blue}.*")).write_bytes(b"")
    with pytest.raises(BadInput, match=f"{blue}.* truncated"):
        read_scene(tmp_path)
