"""`faults`: campaigns of upsets on both processors, counted by outcome."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import get_args

from cloudsieve.errors import BadInput
from cloudsieve.harness.faults import arm_upsets, fpga_upsets
from cloudsieve.harness.faults.outcomes import Effect, Upset
from cloudsieve.mission import Mission
from cloudsieve.progress import Progress, silent

CAMPAIGNS: dict[str, Callable[..., list[Upset]]] = {
    **{
        f"arm-{name}": partial(arm_upsets.arm_upsets, target=name)
        for name in get_args(arm_upsets.Target)
    },
    **{
        f"fpga-{name}": partial(fpga_upsets.fpga_upsets, target=name)
        for name in get_args(fpga_upsets.Target)
    },
}
UPSETS_FOR_ONE_SILENT = 500


@dataclass(frozen=True)
class Tally:
    """``lost_data`` counts scenes that were dropped, blanked or spoiled where a clean run is not.

    ``not_recovered`` counts wrong next scenes.
    """

    target: str
    upsets: int
    harmless: int
    detected: int
    hang: int
    silently_wrong: int
    lost_data: int
    not_recovered: int

    @property
    def passed(self) -> bool:
        allowed = self.upsets // UPSETS_FOR_ONE_SILENT
        return not self.not_recovered and not self.lost_data and self.silently_wrong <= allowed


def faults(
    targets: Sequence[str] = (),
    *,
    count: int = 100,
    seed: int = 0,
    mission: Mission | None = None,
    progress: Progress = silent,
) -> list[Tally]:
    """``count`` upsets in each target. ``arm`` and ``fpga`` stand for all of theirs.

    Of ``mission``, only the payload's settings are used.
    """
    if count < 1:
        raise BadInput(f"--count is {count}; a campaign needs at least one upset")
    chosen = []
    for wanted in targets or ("arm", "fpga"):
        if not (names := [name for name in CAMPAIGNS if wanted in (name, name.partition("-")[0])]):
            raise BadInput(f"{wanted} is no target; choose arm, fpga, {', '.join(CAMPAIGNS)}")
        chosen += names
    payload, tallies = (mission or Mission()).payload, []
    for name in dict.fromkeys(chosen):
        shown = partial(_show, progress, name)
        tallies.append(_tally(name, CAMPAIGNS[name](count, seed, progress=shown, payload=payload)))
    return tallies


def _show(progress: Progress, target: str, _stage: str, done: float) -> None:
    progress(target, done)


def _tally(target: str, upsets: list[Upset]) -> Tally:
    outcomes = Counter(upset.outcome for upset in upsets)
    return Tally(
        target,
        len(upsets),
        **{outcome.name.lower(): outcomes[outcome] for outcome in Effect},
        lost_data=sum(upset.lost_ground for upset in upsets),
        not_recovered=sum(not upset.recovered for upset in upsets),
    )
