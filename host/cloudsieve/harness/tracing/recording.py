"""Runs a pass on the recorded core, and keeps what crossed each port."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cloudsieve.fpga.probes import sites_of
from cloudsieve.fpga.simulator import SimulatedCore
from cloudsieve.harness.rtl.reference import is_right_on
from cloudsieve.harness.runs import Run
from cloudsieve.harness.tracing import design
from cloudsieve.harness.tracing.design import PAYLOAD_OFFSET, RING_CLOCKS, Probe
from cloudsieve_hdl.build import Build

_VALID, _READY = 1, 2


class RecordedCore(SimulatedCore):
    """``rings`` hold each probe's samples of the latest clocks, as rows of bytes.

    ``sites`` are the core's own registers and memories; ``given`` counts the bytes that came out.
    """

    def __init__(self, build: Build) -> None:
        super().__init__(design.recorded_verilog(build))
        sites = sites_of(self._library, self._handle)
        self.sites = [site for site in sites if ".recorder_" not in site.name]
        storage = {site.name.split(".", 1)[1]: site.storage for site in sites}
        self.rings = {p: storage[f"{p.recorder}.ring"] for p in design.probes_of(build)}
        self._counter = storage[f"{next(iter(self.rings)).recorder}.clocks"].view("<u8")
        self.given = 0
        self._due, self._watch = 0, lambda: RING_CLOCKS

    @property
    def now(self) -> int:
        """The clocks since power-on."""
        return int(self._counter[0, 0])

    def watch(self, action: Callable[[], int]) -> None:
        """Call ``action`` while the core streams. It returns the clocks until its next call."""
        self._due, self._watch = self.now, action

    def _clock(self) -> bool:
        transfer, finished = self._transfer, False
        budget = transfer.cycles
        while budget and not finished and transfer.output_room >= 8:
            if self.now >= self._due:
                self._due = self.now + self._watch()
            transfer.cycles = allowed = min(budget, self._due - self.now)
            room = transfer.output_room
            finished = super()._clock()
            budget -= allowed - transfer.cycles
            self.given += room - transfer.output_room
        transfer.cycles = budget
        return finished


class Traffic:
    """A port's beats, with any that was still on offer at the end.

    ``stalled`` says whether there was such a beat; of a flag, whether it was high at the end.
    ``ready`` is that signal's last value.
    """

    def __init__(self) -> None:
        self._offered: list[int] = []
        self._taken: list[NDArray[np.uint8]] = []
        self._waiting: NDArray[np.uint8] | None = None
        self._count = 0  # of beats taken
        self.ready = False

    def add(self, samples: NDArray[np.uint8], first_clock: int) -> None:
        if not len(samples):
            return
        valid = np.flatnonzero(samples[:, 0] & _VALID)
        is_taken = samples[valid, 0] & _READY > 0
        is_new = np.r_[len(self._offered) == self._count, is_taken][:-1]
        self._offered += (valid[is_new] + first_clock).tolist()
        self._taken.append(samples[valid[is_taken]])
        self._count += len(self._taken[-1])
        self.ready = bool(samples[-1, 0] & _READY)
        self._waiting = samples[-1:] if samples[-1, 0] & _VALID and not self.ready else None

    @property
    def stalled(self) -> bool:
        return self._waiting is not None

    @property
    def clocks(self) -> list[int]:
        """When each beat was first offered. A reader may act on a beat before it takes it."""
        return self._offered[: self._count + self.stalled]

    @property
    def payloads(self) -> list[int]:
        blocks = self._taken if self._waiting is None else [*self._taken, self._waiting]
        samples = (row.tobytes() for rows in blocks for row in rows)
        return [int.from_bytes(sample, "little") >> PAYLOAD_OFFSET for sample in samples]


@dataclass(frozen=True)
class Recording:
    is_right: bool
    ports: dict[Probe, Traffic]
    clocks: int

    def __getitem__(self, name: str) -> Traffic:
        return next(traffic for probe, traffic in self.ports.items() if probe.name == name)

    @property
    def strips(self) -> int:
        """How many the sequencer began."""
        return len(self["sequencer.strip"].clocks)

    def of(self, component: str) -> Iterator[tuple[Probe, Traffic]]:
        return (each for each in self.ports.items() if each[0].component == component)


def record(run: Run) -> Recording:
    with closing(RecordedCore(run.build)) as core:
        ports, read = {probe: Traffic() for probe in core.rings}, 0

        def empty_the_rings() -> int:
            nonlocal read
            rows = np.arange(read, core.now) % RING_CLOCKS
            for probe, ring in core.rings.items():
                ports[probe].add(ring[rows], read)
            read = core.now
            return RING_CLOCKS // 2

        core.watch(empty_the_rings)
        is_right = is_right_on(run, core)
        empty_the_rings()
        return Recording(is_right, ports, core.now)
