"""The figures of a plan, as `plan.json` holds them."""

from dataclasses import dataclass

from cloudsieve.ground.findings import Finding
from cloudsieve.ground.housekeeping import Housekeeping
from cloudsieve.reports.units import size

OURS = "cloudsieve"
STRATEGY_TITLES = {
    OURS: "cloudsieve's queue",
    "capture_order": "Capture order",
    "threshold_rule": "The paper's rule",
    "clearest_first": "Clearest scene first",
    "perfect_mask": "A perfect mask",
}


@dataclass(frozen=True, kw_only=True)
class Shares:
    """What each strategy makes of the link, in one pass or in all.

    The ``useful_share`` is the part of its bytes that ends as complete pixels of clear ground. The
    ``land_share`` leaves out open water.
    """

    useful_share: dict[str, float]
    land_share: dict[str, float]
    clear_pixels: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class PassFigures(Shares):
    """One pass.

    ``packets`` names the file that was sent, and ``heard`` the one that arrived. ``report_bytes``
    go up after the pass. ``arm_seconds`` is modelled, and only the hardware engine has it.
    The ``sent_commands`` are packets from `command` that go up before it. ``housekeeping`` is None
    if it was lost.
    """

    number: int
    start: str | None
    seconds: float
    packets: str
    heard: str
    capacity_bytes: int
    spent_bytes: dict[str, int]
    lost_packets: int
    recovered_packets: int
    report_bytes: int
    arm_seconds: float | None
    sent_commands: int
    lost_commands: int
    housekeeping: Housekeeping | None


@dataclass(frozen=True)
class SceneFigures(Finding):
    """``sent_bytes`` counts each byte once. ``held_bytes`` are on the ground at the end.

    Of the ``clear_pixels``, the ``destroyed_pixels`` were dropped or blanked on board. A full
    memory took its ``given_up_bytes``, and all that was left of it if ``given_up``.
    """

    name: str
    decision: str
    cloud_fraction: float | None
    rhb_bytes: int
    sent_bytes: int
    held_bytes: int
    given_up: bool
    given_up_bytes: int
    clear_pixels: int
    destroyed_pixels: int
    delivered_pixels: int


@dataclass(frozen=True, kw_only=True)
class Plan(Shares):
    """``gain`` is our useful share over each baseline's; None where that delivers nothing.

    The baselines lose no packets. ``loss_free_pixels`` is what the plan gives on their link.
    ``unlisted`` scenes lie in a batch's folder, but its last run did not list them. No
    housekeeping has answered ``unconfirmed_commands`` packets, which the next plan sends again.
    """

    version: int = 2
    engine: str
    loss: float
    loss_free_pixels: int
    gain: dict[str, float | None]
    labelled_scenes: int
    health_warning: str | None
    unlisted: list[str]
    unconfirmed_commands: int
    passes: list[PassFigures]
    scenes: list[SceneFigures]

    @property
    def basis(self) -> str:
        """What says that a pixel is clear."""
        if self.labelled_scenes == len(self.scenes):
            return "Clear ground is by the scenes' labels, and water by the on-board masks."
        unlabelled = len(self.scenes) - self.labelled_scenes
        which = f"{unlabelled} of the scenes have" if self.labelled_scenes else "The scenes have"
        return f"{which} no labels, so their clear ground is the on-board mask's own estimate."

    @property
    def notes(self) -> list[str]:
        """What cost ground, or held the useful share down, besides the link's losses."""
        notes, clear = [], sum(scene.clear_pixels for scene in self.scenes)
        destroyed = sum(scene.destroyed_pixels for scene in self.scenes)
        if destroyed:
            notes.append(
                f"Screening dropped or blanked {destroyed:,} clear pixels, {destroyed / clear:.1%} "
                "of them all. Without --max-cloud and --blank, cloud would only wait."
            )
        if thinned := [scene for scene in self.scenes if scene.given_up_bytes]:
            given_up = size(sum(scene.given_up_bytes for scene in thinned))
            whole = sum(scene.given_up for scene in thinned)
            notes.append(
                f"Mass memory was full, so {given_up} of {len(thinned)} scenes was given up; "
                f"{whole} of them went whole."
            )
        if sum(scene.delivered_pixels for scene in self.scenes) + destroyed >= clear:
            notes.append("These passes have room for all the clear ground, and more.")
        if self.unlisted:
            notes.append(f"Not flown, as no batch lists them now: {', '.join(self.unlisted)}.")
        return notes

    @property
    def link(self) -> str:
        """What the link's losses cost."""
        if not self.loss:
            return "The link is modelled without losses."
        lost = sum(each.lost_packets for each in self.passes)
        rebuilt = sum(each.recovered_packets for each in self.passes)
        share = self.clear_pixels[OURS] / max(self.loss_free_pixels, 1)
        return (
            f"The link lost {lost:,} packets, and parity rebuilt {rebuilt:,} data packets; "
            f"{share:.1%} of the loss-free ground arrived. The baselines lose nothing."
        )
