"""Choose power-of-two scales from calibration data, and round a float network to integers."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from cloudsieve_firmware.compiler import rewrites
from cloudsieve_firmware.compiler.heads import with_one_logit
from cloudsieve_firmware.compiler.importer import import_graph
from cloudsieve_firmware.compiler.writer import declare, write_network
from cloudsieve_golden.model import Declaration, ModelError
from cloudsieve_golden.screening import network
from cloudsieve_golden.screening.layers import (
    MOVING,
    WEIGHTED,
    Floats,
    Format,
    Layer,
    Op,
    apply,
    pad_to_stride,
)
from cloudsieve_golden.screening.network import MAX_SHIFT, MAX_WEIGHT, MIN_SHIFT, SUM_LIMIT, Network

LOGIT_FORMAT = Format(-4, True)  # Probabilities from 0.0003 to 0.9996.
CALIBRATION_CELLS = 1 << 18
SMALLEST_CROP = 32
SAMPLED_VALUES = 1 << 17
TRIED_EXPONENTS = 4
EXPONENT_LIMIT = 30

Batch = list[Floats]  # one tensor's values on each calibration grid


def quantise(
    file: onnx.ModelProto,
    declaration: Declaration,
    calibration: Sequence[NDArray[np.int8]],
    cloud_classes: Sequence[int] | None = None,
) -> onnx.ModelProto:
    """Compile a float or QDQ network. ``calibration`` holds its int8 inputs for some scenes."""
    layers = cloud_layers(file, declaration, cloud_classes)
    integers = quantise_layers(layers, declaration.inputs.exponent, calibration, LOGIT_FORMAT)
    return declare(write_network(integers), declaration)


def cloud_layers(
    file: onnx.ModelProto, declaration: Declaration, cloud_classes: Sequence[int] | None = None
) -> list[Layer]:
    """The file's network as float layers that end in the logit of cloud."""
    graph, declared = import_graph(file), len(declaration.inputs.planes)
    if graph.planes != declared:
        raise ModelError(f"the network takes {graph.planes} planes, but {declared} are declared")
    return rewrites.simplified(with_one_logit(graph.layers, graph.head, cloud_classes))


def run_float(
    layers: Sequence[Layer], planes: Floats, steps: Mapping[int, float] | None = None
) -> Floats:
    """The float network's output, with the grid padded as the integer network pads it.

    Each tensor in ``steps`` is rounded to its step.
    """
    tensors = {0: [pad_to_stride(layers, planes)]}
    for tensor, layer, inputs in _in_order(layers, tensors):
        tensors[tensor] = [layer.activation(sums) for sums in _float_step(layer, inputs)]
        if step := (steps or {}).get(tensor):
            tensors[tensor] = [np.rint(each / step) * step for each in tensors[tensor]]
    return tensors[len(layers)][0][:, : planes.shape[1], : planes.shape[2]]


