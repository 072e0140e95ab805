"""Networks as frameworks and quantisers really export them, each against onnxruntime."""

import io
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from cloudsieve_firmware.compiler import operators, quantise
from cloudsieve_firmware.compiler.quantiser import cloud_layers, run_float
from cloudsieve_firmware.compiler.reading_check import check_reading
from cloudsieve_firmware.compiler.runtime import run_file, run_quantised, run_session
from cloudsieve_golden.model import ModelError, load_model
from tests.firmware.graphs import Graph, harsh_inputs, plain_declaration


def assert_flies_as(file, expected_logit, rng, cloud_classes=None, tolerance=0.08):
    """The reading passes its check, and the int8 network follows ``expected_logit(planes)``."""
    planes = harsh_inputs(rng, 3, 32, 32)
    real = planes / np.float32(32)
    check_reading(file, [real])
    data = quantise(file, plain_declaration(3), [planes], cloud_classes).SerializeToString()
    model = load_model(data)
    expected = expected_logit(real).clip(-8, 8)
    assert np.abs(model.logits(planes).clip(-8, 8) - expected).mean() < tolerance * expected.std()
    np.testing.assert_array_equal(
        run_quantised(data, model.network, planes), model.network.run(planes)
    )
    return model


def its_output(file):
    return lambda planes: run_file(file.SerializeToString(), planes)[0]


def rounded(graph, value, step, zero=None, **attributes):
    scale = [graph.constant(step)] + ([] if zero is None else [graph.constant(zero, zero.dtype)])
    integers = graph.node("QuantizeLinear", value, *scale, **attributes)
    return graph.node("DequantizeLinear", integers, *scale)


@pytest.mark.parametrize(
    "quantisation",
    [
        {"step": 1 / 255, "zero": np.int8(-128)},
        {"step": 1 / 255},
        {"step": 1 / 100, "zero": np.uint8(40)},
        {"step": 1 / 30, "output_dtype": TensorProto.INT8},
    ],
)
def test_the_range_of_a_quantised_tensor_is_kept(rng, quantisation):
    graph = Graph(rng, 3)
    hidden = rounded(graph, graph.conv(graph.input, 8), **quantisation)
    file = graph.file(graph.conv(hidden, 1), opset=21)
    assert_flies_as(file, its_output(file), rng)


def test_compiling_a_compiled_file_adds_no_layer(rng):
    graph = Graph(rng, 3)
    file = graph.file(graph.conv(graph.node("Relu", graph.conv(graph.input, 8)), 1))
    once = quantise(file, plain_declaration(3), [harsh_inputs(rng, 3, 32, 32)])
    twice = assert_flies_as(once, its_output(once), rng)
    assert len(twice.network.layers) == 2


@pytest.mark.parametrize("kind", ["HardSwish", "HardSigmoid", "gated", "relu6"])
def test_hard_activations(rng, kind):
    graph = Graph(rng, 3)
    hidden = graph.conv(graph.input, 8)
    if kind == "gated":
        hidden = graph.node("Mul", graph.node("HardSigmoid", hidden, alpha=1 / 6), hidden[0])
    elif kind == "relu6":
        gate = graph.node("Add", hidden, graph.constant(3))
        gate = graph.node("Clip", gate, graph.constant(0), graph.constant(6))
        hidden = graph.node("Div", graph.node("Mul", hidden, gate[0]), graph.constant(6))
    else:
        hidden = graph.node(kind, hidden)
    file = graph.file(graph.conv(hidden, 1))
    assert_flies_as(file, its_output(file), rng)


def test_a_last_hard_sigmoid_gives_a_probability(rng):
    graph = Graph(rng, 3)
    file = graph.file(graph.node("HardSigmoid", graph.conv(graph.input, 1), alpha=0.03))
    probability = its_output(file)
    assert_flies_as(file, lambda x: np.log(probability(x) / (1 - probability(x))), rng, None, 0.1)


@pytest.mark.parametrize("side", [2, 3, 4])
@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
def test_a_transposed_convolution_that_pads_itself(rng, auto_pad, side):
    graph = Graph(rng, 3)
    half = graph.node("MaxPool", graph.input, kernel_shape=[2, 2], strides=[2, 2])
    weights = graph.weights(3, 1, side, side)
    geometry = {"strides": [2, 2], "auto_pad": auto_pad}
    file = graph.file(graph.node("ConvTranspose", half, weights, channels=1, **geometry))
    assert_flies_as(file, its_output(file), rng)


