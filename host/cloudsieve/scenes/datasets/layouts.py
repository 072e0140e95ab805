"""SPARCS, L8 Biome and 38-Cloud, in the folders that their makers' archives unpack to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from cloudsieve.errors import BadInput
from cloudsieve.scenes import Band, Calibration, Scene
from cloudsieve.scenes.datasets.entries import Entry, Label, Labels, Reading, opened
from cloudsieve.scenes.reading.band_names import ROLES
from cloudsieve.scenes.sensor.calibration import SENSORS

TEST_EVERY = 5  # Where the makers give no split, every fifth scene by name is a test scene.
# Shadow, shadow over water, water, snow, land, cloud, flooded land.
_SPARCS_CODES = dict.fromkeys(range(7), Label.CLEAR) | {3: Label.SNOW, 5: Label.CLOUD}
# Fill, shadow, clear, thin cloud, cloud.
_BIOME_CODES = {
    0: Label.UNLABELLED,
    64: Label.CLEAR,
    128: Label.CLEAR,
    192: Label.CLOUD,
    255: Label.CLOUD,
}
_PATCH = re.compile(r"blue_(patch_\d+_(\d+)_by_(\d+)_(.+))")


@dataclass(frozen=True)
class LandsatEntry(Entry):
    """An image cut from a Landsat 8 product, whose ``metadata`` file gives the sun's elevation."""

    metadata: Path | None = None

    def sun_elevation(self, reading: Reading) -> float:
        if reading.sun_elevation is not None:
            return reading.sun_elevation
        text = self.metadata.read_text(errors="replace") if self.metadata else ""
        if found := re.search(r"SUN_ELEVATION\s*=\s*(-?\d+\.?\d*)", text):
            return float(found[1])
        raise BadInput(
            f"the sun's elevation for {self.name} is unknown: put {self.scene_id}_MTL.txt "
            "anywhere in the data set's folder, or give --sun-elevation"
        )


@dataclass(frozen=True)
class SparcsEntry(LandsatEntry):
    def read_scene(self, reading: Reading) -> Scene:
        bands, sun = "blue=2,green=3,red=4,nir=5", self.sun_elevation(reading)
        return super().read_scene(Reading(reading.mission, bands, "landsat8", sun))

    def read_labels(self) -> Labels:
        with self.label_file() as file:
            return self.translated(file.read(1), _SPARCS_CODES)


@dataclass(frozen=True)
class BiomeEntry(Entry):
    def read_labels(self) -> Labels:
        with self.label_file() as file:
            return self.translated(file.read(1), _BIOME_CODES)


@dataclass(frozen=True)
class PatchEntry(LandsatEntry):
    """A patch of 38-Cloud. ``place`` is its row and column, if the label covers the whole scene."""

    place: tuple[int, int] | None = None

    def read_scene(self, reading: Reading) -> Scene:
        planes, folder = [], self.image.parent
        for role in ROLES:
            name = self.image.name.replace("blue", role, 1)
            with opened(folder.with_name(folder.name.replace("blue", role)) / name) as file:
                planes.append(file.read(1))
            if (planes[-1].shape, planes[-1].dtype) != (planes[0].shape, np.uint16):
                raise BadInput(f"{name} is not a 16-bit patch of the same size as its blue band")
        sensor, count = SENSORS["landsat8"], len(ROLES)
        calibration = Calibration(
            (sensor.scale,) * count, (sensor.offset,) * count, "Landsat 8", sensor.needs_sun
        )
        sun = self.sun_elevation(reading)
        return Scene(
            name=self.name,
            pixels=np.stack(planes),
            bands=tuple(Band(role, role, position) for position, role in enumerate(ROLES)),
            depth=16,
            fill=0,
            calibration=calibration,
            declared=calibration.under_sun(sun),
            sun_elevation=sun,
        )

    def read_labels(self) -> Labels:
        with opened(self.image) as patch:
            side = patch.height
        with self.label_file() as file:
            top = left = 0
            if self.place:
                # The makers pad a scene equally on both sides, to a whole number of patches.
                top, left = (
                    index * side - -size % side // 2
                    for index, size in zip(self.place, file.shape, strict=True)
                )
            inside = Window(left, top, side, side).crop(*file.shape)
            cloud = file.read(1, window=inside) > 0
            # Some masks are stored with zero as white, and white is cloud.
            cloud ^= file.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES"
        labels = np.full((side, side), Label.UNLABELLED, np.uint8)
        y, x = max(-top, 0), max(-left, 0)
        labels[y : y + cloud.shape[0], x : x + cloud.shape[1]] = cloud
        return labels


def read_layouts(root: Path) -> list[Entry]:
    """The entries of whichever of the three data sets lie at any depth under ``root``."""
    files = sorted(path for path in root.rglob("*") if not path.name.startswith("."))
    metadata = {
        path.name.upper().removesuffix("_MTL.TXT"): path
        for path in files
        if path.name.upper().endswith("_MTL.TXT")
    }
    return [
        *_with_splits(_sparcs(files, metadata)),
        *_with_splits(_biome(files, root)),
        *_patches(files, metadata),
    ]


def _with_splits(entries: Iterator[Entry]) -> Iterator[Entry]:
    for number, entry in enumerate(entries, 1):
        yield replace(entry, split="train" if number % TEST_EVERY else "test")


def _sparcs(files: list[Path], metadata: dict[str, Path]) -> Iterator[Entry]:
    for image in files:
        if found := re.fullmatch(r"((LC8\w{18})_\d+)_data\.tif", image.name):
            name, scene = found.groups()
            # The authors' archive has the first kind of label, and the USGS's has the second.
            label = image.with_name(f"{name}_labels.tif")
            if not label.exists():
                label = image.with_name(f"{name}_mask.png")
            mtl = metadata.get(name) or metadata.get(scene)
            yield SparcsEntry(name, image, label, group="sparcs", scene=scene, metadata=mtl)


def _biome(files: list[Path], root: Path) -> Iterator[Entry]:
    for label in files:
        if label.name.endswith("_fixedmask.img"):
            # Archives unpack to BC/SCENE. A folder above that is a biome that the user made.
            above = [part for part in label.relative_to(root).parts[:-2] if part != "BC"]
            name = label.name.removesuffix("_fixedmask.img")
            yield BiomeEntry(name, label.parent, label, group=above[-1] if above else "biome")


def _patches(files: list[Path], metadata: dict[str, Path]) -> Iterator[Entry]:
    for image in files:
        split, _, band = image.parent.name.partition("_")
        if split in ("train", "test") and band == "blue" and (found := _PATCH.match(image.stem)):
            name, row, column, scene = found.groups()
            folder, place = image.parent.parent, None
            label = folder / "train_gt" / f"gt_{name}{image.suffix}"
            if split == "test":
                label = folder / "Entire_scene_gts" / f"edited_corrected_gts_{scene}{image.suffix}"
                place = int(row) - 1, int(column) - 1
            yield PatchEntry(
                name, image, label, split, "38-cloud", scene, metadata.get(scene), place
            )
