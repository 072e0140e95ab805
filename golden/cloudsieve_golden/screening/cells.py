"""The grid of cells: one for each value of the low-pass band.

A centred wavelet's cell i covers the pixels from 2^m * i - 2^(m-1) + 1 to 2^m * i + 2^(m-1);
a Haar cell starts at 2^m * i. The last cell of a row or column takes whatever remains.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.coding.parameters import Coding

ALL = slice(None)


def count(coding: Coding, pixels: int) -> int:
    """Cells along a side of so many pixels."""
    return -(-pixels >> coding.levels)


def shape(coding: Coding) -> tuple[int, int]:
    return count(coding, coding.height), count(coding, coding.width)


def mask_shape(coding: Coding) -> tuple[int, int]:
    """A segment's last rows of pixels may lie in the next segment's first row of cells."""
    rows, columns = shape(coding)
    return rows + (coding.continued and lead(coding) > 0), columns


def lead(coding: Coding) -> int:
    """How many pixels before its low-pass value a cell starts."""
    return (1 << (coding.levels - 1)) - 1 if SCHEMES[coding.wavelet].centred else 0


def owners(coding: Coding, pixels: int, continued: bool = False) -> NDArray[np.intp]:
    """The cell of each pixel along a side."""
    last = count(coding, pixels) - 1 + continued
    return np.minimum((np.arange(pixels) + lead(coding)) >> coding.levels, last)


def row_owners(coding: Coding) -> NDArray[np.intp]:
    """The mask's row for each row of pixels."""
    return owners(coding, coding.height, coding.continued)


def expand(
    coding: Coding, grid: NDArray[Any], rows: slice = ALL, columns: slice = ALL
) -> NDArray[Any]:
    """Give each pixel (of the window ``rows``, ``columns``) its cell's value."""
    across = grid.take(owners(coding, coding.width)[columns], axis=-1)
    return across.take(row_owners(coding)[rows], axis=-2)


def areas(coding: Coding) -> NDArray[np.int64]:
    """Pixels in each cell."""
    heights = np.bincount(row_owners(coding))
    return np.outer(heights, np.bincount(owners(coding, coding.width)))


def sums(coding: Coding, values: NDArray[Any]) -> NDArray[Any]:
    """Sum an array with a value for each pixel, in its last two axes, over each cell."""
    total = values.astype(np.result_type(values, np.int64), copy=False)
    for axis, continued in ((-1, False), (-2, coding.continued)):
        firsts = np.flatnonzero(np.diff(owners(coding, values.shape[axis], continued), prepend=-1))
        total = np.add.reduceat(total, firsts, axis=axis)
    return total
