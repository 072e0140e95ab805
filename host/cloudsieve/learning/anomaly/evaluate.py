"""`cloudsieve anomaly eval`: how well the integer detector tells simulated defects apart."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cloudsieve.learning.anomaly.defects import DEFECTS, REAL_DUST
from cloudsieve.learning.anomaly.frames import (
    ORDINARY,
    Cutter,
    Frame,
    frames_of,
    sub_scenes,
    whole_scenes,
)
from cloudsieve.learning.metrics import Roc, roc
from cloudsieve.learning.tables import table
from cloudsieve.models import mission_detector
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.datasets.catalogue import open_dataset
from cloudsieve.scenes.datasets.entries import Entry, Reading
from cloudsieve.scenes.datasets.finding import find_scenes
from cloudsieve_golden.model import Detector


@dataclass(frozen=True)
class Separation:
    """``flagged`` has, for ordinary frames and for each defect, a count and a total."""

    flagged: dict[str, tuple[int, int]]
    rocs: dict[str, Roc]


@dataclass(frozen=True)
class DetectorScores:
    scenes: Separation
    sub_scenes: Separation

    @property
    def table(self) -> str:
        return separation_table({"Scenes": self.scenes, "Sub-scenes": self.sub_scenes})


def evaluate_detector(
    data: Path | str,
    *,
    reading: Reading | None = None,
    split: str = "test",
    groups: Collection[str] = (),
    dust: Path | str | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> DetectorScores:
    """Score the detector of ``reading.mission``. ``dust`` is a folder of real dust storms."""
    entries = open_dataset(data, split, groups, labelled=False)
    dusty = find_scenes(Path(dust).absolute()) if dust else []
    return score_detector(entries, dusty, reading or Reading(), seed, progress)


def score_detector(
    entries: Sequence[Entry],
    dusty: Sequence[Entry],
    reading: Reading,
    seed: int,
    progress: Progress,
) -> DetectorScores:
    detector = mission_detector(reading.mission)
    declared = detector.declaration

    def separated(cut: Cutter) -> Separation:
        frames = frames_of(entries, reading, declared, DEFECTS, cut, seed=seed, progress=progress)
        scores = [scores_of(detector, frame) for frame in frames]
        if dusty:
            frames = frames_of(dusty, reading, declared, {}, cut, progress=silent)
            scores += [{REAL_DUST: scores_of(detector, frame)[ORDINARY]} for frame in frames]
        return separation(scores, detector.threshold)

    return DetectorScores(separated(whole_scenes), separated(sub_scenes))


def scores_of(detector: Detector, frame: Frame) -> dict[str, int]:
    return {name: detector.score(planes, frame.has_data) for name, planes in frame.planes.items()}


def separation(frames: Sequence[Mapping[str, int]], threshold: int) -> Separation:
    names = dict.fromkeys(name for frame in frames for name in frame)
    scores = {name: np.array([each[name] for each in frames if name in each]) for name in names}
    return Separation(
        {name: (int((each > threshold).sum()), each.size) for name, each in scores.items()},
        {name: roc(scores[ORDINARY], each) for name, each in scores.items() if name != ORDINARY},
    )


def separation_table(columns: Mapping[str, Separation]) -> str:
    header = ["", *(f"{title}: {what}" for title in columns for what in ("AUC", "flagged"))]
    rows = []
    for name in next(iter(columns.values())).flagged:
        rows.append([name.capitalize()])
        for each in columns.values():
            auc = f"{each.rocs[name].auc:.3f}" if name in each.rocs else ""
            rows[-1] += auc, "{} of {}".format(*each.flagged[name])
    return table(header, rows)
