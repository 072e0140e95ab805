"""The block buffer: levels in, code-blocks out in the order that the HT coder reads them."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding.parameters import MAX_LEVELS, Orientation
from cloudsieve_hdl import layouts, parity
from cloudsieve_hdl.blocks import rings
from cloudsieve_hdl.blocks.writer import RELEASE, BlockWriter
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.layouts import LEVELS, PRECINCT, SETTINGS, STRIP, X_BITS
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import assign, bare_ram, flow, lookup, queue_into, reg, select

# `present` says which of a column's two samples exist; zeros complete the quads at a block's edges.
_READ = data.StructLayout(
    {"address": range(rings.BANK_WORDS), "present": 2, "last_x": 1, "last": 1}
)

# A bank is built of pages one block RAM deep. Block RAM's output comes so late in the cycle that
# each page needs its own register before the pages are multiplexed.
_PAGE_BITS = 11


class Scanner(wiring.Component):
    """Walks a shelf's code-blocks, a column of two samples a cycle, while ``enable`` is high."""

    latency = 2

    levels: In(range(MAX_LEVELS + 1))
    shelves: In(stream.Signature(rings.SHELF))
    release: Out(RELEASE)
    precincts: Out(stream.Signature(PRECINCT))
    enable: In(1)
    reads: Out(flow(_READ))
    working: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        shelf = Signal(rings.SHELF, reset_less=True)
        orientation = Signal(2)
        precincts = queue_into(m, wiring.flipped(self.precincts), depth=16, slack=2)
        low = orientation == Orientation.LL
        wide = reg(m, shelf.last_x != 0)
        tall = reg(m, shelf.last_y != 0)
        blocks = Cat(reg(m, shelf.level == self.levels), wide, tall, wide & tall)
        last_x = reg(m, (shelf.last_x - orientation[0])[1:X_BITS])
        last_y = reg(m, (shelf.last_y - orientation[1])[1 : len(shelf.last_y)])
        last_bay = reg(m, lookup(m, shelf.level, [0, *(rings.BAYS[n] - 1 for n in LEVELS)]))
        x = Signal(X_BITS - 1)
        bay = Signal(rings.BAY)
        pairs_left = Signal.like(last_y)
        last_quad = Signal()
        last_pair = Signal()
        scans = Signal()
        row_ends = last_quad & x[0]

        m.d.comb += [
            precincts.i.payload.level.eq(shelf.level),
            precincts.i.payload.blocks.eq(Mux(low, 0b0001, blocks & 0b1110)),
            precincts.i.payload.place.resolution.eq(Mux(low, 0, self.levels + 1 - shelf.level)),
            *assign(precincts.i.payload.place, strip=shelf.strip, row=shelf.row),
        ]
        m.d.sync += self.release.levels.eq(0)
        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.comb += self.shelves.ready.eq(~precincts.almost_full)
                m.d.sync += [shelf.eq(self.shelves.payload), orientation.eq(Orientation.LL)]
                with m.If(self.shelves.valid & ~precincts.almost_full):
                    m.next = "MEASURE"
            with m.State("MEASURE"):  # The block's size follows `orientation` by a cycle.
                m.next = "CHOOSE"
            with m.State("CHOOSE"):  # LL has a packet to itself; the details share one.
                m.d.comb += precincts.i.valid.eq(Mux(low, blocks[0], orientation == Orientation.HL))
                m.d.sync += [x.eq(0), bay.eq(shelf.bay), pairs_left.eq(last_y[1:])]
                m.d.sync += [last_quad.eq(last_x[1:] == 0), last_pair.eq(last_y[1:] == 0)]
                with m.If(blocks.bit_select(orientation, 1)):
                    m.next = "SCAN"
                with m.Else():
                    m.next = "NEXT"
            with m.State("SCAN"):
                m.d.comb += scans.eq(self.enable)
                with m.If(self.enable & row_ends):
                    m.d.sync += [x.eq(0), last_quad.eq(last_x[1:] == 0)]
                    m.d.sync += bay.eq(Mux(bay == last_bay, 0, bay + 1))
                    m.d.sync += [pairs_left.eq(pairs_left - 1), last_pair.eq(pairs_left == 1)]
                    with m.If(last_pair):
                        m.next = "NEXT"
                with m.Elif(self.enable):
                    m.d.sync += x.eq(x + 1)
                    with m.If(x[0]):
                        m.d.sync += last_quad.eq(x[1:] + 1 == last_x[1:])
            with m.State("NEXT"):
                m.d.sync += orientation.eq(orientation + 1)
                m.next = "MEASURE"
                with m.If(orientation == Orientation.HH):
                    m.d.sync += self.release.levels.eq(Cat(shelf.level == n for n in LEVELS))
                    m.d.sync += self.release.bays.eq(shelf.last_y[2:] + 1)
                    m.next = "IDLE"
        m.d.comb += self.working.eq(~fsm.ongoing("IDLE") | precincts.occupied)

        bases = [rings.BASES.get((n, o), 0) for n in range(MAX_LEVELS + 1) for o in Orientation]
        offset = Signal(range(rings.BANK_WORDS))
        with m.Switch(shelf.level):
            for level in LEVELS:
                with m.Case(level):
                    m.d.comb += offset.eq(rings.offset(level, bay, x))
        has_top = ~row_ends | last_x[0]
        located = Stage(m, valid=scans, last_x=row_ends, last=row_ends & last_pair).then(
            base=lookup(m, Cat(orientation, shelf.level), bases),
            offset=offset,
            present=Cat(has_top, has_top & (~last_pair | last_y[0])),
        )
        addressed = located.then(address=located.base + located.offset)
        assert addressed.latency == self.latency
        m.d.comb += addressed.drive(self.reads)
        return m


