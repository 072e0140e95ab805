"""`faults`: campaigns of upsets on both processors, counted by outcome."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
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
UPSETS_FOR_ONE_WRONG = 500  # Where everything is done twice.
CAUGHT_SHARE = 0.9  # Of lasting faults.
_TOLD = Effect.MARKED, Effect.HANG  # Losses that the ground hears of.


@dataclass(frozen=True)
class Tally:
    """A count for each `Effect`. ``not_recovered`` counts wrong next scenes.

    ``lost_data`` counts scenes that were dropped, blanked or spoiled where a clean run is not.
    ``spoilt_a_year`` weights them by `rates`, and ``silent_a_year`` those that nothing marks.
    """

    target: str
    upsets: int
    harmless: int
    detected: int
    hang: int
    marked: int
    mask_only: int
    before_tap: int
    silently_wrong: int
    lost_data: int
    not_recovered: int
    spoilt_a_year: float
    silent_a_year: float
    passed: bool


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
        upsets = CAMPAIGNS[name](count, seed, progress=shown, payload=payload)
        tallies.append(tally(name, upsets, payload.repeat_passes))
    return tallies


def _show(progress: Progress, target: str, _stage: str, done: float) -> None:
    progress(target, done)


def tally(target: str, upsets: list[Upset], repeats: bool) -> Tally:
    def a_year(chosen: Iterable[Upset]) -> float:
        return float(f"{sum(upset.scenes_a_year for upset in chosen) / len(upsets):.2g}")

    counts = Counter(upset.outcome for upset in upsets)
    lost = [upset for upset in upsets if upset.lost_ground]
    return Tally(
        target,
        len(upsets),
        **{outcome.name.lower(): counts[outcome] for outcome in Effect},
        lost_data=len(lost),
        not_recovered=sum(not upset.recovered for upset in upsets),
        spoilt_a_year=a_year(lost),
        silent_a_year=a_year(upset for upset in lost if upset.outcome not in _TOLD),
        passed=_passes(target, upsets, repeats),
    )


def _passes(target: str, upsets: list[Upset], repeats: bool) -> bool:
    """A file must be right, or have its wrong samples marked, or differ only in a harmless mask."""
    effects = [upset.outcome for upset in upsets]
    if target.removeprefix("fpga-") in fpga_upsets.LASTING:  # Repeats cannot find these.
        is_caught_enough = effects.count(Effect.DETECTED) >= CAUGHT_SHARE * len(effects)
        return is_caught_enough and Effect.SILENTLY_WRONG not in effects
    is_given_up = any(upset.outcome is Effect.HANG and upset.lost_ground for upset in upsets)
    if is_given_up or not all(upset.recovered for upset in upsets):
        return False
    if target == "fpga-memories":
        return all(effect.is_right for effect in effects)
    if repeats:
        wrong = sum(not effect.is_right and effect is not Effect.HANG for effect in effects)
        is_lost = any(upset.lost_ground for upset in upsets)
        return not is_lost and wrong <= len(effects) // UPSETS_FOR_ONE_WRONG
    return Effect.SILENTLY_WRONG not in effects
