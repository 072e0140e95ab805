"""Takes one band's samples out of the words that hold them."""

from math import lcm

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding.parameters import MAX_DEPTH
from cloudsieve_golden.payload import Packing
from cloudsieve_hdl.payload.layouts import (
    BIT_INDEX_BITS,
    FETCHED,
    MIPI_BITS_AFTER,
    POSITION_BITS,
    RUN,
    SETUP,
    TABLE_STEP_BITS,
    WORD_BITS,
)
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import Queue, fit, lookup, reg

_MIPI_DEPTHS = (10, 12, 14)
# A sample is read from a window that ends in the byte of its position. RAW14 needs seven bytes.
_WINDOW_BYTES = 7
_WINDOW_BITS = 8 * _WINDOW_BYTES


class Unpacker(wiring.Component):
    """One sample a clock, unless samples are more than a word apart. A run costs one more."""

    setup: In(SETUP)
    runs: In(stream.Signature(RUN))
    words: In(stream.Signature(FETCHED))
    o: Out(stream.Signature(MAX_DEPTH))
    working: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        setup, word, run = self.setup, self.words.payload, self.runs.payload
        position = Signal(POSITION_BITS, reset_less=True)
        next_position = Signal(POSITION_BITS, reset_less=True)
        step = Signal.like(setup.step_bits, reset_less=True)
        pixels_after = Signal.like(run.last_pixel, reset_less=True)
        last_pixel, table = Signal(reset_less=True), Signal(reset_less=True)
        earlier = Signal(_WINDOW_BITS - 8, reset_less=True)  # The end of the word before.
        found, blocked = Signal(), Signal()

        # Both positions count from the word that is on offer.
        here = ~position[BIT_INDEX_BITS:].any()
        passed = next_position[BIT_INDEX_BITS:].any()
        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.comb += self.runs.ready.eq(1)
                m.d.sync += [
                    position.eq(run.position),
                    next_position.eq(run.next_position),
                    step.eq(Mux(run.table, TABLE_STEP_BITS, setup.step_bits)),
                    pixels_after.eq(run.last_pixel),
                    last_pixel.eq(run.last_pixel == 0),
                    table.eq(run.table),
                ]
                with m.If(self.runs.valid):
                    m.next = "RUN"
            with m.State("RUN"):
                m.d.comb += self.words.ready.eq(~blocked & (passed | last_pixel))
                with m.If(self.words.valid & ~blocked):
                    back = Mux(passed, WORD_BITS, 0)
                    m.d.comb += found.eq(here)
                    m.d.sync += position.eq(Mux(here, next_position, position) - back)
                    m.d.sync += next_position.eq(next_position + Mux(here, step, 0) - back)
                    with m.If(passed):
                        m.d.sync += earlier.eq(word.data[-len(earlier) :])
                    with m.If(here):
                        m.d.sync += [
                            pixels_after.eq(pixels_after - 1),
                            last_pixel.eq(pixels_after == 1),
                        ]
                    with m.If(here & last_pixel & word.last):
                        m.next = "IDLE"
                    with m.Elif(here & last_pixel):
                        m.next = "SKIP"
            with m.State("SKIP"):  # The span's last words hold other bands only.
                m.d.comb += self.words.ready.eq(1)
                with m.If(self.words.valid & word.last):
                    m.next = "IDLE"

        offered = Stage(m, valid=found, table=table, phase=position[:3], byte=position[3:5])
        both = Cat(earlier, word.data)
        half = offered.then(
            bits=Mux(position[5], both[WORD_BITS // 2 :], both)[: _WINDOW_BITS + 24]
        )
        window = half.then(bits=half.bits.bit_select(half.byte * 8, _WINDOW_BITS))
        sample = self._extract(m, window)
        # Deep enough to keep giving samples while the pipeline refills after a stall. Otherwise
        # each band's stall would cause the next one's.
        output = Queue(MAX_DEPTH, depth=32, slack=sample.latency + 1)
        m.submodules.output = output
        wiring.connect(m, output.o, wiring.flipped(self.o))
        m.d.comb += [
            output.i.valid.eq(sample.valid),
            output.i.payload.eq(sample.value),
            blocked.eq(output.almost_full),
        ]
        m.d.sync += self.working.eq(~fsm.ongoing("IDLE") | sample.occupied | output.occupied)
        return m

    def _extract(self, m: Module, window: Stage) -> Stage:
        """``window.phase`` is where, within its byte, a plainly packed sample would end."""
        setup = self.setup
        # The registers lie far away.
        sample_bits, low_bits = reg(m, setup.sample_bits), reg(m, setup.low_bits)
        gige = reg(m, setup.packing == Packing.GIGE)
        in_two_pieces = reg(m, setup.packing.matches(Packing.MIPI, Packing.GIGE))
        big = reg(m, setup.packing == Packing.BIG) & ~window.table
        little_shift = reg(m, fit(m, MAX_DEPTH - setup.sample_bits + setup.low_bits, 4))
        last_three = [window.bits[at : at + 8] for at in range(_WINDOW_BITS - 24, _WINDOW_BITS, 8)]
        shift = Mux(big, low_bits + ~window.phase, little_shift + window.phase)
        ordered = window.then(
            # No sample that ends in the third byte begins at bit 0 of the first.
            bits=Mux(big, Cat(reversed(last_three)), Cat(last_three)[1:]),
            shift=Mux(window.table, window.phase, shift[:4]),
            joined=Mux(
                gige,
                _gige_sample(window.bits, window.phase, low_bits),
                _mipi_sample(m, window.bits, window.phase, sample_bits),
            ),
        )
        whole = (ordered.bits >> ordered.shift)[:MAX_DEPTH]
        shifted = ordered.then(value=Mux(in_two_pieces & ~ordered.table, ordered.joined, whole))
        # Stray bits above the depth would break the bounds that size the core's words.
        used = reg(m, lookup(m, setup.depth, [(1 << bits) - 1 for bits in range(MAX_DEPTH + 1)]))
        sign_bit = reg(m, Mux(setup.signed, used & ~(used >> 1), 0))
        signed = shifted.then(negative=(shifted.value & sign_bit).any())
        extended = signed.value & used | Mux(signed.negative, ~used, 0)
        return signed.then(value=Mux(signed.table, signed.value, extended))


def _gige_sample(window: Value, phase: Value, low_bits: Value) -> Value:
    """A pair's middle byte holds both samples' low bits, so each lies in the last two bytes."""
    before, last = window[-16:-8], window[-8:]
    second = phase[2]  # The first sample ends at bit 3 of a byte, and the second at bit 7.
    high, low = Mux(second, last, before), Mux(second, before[4:], last[:4])
    return Mux(low_bits[1], Cat(low[:2], high), Cat(low, high))


def _mipi_sample(m: Module, window: Value, phase: Value, sample_bits: Value) -> Value:
    """A group holds each sample's top byte, then all their low bits, the first sample's first."""
    sample = Signal(max(_MIPI_DEPTHS))
    # The depths differ in these two bits, and every phase is odd.
    with m.Switch(Cat(phase[1:], sample_bits[1:3])):
        for depth in _MIPI_DEPTHS:
            group, low_bits = lcm(depth, 8) // depth, depth - 8
            for index in range(group):
                last_byte, last_bit = divmod((index + 1) * depth - 1 + MIPI_BITS_AFTER, 8)
                group_start = 8 * (_WINDOW_BYTES - 1 - last_byte)
                high = group_start + 8 * index
                low = group_start + 8 * group + low_bits * index
                with m.Case(last_bit >> 1 | (depth >> 1 & 3) << 2):
                    m.d.comb += sample.eq(
                        Cat(window[low : low + low_bits], window[high : high + 8])
                    )
    return sample
