"""A file's index: its records as blocks, in trees that say which block needs which.

A packet is useless without the coarser ones over the same rows. So the packets under one
coarsest packet of a strip form a tree, whose leaves are the finest packets. A node has one block
for each group of bands. Block 0 spans the whole file, so every byte is in some block.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding.parameters import LANES, Coding
from cloudsieve_golden.downlink.layout import CLEAR_VALUE, CLOUD_VALUE, UNSCREENED_VALUE, Lead
from cloudsieve_golden.downlink.packets import Stored
from cloudsieve_golden.formats import grids, records
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.formats.header import Header, parse_header
from cloudsieve_golden.formats.records import CRC_BYTES, HEAD_BYTES, Kind, Place, Record
from cloudsieve_golden.screening import cells

_FRAMING = HEAD_BYTES + CRC_BYTES
_CELL_VALUES = np.zeros(256, np.int64)
_CELL_VALUES[[CellClass.CLEAR, CellClass.CLOUD]] = CLEAR_VALUE, CLOUD_VALUE


class Node(NamedTuple):
    """Nodes are numbered depth first, so a node's descendants run up to ``end``."""

    resolution: int
    top: int  # In rows of pixels from the tree's top.
    parent: int
    end: int


@cache
def tree_shape(levels: int) -> tuple[Node, ...]:
    height = Coding(1, 1, 1, 8, levels=levels).packet_height
    nodes: list[Node] = []

    def grow(resolution: int, top: int, parent: int) -> None:
        number = len(nodes)
        nodes.append(Node(resolution, top, parent, 0))
        if resolution < levels:
            for below in range(top, top + height(resolution), height(resolution + 1)):
                grow(resolution + 1, below, number)
        nodes[number] = nodes[number]._replace(end=len(nodes))

    grow(0, 0, 0)
    return tuple(nodes)


@cache
def _node_numbers(levels: int) -> dict[tuple[int, int], int]:
    return {(node.resolution, node.top): at for at, node in enumerate(tree_shape(levels))}


class Part:
    """Where one part's blocks lie in the index: the `Lead` blocks, then its trees."""

    def __init__(self, header: Header, first: int) -> None:
        coding = self.coding = header.coding
        self.header, self.first = header, first
        self.nodes, self.groups = tree_shape(coding.levels), -(-coding.bands // LANES)
        has_packets = header.verdict.keep and coding.kept_resolutions
        self.strips = len(coding.strips) if has_packets else 0
        self.tree_rows = coding.packet_rows(0)
        self.trees = self.strips * self.tree_rows
        start = first + len(Lead)
        self.blocks = slice(start, start + self.trees * len(self.nodes) * self.groups)
        self.masks: list[Record] = []

    def block_of(self, place: Place) -> int | None:
        coding = self.coding
        if place.resolution > coding.levels or place.strip >= self.strips:
            return None
        top = place.row * coding.packet_height(place.resolution)
        if top >= coding.height or place.band // LANES >= self.groups:
            return None
        row, within = divmod(top, coding.packet_height(0))
        node = _node_numbers(coding.levels)[place.resolution, within]
        node += (place.strip * self.tree_rows + row) * len(self.nodes)
        return int(self.blocks.start + node * self.groups + place.band // LANES)

    def values(self) -> NDArray[np.int64]:
        """Each node's value, as (trees, nodes). Only leaves have any."""
        coding, levels = self.coding, self.coding.levels
        rows, columns = cells.shape(coding)
        per_pixel = _CELL_VALUES[grids.parse_mask(self.header, self.masks)[:rows]]
        if not self.header.verdict.screened:
            per_pixel[:] = UNSCREENED_VALUE
        heights, widths = (
            np.minimum(side - (np.arange(count) << levels), 1 << levels)
            for side, count in ((coding.height, rows), (coding.width, columns))
        )
        sums = per_pixel * np.outer(heights, widths)
        for axis, step in enumerate((coding.packet_height(levels), coding.strip_width)):
            sums = np.add.reduceat(sums, range(0, sums.shape[axis], step >> levels), axis)
        leaves = [at for at, node in enumerate(self.nodes) if node.resolution == levels]
        by_strip = np.zeros((self.strips, self.tree_rows * len(leaves)), np.int64)
        by_strip[:, : len(sums)] = sums.T[: self.strips]
        values = np.zeros((self.trees, len(self.nodes)), np.int64)
        values[:, leaves] = by_strip.reshape(self.trees, len(leaves))
        return values


@dataclass(eq=False)
class Index:
    """``spans`` has each block's start and stop in the file; both are 0 if it has no record."""

    file_id: bytes
    spans: NDArray[np.int64]
    parts: list[Part]
    values: list[NDArray[np.int64]]
    requests: NDArray[np.uint8] = field(init=False)

    def __post_init__(self) -> None:
        self.requests = np.zeros(len(self.spans), np.uint8)


def _walk(file: Stored) -> Iterator[tuple[int, int, bytes]]:
    """Each record's start, stop and head, by their stated lengths, up to any that is broken."""
    start, size = 0, len(file)
    while start + _FRAMING <= size:
        head = file[start : start + HEAD_BYTES]
        stop = start + _FRAMING + int.from_bytes(head[-2:], "little")
        if not head.startswith(records.SYNC) or stop > size:
            return
        yield start, stop, head
        start = stop


def file_id(file: Stored) -> bytes:
    """A CRC-32 of the records' CRCs and of any bytes after the last record, then the size.

    The records' CRCs already vouch for their payloads, so the ARM need not read those.
    """
    digest = stop = 0
    for _, stop, _ in _walk(file):
        digest = zlib.crc32(file[stop - CRC_BYTES : stop], digest)
    digest = zlib.crc32(file[stop : len(file)], digest)
    return digest.to_bytes(4, "big") + len(file).to_bytes(4, "big")


def build_index(file: Stored) -> Index:
    """Records that have no place in a part are left to block 0."""
    spans, parts = [[0, len(file)]], list[Part]()
    part = None

    def cover(block: int | None, start: int, stop: int) -> None:
        if block is not None:
            spans[block] = [spans[block][0] if spans[block][1] else start, stop]

    for start, stop, head in _walk(file):
        kind, address = records.file_order(head)
        if kind == Kind.HEADER:
            part = _read_part(file, start, stop, len(spans))
            if part:
                parts.append(part)
                spans += [[0, 0]] * (part.blocks.stop - part.first)
        if part is None:
            continue
        if kind in (Kind.HEADER, Kind.MASK, Kind.PREVIEW):
            cover(part.first + Lead.PREVIEW, start, stop)
        if kind in (Kind.HEADER, Kind.MASK, Kind.NO_DATA):
            cover(part.first + Lead[Kind(kind).name], start, stop)
        if kind == Kind.MASK:
            payload = file[start + HEAD_BYTES : stop - CRC_BYTES]
            part.masks.append(Record(kind, address, payload, start))
        if kind == Kind.PACKET:
            cover(part.block_of(Place.at(address)), start, stop)
    values = [part.values() for part in parts]
    for part in parts:
        part.masks.clear()
    return Index(file_id(file), np.array(spans, np.int64), parts, values)


def _read_part(file: Stored, start: int, stop: int, first: int) -> Part | None:
    try:
        part = Part(parse_header(file[start + HEAD_BYTES : stop - CRC_BYTES]), first)
    except ValueError:
        return None
    # A damaged header must not claim an index out of all proportion to the file.
    return part if part.trees * part.groups * _FRAMING <= len(file) - stop else None
