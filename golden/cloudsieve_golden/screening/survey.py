"""Pass 1: the low-pass band, its texture and the valid pixels of each cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cloudsieve_golden.coding import wavelet
from cloudsieve_golden.coding.parameters import Coding, Frame
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.correction import (
    ColumnTables,
    correct_columns,
    fill_in,
    median_of_three,
)

# A cell's values depend on pixels up to two cells away, so strips overlap by these many cells.
CELLS_BEFORE, CELLS_AFTER = 2, 1
TEXTURE_FRACTION_BITS = 3


@dataclass(frozen=True, eq=False)
class Survey:
    """Of the first group of bands. ``speckle`` is 0 throughout unless pass 1 despeckled."""

    mll: NDArray[np.int32]  # (bands, rows, columns), in sample units
    texture: NDArray[np.uint8]  # (levels, bands, rows, columns); see `texture_code`
    valid: NDArray[np.uint16]  # (rows, columns)
    speckle: NDArray[np.uint8]  # (bands, rows, columns); the code of what the median removed

    @classmethod
    def empty(cls, coding: Coding) -> "Survey":
        bands, grid = coding.surveyed_bands, cells.shape(coding)
        return cls(
            np.zeros((bands, *grid), np.int32),
            np.zeros((coding.levels, bands, *grid), np.uint8),
            np.zeros(grid, np.uint16),
            np.zeros((bands, *grid), np.uint8),
        )


class Window(NamedTuple):
    """One strip of pass 1."""

    columns: slice  # the pixels that it reads
    kept: slice  # the cells that it gives, counted within the strip
    cells: slice  # the same cells, counted within the scene


def windows(coding: Coding) -> list[Window]:
    span = coding.strip_width >> coding.levels
    found: list[Window] = []
    while not found or found[-1].columns.stop < coding.width:
        origin = len(found) * (span - CELLS_BEFORE - CELLS_AFTER)
        start = origin << coding.levels
        stop = min(start + coding.strip_width, coding.width)
        first = CELLS_BEFORE if found else 0
        end = span - CELLS_AFTER if stop < coding.width else cells.count(coding, stop - start)
        found.append(
            Window(slice(start, stop), slice(first, end), slice(origin + first, origin + end))
        )
    return found


def texture_code(total: NDArray[np.int64]) -> NDArray[np.uint8]:
    """About 8 * log2(1 + total): the exponent of 1 + total, then its next three bits."""
    fraction, exponent = np.frexp(total + 1)
    steps = 1 << TEXTURE_FRACTION_BITS
    return (steps * (exponent - 1) + np.floor((2 * fraction - 1) * steps)).astype(np.uint8)


def survey(
    coding: Coding,
    pixels: Frame,
    stand_in: Sequence[int],
    despeckle: bool = False,
    tables: ColumnTables | None = None,
) -> Survey:
    result = Survey.empty(coding)
    for window in windows(coding):
        survey_window(coding, pixels, stand_in, despeckle, tables, window, result)
    return result


def survey_window(
    coding: Coding,
    pixels: Frame,
    stand_in: Sequence[int],
    despeckle: bool,
    tables: ColumnTables | None,
    window: Window,
    result: Survey,
) -> None:
    """Fill in one strip's cells of ``result``. Strips are independent, so threads can share it."""
    samples = coding.read(pixels, window.columns, coding.groups[0])
    rows, columns = (cells.owners(coding, side) for side in samples.shape[1:])
    missing = coding.missing(samples)
    valid = np.outer(np.bincount(rows), np.bincount(columns))
    if missing.any():
        valid -= cells.sums(coding, missing)
    result.valid[:, window.cells] = valid[:, window.kept]

    def codes(values: NDArray[np.int32], step: int, details_only: bool) -> NDArray[np.uint8]:
        # A value belongs to the cell of the pixel that it sits on.
        totals = np.zeros((len(samples), *valid.shape), np.int64)
        _sum_magnitudes(values, rows[::step].copy(), columns[::step].copy(), details_only, totals)
        return texture_code(totals[..., window.kept])

    if tables:
        correct_columns(coding, samples, tables, window.columns, stand_in)
    fill_in(samples, missing, stand_in)
    if despeckle:
        speckled, samples = samples, median_of_three(samples)
        speckled -= samples
        result.speckle[..., window.cells] = codes(speckled, 1, False)
    pyramid = wavelet.forward(samples, coding.wavelet, coding.levels)
    result.mll[..., window.cells] = wavelet.subband(pyramid[-1], 0)[..., window.kept]
    for index, level in enumerate(pyramid):
        result.texture[index, ..., window.cells] = codes(level, 1 << index, True)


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
