"""Mask and preview records: the cell grid, cut into blocks that each decode alone.

Blocks are narrow and tall because the ARM works down the grid in strips of whole blocks, as many
as its memory holds. The records are therefore the same whatever that width is.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats.header import MAX_PREVIEW_STEP, Header
from cloudsieve_golden.formats.records import CRC_BYTES, HEAD_BYTES, Kind, Record, frame
from cloudsieve_golden.screening import cells

BLOCK_COLUMNS = 8
MASK_BLOCK_ROWS = 128
PATCH_ROWS = 16  # A block's rows are flagged as open water so many at a time.
PREVIEW_BLOCK_SAMPLES = 64
BLOCK_COLUMN_BITS = 12  # A block's address is its row, above its column in so many bits.
NOT_RECEIVED = 254
_MASK_BLOCK = (MASK_BLOCK_ROWS, BLOCK_COLUMNS)
_PATCHES = (MASK_BLOCK_ROWS // PATCH_ROWS, 1)  # of a block
_CLASS_SHIFTS = np.arange(0, 2 * BLOCK_COLUMNS, 2, dtype=np.uint16)

Shape = tuple[int, ...]


class CellClass(IntEnum):
    CLEAR = 0
    CLOUD = 1
    SURE_CLOUD = 2
    NO_DATA = 3


def mask_records(
    classes: NDArray[np.uint8], part: int = 0, water: NDArray[np.bool_] | None = None
) -> list[bytes]:
    """A 16-bit word for each row of a block, less any last rows that repeat the one above.

    ``water`` flags each patch. A block that has any ends with a byte of those flags.
    """
    framed = []
    for address, window in _blocks(classes.shape, _MASK_BLOCK):
        block = classes[window]
        words = (block << _CLASS_SHIFTS[: block.shape[1]]).sum(axis=1).astype("<u2")
        changes = np.flatnonzero(words[1:] != words[:-1])
        needed = changes[-1] + 2 if changes.size else 1
        payload = words[:needed].tobytes()
        if water is not None and (flags := water[_window(address, _PATCHES)]).any():
            payload += np.packbits(flags, bitorder="little").tobytes()
        framed.append(frame(Kind.MASK, address, payload, part))
    return framed


def parse_mask(header: Header, records: Iterable[Record]) -> NDArray[np.uint8]:
    """Each cell's class, or `NOT_RECEIVED`. Records of other kinds are ignored."""
    if not header.verdict.screened:
        return np.full(cells.mask_shape(header.coding), CellClass.CLEAR, np.uint8)
    classes = np.full(cells.mask_shape(header.coding), NOT_RECEIVED, np.uint8)
    for record in records:
        if record.kind != Kind.MASK:
            continue
        block = classes[_window(record.address, _MASK_BLOCK)]
        if 0 < (rows := len(record.payload) // 2) <= len(block):
            words = np.frombuffer(record.payload, "<u2", rows).take(range(len(block)), mode="clip")
            block[:] = words[:, None] >> _CLASS_SHIFTS[: block.shape[1]] & 3
    return classes


def parse_water(header: Header, records: Iterable[Record]) -> NDArray[np.bool_]:
    """Which cells of the mask lie in a patch whose clear ground is open water."""
    water = np.zeros(cells.mask_shape(header.coding), np.bool_)
    for record in records:
        if record.kind == Kind.MASK and len(record.payload) % 2:
            block = water[_window(record.address, _MASK_BLOCK)]
            block[:] = record.payload[-1] >> np.arange(len(block))[:, None] // PATCH_ROWS & 1
    return water


def preview_step(coding: Coding, budget: int) -> int:
    """The smallest power of two that thins the preview's records to ``budget`` bytes, or 0."""
    cell_bytes = coding.surveyed_bands * _sample_type(coding).itemsize
    for step in (1 << bits for bits in range(MAX_PREVIEW_STEP.bit_length())):
        rows, columns = _thinned(coding, step)
        down, across = _preview_block(step)
        blocks = -(-rows // down) * -(-columns // across)
        if rows * columns * cell_bytes + blocks * (HEAD_BYTES + CRC_BYTES) <= budget:
            return step
    return 0


def preview_records(coding: Coding, mll: NDArray[np.int32], step: int) -> list[bytes]:
    """Every ``step``-th cell each way, clipped to the samples' range, a cell's bands together."""
    if not step:
        return []
    thinned = np.clip(mll[:, ::step, ::step], *coding.sample_range)
    samples = thinned.astype(_sample_type(coding)).transpose(1, 2, 0)
    return [
        frame(Kind.PREVIEW, address, samples[window].tobytes(), coding.part)
        for address, window in _blocks(samples.shape, _preview_block(step))
    ]


def parse_preview(
    header: Header, records: Iterable[Record]
) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """The thinned low-pass band as (bands, rows, columns), and which of its cells arrived."""
    coding, step = header.coding, header.verdict.preview_step
    received = np.zeros(_thinned(coding, step) if step else (0, 0), np.bool_)
    samples = np.zeros((*received.shape, coding.surveyed_bands), _sample_type(coding))
    for record in records:
        if record.kind == Kind.PREVIEW and step:
            window = _window(record.address, _preview_block(step))
            block = samples[window]
            if len(record.payload) == block.nbytes:
                block[:] = np.frombuffer(record.payload, block.dtype).reshape(block.shape)
                received[window] = True
    return samples.transpose(2, 0, 1).astype(np.int32), received


def _sample_type(coding: Coding) -> np.dtype[np.integer]:
    return np.dtype(f"<{'i' if coding.signed else 'u'}{-(-coding.depth // 8)}")


def _thinned(coding: Coding, step: int) -> tuple[int, int]:
    rows, columns = cells.shape(coding)
    return -(-rows // step), -(-columns // step)


def _preview_block(step: int) -> tuple[int, int]:
    across = max(BLOCK_COLUMNS // step, 1)
    return PREVIEW_BLOCK_SAMPLES // across, across


def _window(address: int, block: Shape) -> tuple[slice, ...]:
    place = divmod(address, 1 << BLOCK_COLUMN_BITS)
    return tuple(slice(at * size, (at + 1) * size) for at, size in zip(place, block, strict=True))


def _blocks(shape: Shape, block: Shape) -> Iterator[tuple[int, tuple[slice, ...]]]:
    for row, column in np.ndindex(-(-shape[0] // block[0]), -(-shape[1] // block[1])):
        address = row << BLOCK_COLUMN_BITS | column
        yield address, _window(address, block)
