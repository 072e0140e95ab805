"""Runs the two passes on a core, wherever it is."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from typing import NamedTuple

from cloudsieve.errors import BadInput, LinkError
from cloudsieve.fpga import streams
from cloudsieve.fpga.board import BoardCore, open_bridge
from cloudsieve.fpga.designs import fast_core_verilog
from cloudsieve.fpga.port import CorePort
from cloudsieve.fpga.simulator import SimulatedCore
from cloudsieve.fpga.streams import CellFlags, Inputs
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.coding.parameters import LANES, MAX_DEPTH, Frame
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import REGISTERS, Settings
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_golden.screening.survey import Survey

Progress = Callable[[float], None]


class Encoded(NamedTuple):
    records: list[bytes]  # in file order
    cycles: int  # by the core's own counter; on a board this includes waiting for the link


class Fpga:
    """``port_for`` gives the core to use for a wavelet, which is a build parameter.

    ``cycles`` counts the clocks of the last `survey` or `encode`, over all of its passes.
    """

    def __init__(self, port_for: Callable[[Wavelet], CorePort]) -> None:
        self.port_for, self.cycles = port_for, 0

    def survey(
        self,
        settings: Settings,
        pixels: Frame,
        progress: Progress | None = None,
        *,
        tables: ColumnTables | None = None,
    ) -> Survey:
        output = b"".join(self.run(settings, Inputs(pixels, tables=tables), progress))
        despeckle = bool(registers.setting(settings, "despeckle"))
        return streams.file_cells(registers.layout(settings), output, despeckle)

    def encode(
        self,
        settings: Settings,
        pixels: Frame,
        blank_cells: CellFlags | None,
        progress: Progress | None = None,
        *,
        cloud_cells: CellFlags | None = None,
    ) -> Encoded:
        outputs = self.run(settings, Inputs(pixels, blank_cells, cloud_cells), progress)
        return Encoded(streams.file_records(*outputs), self.cycles)

    def run(
        self, settings: Settings, inputs: Inputs, progress: Progress | None = None
    ) -> list[bytes]:
        """The core's output as it came, for each command in ``settings`` and each set of lanes."""
        coding = registers.layout(settings)
        port = self.port_for(coding.wavelet)
        _check_build(port, coding.wavelet, coding.depth)
        lanes = port.read(REGISTERS["lanes"].address)
        passes = [
            [(REGISTERS["first_lane"].address, first_lane), *writes]
            for writes in registers.passes(settings)
            for first_lane in range(0, registers.setting(writes, "bands"), lanes)
        ]
        outputs, self.cycles = [], 0
        for index, writes in enumerate(passes):
            for address, value in writes:
                port.write(address, value)
            output = []
            for chunk in streams.pass_chunks(writes, inputs):
                output.append(port.feed(chunk.pixels, chunk.mask_rows))
                if progress:
                    progress((index + chunk.done) / len(passes))
            outputs.append(b"".join([*output, port.drain()]))
            self.cycles += port.read(REGISTERS["cycles"].address)
        return outputs


def _check_build(port: CorePort, wavelet: Wavelet, depth: int) -> None:
    found = port.read(REGISTERS["identity"].address)
    built = {registers.identity(name): name for name in registers.WAVELETS}.get(found)
    if built is None:
        raise LinkError(f"{port.name} has identity {found:#010x}: not a core of this version")
    if built != wavelet:
        raise BadInput(f"{port.name} was built for the {built} wavelet, not {wavelet}")
    if (max_depth := port.read(REGISTERS["max_depth"].address)) < depth:
        raise BadInput(f"{port.name} was built for samples of {max_depth} bits, not {depth}")


@contextmanager
def open_fpga(
    url: str | None = None, *, lanes: int = LANES, depth: int = MAX_DEPTH
) -> Iterator[Fpga]:
    """The board at a pyserial URL, or else the RTL under Verilator, built with these sizes."""
    with ExitStack() as stack:

        @cache
        def simulated(wavelet: Wavelet) -> CorePort:
            core = SimulatedCore(fast_core_verilog(wavelet, lanes, depth))
            return stack.enter_context(closing(core))

        if url is None:
            yield Fpga(simulated)
        else:
            board = BoardCore(stack.enter_context(open_bridge(url)))
            yield Fpga(lambda _: board)
