"""A `.rhb` file, whole or not: its parts' headers, and an index of the intact records."""

import threading
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.files import marked
from cloudsieve_golden import capture
from cloudsieve_golden.capture import Capture, PartKind
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats import checksums, codestream, grids, nodata, records
from cloudsieve_golden.formats.header import Header, Reason, parse_header
from cloudsieve_golden.formats.records import (
    CRC_BYTES,
    HEAD_BYTES,
    MAX_PAYLOAD,
    Kind,
    Place,
    Record,
)

_CHECKSUM_VERSION = 3
_CHUNK = 1 << 20
_BUFFER_BYTES = 1 << 16  # A strip's packets of one resolution lie together.
_LONGEST_RECORD = HEAD_BYTES + MAX_PAYLOAD + CRC_BYTES

is_rhb = marked(start=records.SYNC + bytes([Kind.HEADER]))


class Undecodable(BadInput):
    """A file gives no picture. Commands that take many files go on with the others."""


class NoHeader(Undecodable):
    """After a pass with losses this is no fault: the header may come with the next."""


class Extent(NamedTuple):
    """Where a record lies in its file, framing included."""

    offset: int
    size: int


class Packets(NamedTuple):
    """A strip's packets, in the order of `codestream.places`. A lost one is empty.

    ``checksums`` ended those of the finest resolution. There are none if detail is dropped.
    """

    payloads: list[bytes]
    checksums: list[int]

    @property
    def tile_body(self) -> bytes:
        return b"".join([payload or codestream.EMPTY_PACKET for payload in self.payloads])


# By kind, then by address.
Extents = dict[int, dict[int, Extent]]


def scan_file(file: IO[bytes]) -> Iterator[Record]:
    """Every intact record of a file of any size."""
    start = 0
    while True:
        file.seek(start)
        chunk = file.read(_CHUNK)
        if len(chunk) < _CHUNK:
            yield from records.scan(chunk, start)
            return
        # Beyond this limit, the chunk may cut a record short, and a false one could lie within it.
        limit, last = start + _CHUNK - _LONGEST_RECORD, None
        for record in records.scan(chunk, start):
            if record.offset > limit:
                break
            yield (last := record)
        start = max(last.offset + last.size, limit) if last else limit


