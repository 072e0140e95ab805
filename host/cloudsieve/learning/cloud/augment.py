"""Training crops with new ground, thin cloud, gains and noise, made from cell grids alone.

The wavelet is linear, so a change that is smooth within a cell can be applied to its mLL and its
texture without going back to the pixels.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cloudsieve.learning.cloud.views import Prepared, textures
from cloudsieve_golden.capture import Band, Capture
from cloudsieve_golden.coding import MAX_LEVELS, Coding
from cloudsieve_golden.features import Inputs, features
from cloudsieve_golden.survey import TEXTURE_FRACTION_BITS, Survey

CROP = 32  # cells a side
_CROPS_AT_ONCE = 32  # Few enough to stay in the processor's cache.
_SAMPLE_STEP = 2.0**-15
_GROUND_SPREAD, _GAIN_SPREAD, _COLOUR_SPREAD, _HAZE_SPREAD = 0.35, 0.1, 0.015, 0.005
_THIN_CLOUD_SHARE = 0.3
_SNOW = 0.3  # Ground that is brighter than this in the first band.
_NOISE_SHARE, _NOISIEST = 0.25, 0.006

Floats = NDArray[np.float32]


@dataclass
class _Crops:
    """Each array is (channels, crops, rows, columns); the two shares have one channel."""

    reflectance: Floats
    texture: Floats
    cloud: Floats
    labelled: Floats
    texture_bands: list[int]
    texture_levels: NDArray[np.intp]
    rng: np.random.Generator

    def some(self, share: float) -> "_Crops":
        """A view of about that share of the crops, which come in random order."""
        few = np.s_[:, : self.rng.binomial(self.cloud.shape[1], share)]
        arrays = self.reflectance[few], self.texture[few], self.cloud[few], self.labelled[few]
        return _Crops(*arrays, self.texture_bands, self.texture_levels, self.rng)

    def normal(self, spread: float, channels: int = 1) -> Floats:
        shape = channels, self.cloud.shape[1], 1, 1
        return self.rng.standard_normal(shape, np.float32) * np.float32(spread)

    def uniform(self, low: float, high: float) -> Floats:
        return self.rng.uniform(low, high, (1, self.cloud.shape[1], 1, 1)).astype(np.float32)

    def across_bands(self, first: float, last: float) -> Floats:
        ramp = np.linspace(first, last, len(self.reflectance), dtype=np.float32)
        return ramp[:, None, None, None]

    def across_levels(self, finest: float, growth: float) -> Floats:
        return (finest * growth ** (self.texture_levels - 1)).astype(np.float32)[
            :, None, None, None
        ]

    def ground(self) -> Floats:
        """The mean reflectance of each crop's clear cells."""
        clear = (1 - self.cloud) * self.labelled
        total = (self.reflectance * clear).sum((2, 3), keepdims=True)
        return total / (clear.sum((2, 3), keepdims=True) + 1)

    def smooth_noise(self) -> Floats:
        total = np.zeros_like(self.cloud)
        for knots, strength in ((3, 1), (6, 0.6), (12, 0.3), (CROP, 0.12)):
            noise = self.rng.standard_normal((total.shape[1], knots, knots), np.float32)
            total += strength * (_interpolation(knots) @ noise @ _interpolation(knots).T)
        return total


def draw_crops(
    scenes: Sequence[Prepared], inputs: Inputs, count: int, rng: np.random.Generator
) -> tuple[NDArray[np.int8], Floats, Floats]:
    """Inputs (count, rows, columns, planes), then each cell's cloud share and labelled share."""
    planes, bands = textures(inputs), len(inputs.bands)
    texture_bands = [inputs.bands.index(plane.band) for plane in planes]
    levels = np.array([plane.level for plane in planes], np.intp)
    drawn, batches = rng.choice(len(scenes), count, p=_chances(scenes)), []
    for start in range(0, count, _CROPS_AT_ONCE):
        cuts = [_cut(scenes[index], rng) for index in drawn[start : start + _CROPS_AT_ONCE]]
        stack = np.stack(cuts, axis=1, dtype=np.float32)
        arrays = stack[:bands], stack[bands:-2], stack[-2:-1], stack[-1:]
        crops = _Crops(*arrays, texture_bands, levels, rng)
        _change_ground(crops)
        _add_thin_cloud(crops.some(_THIN_CLOUD_SHARE))
        _change_camera(crops)
        batches.append((_features(crops, inputs), crops.cloud[0], crops.labelled[0]))
    planes_out, cloud, labelled = map(np.concatenate, zip(*batches, strict=True))
    return planes_out, cloud, labelled


def _chances(scenes: Sequence[Prepared]) -> NDArray[np.float64]:
    """By the side of a scene rather than its area, so that small scenes still bring variety."""
    areas = Counter[str]()
    for each in scenes:
        areas[each.entry.scene_id] += int(each.whole.labelled.sum())
    weights = np.array([x.whole.labelled.sum() / areas[x.entry.scene_id] ** 0.5 for x in scenes])
    return weights / weights.sum()


