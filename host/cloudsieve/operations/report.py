"""A mission's report: each scene, with the ground that has arrived after each pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.ground.rhb import Rhb, open_rhb
from cloudsieve.operations.figures import STRATEGY_TITLES, Plan
from cloudsieve.operations.screened import Screened
from cloudsieve.operations.worth import NEVER, Arrivals, Delivery
from cloudsieve.reports.page import render
from cloudsieve.reports.pictures import Picture, Tone, data_url
from cloudsieve.scenes.metadata import describe
from cloudsieve_golden.screening import cells

_SIDE = 64
_MAX_PICTURES = 1500  # A few megabytes.
_NO_PREVIEW, _NOT_ARRIVED = 170, (40, 44, 96)
Axes = tuple[NDArray[np.intp], NDArray[np.intp]]  # The scene's rows and columns that are shown.


class Pictures(NamedTuple):
    """``arrived`` has one for each pass that added to the scene, by the pass's number."""

    on_board: str
    arrived: dict[int, str]


def mission_report(plan: Plan, queue: Sequence[Screened], deliveries: Sequence[Delivery]) -> str:
    pictures, room = dict[Screened, Pictures](), _MAX_PICTURES
    for scene, delivery in sorted(zip(queue, deliveries, strict=True), key=lambda x: not x[1].rows):
        if room > 0:
            pictures[scene] = _pictures(scene, delivery)
            room -= 1 + len(pictures[scene].arrived)
    return render(
        "mission.html",
        plan=plan,
        titles=STRATEGY_TITLES,
        queue=list(zip(plan.scenes, map(pictures.get, queue), strict=True)),
    )


def _pictures(scene: Screened, delivery: Delivery) -> Pictures:
    coding = scene.capture.coding
    # A long strip is squeezed, so that it stays wide enough to see.
    longest = max(coding.height, coding.width)
    rows, columns = (
        np.linspace(0, side - 1, max(_SIDE * side // longest, _SIDE // 4)).astype(np.intp)
        for side in (coding.height, coding.width)
    )
    with open_rhb(scene.path) as rhb:
        picture, arrivals = _preview(rhb, (rows, columns)), _shown(rhb, delivery, (rows, columns))
    veiled = picture // 5 + np.array(_NOT_ARRIVED, np.uint8)
    arrived = {
        number: data_url(np.where(arrivals[..., None] <= number, picture, veiled))
        for number in delivery.ground
        if number
    }
    return Pictures(data_url(picture), arrived)


def _preview(rhb: Rhb, axes: Axes) -> Picture:
    rows, columns = axes
    samples = np.zeros((rhb.coding.surveyed_bands, rows.size, columns.size), np.int32)
    shown = np.zeros(rows.size, np.bool_)
    for part in map(rhb.part, rhb.segments):
        if step := part.header.verdict.preview_step:
            within = rows - part.header.capture.extent.top
            inside = (within >= 0) & (within < part.coding.height)
            down = cells.owners(part.coding, part.coding.height)[within[inside]] // step
            across = cells.owners(part.coding, part.coding.width)[columns] // step
            samples[:, inside] = part.preview[0][:, down[:, None], across]
            shown |= inside
    screened = any(header.verdict.screened for header in rhb.headers.values())
    tone = Tone(describe(rhb.capture), samples[:, shown].reshape(len(samples), -1), screened)
    return np.where(shown[:, None, None], tone(samples), np.uint8(_NO_PREVIEW))


def _shown(rhb: Rhb, delivery: Delivery, axes: Axes) -> Arrivals:
    """The pass that completes each pixel of the picture."""
    shown = np.full((axes[0].size, axes[1].size), NEVER, np.int32)
    for number, arrivals in delivery.rows.items():
        coding, extent = rhb.headers[number].coding, rhb.headers[number].capture.extent
        rows, columns = axes[0] - extent.top, axes[1] - extent.left
        down, across = (
            (rows >= 0) & (rows < coding.height),
            (columns >= 0) & (columns < coding.width),
        )
        own = arrivals[columns[across] // coding.strip_width][:, rows[down]].T
        shown[np.ix_(down, across)] = np.minimum(shown[np.ix_(down, across)], own)
    return shown
