"""Landsat and Sentinel-2 products, calibrated from their own metadata."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from cloudsieve.errors import BadInput
from cloudsieve.scenes.reading.band_names import band_in_file_name, band_number, spectral_order
from cloudsieve.scenes.reading.rasters import images_in, open_band_file, parse_time
from cloudsieve.scenes.reading.source import Layer, LeftOut, Source

_METADATA = re.compile(r"(?i)(.*MTL\.(txt|xml|json)|MTD_MSIL(1C|2A)\.xml)")
_LANDSAT_BAND = re.compile(r"FILE_NAME_BAND_((?:ST_B)?\d+(?:_VCID_\d)?)")
_LANDSAT_ID = re.compile(r"L[A-Z]0\d_L\w{3}_\d{6}_\d{8}|L[A-Z]\d{14}")
# In the order of the metadata's band_id attribute.
_SENTINEL_BANDS = "B01 B02 B03 B04 B05 B06 B07 B08 B8A B09 B10 B11 B12".split()  # noqa: SIM905
_NOT_A_BAND = "not a spectral band of the product"


def metadata_file(path: Path) -> Path | None:
    """The product metadata that ``path`` is, or that it holds."""
    candidates = sorted(path.iterdir()) if path.is_dir() else [path]
    found = [p for p in candidates if _METADATA.fullmatch(p.name) and p.name[0] != "."]
    # Landsat ships the same metadata in up to three formats.
    if (count := len({p.stem.lower() for p in found})) > 1:
        raise BadInput(f"{path} holds {count} products; name one, such as {found[0]}")
    return min(found, key=lambda p: p.suffix.lower() != ".txt", default=None)


def open_product(metadata: Path) -> Source:
    try:
        is_landsat = metadata.stem.upper().endswith("MTL")
        source = _landsat(metadata) if is_landsat else _sentinel2(metadata)
    except KeyError as error:
        raise BadInput(f"{metadata} has no {error.args[0]}; is it complete?") from None
    except (ValueError, ZeroDivisionError, RecursionError, ElementTree.ParseError) as error:
        raise BadInput(f"{metadata} cannot be read as product metadata: {error}") from None
    if not source.layers:
        raise BadInput(f"none of the band files of {metadata} is beside it")
    return source


def _product(name: str, metadata: Path, bands: dict[Path, tuple[str, float, float]]) -> Source:
    """A source of the files in ``bands``, each with its band's name, scale and offset."""
    layers: list[Layer] = []
    files = [metadata]
    for path, (band, scale, offset) in bands.items():
        file = open_band_file(path)
        if len(file.layers) > 1:
            raise BadInput(f"{path} should hold band {band} alone, but has {len(file.layers)}")
        # Both kinds of product mark missing pixels with 0, whether or not the files say so.
        layers.append(replace(file.layers[0], name=band, scale=scale, offset=offset, no_data=0))
        files += file.files
    layers.sort(key=lambda layer: spectral_order(layer.name.partition("_")[0]))
    return Source(name, tuple(layers), tuple(files), one_file=False, product=metadata.name)


def _landsat(metadata: Path) -> Source:
    entries = list(_landsat_entries(metadata))
    surface = any(group.startswith("LEVEL2") for group, _, _ in entries)
    fields: dict[str, str] = {}
    for group, key, value in entries:
        # A Level-2 file repeats its keys for the Level-1 product that it came from.
        if not (surface and group.startswith("LEVEL1")):
            fields.setdefault(key, value)
    if fields.get("SENSOR_ID") == "MSS":
        raise ValueError("Landsat MSS has no blue band; name the band files' folder instead")
    own_ids = {found[0] for text in fields.values() if (found := _LANDSAT_ID.match(text))}
    images = [
        path
        for path in images_in(metadata.parent)
        if not (found := _LANDSAT_ID.match(path.name.upper())) or found[0] in own_ids
    ]
    files = _landsat_files(fields, images, surface)
    bands = {
        path: (f"B{key.removeprefix('ST_B')}", *_landsat_rescaling(fields, key))
        for key, path in files.items()
    }
    name = re.sub(r"(?i)_?MTL$", "", metadata.stem) or metadata.resolve().parent.name
    day, hour = fields.get("DATE_ACQUIRED"), fields.get("SCENE_CENTER_TIME", "00:00")
    return replace(
        _product(name, metadata, bands),
        left_out=tuple(LeftOut(path.stem, _NOT_A_BAND) for path in images if path not in bands),
        needs_sun=not surface,
        numbering="landsat8" if fields["SPACECRAFT_ID"].endswith(("8", "9")) else "landsat7",
        time=parse_time(f"{day}T{hour}"),
        sun_elevation=float(fields["SUN_ELEVATION"]),
    )


