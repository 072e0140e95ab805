"""Holds one lane's code-blocks until their packet's header can be written."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding import bounds
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.layouts import BYTE_PAIR, BYTE_WORD, LENGTH
from cloudsieve_hdl.packer import Packer
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import Queue, advancing, handshake, queue_into, relay

_DEEP_WORDS, _SHALLOW_WORDS = 2048, 512  # of a block RAM, at 9 and at 36 bits


class SegmentStore(wiring.Component):
    """Each block starts a new word. Its length is offered once it is whole.

    The largest possible packet fits. Otherwise the coder could wait for space while the header,
    which would free it, waits for the coder.
    """

    i: In(stream.Signature(BYTE_PAIR))
    words: Out(stream.Signature(BYTE_WORD))
    lengths: Out(stream.Signature(LENGTH))

    def __init__(self, build: Build) -> None:
        self.max_words = 3 * (bounds.block_bytes(build.depth) // 8 + 1)  # of HL, LH and HH
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        arrived = Stage.of(m, handshake(self.i), self.i.payload).then()
        slack = arrived.latency + 2  # `ready` is registered too.
        lengths = queue_into(m, wiring.flipped(self.lengths), depth=16, slack=slack)
        length = Signal(LENGTH)
        with m.If(arrived.valid):
            m.d.sync += length.eq(Mux(arrived.last, 0, length + arrived.count))
        m.d.comb += [lengths.i.valid.eq(arrived.valid & arrived.last), lengths.i.payload.eq(length)]

        slack += Packer.latency
        m.submodules.packer = packer = Packer(code_units=2, word_units=8, unit_bits=8)
        m.submodules.store = store = Queue(BYTE_WORD, depth=_DEEP_WORDS, slack=slack)
        m.d.comb += arrived.drive(packer.i)
        wiring.connect(m, packer.o, store.i)
        m.d.sync += self.i.ready.eq(~store.almost_full & ~lengths.almost_full)

        # Block RAM's output comes too late in the cycle for the multiplexer of one deeper memory.
        stored, room = store.o, store.limit
        if room < self.max_words:
            stored = stream.Signature(BYTE_WORD).create()
            room += relay(m, store.o, wiring.flipped(stored), depth=_SHALLOW_WORDS).limit
        assert room >= self.max_words

        m.d.comb += stored.ready.eq(advancing(self.words))
        with m.If(stored.ready):
            m.d.sync += [self.words.valid.eq(stored.valid), self.words.payload.eq(stored.payload)]
        return m
