"""The flight program on the emulated ARM, held against its golden model through a plan."""

from collections.abc import Mapping
from contextlib import suppress
from ctypes import sizeof
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cloudsieve.arm.emulator.doorbell import Files, Folder
from cloudsieve.arm.emulator.queue import CheckedQueue, Transmit
from cloudsieve.flight.mission_blob import FlownScene, memory_needs, sealed
from cloudsieve.flight.spacecraft import Spacecraft
from cloudsieve.mission import Mission
from cloudsieve.models import mission_model
from cloudsieve.operations.launch import launch_of
from cloudsieve_firmware.missions import MissionHead
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.downlink.layout import Command, PassSettings, QueueFigures, QueueSettings
from cloudsieve_golden.downlink.packets import Stored
from cloudsieve_golden.downlink.queue import State
from cloudsieve_golden.operator.commands import parse
from cloudsieve_golden.operator.layout import STATE_FILE, Fate, OperatorState
from cloudsieve_golden.operator.onboard import OperatedQueue

_SIDE = 64  # Of a frame that is never taken.


def blob_without_frames(mission: Mission, camera: Capture, settings: QueueSettings) -> bytes:
    """A mission for finished files, whose camera has the bands of ``camera``."""
    shape, options = (len(camera.bands), _SIDE, _SIDE), mission.coding
    coding = Coding(_SIDE, _SIDE, shape[0], 16, wavelet=options.wavelet, levels=options.levels)
    pixels = np.zeros(shape, np.uint16)
    blob = FlownScene(Capture(coding, camera.bands), pixels, mission_model(mission)).blob(mission)
    head = MissionHead.from_buffer_copy(blob)
    head.queue = settings
    return sealed(head, blob[sizeof(head) :])


class _Program:
    """What `CheckedQueue` asks of its firmware. The program writes its own housekeeping."""

    def __init__(self, blob: bytes, files: Files, largest_file: int) -> None:
        needs = memory_needs(blob)
        needs = needs._replace(frame_bytes=max(needs.frame_bytes, largest_file))
        self.craft = Spacecraft(blob, needs, files=files)
        self.board, self.open, self.make_room = (
            self.craft.arm,
            self.craft.reopen,
            self.craft.make_room,
        )

    def add(self, file: Stored) -> bool:
        return self.craft.add(file[0 : len(file)], make_room=False)

    def command(self, packet: bytes) -> bool:
        try:
            self.craft.command(packet)
        except ValueError:
            return False
        return True

    def fill_pass(self, settings: PassSettings, transmit: Transmit, _housekeeping: bytes) -> bool:
        self.craft.fill_pass(settings, transmit)
        return True


class CheckedPayload(CheckedQueue, OperatedQueue):
    """Each twin obeys a command by itself, and each packet that they then send must be the same."""

    def __init__(
        self, settings: QueueSettings, mission: Mission, camera: Capture, largest_file: int
    ) -> None:
        launch = launch_of(mission, camera)
        OperatedQueue.__init__(self, settings, launch._replace(judge=self._judge))
        self._judge_header, self._number = launch.judge, 0
        self._folder = TemporaryDirectory(prefix="cloudsieve-queue-")
        self.files, self.pass_cycles = Folder(Path(self._folder.name)), 0
        program = _Program(blob_without_frames(mission, camera, settings), self.files, largest_file)
        self.firmware, self.craft = program, program.craft  # type: ignore[assignment]

    def close(self) -> None:
        self.craft.close()
        self._folder.cleanup()

    def command(self, packet: bytes) -> None:
        with suppress(ValueError):
            parsed = parse(packet, self.settings.apid)
            self._number = parsed[1].number if parsed else 0
        super().command(packet)

    def _judge(self, blob: bytes) -> Fate:
        """Only the firmware checks layers and RAM. It obeys first, so its refusal is on file."""
        size = sizeof(OperatorState)
        stored = self.files.read(STATE_FILE, 0, size).ljust(size, b"\0")
        recent = OperatorState.from_buffer_copy(stored).recent
        fates = set(zip(recent.number, recent.command, recent.fate, strict=True))
        for refusal in (Fate.DAMAGED, Fate.TOO_LARGE):
            if (self._number, Command.ADOPT, refusal) in fates:
                return refusal
        return self._judge_header(blob)

    def figures(self) -> QueueFigures:
        """The firmware's are compared as part of its housekeeping."""
        return OperatedQueue.figures(self)

    def restore(self, state: State, files: Mapping[bytes, Stored]) -> None:
        super().restore(state, files)
        for number, content in self.stored.items():
            self.files.append(number, content)
        self.firmware.open()
