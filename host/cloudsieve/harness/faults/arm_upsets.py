"""Single-bit upsets in the emulated ARM's RAM, while it screens a scene with the shipped model."""

from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Literal

import numpy as np

from cloudsieve.arm import firmware_image
from cloudsieve.errors import LinkError, Mismatch
from cloudsieve.harness.evidence import Case
from cloudsieve.harness.faults import rates
from cloudsieve.harness.faults.outcomes import Effect, Upset
from cloudsieve.harness.judge import Judge
from cloudsieve.harness.wire import WiredBoard
from cloudsieve.mission import Mission, Payload
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import generate_scene
from cloudsieve_firmware.compiler.blob import BlobHeader
from cloudsieve_golden.formats.header import Reason
from cloudsieve_golden.screening import decision
from cloudsieve_golden.screening.decision import Screening

Target = Literal[
    "weights", "thresholds", "calibration", "counters", "activations", "variables", "stack", "code"
]
_HEIGHT, _WIDTH = 160, 208
_SPARE_CLOUD = 0.02  # The limit is just above the scene's cloud, so that a small error drops it.


def arm_upsets(
    count: int,
    seed: int = 0,
    target: Target = "weights",
    progress: Progress = silent,
    board: WiredBoard | None = None,
    payload: Payload | None = None,
) -> list[Upset]:
    """Flip a bit, chosen evenly in the target, at a random cycle of a scene; then a clean one.

    The scenes take turns: one under a mission that drops and blanks, which is screened twice, and
    one under the defaults, which is screened once unless the payload repeats all its work.
    """
    rng, repeat = np.random.default_rng(seed), (payload or Payload()).repeat_passes
    board = board or WiredBoard(firmware_image())
    rigs = _Rig(board, repeat=True), _Rig(board, repeat, may_destroy=False)
    start, size = rigs[0].region(target)
    found = []
    for done, rig in zip(range(1, count + 1), cycle(rigs)):
        address, bit, moment = map(int, rng.integers([size, 8, rig.cycles]))
        upset = rig.upset(start + address, bit, moment)
        found.append(replace(upset, scenes_a_year=rates.passing(8 * size)))
        if not found[-1].recovered:  # Each upset must meet a sound board.
            rig.board.reset()
        progress("ARM upsets", done / count)
    return found


class _Rig:
    def __init__(self, board: WiredBoard, repeat: bool, may_destroy: bool = True) -> None:
        case = Case.of(generate_scene(_HEIGHT, _WIDTH)[0], Mission())
        self.board, self.survey = board, Judge(case).golden_survey
        cloud = decision.screen(case.capture, self.survey, case.model).cloud_fraction or 0
        destroying = replace(case.capture, max_cloud=cloud + _SPARE_CLOUD, blank=True)
        self.capture = destroying if may_destroy else case.capture
        self.clean = decision.screen(self.capture, self.survey, case.model)
        board.limit_work()
        board.arm.load(case.model)
        self._begin = partial(board.arm.begin, self.capture, repeat=repeat)
        self._begin()
        began = board.cycles
        if not self._is_clean(self._screen()):
            raise Mismatch("the firmware differs from its golden model before any upset")
        self.cycles = board.cycles - began

    def region(self, target: Target) -> tuple[int, int]:
        at, status = self.board.symbols, self.board.arm.status()
        model, thresholds = at["pool_start"], BlobHeader.cloud_threshold

        def variable(name: str) -> tuple[int, int]:
            return at[name], min(other for other in at.values() if other > at[name]) - at[name]

        return {
            "weights": (model, status.model_bytes),
            "thresholds": (model + thresholds.offset, 2 * thresholds.size),
            "calibration": variable("setup"),
            "counters": variable("state"),
            "activations": (model + status.model_bytes, status.arena_bytes),
            "variables": (at["code_end"], model - at["code_end"]),
            "stack": (at["ram_start"], at["stack_bytes"]),
            "code": (at["code_start"], at["code_end"] - at["code_start"]),
        }[target]

    def upset(self, address: int, bit: int, cycle: int) -> Upset:
        board = self.board
        board.limit_work()
        self._begin()
        hangs, alarms = board.hangs, self._alarms()
        board.after(cycle, partial(self._flip, address, bit))
        result = self._screen()
        kept_whole = result is not None and result.reason is Reason.UPSET and result.keep
        lost = result is not None and bool(
            not result.keep or (result.blank_cells & ~self.clean.blank_cells).any()
        )
        if lost:
            outcome = Effect.SILENTLY_WRONG
        elif result is not None and not (kept_whole or self._is_clean(result)):
            outcome = Effect.MASK_ONLY if self._codes_alike(result) else Effect.SILENTLY_WRONG
        elif board.hangs > hangs:
            outcome = Effect.HANG
        elif result is None or kept_whole or self._alarms() != alarms:
            outcome = Effect.DETECTED
        else:
            outcome = Effect.HARMLESS
        board.limit_work()
        recovered = self._is_clean(self._screen())
        return Upset(f"{address:#x} bit {bit}", outcome, lost, recovered)

    def _flip(self, address: int, bit: int) -> None:
        self.board.flip(address, bit)
        self.board.limit_work()

    def _alarms(self) -> tuple[int, ...]:
        """What a host can see of trouble without asking, which would itself start a repair."""
        arm = self.board.arm
        return arm.restarts, arm.counters.retries

    def _screen(self) -> Screening | None:
        """None if the host gave up, with an error. A scene that was not begun is begun here."""
        try:
            return self.board.arm.screen(self.survey).screening
        except LinkError:
            return None

    def _codes_alike(self, result: Screening) -> bool:
        """Whether pass 2, and the header that says how to undo it, are a clean run's."""
        clean = self.clean
        return (result.settings, result.header.capture) == (clean.settings, clean.header.capture)

    def _is_clean(self, result: Screening | None) -> bool:
        expected = self.clean.records, self.clean.settings
        return result is not None and (result.records, result.settings) == expected
