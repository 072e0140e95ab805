"""The integer network: eight-bit tensors, power-of-two scales, and ties rounded to even."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.screening.layers import (
    MOVING,
    WEIGHTED,
    Floats,
    Format,
    Layer,
    Op,
    apply,
    halvings,
    pad_to_stride,
)

MAX_WEIGHT = 127
MIN_SHIFT, MAX_SHIFT = 1, 15
# The firmware keeps sums in the top 24 bits of a word, and onnxruntime keeps them in float32.
SUM_LIMIT = 1 << 23
MAX_ADD_SPREAD = 14  # Between the finest and the coarsest exponent around an addition.
TILE = 512


def requantised(sums: Floats, shifts: NDArray[Any] | int, result: Format) -> Floats:
    """Divide by ``2**shifts`` with ties to even, and saturate, in place. Each step is exact."""
    sums *= np.ldexp(np.float32(1), -shifts)
    return np.rint(sums, out=sums).clip(*result.limits, out=sums)


def largest_sums(layer: Layer, source: Format) -> NDArray[np.int64]:
    """For each channel, a bound on the sum's magnitude, with what requantising adds to it."""
    weights = layer.weights.reshape(layer.channels, -1).astype(np.int64)
    low, high = source.limits
    gains, losses = weights.clip(min=0).sum(axis=1), weights.clip(max=0).sum(axis=1)
    reach = np.maximum(high * gains + low * losses, -low * gains - high * losses)
    return reach + np.abs(layer.bias.astype(np.int64)) + (129 << layer.shifts.astype(np.int64))


def addition_shifts(formats: Sequence[Format], result: Format) -> list[int]:
    """Left shifts for both terms of an addition, then the right shift of their sum."""
    exponents = [each.exponent for each in (*formats, result)]
    finest = min(*exponents, result.exponent - MIN_SHIFT)
    return [exponent - finest for exponent in exponents]


def lookup(layer: Layer, source: Format, integers: NDArray[Any]) -> Floats:
    return layer.format.round(layer.activation(source.real(integers)))


@dataclass(frozen=True, eq=False)
class Network:
    """Layers in running order; the last one gives the output."""

    planes: int
    input_exponent: int
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        if not self.layers or self.halvings[-1]:
            raise ValueError("the network's output must be the size of its input")
        for layer in self.layers:
            _check(layer, [self.formats[source] for source in layer.sources])

    @cached_property
    def formats(self) -> list[Format]:
        return [Format(self.input_exponent, True), *(layer.format for layer in self.layers)]

    @cached_property
    def channels(self) -> list[int]:
        return [self.planes, *(layer.channels for layer in self.layers)]

    @cached_property
    def halvings(self) -> list[int]:
        return halvings(self.layers)

    @cached_property
    def stride(self) -> int:
        return 1 << max(self.halvings)

    def multiply_adds(self) -> list[float]:
        """What each layer costs for one cell of the input."""
        return [
            layer.weights.size
            / 4 ** self.halvings[layer.sources[0] if layer.op is Op.TRANSPOSED else tensor]
            for tensor, layer in enumerate(self.layers, 1)
        ]

    def run(self, planes: NDArray[np.int8], tile: int = TILE) -> NDArray[np.int16]:
        """The output's integers. Overlapping tiles bound the memory, and never show."""
        if planes.ndim != 3 or len(planes) != self.planes:
            raise ValueError(f"the network takes {self.planes} planes, not shape {planes.shape}")
        padded = pad_to_stride(self.layers, planes)
        output = np.empty((self.channels[-1], *padded.shape[1:]), np.int16)
        tile, margin = (-(-size // self.stride) * self.stride for size in (tile, self.reach))
        for y in range(0, output.shape[1], tile):
            for x in range(0, output.shape[2], tile):
                top, left = max(y - margin, 0), max(x - margin, 0)
                whole = self._run(padded[:, top : y + tile + margin, left : x + tile + margin])
                inner = whole[:, y - top :, x - left :]
                output[:, y : y + tile, x : x + tile] = inner[:, :tile, :tile]
        return output[:, : planes.shape[1], : planes.shape[2]]

    @cached_property
    def reach(self) -> int:
        """How many cells an output sees to any side."""
        before, after = [0], [0]
        for tensor, layer in enumerate(self.layers, 1):
            size, stride, pad, border = layer.window
            near, far = max(pad), max(side - 1 - each for side, each in zip(size, pad, strict=True))
            if layer.op is Op.UPSAMPLE:
                near = stride - 1
            elif layer.op is Op.TRANSPOSED:
                near, far = far, near
            elif border == "reflect":
                near = far = max(near, far)
            halved = min(self.halvings[tensor], self.halvings[layer.sources[0]])
            before.append((near << halved) + max(before[source] for source in layer.sources))
            after.append((far << halved) + max(after[source] for source in layer.sources))
        return max(before[-1], after[-1])

    def _run(self, planes: NDArray[np.int8]) -> Floats:
        tensors = {0: planes.astype(np.float32)}
        readers = {source: layer for layer in self.layers for source in layer.sources}
        for tensor, layer in enumerate(self.layers, 1):
            formats = [self.formats[source] for source in layer.sources]
            tensors[tensor] = step(layer, [tensors[source] for source in layer.sources], formats)
            for source in set(layer.sources):
                if readers[source] is layer:
                    del tensors[source]
        return tensors[len(self.layers)]


def step(layer: Layer, inputs: Sequence[Floats], formats: Sequence[Format]) -> Floats:
    """One integer layer. Integers travel as float32, in which matrix products are fastest."""
    if layer.op in MOVING:
        return apply(layer, inputs)
    if layer.op is Op.LOOKUP:
        return lookup(layer, formats[0], inputs[0])
    if layer.op is Op.ADD:
        first, second, down = addition_shifts(formats, layer.format)
        return requantised(inputs[0] * (1 << first) + inputs[1] * (1 << second), down, layer.format)
    return requantised(apply(layer, inputs), layer.shifts[:, None, None], layer.format)


def _check(layer: Layer, formats: Sequence[Format]) -> None:
    if layer.op in MOVING and set(formats) != {layer.format}:
        raise ValueError(f"{layer.name} must keep the scale of its inputs")
    if layer.op is Op.ADD and max(addition_shifts(formats, layer.format)) > MAX_ADD_SPREAD:
        raise ValueError(f"{layer.name} adds tensors whose scales are too far apart")
    if layer.op in WEIGHTED:
        if not MIN_SHIFT <= layer.shifts.min() <= layer.shifts.max() <= MAX_SHIFT:
            raise ValueError(f"{layer.name} needs a shift outside {MIN_SHIFT} to {MAX_SHIFT}")
        if layer.weights.min() < -MAX_WEIGHT or largest_sums(layer, formats[0]).max() >= SUM_LIMIT:
            raise ValueError(f"the sums of {layer.name} could overflow")
