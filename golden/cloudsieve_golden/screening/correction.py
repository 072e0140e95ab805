"""Pass 1's repairs of a detector's flaws. They change what the screener sees, never the file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cloudsieve_golden.coding.parameters import COLUMN_GAIN_BITS, FILL_IN_ROWS, Coding


@dataclass(frozen=True, eq=False)
class ColumnTables:
    """For each coded band and column, the gain and offset that even out the detector's response.

    A gain has `COLUMN_GAIN_BITS` fraction bits. A gain of 0 marks a dead column.
    """

    gain: NDArray[np.uint16]
    offset: NDArray[np.int16]


def correct_columns(
    coding: Coding,
    samples: NDArray[np.int32],
    tables: ColumnTables,
    columns: slice,
    stand_in: Sequence[int],
) -> None:
    """Apply the tables to one strip, in place. A dead column repeats the one to its left."""
    for band, plane in enumerate(samples):
        gain = tables.gain[band, columns].astype(np.int64)
        scaled = (plane * gain + (1 << (COLUMN_GAIN_BITS - 1))) >> COLUMN_GAIN_BITS
        plane[:] = np.clip(scaled + tables.offset[band, columns], *coding.sample_range)
        for x in np.flatnonzero(gain == 0):
            plane[:, x] = plane[:, x - 1] if x else stand_in[band]


def fill_in(
    samples: NDArray[np.int32], missing: NDArray[np.bool_], stand_in: Sequence[int]
) -> None:
    """Give each no-data pixel the value above it, or ``stand_in`` on every `FILL_IN_ROWS`th row."""
    start = np.array(stand_in[: len(samples)], np.int32)[:, None]
    for y in np.flatnonzero(missing.any(axis=1)):
        np.copyto(samples[:, y], samples[:, y - 1] if y % FILL_IN_ROWS else start, where=missing[y])


@njit(cache=True, nogil=True)
def median_of_three(samples: NDArray[np.int32]) -> NDArray[np.int32]:
    """The median along rows. A row is mirrored at its ends, so an end takes its neighbour."""
    median, width = samples.copy(), samples.shape[2]
    if width == 1:
        return median
    for band in range(samples.shape[0]):
        for y in range(samples.shape[1]):
            row, out = samples[band, y], median[band, y]
            for x in range(width - 2):
                left, centre, right = row[x], row[x + 1], row[x + 2]
                out[x + 1] = max(min(left, right), min(max(left, right), centre))
            out[0], out[width - 1] = row[1], row[width - 2]
    return median
