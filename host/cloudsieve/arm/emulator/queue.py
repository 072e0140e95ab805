"""The firmware's downlink queue on the emulated ARM926, alone or held against its golden model."""

import struct
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from ctypes import sizeof
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

from cloudsieve.arm.connect import firmware_image
from cloudsieve.arm.emulator.board import Board
from cloudsieve.arm.emulator.doorbell import Doorbell, Files, Folder
from cloudsieve.errors import Mismatch, ToolError
from cloudsieve_golden.downlink import layout
from cloudsieve_golden.downlink.layout import PassSettings, QueueFigures, QueueSettings
from cloudsieve_golden.downlink.packets import Stored
from cloudsieve_golden.downlink.queue import Queue, State, Use
from cloudsieve_golden.downlink.scene import Scene

RAM_KIB = 160  # Room for the longest packet and its parity.
# The queue's own RAM, and the bytes that go with an order.
QUEUE_ADDRESS, QUEUE_BYTES = 0x0400_0000, 1 << 23
_ARGUMENT_ADDRESS, _ARGUMENT_BYTES = 0xC000_0000, 1 << 30
_STEP = 1 << 24

Transmit = Callable[[bytes], object]


class EmulatedQueue:
    """The calls of queue.h, carried out by ports/versatile/queue_main.c on these ``files``."""

    def __init__(self, settings: QueueSettings, files: Files) -> None:
        self.board = Board(firmware_image(RAM_KIB, program="queue"))
        self.settings, self.doorbell = settings, Doorbell(self.board.engine, files)
        self.board.engine.mem_map(QUEUE_ADDRESS, QUEUE_BYTES)
        self.board.engine.mem_map(_ARGUMENT_ADDRESS, _ARGUMENT_BYTES)
        self.open()

    def open(self) -> None:
        """What the flight program does after each reset."""
        self.board.engine.mem_write(QUEUE_ADDRESS, bytes(self.settings))
        self.ram_bytes = self._exchange("O", QUEUE_BYTES - sizeof(self.settings), QUEUE_ADDRESS)
        if not self.ram_bytes:
            raise ValueError("the firmware refused the queue's settings")

    def configure(self, settings: QueueSettings) -> None:
        self._order("C", bytes(settings))

    def add(self, file: Stored) -> bool:
        if len(file) > _ARGUMENT_BYTES:
            raise ValueError(f"the emulated queue takes files of up to {_ARGUMENT_BYTES:,} bytes")
        return bool(self._order("A", file))

    def make_room(self) -> None:
        self._order("R")

    def discard(self, file_id: bytes) -> bool:
        return bool(self._order("D", file_id))

    def command(self, packet: bytes) -> bool:
        return bool(self._order("T", packet))

    def fill_pass(
        self, settings: PassSettings, transmit: Transmit, housekeeping: bytes = b""
    ) -> bool:
        self.doorbell.transmit = transmit
        return bool(self._order("P", bytes(settings) + housekeeping))

    def figures(self) -> QueueFigures:
        self._order("F")
        stated = self.board.engine.mem_read(_ARGUMENT_ADDRESS, sizeof(QueueFigures))
        return QueueFigures.from_buffer_copy(stated)

    @property
    def fixed_ram_bytes(self) -> int:
        """Code, variables, and the deepest stack so far."""
        return self._order("M")

    def _order(self, letter: str, argument: Stored = b"") -> int:
        for at in range(0, len(argument), _STEP):
            self.board.engine.mem_write(_ARGUMENT_ADDRESS + at, argument[at : at + _STEP])
        return self._exchange(letter, len(argument), _ARGUMENT_ADDRESS)

    def _exchange(self, letter: str, size: int, address: int) -> int:
        resets = self.board.resets
        reply = self.board.exchange(struct.pack("<3I", ord(letter), size, address))
        if self.board.resets != resets or not reply:  # A wild jump to 0 restarts it too.
            raise Mismatch("the ARM was reset while it ran the downlink queue")
        return int.from_bytes(reply, "little")


