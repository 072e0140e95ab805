"""`request`: an operator's telecommand that puts a scene, or an area of it, first."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

from cloudsieve.errors import BadInput
from cloudsieve.files import writing_file
from cloudsieve.ground.downlink import id_of, is_packets, packet_at
from cloudsieve.ground.receive import id_in_name
from cloudsieve.ground.rhb import has_pass_2, open_rhb
from cloudsieve.mission import Mission
from cloudsieve.scenes.capture import describe
from cloudsieve_golden.downlink import commands
from cloudsieve_golden.downlink.layout import ID_BYTES, MAX_PRIORITY


@dataclass(frozen=True)
class Requested:
    """``area`` is left, top, width and height, in the decoded picture's pixels."""

    out: Path
    scene: str
    area: tuple[int, int, int, int]
    priority: int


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
    path, out = Path(path), Path(out)
    if not 0 <= priority <= MAX_PRIORITY:
        raise BadInput(f"--priority is from 1 to {MAX_PRIORITY}, or 0 to withdraw; not {priority}")
    with open_rhb(path) as rhb:
        capture, scale = rhb.capture, describe(rhb.capture).geometry.scale
    width, height = scale * rhb.coding.width, scale * rhb.coding.height
    x, y, across, down = (0, 0, width, height) if area is None else _area(area)
    if x >= width or y >= height:
        raise BadInput(f"--area lies outside {path}, which is {width} x {height} pixels")
    across, down = min(across, width - x), min(down, height - y)
    # A band's offset moves its pixels in the coded planes by up to the margins.
    margins = capture.margins
    left, top = max(x // scale - margins.right, 0), max(y // scale - margins.bottom, 0)
    right, bottom = -(-(x + across) // scale) + margins.left, -(-(y + down) // scale) + margins.top
    if priority and len(rhb.headers) == rhb.part_count:
        parts = [each.capture for each in rhb.headers.values() if has_pass_2(each)]
        if not any(top - each.coding.height < each.extent.top < bottom for each in parts):
            raise BadInput(f"those rows of {path} were dropped on board; only a preview was kept")
    file_id = bytes.fromhex(id_in_name(path) or "")
    if len(file_id) != ID_BYTES:
        if rhb.record_bytes != rhb.size:
            raise BadInput(f"{path} is not whole, so it needs the name that `receive` gave it")
        file_id = id_of(path)
    wanted = commands.AreaRequest(file_id, priority, left, top, right - left, bottom - top)
    with writing_file(out, _is_telecommands, inputs=[path], force=force) as draft:
        draft.write_bytes(commands.request(wanted, (mission or Mission()).link.apid))
    return Requested(out, capture.scene_id, (x, y, across, down), priority)


def read_commands(path: Path, apid: int, on_board: Container[bytes]) -> list[bytes]:
    """The telecommands in a file from `request`."""
    data, packets, start = path.read_bytes(), list[bytes](), 0
    while start < len(data) or not packets:
        packets.append(packet_at(data, start) or b"")
        start += len(packets[-1])
        try:
            content = commands.parse(packets[-1], apid)
            # A report would tell the queue, but not the modelled ground, what has arrived.
            if not isinstance(content, commands.AreaRequest):
                raise ValueError("it is the ground's report; give its missing.json to --requests")
            if content.file_id not in on_board:
                raise ValueError("it asks for a file that is not in the queue; was it run again?")
        except ValueError as error:
            raise BadInput(f"{path}, packet {len(packets)}: {error}") from None
    return packets


def _is_telecommands(path: Path) -> bool:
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
