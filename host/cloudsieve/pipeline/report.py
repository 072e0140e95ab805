"""A scene's report."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from cloudsieve.errors import BadInput
from cloudsieve.ground.info import info_of
from cloudsieve.ground.masks import Mask
from cloudsieve.ground.rhb import Rhb, RhbPart
from cloudsieve.ground.strips import decode_strip
from cloudsieve.mission import Link
from cloudsieve.pipeline.job import FlownPart
from cloudsieve.pipeline.round_trip import RoundTrip, window_of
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
            rows, columns = (
                slice(side.start // trip.stride, -(-side.stop // trip.stride))
                for side in window_of(part.capture)
            )
            outline(picture[rows, columns], _OUTLINE_COLOURS[_outline_kind(part)], thickness)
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
    )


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
