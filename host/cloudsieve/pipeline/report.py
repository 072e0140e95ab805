"""A scene's report."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from cloudsieve.errors import BadInput
from cloudsieve.ground.info import info_of
from cloudsieve.ground.masks import Mask
from cloudsieve.ground.rhb import RhbFile
from cloudsieve.ground.strips import decode_strip
from cloudsieve.mission import Link
from cloudsieve.pipeline.round_trip import RoundTrip
from cloudsieve.pipeline.summary import Summary
from cloudsieve.reports.page import render
from cloudsieve.reports.pictures import MASK_COLOURS, Tone, data_url, with_mask
from cloudsieve.scenes.scene import Scene
from cloudsieve_golden import cells
from cloudsieve_golden.grids import CellClass
from cloudsieve_golden.survey import Survey

_DETAIL_SIDE = 192
_MOST_CELLS_SHOWN = 1024


class Stage(NamedTuple):
    name: str
    bytes: int
    picture: str


def scene_report(
    scene: Scene, summary: Summary, survey: Survey, trip: RoundTrip, file: RhbFile, link: Link
) -> str:
    valid = trip.mask[::4, ::4] != Mask.NO_DATA
    tone = Tone(scene, trip.scene[:, ::4, ::4][:, valid], scene.calibration is not None)
    picture = tone(trip.scene)
    stride = -(-max(survey.valid.shape) // _MOST_CELLS_SHOWN)
    stages = []
    # A file that does not decode has failed its check already; the page must still say so.
    with suppress(BadInput):
        stages = list(_sharpening(file, tone)) if summary.decision == "keep" else []
    return render(
        "scene.html",
        summary=summary,
        parts=info_of(file).parts,
        link=link,
        lossless=file.coding.lossless,
        cell=1 << summary.levels,
        original=data_url(picture),
        low_pass=data_url(tone(survey.mll[:, ::stride, ::stride])),
        mask=data_url(with_mask(picture, trip.mask)),
        decoded=data_url(tone(trip.decoded)),
        colours={value.name.lower(): colour for value, colour in MASK_COLOURS.items()},
        stages=stages,
    )


def _clearest_window(file: RhbFile) -> tuple[int, slice]:
    """The strip and rows with the most clear cells."""
    coding = file.coding
    across, down = _DETAIL_SIDE >> coding.levels, _DETAIL_SIDE >> coding.levels
    clear = file.classes == CellClass.CLEAR
    scores = {
        (strip, top): clear[top : top + down, cells.count(coding, columns.start) :][
            :, :across
        ].sum()
        for strip, columns in enumerate(coding.strips)
        for top in range(0, max(len(clear) - down, 1), down // 2)
    }
    middle = len(coding.strips) // 2, len(clear) // 2
    strip, top = max(
        scores, key=lambda at: (scores[at], -abs(at[0] - middle[0]), -abs(at[1] - middle[1]))
    )
    return strip, slice(top << coding.levels, (top << coding.levels) + _DETAIL_SIDE)


def _sharpening(file: RhbFile, tone: Tone) -> Iterator[Stage]:
    """A detail of the scene, really decoded from the file as cut after each resolution."""
    strip, rows = _clearest_window(file)
    sizes, levels = file.bytes_by_resolution(), file.coding.levels
    for count, size in enumerate(accumulate(sizes, initial=file.size - sum(sizes))):
        if count or file.header.verdict.preview_step:
            scale = 1 << levels + 1 - count
            name = "Preview" if not count else f"1/{scale} scale" if scale > 1 else "Whole file"
            detail = decode_strip(file, strip, count).pixels[:, rows, :_DETAIL_SIDE]
            yield Stage(name, size, data_url(tone(detail)))
