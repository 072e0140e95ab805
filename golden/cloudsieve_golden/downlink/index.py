"""A file's index: its parts, their tiles, and the bytes and the share of clear ground of each.

A tile is one strip, `TILE_ROWS` high, in all bands. The coarsest packets span two tiles, and belong
to both. A file that is not whole, in order and of version 2 or later is one unscreened tile.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from ctypes import sizeof
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.capture import PartKind
from cloudsieve_golden.coding.parameters import BLOCK_ROWS, LANES
from cloudsieve_golden.downlink import layout
from cloudsieve_golden.downlink.layout import FULL_SHARE, TILE_ROWS, UNSCREENED_SHARE, Area, Grade
from cloudsieve_golden.downlink.packets import Stored
from cloudsieve_golden.downlink.ranges import Span
from cloudsieve_golden.formats import grids, nodata, records
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.formats.header import Anomaly, Header, Verdict, parse_header
from cloudsieve_golden.formats.records import CRC_BYTES, HEAD_BYTES, Kind, Place, Record

TrueShare = Callable[[Area], float]
_FRAMING = HEAD_BYTES + CRC_BYTES
_EVERYWHERE = Area(0, 0, 0xFFFF, 0xFFFF)
_GRADE_FLOORS = layout.DOUBTFUL_SHARE, layout.MIXED_SHARE, layout.CLEAR_SHARE


class Tile(NamedTuple):
    """``share`` is its clear ground, out of `FULL_SHARE`. ``spans`` run from coarse to fine."""

    area: Area
    share: int
    is_water: bool
    grade: Grade
    spans: list[Span]

    @property
    def size(self) -> int:
        return sum(stop - start for start, stop in self.spans)


class Part(NamedTuple):
    """``leads`` has the spans of its header, its mask, its preview, and its kinds of record that
    the queue does not know. ``levels`` is 0 for a file that is not understood."""

    area: Area
    share: int
    levels: int
    leads: list[Span]
    tiles: list[Tile]


@dataclass(frozen=True)
class Index:
    """``grade_bytes`` is what each grade takes in mass memory; the leads' includes the index."""

    file_id: bytes
    parts: list[Part]
    verdicts: list[Verdict]
    grade_bytes: list[int]


class Found(NamedTuple):
    kind: int
    address: int
    start: int
    stop: int


def walk(file: Stored, start: int, end: int) -> Iterator[Found]:
    """The records, by their stated lengths, up to any that is broken."""
    while start + _FRAMING <= end:
        head = file[start : start + HEAD_BYTES]
        stop = start + _FRAMING + int.from_bytes(head[-2:], "little")
        if not head.startswith(records.SYNC) or stop > end:
            return
        yield Found(*records.file_order(head), start, stop)
        start = stop


def file_id(file: Stored) -> bytes:
    """A CRC-32 of the records' CRCs and of any bytes after the last record, then the size.

    The records' CRCs already vouch for their payloads, so the ARM need not read those.
    """
    digest = stop = 0
    for *_, stop in walk(file, 0, len(file)):
        digest = zlib.crc32(file[stop - CRC_BYTES : stop], digest)
    digest = zlib.crc32(file[stop : len(file)], digest)
    return digest.to_bytes(4, "big") + len(file).to_bytes(4, "big")


def record_rows(levels: int, kind: int, place: Place) -> tuple[range, int]:
    """The rows of its part that a record spans, and how far beyond them it has a say."""
    level = min(levels, levels + 1 - place.resolution)
    height, reach = BLOCK_ROWS[level] << level, layout.REACH << level
    if kind == Kind.NO_DATA:
        height, reach = nodata.ROWS, 0
    return range(place.row * height, (place.row + 1) * height), reach


def anomalies(verdicts: list[Verdict]) -> tuple[int | None, bool, bool]:
    """A file's score if it is anomalous; whether the run of strange segments that came before it
    becomes a sensor fault in it; and whether that run ends in it."""
    scored = [each for each in verdicts if each.anomaly is not Anomaly.NOT_SCORED]
    end = next((at for at, each in enumerate(scored) if each.anomaly_run <= 1), len(scored))
    faulty = any(each.anomaly is Anomaly.SENSOR_FAULT for each in scored[:end])
    spared = [each for each in scored[end if faulty else 0 :] if each.anomaly is Anomaly.ANOMALOUS]
    return max((each.anomaly_score for each in spared), default=None), faulty, end < len(scored)


def build_index(file: Stored, true_share: TrueShare | None = None) -> Index:
    """``true_share`` stands in for the mask, to show what a perfect one would give."""
    try:
        read = [_read_part(file, found, true_share) for found in _by_part(file)]
        parts, verdicts = [part for part, _ in read], [verdict for _, verdict in read]
    except ValueError:
        whole = Tile(_EVERYWHERE, UNSCREENED_SHARE, False, Grade.DOUBTFUL, [(0, len(file))])
        parts, verdicts = [Part(_EVERYWHERE, 0, 0, [(0, 0)] * 4, [whole])], []
    sizes, items = [0] * len(Grade), list[list[Span]]()
    for part in parts:
        sizes[Grade.LEADS] += sum(stop - start for start, stop in part.leads)
        # Two tiles of one grade store the span that they share once.
        for grade, (start, stop) in {(t.grade, span) for t in part.tiles for span in t.spans}:
            sizes[grade] += stop - start
        items += [part.leads, *(tile.spans for tile in part.tiles)]
    index = sum(sizeof(layout.TileHead) + len(each) * sizeof(layout.StoredSpan) for each in items)
    sizes[Grade.LEADS] += 2 * (index + sizeof(layout.IndexHead))
    return Index(file_id(file), parts, verdicts, sizes)


