"""Flying passes: the queue on board, a link that loses packets, and a ground that reports back."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from mmap import mmap
from pathlib import Path

import numpy as np

from cloudsieve.errors import BadInput
from cloudsieve.ground.downlink import fade_odds, mapped, pass_bytes, pass_settings, queue_settings
from cloudsieve.ground.housekeeping import Housekeeping
from cloudsieve.ground.receive import Reception, intact_packets
from cloudsieve.ground.requests import Holding, Range, gaps, merged, note_gone, report
from cloudsieve.mission import Link, Mission
from cloudsieve.mission.tables import Pass
from cloudsieve.operations.launch import launch_of
from cloudsieve.operations.screened import Screened
from cloudsieve.operations.state import State, Taken
from cloudsieve.operations.uplink import Commands, Uplink
from cloudsieve_golden.downlink.layout import Grade
from cloudsieve_golden.downlink.packets import Piece, size_of
from cloudsieve_golden.downlink.queue import Use, saved_ids
from cloudsieve_golden.operator.onboard import OperatedQueue


def losses(link: Link, seed: int, number: int, up: bool = False) -> Iterator[bool]:
    """Whether each packet of a pass in turn is lost. No earlier pass has a say."""
    rng, odds = np.random.default_rng([seed, number, up]), fade_odds(link)
    lost = rng.random() < link.loss
    while True:
        yield bool(lost)
        lost = rng.random() < odds[lost]


def pass_name(kind: str, number: int) -> str:
    return f"{kind}-{number:02}.bin"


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
    scene: Screened
    memory: _MassMemory

    def __len__(self) -> int:
        return self.scene.size

    def __getitem__(self, span: slice) -> bytes:
        return self.memory.read(self.scene.path, span)


@dataclass(frozen=True, kw_only=True)
class Contact:
    """One pass, by which the first ``taken`` scenes had been captured.

    ``held`` has all that the ground holds of each file that this pass added to.
    """

    number: int
    planned: Pass
    taken: int
    capacity: int
    spent: dict[str, int]
    sent: Mapping[bytes, list[Range]]
    held: Mapping[bytes, list[Range]]
    lost_packets: int
    recovered_packets: int
    report_bytes: int
    arm_cycles: int | None
    housekeeping: Housekeeping | None
    sent_commands: int
    lost_commands: int


class Operations(ExitStack):
    """A spacecraft and its ground station, which go on from ``past`` one pass at a time.

    ``scenes`` are in order of capture. ``commands`` are the operator's. Whichever names a scene
    waits for that scene.
    """

    def __init__(
        self,
        scenes: Sequence[Screened],
        mission: Mission,
        past: State,
        commands: Commands,
        *,
        emulated: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self._scenes, self._link, self._seed = scenes, mission.link, seed
        self._state, self._requests, self._taken = past.model_copy(deep=True), commands.requests, 0
        known = self._state.unconfirmed
        known += [packet.hex() for packet in commands.numbered if packet.hex() not in known]
        self._memory = self.enter_context(_MassMemory())
        settings = queue_settings(mission.link)
        settings.max_scenes = min(len(scenes), settings.max_scenes)  # Booting looks in every slot.
        camera = scenes[0].capture
        self._queue: OperatedQueue
        if emulated:
            from cloudsieve.operations.checked import CheckedPayload  # unicorn loads slowly

            checked = CheckedPayload(settings, mission, camera, max(x.size for x in scenes))
            self._queue = self.enter_context(closing(checked))
        else:
            self._queue = OperatedQueue(settings, launch_of(mission, camera))
        if past.queue is not None:
            self._restore(past.queue)
            for file_id, packets in self._requests.items():
                if file_id.hex() in past.scenes:
                    self._obey(packets)

    def _restore(self, saved: dict[str, object]) -> None:
        files = {scene.file_id: _OnBoard(scene, self._memory) for scene in self._scenes}
        try:
            for file_id in saved_ids(saved):
                if file_id not in files:
                    raise BadInput(
                        f"{self._state.scenes[file_id.hex()].path} is still on board, but is in "
                        "none of these batches; name its batch too, as it was screened then"
                    )
            self._queue.restore(saved, files)
        except (ValueError, KeyError) as error:
            raise BadInput(f"the earlier plan's state cannot be used: {error}") from None

    def correct_ground(self, holdings: Mapping[str, Holding]) -> None:
        """Put a real station's holdings in place of the modelled ones, and tell the queue."""
        self._state.ground = {key: each.model_copy(deep=True) for key, each in holdings.items()}
        taken = {key: each for key, each in holdings.items() if key in self._state.scenes}
        self._obey(report(taken, len(taken), self._link.apid) if self._state.passes else ())

    def fly(self, planned: Pass, folder: Path) -> Contact:
        """Write the pass's packets to ``folder``, and on a lossy link also those that are heard."""
        state, link = self._state, self._link
        state.passes, state.last_start = state.passes + 1, planned.start or state.last_start
        uplink = Uplink(
            state.unconfirmed, link.apid, losses(link, self._seed, state.passes, up=True)
        )
        self._obey(uplink.send(None, *map(bytes.fromhex, state.scenes)))
        self._take_scenes(planned.start.timestamp() if planned.start else float("inf"), uplink)
        capacity = pass_bytes(planned, link)
        stream = folder / pass_name("pass", state.passes)
        recording = folder / pass_name("heard", state.passes) if link.loss else stream
        with stream.open("wb") as sent:
            uses = self._queue.fill_pass(pass_settings(link, capacity), sent.write)
        arm_cycles = getattr(self._queue, "pass_cycles", None)
        lost = self._lose(stream, recording) if link.loss else 0
        reception = Reception([recording], link.apid)
        heard = _ranges(reception)
        held = {file_id: self._hold(file_id, ranges) for file_id, ranges in heard.items()}
        note_gone(state.ground, reception.gone)
        if housekeeping := next(iter(reception.housekeeping.found), None):
            state.unconfirmed = uplink.unanswered(housekeeping)
        reported = report(state.ground, len(held), link.apid) if link.uplink else []
        self._obey(reported)
        parity = stream.stat().st_size - uses.total()
        return Contact(
            number=state.passes,
            planned=planned,
            taken=self._taken,
            capacity=capacity,
            spent={use.value: uses[use] for use in Use} | {"parity": parity},
            sent=_ranges(Reception([stream], link.apid)) if link.loss else heard,
            held=held,
            lost_packets=lost,
            recovered_packets=reception.recovered,
            report_bytes=sum(map(len, reported)),
            arm_cycles=arm_cycles,
            housekeeping=housekeeping,
            sent_commands=uplink.sent,
            lost_commands=uplink.lost,
        )

    def state(self) -> State:
        state = self._state.model_copy(deep=True)
        state.queue = self._queue.state()
        for file_id, grade, size in self._queue.given_up:
            scene = state.scenes[file_id.hex()]
            scene.given_up_bytes += size
            scene.given_up |= grade is Grade.LEADS
        return state

    def _take_scenes(self, until: float, uplink: Uplink) -> None:
        """A scene's holding and commands reach the queue before it makes room for that scene."""
        first, state = self._taken, self._state
        self._taken = bisect_right(self._scenes, until, first, key=lambda x: x.capture.time or 0)
        for scene in self._scenes[first : self._taken]:
            holding = state.ground.get(key := scene.file_id.hex())
            if key in state.scenes:
                continue
            state.scenes[key] = Taken(path=str(scene.path))
            commands = [*self._requests.get(scene.file_id, ()), *uplink.send(scene.file_id)]
            if holding and holding.closed:
                state.scenes[key].given_up = bool(holding.missing)
                self._obey(commands)
                continue
            self._queue.add(_OnBoard(scene, self._memory), make_room=False)
            self._obey(report({key: holding}, 1, self._link.apid) if holding else ())
            self._obey(commands)
            self._queue.make_room()

    def _obey(self, packets: Iterable[bytes]) -> None:
        for packet in packets:
            self._queue.command(packet)

    def _lose(self, stream: Path, recording: Path) -> int:
        lost, is_lost = 0, losses(self._link, self._seed, self._state.passes)
        with recording.open("wb") as heard:
            packets = intact_packets(stream, self._link.apid)
            for (_, packet), gone in zip(packets, is_lost, strict=False):
                heard.write(b"" if gone else packet)
                lost += gone
        return lost

    def _hold(self, file_id: bytes, ranges: list[Range]) -> list[Range]:
        """Add to what the ground holds of a file, and make that file the most recently heard."""
        ground, size = self._state.ground, size_of(file_id)
        holding = ground.pop(file_id.hex(), Holding(file="", size=size, missing=[(0, size)]))
        held = merged([*ranges, *gaps(holding.missing, size)])
        holding.missing, holding.closed = gaps(held, size), False
        ground[file_id.hex()] = holding
        return held


def _ranges(pieces: Iterable[Piece]) -> dict[bytes, list[Range]]:
    found = defaultdict(list)
    for file_id, _, offset, data in pieces:
        found[file_id].append((offset, offset + len(data)))
    return {file_id: merged(ranges) for file_id, ranges in found.items()}
