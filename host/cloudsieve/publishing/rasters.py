"""A scene's samples and its mask as Cloud Optimized GeoTIFFs, and its thumbnail."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import rasterio
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.shutil import copy

from cloudsieve.files import draft_folder
from cloudsieve.ground.masks import CORRUPT, mask_writer
from cloudsieve.ground.strips import sample_type, step_off_fill
from cloudsieve.publishing.rendering import Rendering
from cloudsieve.reports.pictures import Tone
from cloudsieve.scenes.maps.geotiff import geotiff_writer, write_errors
from cloudsieve.scenes.reading.source import gdal
from cloudsieve.scenes.scene import Description
from cloudsieve_golden.coding.parameters import LANES

IMAGE, MASK, THUMBNAIL = "image.tif", "mask.tif", "thumbnail.png"
SOFTWARE = "cloudsieve publish"
_THUMBNAIL_SIDE = 512
_DECODING_SHARE = 0.4  # Of the time; GDAL's copy takes the rest, and tells nothing of its progress.


def write_rasters(rendering: Rendering, folder: Path, progress: Callable[[float], None]) -> int:
    """Returns the count of corrupt pixels. GDAL makes a COG only as a copy of a plain file."""
    coding, dtype = rendering.coding, sample_type(rendering.coding)
    no_data, scale, done, corrupt = coding.fill, rendering.planes.geometry.scale, 0, 0
    if no_data is None and coding.depth < 8 * dtype.itemsize:
        no_data = int(np.iinfo(dtype).max)
    picture, tags = replace(rendering.picture, fill=no_data), {"TIFFTAG_SOFTWARE": SOFTWARE}
    with draft_folder(folder) as plain:
        with (
            mask_writer(plain / MASK, rendering.planes, coding, decoded=True) as write_mask,
            geotiff_writer(
                plain / IMAGE, picture, rendering.shape, dtype, extra_tags=tags
            ) as write,
        ):
            for top, left, samples, valid, mask in rendering.blocks:
                write_mask(left, mask, top)
                step_off_fill(coding, samples, valid)
                np.copyto(samples, no_data or 0, where=~valid)
                write(scale * left, samples, scale * top)
                if no_data is None:  # Any value may be a sample's.
                    write.mask(scale * left, ~np.asarray(valid.all(axis=0))[None], scale * top)
                done += mask[0].size
                corrupt += int(np.count_nonzero(mask[1] == CORRUPT))
                progress(_DECODING_SHARE * done / (coding.width * coding.height))
        _copy_as_cog(plain / IMAGE, folder / IMAGE, resampling="average", predictor="yes")
        _copy_as_cog(plain / MASK, folder / MASK, resampling="nearest")
    (folder / THUMBNAIL).write_bytes(_thumbnail(folder / IMAGE, picture))
    return scale**2 * corrupt


def _copy_as_cog(source: Path, target: Path, **options: str) -> None:
    """Copy a file, and read the copy back, since GDAL only logs some failed writes."""
    # At level 1, DEFLATE is the fastest coding that every reader knows.
    layout = {"compress": "deflate", "level": 1, "bigtiff": "if_safer", "num_threads": "all_cpus"}
    with gdal(), write_errors(target.name):
        copy(source, target, driver="COG", **layout, **options)
        with rasterio.open(source) as plain, rasterio.open(target) as cog:
            masked = MaskFlags.per_dataset in plain.mask_flag_enums[0]
            for _, window in cog.block_windows(1):
                same = np.array_equal(plain.read(window=window), cog.read(window=window))
                if masked:
                    masks = (file.read_masks(1, window=window) for file in (plain, cog))
                    same = same and np.array_equal(*masks)
                if not same:
                    raise RasterioError


def _thumbnail(image: Path, about: Description) -> bytes:
    """A PNG that is transparent where the picture has nothing."""
    with gdal(), rasterio.open(image) as file:
        shrink = max(max(file.shape) / _THUMBNAIL_SIDE, 1)
        shape = file.count, *(max(round(side / shrink), 1) for side in file.shape)
        bands = [band.position + 1 for band in about.bands]
        small = file.read(bands, out_shape=shape, resampling=Resampling.average, masked=True)
    seen = ~np.ma.getmaskarray(small)[:LANES].any(axis=0)
    colours = Tone(about, small.data[:, seen], calibrated=about.declared is not None)(small.data)
    return bytes(imagecodecs.png_encode(np.dstack([colours, seen * np.uint8(255)])))
