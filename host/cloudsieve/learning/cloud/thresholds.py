"""A model's thresholds, from its predictions on scenes that it was not trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cloudsieve.scenes.datasets.samples import Sample
from cloudsieve_golden.model import Declaration

BLANKED_CLEAR = 0.007  # Over all random cameras; some lose more.
ACCURACY_FOR_RECALL = 0.003
MIN_CLOUD, MAX_CLOUD = 0.25, 0.75
MIN_SURE = 0.88  # Well above the 0.8 that training allows a frame that may be ice.
# Midway between the values that an int8 logit can take.
_CANDIDATES = (np.arange(-128, 128) + 0.5) / 16
_PROBABILITIES = 1 / (1 + np.exp(-_CANDIDATES))

Predicted = tuple[Sample, NDArray[np.float32]]  # with its logits


def with_thresholds(
    declared: Declaration, frames: Sequence[Predicted], parent: Declaration | None = None
) -> Declaration:
    """A few frames cannot justify moving the ``parent``'s cloud threshold, nor bolder blanking.

    On mostly clear frames the most accurate threshold is a high one, which misses much cloud.
    """
    cloud = parent.cloud_threshold if parent else cloud_threshold(frames)
    blank = max(blank_threshold(frames), parent.blank_threshold if parent else 0)
    return replace(declared, cloud_threshold=cloud, blank_threshold=blank)


def cloud_threshold(frames: Sequence[Predicted]) -> float:
    """The lowest in range that is within `ACCURACY_FOR_RECALL` of the best accuracy."""
    allowed = (_PROBABILITIES >= MIN_CLOUD) & (_PROBABILITIES < MAX_CLOUD)
    gained = np.sum([_above(logits, frame.cloud - frame.clear) for frame, logits in frames], axis=0)
    pixels = sum(int(frame.labelled.sum()) for frame, _ in frames)
    return _lowest(allowed & (gained >= gained[allowed].max() - ACCURACY_FOR_RECALL * pixels))


def blank_threshold(frames: Sequence[Predicted]) -> float:
    """The lowest threshold that blanks at most `BLANKED_CLEAR` of the clear pixels, or else 1."""
    lost = sum(_above(logits, frame.clear) for frame, logits in frames)
    clear = sum(int(frame.clear.sum()) for frame, _ in frames)
    allowed = (lost <= BLANKED_CLEAR * clear) & (_PROBABILITIES >= MIN_SURE)
    # With no clear pixels, nothing shows that any threshold is safe; the last is out of reach.
    return _lowest(allowed) if clear and allowed[:-1].any() else 1.0


def _above(logits: NDArray[np.float32], weights: NDArray[np.integer]) -> NDArray[np.float64]:
    """For each candidate, the weight of the cells whose logit is above it."""
    passed = np.searchsorted(_CANDIDATES, logits.ravel())
    totals = np.bincount(passed, weights.ravel(), _CANDIDATES.size + 1)
    return np.asarray(totals[::-1].cumsum()[::-1][1:], np.float64)


def _lowest(allowed: NDArray[np.bool_]) -> float:
    return round(float(_PROBABILITIES[allowed][0]), 5)
