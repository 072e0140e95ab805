"""Single-bit upsets in the payload's registers and memories, while the sequencer flies a scene."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput, LinkError, Mismatch
from cloudsieve.flight.mission_blob import FlownScene
from cloudsieve.flight.spacecraft import Spacecraft
from cloudsieve.fpga import designs
from cloudsieve.fpga.payload_simulator import SimulatedPayload
from cloudsieve.fpga.probes import Site, exposed, sites_of
from cloudsieve.ground.rhb import Rhb
from cloudsieve.ground.strips import decode_strip
from cloudsieve.harness.evidence import Case
from cloudsieve.harness.faults.outcomes import Effect, Upset
from cloudsieve.mission import Mission, Payload
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import generate_scene
from cloudsieve_firmware import orders
from cloudsieve_golden.interfaces.registers import REGISTERS, Command
from cloudsieve_hdl.build import Build

Target = Literal["registers", "memories", "mask"]
_WIDTH = 256  # A full strip, and so full line buffers.
# The block buffers need many rows to fill, while every register is in use after a few.
_HEIGHTS: dict[Target, int] = {"registers": 48, "memories": 128, "mask": 48}
_MASK_SITES = ("blanker.marks", "blanker.spared", ".dma.mask.")
_TIMEOUT_CLOCKS, _PATIENCE_TICKS = 20_000, 300_000  # The usual ones take seconds to simulate.
_ENDLESS_CYCLES = 100_000_000
_STUCK = (orders.Outcome.FPGA_STUCK, orders.Outcome.BUS_STUCK)


class ProbedPayload(SimulatedPayload):
    """A slower build, in which every register and memory can be upset."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.sites = sites_of(self._library, self._handle)
        self._action: Callable[[], None] | None = None
        self._runs_left = self._due = 0

    @staticmethod
    def _verilog(build: Build) -> str:
        return exposed(designs.core_verilog(build) + designs.payload_verilog(freezable=True))

    def during(self, run: int, clocks: int, action: Callable[[], None]) -> None:
        """Act so many clocks into a run of a pass. The next to start is run 0."""
        self._runs_left, self._due, self._action = run + 1, clocks, action

    def write(self, address: int, value: int) -> None:
        super().write(address, value)
        if address == REGISTERS["command"].address and value != Command.STOP and self._runs_left:
            self._runs_left -= 1
            self._due += 0 if self._runs_left else self.clock

    def run(self, clocks: int) -> None:
        end = self.clock + clocks
        if self._action and not self._runs_left and self._due < end:
            super().run(max(self._due - self.clock, 0))
            if self.clock < self._due:
                return
            action, self._action = self._action, None
            action()
        super().run(end - self.clock)


def fpga_upsets(
    count: int,
    seed: int = 0,
    target: Target = "registers",
    progress: Progress = silent,
    payload: Payload | None = None,
) -> list[Upset]:
    """Flip a bit, chosen evenly among the target's, at a random clock of one of the passes.

    The FPGA is reset only when it is stuck, so damage that lingers spoils the next flight too.
    """
    rng, found = np.random.default_rng(seed), []
    with closing(_Rig(_HEIGHTS[target], payload or Payload())) as rig:
        chosen = [at for at, site in enumerate(rig.fpga.sites) if _belongs(site, target)]
        sizes = np.array([_bits(rig.fpga.sites[at]) for at in chosen])
        clocks = np.array([span.end - span.start for span in rig.fpga.spans])
        for done in range(1, count + 1):
            site = rig.fpga.sites[rng.choice(chosen, p=sizes / sizes.sum())]
            run = int(rng.choice(len(clocks), p=clocks / clocks.sum()))
            flip = partial(site.flip, int(rng.integers(_bits(site))))
            rig.fpga.during(run, int(rng.integers(clocks[run])), flip)
            outcome, file = rig.fly()
            lost = outcome is Effect.SILENTLY_WRONG and rig.loses_ground(file)
            # After a right file, the next upset's flight stands for a clean one.
            recovered = (file == rig.clean and done < count) or rig.fly()[1] == rig.clean
            found.append(Upset(site.name, outcome, lost, recovered))
            progress("FPGA upsets", done / count)
    return found


def _bits(site: Site) -> int:
    return site.bits * len(site.storage)


def _belongs(site: Site, target: Target) -> bool:
    if target == "mask":
        return any(name in site.name for name in _MASK_SITES)
    return (len(site.storage) > 1) == (target == "memories")


def _case(height: int) -> Case:
    """Cloud to blank, and noise in the band that the model does not read, to fill the queues."""
    scene = generate_scene(height, _WIDTH)[0]
    pixels = np.array(scene.pixels)
    pixels[-1] = np.random.default_rng(0).integers(1, 1 << 16, pixels[-1].shape)
    pixels[:, : height // 8, : _WIDTH // 8] = 0
    mission = Mission().override(blank=True, blank_threshold=0.5)
    return Case.of(replace(scene, pixels=pixels, fill=0), mission)


class _Rig:
    def __init__(self, height: int, payload: Payload) -> None:
        case = _case(height)
        self._payload, self._pixels = payload, np.asarray(case.pixels)
        scene = FlownScene(case.capture, case.pixels, case.model)
        self._frame = scene.frame
        self._blob = scene.blob(Mission(payload=payload), _TIMEOUT_CLOCKS)
        self._power_up()
        self._craft.capture(self._frame)
        self.clean = b"".join(self._craft.file())
        self._exact = self._exact_pixels(self.clean)
        if self._craft.report.retries or not 0 < self._exact.mean() < 1:
            raise Mismatch("before any upset, the scene does not come out partly blanked")

    def _power_up(self) -> None:
        self._craft = Spacecraft(self._blob, speeds=self._payload, simulator=ProbedPayload)
        assert isinstance(self._craft.fpga, ProbedPayload)
        self.fpga = self._craft.fpga

    def close(self) -> None:
        self._craft.close()

    def fly(self) -> tuple[Effect, bytes]:
        """How the order ended, and its file if the sequencer called that whole."""

        def give_up() -> None:
            raise LinkError("The sequencer runs on without end.")

        self._craft.mailbox.ticks_per_second = _PATIENCE_TICKS * orders.PATIENCES_A_SECOND
        self._craft.reopen()
        self._craft.arm.after(_ENDLESS_CYCLES, give_up)
        try:
            report = self._craft.attempt(self._frame)
        except (LinkError, Mismatch):  # The registers' bus has hung, or the ARM has.
            report = orders.Report(outcome=orders.Outcome.BUS_STUCK)
        if report.outcome in _STUCK:
            self.close()
            self._power_up()
            return Effect.HANG, b""
        if report.outcome:
            return Effect.DETECTED, b""
        if (file := b"".join(self._craft.file())) != self.clean:
            return Effect.SILENTLY_WRONG, file
        return Effect.DETECTED if report.retries else Effect.HARMLESS, file

    def loses_ground(self, file: bytes) -> bool:
        """Whether any sample that a clean file gives exactly is wrong, or does not decode."""
        return bool((self._exact & ~self._exact_pixels(file)).any())

    def _exact_pixels(self, file: bytes) -> NDArray[np.bool_]:
        try:
            [part] = Rhb(BytesIO(file), "the upset file").parts()
            return np.asarray(decode_strip(part, 0).pixels == self._pixels)
        except BadInput:
            return np.zeros(self._pixels.shape, bool)
