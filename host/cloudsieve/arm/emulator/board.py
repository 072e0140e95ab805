"""An ARM926EJ-S board in unicorn, which runs the bare-metal image and counts its cycles."""

import ctypes
import functools
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import Uc, UcError, uclib

from cloudsieve.arm.emulator import hooks
from cloudsieve.arm.emulator.hooks import Stop
from cloudsieve.arm.emulator.timing import arm_timing, passing_flags, thumb_condition, thumb_timing
from cloudsieve.errors import ToolError
from cloudsieve.mission import Payload

CLOCK_HZ = round(Payload().arm_mhz * 1e6)
WATCHDOG_HZ = 1_000_000
NEVER = 1 << 62
NOWHERE = 0xFFFFFFFC
PAGE = 4096
RESET_VECTOR = 0
RETURN_ADDRESS = 0x100  # Where `Core.call` ends; it must be mapped.
THUMB_BIT = 5
RESETS_IN_A_ROW = 3


@functools.cache
def _timing_row(code: int, is_thumb: bool) -> tuple[int, ...]:
    if is_thumb:
        return passing_flags(thumb_condition(code)), *thumb_timing(code), 0
    moves_a_pair = code & 0x0E1000D0 == 0xD0  # LDRD or STRD
    return passing_flags(code >> 28), *arm_timing(code), 7 * moves_a_pair


@functools.lru_cache(8)
def _read_image(image: Path, modified: int) -> tuple[list[tuple[int, str]], bytes, bytes]:
    """Its symbols in order of address, what stays in flash, and the code for RAM."""
    with image.open("rb") as stream:
        elf: Any = ELFFile(stream)
        table = elf.get_section_by_name(".symtab").iter_symbols()
        flash, code = (elf.get_section_by_name(name).data() for name in (".flash", ".text"))
        return sorted((each["st_value"], each.name) for each in table), flash, code


def _require(error: int) -> None:
    if error:
        raise ToolError(f"unicorn refused the board's hooks: {UcError(error)}")


