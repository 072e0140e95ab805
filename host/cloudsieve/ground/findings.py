"""The detector's part of a verdict, as summaries, listings and plans give it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cloudsieve_golden.header import LONGEST_RUN, SCORE_BITS, Anomaly, Verdict

ANOMALOUS, SENSOR_FAULT = "anomalous", "sensor fault"
_NAMES = {
    Anomaly.ORDINARY: "ordinary",
    Anomaly.ANOMALOUS: ANOMALOUS,
    Anomaly.SENSOR_FAULT: SENSOR_FAULT,
}


@dataclass(frozen=True, kw_only=True)
class Finding:
    """All None if the scene was not scored. ``anomaly_run`` counts strange scenes in a row."""

    anomaly: str | None = None
    anomaly_score: float | None = None
    anomaly_run: int | None = None


def finding_of(verdict: Verdict) -> dict[str, Any]:
    """The fields of a `Finding`."""
    if not verdict.anomaly:
        return {}
    name, score = _NAMES[verdict.anomaly], real_score(verdict.anomaly_score)
    return vars(Finding(anomaly=name, anomaly_score=score, anomaly_run=verdict.anomaly_run))


def real_score(score: int) -> float:
    return score / (1 << SCORE_BITS)


def health_warning(findings: Iterable[Finding]) -> str | None:
    run = max((x.anomaly_run or 0 for x in findings if x.anomaly == SENSOR_FAULT), default=0)
    if not run:
        return None
    return (
        f"Health warning: {run}{' or more' * (run == LONGEST_RUN)} scenes in a row were strange, "
        "so the sensor may be at fault. Their cloud is dropped and blanked again."
    )
