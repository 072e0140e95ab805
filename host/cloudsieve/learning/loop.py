"""A seeded, resumable training loop that knows nothing about clouds."""

import io
import math
import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import AdamW, Muon, Optimizer

from cloudsieve.errors import BadInput
from cloudsieve.files import replacing

ROUND = 200  # Steps between checkpoints.
_WARM_UP, _FREE_NORMS = 0.1, 0.7  # Shares of the steps.
_PRETRAINED_RATE = 0.03
_NORM_BATCHES = 48

Batch = tuple[Tensor, ...]  # The network's input first.
Batches = Callable[[np.random.Generator, int], Iterator[Batch]]


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def cosine(done: float) -> float:
    """The share of the full rate, when this share of the steps is done."""
    if done < _WARM_UP:
        return done / _WARM_UP
    return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2


def fit(
    network: nn.Module,
    batches: Batches,
    loss: Callable[..., Tensor],
    *,
    steps: int,
    rate: float,
    seed: int,
    schedule: Callable[[float], float] = cosine,
    weight_decay: float = 0.05,
    pretrained: Iterable[nn.Parameter] = (),
    orthogonal: Iterable[nn.Parameter] = (),
    fixed_norms: bool = False,
    checkpoint: Path | None = None,
    progress: Callable[[float], None] | None = None,
) -> list[float]:
    """Train ``network`` in place and give each step's loss.

    ``batches(rng, count)`` yields that many batches, and ``loss`` takes the network's output and
    the rest of a batch. Each round has a generator of its own, so a run that resumes from
    ``checkpoint`` ends with the very weights of one that was never stopped. The ``pretrained``
    parameters learn more slowly than the rest. The ``orthogonal`` ones take Muon's steps, and the
    others AdamW's. ``fixed_norms`` keeps the batch norms' statistics.
    """
    slow, device = dict.fromkeys(pretrained), next(network.parameters()).device
    matrices = {kernel: _matrix(kernel.detach()) for kernel in orthogonal}
    usual = [each for each in network.parameters() if each not in slow and each not in matrices]
    groups = {"params": usual, "share": 1}, {"params": list(slow), "share": _PRETRAINED_RATE}
    optimisers: list[Optimizer] = [
        AdamW(groups, betas=(0.9, 0.99), weight_decay=weight_decay, fused=True)
    ]
    if matrices:
        group = {"params": list(matrices.values()), "share": 1}
        optimisers.append(
            Muon([group], weight_decay=weight_decay, momentum=0.9, adjust_lr_fn="match_rms_adamw")
        )
    losses = _resume(checkpoint, network, optimisers) if checkpoint and checkpoint.exists() else []
    # A network learns to lean on each batch's own statistics, which it will not have in flight.
    # So its last steps are taken with the batch norms fixed.
    fixed_from = 0 if fixed_norms else int(steps * _FREE_NORMS)
    for start, stop in pairwise(sorted({*range(0, steps, ROUND), fixed_from, steps})):
        if start < len(losses):
            continue
        if start == fixed_from and not fixed_norms:
            sample = batches(np.random.default_rng([seed, steps]), min(ROUND, steps))
            torch.optim.swa_utils.update_bn(islice(sample, _NORM_BATCHES), network, device)
        network.train(start < fixed_from)
        for batch in batches(np.random.default_rng([seed, start]), stop - start):
            planes, *rest = (tensor.to(device) for tensor in batch)
            network.zero_grad()
            error = loss(network(planes), *rest)
            error.backward()
            for kernel, matrix in matrices.items():
                matrix.grad = _matrix(cast(Tensor, kernel.grad))
            for optimiser in optimisers:
                for each in optimiser.param_groups:
                    each["lr"] = each["share"] * rate * schedule((len(losses) + 0.5) / steps)
                optimiser.step()
            losses.append(error.item())
            if progress:
                progress(len(losses) / steps)
        if checkpoint:
            state = io.BytesIO()  # Given a path, torch hides a full disk in a RuntimeError.
            moments = [optimiser.state_dict() for optimiser in optimisers]
            torch.save((network.state_dict(), *moments, losses), state)
            with replacing(checkpoint) as draft:
                draft.write_bytes(state.getvalue())
    network.eval()
    return losses


def _matrix(kernel: Tensor) -> Tensor:
    """A view of a channels-last kernel, with a row for each filter; Muon takes only matrices."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def _resume(checkpoint: Path, network: nn.Module, optimisers: list[Optimizer]) -> list[float]:
    try:
        weights, *moments, losses = torch.load(checkpoint, "cpu", weights_only=True)
        network.load_state_dict(weights)
        for optimiser, state in zip(optimisers, moments, strict=True):
            optimiser.load_state_dict(state)
    except (RuntimeError, ValueError, EOFError, OSError, pickle.UnpicklingError):
        raise BadInput(f"{checkpoint} is damaged, or of another network; delete it") from None
    return list(losses)
