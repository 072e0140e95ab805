"""One lane's HT cleanup coder: the columns of a code-block in, its cleanup segment out."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from cloudsieve_golden.coding import bounds
from cloudsieve_golden.coding.ht_tables import SCUP_BITS
from cloudsieve_hdl import layouts
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.ht.quads import QuadAnalyser
from cloudsieve_hdl.ht.streams import MagSgn, Mel, Vlc
from cloudsieve_hdl.ht.stuffer import WORD_BITS, Rule, Stuffer
from cloudsieve_hdl.layouts import BYTE_PAIR
from cloudsieve_hdl.packer import Packer, send
from cloudsieve_hdl.pipeline import Control, Stage
from cloudsieve_hdl.plumbing import (
    Queue,
    add_submodule,
    advancing,
    assign,
    flag,
    handshake,
    queue_into,
    ram,
    reg,
)

_MAGSGN_WORD_BITS = 64


class Coder(wiring.Component):
    """Two samples a cycle, while MagSgn needs no more than 16 bits for them.

    A segment is the MagSgn bytes, the MEL bytes, and the VLC bytes backwards (7.1.1). MagSgn leaves
    as it is made; MEL and VLC are stored until the block ends, and the next block waits for them.
    A segment ends with an empty `last` beat, which is all that a block of zeros gives.
    """

    def __init__(self, build: Build) -> None:
        self.build = build
        super().__init__(
            {
                "i": In(stream.Signature(layouts.column(build))),
                "o": Out(stream.Signature(BYTE_PAIR)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.quads = quads = QuadAnalyser(self.build)
        m.submodules.magsgn = magsgn = MagSgn(self.build)
        m.submodules.vlc = vlc = Vlc()
        m.submodules.mel = mel = Mel()
        m.d.comb += quads.i.valid.eq(flag(m, handshake(self.i)))
        m.d.comb += [quads.i.payload.eq(reg(m, self.i.payload)), magsgn.values.eq(quads.values)]
        for unit in (magsgn, vlc, mel):
            wiring.connect(m, quads.o, unit.i)

        output = queue_into(m, wiring.flipped(self.o), depth=16, slack=Stuffer.latency + 3)
        out, may_send = output.i, ~output.almost_full
        magsgn_bytes, magsgn_almost_full = _stuffed_magsgn(m, magsgn.o, may_send)
        mel_bytes, vlc_bytes = _stuffed(m, mel.o, Rule.MEL), _stuffed(m, vlc.o, Rule.VLC)

        # The stuffer's padding adds three beats, and the queue keeps one word empty.
        mel_depth = 1 << ceil_log2(bounds.MEL_BYTES // 2 + 4)
        m.submodules.mel_beats = mel_beats = Queue(BYTE_PAIR, depth=mel_depth, slack=0)
        wiring.connect(m, mel_bytes, mel_beats.i)
        # A stack reverses the VLC bytes. A word holds two, or one if its top bit is clear.
        push, pop = ram(m, 17, bounds.VLC_BYTES // 2 + 1)
        height = Signal(len(push.addr))
        pair = vlc_bytes.payload
        reversed_pair = Mux(pair.count[1], Cat(pair.data[8:], pair.data[:8]), pair.data)
        m.d.comb += [
            push.en.eq(vlc_bytes.valid & pair.count.any()),
            push.addr.eq(height),
            push.data.eq(Cat(reversed_pair, pair.count[1])),
            pop.addr.eq(height),
        ]
        with m.If(push.en):
            m.d.sync += height.eq(height + 1)

        scup = Signal(SCUP_BITS)  # the bytes of MEL and VLC together
        vlc_ended = Signal()
        significant = Signal()
        closed = Signal()
        added = [Mux(part.valid, part.payload.count, 0) for part in (mel_bytes, vlc_bytes)]
        m.d.sync += scup.eq(scup + reg(m, added[0] + added[1]))
        with m.If(vlc_bytes.valid & pair.last):
            m.d.sync += vlc_ended.eq(1)
        with m.If(quads.o.valid & quads.o.payload.rho.any()):
            m.d.sync += significant.eq(1)
        closes = handshake(self.i) & self.i.payload.last
        with m.If(closes):
            m.d.sync += closed.eq(1)
        m.d.sync += self.i.ready.eq(~magsgn_almost_full & ~closed & ~closes)

        pops = Signal()
        at_bottom = height == 0
        addressed = Stage(m, valid=pops, at_bottom=at_bottom, ends=Control(pops & at_bottom))
        reading = addressed.then()
        popped = reading.then(word=pop.data)
        m.d.comb += pop.used.eq(reading.valid)
        m.d.sync += out.valid.eq(0)
        with m.If(popped.valid & significant):
            # Scup replaces the VLC stream's first bits, which are the segment's last.
            patched = Cat(scup[:4], popped.word[4:8], scup[4:])
            data = Mux(popped.at_bottom, patched, popped.word[:16])
            send(m, out, data, Mux(popped.word[16], 2, 1))
        with m.FSM():
            with m.State("MAGSGN"):
                with m.If(magsgn_bytes.valid):
                    send(m, out, magsgn_bytes.payload.data, magsgn_bytes.payload.count)
                    with m.If(magsgn_bytes.payload.last):
                        m.next = "MEL"
            with m.State("MEL"):
                m.d.comb += mel_beats.o.ready.eq(may_send)
                with m.If(handshake(mel_beats.o)):
                    beat = mel_beats.o.payload
                    send(m, out, beat.data, beat.count)
                    m.d.sync += out.valid.eq(significant)
                    with m.If(beat.last):
                        m.next = "AWAIT_VLC"
            with m.State("AWAIT_VLC"):  # Then point at the stack's top word, not above it.
                with m.If(vlc_ended):
                    m.d.sync += height.eq(height - 1)
                    m.next = "VLC"
            with m.State("VLC"):
                m.d.comb += pops.eq(may_send)
                with m.If(pops & at_bottom):
                    m.next = "END"
                with m.Elif(pops):
                    m.d.sync += height.eq(height - 1)
            with m.State("END"):  # The last words are still on their way from the stack.
                with m.If(popped.then().ends):
                    send(m, out, 0, 0, last=1)
                    m.d.sync += [state.eq(0) for state in (scup, vlc_ended, significant, closed)]
                    m.next = "MAGSGN"
        return m


def _packed(m: Module, codes: stream.Interface, word_bits: int) -> stream.Interface:
    packer = Packer(code_units=len(codes.payload.data), word_units=word_bits)
    add_submodule(m, "packer", packer)
    wiring.connect(m, codes, packer.i)
    return packer.o


def _stuffed(m: Module, codes: stream.Interface, rule: Rule) -> stream.Interface:
    """Words come at most every other cycle on average, so the stuffer always keeps up."""
    words, stuffer = _packed(m, codes, WORD_BITS), Stuffer(rule)
    m.submodules[f"{rule.name.lower()}_stuffer"] = stuffer
    wiring.connect(m, words, queue_into(m, stuffer.i, depth=16, slack=0).i)
    m.d.comb += stuffer.enable.eq(1)
    return stuffer.o


def _stuffed_magsgn(
    m: Module, codes: stream.Interface, enable: Value
) -> tuple[stream.Interface, Signal]:
    """The stuffed bytes, and the almost-full flag that must stop the coder's input."""
    words = _packed(m, codes, _MAGSGN_WORD_BITS)
    # Three more columns: `ready` and the input are registered, and a left column may be waiting.
    in_flight = 3 + QuadAnalyser.latency + MagSgn.latency + Packer.latency
    slack = in_flight * len(codes.payload.data) // _MAGSGN_WORD_BITS + 2
    m.submodules.magsgn_words = queue = Queue(words.payload.shape(), depth=32, slack=slack)
    m.submodules.magsgn_stuffer = stuffer = Stuffer(Rule.MAGSGN)
    wiring.connect(m, words, queue.i)
    m.d.comb += stuffer.enable.eq(enable)

    # Each wide word goes to the stuffer in parts.
    word = queue.o.payload
    part = Signal(range(_MAGSGN_WORD_BITS // WORD_BITS))
    whole_parts, spare_bits = word.count[ceil_log2(WORD_BITS) :], word.count[: ceil_log2(WORD_BITS)]
    ends, advance = whole_parts == part, advancing(stuffer.i)
    m.d.comb += queue.o.ready.eq(advance & (ends | part.all()))
    with m.If(advance):
        m.d.sync += stuffer.i.valid.eq(queue.o.valid)
        m.d.sync += assign(
            stuffer.i.payload,
            data=word.data.word_select(part, WORD_BITS),
            count=Mux(ends, spare_bits, WORD_BITS),
            last=ends,
        )
        with m.If(queue.o.valid):
            m.d.sync += part.eq(Mux(ends, 0, part + 1))
    return stuffer.o, queue.almost_full
