"""Writes whole records, one after another, on a single stream."""

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cloudsieve_golden.formats import checksums
from cloudsieve_golden.formats.records import CRC_BYTES, KIND_BITS, SYNC, Kind
from cloudsieve_hdl import layouts
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.layouts import BYTE_PAIR, BYTE_WORD, PRECINCT, RECORD_BEAT, SETTINGS
from cloudsieve_hdl.nodata import ANNOUNCEMENT
from cloudsieve_hdl.plumbing import Queue, assign, flag, handshake, reg
from cloudsieve_hdl.tier2.framer import Framer
from cloudsieve_hdl.tier2.header import PACKET, HeaderWriter
from cloudsieve_hdl.tier2.store import SegmentStore


class RecordWriter(wiring.Component):
    """Eight bytes a cycle through the body of a record.

    ``o.queue`` is 0 for a no-data record, and one more than the resolution for a packet.
    """

    def __init__(self, build: Build) -> None:
        self.build = build
        super().__init__(
            {
                "settings": In(SETTINGS),
                "precincts": In(stream.Signature(PRECINCT)),
                "segments": In(stream.Signature(BYTE_PAIR)).array(build.lanes),
                "checksums": In(stream.Signature(layouts.checksums(build))),
                "no_data_records": In(stream.Signature(ANNOUNCEMENT)),
                "no_data_entries": In(stream.Signature(64)),
                "o": Out(stream.Signature(RECORD_BEAT)),
                "working": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.headers = headers = HeaderWriter(self.build)
        m.submodules.framer = framer = Framer()
        stores = [SegmentStore(self.build) for _ in self.segments]
        for lane, store in enumerate(stores):
            m.submodules[f"store{lane}"] = store
            wiring.connect(m, wiring.flipped(self.segments[lane]), store.i)
            wiring.connect(m, store.lengths, headers.lengths[lane])
        m.d.comb += headers.settings.eq(self.settings)
        wiring.connect(m, wiring.flipped(self.precincts), headers.precincts)
        wiring.connect(m, wiring.flipped(self.checksums), headers.checksums)
        wiring.connect(m, framer.o, wiring.flipped(self.o))

        record = Signal(PACKET)
        is_packet = Signal()
        blocks = Signal(2)
        body = self._fetch(m, stores, record.place.band[: exact_log2(len(stores))], blocks)
        tail = Signal(64, reset_less=True)
        count = Signal(len(record.length))
        may_send = ~framer.almost_full
        m.d.sync += framer.i.valid.eq(0)
        m.d.sync += framer.i.payload.queue.eq(Mux(is_packet, record.place.resolution + 1, 0))

        def send(when: Value, data: ValueLike, **kind: ValueLike) -> None:
            m.d.sync += framer.i.valid.eq(when)
            m.d.sync += assign(
                framer.i.payload, data=data, **{"wide": 0, "crc": 0, "last": 0} | kind
            )

        with m.FSM() as fsm:
            with m.State("IDLE"):
                no_data, packets = self.no_data_records, headers.packets
                m.d.comb += [no_data.ready.eq(1), packets.ready.eq(~no_data.valid)]
                m.d.sync += [record.eq(packets.payload), is_packet.eq(~no_data.valid)]
                with m.If(no_data.valid):
                    m.d.sync += record.eq(no_data.payload)
                with m.If(no_data.valid | packets.valid):
                    m.next = "HEAD"
            with m.State("HEAD"):
                kind = Mux(is_packet, Const(Kind.PACKET, KIND_BITS), Kind.NO_DATA)
                sync = Const(int.from_bytes(SYNC, "little"), 16)
                head = Cat(sync, kind, self.settings.group, record.place, record.length)
                send(may_send, head, wide=1)
                m.d.sync += count.eq(Mux(is_packet, record.header_bytes, record.length[3:]))
                with m.If(may_send & is_packet):
                    m.d.sync += blocks.eq(record.blocks)
                    m.next = "HEADER"
                with m.Elif(may_send):
                    m.next = "ENTRIES"
            with m.State("ENTRIES"):  # of a no-data record, which may have none
                entries = self.no_data_entries
                m.d.comb += entries.ready.eq(may_send & count.any())
                send(handshake(entries), entries.payload, wide=1)
                with m.If(handshake(entries)):
                    m.d.sync += count.eq(count - 1)
                with m.If(count == 0):
                    m.next = "CRC"
            with m.State("HEADER"):  # of a packet
                m.d.comb += headers.bytes.ready.eq(may_send)
                send(handshake(headers.bytes), headers.bytes.payload)
                with m.If(handshake(headers.bytes)):
                    m.d.sync += count.eq(count - 1)
                    with m.If(count == 1):
                        m.next = "NEXT_BLOCK"
            with m.State("NEXT_BLOCK"):
                m.d.sync += [count.eq(0), tail.eq(record.checksum)]
                with m.If(record.blocks != 0):
                    m.d.sync += record.blocks.eq(record.blocks - 1)
                    m.next = "BODY"
                with m.Elif(record.has_checksum):
                    m.d.sync += [count.eq(checksums.BYTES), record.has_checksum.eq(0)]
                    m.next = "TAIL"
                with m.Else():
                    m.next = "CRC"
            with m.State("BODY"):
                m.d.comb += body.ready.eq(may_send)
                send(handshake(body) & ~body.payload.last, body.payload.data, wide=1)
                m.d.sync += [tail.eq(body.payload.data), count.eq(body.payload.count)]
                with m.If(handshake(body) & body.payload.last):
                    m.next = "TAIL"
            with m.State("TAIL"):  # A block's last, partial word goes a byte at a time.
                send(may_send & count[:3].any(), tail[:8])
                with m.If(count[:3] == 0):
                    m.next = "NEXT_BLOCK"
                with m.Elif(may_send):
                    m.d.sync += [tail.eq(tail[8:]), count.eq(count - 1)]
            with m.State("CRC"):
                ends = count[:2] == CRC_BYTES - 1
                send(may_send, self.settings.stamp.word_select(count[:2], 8), crc=1, last=ends)
                with m.If(may_send):
                    m.d.sync += count.eq(count + 1)
                    with m.If(ends):
                        m.next = "IDLE"
        m.d.sync += self.working.eq(~fsm.ongoing("IDLE") | headers.working | framer.working)
        return m

    def _fetch(
        self, m: Module, stores: list[SegmentStore], chosen: Value, blocks: Signal
    ) -> stream.Interface:
        """The words of the next ``blocks`` code-blocks of lane ``chosen``.

        The stores lie far apart on the chip, so every signal to or from them is registered.
        """
        m.submodules.body = body = Queue(BYTE_WORD, depth=16, slack=3)
        taken = []
        for lane, store in enumerate(stores):
            words = store.words
            wanted = Signal(2, name=f"wanted{lane}")
            m.d.comb += words.ready.eq(flag(m, ~body.almost_full) & wanted.any())
            with m.If(blocks.any() & (chosen == lane)):
                m.d.sync += wanted.eq(blocks)
            with m.Elif(handshake(words) & words.payload.last):
                m.d.sync += wanted.eq(wanted - 1)
            taken.append(handshake(words))
        m.d.sync += blocks.eq(0)
        m.d.comb += body.i.valid.eq(flag(m, Cat(taken).any()))
        offered = Array(store.words.payload.as_value() for store in stores)
        m.d.comb += body.i.payload.eq(reg(m, offered[chosen]))
        return body.o
