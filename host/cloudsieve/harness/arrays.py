"""An array of samples as a scene."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.errors import NotGeoreferencedWarning

from cloudsieve.errors import BadInput
from cloudsieve.mission import Mission
from cloudsieve.scenes import Scene, read_scene
from cloudsieve_golden.coding.parameters import MAX_BANDS

_USUAL_BANDS = "blue", "green", "red", "nir"


def scene_of_array(samples: NDArray[Any], mission: Mission) -> Scene:
    """Read the array as a file of those samples would be read under the mission's `[camera]`.

    Where that is silent, the bands are blue, green, red and near infrared, and the largest sample
    has a reflectance of 1, so that the network is run too.
    """
    samples, camera = _as_stored(samples[None] if samples.ndim == 2 else samples), mission.camera
    bands, height, width = samples.shape
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "array.tif"
        layout = {"count": bands, "height": height, "width": width, "photometric": "minisblack"}
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.open(path, "w", dtype=samples.dtype, **layout) as file,
        ):
            file.write(samples)
            if bands >= 3 and not camera.bands:
                for band, name in enumerate(_USUAL_BANDS[:bands], 1):
                    file.set_band_description(band, name)
            if not camera.scale:
                file.scales = [1 / max(int(np.max(samples)), 1)] * bands
        return read_scene(path, mission=mission)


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
