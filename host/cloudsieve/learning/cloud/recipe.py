"""What to train: the network, its inputs and its schedule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from cloudsieve.errors import BadInput
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.coding.parameters import LANES
from cloudsieve_golden.features import Inputs, Plane

SLIM = "mobunet-slim"
PAPER_NETWORKS = ("unet", "mobunet", "deconvnet", "mobdeconvnet")
NETWORKS = (SLIM, *PAPER_NETWORKS)
_DARKEST = 1 / 64  # The 5/3 wavelet rings down to zero beside bright cloud.
# At each level, less texture than this may be the rounding noise of an 8-bit camera.
_FLATTEST = {1: 2**-8, 2: 2**-7, 3: 2**-6.3, 4: 2**-5.5}
_DRAWS_PER_VIEW = 12
FINE_TUNING_STEPS = 600
MIN_FOLDS = 2
# In samples, for each level. It is a half on busy ground, and less where the samples are flat.
_MLL_BIAS = {"53": 0.4, "haar": -0.42, "sym2": -0.44}


@dataclass(frozen=True)
class Recipe:
    """``bands`` are those that the model reads, by role or name; put the bluest first."""

    network: str = SLIM
    bands: tuple[str, ...] = ("blue", "green", "red")
    steps: int = 6000
    folds: int = 4
    seed: int = 0
    batch: int = 16
    rate: float = 0.007

    def __post_init__(self) -> None:
        if self.network not in NETWORKS:
            raise BadInput(f"--network {self.network} is not one of {', '.join(NETWORKS)}")
        distinct = set(self.bands) - {""}
        if not 1 <= len(distinct) == len(self.bands) <= LANES:
            raise BadInput(f"--use-bands needs 1 to {LANES} different names")
        for option, minimum in (("steps", 1), ("folds", MIN_FOLDS), ("seed", 0), ("batch", 2)):
            if (value := getattr(self, option)) < minimum:
                raise BadInput(f"--{option} must be at least {minimum}, not {value}")

    @property
    def views(self) -> int:
        """How many to simulate, so that training draws each a few times."""
        return math.ceil(self.steps * self.batch / _DRAWS_PER_VIEW)

    def inputs(self, levels: int, wavelet: Wavelet = "53") -> Inputs:
        """Brightness, colour, no data, and texture for the slim network; all span about -4 to 4."""
        planes = colour_planes(self.bands)
        # The paper's networks take four planes, so a fourth band leaves no room for this one.
        if self.network == SLIM or len(planes) < LANES:
            planes.append(Plane("no_data", self.bands[0], scale=3))
        if self.network == SLIM:
            planes += [
                Plane("texture", band, level=level, floor=_FLATTEST[level], centre=-5.5, scale=0.7)
                for band in self.bands[::2]
                for level in range(1, levels + 1)
            ]
        return Inputs(tuple(planes), mll_bias=round(levels * _MLL_BIAS[wavelet], 2))


def colour_planes(bands: Sequence[str]) -> list[Plane]:
    """The first band's brightness, then the ratio of each band to the next."""
    ratios = [Plane("ratio", *pair, floor=_DARKEST, scale=4) for pair in pairwise(bands)]
    return [Plane("log", bands[0], floor=_DARKEST, centre=-2.5), *ratios]
