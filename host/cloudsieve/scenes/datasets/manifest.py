"""Manifests: CSV files that list images, their labels and their splits."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from cloudsieve.errors import BadInput
from cloudsieve.scenes.datasets.entries import Entry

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
    for line, row in _rows(path):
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


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, which is the first row with a column named ``image``."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
            for index, (_, cells) in enumerate(rows):
                header = [cell.lower() for cell in cells]
                if "image" in header:
                    return _below(path, header, rows[index + 1 :])
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise BadInput(f"{path} cannot be read as CSV: {error}") from None
    raise BadInput(f"{path} needs a header row with the columns image, label and split")


def _below(
    path: Path, header: list[str], rows: list[tuple[int, list[str]]]
) -> Iterator[tuple[int, dict[str, str]]]:
    if twice := [column for column in _COLUMNS if header.count(column) > 1]:
        raise BadInput(f"{path} has two columns named {twice[0]}")
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise BadInput(f"{path}, line {line}: there are more values than columns")
        if any(cells) and not cells[0].startswith("#"):
            yield line, dict(zip(header, cells + [""] * len(header), strict=False))
