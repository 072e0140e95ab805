"""What unicorn calls for each instruction and each peripheral access, compiled by numba.

Python callbacks would take minutes a scene. These share one `BOARD` record with the emulator.
"""

from enum import IntEnum
from typing import Any

import llvmlite.binding
import numpy as np
from numba import cfunc, from_dtype, types
from numba.np.numpy_support import carray
from unicorn.arm_const import UC_ARM_REG_CPSR
from unicorn.unicorn_const import UC_MEM_WRITE
from unicorn.unicorn_py3.unicorn import uclib

from cloudsieve_firmware.orders import CACHE_LINE_BYTES, MAX_MEMORY_BYTES, MEMORY_ADDRESS

ADDRESS_SPACE = 4 << 20  # Instructions are timed below this address.
QUEUE_BYTES = 1 << 16
ALWAYS_PASSES = 0xFFFF
LINE_BYTES = 32  # Of the ARM926's data cache.

# The Versatile's peripherals, as offsets from the first.
PERIPHERALS, PERIPHERAL_BYTES = 0x101E1000, 0x11000
WATCHDOG_LOAD, WATCHDOG_CLEAR = 0x0, 0xC
TIMER_VALUE = 0x1004
UART_DATA, UART_FLAGS = 0x10000, 0x10018
UART_RECEIVER_EMPTY = 1 << 4


class Stop(IntEnum):
    NONE = 0
    IDLE = 1
    ALARM = 2
    WATCHDOG = 3
    UNALIGNED = 4


# The flags for which the condition passes, the fields of `timing.Timing`, and 7 if its first access
# must lie on a multiple of 8.
INSTRUCTION = ("passing", "cycles", "reads", "accumulates", "result", "stall", "forwards", "pair")
_COUNTERS = (
    *("cycles", "instructions", "stop", "idle_address", "alarm_cycle"),
    *("last_result", "last_stall", "last_forwards", "late_byte"),
    *("watchdog_cycle", "watchdog_period", "watchdog_divider"),
    *("cached_line", "line_fill_cycles", "store_cycles", "pair_mask"),
    *("marked_address", "marked_cycle"),
    *("rx_next", "rx_end", "tx_end"),
)
BOARD = np.dtype(
    [
        *((name, "i8") for name in _COUNTERS),
        ("cpsr", "u4", 2),
        ("rx", "u1", QUEUE_BYTES),
        ("tx", "u1", QUEUE_BYTES),
        ("dirty", "u1", MAX_MEMORY_BYTES // CACHE_LINE_BYTES),
        ("timings", "u2", (ADDRESS_SPACE // 2, len(INSTRUCTION))),
    ],
    align=True,
)

llvmlite.binding.load_library_permanently(uclib._name)
_ENGINE, _BOARD = types.intp, types.CPointer(from_dtype(BOARD))
_read_register: Any = types.ExternalFunction(
    "uc_reg_read", types.intc(_ENGINE, types.intc, types.uintp)
)
_stop: Any = types.ExternalFunction("uc_emu_stop", types.intc(_ENGINE))


@cfunc(types.void(_ENGINE, types.int64, types.uint32, _BOARD), cache=True)
def on_instruction(engine: int, address: int, size: int, pointer: Any) -> None:
    board = carray(pointer, 1)[0]
    if address == board.idle_address and board.rx_next == board.rx_end:
        board.stop = Stop.IDLE.value
    elif board.cycles >= board.alarm_cycle:
        board.stop = Stop.ALARM.value
    elif board.cycles >= board.watchdog_cycle:
        board.stop = Stop.WATCHDOG.value
    if board.stop:
        _stop(engine)
        return
    row = board.timings[address >> 1 if address < ADDRESS_SPACE else 0]
    passing, cycles, reads, accumulates, result = row[0], row[1], row[2], row[3], row[4]
    board.pair_mask, stall = row[7], 0
    if address == board.marked_address:
        board.marked_cycle = board.cycles
    if board.last_result & (reads if board.last_forwards else reads | accumulates):
        stall = board.last_stall
    elif board.late_byte & (reads | accumulates):
        stall = 1
    # Reading the flags is slow, and most instructions cost the same either way.
    if passing != ALWAYS_PASSES and (cycles > 1 or result):
        _read_register(engine, UC_ARM_REG_CPSR, board.cpsr.ctypes.data)
        if not passing >> (board.cpsr[0] >> 28) & 1:
            cycles, result = 1, 0
    board.instructions += 1
    spent = stall + max(cycles, 1)
    board.cycles += spent
    # A byte or halfword is two cycles late, so one short instruction does not cover the wait.
    board.late_byte = board.last_result & ~result if board.last_stall > spent else 0
    board.last_result, board.last_stall, board.last_forwards = result, row[5], row[6]


@cfunc(types.void(_ENGINE, types.intc, types.int64, types.intc, types.int64, _BOARD), cache=True)
def on_access(engine: int, access: int, address: int, size: int, value: int, pointer: Any) -> None:
    """Traps an unaligned access, and marks the lines of the shared memory that are written.

    The waits are those of a cache with a single line and no write buffer, which overstates them.
    """
    board = carray(pointer, 1)[0]
    if address & (size - 1 | board.pair_mask):
        board.stop = Stop.UNALIGNED.value
    board.pair_mask = 0
    if not 0 <= address - MEMORY_ADDRESS < MAX_MEMORY_BYTES:
        return
    if access == UC_MEM_WRITE:
        board.dirty[(address - MEMORY_ADDRESS) // CACHE_LINE_BYTES] = 1
        board.cycles += board.store_cycles
    elif address // LINE_BYTES != board.cached_line:
        board.cached_line = address // LINE_BYTES
        board.cycles += board.line_fill_cycles


@cfunc(types.uint64(_ENGINE, types.int64, types.uint32, _BOARD), cache=True)
def on_read(engine: int, offset: int, size: int, pointer: Any) -> int:
    board = carray(pointer, 1)[0]
    is_empty = board.rx_next == board.rx_end
    if offset == UART_FLAGS:
        return UART_RECEIVER_EMPTY if is_empty else 0
    if offset == UART_DATA and not is_empty:
        board.rx_next += 1
        return int(board.rx[board.rx_next - 1])
    if offset == TIMER_VALUE:  # It counts down, here once for each modelled cycle.
        return int(~board.cycles & 0xFFFFFFFF)
    return 0


@cfunc(types.void(_ENGINE, types.int64, types.uint32, types.int64, _BOARD), cache=True)
def on_write(engine: int, offset: int, size: int, value: int, pointer: Any) -> None:
    board = carray(pointer, 1)[0]
    if offset == UART_DATA and board.tx_end < QUEUE_BYTES:
        board.tx[board.tx_end] = value & 0xFF
        board.tx_end += 1
    elif offset == WATCHDOG_LOAD:  # The first expiry only interrupts; the second resets.
        board.watchdog_period = 2 * value * board.watchdog_divider
    if offset in (WATCHDOG_LOAD, WATCHDOG_CLEAR):
        board.watchdog_cycle = board.cycles + board.watchdog_period
