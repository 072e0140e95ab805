"""The values of a mask file, and its layout."""

from contextlib import AbstractContextManager
from dataclasses import replace
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudsieve.files import marked
from cloudsieve.scenes.geotiff import GeotiffWriter, geotiff_writer
from cloudsieve.scenes.scene import Band, Description
from cloudsieve_golden import cells
from cloudsieve_golden.coding import Coding
from cloudsieve_golden.grids import NOT_RECEIVED, CellClass

is_mask = marked(b'role="description">cloud mask<', start=b"II")
is_decoded_mask = marked(b'role="description">missing resolutions<', start=b"II")


class Mask(IntEnum):
    CLEAR = 0
    CLOUD = 1
    BLANKED = 2
    NOT_RECEIVED = 254
    NO_DATA = 255


def pixel_mask(
    coding: Coding, classes: NDArray[np.uint8], blanking: bool, columns: slice
) -> NDArray[np.uint8]:
    """The mask of some columns, as far as the cells tell it."""
    values = np.zeros(256, np.uint8)
    values[CellClass.CLOUD] = Mask.CLOUD
    values[CellClass.SURE_CLOUD] = Mask.BLANKED if blanking else Mask.CLOUD
    values[CellClass.NO_DATA] = Mask.NO_DATA
    values[NOT_RECEIVED] = Mask.NOT_RECEIVED
    owners = cells.owners(coding, coding.width)[columns]
    return values[classes[:, owners]][cells.owners(coding, coding.height)]


def mask_writer(
    path: Path, about: Description, coding: Coding, *, decoded: bool
) -> AbstractContextManager[GeotiffWriter]:
    names = ("cloud mask", "missing resolutions") if decoded else ("cloud mask",)
    layout = replace(
        about,
        bands=tuple(Band(name, None, position) for position, name in enumerate(names)),
        fill=int(Mask.NO_DATA),
        declared=None,
    )
    return geotiff_writer(path, layout, (coding.height, coding.width), np.uint8, compress=True)
