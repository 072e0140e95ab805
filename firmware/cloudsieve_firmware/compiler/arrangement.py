"""Following a tensor through the operators that only move its values, such as Transpose.

Exporters spell one change of layout in many ways. So each move is made on an array of the values'
positions in (1, channels, rows, columns), and the result is recognised afterwards.
"""

from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.screening.layers import STRIDES

Positions = NDArray[np.int32]
# For each of a tensor's axes, which it is of batch, channels, rows and columns.
Order = tuple[int, ...]
CHANNELS_FIRST: Order = (0, 1, 2, 3)
CHANNELS_LAST: Order = (0, 2, 3, 1)
MOVES = ("Transpose", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Tile", "Expand")


class Arrangement(NamedTuple):
    """The axes' order, after each cell was repeated ``enlargement`` times both ways."""

    order: Order
    enlargement: int


def positions(shape: list[int], order: Order = CHANNELS_FIRST) -> Positions:
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape).transpose(order)


def recognise(moved: Positions, shape: list[int]) -> Arrangement | None:
    for factor in STRIDES:
        if moved.ndim == len(shape) and moved.size == np.prod(shape) * factor**2:
            enlarged = positions(shape).repeat(factor, 2).repeat(factor, 3)
            for order in permutations(CHANNELS_FIRST):
                if np.array_equal(enlarged.transpose(order), moved):
                    return Arrangement(order, factor)
    return None


def runs_across_channels(moved: Positions, axis: int, shape: list[int]) -> bool:
    """Whether each line along ``axis`` holds the channels of one cell, in their order."""
    _, channels, rows, columns = shape
    lines = np.moveaxis(moved, axis, -1)
    return lines.shape[-1] == channels and bool((np.diff(lines) == rows * columns).all())
