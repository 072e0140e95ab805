"""Which rows some bytes of a file complete, and what their clear ground is worth.

A clear pixel is worth the bytes that the coder spends on it when nothing is blanked. Every strategy
is paid at that one price, so neither cheap ground nor a wasteful coding earns anything.
"""

from collections.abc import Iterator, Sequence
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


class Ground(NamedTuple):
    """Clear ground: its pixels, the bytes that they are worth, and those of its land alone."""

    pixels: float
    bytes: float
    land_bytes: float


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
        room, total = max(budget, part.bytes_of(Kind.PACKET)), int(own[:, 3].sum())
        own[:, 3] = own[:, 3] * min(room, total) // max(total, 1)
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


def delivered(rhb: Rhb, ledger: Ledger, held: Sequence[Range]) -> Ground:
    """The clear ground that these bytes of the file, merged and in order, decode in full."""
    counts, total = ledger.unblanked, np.zeros(len(Ground._fields))
    for part, rows in complete_parts(rhb, held):
        own, counts = np.split(counts, [rows.size], axis=1)
        if rows.any():
            if part.coding.part in rhb.regions:
                records, valid = stored_records(part), None
            else:
                records, valid = records_of(part, ledger.plain), ledger.valid
            price = prices(part.coding, records, valid_pixels(part, valid))
            total += priced(own.reshape(2, *rows.shape), price)[:, rows].sum(axis=1)
    return Ground(*total.tolist())


def complete_parts(rhb: Rhb, held: Sequence[Range]) -> Iterator[tuple[RhbPart, Rows]]:
    """Each part of a whole file, and the rows that `decode` would vouch for, given these bytes."""
    spans = np.array([(0, 0), *held], np.int64)
    for part in rhb.parts():
        heard = rhb.part(part.coding.part)
        heard.extents = {kind: _within(spans, each) for kind, each in part.extents.items()}
        yield part, complete_rows(heard)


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


def _within(spans: NDArray[np.int64], extents: dict[int, Extent]) -> dict[int, Extent]:
    offsets, sizes = np.array(list(extents.values()), np.int64).reshape(-1, 2).T
    inside = offsets + sizes <= spans[np.searchsorted(spans[:, 0], offsets, "right") - 1, 1]
    return {at: extent for (at, extent), ok in zip(extents.items(), inside, strict=True) if ok}
