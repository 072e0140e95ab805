"""Frames cut from each scene, as they are and with each simulated defect, as the ARM sees them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.learning.anomaly import defects
from cloudsieve.learning.anomaly.defects import Spoiler
from cloudsieve.learning.arrival import arrived_parts
from cloudsieve.learning.cameras import SimulatedCamera, ground_of, random_cuts
from cloudsieve.learning.reflectance import band_keys, gains_of
from cloudsieve.progress import Progress
from cloudsieve.scenes import Calibration, Scene, capture_of
from cloudsieve.scenes.datasets.entries import Entry, Reading
from cloudsieve.scenes.datasets.samples import SUB_SCENE
from cloudsieve.scenes.frame_store import thin
from cloudsieve_golden.coding.parameters import LANES
from cloudsieve_golden.features import features
from cloudsieve_golden.model import Declaration
from cloudsieve_golden.screening.decision import doubt, stand_in
from cloudsieve_golden.screening.survey import survey

ORDINARY = "ordinary"
_MAX_FRAMES = 16  # Of one image, so that a large one does not swamp the rest.
_TAUGHT_FRAMES = 3
_HAZIEST = 0.12
_SHARES, _OPACITIES = (0.02, 0.1), (0.25, 0.85)
VEILS: dict[str, Spoiler] = {
    "simulated dust": defects.with_dust,
    "more dust": partial(defects.with_dust, opacity=_OPACITIES),
}
TAUGHT: dict[str, Spoiler] = (
    defects.DEFECTS
    | VEILS
    | {
        "dead bands": partial(defects.in_some_bands, defects.with_dead_pixels, _SHARES),
        "hot bands": partial(defects.in_some_bands, defects.with_hot_pixels, _SHARES),
    }
)

Cutter = Callable[[Scene, np.random.Generator], Iterator[Scene]]


class Unscreened(BadInput):
    """The ARM would score none of the images."""


@dataclass(frozen=True, eq=False)
class Frame:
    """``planes`` has the detector's input under `ORDINARY` and under each defect's name."""

    scene_id: str
    has_data: NDArray[np.bool_]
    planes: dict[str, NDArray[np.int8]]


def frames_of(
    entries: Sequence[Entry],
    reading: Reading,
    declared: Declaration,
    spoilers: Mapping[str, Spoiler],
    cut: Cutter,
    *,
    seed: int = 0,
    progress: Progress,
) -> list[Frame]:
    """Frames that the ARM would not screen are left out."""
    frames, why = [], "no pixel has data"
    stage = f"Simulating defects in {cut.__name__.replace('_', ' ')}"
    unlabelled = [replace(entry, label=None) for entry in entries]
    reading = replace(reading, model_bands=declared.inputs.bands)
    for entry, scene, _ in arrived_parts(unlabelled, reading, stage, progress):
        rng = np.random.default_rng([seed, entry.seed])
        for part in cut(scene, rng):
            capture = capture_of(part, reading.mission)
            fill, despeckle = stand_in(capture), declared.despeckle
            plain = survey(capture.coding, part.pixels, fill, despeckle)
            if reason := doubt(capture, plain, declared):
                why = f"{entry.name}: {reason.explanation}"
            elif plain.valid.any():
                planes = {ORDINARY: features(capture, plain, declared.inputs)}
                for name, spoil in spoilers.items():
                    spoiled = survey(capture.coding, spoil(part, rng).pixels, fill, despeckle)
                    planes[name] = features(capture, spoiled, declared.inputs)
                frames.append(Frame(entry.scene_id, plain.valid > 0, planes))
    if not frames:
        raise Unscreened(f"none of these images can be screened; {why}")
    return frames


def whole_scenes(scene: Scene, _: np.random.Generator) -> Iterator[Scene]:
    yield scene


def sub_scenes(scene: Scene, rng: np.random.Generator) -> Iterator[Scene]:
    tops, lefts = (
        range(0, max(side - SUB_SCENE, 0) + 1, SUB_SCENE) for side in (scene.height, scene.width)
    )
    for index in rng.permutation(len(tops) * len(lefts))[:_MAX_FRAMES]:
        row, column = divmod(index, len(lefts))
        yield scene.crop(tops[row], lefts[column], SUB_SCENE, SUB_SCENE)


def varied_views(scene: Scene, rng: np.random.Generator) -> Iterator[Scene]:
    """Sub-scenes, and what other cameras would make of them, which must not seem strange."""
    parts = list(islice(sub_scenes(scene, rng), _TAUGHT_FRAMES))
    yield from parts
    # Coarser pixels differ more from their neighbours, a little as dead ones do.
    parts.append(next(sub_scenes(replace(scene, pixels=thin(scene.pixels, 2)), rng)))
    yield parts[-1]
    if scene.calibration:
        yield _without_haze(parts[rng.integers(len(parts))], rng)
        yield _through_a_sound_camera(parts[0], rng)


def _through_a_sound_camera(scene: Scene, rng: np.random.Generator) -> Scene:
    """Soft optics, some noise, 8 or 12 bits, and an area of no data."""
    camera = SimulatedCamera(
        blur=rng.uniform(0, 1.2),
        snr=rng.uniform(30, 200),
        depth=int(rng.choice((8, 12))),
        cuts=random_cuts(rng)[:1],
    )
    labels = np.zeros((scene.height, scene.width), np.uint8)
    return camera.record(ground_of(scene, labels, band_keys(scene)[:LANES]), rng)[0]


def _without_haze(scene: Scene, rng: np.random.Generator) -> Scene:
    """Like a surface-reflectance product: most of each band's darkest value is taken away."""
    scales, offsets = (each.ravel() for each in gains_of(scene))
    darkest = np.quantile(scene.pixels[:, :, :], 0.02, axis=(1, 2)) * scales + offsets
    offsets = offsets - rng.uniform(0.5, 0.95) * darkest.clip(0, _HAZIEST)
    return replace(
        scene, calibration=Calibration(tuple(scales.tolist()), tuple(offsets.tolist()), "")
    )
