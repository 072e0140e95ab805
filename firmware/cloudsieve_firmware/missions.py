"""The head of mission.blob, which sets up the flight program. The C structure comes from this."""

from ctypes import LittleEndianStructure, c_double, c_uint32

from cloudsieve_firmware.orders import Area, Order
from cloudsieve_golden.coding.parameters import MAX_BANDS
from cloudsieve_golden.downlink.layout import PassSettings, QueueSettings
from cloudsieve_golden.operator.layout import FlightSettings

MAGIC, VERSION = b"CSMB", 1
MAX_TIME = 1 << 38  # Unix seconds, either way; past the year 9999.
ALIGNMENT = 8  # Of the blob, and of each of its sections.


class MissionHead(LittleEndianStructure):
    """``crc`` covers all that follows it, up to ``bytes``.

    ``order`` lacks what a frame decides. Its bands' addresses count from the frame's first byte,
    and their ``dy`` are signed. ``pass`` is for the mission's first pass.

    Reflectance is ``sample * scale + offset`` at ``exposure_ms``, or at any exposure if that is 0.
    A scale that is not known is NaN.

    A frame has ``min_rows`` to ``max_rows`` of the sensor's rows, and ``other_bytes`` besides
    ``row_bytes`` for each. ``mosaic_bits`` is 1 where a coded pixel is 2 x 2 of the sensor's.

    The sections follow, each an offset and a size: the bands' names and the metadata as a header
    holds them, the column tables, the regions of every frame, and the compiled model.
    """

    _fields_ = (
        *((name, c_uint32) for name in ("magic", "version", "bytes", "crc")),
        ("queue", QueueSettings),
        ("pass", PassSettings),
        *((name, c_double) for name in ("preview_share", "exposure_ms")),
        *((name, c_double * MAX_BANDS) for name in ("scale", "offset")),
        *((name, c_uint32) for name in ("min_rows", "max_rows", "row_bytes", "other_bytes")),
        ("mosaic_bits", c_uint32),
        *((name, Area) for name in ("names", "metadata", "tables", "regions", "model")),
        ("settings", FlightSettings),
        ("order", Order),
    )
