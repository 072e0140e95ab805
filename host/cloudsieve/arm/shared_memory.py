"""The memory that the ARM and the FPGA share: an order going in, and a file coming out."""

from collections.abc import Iterator, Sequence
from ctypes import sizeof
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.fpga.payload_memory import plain_layout, store_frame, tables_of
from cloudsieve.mission import Payload
from cloudsieve_firmware.compiler.blob import build_blob
from cloudsieve_firmware.known_answers import known_answers
from cloudsieve_firmware.orders import (
    CACHE_LINE_BYTES,
    MEMORY_ADDRESS,
    Area,
    Mailbox,
    Order,
    StoredBand,
    StoredFrame,
)
from cloudsieve_golden import payload
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.parameters import LANES, Coding, Frame
from cloudsieve_golden.formats import header, nodata, parts
from cloudsieve_golden.formats.fields import SceneFields
from cloudsieve_golden.formats.grids import BLOCK_COLUMNS
from cloudsieve_golden.formats.parts import Context, Rectangle
from cloudsieve_golden.model import Model
from cloudsieve_golden.payload import FrameLayout
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.correction import ColumnTables

# The rest of the 32-bit address space, below the 512 MiB that a Cortex-M keeps for itself.
MAX_BYTES = 0xE0000000 - MEMORY_ADDRESS
_PAGE = 4096
_SELF_TEST_BYTES, _WORK_A_CELL = 8 << 20, 46  # Above what `sequencer_work_bytes` asks.
_PACKET_OVERHEAD = 64  # A record's framing, a packet's header and its blocks' last bytes.
_VLC_AND_STUFFING_BITS = 7  # For each sample, beyond its magnitude and sign.


@dataclass(frozen=True, eq=False)
class FlownScene:
    """A scene to fly. ``stored`` is a raw file that holds its pixels, to be loaded as it is."""

    capture: Capture
    pixels: Frame
    model: Model | None
    tables: ColumnTables | None = None
    segment_rows: int | None = None
    regions: Sequence[Rectangle] = ()
    stored: tuple[Path, FrameLayout] | None = None


