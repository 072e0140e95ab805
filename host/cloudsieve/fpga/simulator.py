"""The core under Verilator."""

import ctypes
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import LinkError
from cloudsieve.fpga.port import PATIENCE_CYCLES
from cloudsieve.fpga.verilator import build_library
from cloudsieve_golden.interfaces.registers import REGISTERS

_BUSY = REGISTERS["busy"].address


class _Transfer(ctypes.Structure):
    _fields_ = (
        ("pixels", ctypes.c_void_p),
        ("pixel_count", ctypes.c_uint64),
        ("mask", ctypes.c_void_p),
        ("mask_rows", ctypes.c_uint64),
        ("output", ctypes.c_void_p),
        ("output_room", ctypes.c_uint64),
        ("cycles", ctypes.c_uint64),
        ("stall_in_256", ctypes.c_uint32),
        ("random", ctypes.c_uint32),
    )


class SimulatedCore:
    """A `CorePort`. Each stream holds back in a seeded share ``stall`` of the cycles."""

    def __init__(self, verilog: str, *, stall: float = 0.0, seed: int = 0) -> None:
        self.name = "the simulated FPGA"
        driver = Path(__file__).with_name("core_driver.cpp")
        self._library = ctypes.CDLL(str(build_library("core", verilog, driver)))
        self._library.sim_open.restype = ctypes.c_void_p
        self._library.sim_access.restype = ctypes.c_uint32
        self._library.sim_run.restype = ctypes.c_bool
        self._handle = ctypes.c_void_p(self._library.sim_open())
        self._transfer = _Transfer(random=seed)
        self._output = np.empty(1 << 20, np.uint8)
        self.stall, self.patience = stall, PATIENCE_CYCLES

    def close(self) -> None:
        self._library.sim_close(self._handle)

    def reset(self) -> None:
        """Pulse the reset pin."""
        self._library.sim_reset(self._handle)

    def write(self, address: int, value: int) -> None:
        self._library.sim_access(self._handle, address, 1, ctypes.c_uint32(value))

    def read(self, address: int) -> int:
        return self._library.sim_access(self._handle, address, 0, 0)

    def feed(self, pixels: NDArray[np.uint64], mask_rows: NDArray[np.uint8]) -> bytes:
        transfer, received = self._transfer, []
        pixels, mask_rows = np.ascontiguousarray(pixels), np.ascontiguousarray(mask_rows)
        transfer.pixels, transfer.pixel_count = pixels.ctypes.data, pixels.size
        transfer.mask, transfer.mask_rows = mask_rows.ctypes.data, len(mask_rows)
        while waiting := transfer.pixel_count + transfer.mask_rows:
            received.append(self._run())
            if transfer.pixel_count + transfer.mask_rows == waiting and not transfer.cycles:
                raise LinkError(f"{self.name} took nothing in {self.patience} clocks")
        return b"".join(received)

    def drain(self) -> bytes:
        self._transfer.pixel_count = self._transfer.mask_rows = 0
        received = self._run()
        if self.read(_BUSY):
            raise LinkError(f"{self.name} was still busy long after the last pixel")
        return received

    def _run(self) -> bytes:
        transfer = self._transfer
        transfer.output, transfer.output_room = self._output.ctypes.data, self._output.size
        transfer.stall_in_256 = round(256 * self.stall)
        transfer.cycles = round(self.patience / (1 - self.stall))
        self._clock()
        return self._output[: self._output.size - transfer.output_room].tobytes()

    def _clock(self) -> bool:
        """Spend the transfer's cycles; True if its work ended first."""
        return self._library.sim_run(self._handle, ctypes.byref(self._transfer))
