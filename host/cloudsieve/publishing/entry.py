"""What the catalogue knows of a published scene. It is kept beside the scene's pictures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

ENTRY = "scene.json"


@dataclass(frozen=True, kw_only=True)
class Entry:
    """``id`` names the scene's folder. ``arrived`` is the share of its pixels that are complete.

    ``source`` is the SHA-256 of the `.rhb`, in which ``source_bytes`` were intact. ``from_mission``
    is what the mission file added to it: a digest of the column tables, a time, or corners.
    """

    version: Literal[1] = 1
    id: str
    name: str
    source: str
    source_bytes: int
    from_mission: dict[str, str]
    width: int
    height: int
    bands: list[str]
    is_preview: bool
    time: str | None
    footprint: dict[str, Any] | None
    bbox: list[float] | None
    cloud_fraction: float | None
    arrived: float
    model_digest: str | None
    notes: list[str]


_FORMAT = TypeAdapter(Entry)


def write_entry(folder: Path, entry: Entry) -> None:
    (folder / ENTRY).write_bytes(_FORMAT.dump_json(entry, indent=1))


def read_entry(folder: Path) -> Entry | None:
    """None if the folder holds no scene of ours. An entry counts only under its own name."""
    try:
        entry = _FORMAT.validate_json((folder / ENTRY).read_bytes())
    except (OSError, ValidationError):
        return None
    return entry if entry.id == folder.name else None
