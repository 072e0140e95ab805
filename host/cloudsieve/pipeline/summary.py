"""The figures of one run, as `summary.json` holds them."""

from dataclasses import dataclass

from cloudsieve.ground.findings import ANOMALOUS, Finding
from cloudsieve.harness.checks import Check
from cloudsieve.pipeline.timeline import Timeline


@dataclass(frozen=True, kw_only=True)
class Summary(Finding):
    """``bit_exact`` and the figures after it are None where nothing measured them.

    ``fpga_cycles`` is simulated, for pass 2. ``arm_cycles`` is modelled, from calibration to the
    decision. ``fpga`` and ``arm`` say where each ran. Fractions are of the pixels that have data.
    """

    version: int = 1
    scene: str
    engine: str
    decision: str
    cloud_fraction: float | None
    not_screened: str | None
    max_cloud: float
    blanked_fraction: float
    no_data_pixels: int
    width: int
    height: int
    bands: list[str]
    depth: int
    wavelet: str
    levels: int
    step: float
    colour_transform: bool
    model: str
    raw_bytes: int
    rhb_bytes: int
    rms_error: float | None
    anomaly_threshold: float | None
    anomaly_run_before: int
    health_warning: str | None
    notes: list[str]
    checks: list[Check]
    bit_exact: bool | None = None
    fpga_cycles: int | None = None
    arm_cycles: int | None = None
    arm_ram_bytes: int | None = None
    fpga: str | None = None
    arm: str | None = None
    arm_link: dict[str, int] | None = None
    fpga_link: dict[str, int] | None = None
    timeline: Timeline | None = None

    @property
    def reason(self) -> str:
        """Why the scene was kept or dropped, in a sentence."""
        if self.cloud_fraction is None:
            return f"{self.not_screened} It is coded whole, with nothing dropped or blanked."
        if self.no_data_pixels == self.width * self.height:
            return "No pixel of the scene has data."
        if self.anomaly == ANOMALOUS:
            return f"It is anomalous, so its {self.cloud_fraction:.1%} of cloud is not blanked."
        side = "within" if self.decision == "keep" else "above"
        return f"{self.cloud_fraction:.1%} cloud is {side} the limit of {100 * self.max_cloud:g}%."
