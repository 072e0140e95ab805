"""The size of a lossless CCSDS 123.0-B-1 stream. It counts the bits, and writes none.

Prediction is full, from up to three earlier bands, with neighbour-oriented local sums and the
default weights. The coder is the sample-adaptive one. Comments give the standard's symbols.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

_PREDICTION_BANDS = 3  # P
_WEIGHT_BITS = 19  # Omega
_MIN_EXPONENT, _MAX_EXPONENT, _EXPONENT_INTERVAL = -1, 3, 64  # v_min, v_max, t_inc
_UNARY_LIMIT = 18  # U_max
_FIRST_COUNT, _MAX_COUNT, _ACCUMULATOR_CONSTANT = 2, 63, 3  # 2^gamma_0, 2^gamma* - 1, K
_DIRECTIONS = 3  # North, west and north-west.

Integers = NDArray[np.int64]


def row_bits(pixels: NDArray[Any], depth: int) -> Integers:
    """The bits of each row of unsigned (bands, rows, columns), over all its bands."""
    samples = pixels.astype(np.int64)
    padded = np.pad(samples, ((0, 0), (1, 0), (1, 1)), "edge")
    north, north_west, north_east = padded[:, :-1, 1:-1], padded[:, :-1, :-2], padded[:, :-1, 2:]
    west = padded[:, 1:, :-2].copy()
    sums = west + north_west + north + north_east
    sums[..., 0] = 2 * (north + north_east)[..., 0]
    sums[:, 0] = 4 * west[:, 0]
    west[..., 0] = north[..., 0]
    directional = 4 * np.stack([north, west, north_west]) - sums
    directional[:, :, 0] = 0
    central, bits = 4 * samples - sums, np.zeros(samples.shape[1], np.int64)
    for band, plane in enumerate(samples):
        earlier = central[:band][::-1][:_PREDICTION_BANDS]
        differences = np.concatenate([directional[:, band], earlier]).reshape(-1, plane.size)
        mapped = _mapped_residuals(plane, sums[band].ravel(), differences.T.copy(), depth)
        bits += _code_lengths(mapped, depth).reshape(plane.shape).sum(axis=1)
    return bits


@njit(cache=True)
def _mapped_residuals(
    plane: Integers, sums: Integers, differences: Integers, depth: int
) -> Integers:
    """The first is left 0, since it is sent uncoded."""
    weights = np.zeros(differences.shape[1], np.int64)
    for at in range(_DIRECTIONS, weights.size):
        weights[at] = (7 << _WEIGHT_BITS) >> 3 * (1 + at - _DIRECTIONS)
    samples, mapped = plane.ravel(), np.zeros(plane.size, np.int64)
    top, max_weight = (1 << depth) - 1, 4 << _WEIGHT_BITS
    for t in range(1, samples.size):
        total = sums[t] << _WEIGHT_BITS
        for at in range(weights.size):
            total += weights[at] * differences[t, at]
        doubled = min(max((total >> _WEIGHT_BITS + 1) + 1, 0), 2 * top + 1)
        residual, room = samples[t] - doubled // 2, min(doubled // 2, top - doubled // 2)
        favoured = (-residual if doubled & 1 else residual) >= 0
        size = abs(residual)
        mapped[t] = size + room if size > room else 2 * size - (not favoured)
        age = max(t - plane.shape[1], 0) // _EXPONENT_INTERVAL
        exponent = min(_MIN_EXPONENT + age, _MAX_EXPONENT) + depth - _WEIGHT_BITS
        sign = 1 if 2 * samples[t] >= doubled else -1
        for at in range(weights.size):
            change = sign * differences[t, at] << max(-exponent, 0) >> max(exponent, 0)
            weights[at] = min(max(weights[at] + (change + 1 >> 1), -max_weight), max_weight - 1)
    return mapped


@njit(cache=True)
def _code_lengths(mapped: Integers, depth: int) -> Integers:
    lengths, count = np.full(mapped.size, depth), _FIRST_COUNT
    accumulator = ((3 << _ACCUMULATOR_CONSTANT + 6) - 49) * count >> 7
    for t in range(1, mapped.size):
        low_bits = 0
        while low_bits < depth - 2 and count << low_bits + 1 <= accumulator + (49 * count >> 7):
            low_bits += 1
        unary = mapped[t] >> low_bits
        lengths[t] = unary + 1 + low_bits if unary < _UNARY_LIMIT else _UNARY_LIMIT + depth
        if count < _MAX_COUNT:
            accumulator, count = accumulator + mapped[t], count + 1
        else:
            accumulator, count = accumulator + mapped[t] + 1 >> 1, count + 1 >> 1
    return lengths
