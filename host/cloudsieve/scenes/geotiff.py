"""GeoTIFF output, written block by block and read back before it counts as written."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import DTypeLike, NDArray
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioError
from rasterio.windows import Window

from cloudsieve.errors import BadInput
from cloudsieve.files import replacing
from cloudsieve.scenes.georeference import creation_options
from cloudsieve.scenes.scene import Description, Scene
from cloudsieve.scenes.source import gdal

TILE = 256
_COLOURS = {"red": ColorInterp.red, "green": ColorInterp.green, "blue": ColorInterp.blue}


class GeotiffWriter:
    """Takes blocks of (bands, rows, columns) in coded band order. They must not overlap."""

    def __init__(self, file: Any, about: Description) -> None:
        self._file, self._about, self._name = file, about, Path(file.name).name
        self._checksums: list[tuple[int | None, Window, int]] = []  # Band None is GDAL's mask.
        # By the first row of a row of tiles: windows of invalid pixels, as compressed bits.
        self._invalid: dict[int, list[tuple[Window, bytes]]] = defaultdict(list)

    def __call__(self, left: int, block: NDArray[Any], top: int = 0) -> None:
        for band, row, column, samples in self._placements(top, left, block):
            samples = np.ascontiguousarray(samples, self._file.dtypes[band])
            window = Window(column, row, *samples.shape[::-1])
            with _write_errors(self._name):
                self._file.write(samples[None], [band + 1], window)
            self._checksums.append((band + 1, window, zlib.crc32(samples.data)))

    def mask(self, left: int, invalid: NDArray[np.bool_], top: int = 0) -> None:
        """Mark a block's invalid samples. GDAL's one mask hides a pixel if any band is marked."""
        for _, row, column, flags in self._placements(top, left, invalid):
            for first in range(row - row % TILE, row + len(flags), TILE):
                rows = flags[max(first - row, 0) : first + TILE - row]
                if rows.any():
                    window = Window(column, max(row - first, 0), *rows.shape[::-1])
                    self._invalid[first].append((window, zlib.compress(np.packbits(rows).data, 1)))

    def _placements(
        self, top: int, left: int, block: NDArray[Any]
    ) -> Iterator[tuple[int, int, int, NDArray[Any]]]:
        for band, samples in zip(self._about.bands, block, strict=True):
            yield band.position, top, left, samples

    def write_mask(self) -> None:
        height, width = self._file.shape
        for top in range(0, height if self._invalid else 0, TILE):
            valid = np.full((min(TILE, height - top), width), 255, np.uint8)
            for window, packed in self._invalid.get(top, ()):
                covered = valid[window.toslices()]
                bits = np.frombuffer(zlib.decompress(packed), np.uint8)
                covered *= np.unpackbits(bits, count=covered.size).reshape(covered.shape) == 0
            window = Window(0, top, width, len(valid))
            with _write_errors(self._name):
                self._file.write_mask(valid, window)
            self._checksums.append((None, window, zlib.crc32(valid.data)))

    def read_back(self, path: Path) -> None:
        """GDAL only logs an error that it meets while closing a file, such as a full disk."""
        with _write_errors(self._name), rasterio.open(path) as file:
            for band, window, checksum in self._checksums:
                read = file.read if band else file.read_masks
                if zlib.crc32(read(band or 1, window=window)) != checksum:
                    raise RasterioError


@contextmanager
def _write_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (RasterioError, CPLE_BaseError):
        raise BadInput(f"could not write all of {name}; is the disk full?") from None


@contextmanager
def geotiff_writer(
    path: Path,
    about: Description,
    shape: tuple[int, int],
    dtype: DTypeLike,
    *,
    compress: bool = False,
    software: str = "cloudsieve",
) -> Iterator[GeotiffWriter]:
    """Yield a writer. The file replaces ``path`` at the end, if it reads back as written."""
    height, width = shape
    order = about.file_order
    profile = {
        "driver": "GTiff",
        "height": height,
        "width": width,
        "count": len(order),
        "dtype": np.dtype(dtype).name,
        "nodata": about.fill,
        "tiled": True,
        "blockxsize": min(TILE, width + -width % 16),
        "blockysize": min(TILE, height + -height % 16),
        "interleave": "band",
        # GDAL would otherwise tag four 8-bit bands as red, green, blue and alpha.
        "photometric": "minisblack",
        "compress": "packbits" if compress else "none",
        "bigtiff": "if_safer",
        **creation_options(about.georeference),
    }
    tags = {
        "AREA_OR_POINT": "Point" if about.georeference.get("point") else None,
        "TIFFTAG_DATETIME": about.time and f"{about.time:%Y:%m:%d %H:%M:%S}",
        "TIFFTAG_SOFTWARE": software,
        "SUN_ELEVATION": about.sun_elevation,
    }
    with replacing(path) as draft, gdal(), rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        with _write_errors(path.name):
            file = rasterio.open(draft, "w", **profile)
        with file:
            file.descriptions = tuple(about.bands[band].name for band in order)
            file.update_tags(**{key: value for key, value in tags.items() if value is not None})
            if _COLOURS.keys() <= set(about.roles):
                roles = (about.roles[band] or "" for band in order)
                file.colorinterp = [_COLOURS.get(role, ColorInterp.undefined) for role in roles]
            if about.declared:
                file.scales = [about.declared.scales[band] for band in order]
                file.offsets = [about.declared.offsets[band] for band in order]
            writer = GeotiffWriter(file, about)
            yield writer
            writer.write_mask()
        writer.read_back(draft)


def write_scene(scene: Scene, path: Path | str) -> None:
    """Save a scene as a GeoTIFF that reads back as the same scene."""
    shape = scene.height, scene.width
    with geotiff_writer(Path(path), scene, shape, scene.pixels.dtype) as write:
        for left in range(0, scene.width, TILE):
            write(left, scene.pixels[:, :, left : left + TILE])
