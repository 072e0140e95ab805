"""Read the integer network from the quantised ONNX file that the compiler writes.

Each layer there is DequantizeLinear, perhaps Pad, one operator, then QuantizeLinear, with
power-of-two scales and zero points of 0. onnxruntime runs the same file to the same integers.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from cloudsieve_golden.screening.layers import CURVES, Activation, Format, Layer, Op, Window
from cloudsieve_golden.screening.network import Network


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    return {
        name: value.decode() if isinstance(value, bytes) else value
        for name, value in values.items()
    }


def read_network(graph: onnx.GraphProto) -> Network:
    return _Reader(graph).read()


class _Reader:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        self.makers = {node.output[0]: node for node in graph.node}
        self.tensors: dict[str, int] = {}
        self.formats: list[Format] = []
        self.channels = [graph.input[0].type.tensor_type.shape.dim[1].dim_value]

    def read(self) -> Network:
        layers = []
        for node in self.graph.node:
            if node.op_type != "QuantizeLinear":
                continue
            signed = self.constants[node.input[2]].dtype == np.int8
            result = Format(int(self._exponents(node)), signed)
            if self.formats:
                layers.append(self._layer(self.makers[node.input[0]], result))
                self.channels.append(layers[-1].channels)
            self.tensors[node.output[0]] = len(self.formats)
            self.formats.append(result)
        return Network(self.channels[0], self.formats[0].exponent, tuple(layers))

    def _exponents(self, node: onnx.NodeProto) -> NDArray[np.int32]:
        mantissas, exponents = np.frexp(self.constants[node.input[1]])
        if np.any(mantissas != 0.5) or np.any(self.constants[node.input[2]]):
            raise ValueError(f"{node.output[0]} has a zero point, or a scale that is not 2^n")
        return exponents - 1

    def _source(self, name: str) -> int:
        """The tensor behind a value, past its Pad and DequantizeLinear."""
        while name not in self.tensors:
            name = self.makers[name].input[0]
        return self.tensors[name]

    def _layer(self, node: onnx.NodeProto, result: Format) -> Layer:
        joins = node.op_type in ("Add", "Concat")
        # A Gather's first input is its table.
        read = node.input[1:] if node.op_type == "Gather" else node.input[: None if joins else 1]
        sources = tuple(map(self._source, read))
        layer = Layer(node.name, Op.LOOKUP, sources, self.channels[sources[0]], format=result)
        match node.op_type:
            case "Conv" | "ConvTranspose":
                return self._convolution(node, layer)
            case "MaxPool":
                return replace(layer, op=Op.MAX_POOL, window=self._window(node))
            case "Resize":
                stride = int(self.constants[node.input[2]][-1])
                return replace(layer, op=Op.UPSAMPLE, window=Window(stride=stride))
            case "Concat":
                channels = sum(self.channels[source] for source in sources)
                return replace(layer, op=Op.CONCAT, channels=channels)
            case "Add":
                return replace(layer, op=Op.ADD)
            case "Gather" if node.doc_string in CURVES:
                return replace(layer, activation=Activation(curve=node.doc_string))
            case "Clip":
                slope = attributes(self.makers[node.input[0]])["alpha"]
                low, high = (float(self.constants[name]) for name in node.input[1:])
                return replace(layer, activation=Activation(slope, low, high))
        raise ValueError(f"node {node.name!r} is a {node.op_type}")

    def _window(self, node: onnx.NodeProto) -> Window:
        given = attributes(node)
        window = Window(tuple(given["kernel_shape"]), given["strides"][0], tuple(given["pads"][:2]))
        before = self.makers[node.input[0]]
        if before.op_type != "Pad":
            return window
        top, left = self.constants[before.input[1]][2:4].tolist()
        return window._replace(pad=(top, left), border=attributes(before)["mode"])

    def _convolution(self, node: onnx.NodeProto, layer: Layer) -> Layer:
        scaled_weights, scaled_bias = (self.makers[name] for name in node.input[1:])
        weights = self.constants[scaled_weights.input[0]]
        op = Op.DEPTHWISE if attributes(node)["group"] > 1 else Op.CONV
        if node.op_type == "ConvTranspose":
            op, weights = Op.TRANSPOSED, weights.swapaxes(0, 1)
        sum_exponents = self._exponents(scaled_weights) + self.formats[layer.sources[0]].exponent
        if np.any(self._exponents(scaled_bias) != sum_exponents):
            raise ValueError(f"the bias of {node.name!r} is not on the scale of its sums")
        return replace(
            layer,
            op=op,
            channels=len(weights),
            window=self._window(node),
            weights=weights,
            bias=self.constants[scaled_bias.input[0]],
            shifts=layer.format.exponent - sum_exponents,
        )
