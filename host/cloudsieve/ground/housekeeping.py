"""The payload's state as each pass began, and the history of it that `receive` keeps."""

from ctypes import sizeof
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from cloudsieve.errors import BadInput
from cloudsieve.files import json_with, writing_file
from cloudsieve.ground.downlink import UNLIMITED
from cloudsieve_firmware.orders import Outcome, SelfTest
from cloudsieve_golden.downlink.layout import (
    CRC_BYTES,
    PLAIN_HEAD_BYTES,
    SEQUENCE_COUNTS,
    Command,
)
from cloudsieve_golden.operator.keys import KEYS
from cloudsieve_golden.operator.layout import (
    Fate,
    HousekeepingFields,
    ModelName,
    check_of,
    pieces_of,
)

HISTORY = "housekeeping.json"
Value = bool | int | float | None
_MAX_PACKETS = 8  # Of one housekeeping, in the shortest packets.


@dataclass(frozen=True)
class ModelOnBoard:
    """Scenes carry its ``digest``. ``crc`` tells it from the same model with another detector."""

    digest: str
    crc: int
    bytes: int


@dataclass(frozen=True)
class RecentCommand:
    """``fate`` is the name of a `Fate`, in lower case. Number 0 is the payload's own doing."""

    number: int
    command: str
    fate: str


@dataclass(frozen=True, kw_only=True)
class Housekeeping:
    """``packets`` had been sent since launch. ``changed`` names the settings that commands set.

    What was given up counts from launch, and the figures from ``frames`` on from the last reset.
    """

    received: datetime | None = None
    packets: int
    used_bytes: int
    memory_bytes: int | None
    scenes: int
    owed_bytes: int
    clear_pixels: int
    given_up_bytes: int
    given_up_scenes: int
    model: ModelOnBoard | None
    old_model: ModelOnBoard | None
    upload: ModelOnBoard | None
    missing_pieces: list[int]
    settings: dict[str, Value]
    changed: list[str]
    commands: list[RecentCommand]
    highest_number: int
    frames: int
    failed_frames: int
    last_failure: str | None
    upsets: int
    reloads: int
    self_test: str
    storage_errors: int
    bad_commands: int


def model_named(name: ModelName) -> ModelOnBoard | None:
    return ModelOnBoard(bytes(name.digest).hex(), name.crc, name.bytes) if name.bytes else None


def typed_value(key: str, stored: int) -> Value:
    """The shortest decimal that is stored so, which is what an operator typed."""
    unit = KEYS[key].unit
    if not isinstance(value := unit.load(stored), float):
        return value
    rounded = (round(value, digits) for digits in range(8))
    is_threshold = key.endswith("threshold")  # A probability of 0 has no logit.
    return next((x for x in rounded if (x or not is_threshold) and unit.store(x) == stored), value)


class Gatherer:
    """Joins housekeeping from its packets, which may come in any order. ``found`` has each once."""

    def __init__(self) -> None:
        self.found: list[Housekeeping] = []
        self._parts: dict[int, bytes] = {}

    def add(self, packet: bytes) -> None:
        count = int.from_bytes(packet[2:4], "big") % SEQUENCE_COUNTS
        self._parts[count] = packet[PLAIN_HEAD_BYTES:-CRC_BYTES]
        for first in range(count - _MAX_PACKETS + 1, count + 1):
            counts = range(first, first + _MAX_PACKETS)
            data = b"".join(self._parts.get(each % SEQUENCE_COUNTS, b"") for each in counts)
            if (housekeeping := _parse(data)) and housekeeping not in self.found:
                self.found.append(housekeeping)


def _parse(data: bytes) -> Housekeeping | None:
    """None unless ``data`` begins with a whole one."""
    if len(data) < sizeof(HousekeepingFields):
        return None
    fields = HousekeepingFields.from_buffer_copy(data)
    size = sizeof(fields) + -(-pieces_of(fields.upload) // 8)
    if not fields.bytes == size <= len(data) or fields.check != check_of(data[:size]):
        return None
    queue, health, recent = fields.queue, fields.health, fields.recent
    held = int.from_bytes(data[sizeof(fields) : size], "little")
    try:
        return Housekeeping(
            packets=queue.packets,
            used_bytes=queue.used_bytes,
            memory_bytes=fields.memory_bytes if fields.memory_bytes < UNLIMITED else None,
            scenes=queue.scenes,
            owed_bytes=queue.owed_bytes,
            clear_pixels=queue.clear_pixels,
            given_up_bytes=queue.given_up_bytes,
            given_up_scenes=queue.given_up_scenes,
            model=model_named(fields.model),
            old_model=model_named(fields.old_model),
            upload=model_named(fields.upload),
            missing_pieces=[at for at in range(pieces_of(fields.upload)) if not held >> at & 1],
            settings=dict(zip(KEYS, map(typed_value, KEYS, fields.settings.value), strict=True)),
            changed=[key for at, key in enumerate(KEYS) if fields.changed >> at & 1],
            commands=[
                RecentCommand(number, Command(command).name.lower(), Fate(fate).name.lower())
                for number, command, fate in zip(
                    recent.number, recent.command, recent.fate, strict=True
                )
                if command
            ],
            highest_number=fields.highest_number,
            frames=health.frames,
            failed_frames=health.failed_frames,
            last_failure=Outcome(health.last_failure).explanation if health.last_failure else None,
            upsets=health.upsets + queue.upsets,
            reloads=health.reloads,
            self_test=SelfTest(health.self_test).name.lower(),
            storage_errors=queue.storage_errors,
            bad_commands=health.bad_commands,
        )
    except (ValueError, OverflowError):
        return None  # An upset on board must not cost the ground the rest of the pass.


class _History(BaseModel):
    """The most recently received comes last."""

    version: Literal[1] = 1
    housekeeping: list[Housekeeping]


def read_history(folder: Path) -> list[Housekeeping]:
    if not (path := folder / HISTORY).exists():
        return []
    try:
        return _History.model_validate_json(path.read_text(encoding="utf-8-sig")).housekeeping
    except (ValidationError, UnicodeDecodeError):
        raise BadInput(
            f"{path} is not a version 1 history from `cloudsieve receive`; move it away"
        ) from None


def extend_history(folder: Path, history: list[Housekeeping], found: list[Housekeeping]) -> None:
    """A capture that is received again adds nothing."""
    now, known = datetime.now(UTC), [replace(each, received=None) for each in history]
    if new := [replace(each, received=now) for each in found if each not in known]:
        text = _History(housekeeping=history + new).model_dump_json()
        with writing_file(folder / HISTORY, json_with("housekeeping")) as draft:
            draft.write_text(text + "\n", encoding="utf-8")
