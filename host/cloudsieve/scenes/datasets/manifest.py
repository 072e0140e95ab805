"""Manifests: CSV files that list images, their labels and their splits."""

from pathlib import Path, PurePosixPath

from cloudsieve.errors import BadInput
from cloudsieve.scenes.datasets.entries import Entry
from cloudsieve.scenes.tables import read_rows

_COLUMNS = ("image", "label", "split", "group", "scene")
_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
    "none": "none",
}


def read_manifest(path: Path) -> list[Entry]:
    """Every row, labelled or not. Paths are relative to the manifest's folder."""
    entries, lines, splits = [], dict[Path, int](), dict[str, str | None]()
    for line, row in read_rows(path, _COLUMNS, required=["image"]):
        try:
            entry = _entry(path.parent, row)
        except ValueError as error:
            raise BadInput(f"{path}, line {line}: {error}") from None
        if (first := lines.setdefault(entry.image.resolve(), line)) != line:
            raise BadInput(f"{path} lists {entry.name} twice, in lines {first} and {line}")
        if splits.setdefault(entry.scene_id, entry.split) != entry.split:
            raise BadInput(f"{path}, line {line}: the scene {entry.scene_id} is in two splits")
        entries.append(entry)
    if not entries:
        raise BadInput(f"{path} lists no images")
    return entries


def _entry(folder: Path, row: dict[str, str]) -> Entry:
    image, label = (row.get(column, "").replace("\\", "/") for column in ("image", "label"))
    if not image or "\0" in image + label:
        raise ValueError("there is no image, or its name cannot be a file's")
    split = row.get("split")
    if split is not None:
        split = _SPLITS.get(split.lower() or ("" if label else "none"))
        if split is None:
            raise ValueError(f"the split is {row['split']!r}; use train, validation, test or none")
    return Entry(
        name=image,
        image=folder / image,
        label=folder / label if label else None,
        split=split,
        group=row.get("group") or PurePosixPath(image).parent.name or folder.resolve().name,
        scene=row.get("scene", ""),
    )
