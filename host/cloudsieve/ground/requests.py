"""What the ground holds: `missing.json`, and the report of it that is sent up to the queue."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, NonNegativeInt, StringConstraints, ValidationError

from cloudsieve.errors import BadInput
from cloudsieve_golden.downlink import commands
from cloudsieve_golden.downlink.layout import ID_BYTES, Area, Loss
from cloudsieve_golden.downlink.packets import Gone, size_of

Range = tuple[NonNegativeInt, NonNegativeInt]
_REPORT_BYTES = 2048


class Holding(BaseModel):
    """``missing`` holds ranges of bytes, each from its start up to, not including, its stop.

    ``crc`` is that of the file as it was stored. ``flawed`` bytes arrived in records that fail
    their own CRC. ``restarts`` counts the times that the file left the folder unfinished.

    No more will come of the ``given_up`` areas, or of a file that is ``closed``, for ``reason``.
    """

    file: str
    size: NonNegativeInt
    missing: list[Range]
    crc: int | None = None
    flawed: list[Range] = []
    restarts: NonNegativeInt = 0
    given_up: list[Area] = []
    closed: bool = False
    reason: Loss | None = None

    @property
    def finished(self) -> bool:
        """Whether there is nothing left to ask for."""
        return self.closed or not self.missing

    @property
    def why_lacking(self) -> str | None:
        """Why some of what is missing will never come."""
        final = self.missing and (self.closed or self.given_up)
        return self.reason.explanation if final and self.reason else None


class _Holdings(BaseModel):
    """By each file's id, with the most recently heard last."""

    version: Literal[1] = 1
    files: dict[Annotated[str, StringConstraints(pattern="^([0-9a-f]{2})+$")], Holding]


def read_holdings(path: Path) -> dict[str, Holding]:
    try:
        return _Holdings.model_validate_json(path.read_text(encoding="utf-8-sig")).files
    except (ValidationError, UnicodeDecodeError):
        raise BadInput(f"{path} is not a version 1 list from `cloudsieve receive`") from None


def write_holdings(path: Path, files: dict[str, Holding]) -> None:
    path.write_text(_Holdings(files=files).model_dump_json() + "\n", encoding="utf-8")


def note_gone(files: dict[str, Holding], notices: Iterable[Gone]) -> None:
    """Take in what the spacecraft says that it has given up. A notice may be repeated."""
    for file_id, reason, area in notices:
        size = size_of(file_id)
        holding = files.setdefault(file_id.hex(), Holding(file="", size=size, missing=[(0, size)]))
        # Once a file has left, the queue no longer knows why.
        if holding.reason is None or reason is not Loss.NOT_ON_BOARD:
            holding.reason = reason
        if area is None:
            holding.closed = True
        elif area not in holding.given_up:
            holding.given_up.append(area)


def report(files: Mapping[str, Holding], changed: int, apid: int) -> list[bytes]:
    """Telecommands that give the last ``changed`` files, and earlier ones while they are small.

    The earlier ones make up for a report that was lost. If that is not enough, the queue sends
    some bytes again, and their file is then reported again.
    """
    items: list[bytes] = []
    size = 0
    on_board = [(identity, holding) for identity, holding in files.items() if not holding.closed]
    for count, (identity, holding) in enumerate(reversed(on_board)):
        if len(identity) != 2 * ID_BYTES:
            continue  # Its packets were of version 1, which no queue sends.
        more = commands.holding_items(bytes.fromhex(identity), merged(holding.missing))
        size += sum(map(len, more))
        if count >= changed and size > _REPORT_BYTES:
            break
        items += more
    return commands.report(items, apid)


def merged(ranges: Iterable[Range]) -> list[Range]:
    """The same bytes, as the fewest ranges, in order."""
    found: list[Range] = []
    for start, stop in sorted(ranges):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(found[-1][1], stop)
        else:
            found.append((start, stop))
    return found


def gaps(held: Iterable[Range], size: int) -> list[Range]:
    """The ranges within ``size`` bytes that none of ``held`` covers."""
    edges = [0, *(min(edge, size) for span in merged(held) for edge in span), size]
    return [
        (start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop
    ]


def total_bytes(ranges: Iterable[Range]) -> int:
    return sum(stop - start for start, stop in ranges)
