"""The decoded GeoTIFF, with a GDAL mask over the samples that are not real."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import RasterioError

from cloudsieve.files import marked
from cloudsieve.ground.masks import is_decoded_mask
from cloudsieve.ground.rhb import Rhb
from cloudsieve.ground.strips import Strip, sample_type
from cloudsieve.scenes.maps.geotiff import TILE, geotiff_writer
from cloudsieve.scenes.reading.source import gdal
from cloudsieve.scenes.scene import Description

_SOFTWARE = {"TIFFTAG_SOFTWARE": "cloudsieve decode"}
_is_tagged = marked(b"cloudsieve decode\0", start=b"II")  # Quicker than opening it with GDAL.


def is_picture(path: Path) -> bool:
    """Release 0.2.0 left no tag, so its pictures are known by their layout and their mask."""
    if _is_tagged(path):
        return True
    try:
        with gdal(), rasterio.open(path) as file:
            if _SOFTWARE.keys() <= file.tags().keys():
                return bool(_SOFTWARE.items() <= file.tags().items())
            tile = tuple(min(TILE, side + -side % 16) for side in file.shape)
            plain = not file.compression and file.profile.get("interleave") == "band"
            with rasterio.open(path.with_suffix(".mask.tif")) as mask:
                paired = mask.shape == file.shape and is_decoded_mask(Path(mask.name))
            return bool(plain and paired and file.block_shapes[0] == tile)
    except RasterioError:
        return False


def write_picture(rhb: Rhb, about: Description, strips: Iterable[Strip], path: Path) -> None:
    """The mask lies in the file if the bands can share one, and otherwise in ``path.msk``."""
    coding, shape = rhb.coding, (rhb.coding.height, rhb.coding.width)
    blanking = any(header.verdict.blanking for header in rhb.headers.values())
    # The no-data value already marks all else, and blanked samples too if it is 0.
    masked = coding.fill is None or (blanking and coding.fill != 0)
    beside = masked and _bands_may_differ(rhb, about)
    with ExitStack() as stack:
        if beside:
            layout = replace(about, fill=None, declared=None, georeference={})
            flags = {f"INTERNAL_MASK_FLAGS_{band + 1}": "0" for band in range(coding.bands)}
            sidecar = path.with_name(f"{path.name}.msk")
            write_masks = stack.enter_context(
                geotiff_writer(sidecar, layout, shape, np.uint8, compress=True, extra_tags=flags)
            )
        write = stack.enter_context(
            geotiff_writer(path, about, shape, sample_type(coding), extra_tags=_SOFTWARE)
        )
        for strip in strips:
            write(strip.left, strip.pixels, strip.top)
            if beside:
                write_masks(strip.left, ~strip.invalid * np.uint8(255), strip.top)
            elif masked:
                write.mask(strip.left, strip.invalid, strip.top)


def _bands_may_differ(rhb: Rhb, about: Description) -> bool:
    """Whether a pixel of the file can be valid in one band and invalid in another."""
    if len(about.as_file().bands) == 1:
        return False
    if rhb.coding.fill is not None or about.band_offsets:
        return True
    # Where a band's low-pass packet is lacking, only a preview of that band makes it known.
    beyond_preview = rhb.coding.bands > rhb.coding.surveyed_bands
    return any(
        part.lacks_low_pass and (beyond_preview or not part.preview[1].any())
        for part in rhb.parts()
    )
