"""The registers, and the sequencer that walks a scene strip by strip."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding.parameters import (
    CELLS_AFTER,
    CELLS_BEFORE,
    GROWTH_PLANES,
    LANES,
    MAX_DEPTH,
)
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import REGISTERS, Command
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.layouts import PARITY_ERRORS, SETTINGS, STRIP, TABLE_ROWS, Y_BITS
from cloudsieve_hdl.pipeline import MAX_LATENCY, Stage
from cloudsieve_hdl.pixels.intake import as_sample, pick_lanes
from cloudsieve_hdl.plumbing import assign, flag, lookup, reg
from cloudsieve_hdl.raster import strip_spacing

# `read_data` follows `address` by one cycle.
REGISTER_PORT = wiring.Signature(
    {
        "address": Out(registers.ADDRESS_BITS),
        "write": Out(1),
        "write_data": Out(32),
        "read_data": In(32),
    }
)
# Long enough for the new settings, and then the reset, to reach the end of the longest pipeline.
_CLEAR_CYCLES = 1 + MAX_LATENCY
_UNCHANGED_SETTINGS = (
    *("levels", "strip_width", "signed", "fill", "corrected", "despeckle", "bias", "reciprocal"),
    *("blank", "cloud_floor", "group", "stamp"),
)


class RegisterFile(wiring.Component):
    """Reset or a command raises ``clear``; ``go`` outlasts it by a cycle if a pass is to start."""

    def __init__(self, build: Build) -> None:
        self.build = build
        super().__init__(
            {
                "bus": In(REGISTER_PORT),
                "settings": Out(SETTINGS),
                "clear": Out(1, init=1),
                "go": Out(1),
                "running": In(1),
                "busy": Out(1),
                "parity_errors": In(PARITY_ERRORS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        build = self.build
        words = {
            name: [
                Signal(entry.bits, init=entry.after_reset, name=f"{name}_{word}")
                for word in range(entry.words)
            ]
            for name, entry in REGISTERS.items()
        }
        m.d.sync += self.bus.read_data.eq(0)
        with m.Switch(self.bus.address):
            for name, entry in REGISTERS.items():
                for address, word in enumerate(words[name], entry.address):
                    with m.Case(address):
                        m.d.sync += self.bus.read_data.eq(word)
                        if entry.writable:
                            with m.If(self.bus.write):
                                m.d.sync += word.eq(self.bus.write_data)
        value = {name: Cat(group) for name, group in words.items()}

        commanded = self.bus.write & (self.bus.address == REGISTERS["command"].address)
        encode, survey = value["command"] == Command.ENCODE, value["command"] == Command.SURVEY
        first_lane = value["first_lane"] & (LANES - build.lanes)
        possible = reg(
            m,
            (value["wavelet"] == registers.WAVELETS.index(build.wavelet))
            & (value["depth"] <= build.depth)
            & (first_lane < value["bands"]),
        )
        clearing = Signal(range(_CLEAR_CYCLES + 1), init=_CLEAR_CYCLES)
        m.d.sync += [
            clearing.eq(Mux(commanded, _CLEAR_CYCLES, clearing - clearing.any())),
            self.clear.eq(commanded | clearing.any()),
            self.go.eq(self.clear & possible & (encode | survey)),
        ]
        m.d.comb += [
            self.busy.eq(self.clear | self.go | self.running),
            value["busy"].eq(self.busy),
            value["identity"].eq(registers.identity(build.wavelet)),
            value["lanes"].eq(build.lanes),
            value["max_depth"].eq(build.depth),
            value["parity_errors"].eq(self.parity_errors),
        ]
        with m.If(self.clear):
            m.d.sync += value["cycles"].eq(0)
        with m.Elif(self.running):
            m.d.sync += value["cycles"].eq(value["cycles"] + 1)
        self._derive_settings(m, value, first_lane, flag(m, encode))
        return m

    def _derive_settings(
        self, m: Module, value: dict[str, Value], first_lane: Value, encode: Value
    ) -> None:
        def by_band(name: str) -> list[Value]:
            bits = len(value[name]) // LANES
            return [value[name].word_select(band, bits) for band in range(LANES)]

        def by_lane(values: list[Value]) -> list[Value]:
            return pick_lanes(self.build, first_lane, values)

        depths = range(MAX_DEPTH + 1)
        half_range = reg(m, lookup(m, value["depth"], [1 << depth >> 1 for depth in depths]))
        span = reg(m, lookup(m, value["depth"], [(1 << depth) - 1 for depth in depths]))
        is_signed, corrected = value["signed"], value["corrected"] & ~encode
        present = [value["bands"] > band for band in range(LANES)]
        stand_in = [as_sample(raw, is_signed, MAX_DEPTH) for raw in by_band("stand_in")]
        m.d.sync += assign(
            self.settings,
            encode=encode,
            last_x=value["width"] - 1,
            last_y=value["height"] - 1,
            last_input_y=value["height"] + Mux(corrected, TABLE_ROWS - 1, -1),
            min_sample=Mux(is_signed, -half_range, 0),
            max_sample=Mux(is_signed, span >> 1, span),
            fill_bands=Mux(value["has_fill"], Cat(present), 0),
            first_lane=first_lane,
            active_lanes=Cat(by_lane(present)),
            stand_in=Cat(stand_in),
            continued=encode & value["continued"],
            level_shift=Mux(is_signed, 0, half_range),
            colour_transform=value["colour_transform"] & (value["group"] == 0),
            planes=value["depth"] + value["colour_transform"] + GROWTH_PLANES,
            **{name: value[name] for name in _UNCHANGED_SETTINGS},
        )
        for lane, dropped in enumerate(by_lane(by_band("dropped"))):
            m.d.sync += self.settings.dropped[lane].eq(dropped)


class Sequencer(wiring.Component):
    """Sets up each strip once the wavelet has finished the one before.

    The pass ends when the last strip is done and ``working`` is low. So that this cannot happen
    early, each component's `working` covers every register that its beats pass through, and all of
    them lag by the same single cycle.
    """

    settings: In(SETTINGS)
    go: In(1)
    strip_done: In(1)
    working: In(1)
    strip: Out(STRIP)
    running: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        settings, strip = self.settings, self.strip
        remaining = Signal(Y_BITS)  # columns from this strip's first to the scene's last
        first = Signal()
        moves = Signal()
        width, stride = strip_spacing(m, settings.strip_width, settings.levels, ~settings.encode)

        # `valid` follows a new value of `remaining` through the stages, and then starts the strip.
        moved = Stage(m, valid=moves).then()
        compared = moved.then(final=remaining < width)
        sized = compared.then(last_x=Mux(compared.final, remaining, width - 1))
        divided = sized.then(
            last_cell_x=sized.last_x[: len(strip.last_x)] >> settings.levels,
            last_cell_y=settings.last_y >> settings.levels,
        )
        measured = divided.then(
            last_cell_x=Mux(divided.final, divided.last_cell_x, -1),
            last_cell_y=divided.last_cell_y + settings.continued,
            first_kept=Mux(first, 0, CELLS_BEFORE),
            last_kept=divided.last_cell_x - Mux(divided.final, 0, CELLS_AFTER),
        )
        geometry = ("last_x", "last_cell_x", "last_cell_y", "first_kept", "last_kept")
        m.d.comb += assign(strip, **{name: getattr(measured, name) for name in geometry})
        index = Signal.like(strip.index)
        # Components may take two cycles to derive values of their own from the geometry.
        m.d.comb += assign(strip, start=measured.after(2).valid, index=index)

        working = flag(m, self.working)
        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.go):
                    m.next = "BEGIN"
            with m.State("BEGIN"):
                m.d.comb += moves.eq(1)
                m.d.sync += [remaining.eq(settings.last_x), first.eq(1)]
                m.next = "MEASURE"
            with m.State("MEASURE"):
                with m.If(strip.start):
                    m.next = "STREAM"
            with m.State("STREAM"):  # The last coefficients still need this strip's geometry.
                with m.If(self.strip_done & measured.final):
                    m.next = "DRAIN"
                with m.Elif(self.strip_done):
                    m.d.comb += moves.eq(1)
                    m.d.sync += [remaining.eq(remaining - stride), first.eq(0), index.eq(index + 1)]
                    m.next = "MEASURE"
            with m.State("DRAIN"):  # Cells or records are still on their way out.
                with m.If(~working):
                    m.next = "IDLE"
        m.d.comb += self.running.eq(~fsm.ongoing("IDLE"))
        return m