@pytest.mark.parametrize("head", ["Softmax", "ArgMax"])
def test_several_classes_with_the_cloudy_ones_named(rng, head):
    graph = Graph(rng, 3)
    scores = graph.conv(graph.input, 5)
    scored = graph.file(scores).SerializeToString()
    file = graph.file(graph.node(head, scores, axis=1))
    if head == "ArgMax":
        file.graph.output[0].CopyFrom(
            helper.make_empty_tensor_value_info(file.graph.output[0].name)
        )
    merge = np.maximum.reduce if head == "ArgMax" else np.logaddexp.reduce

    def logit(planes):
        each = run_file(scored, planes)
        return merge(each[[1, 3]]) - merge(each[[0, 2, 4]])

    assert_flies_as(file, logit, rng, [1, 3])
    for wrong in ([0, 1, 2, 3, 4], [5]):
        with pytest.raises(ModelError, match="some, not all, of 0 to 4"):
            cloud_layers(file, plain_declaration(3), wrong)


def test_a_channels_last_u_net(rng):
    """As Keras writes one: transposes around each convolution, and upsampling by Tile."""
    graph = Graph(rng, 3)

    def whole(*numbers):
        return graph.constant(numbers, np.int64)

    def around(layer, value, *arguments, **options):
        first = graph.node("Transpose", value, perm=[0, 3, 1, 2])
        return graph.node("Transpose", layer(first, *arguments, **options), perm=[0, 2, 3, 1])

    shifted = graph.node("Sub", graph.input, graph.constant([0.1, 0.2, 0.3]))
    full = graph.node("Relu", around(graph.conv, shifted, 4))
    half = around(graph.conv, full, 4, stride=2)
    taller = graph.node("Tile", graph.node("Unsqueeze", half, whole(2)), whole(1, 1, 2, 1, 1))
    taller = graph.node("Reshape", taller, whole(-1, 32, 16, 4))
    wider = graph.node("Tile", graph.node("Unsqueeze", taller, whole(3)), whole(1, 1, 1, 2, 1))
    raised = graph.node("Reshape", wider, whole(-1, 32, 32, 4))
    merged = graph.node("Concat", raised, full[0], channels=8, axis=-1)
    file = graph.file(
        graph.node("Softmax", graph.node("MatMul", merged, graph.weights(8, 2), channels=2))
    )
    for end, channels in ((file.graph.input[0], 3), (file.graph.output[0], 2)):
        shape = ["batch", 32, 32, channels]
        end.CopyFrom(helper.make_tensor_value_info(end.name, TensorProto.FLOAT, shape))

    def logit(planes):
        both = run_session(file.SerializeToString(), planes.transpose(1, 2, 0)[None].copy())[0]
        return np.log(both[..., 1] / both[..., 0])

    assert_flies_as(file, logit, rng)


@pytest.mark.parametrize("opset", [11, 12, 13])
def test_pytorchs_softmax_at_any_opset(rng, opset):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    body = torch.nn.Sequential(
        torch.nn.Conv2d(3, 4, 1), torch.nn.Hardswish(), torch.nn.Conv2d(4, 2, 1)
    )
    planes, stream = torch.from_numpy(rng.normal(size=(1, 3, 8, 8))).float(), io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        network = torch.nn.Sequential(body, torch.nn.Softmax(1))
        torch.onnx.export(network, (planes,), stream, dynamo=False, opset_version=opset)
    file = onnx.load_model_from_string(stream.getvalue())
    check_reading(file, [planes[0].numpy()])
    clear, cloud = body(planes)[0].detach().numpy()
    logit = run_float(cloud_layers(file, plain_declaration(3)), planes[0].numpy())[0]
    np.testing.assert_allclose(logit, cloud - clear, atol=1e-5)


def test_an_old_softmax_over_the_whole_grid_is_refused(rng):
    graph = Graph(rng, 3)
    file = graph.file(graph.node("Softmax", graph.conv(graph.input, 2), axis=1), opset=11)
    with pytest.raises(ModelError, match="across the channels"):
        cloud_layers(file, plain_declaration(3))


@pytest.mark.parametrize("ignored", ["QuantizeLinear", "Relu"])
def test_a_misreading_is_refused(rng, monkeypatch, ignored):
    graph = Graph(rng, 3)
    hidden = graph.node("Relu", graph.conv(graph.input, 8))
    file = graph.file(graph.conv(rounded(graph, hidden, 1 / 128, np.int8(0)), 1))
    planes = [harsh_inputs(rng, 3, 32, 32) / np.float32(32)]
    check_reading(file, planes)
    monkeypatch.setitem(operators.READERS, ignored, lambda self, node: self.values[node.input[0]])
    with pytest.raises(ModelError, match="would misread it"):
        check_reading(file, planes)
