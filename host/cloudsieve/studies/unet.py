"""The U-Net on pixels that the backbone and bit-depth studies train and score."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate

from cloudsieve.jobs import Workplace
from cloudsieve.learning.cameras import Floats
from cloudsieve.learning.cloud.networks import dense
from cloudsieve.learning.loop import Batch, best_device, fit
from cloudsieve.learning.metrics import Confusion, confusion
from cloudsieve.scenes import Scene
from cloudsieve.scenes.datasets.entries import Label
from cloudsieve.studies.patches import Patch, random_view

STRIDE = 32  # Every one of these networks takes sides that are a multiple of it.
# A patch's input planes. In training there is a generator, for any augmentation.
Planes = Callable[[Scene, np.random.Generator | None], Floats]


class UNet(nn.Module):
    """Each stage of ``encoder`` is half the size of the one before; the first is full size or half.

    ``channels`` are those of the stages. ``widths`` are the decoder's, beside all but the last.
    """

    def __init__(
        self, encoder: Sequence[nn.Module], channels: Sequence[int], widths: Sequence[int]
    ) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(encoder)
        below = *widths[1:], channels[-1]
        self.narrow = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(below, widths, strict=True))
        self.decoder = nn.ModuleList(
            _twice(skip + width, width) for skip, width in zip(channels, widths, strict=False)
        )
        self.head = nn.Conv2d(widths[0], 1, 1)
        self.half_precision = False

    def forward(self, planes: Tensor) -> Tensor:
        """The logit of cloud at each pixel."""
        with torch.autocast(planes.device.type, torch.bfloat16, self.half_precision):
            skips = [planes.contiguous(memory_format=torch.channels_last)]
            for stage in self.encoder:
                skips.append(stage(skips[-1]))
            values = skips.pop()
            for narrow, block in zip(self.narrow[::-1], self.decoder[::-1], strict=True):
                values = interpolate(narrow(values), scale_factor=2)
                values = block(torch.cat([values, skips.pop()], dim=1))
            logits = self.head(values).float()
        return interpolate(logits, planes.shape[2:], mode="bilinear")[:, 0]


def plain(bands: int, width: int, halvings: int) -> UNet:
    """Ronneberger's U-Net, with batch norms."""
    channels = [width << level for level in range(halvings + 1)]
    stages = [nn.Sequential(nn.MaxPool2d(2), _twice(*pair)) for pair in pairwise(channels)]
    return UNet([_twice(bands, width), *stages], channels, channels[:-1])


def _twice(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(dense(inputs, outputs), dense(outputs, outputs))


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
