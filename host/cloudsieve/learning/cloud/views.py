"""Pass 1 of each training scene through random cameras, kept as small calibrated grids."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.learning.arrival import Window, arrived_parts
from cloudsieve.learning.cameras import (
    MIN_FULL_SCALE,
    Ground,
    SimulatedCamera,
    ground_of,
    random_camera,
    random_cuts,
)
from cloudsieve.learning.cloud.doubt import DOUBT, doubtful_ground, is_doubtful
from cloudsieve.learning.cloud.ice import VISIBLE, under_snow
from cloudsieve.learning.cloud.scoring import MOSTLY_CLEAR, OVERCAST, is_bright
from cloudsieve.learning.reflectance import band_keys
from cloudsieve.mission import Mission
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import Scene, generate_scene
from cloudsieve.scenes.datasets.entries import Entry, Label, Labels, Reading
from cloudsieve.scenes.datasets.samples import Sample, sample_of, sub_samples
from cloudsieve.scenes.reading.band_names import ROLES
from cloudsieve_golden.features import Inputs, Plane
from cloudsieve_golden.model import Declaration
from cloudsieve_golden.screening import cells

CROP = 32  # The side of a view, in cells.
TRIAL_VIEWS = 8  # Of each image; the thresholds are set on these.
# Data sets have few such images, and a drop is decided between them.
_BRIGHT_WEIGHT, _OVERCAST_WEIGHT = 3, 4
_ICE_PER_VIEW, _DOUBTFUL_PER_VIEW = 0.6, 0.12
_OVERCAST_TRIES = 6
_SATURATED_SHARE, _CUT_SHARE = 0.2, 0.2  # Of the extra views.
_COARSE_SHARE, _COARSE_PIXELS = 0.3, (1.8, 3.5)  # Of the cloudy ones.
_MIN_CUMULUS_SIDE = 128
_FINEST_TEXTURE = 2.0**-16

# (channels, rows, columns): each band's reflectance; each band's texture in reflectance, for one
# level after another; then the shares of the cell that are cloud, labelled, and without data.
View = NDArray[np.float16]
CLOUD, LABELLED, NO_DATA = -3, -2, -1


@dataclass(frozen=True, eq=False)
class Prepared:
    """An image, or a part that arrived. ``weight`` says how often training draws it."""

    entry: Entry
    whole: Sample
    frames: list[Sample]
    weight: float
    bright: bool  # See `is_bright`.
    views: list[View]
    # "ice": its cloudless parts under generated snow; "overcast": its cloudiest parts alone;
    # "cumulus": a generated scene, with an exact mask; "doubtful": see `doubtful_ground`.
    extras: dict[str, list[View]]
    trials: list[Sample]  # The first views, in the form that the ARM screens.


def prepare(
    entries: Sequence[Entry],
    reading: Reading,
    declared: Declaration,
    views: int,
    progress: Progress = silent,
    left_out: dict[str, float] | None = None,
) -> list[Prepared]:
    """Survey each of the `arrived_parts` that has labels, and make about ``views`` views in all.

    The result suits any model with the bands, the median and the bias of ``declared``.
    """
    reading, mission = replace(reading, model_bands=declared.inputs.bands), reading.mission
    surveyed, images = [], Counter[str]()
    for entry, scene, labels in arrived_parts(entries, reading, "survey", progress, left_out):
        images[entry.scene_id] += 1
        whole = sample_of(scene, labels, mission, declared.despeckle)
        if whole.labelled.any():
            _require_bands(entry, scene, whole, declared.inputs)
            frames = list(sub_samples(scene, labels, mission, declared.despeckle))
            surveyed.append((entry, whole, frames))
    if not surveyed:
        raise BadInput("no pixel of these images has both data and a label")
    prepared = {}
    for entry, whole, frames in surveyed:
        # A large image, or one of many from the same place, adds less variety than its area.
        weight = (whole.labelled.sum() / images[entry.scene_id]) ** 0.25
        weight *= _BRIGHT_WEIGHT if (bright := is_bright(whole)) else 1
        weight *= _OVERCAST_WEIGHT if whole.cloud_share > OVERCAST else 1
        prepared[entry] = Prepared(entry, whole, frames, weight, bright, [], defaultdict(list), [])
    total = sum(image.weight for image in prepared.values())
    parts = arrived_parts(entries, reading, "simulate cameras", progress) if views else ()
    for entry, scene, labels in parts:
        if image := prepared.get(entry):
            count = math.ceil(views * image.weight / total)
            _add_views(image, scene, labels, mission, declared, count)
    return list(prepared.values())


def view_of(sample: Sample, inputs: Inputs) -> View:
    coding, bias = sample.capture.coding, inputs.mll_bias_steps
    channels = [sample.measure(Plane("reflectance", band), bias) for band in inputs.bands]
    channels += [
        np.exp2(sample.measure(Plane("texture", band, level=level, floor=_FINEST_TEXTURE)))
        for level in range(1, coding.levels + 1)
        for band in inputs.bands
    ]
    shares = (
        sample.cloud / np.maximum(sample.labelled, 1),
        sample.labelled / cells.areas(coding),
        1 - sample.survey.valid / cells.areas(coding),
    )
    return np.stack([*channels, *shares]).astype(np.float16)


def _require_bands(entry: Entry, scene: Scene, sample: Sample, inputs: Inputs) -> None:
    for name in inputs.bands:
        band = sample.capture.find(name)
        if band is None:
            found = ", ".join(key or "unnamed" for key in band_keys(scene))
            raise BadInput(
                f"{entry.name} has no {name} band (it has {found}); see --bands and --use-bands"
            )
        if not sample.capture.calibration(band)[1]:
            why = " ".join(scene.notes) if sample.capture.sunlit else "The sun is too low."
            raise BadInput(f"{entry.name} cannot be calibrated. {why}")


def _add_views(
    image: Prepared,
    scene: Scene,
    labels: Labels,
    mission: Mission,
    declared: Declaration,
    count: int,
) -> None:
    seed, bands = image.entry.seed, declared.inputs.bands
    rng = np.random.default_rng(seed)
    extra_view = partial(_extra_view, mission, declared, rng)

    def random_window(side: float) -> Window:
        rows, columns = (_random_span(length, round(side), rng) for length in labels.shape)
        return rows, columns

    def turned(window: Window) -> Ground:
        return _turned(ground_of(scene, labels, bands, *window), rng)

    def cloud_share(window: Window) -> float:
        return float(np.mean(labels[window] == Label.CLOUD))

    visible, extras = set(bands) <= VISIBLE, image.extras
    for _ in range(count):
        camera = random_camera(rng)
        side = (CROP << declared.levels) * camera.pixel_size
        ground = turned(random_window(side))
        sample = sample_of(*camera.record(ground, rng), mission, declared.despeckle)
        image.views.append(view_of(sample, declared.inputs))
        if len(image.trials) < TRIAL_VIEWS:
            image.trials.append(sample)
        # Ice keeps the pixel size that its ground was cut for, so that fine cameras see it too.
        other = replace(random_camera(rng), pixel_size=camera.pixel_size, bayer=camera.bayer)
        if rng.random() < _ICE_PER_VIEW and (ice := under_snow(ground, rng)):
            extras["ice"].append(extra_view(other, ice))
        side *= rng.uniform(0.25, 0.5)
        cloudiest = max((random_window(side) for _ in range(_OVERCAST_TRIES)), key=cloud_share)
        if cloud_share(cloudiest) > OVERCAST:
            extras["overcast"].append(extra_view(random_camera(rng), turned(cloudiest)))
        if visible and rng.random() < _DOUBTFUL_PER_VIEW:
            extras["doubtful"].append(extra_view(other, doubtful_ground(turned(cloudiest), rng)))
    if set(bands) <= set(ROLES):
        extras["cumulus"] = _cumulus_views(mission, declared, seed, -(-count // 10))
    if visible:
        _cast_doubt(image)


def _cast_doubt(image: Prepared) -> None:
    for view in chain(image.views, *image.extras.values()):
        if is_doubtful(*view[[0, CLOUD]][:, view[NO_DATA] == 0].astype(np.float32)):
            view[CLOUD] = DOUBT
    for view in image.extras["doubtful"]:
        view[CLOUD] = DOUBT


def _cumulus_views(mission: Mission, declared: Declaration, seed: int, count: int) -> list[View]:
    rng, side = np.random.default_rng(seed), max(CROP << declared.levels >> 1, _MIN_CUMULUS_SIDE)
    scene, cloud = generate_scene(side, side, seed=seed, cloud=min(rng.uniform(0.4, 1.2), 1))
    ground = ground_of(scene, cloud.astype(np.uint8), declared.inputs.bands)
    return [_extra_view(mission, declared, rng, random_camera(rng), ground) for _ in range(count)]


def _extra_view(
    mission: Mission,
    declared: Declaration,
    rng: np.random.Generator,
    camera: SimulatedCamera,
    ground: Ground,
) -> View:
    """Ice and overcast are what a camera most often saturates on, and least like no data."""
    # In large pixels cloud is as rough as snow, and few scenes are wide enough to show it.
    if np.mean(ground.labels == Label.CLOUD) > MOSTLY_CLEAR and rng.random() < _COARSE_SHARE:
        camera = replace(camera, pixel_size=rng.uniform(*_COARSE_PIXELS), bayer=False)
    if rng.random() < _SATURATED_SHARE:
        level = float(ground.reflectance[0].mean()) * rng.uniform(0.7, 1.1)
        camera = replace(camera, full_scale=max(level, MIN_FULL_SCALE))
    if rng.random() < _CUT_SHARE:
        camera = replace(camera, cuts=random_cuts(rng))
    # The ground's size may have been chosen for another camera, and a view may not exceed a crop.
    smallest = max(ground.labels.shape) / (CROP << declared.levels)
    camera = replace(camera, pixel_size=max(camera.pixel_size, smallest))
    sample = sample_of(*camera.record(ground, rng), mission, declared.despeckle)
    return view_of(sample, declared.inputs)


def _random_span(length: int, side: int, rng: np.random.Generator) -> slice:
    """It is cut a little short at the start, so that each view's cells lie on other pixels."""
    side = min(side, length)
    # Starting beyond the edge, then clipping, shows the border about as often as the rest.
    start = int(np.clip(rng.integers(-side // 4, length - side * 3 // 4 + 1), 0, length - side))
    return slice(start + int(rng.integers(side // CROP + 1)), start + side)


def _turned(ground: Ground, rng: np.random.Generator) -> Ground:
    turns, step = int(rng.integers(4)), int(rng.choice((-1, 1)))

    def turn(array: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(np.rot90(array, turns, (-2, -1))[..., ::step])

    return Ground(ground.bands, turn(ground.reflectance), turn(ground.labels), turn(ground.missing))
