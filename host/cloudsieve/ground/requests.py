"""What the ground holds: `missing.json`, and the report of it that is sent up to the queue."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, NonNegativeInt, StringConstraints, ValidationError

from cloudsieve.errors import BadInput
from cloudsieve_golden.downlink import commands
from cloudsieve_golden.downlink.layout import ID_BYTES

Range = tuple[NonNegativeInt, NonNegativeInt]
_REPORT_BYTES = 2048


class Holding(BaseModel):
    """``missing`` holds ranges of bytes, each from its start up to, not including, its stop.

    ``crc`` is that of the file as it was stored. ``flawed`` bytes arrived in records that fail
    their own CRC. ``restarts`` counts the times that the file left the folder unfinished.
    """

    file: str
    size: NonNegativeInt
    missing: list[Range]
    crc: int | None = None
    flawed: list[Range] = []
    restarts: NonNegativeInt = 0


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


def report(files: Mapping[str, Holding], changed: int, apid: int) -> list[bytes]:
    """Telecommands that give the last ``changed`` files, and earlier ones while they are small.

    The earlier ones make up for a report that was lost. If that is not enough, the queue sends
    some bytes again, and their file is then reported again.
    """
    items: list[bytes] = []
    size = 0
    for count, (identity, holding) in enumerate(reversed(list(files.items()))):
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
