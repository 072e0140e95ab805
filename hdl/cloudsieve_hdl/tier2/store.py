"""Holds one lane's code-blocks until their packet's header can be written."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding import bounds
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.layouts import BYTE_PAIR, BYTE_WORD, LENGTH
from cloudsieve_hdl.packer import Packer
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import Queue, advancing, handshake, queue_into

_RAM_WORDS = 512  # of a block RAM at its widest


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
        needed = self.max_words + 2 * slack
        depth = needed + -needed % _RAM_WORDS
        m.submodules.packer = packer = Packer(code_units=2, word_units=8, unit_bits=8)
        m.submodules.store = store = Queue(BYTE_WORD, depth=depth, slack=slack)
        m.d.comb += arrived.drive(packer.i)
        wiring.connect(m, packer.o, store.i)
        m.d.sync += self.i.ready.eq(~store.almost_full & ~lengths.almost_full)

        # Block RAM's output comes late in the cycle, so a register follows it.
        m.d.comb += store.o.ready.eq(advancing(self.words))
        with m.If(store.o.ready):
            m.d.sync += [self.words.valid.eq(store.o.valid), self.words.payload.eq(store.o.payload)]
        return m
