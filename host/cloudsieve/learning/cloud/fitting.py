"""One cloud network, from prepared scenes to its float and int8 files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cloudsieve.learning.cloud import networks
from cloudsieve.learning.cloud.augment import draw_crops
from cloudsieve.learning.cloud.recipe import Recipe
from cloudsieve.learning.cloud.views import CROP, Prepared
from cloudsieve.learning.loop import Batch, fit
from cloudsieve_firmware.compiler import quantise
from cloudsieve_golden.features import Inputs
from cloudsieve_golden.model import Declaration, Model, load_model
from cloudsieve_golden.screening.network import Network

_SHOWINGS = 4  # Making a crop costs about as much as training on it once.
_FLIPS = (), (1,), (2,), (1, 2)
# Some batches are cut smaller, so that the network also learns grids that are mostly border.
_SIDES = (CROP, 16, CROP, 16, CROP, 16, CROP, 8)
_LABEL_CONTRAST = 3  # A cell that is two thirds cloud is taught as wholly cloud.
_CALIBRATION_CROPS = 96
_WEIGHT_DECAY = 0.1
_FINE_TUNING_RATE = 0.15  # As a share of the recipe's.
# Fine-tuned weights end halfway back to the parent's, or they forget what a few frames lack.
_INHERITED_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Fitted:
    floats: onnx.ModelProto
    integers: onnx.ModelProto
    losses: list[float]

    @property
    def model(self) -> Model:
        return load_model(self.integers.SerializeToString())


def fit_cloud_network(
    scenes: Sequence[Prepared],
    recipe: Recipe,
    declaration: Declaration,
    checkpoint: Path | None = None,
    progress: Callable[[float], None] | None = None,
    parent: Network | None = None,
) -> Fitted:
    """``parent`` is the network to fine-tune, which must be of the recipe's kind."""
    inputs = declaration.inputs
    network = networks.build(recipe.network, len(inputs.planes), recipe.seed)
    if parent:
        networks.load_integers(network, parent)
    start = [each.detach().clone() for each in network.parameters()]
    losses = fit(
        network,
        partial(_batches, scenes, inputs, recipe.batch),
        cloud_loss,
        steps=recipe.steps,
        rate=recipe.rate * (_FINE_TUNING_RATE if parent else 1),
        weight_decay=_WEIGHT_DECAY,
        orthogonal=networks.hidden_kernels(network),
        fixed_norms=parent is not None,
        seed=recipe.seed,
        checkpoint=checkpoint,
        progress=progress,
    )
    if parent:
        for learnt, inherited in zip(network.parameters(), start, strict=True):
            learnt.detach().lerp_(inherited, _INHERITED_SHARE)
    floats = networks.to_onnx(network, len(inputs.planes))
    crops, _, _ = draw_crops(scenes, inputs, _CALIBRATION_CROPS, np.random.default_rng(recipe.seed))
    return Fitted(floats, quantise(floats, declaration, list(crops.transpose(0, 3, 1, 2))), losses)


def _batches(
    scenes: Sequence[Prepared], inputs: Inputs, size: int, rng: np.random.Generator, count: int
) -> Iterator[Batch]:
    distinct = -(-count // _SHOWINGS) * size
    planes, cloud, labelled = map(torch.from_numpy, draw_crops(scenes, inputs, distinct, rng))
    target = ((cloud - 0.5) * _LABEL_CONTRAST + 0.5).clamp(0, 1)
    order = np.concatenate([rng.permutation(distinct) for _ in range(_SHOWINGS)]).reshape(-1, size)
    for chosen, side in islice(zip(torch.from_numpy(order), cycle(_SIDES)), count):
        flip = _FLIPS[rng.integers(len(_FLIPS))]
        values, *rest = (
            _tiles(each[chosen].flip(flip), side) for each in (planes, target, labelled)
        )
        yield (values * 2.0**inputs.exponent).permute(0, 3, 1, 2), *rest


def _tiles(crops: Tensor, side: int) -> Tensor:
    """Cut (crops, rows, columns, ...) into more crops, of ``side`` cells."""
    across = crops.unflatten(2, (-1, side)).unflatten(1, (-1, side))
    return across.transpose(2, 3).flatten(0, 2).contiguous()


def cloud_loss(output: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(networks.cloud_logit(output), target, weight)
