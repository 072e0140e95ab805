"""Pass 1 of turned, shifted and bordered copies of each scene, kept as small calibrated grids."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.learning.anomaly.defects import with_any_stuck_pixels
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import Scene
from cloudsieve.scenes.datasets.entries import Entry, Labels, Reading
from cloudsieve.scenes.datasets.samples import Sample, sample_of, sub_samples
from cloudsieve_golden import cells
from cloudsieve_golden.features import Inputs, Plane

# Bit 0 flips the rows, bit 1 the columns, and bit 2 transposes.
_TURNS = (0, 7, 1, 6, 2, 5, 3, 4)
# A scene is turned only until it has given so many cells, which bounds the memory.
_CELLS_PER_SCENE = 1 << 17
_BORDERED, _WIDEST_BORDER = (1, 5, 4), 10  # Turns that get a no-data border, of so many cells.
_FINEST_TEXTURE = 2.0**-16

# (channels, rows, columns): each band's reflectance, each texture in reflectance, the share of the
# cell that is cloud, and the share that is labelled.
View = NDArray[np.float16]


@dataclass(frozen=True, eq=False)
class Prepared:
    entry: Entry
    whole: Sample
    parts: list[Sample]
    views: list[View]


def textures(inputs: Inputs) -> list[Plane]:
    return [plane for plane in inputs.planes if plane.kind == "texture"]


def prepare(
    entries: Sequence[Entry],
    reading: Reading,
    inputs: Inputs,
    *,
    turns: int = len(_TURNS),
    stuck_pixels: bool = False,
    progress: Progress = silent,
) -> list[Prepared]:
    """Survey each entry, its sub-scenes and its turned copies. Empty images are left out.

    With ``stuck_pixels`` all have them, each in its own way, except for two of the copies.
    """
    prepared, images = [], Counter(entry.scene_id for entry in entries)
    for done, entry in enumerate(entries):
        progress("survey", done / len(entries))
        scene, labels = entry.read(reading)
        whole = sample_of(scene, labels, reading.mission)
        if not whole.labelled.any():
            continue
        _require_bands(entry, scene, whole, inputs)
        wanted = -(-_CELLS_PER_SCENE // (whole.cloud.size * images[entry.scene_id]))
        others = _turned(scene, labels, _TURNS[1 : min(turns, wanted)], whole.capture.coding.levels)
        if stuck_pixels:
            rng = np.random.default_rng(done)
            others, scene = _mostly_stuck(others, rng), with_any_stuck_pixels(scene, rng)
            whole = sample_of(scene, labels, reading.mission)
        views = [view_of(whole, inputs)]
        views += [view_of(sample_of(*turned, reading.mission), inputs) for turned in others]
        parts = list(sub_samples(scene, labels, reading.mission))
        prepared.append(Prepared(entry, whole, parts, views))
    progress("survey", 1)
    if not prepared:
        raise BadInput("no pixel of these images has both data and a label")
    return prepared


def view_of(sample: Sample, inputs: Inputs) -> View:
    channels = [sample.measure(Plane("reflectance", band)) for band in inputs.bands]
    channels += [
        np.exp2(sample.measure(replace(plane, floor=_FINEST_TEXTURE))) for plane in textures(inputs)
    ]
    shares = (
        sample.cloud / np.maximum(sample.labelled, 1),
        sample.labelled / cells.areas(sample.capture.coding),
    )
    return np.stack([*channels, *shares]).astype(np.float16)


def _require_bands(entry: Entry, scene: Scene, sample: Sample, inputs: Inputs) -> None:
    for name in inputs.bands:
        band = sample.capture.find(name)
        if band is None:
            found = ", ".join(each.role or each.name or "unnamed" for each in scene.bands)
            raise BadInput(
                f"{entry.name} has no {name} band (it has {found}); see --bands and --use-bands"
            )
        if not sample.capture.calibration(band)[1]:
            why = " ".join(scene.notes) if sample.capture.sunlit else "The sun is too low."
            raise BadInput(f"{entry.name} cannot be calibrated. {why}")


def _turned(
    scene: Scene, labels: Labels, turns: Sequence[int], levels: int
) -> Iterator[tuple[Scene, Labels]]:
    rng = np.random.default_rng(zlib.crc32(scene.name.encode(errors="replace")))
    for turn in turns:
        pixels, turned = scene.pixels[:, :, :], labels
        for axis in (-2, -1):
            if turn >> (axis + 2) & 1:
                pixels, turned = np.flip(pixels, axis), np.flip(turned, axis)
        if turn & 4:
            pixels, turned = pixels.swapaxes(-2, -1), turned.T
        # A shift moves the cell boundaries, so each copy has cells that no other has.
        top, left = (rng.integers(min(1 << levels, side)) for side in turned.shape)
        copy = replace(scene, pixels=pixels[:, top:, left:]), turned[top:, left:]
        yield bordered(*copy, _WIDEST_BORDER << levels, rng) if turn in _BORDERED else copy


def _mostly_stuck(
    copies: Iterator[tuple[Scene, Labels]], rng: np.random.Generator
) -> Iterator[tuple[Scene, Labels]]:
    for index, (scene, labels) in enumerate(copies):
        yield with_any_stuck_pixels(scene, rng) if index % 4 else scene, labels


def bordered(
    scene: Scene, labels: Labels, widest: int, rng: np.random.Generator
) -> tuple[Scene, Labels]:
    """Add margins of no data and cut off a corner. Unseen, their flat stand-in passes for cloud."""
    fill, margins = scene.fill or 0, rng.integers(widest, size=(2, 2))
    pixels = np.pad(scene.pixels[:, :, :], ((0, 0), *margins), constant_values=fill)
    rows, columns = (
        np.linspace(0, 1, side, dtype=np.float32)[:: rng.choice((-1, 1))] / rng.uniform(0.2, 0.8)
        for side in pixels.shape[1:]
    )
    pixels[:, rows[:, None] + columns < 1] = fill
    return replace(scene, pixels=pixels, fill=fill), np.pad(labels, margins)