def _cut(scene: Prepared, rng: np.random.Generator) -> NDArray[np.float16]:
    view = scene.views[rng.integers(len(scene.views))]
    # Starting beyond the edge, then clipping, shows the border cells about as often as the rest.
    top, left = (
        min(max(rng.integers(max(side - CROP, 0) + CROP // 2) - CROP // 4, 0), max(side - CROP, 0))
        for side in view.shape[1:]
    )
    cut = view[:, top : top + CROP, left : left + CROP]
    if cut.shape[1:] == (CROP, CROP):
        return cut
    return np.pad(cut, ((0, 0), *((0, CROP - side) for side in cut.shape[1:])), "symmetric")


def _change_ground(crops: _Crops) -> None:
    """Darken or brighten the ground, most in the red, and leave bright cloud as it is."""
    ground = np.minimum(crops.ground(), _SNOW)
    change = crops.normal(_GROUND_SPREAD) * crops.across_bands(0.5, 1)
    change += crops.normal(_GROUND_SPREAD / 10, len(ground))
    showing = np.clip(1 - 2 * (crops.reflectance[:1] - ground[:1]), 0, 1)
    crops.reflectance += ground * np.expm1(change) * showing


def _add_thin_cloud(crops: _Crops) -> None:
    """Lay a smooth veil over the crops; it is labelled cloud from a tenth of full opacity."""
    depth = (crops.smooth_noise() + crops.uniform(-1, 1)) * crops.uniform(0.1, 0.6)
    opacity = np.clip(depth, 0, crops.uniform(0.25, 0.97))
    # A veil only smooths snow, and would teach that ice sheets are cloud.
    opacity *= crops.ground()[:1] < _SNOW
    white = crops.uniform(0.35, 0.9) * (1 + crops.normal(0.02, len(crops.reflectance)))
    white = np.maximum(white * (1 + 0.06 * crops.smooth_noise()), 0.9 * crops.reflectance)
    crops.reflectance += opacity * (white - crops.reflectance)
    # A cloud's own texture is strongest at its edges, and nearly doubles with each level.
    grain = np.exp(0.3 * crops.rng.standard_normal((MAX_LEVELS, *depth.shape[1:]), np.float32))
    grain *= opacity * (1 - opacity) * white[:1] * crops.uniform(0.06, 0.36)
    own = grain[crops.texture_levels - 1] * crops.across_levels(1.85**-2, 1.85)
    crops.texture[:] = np.sqrt((crops.texture * (1 - opacity)) ** 2 + own**2)
    crops.cloud[:] = np.maximum(crops.cloud, np.clip((opacity - 0.06) / 0.08, 0, 1))


def _change_camera(crops: _Crops) -> None:
    """Errors of gain and colour balance, more or less haze, and a noisier sensor."""
    gain = np.exp(crops.normal(_GAIN_SPREAD) + crops.normal(_COLOUR_SPREAD, len(crops.reflectance)))
    haze = crops.normal(_HAZE_SPREAD) * crops.across_bands(1, 0.5)
    crops.reflectance = crops.reflectance * gain + haze
    noise = crops.uniform(0, _NOISIEST) * (crops.uniform(0, 1) < _NOISE_SHARE)
    noise = noise * crops.across_levels(1, 0.7)
    crops.texture = np.sqrt((crops.texture * gain[crops.texture_bands]) ** 2 + noise**2)


def _features(crops: _Crops, inputs: Inputs) -> NDArray[np.int8]:
    """Write the crops as one survey, so that the flight arithmetic makes the network's inputs."""
    bands, count = crops.reflectance.shape[:2]
    grid = count * CROP, CROP
    # Haar cells all have the same area.
    height, width = (side << MAX_LEVELS for side in grid)
    capture = Capture(
        Coding(width, height, bands, depth=16, wavelet="haar"),
        tuple(Band(name, _SAMPLE_STEP) for name in inputs.bands),
    )
    survey = Survey.empty(capture.coding)
    survey.valid[:] = np.ceil(crops.labelled * 4**MAX_LEVELS).reshape(grid)
    survey.mll[:] = np.rint(crops.reflectance / _SAMPLE_STEP).reshape(bands, *grid)
    for plane, band, mean in zip(textures(inputs), crops.texture_bands, crops.texture, strict=True):
        total = mean.reshape(grid) * (4 ** (MAX_LEVELS - plane.level) / _SAMPLE_STEP)
        codes = np.log2(np.maximum(total, 1)) * (1 << TEXTURE_FRACTION_BITS)
        survey.texture[plane.level - 1, band] = np.rint(codes)
    return features(capture, survey, inputs).reshape(-1, count, CROP, CROP).transpose(1, 2, 3, 0)


@cache
def _interpolation(knots: int) -> Floats:
    """The matrix that stretches so many values linearly across a crop."""
    places = np.linspace(0, knots - 1, CROP, dtype=np.float32)[:, None]
    return np.maximum(1 - np.abs(places - np.arange(knots, dtype=np.float32)), 0)
