"""Verdicts as summaries, listings and plans give them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from cloudsieve_golden.formats.header import LONGEST_RUN, SCORE_BITS, Anomaly, Header, Verdict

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


def overall(headers: Sequence[Header]) -> dict[str, Any]:
    """One verdict for a scene, from those of its segments, with the strangest one's `Finding`."""
    verdicts = [header.verdict for header in headers]
    screened = [verdict for verdict in verdicts if verdict.screened]
    valid = sum(verdict.valid_pixels for verdict in screened)
    strangest = max(verdicts, key=lambda verdict: (verdict.anomaly, verdict.anomaly_score))
    return {
        "decision": "keep" if any(verdict.keep for verdict in verdicts) else "drop",
        "cloud_fraction": sum(each.cloud_pixels for each in screened) / valid if valid else None,
        "not_screened": None if screened else verdicts[0].reason.explanation,
        "kept_for_doubt": any(header.kept_for_doubt for header in headers),
        **finding_of(strangest),
    }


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
