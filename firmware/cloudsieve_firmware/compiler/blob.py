"""The bytes that the firmware runs: a header, the planes, the nodes, then each node's data.

In the firmware every value is an unsigned byte (a signed one has 128 added), and channels come in
blocks of four. Sums are kept times 256, which lets one word hold four weights; see kernels.h.
"""

import zlib
from ctypes import (
    LittleEndianStructure,
    c_int8,
    c_int16,
    c_int32,
    c_uint8,
    c_uint16,
    c_uint32,
    sizeof,
)
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from cloudsieve_firmware.compiler.joining import joined
from cloudsieve_firmware.compiler.schedule import BLOCK_CHANNELS, Node, schedule
from cloudsieve_golden.capture import band_tag
from cloudsieve_golden.coding.parameters import LANES
from cloudsieve_golden.features import PLANE_KINDS, SUM_BITS, Inputs
from cloudsieve_golden.formats.fields import LOGIT_BITS
from cloudsieve_golden.formats.header import DIGEST_BYTES
from cloudsieve_golden.interfaces.registers import WAVELETS
from cloudsieve_golden.model import Model, ModelError
from cloudsieve_golden.operator.layout import ModelName
from cloudsieve_golden.screening.layers import WEIGHTED, Border, Format, Layer, Op
from cloudsieve_golden.screening.network import addition_shifts, lookup

MAGIC = int.from_bytes(b"CSM3", "little")  # The last character is the version.
BORDERS: tuple[Border, ...] = get_args(Border)
SUM_SHIFT = 8
MAX_NODES = 120
MAX_CHANNELS = 512
MAX_HALVINGS = 5
MAX_LAG = 1023
MAX_LOGIT_SHIFT = 15  # A 16-bit threshold gives the same result under any longer shift.


class BlobHeader(LittleEndianStructure):
    """``crc`` covers the rest of the blob's ``bytes``. Thresholds are in offset binary.

    ``rebuilt`` is the node of a detector's output, or 0. With one, a `BlobDetector` ends the blob.
    A mission's threshold, shifted right by ``logit_shift``, is in steps of the network's output.
    ``reach`` is how many cells away an input can still change an output.
    """

    _fields_ = (
        ("crc", c_uint32),
        ("magic", c_uint32),
        ("bytes", c_uint32),
        ("digest", c_uint8 * DIGEST_BYTES),
        ("wavelet", c_uint8),
        ("levels", c_uint8),
        ("bands", c_uint8),
        ("planes", c_uint8),
        ("nodes", c_uint16),
        ("halvings", c_uint8),
        ("rebuilt", c_uint8),
        ("cloud_threshold", c_uint16),
        ("sure_threshold", c_uint16),
        ("reach", c_uint32),
        ("logit_shift", c_int8),
        ("despeckle", c_uint8),
        ("mll_bias", c_int16),
        ("tag", c_uint32 * LANES),
    )


class BlobDetector(LittleEndianStructure):
    _fields_ = (("threshold", c_uint16), ("run_limit", c_uint16))


class BlobPlane(LittleEndianStructure):
    """``band`` and ``other`` index the header's tags."""

    _fields_ = (
        ("kind", c_uint8),
        ("band", c_uint8),
        ("other", c_uint8),
        ("level", c_uint8),
        ("log_floor", c_int32),
        ("multiplier", c_int32),
        ("addend", c_int32),
    )


class BlobNode(LittleEndianStructure):
    """``data`` is an offset into the blob. ``border`` is what readers see beyond the grid.

    A convolution has no weights for its source's ``unread`` first and last blocks of channels. A
    small 1x1 one may have two sources, which it reads as if they were concatenated.
    """

    _fields_ = (
        ("op", c_uint8),
        ("sources", c_uint8),
        ("source", c_uint8 * 2),
        ("halvings", c_uint8),
        ("stride_bits", c_uint8),
        ("height", c_uint8),
        ("width", c_uint8),
        ("top", c_uint8),
        ("left", c_uint8),
        ("border", c_uint8),
        ("is_signed", c_uint8),
        ("channels", c_uint16),
        ("lag", c_uint16),
        ("depth", c_uint16),
        ("shared", c_uint16),
        ("unread", c_uint16 * 2),
        ("data", c_uint32),
    )


