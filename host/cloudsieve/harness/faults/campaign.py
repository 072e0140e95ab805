"""`faults`: campaigns of upsets on both processors, counted by outcome."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import get_args

from cloudsieve.errors import BadInput
from cloudsieve.harness.faults import arm_upsets
from cloudsieve.harness.faults.fpga_upsets import fpga_upsets
from cloudsieve.harness.faults.outcomes import Outcome, Upset
from cloudsieve.progress import Progress, silent

CAMPAIGNS: dict[str, Callable[..., list[Upset]]] = {
    **{
        f"arm-{name}": partial(arm_upsets.arm_upsets, target=name)
        for name in get_args(arm_upsets.Target)
    },
    **{
        f"fpga-{name}": partial(fpga_upsets, target=name)
        for name in ("registers", "memories", "mask")
    },
}
# No upset in these may cost good data.
GUARDED = ("arm-weights", "arm-thresholds", "arm-calibration", "arm-counters", "fpga-mask")
_LOSS_UNKNOWN = ("fpga-registers", "fpga-memories")


@dataclass(frozen=True)
class Tally:
    """``lost_data`` counts scenes that were dropped or blanked where a clean run is not.

    It is None where it was not measured. ``not_recovered`` counts wrong next scenes.
    """

    target: str
    upsets: int
    harmless: int
    detected: int
    hang: int
    silently_wrong: int
    lost_data: int | None
    not_recovered: int

    @property
    def passed(self) -> bool:
        return not self.not_recovered and not (self.target in GUARDED and self.lost_data)


def faults(
    targets: Sequence[str] = (), *, count: int = 100, seed: int = 0, progress: Progress = silent
) -> list[Tally]:
    """``count`` upsets in each target. ``arm`` and ``fpga`` stand for all of theirs."""
    if count < 1:
        raise BadInput(f"--count is {count}; a campaign needs at least one upset")
    chosen = []
    for wanted in targets or ("arm", "fpga"):
        if not (names := [name for name in CAMPAIGNS if wanted in (name, name.partition("-")[0])]):
            raise BadInput(f"{wanted} is no target; choose arm, fpga, {', '.join(CAMPAIGNS)}")
        chosen += names
    return [_tally(name, count, seed, progress) for name in dict.fromkeys(chosen)]


def _tally(target: str, count: int, seed: int, progress: Progress) -> Tally:
    upsets = CAMPAIGNS[target](count, seed, progress=lambda _, done: progress(target, done))
    outcomes = Counter(upset.outcome for upset in upsets)
    return Tally(
        target,
        len(upsets),
        **{outcome.name.lower(): outcomes[outcome] for outcome in Outcome},
        lost_data=None if target in _LOSS_UNKNOWN else sum(u.blanked_wrongly for u in upsets),
        not_recovered=sum(not upset.recovered for upset in upsets),
    )
