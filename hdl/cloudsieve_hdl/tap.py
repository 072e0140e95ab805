"""Pass 1's output, cell by cell: the mLL, the textures, the valid pixels and the speckle."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from cloudsieve_golden.coding.parameters import LANES, MAX_LEVELS, MIN_LEVELS, TEXTURE_FRACTION_BITS
from cloudsieve_golden.interfaces.registers import SPECKLE_PLANE, VALID_PLANE
from cloudsieve_hdl import layouts
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.layouts import CELL, LEVELS, SETTINGS, STRIP, STRIP_CELLS
from cloudsieve_hdl.pipeline import Control, Stage
from cloudsieve_hdl.plumbing import (
    Queue,
    add_submodule,
    assign,
    bit_length,
    decouple,
    fit,
    handshake,
    merge,
    ram,
    reg,
)
from cloudsieve_hdl.raster import count_up, follow_cells

# The last cell of a side is the largest, at under one and a half times the usual 2^levels.
_SIDE_BITS = MAX_LEVELS + 1
_MLL_PLANE = 0


def _row_sums(lanes: int, value_bits: int) -> data.StructLayout:
    """The sums along one row of one cell."""
    return data.StructLayout(
        {
            "sums": data.ArrayLayout(signed(value_bits + _SIDE_BITS), lanes),
            "cell": range(STRIP_CELLS),
            "plane": range(SPECKLE_PLANE + 1),
            "top": 1,  # the cell's first row
            "bottom": 1,
        }
    )


class CellSums(wiring.Component):
    """Adds up each cell's rows, and gives a word for each of the ``active`` lanes.

    One adder serves the lanes in turn, so a row takes `LANES` cycles. ``planes`` consecutive planes
    may be in progress at once. With ``coded``, every total but the mLL becomes its texture code.
    """

    def __init__(self, row: data.StructLayout, *, planes: int, coded: bool) -> None:
        self.lanes, self.planes, self.coded = row["sums"].shape.length, planes, coded
        self.shape = signed(row["sums"].shape.elem_shape.width + _SIDE_BITS)
        super().__init__(
            {
                "active": In(LANES),
                "first_lane": In(range(LANES)),
                "i": In(stream.Signature(row)),
                "o": Out(stream.Signature(CELL)),
                "working": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        row = Signal.like(self.i.payload, reset_less=True)
        lane = Signal(range(LANES))
        loaded = Signal()
        loading = Signal()
        may_load = Signal()
        m.d.sync += [lane.eq(lane + 1), loading.eq(lane == LANES - 2)]
        m.d.comb += self.i.ready.eq(loading & may_load)
        with m.If(loading):
            m.d.sync += [row.eq(self.i.payload), loaded.eq(self.i.valid & may_load)]
        with m.Else():
            m.d.sync += row.sums.eq(row.sums.as_value() >> len(row.sums[0]))

        write, read = ram(m, self.shape, self.lanes * STRIP_CELLS * self.planes)
        place = Cat(lane[: exact_log2(self.lanes)], row.cell, row.plane[: exact_log2(self.planes)])
        addressed = Stage.of(m, loaded & self.active.bit_select(lane, 1), row)
        addressed.put(place=place, band=self.first_lane | lane)
        reading = addressed.then()
        fetched = reading.then(above=Mux(reading.top, 0, read.data))
        summed = fetched.then(
            value=fit(m, fetched.above + fetched.sums[0], self.shape),
            valid=fetched.valid & fetched.bottom,
            stores=Control(fetched.valid & ~fetched.bottom),
        )
        assert summed.latency < LANES, "a sum must be back in memory before the next row reads it"
        m.d.comb += [
            read.addr.eq(place),
            read.used.eq(reading.valid & ~reading.top),
            write.addr.eq(summed.place),
            write.data.eq(summed.value),
            write.en.eq(summed.stores),
        ]

        result = _texture_codes(m, summed) if self.coded else summed
        rows_in_flight = 1 + -(-(1 + result.latency) // LANES)
        slack = self.lanes * rows_in_flight
        m.submodules.output = output = Queue(CELL, depth=1 << ceil_log2(slack + 8), slack=slack)
        wiring.connect(m, output.o, wiring.flipped(self.o))
        m.d.comb += [
            *result.drive(output.i),
            may_load.eq(~output.almost_full),
            self.working.eq(loaded | result.occupied | output.occupied),
        ]
        return m


def _texture_codes(m: Module, summed: Stage) -> Stage:
    """A total's code is the exponent of ``total + 1``, then the bits after its top one."""
    raised = summed.then(number=fit(m, summed.value + 1, len(summed.value) - 1))
    measured = raised.then(exponent=bit_length(raised.number[1:]))
    padded = Cat(Const(0, TEXTURE_FRACTION_BITS), measured.number)
    coded = measured.then(
        code=Cat(padded.bit_select(measured.exponent, TEXTURE_FRACTION_BITS), measured.exponent)
    )
    return coded.then(value=Mux(coded.plane == _MLL_PLANE, coded.value, coded.code))


