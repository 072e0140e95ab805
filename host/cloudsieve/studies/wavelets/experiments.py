"""The wavelet study's unit of work: one network, trained and scored for one wavelet and level."""

import time
import timeit
from dataclasses import asdict
from functools import lru_cache

import numpy as np

from cloudsieve.arm import profile_model
from cloudsieve.jobs import Result, Workplace
from cloudsieve.learning.cloud.recipe import Recipe
from cloudsieve.learning.cloud.scoring import report, tally
from cloudsieve.learning.cloud.views import Prepared, prepare
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve.studies.common import Data
from cloudsieve.studies.wavelets.paper import TILE_SIDES
from cloudsieve_golden.model import Declaration

CURVE_POINTS = 40
TIMED_BATCH = 16
_RAM_KIB = 2048  # The dense U-Net does not fit the flight build's 128 KiB.


def train_and_score(
    data: Data, reading: Reading, recipe: Recipe, profiled_side: int, workplace: Workplace
) -> Result:
    """The int8 network's scores and costs. ``profiled_side`` is 0 to leave out the ARM's."""
    from cloudsieve.learning.cloud.fitting import fit_cloud_network

    coding = reading.mission.coding
    inputs = recipe.inputs(coding.levels, coding.wavelet)
    declared = Declaration(inputs, coding.wavelet, coding.levels, despeckle=True)
    training, testing = _prepared(data, reading, declared, recipe.views)
    fitted = fit_cloud_network(training, recipe, declared, workplace.checkpoint, workplace.progress)
    model, started = fitted.model, time.process_time()
    tallies = [tally(scene.entry, scene.whole, (), model) for scene in testing]
    seconds = time.process_time() - started
    scored, pixels = report(tallies), sum(int(x.whole.survey.valid.sum()) for x in testing)
    stretches = np.array_split(fitted.losses, min(CURVE_POINTS, recipe.steps))
    result = {
        "network": recipe.network,
        "wavelet": coding.wavelet,
        "levels": coding.levels,
        "cells": asdict(scored.overall)["cells"],
        "pixels": asdict(scored.overall)["pixels"],
        "scene_accuracies": [scene.cells["accuracy"].value for scene in scored.scenes.values()],
        "losses": [float(stretch.mean()) for stretch in stretches],
        "multiply_adds": sum(model.network.multiply_adds()),
        "host_seconds_per_megapixel": seconds * 1e6 / pixels,
    }
    if coding.wavelet == "haar":
        side = TILE_SIDES[coding.levels]
        result["step_seconds"] = _step_seconds(recipe.network, len(inputs.planes), side)
    if profiled_side:
        profile = profile_model(model, profiled_side, profiled_side, ram_kib=_RAM_KIB)
        result["arm_cycles_per_megapixel"] = profile.cycles_per_megapixel
        result["arm_ram_bytes"] = profile.ram_bytes
    return result


@lru_cache(maxsize=1)
def _prepared(
    data: Data, reading: Reading, declared: Declaration, views: int
) -> tuple[list[Prepared], list[Prepared]]:
    """The four networks of a wavelet and level run one after another, and share its surveys."""
    return prepare(data.train, reading, declared, views), prepare(data.test, reading, declared, 0)


def _step_seconds(name: str, planes: int, side: int) -> float:
    """The processor time of one forward and backward pass over a batch of square tiles."""
    import torch

    from cloudsieve.learning.cloud.fitting import cloud_loss
    from cloudsieve.learning.cloud.networks import build

    network, target = build(name, planes), torch.ones(TIMED_BATCH, side, side)
    tiles = torch.ones(TIMED_BATCH, side, side, planes).permute(0, 3, 1, 2)
    times = timeit.repeat(
        lambda: cloud_loss(network(tiles), target, target).backward(),
        timer=time.process_time,
        repeat=3,
        number=1,
    )
    return min(times)
