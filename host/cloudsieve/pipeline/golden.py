"""The golden engine: the flight work done by the models alone."""

import shutil
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from numpy.typing import NDArray

from cloudsieve.files import cache_dir
from cloudsieve.harness.checks import Check
from cloudsieve.parallel import coded_strips
from cloudsieve.progress import PASS_1, PASS_2, SCREENING, Progress
from cloudsieve_golden import screening, survey
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding import Frame
from cloudsieve_golden.model import Model
from cloudsieve_golden.records import Place, file_order

_QUEUE_BYTES_IN_MEMORY = 16 << 20


@dataclass(frozen=True)
class Flight:
    """What an engine found, besides the records that it wrote. ``measured`` joins the summary."""

    survey: survey.Survey
    screening: screening.Screening
    checks: list[Check] = field(default_factory=list)
    measured: dict[str, Any] = field(default_factory=dict)
    advice: str = ""  # where a mismatch's evidence is


@dataclass(frozen=True)
class _Watched:
    """A frame that reports how far to the right it has been read."""

    pixels: Frame
    width: int
    progress: Progress

    def __getitem__(self, key: tuple[slice, slice, slice]) -> NDArray[Any]:
        self.progress(PASS_1, key[2].start / self.width)
        return self.pixels[key]


def fly(
    capture: Capture, pixels: Frame, model: Model, rhb: IO[bytes], progress: Progress
) -> Flight:
    coding = capture.coding
    watched = _Watched(pixels, coding.width, progress)
    surveyed = survey.survey(coding, watched, screening.stand_in(capture))
    progress(PASS_1, 1)
    progress(SCREENING, 0)
    screened = screening.screen(capture, surveyed, model)
    rhb.writelines(screened.records)
    progress(SCREENING, 1)
    if screened.keep:
        progress(PASS_2, 0)
        with ExitStack() as stack:
            # As on board: one append-only queue for each resolution, joined at the end.
            queues: dict[tuple[int, int], IO[bytes]] = defaultdict(
                lambda: stack.enter_context(
                    SpooledTemporaryFile(_QUEUE_BYTES_IN_MEMORY, dir=str(cache_dir()))
                )
            )
            for done, strip in enumerate(coded_strips(coding, pixels, screened.blank_cells), 1):
                for record in strip:
                    kind, address = file_order(record)
                    queues[kind, Place.at(address).resolution].write(record)
                progress(PASS_2, done / len(coding.strips))
            for _, queue in sorted(queues.items()):
                queue.seek(0)
                shutil.copyfileobj(queue, rhb)
    return Flight(surveyed, screened)
