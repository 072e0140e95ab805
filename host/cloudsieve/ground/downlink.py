"""`downlink`: cut whole `.rhb` files into space packets. Also sizes a pass's parity."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from mmap import ACCESS_READ, mmap
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.files import BATCH_RESULTS, is_draft, writing_file
from cloudsieve.ground.requests import read_holdings
from cloudsieve.ground.rhb import open_rhb
from cloudsieve.mission import Link, Mission
from cloudsieve.mission.tables import Pass
from cloudsieve_golden.downlink.index import file_id
from cloudsieve_golden.downlink.layout import (
    CRC_BYTES,
    DATA_HEAD_BYTES,
    ID_BYTES,
    MAX_FILE_BYTES,
    MAX_GROUP_PACKETS,
    MAX_PARITY_PACKETS,
    PARITY_HEAD_BYTES,
    PIECE_HEAD_BYTES,
    PRIMARY_BYTES,
    PassSettings,
    QueueSettings,
)
from cloudsieve_golden.downlink.packets import Packer
from cloudsieve_golden.formats.records import Kind

UNLIMITED = 1 << 62
_PARITY_RAM_BYTES = 1 << 16
_MAX_FRAMING = PARITY_HEAD_BYTES + PIECE_HEAD_BYTES + ID_BYTES + CRC_BYTES
# For sizing parity: a row of pixels is exact only if a block of each resolution arrives. That is
# about four runs of three space packets, which lie within about sixty packets of one another.
_RUNS_A_ROW, _RUN_PACKETS, _ROW_SPAN = 4, 3, 60


@dataclass(frozen=True)
class Sent:
    """``left_out`` has the files in a batch's folder whose scenes were removed, or now fail."""

    out: Path
    files: int
    packets: int
    bytes: int
    seconds: float
    left_out: list[Path]


def fade_odds(link: Link) -> tuple[float, float]:
    """The chance of losing a packet after one that arrived, and after one that was lost.

    This is Gilbert's model of a channel. With the shortest bursts, the two are equal.
    """
    stays = max(1 - 1 / link.burst, link.loss)
    return link.loss * (1 - stays) / (1 - link.loss), stays


def queue_settings(link: Link) -> QueueSettings:
    memory_bytes = min(link.memory_bytes or UNLIMITED, UNLIMITED)
    return QueueSettings(memory_bytes, link.apid, link.uplink, link.water_weight, link.max_scenes)


def pass_bytes(planned: Pass, link: Link) -> int:
    return int(planned.seconds * (planned.bits_per_second or link.bits_per_second) / 8)


