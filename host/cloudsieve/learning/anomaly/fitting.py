"""A denoising autoencoder of single cells, from frames to its integer network."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from cloudsieve.learning.anomaly.frames import ORDINARY, VEILS, Frame
from cloudsieve.learning.cloud.networks import pointwise, seeded, to_onnx
from cloudsieve.learning.loop import Batch, fit
from cloudsieve_firmware.compiler import rewrites
from cloudsieve_firmware.compiler.importer import import_graph
from cloudsieve_firmware.compiler.quantiser import quantise_layers
from cloudsieve_golden.features import Inputs
from cloudsieve_golden.screening.layers import Format
from cloudsieve_golden.screening.network import Network

_WIDE, _NARROW = 20, 8
_REBUILT_TEXTURES = 3
_FRAMES, _CELLS, _RATE = 96, 48, 0.01
# Other cameras: spreads of the planes' offsets, for each kind of plane.
_SPREADS = {"log": 0.12, "ratio": 0.08, "texture": 0.15, "speckle": 0.15}
# Smooth desert looks like dust. So the network may undo only so many steps of a veil, which keeps
# any desert's score below that of a sensor defect.
_MAX_FOR_DUST = 12
_CALIBRATION_FRAMES = 64


def fit_detector(
    frames: Sequence[Frame],
    inputs: Inputs,
    steps: int,
    seed: int,
    progress: Callable[[float], None] | None = None,
) -> Network:
    planes = len(inputs.planes)
    network = seeded(partial(_autoencoder, inputs), seed)
    batches = partial(_batches, _cells(frames), inputs)
    fit(network, batches, nn.L1Loss(), steps=steps, rate=_RATE, seed=seed, progress=progress)
    layers = rewrites.simplified(import_graph(to_onnx(network, planes)).layers)
    some = frames[:: -(-len(frames) // _CALIBRATION_FRAMES)]
    calibration = [grid for frame in some for grid in frame.planes.values()]
    return quantise_layers(layers, inputs.exponent, calibration, Format(inputs.exponent, True))


def _rebuilt(inputs: Inputs) -> int:
    """How many planes it gives back. The last ones are only context, and would add noise."""
    return min(len(inputs.planes), 2 * len(inputs.bands) + _REBUILT_TEXTURES)


def _autoencoder(inputs: Inputs) -> nn.Module:
    encoder = pointwise(len(inputs.planes), _WIDE), pointwise(_WIDE, _NARROW)
    return nn.Sequential(*encoder, nn.Conv2d(_NARROW, _rebuilt(inputs), 1))


class _Cells(NamedTuple):
    values: NDArray[np.int8]  # (kinds, cells with data, planes): ordinary, then each defect.
    counts: NDArray[np.intp]  # How many of the cells belong to each frame, in order.
    defects: list[str]


def _cells(frames: Sequence[Frame]) -> _Cells:
    defects = [name for name in frames[0].planes if name != ORDINARY]
    values = [
        np.concatenate([frame.planes[name][:, frame.has_data].T for frame in frames])
        for name in (ORDINARY, *defects)
    ]
    return _Cells(np.stack(values), np.array([frame.has_data.sum() for frame in frames]), defects)


def _batches(pool: _Cells, inputs: Inputs, rng: np.random.Generator, count: int) -> Iterator[Batch]:
    """Some cells of each frame, as (2 * frames, planes, 1, cells): ordinary, then spoiled.

    The target of both is the ordinary cell, so whatever is strange ends up in the error.
    """
    spreads = np.array([_SPREADS.get(plane.kind, 0) for plane in inputs.planes], np.float32)
    starts = pool.counts.cumsum() - pool.counts
    limits = np.array([_MAX_FOR_DUST if x in VEILS else np.inf for x in pool.defects], np.float32)
    for _ in range(count):
        frame, defect = (rng.integers(len(x), size=(_FRAMES, 1)) for x in (starts, limits))
        chosen = starts[frame] + rng.integers(pool.counts[frame], size=(_FRAMES, _CELLS))
        pair = pool.values[0, chosen], pool.values[1 + defect, chosen]
        cells = np.stack(pair, dtype=np.float32).swapaxes(2, 3)
        limit = limits[defect, None]
        targets = cells + (cells[0] - cells).clip(-limit, limit)
        offsets = (rng.standard_normal((_FRAMES, len(spreads)), np.float32) * spreads)[..., None]
        given, wanted = (
            torch.from_numpy(each * 2.0**inputs.exponent + offsets).flatten(0, 1)[:, :, None]
            for each in (cells, targets)
        )
        yield given, wanted[:, : _rebuilt(inputs)]
