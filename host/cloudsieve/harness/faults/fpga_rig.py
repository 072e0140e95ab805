"""The flight program with a faulty payload, and the verdict on the file that they give."""

import re
from collections.abc import Callable
from io import BytesIO
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from cloudsieve.arm.emulator.memory import within
from cloudsieve.errors import BadInput, LinkError, Mismatch
from cloudsieve.flight.mission_blob import FlownScene
from cloudsieve.flight.spacecraft import Spacecraft
from cloudsieve.fpga.payload_simulator import BusError, SimulatedPayload
from cloudsieve.fpga.probes import Site, sites_of
from cloudsieve.ground.assembly import scene_strips
from cloudsieve.ground.masks import Mask
from cloudsieve.ground.rhb import Rhb
from cloudsieve.harness.evidence import Case
from cloudsieve.harness.faults.outcomes import Effect
from cloudsieve.harness.faults.planting import SELECTOR
from cloudsieve.mission import Mission, Payload
from cloudsieve_firmware import orders
from cloudsieve_golden import payload
from cloudsieve_golden.interfaces.registers import REGISTERS, Command
from cloudsieve_golden.screening import cells, decision
from cloudsieve_golden.screening.survey import Survey
from cloudsieve_hdl.build import Build

Flags = NDArray[np.bool_]

_TIMEOUT_CLOCKS, _PATIENCE_TICKS = 20_000, 300_000  # The usual ones take seconds to simulate.
_ENDLESS_CYCLES = 400_000_000
_COMMAND, _STATUS = REGISTERS["command"].address, payload.REGISTERS["status"].address
# What handles the pixels ahead of the checksum's tap. Where cloud is blanked, the tap is later.
_BEFORE_TAP = r"\.dma\.(registers|walker|fetcher|unpacker|pixels|mask)|\.intake"
_BEFORE_LATE_TAP = rf"{_BEFORE_TAP}|\.divider|\.blanker"


class FaultyPayload(SimulatedPayload):
    """``verilog`` is from `planting.with_faults`. ``setups`` has each pass's registers."""

    verilog: ClassVar[str]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._find_sites()
        self.setups: list[dict[int, int]] = []
        self._written: dict[int, int] = {}
        self._action: Callable[[], None] | None = None
        self._runs_left = self._due = 0

    @classmethod
    def _verilog(cls, build: Build) -> str:
        return cls.verilog

    def _find_sites(self) -> None:
        self.sites: dict[str, Site] = {x.name: x for x in sites_of(self._library, self._handle)}

    def reload(self) -> None:
        super().reload()
        self._find_sites()

    def flip(self, memory: str, bit: int) -> None:
        self.sites[memory].flip(bit)

    def plant(self, number: int) -> None:
        [selector] = (site for name, site in self.sites.items() if name.endswith(SELECTOR))
        selector.storage.view("<u4")[:] = number

    def strike(self, number: int) -> None:
        """Plant a fault for one clock."""
        self.plant(number)
        super().run(1)
        self.plant(0)

    def during(self, run: int, clocks: int, action: Callable[[], None]) -> None:
        """Act so many clocks into a run of a pass. The next to start is run 0."""
        self._runs_left, self._due, self._action = run + 1, clocks, action

    def write(self, address: int, value: int) -> None:
        super().write(address, value)
        if address != _COMMAND:
            self._written[address] = value
        elif value != Command.STOP:
            self.setups.append(self._written | {address: value})
            self._runs_left -= 1
            self._due += 0 if self._runs_left else self.clock

    def run(self, clocks: int) -> None:
        end = self.clock + clocks
        if self._action and self._runs_left <= 0 and self._due < end:
            super().run(max(self._due - self.clock, 0))
            if self.clock < self._due:
                return
            action, self._action = self._action, None
            action()
        super().run(max(end - self.clock, 0))


