"""A model's two thresholds, from its predictions on scenes that it was not trained on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cloudsieve.learning.cloud.scoring import MOSTLY_CLEAR
from cloudsieve.scenes.datasets.samples import Sample

# Below the 1% that is promised, because the next scenes will differ from these.
BLANKED_CLEAR = 0.0075
WRONG_DROPS = 0.01
ACCURACY_FOR_RECALL = 0.002
LEAST_CLOUD, LEAST_SURE = 0.25, 0.75  # The cloud threshold lies between them.
# Midway between the values that an int8 logit can take.
_CANDIDATES = (np.arange(-128, 128) + 0.5) / 16
_PROBABILITIES = 1 / (1 + np.exp(-_CANDIDATES))

Predicted = tuple[Sample, NDArray[np.float32]]  # with its logits


def cloud_threshold(scenes: Sequence[Predicted], frames: Sequence[Predicted]) -> float:
    """The threshold for the mask, and so for the cloud fraction that decides a drop.

    Of those in range that drop at most `WRONG_DROPS` of the mostly clear ``frames`` (or
    else the fewest), it is the lowest that is within `ACCURACY_FOR_RECALL` of the best accuracy.
    """
    allowed = (_PROBABILITIES >= LEAST_CLOUD) & (_PROBABILITIES < LEAST_SURE)
    clear = [(frame, logits) for frame, logits in frames if frame.cloud_share < MOSTLY_CLEAR]
    drops = np.zeros(_CANDIDATES.size)
    for frame, logits in clear:
        valid = frame.survey.valid
        drops += _above(logits, valid) > frame.capture.max_cloud * valid.sum()
    allowed &= drops <= max(WRONG_DROPS * len(clear), drops[allowed].min())
    gained, cells = np.zeros(_CANDIDATES.size), 0
    for sample, logits in scenes:
        labelled = sample.labelled > 0
        gained += _above(logits, np.where(sample.cloud > sample.clear, 1, -1) * labelled)
        cells += int(labelled.sum())
    allowed &= gained >= gained[allowed].max() - ACCURACY_FOR_RECALL * cells
    return _lowest(allowed)


def blank_threshold(scenes: Sequence[Predicted]) -> float:
    """The lowest threshold that blanks at most `BLANKED_CLEAR` of the clear pixels, or else 1."""
    lost = sum(_above(logits, sample.clear) for sample, logits in scenes)
    clear = sum(int(sample.clear.sum()) for sample, _ in scenes)
    allowed = (lost <= BLANKED_CLEAR * clear) & (_PROBABILITIES >= LEAST_SURE)
    # With no clear pixels, nothing shows that any threshold is safe; the last is out of reach.
    return _lowest(allowed) if clear and allowed[:-1].any() else 1.0


def _above(logits: NDArray[np.float32], weights: NDArray[np.integer]) -> NDArray[np.float64]:
    """For each candidate, the weight of the cells whose logit is above it."""
    passed = np.searchsorted(_CANDIDATES, logits.ravel())
    totals = np.bincount(passed, weights.ravel(), _CANDIDATES.size + 1)
    return np.asarray(totals[::-1].cumsum()[::-1][1:], np.float64)


def _lowest(allowed: NDArray[np.bool_]) -> float:
    return round(float(_PROBABILITIES[allowed][0]), 5)
