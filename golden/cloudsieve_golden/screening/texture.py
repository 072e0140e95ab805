"""A cell's texture: the sum of the magnitudes that lie in it, as one byte."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cloudsieve_golden.coding.parameters import TEXTURE_FRACTION_BITS


def texture_code(total: NDArray[np.int64]) -> NDArray[np.uint8]:
    """About 8 * log2(1 + total): the exponent of 1 + total, then its next three bits."""
    fraction, exponent = np.frexp(total + 1)
    steps = 1 << TEXTURE_FRACTION_BITS
    return (steps * (exponent - 1) + np.floor((2 * fraction - 1) * steps)).astype(np.uint8)


def textures(
    values: NDArray[np.int32], rows: NDArray[np.intp], columns: NDArray[np.intp], details_only: bool
) -> NDArray[np.uint8]:
    """``rows`` and ``columns`` name each value's cell. ``details_only`` leaves out a level's LL."""
    totals = np.zeros((len(values), rows[-1] + 1, columns[-1] + 1), np.int64)
    _sum_magnitudes(values, rows.copy(), columns.copy(), details_only, totals)
    return texture_code(totals)


@njit(cache=True, nogil=True)
def _sum_magnitudes(
    level: NDArray[np.int32],
    rows: NDArray[np.intp],
    columns: NDArray[np.intp],
    details_only: bool,
    totals: NDArray[np.int64],
) -> None:
    down = np.zeros(columns.size, np.int64)
    for band in range(level.shape[0]):
        for y in range(rows.size):
            whole_row = y & 1 if details_only else 1
            for x in range(columns.size):
                down[x] += abs(level[band, y, x]) * ((x | whole_row) & 1)
            if y + 1 == rows.size or rows[y + 1] != rows[y]:
                for x in range(columns.size):
                    totals[band, rows[y], columns[x]] += down[x]
                down[:] = 0
