"""What the ARM's frames carry. The firmware's structures are generated from these."""

from ctypes import LittleEndianStructure, c_uint8, c_uint16, c_uint32
from enum import IntEnum

from cloudsieve_golden.capture import Capture
from cloudsieve_golden.features import MAX_PLANES
from cloudsieve_golden.formats import header
from cloudsieve_golden.formats.fields import SceneFields
from cloudsieve_golden.formats.header import DIGEST_BYTES
from cloudsieve_golden.interfaces import protocol

MAX_RUN = 64  # Cells in one message.
MAX_STRIP = 512  # Columns of cells; the ARM takes fewer if its memory is short.
MAX_PROBE_STRIP = 240  # So that a row of four channels fits one reply.
FLASH_WORD_BYTES = 32  # The most that flash with ECC writes as one; uploads come in whole words.
SHORT_MLL_DEPTH = 10  # Up to this bit depth a low-pass value fits two bytes, and else three.


class ArmRequest(IntEnum):
    HELLO = protocol.HELLO
    UPLOAD = 2
    COMMIT = 3
    BEGIN = 4
    FEED = 5
    SETTINGS = 6
    PROBE = 7
    PROFILE = 8


class Refusal(IntEnum):
    NONE = 0
    UNKNOWN_REQUEST = 1
    BAD_LENGTH = 2
    BAD_SCENE = 3
    NO_SCENE = 4
    NO_MODEL = 5
    BAD_MODEL = 6
    TORN_MODEL = 7
    NO_MEMORY = 8

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Refusal.NONE: "it gave no reason",
    Refusal.UNKNOWN_REQUEST: "it does not know the request",
    Refusal.BAD_LENGTH: "the request has the wrong length",
    Refusal.BAD_SCENE: "the scene's fields are out of range, or of another version",
    Refusal.NO_SCENE: "it has no scene in hand; it restarted, or found the scene's state corrupted",
    Refusal.NO_MODEL: "it has no model",
    Refusal.BAD_MODEL: "the model is malformed, or compiled for other firmware",
    Refusal.TORN_MODEL: "the uploaded model is not whole",
    Refusal.NO_MEMORY: "the model needs more memory than it has",
}


class Want(IntEnum):
    """What the next FEED must carry."""

    NOTHING = 0  # More output is waiting.
    CELLS = 1
    NOTES = 2
    DONE = 3
    SAMPLED_CELLS = 4  # For a byte budget: some cells of a row again, with their classes.
    SIZES = 5  # For a byte budget: run pass 2, and give the bytes in each of its queues.


class Status(LittleEndianStructure):
    """HELLO's reply. RAM in use is the sum of the fixed, model and arena bytes."""

    _fields_ = (
        ("version", c_uint8),
        ("device", c_uint8),
        ("has_model", c_uint8),
        ("reserved", c_uint8),
        ("model_crc", c_uint32),
        ("model_digest", c_uint8 * DIGEST_BYTES),
        ("fixed_bytes", c_uint32),
        ("model_bytes", c_uint32),
        ("arena_bytes", c_uint32),
        ("pool_bytes", c_uint32),
        ("repairs", c_uint32),
        ("bad_frames", c_uint32),
    )


class Begin(LittleEndianStructure):
    """Starts one part of a scene. ``above`` and ``below`` are its pixel rows of context.

    ``anomaly_run`` is the last verdict's. Whoever begins scenes keeps it across resets. With
    ``repeat``, every cell is demanded and screened twice, and a difference counts as an upset.
    With ``exact``, the part passes its byte budget rather than lose anything.
    """

    _fields_ = (
        ("scene", SceneFields),
        ("widest_strip", c_uint16),
        ("anomaly_run", c_uint8),
        ("repeat", c_uint8),
        ("above", c_uint16),
        ("below", c_uint16),
        ("exact", c_uint32),
    )


def begin_message(capture: Capture, widest_strip: int = MAX_STRIP, repeat: bool = False) -> Begin:
    fields, strip = header.scene_fields(capture), min(widest_strip, MAX_STRIP)
    run, context = min(capture.anomaly_run, header.LONGEST_RUN), (capture.above, capture.below)
    return Begin(fields, strip, run, repeat, *context, capture.exact)


class Probe(LittleEndianStructure):
    """Starts a run of the bare network: cells are its inputs, and its output comes back."""

    _fields_ = (("rows", c_uint16), ("columns", c_uint16), ("widest_strip", c_uint32))


class CellFormat(LittleEndianStructure):
    """A cell is each band's low-pass value, these textures, then its valid pixels if asked.

    A texture of level 0 is the speckle.
    """

    _fields_ = (
        ("bands", c_uint8),
        ("mll_bytes", c_uint8),
        ("textures", c_uint8),
        ("valid_bytes", c_uint8),
        ("cell_bytes", c_uint8),
        ("reserved", c_uint8 * 3),
        ("level", c_uint8 * MAX_PLANES),
        ("band", c_uint8 * MAX_PLANES),
    )


class Setting(LittleEndianStructure):
    _fields_ = (("address", c_uint32), ("value", c_uint32))


class Demand(LittleEndianStructure):
    """Begins FEED's reply: ``count`` cells from a place, or bytes of notes from ``column``.

    For sampled cells, ``column`` is the step between them, and the first is half a step in.
    """

    _fields_ = (("want", c_uint16), ("row", c_uint16), ("column", c_uint16), ("count", c_uint16))


class ProbeRow(LittleEndianStructure):
    """Precedes ``count`` columns of four channels, starting with ``channel``, in offset binary."""

    _fields_ = (("channel", c_uint16), ("row", c_uint16), ("column", c_uint16), ("count", c_uint16))
