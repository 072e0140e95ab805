"""Write an integer network as the QDQ ONNX file that `cloudsieve_golden.screening.qdq` reads."""

from typing import Any

import numpy as np
import onnx
from onnx import helper

from cloudsieve_golden.model import DETECTOR_KEY, METADATA_KEY, Declaration, Detector
from cloudsieve_golden.screening.layers import Format, Layer, Op, Window
from cloudsieve_golden.screening.network import Network, lookup

OPSET, IR_VERSION = 17, 8
INPUT, OUTPUT = "planes", "logit"


def declare(file: onnx.ModelProto, declaration: Declaration) -> onnx.ModelProto:
    """A copy of a network's file that carries ``declaration``, in place of any that it had."""
    declared = onnx.ModelProto()
    declared.CopyFrom(file)
    properties = {entry.key: entry.value for entry in file.metadata_props}
    helper.set_model_props(declared, properties | {METADATA_KEY: declaration.to_json()})
    return declared


def write_detector(detector: Detector) -> onnx.ModelProto:
    file = declare(write_network(detector.network), detector.declaration)
    file.metadata_props.add(key=DETECTOR_KEY, value=str(detector.threshold))
    return file


def write_network(network: Network) -> onnx.ModelProto:
    writer = _Writer()
    values = [writer.rounded(INPUT, network.formats[0])]
    for layer in network.layers:
        inputs = [values[source] for source in layer.sources]
        result = writer.layer(layer, inputs, network.formats[layer.sources[0]])
        values.append(writer.rounded(result, layer.format))
    writer.nodes[-1].output[0] = OUTPUT
    inputs_info, outputs_info = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, channels, "y", "x"])]
        for name, channels in ((INPUT, network.planes), (OUTPUT, network.channels[-1]))
    ]
    return helper.make_model(
        helper.make_graph(writer.nodes, "cloud", inputs_info, outputs_info, writer.constants),
        producer_name=METADATA_KEY,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, value: Any, dtype: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def node(self, kind: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        output = f"t{len(self.nodes)}"
        if any(node.name == name for node in self.nodes if name):
            name = f"{name}/{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], name, **attributes))
        return output

    def scale(self, exponents: Any, dtype: Any) -> tuple[str, str]:
        zeros = np.zeros_like(exponents)
        return self.constant(2.0**exponents, np.float32), self.constant(zeros, dtype)

    def rounded(self, value: str, result: Format) -> str:
        scale = self.scale(result.exponent, np.int8 if result.signed else np.uint8)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", value, *scale), *scale)

    def layer(self, layer: Layer, inputs: list[str], source: Format) -> str:
        name = layer.name
        match layer.op:
            case Op.CONV | Op.DEPTHWISE | Op.TRANSPOSED:
                return self.convolution(layer, inputs[0], source)
            case Op.MAX_POOL:
                padded, geometry = self.padded(inputs[0], layer.window)
                return self.node("MaxPool", padded, name=name, **geometry)
            case Op.UPSAMPLE:
                scales = self.constant([1, 1, *[layer.window.stride] * 2], np.float32)
                rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                return self.node("Resize", inputs[0], "", scales, name=name, **rule)
            case Op.CONCAT:
                return self.node("Concat", *inputs, name=name, axis=1)
            case Op.ADD:
                return self.node("Add", *inputs, name=name)
            case Op.LOOKUP if layer.activation.curve:
                return self.table(layer, inputs[0], source)
            case Op.LOOKUP:
                slope, *limits, _ = layer.activation
                leaked = self.node("LeakyRelu", inputs[0], alpha=float(slope))
                bounds = (self.constant(limit, np.float32) for limit in limits)
                return self.node("Clip", leaked, *bounds, name=name)

    def table(self, layer: Layer, value: str, source: Format) -> str:
        """A curve as its 256 results, so that no runtime's own arithmetic can round another way."""
        # Gather counts negative indices from the end, as two's complement does.
        integers = np.arange(256).astype(np.int8 if source.signed else np.uint8)
        results = self.constant(layer.format.real(lookup(layer, source, integers)), np.float32)
        steps = self.node("Mul", value, self.constant(2.0**-source.exponent, np.float32))
        indices = self.node("Cast", steps, to=onnx.TensorProto.INT32)
        curve = layer.activation.curve
        return self.node("Gather", results, indices, name=layer.name, doc_string=curve)

    def padded(self, value: str, window: Window) -> tuple[str, dict[str, Any]]:
        """The value with a window's padding applied, and the attributes that remain."""
        far = [max(pad, 0) for pad in window.far_pad]
        if any((*window.pad, *far)):
            pads = self.constant([0, 0, *window.pad, 0, 0, *far], np.int64)
            value = self.node("Pad", value, pads, mode=window.border)
        return value, {"kernel_shape": window.size, "strides": [window.stride] * 2, "pads": [0] * 4}

    def convolution(self, layer: Layer, value: str, source: Format) -> str:
        window, sums = layer.window, layer.format.exponent - layer.shifts
        if layer.op is Op.TRANSPOSED:
            kind, axis = "ConvTranspose", 1
            geometry = {
                "kernel_shape": window.size,
                "strides": [window.stride] * 2,
                "pads": [*window.pad, *(max(pad, 0) for pad in window.far_pad)],
                "output_padding": [max(-pad, 0) for pad in window.far_pad],
            }
        else:
            kind, axis = "Conv", 0
            value, geometry = self.padded(value, window)
        integers = self.constant(layer.weights.swapaxes(0, axis), np.int8)
        weight_scale = self.scale(sums - source.exponent, np.int8)
        weights = self.node("DequantizeLinear", integers, *weight_scale, axis=axis)
        integers = self.constant(layer.bias, np.int32)
        bias = self.node("DequantizeLinear", integers, *self.scale(sums, np.int32), axis=0)
        group = layer.channels if layer.op is Op.DEPTHWISE else 1
        return self.node(kind, value, weights, bias, name=layer.name, group=group, **geometry)
