"""A scene's report."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.ground.info import info_of
from cloudsieve.ground.masks import Mask
from cloudsieve.ground.rhb import Rhb, RhbPart
from cloudsieve.ground.strips import decode_strip
from cloudsieve.mission import Link
from cloudsieve.pipeline.data_take import FlownPart
from cloudsieve.pipeline.round_trip import RoundTrip, thinned, window_of
from cloudsieve.pipeline.sending import Arrival, Order, tile_window
from cloudsieve.pipeline.summary import Summary
from cloudsieve.reports.page import render
from cloudsieve.reports.pictures import (
    MASK_COLOURS,
    Picture,
    Tone,
    data_url,
    fold_count,
    folded,
    grey,
    outline,
    with_mask,
)
from cloudsieve.scenes.scene import Scene
from cloudsieve_golden.capture import PartKind
from cloudsieve_golden.coding.parameters import LANES
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.formats.records import Kind
from cloudsieve_golden.screening import cells

_DETAIL_SIDE = 192
_DIMMEST = 5  # The last tile to go is this many times darker.
_MOST_LABELS = 100
_BAND_THINNING = 4
_SHOWN_WIDTH = 280  # Of a picture on the page, in CSS pixels.
_OUTLINE_WIDTH = 2  # Likewise.
_OUTLINE_COLOURS = {"region": "#19e06a", "dropped": "#e5383b", "segment": "#ffffff"}


class Stage(NamedTuple):
    name: str
    bytes: int
    picture: str


def scene_report(
    scene: Scene,
    summary: Summary,
    parts: Sequence[FlownPart],
    trip: RoundTrip,
    rhb: Rhb,
    link: Link,
    order: Order | None,
    destroyed: NDArray[np.bool_] | None,
) -> str:
    segments = [part for part in parts if part.capture.extent.kind is not PartKind.REGION]
    valid = trip.mask[::4, ::4] != Mask.NO_DATA
    tone = Tone(scene, trip.scene[:, ::4, ::4][:, valid], scene.calibration is not None)
    picture, folds = tone(trip.scene), fold_count(scene.height, scene.width)
    low_pass = np.concatenate([part.low_pass for part in segments], axis=1)
    stages = []
    # A file that does not decode has failed its check already; the page must still say so.
    if kept := [part for part in segments if part.verdict.keep]:
        clearest = max(kept, key=lambda part: np.count_nonzero(part.classes == CellClass.CLEAR))
        with suppress(BadInput):
            stages = list(_sharpening(rhb.part(clearest.capture.coding.part), tone))

    def shown(picture: Picture, *outlined: Sequence[FlownPart]) -> str:
        thickness = -(-_OUTLINE_WIDTH * picture.shape[1] * folds // _SHOWN_WIDTH)
        for part in (part for group in outlined for part in group):
            window = thinned(window_of(part.capture), trip.stride)
            outline(picture[window], _OUTLINE_COLOURS[_outline_kind(part)], thickness)
        return data_url(folded(picture, folds))

    regions = [part for part in parts if part.capture.extent.kind is not PartKind.SEGMENT]
    return render(
        "scene.html",
        summary=summary,
        info=info_of(rhb),
        link=link,
        cell=scene.geometry.scale << summary.levels,
        folds=folds,
        mask=shown(with_mask(picture, trip.mask), segments * (len(segments) > 1), regions),
        original=shown(picture, regions),
        low_pass=shown(tone(low_pass)),
        decoded=shown(tone(trip.decoded), regions),
        bands=list(_bands(scene, trip, folds)) if len(scene.bands) > LANES else [],
        colours={value.name.lower(): colour for value, colour in MASK_COLOURS.items()}
        | _OUTLINE_COLOURS,
        stages=stages,
        order=order and _order_figures(order, picture, trip.stride, folds),
        destroyed=None
        if destroyed is None
        else shown(with_mask(picture, destroyed * np.uint8(Mask.BLANKED))),
    )


def _order_figures(order: Order, picture: Picture, stride: int, folds: int) -> dict[str, object]:
    """Later tiles are dimmer, and numbered where a number has room."""
    dimmed, labels = picture // _DIMMEST, []
    for rank, tile in reversed(list(enumerate(order.tiles))):
        window = rows, columns = tile_window(tile.area, stride)
        dimmed[window] = picture[window] * (1 - (1 - 1 / _DIMMEST) * rank / len(order.tiles))
        middle = (rows.start + rows.stop) / 2, (columns.start + columns.stop) / 2
        labels.append((rank + 1, 100 * middle[0] / len(picture), 100 * middle[1] / len(picture[0])))

    def points(arrival: Arrival) -> str:
        curve = zip(arrival.bytes / arrival.bytes[-1], arrival.ground, strict=True)
        return "0,100 " + " ".join(f"{100 * x:.2f},{100 - 100 * y:.2f}" for x, y in curve)

    return {
        "picture": data_url(folded(dimmed, folds)),
        "labels": labels if folds == 1 and len(labels) <= _MOST_LABELS else [],
        "ranked": points(order.ranked),
        "top_down": points(order.top_down),
        "bytes": order.ranked.bytes[-1],
    }


def _outline_kind(part: FlownPart) -> str:
    if part.capture.extent.kind is not PartKind.SEGMENT:
        return "region"
    return "segment" if part.verdict.keep else "dropped"


def _bands(scene: Scene, trip: RoundTrip, folds: int) -> Iterator[tuple[str, str]]:
    """Each band's name and decoded picture, in the input's order."""
    step = _BAND_THINNING if trip.mask.shape[1] * folds > 2 * _SHOWN_WIDTH else 1
    for number, band in enumerate(scene.file_order, 1):
        original, decoded = trip.scene[band, ::step, ::step], trip.decoded[band, ::step, ::step]
        picture = grey(decoded, original[original != scene.fill])
        yield scene.bands[band].name or f"band {number}", data_url(folded(picture, folds))


def _clearest_window(part: RhbPart) -> tuple[int, slice]:
    """The strip and rows with the most clear cells."""
    coding = part.coding
    side, clear = _DETAIL_SIDE >> coding.levels, part.classes == CellClass.CLEAR
    scores = {
        (strip, top): clear[top : top + side, cells.count(coding, columns.start) :][:, :side].sum()
        for strip, columns in enumerate(coding.strips)
        for top in range(0, max(len(clear) - side, 1), side // 2)
    }
    middle = len(coding.strips) // 2, len(clear) // 2
    strip, top = max(
        scores, key=lambda at: (scores[at], -abs(at[0] - middle[0]), -abs(at[1] - middle[1]))
    )
    return strip, slice(top << coding.levels, (top << coding.levels) + _DETAIL_SIDE)


def _sharpening(part: RhbPart, tone: Tone) -> Iterator[Stage]:
    """A detail of a segment, really decoded from its records up to each resolution."""
    strip, rows = _clearest_window(part)
    sizes, levels = part.bytes_by_resolution()[: part.coding.kept_resolutions], part.coding.levels
    before_packets = sum(map(part.bytes_of, Kind)) - sum(sizes)
    for count, size in enumerate(accumulate(sizes, initial=before_packets)):
        if count or part.header.verdict.preview_step:
            scale = 1 << levels + 1 - count
            name = "Preview" if not count else f"1/{scale} scale" if scale > 1 else "Full scale"
            detail = decode_strip(part, strip, count).pixels[:, rows, :_DETAIL_SIDE]
            yield Stage(name, size, data_url(tone(detail)))
