"""Read a float or QDQ ONNX graph as float layers, refusing by name whatever cannot fly."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from cloudsieve_firmware.compiler import arrangement
from cloudsieve_firmware.compiler.arrangement import CHANNELS_FIRST, CHANNELS_LAST, Order, Positions
from cloudsieve_firmware.compiler.operators import (
    HEADS,
    NEED_CHANNELS_FIRST,
    READERS,
    OperatorReader,
    Refused,
    Value,
)
from cloudsieve_golden.model import ModelError
from cloudsieve_golden.screening.layers import (
    Layer,
    halvings,
)
from cloudsieve_golden.screening.qdq import attributes

OLDEST_OPSET = 11
# Shape arithmetic is folded as if the input were this size, unless the file fixes one.
NOMINAL_SIDE = 128
_TRANSPARENT = ("Identity", "Dropout", "DequantizeLinear")
_AFTER_HEAD = (*_TRANSPARENT, "QuantizeLinear", "Cast")
_WHOLE_GRID = ("Global", "Reduce", "InstanceNorm", "LayerNorm", "GroupNorm", "Gemm")


class FloatGraph(NamedTuple):
    """The fields after ``head`` are for comparing the layers with the file itself."""

    planes: int
    layers: list[Layer]
    head: str  # the operator that followed the logits, if any
    input: onnx.ValueInfoProto
    input_order: Order
    sides: list[int]
    output_positions: Positions  # at those sides
    steps: dict[int, float]  # of the tensors that a QDQ file rounds
    output_step: float  # of any rounding after the head


def import_graph(file: onnx.ModelProto) -> FloatGraph:
    """A file does not say which axis holds the planes, so each that could is tried."""
    constants = {each.name for each in file.graph.initializer}
    inputs = [each for each in file.graph.input if each.name not in constants]
    if len(inputs) != 1 or len(file.graph.output) != 1:
        raise ModelError("the network must have one input and one output")
    shape = [dim.dim_value for dim in inputs[0].type.tensor_type.shape.dim]
    layouts = (CHANNELS_FIRST, CHANNELS_LAST) if len(shape) == 4 else ()
    planes = {order: shape[order.index(1)] for order in layouts if shape[order.index(1)]}
    errors = []
    for order in sorted(planes, key=planes.__getitem__):
        try:
            return _Importer(file, inputs[0], order).read()
        except ModelError as error:
            errors.append(error)
    errors.append(ModelError("the input must have four axes, with a fixed number of planes"))
    raise errors[0]


class _Importer(OperatorReader):
    def __init__(self, file: onnx.ModelProto, source: onnx.ValueInfoProto, order: Order) -> None:
        dims = source.type.tensor_type.shape.dim
        _, planes, *sides = (dims[order.index(axis)].dim_value for axis in range(4))
        super().__init__(file, planes, [side or NOMINAL_SIDE for side in sides])
        if self.opsets.get("", 0) < OLDEST_OPSET:
            raise ModelError(f"export the network with opset {OLDEST_OPSET} or later")
        self.graph, self.input, self.input_order = file.graph, source, order
        self.values[source.name] = Value(0, order=order)
        self.output_step = 0.0

    def read(self) -> FloatGraph:
        for node in self.graph.node:
            self.name = node.name or node.output[0]
            try:
                self._visit(node)
            except (Refused, ValueError) as error:
                raise ModelError(f"node {self.name!r} ({node.op_type}): {error}") from error
        name = self.graph.output[0].name
        output = self.values.get(name)
        if output and self._positions(name).size > np.prod(self._shape(output.tensor)):
            with suppress(Refused):
                output = self._value(name)  # It may end by repeating its cells.
        if output is None or any(output.pads) or not output.tensor:
            raise ModelError("the output must be computed from the input, and have its size")
        if halvings(self.layers)[output.tensor]:
            raise ModelError("the output is smaller than the input; end the network with a Resize")
        return FloatGraph(
            self.channels[0],
            self.layers[: output.tensor],
            self.head,
            self.input,
            self.input_order,
            self.sides,
            self._positions(name),
            self.steps,
            self.output_step,
        )

    def _visit(self, node: onnx.NodeProto) -> None:
        kind = node.op_type
        if not any(name in self.values for name in node.input):
            self._fold(node)
        elif kind == "Shape":
            given, shape = attributes(node), self._positions(node.input[0]).shape
            self.constants[node.output[0]] = np.array(shape[given.get("start") : given.get("end")])
        elif kind in arrangement.MOVES:
            self.values[node.output[0]] = self._move(node)
        elif self.head and kind not in _AFTER_HEAD:
            raise Refused(f"it follows a {self.head}, which can only end the network")
        elif self.head or kind in _TRANSPARENT or self._casts_to_float(node):
            if kind == "QuantizeLinear":
                self.output_step = float(self._constant(node, 1).max())
            self.values[node.output[0]] = self.values[node.input[0]]
        elif kind.startswith(_WHOLE_GRID):
            raise Refused("it looks at the whole grid at once, so tiles would show")
        elif kind in READERS and node.domain in ("", "ai.onnx"):
            self.values[node.output[0]] = self._read(node)
        else:
            raise Refused("this operator is not supported; docs/networks.md lists those that are")

    def _read(self, node: onnx.NodeProto) -> Value:
        """Apply the node's reader, with ``self.order`` set to that of the node's inputs."""
        if node.op_type in HEADS:
            return self.end(node)
        orders = {self._value(name).order for name in node.input if name in self.values}
        self.order = orders.pop()
        if orders or (node.op_type in NEED_CHANNELS_FIRST and self.order != CHANNELS_FIRST):
            raise Refused("its input's axes are not in the order that it needs")
        return READERS[node.op_type](self, node)._replace(order=self.order)

    def _casts_to_float(self, node: onnx.NodeProto) -> bool:
        return node.op_type == "Cast" and attributes(node)["to"] == onnx.TensorProto.FLOAT

    def _move(self, node: onnx.NodeProto) -> Value:
        name, value = node.input[0], self.values[node.input[0]]
        if node.op_type == "Transpose" and value.moved is None:
            order = attributes(node).get("perm", CHANNELS_FIRST[::-1])
            return value._replace(order=tuple(value.order[axis] for axis in order))
        if any(value.pads):
            raise Refused("a Pad must lead straight into a convolution or a pooling")
        known = {
            each: self._constant(node, at) for at, each in enumerate(node.input) if at and each
        }
        return value._replace(moved=self._evaluate(node, known | {name: self._positions(name)})[0])

    def _fold(self, node: onnx.NodeProto) -> None:
        if node.op_type == "DequantizeLinear":
            # The reference evaluator has this operator only from opset 19.
            results: Any = [self._dequantised(node)]
        else:
            known = {name: self.constants[name] for name in node.input if name}
            results = self._evaluate(node, known)
        self.constants.update(zip(node.output, results, strict=False))

    def _evaluate(self, node: onnx.NodeProto, known: dict[str, NDArray[Any]]) -> Any:
        # Only within a graph does the evaluator heed the opset.
        ends = [
            list(map(onnx.helper.make_empty_tensor_value_info, names))
            for names in (known, node.output)
        ]
        alone = onnx.helper.make_graph([node], "constant", ends[0], ends[1])
        try:
            return ReferenceEvaluator(alone, opsets=self.opsets).run(None, known)
        except (RuntimeError, TypeError) as error:
            raise Refused("its value cannot be worked out") from error

    def _dequantised(self, node: onnx.NodeProto) -> NDArray[Any]:
        integers = self._constant(node, 0).astype(np.float64)
        along = [1] * integers.ndim
        scale, zero = self._constant(node, 1), self._constant(node, 2, 0)
        if scale.size > 1:
            along[attributes(node).get("axis", 1)] = -1
        return ((integers - zero.reshape(along)) * scale.reshape(along)).astype(np.float32)
