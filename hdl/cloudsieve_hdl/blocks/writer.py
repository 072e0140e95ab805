"""Merges the levels, quantises them and files them in the rings."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cloudsieve_golden.coding.parameters import BLOCK_ROWS, MAX_LEVELS, Orientation, subband_index
from cloudsieve_golden.interfaces import registers
from cloudsieve_hdl import layouts, parity
from cloudsieve_hdl.blocks import rings
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.layouts import LEVELS, SETTINGS, STRIP, X_BITS, Y_BITS
from cloudsieve_hdl.pipeline import Control, Stage
from cloudsieve_hdl.plumbing import assign, handshake, lookup, queue_into, reg, select
from cloudsieve_hdl.raster import count_up

RELEASE = data.StructLayout({"levels": MAX_LEVELS, "bays": rings.BAY})
_FULL_RATE_LEVELS = 2  # Deeper ones need at most a quarter of the cycles.


class BlockWriter(wiring.Component):
    """One coefficient of every lane a cycle, finer levels first.

    The dead-zone quantiser drops the low planes of the magnitude; under cloud it also zeroes what
    is then at most `cloud_floor`. A shelf is offered as its last coefficient reaches the memory,
    and ``release`` hands its bays back.
    """

    def __init__(self, build: Build) -> None:
        beat, address = layouts.coefficients(build), range(rings.BANK_WORDS)
        word = layouts.sign_magnitude(build).size * build.lanes + 1  # with its parity
        # A beat with its place in the rings, and the shelf that it may complete.
        self.filing = data.StructLayout(
            {
                "values": beat["values"].shape,
                "cloudy": 1,
                "banks": 2,
                "base": address,
                "offset": address,
                "subband": range(registers.SUBBANDS),
                "completes": 1,
                "shelf": rings.SHELF,
            }
        )
        super().__init__(
            {
                "settings": In(SETTINGS),
                "strip": In(STRIP),
                "levels": In(stream.Signature(beat)).array(MAX_LEVELS),
                "write": Out(data.StructLayout({"banks": 2, "address": address, "word": word})),
                "shelves": Out(stream.Signature(rings.SHELF)),
                "release": In(RELEASE),
                "working": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # The slack covers the shelves that can still arrive once the queue is almost full: two for
        # each level, from the bays that it has already claimed, and three from the pipeline.
        shelves = queue_into(m, wiring.flipped(self.shelves), depth=16, slack=2 * MAX_LEVELS + 3)
        grants, filings = [], []
        port_taken: Value = Const(0)
        for level, source in zip(LEVELS, self.levels, strict=True):
            filing, needs_port, has_bay = self._file_level(m, level, source, ~shelves.almost_full)
            may_go = has_bay & ~(needs_port & port_taken)
            if level <= _FULL_RATE_LEVELS:
                offers = source.valid
                m.d.comb += source.ready.eq(may_go)
            else:  # The beat is copied now and popped a cycle later, which shortens the path.
                offers = source.valid & ~source.ready
                m.d.sync += source.ready.eq(offers & may_go)
            asks = offers & has_bay & needs_port
            grants.append(Control(asks & ~port_taken))
            filings.append(filing.as_value())
            port_taken |= asks

        granted = Stage(m, valid=port_taken).then(grants=grants, filings=filings)
        merged = granted.then(filing=self.filing(select(granted.grants, granted.filings)))
        filing = merged.filing
        split = merged.then(
            magnitudes=[abs(value) for value in filing.values],
            negative=[value < 0 for value in filing.values],
            dropped=[self.settings.dropped[n][filing.subband] for n in range(len(filing.values))],
            floor=Mux(filing.cloudy, self.settings.cloud_floor, 0),
            address=filing.base + filing.offset,
            banks=[Control(bank) for bank in filing.banks],
            completes=Control(filing.completes),
        )
        shifts = zip(split.magnitudes, split.dropped, strict=True)
        quantised = split.then(magnitudes=[(value >> dropped)[:-1] for value, dropped in shifts])
        floored = quantised.then(
            magnitudes=[Mux(value <= quantised.floor, 0, value) for value in quantised.magnitudes]
        )
        values = Cat(Cat(pair) for pair in zip(floored.magnitudes, floored.negative, strict=True))
        # Block RAM has only one bit to spare here, and the parity of so many takes two stages.
        sealed = floored.then(values=values, parities=parity.pieces(values))
        word = Cat(sealed.values, sealed.parities.xor())
        m.d.comb += [
            *assign(self.write, banks=Cat(sealed.banks), address=sealed.address, word=word),
            # The queue and the scanner take longer to read a shelf than these stages to store it.
            shelves.i.valid.eq(split.completes),
            shelves.i.payload.eq(split.filing.shelf),
            self.working.eq(split.occupied | shelves.occupied),
        ]
        return m

    def _file_level(
        self, m: Module, level: int, source: stream.Interface, may_claim: Value
    ) -> tuple[Signal, Value, Signal]:
        """Where the level's next beat goes, if it needs the write port, and if it has a bay."""
        beat, taken = source.payload, handshake(source)
        x = count_up(m, X_BITS + 1 - level, taken, beat.last_x)
        y = count_up(m, Y_BITS + 1 - level, taken & beat.last_x, beat.last_y)
        block_bits = exact_log2(2 * BLOCK_ROWS[level])
        fills_bay = beat.last_x & (beat.last_y | y[:2].all())
        completes = beat.last_x & (beat.last_y | y[:block_bits].all())

        bays = rings.BAYS[level]
        bay = Signal(range(bays))
        first_bay = Signal(range(bays))
        following = Mux(bay == bays - 1, 0, bay + 1)
        with m.If(taken & fills_bay):
            m.d.sync += bay.eq(following)
        with m.If(taken & completes):
            m.d.sync += first_bay.eq(following)

        # The next bay is claimed in advance, so that moving on to it costs no cycle.
        free = Signal(range(bays + 1), init=bays)
        has_bay = Signal()
        has_next = Signal()
        claims = ~has_next & (free != 0) & may_claim
        released = Mux(self.release.levels[level - 1], self.release.bays, 0)
        m.d.sync += free.eq(free + released - claims)
        with m.If(~has_bay | (taken & fills_bay)):
            m.d.sync += [has_bay.eq(has_next), has_next.eq(claims)]
        with m.Elif(claims):
            m.d.sync += has_next.eq(1)

        orientation = Cat(x[0], y[0])
        stored = orientation.any() | reg(m, self.settings.levels == level)
        filing = Signal(self.filing)
        m.d.comb += assign(
            filing,
            values=beat.values,
            cloudy=beat.cloudy,
            banks=Cat(stored & ~y[1], stored & y[1]),
            base=lookup(m, orientation, [rings.BASES[level, o] for o in Orientation]),
            offset=rings.offset(level, bay, x[1:]),
            subband=lookup(m, orientation, [subband_index(level, o) for o in Orientation]),
            completes=completes,
        )
        m.d.comb += assign(
            filing.shelf,
            level=level,
            bay=first_bay,
            last_x=x,
            last_y=y[:block_bits],
            strip=self.strip.index,
            row=y[block_bits:],
        )
        return filing, stored | beat.last_x, has_bay
