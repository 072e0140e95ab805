"""The serial link's frames, which the ARM's firmware and the FPGA's bridge both speak.

A frame is: the sync (2 bytes), its kind, a sequence number, the payload's length (2), a check on
those four bytes, the payload, and the CRC-32 of all that follows the sync (4). Numbers are
little-endian. The host asks and the device answers, once, with the same sequence number.
"""

import struct
import zlib
from enum import IntEnum
from typing import NamedTuple

VERSION = 2
SYNC = b"\xa5\x5a"
MAX_PAYLOAD = 1024
HEAD_BYTES = 7
CRC_BYTES = 4
# Sent after each frame, so that one that lost a byte or two still ends, and fails its CRC at once.
IDLE = b"\0\0"
HELLO = 1  # Every device answers this request with its protocol version, then its `Device`.
_FIELDS = struct.Struct("<BBH")


class Device(IntEnum):
    ARM = ord("A")
    FPGA = ord("F")


class Reply(IntEnum):
    """Kinds of reply. Requests have kinds below 128."""

    DONE = 0x80
    REFUSED = 0x81  # The payload is one byte, the device's code for why.
    GARBLED = 0x82  # A frame failed its CRC; send it again.


class Frame(NamedTuple):
    kind: int
    sequence: int
    payload: bytes = b""

    def encode(self) -> bytes:
        if len(self.payload) > MAX_PAYLOAD:
            raise ValueError(f"a frame holds {MAX_PAYLOAD} bytes, not {len(self.payload)}")
        fields = _FIELDS.pack(self.kind, self.sequence, len(self.payload))
        body = fields + bytes([head_check(fields)]) + self.payload
        return SYNC + body + zlib.crc32(body).to_bytes(CRC_BYTES, "little") + IDLE


def head_check(fields: bytes | bytearray) -> int:
    """Catches a bad length before the receiver waits for that many bytes."""
    return 0xFF ^ fields[0] ^ fields[1] ^ fields[2] ^ fields[3]


class Deframer:
    """Finds frames in a stream that may hold anything else."""

    def __init__(self) -> None:
        self.pending = bytearray()

    @property
    def awaited(self) -> int:
        """The fewest bytes that could complete a head or a frame."""
        if len(self.pending) < HEAD_BYTES:
            return HEAD_BYTES - len(self.pending)
        length: int = _FIELDS.unpack_from(self.pending, len(SYNC))[-1]
        return HEAD_BYTES + length + CRC_BYTES - len(self.pending)

    def feed(self, data: bytes) -> list[Frame | None]:
        """The frames that ``data`` completes, with None for each that failed a check."""
        pending = self.pending
        pending += data
        found: list[Frame | None] = []
        while (start := pending.find(SYNC)) >= 0:
            del pending[:start]
            if len(pending) < HEAD_BYTES:
                return found
            fields = pending[len(SYNC) : HEAD_BYTES - 1]
            kind, sequence, length = _FIELDS.unpack(fields)
            if length <= MAX_PAYLOAD and head_check(fields) == pending[HEAD_BYTES - 1]:
                end = HEAD_BYTES + length
                if len(pending) < end + CRC_BYTES:
                    return found
                stated = int.from_bytes(pending[end : end + CRC_BYTES], "little")
                if zlib.crc32(pending[len(SYNC) : end]) == stated:
                    found.append(Frame(kind, sequence, bytes(pending[HEAD_BYTES:end])))
                    del pending[: end + CRC_BYTES]
                    continue
            found.append(None)
            del pending[:1]
        pending[:] = SYNC[:1] if pending.endswith(SYNC[:1]) else b""
        return found
