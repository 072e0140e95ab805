"""One labelled image of a data set, and the classes of its pixels."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.errors import RasterioError

from cloudsieve.errors import BadInput
from cloudsieve.mission import Mission
from cloudsieve.scenes import Scene, read_scene
from cloudsieve.scenes.reading.source import gdal
from cloudsieve_golden.coding.parameters import MAX_ROWS, MAX_SIDE

Labels = NDArray[np.uint8]


class Label(IntEnum):
    """Snow is clear ground that is counted apart. Unlabelled pixels count for nothing."""

    CLEAR = 0
    CLOUD = 1
    SNOW = 2
    UNLABELLED = 3


@dataclass(frozen=True)
class Reading:
    """The options of `read_scene`, for every image of a data set."""

    mission: Mission = field(default_factory=Mission)
    bands: str | None = None
    sensor: str | None = None
    sun_elevation: float | None = None
    model_bands: tuple[str, ...] | None = None

    def scene(self, path: Path | str) -> Scene:
        return read_scene(path, **vars(self))


@dataclass(frozen=True)
class Entry:
    """A row of a manifest. Images cut from one ``scene`` stay together in folds and resamples."""

    name: str
    image: Path
    label: Path | None
    split: str | None = None
    group: str = ""
    scene: str = ""

    @property
    def scene_id(self) -> str:
        return self.scene or self.name

    @property
    def seed(self) -> int:
        """From the name, so that an image's random draws do not depend on the other images."""
        return zlib.crc32(self.name.encode(errors="replace"))

    def read(self, reading: Reading) -> tuple[Scene, Labels]:
        scene, labels = self.read_scene(reading), self.read_labels()
        scale = scene.geometry.scale
        if labels.shape != (scene.height * scale, scene.width * scale):
            raise BadInput(
                f"{self.label} is {labels.shape[1]} x {labels.shape[0]} pixels, "
                f"but its image is {scene.width * scale} x {scene.height * scale}"
            )
        return scene, labels[::scale, ::scale]

    def read_scene(self, reading: Reading) -> Scene:
        return reading.scene(self.image)

    def read_labels(self) -> Labels:
        """0 is clear, 1 cloud and 2 snow; a mask of only 0 and 255 has 255 for cloud."""
        with self.label_file() as file:
            values, no_data = file.read(1), file.nodata
        codes = {int(label): label for label in (Label.CLEAR, Label.CLOUD, Label.SNOW)}
        if no_data is not None and no_data not in codes and np.isfinite(no_data):
            codes[int(no_data)] = Label.UNLABELLED
        if not np.isin(values, (Label.CLOUD, Label.SNOW)).any():
            codes.setdefault(255, Label.CLOUD)
        return self.translated(values, codes)

    @contextmanager
    def label_file(self) -> Iterator[Any]:
        if self.label is None:
            raise BadInput(f"{self.name} has no label")
        with opened(self.label) as file:
            if file.count != 1 or file.width > MAX_SIDE or file.height > MAX_ROWS:
                raise BadInput(
                    f"{self.label} is not a label: one band, at most {MAX_SIDE:,} x {MAX_ROWS:,}"
                )
            yield file

    def translated(self, values: NDArray[Any], codes: Mapping[int, Label]) -> Labels:
        labels = np.full(values.shape, len(Label), np.uint8)
        for code, label in codes.items():
            labels[values == code] = label
        if (strange := labels == len(Label)).any():
            known = ", ".join(f"{code} {label.name.lower()}" for code, label in codes.items())
            raise BadInput(f"{self.label} holds the value {values[strange][0]}; expected {known}")
        return labels


def scene_count(entries: Iterable[Entry]) -> int:
    return len({entry.scene_id for entry in entries})


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise BadInput(f"{path} does not exist")
    try:
        with gdal(), rasterio.open(path) as file:
            yield file
    except RasterioError:
        raise BadInput(f"{path} is not an image that can be read, or is truncated") from None
