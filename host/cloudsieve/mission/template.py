"""The commented mission file that `init` writes."""

import json
import re
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from cloudsieve.errors import BadInput
from cloudsieve.files import replacing

# The keys that `init --camera` sets, as a start for the user's own.
CAMERAS: dict[str, dict[str, Any]] = {
    "pushbroom": {
        "bands": ["blue", "green", "red", "re1", "re2", "re3", "nir"],
        "depth": 12,
        "width": 4096,
        "interleave": "line",
        "band_offsets": [0] * 7,
    },
    "bayer": {"bayer": "rggb", "depth": 10, "width": 2592, "height": 1944, "packing": "mipi"},
}


def write_mission_template(path: Path | str, camera: str | None = None) -> None:
    """Write a commented mission file, for a "pushbroom" or "bayer" camera; never overwrites."""
    path, keys = Path(path), CAMERAS[camera_named(camera)] if camera else {}
    if path.exists():
        raise BadInput(f"{path} already exists; name another file or remove it")
    with replacing(path) as draft:
        draft.write_text(mission_text(keys), encoding="utf-8")


def camera_named(name: str) -> str:
    if (known := name.strip().lower()) not in CAMERAS:
        raise BadInput(f"--camera is {' or '.join(CAMERAS)}, not {name}")
    return known


def mission_text(keys: Mapping[str, object]) -> str:
    """The commented template, with some of the keys that it leaves unset given values."""
    text = resources.files(__package__).joinpath("template.toml").read_text(encoding="utf-8")
    for key, value in keys.items():
        setting = f"{key} = {json.dumps(value)}"
        text = re.sub(rf"(?m)^# {key} = [^#\n]*?(?= +#|$)", setting, text, count=1)
    return text
