"""A network with no meaning, whose output shows each of the firmware's kernels at work."""

from functools import cache
from typing import Any

import numpy as np

from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.coding.parameters import MIN_LEVELS
from cloudsieve_golden.features import Inputs, Plane
from cloudsieve_golden.model import Declaration, Model
from cloudsieve_golden.screening.layers import WEIGHTED, Activation, Format, Layer, Op, Window
from cloudsieve_golden.screening.network import Network

_INPUTS = Inputs(
    (
        Plane("reflectance", "red", centre=0.5, scale=9),
        Plane("log", "green", floor=1 / 8, centre=-1.2, scale=2.5),
        Plane("ratio", "blue", other="nir", scale=1.5),
        Plane("texture", "blue", level=1, centre=-4.5, scale=1.2),
        Plane("texture", "nir", level=2, centre=-2, scale=2),
    )
)
_SIGNED = Format(_INPUTS.exponent, True)


@cache
def every_layer_model(wavelet: Wavelet) -> Model:
    """Short branches are joined side by side, so that no later layer can hide an error."""
    rng, layers, channels = np.random.default_rng(0), list[Layer](), [len(_INPUTS.planes)]

    def add(name: str, op: Op, *sources: int, width: int = 0, **fields: Any) -> int:
        width, window = width or channels[sources[0]], fields.get("window", Window())
        if op in WEIGHTED:
            shape = width, 1 if op is Op.DEPTHWISE else channels[sources[0]], *window.size
            # Small weights mean short shifts, under which ties in rounding are common.
            fields["weights"] = (rng.integers(2, 9, shape) * rng.choice([-1, 1], shape)).astype(
                np.int8
            )
            fields["bias"] = rng.integers(-99, 99, width, np.int32)
            fields["shifts"] = np.full(width, round(np.log2(5 * np.sqrt(np.prod(shape[1:])))))
        fields.setdefault("format", _SIGNED)
        layers.append(Layer(name, op, sources, width, **fields))
        channels.append(width)
        return len(layers)

    logit = add("logit", Op.CONV, 0, width=1)
    dense = add("dense 3x3", Op.CONV, 0, width=4, window=Window((3, 3), 1, (1, 1)))
    small = add("dense 2x2", Op.CONV, 0, width=4, window=Window((2, 2), 1, (1, 0), "edge"))
    mixed = add("pointwise", Op.CONV, 0, width=4, format=_SIGNED._replace(signed=False))
    halved = add("dense stride 2", Op.CONV, 0, width=3, window=Window((3, 3), 2, (1, 1)))
    thinned = add("depthwise stride 2", Op.DEPTHWISE, dense, window=Window((2, 2), 2))
    quartered = add("dense stride 4", Op.CONV, 0, width=4, window=Window((4, 4), 4))
    branches = [
        logit,
        add("upsample 2", Op.UPSAMPLE, halved, window=Window(stride=2)),
        add("upsample 4", Op.UPSAMPLE, quartered, window=Window(stride=4)),
        add("depthwise 3x3", Op.DEPTHWISE, mixed, window=Window((3, 3), 1, (1, 1), "reflect")),
        add("transposed", Op.TRANSPOSED, thinned, width=3, window=Window((3, 3), 2, (1, 1))),
        add("leaky", Op.LOOKUP, small, activation=Activation(slope=0.25)),
        add("depthwise 2x2", Op.DEPTHWISE, small, window=Window((2, 2))),
        add("max pool", Op.MAX_POOL, dense, window=Window((3, 3), 1, (1, 1), "edge")),
        add("add", Op.ADD, dense, small),
    ]
    add("join", Op.CONCAT, *branches, width=sum(channels[branch] for branch in branches))
    network = Network(channels[0], _INPUTS.exponent, tuple(layers))
    declaration = Declaration(_INPUTS, wavelet, MIN_LEVELS, blank_threshold=0.8, name="every layer")
    return Model(declaration, network, b"AllKinds")
