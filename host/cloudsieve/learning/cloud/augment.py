"""Training crops: the views, with new ground, thin cloud and haze each time that one is drawn.

The wavelet is linear, so a change that is smooth within a cell can be applied to its mLL and its
texture without going back to the pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cloudsieve.learning.cameras import Floats
from cloudsieve.learning.cloud.views import CLOUD, CROP, LABELLED, NO_DATA, Prepared, View
from cloudsieve_golden.capture import Band, Capture
from cloudsieve_golden.coding.parameters import MAX_LEVELS, TEXTURE_FRACTION_BITS, Coding
from cloudsieve_golden.features import Inputs, Plane, features
from cloudsieve_golden.screening.survey import Survey

_CROPS_AT_ONCE = 32  # Few enough to stay in the processor's cache.
_SAMPLE_STEP = 2.0**-15
_GROUND_SPREAD, _GAIN_SPREAD, _COLOUR_SPREAD, _HAZE_SPREAD = 0.25, 0.07, 0.012, 0.005
_THIN_CLOUD_SHARE = 0.15
_EXTRA_SHARES = {"ice": 0.09, "overcast": 0.09, "cumulus": 0.06, "doubtful": 0.04}  # Of the crops.
_EDGE_WEIGHT = 3  # Cells that partly lack data are few, and look unlike any others.
_SNOW = 0.3  # Ground that is brighter than this in the first band.


@dataclass
class _Crops:
    """Each array is (channels, crops, rows, columns); the three shares have one channel."""

    reflectance: Floats
    texture: Floats
    cloud: Floats
    labelled: Floats
    no_data: Floats
    texture_bands: list[int]
    texture_levels: NDArray[np.intp]
    rng: np.random.Generator

    def some(self, share: float) -> "_Crops":
        """A view of about that share of the crops, which come in random order."""
        few = np.s_[:, : self.rng.binomial(self.cloud.shape[1], share)]
        shares = self.cloud[few], self.labelled[few], self.no_data[few]
        textures = self.texture_bands, self.texture_levels
        return _Crops(self.reflectance[few], self.texture[few], *shares, *textures, self.rng)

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
    """Inputs (count, rows, columns, planes), then each cell's cloud share and its weight."""
    textures, bands = _textures(inputs), len(inputs.bands)
    texture_bands = [inputs.bands.index(plane.band) for plane in textures]
    levels = np.array([plane.level for plane in textures], np.intp)
    channels = [
        *range(bands),
        *(bands * levels + np.array(texture_bands, np.intp)),
        CLOUD,
        LABELLED,
        NO_DATA,
    ]
    weights = np.array([scene.weight for scene in scenes])
    drawn = [scenes[index] for index in rng.choice(len(scenes), count, p=weights / weights.sum())]
    choices = [scene.views for scene in drawn]
    kinds = rng.choice(
        len(_EXTRA_SHARES) + 1, count, p=[*_EXTRA_SHARES.values(), 1 - sum(_EXTRA_SHARES.values())]
    )
    for kind, name in enumerate(_EXTRA_SHARES):
        extras = [view for scene in scenes for view in scene.extras[name]]
        for at in np.flatnonzero(kinds == kind) if extras else ():
            choices[at] = extras
    batches = []
    for start in range(0, count, _CROPS_AT_ONCE):
        views = (each[rng.integers(len(each))] for each in choices[start : start + _CROPS_AT_ONCE])
        stack = np.stack([_mirrored(view[channels]) for view in views], axis=1, dtype=np.float32)
        shares = stack[CLOUD, None], stack[LABELLED, None], stack[NO_DATA, None]
        crops = _Crops(stack[:bands], stack[bands:CLOUD], *shares, texture_bands, levels, rng)
        _change_ground(crops)
        _add_thin_cloud(crops.some(_THIN_CLOUD_SHARE))
        _change_light(crops)
        weight = crops.labelled * np.where(crops.no_data > 0, np.float32(_EDGE_WEIGHT), 1)
        batches.append((_features(crops, inputs), crops.cloud[0], weight[0]))
    planes, cloud, loss_weights = map(np.concatenate, zip(*batches, strict=True))
    return planes, cloud, loss_weights


def _textures(inputs: Inputs) -> list[Plane]:
    return [plane for plane in inputs.planes if plane.kind == "texture"]


def _mirrored(view: View) -> View:
    """A view that is smaller than a crop is continued by its mirror images."""
    for axis in (1, 2):
        if (side := view.shape[axis]) != CROP:
            places = np.arange(CROP) % (2 * side)
            view = view.take(np.minimum(places, 2 * side - 1 - places), axis)
    return view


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


def _change_light(crops: _Crops) -> None:
    """A brighter or dimmer scene, of a slightly other colour, with more or less haze."""
    gain = np.exp(crops.normal(_GAIN_SPREAD) + crops.normal(_COLOUR_SPREAD, len(crops.reflectance)))
    haze = crops.normal(_HAZE_SPREAD) * crops.across_bands(1, 0.5)
    crops.reflectance = crops.reflectance * gain + haze
    crops.texture *= gain[crops.texture_bands]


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
    survey.valid[:] = np.rint((1 - crops.no_data) * 4**MAX_LEVELS).reshape(grid)
    survey.mll[:] = np.rint(crops.reflectance / _SAMPLE_STEP).reshape(bands, *grid)
    for plane, band, mean in zip(
        _textures(inputs), crops.texture_bands, crops.texture, strict=True
    ):
        total = mean.reshape(grid) * (4 ** (MAX_LEVELS - plane.level) / _SAMPLE_STEP)
        codes = np.log2(np.maximum(total, 1)) * (1 << TEXTURE_FRACTION_BITS)
        survey.texture[plane.level - 1, band] = np.rint(codes)
    return features(capture, survey, inputs).reshape(-1, count, CROP, CROP).transpose(1, 2, 3, 0)


@cache
def _interpolation(knots: int) -> Floats:
    """The matrix that stretches so many values linearly across a crop."""
    places = np.linspace(0, knots - 1, CROP, dtype=np.float32)[:, None]
    return np.maximum(1 - np.abs(places - np.arange(knots, dtype=np.float32)), 0)
