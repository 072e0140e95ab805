"""Finding a scene's bands, and turning their samples into reflectance."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.scenes import Scene


def band_keys(scene: Scene) -> list[str]:
    """What a model calls each band: its role, or else its name."""
    return [(band.role or band.name).strip().lower() for band in scene.bands]


def band_indexes(scene: Scene, roles: Sequence[str]) -> list[int]:
    keys = band_keys(scene)
    if missing := [role for role in roles if role not in keys]:
        raise BadInput(f"{scene.name} has no {missing[0]} band; see --bands")
    return [keys.index(role) for role in roles]


def gains_of(scene: Scene) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each band's scale and offset to reflectance, shaped to multiply its pixels."""
    if scene.calibration is None:
        raise BadInput(f"{scene.name} cannot be calibrated. {' '.join(scene.notes)}")
    lit = scene.calibration.under_sun(scene.sun_elevation)
    scales, offsets = np.array([lit.scales, lit.offsets], np.float32)[..., None, None]
    return scales, offsets