def no_data_places(coding: Coding, strip: int) -> list[Place]:
    """The no-data records that pass 2 writes for a strip."""
    rows = 0 if coding.fill is None else -(-coding.height // nodata.ROWS)
    return [Place(0, strip, row, group.start) for group in coding.groups for row in range(rows)]


def has_pass_2(header: Header) -> bool:
    """False for a part that was dropped, or whose byte budget had room only for a preview."""
    return header.verdict.keep and header.coding.kept_resolutions > 0


class RhbPart:
    """A segment or a region. ``extents[kind][address]`` locates each of its intact records."""

    def __init__(
        self,
        name: str,
        version: int,
        header: Header,
        extents: Extents,
        read: Callable[[Iterable[Extent | None]], list[bytes]],
    ) -> None:
        self.name, self.version, self.header, self.coding = name, version, header, header.coding
        self.extents, self._read = extents, read

    @cached_property
    def classes(self) -> NDArray[np.uint8]:
        return grids.parse_mask(self.header, self._records(Kind.MASK))

    @cached_property
    def water(self) -> NDArray[np.bool_]:
        return grids.parse_water(self.header, self._records(Kind.MASK))

    @cached_property
    def preview(self) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        return grids.parse_preview(self.header, self._records(Kind.PREVIEW))

    @property
    def lacks_low_pass(self) -> bool:
        coding, arrived = self.coding, self.extents[Kind.PACKET]
        places = np.ndindex(len(coding.strips), coding.packet_rows(0), coding.bands)
        return any(Place(0, *place).address not in arrived for place in places)

    def _records(self, kind: Kind) -> Iterator[Record]:
        extents = self.extents[kind]
        payloads = self._read(extents.values())
        for (address, extent), payload in zip(extents.items(), payloads, strict=True):
            yield Record(kind, address, payload, extent.offset, self.coding.part)

    def no_data(self, strip: int) -> dict[Place, bytes]:
        """The payloads of those of a strip's no-data records that arrived."""
        extents = self.extents[Kind.NO_DATA]
        places = [place for place in no_data_places(self.coding, strip) if place.address in extents]
        return dict(zip(places, self._read(extents[p.address] for p in places), strict=True))

    def packets(self, strip: int) -> Packets:
        first, extents = Place(0, strip, 0, 0).address, self.extents[Kind.PACKET]
        payloads = self._read([extents.get(first + at) for at in self._first_strips_addresses])
        stated = []
        for at in self._with_checksums:
            stated.append(int.from_bytes(payloads[at][-checksums.BYTES :], "little"))
            payloads[at] = payloads[at][: -checksums.BYTES]
        return Packets(payloads, [] if self.coding.drops_detail else stated)

    @cached_property
    def _first_strips_addresses(self) -> list[int]:
        return [place.address for place in self._first_strips_places]

    @cached_property
    def _first_strips_places(self) -> list[Place]:
        return list(codestream.places(self.coding, 0))

    @cached_property
    def _with_checksums(self) -> list[int]:
        places = self._first_strips_places if self.version >= _CHECKSUM_VERSION else ()
        return [at for at, place in enumerate(places) if checksums.is_carried(self.coding, place)]

    def bytes_of(self, kind: Kind) -> int:
        return sum(extent.size for extent in self.extents[kind].values())

    def bytes_by_resolution(self) -> list[int]:
        totals = [0] * (self.coding.levels + 1)
        for address, extent in self.extents[Kind.PACKET].items():
            if (resolution := Place.at(address).resolution) < len(totals):
                totals[resolution] += extent.size
        return totals


class Rhb:
    """``headers`` has each part whose header arrived, by number; ``capture`` is the scene's.

    Payloads are read on demand. ``record_bytes`` counts the intact records, of any part.
    """

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name, self._file, self._lock = name, file, threading.Lock()
        # By part, two words a record: its address, kind and size, then its offset. A long strip has
        # millions of records, too many to keep as objects.
        self._index: dict[int, array[int]] = defaultdict(lambda: array("Q"))
        payloads: dict[int, bytes] = {}
        self.record_bytes = 0
        header_kind, known_kinds = int(Kind.HEADER), frozenset(map(int, Kind))
        for kind, address, payload, offset, part in scan_file(file):
            if kind == header_kind and payloads.setdefault(part, payload) != payload:
                raise self._mixed()
            if kind in known_kinds:
                size = HEAD_BYTES + len(payload) + CRC_BYTES
                self._index[part].extend((address << 32 | kind << 24 | size, offset))
                self.record_bytes += size
        self.size = file.seek(0, 2)
        if not payloads:
            raise NoHeader(self._why_no_header())
        try:
            self.headers = {n: _consistent(parse_header(payloads[n]), n) for n in sorted(payloads)}
        except ValueError as error:
            raise Undecodable(f"{name} has a header that cannot be used: {error}") from None
        self.version = payloads[min(payloads)][0]
        kinds = {number: header.capture.extent.kind for number, header in self.headers.items()}
        self.regions = [number for number, kind in kinds.items() if kind is PartKind.REGION]
        self.segments = [number for number, kind in kinds.items() if kind is not PartKind.REGION]
        first = self.headers[(self.segments or self.regions)[0]].capture
        self.part_count, self.capture = first.extent.parts, _whole_scene(first)
        self.coding = self.capture.coding
        self._check_parts(first)

    def _check_parts(self, first: Capture) -> None:
        if any(_identity(each.capture) != _identity(first) for each in self.headers.values()):
            raise self._mixed()
        next_row = 0
        for part in (self.headers[number].capture for number in self.segments):
            if part.extent.top < next_row or part.coding.width != self.coding.width:
                raise self._mixed()
            next_row = part.extent.top + part.coding.height

    def _mixed(self) -> Undecodable:
        return Undecodable(f"{self.name} holds more than one scene; keep one scene to a file")

    def _why_no_header(self) -> str:
        if found := sum(map(len, self._index.values())) // 2:
            return (
                f"{self.name} has {found} intact records, but its header is lost or damaged, "
                "and nothing decodes without it; ask for the start of the file again"
            )
        if not self.size:
            return f"{self.name} is empty"
        return f"{self.name} is not a .rhb file, or its header is cut short or damaged"

    def part(self, number: int) -> RhbPart:
        """One of the parts in ``headers``. Its index is unpacked anew, and freed with it."""
        extents: Extents = {kind: {} for kind in Kind}
        index = self._index[number]
        for word, offset in zip(index[::2], index[1::2], strict=True):
            extents[word >> 24 & 0xFF][word >> 32] = Extent(offset, word & 0xFFFFFF)
        name = f"{self.name}, part {number}" if self.part_count > 1 else self.name
        return RhbPart(name, self.version, self.headers[number], extents, self._payloads)

    def parts(self) -> Iterator[RhbPart]:
        return map(self.part, self.headers)

    def _payloads(self, extents: Iterable[Extent | None]) -> list[bytes]:
        """Empty for a record that is not there."""
        seek, read, payloads = self._file.seek, self._file.read, []
        with self._lock:
            for extent in extents:
                if extent:
                    seek(extent.offset + HEAD_BYTES)
                payloads.append(read(extent.size - HEAD_BYTES - CRC_BYTES) if extent else b"")
        return payloads


def _consistent(header: Header, number: int) -> Header:
    """Refuse a size that pass 1's count of pixels contradicts; it could decode to gigabytes."""
    coding, counted = header.coding, header.verdict.valid_pixels
    if coding.part != number:
        raise ValueError(f"it is that of part {coding.part} but is stamped as part {number}")
    pixels = coding.width * coding.height
    possible = counted == pixels if coding.fill is None else counted <= pixels
    # Margins are not counted, and a segment's cells do not end where its rows do.
    comparable = header.capture.extent.parts == 1 and not any(header.capture.margins)
    if comparable and not possible and header.verdict.reason != Reason.UPSET:
        raise ValueError(f"it claims {coding.width} x {coding.height} pixels but counts {counted}")
    return header


def _whole_scene(part: Capture) -> Capture:
    height, width = part.scene_shape
    coding = replace(part.coding, width=width, height=height, part=0, continued=False)
    return replace(part, coding=coding, extent=capture.Extent())


def _identity(part: Capture) -> tuple[object, ...]:
    """What all the parts of one scene have in common."""
    coding = part.coding
    samples = coding.depth, coding.signed, coding.fill, coding.levels, coding.strip_width
    scene = part.scene_id, part.time, part.bands, part.metadata, part.scene_shape
    return *samples, *scene, part.extent.parts


@contextmanager
def open_rhb(path: Path | str) -> Iterator[Rhb]:
    path = Path(path)
    if not path.is_file():
        raise BadInput(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    try:
        file = path.open("rb", _BUFFER_BYTES)
    except PermissionError as error:
        raise Undecodable(f"{path} cannot be read: {error.strerror}") from None
    with file:
        yield Rhb(file, str(path))


def rhb_files_in(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.glob("[!.]*.rhb") if path.is_file())
    if not paths:
        raise BadInput(f"{folder} holds no .rhb file")
    return paths
