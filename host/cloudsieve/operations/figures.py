"""The figures of a plan, as `plan.json` holds them."""

from dataclasses import dataclass

from cloudsieve.ground.findings import Finding

STRATEGY_TITLES = {
    "cloudsieve": "cloudsieve's plan",
    "threshold_rule": "Threshold rule",
    "compress_everything": "Compress everything",
    "raw": "Raw",
}


@dataclass(frozen=True)
class PassFigures:
    """``clear_pixels`` has, for each strategy, those that this pass made complete."""

    number: int
    start: str | None
    seconds: float
    packets: str
    capacity_bytes: int
    spent_bytes: dict[str, int]
    clear_pixels: dict[str, int]


@dataclass(frozen=True)
class SceneFigures(Finding):
    name: str
    decision: str
    cloud_fraction: float | None
    rhb_bytes: int
    sent_bytes: int
    clear_pixels: int
    delivered_pixels: int


@dataclass(frozen=True, kw_only=True)
class Plan:
    """``gain`` is ours over each baseline's clear pixels; None where that delivers none."""

    version: int = 1
    clear_pixels: dict[str, int]
    gain: dict[str, float | None]
    labelled_scenes: int
    health_warning: str | None
    passes: list[PassFigures]
    scenes: list[SceneFigures]

    @property
    def basis(self) -> str:
        """What says that a pixel is clear."""
        if self.labelled_scenes == len(self.scenes):
            return "Clear ground is by the scenes' labels; the planner saw only the on-board masks."
        which = f"{len(self.scenes) - self.labelled_scenes} of {len(self.scenes)} scenes have"
        return f"{which} no labels, so their clear ground is the on-board mask's own estimate."
