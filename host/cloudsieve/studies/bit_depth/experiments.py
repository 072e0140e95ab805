"""The bit-depth study's units of work: each U-Net, the coded sizes, and the flight model."""

from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.jobs import Result, Workplace
from cloudsieve.learning.arrival import arrived_parts
from cloudsieve.learning.cloud.scoring import tally
from cloudsieve.learning.reflectance import band_indexes
from cloudsieve.models import mission_model
from cloudsieve.parallel import coded_strips
from cloudsieve.scenes import Scene, capture_of
from cloudsieve.scenes.datasets.entries import Entry, Reading
from cloudsieve.scenes.datasets.samples import sample_of
from cloudsieve.studies.common import Data
from cloudsieve.studies.patches import Tiling, cut_patches

DEPTHS = (16, 12, 10, 8)
BIOMES = ("Barren", "Forest", "Grass/Crops", "Shrubland", "Snow/Ice", "Urban", "Water", "Wetlands")
PAPER_TILING = Tiling(512, overlap=64, most_no_data=0.2)
_ROLES = ("red", "green", "blue")
_FULL_SCALE = 1.2  # In reflectance, as in Landsat 8.
_RATE, _DECAY, _HALVINGS = 1e-3, 0.9, 4


@dataclass(frozen=True)
class Plan:
    """With no ``steps``, an epoch is one pass over the patches."""

    epochs: int
    steps: int | None
    width: int
    crop: int
    batch: int = 8
    depth: int = DEPTHS[0]
    scaled: bool = False
    seed: int = 0


def biome_of(entry: Entry) -> str:
    """The biome that an image's group or file is named after, or else its group."""
    names = entry.group.lower(), entry.image.name.lower()
    known = (biome for name in names for biome in BIOMES if name.startswith(biome[:4].lower()))
    return next(known, entry.group)


def dropped_bits(scene: Scene, depth: int) -> int:
    """A camera of that depth would not leave its top bits unused."""
    used = scene.depth
    if (gains := scene.calibration) and not scene.signed:
        white = (_FULL_SCALE - min(gains.offsets)) / min(gains.scales)
        used = min(used, int(white).bit_length())
    return max(used - depth, 0)


def at_depth(samples: NDArray[Any], scene: Scene, depth: int) -> NDArray[Any]:
    shifted = samples >> dropped_bits(scene, depth)
    return shifted if scene.signed else np.minimum(shifted, (1 << depth) - 1)


def train_and_score(data: Data, reading: Reading, plan: Plan, workplace: Workplace) -> Result:
    """``counts`` has each biome's hits, false alarms, misses and correct rejections."""
    import torch

    from cloudsieve.learning.cloud.networks import seeded
    from cloudsieve.studies import unet

    def planes_of(scene: Scene, _: np.random.Generator | None) -> NDArray[np.float32]:
        planes = at_depth(scene.pixels[:, :, :][band_indexes(scene, _ROLES)], scene, plan.depth)
        planes = planes.astype(np.float32)
        if plan.scaled:
            planes -= planes.min()
            planes /= max(planes.max(), 1)
        return planes

    network = seeded(partial(unet.plain, len(_ROLES), plan.width, _HALVINGS), plan.seed)
    counts: dict[str, Any] = defaultdict(int)
    with (
        cut_patches(data.train, reading, PAPER_TILING) as training,
        cut_patches(data.test, reading, PAPER_TILING) as testing,
        # A GPU would otherwise round the samples to 11 bits, and hide what is being studied.
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        steps = plan.steps or plan.epochs * -(-len(training) // plan.batch)
        seconds = unet.fit_segmenter(
            network,
            training,
            planes_of,
            workplace,
            batch=plan.batch,
            crop=plan.crop,
            steps=steps,
            rate=_RATE,
            seed=plan.seed,
            schedule=lambda done: _DECAY ** int(done * plan.epochs),
            weight_decay=0.0,
        )
        for patch in testing:
            _, counted = unet.score_patch(network, patch, planes_of)
            counts[biome_of(patch.entry)] += counted
    return asdict(replace(plan, steps=steps)) | {
        "counts": {biome: each.tolist() for biome, each in counts.items()},
        "training_seconds": seconds,
    }


def coded_sizes(data: Data, reading: Reading) -> Result:
    """For each biome, its samples, then the bytes of their lossless records at each depth."""
    totals: dict[str, Any] = defaultdict(int)
    with cut_patches(data.train + data.test, reading, replace(PAPER_TILING, overlap=0)) as patches:
        for patch in patches:
            scene, _labels = patch.read()
            coding, pixels = capture_of(scene, reading.mission).coding, scene.pixels[:, :, :]
            sizes = [pixels.size]
            for depth in DEPTHS:
                shallow = replace(coding, depth=depth, fill=None, dropped_planes=())
                strips = coded_strips(shallow, at_depth(pixels, scene, depth), None)
                sizes.append(sum(len(record) for strip in strips for record in strip))
            totals[biome_of(patch.entry)] += np.array(sizes)
    return {biome: each.tolist() for biome, each in totals.items()}


def score_flight_model(data: Data, reading: Reading) -> Result:
    """For each depth, the pixel counts of the mission's model, which is not trained again."""
    model, counts = mission_model(reading.mission), np.zeros((len(DEPTHS), 4), np.int64)
    for entry, scene, labels in arrived_parts(data.test, reading):
        pixels = scene.pixels[:, :, :]
        for row, depth in zip(counts, DEPTHS, strict=True):
            bits = dropped_bits(scene, depth)
            coarse = (at_depth(pixels, scene, depth) << bits) + (1 << bits >> 1)
            given = replace(scene, pixels=np.where(pixels == scene.fill, pixels, coarse))
            whole = sample_of(given, labels, reading.mission, model.declaration.despeckle)
            row += tally(entry, whole, (), model).pixels
    return {"counts": counts.tolist()}
