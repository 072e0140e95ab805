"""The link's frames, in and out."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.interfaces.bridge import WINDOW
from cloudsieve_golden.interfaces.protocol import CRC_BYTES, HEAD_BYTES, IDLE, MAX_PAYLOAD, SYNC
from cloudsieve_hdl.plumbing import handshake, ram

FIELDS = data.StructLayout({"kind": 8, "sequence": 8, "length": 16})
INDEX = range(MAX_PAYLOAD)


def _head_check(fields: Value) -> Value:
    return ~(fields[:8] ^ fields[8:16] ^ fields[16:24] ^ fields[24:32])


class FrameReceiver(wiring.Component):
    """Holds a frame, and takes no more bytes, from when ``frame`` is valid until it is taken.

    ``byte`` is the payload at ``index``, a cycle later.
    """

    i: In(stream.Signature(8))
    frame: Out(stream.Signature(FIELDS))
    intact: Out(1)
    index: In(INDEX)
    byte: Out(8)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        arrived, byte, fields = handshake(self.i), self.i.payload, self.frame.payload
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        write, read = ram(m, 8, MAX_PAYLOAD)
        count = Signal(range(MAX_PAYLOAD + CRC_BYTES))
        previous = Signal(8)
        m.d.comb += [
            crc.data.eq(byte),
            write.addr.eq(count),
            write.data.eq(byte),
            read.addr.eq(self.index),
            self.byte.eq(read.data),
            self.intact.eq(crc.match_detected),
            self.i.ready.eq(~self.frame.valid),
        ]
        with m.If(arrived):
            m.d.sync += [count.eq(count + 1), previous.eq(byte)]
        with m.FSM():
            with m.State("HUNT"):
                m.d.comb += crc.start.eq(1)
                with m.If(arrived & (previous == SYNC[0]) & (byte == SYNC[1])):
                    m.d.sync += count.eq(len(SYNC))
                    m.next = "HEAD"
            with m.State("HEAD"):
                m.d.comb += crc.valid.eq(arrived)
                with m.If(arrived & (count < HEAD_BYTES - 1)):
                    m.d.sync += fields.eq(Cat(fields.as_value()[8:], byte))
                with m.Elif(arrived):
                    m.d.sync += count.eq(0)
                    m.next = "HUNT"
                    with m.If(byte == _head_check(fields.as_value())):
                        with m.If(fields.length <= MAX_PAYLOAD):
                            m.next = "BODY"
            with m.State("BODY"):  # the payload and the CRC
                m.d.comb += [crc.valid.eq(arrived), write.en.eq(arrived & (count < fields.length))]
                with m.If(arrived & (count == fields.length + CRC_BYTES - 1)):
                    m.next = "HOLD"
            with m.State("HOLD"):
                m.d.comb += self.frame.valid.eq(1)
                with m.If(self.frame.ready):
                    m.next = "HUNT"
        return m


class FrameSender(wiring.Component):
    """Sends ``frame`` with the payload stored under ``sequence``, which stays for a repeat."""

    frame: In(stream.Signature(FIELDS))
    sequence: In(range(WINDOW))
    store: In(1)
    index: In(INDEX)
    byte: In(8)
    o: Out(stream.Signature(8))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        write, read = ram(m, 8, WINDOW * MAX_PAYLOAD)
        fields = self.frame.payload
        count = Signal(range(MAX_PAYLOAD + 1))
        sync = Const(int.from_bytes(SYNC, "little"), 8 * len(SYNC))
        head = Cat(sync, fields, _head_check(fields.as_value()))
        sent = handshake(self.o)
        m.d.comb += [
            write.en.eq(self.store),
            write.addr.eq(Cat(self.index, self.sequence)),
            write.data.eq(self.byte),
            read.addr.eq(Cat(count[: len(self.index)], self.sequence)),
            crc.data.eq(self.o.payload),
        ]
        # A pause after each byte lets the memory and the CRC catch up.
        pausing = Signal()
        m.d.sync += pausing.eq(sent)
        m.d.comb += self.o.valid.eq(self.frame.valid & ~pausing)
        with m.If(sent):
            m.d.sync += count.eq(count + 1)
        with m.FSM():
            with m.State("HEAD"):
                m.d.comb += self.o.payload.eq(head.word_select(count[:3], 8))
                m.d.comb += [crc.start.eq(count < len(SYNC)), crc.valid.eq(sent & ~crc.start)]
                with m.If(sent & (count == HEAD_BYTES - 1)):
                    m.d.sync += count.eq(0)
                    m.next = "TAIL"
                    with m.If(fields.length.any()):
                        m.next = "PAYLOAD"
            with m.State("PAYLOAD"):
                m.d.comb += [self.o.payload.eq(read.data), crc.valid.eq(sent)]
                with m.If(sent & (count + 1 == fields.length)):
                    m.d.sync += count.eq(0)
                    m.next = "TAIL"
            with m.State("TAIL"):  # the CRC and the idle bytes
                crc_byte = crc.crc.word_select(count[:2], 8)
                m.d.comb += self.o.payload.eq(Mux(count < CRC_BYTES, crc_byte, IDLE[0]))
                with m.If(sent & (count == CRC_BYTES + len(IDLE) - 1)):
                    m.d.comb += self.frame.ready.eq(1)
                    m.d.sync += count.eq(0)
                    m.next = "HEAD"
        return m
