"""The host's side of the ARM's messages. It relays cells and records, and computes none of them."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput, LinkError
from cloudsieve.link import Counters, Link, Refused
from cloudsieve.progress import SCREENING, Progress, silent
from cloudsieve_firmware import messages
from cloudsieve_firmware.compiler.blob import (
    MAX_CHANNELS,
    BlobHeader,
    build_blob,
    zero_of,
)
from cloudsieve_firmware.compiler.schedule import BLOCK_CHANNELS
from cloudsieve_firmware.messages import MAX_STRIP, ArmRequest, Demand, Refusal, Want
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding import budget, budget_forecast
from cloudsieve_golden.formats import grids, header, records
from cloudsieve_golden.interfaces import protocol
from cloudsieve_golden.interfaces.registers import Settings
from cloudsieve_golden.model import Model, ModelError
from cloudsieve_golden.screening.decision import Screening
from cloudsieve_golden.screening.survey import Survey

ATTEMPTS = 4
UPLOAD_BYTES = protocol.MAX_PAYLOAD - messages.FLASH_WORD_BYTES  # The offset needs room too.

T = TypeVar("T")
# Runs pass 2 for a byte budget, and gives the sizes of its queues. It is given the number of runs
# before this one, the settings, and the cells' classes. The count starts again if the ARM does.
RunPass2 = Callable[[int, Settings, NDArray[np.uint8]], Sequence[int]]


class _ImpossibleReply(LinkError):
    """A reply passed its CRC, but cannot be right."""


class NoRoom(BadInput):
    """A model is too large for this build of the firmware."""


@dataclass(frozen=True)
class ArmRun:
    """``cycles`` are modelled, and None except in the emulator. ``cells_sent`` counts repeats."""

    screening: Screening
    cycles: int | None
    ram_bytes: int
    cells_sent: int
    cell_bytes: int


class Ticks(NamedTuple):
    """Of the last scene or probe, on the ARM's own timer; then each node's bytes a row."""

    total: int
    nodes: list[int]
    row_bytes: list[int]


class Arm:
    """Load a model; then, for each scene, `begin`, run pass 1, and `screen`.

    If the ARM resets, the work in hand starts again, and ``restarts`` counts it.
    """

    def __init__(self, link: Link, *, ticks_are_cycles: bool = False) -> None:
        self.link, self.ticks_are_cycles = link, ticks_are_cycles
        self.restarts = 0
        self._model: Model | None = None
        self._blob = b""
        self._scene: tuple[Capture, messages.Begin] | None = None
        self._format: messages.CellFormat | None = None

    @property
    def counters(self) -> Counters:
        return self.link.counters

    def status(self) -> messages.Status:
        return _parse(messages.Status, self.link.request(ArmRequest.HELLO))[0]

    def ticks(self) -> Ticks:
        reply = self.link.request(ArmRequest.PROFILE)
        nodes, row_bytes = np.frombuffer(reply, "<u4", offset=8).reshape(-1, 2).T.tolist()
        return Ticks(int.from_bytes(reply[:8], "little"), nodes, row_bytes)

    def load(self, model: Model) -> None:
        """Upload a model, unless the ARM has it already."""
        before = self._model, self._blob
        try:
            self._model, self._blob = model, build_blob(model)
            self._with_retries(self._ensure_model)
        except ModelError as error:
            raise BadInput(f"The model cannot run on the ARM: {error}.") from error
        except (BadInput, LinkError):
            self._model, self._blob = before
            raise

    def begin(
        self, capture: Capture, *, widest_strip: int = MAX_STRIP, repeat: bool = False
    ) -> Settings:
        """Start a scene, or one segment. The result is the FPGA's settings for pass 1.

        With ``repeat`` the ARM screens it twice and compares, as it does in flight by default.
        """
        request = messages.begin_message(capture, widest_strip, repeat)
        self._scene = capture, request
        return self._with_retries(lambda: self._begin(request))

    def screen(
        self, survey: Survey | None, progress: Progress = silent, run_pass_2: RunPass2 | None = None
    ) -> ArmRun:
        """Finish the scene that was begun, from what pass 1 gave. A region has no pass 1.

        Only a byte budget needs ``run_pass_2``.
        """
        if self._scene is None:
            raise ValueError("begin a scene before screening it")
        capture, request = self._scene
        if capture.max_bytes and run_pass_2 is None:
            raise ValueError("a byte budget needs a way to run pass 2")
        surveyed = survey or Survey.empty(replace(capture.coding, width=1, height=1))

        def attempt() -> ArmRun:
            if self._format is None:
                self._begin(request)
            cell_format, self._format = self._format, None
            assert cell_format is not None
            return self._screen(capture, surveyed, cell_format, progress, run_pass_2)

        return self._with_retries(attempt)

    def probe(
        self, planes: NDArray[np.int8], *, widest_strip: int = MAX_STRIP
    ) -> NDArray[np.int16]:
        """The loaded network's output, as `Network.run` gives it."""
        if self._model is None:
            raise ValueError("load a model before probing it")
        if (model := self._model).detector:  # Its planes would be asked for too.
            self.load(replace(model, detector=None))
            try:
                return self.probe(planes, widest_strip=widest_strip)
            finally:
                self.load(model)
        network, (_, rows, columns) = model.network, planes.shape
        output = np.zeros((network.channels[-1] + BLOCK_CHANNELS, rows, columns), np.int16)

        def attempt() -> None:
            self._ensure_model()
            self.link.request(ArmRequest.PROBE, bytes(messages.Probe(rows, columns, widest_strip)))
            for _, reply in self._feed(
                (rows, columns), lambda asked: planes[:, *_run(asked)].T.tobytes()
            ):
                while reply:
                    head, reply = _parse(messages.ProbeRow, reply)
                    values = np.frombuffer(reply, np.uint8, head.count * BLOCK_CHANNELS).reshape(
                        -1, BLOCK_CHANNELS
                    )
                    output[head.channel : head.channel + BLOCK_CHANNELS, *_run(head)] = values.T
                    reply = reply[values.size :]

        self._format = None
        self._with_retries(attempt)
        return output[: network.channels[-1]] - zero_of(network.formats[-1])

    def _with_retries(self, work: Callable[[], T]) -> T:
        """A reset or an upset can cause any refusal or impossible reply, and then passes."""
        attempts = 0
        while True:
            try:
                return work()
            except (Refused, _ImpossibleReply) as error:
                attempts += 1
                if isinstance(error, Refused) and error.code == Refusal.NO_MEMORY and attempts > 1:
                    raise NoRoom(
                        f"The model does not fit the ARM: its {len(self._blob):,} bytes and its "
                        f"buffers must share {self.status().pool_bytes:,}. Use a smaller model, or "
                        "a build with more RAM, such as --arm emulator:350."
                    ) from error
                if attempts == ATTEMPTS:
                    raise LinkError(f"The ARM on {self.link.name} {_complaint(error)}.") from error
                self.restarts += 1

    def _has_model(self) -> bool:
        if not self._blob:
            return True
        status = self.status()
        return bool(status.has_model) and status.model_crc == self._crc

    @property
    def _crc(self) -> int:
        return BlobHeader.from_buffer_copy(self._blob).crc

    def _ensure_model(self) -> None:
        if self._has_model():
            return
        for offset in range(0, len(self._blob), UPLOAD_BYTES):
            part = self._blob[offset : offset + UPLOAD_BYTES]
            self.link.request(ArmRequest.UPLOAD, offset.to_bytes(4, "little") + part)
        self.link.request(ArmRequest.COMMIT, self._crc.to_bytes(4, "little"))

    def _begin(self, request: messages.Begin) -> Settings:
        self._ensure_model()
        reply = self.link.request(ArmRequest.BEGIN, bytes(request))
        if not self._has_model():  # It checks its copies as a scene begins.
            raise Refused(self.link.name, Refusal.NO_MODEL)
        self._format, settings = _parse(messages.CellFormat, reply)
        return _settings(settings)

    def _feed(
        self,
        grid: tuple[int, ...],
        cells: Callable[[Demand], bytes],
        notes: bytes = b"",
        for_budget: Callable[[Demand], bytes] | None = None,
    ) -> Iterator[tuple[Demand, bytes]]:
        """Give the ARM what it asks for until it is done; yield each demand and its output."""
        # An upset could make it ask for ever. It goes back only to start a strip, and it sends
        # at most one reply of output for each block of channels of each row of each strip. It may
        # walk the grid twice.
        strips = 2 * (grid[1] // grids.BLOCK_COLUMNS + 2)
        returns_left, waits_left = strips, strips * grid[0] * MAX_CHANNELS // BLOCK_CHANNELS
        payload, demand, last = b"", Demand(), (0, 0, 0)
        while demand.want != Want.DONE:
            demand, output = _parse(Demand, self.link.request(ArmRequest.FEED, payload))
            yield demand, output
            payload = notes[demand.column :][: demand.count] if demand.want == Want.NOTES else b""
            if demand.want == Want.CELLS:
                if demand.row >= grid[0] or not 0 < demand.count <= grid[1] - demand.column:
                    raise _ImpossibleReply("a demand for cells outside the grid")
                payload = cells(demand)
            if for_budget and demand.want in (Want.SAMPLED_CELLS, Want.SIZES):
                payload = for_budget(demand)
            elif payload:
                place = demand.want, demand.row, demand.column
                returns_left, last = returns_left - (place <= last), place
            waits_left -= not payload
            if len(payload) > protocol.MAX_PAYLOAD or min(returns_left, waits_left) < 0:
                raise _ImpossibleReply("a demand that cannot be met")

    def _screen(
        self,
        capture: Capture,
        survey: Survey,
        cell_format: messages.CellFormat,
        progress: Progress,
        run_pass_2: RunPass2 | None,
    ) -> ArmRun:
        stream, sent = bytearray(), 0
        ask_settings = partial(self._pass_2_settings, capture)
        relay = _BudgetRelay(capture, survey, stream, ask_settings, run_pass_2)
        cells = partial(_cells, survey, cell_format)
        feed = self._feed(survey.valid.shape, cells, header.notes(capture), relay.answer)
        for demand, output in feed:
            stream += output
            sent += demand.count * (demand.want == Want.CELLS)
            progress(SCREENING, min(sent / survey.valid.size, 1.0))
        ticks, status = self.ticks(), self.status()
        # Asked last, since it is refused if the ARM has reset since the scene began.
        settings = ask_settings()
        return ArmRun(
            replace(_screening(bytes(stream), settings), budget_runs=relay.runs),
            ticks.total if self.ticks_are_cycles else None,
            status.fixed_bytes + status.model_bytes + status.arena_bytes,
            sent,
            cell_format.cell_bytes,
        )

    def _pass_2_settings(self, capture: Capture) -> Settings:
        groups = range(len(capture.coding.groups))
        return _settings(
            b"".join(self.link.request(ArmRequest.SETTINGS, bytes([g])) for g in groups)
        )


@dataclass
class _BudgetRelay:
    """Meets a byte budget's demands. ``stream`` is the ARM's output so far."""

    capture: Capture
    survey: Survey
    stream: bytearray
    ask_settings: Callable[[], Settings]
    run_pass_2: RunPass2 | None
    runs: int = 0
    last_row: int = -1

    @cached_property
    def classes(self) -> NDArray[np.uint8]:
        """Read before the header has come. The ARM ignores them if it did not screen the scene."""
        screened = header.Verdict(header.Reason.SCREENED, True, False, 0, 0, 0)
        found = records.scan(bytes(self.stream))
        return grids.parse_mask(header.Header(self.capture, screened), found)

    def answer(self, demand: Demand) -> bytes:
        if demand.want == Want.SAMPLED_CELLS:
            return self._sampled_cells(demand)
        if self.run_pass_2 is None or self.runs == budget.MAX_BUDGET_RUNS:
            raise _ImpossibleReply("a demand for one run of pass 2 too many")
        sizes = self.run_pass_2(self.runs, self.ask_settings(), self.classes)
        self.runs += 1
        return np.array(sizes, "<u4").tobytes()

    def _sampled_cells(self, demand: Demand) -> bytes:
        first_row, (rows, columns) = self.capture.first_cell_row, self.classes.shape
        row, across = demand.row - first_row, range(demand.column // 2, columns, demand.column or 1)
        if not self.last_row < row < rows or len(across) != demand.count:
            raise _ImpossibleReply("a demand for cells outside the grid")
        self.last_row, down = row, range(row, row + 1)
        return budget_forecast.cells_at(
            self.survey, self.classes, first_row, down, across
        ).tobytes()


def _complaint(error: LinkError) -> str:
    if not isinstance(error, Refused):
        return f"sent {error}"
    reasons = {refusal.value: refusal.explanation for refusal in Refusal}
    return f"refused: {reasons.get(error.code, f'code {error.code}')}"


def _parse(structure: Any, reply: bytes) -> tuple[Any, bytes]:
    size = ctypes.sizeof(structure)
    if len(reply) < size:
        raise _ImpossibleReply(f"a {structure.__name__} that is too short")
    return structure.from_buffer_copy(reply), reply[size:]


def _run(place: Any) -> tuple[int, slice]:
    return place.row, slice(place.column, place.column + place.count)


def _settings(reply: bytes) -> Settings:
    if len(reply) % ctypes.sizeof(messages.Setting):
        raise _ImpossibleReply("part of a setting")
    return [(address, value) for address, value in np.frombuffer(reply, "<u4,<u4").tolist()]


def _cells(survey: Survey, cell_format: messages.CellFormat, demand: Demand) -> bytes:
    def low_bytes(values: NDArray[Any], size: int) -> NDArray[np.uint8]:
        words = np.ascontiguousarray(values, "<i4").view(np.uint8).reshape(demand.count, -1, 4)
        return words[:, :, :size].reshape(demand.count, -1)

    run, count = _run(demand), cell_format.textures
    levels, bands = np.array(cell_format.level[:count], int), cell_format.band[:count]
    textures = np.concatenate([survey.speckle[None, :, *run], survey.texture[:, :, *run]])
    parts = [
        low_bytes(survey.mll[:, *run].T, cell_format.mll_bytes),
        textures[levels, bands].T,
        low_bytes(survey.valid[run], cell_format.valid_bytes),
    ]
    return np.concatenate(parts, axis=1).tobytes()


def _screening(stream: bytes, settings: Settings) -> Screening:
    """Put the ARM's records in file order, and read its verdict and mask back from them."""
    found = sorted(records.scan(stream))
    if sum(each.size for each in found) != len(stream) or not found:
        raise _ImpossibleReply("a record that fails its own CRC")
    try:
        parsed = header.parse_header(found[0].payload)
    except ValueError as error:
        raise _ImpossibleReply(f"a header that cannot be read: {error}") from error
    if not parsed.verdict.screened:
        found = [each for each in found if each.kind != records.Kind.MASK]
    if not parsed.verdict.preview_step:
        found = [each for each in found if each.kind != records.Kind.PREVIEW]
    framed = tuple(stream[each.offset : each.offset + each.size] for each in found)
    return Screening(grids.parse_mask(parsed, found), parsed.verdict, settings, framed)