def quantise_layers(
    layers: Sequence[Layer],
    input_exponent: int,
    calibration: Sequence[NDArray[np.int8]],
    output: Format | None = None,
) -> Network:
    if not calibration:
        raise ModelError("at least one calibration scene is needed")
    side = max(math.isqrt(CALIBRATION_CELLS // len(calibration)), SMALLEST_CROP)
    batch = [pad_to_stride(layers, _middle(grid, side)).astype(np.float32) for grid in calibration]
    formats, means = _observe(layers, Format(input_exponent, True), batch)
    if output and formats[-1].signed and (layers[-1].op in WEIGHTED or layers[-1].activation.curve):
        formats[-1] = output
    _share_formats(layers, formats)

    built: list[Layer] = []
    renamed, built_formats = {0: 0}, [formats[0]]

    def emit(layer: Layer, inputs: Sequence[Batch]) -> Batch:
        given = [built_formats[source] for source in layer.sources]
        built.append(layer)
        built_formats.append(layer.format)
        return [network.step(layer, each, given) for each in zip(*inputs, strict=True)]

    tensors = {0: batch}
    for tensor, original, inputs in _in_order(layers, tensors):
        sources, result = [renamed[source] for source in original.sources], formats[tensor]
        for index, source in enumerate(sources):
            if original.op is Op.CONCAT and built_formats[source] != result:
                name, channels = f"{original.name}/rescale", len(inputs[index][0])
                rescale = Layer(name, Op.LOOKUP, (source,), channels, format=result)
                inputs[index], sources[index] = emit(rescale, [inputs[index]]), len(built)
        layer = replace(original, sources=tuple(sources), format=result)
        if _saturation_suffices(layer, built_formats[sources[0]]):
            tensors[tensor], renamed[tensor] = inputs[0], sources[0]
            continue
        if layer.op in WEIGHTED:
            layer = _round_weights(layer, built_formats[sources[0]], inputs[0], means[tensor])
        tensors[tensor], renamed[tensor] = emit(layer, inputs), len(built)
    return Network(len(calibration[0]), input_exponent, tuple(built))


def best_format(values: Floats, signed: bool) -> Format:
    """The scale with the least squared error; it may clip a few outliers."""
    peak = float(np.abs(values).max())
    if not math.isfinite(peak):
        raise ModelError("the network overflows on the calibration scenes")
    widest = math.ceil(math.log2((peak or 1) / Format(0, signed).limits[1]))
    widest = min(max(widest, -EXPONENT_LIMIT), EXPONENT_LIMIT)

    def error(tried: Format) -> float:
        return float(np.square(tried.real(tried.round(values)) - values, dtype=np.float64).sum())

    return min((Format(widest - finer, signed) for finer in range(TRIED_EXPONENTS)), key=error)


def _saturation_suffices(layer: Layer, source: Format) -> bool:
    """Whether a layer is a clip that no value of its source's format could reach."""
    if not rewrites.is_clip(layer) or layer.format != source:
        return False
    ends = np.array(source.limits)
    return np.array_equal(network.lookup(layer, source, ends), ends)


def _middle(grid: NDArray[Any], side: int) -> NDArray[Any]:
    top, left = (max(size - side, 0) // 2 for size in grid.shape[1:])
    return grid[:, top : top + side, left : left + side]


def _in_order(
    layers: Sequence[Layer], tensors: dict[int, Batch]
) -> Iterator[tuple[int, Layer, list[Batch]]]:
    """Each layer with its inputs, which leave ``tensors`` at their last use."""
    last_reader = {source: layer for layer in layers for source in layer.sources}
    for tensor, layer in enumerate(layers, 1):
        yield tensor, layer, [tensors[source] for source in layer.sources]
        for source in set(layer.sources):
            if last_reader[source] is layer:
                del tensors[source]


def _float_step(layer: Layer, inputs: Sequence[Batch]) -> Batch:
    """The layer's values before its activation."""
    if layer.op is Op.LOOKUP:
        return inputs[0]
    return [apply(layer, each) for each in zip(*inputs, strict=True)]


def _channel_means(batch: Batch) -> NDArray[np.float64]:
    total = sum(each.sum(axis=(1, 2), dtype=np.float64) for each in batch)
    return np.asarray(total / sum(each[0].size for each in batch))


def _observe(
    layers: Sequence[Layer], source: Format, batch: Batch
) -> tuple[list[Format], dict[int, NDArray[np.float64]]]:
    """Run the float network for each tensor's best format, and its mean before activation."""
    tensors = {0: [source.real(each) for each in batch]}
    formats, means, ranges = [source], {}, rewrites.value_ranges(layers)
    readers = Counter(source for layer in layers for source in layer.sources)
    # A tensor that only a clip reads needs no range beyond the clip's.
    clips = {
        layer.sources[0]: layer.activation
        for layer in layers
        if rewrites.is_clip(layer) and readers[layer.sources[0]] == 1
    }
    for tensor, layer, inputs in _in_order(layers, tensors):
        sums = _float_step(layer, inputs)
        means[tensor] = _channel_means(sums)
        tensors[tensor] = [layer.activation(each) for each in sums]
        values = np.concatenate([each.ravel() for each in tensors[tensor]])
        # An odd step, so that the sample does not fall on the same few columns.
        sample = values[:: values.size // SAMPLED_VALUES | 1]
        clip = clips.get(tensor, rewrites.LINEAR)
        formats.append(best_format(clip(sample), signed=max(ranges[tensor][0], clip.low) < 0))
    return formats, means


def _share_formats(layers: Sequence[Layer], formats: list[Format]) -> None:
    """Coarsen scales until the sources of each concatenation agree, where they can."""
    origins = [0]  # the tensor whose format each one inherits
    for tensor, layer in enumerate(layers, 1):
        inherits = layer.op in MOVING and layer.op is not Op.CONCAT
        origins.append(origins[layer.sources[0]] if inherits else tensor)
    before = None
    while before != formats:
        before = list(formats)
        for tensor, layer in enumerate(layers, 1):
            if layer.op is Op.CONCAT:
                members = [tensor, *(origins[source] for source in layer.sources)]
                alike = [each for each in members if formats[each].signed == formats[tensor].signed]
                coarsest = max(formats[each] for each in alike)
                for each in filter(None, alike):
                    formats[each] = coarsest
    formats[:] = [formats[origin] for origin in origins]


def _round_weights(layer: Layer, source: Format, batch: Batch, mean: NDArray[Any]) -> Layer:
    """The finest weights that cannot overflow, with a bias that restores the float mean."""
    gain = layer.weights * 2.0 ** (source.exponent - layer.format.exponent)
    peaks = np.abs(gain).max(axis=(1, 2, 3)).clip(min=2.0**-MAX_SHIFT)
    shifts = np.floor(np.log2(MAX_WEIGHT / peaks)).clip(MIN_SHIFT, MAX_SHIFT).astype(np.int32)
    while True:
        weights = np.rint(gain * 2.0 ** shifts[:, None, None, None]).clip(-MAX_WEIGHT, MAX_WEIGHT)
        rounded = replace(layer, weights=weights.astype(np.int8), bias=np.zeros(layer.channels))
        products = _channel_means([apply(rounded, [each]) for each in batch])
        bias = np.rint(mean * 2.0 ** (shifts - layer.format.exponent) - products)
        bias = bias.clip(-SUM_LIMIT, SUM_LIMIT).astype(np.int32)
        rounded = replace(rounded, bias=bias, shifts=shifts)
        overflows = network.largest_sums(rounded, source) >= SUM_LIMIT
        if not overflows.any():
            return rounded
        if shifts[overflows].min() == MIN_SHIFT:
            raise ModelError(f"the sums of {layer.name} are too large for 24 bits")
        shifts = shifts - overflows
