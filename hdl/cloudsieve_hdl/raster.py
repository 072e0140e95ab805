"""Counters that say where in a strip, and where in its cells, the next sample lies."""

from typing import NamedTuple

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding.parameters import (
    CELLS_AFTER,
    CELLS_BEFORE,
    MAX_LEVELS,
    MAX_STRIP_WIDTH,
    MIN_LEVELS,
)
from cloudsieve_hdl.plumbing import add_submodule, fit, flag, lookup, reg


def strip_spacing(
    m: Module, strip_width: Value, levels: Value, survey: Value
) -> tuple[Signal, Signal]:
    """The width of a pass's strips, and the columns from one to the next, three clocks later."""
    overlaps = [(CELLS_BEFORE + CELLS_AFTER) << each for each in range(MAX_LEVELS + 1)]
    overlap = reg(m, Mux(survey, lookup(m, levels, overlaps), 0))
    has_most_cells = reg(m, (levels == MIN_LEVELS) & (strip_width == MAX_STRIP_WIDTH))
    width = reg(m, fit(m, strip_width + Mux(has_most_cells, 0, overlap), len(strip_width)))
    stride = reg(m, fit(m, width - overlap, len(strip_width)))
    return width, stride


def count_line(m: Module, step: Value, restart: Value, last: Value) -> Signal:
    """High while the next sample is the last of a line of ``last + 1``."""
    remaining = Signal(len(last))
    at_end = Signal()
    single = reg(m, last == 0)
    with m.If(restart | (step & at_end)):
        m.d.sync += [remaining.eq(last), at_end.eq(single)]
    with m.Elif(step):
        m.d.sync += [remaining.eq(remaining - 1), at_end.eq(remaining == 1)]
    return at_end


def count_up(m: Module, bits: int, step: Value, last: Value) -> Signal:
    """The position of the next sample within its line, modulo 2^bits."""
    position = Signal(bits, src_loc_at=1)
    with m.If(step):
        m.d.sync += position.eq(Mux(last, 0, position + 1))
    return position


class RowWindow(NamedTuple):
    """A beat with its neighbours in the row. They mean nothing beyond the row's ends."""

    valid: Value
    left: data.View
    centre: data.View
    right: data.View
    first: Value
    last: Value
    odd: Value


def slide_along_rows(m: Module, beats: stream.Interface) -> RowWindow:
    """A beat is the centre when its right neighbour arrives, or at once if it ends the row."""
    left = Signal.like(beats.payload, reset_less=True)
    centre = Signal.like(beats.payload, reset_less=True)
    held = Signal()
    first = Signal()
    last = Signal(init=1)
    odd = Signal()
    with m.If(beats.valid):
        m.d.sync += [left.eq(centre), centre.eq(beats.payload), held.eq(1)]
        m.d.sync += [first.eq(last), last.eq(beats.payload.last_x), odd.eq(~last & ~odd)]
    with m.Elif(last):
        m.d.sync += held.eq(0)
    return RowWindow(held & (beats.valid | last), left, centre, beats.payload, first, last, odd)


class CellCounter(wiring.Component):
    """Follows one axis of a level through the cells; level 1 has the pixels' own spacing.

    ``cell``, ``begins`` and ``ends`` describe the sample on which ``step`` is high.
    """

    def __init__(self, *, level: int, centred: bool, bits: int) -> None:
        self.level, self.centred = level, centred
        super().__init__(
            {
                "levels": In(range(MAX_LEVELS + 1)),
                "last_cell": In(bits),
                "restart": In(1),
                "step": In(1),
                "last": In(1),
                "cell": Out(bits),
                "begins": Out(1),
                "ends": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sizes = [2 << max(0, levels - self.level) for levels in range(MAX_LEVELS + 1)]
        usual = reg(m, lookup(m, self.levels, [size - 1 for size in sizes]))
        first = reg(m, lookup(m, self.levels, [s // 2 for s in sizes])) if self.centred else usual
        remaining = Signal.like(usual)
        # The last cell extends to the end of the line. This flag lags by a cycle, which does no
        # harm because every cell before the last is at least two samples long.
        in_last_cell = flag(m, self.cell == self.last_cell)
        m.d.comb += self.ends.eq(self.last | ((remaining == 0) & ~in_last_cell))
        with m.If(self.restart | (self.step & self.last)):
            m.d.sync += [self.cell.eq(0), remaining.eq(first), self.begins.eq(1)]
        with m.Elif(self.step & self.ends):
            m.d.sync += [self.cell.eq(self.cell + 1), remaining.eq(usual), self.begins.eq(1)]
        with m.Elif(self.step):
            m.d.sync += [remaining.eq(remaining - 1), self.begins.eq(0)]
        return m


def follow_cells(
    m: Module, owner: wiring.Component, step: Value, beat: data.View, *, level: int, centred: bool
) -> tuple[CellCounter, CellCounter]:
    """Counters across and down, for a component with ``settings`` and ``strip`` ports."""
    counters = []
    for last_cell, steps, last in (
        (owner.strip.last_cell_x, step, beat.last_x),
        (owner.strip.last_cell_y, step & beat.last_x, beat.last_y),
    ):
        counter = CellCounter(level=level, centred=centred, bits=len(last_cell))
        add_submodule(m, "cell_counter", counter)
        m.d.comb += [
            counter.levels.eq(owner.settings.levels),
            counter.last_cell.eq(last_cell),
            counter.restart.eq(owner.strip.start),
            counter.step.eq(steps),
            counter.last.eq(last),
        ]
        counters.append(counter)
    return counters[0], counters[1]
