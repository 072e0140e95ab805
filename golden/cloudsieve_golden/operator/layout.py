"""The structures of an operator's telecommands, of housekeeping, and of what the payload stores.

The firmware's are generated from these. Each ``check`` is a CRC-32 of the rest of its structure.
"""

import zlib
from ctypes import LittleEndianStructure, c_int32, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum

from cloudsieve_golden.downlink.layout import CRC_BYTES, ID_BYTES, QueueFigures
from cloudsieve_golden.formats.header import DIGEST_BYTES
from cloudsieve_golden.operator.keys import SETTINGS

MAX_MODEL_BYTES = 128 << 10
UPLOAD_PIECE_BYTES = 212  # What the longest telecommand has room for.
MAX_UPLOAD_PIECES = -(-MAX_MODEL_BYTES // UPLOAD_PIECE_BYTES)
RECENT_COMMANDS = 8
# A model lies in one of these places. Place 0 is the mission's own; the rest are files, enough for
# the model in force, the one before it, and an upload.
MODEL_PLACES = 4
STATE_FILE, STATE_COPIES = 16, 2
MODEL_FILE = STATE_FILE + STATE_COPIES - 1  # A place is added to it.
STATE_SEED = b"CSO1"  # Starts the state's check. The last character is the version of both files.


class Fate(IntEnum):
    """What became of a command."""

    DONE = 1
    UNDER_WAY = 2
    SUPERSEDED = 3
    NOT_STORED = 4
    NOT_ON_BOARD = 5
    INCOMPLETE = 6
    DAMAGED = 7
    WRONG_MISSION = 8
    TOO_LARGE = 9
    NOT_IN_FORCE = 10
    NO_OLD_MODEL = 11
    FELL_BACK = 12

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Fate.DONE: "done",
    Fate.UNDER_WAY: "under way",
    Fate.SUPERSEDED: "ignored, as a command with a number as high had come first",
    Fate.NOT_STORED: "not done, as storage failed; send it again",
    Fate.NOT_ON_BOARD: "not done, as what it names is not on board",
    Fate.INCOMPLETE: "not done, as pieces of the model are missing; send them, then this again",
    Fate.DAMAGED: "refused, as the model is malformed, or compiled for other firmware",
    Fate.WRONG_MISSION: "refused, as the model lacks the mission's wavelet, levels or detector, "
    "or reads a band that pass 1 does not",
    Fate.TOO_LARGE: "refused, as the model does not fit the RAM",
    Fate.NOT_IN_FORCE: "not done, as that model was not in force",
    Fate.NO_OLD_MODEL: "not done, as there was no old model to go back to",
    Fate.FELL_BACK: "the model in force failed its checks, so the old one came back",
}


class FlightSettings(LittleEndianStructure):
    """A value for each of `keys.KEYS`, in that order."""

    _fields_ = (("value", c_int32 * SETTINGS),)


class ModelName(LittleEndianStructure):
    """A blob is known by its ``crc`` and ``bytes``, which cover its detector too.

    ``digest`` is what its scenes carry. With 0 ``bytes``, it names no model.
    """

    _fields_ = (("digest", c_uint8 * DIGEST_BYTES), ("crc", c_uint32), ("bytes", c_uint32))


# Each command begins with its number, which is at least 1. Of two that disagree, the higher wins.


class SetCommand(LittleEndianStructure):
    """Changes the settings whose bits are in ``keys``."""

    _fields_ = (("number", c_uint64), ("keys", c_uint32), ("settings", FlightSettings))


class DiscardCommand(LittleEndianStructure):
    _fields_ = (("number", c_uint64), ("id", c_uint8 * ID_BYTES))


class UploadCommand(LittleEndianStructure):
    """One piece of a blob. The last is padded with zeros."""

    _fields_ = (
        ("number", c_uint64),
        ("model", ModelName),
        ("piece", c_uint32),
        ("data", c_uint8 * UPLOAD_PIECE_BYTES),
    )


class ChoiceCommand(LittleEndianStructure):
    """The model to adopt, or the one to revert from. A revert that names none leaves any."""

    _fields_ = (("number", c_uint64), ("model", ModelName))


class RecentCommands(LittleEndianStructure):
    """The latest comes first. A ``command`` of 0 marks an unused entry."""

    _fields_ = (
        ("number", c_uint64 * RECENT_COMMANDS),
        ("command", c_uint8 * RECENT_COMMANDS),
        ("fate", c_uint8 * RECENT_COMMANDS),
    )


class HealthFields(LittleEndianStructure):
    """Since the last reset; counts wrap. ``last_failure`` is an outcome of the sequencer's."""

    _fields_ = (
        *((name, c_uint16) for name in ("frames", "failed_frames", "upsets", "reloads")),
        ("bad_commands", c_uint16),
        ("self_test", c_uint8),
        ("last_failure", c_uint8),
    )


class HousekeepingFields(LittleEndianStructure):
    """A bit follows for each piece of the latest ``upload``, set if it is on board, lowest first.

    ``check`` and ``bytes`` cover those too. ``changed`` has a bit for each setting that a command
    has set. ``highest_number`` is of those that a later command may have to outrank.
    """

    _fields_ = (
        ("check", c_uint32),
        ("bytes", c_uint16),
        ("changed", c_uint16),
        ("queue", QueueFigures),
        ("memory_bytes", c_uint64),
        ("highest_number", c_uint64),
        ("recent", RecentCommands),
        *((name, ModelName) for name in ("model", "old_model", "upload")),
        ("settings", FlightSettings),
        ("health", HealthFields),
    )


class StoredPiece(LittleEndianStructure):
    """A model's file is these, in order of arrival. The blob's CRC starts each ``check``."""

    _fields_ = (("check", c_uint32), ("piece", c_uint32), ("data", c_uint8 * UPLOAD_PIECE_BYTES))


class OperatorState(LittleEndianStructure):
    """All that commands have changed. It is zeros at launch, and is kept in two files.

    ``in_force`` and ``old`` are places, and are equal if there is nothing to revert to.
    ``anomaly_run`` is the last frame's, or a failed sensor would seem new after each reset.
    """

    _fields_ = (
        ("check", c_uint32),
        ("generation", c_uint32),
        ("set_number", c_uint64 * SETTINGS),
        ("upload_number", c_uint64 * MODEL_PLACES),
        ("choice_number", c_uint64),
        ("recent", RecentCommands),
        ("model", ModelName * MODEL_PLACES),
        ("settings", FlightSettings),
        ("in_force", c_uint8),
        ("old", c_uint8),
        ("anomaly_run", c_uint16),
    )


def check_of(checked: bytes, seed: int = 0) -> int:
    return zlib.crc32(checked[CRC_BYTES:], seed)


def pieces_of(model: ModelName) -> int:
    return int(-(-model.bytes // UPLOAD_PIECE_BYTES))


def is_same(one: ModelName, other: ModelName) -> bool:
    return (one.crc, one.bytes) == (other.crc, other.bytes)
