"""Holds the importer's reading of a user's file against onnxruntime's run of that file."""

from collections.abc import Sequence

import numpy as np
import onnx

from cloudsieve_firmware.compiler import rewrites
from cloudsieve_firmware.compiler.importer import FloatGraph, import_graph
from cloudsieve_firmware.compiler.quantiser import run_float
from cloudsieve_firmware.compiler.runtime import run_session
from cloudsieve_golden.model import ModelError
from cloudsieve_golden.screening.layers import Floats

_FLOAT_TOLERANCE = 1e-3  # Of the output's largest value.
# A QDQ file rounds every tensor. It may differ from our reading by this many times as much as the
# same rounding, simulated, does.
_ROUNDING_TOLERANCE = 2
_IGNORED_SHARE = 0.005  # A near tie may fall either way in an argmax.


def check_reading(file: onnx.ModelProto, calibration: Sequence[Floats]) -> None:
    """Compare the two on pieces of the calibration grids, and on noise beyond their range."""
    graph = import_graph(file)
    layers = rewrites.simplified(graph.layers)
    for planes in _trial_inputs(graph, calibration):
        theirs = _run_their_file(file, graph, planes)
        ours = _finished(graph, run_float(layers, planes))
        if theirs.size != ours.size:
            raise ModelError(f"onnxruntime gives an output of shape {theirs.shape}, and we do not")
        allowed = _FLOAT_TOLERANCE * np.abs(ours).max() + graph.output_step
        if graph.steps:
            rounded = _finished(graph, run_float(graph.layers, planes, graph.steps))
            allowed += _ROUNDING_TOLERANCE * np.abs(rounded - ours).max()
        errors = np.abs(theirs.ravel() - ours)
        if not np.mean(errors <= allowed) >= 1 - _IGNORED_SHARE:
            worst = errors.argmax()
            raise ModelError(
                f"onnxruntime gives {theirs.flat[worst]:.4g} where our reading of the file gives "
                f"{ours[worst]:.4g}, so the compiler would misread it. Export it another way, "
                "with the operators that docs/networks.md lists"
            )


def _trial_inputs(graph: FloatGraph, calibration: Sequence[Floats]) -> list[Floats]:
    rows, columns = graph.sides
    real = np.empty((graph.planes, rows, columns), np.float32)
    bands = np.array_split(np.arange(rows), min(len(calibration), rows))
    for band, grid in zip(bands, calibration, strict=False):
        real[:, band] = grid.take(band, 1, mode="wrap").take(range(columns), 2, mode="wrap")
    low, high = real.min(axis=(1, 2), keepdims=True), real.max(axis=(1, 2), keepdims=True)
    shares = np.random.default_rng(0).uniform(-0.5, 1.5, real.shape)
    return [real, (low + shares * (high - low)).astype(np.float32)]


def _run_their_file(file: onnx.ModelProto, graph: FloatGraph, planes: Floats) -> Floats:
    stated = graph.input.type.tensor_type
    batch = planes[None].repeat(stated.shape.dim[0].dim_value or 1, 0).transpose(graph.input_order)
    given = batch.astype(onnx.helper.tensor_dtype_to_np_dtype(stated.elem_type))
    try:
        output = run_session(file.SerializeToString(), given)
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise ModelError(f"onnxruntime cannot run it, so it cannot be checked: {error}") from None
    return np.split(output, len(batch))[0].astype(np.float32)


def _finished(graph: FloatGraph, scores: Floats) -> Floats:
    """The scores after the file's own head, in the order of the file's output."""
    match graph.head:
        case "Sigmoid":
            scores = (1 + np.tanh(scores / 2)) / 2
        case "Softmax" | "LogSoftmax":
            scores = scores - np.logaddexp.reduce(scores, axis=0)
            scores = np.exp(scores) if graph.head == "Softmax" else scores
        case "ArgMax":
            scores = scores.argmax(axis=0).astype(np.float32)
    return scores.ravel()[graph.output_positions.ravel()]
