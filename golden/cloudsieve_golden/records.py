"""The framing of `.rhb` records: sync, kind, address, length, payload, CRC-32."""

import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from mmap import mmap
from typing import NamedTuple

SYNC = b"\xc5\x1e"
HEAD_BYTES = 8
CRC_BYTES = 4
MAX_PAYLOAD = 0xFFFF
# Little-endian: the sync, a word with the kind in its low byte and the address above, the length.
_HEAD = struct.Struct("<2sIH")

# Widths of the fields of a packet's address, least significant first.
PLACE_BITS = {"band": 2, "row": 10, "strip": 8, "resolution": 4}
_BAND_BITS, _ROW_BITS, _STRIP_BITS, _ = PLACE_BITS.values()


class Kind(IntEnum):
    """Record kinds, in the order that they take in a file."""

    HEADER = 1
    MASK = 2
    PREVIEW = 3
    NO_DATA = 4
    PACKET = 5


class Place(NamedTuple):
    """Where a record from the FPGA belongs. Places sort in file order, as their addresses do."""

    resolution: int
    strip: int
    row: int
    band: int

    @property
    def address(self) -> int:
        resolution, strip, row, band = self
        return ((resolution << _STRIP_BITS | strip) << _ROW_BITS | row) << _BAND_BITS | band

    @classmethod
    def at(cls, address: int) -> "Place":
        address, band = divmod(address, 1 << _BAND_BITS)
        address, row = divmod(address, 1 << _ROW_BITS)
        return cls(*divmod(address, 1 << _STRIP_BITS), row, band)


class Record(NamedTuple):
    """A record whose CRC held, found at ``offset``."""

    kind: int
    address: int
    payload: bytes
    offset: int

    @property
    def size(self) -> int:
        return HEAD_BYTES + len(self.payload) + CRC_BYTES


def frame(kind: int, address: int, payload: bytes) -> bytes:
    body = _HEAD.pack(SYNC, address << 8 | kind, len(payload)) + payload
    return body + zlib.crc32(body).to_bytes(CRC_BYTES, "little")


def file_order(framed: bytes) -> tuple[int, int]:
    """The sort key of a framed record: its kind, then its address."""
    address, kind = divmod(_HEAD.unpack_from(framed)[1], 256)
    return kind, address


def scan(data: bytes | mmap) -> Iterator[Record]:
    """Every intact record of ``data``, skipping whatever lies between them."""
    start = data.find(SYNC, 0)
    while 0 <= start <= len(data) - HEAD_BYTES - CRC_BYTES:
        _, tag, length = _HEAD.unpack_from(data, start)
        end = start + HEAD_BYTES + length
        body, stated = data[start:end], data[end : end + CRC_BYTES]
        if zlib.crc32(body).to_bytes(CRC_BYTES, "little") == stated:
            yield Record(tag & 0xFF, tag >> 8, body[HEAD_BYTES:], start)
            start = data.find(SYNC, end + CRC_BYTES)
        else:
            start = data.find(SYNC, start + 1)
