"""What to train: the network, its inputs and its schedule."""

from dataclasses import dataclass
from itertools import pairwise

from cloudsieve.errors import BadInput
from cloudsieve_golden.coding import MAX_BANDS
from cloudsieve_golden.features import Inputs, Plane

SLIM = "mobunet-slim"
PAPER_NETWORKS = ("unet", "mobunet", "deconvnet", "mobdeconvnet")
NETWORKS = (SLIM, *PAPER_NETWORKS)
_DARKEST = 1 / 64  # The 5/3 wavelet rings down to zero beside bright cloud.


@dataclass(frozen=True)
class Recipe:
    """``bands`` are those that the model reads, by role or name; put the bluest first.

    ``stuck_pixels`` trains on scenes with simulated dead and hot pixels, for a fallback model.
    """

    network: str = SLIM
    bands: tuple[str, ...] = ("blue", "green", "red")
    steps: int = 2400
    folds: int = 4
    seed: int = 0
    batch: int = 16
    rate: float = 0.01
    stuck_pixels: bool = False

    def __post_init__(self) -> None:
        if self.network not in NETWORKS:
            raise BadInput(f"--network {self.network} is not one of {', '.join(NETWORKS)}")
        distinct = set(self.bands) - {""}
        if not 1 <= len(distinct) == len(self.bands) <= MAX_BANDS:
            raise BadInput(f"--use-bands needs 1 to {MAX_BANDS} different names")
        for option, least in (("steps", 1), ("folds", 2), ("seed", 0), ("batch", 2)):
            if (value := getattr(self, option)) < least:
                raise BadInput(f"--{option} must be at least {least}, not {value}")

    def inputs(self, levels: int) -> Inputs:
        """Brightness and colour, then texture for the slim network; all span about -4 to 4."""
        first, *_ = self.bands
        planes = [Plane("log", first, floor=_DARKEST, centre=-2.5)]
        planes += [Plane("ratio", *pair, floor=_DARKEST, scale=4) for pair in pairwise(self.bands)]
        if self.network == SLIM:
            # The first and third bands at every level, and the others at the finest.
            planes += [
                Plane("texture", band, level=level, centre=-5.5, scale=0.7)
                for index, band in enumerate(self.bands)
                for level in range(1, 2 if index % 2 else levels + 1)
            ]
        elif len(planes) < MAX_BANDS:
            # The paper's networks take four planes, and this stands in for the missing NIR.
            planes.append(Plane("reflectance", self.bands[-1], centre=0.25, scale=3))
        return Inputs(tuple(planes))
