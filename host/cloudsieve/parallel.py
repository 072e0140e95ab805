"""Working on a scene's strips in threads, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.parameters import Coding, Frame

if TYPE_CHECKING:
    from cloudsieve_golden.model import Model
    from cloudsieve_golden.screening.correction import ColumnTables
    from cloudsieve_golden.screening.survey import Survey

T = TypeVar("T")

_WORKING_BYTES = 512 << 20
_BYTES_PER_SAMPLE = 24  # Coding or decoding a strip holds about six 32-bit copies of it.


def each_strip(coding: Coding, work: Callable[[int], T], strips: int | None = None) -> Iterator[T]:
    """``work(0)``, ``work(1)`` and so on for every strip, computed a few strips ahead."""
    strip_bytes = coding.strip_width * coding.height * coding.bands * _BYTES_PER_SAMPLE
    threads = max(1, min(os.cpu_count() or 1, _WORKING_BYTES // strip_bytes))
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[T]] = deque()
        for strip in range(strips or len(coding.strips)):
            running.append(pool.submit(work, strip))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def threaded_survey(
    capture: Capture,
    pixels: Frame,
    model: "Model",
    tables: "ColumnTables | None",
    progress: Callable[[float], None] = lambda done: None,
) -> "Survey":
    """The golden pass 1, of ``pixels`` that include the capture's rows of context."""
    from cloudsieve_golden.screening import decision, survey
    from cloudsieve_golden.stages import Pass, Repairs

    coding = capture.survey_coding
    result, windows = survey.Survey.empty(coding), survey.windows(coding)
    repairs = Repairs(decision.stand_in(capture), decision.despeckles(model), tables)

    def work(strip: int) -> None:
        survey.survey_window(Pass(coding, pixels, repairs), windows[strip], result)

    progress(0)
    for done, _ in enumerate(each_strip(coding, work, len(windows)), 1):
        progress(done / len(windows))
    return result


def coded_strips(
    coding: Coding,
    pixels: Frame,
    blank_cells: NDArray[np.bool_] | None,
    cloud_cells: NDArray[np.bool_] | None = None,
) -> Iterator[list[bytes]]:
    """The golden records of pass 2, a strip at a time."""
    from cloudsieve_golden.stages import Pass  # numba is slow to load

    second, strips = Pass(coding, pixels, None, blank_cells, cloud_cells), coding.strips
    return each_strip(coding, lambda index: second.strip(index, strips[index]).records)
