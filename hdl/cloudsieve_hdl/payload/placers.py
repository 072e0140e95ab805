"""Where the core's output belongs in memory: each cell in its grid, each record in its queue."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden import payload
from cloudsieve_golden.coding.parameters import (
    CELLS_AFTER,
    LANES,
    MAX_LEVELS,
    MAX_SIDE,
    MIN_LEVELS,
)
from cloudsieve_golden.interfaces.registers import SPECKLE_PLANE, VALID_PLANE
from cloudsieve_hdl.layouts import CELL
from cloudsieve_hdl.payload.layouts import (
    ADDRESS_BITS,
    PIECE,
    QUEUE_POINTER,
    SETUP,
    WORD_BITS,
    WORD_BYTES,
)
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import assign, fit, flag, flow, handshake, lookup, ram, reg
from cloudsieve_hdl.raster import strip_spacing

_RECORD_BEAT = data.StructLayout({"data": WORD_BITS, "keep": WORD_BYTES, "last": 1, "queue": 3})

_PLANE_BITS = SPECKLE_PLANE.bit_length()
_CURSORS = LANES << _PLANE_BITS
_CELL_INDEX = range(MAX_SIDE >> MIN_LEVELS)
# The next cell of one plane and band, and the first and last columns that its strip gives.
_CURSOR = data.StructLayout(
    dict.fromkeys(("row", "column", "first", "last"), _CELL_INDEX) | {"begun": 1, "finished": 1}
)


def _cell_fields() -> list[tuple[int, int]]:
    """For each plane and band, its offset in a cell and its bytes; no bytes if it has no place."""
    fields = [(0, 0)] * _CURSORS
    placed: Any = payload.CELL.fields
    first_planes = {"mll": 0, "texture": 1, "valid": VALID_PLANE, "speckle": SPECKLE_PLANE}
    for name, plane in first_planes.items():
        kind, start = placed[name][:2]
        size = kind.base.itemsize
        for index, offset in enumerate(range(start, start + kind.itemsize, size)):
            fields[plane * LANES + index] = offset, size
    assert all(size for _, size in fields[: (MAX_LEVELS + 1) * LANES])
    return fields


class CellPlacer(wiring.Component):
    """One word in three clocks. Planes and bands are interleaved, so each has its own cursor.

    ``failed`` pulses for a word that has no place. ``unfinished`` is high while some plane lacks
    cells.
    """

    setup: In(SETUP)
    i: In(stream.Signature(CELL))
    blocked: In(1)
    o: Out(flow(PIECE))
    working: Out(1)
    unfinished: Out(1)
    failed: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        setup = self.setup
        last_column = reg(m, fit(m, reg(m, setup.width - 1) >> setup.levels, _CELL_INDEX))
        last_row = reg(m, fit(m, reg(m, setup.height - 1) >> setup.levels, _CELL_INDEX))
        columns = reg(m, last_column + 1)
        width, stride = strip_spacing(m, setup.strip_width, setup.levels, Const(1))
        span = reg(m, width >> setup.levels)
        advance = reg(m, stride >> setup.levels)
        # The strip that reaches the scene's edge also gives the cells that others leave out.
        first_last = reg(m, Mux(span >= columns, last_column, span - 1 - CELLS_AFTER))
        before_final = reg(m, last_column - CELLS_AFTER - advance)

        write, read = ram(m, _CURSOR, _CURSORS)
        taken = Stage(m, valid=handshake(self.i), word=self.i.payload).then()
        taken.put(index=Cat(taken.word.band, taken.word.plane[:_PLANE_BITS]))
        m.d.comb += read.addr.eq(taken.index)
        offsets, sizes = zip(*_cell_fields(), strict=True)
        found = taken.then(
            offset=lookup(m, taken.index, offsets),
            count=Mux(taken.word.plane[_PLANE_BITS:].any(), 0, lookup(m, taken.index, sizes)),
        )
        found.put(cursor=read.data)
        m.d.comb += read.used.eq(found.valid)
        judged = found.then(
            ends_row=found.cursor.column == found.cursor.last,
            on_last_row=found.cursor.row == last_row,
            in_final_strip=found.cursor.last == last_column,
            final_is_next=found.cursor.last >= before_final,
            placeless=found.cursor.finished | (found.count == 0),
            next_row=found.cursor.row + 1,
            next_column=found.cursor.column + 1,
            next_last=found.cursor.last + advance,
        )

        cursor, moved_on = judged.cursor, write.data
        ends_strip = judged.ends_row & judged.on_last_row
        finishes = ends_strip & judged.in_final_strip
        cleared = Signal(range(_CURSORS + 1))
        with m.If(~cleared[-1]):
            m.d.sync += cleared.eq(cleared + 1)
            m.d.comb += [write.en.eq(1), write.addr.eq(cleared), moved_on.last.eq(first_last)]
        with m.Else():
            m.d.comb += [
                write.en.eq(judged.valid),
                write.addr.eq(judged.index),
                moved_on.eq(cursor),
            ]
            m.d.comb += assign(moved_on, begun=1, column=judged.next_column)
            with m.If(ends_strip):
                last = Mux(judged.final_is_next, last_column, judged.next_last)
                m.d.comb += assign(moved_on, row=0, first=judged.next_column, last=last)
                m.d.comb += moved_on.finished.eq(cursor.finished | finishes)
            with m.Elif(judged.ends_row):
                m.d.comb += assign(moved_on, row=judged.next_row, column=cursor.first)
        # The next word may need the same cursor, so it waits until this one's is written back.
        m.d.sync += self.i.ready.eq(cleared[-1] & ~self.blocked & ~handshake(self.i) & ~taken.valid)

        open_planes = Signal(range(_CURSORS + 1))
        opened, closed = flag(m, judged.valid & ~cursor.begun), flag(m, judged.valid & finishes)
        m.d.sync += [
            open_planes.eq(open_planes + opened - closed),
            self.unfinished.eq(open_planes.any()),
            self.failed.eq(judged.valid & judged.placeless),
        ]

        rows = judged.then(valid=judged.valid & ~judged.placeless, above=cursor.row * columns)
        numbered = rows.then(number=rows.above + rows.cursor.column)
        # As two shifts, since a constant factor would otherwise take multipliers.
        assert payload.CELL.itemsize == 32 + 8
        scaled = numbered.then(
            start=(numbered.number << 5) + (numbered.number << 3),
            origin=setup.cells_address + numbered.offset,
        )
        placed = scaled.then(sum=scaled.origin + scaled.start)
        placed.put(
            address=placed.sum[:ADDRESS_BITS],
            end=Mux(placed.sum[ADDRESS_BITS:].any(), 0, setup.cells_end),
            data=fit(m, placed.word.value.as_signed(), 32),
        )
        m.d.comb += placed.drive(self.o)
        m.d.comb += self.working.eq(placed.occupied)
        return m


class RecordPlacer(wiring.Component):
    """A beat a clock, and three clocks between records. ``moved`` updates `queue_next`."""

    setup: In(SETUP)
    i: In(stream.Signature(_RECORD_BEAT))
    blocked: In(1)
    o: Out(flow(PIECE))
    moved: Out(flow(QUEUE_POINTER))
    working: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat = self.i.payload
        queue = Signal.like(beat.queue, reset_less=True)
        address = Signal(ADDRESS_BITS, reset_less=True)
        end = Signal(ADDRESS_BITS, reset_less=True)
        offered = Stage(m, valid=handshake(self.i), data=beat.data, last=beat.last)
        taken = offered.then(count=Value.cast(sum(beat.keep))[: WORD_BYTES.bit_length()])
        taken.put(address=address, end=end)
        m.d.comb += taken.drive(self.o)
        with m.If(taken.valid):
            m.d.sync += address.eq(address + taken.count)
        m.d.sync += self.moved.valid.eq(taken.valid & taken.last)
        m.d.comb += assign(self.moved.payload, queue=queue, address=address)

        with m.FSM():
            with m.State("IDLE"):
                m.d.sync += queue.eq(beat.queue)
                with m.If(self.i.valid):
                    m.next = "LOAD"
            with m.State("LOAD"):  # A queue that does not exist ends at 0, and so overflows.
                m.d.sync += [
                    address.eq(self.setup.queue_next.as_value().word_select(queue, ADDRESS_BITS)),
                    end.eq(self.setup.queue_end.as_value().word_select(queue, ADDRESS_BITS)),
                ]
                m.next = "COPY"
            with m.State("COPY"):
                m.d.comb += self.i.ready.eq(~self.blocked)
                with m.If(handshake(self.i) & beat.last):
                    m.next = "SAVE"
            with m.State("SAVE"):
                m.next = "IDLE"
        m.d.comb += self.working.eq(taken.valid | self.moved.valid)
        return m
