"""Pass 2: lists the samples that have no data, as the payloads of no-data records."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cloudsieve_golden.coding.parameters import LANES, MAX_STRIP_WIDTH
from cloudsieve_golden.formats import nodata, records
from cloudsieve_hdl import parity
from cloudsieve_hdl.layouts import LENGTH, MARKED_PIXEL, PLACE, SETTINGS, X_BITS
from cloudsieve_hdl.pipeline import Control, Stage
from cloudsieve_hdl.plumbing import Queue, assign, handshake, queue_into, relay
from cloudsieve_hdl.raster import count_up

ANNOUNCEMENT = data.StructLayout({"place": PLACE, "length": LENGTH})
_RUNS_ACROSS = MAX_STRIP_WIDTH // nodata.RUN_PIXELS
_MAX_ENTRIES = _RUNS_ACROSS * nodata.ROWS * LANES  # of a record
assert _MAX_ENTRIES * nodata.ENTRY.itemsize <= records.MAX_PAYLOAD

_BITS = data.ArrayLayout(nodata.RUN_PIXELS, LANES)
_RUN, _ROW = range(_RUNS_ACROSS), range(nodata.ROWS)
_ENTRY = data.StructLayout(
    {"bits": nodata.RUN_PIXELS, "run": _RUN, "lane": range(LANES), "row": _ROW}
)
# A run of pixels in all four bands, with a bit for each band that differs from the run above.
_COMPARED_RUN = data.StructLayout(
    {"bits": _BITS, "changed": LANES, "run": _RUN, "row": _ROW, "ends_record": 1, "last_y": 1}
)


class NoDataLister(wiring.Component):
    """A record is announced on ``records`` once all its words wait on ``entries``."""

    settings: In(SETTINGS)
    i: In(stream.Signature(MARKED_PIXEL))
    records: Out(stream.Signature(ANNOUNCEMENT))
    entries: Out(stream.Signature(8 * nodata.ENTRY.itemsize))
    working: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        compared = self._compare_runs(m)
        m.submodules.runs = runs = Queue(_COMPARED_RUN, depth=16, slack=compared.latency + 1)
        m.d.comb += [*compared.drive(runs.i), self.i.ready.eq(~runs.almost_full)]

        # A run's lanes are listed one a cycle.
        lane = Signal(range(LANES))
        may_list = Signal()
        offered = Stage.of(m, runs.o.valid & may_list, runs.o.payload)
        with m.If(offered.valid):
            m.d.sync += lane.eq(lane + 1)
        m.d.comb += runs.o.ready.eq(may_list & lane.all())
        listed = offered.then(
            valid=offered.valid & offered.changed.bit_select(lane, 1),
            closes=Control(offered.valid & lane.all() & offered.ends_record),
            bits=runs.o.payload.bits[lane],
            lane=lane,
        )
        slack = listed.latency + 1
        m.submodules.entries = entries = Queue(_ENTRY, depth=2 * _MAX_ENTRIES, slack=slack)
        announced = queue_into(m, wiring.flipped(self.records), depth=16, slack=slack + 1)
        m.d.comb += listed.drive(entries.i)
        m.d.comb += may_list.eq(~entries.almost_full & ~announced.almost_full)

        count = Signal(range(_MAX_ENTRIES + 1))
        m.d.sync += count.eq(Mux(listed.closes, 0, count + listed.valid))
        counted = listed.then(entries=count + listed.valid)
        place = announced.i.payload.place
        m.d.comb += [
            announced.i.valid.eq(counted.closes),
            announced.i.payload.length.eq(counted.entries * nodata.ENTRY.itemsize),
            *assign(
                place,
                row=count_up(m, len(place.row), counted.closes, counted.last_y),
                strip=count_up(m, len(place.strip), counted.closes & counted.last_y, Const(0)),
            ),
        ]
        holders = compared.occupied, runs.occupied, listed.closes, counted.closes
        m.d.sync += self.working.eq(Cat(holders, announced.occupied).any())

        held = stream.Signature(_ENTRY).create()
        relay(m, entries.o, wiring.flipped(held))
        entry = held.payload
        word = Cat(
            Cat(entry[name], Const(0, 8 * nodata.ENTRY[name].itemsize - len(entry[name])))
            for name in _ENTRY.members
        )
        m.d.comb += [
            self.entries.valid.eq(held.valid),
            self.entries.payload.eq(word),
            held.ready.eq(self.entries.ready),
        ]
        return m

    def _compare_runs(self, m: Module) -> Stage:
        """The stage with each `_COMPARED_RUN` that has changed or that ends a record."""
        missing = self.i.payload.missing
        # Each band after the first lists where it differs from the first.
        listed = missing ^ Mux(missing[0], Cat(Const(0), self.settings.fill_bands[1:]), 0)
        arrived = Stage.of(m, handshake(self.i), self.i.payload).then(missing=listed)
        x = count_up(m, X_BITS, arrived.valid, arrived.last_x)
        row = count_up(m, exact_log2(nodata.ROWS), arrived.valid & arrived.last_x, arrived.last_y)
        within = x[: exact_log2(nodata.RUN_PIXELS)]
        bits = Signal(_BITS, reset_less=True)
        with m.If(arrived.valid):
            for lane, bit in zip(bits, arrived.missing, strict=True):
                m.d.sync += lane.eq(Mux(within == 0, 0, lane) | (bit << within))
        gathered = arrived.then(
            valid=arrived.valid & (arrived.last_x | within.all()),
            ends_record=arrived.last_x & (arrived.last_y | row.all()),
            run=x[len(within) :],
            row=row,
        )
        gathered.put(bits=bits)

        # Read without a clock, since in a strip one pixel wide the row above is one cycle old.
        stored = parity.sealed(bits)
        m.submodules.above = above = memory.Memory(shape=len(stored), depth=_RUNS_ACROSS, init=[])
        write, read = above.write_port(), above.read_port(domain="comb")
        m.d.comb += [write.en.eq(gathered.valid), write.data.eq(stored)]
        m.d.comb += [write.addr.eq(gathered.run), read.addr.eq(gathered.run)]
        fetched = gathered.then(word=Mux(gathered.row == 0, 0, read.data))
        fetched.put(above=list(_BITS(fetched.word[: _BITS.size])))
        parity.check(m, fetched.word, fetched.valid)
        compared = fetched.then(
            changed=Cat(fetched.bits[lane] != fetched.above[lane] for lane in range(LANES))
        )
        return compared.then(valid=compared.valid & (compared.changed.any() | compared.ends_record))
