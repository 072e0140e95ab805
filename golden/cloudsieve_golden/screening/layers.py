"""The kinds of layer that fly, and their arithmetic before any rounding.

Tensors are (channels, rows, columns). Tensor 0 is the input, and layer i gives tensor i + 1.
Every layer keeps the grid's size, or divides or multiplies it by its stride.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Border = Literal["constant", "edge", "reflect"]  # The names of both numpy and ONNX.
MAX_WINDOW = 7
STRIDES = (1, 2, 4)


class Op(IntEnum):
    CONV = 0
    DEPTHWISE = 1
    TRANSPOSED = 2
    MAX_POOL = 3
    UPSAMPLE = 4
    CONCAT = 5
    ADD = 6
    LOOKUP = 7


WEIGHTED = (Op.CONV, Op.DEPTHWISE, Op.TRANSPOSED)
ENLARGING = (Op.TRANSPOSED, Op.UPSAMPLE)
MOVING = (Op.MAX_POOL, Op.UPSAMPLE, Op.CONCAT)  # These only move values, so they keep the format.


class Window(NamedTuple):
    """``pad`` is the rows above and the columns to the left; the other two sides follow."""

    size: tuple[int, int] = (1, 1)
    stride: int = 1
    pad: tuple[int, int] = (0, 0)
    border: Border = "constant"

    @property
    def far_pad(self) -> tuple[int, int]:
        """The padding below and to the right; negative where the last values go unread."""
        return self.size[0] - self.stride - self.pad[0], self.size[1] - self.stride - self.pad[1]


def _logit(probabilities: Floats) -> Floats:
    inside = np.clip(probabilities, 0.0004, 0.9996)  # Within a logit of 8.
    return np.log(inside / (1 - inside))


CURVES: dict[str, Callable[[Floats], Floats]] = {
    "hard_swish": lambda values: values * np.clip(values + 3, 0, 6) / 6,
    "softplus": lambda values: np.logaddexp(values, 0),
    "logit": _logit,
}


class Activation(NamedTuple):
    """One of `CURVES`; or else negative values are multiplied by ``slope``, and all are clipped."""

    slope: float = 1.0
    low: float = -math.inf
    high: float = math.inf
    curve: str = ""

    def __call__(self, values: Floats) -> Floats:
        if self.curve:
            return CURVES[self.curve](values)
        leaked = np.where(values < 0, values * np.float32(self.slope), values)
        return np.clip(leaked, self.low, self.high)


RELU = Activation(low=0.0)


class Format(NamedTuple):
    """Eight-bit integers that stand for multiples of ``2**exponent``."""

    exponent: int
    signed: bool

    @property
    def limits(self) -> tuple[int, int]:
        return (-128, 127) if self.signed else (0, 255)

    def round(self, values: Floats) -> Floats:
        """The integers nearest to real values, with ties to even."""
        return np.clip(np.rint(values * np.float32(2.0**-self.exponent)), *self.limits)

    def real(self, integers: NDArray[Any]) -> Floats:
        return integers.astype(np.float32) * np.float32(2.0**self.exponent)


def _nothing() -> NDArray[Any]:
    return np.zeros(0, np.int32)


@dataclass(frozen=True, eq=False)
class Layer:
    """``weights`` are (outputs, inputs, height, width), with one input if depthwise.

    In an integer network, ``weights`` and ``bias`` are integers, and each channel's sum is
    shifted right by its entry of ``shifts`` to give ``format``.
    """

    name: str
    op: Op
    sources: tuple[int, ...]
    channels: int
    window: Window = field(default_factory=Window)
    weights: NDArray[Any] = field(default_factory=_nothing)
    bias: NDArray[Any] = field(default_factory=_nothing)
    activation: Activation = field(default_factory=Activation)
    shifts: NDArray[Any] = field(default_factory=_nothing)
    format: Format = field(default_factory=lambda: Format(0, True))


def halvings(layers: Sequence[Layer]) -> list[int]:
    """How many times each tensor's grid has been halved. Raises if the sizes do not agree."""
    found = [0]
    for layer in layers:
        given = {found[source] for source in layer.sources}
        if len(given) != 1:
            raise ValueError(f"{layer.name} joins tensors of different sizes")
        change = layer.window.stride.bit_length() - 1
        found.append(given.pop() + (-change if layer.op in ENLARGING else change))
        if found[-1] < 0:
            raise ValueError(f"{layer.name} makes a grid finer than the input's")
    return found


def pad_to_stride(layers: Sequence[Layer], planes: NDArray[Any]) -> NDArray[Any]:
    """Repeat the last row and column until every layer's stride divides the grid."""
    stride = 1 << max(halvings(layers))
    _, rows, columns = planes.shape
    return np.pad(planes, ((0, 0), (0, -rows % stride), (0, -columns % stride)), "edge")


def apply(layer: Layer, inputs: Sequence[Floats]) -> Floats:
    """A layer's unrounded result, which is exact for integers whose sums stay below 2^24."""
    first, stride = inputs[0], layer.window.stride
    match layer.op:
        case Op.CONV | Op.DEPTHWISE | Op.TRANSPOSED:
            sums = _spread(layer, first) if layer.op is Op.TRANSPOSED else _gather(layer, first)
            sums += layer.bias.astype(np.float32)[:, None, None]
            return sums
        case Op.MAX_POOL:
            return functools.reduce(np.maximum, _taps(layer.window, first))
        case Op.UPSAMPLE:
            return first.repeat(stride, axis=1).repeat(stride, axis=2)
        case Op.CONCAT:
            return np.concatenate(inputs)
        case Op.ADD:
            return first + inputs[1]
        case Op.LOOKUP:
            return layer.activation(first)


def _taps(window: Window, values: Floats) -> list[Floats]:
    """What each position of the window sees, in raster order."""
    _, rows, columns = values.shape
    sides = [(near, max(far, 0)) for near, far in zip(window.pad, window.far_pad, strict=True)]
    (top, bottom), (left, right) = sides
    if not top + bottom + left + right:
        padded = values
    elif window.border == "constant":  # np.pad takes longer than a small layer does.
        padded = np.zeros((len(values), top + rows + bottom, left + columns + right), np.float32)
        padded[:, top : top + rows, left : left + columns] = values
    else:
        padded = np.pad(values, [(0, 0), *sides], window.border)
    return [
        padded[:, y : y + rows : window.stride, x : x + columns : window.stride]
        for y in range(window.size[0])
        for x in range(window.size[1])
    ]


def _gather(layer: Layer, values: Floats) -> Floats:
    taps = _taps(layer.window, values)
    weights = layer.weights.astype(np.float32).reshape(layer.channels, -1)
    if layer.op is Op.DEPTHWISE:
        products = (tap * weights[:, index, None, None] for index, tap in enumerate(taps))
        return functools.reduce(np.add, products)
    patches = np.stack(taps, axis=1) if len(taps) > 1 else taps[0]
    return (weights @ patches.reshape(weights.shape[1], -1)).reshape(
        layer.channels, *taps[0].shape[1:]
    )


def _spread(layer: Layer, values: Floats) -> Floats:
    (height, width), stride, (top, left), _ = layer.window
    rows, columns = (stride * side for side in values.shape[1:])
    sums = np.zeros((layer.channels, rows + height, columns + width), np.float32)
    for y, x in np.ndindex(height, width):
        products = np.tensordot(layer.weights[:, :, y, x].astype(np.float32), values, 1)
        sums[:, y : y + rows : stride, x : x + columns : stride] += products
    return sums[:, top : top + rows, left : left + columns]
