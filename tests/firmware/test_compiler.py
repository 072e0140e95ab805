"""The importer against onnxruntime and PyTorch, and what it refuses."""

import io
import warnings

import numpy as np
import onnx
import pytest

from cloudsieve_firmware.compiler import quantise, rewrites
from cloudsieve_firmware.compiler.blob import build_blob
from cloudsieve_firmware.compiler.importer import import_graph
from cloudsieve_firmware.compiler.quantiser import cloud_layers, run_float
from cloudsieve_firmware.compiler.reading_check import check_reading
from cloudsieve_firmware.compiler.runtime import run_file
from cloudsieve_golden.model import ModelError, load_model
from tests.firmware.graphs import (
    Graph,
    compiled,
    harsh_inputs,
    paper_mobunet,
    plain_declaration,
    planes_of,
    random_graph,
)


@pytest.mark.parametrize("seed", range(0, 200, 4))
def test_imported_and_quantised_layers_follow_the_float_file(seed):
    rng, file = np.random.default_rng(seed), random_graph(seed)
    planes = rng.integers(-64, 64, (planes_of(file), 48, 40), dtype=np.int8)
    expected = run_file(file.SerializeToString(), planes / np.float32(32))
    layers = rewrites.simplified(import_graph(file).layers)
    np.testing.assert_allclose(run_float(layers, planes / np.float32(32)), expected, 1e-3, 1e-3)
    check_reading(file, [planes / np.float32(32)])
    network = compiled(file, rng)[1].network
    error = network.formats[-1].real(network.run(planes)) - expected
    assert error.std() <= 0.15 * expected.std()


def test_table_1_has_the_papers_size(rng):
    layers = import_graph(paper_mobunet(rng)).layers
    file = quantise(paper_mobunet(rng), plain_declaration(4), [harsh_inputs(rng, 4, 16, 16)])
    network = load_model(file.SerializeToString()).network
    assert 61_000 < sum(layer.weights.size for layer in layers) < 63_000
    # Folding the two classes into one logit saves half of the last 8 x 2 layer.
    assert sum(network.multiply_adds()) == 12_746 - 8


@pytest.mark.parametrize("head", ["Softmax", "LogSoftmax", "ArgMax", None])
def test_two_classes_become_the_logit_of_the_second(rng, head):
    graph = Graph(rng, 3)
    scores = graph.conv(graph.input, 2)
    planes = rng.normal(size=(3, 8, 8)).astype(np.float32)
    clear, cloud = run_file(graph.file(scores).SerializeToString(), planes)
    file = graph.file(graph.node(head, scores, axis=1) if head else scores)
    logit = run_float(cloud_layers(file, plain_declaration(3)), planes)[0]
    np.testing.assert_allclose(logit, cloud - clear, atol=1e-5)


def refusals(graph):
    x, constant = graph.input, graph.constant
    double = constant([1, 1, 2, 2])
    half = {"kernel_shape": [2, 2], "strides": [2, 2]}
    three = {"kernel_shape": [3, 3], "pads": [1] * 4}
    return {
        "globalaveragepool0.*tiles would show": lambda: graph.node("GlobalAveragePool", x),
        "reducemean0.*tiles would show": lambda: graph.node("ReduceMean", x, axes=[2, 3]),
        r"tanh0' \(Tanh\).*not supported": lambda: graph.node("Tanh", x),
        "mul0.*only be added": lambda: graph.node("Mul", x, x[0]),
        "conv0.*keep the grid's size": lambda: graph.node("Conv", x, graph.weights(1, 3, 3, 3)),
        "conv0.*spans 9": lambda: graph.conv(x, 1, (9, 9)),
        "conv0.*not all finite": lambda: graph.node(
            "Conv", x, constant(np.full((1, 3, 1, 1), np.nan))
        ),
        "resize0.*finer than the input": lambda: graph.node("Resize", x, "", double),
        "resize1.*align_corners": lambda: graph.node(
            "Resize",
            graph.node("MaxPool", x, **half),
            *("", double),
            mode="linear",
            coordinate_transformation_mode="align_corners",
        ),
        "averagepool0.*count_include_pad": lambda: graph.node("AveragePool", x, **three),
        "relu1.*follows a Sigmoid": lambda: graph.node("Relu", graph.node("Sigmoid", x)),
        "concat1.*different sizes": lambda: graph.node(
            "Concat", graph.node("MaxPool", x, **half), x[0], axis=1
        ),
        "smaller than the input": lambda: graph.node("MaxPool", x, **half),
        "ends in 5 channel": lambda: graph.conv(x, 5),
        "600 channels": lambda: graph.conv(graph.node("Relu", graph.conv(x, 600, (1, 1))), 1),
    }


