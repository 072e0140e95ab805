"""Which rows some bytes of a file complete, and what their clear ground is worth.

A clear pixel is worth the bytes that the coder spends on it when nothing is blanked. Every strategy
is paid at that one price, so neither cheap ground nor a wasteful coding earns anything.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.ground.masks import Mask, pixel_mask
from cloudsieve.ground.reach import missing_resolutions
from cloudsieve.ground.requests import Range
from cloudsieve.ground.rhb import Extent, Rhb, RhbPart, has_pass_2, no_data_places
from cloudsieve.operations.ledger import Counts, Ledger, Records, stored_records
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats import nodata
from cloudsieve_golden.formats.records import Kind, Place

Rows = NDArray[np.bool_]  # (strips, rows) of a part
Amounts = NDArray[np.float64]
# All that the ground holds of a file, by the number of each pass that added to it, in order.
Growth = Mapping[int, Sequence[Range]]
Arrivals = NDArray[np.int32]  # The number of the pass that completes each of some things.
NEVER = np.iinfo(np.int32).max


class Ground(NamedTuple):
    """Clear ground: its pixels, the bytes that they are worth, and those of its land alone."""

    pixels: float
    bytes: float
    land_bytes: float


class Delivery(NamedTuple):
    """The ``ground`` that each pass adds to a scene, and when the ``rows`` of each part arrive."""

    ground: dict[int, Ground]
    rows: dict[int, Arrivals]


def total(grounds: Iterable[Ground]) -> Ground:
    return Ground(*np.sum([(0.0, 0.0, 0.0), *grounds], axis=0).tolist())


def rows_of(part: RhbPart) -> slice:
    top = part.header.capture.extent.top
    return slice(top, top + part.coding.height)


def valid_pixels(part: RhbPart, valid: Counts | None) -> Counts:
    """A part's rows of a ledger's ``valid``. With none, every pixel counts."""
    widths = np.array([[each.stop - each.start] for each in part.coding.strips], np.float32)
    full = widths.repeat(part.coding.height, axis=1)
    return full if valid is None else np.minimum(valid[:, rows_of(part)], full)


def records_of(part: RhbPart, records: Records) -> Records:
    """A part's own, among a ledger's. Those coded on the ground are scaled to any byte budget."""
    own: Records = records[records[:, 0] == part.coding.part]
    if budget := part.header.capture.max_bytes:
        room, size = max(budget, part.bytes_of(Kind.PACKET)), int(own[:, 3].sum())
        own[:, 3] = own[:, 3] * min(room, size) // max(size, 1)
    return own


def packet_sizes(coding: Coding, records: Records) -> Iterator[tuple[int, Amounts]]:
    """Each resolution, with the bytes of all bands as (strips, rows of packets)."""
    _, _, addresses, sizes = records[records[:, 1] == Kind.PACKET].T
    resolutions, strips, rows, _ = map(np.asarray, Place.at(addresses))
    for resolution in range(coding.kept_resolutions):
        table = np.zeros((len(coding.strips), coding.packet_rows(resolution)))
        here = resolutions == resolution
        np.add.at(table, (strips[here], rows[here]), sizes[here])
        yield resolution, table


def prices(coding: Coding, records: Records, valid: Counts) -> Amounts:
    """Bytes a pixel, as (strips, rows). A packet's are spread evenly over its pixels with data."""
    price = np.zeros(valid.shape)
    for resolution, sizes in packet_sizes(coding, records):
        height = coding.packet_height(resolution)
        pixels = np.add.reduceat(valid, range(0, coding.height, height), axis=1)
        price += (sizes / np.maximum(pixels, 1)).repeat(height, axis=1)[:, : coding.height]
    return price


def priced(counts: Counts, price: Amounts) -> Amounts:
    """A ledger's counts as the fields of `Ground`, along the first axis."""
    return np.stack([counts[0], *(counts * price)])


