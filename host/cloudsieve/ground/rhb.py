"""A `.rhb` file, whole or not: its header, and an index of the records that are intact."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.files import marked
from cloudsieve_golden import grids, nodata, records
from cloudsieve_golden.coding import Coding
from cloudsieve_golden.header import Header, Reason, parse_header
from cloudsieve_golden.records import CRC_BYTES, HEAD_BYTES, MAX_PAYLOAD, Kind, Place, Record

_CHUNK = 8 << 20
_LONGEST_RECORD = HEAD_BYTES + MAX_PAYLOAD + CRC_BYTES

is_rhb = marked(start=records.SYNC + bytes([Kind.HEADER]))


class Extent(NamedTuple):
    """Where a record lies in its file, framing included."""

    offset: int
    size: int


# By kind, then by address.
Extents = dict[int, dict[int, Extent]]


def scan_file(file: IO[bytes]) -> Iterator[Record]:
    """Every intact record of a file of any size."""
    start = 0
    while True:
        file.seek(start)
        chunk, end = file.read(_CHUNK), 0
        last = len(chunk) < _CHUNK
        for record in records.scan(chunk):
            # Further on, a record that the chunk cuts short could hide behind this one.
            if not last and record.offset > _CHUNK - _LONGEST_RECORD:
                break
            end = record.offset + record.size
            yield record._replace(offset=start + record.offset)
        if last:
            return
        start += max(end, _CHUNK - _LONGEST_RECORD)


def no_data_places(coding: Coding, strip: int) -> list[Place]:
    """The no-data records that pass 2 writes for a strip."""
    rows = 0 if coding.fill is None else -(-coding.height // nodata.ROWS)
    return [Place(0, strip, row, 0) for row in range(rows)]


def _consistent(header: Header) -> Header:
    """A size that pass 1's count of pixels belies would decode to gigabytes of nothing."""
    coding, counted = header.coding, header.verdict.valid_pixels
    pixels = coding.width * coding.height
    possible = counted == pixels if coding.fill is None else counted <= pixels
    if not possible and header.verdict.reason != Reason.UPSET:
        raise ValueError(f"it claims {coding.width} x {coding.height} pixels but counts {counted}")
    return header


class RhbFile:
    """``extents[kind][address]`` locates each intact record; payloads are read on demand."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name, self._file, self._lock = name, file, threading.Lock()
        self.extents: Extents = {kind: {} for kind in Kind}
        self._grids: list[Record] = []
        header = None
        for record in scan_file(file):
            if record.kind == Kind.HEADER:
                if header not in (None, record.payload):
                    raise BadInput(f"{name} holds more than one scene; keep one scene to a file")
                header = record.payload
                try:
                    self.header = _consistent(parse_header(header))
                except ValueError as error:
                    raise BadInput(f"{name} has a header that cannot be used: {error}") from None
            elif record.kind in (Kind.MASK, Kind.PREVIEW):
                self._grids.append(record)
            if record.kind in self.extents:
                self.extents[record.kind][record.address] = Extent(record.offset, record.size)
        self.size = file.seek(0, 2)
        if header is None:
            raise BadInput(self._why_no_header())
        self.coding = self.header.coding

    def _why_no_header(self) -> str:
        if found := sum(map(len, self.extents.values())):
            return (
                f"{self.name} has {found} intact records, but its header is lost or damaged, "
                "and nothing decodes without it; ask for the start of the file again"
            )
        if not self.size:
            return f"{self.name} is empty"
        return f"{self.name} is not a .rhb file, or its header is cut short or damaged"

    @cached_property
    def classes(self) -> NDArray[np.uint8]:
        return grids.parse_mask(self.header, self._grids)

    @cached_property
    def preview(self) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        return grids.parse_preview(self.header, self._grids)

    def payloads(self, kind: Kind, places: Iterable[Place]) -> dict[Place, bytes]:
        """The payloads of those of ``places`` that arrived."""
        found = {}
        with self._lock:
            for place in places:
                if extent := self.extents[kind].get(place.address):
                    self._file.seek(extent.offset + HEAD_BYTES)
                    found[place] = self._file.read(extent.size - HEAD_BYTES - CRC_BYTES)
        return found

    def bytes_of(self, kind: Kind) -> int:
        return sum(extent.size for extent in self.extents[kind].values())

    def bytes_by_resolution(self) -> list[int]:
        totals = [0] * (self.coding.levels + 1)
        for address, extent in self.extents[Kind.PACKET].items():
            if (resolution := Place.at(address).resolution) < len(totals):
                totals[resolution] += extent.size
        return totals


@contextmanager
def open_rhb(path: Path | str) -> Iterator[RhbFile]:
    path = Path(path)
    if not path.is_file():
        raise BadInput(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    with path.open("rb") as file:
        yield RhbFile(file, str(path))
