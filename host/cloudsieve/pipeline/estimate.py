"""When each processor would be busy in flight, worked out without simulating either.

The constants are fitted to the flight engine's runs; `tests/host/pipeline/test_timeline.py` holds
the two within 10% of each other.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cloudsieve.mission import Payload
from cloudsieve.pipeline.data_take import DataTake, FlownPart
from cloudsieve.pipeline.timeline import PASS_1, PASS_2, SCREENING, Span
from cloudsieve_golden.capture import PartKind
from cloudsieve_golden.coding.budget_forecast import MAX_SAMPLED_COLUMNS, MAX_SAMPLED_ROWS
from cloudsieve_golden.coding.parameters import CELLS_AFTER, CELLS_BEFORE, FILL_IN_ROWS, Coding
from cloudsieve_golden.formats.header import Reason
from cloudsieve_golden.model import Model
from cloudsieve_golden.payload import CELL, FrameLayout
from cloudsieve_golden.screening import cells, survey

_SLOTS = 3  # Parts that the sequencer holds at once.

# The FPGA, in its clocks.
_CLOCKS_A_PIXEL = {"53": 1.0, "haar": 1.0, "sym2": 1.11}
_CELL_STALLS = {2: 27, 3: 18.5, 4: 0}  # by levels; small cells come faster than they are stored
_SURVEY_FLUSH_ROWS, _SURVEY_CLOCKS = 7, 230
_CLOCKS_A_STRIP, _CODER_FLUSH_ROWS = 1500, 42  # The last blocks are coded after the last pixel.
_BUS_BYTES, _FETCH_BUFFER_BYTES = 8, 512
_REFILL_SHARE = 0.73  # of a fetch buffer's pixels that pass before it asks for more
_TRAFFIC_A_CELL = 340  # bytes; each of its fields is a write of its own

# The ARM, in its cycles.
_CYCLES_A_PART = 175_000
_CYCLES_A_MULTIPLY_ADD, _CYCLES_A_LAYERS_ROW = 2.07, 330
_CYCLES_A_PLANE, _CYCLES_A_PREVIEWED_CELL, _CYCLES_A_SCORED_CELL = 23, 300, 550
_CONTEXT_SHARE = 0.7  # The later layers skip some rows of context,
_PADDING_SHARE = 0.5  # and some of the padding that rounds the grid up to the network's stride.
_LINE_FILLS_A_CELL = 1.4
# A byte budget's rate control, for each band.
_CYCLES_A_FORECAST, _CYCLES_A_SAMPLED_CELL, _CYCLES_A_PLAN = 160_000, 1520, 340_000
_CYCLES_A_HASHED_BYTE, _CACHE_LINE_BYTES = 0.5, 32
_NEVER_RUN = (Reason.MISSING_BAND, Reason.LOW_SUN, Reason.NO_CALIBRATION)


class _Fetch(NamedTuple):
    streams: int
    pixel_bytes: float  # in each stream


class _Work(NamedTuple):
    seconds: float
    memory_seconds: float = 0.0


class _Task(NamedTuple):
    """The FPGA's runs for one pass. After each, it waits while the ARM hashes the output."""

    name: str
    work: _Work
    runs: int = 1
    hash_seconds: float = 0.0


def estimated_spans(
    take: DataTake,
    parts: Sequence[FlownPart],
    speeds: Payload,
    stored: tuple[Path, FrameLayout] | None,
) -> list[Span]:
    """``stored`` is a raw frame's own layout; other scenes lie band after band."""
    fetches = _fetches(take.capture.coding, stored and stored[1])
    surveys, codings = [], []
    for part, rows in zip(parts, _surveyed_rows(parts), strict=True):
        coding = part.capture.coding
        work = _pass_1(coding, rows, fetches[0], speeds)
        hashing = _hash_seconds(_cell_bytes(coding, rows), speeds)
        surveys.append(_task(PASS_1, work, int(rows > 0), hashing, speeds))
        if part.verdict.keep or speeds.repeat_passes:
            runs = part.budget_runs if part.capture.max_bytes else part.verdict.keep
            hashing = 0
            codings.append(_task(PASS_2, _pass_2(part, fetches, speeds), runs, hashing, speeds))
        else:  # The drop is confirmed by a second survey, and the two surveys' hashes.
            rows = part.capture.survey_coding.height
            hashing = 2 * _hash_seconds(_cell_bytes(coding, rows), speeds)
            codings.append(_Task(PASS_1, _pass_1(coding, rows, fetches[0], speeds), 1, hashing))
    screenings = [_screening(part, take.model, speeds) for part in parts]
    return _schedule(surveys, screenings, codings, arm_waits=bool(take.capture.max_bytes))


