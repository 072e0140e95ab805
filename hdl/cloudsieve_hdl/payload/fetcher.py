"""The read master."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_hdl.payload.layouts import (
    AXI_READ,
    BURST_BITS,
    FETCHED,
    REQUEST_CONSTANTS,
    SLVERR,
    SPAN,
    WORD_ADDRESS_BITS,
    WORD_BYTES,
)
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import Queue, assign, flag, handshake


class Buffer(NamedTuple):
    """The words that a target can hold, and the longest burst that it gets."""

    depth: int
    max_burst: int


class Fetcher(wiring.Component):
    """Cuts each source's spans into bursts, in turn, and hands their words to their targets.

    A burst is asked for only once its targets have room for all of it, so `rready` never falls:
    a stalled core cannot hold up the memory, nor its own writes. No two sources may share a target.
    After ``halt`` rises, ``quiet`` says that every burst has been answered.
    """

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.buffers = buffers
        super().__init__(
            {
                "spans": In(stream.Signature(SPAN)).array(len(buffers)),
                "words": Out(stream.Signature(FETCHED)).array(len(buffers)),
                "bus": Out(AXI_READ),
                "halt": In(1),
                "quiet": Out(1),
                "failed": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus, count = self.bus, len(self.buffers)
        tag = data.StructLayout({"targets": count, "ends_span": 1})
        m.submodules.tags = tags = Queue(tag, depth=16, slack=1)
        m.d.comb += [getattr(bus, f"ar{name}").eq(v) for name, v in REQUEST_CONSTANTS.items()]

        turn = Signal(range(count))
        span = Signal(SPAN, reset_less=True)
        asked = Signal.like(span.last_offset, reset_less=True)
        asked_of = [Signal(len(asked), name=f"asked{source}") for source in range(count)]
        first = Signal(WORD_ADDRESS_BITS, reset_less=True)
        last_offset = Signal.like(asked, reset_less=True)
        last_beat = Signal(BURST_BITS, reset_less=True)
        ends_span = Signal(reset_less=True)
        issuing = Signal()
        issued = flag(m, issuing)
        beats = Signal(BURST_BITS + 1, reset_less=True)
        m.d.sync += beats.eq(last_beat + 1)

        # `eligible` reflects a request four clocks late. That is safe, since its source does not
        # get another turn for five.
        arrived = Stage(m, valid=bus.rvalid, data=bus.rdata, last=bus.rlast, resp=bus.rresp).then()
        sorted_ = arrived.then(
            targets=tags.o.payload.targets, ends_span=arrived.last & tags.o.payload.ends_span
        )
        full = Signal(count)
        for target, (buffer, sink) in enumerate(zip(self.buffers, self.words, strict=True)):
            queue = Queue(FETCHED, depth=buffer.depth, slack=0)
            m.submodules[f"buffer{target}"] = queue
            wiring.connect(m, queue.o, wiring.flipped(sink))
            m.d.comb += queue.i.valid.eq(sorted_.valid & sorted_.targets[target])
            m.d.comb += assign(queue.i.payload, data=sorted_.data, last=sorted_.ends_span)
            reserved = Signal(range(buffer.depth), name=f"reserved{target}")
            added = Mux(issued & span.targets[target], beats, 0)
            m.d.sync += reserved.eq(reserved + added - flag(m, handshake(sink)))
            m.d.sync += full[target].eq(reserved >= buffer.depth - buffer.max_burst)
        eligible = Cat(flag(m, s.valid & ~(s.payload.targets & full).any()) for s in self.spans)

        next_turn = turn.eq(Mux(turn == count - 1, 0, turn + 1))
        with m.If(bus.arready):
            m.d.sync += bus.arvalid.eq(0)
        with m.FSM():
            with m.State("CHOOSE"):
                m.d.sync += span.eq(Array(source.payload.as_value() for source in self.spans)[turn])
                m.d.sync += asked.eq(Array(asked_of)[turn])
                with m.If(eligible.bit_select(turn, 1)):
                    m.next = "MEASURE"
                with m.Else():
                    m.d.sync += next_turn
            with m.State("MEASURE"):
                m.d.sync += [first.eq(span.first + asked), last_offset.eq(span.last_offset - asked)]
                m.next = "CUT"
            with m.State("CUT"):
                to_boundary = ~first[:BURST_BITS]
                fits = last_offset <= to_boundary
                m.d.sync += [ends_span.eq(fits), last_beat.eq(Mux(fits, last_offset, to_boundary))]
                m.next = "ISSUE"
            with m.State("ISSUE"):
                with m.If(~bus.arvalid & ~tags.almost_full & ~self.halt):
                    m.d.comb += issuing.eq(1)
                    m.d.sync += [bus.araddr.eq(first * WORD_BYTES), bus.arlen.eq(last_beat)]
                    m.d.sync += [bus.arvalid.eq(1), next_turn]
                    m.next = "CHOOSE"
        for source, (spans, counter) in enumerate(zip(self.spans, asked_of, strict=True)):
            own = flag(m, issuing & (turn == source))
            m.d.comb += spans.ready.eq(own & ends_span)
            with m.If(own):
                m.d.sync += counter.eq(Mux(ends_span, 0, asked + beats))

        m.d.comb += [
            bus.rready.eq(1),
            tags.i.valid.eq(issuing),
            *assign(tags.i.payload, targets=span.targets, ends_span=ends_span),
            tags.o.ready.eq(arrived.valid & arrived.last),
        ]
        m.d.sync += [
            self.failed.eq(arrived.valid & (arrived.resp & SLVERR).any()),
            self.quiet.eq(self.halt & ~tags.occupied),
        ]
        return m
