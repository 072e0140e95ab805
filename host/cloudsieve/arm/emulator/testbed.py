"""An emulated processor and the simulated payload, joined over one memory and one clock."""

import math
from bisect import bisect
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import unicorn
from unicorn.unicorn_py3.unicorn import Uc

from cloudsieve.arm.emulator import hooks
from cloudsieve.arm.emulator.board import PAGE, Core
from cloudsieve.arm.emulator.memory import CachedMemory
from cloudsieve.fpga.payload_simulator import MemoryTiming, SimulatedPayload, Span
from cloudsieve.mission import Payload
from cloudsieve_firmware.orders import (
    CONTROL_ADDRESS,
    MEMORY_ADDRESS,
    PAYLOAD_ADDRESS,
    Area,
    Control,
)
from cloudsieve_golden import payload
from cloudsieve_hdl.build import Build

# Enough that a strip 4,096 pixels wide is screened in one walk, with no overlap to compute twice.
FLIGHT_RAM_KIB = 350
_CACHE_LINES, _CYCLES_A_LINE = 512, 4  # Past the 16 KiB of its cache, a port cleans all of it.
RELOAD_SECONDS = 0.1  # An ECP5-85F's 15 Mbit, from quad SPI flash at 40 MHz.
_WORD_BYTES = 4
_PROGRESS = payload.REGISTERS["progress"].address
_BAND_ADDRESS = payload.REGISTERS["band_address"].address


class Busy(NamedTuple):
    """Seconds from the order, and the share of them for which this work kept the memory busy."""

    work: str  # "pass 1" and "pass 2" are the FPGA's, "screening" the ARM's.
    start: float
    end: float
    memory_share: float = 0.0


def memory_timing(speeds: Payload) -> MemoryTiming:
    return MemoryTiming(
        speeds.memory_latency_ns * speeds.fpga_mhz / 1000,
        speeds.memory_megabytes_per_second / speeds.fpga_mhz,
    )


