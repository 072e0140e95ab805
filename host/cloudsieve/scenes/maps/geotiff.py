"""GeoTIFF output, written block by block and read back before it counts as written."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from imagecodecs import deflate_crc32  # Several times as fast as zlib.crc32.
from numpy.typing import DTypeLike, NDArray
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioError
from rasterio.windows import Window

from cloudsieve.errors import BadInput
from cloudsieve.files import is_draft, replacing
from cloudsieve.scenes.maps.georeference import creation_options
from cloudsieve.scenes.reading.source import gdal
from cloudsieve.scenes.scene import Description, Scene
from cloudsieve.scenes.sensor.geometry import Geometry, Shape

TILE = 256
_COLOURS = {"red": ColorInterp.red, "green": ColorInterp.green, "blue": ColorInterp.blue}


def checksum(samples: NDArray[Any]) -> int:
    buffer: Any = np.ascontiguousarray(samples).data.cast("B")  # The stubs leave out memoryview.
    return deflate_crc32(buffer)


class GeotiffWriter:
    """Takes blocks of the coded planes, as (bands, rows, columns). They must not overlap."""

    def __init__(self, file: Any, geometry: Geometry, planes: Shape) -> None:
        self._file, self._geometry, self._planes = file, geometry, planes
        self._name = Path(file.name).name
        self._checksums: list[tuple[int | None, Window, int]] = []  # Band None is GDAL's mask.
        self._all_valid: list[Window] | None = []

    def __call__(self, left: int, block: NDArray[Any], top: int = 0) -> None:
        for band, row, column, samples in self._geometry.placements(top, left, block, self._planes):
            samples = np.ascontiguousarray(samples, self._file.dtypes[band])
            window = Window(column, row, *samples.shape[::-1])
            with write_errors(self._name):
                self._file.write(samples[None], [band + 1], window)
            self._checksums.append((band + 1, window, checksum(samples)))

    def mask(self, left: int, invalid: NDArray[np.bool_], top: int = 0) -> None:
        """Write a block of GDAL's internal mask. All bands share it, so the first one's is used."""
        _, row, column, flags = next(self._geometry.placements(top, left, invalid, self._planes))
        window = Window(column, row, *flags.shape[::-1])
        # A file whose samples are all valid needs no mask, so none is begun before one is not.
        if self._all_valid is not None:
            if not flags.any():
                return self._all_valid.append(window)
            for earlier in self._all_valid:
                self._write_mask(np.full((earlier.height, earlier.width), 255, np.uint8), earlier)
            self._all_valid = None
        self._write_mask(np.ascontiguousarray(~flags * np.uint8(255)), window)

    def _write_mask(self, values: NDArray[np.uint8], window: Window) -> None:
        with write_errors(self._name):
            self._file.write_mask(values, window)
        self._checksums.append((None, window, checksum(values)))

    def read_back(self, path: Path) -> None:
        """GDAL only logs an error that it meets while closing a file, such as a full disk."""
        uncached = rasterio.Env(GTIFF_DIRECT_IO=True)
        with write_errors(self._name), uncached, rasterio.open(path, georef_sources="none") as file:
            for band, window, written in self._checksums:
                read = file.read if band else file.read_masks
                if checksum(read(band or 1, window=window)) != written:
                    raise RasterioError


@contextmanager
def write_errors(name: str) -> Iterator[None]:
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
    extra_tags: Mapping[str, str] | None = None,
) -> Iterator[GeotiffWriter]:
    """Yield a writer for planes of ``shape``. The file appears if it reads back as written."""
    geometry, planes = about.geometry, (len(about.bands), *shape)
    _, height, width = geometry.file_shape(planes)
    about = about.as_file()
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
        "TIFFTAG_SOFTWARE": "cloudsieve",
        "SUN_ELEVATION": about.sun_elevation,
        **(extra_tags or {}),
    }
    # In a draft folder, the file is discarded with the rest if anything fails.
    placing = nullcontext(path) if is_draft(path) else replacing(path)
    with placing as draft, gdal(), rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        with write_errors(path.name):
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
            writer = GeotiffWriter(file, geometry, planes)
            yield writer
        writer.read_back(draft)


def write_scene(scene: Scene, path: Path | str) -> None:
    """Save a scene as a GeoTIFF that reads back as the same scene."""
    shape = scene.height, scene.width
    with geotiff_writer(Path(path), scene, shape, scene.pixels.dtype) as write:
        for left in range(0, scene.width, TILE):
            write(left, scene.pixels[:, :, left : left + TILE])
