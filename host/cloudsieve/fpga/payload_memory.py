"""Scenes, column tables, masks and cells as they lie in the payload's memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding.parameters import LANES, Coding, Frame
from cloudsieve_golden.payload import CELL, BandLayout, FrameLayout
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_golden.screening.survey import Survey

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
        frame[:, rows] = pixels[: coding.bands, rows, :]


def tables_of(tables: ColumnTables) -> NDArray[np.uint8]:
    """The bytes for `tables_address`. Pass 1 reads the first group of bands alone."""
    rows = np.zeros((2, tables.gain.shape[1], LANES), "<u2")
    for row, table in zip(rows, (tables.gain, tables.offset), strict=True):
        row[:, : len(table)] = table[:LANES].T
    return rows.reshape(-1).view(np.uint8)


def mask_of(classes: NDArray[Any]) -> NDArray[np.uint8]:
    """The rows for `mask_address`: two bits a cell, from bit 0 up."""
    bits = classes[..., None] >> np.arange(2) & 1
    return np.packbits(bits.reshape(len(classes), -1), axis=1, bitorder="little")


def survey_in(grid: NDArray[np.uint8] | bytes, coding: Coding) -> Survey:
    """The cells that pass 1 wrote from `cells_address`."""
    rows, columns = cells.shape(coding)
    found = np.frombuffer(grid, CELL, rows * columns).reshape(rows, columns)
    bands = slice(coding.surveyed_bands)
    return Survey(
        mll=found["mll"][..., bands].transpose(2, 0, 1),
        texture=found["texture"][..., : coding.levels, bands].transpose(2, 3, 0, 1),
        valid=found["valid"],
        speckle=found["speckle"][..., bands].transpose(2, 0, 1),
    )
