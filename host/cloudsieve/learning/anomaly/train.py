"""`cloudsieve anomaly train`: a detector for a camera's ordinary scenes. It needs no labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from cloudsieve.errors import BadInput
from cloudsieve.extras import require
from cloudsieve.files import check_outputs, writing_file
from cloudsieve.ground.findings import real_score
from cloudsieve.learning.anomaly import defects
from cloudsieve.learning.anomaly.evaluate import Separation, scores_of, separation
from cloudsieve.learning.anomaly.frames import ORDINARY, TAUGHT, Frame, frames_of, varied_views
from cloudsieve.learning.cloud.recipe import Recipe, colour_planes
from cloudsieve.learning.cloud.train import is_model, model_path
from cloudsieve.models import mission_model
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.datasets.catalogue import open_dataset
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve_firmware.compiler.writer import write_detector
from cloudsieve_golden.features import Inputs, Plane
from cloudsieve_golden.model import Declaration, Detector

STEPS, FOLDS = 2000, 4
_DEVIATIONS = 2.33  # One scene in a hundred lies further above the mean.


@dataclass(frozen=True)
class DetectorTraining:
    """``out_of_fold`` scores each sub-scene with an int8 detector that never saw its scene."""

    detector: str
    wavelet: str
    levels: int
    threshold: float
    out_of_fold: Separation


def train_detector(
    data: Path | str,
    out: Path | str,
    *,
    reading: Reading | None = None,
    groups: Collection[str] = (),
    use_bands: tuple[str, ...] = Recipe.bands,
    steps: int = STEPS,
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> DetectorTraining:
    """Train on the ``train`` split, to fly beside the cloud model of ``reading.mission``."""
    require("torch", extra="train")
    from cloudsieve.learning.anomaly.fitting import fit_detector

    out, reading = model_path(out), reading or Reading()
    coding = reading.mission.coding
    Recipe(bands=use_bands, steps=steps, seed=seed)  # Checks the options.
    # Pass 1 and calibration run once for both networks, so the cloud model decides how.
    cloud = mission_model(reading.mission.override(anomaly=False)).declaration
    inputs = Inputs(
        _planes(use_bands, coding.levels, cloud.despeckle), mll_bias=cloud.inputs.mll_bias
    )
    declared = Declaration(
        inputs, coding.wavelet, coding.levels, name=out.stem, despeckle=cloud.despeckle
    )
    entries = open_dataset(data, "train", groups, labelled=False)
    check_outputs(out.parent, {out.name: is_model}, force=force)
    frames = frames_of(
        entries, reading, declared, TAUGHT, varied_views, seed=seed, progress=progress
    )

    def fitted(stage: str, chosen: Sequence[Frame]) -> Detector:
        network = fit_detector(chosen, inputs, steps, seed, partial(progress, stage))
        return Detector(declared, network, threshold=0)

    names = list(dict.fromkeys(frame.scene_id for frame in frames))
    if len(names) < FOLDS:
        raise BadInput(f"a detector needs at least {FOLDS} training scenes, not {len(names)}")
    held_out, highest = [], dict.fromkeys(names, 1)
    for fold in range(FOLDS):
        unseen = set(names[fold::FOLDS])
        others = [frame for frame in frames if frame.scene_id not in unseen]
        detector = fitted(f"fold {fold + 1} of {FOLDS}", others)
        for frame in (frame for frame in frames if frame.scene_id in unseen):
            held_out.append(scores_of(detector, frame))
            highest[frame.scene_id] = max(highest[frame.scene_id], held_out[-1][ORDINARY])
    threshold = threshold_above(list(highest.values()))
    detector = replace(fitted("all scenes", frames), threshold=threshold)
    with writing_file(out, is_model, force=force) as draft:
        draft.write_bytes(write_detector(detector).SerializeToString())
    figures = separation(
        [{x: each[x] for x in (ORDINARY, *defects.DEFECTS)} for each in held_out], threshold
    )
    return DetectorTraining(out.name, coding.wavelet, coding.levels, real_score(threshold), figures)


def _planes(bands: Sequence[str], levels: int, despeckle: bool) -> tuple[Plane, ...]:
    """Brightness and colour, each band's plane that shows stuck pixels, then textures."""
    texture = partial(Plane, "texture", centre=-5.5, scale=0.7)
    # The median takes stuck pixels out of the textures, and puts them in the speckle.
    speckle = partial(Plane, "speckle", floor=2**-12, centre=-8, scale=0.7)
    planes = colour_planes(bands)
    planes += [speckle(band) if despeckle else texture(band, level=1) for band in bands]
    planes += [texture(bands[0], level=level) for level in range(1, levels + 1)]
    planes += [texture(bands[-1], level=level) for level in (1, levels)]
    return tuple(dict.fromkeys(planes))


def threshold_above(scores: Sequence[int]) -> int:
    """A few dozen scenes cannot show a rare score, so the tail is taken from a log-normal fit."""
    logs = np.log(scores)
    return int(min(max(np.exp(logs.mean() + _DEVIATIONS * logs.std()), *scores), 0xFFFF))
