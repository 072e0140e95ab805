"""CCSDS space packets (CCSDS 133.0-B-2) that carry pieces of files, and parity over groups of them.

The parity is a Reed-Solomon erasure code: any k of a group's packets give its k data packets.
"""

import struct
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import zfec
from spacepackets.ccsds.spacepacket import PacketType, SequenceFlags, SpacePacketHeader

from cloudsieve_golden.downlink.layout import (
    CRC_BYTES,
    DATA_HEAD_BYTES,
    ID_BYTES,
    MAX_PIECE_BYTES,
    NAMES_FILE,
    NOTICE_BYTES,
    PARITY_HEAD_BYTES,
    PIECE_HEAD_BYTES,
    PLAIN_HEAD_BYTES,
    PRIMARY_BYTES,
    SEQUENCE_COUNTS,
    VERSION,
    Area,
    Loss,
    PacketKind,
    PassSettings,
)

# Big-endian, as CCSDS is.
SECONDARY = struct.Struct(">BBBI")
GROUP = struct.Struct(">BBI")
_PIECE = struct.Struct(">HI")
_NOTICE = struct.Struct(f">H{ID_BYTES}sBHIHI")


class Stored(Protocol):
    """A file in mass memory. Bytes will do."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> bytes: ...


class Piece(NamedTuple):
    file_id: bytes
    file_size: int
    offset: int
    data: bytes


class Gone(NamedTuple):
    """No more of this area will come. With no area, the whole file has left the spacecraft."""

    file_id: bytes
    reason: Loss
    area: Area | None


class Packet(NamedTuple):
    kind: PacketKind
    place: int
    tag: int
    body: bytes


def space_packet(kind: PacketType, apid: int, count: int, data: bytes) -> bytes:
    """The primary header, ``data``, and a CRC-32 of both."""
    header = SpacePacketHeader(
        packet_type=kind,
        apid=apid,
        seq_count=count % SEQUENCE_COUNTS,
        data_len=len(data) + CRC_BYTES - 1,
        sec_header_flag=True,
        seq_flags=SequenceFlags.UNSEGMENTED,
    )
    packet = bytes(header.pack()) + data
    return packet + zlib.crc32(packet).to_bytes(CRC_BYTES, "big")


def size_of(file_id: bytes) -> int:
    return int.from_bytes(file_id[-4:], "big")


def parse_packet(packet: bytes) -> Packet | None:
    """An intact packet of version 2 or 3. None if it is too short, or of a kind to skip."""
    if len(packet) <= PLAIN_HEAD_BYTES + CRC_BYTES:
        return None
    kind = packet[PLAIN_HEAD_BYTES - 1]
    if kind == PacketKind.PLAIN:
        return Packet(PacketKind.PLAIN, 0, 0, packet[PLAIN_HEAD_BYTES:-CRC_BYTES])
    if kind > PacketKind.PARITY or len(packet) <= PARITY_HEAD_BYTES + CRC_BYTES:
        return None
    _, _, place, tag = SECONDARY.unpack_from(packet, PRIMARY_BYTES)
    return Packet(PacketKind(kind), place, tag, packet[DATA_HEAD_BYTES:-CRC_BYTES])


def contents(body: bytes) -> Iterator[Piece | Gone]:
    """What a data packet's body holds, up to its padding or to anything malformed."""
    at, file_id = 0, b""
    while at + PIECE_HEAD_BYTES <= len(body):
        length, offset = _PIECE.unpack_from(body, at)
        if length == NAMES_FILE and at + NOTICE_BYTES <= len(body):
            _, named, reason, *area = _NOTICE.unpack_from(body, at)
            at += NOTICE_BYTES
            if reason in list(Loss):
                yield Gone(named, Loss(reason), Area(*area) if any(area) else None)
            continue
        at += PIECE_HEAD_BYTES
        if length & NAMES_FILE:
            length, file_id, at = length - NAMES_FILE, body[at : at + ID_BYTES], at + ID_BYTES
        if not length or at + length > len(body) or offset + length > size_of(file_id):
            return
        yield Piece(file_id, size_of(file_id), offset, body[at : at + length])
        at += length


