"""The scenes that wait on board, which of them stay, and what the ground's word does to them."""

from collections import Counter
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from cloudsieve_golden.downlink import commands
from cloudsieve_golden.downlink.index import Index, anomalies, build_index
from cloudsieve_golden.downlink.layout import (
    MAX_CLOSURES,
    MAX_FILE_BYTES,
    STUB_BITS,
    WORTH_LEADS,
    Area,
    Grade,
    Loss,
    PassSettings,
    QueueFigures,
    QueueSettings,
)
from cloudsieve_golden.downlink.packets import Gone, Packer, Stored
from cloudsieve_golden.downlink.scene import Scene, Wanted
from cloudsieve_golden.downlink.sending import Sender
from cloudsieve_golden.downlink.sending import Use as Use

STATE_VERSION = 1
State = dict[str, Any]


class GivenUp(NamedTuple):
    """A grade that the ground may lack some of. With `Grade.LEADS`, the whole scene has left."""

    file_id: bytes
    grade: Grade
    bytes: int


@dataclass
class Closure:
    """A file that has left before the ground had all of it. ``due`` until the ground is told."""

    reason: Loss
    due: bool = True


def saved_ids(state: State) -> list[bytes]:
    """The files that `Queue.restore` needs."""
    return [bytes.fromhex(scene["id"]) for scene in state["scenes"]]