@pytest.mark.parametrize("message", refusals(Graph(None, 3)))
def test_what_cannot_fly_is_refused_by_name(rng, message):
    graph = Graph(rng, 3)
    file = graph.file(refusals(graph)[message]())
    with pytest.raises(ModelError, match=message):
        data = quantise(file, plain_declaration(3), [harsh_inputs(rng, 3, 8, 8)])
        build_blob(load_model(data.SerializeToString()))


@pytest.mark.parametrize("opset", [11, 13, 18])
@pytest.mark.parametrize("any_size", [False, True])
def test_what_pytorch_exports(rng, opset, any_size):
    torch = pytest.importorskip("torch")
    nn, functional = torch.nn, torch.nn.functional

    class Everything(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(
                nn.BatchNorm2d(3),
                nn.Conv2d(3, 6, 3, padding=1, padding_mode="reflect"),
                nn.LeakyReLU(0.1),
                nn.Conv2d(6, 6, 3, padding="same", groups=6),
                nn.ReLU6(),
            )
            self.down = nn.Sequential(
                nn.ZeroPad2d((0, 1, 0, 1)),
                nn.Conv2d(6, 8, 3, stride=2),
                nn.BatchNorm2d(8),
                nn.AvgPool2d(3, 2, 1),
                nn.Dropout(),
                nn.ConvTranspose2d(8, 5, 2, 2),
                nn.BatchNorm2d(5),
                nn.MaxPool2d(2, ceil_mode=True),
                nn.Upsample(scale_factor=2),
            )
            self.head = nn.Conv2d(11, 1, 3, padding=2, dilation=2, padding_mode="replicate")

        def forward(self, x):
            full = self.stem((x - 0.3) / 0.5)
            raised = functional.interpolate(self.down(full), full.shape[2:], mode="bilinear")
            return torch.sigmoid(self.head(torch.cat([raised, full + full], 1))).squeeze(1)

    torch.manual_seed(0)
    planes = torch.from_numpy(rng.normal(size=(1, 3, 16, 24))).float()
    network, stream = Everything(), io.BytesIO()
    network(planes)
    axes = {"x": {2: "rows", 3: "columns"}} if any_size else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {"input_names": ["x"], "dynamic_axes": axes, "opset_version": opset}
        torch.onnx.export(network.eval(), (planes,), stream, dynamo=False, **options)
    layers = cloud_layers(onnx.load_model_from_string(stream.getvalue()), plain_declaration(3))
    expected = torch.logit(network(planes)).detach().numpy()
    np.testing.assert_allclose(run_float(layers, planes[0].numpy()), expected, atol=1e-4)


def test_a_model_quantised_by_onnxruntime_is_rescaled(rng, tmp_path):
    from onnxruntime import quantization

    graph = Graph(rng, 3)
    hidden = graph.node("Relu", graph.conv(graph.input, 8))
    file = graph.file(graph.conv(hidden, 1))
    planes = harsh_inputs(rng, 3, 32, 32)
    real = planes / np.float32(32)

    class Reader(quantization.CalibrationDataReader):
        feeds = iter([{"x": real[None]}])

        def get_next(self):
            return next(self.feeds, None)

    onnx.save(file, tmp_path / "float.onnx")
    quantization.quantize_static(
        tmp_path / "float.onnx", tmp_path / "qdq.onnx", Reader(), per_channel=True
    )
    theirs = onnx.load(tmp_path / "qdq.onnx")
    assert "Relu" not in {node.op_type for node in theirs.graph.node}
    ours = load_model(quantise(theirs, plain_declaration(3), [planes]).SerializeToString())
    expected = run_file(file.SerializeToString(), real)[0]
    assert (ours.logits(planes) - expected).std() < 0.05 * expected.std()