def _landsat_entries(metadata: Path) -> Iterator[tuple[str, str, str]]:
    """The group, key and value of each field, from any of the three formats."""
    if metadata.suffix.lower() == ".xml":
        for node in ElementTree.parse(metadata).iter():
            yield from ((node.tag, field.tag, (field.text or "").strip()) for field in node)
        return
    text = metadata.read_text(encoding="utf-8-sig")
    if metadata.suffix.lower() == ".json":
        yield from _json_entries("", json.loads(text))
        return
    group = ""
    for line in text.splitlines():
        key, _, value = (part.strip().strip('"') for part in line.partition("="))
        group = value if key == "GROUP" else group
        yield group, key, value


def _json_entries(group: str, fields: object) -> Iterator[tuple[str, str, str]]:
    for key, value in fields.items() if isinstance(fields, dict) else ():
        nested = isinstance(value, dict)
        yield from _json_entries(key, value) if nested else [(group, key, str(value))]


def _landsat_files(fields: dict[str, str], images: list[Path], surface: bool) -> dict[str, Path]:
    """Each band's file: by the name that the metadata gives, or else by the number in its name."""
    listed = {m[1]: name for key, name in fields.items() if (m := _LANDSAT_BAND.fullmatch(key))}
    by_name = {path.name.lower(): path for path in images}
    files = {key: by_name[name.lower()] for key, name in listed.items() if name.lower() in by_name}
    # Collection 1 shipped surface reflectance beside Level-1 metadata, whose scales do not fit it.
    other_level = (
        r"(?i)(^|[\W_])(l1tp|l1gt|l1gs)[\W_]" if surface else r"(?i)(^|[\W_])(sr|toa)[\W_]"
    )
    renamed = [p for p in images if p not in files.values() and not re.search(other_level, p.name)]
    for key in sorted(listed.keys() - files.keys()):
        number, _, gain = key.removeprefix("ST_B").partition("_")
        matches = [
            path
            for path in renamed
            if band_number(band_in_file_name(path.stem)) == int(number)
            and gain in path.stem.upper()
        ]
        if len(matches) > 1:
            raise BadInput(f"{matches[0]} and {matches[1].name} could each be band {number}")
        if matches:
            files[key] = matches[0]
    return files


def _landsat_rescaling(fields: dict[str, str], band: str) -> tuple[float, float]:
    """Thermal bands have a temperature or a radiance in place of a reflectance."""
    thermal = band.startswith(("ST_", "6", "10", "11"))
    for quantity in ("REFLECTANCE", "TEMPERATURE", "RADIANCE") if thermal else ("REFLECTANCE",):
        if scale := float(fields.get(f"{quantity}_MULT_BAND_{band}", 0)):
            return scale, float(fields[f"{quantity}_ADD_BAND_{band}"])
    if not thermal:
        raise KeyError(f"REFLECTANCE_MULT_BAND_{band}")
    return 1.0, 0.0


def _sentinel2(metadata: Path) -> Source:
    root, folder = ElementTree.parse(metadata), metadata.resolve().parent
    unit = root.findtext(".//QUANTIFICATION_VALUE") or root.findtext(".//BOA_QUANTIFICATION_VALUE")
    if unit is None:
        raise KeyError("QUANTIFICATION_VALUE")
    added = {
        int(node.attrib["band_id"]): float(node.text or "")
        for tag in ("RADIO_ADD_OFFSET", "BOA_ADD_OFFSET")
        for node in root.iter(tag)
    }
    granules = sorted(folder.glob("GRANULE/*/IMG_DATA"))
    if len(granules) > 1:
        raise BadInput(f"{folder} holds {len(granules)} granules; name one, such as {granules[0]}")
    # Level-2A repeats bands in R10m, R20m and R60m: the first in sorted order is the finest.
    folders = [each for top in granules for each in (top, *sorted(top.glob("R*m")))]
    images = [path for each in folders for path in images_in(each)] or images_in(folder)
    finest = {band_in_file_name(path.stem).upper(): path for path in reversed(images)}
    bands = {}
    for band_id, name in enumerate(_SENTINEL_BANDS):
        if name in finest:
            if added and band_id not in added:
                raise KeyError(f"offset for {name}")
            bands[finest[name]] = name, 1 / float(unit), added.get(band_id, 0) / float(unit)
    others = {re.sub(r"^T\w{5}_\d+T\d+_|_\d+M$", "", x) for x in finest if x not in _SENTINEL_BANDS}
    saturated = root.findtext(".//*[SPECIAL_VALUE_TEXT='SATURATED']/SPECIAL_VALUE_INDEX")
    tile = next(folder.glob("GRANULE/*/MTD_TL.xml"), None)
    zenith = ElementTree.parse(tile).findtext(".//Mean_Sun_Angle/ZENITH_ANGLE") if tile else None
    source = _product(folder.name.removesuffix(".SAFE"), metadata, bands)
    return replace(
        source,
        layers=tuple(
            replace(x, saturated=int(saturated) if saturated else None) for x in source.layers
        ),
        files=(*source.files, *([tile] if tile else [])),
        left_out=tuple(LeftOut(name, _NOT_A_BAND) for name in sorted(others)),
        numbering="sentinel2",
        time=parse_time(root.findtext(".//PRODUCT_START_TIME") or ""),
        sun_elevation=90 - float(zenith) if zenith else None,
    )