def zero_of(values: Format) -> int:
    return -values.limits[0]


def build_blob(model: Model) -> bytes:
    declared, (inputs, network, rebuilt) = model.declaration, joined(model)
    nodes = schedule(network)
    _check_limits(nodes)
    cloud, sure = (each + zero_of(model.network.formats[-1]) for each in model.thresholds)
    planes, table, data = _planes(inputs), b"", b""
    data_at = sizeof(BlobHeader) + len(planes) + len(nodes) * sizeof(BlobNode)
    for node in nodes:
        table += bytes(_node_fields(node, data_at + len(data)))
        data += node_data(node.layer, [nodes[source].layer for source in node.layer.sources])
    if model.detector:
        data += bytes(BlobDetector(model.detector.threshold, model.detector.run_limit))
    logit_shift = LOGIT_BITS + model.network.formats[-1].exponent
    header = BlobHeader(
        magic=MAGIC,
        bytes=data_at + len(data),
        digest=tuple(model.digest),
        wavelet=WAVELETS.index(declared.wavelet),
        levels=declared.levels,
        bands=len(inputs.bands),
        planes=len(inputs.planes),
        nodes=len(nodes),
        halvings=max(network.halvings),
        rebuilt=rebuilt,
        cloud_threshold=cloud,
        sure_threshold=sure,
        reach=model.network.reach,
        logit_shift=min(max(logit_shift, -MAX_LOGIT_SHIFT), MAX_LOGIT_SHIFT),
        despeckle=declared.despeckle,
        mll_bias=declared.inputs.mll_bias_steps,
        tag=tuple(map(band_tag, inputs.bands)),
    )
    return sealed(bytes(header) + planes + table + data)


def sealed(blob: bytes) -> bytes:
    """The blob with its CRC filled in."""
    rest = blob[BlobHeader.magic.offset :]
    return zlib.crc32(rest).to_bytes(4, "little") + rest


def name_of(blob: bytes) -> ModelName:
    head = BlobHeader.from_buffer_copy(blob)
    return ModelName(head.digest, head.crc, head.bytes)


