"""Image files, and folders with one file per band."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import MaskFlags
from rasterio.errors import RasterioError

from cloudsieve.errors import BadInput
from cloudsieve.mission.tables import in_utc
from cloudsieve.scenes.maps.georeference import georeference_of
from cloudsieve.scenes.reading.band_names import band_in_file_name, numbering_of, spectral_order
from cloudsieve.scenes.reading.source import Layer, LeftOut, Source

ENVI_SUFFIXES = (".img", ".bsq", ".bil", ".bip")
IMAGE_SUFFIXES = (
    *(".tif", ".tiff", ".jp2", ".j2k", ".j2c", ".png", ".jpg", ".jpeg", ".ntf"),
    *ENVI_SUFFIXES,
)
ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz")
# These are TIFF files, of which GDAL would read only the thumbnail.
CAMERA_RAW_SUFFIXES = (".dng", ".nef", ".cr2", ".arw")
_PAGED_DRIVERS = ("GTiff", "NITF")
_MAX_PAGES = 256
_DERIVED_MASKS = {MaskFlags.all_valid, MaskFlags.alpha, MaskFlags.nodata}


def images_in(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    )


def open_file(path: Path) -> Source:
    """Every band of every page of a file that GDAL reads."""
    if path.suffix.lower() in ARCHIVE_SUFFIXES:
        raise BadInput(f"{path} is an archive; unpack it and name the folder")
    if path.suffix.lower() in CAMERA_RAW_SUFFIXES:
        raise BadInput(f"{path} is a camera's own format; save its mosaic as a plain TIFF")
    try:
        with rasterio.open(path) as file:
            _require_samples(file, path)
            layers, tags = list(_layers(file, path)), file.tags()
            header = _envi_header(file)
            for page in file.subdatasets[1:] if file.driver in _PAGED_DRIVERS else ():
                with rasterio.open(page) as later:
                    layers += _layers(later, path, page)
            files = tuple(map(Path, file.files))
    except UnicodeError:
        raise BadInput(f"{str(path)!a} has a name or tags that are not UTF-8") from None
    except RasterioError:
        raise BadInput(
            f"{path} is not an image that can be read, or is truncated. Scenes are GeoTIFF, "
            "JPEG 2000, ENVI or PNG files, folders of bands, or raw frames described by --mission"
        ) from None
    factor = _number(header.get("reflectance_scale_factor"))
    if factor and all((layer.scale, layer.offset) == (1, 0) for layer in layers):
        layers = [replace(layer, scale=1 / factor) for layer in layers]
    return Source(
        path.stem,
        tuple(layers),
        files,
        numbering=numbering_of(path.name),
        time=parse_time(tags.get("TIFFTAG_DATETIME") or header.get("acquisition_time", "")),
        sun_elevation=_number(tags.get("SUN_ELEVATION") or header.get("sun_elevation")),
    )


def open_band_file(path: Path) -> Source:
    """One of a scene's several files. If it cannot be read, that matters only if it is chosen."""
    try:
        return open_file(path)
    except BadInput as error:
        layer = Layer(path, 1, "", (0, 0), "uint16", fault=str(error))
        return Source(path.stem, (layer,), (path,), numbering=numbering_of(path.name))


def _envi_header(file: Any) -> dict[str, str]:
    return {key.lower(): value for key, value in file.tags(ns="ENVI").items()}


def _number(text: str | None) -> float | None:
    with suppress(ValueError):
        return float(text or "")
    return None


def _require_samples(file: Any, path: Path) -> None:
    if file.driver == "XYZ":
        raise BadInput(f"{path} is a table of numbers, not an image")
    if not file.count:
        raise BadInput(f"{path} holds sub-datasets, not bands; extract one with gdal_translate")
    if len(file.subdatasets) > _MAX_PAGES:
        raise BadInput(f"{path} has {len(file.subdatasets)} pages; the limit is {_MAX_PAGES}")
    header = _envi_header(file) if file.driver == "ENVI" else {}
    # GDAL reads the missing end of an ENVI file as zeros.
    if header and header.get("file_compression", "0") == "0":
        expected = math.prod(file.shape) * file.count * np.dtype(file.dtypes[0]).itemsize
        if (size := path.stat().st_size) < expected + int(header.get("header_offset", 0)):
            raise BadInput(
                f"{path} is truncated: it has {size:,} bytes, but its header describes "
                f"{expected:,} of samples"
            )


def _layers(file: Any, path: Path, page: str | None = None) -> Iterator[Layer]:
    place = georeference_of(file)
    for at, (colour, flags) in enumerate(zip(file.colorinterp, file.mask_flag_enums, strict=True)):
        bits = file.tags(at + 1, ns="IMAGE_STRUCTURE").get("NBITS")
        # A transparent colour hides only the pixels that have its value in every band.
        by_colour = {MaskFlags.nodata, MaskFlags.per_dataset} <= set(flags)
        yield Layer(
            path,
            at + 1,
            (file.descriptions[at] or "").strip(),
            file.shape,
            file.dtypes[at],
            page=page,
            colour=colour.name,
            depth=int(bits) if bits else None,
            no_data=None if by_colour else file.nodatavals[at],
            has_mask=by_colour or _DERIVED_MASKS.isdisjoint(flags),
            scale=file.scales[at],
            offset=file.offsets[at],
            georeference=place,
        )


def open_folder(folder: Path) -> Source:
    """Each single-band image in a folder is a band, named by its file."""
    files = [open_band_file(path) for path in images_in(folder)]
    singles = [file for file in files if len(file.layers) == 1]
    if not singles:
        hint = "; for a folder of scenes use `cloudsieve batch`" if files else ""
        raise BadInput(f"{folder} holds no single-band images and no product metadata{hint}")
    layers = [replace(file.layers[0], name=band_in_file_name(file.name)) for file in singles]
    return Source(
        folder.resolve().name,
        tuple(sorted(layers, key=lambda layer: spectral_order(layer.name))),
        tuple(path for file in files for path in file.files),
        left_out=tuple(
            LeftOut(file.name, "a file of several bands") for file in files if file.layers[1:]
        ),
        one_file=False,
        numbering=singles[0].numbering or numbering_of(folder.resolve().name),
        time=next((file.time for file in singles if file.time), None),
    )


def parse_time(text: str) -> datetime | None:
    """An ISO 8601 or TIFF date and time, taken as UTC unless it names a zone."""
    try:
        time = datetime.fromisoformat(re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text.strip()))
    except ValueError:
        return None
    return in_utc(time).replace(microsecond=0)
