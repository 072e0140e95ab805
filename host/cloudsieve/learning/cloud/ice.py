"""Generated snow and ice, since data sets hold too few such scenes to learn their variety from."""

import math
from dataclasses import replace

import numpy as np

from cloudsieve.learning.cameras import Floats, Ground, blurred
from cloudsieve.scenes.datasets.entries import Label

VISIBLE = {"blue", "green", "red"}  # Snow is white in these. In the infrared it is not.
_MAX_CLOUD = 0.01
_CONTRAST = 0.004, 0.25  # The standard deviation over the mean, from an ice sheet to mountains.
_PATCHY_SHARE = 0.65


def under_snow(ground: Ground, rng: np.random.Generator) -> Ground | None:
    """Cloudless ground, wholly or partly painted white. None if it is not cloudless and visible.

    The ground's own pattern shades the snow and shapes its patches, so both look like terrain.
    """
    if np.mean(ground.labels == Label.CLOUD) > _MAX_CLOUD or not set(ground.bands) <= VISIBLE:
        return None
    grey, patchy = ground.reflectance.mean(axis=0), rng.random() < _PATCHY_SHARE
    roughness = rng.uniform(0.6 if patchy else 0, 1)
    contrast = _CONTRAST[0] * math.pow(_CONTRAST[1] / _CONTRAST[0], roughness)
    # Only bright ice is ever flat; a flat, mid-grey scene is cloud.
    white = rng.uniform(0.75 - 0.4 * roughness, 1.05 - 0.15 * roughness)
    tint = rng.uniform(0, 0.08)  # Measured ice is up to a tenth bluer than grey.
    colour = {"blue": 1, "green": 1 - tint - rng.uniform(0, 0.02), "red": 1 - tint}
    whites = np.array([white * colour[band] for band in ground.bands], np.float32)[:, None, None]
    snow = whites * (1 + contrast * standardised(blurred(grey, 0.6), rng))
    if patchy:
        height = standardised(blurred(grey, rng.uniform(3, 8)), rng)
        height += rng.uniform(0.3, 1) * standardised(blurred(grey, 0.7), rng)
        cover = ((height - rng.uniform(-0.7, 1)) * rng.uniform(3, 10)).clip(0, 1)
        snow = ground.reflectance + cover * (snow - ground.reflectance)
    known = np.isin(ground.labels, (Label.CLEAR, Label.SNOW))
    labels = np.where(known, Label.SNOW, Label.UNLABELLED).astype(np.uint8)
    return replace(ground, reflectance=snow, labels=labels)


def standardised(plane: Floats, rng: np.random.Generator) -> Floats:
    """With a mean of 0 and a deviation of 1, and as often as not inverted."""
    scale = float(rng.choice((-1, 1))) / (float(plane.std()) + 1e-6)
    return np.asarray(((plane - plane.mean()) * scale).clip(-3, 3), np.float32)
