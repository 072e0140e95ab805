"""Simulated cameras: the same ground, as other optics and other detectors would record it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from PIL import Image

from cloudsieve.learning.reflectance import band_indexes, gains_of
from cloudsieve.scenes import Calibration, Scene
from cloudsieve.scenes.datasets.entries import Label, Labels
from cloudsieve.scenes.scene import Band

MIN_FULL_SCALE = 0.28  # Of a random camera.
SNR_REFLECTANCE = 0.1  # `SimulatedCamera.snr` is that of typical ground.
_NOISE_PERIOD = 65_521  # Repeating noise is quick to draw; a prime does not line up with rows.
_BAYER_SITES = {"red": (0, 0), "blue": (1, 1)}  # RGGB; any other band takes the first green's.
_ALL = slice(None)

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Ground:
    """Labelled reflectance, as (bands, rows, columns). ``missing`` marks pixels with no data."""

    bands: tuple[str, ...]
    reflectance: Floats
    labels: Labels
    missing: NDArray[np.bool_]


def ground_of(
    scene: Scene, labels: Labels, bands: Sequence[str], rows: slice = _ALL, columns: slice = _ALL
) -> Ground:
    """Some bands of a window of a calibrated scene."""
    chosen, (scales, offsets) = band_indexes(scene, bands), gains_of(scene)
    samples = scene.pixels[:, rows, columns][chosen]
    reflectance = samples.astype(np.float32) * scales[chosen] + offsets[chosen]
    missing = scene.missing(samples)
    if missing.any() and not missing.all():
        # Blur would otherwise spread the no-data value into the ground beside it.
        reflectance[:, missing] = reflectance[:, ~missing].mean(axis=1, keepdims=True)
    return Ground(tuple(bands), reflectance, labels[rows, columns], missing)


@dataclass(frozen=True, kw_only=True)
class SimulatedCamera:
    """The defaults are a flawless 12-bit camera. Lengths are in the camera's own pixels."""

    pixel_size: float = 1.0  # As a multiple of the source's.
    bayer: bool = False  # Each band samples one site of a 2x2 mosaic, with no binning.
    blur: float = 0.0  # The standard deviation of a Gaussian.
    smear: int = 1  # Rows that motion averages.
    sharpening: float = 0.0  # The amount of an unsharp mask, which sharpens the noise too.
    band_offset: tuple[int, int] = (0, 0)  # Rows and columns from each band to the next.
    gain: float = 1.0  # An error of calibration in every band.
    tint: float = 0.0  # An error of gain, from +tint in the first band to -tint in the last.
    snr: float = math.inf  # Of shot noise, at `SNR_REFLECTANCE`.
    read_noise: float = 0.0  # In reflectance.
    column_gain: float = 0.0  # The standard deviation of the columns' gains.
    column_offset: float = 0.0  # The same for their dark levels, in reflectance.
    full_scale: float = 1.5  # The reflectance of the top value, where the detector saturates.
    depth: int = 12
    stuck: float = 0.0  # The share of each band's pixels that read the lowest or the top value.
    hot: float = 0.5  # The share of those that read the top value.
    dead_columns: float = 0.0  # A share of each band's columns.
    # Areas of no data, each cut off by a straight line: its side of the frame in degrees clockwise
    # from the top, and how far it reaches in, as a share of the way across.
    cuts: tuple[tuple[float, float], ...] = ()
    gaps: float = 0.0  # The share of pixels that have no data, scattered.

    def record(self, ground: Ground, rng: np.random.Generator) -> tuple[Scene, Labels]:
        """The frame and its labels. It has no position, so a model gets no help from latitude."""
        height, width = (max(round(side / self.pixel_size), 1) for side in ground.labels.shape)
        signal = np.stack(
            [self._optics(ground, band, height, width) for band in range(len(ground.bands))]
        )
        samples = self._detector(signal, rng)
        missing = self._no_data(_nearest(ground.missing, height, width), rng)
        labels = _nearest(ground.labels, height, width)
        if missing.any():
            samples = np.maximum(samples, 1) * ~missing
            labels = np.where(missing, np.uint8(Label.UNLABELLED), labels)
        count = len(ground.bands)
        scene = Scene(
            name="simulated",
            bands=tuple(Band(name, name, at) for at, name in enumerate(ground.bands)),
            pixels=samples,
            depth=self.depth,
            fill=0 if missing.any() else None,
            calibration=Calibration(
                (self.full_scale / self._top,) * count, (0.0,) * count, "the simulator"
            ),
        )
        return scene, labels

    @property
    def _top(self) -> int:
        return (1 << self.depth) - 1

    def _optics(self, ground: Ground, band: int, height: int, width: int) -> Floats:
        sites = 2 if self.bayer else 1
        plane = _resized(ground.reflectance[band], sites * height, sites * width)
        if self.blur or self.smear > 1:
            across = _gaussian(self.blur * sites)
            down = np.convolve(across, np.full(self.smear, 1 / self.smear)).astype(np.float32)
            plane = _filtered(plane, down, across)
        if self.bayer:
            row, column = _BAYER_SITES.get(ground.bands[band], (0, 1))
            plane = plane[row::2, column::2]
        for axis, offset in enumerate(self.band_offset):
            if shift := offset * (band - len(ground.bands) // 2):
                plane = plane.take(np.arange(plane.shape[axis]) + shift, axis, mode="clip")
        return plane

    def _detector(self, signal: Floats, rng: np.random.Generator) -> NDArray[np.uint16]:
        """Changes ``signal`` in place."""
        bands, _, width = signal.shape
        columns = rng.standard_normal((2, bands, 1, width), np.float32)
        tints = np.linspace(self.tint, -self.tint, bands, dtype=np.float32)[:, None, None]
        signal *= self.gain * (1 + tints) * (1 + self.column_gain * columns[0])
        if self.read_noise or self.snr < math.inf:
            variance = np.abs(signal) * (SNR_REFLECTANCE / self.snr**2) + self.read_noise**2
            noise = np.resize(rng.standard_normal(_NOISE_PERIOD, np.float32), signal.shape)
            signal += np.sqrt(variance, out=variance) * noise
        signal += self.column_offset * columns[1]
        if self.sharpening:
            for plane in signal:
                plane += self.sharpening * (plane - blurred(plane, 1))
        signal *= self._top / self.full_scale
        samples = np.rint(signal, out=signal).clip(0, self._top, out=signal).astype(np.uint16)
        stuck = rng.integers(samples.size, size=rng.binomial(samples.size, self.stuck))
        samples.flat[stuck] = self._top * (rng.random(stuck.size) < self.hot)
        band, column = np.nonzero(rng.random((bands, width)) < self.dead_columns)
        samples[band, :, column] = 0
        return samples

    def _no_data(self, missing: NDArray[np.bool_], rng: np.random.Generator) -> NDArray[np.bool_]:
        rows, columns = (np.linspace(0, 1, side, dtype=np.float32) for side in missing.shape)
        for degrees, reach in self.cuts:
            angle = math.radians(degrees)
            inwards = rows[:, None] * math.cos(angle) - columns * math.sin(angle)
            missing = missing | (inwards < inwards.min() + reach * np.ptp(inwards))
        if self.gaps:
            missing = missing | (rng.random(missing.shape, np.float32) < self.gaps)
        return missing


CAMERAS = {
    "clean": SimulatedCamera(),
    "8 bits": SimulatedCamera(depth=8),
    "16 bits": SimulatedCamera(depth=16),
    "soft optics": SimulatedCamera(blur=1),
    "sharpened": SimulatedCamera(sharpening=1),
    "3x finer": SimulatedCamera(pixel_size=1 / 3),
    "binned 2x2": SimulatedCamera(pixel_size=2),
    "Bayer": SimulatedCamera(pixel_size=2, bayer=True),
    "3x coarser": SimulatedCamera(pixel_size=3),
    "noisy": SimulatedCamera(snr=30, read_noise=0.001),
    "striped": SimulatedCamera(column_gain=0.02, column_offset=0.002),
    "bands apart": SimulatedCamera(band_offset=(2, 1)),
    "saturating": SimulatedCamera(full_scale=0.35),
    "stuck pixels": SimulatedCamera(stuck=0.002, dead_columns=0.002),
    "bright and blue": SimulatedCamera(gain=1.1, tint=0.03),
    "dark and red": SimulatedCamera(gain=0.9, tint=-0.03),
    "no data": SimulatedCamera(cuts=((315, 0.35), (90, 0.1))),
    "CubeSat": SimulatedCamera(
        blur=0.8,
        band_offset=(1, 0),
        snr=50,
        column_gain=0.01,
        full_scale=0.8,
        depth=10,
        stuck=0.0005,
    ),
}


def random_camera(rng: np.random.Generator) -> SimulatedCamera:
    """A camera with about three flaws, from ranges that reach well beyond those of `CAMERAS`."""

    def spread(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    flaws: list[tuple[float, dict[str, Any]]] = [  # Each with its chance.
        (0.45, {"pixel_size": spread(0.28, 3.5)}),
        (0.05, {"pixel_size": 2, "bayer": True}),
        (0.4, {"blur": rng.uniform(0.4, 1.8)}),
        (0.06, {"smear": int(rng.choice((3, 5)))}),
        (0.12, {"sharpening": rng.uniform(0.3, 1.6)}),
        (0.2, {"band_offset": tuple(rng.integers(-3, 4, 2).tolist())}),
        (0.4, {"gain": math.exp(rng.normal(0, 0.08)), "tint": rng.normal(0, 0.02)}),
        (0.35, {"snr": spread(15, 150)}),
        (0.15, {"read_noise": spread(0.0005, 0.006)}),
        (0.2, {"column_gain": spread(0.004, 0.04), "column_offset": spread(0.0003, 0.005)}),
        (0.2, {"full_scale": spread(MIN_FULL_SCALE, 1)}),
        (0.1, {"stuck": spread(0.0003, 0.02)}),
        (0.1, {"stuck": rng.uniform(0.02, 0.07), "hot": float(rng.choice((0, 0.5, 1, 1)))}),
        (0.1, {"dead_columns": spread(0.001, 0.01)}),
        (0.2, {"cuts": random_cuts(rng)}),
        (0.04, {"gaps": spread(0.005, 0.1)}),
    ]
    depth = 8 if rng.random() < 0.4 else int(rng.integers(9, 17))
    camera, severity = (
        SimulatedCamera(full_scale=rng.uniform(1, 2), depth=depth),
        rng.uniform(0.2, 1.5),
    )
    for chance, flaw in flaws:
        if rng.random() < chance * severity:
            camera = replace(camera, **flaw)
    return camera


def random_cuts(rng: np.random.Generator) -> tuple[tuple[float, float], ...]:
    """One to three areas of no data, as often along an edge as across a corner."""
    return tuple(
        (
            90.0 * int(rng.integers(4)) if rng.random() < 0.5 else rng.uniform(0, 360),
            rng.uniform(0.2, 0.78) ** 2,
        )
        for _ in range(rng.choice((1, 1, 2, 3)))
    )


def _resized(plane: Floats, height: int, width: int) -> Floats:
    """Larger pixels are the mean of the area that they cover; smaller ones are interpolated."""
    if plane.shape == (height, width):
        return plane
    method = Image.Resampling.BOX if width < plane.shape[1] else Image.Resampling.BICUBIC
    return np.asarray(Image.fromarray(plane).resize((width, height), method))


def _nearest(values: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    for axis, side in enumerate((height, width)):
        if side != values.shape[axis]:
            places = (np.arange(side) + 0.5) * values.shape[axis] / side
            values = values.take(places.astype(np.intp), axis)
    return values


def blurred(plane: Floats, deviation: float) -> Floats:
    return _filtered(plane, _gaussian(deviation), _gaussian(deviation))


def _gaussian(deviation: float) -> Floats:
    reach = math.ceil(3 * deviation)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (deviation or 1)) ** 2)
    return np.asarray(taps / taps.sum(), np.float32)


def _filtered(plane: Floats, down: Floats, across: Floats) -> Floats:
    sides = [(len(taps) // 2, (len(taps) - 1) // 2) for taps in (down, across)]
    result = np.zeros(plane.shape, np.float32)
    _correlate(np.ascontiguousarray(np.pad(plane, sides, "edge")), down, across, result)
    return result


@njit(cache=True, nogil=True)
def _correlate(padded: Floats, down: Floats, across: Floats, result: Floats) -> None:
    line = np.empty(padded.shape[1], np.float32)
    for y in range(result.shape[0]):
        line[:] = 0
        for tap in range(down.size):
            _add_scaled(line, padded[y + tap], down[tap])
        for tap in range(across.size):
            _add_scaled(result[y], line[tap:], across[tap])


@njit(cache=True, nogil=True, inline="always")
def _add_scaled(total: Floats, values: Floats, weight: float) -> None:
    for x in range(total.size):
        total[x] += weight * values[x]
