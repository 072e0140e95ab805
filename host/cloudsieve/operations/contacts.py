"""Flying passes: the queue on board, a link that loses packets, and a ground that reports back."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import zip_longest
from mmap import mmap
from pathlib import Path

import numpy as np

from cloudsieve.errors import Mismatch
from cloudsieve.ground.downlink import UNLIMITED, fade_odds, mapped, pass_settings
from cloudsieve.ground.receive import Reception, intact_packets
from cloudsieve.ground.requests import Holding, Range, gaps, merged, report
from cloudsieve.mission import Link, Mission
from cloudsieve.operations.queue import Queued
from cloudsieve_golden.downlink.layout import PassSettings, QueueSettings
from cloudsieve_golden.downlink.packets import Stored, size_of
from cloudsieve_golden.downlink.queue import Queue, Use


def losses(link: Link, seed: int) -> Iterator[bool]:
    """Whether each packet in turn is lost."""
    rng, odds = np.random.default_rng(seed), fade_odds(link)
    lost = rng.random() < link.loss
    while True:
        yield bool(lost)
        lost = rng.random() < odds[lost]


class CheckedQueue(Queue):
    """The firmware's queue in the emulator. Its packets are sent, if the golden model agrees."""

    def __init__(self, settings: QueueSettings) -> None:
        from cloudsieve.arm.emulator.queue import EmulatedQueue  # unicorn and numba load slowly

        super().__init__(settings)
        self.firmware, self.pass_cycles = EmulatedQueue(settings), 0

    def add(self, file: Stored) -> None:
        super().add(file)
        self.firmware.add(file)
        if self.firmware.given_up != self.given_up:
            raise Mismatch("mismatch in the queue: the firmware gave up another scene")

    def command(self, packet: bytes) -> None:
        super().command(packet)
        try:
            self.firmware.command(packet)
        except ValueError:
            raise Mismatch("mismatch in the queue: the firmware refused a telecommand") from None

    def fill_pass(
        self, settings: PassSettings, transmit: Callable[[bytes], object]
    ) -> Counter[Use]:
        expected, found, started = list[bytes](), list[bytes](), self.firmware.board.cycles
        spent = super().fill_pass(settings, expected.append)
        self.firmware.fill_pass(settings, found.append)
        self.pass_cycles = self.firmware.board.cycles - started
        for number, (golden, packet) in enumerate(zip_longest(expected, found)):
            if packet != golden:
                raise Mismatch(f"mismatch in the queue: packet {number} of the pass differs")
            transmit(packet)
        return spent


class _MassMemory(ExitStack):
    """Keeps only one scene's file open, since a queue may have more than a process may open."""

    _path: Path | None = None
    _data: mmap | bytes = b""

    def read(self, path: Path, span: slice) -> bytes:
        if path != self._path:
            self.close()
            self._path, self._data = path, self.enter_context(mapped(path))
        return self._data[span]


@dataclass(frozen=True)
class _OnBoard:
    scene: Queued
    memory: _MassMemory

    def __len__(self) -> int:
        return self.scene.size

    def __getitem__(self, span: slice) -> bytes:
        return self.memory.read(self.scene.path, span)


@dataclass(frozen=True)
class Contact:
    """One pass. ``held`` has all that the ground holds of each file that this pass added to."""

    taken: int
    capacity: int
    spent: dict[str, int]
    sent: Mapping[bytes, list[Range]]
    held: Mapping[bytes, list[Range]]
    lost_packets: int
    recovered_packets: int
    report_bytes: int
    arm_cycles: int | None
    given_up: list[bytes]


def pass_name(kind: str, number: int) -> str:
    return f"{kind}-{number:02}.bin"


def fly(
    queue: Sequence[Queued],
    mission: Mission,
    folder: Path,
    *,
    emulated: bool = False,
    holdings: Mapping[str, Holding] | None = None,
    commands: Sequence[bytes] = (),
    seed: int = 0,
) -> Iterator[Contact]:
    """Write each pass's packets to ``folder``, and on a lossy link also those that were heard.

    The ground starts with ``holdings``. ``commands`` go up whenever the queue has new scenes.
    """
    link, ground = mission.link, dict(holdings or {})
    settings = QueueSettings(min(link.memory_bytes or UNLIMITED, UNLIMITED), link.apid, link.uplink)
    board, is_lost = CheckedQueue(settings) if emulated else Queue(settings), losses(link, seed)
    taken = 0
    with _MassMemory() as memory:
        for number, contact in enumerate(mission.passes, 1):
            start = contact.start.timestamp() if contact.start else float("inf")
            new = [scene for scene in queue[taken:] if (scene.capture.time or 0) <= start]
            taken += len(new)
            for scene in new:
                board.add(_OnBoard(scene, memory))
            known = {key: ground[key] for s in new if (key := s.file_id.hex()) in ground}
            for packet in [*(report(known, len(known), link.apid) if known else ()), *commands]:
                if new:
                    board.command(packet)
            capacity = int(contact.seconds * (contact.bits_per_second or link.bits_per_second) / 8)
            stream = folder / pass_name("pass", number)
            recording = folder / pass_name("heard", number) if link.loss else stream
            with stream.open("wb") as sent:
                uses = board.fill_pass(pass_settings(link, capacity), sent.write)
            lost = _lose(stream, recording, link, is_lost) if link.loss else 0
            reception = Reception([recording], link.apid)
            heard = _ranges(reception)
            held = {key: _hold(ground, key, ranges) for key, ranges in heard.items()}
            uplink = report(ground, len(held), link.apid) if link.uplink else []
            spent = {use.value: uses[use] for use in Use}
            yield Contact(
                taken,
                capacity,
                spent | {"parity": stream.stat().st_size - uses.total()},
                _ranges(Reception([stream], link.apid)) if link.loss else heard,
                held,
                lost,
                reception.recovered,
                sum(map(len, uplink)),
                board.pass_cycles if isinstance(board, CheckedQueue) else None,
                list(board.given_up),
            )
            for packet in uplink:
                board.command(packet)


def _lose(stream: Path, recording: Path, link: Link, is_lost: Iterator[bool]) -> int:
    lost = 0
    with recording.open("wb") as heard:
        for (_, packet), gone in zip(intact_packets(stream, link.apid), is_lost, strict=False):
            heard.write(b"" if gone else packet)
            lost += gone
    return lost


def _ranges(reception: Iterable[tuple[bytes, int, int, bytes]]) -> dict[bytes, list[Range]]:
    found = defaultdict(list)
    for file_id, _, offset, data in reception:
        found[file_id].append((offset, offset + len(data)))
    return {file_id: merged(ranges) for file_id, ranges in found.items()}


def _hold(ground: dict[str, Holding], file_id: bytes, ranges: list[Range]) -> list[Range]:
    """Add to what the ground holds of a file, and make that file the most recently heard."""
    size, before = size_of(file_id), ground.pop(file_id.hex(), None)
    held = merged([*ranges, *(gaps(before.missing, size) if before else ())])
    ground[file_id.hex()] = Holding(file="", size=size, missing=gaps(held, size))
    return held
