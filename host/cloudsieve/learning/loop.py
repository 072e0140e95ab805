"""A seeded, resumable training loop that knows nothing about clouds."""

import io
import math
import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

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
    fixed_norms: bool = False,
    checkpoint: Path | None = None,
    progress: Callable[[float], None] | None = None,
) -> list[float]:
    """Train ``network`` in place and give each step's loss.

    ``batches(rng, count)`` yields that many batches, and ``loss`` takes the network's output and
    the rest of a batch. Each round has a generator of its own, so a run that resumes from
    ``checkpoint`` ends with the very weights of one that was never stopped. The ``pretrained``
    parameters learn more slowly than the rest. ``fixed_norms`` keeps the batch norms' statistics.
    """
    slow, device = dict.fromkeys(pretrained), next(network.parameters()).device
    groups = [each for each in network.parameters() if each not in slow], list(slow)
    optimiser = torch.optim.AdamW(
        [{"params": group} for group in groups if group],
        betas=(0.9, 0.99),
        weight_decay=weight_decay,
        fused=True,
    )
    losses = _resume(checkpoint, network, optimiser) if checkpoint and checkpoint.exists() else []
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
            for group, share in zip(optimiser.param_groups, (1, _PRETRAINED_RATE), strict=False):
                group["lr"] = share * rate * schedule((len(losses) + 0.5) / steps)
            optimiser.zero_grad()
            error = loss(network(planes), *rest)
            error.backward()
            optimiser.step()
            losses.append(error.item())
            if progress:
                progress(len(losses) / steps)
        if checkpoint:
            state = io.BytesIO()  # Given a path, torch hides a full disk in a RuntimeError.
            torch.save((network.state_dict(), optimiser.state_dict(), losses), state)
            with replacing(checkpoint) as draft:
                draft.write_bytes(state.getvalue())
    network.eval()
    return losses


def _resume(checkpoint: Path, network: nn.Module, optimiser: torch.optim.Optimizer) -> list[float]:
    try:
        weights, moments, losses = torch.load(checkpoint, "cpu", weights_only=True)
        network.load_state_dict(weights)
        optimiser.load_state_dict(moments)
    except (RuntimeError, ValueError, EOFError, OSError, pickle.UnpicklingError):
        raise BadInput(f"{checkpoint} is damaged, or of another network; delete it") from None
    return list(losses)
