"""Reversible two-dimensional lifting of any size: columns first, then rows.

A level's output stays interleaved: the sub-band of orientation o is ``level[o // 2::2, o % 2::2]``.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cloudsieve_golden.coding.lifting import SCHEMES, Wavelet

Plane = NDArray[np.int32]

_STEPS = {name: np.array(scheme.steps, np.int64) for name, scheme in SCHEMES.items()}


def subband(level: NDArray[Any], orientation: int) -> NDArray[Any]:
    return level[..., orientation // 2 :: 2, orientation % 2 :: 2]


def forward(samples: NDArray[Any], wavelet: Wavelet, levels: int) -> list[Plane]:
    """Transform the last two axes. Item l is level l + 1; the mLL is the last item's LL."""
    pyramid: list[Plane] = []
    for _ in range(levels):
        level = samples.astype(np.int32, order="C")
        for plane in level.reshape(-1, *level.shape[-2:]):
            _lift_columns(plane, _STEPS[wavelet], 1)
            _lift_rows(plane, _STEPS[wavelet], 1)
        pyramid.append(level)
        samples = subband(level, 0)
    return pyramid


def inverse(pyramid: Sequence[Plane], wavelet: Wavelet) -> Plane:
    """Undo `forward`. Only the last level's LL is read."""
    samples = subband(pyramid[-1], 0)
    backwards = _STEPS[wavelet][::-1].copy()
    for source in reversed(pyramid):
        level = source.astype(np.int32, order="C")
        subband(level, 0)[...] = samples
        for plane in level.reshape(-1, *level.shape[-2:]):
            _lift_rows(plane, backwards, -1)
            _lift_columns(plane, backwards, -1)
        samples = level
    return samples


@njit(cache=True, nogil=True, inline="always")
def _taps(step: NDArray[np.int64], position: int, length: int) -> tuple[int, int, int, int]:
    """The two neighbours of ``position`` and their weights, with the border rule applied."""
    weight, left, right, mirror = step[1], step[2], step[3], step[6]
    before, after = position - 1, position + 1
    if before < 0:
        before, left = after, left * mirror
    if after == length:
        after, right = before, right * mirror
    return before, weight * left, after, weight * right


@njit(cache=True, nogil=True, inline="always")
def _lift(
    target: Plane, before: Plane, left: int, after: Plane, right: int, step: Any, sign: int
) -> None:
    # Every sum fits 32 bits, and saying so doubles the lanes that the loop gets.
    bias, shift = np.int32(step[4]), np.int32(step[5] & 31)
    for i in range(target.size):
        target[i] += sign * np.int32(np.int32(left * before[i] + right * after[i] + bias) >> shift)


@njit(cache=True, nogil=True)
def _lift_columns(plane: Plane, steps: NDArray[np.int64], sign: int) -> None:
    height = plane.shape[0]
    if height == 1:
        return
    for step in steps:
        for y in range(step[0], height, 2):
            above, left, below, right = _taps(step, y, height)
            _lift(plane[y], plane[above], left, plane[below], right, step, sign)


@njit(cache=True, nogil=True)
def _lift_rows(plane: Plane, steps: NDArray[np.int64], sign: int) -> None:
    width = plane.shape[1]
    if width == 1:
        return
    # Even and odd samples are held apart, so that the inner loop is contiguous.
    halves = np.empty((2, (width + 1) // 2), np.int32)
    even, odd = halves[0], halves[1]
    for y in range(plane.shape[0]):
        row = plane[y]
        for x in range(width // 2):
            even[x], odd[x] = row[2 * x], row[2 * x + 1]
        even[-1] = row[2 * even.size - 2]
        for index in range(len(steps)):
            step = steps[index]
            parity = step[0]
            target, source = halves[parity], halves[1 - parity]
            first, stop = 1 - parity, (width - parity) // 2
            left, right = step[1] * step[2], step[1] * step[3]
            _lift(target[first:stop], source, left, source[1:], right, step, sign)
            for x in (0, width - 1):
                if x & 1 == parity:
                    before, left, after, right = _taps(step, x, width)
                    edge = target[x >> 1 : (x >> 1) + 1]
                    _lift(
                        edge, source[before >> 1 :], left, source[after >> 1 :], right, step, sign
                    )
        for x in range(width // 2):
            row[2 * x], row[2 * x + 1] = even[x], odd[x]
        row[2 * even.size - 2] = even[-1]
