"""Telecommands to the queue: the ground's report of what it holds, and an operator's requests.

Each stands alone, and may be lost, repeated or late without harm.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from spacepackets.ccsds.spacepacket import PacketType

from cloudsieve_golden.downlink.layout import (
    CRC_BYTES,
    GRANULE_BITS,
    ID_BYTES,
    MAX_COMMAND_BYTES,
    MAX_NUMBER_BYTES,
    MAX_PRIORITY,
    PLAIN_HEAD_BYTES,
    VERSION,
    Area,
    Command,
)
from cloudsieve_golden.downlink.packets import size_of, space_packet

_MAX_PAYLOAD = MAX_COMMAND_BYTES - PLAIN_HEAD_BYTES - CRC_BYTES
_RUNS_AN_ITEM = 44  # Even, and so few that the longest item fits a telecommand.
_REQUEST = struct.Struct(f">{ID_BYTES}sB4I")


class Runs(NamedTuple):
    """Between one of a file's ``edges`` and the next, its bytes are held, missing, held, ..."""

    file_id: bytes
    edges: Sequence[int]


class AreaRequest(NamedTuple):
    """An area of the coded planes. Priority 0 withdraws every request for the file."""

    file_id: bytes
    priority: int
    left: int
    top: int
    width: int
    height: int

    @property
    def area(self) -> Area:
        return Area(*self[2:])


def holding_items(file_id: bytes, missing: Iterable[tuple[int, int]]) -> list[bytes]:
    """One file's share of a report. ``missing`` has its absent ranges of bytes, in order."""
    edges = [0, *(edge for span in missing for edge in span)]
    if edges[-1] < size_of(file_id):
        edges.append(size_of(file_id))
    items = []
    for at in range(0, len(edges) - 1, _RUNS_AN_ITEM):
        runs = [stop - start for start, stop in pairwise(edges[at : at + _RUNS_AN_ITEM + 1])]
        items.append(file_id + b"".join(map(_number, [edges[at], len(runs), *runs])))
    return items


def report(items: Iterable[bytes], apid: int) -> list[bytes]:
    """The telecommands that carry these `holding_items`, and say that nothing else arrived."""
    payloads: list[bytes] = []
    for item in items:
        if payloads and len(payloads[-1]) + len(item) <= _MAX_PAYLOAD:
            payloads[-1] += item
        else:
            payloads.append(item)
    commands = [(Command.HOLDS, payload) for payload in payloads] + [(Command.END_OF_REPORT, b"")]
    return [telecommand(apid, count, *each) for count, each in enumerate(commands)]


def request(wanted: AreaRequest, apid: int) -> bytes:
    return telecommand(apid, 0, Command.REQUEST, _REQUEST.pack(*wanted))


def unwrap(packet: bytes, apid: int) -> tuple[int, int, bytes]:
    """Any telecommand's version, command and payload. Raises ValueError if it is bad."""
    head, payload, stated = (
        packet[:PLAIN_HEAD_BYTES],
        packet[PLAIN_HEAD_BYTES:-CRC_BYTES],
        packet[-CRC_BYTES:],
    )
    if not PLAIN_HEAD_BYTES + CRC_BYTES <= len(packet) <= MAX_COMMAND_BYTES or (
        zlib.crc32(head + payload) != int.from_bytes(stated, "big")
    ):
        raise ValueError("it is damaged, or is not a telecommand")
    if head[:2] != telecommand(apid, 0, Command.REQUEST, b"")[:2] or head[-2] not in (2, VERSION):
        raise ValueError(f"it is not a version 2 or {VERSION} telecommand for APID {apid}")
    return head[-2], head[-1], payload


def parse(packet: bytes, apid: int) -> list[Runs] | AreaRequest | None:
    """A report's or a request's content; None for a report's end. Raises ValueError if bad."""
    version, command, payload = unwrap(packet, apid)
    if command == Command.HOLDS:
        return list(_runs(payload, 1 << GRANULE_BITS if version == 2 else 1))
    if command == Command.END_OF_REPORT and not payload:
        return None
    if command == Command.REQUEST and len(payload) == _REQUEST.size:
        wanted = AreaRequest(*_REQUEST.unpack(payload))
        if wanted.priority <= MAX_PRIORITY:
            return wanted
    raise ValueError("its command is unknown or malformed")


def telecommand(apid: int, count: int, command: int, payload: bytes) -> bytes:
    return space_packet(PacketType.TC, apid, count, bytes([VERSION, command]) + payload)


def _number(value: int) -> bytes:
    """Seven bits a byte, lowest first; the top bit says that more follow."""
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)


def _runs(payload: bytes, unit: int) -> Iterator[Runs]:
    at = 0

    def number() -> int:
        nonlocal at
        value = 0
        for place, byte in enumerate(payload[at : at + MAX_NUMBER_BYTES]):
            value |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                at += place + 1
                return value
        raise ValueError("a number in its report is cut short or too long")

    while at < len(payload):
        file_id, at = payload[at : at + ID_BYTES], at + ID_BYTES
        first, size = number(), size_of(file_id)
        edges = list(accumulate((number() for _ in range(number())), initial=first))
        if edges[-1] * unit >= size + unit:
            raise ValueError("its report runs past the end of a file")
        yield Runs(file_id, [min(edge * unit, size) for edge in edges])
