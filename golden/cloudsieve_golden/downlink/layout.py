"""The numbers and structures that the queue shares with its firmware, which is generated here."""

from ctypes import LittleEndianStructure, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum
from typing import NamedTuple

VERSION = 3  # Of the space packets and of the telecommands.
GRANULE_BITS = 5  # A report of version 2 counts in granules of 2^5 bytes.
ID_BYTES = 8  # A file's digest, then its size.
MAX_FILE_BYTES = 0xFFFF_0000

PRIMARY_BYTES, CRC_BYTES = 6, 4
SEQUENCE_COUNTS = 1 << 14
PLAIN_HEAD_BYTES = PRIMARY_BYTES + 2  # The version, and the kind or the command.
DATA_HEAD_BYTES = PLAIN_HEAD_BYTES + 5  # The place in the group, and the group's tag.
PARITY_HEAD_BYTES = DATA_HEAD_BYTES + 6  # The group's nominal and true sizes, and its check.
PIECE_HEAD_BYTES = 6  # Length and offset.
NAMES_FILE = 0x8000  # Set in a piece's length if the file's id follows. Alone, it begins a notice.
MAX_PIECE_BYTES = NAMES_FILE - 1
NOTICE_BYTES = 23
MAX_GROUP_PACKETS, MAX_PARITY_PACKETS = 255, 64
MAX_COMMAND_BYTES, MAX_NUMBER_BYTES = 256, 5
HEADER_COPY_DELAY = 4  # Packets between a header and its copy, so that one fade rarely takes both.

TILE_ROWS, FINEST_ROWS = 256, 32
REACH = 3  # No wavelet's level m reaches further than 3 * 2^m rows.
# A cell's value, in sixteenths of a clear one. Unsure cloud is sometimes clear ground, and about
# a third of the Earth is clear, which is the best guess where there is no mask.
CLEAR_VALUE, CLOUD_VALUE, UNSCREENED_VALUE = 16, 1, 5
FULL_SHARE = 255
UNSCREENED_SHARE = FULL_SHARE * UNSCREENED_VALUE // CLEAR_VALUE
DOUBTFUL_SHARE, MIXED_SHARE, CLEAR_SHARE = 32, 128, 208  # Where each `Grade` begins.
COAST_BITS = 3  # A tile is land if at least 1/2^3 of its clear cells are.
WEIGHT_BITS = 8  # Fraction bits of the water's weight.
SIZE_BITS = 23  # Sizes are cut to this, so that a share times a size fits 32 bits.

# Higher keys are sent first, and 0 means that nothing is owed.
KEY_CLOUD, KEY_GROUND = 1, 2
KEY_REGION = 0xFFF0  # An operator's priority is added.
MAX_PRIORITY, MAX_REQUESTS = 9, 8
# The lowest worth is given up first. Ordinary tiles' is 1 more than their value.
WORTH_LEADS = FULL_SHARE + 2
WORTH_ANOMALY = WORTH_LEADS + 1
WORTH_REGION = WORTH_ANOMALY + 1  # An operator's priority is added.
STUB_BITS = 4  # Scenes with no tile left keep their place in 1/2^4 of the memory.
MAX_CLOSURES, MAX_SCENES = 32, 0xFFFF
# The journal is in files 0 and 1 by turns. A scene has a file for each grade, and two more.
JOURNAL_FILES, FIRST_SCENE_FILE, FILES_A_SCENE = 2, 256, 16
JOURNAL_SYNC = b"CSJ1"  # The last character is the version of all that the queue stores.


class Area(NamedTuple):
    """In pixels of the coded planes."""

    left: int
    top: int
    width: int
    height: int


class Grade(IntEnum):
    """A scene is stored as one file for each grade, and given up a grade at a time."""

    LEADS = 0  # Headers, masks and previews.
    CLOUD = 1
    DOUBTFUL = 2
    MIXED = 3
    CLEAR = 4
    WATER = 5
    REGION = 6


GRADES = len(Grade)


class Loss(IntEnum):
    """Why some of a file will never come."""

    MEMORY_FULL = 1
    NOT_ON_BOARD = 2
    DISCARDED = 3

    @property
    def explanation(self) -> str:
        if self is Loss.MEMORY_FULL:
            return "it was given up when mass memory was full"
        if self is Loss.DISCARDED:
            return "an operator discarded it"
        return "it is no longer on board"


class PacketKind(IntEnum):
    DATA = 0
    PARITY = 1
    HOUSEKEEPING = 2
    PLAIN = 3  # Data that belongs to no parity group.


class Command(IntEnum):
    """The queue obeys the first three."""

    HOLDS = 1
    END_OF_REPORT = 2
    REQUEST = 3
    SET = 4
    DISCARD = 5
    UPLOAD = 6
    ADOPT = 7
    REVERT = 8


