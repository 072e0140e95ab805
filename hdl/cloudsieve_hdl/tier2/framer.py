"""Seals a record with its CRC-32, and packs it into full words."""

import zlib
from collections.abc import Callable

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_hdl.layouts import RECORD_BEAT
from cloudsieve_hdl.packer import Packer
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import flow, queue_into

# Eight bytes if `wide`, or else one. With `crc`, that byte is XORed with the CRC's next byte.
_FRAGMENT = data.StructLayout(
    {"data": 64, "wide": 1, "crc": 1, "last": 1, "queue": RECORD_BEAT["queue"].shape}
)
_ONES = 0xFFFFFFFF


def _advance(state: int, message: bytes) -> int:
    """The CRC register without the inversions at its ends, which makes it linear."""
    return zlib.crc32(message, state ^ _ONES) ^ _ONES


def _linear(function: Callable[[int], int], value: Value) -> Value:
    """``function``, which must be linear over GF(2), as XOR gates."""
    columns = [function(1 << bit) for bit in range(len(value))]
    rows = [
        sum((column >> row & 1) << at for at, column in enumerate(columns)) for row in range(32)
    ]
    return Cat((value & row).xor() for row in rows)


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
            term=_linear(lambda word: _advance(0, word.to_bytes(8, "little")), aligned.message)
        )
        crc = Signal(32, init=_ONES)
        after_eight = _linear(lambda state: _advance(state, bytes(8)), crc)
        after_one = _linear(lambda state: _advance(state, bytes(1)), crc)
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
