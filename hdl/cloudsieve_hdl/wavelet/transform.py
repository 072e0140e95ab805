"""The levels of the wavelet, chained."""

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.coding.parameters import MAX_LEVELS, MAX_WINDOW_WIDTH
from cloudsieve_hdl import layouts
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.layouts import LEVELS, SETTINGS, STRIP
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import flag, flow, handshake, queue_into, reg
from cloudsieve_hdl.raster import count_line, count_up
from cloudsieve_hdl.wavelet.steps import ColumnStep, RowStep

# A row lasts at least this long, so that a column step has stored it before the next comes.
_MIN_ROW_CYCLES = 8
# Spare words in a level's queue: deeper levels wait there for a gap in level 1's coefficients.
_SPARE_WORDS = 12
# Block RAM is scarce. Only the longest line memories get it, and only if they are large.
_MAX_BLOCK_RAM_LINES, _MIN_BLOCK_RAM_SAMPLES = 6, 256


class Transform(wiring.Component):
    """Two to four levels of all lanes, one pixel a cycle.

    ``o[l - 1]`` gives level l in raster order with its sub-bands interleaved, LL included.
    ``done`` is high from a strip's last coefficient until the next `start`.
    """

    def __init__(self, build: Build) -> None:
        self.build, self.beat = build, layouts.coefficients(build)
        super().__init__(
            {
                "settings": In(SETTINGS),
                "strip": In(STRIP),
                "i": In(stream.Signature(layouts.lane_pixel(build))),
                "o": Out(stream.Signature(self.beat)).array(MAX_LEVELS),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        enable = Signal()
        almost_full, finished = [], []
        source = self._admit(m, enable)
        for level, output in zip(LEVELS, self.o, strict=True):
            used = reg(m, self.settings.levels >= level)
            if level > 1:
                source = self._low_band(m, source, level, used)
            steps = self._steps(m, level, enable)
            for index, step in enumerate(steps):
                m.submodules[f"level{level}_step{index}"] = step
                wiring.connect(m, source, step.i)
                source = step.o

            # Beats in flight: the steps', and three more while `enable` reaches the input.
            # Earlier levels hold beats too, but feed this one at half rate or less.
            slack = sum(step.latency for step in steps) + 3
            depth = 1 << ceil_log2(slack + _SPARE_WORDS)
            queue = queue_into(m, wiring.flipped(output), depth=depth, slack=slack)
            wiring.connect(m, source, queue.i)
            almost_full.append(queue.almost_full)
            ended = Signal(name=f"level{level}_ended")
            ends = flag(m, handshake(output) & output.payload.last_x & output.payload.last_y)
            with m.If(self.strip.start):
                m.d.sync += ended.eq(~used)
            with m.Elif(ends):
                m.d.sync += ended.eq(1)
            finished.append(ended)
        m.d.sync += enable.eq(~Cat(almost_full).any())
        m.d.sync += self.done.eq(Cat(finished).all() & ~self.strip.start)
        return m

    def _steps(self, m: Module, level: int, enable: Signal) -> list[ColumnStep | RowStep]:
        build, scheme = self.build, SCHEMES[self.build.wavelet].steps
        width = MAX_WINDOW_WIDTH >> level - 1
        in_luts = (
            len(scheme) * level > _MAX_BLOCK_RAM_LINES
            or width * build.lanes < _MIN_BLOCK_RAM_SAMPLES
        )
        columns = [ColumnStep(build, step, max_width=width, in_luts=in_luts) for step in scheme]
        assert all(column.latency <= _MIN_ROW_CYCLES for column in columns)
        m.d.comb += [column.enable.eq(enable) for column in columns]
        return [*columns, *(RowStep(build, step) for step in scheme)]

    def _admit(self, m: Module, enable: Signal) -> stream.Interface:
        """Take pixels while ``enable`` is high, pausing after each row of a very narrow strip."""
        admitted, pixel = flow(self.beat).create(), self.i.payload
        narrow = reg(m, self.strip.last_x < _MIN_ROW_CYCLES)
        pause = Signal(_MIN_ROW_CYCLES)
        pausing = Signal()
        row_ends = handshake(self.i) & pixel.last_x & narrow
        m.d.sync += [pause.eq(Cat(row_ends, pause)), pausing.eq(row_ends | (pausing & ~pause[-1]))]
        m.d.comb += self.i.ready.eq(enable & ~pausing)
        m.d.comb += Stage.of(m, handshake(self.i), pixel).then().drive(admitted)
        return admitted

    def _low_band(
        self, m: Module, above: stream.Interface, level: int, used: Signal
    ) -> stream.Interface:
        """The LL of the level above, as the input of ``level``."""
        low, beat = flow(self.beat).create(), above.payload
        odd_x = count_up(m, 1, above.valid, beat.last_x)
        odd_y = count_up(m, 1, above.valid & beat.last_x, beat.last_y)
        picked = Stage.of(m, above.valid & ~odd_x & ~odd_y & used, beat).then()
        start = self.strip.start
        last_x = count_line(m, picked.valid, start, self.strip.last_x[level - 1 :])
        last_y = count_line(m, picked.valid & last_x, start, self.settings.last_y[level - 1 :])
        picked.put(last_x=last_x, last_y=last_y)
        m.d.comb += picked.drive(low)
        return low
