"""Walks a pass strip by strip and row by row, and says which words hold each band's pixels."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding.parameters import LANES, MAX_SIDE, MAX_WINDOW_WIDTH
from cloudsieve_golden.interfaces.registers import Command
from cloudsieve_golden.payload import Packing
from cloudsieve_hdl.payload.layouts import (
    ADDRESS_BITS,
    BIT_INDEX_BITS,
    MIPI_BITS_AFTER,
    MIPI_BITS_BEFORE,
    POSITION_BITS,
    RUN,
    SETUP,
    SPAN,
    TABLE_SAMPLE_BITS,
    TABLE_STEP_BITS,
)
from cloudsieve_hdl.plumbing import assign, fit, queue_into, reg
from cloudsieve_hdl.raster import strip_spacing

_TABLE_ROWS = 2  # The gains, then the offsets.


class Walker(wiring.Component):
    """A row of a band is one run, or two if it wraps around the frame's right edge.

    Each run takes nine clocks to work out, far fewer than its pixels take to read.
    """

    setup: In(SETUP)
    spans: Out(stream.Signature(SPAN)).array(LANES)
    runs: Out(stream.Signature(RUN)).array(LANES)
    working: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        setup = self.setup
        # One band must be able to wait while the others catch up, so each has its own queues.
        spans = [queue_into(m, wiring.flipped(sink), depth=16, slack=2) for sink in self.spans]
        runs = [queue_into(m, wiring.flipped(sink), depth=16, slack=2) for sink in self.runs]
        blocked = reg(m, Cat(queue.almost_full for queue in spans + runs).any())

        survey = reg(m, setup.command == Command.SURVEY)
        strip_width, stride = strip_spacing(m, setup.strip_width, setup.levels, survey)
        mipi = reg(m, setup.packing == Packing.MIPI)
        last_bit = reg(m, fit(m, setup.sample_bits - 1 + Mux(mipi, MIPI_BITS_AFTER, 0), 6))
        targets = _fetch_targets(m, setup)

        def variable(name: str, shape: range | int) -> Signal:
            return Signal(shape, name=name, reset_less=True)

        left, row, lane = Signal(range(MAX_SIDE)), Signal(range(MAX_SIDE + 1)), Signal(range(LANES))
        columns_left = reg(m, fit(m, setup.width - left, len(setup.width)))
        last_strip = reg(m, columns_left <= strip_width)
        last_row = reg(m, row + 1 == setup.height)
        last_band = reg(m, (lane + 1 >= setup.bands) | lane.all())
        tables_left = Signal(range(_TABLE_ROWS + 1))
        table = reg(m, tables_left.any())
        row_offset = variable("row_offset", ADDRESS_BITS)
        row_address = variable("row_address", ADDRESS_BITS)
        column = variable("column", range(2 * MAX_SIDE))
        to_edge = variable("to_edge", range(MAX_SIDE + 1))
        rows_to_edge = variable("rows_to_edge", len(setup.band_rows[0]))
        wrapped = variable("wrapped", 1)
        pixels_left = variable("pixels_left", range(MAX_WINDOW_WIDTH + 1))
        pixels = variable("pixels", range(MAX_WINDOW_WIDTH + 1))
        step = reg(m, Mux(table, TABLE_STEP_BITS, setup.step_bits))
        packed_mipi = reg(m, mipi & ~table)
        sample_end = variable("sample_end", POSITION_BITS)

        # These follow `column` and `pixels` by one, two and three clocks.
        first_bit = reg(m, column[:-1] * step)
        run_bits = reg(m, pixels * step)
        lead = reg(m, Mux(packed_mipi & (first_bit >= MIPI_BITS_BEFORE), MIPI_BITS_BEFORE, 0))
        pixel_bit = reg(m, fit(m, (row_address << 3) + first_bit, ADDRESS_BITS + 3))
        span_bit = reg(m, fit(m, pixel_bit - lead, ADDRESS_BITS + 3))
        skipped = reg(m, (pixel_bit - lead)[:BIT_INDEX_BITS] + lead)
        final_bit = reg(m, run_bits + Mux(packed_mipi, MIPI_BITS_AFTER - 1, -1))
        span, run = Signal(SPAN, reset_less=True), Signal(RUN, reset_less=True)
        m.d.sync += assign(
            span,
            first=span_bit[BIT_INDEX_BITS:],
            last_offset=(skipped + final_bit)[BIT_INDEX_BITS:],
            targets=targets.word_select(lane, LANES),
        )
        m.d.sync += assign(
            run,
            position=skipped + sample_end,
            next_position=skipped + reg(m, sample_end + step),
            last_pixel=pixels - 1,
            table=table,
        )
        for span_queue, run_queue in zip(spans, runs, strict=True):
            m.d.comb += [span_queue.i.payload.eq(span), run_queue.i.payload.eq(run)]
            m.d.sync += [span_queue.i.valid.eq(0), run_queue.i.valid.eq(0)]

        with m.FSM() as fsm:
            with m.State("STRIP"):
                m.d.sync += tables_left.eq(Mux(survey & setup.corrected, _TABLE_ROWS, 0))
                m.d.sync += [row.eq(0), row_offset.eq(0)]
                m.next = "ROW"
            with m.State("ROW"):  # `table` and the strip's size settle.
                m.next = "BAND"
            with m.State("BAND"):
                own_end = setup.band_first_bit[lane] + last_bit
                m.d.sync += [
                    row_address.eq(Mux(table, setup.tables_address, setup.band_address[lane])),
                    column.eq(Mux(table, 0, setup.band_column[lane])),
                    rows_to_edge.eq(setup.band_rows[lane]),
                    sample_end.eq(Mux(table, (lane + 1) * TABLE_SAMPLE_BITS - 1, own_end)),
                ]
                m.next = "OFFSET"
            with m.State("OFFSET"):
                m.d.sync += [
                    row_address.eq(row_address + row_offset),
                    column.eq(column + left),
                    wrapped.eq(~table & (row >= rows_to_edge)),
                    pixels_left.eq(Mux(last_strip, columns_left, strip_width)),
                ]
                m.next = "WRAP"
            with m.State("WRAP"):
                with m.If(wrapped):
                    m.d.sync += row_address.eq(row_address - setup.frame_bytes)
                with m.If(column >= setup.frame_width):
                    m.d.sync += column.eq(column - setup.frame_width)
                m.next = "EDGE"
            with m.State("EDGE"):
                m.d.sync += to_edge.eq(setup.frame_width - column)
                m.next = "CUT"
            with m.State("CUT"):
                m.d.sync += pixels.eq(Mux(to_edge < pixels_left, to_edge, pixels_left))
                m.next = "MULTIPLY"
            with m.State("MULTIPLY"):
                m.d.sync += pixels_left.eq(pixels_left - pixels)
                m.next = "ADD"
            with m.State("ADD"):
                m.next = "GATHER"
            with m.State("GATHER"):  # `span` and `run` are right from the next clock.
                with m.If(~blocked):
                    m.next = "SEND"
            with m.State("SEND"):  # `span` and `run` hold for one clock more, and go then.
                for at in range(LANES):
                    m.d.sync += spans[at].i.valid.eq((lane == at) & span.targets[at])
                    m.d.sync += runs[at].i.valid.eq(lane == at)
                m.d.sync += column.eq(0)
                with m.If(pixels_left.any()):
                    m.next = "EDGE"
                with m.Elif(~last_band):
                    m.d.sync += lane.eq(lane + 1)
                    m.next = "BAND"
                with m.Else():
                    m.d.sync += lane.eq(0)
                    m.next = "NEXT_ROW"
            with m.State("NEXT_ROW"):
                m.next = "ROW"
                with m.If(table):
                    table_row_bytes = setup.width * (TABLE_STEP_BITS // 8)
                    m.d.sync += row_offset.eq(Mux(tables_left == 1, 0, table_row_bytes))
                    m.d.sync += tables_left.eq(tables_left - 1)
                with m.Elif(~last_row):
                    m.d.sync += [row.eq(row + 1), row_offset.eq(row_offset + setup.row_bytes)]
                with m.Elif(~last_strip):
                    m.d.sync += left.eq(left + stride)
                    m.next = "STRIP"
                with m.Else():
                    m.next = "DONE"
            with m.State("DONE"):
                pass
        m.d.sync += self.working.eq(~fsm.ongoing("DONE") | Cat(q.occupied for q in runs).any())
        return m


def _fetch_targets(m: Module, setup: Value) -> Value:
    """For each band, the bands that get its words. Of bands stored together, the first fetches."""

    def source(lane: int) -> Value:
        return Cat(setup.band_address[lane], setup.band_column[lane])

    same = {
        (first, lane): reg(m, (source(first) == source(lane)) & (setup.bands > lane))
        for lane in range(LANES)
        for first in range(lane)
    }
    targets = []
    for first in range(LANES):
        leads = ~Cat(same[earlier, first] for earlier in range(first)).any()
        targets += [leads & same.get((first, lane), lane == first) for lane in range(LANES)]
    return reg(m, Cat(targets))