class QueueSettings(LittleEndianStructure):
    """``memory_bytes`` bounds the scenes and their indexes. ``uplink`` says that reports will come.

    The last two set the firmware's RAM: the scenes that it can list, and the separate ranges of
    bytes that it can remember having sent of one scene.
    """

    _fields_ = (
        ("memory_bytes", c_uint64),
        ("apid", c_uint32),
        ("uplink", c_uint32),
        ("water_steps", c_uint16),
        ("max_scenes", c_uint16),
        ("max_ranges", c_uint32),
    )

    def __init__(
        self,
        memory_bytes: int,
        apid: int,
        uplink: bool = False,
        water_weight: float = 1.0,
        max_scenes: int = 8192,
        max_ranges: int = 2048,
    ) -> None:
        if not 1 <= max_scenes <= MAX_SCENES:
            raise ValueError(f"a queue lists 1 to {MAX_SCENES:,} scenes, not {max_scenes:,}")
        super().__init__(memory_bytes, apid, uplink)
        self.water_steps = round(water_weight * (1 << WEIGHT_BITS))
        self.max_scenes, self.max_ranges = max_scenes, max_ranges


class PassSettings(LittleEndianStructure):
    """Each ``data_packets`` are followed by ``parity_packets``, which may be none."""

    _fields_ = (
        ("bytes", c_uint64),
        ("preview_bytes", c_uint64),
        ("packet_bytes", c_uint32),
        ("anomalies", c_uint16),
        ("data_packets", c_uint8),
        ("parity_packets", c_uint8),
    )


class QueueFigures(LittleEndianStructure):
    """``clear_pixels`` is the clear ground, by the masks, of the tiles that have yet to arrive.

    ``owed_bytes`` have yet to be sent, and ``packets`` numbers the next packet. What was given up
    counts from launch, and only if the ground may lack some of it. The last two count from the last
    reset, and wrap: calls for files that failed, and upsets found in the queue's RAM.
    """

    _fields_ = (
        *((name, c_uint64) for name in ("used_bytes", "owed_bytes", "clear_pixels")),
        ("given_up_bytes", c_uint64),
        *((name, c_uint32) for name in ("scenes", "given_up_scenes", "packets")),
        *((name, c_uint16) for name in ("storage_errors", "upsets")),
    )


# What follows is stored in mass memory. A ``check`` is a CRC-32.


class StoredSpan(LittleEndianStructure):
    """``size`` bytes from ``start`` in the `.rhb`, which lie at ``at`` in their grade's file."""

    _fields_ = (("start", c_uint32), ("size", c_uint32), ("at", c_uint32))


class TileHead(LittleEndianStructure):
    """An item of a scene's index; its spans follow.

    An item of `Grade.LEADS` stands for a whole part, and comes before that part's tiles.
    """

    _fields_ = (
        ("check", c_uint32),
        ("top", c_uint32),
        *((name, c_uint16) for name in ("left", "width", "height")),
        *((name, c_uint8) for name in ("share", "grade", "is_water", "levels")),
        ("spans", c_uint16),
    )


class IndexHead(LittleEndianStructure):
    """It precedes an index's ``items_bytes``. ``serial`` counts scenes in order of arrival."""

    _fields_ = (
        ("check", c_uint32),
        ("id", c_uint8 * ID_BYTES),
        ("serial", c_uint32),
        ("items_bytes", c_uint32),
        ("grade_bytes", c_uint32 * GRADES),
        ("anomaly_score", c_uint16),
        ("anomalous", c_uint16),
    )


class RequestFields(LittleEndianStructure):
    """``pending`` says that some of what it needs may be owed."""

    _fields_ = (
        *((name, c_uint32) for name in Area._fields),
        ("priority", c_uint16),
        ("pending", c_uint16),
    )


class ProgressFields(LittleEndianStructure):
    """Begins a scene's record in the journal; its requests and its two lists of edges follow.

    ``told`` has a bit for each grade whose loss has been sent to the ground.
    """

    _fields_ = (
        ("id", c_uint8 * ID_BYTES),
        *((name, c_uint32) for name in ("serial", "held_edges", "spent_edges")),
        ("told", c_uint8),
        ("demoted", c_uint8),
        ("requests", c_uint16),
    )


class ClosureFields(LittleEndianStructure):
    _fields_ = (("id", c_uint8 * ID_BYTES), ("reason", c_uint8), ("due", c_uint8))


class TotalsFields(LittleEndianStructure):
    """The queue's own record in the journal. ``run_began`` is a serial; see `Queue.add`."""

    _fields_ = (
        *((name, c_uint32) for name in ("check", "packets", "serial", "run_began")),
        ("given_up_bytes", c_uint64),
        *((name, c_uint32) for name in ("given_up_scenes", "closure_count")),
        ("closures", ClosureFields * MAX_CLOSURES),
    )


class JournalHead(LittleEndianStructure):
    """``size`` bytes follow, then a CRC-32 of them and of this. The totals' number is 65535."""

    _fields_ = (("sync", c_uint32), ("number", c_uint32), ("size", c_uint32))
