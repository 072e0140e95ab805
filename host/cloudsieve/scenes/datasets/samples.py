"""Labelled pixels as the ARM meets them: pass 1's survey, and each cell's share of the labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cloudsieve.mission import Mission
from cloudsieve.scenes import Scene, capture_of
from cloudsieve.scenes.datasets.entries import Label, Labels
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.features import VALUE_BITS, Inputs, Plane, features, measure
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.decision import stand_in
from cloudsieve_golden.screening.survey import Survey, survey, windows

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

    def measure(self, plane: Plane, bias_steps: int = 0) -> NDArray[np.float32]:
        """A plane's value as the ARM computes it, before its centre and scale."""
        values = measure(self.capture, self.survey, plane, bias_steps)
        return np.ldexp(values.astype(np.float32), -VALUE_BITS)


def sample_of(scene: Scene, labels: Labels, mission: Mission, despeckle: bool = False) -> Sample:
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
    passed = survey(coding, scene.pixels, stand_in(capture), despeckle, scene.column_tables)
    return Sample(capture, passed, ground + snow, cloud, snow)


def sub_samples(
    scene: Scene, labels: Labels, mission: Mission, despeckle: bool, side: int = SUB_SCENE
) -> Iterator[Sample]:
    """The labelled squares that tile the scene, each as its own frame; a smaller scene is one."""
    height, width = (min(length, side) for length in labels.shape)
    for top in range(0, scene.height - height + 1, height):
        for left in range(0, scene.width - width + 1, width):
            part = labels[top : top + height, left : left + width]
            sample = sample_of(scene.crop(top, left, height, width), part, mission, despeckle)
            if sample.labelled.any():
                yield sample
