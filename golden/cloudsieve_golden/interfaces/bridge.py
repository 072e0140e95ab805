"""The requests that the FPGA's UART bridge answers, inside the link's frames."""

import struct
from enum import IntEnum

from cloudsieve_golden.interfaces import protocol


class BridgeRequest(IntEnum):
    """PIXELS and MASK carry a `POSITION` and then beats, and are answered with a `PROGRESS`."""

    HELLO = protocol.HELLO
    WRITE = 2  # The value (4 bytes), then the address. Both positions return to 0.
    READ = 3  # The address. The reply is the value.
    PIXELS = 4
    MASK = 5


class Refusal(IntEnum):
    UNKNOWN_REQUEST = 1
    NOT_GREETED = 2  # There has been no HELLO since the bridge was reset.


BAUD = 3_000_000
# The requests that may be unanswered at once. Eight full frames last 28 ms, which covers a round
# trip through an adapter that holds each reply for 16 ms.
WINDOW = 8
# How many of the stream's beats come before this request's, modulo 2^16. The beats are ignored
# unless the bridge has taken exactly that many.
POSITION = struct.Struct("<H")
# Ends a reply, after the core's output: the beats taken so far, and whether the core is busy.
PROGRESS = struct.Struct("<H?")
# A stream request is answered once nothing has moved for this long.
QUIET_CYCLES = 255
