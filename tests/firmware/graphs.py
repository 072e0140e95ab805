"""Seeded random ONNX graphs that use every operator that the compiler accepts."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cloudsieve_firmware.compiler import rewrites
from cloudsieve_firmware.compiler.importer import import_graph
from cloudsieve_firmware.compiler.quantiser import quantise_layers
from cloudsieve_firmware.compiler.writer import declare, write_network
from cloudsieve_golden.features import Inputs, Plane
from cloudsieve_golden.model import Declaration, load_model


class Graph:
    """Builds a float graph. A value is (name, channels, halvings)."""

    def __init__(self, rng, planes):
        self.rng, self.nodes, self.constants = rng, [], []
        self.input = ("x", planes, 0)

    def constant(self, value, dtype=np.float32):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def node(self, kind, value, *others, channels=None, halve=0, **attributes):
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [value[0], *others], [name], name, **attributes))
        return name, channels or value[1], value[2] + halve

    def weights(self, *shape):
        """Coarse weights half the time: short shifts make ties in rounding common."""
        values = self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        return self.constant(np.rint(values * 4) / 4 if self.rng.random() < 0.5 else values)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def pads(self, size, stride):
        totals = [self.rng.integers(max(side - stride, 0), side) for side in size]
        near = [self.rng.integers(total + 1) for total in totals]
        return [int(pad) for pad in (*near, *np.subtract(totals, near))]

    def conv(self, value, channels, size=(3, 3), stride=1, groups=1, border=None, dilation=1):
        pads = self.pads([(side - 1) * dilation + 1 for side in size], stride)
        if border:
            amounts = self.constant([0, 0, *pads[:2], 0, 0, *pads[2:]], np.int64)
            value, pads = self.node("Pad", value, amounts, mode=border), [0] * 4
        weights = self.weights(channels, value[1] // groups, *size)
        bias = self.constant(self.rng.normal(size=channels) / 4)
        geometry = {"pads": pads, "strides": [stride] * 2, "dilations": [dilation] * 2}
        halve = stride.bit_length() - 1
        return self.node(
            "Conv", value, weights, bias, channels=channels, halve=halve, group=groups, **geometry
        )

    def any_conv(self, value, stride=1):
        size = self.pick((1, 1), (3, 3), (3, 3), (2, 2), (1, 3), (5, 2))
        border, dilation = self.pick(None, None, "constant", "edge", "reflect"), 1
        if size == (3, 3) and self.rng.random() < 0.1:
            dilation = 2
        groups = self.pick(1, 1, value[1], 2 - value[1] % 2)
        channels = groups * self.pick(1, 1, 2) if groups > 1 else int(self.rng.integers(1, 14))
        return self.conv(value, channels, size, stride, groups, border, dilation)

    def transposed(self, value, stride):
        channels, side = int(self.rng.integers(1, 10)), stride + self.pick(0, 1, 2)
        near = int(self.rng.integers(side - stride + 1 + (stride > 1)))
        far = side - stride - near
        geometry = {"pads": [near] * 2 + [max(far, 0)] * 2, "output_padding": [max(-far, 0)] * 2}
        weights, halve = self.weights(value[1], channels, side, side), 1 - stride.bit_length()
        geometry["strides"] = [stride] * 2
        return self.node(
            "ConvTranspose", value, weights, channels=channels, halve=halve, **geometry
        )

    def pool(self, value, stride):
        size = self.pick((2, 2), (3, 3))
        kind, extra = self.pick(("MaxPool", {}), ("AveragePool", {"count_include_pad": 1}))
        geometry = {"kernel_shape": size, "strides": [stride] * 2, "pads": self.pads(size, stride)}
        return self.node(kind, value, halve=stride.bit_length() - 1, **geometry, **extra)

    def resize(self, value, stride):
        scales, mode = self.constant([1, 1, stride, stride]), self.pick("nearest", "linear")
        return self.node("Resize", value, "", scales, mode=mode, halve=1 - stride.bit_length())

    def finish(self, value):
        """Perhaps batch norm, then perhaps an activation."""
        if self.rng.random() < 0.3:
            terms = [self.constant(self.rng.uniform(0.5, 1.5, value[1])) for _ in range(4)]
            value = self.node("BatchNormalization", value, *terms)
        match self.pick("Relu", "Relu", "LeakyRelu", "Clip", None):
            case "Relu":
                return self.node("Relu", value)
            case "LeakyRelu":
                return self.node("LeakyRelu", value, alpha=self.pick(0.01, 0.1, 0.25))
            case "Clip":
                return self.node("Clip", value, self.constant(0), self.constant(6))
        return value

    def block(self, value, depth):
        """Something of the same size: a plain layer, a residual, or a U with a skip."""
        match self.pick("plain", "residual", *["u"] * (3 if value[2] < depth else 0)):
            case "plain":
                layer = self.pick(self.any_conv, self.any_conv, self.pool, self.transposed)
                return self.finish(layer(value, 1))
            case "residual":
                branch = self.finish(self.conv(value, value[1]))
                return self.finish(self.node("Add", value, branch[0]))
        stride = self.pick(2, 2, 4) if value[2] + 2 <= depth else 2
        lower = self.finish(self.pick(self.any_conv, self.pool)(value, stride))
        raised = self.pick(self.transposed, self.resize)(self.block(lower, depth), stride)
        joined = [self.finish(raised), value, value][: self.pick(1, 2, 2, 2, 3)]
        first, *others = joined[:: self.pick(1, -1)]
        channels = sum(each[1] for each in joined)
        merged = self.node(
            "Concat", first, *(each[0] for each in others), channels=channels, axis=1
        )
        return self.finish(self.any_conv(merged))

    def file(self, output, opset=17):
        ends = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, channels, None, None])]
            for name, channels, _ in (self.input, output)
        ]
        graph = helper.make_graph(self.nodes, "random", *ends, self.constants)
        return helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]
        )


def random_graph(seed):
    rng = np.random.default_rng(seed)
    graph = Graph(rng, int(rng.integers(1, 10)))
    value = graph.finish(graph.any_conv(graph.input))
    for _ in range(rng.integers(1, 3)):
        value = graph.block(value, depth=3)
    return graph.file(value)


def planes_of(file):
    return file.graph.input[0].type.tensor_type.shape.dim[1].dim_value


def plain_declaration(planes):
    return Declaration(Inputs((Plane("reflectance", "blue"),) * planes))


def compiled(file, rng):
    """(bytes, Model) with every output channel kept, calibrated so that full inputs saturate."""
    graph = import_graph(file)
    calibration = [rng.integers(-64, 64, (graph.planes, 32, 32), dtype=np.int8)]
    network = quantise_layers(rewrites.simplified(graph.layers), -5, calibration)
    data = declare(write_network(network), plain_declaration(graph.planes)).SerializeToString()
    return data, load_model(data)


def harsh_inputs(rng, planes, rows, columns):
    """Noise over the whole range, with a third of the values at its ends."""
    return rng.integers(-192, 192, (planes, rows, columns)).clip(-128, 127).astype(np.int8)


def paper_mobunet(rng, planes=4):
    """Table 1 of the paper, with random weights: 12,746 multiply-adds a cell."""
    graph = Graph(rng, planes)
    graph.pads = lambda size, stride: [side // 2 for side in size] * 2

    def dense(value, channels):
        return graph.node("Relu", graph.conv(value, channels))

    def separable(value, channels):
        filtered = graph.node("Relu", graph.conv(value, value[1], groups=value[1]))
        mixed = graph.conv(filtered, channels, (1, 1))
        return graph.node("Relu", mixed) if channels > 2 else mixed

    def pool(value):
        geometry = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
        return graph.node("MaxPool", value, halve=1, **geometry)

    def unpool(value, skip):
        geometry = {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]}
        weights = graph.weights(value[1], skip[1], 3, 3)
        raised = graph.node("ConvTranspose", value, weights, channels=skip[1], halve=-1, **geometry)
        raised = graph.node("Relu", raised)
        return graph.node("Concat", raised, skip[0], channels=2 * skip[1], axis=1)

    full = dense(dense(graph.input, 8), 16)
    half = separable(separable(pool(full), 32), 32)
    quarter = separable(separable(pool(half), 64), 64)
    merged = unpool(dense(dense(unpool(quarter, half), 32), 32), full)
    return graph.file(separable(separable(separable(merged, 16), 8), 2))
