"""What a file's bytes are worth: the share of clear ground under them. Cheapness earns nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from cloudsieve_golden.downlink.index import Part, Tile, build_index, record_rows, walk
from cloudsieve_golden.downlink.layout import (
    FULL_SHARE,
    KEY_CLOUD,
    KEY_REGION,
    REACH,
    SIZE_BITS,
    WEIGHT_BITS,
    Area,
    Grade,
    QueueSettings,
)
from cloudsieve_golden.downlink.packets import Stored
from cloudsieve_golden.downlink.ranges import Ranges, Span
from cloudsieve_golden.formats.records import Place


class SentTile(NamedTuple):
    """``bytes`` is what it adds to those before it; a part's first brings its header and mask."""

    area: Area
    share: float
    water: bool
    bytes: int


def tile_value(tile: Tile, settings: QueueSettings) -> int:
    return tile.share * int(settings.water_steps) >> WEIGHT_BITS if tile.is_water else tile.share


def clear_pixels(tile: Tile) -> int:
    """The share is stretched to 256ths, which spares the ARM a division."""
    return (tile.share + (tile.share >> 7)) * tile.area.width * tile.area.height >> 8


def per_byte(total: int, size: int) -> int:
    """``total / size``, as the ARM works it out in 32 bits."""
    excess = max(size.bit_length() - SIZE_BITS, 0)
    return min(total >> excess, 0xFFFF_FFFF) // (size >> excess)


def tile_key(part: Part, tile: Tile, spent: Ranges, settings: QueueSettings) -> int:
    """Once a tile's finest bytes have begun, what is owed buys the whole tile: repairs go first."""
    owed = spent.lacks(tile.spans) or spent.lacks(part.leads[:2])
    if not owed or tile.grade is Grade.REGION:
        return KEY_REGION if owed else 0
    value, finest = tile_value(tile, settings), tile.spans[-1]
    if spent.gaps(*finest) != [finest]:
        value = per_byte(value * tile.size, owed)
    return min(KEY_CLOUD + value, KEY_REGION - 1)


def preview_key(part: Part, spent: Ranges) -> int:
    """A preview that has begun, then one of a part not yet heard of; the clearest of each."""
    header, _, preview, _ = part.leads
    if not spent.lacks(part.leads):
        return 0
    begun = spent.lacks([preview]) < preview[1] - preview[0]
    tier = 2 if begun else 1 if spent.lacks([header]) else 0
    return 1 + tier * (FULL_SHARE + 1) + part.share


def meets(wanted: Area, area: Area, reach: int = 0) -> bool:
    """Whether ``wanted`` has a pixel in ``area``, or within ``reach`` rows of it."""
    across = wanted.left < area.left + area.width and area.left < wanted.left + wanted.width
    above, below = area.top - reach, area.top + area.height + reach
    return across and wanted.top < below and above < wanted.top + wanted.height


def needs(wanted: Area, part: Part, tile: Tile) -> bool:
    return meets(wanted, part.area) and meets(wanted, tile.area, REACH << part.levels)


def requested_leads(wanted: Area, part: Part) -> list[Span]:
    """The preview goes only with the whole part."""
    left, top, width, height = part.area
    corners = Area(left, top, 1, 1), Area(left + width - 1, top + height - 1, 1, 1)
    whole = all(meets(wanted, corner) for corner in corners)
    return part.leads[: 4 if whole else 2] if meets(wanted, part.area) else []


def requested_records(file: Stored, wanted: Area, part: Part, tile: Tile) -> Iterator[Span]:
    """The records of a tile that some pixel of the area depends on."""
    for span in tile.spans if needs(wanted, part, tile) else ():
        if not part.levels:
            yield span
            continue
        for kind, address, start, stop in walk(file, *span):
            rows, reach = record_rows(part.levels, kind, Place.at(address))
            spanned = tile.area._replace(top=part.area.top + rows.start, height=len(rows))
            if meets(wanted, spanned, reach):
                yield start, stop


def requested_spans(file: Stored, wanted: Area) -> list[Span]:
    """All that a request for the area sends, in the file's order."""
    chosen = Ranges(len(file))
    for part in build_index(file).parts:
        records = (x for tile in part.tiles for x in requested_records(file, wanted, part, tile))
        for span in (*requested_leads(wanted, part), *records):
            chosen.mark(*span, True)
    return list(zip(chosen.edges[::2], chosen.edges[1::2], strict=True))


def sending_order(file: Stored, water_weight: float) -> list[SentTile]:
    """A file's tiles, in the order that the queue would send them."""
    settings, spent, order = QueueSettings(0, 0, water_weight=water_weight), Ranges(len(file)), []
    tiles = [(part, tile) for part in build_index(file).parts for tile in part.tiles]
    for part, tile in sorted(tiles, key=lambda each: -tile_key(each[0], each[1], spent, settings)):
        spans = [*part.leads[:2], *tile.spans]
        order.append(
            SentTile(tile.area, tile.share / FULL_SHARE, tile.is_water, spent.lacks(spans))
        )
        for span in spans:
            spent.mark(*span, True)
    return order
