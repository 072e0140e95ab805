"""The scenes that a folder or a manifest names, each with a folder name of its own."""

import glob
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from cloudsieve.errors import BadInput
from cloudsieve.files import BATCH_RESULTS
from cloudsieve.scenes.datasets.entries import Entry
from cloudsieve.scenes.datasets.manifest import read_manifest
from cloudsieve.scenes.reading.products import metadata_file
from cloudsieve.scenes.reading.rasters import (
    ARCHIVE_SUFFIXES,
    CAMERA_RAW_SUFFIXES,
    IMAGE_SUFFIXES,
    open_file,
)
from cloudsieve.scenes.reading.raw import RAW_SUFFIXES
from cloudsieve.scenes.reading.source import gdal

_LABEL = ".label.png"
PLOT_SUFFIX = ".plot.png"
# GDAL opens some of these as images, but they belong to another file.
_NOT_SCENES = (_LABEL, PLOT_SUFFIX, ".mask.tif", ".ovr", ".msk", ".aux", ".rrd", ".hdr", ".xml")
# Folders that archivers, operating systems and file servers add unasked.
_LITTER = ("__macosx", "$recycle.bin", "system volume information", "lost+found", "@eadir")


def find_scenes(path: Path, out: Path | None = None) -> list[Entry]:
    """A manifest's rows; or a folder's images, raw frames and sub-folders, with any labels."""
    if not path.exists():
        raise BadInput(f"{path} does not exist")
    if out and path.resolve() == out.resolve():
        raise BadInput("--out must differ from the folder of scenes")
    if (manifest := path / "manifest.csv" if path.is_dir() else path).exists():
        if manifest.suffix.lower() != ".csv" and _is_scene(manifest, None):
            raise BadInput(f"{path} is one scene; use `cloudsieve run`, or name its folder")
        entries = read_manifest(manifest)
    elif metadata_file(path):
        raise BadInput(f"{path} is one product; use `cloudsieve run`, or name the folder above")
    else:
        entries = [
            Entry(item.name, item, label if (label := item.with_suffix(_LABEL)).exists() else None)
            for item in sorted(path.iterdir())
            if _is_scene(item, out)
        ]
    if not entries:
        raise BadInput(f"{path} holds no scenes")
    return _named_apart(entries)


def scenes_in(path: Path) -> list[Path]:
    """The scenes of a folder, or else the path itself."""
    is_folder = path.is_dir() and not metadata_file(path)
    return [entry.image for entry in find_scenes(path)] if is_folder else [path]


def _is_scene(item: Path, out: Path | None) -> bool:
    if item.name.startswith(".") or item.name.lower().endswith(_NOT_SCENES):
        return False
    if item.name.lower() in _LITTER:
        return False
    if item.is_dir():
        ours = (out and out.resolve().is_relative_to(item.resolve())) or (
            item / BATCH_RESULTS
        ).exists()
        return not (ours or (item / "plan.json").exists())
    if item.suffix.lower() in ARCHIVE_SUFFIXES:
        # Unless it was unpacked beside itself, it is listed, and fails with the advice to do so.
        unpacked = item.parent.glob(glob.escape(item.name.partition(".")[0]) + "*")
        return not any(path.is_dir() for path in unpacked)
    if item.suffix.lower() in IMAGE_SUFFIXES + RAW_SUFFIXES + CAMERA_RAW_SUFFIXES:
        return True
    with suppress(BadInput), gdal():
        return item.is_file() and bool(open_file(item).layers)
    return False


def _named_apart(entries: list[Entry]) -> list[Entry]:
    """Name each by its stem; where two share one, by its whole name and its place in the list."""
    paths = [PurePosixPath(entry.name) for entry in entries]
    uses = Counter(path.stem.lower() for path in paths)
    return [
        replace(
            entry,
            name=path.stem
            if uses[path.stem.lower()] == 1 and path.stem.strip(".")
            else f"{path.name}~{at}",
        )
        for at, (entry, path) in enumerate(zip(entries, paths, strict=True), 1)
    ]
