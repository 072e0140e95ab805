"""The figures of one run, as `summary.json` holds them."""

from dataclasses import dataclass

from cloudsieve.ground.findings import ANOMALOUS, Finding
from cloudsieve.harness.checks import Check
from cloudsieve.pipeline.timeline import Timeline
from cloudsieve.reports.units import percent, size


@dataclass(frozen=True)
class RegionSummary:
    """In the input's pixels."""

    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True, kw_only=True)
class Segment:
    """``top`` and ``rows`` count the input's rows. ``sure_fraction`` is of the pixels with data."""

    top: int
    rows: int
    decision: str
    cloud_fraction: float | None
    sure_fraction: float | None
    kept_for_doubt: bool
    not_screened: str | None


@dataclass(frozen=True, kw_only=True)
class Sending:
    """The file's bytes that go down before the ground which the mask calls clear has arrived."""

    tiles: int
    water_tiles: int
    bytes_until_90_percent: int
    bytes_until_90_percent_top_down: int
    bytes_until_all: int

    @property
    def sentence(self) -> str:
        return (
            f"With the best of its {self.tiles} tiles first, 90% of the clear ground is down after "
            f"{size(self.bytes_until_90_percent)}; from the top down, after "
            f"{size(self.bytes_until_90_percent_top_down)}."
        )


@dataclass(frozen=True)
class PapersRule:
    """What `--max-cloud 0.7 --blank` would destroy: of all pixels, and of those called clear."""

    destroyed_fraction: float
    destroyed_clear_fraction: float

    @property
    def sentence(self) -> str:
        lost = f"{percent(self.destroyed_fraction)} of the pixels"
        if self.destroyed_clear_fraction:
            lost += f", and {percent(self.destroyed_clear_fraction)} of the clear ground"
        lost = lost if self.destroyed_fraction else "nothing"
        return f"The paper's rule (--max-cloud 0.7 --blank) would have destroyed {lost}."


@dataclass(frozen=True, kw_only=True)
class Summary(Finding):
    """``bit_exact`` and the figures after it are None where nothing measured them.

    ``fpga_cycles`` is simulated, for pass 2. ``arm_cycles`` is modelled, from calibration to the
    decision. ``fpga`` and ``arm`` say where each ran. Fractions are of the pixels that have data.
    The scene is kept if any of its ``segments`` is. ``unsent_fraction`` was dropped, or had no room
    in a budget; in that last case the errors are None. ``max_error`` is the largest error that was
    seen, and ``error_bound`` the largest that was allowed in each band. ``over_budget_bytes`` is
    what a bound or regions took beyond ``max_bytes``, and ``budget_runs`` counts the runs of pass 2
    that all the segments made to meet it. ``sending`` needs a trusted mask with some clear ground,
    and ``papers_rule`` a mission that destroys nothing.
    """

    version: int = 2
    scene: str
    engine: str
    decision: str
    cloud_fraction: float | None
    sure_fraction: float | None
    kept_for_doubt: bool
    not_screened: str | None
    segments: list[Segment]
    regions: list[RegionSummary]
    max_cloud: float
    polar: bool
    guess: str | None
    blanked_fraction: float
    unsent_fraction: float
    no_data_pixels: int
    width: int
    height: int
    bands: list[str]
    left_out: list[str]
    depth: int
    wavelet: str
    levels: int
    step: float
    colour_transform: bool
    model: str
    raw_bytes: int
    rhb_bytes: int
    rms_error: float | None
    max_error: int | None
    error_bound: list[int] | None
    max_bytes: int | None
    over_budget_bytes: int | None
    budget_runs: int | None
    anomaly_threshold: float | None
    anomaly_run_before: int
    health_warning: str | None
    notes: list[str]
    checks: list[Check]
    timeline: Timeline
    sending: Sending | None = None
    papers_rule: PapersRule | None = None
    bit_exact: bool | None = None
    fpga_cycles: int | None = None
    arm_cycles: int | None = None
    arm_ram_bytes: int | None = None
    fpga: str | None = None
    arm: str | None = None
    arm_link: dict[str, int] | None = None
    fpga_link: dict[str, int] | None = None

    @property
    def fidelity(self) -> str:
        """How the decoded picture differs from the scene, in a sentence."""
        if self.max_error is None:
            return f"The file lacks {100 * self.unsent_fraction:.3g}% of the pixels."
        error = "is exact"
        if self.max_error:
            error = f"errs by at most {self.max_error}, and by {self.rms_error:.3g} RMS"
        shares = {"dropped": self.unsent_fraction, "blanked": self.blanked_fraction}
        losses = [f"{fate} {100 * share:.3g}%" for fate, share in shares.items() if share]
        if not losses:
            return f"The picture {error}."
        return f"{' and '.join(losses).capitalize()} of the pixels; the rest {error}."

    @property
    def reason(self) -> str:
        """Why the scene was kept or dropped, in a sentence."""
        if self.not_screened:
            return f"{self.not_screened} It is coded whole, with nothing dropped or blanked."
        if self.cloud_fraction is None:
            return "No pixel of the scene has data."
        cloud, limit = f"{self.cloud_fraction:.1%} cloud", f"the limit of {100 * self.max_cloud:g}%"
        if self.guess:
            return f"It seems to have {cloud}, but nothing is ranked or destroyed on a guess."
        if self.max_cloud >= 1 and self.anomaly != ANOMALOUS:
            return f"It has {cloud}{', which may be polar ice' if self.polar else ''}."
        if len(self.segments) > 1:
            kept = sum(segment.decision == "keep" for segment in self.segments)
            doubted = sum(segment.kept_for_doubt for segment in self.segments)
            doubt = f", {doubted} of them for doubt" if doubted else ""
            return f"It has {cloud}; {kept} of its {len(self.segments)} segments are kept{doubt}."
        if self.anomaly == ANOMALOUS:
            return f"It is anomalous, so it goes down early, with all its {cloud}."
        if self.kept_for_doubt:
            why = "it may be polar ice" if self.polar else "too little of it is sure"
            return f"{cloud} is above {limit}, but {why}, so the scene is kept for doubt."
        if self.decision == "keep" and self.cloud_fraction > self.max_cloud:
            return f"{cloud} is above {limit}, but most of the scene is a region that must arrive."
        return f"{cloud} is {'within' if self.decision == 'keep' else 'above'} {limit}."
