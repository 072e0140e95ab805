"""Which patches of a mask are open water, which the downlink weighs less than land."""

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.capture import Capture
from cloudsieve_golden.features import VALUE_BITS, band_reflectance
from cloudsieve_golden.formats.grids import BLOCK_COLUMNS, PATCH_ROWS, CellClass

WATER_BANDS = ("blue", "green", "red", "nir")
MAX_WATER_NIR = round(0.15 * (1 << VALUE_BITS))
MAX_WATER_RED = round(0.1 * (1 << VALUE_BITS))
LAND_VOTES = 16  # A cell of land outvotes so many of water, so a patch with a coast is land.


def water_patches(
    capture: Capture, mll: NDArray[np.int32], classes: NDArray[np.uint8], bias_steps: int
) -> NDArray[np.bool_]:
    """The clear cells in a segment's even rows and odd columns vote; a majority makes water."""
    blue, green, red, nir = (
        band_reflectance(capture, mll[band, ::2], band, bias_steps)
        if (band := capture.find(name)) is not None and capture.calibration(band)[1]
        else None
        for name in WATER_BANDS
    )
    votes = np.zeros(classes.shape, np.int32)
    if green is not None and nir is not None:
        is_water = (nir < MAX_WATER_NIR) & (8 * nir < 7 * green)
        votes[::2] = np.where(is_water, 1, np.where(4 * nir > 5 * green, -LAND_VOTES, -1))
    elif blue is not None and green is not None and red is not None:
        # Forest is as dark as the sea, but greener and less even.
        is_even = 32 * np.abs(red - np.roll(red, 1, axis=1)) < red
        is_water = (red < MAX_WATER_RED) & (16 * red < 13 * green) & (32 * green < 25 * blue)
        votes[::2] = np.where(is_water & is_even, 1, np.where(8 * red > 7 * blue, -LAND_VOTES, -1))
    votes[:, ::2] = 0
    votes[classes != CellClass.CLEAR] = 0
    for axis, side in enumerate((PATCH_ROWS, BLOCK_COLUMNS)):
        votes = np.add.reduceat(votes, range(0, votes.shape[axis], side), axis)
    return votes > 0