def _by_part(file: Stored) -> list[list[Found]]:
    parts = list[list[Found]]()
    for found in walk(file, 0, len(file)):
        if found.kind == Kind.HEADER:
            parts.append([])
        elif not parts or found[:2] <= parts[-1][-1][:2]:
            raise ValueError("the records are out of order")
        parts[-1].append(found)
    if not parts or parts[-1][-1].stop != len(file):
        raise ValueError("the file is not whole")
    return parts


def _read_part(
    file: Stored, found: list[Found], true_share: TrueShare | None
) -> tuple[Part, Verdict]:
    def payload(record: Found) -> bytes:
        return file[record.start + HEAD_BYTES : record.stop - CRC_BYTES]

    def span(lowest: int, highest: int) -> Span:
        chosen = [record for record in found if lowest <= record.kind <= highest]
        return (chosen[0].start, chosen[-1].stop) if chosen else (0, 0)

    if payload(found[0])[:1] == b"\1":
        raise ValueError("the firmware does not read version 1")
    header = parse_header(payload(found[0]))
    coding, extent, verdict = header.coding, header.capture.extent, header.verdict
    masks = [Record(x.kind, x.address, payload(x), 0) for x in found if x.kind == Kind.MASK]
    classes, water = grids.parse_mask(header, masks), grids.parse_water(header, masks)
    trusted = verdict.screened and header.capture.trusts_mask
    tiles = []
    for (left, top, width, height), spans in _tile_spans(header, found):
        area = Area(extent.left + left, extent.top + top, width, height)
        rows = slice(top >> coding.levels, -(-(top + height) >> coding.levels))
        cells = rows, slice(left >> coding.levels, -(-(left + width) >> coding.levels))
        share, is_water = UNSCREENED_SHARE, False
        if trusted:
            share, is_water = _clear_share(classes[cells], water[cells])
        if true_share:
            share = int(FULL_SHARE * true_share(area))
        grade = Grade(Grade.CLOUD + sum(share >= floor for floor in _GRADE_FLOORS))
        if extent.kind is not PartKind.SEGMENT:
            grade = Grade.REGION
        elif is_water and grade is not Grade.CLOUD:
            grade = Grade.WATER
        tiles.append(Tile(area, share, is_water, grade, spans))
    cloud = verdict.cloud_pixels // (verdict.valid_pixels // FULL_SHARE + 1)
    leads = [span(kind, kind) for kind in (Kind.HEADER, Kind.MASK, Kind.PREVIEW)]
    leads.append(span(Kind.PACKET + 1, 1 << records.KIND_BITS))
    area = Area(extent.left, extent.top, coding.width, coding.height)
    share = FULL_SHARE - cloud if trusted else UNSCREENED_SHARE
    return Part(area, share, coding.levels, leads, tiles), verdict


def _tile_spans(header: Header, found: list[Found]) -> Iterator[tuple[Area, list[Span]]]:
    """Strip by strip, from the top. A last row of tiles under half height joins the one above."""
    coding, strips = header.coding, header.coding.strips
    last = max((coding.height + TILE_ROWS // 2) // TILE_ROWS, 1) - 1
    tiles = defaultdict[tuple[int, int], dict[tuple[int, int, int], Span]](dict)
    for kind, address, start, stop in found:
        if kind not in (Kind.NO_DATA, Kind.PACKET):
            continue
        place = Place.at(address)
        group, finest = place.band // LANES, coding.levels if kind == Kind.PACKET else 0
        if place.resolution > finest or place.strip >= len(strips) or group * LANES >= coding.bands:
            raise ValueError("a record has no place in its part")
        rows, _ = record_rows(coding.levels, kind, place)
        if rows.start >= coding.height:
            raise ValueError("a record lies below its part")
        for row in range(min(rows.start // TILE_ROWS, last), min(rows[-1] // TILE_ROWS, last) + 1):
            spans, stream = tiles[place.strip, row], (kind, group, place.resolution)
            spans[stream] = spans.get(stream, (start,))[0], stop
    for (strip, row), spans in sorted(tiles.items()):
        columns, top = strips[strip], row * TILE_ROWS
        height = coding.height - top if row == last else TILE_ROWS
        yield Area(columns.start, top, columns.stop - columns.start, height), [*spans.values()]


def _clear_share(classes: NDArray[np.uint8], water: NDArray[np.bool_]) -> tuple[int, bool]:
    """Cells with no data cost almost no bytes, so they count for nothing either way."""
    clear, cloud, sure = np.bincount(classes.ravel(), minlength=3)[:3].tolist()
    value = clear * layout.CLEAR_VALUE + cloud * layout.CLOUD_VALUE
    land = int(np.count_nonzero((classes == CellClass.CLEAR) & ~water))
    share = FULL_SHARE * value // (layout.CLEAR_VALUE * max(clear + cloud + sure, 1))
    return share, land << layout.COAST_BITS < clear
