"""`receive`: rebuild `.rhb` files from packets that are lost, repeated, corrupt or out of order."""

import hashlib
import re
import shutil
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import zfec
from filelock import FileLock
from spacepackets.ccsds.spacepacket import PacketType

from cloudsieve.errors import BadInput
from cloudsieve.files import Recogniser, draft_folder, json_with, writing
from cloudsieve.ground.downlink import id_of, is_packets, mapped, packet_at
from cloudsieve.ground.requests import Holding, Range, gaps, read_holdings, report, write_holdings
from cloudsieve.ground.rhb import open_rhb, scan_file
from cloudsieve.mission import Mission
from cloudsieve_golden.downlink.layout import (
    CRC_BYTES,
    DATA_HEAD_BYTES,
    PARITY_HEAD_BYTES,
    PRIMARY_BYTES,
    VERSION,
    PacketKind,
)
from cloudsieve_golden.downlink.packets import GROUP, SECONDARY, Piece, pieces_in, space_packet

REQUESTS, REPORT = "missing.json", "report.bin"
_ID_IN_NAME = re.compile(r"(?:.*-)?([0-9a-f]{10}|[0-9a-f]{16})\.rhb")
# A version 1 packet has one piece: after the version, the file's id and size, and the offset.
_VERSION_1, _VERSION_1_ID_BYTES = struct.Struct(">x5sII"), 5


@dataclass(frozen=True)
class Rebuilt:
    """``decodable`` says that a header has arrived."""

    path: Path
    size: int
    missing_bytes: int
    missing: list[Range]
    decodable: bool


@dataclass(frozen=True)
class Received:
    """``skipped_bytes`` belonged to damaged packets or to other applications.

    ``recovered_packets`` were lost, and rebuilt from parity. ``report`` is for the uplink.
    """

    packets: int
    recovered_packets: int
    skipped_bytes: int
    requests: Path
    report: Path
    files: list[Rebuilt]


def intact_packets(path: Path, apid: int) -> Iterator[tuple[int, bytes]]:
    """Each telemetry packet of this APID whose CRC holds, with its place in the recording."""
    identification = space_packet(PacketType.TM, apid, 0, b"")[:2]
    with mapped(path) as stream:
        start = stream.find(identification, 0)
        while start >= 0:
            if packet := packet_at(stream, start):
                yield start, packet
            start = stream.find(identification, start + (len(packet) if packet else 1))


class Reception:
    """The pieces in some recordings: those of intact packets, then those that parity gives."""

    def __init__(self, streams: Sequence[Path], apid: int) -> None:
        self.streams, self.apid = streams, apid
        self.packets = self.packet_bytes = self.recovered = 0
        # By tag and place, where each packet of a group lies: its stream, start and length.
        self._groups: dict[int, dict[int, tuple[Path, int, int]]] = defaultdict(dict)
        self._shapes: dict[int, tuple[int, int, int]] = {}

    def __iter__(self) -> Iterator[Piece]:
        for path in self.streams:
            for start, packet in intact_packets(path, self.apid):
                self.packets, self.packet_bytes = self.packets + 1, self.packet_bytes + len(packet)
                yield from self._pieces(path, start, packet[:-CRC_BYTES])
        for tag, shape in self._shapes.items():
            for body in self._recover(self._groups[tag], *shape):
                self.recovered += 1
                yield from pieces_in(body)

    def _pieces(self, path: Path, start: int, packet: bytes) -> Iterator[Piece]:
        version = packet[PRIMARY_BYTES]
        if version not in (1, VERSION):
            raise BadInput(f"the packets are version {version}; this release reads up to {VERSION}")
        if version == 1 and (data := packet[PRIMARY_BYTES + _VERSION_1.size :]):
            identity, size, offset = _VERSION_1.unpack_from(packet, PRIMARY_BYTES)
            if offset + len(data) <= size:
                yield Piece(identity, size, offset, data)
        elif version == VERSION and len(packet) > PARITY_HEAD_BYTES:
            _, kind, place, tag = SECONDARY.unpack_from(packet, PRIMARY_BYTES)
            head = PARITY_HEAD_BYTES if kind == PacketKind.PARITY else DATA_HEAD_BYTES
            if tag:
                self._groups[tag][place] = path, start + head, len(packet) - head
            if kind == PacketKind.PARITY:
                self._shapes[tag] = GROUP.unpack_from(packet, DATA_HEAD_BYTES)
            elif kind == PacketKind.DATA:
                yield from pieces_in(packet[head:])

    @staticmethod
    def _recover(
        group: dict[int, tuple[Path, int, int]], nominal: int, count: int, check: int
    ) -> list[bytes]:
        """The bodies of a group's lost data packets, if enough of its packets arrived."""
        lost = [place for place in range(count) if place not in group]
        parity = [place for place in group if place >= nominal]
        if not 0 < len(lost) <= len(parity) or count > nominal:
            return []
        size = max(length for _, _, length in group.values())
        places = [parity.pop() if place in lost else place for place in range(nominal)]
        symbols = [bytes(size)] * nominal
        for at, place in enumerate(places[:count]):
            path, start, length = group[place]
            with path.open("rb") as stream:
                stream.seek(start)
                symbols[at] = stream.read(length).ljust(size, b"\0")
        bodies = zfec.Decoder(nominal, max(places) + 1).decode(symbols, places)
        # Two groups may share a tag, so only the check vouches for the result.
        mended = zlib.crc32(b"".join(bodies[:count])) == check
        return [bodies[place] for place in lost] if mended else []


