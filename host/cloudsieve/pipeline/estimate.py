"""When each processor would be busy in flight, worked out without simulating either.

The constants are fitted to the flight engine's runs; `tests/host/pipeline/test_timeline.py` holds
the two together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cloudsieve.mission import Payload
from cloudsieve.pipeline.data_take import DataTake, FlownPart
from cloudsieve.pipeline.timeline import PASS_1, PASS_2, SCREENING, Span
from cloudsieve_firmware.known_answers import PATCH_COLUMNS, trials_of
from cloudsieve_firmware.orders import MAX_STRETCH_ROWS, MIN_STRETCH_ROWS, WANTED_STRETCHES, Trial
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.budget_forecast import MAX_SAMPLED_COLUMNS, MAX_SAMPLED_ROWS
from cloudsieve_golden.coding.parameters import CELLS_AFTER, CELLS_BEFORE, Coding
from cloudsieve_golden.formats.header import Reason
from cloudsieve_golden.model import Model
from cloudsieve_golden.payload import CELL, FrameLayout
from cloudsieve_golden.screening import cells, survey

# The FPGA's clocks. After a strip's last pixel, its last rows are still to be flushed.
_CLOCKS_A_PIXEL = {"53": 1.0, "haar": 1.0, "sym2": 1.11}
_CLOCKS_A_CELL = {2: 27, 3: 18.5, 4: 0}  # By levels: small cells come faster than they are stored.
_SURVEY_FLUSH_ROWS, _CODER_FLUSH_ROWS, _CLOCKS_A_STRIP, _LEAST_CLOCKS_A_ROW = 7, 42, 3000, 37
_BUS_BYTES, _LINE_BYTES, _WRITTEN_A_CELL = 8, 32, 340  # Each field of a cell is a write of its own.
_FETCH_BUFFER_BYTES, _REFILL_SHARE = 512, 0.73  # It asks for more when so much has been used.

# The ARM's cycles.
_CYCLES_A_PART, _CYCLES_A_KNOWN_SAMPLE, _CYCLES_A_CHECKED_SAMPLE = 480_000, 38, 8
_CYCLES_A_MULTIPLY_ADD, _CYCLES_A_LAYERS_ROW = 2.05, 400
_CYCLES_A_READ_CELL, _CYCLES_A_READ_ROW = 185, 3900
_CYCLES_A_SAMPLED_CELL, _CYCLES_A_PLAN = 1520, 260_000  # A byte budget's, for each band.
_NEVER_RUN = (Reason.MISSING_BAND, Reason.LOW_SUN, Reason.NO_CALIBRATION, Reason.REGION)


class _Processors:
    """Each takes its work in order, and is free again at ``fpga_free`` or ``arm_free``."""

    def __init__(self, speeds: Payload, layout: FrameLayout | None) -> None:
        self.speeds, self.layout = speeds, layout
        self.spans: list[Span] = []
        self.fpga_free = self.arm_free = 0.0

    def compute(self, cycles: float, read: float = 0, stores: float = 0, after: float = 0) -> None:
        """The ARM waits for each line of the bytes that it reads, and for each of its stores."""
        speeds, lines = self.speeds, read / _LINE_BYTES
        microseconds = cycles / speeds.arm_mhz + lines * speeds.memory_latency_ns / 1e3
        microseconds += (lines + stores) * _LINE_BYTES / speeds.memory_megabytes_per_second
        start = max(self.arm_free, after)
        self.arm_free = start + microseconds / 1e6
        self.spans.append(Span(SCREENING, start, self.arm_free))

    def survey(self, coding: Coding, after: float = 0) -> None:
        across = sum(each.columns.stop - each.columns.start for each in survey.windows(coding))
        clocks = _row_clocks(coding, across) * (coding.height + _SURVEY_FLUSH_ROWS)
        clocks += _count(coding) * _CLOCKS_A_CELL[coding.levels]
        pixels, written = across * coding.height, _count(coding) * _WRITTEN_A_CELL
        self._run(PASS_1, coding, coding.groups[0], clocks, pixels, written, after)

    def code(self, coding: Coding, size: int, after: float = 0) -> None:
        pixels, last = coding.width * coding.height, coding.strips[-1]
        clocks = _row_clocks(coding, coding.width) * coding.height
        clocks += len(coding.strips) * _CLOCKS_A_STRIP + _CODER_FLUSH_ROWS * (
            last.stop - last.start
        )
        for group in coding.groups:
            self._run(PASS_2, coding, group, clocks, pixels, size / len(coding.groups), after)

    def _run(
        self,
        work: str,
        coding: Coding,
        group: slice,
        clocks: float,
        pixels: int,
        written: float,
        after: float,
    ) -> None:
        """A run for each set of bands that the lanes hold, at the pace of the slowest link."""
        speeds, streams = self.speeds, group.stop - group.start
        runs, fetched = -(-streams // speeds.lanes), pixels * float(-(-coding.depth // 8))
        if self.layout:  # Bands that lie side by side are fetched once.
            streams = len({band._replace(first_bit=0) for band in self.layout.bands[group]})
            fetched = pixels * self.layout.step_bits / 8
        latency = speeds.memory_latency_ns * speeds.fpga_mhz / 1e3
        waiting = fetched / _FETCH_BUFFER_BYTES * latency + _REFILL_SHARE * pixels
        clocks = runs * max(clocks, streams * fetched / _BUS_BYTES, waiting)
        memory = (runs * streams * fetched + written) / speeds.memory_megabytes_per_second / 1e6
        seconds = max(clocks / speeds.fpga_mhz / 1e6, memory)
        start = max(self.fpga_free, after)
        self.fpga_free = start + seconds
        self.spans.append(Span(work, start, self.fpga_free, memory / seconds))


def estimated_spans(
    take: DataTake,
    parts: Sequence[FlownPart],
    speeds: Payload,
    stored: tuple[Path, FrameLayout] | None,
) -> list[Span]:
    """``stored`` is a raw frame's own layout; other scenes lie band after band."""
    capture, both = take.capture, _Processors(speeds, stored and stored[1])
    trials = trials_of(capture)
    frames = (trials[x] for x in (Trial.EXACT, Trial.TALL_EXACT) if x in trials)
    made = sum(map(_known_samples, frames))
    both.compute(_CYCLES_A_PART + made * _CYCLES_A_KNOWN_SAMPLE, stores=1.5 * made)
    _test(both, trials)
    stretches, surveyed = _stretches(capture.coding), list[float]()

    def survey_next() -> None:
        stretch = stretches[len(surveyed)]
        if speeds.repeat_passes or _may_destroy(capture):
            for _ in range(2):  # The ARM hashes each run's cells, and the FPGA waits.
                both.survey(stretch)
                began = both.arm_free
                both.compute(0, _count(stretch) * CELL.itemsize)
                both.fpga_free += both.arm_free - began
        else:
            both.survey(stretch)
        surveyed.append(both.fpga_free)

    for part in parts:
        walks = 1 + (speeds.repeat_passes or _may_destroy(part.capture))
        cycles, read = (total / walks for total in _screening(part, take.model, walks))
        for stretch, share in _shares(part.capture, stretches):
            while len(surveyed) <= stretch:
                survey_next()
            both.compute(cycles * share, read * share, after=surveyed[stretch])
        both.compute(cycles * (walks - 1) + _budgeting(part), read * (walks - 1))
        # Under a budget the ARM waits for each pass 2, which then goes before the survey's rest.
        while len(surveyed) < len(stretches) and (
            not capture.max_bytes or both.fpga_free < both.arm_free
        ):
            survey_next()
        waits = part.capture.max_bytes or _may_destroy(part.capture)
        runs = part.budget_runs if part.capture.max_bytes else part.verdict.keep
        for _ in range(runs * (1 + speeds.repeat_passes)):
            both.code(part.capture.coding, part.size, both.arm_free if waits else 0)
        if capture.max_bytes:
            both.arm_free = max(both.arm_free, both.fpga_free)
    _test(both, trials)
    return sorted((x for x in both.spans if x.end > x.start), key=lambda span: span.start)


