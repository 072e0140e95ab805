"""Pass 1's repairs of a detector's flaws, in the order in which a pixel meets them."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cloudsieve_golden.coding.parameters import (
    COLUMN_GAIN_BITS,
    FILL_IN_ROWS,
    MAX_DEPTH,
    MAX_WINDOW_WIDTH,
)
from cloudsieve_hdl import layouts
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.layouts import MARKED_PIXEL, SETTINGS, TABLE_ROWS, WINDOW_X_BITS
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.pixels.intake import as_sample, pick_lanes
from cloudsieve_hdl.plumbing import advancing, flag, flow, handshake, queue_into, ram, reg
from cloudsieve_hdl.raster import count_up, slide_along_rows


class Corrector(wiring.Component):
    """Picks this pass's lanes and, if `corrected` is set, applies each column's gain and offset.

    Then a strip's first two rows are its tables, which are stored and not passed on. A column whose
    gain is 0 is dead: it repeats its left neighbour, or the stand-in if it is the strip's first.
    """

    def __init__(self, build: Build) -> None:
        self.build = build
        super().__init__(
            {
                "settings": In(SETTINGS),
                "i": In(stream.Signature(MARKED_PIXEL)),
                "o": Out(stream.Signature(layouts.corrected_pixel(build))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        settings, lanes = self.settings, range(self.build.lanes)
        fetched = self._fetch_tables(m)
        on = reg(m, settings.corrected)
        chosen = fetched.then(
            values=[as_sample(raw, settings.signed, self.build.depth) for raw in fetched.values],
            gains=[Mux(on, gain, 1 << COLUMN_GAIN_BITS) for gain in fetched.gains],
            offsets=[Mux(on, offset, 0).as_signed() for offset in fetched.offsets],
            dead=[on & (gain == 0) for gain in fetched.gains],
        )
        scaled = chosen.then(values=[chosen.values[n] * chosen.gains[n] for n in lanes])
        # One adder, which counts in halves, both rounds the product and adds the offset.
        halves = [
            scaled.values[n].shift_right(COLUMN_GAIN_BITS - 1)
            + Cat(Const(1), scaled.offsets[n]).as_signed()
            for n in lanes
        ]
        summed = scaled.then(values=[total.shift_right(1) for total in halves])
        compared = summed.then(
            under=[value < settings.min_sample for value in summed.values],
            over=[value > settings.max_sample for value in summed.values],
        )
        limits = [Mux(compared.over[n], settings.max_sample, settings.min_sample) for n in lanes]
        clipped = compared.then(
            values=[
                Mux(compared.under[n] | compared.over[n], limits[n], compared.values[n])
                for n in lanes
            ]
        )

        stand_in = pick_lanes(self.build, settings.first_lane, settings.stand_in)
        latest = Signal.like(self.o.payload.values, reset_less=True)
        for n in lanes:
            with m.If(clipped.valid & ~clipped.dead[n]):
                m.d.sync += latest[n].eq(clipped.values[n])
            with m.Elif(clipped.valid & clipped.first_x):
                m.d.sync += latest[n].eq(stand_in[n])
        repaired = clipped.then()
        repaired.put(values=list(latest))

        output = queue_into(m, wiring.flipped(self.o), depth=32, slack=repaired.latency + 1)
        m.d.comb += [*repaired.drive(output.i), self.i.ready.eq(~output.almost_full)]
        return m

    def _fetch_tables(self, m: Module) -> Stage:
        """Store the table rows. Returns the stage with a pixel's ``gains`` and ``offsets``."""
        pixel = self.i.payload
        arrived = Stage.of(m, handshake(self.i), pixel).then(
            values=pick_lanes(self.build, self.settings.first_lane, pixel.values),
            missing=pixel.missing.any(),
        )
        x = count_up(m, WINDOW_X_BITS, arrived.valid, arrived.last_x)
        row = Signal(TABLE_ROWS, init=1)  # one-hot; zero below the tables
        with m.If(arrived.valid & arrived.last_x):
            m.d.sync += row.eq(Mux(arrived.last_y, 1, row << 1))
        is_pixel = ~(self.settings.corrected & row.any())
        reading = arrived.then(valid=arrived.valid & is_pixel, first_x=x == 0)
        tables = []
        for in_table in row:
            write, read = ram(m, data.ArrayLayout(MAX_DEPTH, self.build.lanes), MAX_WINDOW_WIDTH)
            m.d.comb += [
                write.en.eq(arrived.valid & in_table),
                write.addr.eq(x),
                write.data.eq(Cat(arrived.values)),
                read.addr.eq(x),
                read.used.eq(reading.valid & self.settings.corrected),
            ]
            tables.append(list(read.data))
        return reading.then(gains=tables[0], offsets=tables[1])