class Packer:
    """Fills one pass's packets, and gives each to ``transmit``. ``count`` numbers the next one."""

    def __init__(
        self, settings: PassSettings, apid: int, count: int, transmit: Callable[[bytes], object]
    ) -> None:
        self.count, self.data_bytes = count, 0
        self._settings, self._apid, self._transmit = settings, apid, transmit
        head = PARITY_HEAD_BYTES if settings.parity_packets else PLAIN_HEAD_BYTES
        self._body_bytes: int = settings.packet_bytes - head - CRC_BYTES
        self._framing = min(head, DATA_HEAD_BYTES) + CRC_BYTES
        self._parity_bytes: int = settings.parity_packets * settings.packet_bytes
        # The open group's parity is paid for in advance.
        self._room: int = settings.bytes - self._parity_bytes
        self._body, self._group, self._tag = bytearray(), list[bytes](), 0
        self._file_id, self._piece_at, self._piece_end = b"", 0, 0

    @property
    def left(self) -> int:
        """Bytes of the pass that are not yet spoken for."""
        return max(self._room - len(self._body), 0)

    def send_housekeeping(self, data: bytes) -> int:
        """Before all else, if the pass has room for all of it. Returns the bytes that it took."""
        framing = PLAIN_HEAD_BYTES + CRC_BYTES
        starts = range(0, len(data), step := self._settings.packet_bytes - framing)
        if (size := len(data) + framing * len(starts)) > self._settings.bytes:
            return 0
        for start in starts:
            self._send(PacketKind.HOUSEKEEPING, 0, data[start : start + step])
        self._room -= size
        return size

    def put(self, file_id: bytes, file: Stored, start: int, stop: int) -> int:
        """Send a range of a file, as far as the pass has room. Returns where it stopped."""
        body = self._body
        while start < stop:
            same_file = bool(body) and file_id == self._file_id
            length = _PIECE.unpack_from(body, self._piece_at)[0] if same_file else 0
            extends = same_file and start == self._piece_end
            extends = extends and length & MAX_PIECE_BYTES < MAX_PIECE_BYTES
            head = 0 if extends else PIECE_HEAD_BYTES + (0 if same_file else ID_BYTES)
            if (space := self._space - head) <= 0:
                if not body:
                    break
                self._end_packet()
                continue
            if not extends:
                length, self._piece_at = 0 if same_file else NAMES_FILE, len(body)
                self.data_bytes += head + (0 if body else self._framing)
                body += _PIECE.pack(length, start) + (b"" if same_file else file_id)
            size = min(stop - start, space, MAX_PIECE_BYTES - (length & MAX_PIECE_BYTES))
            struct.pack_into(">H", body, self._piece_at, length + size)
            body += file[start : start + size]
            self.data_bytes += size
            self._file_id, self._piece_end = file_id, (start := start + size)
        return start

    def tell(self, gone: Gone) -> bool:
        """Send a notice, if the pass has room for it."""
        if self._body and self._space < NOTICE_BYTES:
            self._end_packet()
        if self._space < NOTICE_BYTES:
            return False
        self.data_bytes += NOTICE_BYTES + (0 if self._body else self._framing)
        self._body += _NOTICE.pack(NAMES_FILE, *gone[:2], *(gone.area or Area(0, 0, 0, 0)))
        self._file_id = b""
        return True

    def finish(self) -> None:
        if self._body:
            self._end_packet()
        if self._group:
            self._end_group()

    @property
    def _space(self) -> int:
        """What the open packet's body can still take."""
        return min(self._body_bytes, self._room - self._framing) - len(self._body)

    def _send(self, kind: PacketKind, place: int, data: bytes) -> None:
        secondary = SECONDARY.pack(VERSION, kind, place, self._tag)
        if kind > PacketKind.PARITY:
            secondary = secondary[: PLAIN_HEAD_BYTES - PRIMARY_BYTES]
        self._transmit(space_packet(PacketType.TM, self._apid, self.count, secondary + data))
        self.count += 1

    def _end_packet(self) -> None:
        body = bytes(self._body)
        if self._parity_bytes and not self._group:
            self._tag = zlib.crc32(body, self.count % SEQUENCE_COUNTS)
        kind = PacketKind.DATA if self._parity_bytes else PacketKind.PLAIN
        self._send(kind, len(self._group), body)
        self._room -= self._framing + len(body)
        self._body.clear()
        if self._parity_bytes:
            self._group.append(body.ljust(self._body_bytes, b"\0"))
            if len(self._group) == self._settings.data_packets:
                self._end_group()

    def _end_group(self) -> None:
        """A group that ends early is coded as if its other packets were zeros."""
        nominal, parity = self._settings.data_packets, self._settings.parity_packets
        head = GROUP.pack(nominal, len(self._group), zlib.crc32(b"".join(self._group)))
        bodies = self._group + [bytes(self._body_bytes)] * (nominal - len(self._group))
        places = tuple(range(nominal, nominal + parity))
        symbols = zfec.Encoder(nominal, nominal + parity).encode(tuple(bodies), places)
        for place, symbol in zip(places, symbols, strict=True):
            self._send(PacketKind.PARITY, place, head + symbol)
        self._room -= self._parity_bytes
        self._group.clear()