class Testbed:
    """Maps the payload and the memory into a processor.

    The two processors meet only at the payload's registers, so the FPGA is brought up to the
    processor's time at each access, and the processor then waits for the access to end.
    ``on_progress`` is told how many pixels the FPGA has taken in all.
    """

    __test__ = False  # For pytest, which would collect it by its name.

    def __init__(
        self,
        processor: Core,
        memory_bytes: int,
        frame_store: Area,
        speeds: Payload,
        build: Build,
        simulator: type[SimulatedPayload] = SimulatedPayload,
    ) -> None:
        engine, state = processor.engine, processor.state
        self.memory = CachedMemory(memory_bytes, state["dirty"])
        self.on_progress: Callable[[int], None] = lambda pixels: None
        self._state, self._speeds, self._build, self._simulator = state, speeds, build, simulator
        self.frame_store = frame_store
        self._pointed: list[tuple[int, bool]] = []  # At each clock, whether to the scene's frame.
        self._clocks_per_cycle = speeds.fpga_mhz / speeds.arm_mhz
        self._wakes: list[int] = []  # The cycles at which it began to work, and to sleep, in turn.
        self.reloads = self._pixels = self._pixels_in_pass = self._range_start = 0
        line_cycles = hooks.LINE_BYTES * speeds.arm_mhz / speeds.memory_megabytes_per_second
        latency = speeds.memory_latency_ns * speeds.arm_mhz / 1000
        state["store_cycles"] = math.ceil(line_cycles)
        state["line_fill_cycles"] = math.ceil(latency + line_cycles)
        seen = self.memory.seen
        engine.mem_map_ptr(MEMORY_ADDRESS, seen.size, unicorn.UC_PROT_ALL, seen.ctypes.data)
        engine.mmio_map(PAYLOAD_ADDRESS, PAGE, self._read, None, self._write, None)
        engine.mmio_map(CONTROL_ADDRESS, PAGE, None, None, self._control, None)
        processor.watch_memory()

    @cached_property
    def fpga(self) -> SimulatedPayload:
        """Built when it is first used, since passes and telecommands need none."""
        timing = memory_timing(self._speeds)
        return self._simulator(
            self.memory.ram, base=MEMORY_ADDRESS, build=self._build, timing=timing
        )

    def close(self) -> None:
        if "fpga" in vars(self):
            self.fpga.close()

    def _start_timing(self) -> None:
        self._catch_up()
        self.fpga.spans.clear()
        self._wakes, self._pointed, self._pixels = [int(self._state["cycles"])], [], 0

    @property
    def working_cycles(self) -> int:
        return sum(self._wakes[1::2]) - sum(self._wakes[::2])

    @property
    def reads_scene(self) -> bool:
        """Whether the FPGA's latest pass is over the scene, and not one of the self-test's."""
        return bool(self._pointed) and self._pointed[-1][1]

    @property
    def scene_passes(self) -> list[Span]:
        pointed = self._pointed
        return [x for x in self.fpga.spans if pointed[bisect(pointed, (x.start, True)) - 1][1]]

    @property
    def spans(self) -> list[Busy]:
        """When each processor was busy, in order of their starts."""
        cycle, clock = 1e-6 / self._speeds.arm_mhz, 1e-6 / self._speeds.fpga_mhz
        origin = self._wakes[0] * cycle
        spans = [
            Busy("screening", start * cycle - origin, end * cycle - origin)
            for start, end in zip(self._wakes[::2], self._wakes[1::2], strict=True)
        ]
        spans += [
            Busy(name, start * clock - origin, end * clock - origin, used / max(end - start, 1))
            for name, start, end, used in self.fpga.spans
        ]
        return sorted(spans, key=lambda span: span.start)

    def _catch_up(self) -> None:
        now = int(self._state["cycles"] * self._clocks_per_cycle)
        while self.fpga.clock < now:
            self.fpga.run(now - self.fpga.clock)

    def _wait_for_fpga(self) -> None:
        ended = math.ceil(self.fpga.clock / self._clocks_per_cycle)
        self._state["cycles"] = max(self._state["cycles"], ended)

    def _read(self, engine: Uc, offset: int, size: int, data: None) -> int:
        try:
            return self._read_register(offset // _WORD_BYTES)
        except BaseException as error:
            # unicorn would do the same, but return None to C, and ctypes prints that traceback.
            engine._hook_exception = engine._hook_exception or error  # type: ignore[assignment]
            engine.emu_stop()
            return 0

    def _read_register(self, address: int) -> int:
        self._catch_up()
        value = self.fpga.read(address)
        self._wait_for_fpga()
        if address == _PROGRESS:
            self._pixels += value - (self._pixels_in_pass if value >= self._pixels_in_pass else 0)
            self._pixels_in_pass = value
            self.on_progress(self._pixels)
        return value

    def _write(self, engine: Uc, offset: int, size: int, value: int, data: None) -> None:
        self._catch_up()
        if offset // _WORD_BYTES == _BAND_ADDRESS:
            is_scene = 0 <= value - self.frame_store.address < self.frame_store.bytes
            self._pointed.append((self.fpga.clock, is_scene))
        self.fpga.write(offset // _WORD_BYTES, value)
        self._wait_for_fpga()

    def _control(self, engine: Uc, offset: int, size: int, value: int, data: None) -> None:
        control, now = offset // _WORD_BYTES, int(self._state["cycles"])
        if control == Control.ADDRESS:
            self._range_start = value
        elif control in (Control.CLEAN, Control.INVALIDATE):
            self._catch_up()
            act = self.memory.clean if control == Control.CLEAN else self.memory.invalidate
            act(Area(self._range_start, value))
            self._state["cached_line"] = 0
            self._state["cycles"] += _CYCLES_A_LINE * min(value // hooks.LINE_BYTES, _CACHE_LINES)
        elif control == Control.RELOAD:
            self._catch_up()
            self.fpga.reload()
            self.fpga.run(round(RELOAD_SECONDS * self._speeds.fpga_mhz * 1e6))
            self._wait_for_fpga()
            self._wakes += [now, int(self._state["cycles"])]
            self.reloads += 1
        elif control == Control.SLEEP:
            self._sleep(now, value)

    def _sleep(self, now: int, cycles: int) -> None:
        self._catch_up()
        if self.fpga.interrupt:
            return
        self.fpga.run(math.ceil(cycles * self._clocks_per_cycle))
        self._wait_for_fpga()
        self._wakes += [now, int(self._state["cycles"])]
