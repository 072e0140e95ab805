"""Pass 2's steps from samples to the components that are coded. All take the whole group."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding.parameters import LANES
from cloudsieve_golden.interfaces.registers import RECIPROCAL_BITS
from cloudsieve_hdl import layouts
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.layouts import MARKED_PIXEL, MASK_ROW, SETTINGS, STRIP
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.pixels.intake import as_sample
from cloudsieve_hdl.plumbing import advancing, fit, handshake, queue_into, reg
from cloudsieve_hdl.raster import follow_cells

_MULTIPLIER_BITS = 18  # of the ECP5's multiplier blocks


class Divider(wiring.Component):
    """The error bound N: replaces each sample by the number of its bin of 2N + 1 values.

    That is ``min + ((sample - min + bias) * reciprocal >> RECIPROCAL_BITS)``, where ``min`` is the
    lowest value that a sample can have.
    """

    def __init__(self, build: Build) -> None:
        self.build = build
        super().__init__(
            {
                "settings": In(SETTINGS),
                "i": In(stream.Signature(MARKED_PIXEL)),
                "o": Out(stream.Signature(layouts.group_pixel(build))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        settings, bands, depth = self.settings, range(LANES), self.build.depth
        offered = Stage.of(m, handshake(self.i), self.i.payload)
        samples = [as_sample(raw, settings.signed, depth) for raw in offered.values]
        lifts = [reg(m, bias - settings.min_sample) for bias in settings.bias]
        dividend = range((1 << depth) + (1 << len(settings.bias[0])))
        lifted = offered.then(values=[fit(m, samples[n] + lifts[n], dividend) for n in bands])
        # A reciprocal is wider than a multiplier, so its two parts are added a stage later.
        multiplied = lifted.then(
            low=[lifted.values[n] * settings.reciprocal[n][:_MULTIPLIER_BITS] for n in bands],
            high=[lifted.values[n] * settings.reciprocal[n][_MULTIPLIER_BITS:] for n in bands],
        )
        sums = [multiplied.high[n] + multiplied.low[n][_MULTIPLIER_BITS:] for n in bands]
        divided = multiplied.then(
            values=[total[RECIPROCAL_BITS - _MULTIPLIER_BITS :][:depth] for total in sums]
        )
        binned = divided.then(values=[value + settings.min_sample for value in divided.values])

        output = queue_into(m, wiring.flipped(self.o), depth=16, slack=binned.latency + 1)
        m.d.comb += [*binned.drive(output.i), self.i.ready.eq(~output.almost_full)]
        return m


class Blanker(wiring.Component):
    """Gives the pixels of blanked cells the stand-in, and marks those of cloudy cells.

    For each row of cells of each strip, ``mask`` gives the blanked cells if `blank` is set, and
    then the cloudy cells if there is a `cloud_floor`. Bit 0 is the cell that holds the strip's
    first pixel. Taking a beat costs one cycle.
    """

    def __init__(self, build: Build) -> None:
        self.centred = build.centred
        super().__init__(
            {
                "settings": In(SETTINGS),
                "strip": In(STRIP),
                "mask": In(stream.Signature(MASK_ROW)),
                "i": In(stream.Signature(layouts.group_pixel(build))),
                "o": Out(stream.Signature(layouts.masked_pixel(build))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        settings, pixel, taken = self.settings, self.i.payload, handshake(self.i)
        across, down = follow_cells(m, self, taken, pixel, level=1, centred=self.centred)
        has_floor = reg(m, settings.cloud_floor != 0)
        no_beats = reg(m, ~settings.blank & ~has_floor)
        two_beats = reg(m, settings.blank & has_floor)
        # The blanked cells are held twice, once inverted, so that an upset can spare a cell but
        # not blank it.
        marks = Signal(MASK_ROW, reset_less=True)
        spared = Signal(MASK_ROW, reset_less=True)
        cloud = Signal(MASK_ROW, reset_less=True)
        has_first_beat = Signal()
        held = Signal()
        m.d.comb += [
            self.mask.ready.eq(~no_beats & ~held & self.i.valid),
            self.i.ready.eq(advancing(self.o) & (held | no_beats)),
        ]
        with m.If(~has_first_beat):
            m.d.sync += [marks.eq(self.mask.payload), spared.eq(~self.mask.payload)]
        with m.If(~held):
            m.d.sync += cloud.eq(self.mask.payload)
        with m.If(handshake(self.mask)):
            m.d.sync += [has_first_beat.eq(1), held.eq(has_first_beat | ~two_beats)]
        with m.Elif(taken & pixel.last_x & down.ends):
            m.d.sync += [has_first_beat.eq(0), held.eq(0)]

        offered = Stage.of(m, self.i.valid & (held | no_beats), pixel, enable=advancing(self.o))
        # The cell's bit of each byte, and then its byte: at once would be the critical path.
        bit, byte = across.cell[:3], across.cell[3:]
        narrowed = offered.then(
            marked=_from_each_byte(marks & ~spared, bit),
            cloudy=_from_each_byte(cloud, bit),
            byte=byte,
        )
        judged = narrowed.then(
            marked=settings.blank & narrowed.marked.bit_select(narrowed.byte, 1),
            cloudy=has_floor & narrowed.cloudy.bit_select(narrowed.byte, 1),
        )
        choices = zip(settings.stand_in, judged.values, strict=True)
        blanked = judged.then(values=[Mux(judged.marked, *choice) for choice in choices])
        m.d.comb += blanked.drive(self.o)
        return m


def _from_each_byte(row: Value, bit: Value) -> Value:
    return Cat(row[at : at + 8].bit_select(bit, 1) for at in range(0, len(row), 8))


class ColourTransform(wiring.Component):
    """The level shift and, if it is on, the reversible colour transform of bands 0 to 2."""

    def __init__(self, build: Build) -> None:
        pixels = stream.Signature(layouts.masked_pixel(build))
        super().__init__({"settings": In(SETTINGS), "i": In(pixels), "o": Out(pixels)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.i.ready.eq(advancing(self.o))
        offered = Stage.of(m, self.i.valid, self.i.payload, enable=self.i.ready)
        first, green, third, _ = offered.values
        shifted = offered.then(
            values=[value - self.settings.level_shift for value in offered.values],
            chroma=[third - green, first - green],
        )
        # The luma, (first + 2 green + third) / 4, is green plus a quarter of the two differences.
        summed = shifted.then(chroma_sum=shifted.chroma[0] + shifted.chroma[1])
        mixed = [summed.values[1] + (summed.chroma_sum >> 2), *summed.chroma, summed.values[3]]
        on = self.settings.colour_transform
        chosen = summed.then(
            values=[Mux(on, *pair) for pair in zip(mixed, summed.values, strict=True)]
        )
        m.d.comb += chosen.drive(self.o)
        return m
