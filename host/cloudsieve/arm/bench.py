"""The firmware's modelled speed and memory, beside its baselines."""

from dataclasses import dataclass

import numpy as np

from cloudsieve.arm.emulator.board import CLOCK_HZ
from cloudsieve.arm.profile import Profile, profile_model, profile_tile
from cloudsieve.models import find_model
from cloudsieve.progress import Progress, silent
from cloudsieve_golden.model import load_model

TILE_SIDE = 16
# Our own measurement, which is not repeated here: CMSIS-NN at commit 99f736a6, its plain C kernels
# under gcc -O3, on the same network and tile. It lacks the three stalls marked in timing.py.
CMSIS_NN_TILE_CYCLES = 23_670_000


@dataclass(frozen=True)
class ArmBench:
    """Every figure is modelled. The default model's are of a 1000 x 1000 scene in 128 KiB."""

    mobunet_tile_cycles: int
    cmsis_nn_tile_cycles: int
    plain_c_tile_cycles: int
    default_cycles_per_megapixel: int
    default_seconds_per_megapixel: float
    mobunet: Profile
    default: Profile


def bench_arm(progress: Progress = silent) -> ArmBench:
    stage = "Running the models on the emulated ARM"
    progress(stage, 0)
    file = find_model("mobunet", "53", 4).read_bytes()
    mobunet = load_model(file)
    tile = np.random.default_rng(0).integers(-128, 128, (4, TILE_SIDE, TILE_SIDE), np.int8)
    tuned, plain = profile_tile(mobunet, tile), profile_tile(mobunet, tile, kernels="portable")
    default = profile_model(load_model(find_model("mobunet-slim", "53", 4)))
    progress(stage, 1)
    return ArmBench(
        mobunet_tile_cycles=tuned.cycles,
        cmsis_nn_tile_cycles=CMSIS_NN_TILE_CYCLES,
        plain_c_tile_cycles=plain.cycles,
        default_cycles_per_megapixel=default.cycles_per_megapixel,
        default_seconds_per_megapixel=default.cycles_per_megapixel / CLOCK_HZ,
        mobunet=tuned,
        default=default,
    )
