"""Joins codes of varying length into full words."""

from amaranth import Module, Mux, Signal
from amaranth.hdl import ValueLike
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cloudsieve_hdl.layouts import units
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import assign, flow


def send(
    m: Module, sink: stream.Interface, data: ValueLike, count: ValueLike, last: int = 0
) -> None:
    """Put a beat on a flow in the next cycle."""
    m.d.sync += [sink.valid.eq(1), *assign(sink.payload, data=data, count=count, last=last)]


class Packer(wiring.Component):
    """Takes one code a cycle, and fills each word from bit 0 up.

    A `last` code, which may hold at most one unit, also sends the unfinished word. Only the write
    position feeds back on itself, so the shifter can be pipelined.
    """

    latency = 4

    def __init__(self, *, code_units: int, word_units: int, unit_bits: int = 1) -> None:
        if code_units > word_units:
            raise ValueError(f"codes of {code_units} units overflow words of {word_units}")
        self.word_units, self.unit_bits = word_units, unit_bits
        super().__init__(
            {
                "i": In(flow(units(code_units, unit_bits))),
                "o": Out(flow(units(word_units, unit_bits))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        code, word_bits = self.i.payload, self.word_units * self.unit_bits
        position = Signal(exact_log2(self.word_units))
        end = (position + code.count)[: len(position) + 1]
        with m.If(self.i.valid):
            m.d.sync += position.eq(Mux(code.last, 0, end))

        split, unit = len(position) // 2, exact_log2(self.unit_bits)
        offered = Stage(m, valid=self.i.valid, last=code.last, end=end)
        held = offered.then(data=code.data, fine=position[:split], coarse=position[split:])
        nudged = held.then(data=held.data << held.fine.shift_left(unit))
        shifted = nudged.data << nudged.coarse.shift_left(split + unit)
        placed = nudged.then(data=shifted[: 2 * word_bits])

        partial = Signal(word_bits)
        word, full = partial | placed.data[:word_bits], placed.end[-1]
        with m.If(placed.valid):
            m.d.sync += partial.eq(Mux(full | placed.last, placed.data[word_bits:], word))
        packed = placed.then(
            valid=placed.valid & (full | placed.last),
            data=word,
            count=Mux(full, self.word_units, placed.end),
        )
        assert packed.latency == self.latency
        m.d.comb += packed.drive(self.o)
        return m
