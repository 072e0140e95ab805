"""Pass 1: the low-pass band, its texture and the valid pixels of each cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding.parameters import CELLS_AFTER, CELLS_BEFORE, Coding, Frame
from cloudsieve_golden.coding.parameters import TEXTURE_FRACTION_BITS as TEXTURE_FRACTION_BITS
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_golden.stages import Pass, Repairs


@dataclass(frozen=True, eq=False)
class Survey:
    """Of the first group of bands. ``speckle`` is 0 throughout unless pass 1 despeckled."""

    mll: NDArray[np.int32]  # (bands, rows, columns), in sample units
    texture: NDArray[np.uint8]  # (levels, bands, rows, columns); see `texture.py`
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
    span = coding.window_cells
    found: list[Window] = []
    while not found or found[-1].columns.stop < coding.width:
        origin = len(found) * (span - CELLS_BEFORE - CELLS_AFTER)
        start = origin << coding.levels
        stop = min(start + (span << coding.levels), coding.width)
        first = CELLS_BEFORE if found else 0
        end = span - CELLS_AFTER if stop < coding.width else cells.count(coding, stop - start)
        found.append(
            Window(slice(start, stop), slice(first, end), slice(origin + first, origin + end))
        )
    return found


def survey(
    coding: Coding,
    pixels: Frame,
    stand_in: Sequence[int],
    despeckle: bool = False,
    tables: ColumnTables | None = None,
) -> Survey:
    first, result = Pass(coding, pixels, Repairs(stand_in, despeckle, tables)), Survey.empty(coding)
    for window in windows(coding):
        survey_window(first, window, result)
    return result


def survey_window(first: Pass, window: Window, result: Survey) -> None:
    """Fill in one strip's cells of ``result``. Strips are independent, so threads can share it."""
    for name, grid in first.strip(0, window.columns).cells.items():
        getattr(result, name)[..., window.cells] = grid[..., window.kept]
