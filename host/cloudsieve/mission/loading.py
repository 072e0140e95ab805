"""Reading a mission file of any version."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import (
    ValidationError,
)

from cloudsieve.errors import BadInput
from cloudsieve.mission.settings import VERSION, Mission
from cloudsieve.mission.tables import ScreeningOptions, complaint


def read_text(path: Path) -> str:
    """A text file that a user saved: a mission, or a table or shapes that it names."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as UTF-8") from None


def load_mission(path: Path | str | None) -> Mission:
    """Read a mission file; None gives the defaults."""
    if path is None:
        return Mission()
    path = Path(path)
    try:
        tables = tomllib.loads(read_text(path))
        mission = Mission.model_validate(_upgraded(tables))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise BadInput(f"{path}: {_describe(error.errors()[0])}") from None
    if not tables:
        raise BadInput(f"{path} sets nothing; `cloudsieve init` writes a mission file")
    mission = mission.with_files_from(path.parent)
    if int(tables.get("version", VERSION)) < VERSION:
        from cloudsieve.old_missions import old_screening  # It loads numba, which is slow.

        written, coding = mission.screening.model_dump(exclude_unset=True), mission.coding
        restated = old_screening(path, written, coding.wavelet, coding.levels)
        return mission.model_copy(update={"screening": ScreeningOptions(**restated)})
    return mission


def _upgraded(tables: dict[str, Any]) -> dict[str, Any]:
    """Version 1 named a second cloud model for stuck pixels, which pass 1 now filters out.

    Version 2 could have the ARM read every packet back, for which the pixels' checksum now serves.
    """
    if tables.get("version", 1) == 1 and isinstance(tables.get("screening"), dict):
        tables["screening"].pop("fallback", None)
    if tables.get("version", 1) in (1, 2) and isinstance(tables.get("payload"), dict):
        tables["payload"].pop("compare_bytes", None)
    return tables


def _describe(fault: Any) -> str:
    place = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in fault["loc"])
    return f"{place[1:]}: {complaint(fault)}" if place else complaint(fault)
