"""The golden engine: the flight work done by the models alone."""

import shutil
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
from numpy.typing import NDArray

from cloudsieve.files import cache_dir
from cloudsieve.parallel import coded_strips, threaded_survey
from cloudsieve.pipeline.job import Flight, Job
from cloudsieve.progress import PASS_1, PASS_2, SCREENING, Progress
from cloudsieve_golden import parts, screening
from cloudsieve_golden.capture import Capture, PartKind
from cloudsieve_golden.coding import Coding, Frame
from cloudsieve_golden.records import Place, file_order
from cloudsieve_golden.screening import Screening
from cloudsieve_golden.survey import Survey

_QUEUE_BYTES_IN_MEMORY = 16 << 20
_ADDRESSES_A_QUEUE = Place(resolution=1, strip=0, row=0, band=0).address


def fly(job: Job, rhb: IO[bytes], progress: Progress) -> Flight:
    return Flight(job.fly_parts(partial(_fly_part, job, rhb), progress))


def _fly_part(
    job: Job, rhb: IO[bytes], part: Capture, progress: Progress
) -> tuple[Survey | None, Screening]:
    if part.extent.kind is PartKind.REGION:
        surveyed, screened = None, screening.pass_region(part)
    else:
        pixels = parts.surveyed_pixels(part, job.pixels)
        surveyed = threaded_survey(part, pixels, job.model, job.tables, partial(progress, PASS_1))
        progress(SCREENING, 0)
        screened = screening.screen(part, surveyed, job.model)
        progress(SCREENING, 1)
    rhb.writelines(screened.records)
    if screened.keep:
        pixels = parts.coded_pixels(part, job.pixels)
        _encode(part.coding, pixels, screened.blank_cells, rhb, progress)
    return surveyed, screened


def _encode(
    coding: Coding, pixels: Frame, blank: NDArray[np.bool_], rhb: IO[bytes], progress: Progress
) -> None:
    progress(PASS_2, 0)
    with ExitStack() as stack:
        # As on board: one append-only queue for each group and resolution, joined at the end.
        queues: dict[tuple[int, int], IO[bytes]] = defaultdict(
            lambda: stack.enter_context(
                SpooledTemporaryFile(_QUEUE_BYTES_IN_MEMORY, dir=str(cache_dir()))
            )
        )
        for done, strip in enumerate(coded_strips(coding, pixels, blank), 1):
            for record in strip:
                kind, address = file_order(record)
                queues[kind, address // _ADDRESSES_A_QUEUE].write(record)
            progress(PASS_2, done / len(coding.strips))
        for _, queue in sorted(queues.items()):
            queue.seek(0)
            shutil.copyfileobj(queue, rhb)
