"""onnxruntime, as the outside judge of the integer network."""

from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from cloudsieve_golden.screening.layers import Floats, pad_to_stride
from cloudsieve_golden.screening.network import Network


def run_file(file: bytes, planes: Floats) -> Floats:
    """An ONNX file's output for (planes, rows, columns)."""
    return run_session(file, planes[None])[0]


def run_session(file: bytes, given: NDArray[Any]) -> NDArray[Any]:
    options = onnxruntime.SessionOptions()
    # Optimisation fuses QDQ into integer kernels, which saturate on processors without VNNI.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # Its errors are raised, and need not be printed too.
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: given})[0]


def run_quantised(file: bytes, network: Network, planes: NDArray[np.int8]) -> NDArray[np.int16]:
    """What `Network.run` must give, from the file that ``network`` was read from."""
    real = run_file(file, network.formats[0].real(pad_to_stride(network.layers, planes)))
    integers = np.ldexp(real, -network.formats[-1].exponent)
    return integers[:, : planes.shape[1], : planes.shape[2]].astype(np.int16)
