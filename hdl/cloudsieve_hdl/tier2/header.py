"""Packet headers (ITU-T T.800, B.10), a bit a cycle."""

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.hdl import ValueLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding.packets import FIRST_LENGTH_BITS
from cloudsieve_golden.coding.parameters import MAX_LEVELS, Orientation, subband_index
from cloudsieve_golden.formats import checksums
from cloudsieve_hdl import layouts
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.layouts import LENGTH, PLACE, PRECINCT, SETTINGS
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import assign, bit_length, flag, lookup, maximum, queue_into, reg

PACKET = data.StructLayout(
    {"place": PLACE, "length": LENGTH, "header_bytes": 5, "blocks": 2}
    | {"has_checksum": 1, "checksum": 8 * checksums.BYTES}
)
_MAX_HEADER_BYTES = 24  # three blocks of 50 bits, stuffed


class HeaderWriter(wiring.Component):
    """For each lane of a precinct: the header on ``bytes``, and then the packet is announced."""

    def __init__(self, build: Build) -> None:
        super().__init__(
            {
                "settings": In(SETTINGS),
                "precincts": In(stream.Signature(PRECINCT)),
                "lengths": In(stream.Signature(LENGTH)).array(build.lanes),
                "checksums": In(stream.Signature(layouts.checksums(build))),
                "bytes": Out(stream.Signature(8)),
                "packets": Out(stream.Signature(PACKET)),
                "working": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        settings, precinct, lanes = self.settings, self.precincts.payload, range(len(self.lengths))
        header = queue_into(m, wiring.flipped(self.bytes), depth=64, slack=_MAX_HEADER_BYTES)
        packets = queue_into(m, wiring.flipped(self.packets), depth=16, slack=1)
        m.d.comb += self.working.eq(packets.occupied)
        packet = Signal(PACKET)
        lane = Signal(range(max(len(lanes), 2)))  # Verilog has no signal of no bits.
        orientation = Signal(2)
        length = Signal(LENGTH)

        # These stages start in FETCH, and their inputs then hold still.
        subbands = [max(0, subband_index(n, o)) for n in range(MAX_LEVELS + 1) for o in Orientation]
        fetched = Stage(m).then(subband=lookup(m, Cat(orientation, precinct.level), subbands))
        looked_up = fetched.then(
            dropped=[settings.dropped[n][fetched.subband] for n in lanes], width=bit_length(length)
        )
        chosen = looked_up.then(
            dropped=Array(looked_up.dropped)[lane],
            width=maximum(looked_up.width, FIRST_LENGTH_BITS),
        )
        described = chosen.then(zero_planes=settings.planes - 1 - chosen.dropped)
        zero_planes, width = described.zero_planes, described.width

        # The byte after 0xFF takes seven bits.
        writes = Signal()
        bit = Signal()
        byte = Signal(7)
        filled = Signal(3)
        arrives = flag(m, writes)
        arriving = reg(m, bit)
        whole = Cat(arriving, byte)
        with m.If(arrives):
            m.d.sync += [byte.eq(whole), filled.eq(filled + 1)]
            with m.If(filled == 7):
                m.d.comb += [header.i.valid.eq(1), header.i.payload.eq(whole)]
                m.d.sync += [byte.eq(0), filled.eq(whole.all())]
                m.d.sync += packet.header_bytes.eq(packet.header_bytes + 1)

        def write(value: ValueLike) -> None:
            m.d.comb += [writes.eq(1), bit.eq(value)]

        is_finest = precinct.level == 1
        was_finest = reg(m, is_finest)
        drops_planes = Array(reg(m, settings.dropped[n].as_value().any()) for n in lanes)
        has_checksum = is_finest & ~drops_planes[lane]
        has_all = self.precincts.valid & (self.checksums.valid | ~is_finest)
        count = Signal(5)
        m.d.sync += count.eq(count - 1)
        with m.FSM():
            with m.State("IDLE"):
                m.d.sync += assign(
                    packet,
                    length=Mux(has_checksum, checksums.BYTES, 0),
                    header_bytes=0,
                    blocks=0,
                    has_checksum=has_checksum,
                    checksum=Array(self.checksums.payload.sums)[lane],
                )
                m.d.sync += [packet.place.eq(precinct.place), orientation.eq(0)]
                m.d.sync += packet.place.band.eq(settings.first_lane | lane)
                with m.If(has_all & ~header.almost_full & ~packets.almost_full):
                    write(1)  # The packet is not empty.
                    m.next = "FETCH"
            with m.State("FETCH"):  # the length of the next block, if the precinct has it
                source = Array(self.lengths)[lane]
                m.d.sync += [length.eq(source.payload), count.eq(described.latency - 1)]
                with m.If(~precinct.blocks.bit_select(orientation, 1)):
                    m.next = "NEXT"
                with m.Elif(source.valid):
                    m.next = "TAKE"
            with m.State("TAKE"):
                m.d.comb += [self.lengths[n].ready.eq(lane == n) for n in lanes]
                m.d.sync += assign(packet, length=packet.length + length, blocks=packet.blocks + 1)
                m.next = "INCLUSION"
            with m.State("INCLUSION"):  # waits for `zero_planes` and `width`
                with m.If(count == 0):
                    write(length.any())
                    m.d.sync += count.eq(zero_planes)
                    m.next = "NEXT"
                    with m.If(length.any()):
                        m.next = "PLANES"
            with m.State("PLANES"):  # the zero bit planes, in unary
                write(count == 0)
                with m.If(count == 0):
                    m.next = "PASSES"
            with m.State("PASSES"):
                write(0)  # One pass: the cleanup.
                m.d.sync += count.eq(width - FIRST_LENGTH_BITS)
                m.next = "WIDEN"
            with m.State("WIDEN"):  # the increase of Lblock, in unary
                write(count != 0)
                with m.If(count == 0):
                    m.d.sync += count.eq(width - 1)
                    m.next = "LENGTH"
            with m.State("LENGTH"):
                write(length.bit_select(count[:4], 1))
                with m.If(count == 0):
                    m.next = "NEXT"
            with m.State("NEXT"):
                m.d.sync += orientation.eq(orientation + 1)
                m.next = "FETCH"
                with m.If(orientation == Orientation.HH):
                    m.next = "PAD"
            with m.State("PAD"):  # a zero every other cycle, so that `filled` is up to date
                with m.If(~arrives & (filled != 0)):
                    write(0)
                with m.Elif(~arrives):
                    m.d.sync += packet.length.eq(packet.length + packet.header_bytes)
                    m.next = "ANNOUNCE"
            with m.State("ANNOUNCE"):
                last_lane = ~settings.active_lanes[1:].bit_select(lane, 1)
                m.d.comb += [packets.i.valid.eq(1), self.precincts.ready.eq(last_lane)]
                m.d.comb += self.checksums.ready.eq(last_lane & was_finest)
                m.d.sync += lane.eq(Mux(last_lane, 0, lane + 1))
                m.next = "IDLE"
        m.d.comb += packets.i.payload.eq(packet)
        return m
