"""Each supported ONNX operator, read as float layers."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray

from cloudsieve_firmware.compiler import arrangement, rewrites
from cloudsieve_firmware.compiler.arrangement import CHANNELS_FIRST, Order, Positions
from cloudsieve_golden.screening.layers import (
    MAX_WINDOW,
    RELU,
    STRIDES,
    Activation,
    Border,
    Layer,
    Op,
    Window,
    apply,
    halvings,
)
from cloudsieve_golden.screening.qdq import attributes

HEADS = ("Sigmoid", "Softmax", "LogSoftmax", "ArgMax")
_HARD_SWISH = Activation(curve="hard_swish")


class Refused(Exception):
    """Why a node cannot be used; the importer adds its name."""


class Value(NamedTuple):
    """A tensor, with any padding that awaits the next window.

    ``moved`` has its values' positions after moves that have not yet been recognised as an order.
    """

    tensor: int
    pads: tuple[int, ...] = (0, 0, 0, 0)  # top, left, bottom, right
    border: Border = "constant"
    order: Order = CHANNELS_FIRST
    moved: Positions | None = None


class OperatorReader:
    """Gathers ``layers``. ``name`` is the current node's, and ``order`` is its inputs'."""

    def __init__(self, file: onnx.ModelProto, planes: int, sides: list[int]) -> None:
        self.opsets = {entry.domain: entry.version for entry in file.opset_import}
        self.constants = {
            each.name: onnx.numpy_helper.to_array(each) for each in file.graph.initializer
        }
        self.sides, self.channels = sides, [planes]
        self.values: dict[str, Value] = {}
        self.steps: dict[int, float] = {}
        self.layers: list[Layer] = []
        self.head, self.name, self.order = "", "", CHANNELS_FIRST

    def _positions(self, name: str) -> Positions:
        value = self.values[name]
        if value.moved is not None:
            return value.moved
        return arrangement.positions(self._shape(value.tensor), value.order)

    def _shape(self, tensor: int) -> list[int]:
        halved = halvings(self.layers)[tensor]
        return [1, self.channels[tensor], *(-(-side >> halved) for side in self.sides)]

    def _constant(self, node: onnx.NodeProto, index: int, default: Any = None) -> NDArray[Any]:
        name = node.input[index] if index < len(node.input) else ""
        if name in self.constants:
            return self.constants[name]
        if name or default is None:
            raise Refused(f"its input {index} must be a constant")
        return np.asarray(default)

    def _value(self, name: str) -> Value:
        if name not in self.values:
            raise Refused(f"its input {name!r} must be computed from the scene")
        value = self.values[name]
        if value.moved is not None:
            found = arrangement.recognise(value.moved, self._shape(value.tensor))
            if not found:
                raise Refused("its input was reshaped into something other than the grid")
            if found.enlargement > 1:
                window = Window(stride=found.enlargement)
                value = self._emit(Op.UPSAMPLE, (value.tensor,), window=window)
            self.values[name] = Value(value.tensor, order=found.order)
        return self.values[name]

    def _tensor(self, name: str) -> int:
        if any(self._value(name).pads):
            raise Refused("a Pad must lead straight into a convolution or a pooling")
        return self.values[name].tensor

    def _emit(self, op: Op, sources: tuple[int, ...], **fields: Any) -> Value:
        channels = self.channels[sources[0]]
        if op is Op.CONCAT:
            channels = sum(self.channels[source] for source in sources)
        if "weights" in fields:
            channels = len(fields["weights"])
            fields.setdefault("bias", np.zeros(channels))
            if not all(np.isfinite(fields[name]).all() for name in ("weights", "bias")):
                raise Refused("its weights are not all finite")
        self.layers.append(Layer(self.name, op, sources, channels, **fields))
        self.channels.append(channels)
        halvings(self.layers)
        return Value(len(self.layers))

    def _window(self, node: onnx.NodeProto, size: tuple[int, int], border: Border) -> Window:
        """The window of a node whose own padding has the given border."""
        given, value = attributes(node), self._value(node.input[0])
        stride, own = _stride(given, size), given.get("pads", [0] * 4)
        if given.get("auto_pad", "").startswith("SAME"):
            totals = [max(side - stride, 0) for side in size]
            near = [(total + (given["auto_pad"] == "SAME_LOWER")) // 2 for total in totals]
            own = [*near, totals[0] - near[0], totals[1] - near[1]]
        if any(value.pads):
            if any(own) and border != value.border:
                raise Refused("it adds its own padding to padding of another kind")
            border = value.border
        pads = np.add(own, value.pads).tolist()
        for side, near_pad, far_pad in zip(size, pads[:2], pads[2:], strict=True):
            spare = near_pad + far_pad - side + (stride - 1 if given.get("ceil_mode") else 0)
            if not -stride <= spare < 0:
                raise Refused("its padding must keep the grid's size, but for the stride")
        return Window(size, stride, (pads[0], pads[1]), border)

    def conv(self, node: onnx.NodeProto) -> Value:
        given, source = attributes(node), self._value(node.input[0]).tensor
        weights = rewrites.dilated(self._kernel(node), given.get("dilations", (1, 1)))
        groups, op = given.get("group", 1), Op.CONV
        if weights.shape[1] * groups != self.channels[source]:
            raise Refused("its weights do not fit its input")
        if groups == len(weights) == self.channels[source] > 1:
            op = Op.DEPTHWISE
        else:
            weights = rewrites.ungrouped(weights, groups)
        window = self._window(node, weights.shape[2:], "constant")
        bias = self._constant(node, 2, np.zeros(len(weights)))
        return self._emit(op, (source,), window=window, weights=weights, bias=bias)

    def transposed(self, node: onnx.NodeProto) -> Value:
        given, source = attributes(node), self._tensor(node.input[0])
        weights = rewrites.dilated(self._kernel(node), given.get("dilations", (1, 1)))
        weights = rewrites.ungrouped(weights, given.get("group", 1)).swapaxes(0, 1)
        size, pads = weights.shape[2:], given.get("pads", [0] * 4)
        stride, extra = _stride(given, size), given.get("output_padding", 0)
        wanted = [stride * side for side in self._shape(source)[2:]]
        if "output_shape" in given or given.get("auto_pad", "").startswith("SAME"):
            totals = np.add(size, extra) - stride
            near = (totals + (given.get("auto_pad") != "SAME_UPPER")) // 2
            pads = [*near.tolist(), *(totals - near).tolist()]
        window = Window(size, stride, (pads[0], pads[1]))
        fits = tuple(np.subtract(pads[2:], extra)) == window.far_pad and min(size) >= stride
        if not fits or given.get("output_shape", wanted)[-2:] != wanted:
            raise Refused("its padding must multiply the grid's size by its stride")
        op = Op.TRANSPOSED
        if window.stride == 1:
            op, weights = Op.CONV, weights[:, :, ::-1, ::-1]
            window = window._replace(pad=window.far_pad)
        bias = self._constant(node, 2, np.zeros(len(weights)))
        return self._emit(op, (source,), window=window, weights=weights, bias=bias)

    def mix(self, node: onnx.NodeProto) -> Value:
        """Keras writes a 1x1 convolution as a product with the channels last."""
        source, matrix = self._tensor(node.input[0]), self._constant(node, 1)
        if self.order[-1] != 1 or matrix.shape[:-1] != (self.channels[source],):
            raise Refused("it may only mix the channels, when they come last")
        return self._emit(Op.CONV, (source,), weights=matrix.T[:, :, None, None])

    def _kernel(self, node: onnx.NodeProto) -> NDArray[Any]:
        if self._constant(node, 1).ndim != 4:
            raise Refused("only two-dimensional convolutions are supported")
        return self._constant(node, 1)

    def pool(self, node: onnx.NodeProto) -> Value:
        given, source = attributes(node), self._value(node.input[0]).tensor
        size = tuple(given["kernel_shape"])
        if len(size) != 2 or max(given.get("dilations", [1])) > 1:
            raise Refused("only plain two-dimensional pooling is supported")
        if node.op_type == "MaxPool":
            # Repeating the edge cannot change a maximum, so it stands for minus infinity.
            return self._emit(Op.MAX_POOL, (source,), window=self._window(node, size, "edge"))
        window = self._window(node, size, "constant")
        own_padding = any(given.get("pads", [])) or given.get("auto_pad", "").startswith("SAME")
        overhangs = given.get("ceil_mode") and any(window.far_pad)
        if overhangs or (own_padding and not given.get("count_include_pad")):
            raise Refused("its divisor changes at the border; set count_include_pad")
        return self._smooth(source, window, np.ones(size))

    def _smooth(self, source: int, window: Window, kernel: NDArray[Any]) -> Value:
        weights = np.tile(kernel / kernel.sum(), (self.channels[source], 1, 1, 1))
        return self._emit(Op.DEPTHWISE, (source,), window=window, weights=weights)

    def resize(self, node: onnx.NodeProto) -> Value:
        given, source = attributes(node), self._tensor(node.input[0])
        axes = np.take(self.order, given.get("axes", range(4)))
        sizes, factors = self._constant(node, 3, []), np.ones(4)
        shape = np.take(self._shape(source), axes)
        factors[axes] = sizes / shape if sizes.size else self._constant(node, 2)
        *others, down, factor = factors.tolist()
        if set(others) - {1} or down != factor or factor not in STRIDES:
            raise Refused(f"it must enlarge rows and columns alike, by one of {STRIDES}")
        if factor == 1:
            return Value(source)
        mode, factor = given.get("mode", "nearest"), int(factor)
        grid = given.get("coordinate_transformation_mode", "half_pixel").removeprefix("pytorch_")
        rounding = given.get("nearest_mode", "round_prefer_floor").split("_")[0]
        enlarged = self._emit(Op.UPSAMPLE, (source,), window=Window(stride=factor))
        if mode == "nearest" and (grid, rounding) in (
            ("asymmetric", "floor"),
            ("half_pixel", "round"),
        ):
            return enlarged
        if (mode, grid) != ("linear", "half_pixel"):
            raise Refused("only nearest, and bilinear without align_corners, keep tiles hidden")
        # Repeating each value and then smoothing by 1, 2, ..., 2, 1 is bilinear interpolation.
        taps = np.convolve(np.ones(factor), np.ones(2))
        window = Window((factor + 1, factor + 1), 1, (factor // 2, factor // 2), "edge")
        return self._smooth(enlarged.tensor, window, np.outer(taps, taps))

    def pad(self, node: onnx.NodeProto) -> Value:
        source, border = self._tensor(node.input[0]), attributes(node).get("mode", "constant")
        pads = np.zeros((2, 4), int)
        axes = np.take(self.order, self._constant(node, 3, range(4)))
        pads[:, axes] = self._constant(node, 1).reshape(2, -1)
        if pads[:, :2].any() or pads.min() < 0 or self._constant(node, 2, 0).any():
            raise Refused("it may only add rows and columns, of zeros or of the grid's own values")
        if border == "wrap":
            raise Refused("it wraps around the grid, so tiles would show")
        return Value(source, tuple(pads[:, 2:].ravel().tolist()), border)

    def concat(self, node: onnx.NodeProto) -> Value:
        if self.order[attributes(node)["axis"]] != 1:
            raise Refused("only channels can be concatenated")
        return self._emit(Op.CONCAT, tuple(map(self._tensor, node.input)))

    def arithmetic(self, node: onnx.NodeProto) -> Value:
        kind, computed = node.op_type, [name in self.values for name in node.input]
        if all(computed):
            sources = tuple(map(self._tensor, node.input))
            if kind == "Mul" and (swish := self._swish(*sorted(sources))):
                return swish
            if kind != "Add" or len({self.channels[source] for source in sources}) > 1:
                raise Refused("two tensors can only be added, and must have the same channels")
            return self._emit(Op.ADD, sources)
        constant = self._constant(node, computed.index(False))
        if constant.size != np.array(constant, ndmin=4).shape[self.order.index(1)]:
            raise Refused("its constant must be one number, or one for each channel")
        source, constant = self._tensor(node.input[computed.index(True)]), constant.ravel()
        match kind, computed[0]:
            case "Add", _:
                return self._affine(source, 1, constant)
            case "Mul", _:
                return self._affine(source, constant, 0)
            case "Sub", first:
                return self._affine(source, *((1, -constant) if first else (-1, constant)))
            case "Div", True if constant.all():
                return self._affine(source, 1 / constant, 0)
        raise Refused("it may only divide by a constant other than zero")

    def _swish(self, source: int, gate: int) -> Value | None:
        """A hard swish, if ``gate`` is a multiple of the hard sigmoid of ``source``."""
        chain: list[Layer] = []
        while gate > source and (layer := self.layers[gate - 1]).window == Window():
            if layer.op not in (Op.LOOKUP, Op.DEPTHWISE):
                return None
            chain.insert(0, layer)
            gate = layer.sources[0]
        trial = np.linspace(-4, 4, 33, dtype=np.float32)
        gated = np.tile(trial, (self.channels[source], 1, 1))
        for layer in chain:
            gated = apply(layer, [gated])
        gain = gated[0, 0, -1]
        if gate != source or not np.allclose(trial * gated, gain * _HARD_SWISH(trial), atol=0.01):
            return None
        swish = self._emit(Op.LOOKUP, (source,), activation=_HARD_SWISH)
        return swish if np.isclose(gain, 1) else self._affine(swish.tensor, gain, 0)

    def batch_norm(self, node: onnx.NodeProto) -> Value:
        if attributes(node).get("training_mode"):
            raise Refused("it was exported in training mode; call eval() first")
        scale, shift, mean, variance = (self._constant(node, index) for index in range(1, 5))
        gain = scale / np.sqrt(variance + attributes(node).get("epsilon", 1e-5))
        return self._affine(self._tensor(node.input[0]), gain, shift - mean * gain)

    def _affine(self, source: int, gain: Any, shift: Any) -> Value:
        ones = np.ones(self.channels[source])
        weights = (ones * gain)[:, None, None, None]
        return self._emit(Op.DEPTHWISE, (source,), weights=weights, bias=ones * shift)

    def activation(self, node: onnx.NodeProto) -> Value:
        given, source = attributes(node), self._tensor(node.input[0])
        match node.op_type:
            case "Relu":
                activation = RELU
            case "LeakyRelu":
                activation = Activation(slope=given.get("alpha", 0.01))
            case "HardSwish":
                activation = _HARD_SWISH
            case "HardSigmoid":
                line = self._affine(source, given.get("alpha", 0.2), given.get("beta", 0.5))
                source, activation = line.tensor, Activation(low=0, high=1)
            case _:
                low, high = self._constant(node, 1, -math.inf), self._constant(node, 2, math.inf)
                activation = Activation(low=low.item(), high=high.item())
        return self._emit(Op.LOOKUP, (source,), activation=activation)

    def quantise(self, node: onnx.NodeProto) -> Value:
        """Scales are chosen afresh, but the range stays: quantisers fold clips into it."""
        value, step = self._value(node.input[0]), self._constant(node, 1)
        stated = attributes(node).get("output_dtype") or onnx.TensorProto.UINT8
        zero = self._constant(node, 2, np.zeros((), onnx.helper.tensor_dtype_to_np_dtype(stated)))
        if step.size > 1 or "int" not in zero.dtype.name:
            raise Refused("it must give integers, on one scale for the whole tensor")
        limits = ml_dtypes.iinfo(zero.dtype)
        low, high = ((end - int(zero.item())) * step.item() for end in (limits.min, limits.max))
        clipped = self._emit(Op.LOOKUP, (value.tensor,), activation=Activation(low=low, high=high))
        self.steps[clipped.tensor] = step.item()
        return value._replace(tensor=clipped.tensor)

    def end(self, node: onnx.NodeProto) -> Value:
        kind, given, name = node.op_type, attributes(node), node.input[0]
        with suppress(Refused):
            self._value(name)  # Its cells may have been repeated; a flat view of them is fine too.
        value, moved = self.values[name], self._positions(name)
        self.head = kind
        if kind == "Sigmoid":
            return value
        # Before opset 13 a softmax acts across its axis and all the later ones together.
        flattens = kind != "ArgMax" and self.opsets[""] < 13
        axis = given.get("axis", 0 if kind == "ArgMax" else 1 if flattens else -1)
        lines = moved.reshape(*moved.shape[:axis], -1) if flattens else moved
        shape = self._shape(value.tensor)
        if not arrangement.runs_across_channels(lines, -1 if flattens else axis, shape):
            raise Refused("it must act across the channels")
        if kind == "ArgMax":
            return value._replace(moved=moved.take([0] if given.get("keepdims", 1) else 0, axis))
        return value


def _stride(given: dict[str, Any], size: tuple[int, int]) -> int:
    down, across = given.get("strides", (1, 1))
    if down != across or down not in STRIDES:
        raise Refused(f"its stride must be the same both ways, and one of {STRIDES}")
    if max(size) > MAX_WINDOW:
        raise Refused(f"its window spans {max(size)} cells, and the limit is {MAX_WINDOW}")
    return down


NEED_CHANNELS_FIRST = ("Conv", "ConvTranspose", "BatchNormalization", "MaxPool", "AveragePool")
READERS: dict[str, Callable[[OperatorReader, onnx.NodeProto], Value]] = {
    "Conv": OperatorReader.conv,
    "ConvTranspose": OperatorReader.transposed,
    "MatMul": OperatorReader.mix,
    "BatchNormalization": OperatorReader.batch_norm,
    "Resize": OperatorReader.resize,
    "Pad": OperatorReader.pad,
    "Concat": OperatorReader.concat,
    "QuantizeLinear": OperatorReader.quantise,
    **dict.fromkeys(("MaxPool", "AveragePool"), OperatorReader.pool),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), OperatorReader.arithmetic),
    **dict.fromkeys(
        ("Relu", "LeakyRelu", "Clip", "HardSigmoid", "HardSwish"), OperatorReader.activation
    ),
    **dict.fromkeys(HEADS, OperatorReader.end),
}