class Tap(wiring.Component):
    """Gives the strip's kept cells. Planes and bands are interleaved, each in raster order."""

    def __init__(self, build: Build) -> None:
        self.build = build
        super().__init__(
            {
                "settings": In(SETTINGS),
                "strip": In(STRIP),
                "pixels": In(stream.Signature(layouts.despeckled_pixel(build))),
                "levels": In(stream.Signature(layouts.coefficients(build))).array(MAX_LEVELS),
                "o": Out(stream.Signature(CELL)),
                "working": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        build, settings = self.build, self.settings
        detail_row = _row_sums(build.lanes, build.word_bits)
        speckle_row, count_row = _row_sums(build.lanes, build.depth + 1), _row_sums(1, 2)
        m.submodules.details = details = CellSums(detail_row, planes=MAX_LEVELS, coded=True)
        # The speckle has an adder of its own, so that despeckling does not slow the pass.
        m.submodules.speckle = speckle = CellSums(speckle_row, planes=1, coded=True)
        m.submodules.counts = counts = CellSums(count_row, planes=1, coded=False)
        m.d.sync += [
            details.active.eq(settings.active_lanes[: build.lanes]),
            speckle.active.eq(Mux(settings.despeckle, settings.active_lanes[: build.lanes], 0)),
            counts.active.eq(settings.first_lane == 0),
        ]
        m.d.comb += [sums.first_lane.eq(settings.first_lane) for sums in (details, speckle)]

        m.submodules.mll = mll = Queue(detail_row, depth=16, slack=4)
        queues, stages = [mll], []
        for level, source in zip(LEVELS, self.levels, strict=True):
            located = self._locate(m, level, source)
            self._take_mll(m, level, located, mll)
            magnitudes = [Mux(located.low, 0, abs(value)) for value in located.values]
            rows, summed = _sum_rows(m, located, magnitudes, detail_row, level)
            m.d.comb += source.ready.eq(~rows.almost_full & ~mll.almost_full)
            queues.append(rows)
            stages.append(summed)
        merge(m, [queue.o for queue in queues], details.i)

        located = self._locate(m, 1, self.pixels)
        for sums, terms, plane in (
            (counts, [~located.missing], VALID_PLANE),
            (speckle, [abs(value) for value in located.speckle], SPECKLE_PLANE),
        ):
            rows, summed = _sum_rows(m, located, terms, sums.i.payload.shape(), plane)
            wiring.connect(m, rows.o, sums.i)
            queues.append(rows)
            stages.append(summed)
        m.d.comb += self.pixels.ready.eq(~queues[-2].almost_full & ~queues[-1].almost_full)

        # `merge` may change its choice while it is stalled, which an AXI stream must not do.
        merged = stream.Signature(CELL).create()
        merge(m, [details.o, counts.o, speckle.o], merged)
        queues.append(decouple(m, merged, wiring.flipped(self.o)))

        holders = [stage.occupied for stage in stages] + [queue.occupied for queue in queues]
        m.d.sync += self.working.eq(
            Cat(*holders, details.working, speckle.working, counts.working).any()
        )
        return m

    def _locate(self, m: Module, level: int, source: stream.Interface) -> Stage:
        """The stage with a beat's cell, its place within that, and whether the strip keeps it."""
        beat, taken = source.payload, handshake(source)
        across, down = follow_cells(m, self, taken, beat, level=level, centred=self.build.centred)
        odd_x = count_up(m, 1, taken, beat.last_x)
        odd_y = count_up(m, 1, taken & beat.last_x, beat.last_y)
        return Stage.of(m, taken, beat).then(
            kept=(across.cell >= self.strip.first_kept) & (across.cell <= self.strip.last_kept),
            low=~odd_x & ~odd_y,
            cell=across.cell,
            leftmost=across.begins,
            rightmost=across.ends,
            top=down.begins,
            bottom=down.ends,
        )

    def _take_mll(self, m: Module, level: int, located: Stage, mll: Queue) -> None:
        """The deepest level's low band goes through the adder as cells of a single row."""
        if level >= MIN_LEVELS:
            row, deepest = mll.i.payload, reg(m, self.settings.levels == level)
            with m.If(deepest):
                m.d.comb += mll.i.valid.eq(located.valid & located.low & located.kept)
                m.d.comb += [
                    to.eq(value) for to, value in zip(row.sums, located.values, strict=True)
                ]
                m.d.comb += assign(row, cell=located.cell, plane=_MLL_PLANE, top=1, bottom=1)


def _sum_rows(
    m: Module, located: Stage, terms: list[Value], row: data.StructLayout, plane: int
) -> tuple[Queue, Stage]:
    """Add ``terms`` along each row of each kept cell. Returns the sums' queue and last stage."""
    adding = located.then(terms=terms, complete=located.rightmost & located.kept)
    sums = Signal(row["sums"].shape, reset_less=True)
    with m.If(adding.valid):
        for total, term in zip(sums, adding.terms, strict=True):
            m.d.sync += total.eq(Mux(adding.leftmost, 0, total) + term)
    summed = adding.then(valid=adding.valid & adding.complete)
    summed.put(sums=sums, plane=plane)
    queue = Queue(row, depth=16, slack=summed.latency + 1)
    add_submodule(m, "row_sums", queue)
    m.d.comb += summed.drive(queue.i)
    return queue, summed