def _task(name: str, work: _Work, runs: int, hashing: float, speeds: Payload) -> _Task:
    return _Task(name, work, 2 * runs, hashing) if speeds.repeat_passes else _Task(name, work, runs)


def _cell_bytes(coding: Coding, rows: int) -> int:
    return cells.count(coding, rows) * cells.shape(coding)[1] * CELL.itemsize if rows else 0


def _hash_seconds(size: int, speeds: Payload) -> float:
    line_fills = size / _CACHE_LINE_BYTES * speeds.memory_latency_ns / 1e9
    transfer = size / speeds.memory_megabytes_per_second / 1e6
    return line_fills + transfer + size * _CYCLES_A_HASHED_BYTE / speeds.arm_mhz / 1e6


def _fetches(coding: Coding, layout: FrameLayout | None) -> list[_Fetch]:
    """For each group. Bands that share their bytes are fetched once."""
    if layout is None:
        return [_Fetch(group.stop - group.start, -(-coding.depth // 8)) for group in coding.groups]
    apart = ({band._replace(first_bit=0) for band in layout.bands[g]} for g in coding.groups)
    return [_Fetch(len(each), layout.step_bits / 8) for each in apart]


def _streamed(clocks: float, pixels: int, fetch: _Fetch, written: float, speeds: Payload) -> _Work:
    """A pass that the core alone would finish in ``clocks``. The memory may slow it."""
    clock, read = 1e-6 / speeds.fpga_mhz, pixels * fetch.streams * fetch.pixel_bytes
    memory = (read + written) / speeds.memory_megabytes_per_second / 1e6
    refills = pixels * fetch.pixel_bytes / _FETCH_BUFFER_BYTES
    waiting = refills * speeds.memory_latency_ns / 1e9 + _REFILL_SHARE * pixels * clock
    return _Work(max(clocks * clock, read / _BUS_BYTES * clock, memory, waiting), memory)


def _surveyed_rows(parts: Sequence[FlownPart]) -> Iterator[int]:
    """A segment reuses the cells of the one before, if that one's own pass 1 gave them all."""
    fresh_from = good_until = 0  # The scene's rows for which the last pass 1 gave cells.
    for capture in (part.capture for part in parts):
        if capture.extent.kind is PartKind.REGION:
            yield 0
            continue
        coding, top = capture.survey_coding, capture.extent.top - capture.above
        before, after = CELLS_BEFORE << coding.levels, CELLS_AFTER << coding.levels
        step = 1 << coding.levels if coding.fill is None else FILL_IN_ROWS
        skipped = max(good_until - before - top, 0) // step * step if top >= fresh_from else 0
        yield coding.height - skipped
        fresh_from, good_until = top + (skipped and skipped + before), top + coding.height - after


def _pass_1(coding: Coding, rows: int, fetch: _Fetch, speeds: Payload) -> _Work:
    if not rows:
        return _Work(0)
    across = sum(window.columns.stop - window.columns.start for window in survey.windows(coding))
    grid = cells.count(coding, rows) * cells.shape(coding)[1]
    clocks = across * (rows + _SURVEY_FLUSH_ROWS) * _CLOCKS_A_PIXEL[coding.wavelet]
    clocks += grid * _CELL_STALLS[coding.levels] + _SURVEY_CLOCKS
    return _streamed(clocks, across * rows, fetch, grid * _TRAFFIC_A_CELL, speeds)


def _pass_2(part: FlownPart, fetches: Sequence[_Fetch], speeds: Payload) -> _Work:
    coding = part.capture.coding
    pixels, last = coding.width * coding.height, coding.strips[-1]
    clocks = pixels * _CLOCKS_A_PIXEL[coding.wavelet] + len(coding.strips) * _CLOCKS_A_STRIP
    clocks += _CODER_FLUSH_ROWS * (last.stop - last.start)
    groups = [_streamed(clocks, pixels, each, part.size / len(fetches), speeds) for each in fetches]
    return _Work(*(sum(figures) for figures in zip(*groups, strict=True)))


def _screening(part: FlownPart, model: Model, speeds: Payload) -> float:
    """The ARM's seconds."""
    capture, verdict, network = part.capture, part.verdict, model.network
    if capture.extent.kind is PartKind.REGION:
        return _CYCLES_A_PART / 4 / speeds.arm_mhz / 1e6  # Only its header is written.
    rows, columns = cells.shape(capture.coding)
    context = sum(
        min(side >> capture.coding.levels, network.reach) for side in (capture.above, capture.below)
    )
    read = (rows + context) * columns
    cycles: float = _CYCLES_A_PART
    if verdict.preview_step:
        cycles += rows * columns / verdict.preview_step**2 * _CYCLES_A_PREVIEWED_CELL
    if verdict.reason not in _NEVER_RUN:
        down, across = (-(-side // network.stride) * network.stride for side in (rows, columns))
        plain = (rows + _CONTEXT_SHARE * context) * columns
        padding = (down + _CONTEXT_SHARE * context) * across - plain
        multiply_adds = sum(sum(x.network.multiply_adds()) for x in (model, model.detector) if x)
        cycles += (plain + _PADDING_SHARE * padding) * multiply_adds * _CYCLES_A_MULTIPLY_ADD
        cycles += (down + context) * len(network.layers) * _CYCLES_A_LAYERS_ROW
        cycles += read * (network.planes * _CYCLES_A_PLANE)
        cycles += rows * columns * _CYCLES_A_SCORED_CELL * bool(model.detector)
    stalls = read * _LINE_FILLS_A_CELL * speeds.memory_latency_ns / 1e9
    walks = 2 if speeds.repeat_passes else 1
    return (walks * cycles + _budget_cycles(part)) / speeds.arm_mhz / 1e6 + walks * stalls


def _budget_cycles(part: FlownPart) -> float:
    """Under an error bound there is nothing to forecast."""
    coding = part.capture.coding
    if not part.budget_runs or coding.max_error:
        return 0
    limits = zip(cells.shape(coding), (MAX_SAMPLED_ROWS, MAX_SAMPLED_COLUMNS), strict=True)
    sampled = math.prod(side / -(-side // limit) for side, limit in limits)
    # Planes to drop are planned before each lossy run, and once more to check the last.
    plans = part.budget_runs + (1 if coding.drops_detail else -1)
    forecast = _CYCLES_A_FORECAST + sampled * _CYCLES_A_SAMPLED_CELL
    return coding.bands * (forecast + plans * _CYCLES_A_PLAN)


class _Processors:
    """``decided`` is when each part's screening ends. A hash interrupts it, and so delays it."""

    def __init__(self) -> None:
        self.fpga_spans: list[Span] = []
        self.arm_spans: list[Span] = []
        self.decided: list[float] = []
        self.fpga_free = 0.0

    def run(self, task: _Task, start: float) -> None:
        for _ in range(task.runs):
            end = start + task.work.seconds
            share = min(task.work.memory_seconds / task.work.seconds, 1)
            self.fpga_spans.append(Span(task.name, start, end, share))
            if task.hash_seconds:
                self._occupy_arm(end, task.hash_seconds)
                self.decided = [at + task.hash_seconds * (at > end) for at in self.decided]
            start = end + task.hash_seconds
        self.fpga_free = start

    def screen(self, seconds: float) -> None:
        self._occupy_arm(self.fpga_free, seconds)
        self.decided.append(self.arm_spans[-1].end)

    def _occupy_arm(self, start: float, seconds: float) -> None:
        end = start
        if self.arm_spans and self.arm_spans[-1].end >= start:
            busy = self.arm_spans.pop()
            start, end = busy.start, busy.end
        self.arm_spans.append(Span(SCREENING, start, end + seconds))


def _schedule(
    surveys: Sequence[_Task], screenings: Sequence[float], codings: Sequence[_Task], arm_waits: bool
) -> list[Span]:
    """As the sequencer orders them: the FPGA takes a pass 1 whenever a workspace is free.

    With ``arm_waits``, the ARM screens a part only once the part before has been coded.
    """
    processors, surveyed, coded = _Processors(), 0, 0
    while coded < len(codings):
        decided, fpga_free = processors.decided, processors.fpga_free
        if len(decided) < surveyed and not (arm_waits and coded < len(decided)):
            processors.screen(screenings[len(decided)])
            continue
        may_survey = may_code = math.inf
        # A workspace's cells are read until the next part is screened.
        last_reader = surveyed - _SLOTS + 1
        if surveyed < min(len(surveys), coded + _SLOTS) and last_reader < len(decided):
            may_survey = max(fpga_free, decided[last_reader] if surveyed >= _SLOTS else 0)
        if coded < len(decided):
            may_code = max(fpga_free, decided[coded])
        if may_survey <= may_code:
            processors.run(surveys[surveyed], may_survey)
            surveyed += 1
        else:
            processors.run(codings[coded], may_code)
            coded += 1
    return sorted(processors.fpga_spans + processors.arm_spans, key=lambda span: span.start)
