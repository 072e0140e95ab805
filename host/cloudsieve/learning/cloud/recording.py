"""A model's results on a labelled scene, as each of the fixed cameras would record it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise, product

import numpy as np

from cloudsieve.errors import BadInput
from cloudsieve.learning.cameras import CAMERAS, ground_of
from cloudsieve.learning.cloud.scoring import Summary, Tally, summary, tally
from cloudsieve.mission import Mission
from cloudsieve.scenes import Scene
from cloudsieve.scenes.datasets.entries import Entry, Labels
from cloudsieve.scenes.datasets.samples import SUB_SCENE, sample_of, sub_samples
from cloudsieve_golden.model import Model

_MAX_SIDE = 1024  # A larger scene is recorded in tiles, which bounds the memory.


def require_cameras(names: Collection[str]) -> None:
    if unknown := [name for name in names if name not in CAMERAS]:
        raise BadInput(f"there is no camera {unknown[0]!r}; choose from {', '.join(CAMERAS)}")


def through_cameras(
    entry: Entry,
    scene: Scene,
    labels: Labels,
    names: Collection[str],
    mission: Mission,
    model: Model,
) -> Iterator[tuple[str, Tally]]:
    """A tally for each camera and each tile. Sub-scenes cover the same ground in every camera."""
    declared = model.declaration
    for tile in product(*map(_spans, labels.shape)) if names else ():
        ground = ground_of(scene, labels, declared.inputs.bands, *tile)
        for name in names:
            camera = CAMERAS[name]
            frame = camera.record(ground, np.random.default_rng(entry.seed))
            whole = sample_of(*frame, mission, declared.despeckle)
            side = round(SUB_SCENE / camera.pixel_size)
            frames = sub_samples(*frame, mission, declared.despeckle, side)
            yield name, tally(entry, whole, frames, model)


def by_camera(tallies: Iterable[tuple[str, Tally]]) -> dict[str, Summary]:
    grouped = defaultdict(list)
    for name, each in tallies:
        grouped[name].append(each)
    return {name: summary(members) for name, members in grouped.items()}


def _spans(length: int) -> list[slice]:
    count = -(-length // _MAX_SIDE)
    return [slice(*ends) for ends in pairwise(length * at // count for at in range(count + 1))]
