"""A link to an emulated board with no thread between, so that a seed gives one result."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import serial

from cloudsieve.arm import Arm
from cloudsieve.arm.emulator.board import Board
from cloudsieve.arm.emulator.hooks import Stop
from cloudsieve.errors import LinkError
from cloudsieve.link import Link
from cloudsieve_golden.interfaces.protocol import Device

_WATCHDOG_DIVIDER = 4  # A hang then ends in 8 M cycles.
_ENDLESS_CYCLES = 100_000_000
_REPLY_TIME, _PATIENCE = 0.2, 20.0


class Wire(serial.SerialBase):
    """A serial port whose far end has answered by the time that a write returns."""

    def __init__(self, exchange: Callable[[bytes], bytes]) -> None:
        super().__init__("the emulator's port", baudrate=4_000_000)
        self._exchange, self._unread = exchange, b""

    def open(self) -> None:
        """There is nothing to open."""

    def write(self, data: Any) -> int:
        self._unread += self._exchange(data)
        return len(data)

    def read(self, size: int = 1) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        if not data:
            time.sleep(_REPLY_TIME / 10)
        return data


class WiredBoard(Board):
    """A board with its `Arm`. ``hangs`` counts the watchdog's expiries and loops that defeat it."""

    def __init__(self, image: Path) -> None:
        self.hangs = 0
        super().__init__(image, _WATCHDOG_DIVIDER)
        link = Link(Wire(self.exchange), reply_time=_REPLY_TIME, patience=_PATIENCE)
        link.greet(Device.ARM)
        self.arm = Arm(link, ticks_are_cycles=True)

    def reset(self) -> None:
        self.hangs += int(self.state["stop"] == Stop.WATCHDOG)
        super().reset()

    def limit_work(self) -> None:
        """A loop that kicks the watchdog would otherwise never give control back."""

        def give_up() -> None:
            self.hangs += 1
            raise LinkError("The emulated ARM runs on without answering.")

        self.after(_ENDLESS_CYCLES, give_up)
