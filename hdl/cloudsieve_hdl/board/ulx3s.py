"""The ULX3S with an ECP5-85F. Its pins are as `amaranth-boards` lists them."""

from fractions import Fraction

from amaranth import ClockDomain, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.interfaces.bridge import BAUD
from cloudsieve_hdl.board.bridge import Bridge
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.core import Core

CLOCK_HZ = 25_000_000
PACKAGE, SPEED_GRADE = "CABGA381", 6
_PINS = {"clk": "G2", "rx": "M1", "tx": "L4", "wifi_gpio0": "L2"}


def constraints() -> str:
    lines = [f'FREQUENCY PORT "clk" {CLOCK_HZ} HZ;']
    for port, pin in _PINS.items():
        lines += [f'LOCATE COMP "{port}" SITE "{pin}";', f'IOBUF PORT "{port}" IO_TYPE=LVCMOS33;']
    return "\n".join(lines) + "\n"


class Ulx3s(wiring.Component):
    """The core on the board's own clock, behind its USB serial port."""

    clk: In(1)
    rx: In(1, init=1)
    tx: Out(1, init=1)
    wifi_gpio0: Out(1)

    def __init__(self, build: Build) -> None:
        self.build = build
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Configuration gives every register its first value, and each command empties the core.
        m.domains.sync = domain = ClockDomain(reset_less=True)
        m.submodules.core = core = Core(self.build)
        m.submodules.bridge = bridge = Bridge(bit_cycles=Fraction(CLOCK_HZ, BAUD))
        wiring.connect(m, bridge.core, core)
        m.d.comb += [domain.clk.eq(self.clk), bridge.rx.eq(self.rx), self.tx.eq(bridge.tx)]
        m.d.comb += self.wifi_gpio0.eq(1)  # Otherwise the board's ESP32 may reload the FPGA.
        return m
