"""Pixels that arrive as rows and leave as vertical strips, in bounded memory."""

import math
import tempfile
import threading
import weakref
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cloudsieve.files import cache_dir

IN_MEMORY_BYTES = 128 << 20
_PANEL = 64
_THINNED_ROWS = 64

Window = tuple[slice, slice, slice]


class Pixels(Protocol):
    """A (bands, height, width) image: an array, or a file that is read as it is sliced."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, key: Window, /) -> NDArray[Any]: ...


def window_of(key: Window, shape: tuple[int, ...]) -> tuple[range, slice, slice]:
    """The bands, rows and columns that a key selects. Rows and columns take no step."""
    bands, rows, columns = (range(size)[part] for part, size in zip(key, shape, strict=True))
    if (rows.step, columns.step) != (1, 1):
        raise IndexError("a file's rows and columns are read without a step; use `thin`")
    return (
        bands,
        slice(rows.start, rows.start + len(rows)),
        slice(columns.start, columns.start + len(columns)),
    )


class FrameStore:
    """An image in a temporary file.

    The file holds narrow full-height panels, band by band, so a strip costs only its own bytes.
    Reading strips from a striped, compressed TIFF would decode the whole scene for each one.
    """

    def __init__(self, shape: tuple[int, int, int], dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype = shape, dtype
        # Not the system's temporary folder, which is often held in memory.
        self._file = tempfile.TemporaryFile(dir=cache_dir())  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()

    def _seek(self, left: int, band: int, row: int) -> int:
        """Go to a row of the panel that starts at ``left``, and give the panel's width."""
        bands, height, width = self.shape
        columns = min(_PANEL, width - left)
        samples = left * height * bands + (band * height + row) * columns
        self._file.seek(samples * self.dtype.itemsize)
        return columns

    def put_rows(self, top: int, rows: NDArray[Any]) -> None:
        for left in range(0, self.shape[2], _PANEL):
            for band, plane in enumerate(rows):
                self._seek(left, band, top)
                self._file.write(plane[:, left : left + _PANEL].tobytes())

    def __getitem__(self, key: Window) -> NDArray[Any]:
        bands, rows, columns = window_of(key, self.shape)
        height, start, stop = rows.stop - rows.start, columns.start, columns.stop
        strip = np.empty((len(bands), height, stop - start), self.dtype)
        for left in range(start - start % _PANEL, stop, _PANEL):
            first, last = max(left, start), min(left + _PANEL, stop)
            for plane, band in zip(strip, bands, strict=True):
                with self._lock:
                    panel = np.empty((height, self._seek(left, band, rows.start)), self.dtype)
                    self._file.readinto(panel.data)
                plane[:, first - start : last - start] = panel[:, first - left : last - left]
        return strip


def fits_in_memory(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    return math.prod(shape) * dtype.itemsize <= IN_MEMORY_BYTES


def store_rows(
    shape: tuple[int, int, int], dtype: np.dtype[Any], blocks: Iterable[NDArray[Any]]
) -> Pixels:
    """Gather blocks of rows into an array, or into a frame store if the scene is large."""
    if fits_in_memory(shape, dtype):
        return np.concatenate(list(blocks), axis=1)
    store, top = FrameStore(shape, dtype), 0
    for block in blocks:
        store.put_rows(top, block)
        top += block.shape[1]
    return store


def thin(pixels: Pixels, stride: int, column_stride: int | None = None) -> NDArray[Any]:
    """Every ``stride``-th row, and of each every ``stride``-th or ``column_stride``-th pixel."""
    step = stride * max(1, _THINNED_ROWS // stride)
    # Rows that lie far apart are read one at a time, and close ones in blocks.
    blocks = (pixels[:, y : y + step - stride + 1, :] for y in range(0, pixels.shape[1], step))
    kept = np.s_[:, ::stride, :: column_stride or stride]
    return np.concatenate([block[kept].copy() for block in blocks], axis=1)
