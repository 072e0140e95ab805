"""A core behind the UART bridge."""

import struct
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import LinkError
from cloudsieve.fpga.port import PATIENCE_CYCLES
from cloudsieve.link import Link, Refused, open_link
from cloudsieve_golden.interfaces.bridge import (
    BAUD,
    POSITION,
    PROGRESS,
    QUIET_CYCLES,
    WINDOW,
    BridgeRequest,
    Refusal,
)
from cloudsieve_golden.interfaces.protocol import MAX_PAYLOAD, Device

_PATIENCE_REQUESTS = PATIENCE_CYCLES // QUIET_CYCLES
_POSITIONS = 1 << 8 * POSITION.size


def open_bridge(url: str) -> AbstractContextManager[Link]:
    return open_link(url, Device.FPGA, baud=BAUD)


class BoardCore:
    """A `CorePort`. It keeps a window of requests in flight, so the line never waits."""

    def __init__(self, link: Link) -> None:
        self.link, self.name = link, f"the FPGA on {link.name}"
        self._positions = {BridgeRequest.PIXELS: 0, BridgeRequest.MASK: 0}
        self._in_step = True

    def write(self, address: int, value: int) -> None:
        """Does not wait for the reply, so a later call may be the one that reports a failure."""
        with self._talking(leaving_in_flight=WINDOW - 1):
            self.link.send(BridgeRequest.WRITE, struct.pack("<IB", value, address))
        self._positions = dict.fromkeys(self._positions, 0)

    def read(self, address: int) -> int:
        with self._talking():
            return int.from_bytes(self.link.request(BridgeRequest.READ, bytes([address])), "little")

    def feed(self, pixels: NDArray[np.uint64], mask_rows: NDArray[np.uint8]) -> bytes:
        with self._talking():
            return self._stream(BridgeRequest.MASK, mask_rows) + self._stream(
                BridgeRequest.PIXELS, pixels
            )

    def drain(self) -> bytes:
        received: list[bytes] = []
        with self._talking():
            busy = True
            while busy or self.link.in_flight:
                if len(received) > _PATIENCE_REQUESTS:
                    raise LinkError(f"{self.name} was still busy long after the last pixel")
                while busy and len(self.link.in_flight) < WINDOW:
                    self.link.send(BridgeRequest.PIXELS, POSITION.pack(0))
                _, busy = self._receive(received)
        return b"".join(received)

    def _stream(self, kind: BridgeRequest, beats: NDArray[Any]) -> bytes:
        received: list[bytes] = []
        first, sent, taken, stalls = self._positions[kind], 0, 0, 0
        goals: deque[int] = deque()  # what `taken` should be after each request in flight
        while taken < len(beats):
            while sent < len(beats) and len(goals) < WINDOW:
                part = beats[sent : sent + (MAX_PAYLOAD - POSITION.size) // beats[0].nbytes]
                self.link.send(kind, POSITION.pack((first + sent) % _POSITIONS) + part.tobytes())
                sent += len(part)
                goals.append(sent)
            self._positions[kind], _ = self._receive(received)
            moved = (self._positions[kind] - first - taken) % _POSITIONS
            taken, stalls = taken + moved, 0 if moved else stalls + 1
            if taken < goals.popleft():
                # The bridge will ignore the beats in flight, which now lie beyond a gap.
                sent, goals = taken, deque([taken] * len(goals))
            if stalls > _PATIENCE_REQUESTS:
                raise LinkError(f"{self.name} answers, but has stopped taking {kind.name.lower()}")
        return b"".join(received)

    def _receive(self, output: list[bytes]) -> tuple[int, bool]:
        """Add a reply's part of the core's output to ``output``, and return its `PROGRESS`."""
        reply = self.link.receive()
        output.append(reply[: -PROGRESS.size])
        return PROGRESS.unpack(reply[-PROGRESS.size :])

    @contextmanager
    def _talking(self, leaving_in_flight: int = 0) -> Iterator[None]:
        """Collect earlier replies first. After a failure, only HELLO puts both ends in step."""
        in_step, self._in_step = self._in_step, False
        try:
            while len(self.link.in_flight) > (leaving_in_flight if in_step else 0):
                self.link.receive()
            if not in_step:
                self.link.greet(Device.FPGA)
            yield
        except Refused as refusal:
            if refusal.code != Refusal.NOT_GREETED:
                raise
            raise LinkError(
                f"{self.name} was reset, and lost its work. Check its power, then run again."
            ) from None
        self._in_step = True
