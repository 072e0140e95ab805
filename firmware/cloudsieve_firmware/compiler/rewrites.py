"""Changes to float layers that keep their function and make them cheaper, or simpler to run."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.screening.layers import MOVING, RELU, WEIGHTED, Activation, Layer, Op, Window

LINEAR = Activation()


def dilated(weights: NDArray[Any], dilations: Sequence[int]) -> NDArray[Any]:
    down, across = dilations
    *channels, height, width = weights.shape
    spread = np.zeros((*channels, (height - 1) * down + 1, (width - 1) * across + 1))
    spread[:, :, ::down, ::across] = weights
    return spread


def ungrouped(weights: NDArray[Any], groups: int) -> NDArray[Any]:
    """Grouped weights as dense ones, with zeros between the groups."""
    blocks = weights.reshape(groups, -1, *weights.shape[1:])
    dense = np.einsum("gh,goiyx->gohiyx", np.eye(groups), blocks)
    return dense.reshape(len(weights), -1, *weights.shape[2:])


def simplified(layers: Sequence[Layer]) -> list[Layer]:
    """Drop unread layers and idle clips, and fold scalings and ReLUs into the layers before."""
    readers = Counter({len(layers): 1})
    for tensor in range(len(layers), 0, -1):
        readers.update(layers[tensor - 1].sources if readers[tensor] else ())
    kept: list[Layer] = []
    renamed, shared = {0: 0}, {0}
    for tensor, original in enumerate(layers, 1):
        if not readers[tensor]:
            continue
        layer = replace(original, sources=tuple(renamed[source] for source in original.sources))
        source = layer.sources[0]
        if is_clip(layer) and _within(value_ranges(kept)[source], layer.activation):
            renamed[tensor] = source
        elif source not in shared and (fused := _fused(kept[source - 1], layer)):
            kept[source - 1], renamed[tensor] = fused, source
        else:
            kept.append(layer)
            renamed[tensor] = len(kept)
        if readers[tensor] > 1:
            shared.add(renamed[tensor])
    return kept


def is_clip(layer: Layer) -> bool:
    return layer.op is Op.LOOKUP and (layer.activation.slope, layer.activation.curve) == (1, "")


def value_ranges(layers: Sequence[Layer]) -> list[tuple[float, float]]:
    """Bounds on each tensor. One that is never negative can be unsigned, with twice the steps."""
    found = [(-math.inf, math.inf)]
    for layer in layers:
        low = min(found[source][0] for source in layer.sources)
        high = max(found[source][1] for source in layer.sources)
        if layer.op not in MOVING and not is_clip(layer):
            keeps_sign = low >= 0 and not layer.activation.curve
            if layer.op in WEIGHTED:
                keeps_sign = keeps_sign and bool(min(layer.weights.min(), layer.bias.min()) >= 0)
            low, high = 0 if keeps_sign else -math.inf, math.inf
        if layer.op is Op.MAX_POOL and layer.window.border == "constant":
            low, high = min(low, 0), max(high, 0)
        low, high = np.clip([low, high], layer.activation.low, layer.activation.high)
        found.append((low, high))
    return found


def _within(values: tuple[float, float], clip: Activation) -> bool:
    return clip.low <= values[0] and values[1] <= clip.high


def _fused(first: Layer, second: Layer) -> Layer | None:
    if first.activation != LINEAR:
        return None
    if second.activation == RELU and first.op in (*WEIGHTED, Op.ADD):
        return replace(first, activation=RELU)
    if first.op not in WEIGHTED or second.window != Window():
        return None
    if second.op is Op.DEPTHWISE:
        gain = second.weights.ravel()
        weights, bias = first.weights * second.weights, first.bias * gain + second.bias
        return replace(first, weights=weights, bias=bias)
    if second.op is Op.CONV and first.op is not Op.DEPTHWISE and second.channels <= first.channels:
        mix = second.weights[:, :, 0, 0]
        weights, bias = np.tensordot(mix, first.weights, 1), mix @ first.bias + second.bias
        return replace(first, channels=second.channels, weights=weights, bias=bias)
    return None
