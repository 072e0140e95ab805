"""The middle of each calibration scene, as the ARM would see it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.progress import Progress
from cloudsieve.scenes.datasets.entries import Entry, Label, Reading
from cloudsieve.scenes.datasets.finding import find_scenes
from cloudsieve.scenes.datasets.samples import Sample, sample_of
from cloudsieve.scenes.reading.products import metadata_file
from cloudsieve_firmware.compiler.quantiser import CALIBRATION_CELLS, SMALLEST_CROP
from cloudsieve_golden.features import Inputs, Plane
from cloudsieve_golden.model import Declaration
from cloudsieve_golden.screening import decision

READING = "Reading the calibration scenes"
LARGEST_CROP = 4096  # pixels


@dataclass(frozen=True)
class Patch:
    sample: Sample
    mll_bias_steps: int

    @property
    def has_data(self) -> NDArray[np.bool_]:
        return self.sample.survey.valid > 0

    @property
    def truth(self) -> NDArray[np.int8]:
        """1 where most of a cell's labels are cloud, 0 where not, and -1 where it has none."""
        is_cloud = self.sample.cloud > self.sample.clear
        return np.where(self.sample.labelled > 0, is_cloud, -1).astype(np.int8)

    def features(self, inputs: Inputs) -> NDArray[np.int8]:
        return self.sample.features(inputs)

    def values(self, planes: Sequence[Plane]) -> NDArray[np.float32]:
        """The planes before they are rounded to eight bits."""
        measured = ((self.sample.measure(each, self.mll_bias_steps), each) for each in planes)
        return np.stack([(value - each.centre) * each.scale for value, each in measured])


def read_patches(
    scenes: Sequence[Path | str], declared: Declaration, reading: Reading, progress: Progress
) -> list[Patch]:
    """A manifest's test rows are left out, so that they stay fit for testing."""
    entries = [entry for path in scenes for entry in _entries(Path(path)) if entry.split != "test"]
    if not entries:
        raise BadInput("Name at least one calibration scene that is not in a test split.")
    cells = max(math.isqrt(CALIBRATION_CELLS // len(entries)), SMALLEST_CROP)
    side, patches = min(cells << declared.levels, LARGEST_CROP), []
    for done, entry in enumerate(entries):
        progress(READING, done / len(entries))
        sample = _sample(entry, reading, side, declared.despeckle)
        if reason := decision.doubt(sample.capture, sample.survey, declared):
            raise BadInput(f"{entry.name} cannot calibrate this model. {reason.explanation}")
        patches.append(Patch(sample, declared.inputs.mll_bias_steps))
    if not any(patch.has_data.any() for patch in patches):
        raise BadInput("The calibration scenes have no data in their middles.")
    progress(READING, 1)
    return patches


def _entries(path: Path) -> list[Entry]:
    if path.suffix.lower() == ".csv" or (path.is_dir() and not metadata_file(path)):
        return find_scenes(path)
    return [Entry(str(path), path, None)]


def _sample(entry: Entry, reading: Reading, side: int, despeckle: bool) -> Sample:
    scene, labels = entry.read(reading) if entry.label else (entry.read_scene(reading), None)
    height, width = min(side, scene.height), min(side, scene.width)
    top, left = (scene.height - height) // 2, (scene.width - width) // 2
    if labels is None:
        labels = np.full((height, width), Label.UNLABELLED, np.uint8)
    else:
        labels = labels[top : top + height, left : left + width]
    return sample_of(scene.crop(top, left, height, width), labels, reading.mission, despeckle)
