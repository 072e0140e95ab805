"""The parts of a downlinked image that arrived whole, each as a frame of its own.

The rest of a decoded picture is a blur or a preview. It must be neither scored nor taught, and the
network must not see it beside the pixels that are.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.files import cache_dir
from cloudsieve.ground.decode import decode
from cloudsieve.ground.masks import is_decoded_mask
from cloudsieve.ground.picture import is_picture
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import Scene
from cloudsieve.scenes.datasets.entries import Entry, Label, Labels, Reading, opened

MIN_SIDE = 32  # A thinner sliver is all border to the network.
_MISSING_BAND = 2  # Of a decoded mask.

Flags = NDArray[np.bool_]
Window = tuple[slice, slice]
Part = tuple[Entry, Scene, Labels]


def arrived_parts(
    entries: Sequence[Entry],
    reading: Reading,
    stage: str = "",
    progress: Progress = silent,
    left_out: dict[str, float] | None = None,
) -> Iterator[Part]:
    """An image that was never downlinked is one part. One with no label is all unlabelled.

    ``left_out`` gets, by name, the share of each incomplete image that is in no part.
    """
    any_arrived = False
    for done, entry in enumerate(entries):
        progress(stage, done / len(entries))
        with _decoded(entry) as picture:
            scene, labels = picture.read(reading) if entry.label else _unlabelled(picture, reading)
            arrived = _arrived(picture.image, scene)
        if arrived is None or arrived.all():
            any_arrived = True
            yield entry, scene, labels
            continue
        windows = [each for each in rectangles(arrived) if min(labels[each].shape) >= MIN_SIDE]
        if left_out is not None:
            left_out[entry.name] = 1 - sum(labels[each].size for each in windows) / labels.size
        for rows, columns in windows:
            any_arrived = True
            name = f"{entry.name}+{rows.start}+{columns.start}"
            own = labels[rows, columns]
            part = scene.crop(rows.start, columns.start, *own.shape)
            yield replace(entry, name=name, scene=entry.scene_id), part, own
    if entries and not any_arrived:
        raise BadInput(
            f"no area of {MIN_SIDE} x {MIN_SIDE} pixels has arrived whole in these images; "
            "ask for some with `cloudsieve request`"
        )
    progress(stage, 1)


def rectangles(flags: Flags) -> Iterator[Window]:
    """Windows that cover the set pixels once. Each is a run of rows, as wide as that run lasts."""
    changes = np.flatnonzero((flags[:, 1:] != flags[:, :-1]).any(axis=0)) + 1
    begun: dict[tuple[int, int], int] = {}
    for column in (0, *changes.tolist(), flags.shape[1]):
        # Past the last column there are no runs, which ends every window.
        edges = np.diff(flags[:, column : column + 1].ravel(), prepend=False, append=False)
        runs = {(top, bottom) for top, bottom in np.flatnonzero(edges).reshape(-1, 2).tolist()}
        for ended in sorted(begun.keys() - runs):
            yield slice(*ended), slice(begun.pop(ended), column)
        begun = dict.fromkeys(runs, column) | begun


@contextmanager
def _decoded(entry: Entry) -> Iterator[Entry]:
    """A `.rhb` is read through its picture, so that both take the same options."""
    if entry.image.suffix.lower() != ".rhb":
        yield entry
        return
    with TemporaryDirectory(dir=cache_dir()) as folder:
        picture = Path(folder) / f"{entry.image.stem}.tif"
        yield replace(entry, image=decode(entry.image, picture).image)


def _unlabelled(entry: Entry, reading: Reading) -> tuple[Scene, Labels]:
    scene = entry.read_scene(reading)
    return scene, np.broadcast_to(np.uint8(Label.UNLABELLED), (scene.height, scene.width))


def _arrived(image: Path, scene: Scene) -> Flags | None:
    """Which pixels are final; None if `decode` did not write the image."""
    mask, scale = image.with_suffix(".mask.tif"), scene.geometry.scale
    if not (mask.is_file() and is_decoded_mask(mask)):
        if image.is_file() and is_picture(image):
            raise BadInput(
                f"{image} comes from `decode`, and only its mask says which pixels arrived; "
                f"put {mask.name} beside it, or name the .rhb file in its place"
            )
        return None
    with opened(mask) as file:
        if file.shape != (scene.height * scale, scene.width * scale):
            raise BadInput(f"{mask} is not the size of {image.name}; decode the scene again")
        return np.asarray(file.read(_MISSING_BAND)[::scale, ::scale] == 0)