def pass_settings(link: Link, capacity: int) -> PassSettings:
    """What the queue is told for a pass of ``capacity`` bytes."""
    data, parity = _group(link, min(capacity, 1 << 32) // link.packet_bytes)
    return PassSettings(
        bytes=min(capacity, UNLIMITED),
        preview_bytes=int(link.preview_share * min(capacity, UNLIMITED)),
        packet_bytes=link.packet_bytes,
        anomalies=min(link.anomalies_per_pass, 0xFFFF),
        data_packets=data,
        parity_packets=parity,
    )


def _group(link: Link, packets: int) -> tuple[int, int]:
    """The data and parity packets of the group that should deliver the most exact ground."""
    max_parity = min(MAX_PARITY_PACKETS, _PARITY_RAM_BYTES // link.packet_bytes)
    if link.parity == 0 or not (link.loss or link.parity) or packets < 2:
        return 0, 0
    # A data packet is a little shorter than a parity packet. Groups should fill the pass evenly.
    packets += packets * (PARITY_HEAD_BYTES - DATA_HEAD_BYTES) // link.packet_bytes
    sizes = {-(-packets // -(-packets // size)) for size in range(2, MAX_GROUP_PACKETS + 1)}
    if link.parity:
        size = max((size for size in sizes if link.parity * size <= max_parity), default=2)
        parity = min(max(round(link.parity * size), 1), size - 1)
        return size - parity, parity
    starts, stays = fade_odds(link)
    unaided = ((1 - link.loss) * (1 - starts) ** (_RUN_PACKETS - 1)) ** _RUNS_A_ROW
    mended = _at_most_lost(link.loss, starts, stays)
    choices = [(unaided, 0, 0)]
    for size in sizes:
        groups = min(_RUNS_A_ROW, 1 + min(_ROW_SPAN, packets - size) / size)
        for parity in range(1, min(max_parity + 1, size)):
            ground = (1 - parity / size) * mended[size, parity] ** groups
            choices.append((ground, size - parity, parity))
    return max(choices)[1:]


@cache
def _at_most_lost(loss: float, starts: float, stays: float) -> NDArray[np.float64]:
    """At [n, m], the chance that no more than m of n packets in a row are lost."""
    clear, faded = np.zeros((2, MAX_PARITY_PACKETS + 1))
    clear[0], faded[0] = 1 - loss, loss
    chances = []
    for _ in range(MAX_GROUP_PACKETS + 1):
        chances.append((clear + faded).cumsum())
        lost = np.pad(clear * starts + faded * stays, (1, 0))[:-1]
        clear, faded = clear * (1 - starts) + faded * (1 - stays), lost
    return np.array(chances)


def packet_at(stream: mmap | bytes, start: int) -> bytes | None:
    """The space packet that begins here, if its CRC holds."""
    data_at = start + PRIMARY_BYTES
    packet = stream[start : data_at + 1 + int.from_bytes(stream[data_at - 2 : data_at], "big")]
    intact = zlib.crc32(packet[:-CRC_BYTES]).to_bytes(CRC_BYTES, "big") == packet[-CRC_BYTES:]
    return packet if intact and len(packet) > PRIMARY_BYTES + CRC_BYTES else None


def is_packets(path: Path) -> bool:
    with mapped(path) as stream:
        return not stream or bool(packet_at(stream, 0))


@contextmanager
def mapped(path: Path) -> Iterator[mmap | bytes]:
    """A file's bytes, read only as they are used."""
    if not path.stat().st_size:
        yield b""
        return
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        yield data


def id_of(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BadInput(f"{path} is over the downlink's limit of {MAX_FILE_BYTES:,} bytes a file")
    with mapped(path) as data:
        return file_id(data)


def screened_names(folder: Path) -> list[str] | None:
    """The scenes of the last batch that finished in a folder, less those that failed."""
    try:
        outcomes = json.loads((folder / BATCH_RESULTS).read_bytes())["scenes"]
        return [outcome["name"] for outcome in outcomes if not outcome["error"]]
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _files_in(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The files to send, and those that a batch no longer vouches for."""
    files, left_out = list[Path](), list[Path]()
    listed = cache(lambda folder: names if (names := screened_names(folder)) is None else {*names})
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        for file in sorted(path.rglob("*.rhb")):
            if file.is_file() and not is_draft(file.relative_to(path)):
                names = listed(file.parent.parent) if file.parent != path else None
                (files if names is None or file.parent.name in names else left_out).append(file)
    return files, left_out


def downlink(
    paths: Sequence[Path | str],
    out: Path | str,
    *,
    mission: Mission | None = None,
    requests: Path | str | None = None,
    force: bool = False,
) -> Sent:
    """Cut files, or each `.rhb` under a folder, into packets.

    ``requests`` is the ground's `missing.json`. What it holds is left out, and all else is sent.
    """
    link, out = (mission or Mission()).link, Path(out)
    files, left_out = _files_in([Path(path) for path in paths])
    if not files:
        raise BadInput(f"no .rhb file is in {', '.join(map(str, paths))}")
    if out.suffix.lower() == ".rhb" or out.is_dir():
        raise BadInput(f"--out names the file of packets to write, such as pass.bin, not {out}")
    held = {} if requests is None else read_holdings(Path(requests))
    owed, copies = {}, []
    for path in files:
        with open_rhb(path) as rhb:
            headers = [part.extents[Kind.HEADER][0] for part in rhb.parts()]
        identity = id_of(path)
        ranges = held[identity.hex()].missing if identity.hex() in held else [(0, rhb.size)]
        if ranges and identity not in owed:
            owed[identity] = path, [(start, min(stop, rhb.size)) for start, stop in ranges]
            # Nothing decodes without its header, so each is sent again at the end.
            spans = [(offset, offset + size) for offset, size in headers]
            again = [(a, b) for a, b in spans if any(a < d and c < b for c, d in ranges)]
            copies.append((identity, (path, again)))
    total = sum(stop - start for _, ranges in owed.values() for start, stop in ranges)
    # The groups are sized for a pass with room to spare, since a short last group costs little.
    data_packets = total // (link.packet_bytes - _MAX_FRAMING) + len(owed) + 1
    parity_share = link.parity or min(2 * link.loss, 0.75)
    settings = pass_settings(link, int(data_packets * link.packet_bytes / (1 - parity_share)))
    settings.bytes = UNLIMITED
    inputs = [*files, *([requests] if requests else [])]
    with (
        writing_file(out, is_packets, inputs=inputs, force=force) as draft,
        draft.open("wb") as stream,
    ):
        packer = Packer(settings, link.apid, 0, stream.write)
        for identity, (path, ranges) in [*owed.items(), *copies]:
            with mapped(path) as data:
                for start, stop in ranges:
                    packer.put(identity, data, start, stop)
        packer.finish()
    size = out.stat().st_size
    return Sent(out, len(owed), packer.count, size, 8 * size / link.bits_per_second, left_out)
