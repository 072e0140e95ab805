"""Where both passes begin."""

from collections.abc import Sequence

from amaranth import Array, Cat, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding.parameters import LANES
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.layouts import MARKED_PIXEL, RAW_PIXEL, SETTINGS, STRIP
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import advancing, handshake
from cloudsieve_hdl.raster import count_line


def as_sample(raw: Value, is_signed: Value, depth: int) -> Value:
    """A sample of the pixel stream, as a signed number of ``depth + 1`` bits."""
    return Cat(raw[:depth], raw[-1] & is_signed).as_signed()


def pick_lanes(build: Build, first_lane: Value, bands: Sequence[Value] | data.View) -> list[Value]:
    """Of a value for each band of the group, those that this pass's lanes take."""
    choice = first_lane[build.lanes.bit_length() - 1 :]
    return [
        Value.cast(Array(bands[band] for band in range(lane, LANES, build.lanes))[choice])
        for lane in range(build.lanes)
    ]


class Intake(wiring.Component):
    """Admits exactly one strip after each `start`, marking its edges and its no-data samples."""

    settings: In(SETTINGS)
    strip: In(STRIP)
    i: In(stream.Signature(RAW_PIXEL))
    o: Out(stream.Signature(MARKED_PIXEL))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        settings, start, taken = self.settings, self.strip.start, handshake(self.i)
        admitting = Signal()
        last_x = count_line(m, taken, start, self.strip.last_x)
        last_y = count_line(m, taken & last_x, start, settings.last_input_y)
        m.d.sync += admitting.eq(start | (admitting & ~(taken & last_x & last_y)))
        m.d.comb += self.i.ready.eq(admitting & advancing(self.o))

        offered = Stage(m, enable=advancing(self.o), valid=self.i.valid & admitting)
        admitted = offered.then(values=list(self.i.payload), last_x=last_x, last_y=last_y)
        is_fill = Cat(value == settings.fill for value in admitted.values)
        m.d.comb += admitted.then(missing=is_fill & settings.fill_bands).drive(self.o)
        return m