class Filler(wiring.Component):
    """A no-data pixel takes the value above it, or the stand-in on every `FILL_IN_ROWS`th row."""

    def __init__(self, build: Build) -> None:
        self.build = build
        pixels = stream.Signature(layouts.corrected_pixel(build))
        super().__init__({"settings": In(SETTINGS), "i": In(pixels), "o": Out(pixels)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pixel, taken = self.i.payload, handshake(self.i)
        x = count_up(m, WINDOW_X_BITS, taken, pixel.last_x)
        y = count_up(m, exact_log2(FILL_IN_ROWS), taken & pixel.last_x, pixel.last_y)
        forgets = Signal(init=1)
        with m.If(taken & pixel.last_x):
            m.d.sync += forgets.eq(pixel.last_y | y.all())

        stand_in = pick_lanes(self.build, self.settings.first_lane, self.settings.stand_in)
        own = Signal.like(pixel.values)
        for lane, value in enumerate(pixel.values):
            m.d.comb += own[lane].eq(Mux(pixel.missing, stand_in[lane], value))
        from_above = pixel.missing & ~forgets
        # A column's word is either written or needed, so the two never collide.
        write, read = ram(m, own.shape(), MAX_WINDOW_WIDTH)
        m.d.comb += [write.en.eq(self.i.valid & ~from_above), write.addr.eq(x), write.data.eq(own)]
        m.d.comb += [self.i.ready.eq(advancing(self.o)), read.en.eq(self.i.ready), read.addr.eq(x)]

        offered = Stage.of(m, self.i.valid, pixel, enable=self.i.ready)
        fetched = offered.then(values=own.as_value(), from_above=from_above)
        filled = fetched.then(values=Mux(fetched.from_above, read.data.as_value(), fetched.values))
        m.d.comb += [*filled.drive(self.o), read.used.eq(fetched.valid & fetched.from_above)]
        return m


class Despeckler(wiring.Component):
    """If `despeckle` is set, the median of three along rows, which are mirrored at their ends."""

    def __init__(self, build: Build) -> None:
        self.build = build
        super().__init__(
            {
                "settings": In(SETTINGS),
                "i": In(stream.Signature(layouts.corrected_pixel(build))),
                "o": Out(stream.Signature(layouts.despeckled_pixel(build))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes = range(self.build.lanes)
        arrived = flow(self.i.payload.shape()).create()
        m.d.comb += arrived.valid.eq(flag(m, handshake(self.i)))
        m.d.comb += arrived.payload.eq(reg(m, self.i.payload))
        window = slide_along_rows(m, arrived)
        before, after = window.left.values, window.right.values
        mirrored = Stage.of(m, window.valid, window.centre).then(
            left=[Mux(window.first, after[n], before[n]) for n in lanes],
            right=[Mux(window.last, before[n], after[n]) for n in lanes],
            unchanged=~self.settings.despeckle | (window.first & window.last),
        )
        compared = mirrored.then(
            left_over_centre=[mirrored.left[n] > mirrored.values[n] for n in lanes],
            centre_over_right=[mirrored.values[n] > mirrored.right[n] for n in lanes],
            left_over_right=[mirrored.left[n] > mirrored.right[n] for n in lanes],
        )
        medians = []
        for n in lanes:
            is_centre = compared.left_over_centre[n] == compared.centre_over_right[n]
            is_left = compared.left_over_centre[n] != compared.left_over_right[n]
            neighbour = Mux(is_left, compared.left[n], compared.right[n])
            medians.append(Mux(compared.unchanged | is_centre, compared.values[n], neighbour))
        chosen = compared.then(values=medians, originals=compared.values)
        measured = chosen.then(speckle=[chosen.originals[n] - chosen.values[n] for n in lanes])

        # `arrived` and the window hold a pixel each.
        output = queue_into(m, wiring.flipped(self.o), depth=32, slack=measured.latency + 3)
        m.d.comb += [*measured.drive(output.i), self.i.ready.eq(~output.almost_full)]
        return m
