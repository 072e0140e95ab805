"""Seals a record with its CRC-32, and packs it into full words."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_hdl.crc import CRC_BITS, ONES, advance, linear
from cloudsieve_hdl.layouts import RECORD_BEAT
from cloudsieve_hdl.packer import Packer
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import flow, queue_into

# Eight bytes if `wide`, or else one. With `crc`, that byte is XORed with the CRC's next byte.
_FRAGMENT = data.StructLayout(
    {"data": 64, "wide": 1, "crc": 1, "last": 1, "queue": RECORD_BEAT["queue"].shape}
)


class Framer(wiring.Component):
    """A fragment a cycle. `SLACK` more may be sent after ``almost_full`` rises."""

    SLACK = 3

    i: In(flow(_FRAGMENT))
    almost_full: Out(1)
    o: Out(stream.Signature(RECORD_BEAT))
    working: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        offered = Stage.of(m, self.i.valid, self.i.payload)
        # A lone byte counts as the last of eight, since leading zeros add nothing.
        aligned = offered.then(
            message=Mux(offered.wide, offered.data, Cat(Const(0, 56), offered.data[:8]))
        )
        reduced = aligned.then(
            term=linear(lambda word: advance(0, word.to_bytes(8, "little")), aligned.message)
        )
        crc = Signal(CRC_BITS, init=ONES)
        after_eight = linear(lambda state: advance(state, bytes(8)), crc)
        after_one = linear(lambda state: advance(state, bytes(1)), crc)
        with m.If(reduced.valid & reduced.crc):  # Ones shift in, ready for the next record.
            m.d.sync += crc.eq(Cat(crc[8:], Const(0xFF, 8)))
        with m.Elif(reduced.valid):
            m.d.sync += crc.eq(Mux(reduced.wide, after_eight, after_one) ^ reduced.term)
        byte = reduced.data[:8] ^ Mux(reduced.crc, ~crc[:8], 0)
        sealed = reduced.then(
            data=Mux(reduced.wide, reduced.data, byte), count=Mux(reduced.wide, 8, 1)
        )

        m.submodules.packer = packer = Packer(code_units=8, word_units=8, unit_bits=8)
        packed = sealed.after(Packer.latency)
        output = queue_into(m, wiring.flipped(self.o), depth=32, slack=self.SLACK + packed.latency)
        m.d.comb += [
            *sealed.drive(packer.i),
            output.i.valid.eq(packer.o.valid),
            output.i.payload.eq(Cat(packer.o.payload, packed.queue)),
            self.almost_full.eq(output.almost_full),
            self.working.eq(self.i.valid | packed.occupied | output.occupied),
        ]
        return m