def delivered(rhb: Rhb, ledger: Ledger, growth: Growth) -> Delivery:
    """The clear ground of a whole file that decodes in full, pass by pass."""
    counts, numbers = ledger.unblanked, [*growth, NEVER]
    sums, arrivals = np.zeros((len(Ground._fields), len(numbers))), {}
    for part in rhb.parts():
        rows = arrivals[part.coding.part] = _row_arrivals(part, growth)
        own, counts = np.split(counts, [rows.size], axis=1)
        if rows.min() < NEVER:
            if part.coding.part in rhb.regions:
                records, valid = stored_records(part), None
            else:
                records, valid = records_of(part, ledger.plain), ledger.valid
            price = prices(part.coding, records, valid_pixels(part, valid))
            steps = np.searchsorted(numbers, rows.ravel())
            sums += [np.bincount(steps, each, len(numbers)) for each in priced(own, price.ravel())]
    ground = {number: Ground(*sums[:, at].tolist()) for at, number in enumerate(growth)}
    return Delivery(ground, arrivals)


def _row_arrivals(part: RhbPart, growth: Growth) -> Arrivals:
    """For (strips, rows). A pass looks again only at the strips that it added to."""
    rows = np.full((len(part.coding.strips), part.coding.height), NEVER, np.int32)
    leads, kinds = (Kind.HEADER, Kind.MASK), (Kind.HEADER, Kind.MASK, Kind.NO_DATA, Kind.PACKET)
    arrivals = {kind: _record_arrivals(part.extents[kind], growth) for kind in kinds}
    strips = {
        kind: np.array([Place.at(address).strip for address in part.extents[kind]], np.intp)
        for kind in kinds
    }
    for number in growth:
        changed = np.zeros(len(rows), np.bool_)
        for kind in kinds:
            new = arrivals[kind] == number
            changed[slice(None) if kind in leads and new.any() else strips[kind][new]] = True
        if changed.any():
            heard = copy(part)
            heard.extents = {}
            for kind in kinds:
                wanted = (arrivals[kind] <= number) & (kind in leads or changed[strips[kind]])
                heard.extents[kind] = dict(compress(part.extents[kind].items(), wanted.tolist()))
            rows[complete_rows(heard) & (rows == NEVER)] = number
    return rows


def _record_arrivals(extents: dict[int, Extent], growth: Growth) -> Arrivals:
    offsets, sizes = np.array(list(extents.values()), np.int64).reshape(-1, 2).T
    arrivals = np.full(len(offsets), NEVER, np.int32)
    for number, held in reversed([*growth.items()]):
        starts, stops = np.array([(0, 0), *held], np.int64).T
        arrivals[offsets + sizes <= stops[np.searchsorted(starts, offsets, "right") - 1]] = number
    return arrivals


def complete_rows(part: RhbPart) -> Rows:
    """The rows whose header, mask and packets are all in a part."""
    coding, arrived = part.coding, part.extents
    rows = np.zeros((len(coding.strips), coding.height), np.bool_)
    if not (has_pass_2(part.header) and arrived[Kind.HEADER] and arrived[Kind.PACKET]):
        return rows
    lacks_mask = (part.classes == Mask.NOT_RECEIVED).any()
    for strip in {Place.at(address).strip for address in arrived[Kind.PACKET]}:
        rows[strip] = missing_resolutions(coding, strip, arrived[Kind.PACKET]) == 0
        if lacks_mask:
            mask = pixel_mask(part.header.capture, part.classes, False, coding.strips[strip])
            rows[strip] &= (mask != Mask.NOT_RECEIVED).all(axis=1)
        # Exact samples show by themselves which pixels have no data.
        for place in () if coding.lossless else no_data_places(coding, strip):
            if place.address not in arrived[Kind.NO_DATA]:
                rows[strip, place.row * nodata.ROWS : (place.row + 1) * nodata.ROWS] = False
    return rows
