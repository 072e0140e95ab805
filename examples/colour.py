# amaranth: UnusedElaboratable=no
"""A colour transform with a registered `ready`, and a fault to find. It prints its Verilog."""

from amaranth import Module, Mux
from amaranth.lib import wiring

from cloudsieve_hdl.build import Build
from cloudsieve_hdl.core import COMPONENTS
from cloudsieve_hdl.verilog import to_verilog

ROUNDING = 2  # The fault: JPEG 2000 rounds down.


class Colour(wiring.Component):
    """It takes a pixel only while it holds none, so no path runs from `o.ready` to `i.ready`."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        plain = [value - self.settings.level_shift for value in self.i.payload.values]
        red, green, blue, fourth = plain
        mixed = [(red + 2 * green + blue + ROUNDING) >> 2, blue - green, red - green, fourth]
        m.d.comb += self.i.ready.eq(~self.o.valid)
        with m.If(self.i.ready):
            m.d.sync += [self.o.valid.eq(self.i.valid), self.o.payload.eq(self.i.payload)]
            for out, *choices in zip(self.o.payload.values, mixed, plain, strict=True):
                m.d.sync += out.eq(Mux(self.settings.colour_transform, *choices))
        with m.Elif(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        return m


print(to_verilog(Colour(COMPONENTS["colour"](Build()).signature), "cloudsieve_colour"))
