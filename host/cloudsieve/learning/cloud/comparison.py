"""A fine-tuned model beside the one that it came from, on the same scenes."""

from dataclasses import dataclass

from cloudsieve.learning.cloud.scoring import Summary

COMPARED = ("accuracy", "recall", "specificity")
NOISE = 0.01  # Another seed moves a score about this much.


@dataclass(frozen=True)
class Parent:
    """``worse_in`` names the measures, at full resolution, in which the new model falls short."""

    model: str
    scores: Summary
    worse_in: list[str]


def compared(model: str, parent: Summary, new: Summary) -> Parent:
    def fell(measure: str) -> bool:
        before, after = parent.pixels[measure].value, new.pixels[measure].value
        return before is not None and after is not None and after < before - NOISE

    return Parent(model, parent, list(filter(fell, COMPARED)))
