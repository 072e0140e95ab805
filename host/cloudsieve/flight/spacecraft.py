"""The flight program on the emulated ARM926, with the simulated payload, files and a radio."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import unicorn

from cloudsieve.arm.connect import firmware_image
from cloudsieve.arm.emulator.board import PAGE, Board
from cloudsieve.arm.emulator.doorbell import Doorbell, Files, Folder
from cloudsieve.arm.emulator.hooks import Stop
from cloudsieve.arm.emulator.memory import within
from cloudsieve.arm.emulator.testbed import FLIGHT_RAM_KIB, Testbed
from cloudsieve.errors import BadInput, LinkError, Mismatch
from cloudsieve.files import cache_dir
from cloudsieve.flight.mission_blob import CameraFrame, MemoryNeeds, memory_needs, rows_in
from cloudsieve.fpga.payload_simulator import SimulatedPayload
from cloudsieve.mission import Payload
from cloudsieve_firmware.orders import (
    MAILBOX_ADDRESS,
    MAX_MEMORY_BYTES,
    MEMORY_ADDRESS,
    Area,
    Call,
    Mailbox,
    Outcome,
    Report,
)
from cloudsieve_golden.downlink.layout import PassSettings
from cloudsieve_hdl.build import FULL_SIZE, Build

_FACTS_BYTES = 1 << 18  # A frame's regions and texts.


class Reset(Mismatch):
    """The processor was reset in mid-call. It has opened the program again, from its files."""


class Spacecraft(Testbed):
    """``blob`` is the mission's, and ``needs`` sizes the memory for its largest frame.

    ``files`` outlast resets, and are a temporary folder if left out. ``arm.after(cycles,
    arm.reset)`` resets the processor at any moment.
    """

    def __init__(
        self,
        blob: bytes,
        needs: MemoryNeeds | None = None,
        speeds: Payload | None = None,
        build: Build = FULL_SIZE,
        *,
        ram_kib: int = FLIGHT_RAM_KIB,
        files: Files | None = None,
        simulator: type[SimulatedPayload] = SimulatedPayload,
        arm: Board | None = None,
    ) -> None:
        speeds, self._blob, self._stack = speeds or Payload(), blob, ExitStack()
        self.arm = arm = arm or Board(firmware_image(ram_kib, program="flight"), boot=False)
        mission, self._facts, frame_store, shared = _areas(blob, needs or memory_needs(blob))
        size = shared.address + shared.bytes - MEMORY_ADDRESS
        super().__init__(arm, size, frame_store, speeds, build, simulator)
        within(self.memory.seen, mission)[: len(blob)] = np.frombuffer(blob, np.uint8)
        self._page = np.zeros(PAGE, np.uint8)
        arm.engine.mem_map_ptr(MAILBOX_ADDRESS, PAGE, unicorn.UC_PROT_ALL, self._page.ctypes.data)
        self.mailbox = Mailbox.from_buffer(self._page.data)
        self.mailbox.mission, self.mailbox.shared = Area(mission.address, len(blob)), shared
        self.mailbox.ticks_per_second = round(speeds.arm_mhz * 1e6)
        files = files or Folder(
            Path(self._stack.enter_context(TemporaryDirectory(dir=cache_dir())))
        )
        self.doorbell = Doorbell(arm.engine, files)
        arm.state["marked_address"] = arm.symbols["hand_over"] & ~1
        self.storing_cycles = 0  # From the last finished file until it was safe in the queue.
        arm.exchange(b"")
        if outcome := Outcome(self.mailbox.opened):
            self.close()
            hint = " --arm emulator:KIB sets the RAM." * (outcome is Outcome.NO_MEMORY)
            raise BadInput(f"The ARM, with {ram_kib} KiB, says that {outcome.explanation}.{hint}")

    def close(self) -> None:
        super().close()
        self._stack.close()

    def reopen(self) -> Outcome:
        """Reset the processor between calls, and say how the program opened."""
        self.arm.reset()
        self.arm.exchange(b"")
        return Outcome(self.mailbox.opened)

    @property
    def report(self) -> Report:
        """The last capture's."""
        return Report.from_buffer_copy(self.mailbox.report)

    def capture(self, frame: CameraFrame) -> None:
        if (report := self.attempt(frame)).outcome:
            raise LinkError(
                f"The flight program stopped after {report.parts_done} of {report.parts} parts: "
                f"{Outcome(report.outcome).explanation}."
            )

    def attempt(self, frame: CameraFrame) -> Report:
        """A capture whose outcome may be any. The spans end when the file is finished."""
        mailbox, state = self.mailbox, self.arm.state
        frame.load(within(self.memory.ram, self._data_area(frame.size)))
        mailbox.rows, mailbox.region_count = rows_in(self._blob, frame.size), len(frame.regions)
        for key in ("time", "sun_elevation", "latitude", "exposure_ms"):
            setattr(mailbox, key, math.nan if (figure := getattr(frame, key)) is None else figure)
        regions, name = np.array(frame.regions, "<u4").tobytes(), frame.name.encode() + b"\0"
        facts = regions + name + frame.place.encode() + b"\0"
        within(self.memory.seen, self._facts)[: len(facts)] = np.frombuffer(facts, np.uint8)
        mailbox.regions, mailbox.name = self._facts.address, self._facts.address + len(regions)
        mailbox.place = mailbox.name + len(name)
        self._start_timing()
        state["marked_cycle"] = 0
        self._call(Call.CAPTURE)
        self._wakes.append(int(state["marked_cycle"]) or self.arm.cycles)
        self.storing_cycles = self.arm.cycles - self._wakes[-1]
        return self.report

    def file(self) -> Iterator[memoryview]:
        """The pieces of the last capture's file, as far as its report says that it is whole."""
        seen, mailbox = self.memory.seen, self.mailbox
        table = within(seen, Area(mailbox.extents, 8 * mailbox.report.extents))
        for address, size in table.view("<u4").reshape(-1, 2).tolist():
            yield within(seen, Area(address, size)).data

    def send_pass(self, size: int) -> list[bytes]:
        """A pass with the mission's own settings."""
        packets: list[bytes] = []
        self.fill_pass(PassSettings(bytes=size), packets.append, Call.SEND_PASS)
        return packets

    def fill_pass(
        self,
        settings: PassSettings,
        transmit: Callable[[bytes], object],
        call: Call = Call.FILL_PASS,
    ) -> None:
        self.doorbell.transmit = transmit
        setattr(self.mailbox, "pass", settings)
        if not self._call(call):
            raise ValueError("the firmware refused the pass's settings")

    def command(self, packet: bytes) -> None:
        if not self._call(Call.OBEY, packet):
            raise ValueError("the firmware refused it")

    def add(self, file: bytes, make_room: bool = True) -> bool:
        """Queue a finished file, which must fit the frame store. False if it was not stored."""
        is_stored = bool(self._call(Call.ADD, file))
        if make_room:
            self.make_room()
        return is_stored

    def make_room(self) -> None:
        self._call(Call.MAKE_ROOM)

    def _data_area(self, size: int) -> Area:
        if size > self.frame_store.bytes:
            raise ValueError(f"{size:,} bytes do not fit the testbed's frame store")
        self.mailbox.data = Area(self.frame_store.address, size)
        return Area(self.frame_store.address, size)

    def _call(self, call: Call, data: bytes | None = None) -> int:
        if data is not None:
            within(self.memory.seen, self._data_area(len(data)))[:] = np.frombuffer(data, np.uint8)
        self.mailbox.call, resets = call, self.arm.resets
        self.arm.exchange(b"!")
        if self.arm.resets != resets:
            cause = " after an unaligned access" * (self.arm.reset_cause == Stop.UNALIGNED)
            raise Reset(f"the ARM was reset in the middle of its work{cause}")
        return int(self.mailbox.result)


def _areas(blob: bytes, needs: MemoryNeeds) -> Iterator[Area]:
    """For the mission, a frame's facts, the frame store, and the program."""
    address = MEMORY_ADDRESS
    for size in (len(blob), _FACTS_BYTES, needs.frame_bytes):
        yield (area := Area(address, -(-size // PAGE) * PAGE))
        address += area.bytes
    # Real scenes need under half of the worst case, so a large one may still fit in less.
    room = MEMORY_ADDRESS + MAX_MEMORY_BYTES - address
    if room < needs.shared_bytes // 4:
        raise BadInput(
            f"The scene and its file do not fit the {MAX_MEMORY_BYTES / 2**30} GiB of memory that "
            "--engine flight can address. Use another engine, or fly fewer rows."
        )
    yield Area(address, min(needs.shared_bytes, room))
