"""A cloud model and its anomaly detector as one network, over one set of input planes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cloudsieve_golden.features import MAX_PLANES, Inputs
from cloudsieve_golden.model import Model, ModelError
from cloudsieve_golden.screening.layers import Layer, Op
from cloudsieve_golden.screening.network import Network


class Joined(NamedTuple):
    """``rebuilt`` is the detector's output tensor, which no layer reads; 0 with no detector."""

    inputs: Inputs
    network: Network
    rebuilt: int = 0


def joined(model: Model) -> Joined:
    """The detector's planes and layers come first.

    Where there is room, the cloud model's planes follow apart, since the firmware skips the planes
    that a convolution gives no weight. Otherwise those that both read are computed once.
    """
    inputs, network, detector = model.declaration.inputs, model.network, model.detector
    if detector is None:
        return Joined(inputs, network)
    first = detector.declaration.inputs
    # The same integers, stated on the detector's scale.
    ratio = 2.0 ** (first.exponent - inputs.exponent)
    wanted = [replace(plane, scale=plane.scale * ratio) for plane in inputs.planes]
    planes = (*first.planes, *dict.fromkeys(x for x in wanted if x not in first.planes))
    on_input = [layer for layer in network.layers if 0 in layer.sources]
    apart = len(first.planes) + len(wanted) <= MAX_PLANES and ratio == 1
    if apart := apart and all(layer.op is Op.CONV for layer in on_input):
        planes = (*first.planes, *wanted)
    if len(planes) > MAX_PLANES:
        raise ModelError(
            f"with its detector it reads {len(planes)} planes, of {MAX_PLANES} at most"
        )
    head, *rest = detector.network.layers
    unread = (0, 0), (0, len(planes) - len(first.planes)), (0, 0), (0, 0)
    layers = [replace(head, weights=np.pad(head.weights, unread)), *rest]
    rebuilt, source = len(layers), 0
    if not apart and (planes, first.exponent) != (inputs.planes, inputs.exponent):
        picks = 2 * np.eye(len(planes), dtype=np.int8)[[planes.index(plane) for plane in wanted]]
        zeros = np.zeros(len(wanted), np.int32)
        pick = Layer("planes", Op.CONV, (0,), len(wanted), format=network.formats[0])
        layers.append(replace(pick, weights=picks[..., None, None], bias=zeros, shifts=zeros + 1))
        source = len(layers)
    before = len(layers)
    for layer in network.layers:
        sources = tuple(before + each if each else source for each in layer.sources)
        skipped = len(first.planes) if apart and layer in on_input else 0
        weights = (
            np.pad(layer.weights, ((0, 0), (skipped, 0), (0, 0), (0, 0)))
            if skipped
            else layer.weights
        )
        layers.append(replace(layer, sources=sources, weights=weights))
    both = Network(len(planes), first.exponent, tuple(layers))
    return Joined(Inputs(planes, first.exponent), both, rebuilt)
