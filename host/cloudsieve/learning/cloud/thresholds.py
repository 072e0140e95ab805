"""A model's thresholds, from its predictions on scenes that it was not trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cloudsieve.learning.cloud.scoring import MOSTLY_CLEAR
from cloudsieve.scenes.datasets.samples import Sample
from cloudsieve_golden.model import Declaration
from cloudsieve_golden.screening.decision import may_drop

# Over all random cameras. It is below the 1% that is promised for each, since some are worse.
BLANKED_CLEAR = 0.007
WRONG_DROPS = 0.005
ACCURACY_FOR_RECALL = 0.003
MIN_CLOUD, MAX_CLOUD = 0.25, 0.75
MIN_SURE = 0.88  # Well above the 0.8 that training allows a frame that may be ice.
SURE_SHARES = tuple(sixteenths / 16 for sixteenths in range(4, 13))
# Midway between the values that an int8 logit can take.
_CANDIDATES = (np.arange(-128, 128) + 0.5) / 16
_PROBABILITIES = 1 / (1 + np.exp(-_CANDIDATES))

Predicted = tuple[Sample, NDArray[np.float32]]  # with its logits


def with_thresholds(
    declared: Declaration,
    frames: Sequence[Predicted],
    parent: Declaration | None = None,
    bright: Sequence[Predicted] = (),
) -> Declaration:
    """No ``bright`` frame, of snow, ice or desert, may be dropped if it is mostly clear.

    A fine-tuned model is never bolder than its ``parent``: a few frames cannot justify it.
    """
    blank = max(blank_threshold(frames), parent.blank_threshold if parent else 0)
    declared = replace(declared, cloud_threshold=cloud_threshold(frames), blank_threshold=blank)
    # At a threshold of 1 nothing is sure, so nothing is dropped and the search ends.
    higher = iter([*_PROBABILITIES[blank < _PROBABILITIES][1::2].round(5).tolist(), 1.0])
    while True:
        usual, strict = sure_share(declared, frames), sure_share(declared, bright, 0)
        if usual and strict:
            inherited = parent.sure_share if parent else 0
            return replace(declared, sure_share=max(usual, strict, inherited))
        declared = replace(declared, blank_threshold=next(higher))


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


def sure_share(
    declared: Declaration, frames: Sequence[Predicted], wrong: float = WRONG_DROPS
) -> float | None:
    """The lowest share that drops at most ``wrong`` of the mostly clear frames, if any does."""
    counts = []
    for frame, logits in frames:
        if frame.cloud_share < MOSTLY_CLEAR:
            valid, probabilities = frame.survey.valid, 1 / (1 + np.exp(-logits))
            cloud, sure = (
                int(valid[probabilities > threshold].sum())
                for threshold in (declared.cloud_threshold, declared.blank_threshold)
            )
            counts.append((frame.capture, int(valid.sum()), cloud, sure))
    for share in SURE_SHARES:
        tried = replace(declared, sure_share=share)
        drops = sum(may_drop(capture, tried, *pixels) for capture, *pixels in counts)
        if drops <= wrong * len(counts):
            return share
    return None


def _above(logits: NDArray[np.float32], weights: NDArray[np.integer]) -> NDArray[np.float64]:
    """For each candidate, the weight of the cells whose logit is above it."""
    passed = np.searchsorted(_CANDIDATES, logits.ravel())
    totals = np.bincount(passed, weights.ravel(), _CANDIDATES.size + 1)
    return np.asarray(totals[::-1].cumsum()[::-1][1:], np.float64)


def _lowest(allowed: NDArray[np.bool_]) -> float:
    return round(float(_PROBABILITIES[allowed][0]), 5)
