"""`request`: an operator's telecommand that puts a scene, or an area of it, first."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.files import writing_file
from cloudsieve.ground.downlink import id_of, is_packets, mapped
from cloudsieve.ground.requests import Holding, merged, read_holdings, total_bytes
from cloudsieve.ground.rhb import Rhb, has_pass_2, open_rhb
from cloudsieve.ground.store import REQUESTS, id_in_name
from cloudsieve.mission import Mission
from cloudsieve.operations.baselines import payload_bytes
from cloudsieve.operations.worth import complete_rows, rows_of
from cloudsieve.scenes.metadata import describe
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.downlink import commands
from cloudsieve_golden.downlink.layout import ID_BYTES, MAX_PRIORITY, REACH, Area
from cloudsieve_golden.downlink.packets import size_of
from cloudsieve_golden.downlink.ranking import meets, requested_spans


@dataclass(frozen=True)
class Requested:
    """``area`` is left, top, width and height, in the decoded picture's pixels.

    It costs ``bytes`` of the file, and ``seconds`` of the link with no loss or parity. These are
    ``estimated`` unless the file is whole, and then leave out the rows that have arrived.
    ``lacking`` says why some of the area will never come.
    """

    out: Path
    scene: str
    area: tuple[int, int, int, int]
    priority: int
    bytes: int
    seconds: float
    estimated: bool
    lacking: str | None


def request(
    path: Path | str,
    out: Path | str,
    *,
    area: str | Sequence[int] | None = None,
    priority: int = 1,
    mission: Mission | None = None,
    force: bool = False,
) -> Requested:
    """Write the telecommand for a file that `receive` has begun, or for a whole one.

    ``area`` is ``X,Y,WIDTH,HEIGHT`` in the picture that `decode` gives. A higher ``priority`` is
    sent sooner, and 0 withdraws the scene's requests.
    """
    path, out, link = Path(path), Path(out), (mission or Mission()).link
    if not 0 <= priority <= MAX_PRIORITY:
        raise BadInput(f"--priority is from 1 to {MAX_PRIORITY}, or 0 to withdraw; not {priority}")
    with open_rhb(path) as rhb:
        file_id, scale = file_id_of(path), describe(rhb.capture).geometry.scale
        width, height = scale * rhb.coding.width, scale * rhb.coding.height
        x, y, across, down = (0, 0, width, height) if area is None else _area(area)
        if x >= width or y >= height:
            raise BadInput(f"--area lies outside {path}, which is {width} x {height} pixels")
        chosen = Area(x, y, min(across, width - x), min(down, height - y))
        areas = _coded_areas(rhb.capture, chosen, scale)
        estimated, cost = rhb.record_bytes != size_of(file_id), 0
        holding, lacking = _holding(path, file_id), None
        if priority:
            _refuse_what_was_dropped(path, rhb, areas)
            lacking = _why_lacking(path, holding, areas)
            cost = _estimated_cost(rhb, holding, areas) if estimated else _cost(path, areas)
    with writing_file(out, is_telecommands, inputs=[path], force=force) as draft:
        wanted = (commands.AreaRequest(file_id, priority, *each) for each in areas)
        draft.write_bytes(b"".join(commands.request(each, link.apid) for each in wanted))
    packets = cost / payload_bytes(link.packet_bytes, link.packet_bytes)
    seconds = 8 * packets * link.packet_bytes / link.bits_per_second
    name = rhb.capture.scene_id
    return Requested(out, name, (*chosen,), priority, cost, seconds, estimated, lacking)


def file_id_of(path: Path) -> bytes:
    if len(file_id := bytes.fromhex(id_in_name(path) or "")) == ID_BYTES and path.is_file():
        return file_id
    with open_rhb(path) as rhb:
        if rhb.record_bytes != rhb.size:
            raise BadInput(f"{path} is not whole, so it needs the name that `receive` gave it")
    return id_of(path)


def _coded_areas(capture: Capture, area: Area, scale: int) -> list[Area]:
    """A band's offset moves its pixels in the coded planes, and around their edges."""

    def spans(start: int, length: int, before: int, after: int, side: int) -> list[tuple[int, int]]:
        first, stop = start // scale - after, -(-(start + length) // scale) + before
        turns = [(max(first + turn, 0), min(stop + turn, side)) for turn in (-side, 0, side)]
        return merged(span for span in turns if span[0] < span[1])

    margins, coding = capture.margins, capture.coding
    return [
        Area(left, top, right - left, bottom - top)
        for top, bottom in spans(area.top, area.height, margins.top, margins.bottom, coding.height)
        for left, right in spans(area.left, area.width, margins.left, margins.right, coding.width)
    ]


