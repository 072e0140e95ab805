"""The whole scene from a file's parts: its segments from the top, with the regions laid over."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cloudsieve.ground.masks import Mask
from cloudsieve.ground.rhb import Rhb, RhbPart
from cloudsieve.ground.strips import Strip, decode_strip, sample_type
from cloudsieve.parallel import each_strip
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats.parts import DEFAULT_SEGMENT_ROWS

Window = tuple[slice, slice]


def scene_strips(rhb: Rhb) -> Iterator[Strip]:
    """Strips that cover the scene once, a segment at a time and from left to right."""
    for rows, number in row_spans(rhb):
        yield from each_strip(_cut(rhb.coding, rows), strip_decoder(rhb, rows, number))


def row_spans(rhb: Rhb) -> Iterator[tuple[slice, int | None]]:
    """Each segment's rows and part number, with None for rows whose header is lost."""

    def lost(start: int, stop: int) -> Iterator[tuple[slice, None]]:
        for top in range(start, stop, DEFAULT_SEGMENT_ROWS):
            yield slice(top, min(top + DEFAULT_SEGMENT_ROWS, stop)), None

    done = 0
    for number in rhb.segments:
        capture = rhb.headers[number].capture
        yield from lost(done, capture.extent.top)
        done = capture.extent.top + capture.coding.height
        yield slice(capture.extent.top, done), number
    yield from lost(done, rhb.coding.height)


def strip_decoder(rhb: Rhb, rows: slice, number: int | None) -> Callable[[int], Strip]:
    """A function that decodes any strip of one of the `row_spans`, regions included."""
    tops = {each: rhb.headers[each].capture.extent.top for each in rhb.regions}
    regions = [
        rhb.part(each)
        for each, top in tops.items()
        if top < rows.stop and top + rhb.headers[each].coding.height > rows.start
    ]
    if number is None:
        beneath = partial(_not_received, _cut(rhb.coding, rows), rows.start)
    else:
        beneath = partial(decode_strip, rhb.part(number))

    def decode(index: int) -> Strip:
        strip = beneath(index)
        for region in regions:
            for piece in _pieces_over(region, strip.columns):
                strip = _paste(piece, strip)
        return strip

    return decode


def overlap(first: Window, second: Window) -> tuple[Window, Window]:
    """What two windows of the scene have in common, counted from the corner of each."""

    def within(own: Window, other: Window) -> Window:
        rows, columns = (
            slice(max(b.start - a.start, 0), max(min(a.stop, b.stop) - a.start, 0))
            for a, b in zip(own, other, strict=True)
        )
        return rows, columns

    return within(first, second), within(second, first)


def _cut(coding: Coding, rows: slice) -> Coding:
    return replace(coding, height=rows.stop - rows.start)


def _not_received(coding: Coding, top: int, index: int) -> Strip:
    columns = coding.strips[index]
    shape = coding.bands, coding.height, columns.stop - columns.start
    return Strip(
        top,
        columns.start,
        pixels=np.full(shape, coding.fill or 0, sample_type(coding)),
        invalid=np.ones(shape, np.bool_),
        mask=np.full(shape[1:], Mask.NOT_RECEIVED, np.uint8),
        missing=np.full(shape[1:], coding.levels + 1, np.uint8),
        exact=np.zeros(shape[1:], np.bool_),
    )


def _pieces_over(region: RhbPart, columns: slice) -> Iterator[Strip]:
    left = region.header.capture.extent.left
    for index, own in enumerate(region.coding.strips):
        if left + own.start < columns.stop and left + own.stop > columns.start:
            yield decode_strip(region, index)


def _paste(piece: Strip, strip: Strip) -> Strip:
    """Lay a region's strip over a segment's, in place, wherever it is the better picture."""
    source, target = overlap((piece.rows, piece.columns), (strip.rows, strip.columns))
    pixels, invalid = strip.pixels[:, *target], strip.invalid[:, *target]
    mask, missing, exact = strip.mask[target], strip.missing[target], strip.exact[target]
    shows_more = piece.invalid[:, *source].sum(axis=0) < invalid.sum(axis=0)
    better = piece.exact[source] | ~exact & (shows_more | (piece.missing[source] < missing))
    np.copyto(pixels, piece.pixels[:, *source], where=better)
    np.copyto(invalid, piece.invalid[:, *source], where=better)
    np.copyto(missing, piece.missing[source], where=better)
    exact |= piece.exact[source]
    # Inside a region, only the original is final.
    missing[~exact & (missing == 0)] = 1
    mask[better & (mask == Mask.BLANKED)] = Mask.CLOUD
    mask[better & (piece.mask[source] == Mask.NO_DATA)] = Mask.NO_DATA
    return replace(strip, as_coded=False)
