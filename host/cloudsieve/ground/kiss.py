"""KISS files, in which amateur stations save the frames that they hear."""

import re
from collections import defaultdict
from mmap import mmap

_FRAME = re.compile(rb"[^\xc0]+")
_COMMAND, _DATA = 0x0F, 0  # In a frame's first byte, under the port's number.
# AX.25 shifts each letter of a call sign one bit to the left.
_LETTERS = re.escape(bytes(code << 1 for code in range(128) if chr(code).isalnum() or code == 32))
# Two to ten addresses, then a UI frame's control byte and the protocol's id.
_AX25_HEADER = re.compile(rb"(?:[%b]{6}.){2,10}[\x03\x13]." % _LETTERS, re.DOTALL)
_DESTINATION_AND_SOURCE_BYTES = 14


def unwrapped(capture: mmap | bytes) -> bytes:
    """What the data frames carry, less any AX.25 headers.

    A packet may span frames, so each sender's frames are joined apart from the others'.
    """
    carried: dict[bytes, bytearray] = defaultdict(bytearray)
    for found in _FRAME.finditer(capture):
        frame = found[0].replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb")
        if frame[0] & _COMMAND == _DATA:
            header = _AX25_HEADER.match(frame, 1)
            sender = frame[: 1 + _DESTINATION_AND_SOURCE_BYTES] if header else frame[:1]
            carried[sender] += frame[header.end() if header else 1 :]
    return b"".join(carried.values())
