"""How the bands of a user's file map to the coded planes, and back.

Band offsets wrap around, so that every sample of the file lies in exactly one plane:
``plane[y, x] = band[(y + lines) % height, (x + columns) % width]``.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.scenes.frame_store import Pixels, Window, window_of

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Geometry:
    """``positions`` and ``band_offsets`` have an entry for each plane, in coded order.

    A position is the plane's band in the file or, in a Bayer mosaic, its place in the 2 x 2
    pattern, in reading order. An offset is (lines, columns).
    """

    positions: tuple[int, ...]
    bayer: str | None = None
    band_offsets: tuple[tuple[int, int], ...] = ()

    @property
    def scale(self) -> int:
        """The file's pixels along one side of a plane's pixel."""
        return 2 if self.bayer else 1

    @property
    def margins(self) -> tuple[int, int, int, int]:
        """How many pixels at the top, left, bottom and right hold a band that wrapped around."""
        lines, columns = zip((0, 0), *self.band_offsets, strict=True)
        return -min(lines), -min(columns), max(lines), max(columns)

    def file_shape(self, planes: Shape) -> Shape:
        return (1, 2 * planes[1], 2 * planes[2]) if self.bayer else planes

    def enlarged(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values of the planes' pixels, such as a mask, on the file's pixels."""
        return values.repeat(2, -2).repeat(2, -1) if self.bayer else values

    def gather(self, file: Pixels, bands: range, rows: slice, columns: slice) -> NDArray[Any]:
        """A block of the planes, read from the file's bands."""
        size = rows.stop - rows.start, columns.stop - columns.start
        block = np.empty((len(bands), *size), file.dtype)
        if self.bayer:
            mosaic = file[:, 2 * rows.start : 2 * rows.stop, 2 * columns.start : 2 * columns.stop]
            for plane, band in zip(block, bands, strict=True):
                plane[:] = mosaic[0][self._sites(band)]
            return block
        for plane, band in zip(block, bands, strict=True):
            stored = slice(self.positions[band], self.positions[band] + 1)
            for in_block, in_file in self._runs(band, rows.start, columns.start, size, file.shape):
                plane[in_block] = file[stored, in_file[0], in_file[1]][0]
        return block

    def placements(
        self, top: int, left: int, block: NDArray[Any], planes: Shape
    ) -> Iterator[tuple[int, int, int, NDArray[Any]]]:
        """The inverse of `gather`: (file's band, top, left, samples) for each piece of a block."""
        if self.bayer:
            mosaic = np.empty((2 * block.shape[1], 2 * block.shape[2]), block.dtype)
            for band, plane in enumerate(block):
                mosaic[self._sites(band)] = plane
            yield 0, 2 * top, 2 * left, mosaic
            return
        for band, plane in enumerate(block):
            for in_block, (rows, columns) in self._runs(band, top, left, plane.shape, planes):
                yield self.positions[band], rows.start, columns.start, plane[in_block]

    def _sites(self, band: int) -> tuple[slice, slice]:
        row, column = divmod(self.positions[band], 2)
        return slice(row, None, 2), slice(column, None, 2)

    def _runs(
        self, band: int, top: int, left: int, size: tuple[int, ...], shape: tuple[int, ...]
    ) -> Iterator[tuple[tuple[slice, slice], tuple[slice, slice]]]:
        """The rectangles of a block that do not wrap: each one's place in it, and in the file."""
        lines, columns = self.band_offsets[band] if self.band_offsets else (0, 0)
        for block_rows, file_rows in _unwrapped(top + lines, size[0], shape[1]):
            for block_columns, file_columns in _unwrapped(left + columns, size[1], shape[2]):
                yield (block_rows, block_columns), (file_rows, file_columns)


def _unwrapped(start: int, length: int, period: int) -> Iterator[tuple[slice, slice]]:
    start %= period
    before_end = min(length, period - start)
    yield slice(0, before_end), slice(start, start + before_end)
    if length > before_end:
        yield slice(before_end, length), slice(0, length - before_end)


class Planes:
    """A file's bands seen as the coded planes. Nothing is read until it is sliced."""

    def __init__(self, file: Pixels, geometry: Geometry) -> None:
        self._file, self._geometry, scale = file, geometry, geometry.scale
        self.shape = len(geometry.positions), file.shape[1] // scale, file.shape[2] // scale
        self.dtype = file.dtype

    def __getitem__(self, key: Window) -> NDArray[Any]:
        return self._geometry.gather(self._file, *window_of(key, self.shape))
