"""What the wavelets do to sizes: bounds on every word, and quantiser steps from the gains."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding.lifting import SCHEMES, Step, Wavelet
from cloudsieve_golden.coding.parameters import MAX_LEVELS, Coding

Matrix = NDArray[np.float64]

# Lines up to this length show every way in which the borders meet the deepest filter.
_LONGEST_DISTINCT_LINE = 6 << MAX_LEVELS
# The squared error that a unit error in each colour component leaves, summed over three bands.
COLOUR_ENERGIES = (3.0, 11 / 16, 11 / 16)


def _step_matrix(step: Step, length: int) -> Matrix:
    """The step without its rounding."""
    matrix = np.eye(length)
    for position in range(step.parity, length if length > 1 else 0, 2):
        for side, tap in ((-1, step.left), (1, step.right)):
            inside = 0 <= position + side < length
            if inside or step.mirror:
                neighbour = position + side if inside else position - side
                matrix[position, neighbour] += tap * step.weight / (1 << step.shift)
    return matrix


def _line_gains(wavelet: Wavelet, length: int) -> list[tuple[float, float]]:
    """For each level: the most that any value, after any step, gains from samples and roundings."""
    samples, roundings, found = np.eye(length), np.zeros((length, 0)), []
    for _ in range(MAX_LEVELS):
        gain, noise = 0.0, 0.0
        for step in SCHEMES[wavelet].steps:
            matrix = _step_matrix(step, len(samples))
            fresh = np.eye(len(samples))[:, step.parity :: 2]
            samples, roundings = matrix @ samples, np.hstack([matrix @ roundings, fresh])
            gain = max(gain, np.abs(samples).sum(axis=1).max())
            noise = max(noise, np.abs(roundings).sum(axis=1).max())
        found.append((gain, noise))
        samples, roundings = samples[::2], roundings[::2]
    return found


@cache
def _worst_gains(wavelet: Wavelet) -> Matrix:
    lengths = range(1, _LONGEST_DISTINCT_LINE + 1)
    return np.max([_line_gains(wavelet, length) for length in lengths], axis=0)


def coefficient_bound(wavelet: Wavelet, level: int, peak: int) -> int:
    """No value of a level, between steps or after them, exceeds this for inputs within ±peak.

    The transform is separable, so its gain is the square of a line's. Each rounding errs by less
    than one, and passes through at most one dimension's whole gain besides its own dimension's.
    """
    gain, noise = _worst_gains(wavelet)[:level].max(axis=0)
    return math.ceil(gain * gain * peak + 2 * gain * noise)


@cache
def _line_energies(wavelet: Wavelet, level: int) -> tuple[float, float]:
    """Squared norms of a level's low and high synthesis functions, away from the borders."""
    length = 8
    response: NDArray[np.floating] = np.eye(length)[:, [length // 2, length // 2 + 1]]
    for finer in range(level):
        if finer:
            response, length = np.kron(response, [[1.0], [0.0]]), 2 * length
        for step in reversed(SCHEMES[wavelet].steps):
            response = np.linalg.solve(_step_matrix(step, length), response)
    low, high = (response**2).sum(axis=0)
    return low, high


def subband_energies(wavelet: Wavelet, levels: int) -> list[float]:
    """The squared error that a unit error in each sub-band leaves, by `subband_index`."""
    energies = [_line_energies(wavelet, levels)[0] ** 2]
    for level in range(1, levels + 1):
        low, high = _line_energies(wavelet, level)
        energies += [low * high, low * high, high * high]
    return energies


def quantised(coding: Coding, step: float) -> Coding:
    """``coding`` with the planes dropped that spread a quantiser step evenly over the sub-bands.

    A sub-band's own step is ``step`` over its synthesis gain, to the nearest power of two.
    A step of 2 is left at 1: its error is mostly the transform's own rounding, which costs more
    than the plane saves.
    """
    if not (math.isfinite(step) and step > 0):
        raise ValueError(f"the step is {step}; it must be a number above 0")
    energies = subband_energies(coding.wavelet, coding.levels)
    weights = np.ones(coding.bands)
    if coding.colour_transform:
        weights[:3] = COLOUR_ENERGIES
    planes = np.round(np.log2(step / np.sqrt(np.outer(weights, energies))))
    rows = np.where(planes > 1, planes, 0).clip(max=coding.max_dropped).astype(int).tolist()
    return replace(coding, dropped_planes=tuple(map(tuple, rows)))