def _holding(path: Path, file_id: bytes) -> Holding:
    """What `receive` has noted of a file, if it is still in the ground's folder."""
    listing, size = path.with_name(REQUESTS), size_of(file_id)
    listed = read_holdings(listing) if listing.exists() else {}
    return listed.get(file_id.hex(), Holding(file=path.name, size=size, missing=[]))


def _why_lacking(path: Path, holding: Holding, areas: list[Area]) -> str | None:
    """Refuses a request that can bring nothing."""

    def overlap(a: Area, b: Area) -> int:
        across = min(a.left + a.width, b.left + b.width) - max(a.left, b.left)
        down = min(a.top + a.height, b.top + b.height) - max(a.top, b.top)
        return across * down * meets(a, b)

    gone = sum(overlap(area, tile) for area in areas for tile in holding.given_up)
    if holding.why_lacking and (holding.closed or gone >= sum(x.width * x.height for x in areas)):
        raise BadInput(f"no more of that area of {path} will come: {holding.why_lacking}")
    return holding.why_lacking if gone else None


def _refuse_what_was_dropped(path: Path, rhb: Rhb, areas: list[Area]) -> None:
    kept = [each.capture for each in rhb.headers.values() if has_pass_2(each)]
    places = [Area(x.extent.left, x.extent.top, x.coding.width, x.coding.height) for x in kept]
    if len(rhb.headers) == rhb.part_count and not any(meets(a, b) for a in areas for b in places):
        raise BadInput(f"that area of {path} was dropped on board; only a preview was kept")


def _cost(path: Path, areas: list[Area]) -> int:
    with mapped(path) as data:
        return total_bytes(merged(span for area in areas for span in requested_spans(data, area)))


def _estimated_cost(rhb: Rhb, holding: Holding, areas: list[Area]) -> int:
    """The ground knows no record's size until it arrives, so all that is missing is taken alike."""
    coding = rhb.coding
    waiting = np.outer([each.stop - each.start for each in coding.strips], np.ones(coding.height))
    for part in map(rhb.part, rhb.segments):
        waiting[:, rows_of(part)] *= has_pass_2(part.header) & ~complete_rows(part)
    needed = waiting * _needed(coding, areas)
    for area in holding.given_up:
        needed[_strips(coding, area), area.top : area.top + area.height] = 0
    return round((holding.size - rhb.record_bytes) * float(needed.sum() / max(waiting.sum(), 1)))


def _strips(coding: Coding, area: Area) -> slice:
    return slice(
        area.left // coding.strip_width, -(-(area.left + area.width) // coding.strip_width)
    )


def _needed(coding: Coding, areas: list[Area]) -> NDArray[np.float64]:
    """For (strips, rows), the share of their coefficients in packets that the areas depend on."""
    shares = np.zeros((len(coding.strips), coding.height))
    for resolution in range(coding.levels + 1):
        level, height = coding.level_of(resolution), coding.packet_height(resolution)
        sent, reach = np.zeros(shares.shape, np.bool_), REACH << level
        for area in areas:
            top, bottom = max(area.top - reach, 0), area.top + area.height + reach
            sent[_strips(coding, area), top - top % height : bottom + -bottom % height] = True
        shares += sent * (3 if resolution else 1) / 4**level
    return shares


def is_telecommands(path: Path) -> bool:
    """The primary header's type bit tells them from a pass's packets."""
    with path.open("rb") as file:
        return is_packets(path) and bool(file.read(1)[0] & 0x10)


def _area(area: str | Sequence[int]) -> tuple[int, int, int, int]:
    try:
        x, y, width, height = map(int, area.split(",") if isinstance(area, str) else area)
        if min(x, y) >= 0 and min(width, height) > 0:
            return x, y, width, height
    except ValueError:
        pass
    raise BadInput(
        f"--area is X,Y,WIDTH,HEIGHT in whole pixels, such as 400,250,100,100; not {area}"
    )
