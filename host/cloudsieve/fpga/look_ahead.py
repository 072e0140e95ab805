"""Simulates a pass on other threads before it is asked for.

Pass 2 needs the mask, so it cannot begin until pass 1 and the ARM have ended. But the golden
models can predict its inputs, and a simulated core always answers the same inputs alike. A wrong
prediction only wastes time: the pass is then run as it was asked for.
"""

import os
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import starmap
from threading import Event
from typing import Any

import numpy as np

from cloudsieve.fpga.device import Fpga, Progress, open_fpga
from cloudsieve.fpga.streams import Inputs
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import Settings
from cloudsieve_hdl.build import Build

_PROGRESS_SECONDS = 0.2


class _EarlyRuns:
    """Each group's run, on a simulated core of its own."""

    def __init__(
        self, build: Build, settings: Settings, inputs: Inputs, pool: ThreadPoolExecutor
    ) -> None:
        self._build = build
        self.settings, self.inputs, self.cancelled = settings, inputs, Event()
        self._groups = registers.passes(settings)
        self._done = [0.0] * len(self._groups)
        self._runs = [pool.submit(self._run, group) for group in range(len(self._groups))]

    def _run(self, group: int) -> tuple[list[bytes], int]:
        def advance(done: float) -> None:
            self._done[group] = done
            if self.cancelled.is_set():
                raise CancelledError

        advance(0)
        with open_fpga(build=self._build) as fpga:
            return fpga.run(self._groups[group], self.inputs, advance), fpga.cycles

    def match(self, settings: Settings, inputs: Inputs) -> bool:
        """The pixels must be the same object, since comparing them would mean reading them."""
        masks: Any = zip(inputs[1:], self.inputs[1:], strict=True)
        same_pixels = inputs.pixels is self.inputs.pixels
        return settings == self.settings and same_pixels and all(starmap(np.array_equal, masks))

    def result(self, progress: Progress | None) -> tuple[list[bytes], int]:
        """The outputs and the clocks of all the groups."""
        running = True
        while running:
            running = bool(wait(self._runs, _PROGRESS_SECONDS).not_done)
            if progress:
                progress(sum(self._done) / len(self._done))
        outputs, cycles = zip(*(run.result() for run in self._runs), strict=True)
        return [output for group in outputs for output in group], sum(cycles)


class LookAheadFpga(Fpga):
    """``port_for`` must simulate ``build``, since that is what runs ahead."""

    _early: _EarlyRuns | None = None

    @contextmanager
    def expecting(self, settings: Settings, inputs: Inputs) -> Iterator[None]:
        """Start pass 2 now, in case `run` is asked for exactly this within the block."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            self._early = early = _EarlyRuns(self.build, settings, inputs, pool)
            try:
                yield
            finally:
                early.cancelled.set()
                self._early = None

    def run(
        self, settings: Settings, inputs: Inputs, progress: Progress | None = None
    ) -> list[bytes]:
        if not (self._early and self._early.match(settings, inputs)):
            return super().run(settings, inputs, progress)
        outputs, self.cycles = self._early.result(progress)
        return outputs