class Core:
    """The processor and its cycle count, with no memory yet."""

    def __init__(self) -> None:
        self.engine = Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM)
        self.engine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_926)
        self._shared = np.zeros(1, hooks.BOARD)
        self.state = self._shared[0]
        self.state["alarm_cycle"] = self.state["watchdog_cycle"] = NEVER
        self.state["idle_address"] = self.state["marked_address"] = -1
        self.add_hook(unicorn.UC_HOOK_CODE, hooks.on_instruction, range(1 << 32))
        shared = self._shared.ctypes.data
        _require(
            uclib.uc_mmio_map(
                self.engine._uch,
                *(hooks.PERIPHERALS, hooks.PERIPHERAL_BYTES),
                *(hooks.on_read.address, shared, hooks.on_write.address, shared),
            )
        )

    def add_hook(self, kind: int, compiled: Any, addresses: range) -> None:
        """The binding takes only Python callbacks, so a compiled one goes to the C library itself.

        That needs the binding's private names, which is why unicorn's version is pinned.
        """
        handle, shared = ctypes.byref(ctypes.c_size_t()), self._shared.ctypes.data
        first, last = addresses[0], addresses[-1]
        _require(
            uclib.uc_hook_add(self.engine._uch, handle, kind, compiled.address, shared, first, last)
        )

    def watch_memory(self) -> None:
        """From now on an unaligned access is a fault. It slows the emulator."""
        accesses = unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE
        self.add_hook(accesses, hooks.on_access, range(1 << 32))

    @property
    def cycles(self) -> int:
        return int(self.state["cycles"])

    def time_code(self, address: int, code: bytes, *, is_thumb: bool = False) -> None:
        """Tell the cycle model which instructions will run at ``address``."""
        instructions = np.frombuffer(code, "<u2" if is_thumb else "<u4")
        rows = self.state["timings"][address // 2 : (address + len(code)) // 2]
        rows[:: instructions.itemsize // 2] = [
            _timing_row(each, is_thumb) for each in instructions.tolist()
        ]

    def call(self, address: int, *arguments: int, stack: int = 0) -> int:
        """Run a function whose code is in place, and return the cycles that it took."""
        started = self.cycles
        for index, value in enumerate(arguments):
            self.engine.reg_write(arm_const.UC_ARM_REG_R0 + index, value)
        self.engine.reg_write(arm_const.UC_ARM_REG_SP, stack)
        self.engine.reg_write(arm_const.UC_ARM_REG_LR, RETURN_ADDRESS)
        self.engine.emu_start(address, RETURN_ADDRESS)
        return self.cycles - started


class Board(Core):
    """Flash, two model slots, RAM, a UART, a timer and a watchdog.

    ``symbols`` gives the image's addresses, and ``resets`` counts faults and watchdog expiries.
    Without ``boot`` it waits for the first `exchange`, so that more can be mapped into it.
    """

    def __init__(
        self, image: Path, watchdog_divider: int = CLOCK_HZ // WATCHDOG_HZ, *, boot: bool = True
    ) -> None:
        super().__init__()
        listed, flash, code = _read_image(image, image.stat().st_mtime_ns)
        self.symbols = {name: address for address, name in listed}
        at, engine = self.symbols, self.engine
        engine.mem_map(0, at["slots_start"], unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        engine.mem_map(at["slots_start"], at["slots_end"] - at["slots_start"])
        engine.mem_map(at["ram_start"], -(-at["ram_bytes"] // PAGE) * PAGE)
        engine.mem_write(RESET_VECTOR, flash)
        engine.mem_write(at["image_start"], code)
        # The symbols $a, $t and $d begin runs of ARM code, Thumb code and data.
        marks = [(address, name[:2]) for address, name in listed if name[:2] in ("$a", "$t", "$d")]
        for base, section in ((RESET_VECTOR, flash), (at["code_start"], code)):
            inside = [
                (mark - base, kind) for mark, kind in marks if 0 <= mark - base < len(section)
            ]
            for (start, kind), (end, _) in pairwise([*inside, (len(section), "")]):
                if kind != "$d" and start < end:
                    self.time_code(base + start, section[start:end], is_thumb=kind == "$t")
        self.state["idle_address"] = at["port_idle"]
        self.state["watchdog_divider"] = watchdog_divider
        self.resets, self.reset_cause = 0, Stop.NONE
        self._alarm: Callable[[], None] | None = None
        self._next_address = RESET_VECTOR
        if boot:
            self.exchange(b"")

    def exchange(self, received: bytes) -> bytes:
        """Give the UART some bytes, run until the firmware is idle, and return what it sent."""
        state, sent = self.state, b""
        for start in range(0, len(received) or 1, hooks.QUEUE_BYTES):
            part = np.frombuffer(received[start : start + hooks.QUEUE_BYTES], np.uint8)
            state["rx"][: len(part)] = part
            state["rx_next"], state["rx_end"], state["tx_end"] = 0, len(part), 0
            self._run_until_idle()
            sent += state["tx"][: state["tx_end"]].tobytes()
        return sent

    def reset(self) -> None:
        """As the reset pin does: flash and RAM stay, and the UART's queue is lost."""
        self._next_address = RESET_VECTOR
        self.state["rx_next"] = self.state["rx_end"]
        self.state["watchdog_cycle"] = NEVER
        self.resets, self.reset_cause = self.resets + 1, Stop(int(self.state["stop"]))

    def after(self, cycles: int, action: Callable[[], None]) -> None:
        """Call ``action`` between two instructions, once so many more cycles have run."""
        self.state["alarm_cycle"], self._alarm = self.cycles + cycles, action

    def read_word(self, address: int) -> int:
        return int.from_bytes(self.engine.mem_read(address, 4), "little")

    def flip(self, address: int, bit: int) -> None:
        """A single-event upset."""
        self.engine.mem_write(address, bytes([self.engine.mem_read(address, 1)[0] ^ 1 << bit]))
        if self.symbols["code_start"] <= address < self.symbols["code_end"]:
            self.engine.ctl_flush_tb()

    def _run_until_idle(self) -> None:
        resets_before = self.resets
        while self.resets - resets_before <= RESETS_IN_A_ROW:
            self.state["stop"] = Stop.NONE
            try:
                self.engine.emu_start(self._next_address, NOWHERE)
            except UcError:
                self.reset()  # Every exception's vector leads there.
                continue
            is_thumb = self.engine.reg_read(arm_const.UC_ARM_REG_CPSR) >> THUMB_BIT & 1
            self._next_address = self.engine.reg_read(arm_const.UC_ARM_REG_PC) | is_thumb
            if self.state["stop"] == Stop.IDLE:
                return
            if self.state["stop"] == Stop.ALARM and self._alarm:
                self.state["alarm_cycle"] = NEVER
                self._alarm()
            else:
                self.reset()
        raise ToolError("The emulated ARM keeps resetting: its firmware faults while it boots.")
