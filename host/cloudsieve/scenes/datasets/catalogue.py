"""From a path that a user names to the labelled entries that they mean."""

import hashlib
from collections.abc import Collection, Iterable
from importlib.metadata import version
from pathlib import Path

from cloudsieve.errors import BadInput
from cloudsieve.mission import Mission
from cloudsieve.scenes import files_of
from cloudsieve.scenes.datasets.entries import Entry
from cloudsieve.scenes.datasets.layouts import read_layouts
from cloudsieve.scenes.datasets.manifest import read_manifest


def open_dataset(
    path: Path | str, split: str = "all", groups: Collection[str] = (), *, labelled: bool = True
) -> list[Entry]:
    """The entries of a manifest, of its folder, or of a data set in its makers' layout.

    A manifest with no ``split`` column is used whole. ``groups`` is empty to take them all.
    """
    path = Path(path).absolute()
    entries = [entry for entry in _entries(path) if entry.label or not labelled]
    if not entries:
        raise BadInput(f"{path} has no labelled images")
    known = sorted({entry.group for entry in entries})
    if unknown := [group for group in groups if group not in known]:
        raise BadInput(f"{path} has no group {unknown[0]!r}; it has {', '.join(known)}")
    entries = [entry for entry in entries if not groups or entry.group in groups]
    chosen = [entry for entry in entries if split == "all" or entry.split in (split, None)]
    if not chosen:
        splits = ", ".join(sorted({str(entry.split) for entry in entries}))
        images = "labelled images" if labelled else "images"
        raise BadInput(f"{path} has no {images} in the split {split!r}; it has {splits}")
    for entry in chosen:
        for file in (entry.image, entry.label):
            if file and not file.exists():
                raise BadInput(f"{file} does not exist; it is needed for {entry.name}")
    return chosen


def fingerprint(entries: Iterable[Entry], *settings: object, mission: Mission | None = None) -> str:
    """A name for work on these entries, which changes with a file, a setting or a release.

    The files include sidecars, and those that ``mission`` names for reading a scene.
    """
    digest = hashlib.sha256(repr((version("cloudsieve"), settings)).encode())
    for entry in entries:
        paths = [path for path in (entry.image, entry.label) if path]
        files = [file for path in paths for file in (path, *sorted(path.rglob("*")))]
        files += files_of(entry.image, mission)
        stamps = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]
        digest.update(repr((entry, stamps)).encode())
    return digest.hexdigest()[:16]


def _entries(path: Path) -> list[Entry]:
    if not path.exists():
        raise BadInput(f"{path} does not exist")
    if path.suffix.lower() == ".rhb":
        raise BadInput(f"{path} is one scene; list it and its label in a manifest, and name that")
    manifest = path / "manifest.csv" if path.is_dir() else path
    if manifest.exists():
        return read_manifest(manifest)
    if entries := read_layouts(path):
        return entries
    raise BadInput(f"{path} holds no manifest.csv, and is not SPARCS, L8 Biome or 38-Cloud")
