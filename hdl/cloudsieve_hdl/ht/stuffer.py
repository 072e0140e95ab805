"""Bit stuffing, two bytes a cycle."""

from enum import Enum, auto

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_hdl.layouts import BYTE_PAIR, units
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import assign, flow

WORD_BITS = 16
PLAIN_WORD = units(WORD_BITS)
_MARKED = data.StructLayout(
    {"bits": WORD_BITS, "marks": WORD_BITS, "count": range(WORD_BITS + 1), "last": 1}
)


class Rule(Enum):
    MAGSGN = auto()  # 7.1.2: the byte after 0xFF holds seven bits.
    MEL = auto()  # 7.1.3: the same, but bytes fill from the top.
    VLC = auto()  # 7.1.4: after a byte above 0x8F, seven ones make a whole byte.


class Stuffer(wiring.Component):
    """Cuts a bit stream into bytes. A *short* byte holds seven bits and a stuffed zero.

    Where a byte starts depends on all the bytes before it. To keep that loop fast, each bit is
    first *marked* if a byte whose eighth bit fell there would be short; the loop then only selects
    two marks. A short byte is below 0x80, so the byte after it is never short.

    Beats leave ``latency`` cycles after a cycle with ``enable`` high. Only the final ones may hold
    fewer than two bytes.
    """

    latency = 3

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        super().__init__(
            {"enable": In(1), "i": In(stream.Signature(PLAIN_WORD)), "o": Out(flow(BYTE_PAIR))}
        )

    def _shortens(self, byte: Value, following: Value) -> Value:
        if self.rule is Rule.VLC:
            return byte[7] & byte[4:7].any() & following.all()
        return byte.all()

    def _mark(self, m: Module, advance: Value) -> tuple[Signal, Signal]:
        """The next word with its marks. Two empty words follow the last, to push it out."""
        word = Signal(_MARKED)
        valid = Signal()
        padding = Signal(2)
        offered = self.i.payload
        bits = Mux(padding.any(), 0, offered.data)
        history = Cat(word.bits, bits)
        marks = Cat(
            self._shortens(history[at - 15 : at - 7], history[at - 7 : at])
            for at in range(WORD_BITS, 2 * WORD_BITS)
        )
        m.d.comb += self.i.ready.eq(advance & ~padding.any())
        with m.If(advance):
            m.d.sync += valid.eq(self.i.valid | padding.any())
            with m.If(self.i.valid | padding.any()):
                count = Mux(padding.any(), 0, offered.count)
                m.d.sync += assign(word, bits=bits, marks=marks, count=count, last=padding[1])
                m.d.sync += padding.eq(Cat(offered.last & ~padding.any(), padding[0]))
        return word, valid

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # A beat starts at bit `start` of the older of two words. Each short byte moves that down
        # by one. At zero the output is a whole word `behind`, so a beat leaves without new input.
        start = Signal(range(WORD_BITS + 1), init=WORD_BITS)
        behind = Signal()
        was_short = Signal()
        older = Signal(_MARKED, init={"count": WORD_BITS})
        newer, valid = self._mark(m, self.enable & ~behind)
        marks = Cat(older.marks, newer.marks)
        first_short = ~was_short & marks[7:].bit_select(start, 1)
        second_short = ~first_short & marks[15:].bit_select(start, 1)
        short = first_short | second_short
        steps, ends = self.enable & (valid | behind), newer.last & ~behind
        with m.If(steps & ends):
            m.d.sync += [start.eq(start.init), was_short.eq(0), older.count.eq(WORD_BITS)]
        with m.Elif(steps & behind):
            m.d.sync += [start.eq(WORD_BITS - short), behind.eq(0), was_short.eq(second_short)]
        with m.Elif(steps):
            m.d.sync += [older.eq(newer), was_short.eq(second_short)]
            with m.If(short):
                m.d.sync += [start.eq(start - 1), behind.eq(start == 1)]

        stepped = Stage(m, valid=steps, last=ends).then(
            window=Cat(older.bits, newer.bits),
            start=start,
            end=older.count + Mux(behind, 0, newer.count),
            first_short=first_short,
            second_short=second_short,
        )
        cut = stepped.then(
            bits=stepped.window.bit_select(stepped.start, WORD_BITS),
            remaining=stepped.end - stepped.start,
        )
        pair = (
            self._byte(cut.bits[:8], cut.first_short),
            self._byte(Mux(cut.first_short, cut.bits[7:15], cut.bits[8:]), cut.second_short),
        )
        # A short byte is sent even if it holds only padding, so that no stream ends in 0xFF.
        has_first = (cut.remaining > 0) | cut.first_short
        has_second = (
            (cut.remaining > 8) | (cut.first_short & (cut.remaining == 8)) | cut.second_short
        )
        stuffed = cut.then(data=Cat(pair), count=Mux(has_second, 2, has_first))
        assert stuffed.latency == self.latency
        m.d.comb += stuffed.drive(self.o)
        return m

    def _byte(self, bits: Value, short: Value) -> Value:
        if self.rule is Rule.MEL:
            return Mux(short, bits[:7][::-1], bits[::-1])
        return Mux(short, bits[:7], bits)
