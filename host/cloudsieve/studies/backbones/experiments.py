"""The backbone study's units of work: each U-Net trained and scored, and the flight model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cloudsieve.arm import profile_model
from cloudsieve.jobs import Result, Workplace
from cloudsieve.learning.arrival import arrived_parts
from cloudsieve.learning.cloud.scoring import is_cloud, tally
from cloudsieve.learning.metrics import Confusion, scores
from cloudsieve.learning.reflectance import band_indexes, gains_of
from cloudsieve.models import find_model, mission_model
from cloudsieve.scenes import Scene
from cloudsieve.scenes.datasets.entries import Entry, Reading
from cloudsieve.scenes.datasets.samples import sample_of
from cloudsieve.studies.common import Data
from cloudsieve.studies.patches import Tiling, cut_patches
from cloudsieve_golden.model import load_model
from cloudsieve_golden.screening import cells

SIMPLE, FLIGHT = "simple", "flight"
PAPER_SIDE, PAPER_EPOCHS = 384, 50
_SIMPLE_WIDTH, _SIMPLE_HALVINGS = 16, 3
_GAIN_SPREAD, _COLOUR_SPREAD, _GROUND_SPREAD = 0.1, 0.02, 0.02
_IMAGENET_MEAN, _IMAGENET_DEVIATION = 0.45, 0.225
_ARM_KIB = 2048


@dataclass(frozen=True)
class Plan:
    """With no ``steps`` this is the paper's recipe: its epochs at a constant rate, unaugmented."""

    network: str
    steps: int | None
    batch: int
    crop: int
    rate: float
    pretrained: bool = False
    side: int = PAPER_SIDE
    seed: int = 0


def train_and_score(
    data: Data, reading: Reading, shown: Sequence[Entry], plan: Plan, workplace: Workplace
) -> Result:
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from cloudsieve.learning import loop
    from cloudsieve.learning.cloud.networks import seeded
    from cloudsieve.studies import unet
    from cloudsieve.studies.backbones import network as encoders

    weights = encoders.hub_weights(plan.network) if plan.pretrained else None
    with (
        cut_patches(data.train, reading, Tiling(plan.side)) as training,
        cut_patches(data.test, reading, Tiling(plan.side)) as testing,
    ):
        has_nir = all("nir" in patch.about.roles for patch in training + testing)
        roles = ("red", "green", "blue", "nir")[: 3 + has_nir]
        planes_of = partial(_planes, roles, bool(plan.steps))
        make = partial(encoders.on_backbone, plan.network, len(roles), weights)
        if plan.network == SIMPLE:
            make = partial(unet.plain, len(roles), _SIMPLE_WIDTH, _SIMPLE_HALVINGS)
        network = seeded(make, plan.seed)
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            network.eval()(torch.zeros(1, len(roles), unet.STRIDE, unet.STRIDE))
        device = loop.best_device().type
        network.half_precision = device == "cpu" and torch.cpu.get_capabilities().get(
            "avx512_bf16", False
        )
        steps = plan.steps or PAPER_EPOCHS * -(-len(training) // plan.batch)
        ours = {"pretrained": network.encoder.parameters() if weights else ()}
        papers = {"schedule": lambda done: 1.0, "weight_decay": 0.0}
        seconds = unet.fit_segmenter(
            network,
            training,
            planes_of,
            workplace,
            batch=plan.batch,
            crop=plan.crop,
            steps=steps,
            rate=plan.rate,
            seed=plan.seed,
            **(ours if plan.steps else papers),
        )
        counts: dict[str, Confusion] = defaultdict(lambda: np.zeros(4, np.int64))
        masks: dict[str, str] = {}
        for patch in testing:
            predicted, counted = unet.score_patch(network, patch, planes_of)
            counts[patch.entry.scene_id] += counted
            if patch.entry in shown and not any(part.start for part in patch.place):
                masks[patch.entry.name] = _packed(predicted)
    return _scored(counts, masks) | {
        "plan": asdict(plan) | {"steps": steps},
        "bands": len(roles),
        "device": device,
        "training_seconds": seconds,
        "weights": sum(each.numel() for each in network.parameters()),
        "multiply_adds_per_pixel": counter.get_total_flops() / 2 / unet.STRIDE**2,
    }


def score_flight_model(
    data: Data, reading: Reading, shown: Sequence[Entry], side: int, profiled_side: int
) -> Result:
    """Also what a multiply-add costs the ARM, from the paper's MobU-Net in the emulator."""
    model = mission_model(reading.mission)
    counts: dict[str, Confusion] = defaultdict(lambda: np.zeros(4, np.int64))
    masks = {}
    for entry, scene, labels in arrived_parts(data.test, reading):
        whole = sample_of(scene, labels, reading.mission, model.declaration.despeckle)
        scored = tally(entry, whole, (), model)
        counts[entry.scene_id] += scored.pixels
        if entry in shown:
            cloud, corner = is_cloud(scored.screening.classes), slice(side)
            masks[entry.name] = _packed(cells.expand(whole.capture.coding, cloud, corner, corner))
    own = profile_model(model, profiled_side, profiled_side, ram_kib=_ARM_KIB)
    large = load_model(find_model("mobunet", "53", 4))
    kernels = profile_model(large, 256, 256, ram_kib=_ARM_KIB)
    return _scored(counts, masks) | {
        "weights": sum(layer.weights.size for layer in model.network.layers),
        "multiply_adds_per_pixel": own.multiply_adds / profiled_side**2,
        "cycles_per_megapixel": own.cycles_per_megapixel,
        "cycles_per_multiply_add": kernels.cycles / kernels.multiply_adds,
    }


def _planes(
    roles: Sequence[str], augment: bool, scene: Scene, rng: np.random.Generator | None
) -> NDArray[np.float32]:
    """The root of reflectance, which is spread like the photographs that the encoders know."""
    bands = band_indexes(scene, roles)
    scales, offsets = (each[bands] for each in gains_of(scene))
    if rng and augment:
        gain = np.exp(rng.normal(0, _GAIN_SPREAD) + rng.normal(0, _COLOUR_SPREAD, scales.shape))
        scales = (scales * gain).astype(np.float32)
        offsets = (offsets * gain + rng.normal(0, _GROUND_SPREAD)).astype(np.float32)
    reflectance = scene.pixels[:, :, :][bands] * scales + offsets
    return (np.sqrt(reflectance.clip(0)) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION


def _packed(mask: NDArray[np.bool_]) -> str:
    return np.packbits(mask).tobytes().hex()


def _scored(counts: dict[str, Confusion], masks: dict[str, str]) -> Result:
    pooled = scores(np.array(list(counts.values())))
    return {"scores": {name: asdict(score) for name, score in pooled.items()}, "masks": masks}
