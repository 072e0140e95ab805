"""Runs the two passes on a core, wherever it is."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput, LinkError
from cloudsieve.fpga import streams as frame_store
from cloudsieve.fpga.board import BoardCore, open_bridge
from cloudsieve.fpga.designs import core_verilog
from cloudsieve.fpga.port import CorePort
from cloudsieve.fpga.simulator import SimulatedCore
from cloudsieve_golden import registers
from cloudsieve_golden.coding import Frame
from cloudsieve_golden.lifting import Wavelet
from cloudsieve_golden.registers import REGISTERS, Settings
from cloudsieve_golden.survey import Survey

Progress = Callable[[float], None]


class Encoded(NamedTuple):
    records: list[bytes]  # in file order
    cycles: int  # by the core's own counter; on a board this includes waiting for the link


class Fpga:
    """``port_for`` gives the core to use for a wavelet, which is a build parameter."""

    def __init__(self, port_for: Callable[[Wavelet], CorePort]) -> None:
        self.port_for = port_for

    def survey(self, settings: Settings, pixels: Frame, progress: Progress | None = None) -> Survey:
        output, _ = self.run_pass(settings, pixels, None, progress)
        return frame_store.file_cells(registers.layout(settings), output)

    def encode(
        self,
        settings: Settings,
        pixels: Frame,
        blank_cells: NDArray[np.bool_] | None,
        progress: Progress | None = None,
    ) -> Encoded:
        output, cycles = self.run_pass(settings, pixels, blank_cells, progress)
        return Encoded(frame_store.file_records(output), cycles)

    def run_pass(
        self,
        settings: Settings,
        pixels: Frame,
        blank_cells: NDArray[np.bool_] | None,
        progress: Progress | None = None,
    ) -> tuple[bytes, int]:
        """The core's output as it came, and its count of cycles."""
        coding = registers.layout(settings)
        port = self.port_for(coding.wavelet)
        _check_identity(port, coding.wavelet)
        for address, value in settings:
            port.write(address, value)
        output = []
        for piece in frame_store.pass_pieces(settings, pixels, blank_cells):
            output.append(port.feed(piece.pixels, piece.mask_rows))
            if progress:
                progress(piece.done)
        output.append(port.drain())
        return b"".join(output), port.read(REGISTERS["cycles"].address)


def _check_identity(port: CorePort, wavelet: Wavelet) -> None:
    found = port.read(REGISTERS["identity"].address)
    built = {registers.identity(name): name for name in registers.WAVELETS}.get(found)
    if built is None:
        raise LinkError(f"{port.name} has identity {found:#010x}: not a core of this version")
    if built != wavelet:
        raise BadInput(f"{port.name} was built for the {built} wavelet, not {wavelet}")


@contextmanager
def open_fpga(url: str | None = None) -> Iterator[Fpga]:
    """The board at a pyserial URL, or else the RTL under Verilator."""
    with ExitStack() as stack:

        @cache
        def simulated(wavelet: Wavelet) -> CorePort:
            return stack.enter_context(closing(SimulatedCore(core_verilog(wavelet))))

        if url is None:
            yield Fpga(simulated)
        else:
            board = BoardCore(stack.enter_context(open_bridge(url)))
            yield Fpga(lambda _: board)
