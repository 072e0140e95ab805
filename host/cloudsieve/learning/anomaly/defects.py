"""Simulated anomalies: dead pixels, hot pixels and a veil of dust. None of them is real data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cloudsieve.learning.reflectance import gains_of
from cloudsieve.scenes import Scene

REAL_DUST = "real dust"
PAPER_SHARE = 0.05
DUST_OPACITY = 0.3, 0.7
# The veil's reflectance in the red, and each other band's as a share of that: tan to ochre.
_DUST_RED = 0.25, 0.5
_DUST_COLOUR = {"blue": (0.5, 0.75), "green": (0.72, 0.9), "nir": (1.0, 1.15)}
_PLUMES, _PLUME_CONTRAST = 4, 0.25

Spoiler = Callable[[Scene, np.random.Generator], Scene]


def stuck(
    pixels: NDArray[Any], value: float, rng: np.random.Generator, share: float = PAPER_SHARE
) -> NDArray[Any]:
    """A copy with that share of the last two axes' places set to ``value``."""
    return np.where(rng.random(pixels.shape[-2:], np.float32) < share, value, pixels).astype(
        pixels.dtype
    )


def with_dead_pixels(scene: Scene, rng: np.random.Generator, share: float = PAPER_SHARE) -> Scene:
    """Pixels that read 0; or 1, if 0 would mean no data."""
    return _keeping_no_data(scene, stuck(scene.pixels[:, :, :], int(scene.fill == 0), rng, share))


def with_hot_pixels(scene: Scene, rng: np.random.Generator, share: float = PAPER_SHARE) -> Scene:
    """Pixels at a reflectance of 1, or the brightest of the scene if that is more."""
    pixels, (scales, offsets) = scene.pixels[:, :, :], gains_of(scene)
    brightest = pixels.max((1, 2), keepdims=True)
    white = _in_range(scene, np.maximum((1 - offsets) / scales, brightest))
    hot = stuck(np.zeros(pixels.shape[1:], np.bool_), True, rng, share)
    return _keeping_no_data(scene, np.where(hot, white, pixels))


def with_dust(
    scene: Scene, rng: np.random.Generator, opacity: tuple[float, float] = DUST_OPACITY
) -> Scene:
    """A smooth, uneven veil over the whole scene, cloud included."""
    red = rng.uniform(*_DUST_RED)
    colour = [red * rng.uniform(*_DUST_COLOUR.get(role or "", (1, 1))) for role in scene.roles]
    plumes = Image.fromarray(rng.standard_normal((_PLUMES, _PLUMES), np.float32))
    field = np.asarray(plumes.resize((scene.width, scene.height), Image.Resampling.BICUBIC))
    veil = (rng.uniform(*opacity) * (1 + _PLUME_CONTRAST * field)).clip(0, 0.95)
    pixels, (scales, offsets) = scene.pixels[:, :, :], gains_of(scene)
    dust = (np.array(colour, np.float32)[:, None, None] - offsets) / scales
    return _keeping_no_data(scene, _in_range(scene, pixels + veil * (dust - pixels)))


def in_some_bands(
    spoil: Callable[[Scene, np.random.Generator, float], Scene],
    shares: tuple[float, float],
    scene: Scene,
    rng: np.random.Generator,
) -> Scene:
    """A camera has a detector for each band, and they may fail one by one."""
    pixels = scene.pixels[:, :, :].copy()
    visible = min(len(pixels), 3)
    for band in rng.permutation(visible)[: rng.integers(visible) + 1]:
        pixels[band] = spoil(scene, rng, rng.uniform(*shares)).pixels[:, :, :][band]
    return replace(scene, pixels=pixels)


DEFECTS: dict[str, Spoiler] = {
    "dead pixels": with_dead_pixels,
    "hot pixels": with_hot_pixels,
    "simulated dust": with_dust,
}


def _in_range(scene: Scene, samples: NDArray[Any]) -> NDArray[Any]:
    """Short of both ends, either of which may mean no data."""
    lowest = -(1 << scene.depth - 1) * scene.signed
    return (
        np.rint(samples)
        .clip(lowest + 1, lowest + (1 << scene.depth) - 2)
        .astype(scene.pixels.dtype)
    )


def _keeping_no_data(scene: Scene, spoiled: NDArray[Any]) -> Scene:
    pixels = scene.pixels[:, :, :]
    return replace(scene, pixels=np.where(scene.missing(pixels), pixels, spoiled))