def node_data(layer: Layer, sources: list[Layer]) -> bytes:
    if layer.op in WEIGHTED:
        before, after = _unread_blocks(layer)
        blocks = -(-layer.weights.shape[1] // BLOCK_CHANNELS)
        read = slice(before * BLOCK_CHANNELS, (blocks - after) * BLOCK_CHANNELS)
        return b"".join(_phase(layer, taps[:, read], sources[0].format) for taps in _phases(layer))
    if layer.op is Op.LOOKUP:
        integers = np.arange(256) - zero_of(sources[0].format)
        table = lookup(layer, sources[0].format, integers) + zero_of(layer.format)
        return table.astype(np.uint8).tobytes()
    if layer.op is Op.ADD:
        formats = [source.format for source in sources]
        *ups, down = addition_shifts(formats, layer.format)
        zeros = sum(zero_of(each) << up for each, up in zip(formats, ups, strict=True))
        gains = [1 << (up + SUM_SHIFT) for up in ups]
        return _words([*gains, _term(-zeros, down, layer.format)])
    return b""


def _unread_blocks(layer: Layer) -> tuple[int, int]:
    """How many blocks of inputs, at each end, have no weight but 0."""
    if layer.op is not Op.CONV or len(layer.sources) > 1 or not layer.weights.any():
        return 0, 0
    read = np.flatnonzero(layer.weights.any(axis=(0, 2, 3))) // BLOCK_CHANNELS
    return int(read[0]), (layer.weights.shape[1] - 1) // BLOCK_CHANNELS - int(read[-1])


def _check_limits(nodes: list[Node]) -> None:
    for what, value, limit in (
        ("layers and copies", len(nodes), MAX_NODES),
        ("channels in one layer", max(node.layer.channels for node in nodes), MAX_CHANNELS),
        ("halvings of the grid", max(node.halvings for node in nodes), MAX_HALVINGS),
        ("rows of look-ahead", nodes[-1].lag, MAX_LAG),
    ):
        if value > limit:
            raise ModelError(f"the network has {value} {what}; the firmware takes {limit}")


def _planes(inputs: Inputs) -> bytes:
    packed = b""
    for plane in inputs.planes:
        multiplier, addend = plane.scaling(inputs.exponent)
        addend += 128 << SUM_BITS
        band, other = (inputs.bands.index(name) for name in (plane.band, plane.bands[-1]))
        kind = PLANE_KINDS.index(plane.kind)
        fields = BlobPlane(kind, band, other, plane.level, plane.log_floor, multiplier, addend)
        packed += bytes(fields)
    return packed


def _node_fields(node: Node, data: int) -> BlobNode:
    layer, window = node.layer, node.layer.window
    return BlobNode(
        op=layer.op,
        sources=len(layer.sources),
        source=layer.sources,
        halvings=node.halvings,
        stride_bits=window.stride.bit_length() - 1,
        height=window.size[0],
        width=window.size[1],
        top=window.pad[0],
        left=window.pad[1],
        border=BORDERS.index(node.border or "constant"),
        is_signed=layer.format.signed,
        channels=layer.channels,
        lag=node.lag,
        depth=node.depth,
        shared=node.shared,
        unread=_unread_blocks(layer),
        data=data,
    )


def _phases(layer: Layer) -> list[NDArray[Any]]:
    """A transposed convolution is an ordinary one for each position within its stride."""
    step = layer.window.stride if layer.op is Op.TRANSPOSED else 1
    return [layer.weights[:, :, y::step, x::step] for y, x in np.ndindex(step, step)]


def _phase(layer: Layer, taps: NDArray[Any], source: Format) -> bytes:
    """For each block of outputs: four terms, then the weights."""
    dense, spare = layer.op is not Op.DEPTHWISE, -layer.channels % BLOCK_CHANNELS
    spare_inputs = -taps.shape[1] % BLOCK_CHANNELS if dense else 0
    weights = np.pad(taps.astype(np.int64), ((0, spare), (0, spare_inputs), (0, 0), (0, 0)))
    shifts = np.pad(layer.shifts.astype(np.int64), (0, spare), "edge")
    bias = np.pad(layer.bias, (0, spare)) - zero_of(source) * weights.sum(axis=(1, 2, 3))
    terms = _term(bias, shifts, layer.format).reshape(-1, BLOCK_CHANNELS)
    # A sliding kernel takes a window's three columns together; the others take one at a time.
    tap_width = 3 if (layer.window.size[1], layer.window.stride) == (3, 1) else 1
    weights = weights.reshape(len(terms), BLOCK_CHANNELS, weights.shape[1], -1, tap_width)
    if dense:
        ordered = weights.transpose(0, 3, 2, 4, 1)  # block, tap, input, column, output
        halves = (ordered[..., 1::2] << SUM_SHIFT) + ordered[..., 0::2]
    else:
        halves = weights.transpose(0, 3, 2, 1, 4) << SUM_SHIFT  # block, tap, -, output, column
    return b"".join(
        _words(four) + block.astype("<i2").tobytes()
        for four, block in zip(terms, halves, strict=True)
    )


def _term(bias: Any, shift: Any, result: Format) -> Any:
    """The starting sum (the bias, the result's zero and a half) above the whole shift."""
    start = bias + (zero_of(result) << shift) + (1 << (shift - 1))
    return start << SUM_SHIFT | (shift + SUM_SHIFT)


def _words(values: Any) -> bytes:
    return np.asarray(values, np.int64).astype("<u4").tobytes()