def id_in_name(path: Path) -> str | None:
    """The id of a file that `receive` named."""
    return found[1] if (found := _ID_IN_NAME.fullmatch(path.name)) else None


def receive(
    streams: Sequence[Path | str],
    out: Path | str,
    *,
    mission: Mission | None = None,
    force: bool = False,
) -> Received:
    """Add the packets of some passes to the files in ``out``, and list what is still missing.

    A file keeps each byte at its true offset, with zeros in the holes, so it decodes as it is.
    """
    apid, out, paths = (mission or Mission()).link.apid, Path(out), list(map(Path, streams))
    for path in paths:
        if not path.is_file():
            raise BadInput(f"{path} is not a file of packets")
    if not next(iter(Reception(paths, apid)), None):
        raise BadInput(
            f"no intact space packet of APID {apid} is in "
            f"{', '.join(map(str, streams))}; if the link uses another, give --mission"
        )
    with draft_folder(out) as scratch, FileLock(out / ".lock"):
        known = read_holdings(out / REQUESTS) if (out / REQUESTS).exists() else {}
        by_length = sorted(out.glob("*.rhb"), key=lambda path: len(path.name))
        earlier = {id_in_name(path): path for path in by_length}
        reception, drafts = Reception(paths, apid), dict[str, _Draft]()
        for (raw_id, size), run in groupby(reception, lambda piece: piece[:2]):
            if (identity := raw_id.hex()) not in drafts:
                holding = known.pop(identity, None)
                drafts[identity] = _Draft(scratch / identity, size, earlier.get(identity), holding)
            drafts[identity].add(run)
        changed = {identity: draft.finish() for identity, draft in drafts.items()}
        # A whole file may have been archived, but of one that is gone unfinished nothing is held.
        for identity, holding in known.items():
            if holding.missing and identity not in earlier:
                holding.missing = [(0, holding.size)]
        known |= changed
        # A file's name holds its id, so it is ours. One that has just got a name loses its old one.
        names = [name for key, each in changed.items() for name in (f"{key}.rhb", each.file)]
        members: dict[str, Recogniser] = dict.fromkeys(names, lambda _: True)
        members |= {REPORT: is_packets, REQUESTS: json_with("files")}
        with writing(out, members, inputs=paths, force=force) as final:
            for identity, holding in changed.items():
                drafts[identity].path.replace(final / holding.file)
            (final / REPORT).write_bytes(b"".join(report(known, len(changed), apid)))
            write_holdings(final / REQUESTS, known)
    files = [
        Rebuilt(
            out / holding.file,
            holding.size,
            sum(stop - start for start, stop in holding.missing),
            holding.missing,
            decodable=holding.file != f"{identity}.rhb",
        )
        for identity, holding in known.items()
        if identity in earlier or identity in changed
    ]
    skipped = sum(path.stat().st_size for path in paths) - reception.packet_bytes
    files.sort(key=lambda file: file.path)
    return Received(
        reception.packets, reception.recovered, skipped, out / REQUESTS, out / REPORT, files
    )


class _Draft:
    """A file being added to, named by its id: a copy of what earlier passes left, if anything."""

    def __init__(self, path: Path, size: int, earlier: Path | None, listed: Holding | None) -> None:
        self.path, self.size = path, size
        self.held: list[Range] = []
        path.touch()
        if earlier:
            shutil.copyfile(earlier, path)
            self.held = self._intact_records()  # They vouch for themselves, if the list is lost.
            if listed:
                self.held += gaps(listed.missing, path.stat().st_size)

    def add(self, pieces: Iterator[Piece]) -> None:
        with self.path.open("r+b") as file:
            for piece in pieces:
                file.seek(piece.offset)
                file.write(piece.data)
                self.held.append((piece.offset, file.tell()))

    def finish(self) -> Holding:
        missing = gaps(self.held, self.size)
        if not missing and self._true_id() != self.path.name:
            missing = gaps(self._intact_records(), self.size)
        name = f"{self.path.name}.rhb"
        with suppress(BadInput), open_rhb(self.path) as rhb:
            scene = re.sub(r"[^\w.+-]+", "_", rhb.capture.scene_id, flags=re.ASCII)
            name = f"{scene.lstrip('.-')[:100] or 'scene'}-{name}"
        return Holding(file=name, size=self.size, missing=missing)

    def _intact_records(self) -> list[Range]:
        with self.path.open("rb") as file:
            return [(record.offset, record.offset + record.size) for record in scan_file(file)]

    def _true_id(self) -> str:
        if len(self.path.name) != 2 * _VERSION_1_ID_BYTES:
            return id_of(self.path).hex()
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()[:_VERSION_1_ID_BYTES].hex()
