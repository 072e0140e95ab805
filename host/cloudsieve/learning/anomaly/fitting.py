"""A denoising autoencoder of single cells, from frames to its integer network."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import nn

from cloudsieve.learning.anomaly.frames import ORDINARY, VEILS, Frame
from cloudsieve.learning.cloud.networks import pointwise, seeded, to_onnx
from cloudsieve.learning.loop import Batch, fit
from cloudsieve_firmware.compiler import rewrites
from cloudsieve_firmware.compiler.importer import import_graph
from cloudsieve_firmware.compiler.quantiser import quantise_layers
from cloudsieve_golden.features import Inputs
from cloudsieve_golden.layers import Format
from cloudsieve_golden.network import Network

_WIDE, _NARROW = 20, 8
_FRAMES, _CELLS, _RATE = 96, 48, 0.01
# Other cameras: spreads of the planes' offsets, for each kind of plane.
_SPREADS = {"log": 0.12, "ratio": 0.08, "texture": 0.15}
# Smooth desert looks like dust. So the network may undo only so many steps of a veil, which keeps
# any desert's score below that of a sensor defect.
_MOST_FOR_DUST = 12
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
    batches = partial(_batches, frames, inputs)
    fit(network, batches, nn.L1Loss(), steps=steps, rate=_RATE, seed=seed, progress=progress)
    layers = rewrites.simplified(import_graph(to_onnx(network, planes)).layers)
    some = frames[:: -(-len(frames) // _CALIBRATION_FRAMES)]
    calibration = [grid for frame in some for grid in frame.planes.values()]
    return quantise_layers(layers, inputs.exponent, calibration, Format(inputs.exponent, True))


def _rebuilt(inputs: Inputs) -> int:
    """The planes up to each band's finest texture; the coarse ones after that only add noise."""
    return max(count for count, plane in enumerate(inputs.planes, 1) if plane.level <= 1)


def _autoencoder(inputs: Inputs) -> nn.Module:
    encoder = pointwise(len(inputs.planes), _WIDE), pointwise(_WIDE, _NARROW)
    return nn.Sequential(*encoder, nn.Conv2d(_NARROW, _rebuilt(inputs), 1))


def _batches(
    frames: Sequence[Frame], inputs: Inputs, rng: np.random.Generator, count: int
) -> Iterator[Batch]:
    """Some cells of each frame, as (2 * frames, planes, 1, cells): ordinary, then spoiled.

    The target of both is the ordinary cell, so whatever is strange ends up in the error.
    """
    spreads = np.array([_SPREADS.get(plane.kind, 0) for plane in inputs.planes], np.float32)
    places = [np.flatnonzero(frame.has_data) for frame in frames]
    defects = [name for name in frames[0].planes if name != ORDINARY]
    limits = np.array([_MOST_FOR_DUST if name in VEILS else np.inf for name in defects], np.float32)
    for _ in range(count):
        cells = np.empty((2, _FRAMES, len(spreads), _CELLS), np.float32)
        draws = rng.integers(len(frames), size=_FRAMES), rng.integers(len(defects), size=_FRAMES)
        picks = rng.random((_FRAMES, _CELLS))
        for at, (index, defect) in enumerate(zip(*draws, strict=True)):
            chosen = places[index][(picks[at] * places[index].size).astype(int)]
            for half, name in enumerate((ORDINARY, defects[defect])):
                cells[half, at] = frames[index].planes[name].reshape(len(spreads), -1)[:, chosen]
        limit = limits[draws[1], None, None]
        targets = cells + (cells[0] - cells).clip(-limit, limit)
        offsets = (rng.standard_normal((_FRAMES, len(spreads)), np.float32) * spreads)[..., None]
        given, wanted = (
            torch.from_numpy(each * 2.0**inputs.exponent + offsets).flatten(0, 1)[:, :, None]
            for each in (cells, targets)
        )
        yield given, wanted[:, : _rebuilt(inputs)]