class Queue:
    """A scene stays until the ground holds all that is left of it, or until it is given up."""

    def __init__(self, settings: QueueSettings) -> None:
        self.settings = settings
        self.scenes: list[Scene] = []  # Oldest first.
        self.given_up: list[GivenUp] = []
        self.closures: dict[bytes, Closure] = {}
        self.used_bytes = self.packets = self.serial = self.run_began = 0
        self.given_up_bytes = self.given_up_scenes = 0  # From launch, unlike `given_up`.
        self._by_id: dict[bytes, Scene] = {}

    def configure(self, settings: QueueSettings) -> None:
        """Rank every scene under new settings. The two limits on RAM stay as they were."""
        old, self.settings = self.settings, copy(settings)
        self.settings.max_scenes, self.settings.max_ranges = old.max_scenes, old.max_ranges
        for scene in self.scenes:
            scene.settings = self.settings
            scene.rank()

    def figures(self) -> QueueFigures:
        return QueueFigures(
            used_bytes=self.used_bytes,
            owed_bytes=sum(scene.owed_bytes for scene in self.scenes),
            packets=self.packets,
            clear_pixels=sum(scene.clear_pixels for scene in self.scenes),
            given_up_bytes=self.given_up_bytes,
            scenes=len(self.scenes),
            given_up_scenes=self.given_up_scenes,
        )

    def gone_areas(self, file_id: bytes) -> list[Area]:
        scene = self._by_id.get(file_id)
        return scene.gone_areas(scene.grades - scene.kept) if scene else []

    def add(self, file: Stored, make_room: bool = True) -> None:
        """A file that is already on board is not stored twice."""
        if not 0 < len(file) <= MAX_FILE_BYTES:
            raise ValueError(f"a queued file has 1 to {MAX_FILE_BYTES:,} bytes, not {len(file):,}")
        index = build_index(file)
        if index.file_id not in self._by_id:
            self._take(file, index)
        if make_room:
            self.make_room()

    def _take(self, file: Stored, index: Index) -> None:
        if len(self.scenes) == self.settings.max_scenes:
            least = min(self.scenes, key=lambda scene: scene.top_worth)
            for grade in sorted(least.kept, reverse=True):
                self._give_up(least, grade)
        self.serial += 1
        new = Scene(file, index, self.serial, self.settings)
        # A run of anomalies that becomes a sensor fault keeps the priority of only its first scene.
        _, faulty, run_ends = anomalies(new.index.verdicts)
        for scene in self.scenes if faulty else ():
            if scene.anomalous and scene.serial > self.run_began:
                scene.demoted = True
                scene.rank()
        if run_ends:
            self.run_began = new.serial
        self._list(new)

    def _list(self, scene: Scene) -> None:
        self.scenes.append(scene)
        self._by_id[scene.file_id] = scene
        self.closures.pop(scene.file_id, None)
        self.used_bytes += scene.memory_bytes

    def discard(self, file_id: bytes) -> bool:
        """Remove a scene, and have the ground told. Says whether it was on board."""
        if scene := self._by_id.get(file_id):
            self._remove(scene, Loss.DISCARDED)
        return scene is not None

    def make_room(self) -> None:
        """Give up the least valuable grades, the oldest among equals, until the rest fit."""
        memory = self.settings.memory_bytes
        while self.used_bytes > memory:
            stubs = sum(x.memory_bytes for x in self.scenes if x.cheapest is Grade.LEADS)
            stub_worth = 1 if stubs > memory >> STUB_BITS else WORTH_LEADS
            worths = [stub_worth if x.worth == WORTH_LEADS else x.worth for x in self.scenes]
            least = self.scenes[worths.index(min(worths))]
            self._give_up(least, least.cheapest)
            if Grade.LEADS in least.kept:
                self._settle(least)

    def command(self, packet: bytes) -> None:
        """Obey a telecommand. Raises ValueError, having changed nothing, if it is bad."""
        content = commands.parse(packet, self.settings.apid)
        if content is None:
            self._owe_unconfirmed()
        elif isinstance(content, commands.AreaRequest):
            if scene := self._by_id.get(content.file_id):
                scene.request(content.area, content.priority)
                scene.rank()
            elif content.priority:
                self._close(content.file_id, Loss.NOT_ON_BOARD)
        else:
            for runs in content:
                self._take_runs(runs)

    def fill_pass(
        self, settings: PassSettings, transmit: Callable[[bytes], object], housekeeping: bytes = b""
    ) -> Counter[Use]:
        """Give ``transmit`` the packets of a pass, in order; say what its data packets went on."""
        if not any(scene.key or scene.preview_key for scene in self.scenes):
            self._owe_unconfirmed()  # An idle link may as well repeat what could have been lost.
        packer = Packer(settings, self.settings.apid, self.packets, transmit)
        sender = Sender(self.scenes, packer)
        sender.uses[Use.HOUSEKEEPING] = packer.send_housekeeping(housekeeping)
        for file_id, closure in self.closures.items():
            closure.due = closure.due and not sender.tell(Gone(file_id, closure.reason, None))
        sender.send_pass(settings)
        packer.finish()
        self.packets = packer.count
        return sender.uses

    def state(self) -> State:
        """All that the queue knows besides its files, for JSON."""
        scenes = [
            {
                "id": scene.file_id.hex(),
                "kept": sorted(map(int, scene.kept)),
                "told": sorted(map(int, scene.told)),
                "demoted": scene.demoted,
                "held": list(scene.held.edges),
                "spent": list(scene.spent.edges),
                "requests": [[*each.area, each.priority, each.pending] for each in scene.requests],
            }
            for scene in self.scenes
        ]
        return {
            "version": STATE_VERSION,
            "packets": self.packets,
            "given_up": [self.given_up_bytes, self.given_up_scenes],
            "run_began": sum(scene.serial <= self.run_began for scene in self.scenes),
            "closures": [[key.hex(), int(x.reason), x.due] for key, x in self.closures.items()],
            "scenes": scenes,
        }

    def restore(self, state: State, files: Mapping[bytes, Stored]) -> None:
        """Go on from a `state`, in a new queue. Raises ValueError if it is bad."""
        try:
            if state["version"] != STATE_VERSION:
                raise ValueError(f"the queue's state is not of version {STATE_VERSION}")
            self.packets, self.run_began = int(state["packets"]), int(state["run_began"])
            self.given_up_bytes, self.given_up_scenes = map(int, state["given_up"])
            for key, reason, due in state["closures"][-MAX_CLOSURES:]:
                self.closures[bytes.fromhex(key)] = Closure(Loss(reason), bool(due))
            for key, saved in zip(saved_ids(state), state["scenes"], strict=True):
                self._restore_scene(saved, files[key])
        except (LookupError, TypeError) as error:
            raise ValueError(f"the queue's state is damaged, or lacks a file: {error}") from None

    def _restore_scene(self, saved: State, file: Stored) -> None:
        self.serial += 1
        scene = Scene(file, build_index(file), self.serial, self.settings)
        scene.kept &= {Grade.LEADS, *map(Grade, saved["kept"])}
        scene.told, scene.demoted = set(map(Grade, saved["told"])), bool(saved["demoted"])
        for ranges, edges in ((scene.held, saved["held"]), (scene.spent, saved["spent"])):
            for start, stop in zip(edges[::2], edges[1::2], strict=True):
                ranges.mark(start, stop, True, widen=False)
        scene.requests = [Wanted(Area(*each[:4]), *each[4:]) for each in saved["requests"]]
        scene.rank()
        self._list(scene)

    def _take_runs(self, runs: commands.Runs) -> None:
        spans = list(pairwise(runs.edges))
        if scene := self._by_id.get(runs.file_id):
            for count, span in enumerate(spans):
                is_held = count % 2 == 0
                scene.held.mark(*span, is_held, widen=not is_held)
                scene.spent.mark(*span, is_held)
            scene.renew_requests()
            self._settle(scene)
        elif any(start < stop for start, stop in spans[1::2]):
            self._close(runs.file_id, Loss.NOT_ON_BOARD)

    def _owe_unconfirmed(self) -> None:
        for scene in self.scenes:
            if scene.spent.edges != scene.held.edges:
                scene.spent.edges = list(scene.held.edges)
                scene.renew_requests()
                scene.rank()

    def _give_up(self, scene: Scene, grade: Grade) -> None:
        size = scene.index.grade_bytes[grade]
        if scene.held.lacks(scene.spans(grade)):
            self.given_up.append(GivenUp(scene.file_id, grade, size))
            self.given_up_bytes += size
        scene.kept.remove(grade)
        scene.memory_bytes -= size
        self.used_bytes -= size
        if grade is Grade.LEADS:
            self.given_up_scenes += bool(scene.held.gaps(0, len(scene.file)))
            self._remove(scene)

    def _settle(self, scene: Scene) -> None:
        scene.rank()
        if not any(scene.held.lacks(scene.spans(grade)) for grade in scene.kept):
            self._remove(scene)

    def _remove(self, scene: Scene, reason: Loss = Loss.MEMORY_FULL) -> None:
        self.scenes.remove(scene)
        del self._by_id[scene.file_id]
        self.used_bytes -= scene.memory_bytes
        if scene.held.gaps(0, len(scene.file)):
            self._close(scene.file_id, reason)

    def _close(self, file_id: bytes, reason: Loss) -> None:
        """Only the latest closures are remembered, each with its first reason."""
        self.closures.setdefault(file_id, Closure(reason)).due = True
        if len(self.closures) > MAX_CLOSURES:
            del self.closures[next(iter(self.closures))]
