"""`receive`: rebuild `.rhb` files from packets that are lost, repeated, corrupt or out of order."""

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import zfec
from filelock import FileLock
from spacepackets.ccsds.spacepacket import PacketType

from cloudsieve.errors import BadInput
from cloudsieve.files import draft_folder
from cloudsieve.ground import kiss
from cloudsieve.ground.downlink import mapped, packet_at
from cloudsieve.ground.housekeeping import Gatherer, Housekeeping, extend_history, read_history
from cloudsieve.ground.store import REPORT, REQUESTS, Rebuilt, Store
from cloudsieve.ground.store import id_in_name as id_in_name
from cloudsieve.mission import Mission
from cloudsieve_golden.downlink.layout import CRC_BYTES, PRIMARY_BYTES, VERSION, PacketKind
from cloudsieve_golden.downlink.packets import (
    GROUP,
    Gone,
    Piece,
    contents,
    parse_packet,
    space_packet,
)

# A version 1 packet has one piece: after the version, the file's id and size, and the offset.
_VERSION_1 = struct.Struct(">x5sII")
_FRAMING = (
    "A likely cause is framing that cuts into the packets: save them bare or as a KISS file, "
    "without transfer frames or channel coding."
)


@dataclass(frozen=True)
class Received:
    """``skipped_bytes`` belonged to damaged packets or to other applications.

    ``recovered_packets`` were lost, and rebuilt from parity. ``report`` is for the uplink.
    ``warnings`` name the captures that are mostly something else than our packets. ``lost`` says,
    by id, why a file of which the folder has nothing will never come. ``housekeeping`` is that of
    these passes, in order.
    """

    packets: int
    recovered_packets: int
    skipped_bytes: int
    requests: Path
    report: Path
    files: list[Rebuilt]
    warnings: list[str]
    lost: dict[str, str]
    housekeeping: list[Housekeeping]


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
    """The pieces in some recordings: those of intact packets, then those that parity gives.

    ``gone`` and ``housekeeping`` gather what else the spacecraft says, as the pieces are read.
    """

    def __init__(self, streams: Sequence[Path], apid: int) -> None:
        self.streams, self.apid = streams, apid
        self.packets = self.recovered = 0
        self.gone: list[Gone] = []
        self.housekeeping = Gatherer()
        # By tag and place, where each packet of a group lies: its stream, start and length.
        self._groups: dict[int, dict[int, tuple[Path, int, int]]] = defaultdict(dict)
        self._shapes: dict[int, tuple[int, int, int]] = {}

    def __iter__(self) -> Iterator[Piece]:
        for path in self.streams:
            for start, packet in intact_packets(path, self.apid):
                self.packets += 1
                yield from self._of_packet(path, start, packet)
        for tag, shape in self._shapes.items():
            for body in self._recover(self._groups[tag], *shape):
                self.recovered += 1
                yield from self._of_body(body)

    def _of_packet(self, path: Path, start: int, packet: bytes) -> Iterator[Piece]:
        version = packet[PRIMARY_BYTES]
        if not 1 <= version <= VERSION:
            raise BadInput(f"the packets are version {version}; this release reads up to {VERSION}")
        if version == 1:
            if data := packet[PRIMARY_BYTES + _VERSION_1.size : -CRC_BYTES]:
                identity, size, offset = _VERSION_1.unpack_from(packet, PRIMARY_BYTES)
                if offset + len(data) <= size:
                    yield Piece(identity, size, offset, data)
        elif packet[PRIMARY_BYTES + 1] == PacketKind.HOUSEKEEPING:
            self.housekeeping.add(packet)
        elif parsed := parse_packet(packet):
            kind, place, tag, body = parsed
            if kind == PacketKind.PARITY:
                self._shapes[tag], body = GROUP.unpack_from(body), body[GROUP.size :]
            else:
                yield from self._of_body(body)
            if tag:
                end = start + len(packet) - CRC_BYTES
                self._groups[tag][place] = path, end - len(body), len(body)

    def _of_body(self, body: bytes) -> Iterator[Piece]:
        for content in contents(body):
            if isinstance(content, Gone):
                self.gone.append(content)
            else:
                yield content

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


def receive(
    streams: Sequence[Path | str],
    out: Path | str,
    *,
    mission: Mission | None = None,
    force: bool = False,
) -> Received:
    """Add the packets of some passes to the files in ``out``, and list what is still missing.

    A capture holds bare packets, or is a KISS file. A file keeps each byte at its true offset,
    with zeros in the holes, so it decodes as it is.
    """
    apid, out, paths = (mission or Mission()).link.apid, Path(out), list(map(Path, streams))
    for path in paths:
        if not path.is_file():
            raise BadInput(f"{path} is not a file of packets")
    with TemporaryDirectory() as unframed:
        captures = [_read(path, apid, Path(unframed, str(at))) for at, path in enumerate(paths)]
        if not any(capture.packet_bytes for capture in captures):
            raise BadInput(
                f"no intact space packet of APID {apid} is in {', '.join(map(str, streams))}. "
                f"{_FRAMING} If the link uses another APID, give --mission."
            )
        reception = Reception([capture.packets for capture in captures], apid)
        with draft_folder(out) as scratch, FileLock(out / ".lock"):
            store, history = Store(out, scratch), read_history(out)
            for (file_id, size), pieces in groupby(reception, lambda piece: piece[:2]):
                store.add(file_id.hex(), size, pieces)
            files = store.save(reception.gone, apid, inputs=paths, force=force)
            # Captures may be named in any order.
            housekeeping = sorted(reception.housekeeping.found, key=lambda each: each.packets)
            extend_history(out, history, housekeeping)
    warnings = [
        f"Only {100 * each.packet_bytes // each.size}% of {path} is intact packets of APID "
        f"{apid}. {_FRAMING} The rest may also be noise, or another application's packets."
        for path, each in zip(paths, captures, strict=True)
        if 2 * each.packet_bytes < each.size
    ]
    skipped = sum(capture.size - capture.packet_bytes for capture in captures)
    return Received(
        reception.packets,
        reception.recovered,
        skipped,
        out / REQUESTS,
        out / REPORT,
        files,
        warnings,
        store.lost,
        housekeeping,
    )


class _Capture(NamedTuple):
    """``packets`` is a file of ``size`` bytes with no framing, of which so many are our packets."""

    packets: Path
    size: int
    packet_bytes: int


def _read(path: Path, apid: int, spare: Path) -> _Capture:
    """A capture as it is or as KISS, whichever gives more. KISS has no mark to know it by."""

    def measured(file: Path) -> _Capture:
        intact = sum(len(packet) for _, packet in intact_packets(file, apid))
        return _Capture(file, file.stat().st_size, intact)

    bare = measured(path)
    if bare.packet_bytes == bare.size:
        return bare
    with mapped(path) as capture:
        spare.write_bytes(kiss.unwrapped(capture))
    unwrapped = measured(spare)
    # Short packets with nothing to escape are found either way.
    return unwrapped if unwrapped.packet_bytes >= max(bare.packet_bytes, 1) else bare