class SharedMemory:
    """``bytes`` lie at `MEMORY_ADDRESS`, and begin with the ``mailbox``.

    The areas for the file are sized for the worst case, which costs nothing until they are written.
    """

    def __init__(self, request: FlownScene, speeds: Payload) -> None:
        capture, model = request.capture, request.model
        coding, self._size = capture.coding, sizeof(Mailbox)
        inputs = (
            build_blob(model) if model else b"",
            header.notes(capture),
            np.array(request.regions, "<u4").tobytes(),
            tables_of(request.tables).tobytes() if request.tables else b"",
        )
        blob, notes, regions, tables = areas = [self._take(len(each)) for each in inputs]
        path, layout = request.stored or (None, plain_layout(coding))
        self.frame = self._take(
            path.stat().st_size if path else coding.bands * coding.height * layout.row_bytes
        )
        order = Order(
            scene=header.scene_fields(replace(capture, coding=replace(coding, height=1))),
            rows=coding.height,
            segment_rows=min(request.segment_rows or 0, coding.height),
            anomaly_run=capture.anomaly_run,
            exact=capture.exact,
            region_count=len(request.regions),
            regions=regions.address,
            notes=notes.address,
            tables=tables.address,
            timeout_clocks=payload.DEFAULT_TIMEOUT,
            patience_ticks=_patience_ticks(speeds),
            repeat_passes=speeds.repeat_passes,
            known_answers=known_answers(capture),
            frame=_stored_frame(layout, self.frame.address),
        )
        self._take_outputs(order, request)
        self.bytes = np.zeros(-(-self._size // _PAGE) * _PAGE, np.uint8)
        self.mailbox = Mailbox.from_buffer(self.bytes.data)
        self.mailbox.model, self.mailbox.order = blob, order
        for area, content in zip(areas, inputs, strict=True):
            self[area][:] = np.frombuffer(content, np.uint8)
        if path:
            with path.open("rb") as stream:
                stream.readinto(self[self.frame].data)
        else:
            store_frame(coding, request.pixels, self[self.frame])

    def __getitem__(self, area: Area) -> NDArray[np.uint8]:
        return self.bytes[area.address - MEMORY_ADDRESS :][: area.bytes]

    @property
    def inputs(self) -> NDArray[np.uint8]:
        """The memory up to the frame's end. The rest is written before it is read."""
        return self.bytes[: self.frame.address - MEMORY_ADDRESS + self.frame.bytes]

    def file(self) -> Iterator[memoryview]:
        """The pieces of the file, as far as the report says that it is whole."""
        table = self[self.mailbox.order.extents].view("<u4").reshape(-1, 2)
        for address, size in table[: self.mailbox.report.extents].tolist():
            yield self[Area(address, size)].data

    def _take(self, size: int) -> Area:
        start = -(-self._size // CACHE_LINE_BYTES) * CACHE_LINE_BYTES
        self._size = start + size + payload.READ_MARGIN_BYTES
        if self._size > MAX_BYTES:
            raise BadInput(
                f"The scene and its file do not fit the {MAX_BYTES / 2**30} GiB of memory that "
                "--engine flight can address. Use another engine, or fly fewer rows."
            )
        return Area(MEMORY_ADDRESS + start, size)

    def _take_outputs(self, order: Order, request: FlownScene) -> None:
        planned = parts.cut(request.capture, Context(0, 1), request.segment_rows, request.regions)
        codings = [part.coding for part in planned]
        # Mask and preview records are smaller than the cells, and a segment's tables far smaller.
        grids = [(rows, columns + BLOCK_COLUMNS) for rows, columns in map(cells.shape, codings)]
        all_cells = sum((rows + 1) * columns for rows, columns in grids)
        head = sizeof(SceneFields) + sizeof(header.VerdictFields) + order.scene.notes_bytes
        order.work = self._take(_SELF_TEST_BYTES + all_cells * _WORK_A_CELL + len(planned) * _PAGE)
        records = all_cells * (2 * LANES + 2) + len(planned) * (head + _PACKET_OVERHEAD)
        order.records = self._take(records)
        counts, sizes = np.sum([_queue_bounds(coding) for coding in codings], axis=0).T
        order.extents = self._take(sizeof(Area) * (int(counts.sum()) + all_cells))
        # Real scenes need under half of the worst case, so a large one may still fit in less.
        room = MAX_BYTES - self._size - _PAGE
        scale = max(min(room / sizes.sum(), 1), 1 / 4)
        for queue, size in enumerate(sizes):
            order.queues[queue] = self._take(int(size * scale))


def _queue_bounds(coding: Coding) -> list[tuple[int, int]]:
    """The most records, and bytes, that one part can put in each queue."""
    strips, bands = len(coding.strips), coding.bands
    records = len(coding.groups) * strips * -(-coding.height // nodata.ROWS)
    entries = bands * coding.height * -(-coding.width // nodata.RUN_PIXELS)
    bounds = [(records, records * _PACKET_OVERHEAD + entries * nodata.ENTRY.itemsize)]
    bounds = bounds if coding.fill is not None else [(0, 0)]
    lower = 0
    for resolution in range(coding.levels + 1):
        halvings = coding.levels - resolution
        samples = bands * -(-coding.width >> halvings) * -(-coding.height >> halvings)
        packets = bands * strips * coding.packet_rows(resolution)
        bits = (samples - lower) * (coding.planes + 1 + _VLC_AND_STUFFING_BITS)
        bounds.append((packets, packets * _PACKET_OVERHEAD + bits // 8))
        lower = samples
    return bounds + [(0, 0)] * (payload.QUEUES - len(bounds))


def _patience_ticks(speeds: Payload) -> int:
    """Longer than the FPGA's own timeout, which should act first; shorter than the watchdog's."""
    return min(round(2 * payload.DEFAULT_TIMEOUT * speeds.arm_mhz / speeds.fpga_mhz), 1 << 29)


def _stored_frame(layout: FrameLayout, address: int) -> StoredFrame:
    try:
        for group in range(-(-len(layout.bands) // LANES)):
            payload.frame_settings(layout, address, group=group)
    except ValueError as error:
        raise BadInput(f"The FPGA cannot fetch this frame as it is stored: {error}.") from None
    bands = tuple(
        StoredBand(address + start, first_bit, dx % layout.width, dy % layout.height)
        for start, first_bit, dx, dy in layout.bands
    )
    bits = layout.step_bits, layout.sample_bits, layout.low_bits
    return StoredFrame(layout.row_bytes, *bits, layout.packing, bands)
