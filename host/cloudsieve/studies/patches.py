"""Full-resolution patches of a data set, held on disk so that its size costs no memory."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.files import cache_dir
from cloudsieve.learning.arrival import Window, arrived_parts
from cloudsieve.scenes import Scene
from cloudsieve.scenes.datasets.entries import Entry, Label, Labels, Reading


@dataclass(frozen=True)
class Tiling:
    """Patches are smaller than ``side`` only where their image is."""

    side: int
    overlap: int = 0
    most_no_data: float = 0.99

    def along(self, size: int) -> list[tuple[slice, slice]]:
        """Each patch's pixels, and the part of it that is nearer its middle than another's."""
        side = min(self.side, size)
        starts = [*range(0, size - side, self.side - self.overlap), size - side]
        seams = [0, *((a + side + b) // 2 for a, b in pairwise(starts)), size]
        return [
            (slice(start, start + side), slice(first - start, end - start))
            for start, (first, end) in zip(starts, pairwise(seams), strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Patch:
    """``place`` is within its image. Scoring only ``own`` counts each pixel once."""

    entry: Entry
    about: Scene  # with no pixels
    place: Window
    own: Window
    file: IO[bytes]
    offset: int

    def read(self) -> tuple[Scene, Labels]:
        rows, columns = (part.stop - part.start for part in self.place)
        bands, kind = len(self.about.bands), self.about.pixels.dtype
        size = rows * columns * (bands * kind.itemsize + 1)
        stored = os.pread(self.file.fileno(), size, self.offset)
        pixels = np.frombuffer(stored, kind, bands * rows * columns).reshape(bands, rows, columns)
        labels = np.frombuffer(stored, np.uint8, offset=pixels.nbytes).reshape(rows, columns)
        return replace(self.about, pixels=pixels), labels


@contextmanager
def cut_patches(
    entries: Sequence[Entry], reading: Reading, tiling: Tiling
) -> Iterator[list[Patch]]:
    """Pixels with no data are unlabelled, as are all those of an image with no label."""
    with tempfile.TemporaryFile(dir=cache_dir()) as file:
        patches = []
        for entry, scene, labels in arrived_parts(entries, reading):
            about = replace(scene, pixels=np.empty((len(scene.bands), 0, 0), scene.pixels.dtype))
            for down, across in product(tiling.along(scene.height), tiling.along(scene.width)):
                place, own = (down[0], across[0]), (down[1], across[1])
                pixels = scene.pixels[:, place[0], place[1]]
                absent = scene.missing(pixels)
                if absent.mean() <= tiling.most_no_data:
                    patches.append(Patch(entry, about, place, own, file, file.tell()))
                    file.write(pixels.tobytes())
                    file.write(
                        np.where(absent, np.uint8(Label.UNLABELLED), labels[place]).tobytes()
                    )
        if not patches:
            raise BadInput("these images have too few pixels with data to give a patch")
        file.flush()
        yield patches


def random_view(side: int, rng: np.random.Generator, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
    """The same square of each array's last two axes, flipped and turned; mirrored if too small."""
    shape = arrays[0].shape[-2:]
    top, left = (rng.integers(max(size - side, 0) + 1) for size in shape)
    short = [(0, max(side - size, 0)) for size in shape]
    turns, step, views = int(rng.integers(4)), rng.choice((-1, 1)), []
    for array in arrays:
        square = array[..., top : top + side, left : left + side]
        square = np.pad(square, [(0, 0)] * (array.ndim - 2) + short, "symmetric")
        views.append(np.rot90(square, turns, (-2, -1))[..., ::step])
    return views
