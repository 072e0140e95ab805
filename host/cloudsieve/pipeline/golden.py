"""The golden engine: the flight work done by the models alone."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

from cloudsieve.files import cache_dir
from cloudsieve.parallel import coded_strips, threaded_survey
from cloudsieve.pipeline.data_take import DataTake, Flight
from cloudsieve.progress import PASS_1, PASS_2, SCREENING, Progress
from cloudsieve_golden.capture import Capture, PartKind
from cloudsieve_golden.coding import budget
from cloudsieve_golden.coding.parameters import Coding, Frame
from cloudsieve_golden.formats import parts
from cloudsieve_golden.formats.records import ADDRESS_BITS, file_order
from cloudsieve_golden.screening import decision
from cloudsieve_golden.screening.decision import Screening
from cloudsieve_golden.screening.survey import Survey

_QUEUE_BYTES_IN_MEMORY = 16 << 20


def fly(take: DataTake, rhb: IO[bytes], progress: Progress) -> Flight:
    return Flight(take.fly_parts(partial(_fly_part, take, rhb), rhb, progress))


def _fly_part(
    take: DataTake, rhb: IO[bytes], part: Capture, progress: Progress
) -> tuple[Survey | None, Screening]:
    if part.extent.kind is PartKind.REGION:
        surveyed, screened = None, decision.pass_region(part)
    else:
        pixels = parts.surveyed_pixels(part, take.pixels)
        surveyed = threaded_survey(part, pixels, take.model, take.tables, partial(progress, PASS_1))
        progress(SCREENING, 0)
        screened = decision.screen(part, surveyed, take.model)
        progress(SCREENING, 1)
    with closing(_Queues(parts.coded_pixels(part, take.pixels), screened, progress)) as queues:
        if surveyed and part.max_bytes:
            screened = budget.spend(part, surveyed, screened, queues.run_pass_2)
        elif screened.keep:
            queues.run_pass_2(part.coding)
        rhb.writelines(screened.records)
        queues.copy_to(rhb, budget.kept_queues(screened.header.coding))
    return surveyed, screened


class _Queues:
    """As on board: an append-only queue for each group and resolution, joined at the end."""

    def __init__(self, pixels: Frame, screened: Screening, progress: Progress) -> None:
        self._pixels, self._screened, self._progress = pixels, screened, progress
        # By kind, group and queue number, which is their order in the file.
        self._files: dict[tuple[int, int, int], IO[bytes]] = defaultdict(
            partial(SpooledTemporaryFile, _QUEUE_BYTES_IN_MEMORY, dir=str(cache_dir()))
        )

    def run_pass_2(self, coding: Coding) -> list[int]:
        """Replace what the queues hold, and give their sizes."""
        self.close()
        return budget.queue_sizes(self._appended(coding))

    def _appended(self, coding: Coding) -> Iterator[bytes]:
        marks = self._screened.blank_cells, self._screened.cloud_cells
        self._progress(PASS_2, 0)
        for done, strip in enumerate(coded_strips(coding, self._pixels, *marks), 1):
            for record in strip:
                kind, address = file_order(record)
                self._files[kind, address >> ADDRESS_BITS, budget.queue_of(record)].write(record)
                yield record
            self._progress(PASS_2, done / len(coding.strips))

    def copy_to(self, rhb: IO[bytes], kept_queues: int) -> None:
        for (*_, queue), file in sorted(self._files.items()):
            if queue < kept_queues:
                file.seek(0)
                shutil.copyfileobj(file, rhb)

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()
