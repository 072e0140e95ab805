"""Scores of a two-class mask, with intervals from resampling scenes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
CONFIDENCE = 0.95

# The last axis holds hits, false alarms, misses and correct rejections.
Confusion = NDArray[Any]


@dataclass(frozen=True)
class Score:
    """A value, None where it is 0/0, and its interval, None where there is only one scene."""

    value: float | None
    low: float | None = None
    high: float | None = None


Scores = dict[str, Score]


def confusion(predicted: NDArray[np.bool_], cloud: NDArray[Any], clear: NDArray[Any]) -> Confusion:
    """``cloud`` and ``clear`` give how much of each truth lies under each prediction."""
    hits, false_alarms = cloud[predicted].sum(), clear[predicted].sum()
    return np.array([hits, false_alarms, cloud.sum() - hits, clear.sum() - false_alarms], np.int64)


def measures(counts: Confusion) -> dict[str, NDArray[np.float64]]:
    """Every measure, NaN where undefined. ``paper_f1`` is the MobU-Net paper's equation 5."""
    tp, fp, fn, tn = np.moveaxis(np.asarray(counts, np.float64), -1, 0)
    with np.errstate(invalid="ignore"):
        accuracy, recall = (tp + tn) / (tp + fp + fn + tn), tp / (tp + fn)
        return {
            "accuracy": accuracy,
            "precision": tp / (tp + fp),
            "recall": recall,
            "specificity": tn / (tn + fp),
            "f1": 2 * tp / (2 * tp + fp + fn),
            "jaccard": tp / (tp + fp + fn),
            "kappa": 2 * (tp * tn - fp * fn) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
            "paper_f1": 2 * accuracy * recall / (accuracy + recall),
        }


def scores(scenes: Confusion) -> Scores:
    """The pooled scores of (scenes, 4) counts. Pixels err together, so scenes are drawn."""
    count = len(scenes)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    resampled, result = measures(draws @ scenes), {}
    for name, value in measures(scenes.sum(axis=0)).items():
        if np.isnan(value):
            result[name] = Score(None)
        elif count == 1:
            result[name] = Score(float(value))
        else:
            tails = (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2
            result[name] = Score(float(value), *np.nanquantile(resampled[name], tails).tolist())
    return result


@dataclass(frozen=True)
class Roc:
    """The share of each class that is flagged as the threshold falls, and the area beneath."""

    false_alarms: list[float]
    hits: list[float]
    auc: float


def roc(ordinary: ArrayLike, strange: ArrayLike) -> Roc:
    """For scores that are higher when stranger. A tie counts half."""
    thresholds = np.append(np.union1d(ordinary, strange), np.inf)[::-1]
    false_alarms, hits = (
        1 - np.searchsorted(np.sort(each), thresholds) / np.size(each)
        for each in (ordinary, strange)
    )
    return Roc(false_alarms.tolist(), hits.tolist(), float(np.trapezoid(hits, false_alarms)))
