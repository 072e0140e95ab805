"""An array of samples as a scene."""

from itertools import chain, count, repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.mission import Mission
from cloudsieve.scenes import Scene, read_scene
from cloudsieve.scenes.reading.source import Layer, Source
from cloudsieve_golden.coding.parameters import MAX_BANDS

_USUAL_BANDS = "blue", "green", "red", "nir"


def scene_of_array(samples: NDArray[Any], mission: Mission) -> Scene:
    """Read the array as a file of those samples would be read under the mission's `[camera]`.

    Where that is silent, the bands are blue, green, red and near infrared, and the largest sample
    has a reflectance of 1, so that the network is run too.
    """
    samples, camera = _as_stored(samples[None] if samples.ndim == 2 else samples), mission.camera
    names = _USUAL_BANDS if len(samples) >= 3 and not camera.bands else ()
    scale = 1 if camera.scale else 1 / max(int(np.max(samples)), 1)
    layers = (
        Layer(Path(), n, name, plane.shape, plane.dtype.name, number=n, scale=scale, samples=plane)
        for n, plane, name in zip(count(1), samples, chain(names, repeat("")))
    )
    return read_scene(Source("array", tuple(layers), files=()), mission=mission)


def _as_stored(samples: NDArray[Any]) -> NDArray[Any]:
    """As a camera's file would hold them, since numpy's usual integers have 64 bits."""
    if samples.ndim != 3 or not samples.size or len(samples) > MAX_BANDS:
        raise BadInput(
            f"an array must be (bands, rows, columns), with 1 to {MAX_BANDS} bands; "
            f"this one is {samples.shape}"
        )
    if samples.dtype.kind not in "iu":
        raise BadInput(f"an array must hold integer samples, not {samples.dtype}")
    if samples.itemsize <= 2:
        return samples.astype(samples.dtype.newbyteorder("="))
    stored = samples.astype(np.int16 if samples.min() < 0 else np.uint16)
    if not np.array_equal(stored, samples):
        raise BadInput(f"samples from {samples.min()} to {samples.max()} do not fit 16 bits")
    return stored