class Rig:
    """``passes`` gives the clocks of the scene's own passes, by their place among all of them."""

    def __init__(self, case: Case, verilog: str, speeds: Payload) -> None:
        assert case.model
        self._case, self._verilog, self._speeds = case, verilog, speeds
        scene = FlownScene(case.capture, case.pixels, case.model)
        self._frame, self._blob = scene.frame, scene.blob(Mission(payload=speeds), _TIMEOUT_CLOCKS)
        self._power_up()
        self._craft.capture(self._frame)
        self.clean = b"".join(self._craft.file())
        self._exact, wrong, self._blanked = self._decoded(self.clean)
        if self._craft.report.retries or wrong.any() or not self._exact.any():
            raise Mismatch("the scene does not come out right before any upset")
        fpga, own = self.fpga, self._craft.scene_passes
        self.passes = {at: x.end - x.start for at, x in enumerate(fpga.spans) if x in own}
        self._setups = {fpga.setups[at][_COMMAND]: fpga.setups[at] for at in self.passes}
        self._loaded = np.zeros_like(fpga.memory)
        store = self._craft.frame_store
        within(self._loaded, store)[:] = within(fpga.memory, store)
        self._sound: dict[int, object] = {}

    def _power_up(self) -> None:
        simulator = type("Simulator", (FaultyPayload,), {"verilog": self._verilog})
        self._craft = Spacecraft(self._blob, speeds=self._speeds, simulator=simulator)
        assert isinstance(self._craft.fpga, FaultyPayload)
        self.fpga = self._craft.fpga

    def close(self) -> None:
        self._craft.close()

    def fly(self, site: str = "") -> tuple[Effect, bool]:
        """What came of a capture with a fault at ``site``, and whether any ground was lost.

        A capture that gives no file counts as a hang. After a reset the frame is given again, but
        one that the program gives up, with all its attempts spent, is lost.
        """

        def give_up() -> None:
            raise LinkError("The flight program runs on without end.")

        craft = self._craft
        craft.mailbox.ticks_per_second = _PATIENCE_TICKS * orders.PATIENCES_A_SECOND
        craft.reopen()
        craft.arm.after(_ENDLESS_CYCLES, give_up)
        try:
            report = craft.attempt(self._frame)
        except (LinkError, Mismatch):  # The registers' bus has failed, or the ARM has.
            report = None
        if report is None or report.outcome:
            self.close()
            self._power_up()
            return Effect.HANG, report is not None
        if (file := b"".join(craft.file())) != self.clean:
            return self.judge(file, site)
        is_noticed = report.retries or report.upsets or report.reloads
        return Effect.DETECTED if is_noticed else Effect.HARMLESS, False

    def judge(self, file: bytes, site: str = "") -> tuple[Effect, bool]:
        """Of a file that is not the clean one."""
        exact, wrong, blanked = self._decoded(file)
        if wrong.any():
            ahead = _BEFORE_LATE_TAP if self._blanked.any() else _BEFORE_TAP
            return Effect.BEFORE_TAP if re.search(ahead, site) else Effect.SILENTLY_WRONG, True
        if (blanked & ~self._blanked).any():
            return Effect.SILENTLY_WRONG, True
        is_lost = bool((self._exact & ~exact).any())
        return Effect.MARKED if is_lost else Effect.MASK_ONLY, is_lost

    def _decoded(self, file: bytes) -> tuple[Flags, Flags, Flags]:
        """The pixels that `decode` calls exact, those of them that are not, and the blanked."""
        pixels = np.asarray(self._case.pixels)
        exact, wrong, blanked = np.zeros((3, *pixels.shape[1:]), np.bool_)
        try:
            strips = list(scene_strips(Rhb(BytesIO(file), "the upset file")))
        except BadInput:
            strips = []
        for strip in strips:
            at = strip.rows, strip.columns
            exact[at], blanked[at] = strip.exact, strip.mask == Mask.BLANKED
            wrong[at] = strip.exact & (strip.pixels != pixels[:, *at]).any(axis=0)
        return exact, wrong, blanked

    def changes_the_file(self, plant: Callable[[], None]) -> bool:
        """Whether a lasting fault would, with no self-test. The FPGA is reloaded afterwards."""
        commands = sorted(self._setups, reverse=True)
        self._sound = self._sound or {each: self._replay(each) for each in commands}
        plant()
        try:
            return any(self._replay(each) != self._sound[each] for each in commands)
        except BusError:
            return True
        finally:
            self.fpga.reload()

    def _replay(self, command: int) -> object:
        """One of the scene's passes with no ARM, and what of its output would reach the file."""
        fpga, setup, case = self.fpga, self._setups[command], self._case
        fpga.memory[:] = self._loaded
        for address, value in (setup | {payload.REGISTERS["interrupt"].address: 1}).items():
            if address != _COMMAND:
                fpga.write(address, value)
        fpga.write(_COMMAND, command)
        fpga.run(2 * max(self.passes.values()))
        if (status := fpga.read(_STATUS)) != payload.Status.DONE:
            return status
        if command == Command.ENCODE:
            first = payload.REGISTERS["queue_next"].address
            spans = ((setup[at], fpga.read(at)) for at in range(first, first + payload.QUEUES))
            return [
                fpga.memory[start - fpga.base : end - fpga.base].tobytes() for start, end in spans
            ]
        shape = cells.shape(case.capture.coding)
        start = setup[payload.REGISTERS["cells_address"].address] - fpga.base
        grid = np.frombuffer(fpga.memory, payload.CELL, shape[0] * shape[1], start).reshape(shape)
        mll, speckle = (np.moveaxis(grid[name], 2, 0).copy() for name in ("mll", "speckle"))
        survey = Survey(mll, grid["texture"].transpose(2, 3, 0, 1).copy(), grid["valid"], speckle)
        return decision.screen(case.capture, survey, case.model).records
