"""What a model's decisions got right and what they destroyed, by scene and by group."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cloudsieve.learning.metrics import Confusion, Scores, confusion, scores
from cloudsieve.scenes.datasets.entries import Entry
from cloudsieve.scenes.datasets.samples import Counts, Sample
from cloudsieve_golden.features import Plane
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.model import Model
from cloudsieve_golden.screening.decision import Screening, screen

MOSTLY_CLEAR, OVERCAST = 0.5, 0.9  # Cloud shares of the frames that must be kept, and dropped.
BRIGHT = 0.25  # Desert, salt and unlabelled ice: cloudless cells above this in the red.
BLANKED_KINDS = ("clear", "cloud", "snow", "bright_ground")
_BRIGHT_SHARE = 0.15  # Of snow and bright ground together, in a bright frame.
DROPPED_KINDS = ("mostly_clear", "overcast", "bright")  # The last are among the first.


@dataclass(frozen=True)
class Share:
    count: int
    of: int

    @property
    def fraction(self) -> float | None:
        return self.count / self.of if self.of else None


@dataclass(frozen=True)
class Summary:
    """``blanked`` counts pixels under sure cloud, and ``dropped`` counts 300x300 sub-scenes.

    ``lost`` counts the clear pixels that are blanked, or dropped with a mostly clear frame.
    """

    scenes: int
    cells: Scores
    pixels: Scores
    blanked: dict[str, Share]
    dropped: dict[str, Share]
    lost: Share
    not_screened: dict[str, str]


@dataclass(frozen=True)
class Report:
    overall: Summary
    groups: dict[str, Summary]
    scenes: dict[str, Summary]


@dataclass(frozen=True, eq=False)
class Tally:
    """One image's counts. ``blanked`` and ``dropped`` hold a count and a total for each kind."""

    entry: Entry
    screening: Screening
    cells: Confusion
    pixels: Confusion
    blanked: NDArray[np.int64]
    dropped: NDArray[np.int64]
    lost: int


def cell_confusion(sample: Sample, predicted: NDArray[np.bool_]) -> Confusion:
    """On the mLL grid, a cell is cloud if most of its labelled pixels are."""
    cloud = sample.cloud > sample.clear
    return confusion(predicted, cloud, ~cloud & (sample.labelled > 0))


def is_cloud(classes: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.isin(classes, (CellClass.CLOUD, CellClass.SURE_CLOUD))


def pixels_by_kind(sample: Sample) -> dict[str, Counts]:
    """For each of `BLANKED_KINDS`, its pixels in each cell."""
    bright, red = np.zeros_like(sample.clear), sample.capture.find("red")
    if red is not None and sample.capture.calibration(red)[1]:
        lit = sample.measure(Plane("reflectance", "red")) > BRIGHT
        bright = (sample.clear - sample.snow) * (lit & (sample.cloud == 0))
    return dict(zip(BLANKED_KINDS, (sample.clear, sample.cloud, sample.snow, bright), strict=True))


def is_bright(sample: Sample) -> bool:
    """Whether much of it is snow, ice, salt or desert, which are easily taken for cloud."""
    kinds = pixels_by_kind(sample)
    bright = kinds["snow"].sum() + kinds["bright_ground"].sum()
    return bool(bright > _BRIGHT_SHARE * sample.labelled.sum())


def tally(entry: Entry, whole: Sample, frames: Iterable[Sample], model: Model) -> Tally:
    """Screen an image and its sub-scenes as the ARM would."""
    screening = screen(whole.capture, whole.survey, model)
    predicted, sure = is_cloud(screening.classes), screening.classes == CellClass.SURE_CLOUD
    dropped, lost = np.zeros((len(DROPPED_KINDS), 2), np.int64), whole.clear[sure].sum()
    for frame in frames:
        clear, overcast = frame.cloud_share < MOSTLY_CLEAR, frame.cloud_share > OVERCAST
        if clear or overcast:
            verdict = screen(frame.capture, frame.survey, model)
            dropped[[clear, overcast, clear and is_bright(frame)]] += (not verdict.keep, 1)
            if clear and not verdict.keep:  # What lies under sure cloud is already counted.
                lost += frame.clear[verdict.classes != CellClass.SURE_CLOUD].sum()
    if whole.cloud_share < MOSTLY_CLEAR and not screening.keep:
        lost = whole.clear.sum()
    return Tally(
        entry,
        screening,
        cell_confusion(whole, predicted),
        confusion(predicted, whole.cloud, whole.clear),
        np.array([(kind[sure].sum(), kind.sum()) for kind in pixels_by_kind(whole).values()]),
        dropped,
        int(min(lost, whole.clear.sum())),
    )


def report(tallies: Sequence[Tally]) -> Report:
    groups = _grouped(tallies, lambda entry: entry.group)
    scenes = _grouped(tallies, lambda entry: entry.scene_id)
    return Report(
        summary(tallies),
        {name: summary(members) for name, members in groups.items()},
        {name: summary(members) for name, members in scenes.items()},
    )


def _grouped(tallies: Sequence[Tally], key: Callable[[Entry], str]) -> dict[str, list[Tally]]:
    groups = defaultdict(list)
    for each in tallies:
        groups[key(each.entry)].append(each)
    return dict(sorted(groups.items()))


def summary(tallies: Sequence[Tally]) -> Summary:
    scenes = _grouped(tallies, lambda entry: entry.scene_id).values()

    def shares(kinds: Sequence[str], counts: list[NDArray[np.int64]]) -> dict[str, Share]:
        rows = np.sum(counts, axis=0).tolist()
        return {kind: Share(*row) for kind, row in zip(kinds, rows, strict=True)}

    blanked = shares(BLANKED_KINDS, [each.blanked for each in tallies])
    return Summary(
        len(scenes),
        scores(np.array([sum(each.cells for each in scene) for scene in scenes])),
        scores(np.array([sum(each.pixels for each in scene) for scene in scenes])),
        blanked,
        shares(DROPPED_KINDS, [each.dropped for each in tallies]),
        Share(sum(each.lost for each in tallies), blanked["clear"].of),
        {
            each.entry.name: each.screening.reason.explanation
            for each in tallies
            if each.screening.reason
        },
    )
