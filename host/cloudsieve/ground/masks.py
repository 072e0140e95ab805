"""The values of a mask file, and its layout."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudsieve.files import marked
from cloudsieve.scenes.maps.geotiff import geotiff_writer
from cloudsieve.scenes.scene import Band, Description
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats.grids import NOT_RECEIVED, CellClass
from cloudsieve_golden.screening import cells

is_mask = marked(b'role="description">cloud mask<', start=b"II")
is_decoded_mask = marked(b'role="description">missing resolutions<', start=b"II")

# In a decoded mask's second band, which otherwise counts a pixel's missing resolutions.
CORRUPT = 254


class Mask(IntEnum):
    CLEAR = 0
    CLOUD = 1
    BLANKED = 2
    NOT_RECEIVED = 254
    NO_DATA = 255


def corruption_note(pixels: int) -> str:
    return (
        f"{pixels:,} pixels fail their checksum or do not decode, so they were spoilt on board and "
        f"may be wrong; the mask's second band marks them as {CORRUPT}."
    )


def pixel_mask(
    capture: Capture, classes: NDArray[np.uint8], blanking: bool, columns: slice
) -> NDArray[np.uint8]:
    """The mask of some columns of a part, as far as its cells tell it."""
    values = np.zeros(256, np.uint8)
    values[CellClass.CLOUD] = Mask.CLOUD
    values[CellClass.SURE_CLOUD] = Mask.BLANKED if blanking else Mask.CLOUD
    values[CellClass.NO_DATA] = Mask.NO_DATA
    values[NOT_RECEIVED] = Mask.NOT_RECEIVED
    grid = values[classes]
    if any(capture.margins):
        # The ARM passes over the margins as if they had no data, but their samples are coded.
        grid[_in_margins(capture, grid.shape) & (grid == Mask.NO_DATA)] = Mask.CLEAR
    mask: NDArray[np.uint8] = cells.expand(capture.coding, grid, columns=columns)
    return mask


def _in_margins(capture: Capture, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Which cells of a segment's mask hold a pixel of the scene's margins."""
    coding, (top, left, bottom, right) = capture.coding, capture.margins

    def along(indices: NDArray[np.intp], pixels: int, before: int, after: int) -> NDArray[np.bool_]:
        owners = cells.owners(coding, pixels)
        return np.isin(indices, np.concatenate([owners[:before], owners[::-1][:after]]))

    height, width = capture.scene_shape
    rows = along((capture.extent.top >> coding.levels) + np.arange(shape[0]), height, top, bottom)
    return rows[:, None] | along(np.arange(shape[1]), width, left, right)


@contextmanager
def mask_writer(
    path: Path, about: Description, coding: Coding, *, decoded: bool
) -> Iterator[Callable[[int, NDArray[np.uint8], int], None]]:
    """Yield ``write(left, block, top)``, in the planes' pixels. The file has the input's size."""
    names = ("cloud mask", "missing resolutions") if decoded else ("cloud mask",)
    layout = Description(
        name=about.name,
        bands=tuple(Band(name, None, position) for position, name in enumerate(names)),
        fill=int(Mask.NO_DATA),
        time=about.time,
        sun_elevation=about.sun_elevation,
        georeference=about.georeference,
    )
    geometry, scale = about.geometry, about.geometry.scale
    shape = scale * coding.height, scale * coding.width
    with geotiff_writer(path, layout, shape, np.uint8, compress=True) as write:
        yield lambda left, block, top: write(scale * left, geometry.enlarged(block), scale * top)
