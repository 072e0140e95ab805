"""What an engine is asked to fly, and what it gives back besides the file."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.harness.checks import Check
from cloudsieve.mission import Mission
from cloudsieve.models import mission_model
from cloudsieve.pipeline.timeline import Span
from cloudsieve.progress import PASS_1, PASS_2, SCREENING, Progress
from cloudsieve.scenes import Scene, capture_of, regions_of
from cloudsieve.scenes.capture import require_core_depth, segment_rows_of
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.budget_shares import Shares
from cloudsieve_golden.coding.parameters import Frame
from cloudsieve_golden.formats import parts
from cloudsieve_golden.formats.header import Verdict
from cloudsieve_golden.formats.parts import Context, Rectangle
from cloudsieve_golden.model import Model
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_golden.screening.decision import Screening
from cloudsieve_golden.screening.survey import Survey

_CELLS_SHOWN = 1024  # Along either side of the report's low-pass picture.


@dataclass(frozen=True, eq=False)
class FlownPart:
    """``low_pass`` is thinned by `DataTake.cell_stride`, and is empty for a region.

    Under a byte budget, ``capture`` has the coding that was chosen, after ``budget_runs`` runs.
    """

    capture: Capture
    classes: NDArray[np.uint8]
    verdict: Verdict
    low_pass: NDArray[np.int32]
    size: int  # in the file
    budget_runs: int = 0


@dataclass(frozen=True)
class Flight:
    """``measured`` joins the summary. ``advice`` says where a mismatch's evidence is.

    Only the flight engine has ``spans``, and only the hardware engine spends ``link_seconds``.
    """

    parts: list[FlownPart]
    checks: list[Check] = field(default_factory=list)
    measured: dict[str, Any] = field(default_factory=dict)
    advice: str = ""
    spans: list[Span] = field(default_factory=list)
    link_seconds: float = 0.0


# Flies one part. The survey is None for a region.
FlyPart = Callable[[Capture, Progress], tuple[Survey | None, Screening]]


@dataclass(frozen=True, eq=False)
class DataTake:
    """One scene under its mission. ``parts`` is what the golden model cuts ``capture`` into."""

    capture: Capture
    pixels: Frame
    model: Model
    tables: ColumnTables | None
    segment_rows: int | None
    regions: tuple[Rectangle, ...]
    parts: list[Capture]

    @classmethod
    def of(cls, scene: Scene, mission: Mission, anomaly_run: int = 0) -> Self:
        capture, model = capture_of(scene, mission, anomaly_run), mission_model(mission)
        require_core_depth(scene, mission)
        rows, regions = segment_rows_of(scene, mission), regions_of(scene, mission)
        try:
            cut = parts.cut(capture, Context.of(model), rows, regions)
        except ValueError as error:
            raise BadInput(f"{scene.name}: {error}") from None
        return cls(capture, scene.pixels, model, scene.column_tables, rows, regions, cut)

    @property
    def cell_stride(self) -> int:
        return -(-max(cells.shape(self.capture.coding)) // _CELLS_SHOWN)

    def segment_number(self, part: Capture) -> int:
        """Which segment, counted from the top, a part is or lies in."""
        height = self.capture.coding.height
        return part.extent.top // parts.segment_height(height, self.segment_rows)

    def fly_parts(self, fly: FlyPart, rhb: IO[bytes], progress: Progress) -> list[FlownPart]:
        """Fly the parts in file order, handing the run of strange scenes from each to the next."""
        flown, run = [], self.capture.anomaly_run
        shares = Shares(self.capture, self.segment_rows)
        for index, planned in enumerate(self.parts):

            def advance(stage: str, done: float, before: int = index) -> None:
                progress(stage, (before + done) / len(self.parts))

            part, start = shares.funded(replace(planned, anomaly_run=run)), rhb.tell()
            surveyed, screened = fly(part, advance)
            size = rhb.tell() - start
            shares.spend(part, size)
            if part.max_bytes:
                part = replace(part, coding=screened.header.coding)
            verdict = screened.verdict
            run = verdict.anomaly_run if verdict.anomaly else run
            low_pass = self._thinned(part, surveyed)
            flown.append(
                FlownPart(part, screened.classes, verdict, low_pass, size, screened.budget_runs)
            )
        for stage in (PASS_1, SCREENING, PASS_2):
            progress(stage, 1)
        return flown

    def _thinned(self, part: Capture, surveyed: Survey | None) -> NDArray[np.int32]:
        coding, stride = part.coding, self.cell_stride
        if surveyed is None:
            return np.empty((coding.surveyed_bands, 0, 0), np.int32)
        own = surveyed.mll[:, part.above >> coding.levels :][:, : cells.shape(coding)[0]]
        return own[:, -(part.extent.top >> coding.levels) % stride :: stride, ::stride].copy()
