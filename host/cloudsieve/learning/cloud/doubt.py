"""White frames that may be ice or cloud, in visible bands.

They are taught as more likely cloud than not, so the network masks them but is never sure.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cloudsieve.learning.cameras import Floats, Ground, blurred
from cloudsieve.learning.cloud.ice import standardised
from cloudsieve.learning.cloud.scoring import MOSTLY_CLEAR
from cloudsieve.scenes.datasets.entries import Label

DOUBT = 0.6  # A cloud share, which fitting sharpens to a probability of 0.8.
_WHITE, _BRILLIANT = 0.27, 0.75  # A frame's mean reflectance in the first band.
# Its standard deviation over that mean, below which it is in doubt.
_FLAT_ICE, _FLAT_CLOUD, _FLAT_BRILLIANT_ICE, _FLAT_BRILLIANT_CLOUD = 0.02, 0.04, 0.03, 0.07
_FLAT_SHARE, _FLAT_CONTRAST = 1 / 3, (0.003, 0.07)
_LOW_SUN_BLUE = 1.18, 1.35  # Blue over green. On the ice of the training scenes it is about 1.1.


def is_doubtful(brightness: NDArray[np.floating], cloud: NDArray[np.floating]) -> bool:
    """From the first band's reflectance and the cloud share, in the cells that have data."""
    if not brightness.size or (mean := brightness.mean()) < _WHITE:
        return False
    contrast, brilliant = brightness.std() / mean, mean > _BRILLIANT
    if cloud.mean() < MOSTLY_CLEAR:
        return bool(contrast < (_FLAT_BRILLIANT_ICE if brilliant else _FLAT_ICE))
    return bool(contrast < (_FLAT_BRILLIANT_CLOUD if brilliant else _FLAT_CLOUD))


def doubtful_ground(ground: Ground, rng: np.random.Generator) -> Ground:
    """Visible ground made grey, and either featureless or as blue as under a low sun."""
    if rng.random() < _FLAT_SHARE:
        grey = _grey(ground, rng.uniform(0.98, 1.2), rng)
        contrast = math.exp(rng.uniform(*np.log(_FLAT_CONTRAST)))
        swell = blurred(ground.reflectance.mean(axis=0), rng.uniform(1, 8))
        shading = contrast * standardised(swell, rng)
    else:
        grey = _grey(ground, rng.uniform(*_LOW_SUN_BLUE), rng)
        means = ground.reflectance.mean(axis=(1, 2), keepdims=True)
        shading = (ground.reflectance - means) / np.maximum(means, 0.01)
        shading *= min(1, rng.uniform(0.05, 0.25) / (float(shading[0].std()) + 1e-6))
    labels = np.full_like(ground.labels, Label.CLOUD)
    return replace(ground, reflectance=grey + grey.min() * shading, labels=labels)


def _grey(ground: Ground, blue_over_green: float, rng: np.random.Generator) -> Floats:
    blue = rng.uniform(_WHITE, _BRILLIANT)
    green = blue / blue_over_green
    colour = {"blue": blue, "green": green, "red": green * rng.uniform(0.93, 1.06)}
    return np.array([colour[band] for band in ground.bands], np.float32)[:, None, None]
