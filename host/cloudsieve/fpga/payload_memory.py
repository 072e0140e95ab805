"""Scenes and column tables as the payload reads them from memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding.parameters import LANES, Coding, Frame
from cloudsieve_golden.payload import BandLayout, FrameLayout
from cloudsieve_golden.screening.correction import ColumnTables

_ROWS_AT_ONCE = 1024


def plain_layout(coding: Coding) -> FrameLayout:
    """For a scene that is not a raw frame: band after band, in bytes or little-endian words."""
    bits = 8 if coding.depth == 8 else 16
    row_bytes = coding.width * bits // 8
    bands = tuple(BandLayout(band * coding.height * row_bytes) for band in range(coding.bands))
    return FrameLayout(coding.width, coding.height, row_bytes, bands, bits, bits)


def store_frame(coding: Coding, pixels: Frame, into: NDArray[np.uint8]) -> None:
    """Lay ``pixels`` out at the start of ``into``, as `plain_layout` says."""
    shape = coding.bands, coding.height, coding.width
    frame: NDArray[Any] = np.ndarray(shape, f"<u{plain_layout(coding).sample_bits // 8}", into)
    for top in range(0, coding.height, _ROWS_AT_ONCE):
        rows = slice(top, min(top + _ROWS_AT_ONCE, coding.height))
        frame[:, rows] = pixels[:, rows, :]


def tables_of(tables: ColumnTables) -> NDArray[np.uint8]:
    """The bytes for `tables_address`. Pass 1 reads the first group of bands alone."""
    rows = np.zeros((2, tables.gain.shape[1], LANES), "<u2")
    for row, table in zip(rows, (tables.gain, tables.offset), strict=True):
        row[:, : len(table)] = table[:LANES].T
    return rows.reshape(-1).view(np.uint8)
