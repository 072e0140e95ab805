"""Labelled pixels as the ARM meets them: pass 1's survey, and each cell's share of the labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cloudsieve.mission import Mission
from cloudsieve.scenes import Scene, capture_of
from cloudsieve.scenes.datasets.entries import Label, Labels
from cloudsieve_golden import cells
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.features import VALUE_BITS, Inputs, Plane, features, measure
from cloudsieve_golden.screening import stand_in
from cloudsieve_golden.survey import Survey, survey, windows

SUB_SCENE = 300  # The side of the paper's frames, in pixels.
# A cell holds under 1,024 pixels, so one sum can carry the counts of three classes.
_COUNT_BITS = 10
_PACKED = np.array([1, 1 << _COUNT_BITS, 1 << 2 * _COUNT_BITS, 0], np.int64)

Counts = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Sample:
    """Counts are of pixels that have both data and a label. ``clear`` includes ``snow``."""

    capture: Capture
    survey: Survey
    clear: Counts
    cloud: Counts
    snow: Counts

    @property
    def labelled(self) -> Counts:
        return self.clear + self.cloud

    @property
    def cloud_share(self) -> float:
        return float(self.cloud.sum() / max(self.labelled.sum(), 1))

    def features(self, inputs: Inputs) -> NDArray[np.int8]:
        return features(self.capture, self.survey, inputs)

    def measure(self, plane: Plane) -> NDArray[np.float32]:
        """A plane's value as the ARM computes it, before its centre and scale."""
        return np.ldexp(measure(self.capture, self.survey, plane).astype(np.float32), -VALUE_BITS)


def sample_of(scene: Scene, labels: Labels, mission: Mission) -> Sample:
    capture = capture_of(scene, mission)
    coding = capture.coding
    packed = np.empty(cells.shape(coding), np.int32)
    for window in windows(coding):
        weights = _PACKED.take(labels[:, window.columns])
        if coding.fill is not None:
            weights[coding.missing(scene.pixels[:, :, window.columns])] = 0
        packed[:, window.cells] = cells.sums(coding, weights)[:, window.kept]
    ground, cloud, snow = (
        (packed >> _COUNT_BITS * label) % (1 << _COUNT_BITS)
        for label in (Label.CLEAR, Label.CLOUD, Label.SNOW)
    )
    passed = survey(coding, scene.pixels, stand_in(capture))
    return Sample(capture, passed, ground + snow, cloud, snow)


def sub_samples(scene: Scene, labels: Labels, mission: Mission) -> Iterator[Sample]:
    """The labelled squares of `SUB_SCENE` pixels that tile the scene, each as its own frame."""
    for top in range(0, scene.height - SUB_SCENE + 1, SUB_SCENE):
        for left in range(0, scene.width - SUB_SCENE + 1, SUB_SCENE):
            part = labels[top : top + SUB_SCENE, left : left + SUB_SCENE]
            sample = sample_of(scene.crop(top, left, SUB_SCENE, SUB_SCENE), part, mission)
            if sample.labelled.any():
                yield sample
