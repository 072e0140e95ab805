"""Cutting a scene into the parts of its file: the regions that must arrive, then the segments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.capture import Capture, Extent, PartKind
from cloudsieve_golden.coding.parameters import FILL_IN_ROWS, MAX_PARTS, MAX_SIDE, Frame

if TYPE_CHECKING:
    from cloudsieve_golden.model import Model  # It imports numba, which is slow to load.

SEGMENT_ROW_STEP = 32  # Whole cells at any level, and whole no-data records.
DEFAULT_SEGMENT_ROWS = 4096
MAX_SEGMENT_ROWS = MAX_SIDE // 2  # The other half of a pass is left for context.
PREVIEW_SHARE_BITS = 6  # The preview takes at most 1/64 of a byte budget.
# The wavelet reaches two cells, and a segment's mask holds one row of the next segment's cells.
_CELLS_BEYOND_THE_NETWORK = 3


class Rectangle(NamedTuple):
    """A rectangle of the coded planes, in pixels."""

    left: int
    top: int
    width: int
    height: int

    @property
    def bottom(self) -> int:
        return self.top + self.height


class Context(NamedTuple):
    """Pass 1 reads at least ``rows`` beyond a segment, and starts on a multiple of ``alignment``.

    Then each of the segment's cells is classified as it would be in the uncut scene.
    """

    rows: int
    alignment: int

    @classmethod
    def of(cls, model: "Model") -> "Context":
        network, levels = model.network, model.declaration.levels
        rows = (network.reach + _CELLS_BEYOND_THE_NETWORK) << levels
        return cls(rows, max(FILL_IN_ROWS, network.stride << levels))


@dataclass(frozen=True)
class Crop:
    """A rectangle of a frame, as a frame. It reads nothing until it is sliced."""

    pixels: Frame
    region: Rectangle

    def __getitem__(self, key: tuple[slice, slice, slice]) -> NDArray[Any]:
        left, top, width, height = self.region
        (y0, y1, _), (x0, x1, _) = key[1].indices(height), key[2].indices(width)
        return self.pixels[key[0], top + y0 : top + y1, left + x0 : left + x1]


def coded_pixels(part: Capture, scene: Frame) -> Crop:
    """What pass 2 reads of the scene."""
    extent, coding = part.extent, part.coding
    return Crop(scene, Rectangle(extent.left, extent.top, coding.width, coding.height))


def surveyed_pixels(part: Capture, scene: Frame) -> Crop:
    """What pass 1 reads of the scene: the segment with its context."""
    coding = part.survey_coding
    return Crop(scene, Rectangle(0, part.extent.top - part.above, coding.width, coding.height))


def segment_height(height: int, segment_rows: int | None) -> int:
    """The rows of every segment but the last."""
    if height <= min(segment_rows or MAX_SIDE, MAX_SIDE):
        return height
    rows = min(segment_rows or DEFAULT_SEGMENT_ROWS, MAX_SEGMENT_ROWS)
    return -(-rows // SEGMENT_ROW_STEP) * SEGMENT_ROW_STEP


def cut(
    scene: Capture,
    context: Context,
    segment_rows: int | None = None,
    regions: Sequence[Rectangle] = (),
) -> list[Capture]:
    """The parts in file order. Regions must lie in the scene, and may overlap."""
    width, height = scene.coding.width, scene.coding.height
    rows = segment_height(height, segment_rows)
    wanted, segments = [], []
    for top in range(0, height, rows):
        segment = Rectangle(0, top, width, min(rows, height - top))
        inside = list(_disjoint(list(_within(regions, segment))))
        # Regions are coded on top of their segment. Past half of it, one exact copy is smaller.
        if 2 * sum(each.width * each.height for each in inside) > width * segment.height:
            segments.append((PartKind.PROTECTED_SEGMENT, segment))
        else:
            wanted += [(PartKind.REGION, each) for each in inside]
            segments.append((PartKind.SEGMENT, segment))
    planned = wanted + segments
    if len(planned) > MAX_PARTS:
        raise ValueError(
            f"it has {len(segments):,} segments and {len(wanted):,} regions, and a file holds "
            f"{MAX_PARTS:,} in all; raise segment_rows, or name fewer regions"
        )
    found = []
    for number, (kind, place) in enumerate(planned):
        part = _part(scene, context, kind, place, number, len(planned))
        if part.max_bytes:
            share = part.max_bytes if segment_rows else part.max_bytes * place.height // height
            limit = min(part.preview_budget, share >> PREVIEW_SHARE_BITS)
            part = replace(part, preview_budget=limit)
        found.append(part)
    return found


def _within(regions: Sequence[Rectangle], segment: Rectangle) -> Iterator[Rectangle]:
    for region in regions:
        top, bottom = max(region.top, segment.top), min(region.bottom, segment.bottom)
        if top < bottom:
            yield region._replace(top=top, height=bottom - top)


def _disjoint(regions: Sequence[Rectangle]) -> Iterator[Rectangle]:
    """Each region less those before it, so that no pixel is counted or coded twice."""
    boxes = np.array(regions, int).reshape(-1, 4)
    starts, ends = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    for at, region in enumerate(regions):
        overlaps = ((starts[:at] < ends[at]) & (ends[:at] > starts[at])).all(axis=1)
        yield from _uncovered(region, list(compress(regions, overlaps)))


def _uncovered(region: Rectangle, covers: Sequence[Rectangle]) -> list[Rectangle]:
    """Pieces in reading order. Each is a run of uncovered columns, for as long as it lasts."""
    edges = {row for each in (region, *covers) for row in (each.top, each.bottom)}
    pieces: list[Rectangle] = []
    tops: dict[tuple[int, int], int] = {}  # of the runs that have not ended
    for row in sorted(row for row in edges if region.top <= row <= region.bottom):
        runs, column = [], region.left
        for cover in sorted(each for each in covers if each.top <= row < each.bottom):
            runs.append((column, cover.left))
            column = max(column, cover.left + cover.width)
        runs.append((column, region.left + region.width))
        going = {run: tops.pop(run, row) for run in runs if run[0] < run[1] and row < region.bottom}
        pieces += [Rectangle(x, top, end - x, row - top) for (x, end), top in tops.items()]
        tops = going
    return sorted(pieces, key=lambda piece: (piece.top, piece.left))


def _part(
    scene: Capture, context: Context, kind: PartKind, place: Rectangle, number: int, parts: int
) -> Capture:
    bottom = scene.coding.height - place.bottom
    right = scene.coding.width - place.left - place.width
    coding = replace(
        scene.coding,
        width=place.width,
        height=place.height,
        part=number,
        continued=bottom > 0 and kind is not PartKind.REGION,
    )
    changes: dict[str, Any] = {}
    if kind is not PartKind.SEGMENT:
        coding = replace(coding, dropped_planes=(), max_error=())
        changes |= {"max_cloud": 1, "blank": False, "exact": True}
    if kind is PartKind.REGION:
        changes["max_bytes"] = 0
    else:
        start = max(place.top - context.rows, 0) // context.alignment * context.alignment
        changes |= {"above": place.top - start, "below": min(context.rows, bottom)}
    extent = Extent(place.top, place.left, bottom, right, parts, kind)
    return replace(scene, coding=coding, extent=extent, **changes)
