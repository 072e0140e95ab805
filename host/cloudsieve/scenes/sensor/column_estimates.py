"""Estimating one band's column response, from calibration frames or from ordinary ground."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cloudsieve.scenes.sensor.column_tables import Response

Floats = NDArray[np.floating[Any]]

_MAX_GAIN = 3.0  # A column that needs more than this, or less than its inverse, is dead.
_DEAD_CONTRAST = 0.2  # Of the contrast of the columns around it.
_NEIGHBOURS = 15
_ROUNDS = 8
_SAMPLE_SIZE = 1 << 16  # Enough for a median.
_CACHED_SAMPLES = 1 << 16
_WIDEST_STRIPE = 20  # in columns, roughly
_GAIN_PRIOR = 0.05  # The gain error that a column is expected to have.
_STRAY_NOISES = 8  # The worst of 16,384 noisy columns reaches about 5.
_STRAY_USUALS = 5  # Times the worst deviation that a frame usually has.


def strays(frames: Floats, tolerance: float) -> NDArray[np.bool_]:
    """Which of (frames, bands, columns) leave the median frame by more than noise can explain.

    Of two frames that disagree, both do.
    """
    deviations = frames - np.median(frames, axis=0)
    worst = np.abs(deviations).max(axis=2)
    # Stray light and shadows are smooth, so the steps between columns show the noise alone.
    noise = np.median(np.abs(np.diff(deviations, append=0)), axis=2)
    usual = np.median(worst, axis=0) if len(frames) > 2 else 0
    limit = np.maximum(np.maximum(_STRAY_NOISES * noise, _STRAY_USUALS * usual), tolerance)
    return np.asarray((worst > limit).any(axis=1))


def from_frames(dark: Floats | None, flat: Floats | None) -> Response:
    """From each column's mean in the dark and under even light; one of the two may be None."""
    levels = np.zeros_like(flat, np.float64) if dark is None else dark.astype(float)
    if flat is None:
        return Response(levels, np.ones_like(levels))
    signal = flat - levels
    typical = np.median(signal)
    live = (signal > typical / _MAX_GAIN) & (signal < typical * _MAX_GAIN)
    gain = np.zeros(len(signal))
    gain[live] = np.minimum(signal[live].mean() / signal[live], _MAX_GAIN)
    return Response(levels, gain)


def from_ground(rows: Floats) -> Response:
    """From (rows, columns) of ordinary scenes, with NaN where a sample is missing or saturated.

    Neighbouring columns see nearly the same ground, so a difference that lasts is the detector's.
    """
    usable = np.isfinite(rows)
    counts = usable.sum(axis=0)
    filled = np.where(usable, rows, 0)
    centred = np.where(usable, filled - filled.sum(axis=0) / np.maximum(counts, 1), 0)
    contrast = np.abs(centred).sum(axis=0) / np.maximum(counts, 1)
    padded = np.pad(contrast, _NEIGHBOURS // 2, mode="reflect")
    around = np.median(sliding_window_view(padded, _NEIGHBOURS), axis=1)
    live = contrast >= _DEAD_CONTRAST * around
    dark, gain = np.zeros((2, rows.shape[1]))
    gain[live] = 1
    if (seen := live & (counts > 0)).sum() > 1:
        dark[seen], gain[seen] = _level(filled[:, seen], usable[:, seen])
    return Response(dark, gain)


def _level(rows: Floats, usable: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The dark levels and gains that remove the steps between neighbouring columns.

    A column's error is fitted as ``bias + slope * (sample - typical)``.
    """
    sample = slice(None, None, -(-rows.size // _SAMPLE_SIZE))
    seen = rows[sample][usable[sample]]
    typical = np.float32(np.median(seen if seen.size else rows[usable]))
    rows, paired = rows - typical, usable[:, 1:] & usable[:, :-1]
    sampled = np.flatnonzero(paired.any(axis=1))[sample]
    errors = np.zeros((2, rows.shape[1]), np.float32)
    for _ in range(_ROUNDS if sampled.size else 0):
        steps = np.diff(_corrected(rows[sampled], errors))[paired[sampled]]
        spread = max(float(np.median(np.abs(steps))), 0.5)
        halves = zip(np.array_split(rows, 2), np.array_split(paired, 2), strict=True)
        first, second = (_moments(*half, errors, spread) for half in halves)
        estimates = errors + _profiles(first + second)
        noise = (_profiles(first) - _profiles(second)) / 2
        errors[:] = list(map(_without_ground, estimates, noise))
        errors[1] = errors[1].clip(1 / _MAX_GAIN - 1, _MAX_GAIN - 1)
    bias, slope = errors
    return bias - slope * typical, 1 / (1 + slope)


def _corrected(rows: Floats, errors: Floats) -> Floats:
    return (rows - errors[0]) / (1 + errors[1])


def _moments(rows: Floats, paired: NDArray[np.bool_], errors: Floats, spread: float) -> Floats:
    """For each pair of columns, the weighted sums of 1, level, step, level² and level x step."""
    sums, height = np.zeros((5, paired.shape[1])), -(-_CACHED_SAMPLES // rows.shape[1])
    for top in range(0, len(rows), height):
        corrected = _corrected(rows[top : top + height], errors)
        steps, levels = np.diff(corrected), (corrected[:, 1:] + corrected[:, :-1]) / 2
        # Cauchy weights let smooth ground decide, and edges count for little.
        weights = paired[top : top + height] / (spread**2 + steps * steps)
        by_level = weights * levels
        terms = weights, by_level, weights * steps, by_level * levels, by_level * steps
        sums += [term.sum(axis=0) for term in terms]
    return sums


def _profiles(moments: Floats) -> Floats:
    """Each column's bias and slope: running sums of a line fitted between each pair."""
    total, levels, steps, squares, products = moments
    mean_level, mean_step = levels / (total + 1e-12), steps / (total + 1e-12)
    # Without this prior, a scene of one brightness would give any slope.
    slope = (products - mean_level * steps) / (squares - mean_level * levels + _GAIN_PRIOR**-2)
    return np.pad([mean_step - slope * mean_level, slope], ((0, 0), (1, 0))).cumsum(axis=1)


def _without_ground(profile: Floats, noise: Floats) -> Floats:
    """A Wiener filter. Stripes are taken as white; ``noise`` is a sample of the ground's share."""
    spectrum, noise_spectrum = (np.fft.rfft(np.r_[x, x[::-1]]) for x in (profile, noise))
    power, noise_power = np.abs(spectrum) ** 2, np.abs(noise_spectrum) ** 2
    bins = np.arange(len(power))
    stripes = max((power - noise_power)[len(power) // 2 :].mean(), 0)
    # Summed from the weak end, where the strong would swamp it.
    above = np.r_[noise_power[::-1].cumsum()[::-1], 0]
    low, high = bins // 2, np.minimum(bins + bins // 2 + 3, len(bins))
    ground = (above[low] - above[high]) / (high - low)
    kept = stripes / (stripes + ground + 1e-30)
    # A wide feature, such as a coast along the track, is ground though every row shows it.
    kept *= 1 - np.exp(-((bins * _WIDEST_STRIPE / len(profile)) ** 2))
    return np.fft.irfft(spectrum * kept)[: len(profile)]
