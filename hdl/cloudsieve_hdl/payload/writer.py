"""The write master. Every byte that the payload writes passes its one check of bounds."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_hdl import parity
from cloudsieve_hdl.payload.layouts import (
    ADDRESS_BITS,
    AXI_WRITE,
    BURST_BITS,
    PIECE,
    REQUEST_CONSTANTS,
    SLVERR,
    WORD_ADDRESS_BITS,
    WORD_BITS,
    WORD_BYTES,
    WRITTEN,
)
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import Queue, assign, flag, flow

# A queue's own alarm comes too late to stop a write, which could spoil the frame or earlier output.
# So what says where bytes go carries a second parity, which is checked before it is used.
_BEAT = data.StructLayout({"data": WORD_BITS, "strobes": WORD_BYTES, "parity": 1})
_BURST = data.StructLayout({"first": WORD_ADDRESS_BITS, "last_beat": BURST_BITS})
# Beats and bursts that may still come, from the placers' pipelines and this one, once it blocks.
_SLACK = 10
_MAX_UNANSWERED = 32


class Writer(wiring.Component):
    """Joins pieces that follow one another in memory into words, and those into bursts.

    A piece that does not follow the one before must come at least two clocks after it. From the
    first piece that would pass its end, ``overflow`` is high and nothing more is accepted.
    ``flush`` sends what is held back; ``drained`` then says that all is written. After ``halt``
    rises, ``quiet`` says that every burst that had begun has been answered.
    """

    i: In(flow(PIECE))
    blocked: Out(1)
    bus: Out(AXI_WRITE)
    written: Out(flow(WRITTEN))
    flush: In(1)
    drained: Out(1)
    halt: In(1)
    quiet: Out(1)
    overflow: Out(1)
    failed: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.beats = beats = Queue(_BEAT, depth=32, slack=_SLACK)
        burst = Signal(_BURST, reset_less=True)
        sealed_burst = parity.sealed(burst)
        m.submodules.bursts = bursts = Queue(len(sealed_burst), depth=16, slack=_SLACK)
        m.d.comb += self.blocked.eq(beats.almost_full | bursts.almost_full)
        checked, aligned = self._align(m)

        held = Signal(WORD_BITS, reset_less=True)
        held_strobes = Signal(WORD_BYTES)
        word = Signal(WORD_ADDRESS_BITS)  # Where `held` belongs.
        # A piece that jumps to another address follows an idle clock, which sends the held bytes.
        jumps = checked.valid & checked.jumps
        closes = jumps | (self.flush & ~aligned.occupied)
        own, spilled = aligned.strobes[:WORD_BYTES], aligned.strobes[WORD_BYTES:]
        fills = aligned.valid & own[-1]
        merged = []
        for at in range(WORD_BYTES):
            kept, new = held.word_select(at, 8), aligned.data.word_select(at, 8)
            merged.append(Mux(held_strobes[at], kept, new))
            with m.If(fills | ~held_strobes[at]):
                m.d.sync += kept.eq(new)
        with m.If(aligned.valid):
            m.d.sync += held_strobes.eq(Mux(fills, spilled, held_strobes | own))
            m.d.sync += word.eq(aligned.stop[3:])
        with m.Elif(closes):
            m.d.sync += held_strobes.eq(0)
            m.d.sync += word.eq(checked.address[3:])
        beat = Stage(
            m,
            valid=fills | (closes & held_strobes.any()),
            data=Cat(merged),
            strobes=held_strobes | Mux(aligned.valid, own, 0),
            word=word,
        ).then()
        m.d.comb += beats.i.valid.eq(beat.valid)
        m.d.comb += beats.i.payload.eq(Cat(beat.data, parity.sealed(beat.strobes)))

        gathered = Signal(BURST_BITS)  # Beats of the burst that is still open.
        ends = flag(m, closes | (fills & word[:BURST_BITS].all()))
        with m.If(beat.valid):
            m.d.sync += burst.last_beat.eq(gathered)
            with m.If(gathered == 0):
                m.d.sync += burst.first.eq(beat.word)
        m.d.sync += gathered.eq(Mux(ends, 0, gathered + beat.valid))
        m.d.sync += bursts.i.valid.eq(ends & (beat.valid | gathered.any()))
        m.d.comb += bursts.i.payload.eq(sealed_burst)

        on_the_bus = self._send(m, beats, bursts)
        waiting = aligned.occupied | held_strobes.any() | beat.valid | beats.occupied
        m.d.sync += self.drained.eq(self.flush & ~waiting & ~on_the_bus)
        m.d.sync += self.quiet.eq(self.halt & ~on_the_bus)
        return m

    def _align(self, m: Module) -> tuple[Stage, Stage]:
        """The last two stages of a pipeline that turns each piece to its place in a word."""
        piece = self.i.payload
        fields = {name: piece[name] for name in PIECE.members}
        taken = Stage(m, valid=self.i.valid, **fields).then()
        measured = taken.then(
            stop=taken.address + taken.count,
            strobes=Cat(taken.count > at for at in range(WORD_BYTES)),
            data=Mux(taken.address[2], taken.data.rotate_left(32), taken.data),
        )
        expected = Signal(ADDRESS_BITS)
        with m.If(measured.valid):
            m.d.sync += expected.eq(measured.stop)
        doubled = Cat(measured.data, measured.data)
        checked = measured.then(
            too_far=measured.stop > measured.end,
            jumps=measured.address != expected,
            strobes=measured.strobes << measured.address[:3],
            data=(doubled << measured.address[:2] * 8)[WORD_BITS : 2 * WORD_BITS],
        )
        with m.If(checked.valid & checked.too_far):
            m.d.sync += self.overflow.eq(1)
        return checked, checked.then(valid=checked.valid & ~checked.too_far & ~self.overflow)

    def _send(self, m: Module, beats: Queue, bursts: Queue) -> Signal:
        """A burst begins only when all its beats are here, so it never holds up the memory."""
        bus = self.bus
        sending = Signal()
        beats_after = Signal(BURST_BITS, reset_less=True)
        unanswered = Signal(range(_MAX_UNANSWERED + 1))
        begins = Signal()
        m.d.comb += [getattr(bus, f"aw{name}").eq(v) for name, v in REQUEST_CONSTANTS.items()]
        intact = flag(m, bursts.o.valid & ~begins & ~bursts.o.payload.xor())
        beat = beats.o.payload
        m.d.comb += [
            bursts.o.ready.eq(intact & ~sending & ~bus.awvalid & ~self.halt & ~unanswered[-1]),
            begins.eq(bursts.o.valid & bursts.o.ready),
            bus.wvalid.eq(sending & beats.o.valid),
            bus.wdata.eq(beat.data),
            bus.wstrb.eq(Mux(beat.strobes.xor() == beat.parity, beat.strobes, 0)),
            beats.o.ready.eq(sending & bus.wready),
            bus.bready.eq(1),
        ]
        burst = _BURST(bursts.o.payload[: _BURST.size])
        # Read from the port's own registers, so that the digest shows an upset in any of them.
        m.d.comb += self.written.valid.eq(bus.wvalid & bus.wready)
        m.d.comb += assign(
            self.written.payload,
            data=bus.wdata,
            strobes=bus.wstrb,
            first=bus.awaddr[3:],
            last_beat=bus.awlen,
            beats_after=beats_after,
        )
        with m.If(~bus.awvalid & ~sending):
            m.d.sync += [bus.awaddr.eq(burst.first * WORD_BYTES), bus.awlen.eq(burst.last_beat)]
        m.d.sync += bus.awvalid.eq(begins | (bus.awvalid & ~bus.awready))
        with m.If(~sending):
            m.d.sync += [beats_after.eq(burst.last_beat), bus.wlast.eq(burst.last_beat == 0)]
            m.d.sync += sending.eq(begins)
        with m.Elif(bus.wvalid & bus.wready):
            m.d.sync += [beats_after.eq(beats_after - 1), bus.wlast.eq(beats_after == 1)]
            m.d.sync += sending.eq(~bus.wlast)
        m.d.sync += [
            unanswered.eq(unanswered + begins - flag(m, bus.bvalid)),
            self.failed.eq(bus.bvalid & (bus.bresp & SLVERR).any()),
        ]
        return unanswered.any()
