"""The payload top level under Verilator, over one memory that the caller shares."""

import ctypes
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import LinkError
from cloudsieve.fpga import designs
from cloudsieve.fpga.verilator import build_library
from cloudsieve_golden import payload
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import Command
from cloudsieve_hdl.build import FULL_SIZE, Build

_NEVER = (1 << 64) - 1
_COMMAND = registers.REGISTERS["command"].address
_PASS_NAMES = {Command.SURVEY: "pass 1", Command.ENCODE: "pass 2"}


class BusError(LinkError):
    """The payload refused an access to a register, or did not answer it."""


class MemoryTiming(NamedTuple):
    """In the FPGA's clocks. Reads and writes share the bandwidth, 32 bytes at a time."""

    latency_clocks: float = 24
    bytes_per_clock: float = 28


class Span(NamedTuple):
    """The clocks over which the payload was busy with one pass."""

    name: str
    start: int
    end: int
    memory_clocks: float  # Of those, how many the pass kept the memory busy.


class _State(ctypes.Structure):
    _fields_ = (
        ("memory", ctypes.c_void_p),
        *((name, ctypes.c_uint64) for name in ("base", "size")),
        *((name, ctypes.c_double) for name in ("latency", "clocks_per_byte")),
        *((f"failing_{name}", ctypes.c_uint64) for name in ("first", "end", "reads", "writes")),
        *((name, ctypes.c_uint64) for name in ("silent_from", "frozen_from")),
        *((name, ctypes.c_uint64) for name in ("clock", "busy_until")),
        ("memory_clocks", ctypes.c_double),
        *((name, ctypes.c_uint64) for name in ("interrupt", "busy")),
    )


class SimulatedPayload:
    """``memory`` lies at bus address ``base``; any other address answers DECERR.

    Time passes only in `read`, `write` and `run`. Registers have word addresses.
    """

    name = "the simulated payload"

    def __init__(
        self,
        memory: NDArray[np.uint8],
        *,
        base: int = 0,
        build: Build = FULL_SIZE,
        timing: MemoryTiming = MemoryTiming(),  # noqa: B008
    ) -> None:
        if not (memory.flags.c_contiguous and memory.flags.writeable):
            raise ValueError("the payload's memory must be one writable block")
        verilog = self._verilog(build)
        driver = Path(__file__).with_name("payload_driver.cpp")
        self._library = ctypes.CDLL(str(build_library("payload", verilog, driver)))
        self._library.payload_open.restype = ctypes.c_void_p
        self._library.payload_access.restype = ctypes.c_uint64
        self.memory, self.base = memory, base
        self._state = _State(
            memory=memory.ctypes.data,
            base=base,
            size=memory.nbytes,
            latency=timing.latency_clocks,
            clocks_per_byte=1 / timing.bytes_per_clock,
            silent_from=_NEVER,
            frozen_from=_NEVER,
        )
        self._handle = ctypes.c_void_p(self._library.payload_open(ctypes.byref(self._state)))
        self.spans: list[Span] = []  # Of the passes that have ended.
        self._running: Span | None = None
        self._freezes, self._freeze_after = 0, 0

    @staticmethod
    def _verilog(build: Build) -> str:
        return designs.simulated_verilog(build, with_payload=True)

    def close(self) -> None:
        self._library.payload_close(self._handle)

    def reload(self) -> None:
        """Start afresh, as from the bitstream: every register, RAM and table is as at power-up."""
        self.close()
        self._state.frozen_from = _NEVER
        self._handle = ctypes.c_void_p(self._library.payload_open(ctypes.byref(self._state)))
        self._close_span()

    @property
    def clock(self) -> int:
        return self._state.clock

    @property
    def interrupt(self) -> bool:
        return bool(self._state.interrupt)

    @property
    def memory_clocks(self) -> float:
        """For how many clocks the payload has kept the memory busy."""
        return self._state.memory_clocks

    def read(self, address: int) -> int:
        return self._access(address, None)

    def write(self, address: int, value: int) -> None:
        start, memory_clocks = self.clock, self.memory_clocks
        self._access(address, value)
        if address == _COMMAND and value in _PASS_NAMES:
            self._running = Span(_PASS_NAMES[Command(value)], start, start, memory_clocks)
            self._state.frozen_from = start + self._freeze_after if self._freezes else _NEVER
            self._freezes = max(self._freezes - 1, 0)

    def run(self, clocks: int) -> None:
        """Let ``clocks`` pass, or fewer if the interrupt rises. Idle clocks cost nothing."""
        self._library.payload_run(self._handle, ctypes.c_uint64(clocks))
        self._close_span()

    def fail(
        self, addresses: range, *, reads: bool = True, writes: bool = True, times: int | None = None
    ) -> None:
        """Give SLVERR to bursts that touch ``addresses``: ``times`` each way, or for ever."""
        state, count = self._state, _NEVER if times is None else times
        state.failing_first, state.failing_end = addresses.start, addresses.stop
        state.failing_reads, state.failing_writes = count * reads, count * writes

    def silence_memory(self, after_clocks: int | None = 0) -> None:
        """The memory stops answering this many clocks from now. With None, it answers again."""
        self._state.silent_from = _NEVER if after_clocks is None else self.clock + after_clocks

    def freeze_core(self, after_clocks: int = 0, *, times: int | None = None) -> None:
        """In the next ``times`` passes, or in all, the core sticks this long after the command."""
        self._freezes, self._freeze_after = _NEVER if times is None else times, after_clocks

    def _access(self, address: int, value: int | None) -> int:
        response, found = 1, 0
        if 0 <= address < 1 << payload.ADDRESS_BITS:
            arguments = 4 * address, value is not None, ctypes.c_uint32(value or 0)
            answer = self._library.payload_access(self._handle, *arguments)
            response, found = divmod(answer, 1 << 32)
            self._close_span()
        if response:
            access = "read of" if value is None else "write to"
            raise BusError(f"the payload refused a {access} register {address}")
        return found

    def _close_span(self) -> None:
        if self._running and not self._state.busy:
            used = self.memory_clocks - self._running.memory_clocks
            self.spans.append(
                self._running._replace(end=self._state.busy_until, memory_clocks=used)
            )
            self._running = None
