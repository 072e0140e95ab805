"""From outputs that differ to the coefficient, cell or activation behind them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.arm import Arm
from cloudsieve.fpga.streams import packets_of
from cloudsieve.ground.stock import Malformed, stock_decode
from cloudsieve.harness.checks import first_difference
from cloudsieve_golden.coding import wavelet
from cloudsieve_golden.coding.packets import blocks_at
from cloudsieve_golden.coding.parameters import BLOCK_ROWS, Coding, Orientation
from cloudsieve_golden.formats import codestream
from cloudsieve_golden.formats.records import Place
from cloudsieve_golden.model import Model
from cloudsieve_golden.screening.layers import Layer, Op, Window, pad_to_stride
from cloudsieve_golden.screening.network import Network

_BYTES_ACROSS = 32
_WINDOW_CELLS = 64  # a multiple of every network's stride


class Difference(NamedTuple):
    """Two planes to draw. ``text`` says more than the failed check did, or is empty.

    ``origin`` is the row and column of their first value; ``place`` is the packet at fault.
    """

    text: str
    expected: NDArray[Any]
    actual: NDArray[Any]
    origin: tuple[int, int] = (0, 0)
    place: Place | None = None


def first_index(expected: NDArray[Any], actual: NDArray[Any]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index((expected != actual).argmax(), expected.shape)))


def in_grids(expected: NDArray[Any], actual: NDArray[Any]) -> Difference | None:
    """The first plane that differs."""
    if expected.shape != actual.shape:
        return None
    plane = first_index(expected, actual)[:-2]
    return Difference("", expected[plane], actual[plane])


def in_bytes(expected: Sequence[bytes], actual: Sequence[bytes]) -> Difference:
    """The first records that differ, in rows of bytes; -1 is past the end."""
    pairs = zip([*expected, b""], [*actual, b""], strict=False)
    pair = next(pair for pair in pairs if pair[0] != pair[1])
    grids = np.full((2, -(-max(map(len, pair)) // _BYTES_ACROSS), _BYTES_ACROSS), -1)
    for grid, record in zip(grids, pair, strict=True):
        grid.flat[: len(record)] = list(record)
    return Difference("", grids[0], grids[1])


def in_packets(coding: Coding, expected: list[bytes], actual: list[bytes]) -> Difference:
    """A wrong coefficient of the finest level, since each level feeds the coarser ones."""
    right, given = packets_of(coding, expected), packets_of(coding, actual)
    wrong = [place for place in right if given.get(place) != right[place]]
    if not wrong:
        return in_bytes(expected, actual)
    place = max(wrong, key=lambda place: place.resolution)
    level = coding.level_of(place.resolution)
    origin = place.row * BLOCK_ROWS[level], coding.strips[place.strip].start >> level
    blocks = _decoded(coding, place, right[place])
    try:
        wrong_blocks, verdict = _decoded(coding, place, given[place]), "decodes to the right values"
    except KeyError:
        wrong_blocks, verdict = blocks, "is missing"
    except Malformed:
        wrong_blocks, verdict = blocks, "does not decode"
    where = f"band {place.band}, level {level}, sub-band"
    for name, block in blocks.items():
        axes = dict(zip(("row", "column"), origin, strict=True))
        if failure := first_difference(block, wrong_blocks[name], axes):
            return Difference(
                f"{where} {name}, {failure}", block, wrong_blocks[name], origin, place
            )
    corner = f"from row {origin[0]}, column {origin[1]}"
    text = f"{where} {'/'.join(blocks)}, {corner}: its packet {verdict}"
    return in_bytes([right[place]], [given.get(place, b"")])._replace(text=text, place=place)


def _decoded(coding: Coding, place: Place, packet: bytes) -> dict[str, NDArray[np.int32]]:
    carried = stock_decode(codestream.carrier(coding, {place: packet}, place.strip))
    blocks = blocks_at(coding, wavelet.forward(carried, "53", coding.levels), place)
    return {Orientation(orientation).name: block for orientation, (block, _) in blocks.items()}


def in_network(
    arm: Arm, model: Model, planes: NDArray[np.int8], widest_strip: int
) -> Difference | None:
    """The first layer that the ARM gets wrong, found by running the network cut off after each."""
    network = model.network

    def both(cut: Network, inputs: NDArray[np.int8]) -> tuple[NDArray[Any], NDArray[Any]]:
        arm.load(replace(model, network=cut, detector=None))
        return cut.run(inputs), arm.probe(inputs, widest_strip=widest_strip)

    whole = both(network, planes)
    if np.array_equal(*whole):
        return None
    # Each cut costs an upload and a run, so a part of a large grid serves if it shows the fault.
    half = _WINDOW_CELLS // 2
    top, left = (max(round(at / half) - 1, 0) * half for at in first_index(*whole)[1:])
    inputs = pad_to_stride(network.layers, planes)
    part = inputs[:, top : top + _WINDOW_CELLS, left : left + _WINDOW_CELLS]
    if np.array_equal(*both(network, part)):
        top, left, part = 0, 0, inputs
    found = _in_layer(network, len(network.layers), *whole, (0, 0))
    for tensor, halvings in list(enumerate(network.halvings))[1:-1]:
        expected, actual = both(_cut(network, tensor, Op.UPSAMPLE), part)
        # A halved tensor must be enlarged to be read, and the fault may lie in the enlarging.
        if halvings and not np.array_equal(expected, actual):
            expected, actual = both(_cut(network, tensor, Op.TRANSPOSED), part)
        if not np.array_equal(expected, actual):
            own = np.s_[:, :: 1 << halvings, :: 1 << halvings]
            if not np.array_equal(expected[own], actual[own]):
                origin = top >> halvings, left >> halvings
                found = _in_layer(network, tensor, expected[own], actual[own], origin)
                break
    arm.load(model)
    return found


def _in_layer(
    network: Network,
    tensor: int,
    expected: NDArray[Any],
    actual: NDArray[Any],
    origin: tuple[int, int],
) -> Difference:
    layer, channel = network.layers[tensor - 1], first_index(expected, actual)[0]
    failure = first_difference(
        expected, actual, {"channel": 0, "row": origin[0], "column": origin[1]}
    )
    text = f"layer {tensor} ({layer.name}, {layer.op.name.lower()}), {failure}"
    return Difference(text, expected[channel], actual[channel], origin)


def _cut(network: Network, last: int, enlarging: Op) -> Network:
    """The layers that tensor ``last`` needs, then whatever brings it to the input's size."""
    needed = {0, last}
    for tensor in range(last, 0, -1):
        needed.update(network.layers[tensor - 1].sources if tensor in needed else ())
    order = sorted(needed)
    kept = (network.layers[tensor - 1] for tensor in order[1:])
    layers = [replace(each, sources=tuple(map(order.index, each.sources))) for each in kept]
    channels = network.channels[last]
    copy = Layer("enlarge", enlarging, (), channels, Window(stride=2), format=network.formats[last])
    if enlarging is Op.TRANSPOSED:
        doubled = np.tile(2 * np.eye(channels, dtype=np.int8)[..., None, None], (2, 2))
        zeros = np.zeros(channels, np.int32)
        copy = replace(
            copy, window=Window((2, 2), 2), weights=doubled, bias=zeros, shifts=zeros + 1
        )
    for _ in range(network.halvings[last]):
        layers.append(replace(copy, sources=(len(layers),)))
    return replace(network, layers=tuple(layers))
