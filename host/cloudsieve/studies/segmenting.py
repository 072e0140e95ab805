"""Training a U-Net on patches, and scoring its masks."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from cloudsieve.jobs import Workplace
from cloudsieve.learning.loop import Batch, best_device, fit
from cloudsieve.learning.metrics import Confusion, confusion
from cloudsieve.scenes import Scene
from cloudsieve.scenes.datasets.entries import Label
from cloudsieve.studies.patches import Patch, random_view
from cloudsieve.studies.segmenters import STRIDE

Floats = NDArray[np.float32]
# A patch's input planes. In training there is a generator, for any augmentation.
Planes = Callable[[Scene, np.random.Generator | None], Floats]


def fit_segmenter(
    network: nn.Module,
    patches: Sequence[Patch],
    planes_of: Planes,
    workplace: Workplace,
    *,
    batch: int,
    crop: int,
    **options: Any,
) -> float:
    """Train on random crops, with `fit`'s ``options``; give the seconds that it took."""

    def crops(rng: np.random.Generator) -> Iterator[list[NDArray[Any]]]:
        for index in rng.integers(len(patches), size=batch):
            scene, labels = patches[index].read()
            yield random_view(crop, rng, planes_of(scene, rng), labels)

    def batches(rng: np.random.Generator, count: int) -> Iterator[Batch]:
        for _ in range(count):
            yield tuple(torch.from_numpy(np.stack(each)) for each in zip(*crops(rng), strict=True))

    started = time.perf_counter()
    options |= {"checkpoint": workplace.checkpoint, "progress": workplace.progress}
    fit(network.to(best_device()), batches, _loss, **options)
    return time.perf_counter() - started


def score_patch(
    network: nn.Module, patch: Patch, planes_of: Planes
) -> tuple[NDArray[np.bool_], Confusion]:
    """The whole patch's mask, and the counts of its own part."""
    scene, labels = patch.read()
    predicted, own = _predict(network, planes_of(scene, None)), labels[patch.own]
    cloud = own == Label.CLOUD
    return predicted, confusion(predicted[patch.own], cloud, ~cloud & (own != Label.UNLABELLED))


def _predict(network: nn.Module, planes: Floats) -> NDArray[np.bool_]:
    _, rows, columns = planes.shape
    padded = np.pad(planes, ((0, 0), (0, -rows % STRIDE), (0, -columns % STRIDE)), "symmetric")
    with torch.inference_mode():
        logits = network(torch.from_numpy(padded)[None].to(best_device()))
    return (logits[0, :rows, :columns] > 0).cpu().numpy()


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    target, weight = (labels == Label.CLOUD).float(), (labels != Label.UNLABELLED).float()
    return binary_cross_entropy_with_logits(logits, target, weight)