class BlockBuffer(wiring.Component):
    """Gives each precinct on ``precincts``, and its code-blocks of all lanes on ``o``."""

    def __init__(self, build: Build) -> None:
        self.build = build
        super().__init__(
            {
                "settings": In(SETTINGS),
                "strip": In(STRIP),
                "levels": In(stream.Signature(layouts.coefficients(build))).array(MAX_LEVELS),
                "precincts": Out(stream.Signature(PRECINCT)),
                "o": Out(stream.Signature(layouts.columns(build))),
                "working": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.writer = writer = BlockWriter(self.build)
        m.submodules.scanner = scanner = Scanner()
        for source, sink in zip(self.levels, writer.levels, strict=True):
            wiring.connect(m, wiring.flipped(source), sink)
        wiring.connect(m, writer.shelves, scanner.shelves)
        wiring.connect(m, scanner.precincts, wiring.flipped(self.precincts))
        m.d.comb += [
            writer.settings.eq(self.settings),
            writer.strip.eq(self.strip),
            writer.release.eq(scanner.release),
            scanner.levels.eq(self.settings.levels),
        ]
        m.d.sync += self.working.eq(writer.working | scanner.working)

        addressed = Stage.of(m, scanner.reads.valid, scanner.reads.payload)
        write, pages = writer.write, range(-(-rings.BANK_WORDS >> _PAGE_BITS))
        reading = addressed.then(page=addressed.address[_PAGE_BITS:])
        fetched = reading.then(
            words=[
                [_page(m, write, bank, n, addressed.address) for n in pages] for bank in range(2)
            ],
            wanted=[
                Cat(present & (reading.page == n) for n in pages) for present in reading.present
            ],
        )
        padded = fetched.then(
            words=[select(*bank) for bank in zip(fetched.wanted, fetched.words, strict=True)]
        )
        for word in padded.words:
            parity.check(m, word, padded.valid)
        samples = data.ArrayLayout(layouts.sign_magnitude(self.build), self.build.lanes)
        top, bottom = (samples(word[:-1]) for word in padded.words)
        padded.put(lanes=[Cat(pair) for pair in zip(top, bottom, strict=True)])

        slack = Scanner.latency + padded.latency + 1
        columns = queue_into(m, wiring.flipped(self.o), depth=16, slack=slack)
        m.d.comb += [*padded.drive(columns.i), scanner.enable.eq(~columns.almost_full)]
        return m


def _page(m: Module, write: data.View, bank: int, page: int, address: Value) -> Value:
    """One page of a bank. Returns its word at ``address``, a cycle later."""
    write_port, read_port = bare_ram(m, len(write.word), 1 << _PAGE_BITS)
    m.d.comb += [
        write_port.en.eq(write.banks[bank] & (write.address[_PAGE_BITS:] == page)),
        write_port.addr.eq(write.address),
        write_port.data.eq(write.word),
        read_port.addr.eq(address),
    ]
    return read_port.data
