"""The framing of `.rhb` records: sync, kind, address, length, payload, CRC-32."""

import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from mmap import mmap
from typing import NamedTuple

from cloudsieve_golden.coding.parameters import MAX_PARTS

SYNC = b"\xc5\x1e"
HEAD_BYTES = 8
CRC_BYTES = 4
MAX_PAYLOAD = 0xFFFF
# Little-endian: the sync, a word with the kind, the group and the address, and the length.
_HEAD = struct.Struct("<2sIH")

KIND_BITS, GROUP_BITS, ADDRESS_BITS = 6, 2, 24

# Widths of the fields of a packet's address, least significant first. "band" counts within the
# group. `Place.address` and `Record.address` carry the group above these bits.
PLACE_BITS = {"band": 2, "row": 10, "strip": 8, "resolution": 4}
_BAND_BITS, _ROW_BITS, _STRIP_BITS, _ = PLACE_BITS.values()
# Odd, so a stamp gives its part back. It spreads the stamps so far that no damage to one byte of
# a CRC turns one into another.
STAMP_FACTOR = 0x9E3779B1
_STAMP_INVERSE = pow(STAMP_FACTOR, -1, 1 << 32)


class Kind(IntEnum):
    """Record kinds, in the order that they take in a file."""

    HEADER = 1
    MASK = 2
    PREVIEW = 3
    NO_DATA = 4
    PACKET = 5


class Place(NamedTuple):
    """Where a record from the FPGA belongs. Addresses sort in file order."""

    resolution: int
    strip: int
    row: int
    band: int

    @property
    def address(self) -> int:
        resolution, strip, row, band = self
        group, lane = divmod(band, 1 << _BAND_BITS)
        within = ((resolution << _STRIP_BITS | strip) << _ROW_BITS | row) << _BAND_BITS | lane
        return group << ADDRESS_BITS | within

    @classmethod
    def at(cls, address: int) -> "Place":
        group, address = divmod(address, 1 << ADDRESS_BITS)
        address, lane = divmod(address, 1 << _BAND_BITS)
        address, row = divmod(address, 1 << _ROW_BITS)
        return cls(*divmod(address, 1 << _STRIP_BITS), row, group << _BAND_BITS | lane)


class Record(NamedTuple):
    """A record whose CRC held, found at ``offset``."""

    kind: int
    address: int
    payload: bytes
    offset: int
    part: int = 0

    @property
    def size(self) -> int:
        return HEAD_BYTES + len(self.payload) + CRC_BYTES


def stamp(part: int) -> int:
    """What a part's CRCs are XORed with, so that no hole can pass a record to another part."""
    return part * STAMP_FACTOR % (1 << 32)


def frame(kind: int, address: int, payload: bytes, part: int = 0) -> bytes:
    group, within = divmod(address, 1 << ADDRESS_BITS)
    body = _HEAD.pack(SYNC, within << 8 | group << KIND_BITS | kind, len(payload)) + payload
    return body + (zlib.crc32(body) ^ stamp(part)).to_bytes(CRC_BYTES, "little")


def file_order(framed: bytes) -> tuple[int, int]:
    """The sort key of a framed record within its part: its kind, then its address."""
    return _kind_and_address(_HEAD.unpack_from(framed)[1])


def scan(data: bytes | mmap, origin: int = 0) -> Iterator[Record]:
    """Every intact record of ``data``, which lies at the offset ``origin`` of its file."""
    start = data.find(SYNC, 0)
    while 0 <= start <= len(data) - HEAD_BYTES - CRC_BYTES:
        _, tag, length = _HEAD.unpack_from(data, start)
        end = start + HEAD_BYTES + length
        body, stated = data[start:end], data[end : end + CRC_BYTES]
        part = (zlib.crc32(body) ^ int.from_bytes(stated, "little")) * _STAMP_INVERSE % (1 << 32)
        if part < MAX_PARTS and len(stated) == CRC_BYTES:
            yield Record(*_kind_and_address(tag), body[HEAD_BYTES:], origin + start, part)
            start = data.find(SYNC, end + CRC_BYTES)
        else:
            start = data.find(SYNC, start + 1)


def _kind_and_address(tag: int) -> tuple[int, int]:
    group, kind = divmod(tag & 0xFF, 1 << KIND_BITS)
    return kind, group << ADDRESS_BITS | tag >> 8
