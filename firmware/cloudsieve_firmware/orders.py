"""What the flight program gives the sequencer, and gets back. The C structures come from these.

Every address is the FPGA's, in the memory that it shares with the ARM.
"""

from ctypes import LittleEndianStructure, c_double, c_uint32
from enum import IntEnum

from cloudsieve_golden.coding.parameters import MAX_BANDS
from cloudsieve_golden.downlink.layout import PassSettings
from cloudsieve_golden.formats.fields import SceneFields
from cloudsieve_golden.payload import QUEUES

MAX_ATTEMPTS = 3  # At a pass that fails, or at an order that an upset spoils.
# Pass 1 takes a scene in stretches of rows. Short ones start the ARM sooner, but overlap more.
WANTED_STRETCHES, MIN_STRETCH_ROWS, MAX_STRETCH_ROWS = 4, 1024, 4096
# The ARM's patience with the FPGA: far more than the FPGA's own, and less than a watchdog's.
PATIENCES_A_SECOND = 10
CACHE_LINE_BYTES = 64  # The longest that a port's cache may have.


class Outcome(IntEnum):
    DONE = 0
    BAD_ORDER = 1
    NO_MEMORY = 2
    STORE_FULL = 3
    WRONG_FPGA = 4
    BUS_ERROR = 5
    CORE_ERROR = 6
    FPGA_STUCK = 7
    BUS_STUCK = 8
    UPSET = 9
    FPGA_FAULTY = 10
    BAD_MISSION = 11
    BAD_FRAME = 12
    NOT_STORED = 13

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Outcome.DONE: "the file is whole",
    Outcome.BAD_ORDER: "the order's fields are out of range, or of another version",
    Outcome.NO_MEMORY: "the shared area, or the ARM's own RAM, is too small",
    Outcome.STORE_FULL: "the file does not fit the shared area",
    Outcome.WRONG_FPGA: "the FPGA is absent, or built for another version, wavelet or bit depth",
    Outcome.BUS_ERROR: "the memory answered the FPGA with an error at every attempt",
    Outcome.CORE_ERROR: "the FPGA gave the wrong amount of output at every attempt",
    Outcome.FPGA_STUCK: "the FPGA stopped moving at every attempt",
    Outcome.BUS_STUCK: "the FPGA does not come to rest; reset it and its memory",
    Outcome.UPSET: "an upset of the ARM or the FPGA spoiled every attempt",
    Outcome.FPGA_FAULTY: "the FPGA failed its self-test or its parity, and no reload mended it",
    Outcome.BAD_MISSION: "the mission's blob is damaged, or was exported by another release",
    Outcome.BAD_FRAME: "the frame's rows, place in memory, figures or regions are out of range",
    Outcome.NOT_STORED: "the file could not be stored; the device has failed or is full",
}


class Trial(IntEnum):
    """The self-test's passes, over a wide frame and then a tall one."""

    SURVEY = 0
    EXACT = 1
    BOUNDED = 2  # With blanking.
    COARSE = 3  # With blanking, dropped planes and a cloud floor.
    TALL_SURVEY = 4
    TALL_EXACT = 5


TRIALS = len(Trial)


class SelfTest(IntEnum):
    NOT_RUN = 0
    PASSED = 1
    PASSED_AFTER_RELOAD = 2
    FAILED = 3


def _words(names: str) -> list[tuple[str, type[c_uint32]]]:
    return [(name, c_uint32) for name in names.split()]


class Area(LittleEndianStructure):
    _fields_ = _words("address bytes")


class RegionFields(LittleEndianStructure):
    _fields_ = _words("left top width height")


class StoredBand(LittleEndianStructure):
    """A `payload.BandLayout`, with its offsets wrapped into the frame."""

    _fields_ = _words("address first_bit dx dy")


class StoredFrame(LittleEndianStructure):
    """A `payload.FrameLayout`. Its size is the scene's."""

    _fields_ = (
        *_words("row_bytes step_bits sample_bits low_bits packing"),
        ("band", StoredBand * MAX_BANDS),
    )


class Order(LittleEndianStructure):
    """One scene to turn into a file.

    ``rows`` is its height, so ``scene.height`` is not read, nor are the fields of a part's place.
    ``segment_rows`` may be 0 for the default. ``regions``, ``notes`` and ``tables`` are addresses.
    ``exact`` is an error bound of 0: the file then passes a byte budget rather than lose anything.
    The FPGA gives a pass up when nothing moves for ``timeout_clocks``, and the ARM does when it
    takes no pixel for ``patience_ticks`` of the ARM's timer.

    With ``repeat_passes``, each pass and each screening is done twice, and the results compared.
    Without it, only pass 1 and the screening are, and only if the scene may be dropped or blanked.
    ``known_answers`` are the self-test's, from `known_answers.known_answers`.

    ``work`` is scratch. The file is left in ``records`` (the ARM's) and ``queues`` (the FPGA's),
    and ``extents`` lists its pieces in order, each as an `Area`.
    """

    _fields_ = (
        ("scene", SceneFields),
        *_words("rows segment_rows anomaly_run exact region_count regions notes tables"),
        *_words("timeout_clocks patience_ticks repeat_passes"),
        ("known_answers", c_uint32 * TRIALS),
        ("frame", StoredFrame),
        *((name, Area) for name in ("work", "records", "extents")),
        ("queues", Area * QUEUES),
    )


class Report(LittleEndianStructure):
    """Whatever the outcome, the first ``extents`` hold ``parts_done`` whole parts.

    ``upsets`` counts parity errors, wrong answers in the self-test, and attempts that a failed
    comparison or checksum ended. ``reloads`` are the FPGA's, and ``self_test`` is a `SelfTest`.
    ``anomaly_run`` is for the next order, or a failed sensor would seem a new anomaly each time.
    """

    _fields_ = _words(
        "outcome parts parts_done extents retries anomaly_run upsets reloads self_test"
    )


# The testbed's map of the processor's addresses.
PAYLOAD_ADDRESS, CONTROL_ADDRESS, MEMORY_ADDRESS = 0x20000000, 0x20001000, 0x40000000
DOORBELL_ADDRESS = 0x20002000  # Of mass memory and the radio.
MAILBOX_ADDRESS = 0x20003000
MAX_MEMORY_BYTES = 0xE0000000 - MEMORY_ADDRESS  # A Cortex-M keeps the last 512 MiB for itself.


class Control(IntEnum):
    """The testbed's own registers, by word."""

    SLEEP = 0  # Stops the processor until the payload's interrupt, or for so many ticks.
    RELOAD = 1  # Of the FPGA.
    ADDRESS = 2  # Where the next range begins.
    CLEAN = 3  # These two take the range's size.
    INVALIDATE = 4


class Call(IntEnum):
    """What the testbed's host can ask of the flight program."""

    CAPTURE = 0
    SEND_PASS = 1  # With the mission's settings, for the bytes of the mailbox's pass.
    FILL_PASS = 2  # With that pass as it is.
    OBEY = 3
    ADD = 4
    MAKE_ROOM = 5


class Mailbox(LittleEndianStructure):
    """The arguments and results of program.h's calls. ``data`` is a frame, a packet or a file."""

    _fields_ = (
        ("pass", PassSettings),
        *((name, c_double) for name in ("time", "sun_elevation", "latitude", "exposure_ms")),
        *((name, Area) for name in ("mission", "shared", "data")),
        *_words("ticks_per_second opened call result extents"),
        *_words("rows name place regions region_count"),
        ("report", Report),
    )