class CheckedQueue(Queue):
    """The golden queue, with each call repeated by the ``firmware``, whose packets it sends.

    ``pass_cycles`` is what the last pass took the ARM. Its files are in a temporary folder.
    """

    def __init__(self, settings: QueueSettings) -> None:
        super().__init__(settings)
        self._folder = TemporaryDirectory(prefix="cloudsieve-queue-")
        self.files = Folder(Path(self._folder.name))
        self.firmware, self.pass_cycles = EmulatedQueue(settings, self.files), 0

    def configure(self, settings: QueueSettings) -> None:
        super().configure(settings)
        self.firmware.configure(settings)
        self.firmware.settings = self.settings

    def add(self, file: Stored, make_room: bool = True) -> None:
        super().add(file, False)
        self._store(file)
        if make_room:
            self.make_room()

    def make_room(self) -> None:
        super().make_room()
        self.firmware.make_room()

    def discard(self, file_id: bytes) -> bool:
        if (found := super().discard(file_id)) != self.firmware.discard(file_id):
            raise Mismatch("mismatch in the queue: only one of the two had a scene to discard")
        return found

    def command(self, packet: bytes) -> None:
        obeyed = self.firmware.command(packet)
        try:
            super().command(packet)
        except ValueError as error:
            if obeyed:
                raise Mismatch("mismatch in the queue: it obeyed a bad telecommand") from error
            raise
        if not obeyed:
            raise Mismatch("mismatch in the queue: it refused a good telecommand")

    def figures(self) -> QueueFigures:
        golden, found = super().figures(), self.firmware.figures()
        for name, *_ in QueueFigures._fields_:
            if (stated := getattr(found, name)) != (expected := getattr(golden, name)):
                raise Mismatch(f"mismatch in the queue: its {name} is {stated}, not {expected}")
        return found

    def fill_pass(
        self, settings: PassSettings, transmit: Transmit, housekeeping: bytes = b""
    ) -> Counter[Use]:
        expected, found = list[bytes](), list[bytes]()
        uses = super().fill_pass(settings, expected.append, housekeeping)
        started = self.firmware.board.cycles
        if not self.firmware.fill_pass(settings, found.append, housekeeping):
            raise ValueError("the firmware refused the pass's settings")
        self.pass_cycles = self.firmware.board.cycles - started
        for number, (golden, packet) in enumerate(zip_longest(expected, found)):
            if packet != golden:
                raise Mismatch(f"mismatch in the queue: packet {number} of the pass differs")
            transmit(packet)
        self.figures()
        return uses

    def restore(self, state: State, files: Mapping[bytes, Stored]) -> None:
        """The firmware stores the scenes anew, and then boots from a journal of the saved state."""
        super().restore(state, files)
        journal = b""
        for number, scene in enumerate(self.scenes):
            self._store(scene.file)
            for grade in scene.grades - scene.kept:
                self.files.remove(layout.FIRST_SCENE_FILE + number * layout.FILES_A_SCENE + grade)
            journal += _record(number, _progress(scene))
        for file in range(layout.JOURNAL_FILES):
            self.files.remove(file)
        self.files.append(0, journal + _record(layout.MAX_SCENES, self._totals()))
        self.firmware.open()

    def _store(self, file: Stored) -> None:
        if not self.firmware.add(file):
            raise ToolError(f"the emulated queue could not store a scene in {self._folder.name}")

    def _totals(self) -> bytes:
        totals = layout.TotalsFields(0, self.packets, self.serial, self.run_began)
        totals.given_up_bytes, totals.given_up_scenes = self.given_up_bytes, self.given_up_scenes
        totals.closure_count = len(self.closures)
        for at, (file_id, closure) in enumerate(self.closures.items()):
            totals.closures[at] = (tuple(file_id), closure.reason, closure.due)
        totals.check = zlib.crc32(bytes(totals)[layout.CRC_BYTES :])
        return bytes(totals)


def _progress(scene: Scene) -> bytes:
    held, spent, told = scene.held.edges, scene.spent.edges, sum(1 << x for x in scene.told)
    counts = len(held), len(spent), told, scene.demoted, len(scene.requests)
    fields = [
        layout.ProgressFields(tuple(scene.file_id), scene.serial, *counts),
        *(layout.RequestFields(*each.area, each.priority, each.pending) for each in scene.requests),
    ]
    return b"".join(map(bytes, fields)) + struct.pack(f"<{len(held + spent)}I", *held, *spent)


def _record(number: int, payload: bytes) -> bytes:
    body = layout.JOURNAL_SYNC + struct.pack("<II", number, len(payload)) + payload
    return body + zlib.crc32(body).to_bytes(layout.CRC_BYTES, "little")