def _test(both: _Processors, trials: dict[Trial, Coding]) -> None:
    for trial, coding in trials.items():
        if trial in (Trial.SURVEY, Trial.TALL_SURVEY):
            both.survey(coding, both.arm_free)
            both.compute(0, _count(coding) * CELL.itemsize, after=both.fpga_free)
        else:
            size = _known_samples(coding)  # Each takes about a byte, to be read and cleared.
            both.code(coding, size, both.arm_free)
            both.compute(size * _CYCLES_A_CHECKED_SAMPLE, size, size / 4, both.fpga_free)
    both.fpga_free = both.arm_free


def _stretches(coding: Coding) -> list[Coding]:
    wanted = min(max(coding.height // WANTED_STRETCHES, MIN_STRETCH_ROWS), MAX_STRETCH_ROWS)
    rows, overlap = 1 << wanted.bit_length() - 1, CELLS_BEFORE + CELLS_AFTER << coding.levels
    tops = range(0, max(coding.height - overlap, 1), rows)
    return [replace(coding, height=min(rows + overlap, coding.height - top)) for top in tops]


def _shares(part: Capture, stretches: Sequence[Coding]) -> Iterator[tuple[int, float]]:
    """The stretches that a part's screening reads, each with its share of the rows."""
    top, bottom, end = part.extent.top, part.extent.top + part.coding.height + part.below, 0
    overlap = CELLS_BEFORE + CELLS_AFTER << part.coding.levels
    for index, stretch in enumerate(stretches):
        start, end = end, end + stretch.height - overlap * (stretch is not stretches[-1])
        if (rows := min(end, bottom) - max(start, top)) > 0:
            yield index, rows / (bottom - top)


def _screening(part: FlownPart, model: Model, walks: int) -> tuple[float, float]:
    """The ARM's cycles, and the bytes that it reads."""
    capture, network = part.capture, model.network
    if part.verdict.reason in _NEVER_RUN:
        return _CYCLES_A_PART, 0
    rows, columns = cells.shape(capture.coding)
    sides = capture.above, capture.below
    above, below = (min(side >> capture.coding.levels, network.reach) for side in sides)
    # A walk that carries on from the last segment's reads its context again, but skips the network.
    afresh = walks - (not (capture.max_bytes or model.detector))
    computed = walks * rows + afresh * (above + below) * 3 / 4
    read = walks * (rows + below) + afresh * above
    multiply_adds = sum(sum(x.network.multiply_adds()) for x in (model, model.detector) if x)
    row_cycles = columns * multiply_adds * _CYCLES_A_MULTIPLY_ADD
    row_cycles += len(network.layers) * _CYCLES_A_LAYERS_ROW
    reading = read * (_CYCLES_A_READ_ROW + columns * _CYCLES_A_READ_CELL)
    return _CYCLES_A_PART + computed * row_cycles + reading, read * columns * CELL.itemsize


def _budgeting(part: FlownPart) -> float:
    """Under an error bound there is nothing to forecast."""
    coding = part.capture.coding
    if not part.budget_runs or coding.max_error:
        return 0
    rows, columns = cells.shape(coding)
    sampled = min(rows, MAX_SAMPLED_ROWS) * min(columns, MAX_SAMPLED_COLUMNS)
    # Planes to drop are planned before each lossy run, and once more to check the last.
    plans = part.budget_runs + (1.5 if coding.drops_detail else -0.5)
    return coding.bands * (sampled * _CYCLES_A_SAMPLED_CELL + plans * _CYCLES_A_PLAN)


def _row_clocks(coding: Coding, pixels: int) -> float:
    return max(pixels * _CLOCKS_A_PIXEL[coding.wavelet], _LEAST_CLOCKS_A_ROW)


def _may_destroy(capture: Capture) -> bool:
    return capture.blank or capture.max_cloud < 1


def _count(coding: Coding) -> int:
    rows, columns = cells.shape(coding)
    return rows * columns


def _known_samples(coding: Coding) -> int:
    """Each row of a known frame has a fixed cost too, which counts as half a patch."""
    return (coding.width + PATCH_COLUMNS // 2) * coding.height * coding.bands
