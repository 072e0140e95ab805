"""A checksum of all that a pass writes, by which the ARM compares two runs without reading them."""

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.payload import DIGEST_ADDRESS_BITS, DIGEST_DATA_BITS
from cloudsieve_hdl.payload.layouts import BURST_BITS, WORD_BITS, WORD_BYTES, WRITTEN
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import flow


class Digest(wiring.Component):
    """The sum of `cloudsieve_golden.payload.digest`, six clocks after the last beat.

    It adds a term for each byte, because the order of the beats, and where they are cut, depend on
    the memory's timing.
    """

    i: In(flow(WRITTEN))
    clear: In(1)
    total: Out(32)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat = Stage.of(m, self.i.valid, self.i.payload).then()
        mask = Cat(strobe.replicate(8) for strobe in beat.strobes)
        # No burst crosses a multiple of the longest, so no carry leaves these bits.
        place = (beat.first[:BURST_BITS] + beat.last_beat - beat.beats_after)[:BURST_BITS]
        masked = beat.then(
            data=beat.data & mask,
            count=Value.cast(sum(beat.strobes))[: WORD_BYTES.bit_length()],
            word=Cat(place, beat.first[BURST_BITS:]),
        )
        pieces = range(0, WORD_BITS, DIGEST_DATA_BITS)
        folded = masked.then(
            data=sum(masked.data[at : at + DIGEST_DATA_BITS] for at in pieces),
            word=masked.word[:DIGEST_ADDRESS_BITS] + masked.word[DIGEST_ADDRESS_BITS:],
        )
        # As shifts and adds, since the wires to a multiplier and back would be slower.
        multiples = (Mux(bit, folded.word << at, 0) for at, bit in enumerate(folded.count))
        weighed = folded.then(word=sum(multiples))
        term = weighed.then(sum=weighed.data + weighed.word)
        with m.If(self.clear | term.valid):
            m.d.sync += self.total.eq(Mux(self.clear, 0, self.total + term.sum))
        return m
