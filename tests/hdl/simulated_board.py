"""The ULX3S top level under Verilator, reached only through its UART pins."""

import ctypes
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cloudsieve.fpga.designs import board_verilog
from cloudsieve.fpga.verilator import build_library
from cloudsieve.link import serve
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.interfaces.bridge import BAUD
from cloudsieve_hdl.board.ulx3s import CLOCK_HZ
from cloudsieve_hdl.build import Build

_SILENCE_CLOCKS = 8_000  # longer than the bridge works on one request
_REPLY_ROOM = 1 << 16
# The simulation is far slower than the line. The host's time-outs follow the baud rate, which a
# pseudo-terminal otherwise ignores.
_APPARENT_BAUD = 2400


class SimulatedBoard:
    """The adapter's baud rate is off by ``baud_error``.

    ``clocks`` is how long the last exchange kept the line in use.
    """

    def __init__(self, wavelet: Wavelet = "53", *, baud_error: float = 0.0) -> None:
        driver = Path(__file__).with_name("uart_driver.cpp")
        self._library = ctypes.CDLL(
            str(build_library("ulx3s", board_verilog(Build(wavelet)), driver))
        )
        self._library.board_open.restype = ctypes.c_void_p
        self._handle = ctypes.c_void_p(self._library.board_open())
        self._bit_clocks = ctypes.c_double(CLOCK_HZ / (BAUD * (1 + baud_error)))
        self.clocks = 0

    def close(self) -> None:
        self._library.board_close(self._handle)

    def exchange(self, sent: bytes) -> bytes:
        """Send bytes back to back, and return all that comes before the line falls silent."""
        reply, size = ctypes.create_string_buffer(_REPLY_ROOM), ctypes.c_uint64
        clocks = size()
        count = self._library.board_exchange(
            self._handle, sent, size(len(sent)), reply, size(_REPLY_ROOM),
            self._bit_clocks, size(_SILENCE_CLOCKS), ctypes.byref(clocks),
        )  # fmt: skip
        self.clocks = clocks.value
        return reply.raw[:count]


@contextmanager
def simulated_board(wavelet: Wavelet = "53", *, baud_error: float = 0.0) -> Iterator[str]:
    """Yield a URL for `--fpga`."""
    with (
        closing(SimulatedBoard(wavelet, baud_error=baud_error)) as board,
        serve(board.exchange) as port,
    ):
        yield f"{port}@{_APPARENT_BAUD}"
