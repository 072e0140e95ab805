"""Runs the two passes on a core, wherever it is."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from cloudsieve.errors import BadInput, LinkError
from cloudsieve.fpga import streams
from cloudsieve.fpga.board import BoardCore, open_bridge
from cloudsieve.fpga.designs import simulated_verilog
from cloudsieve.fpga.payload_simulator import SimulatedPayload
from cloudsieve.fpga.port import CorePort
from cloudsieve.fpga.simulator import SimulatedCore
from cloudsieve.fpga.streams import CellFlags, Inputs
from cloudsieve.link import Link
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.coding.parameters import Frame
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import REGISTERS, Settings
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_golden.screening.survey import Survey
from cloudsieve_hdl.build import FULL_SIZE, Build

Progress = Callable[[float], None]


class Encoded(NamedTuple):
    records: list[bytes]  # in file order
    cycles: int  # by the core's own counter; on a board this includes waiting for the link


class Fpga:
    """``port_for`` gives the core to use for a wavelet, which is a build parameter.

    ``build`` is what a simulator is built from, but for its wavelet.
    ``cycles`` counts the clocks of the last `survey` or `encode`, over all of its runs.
    """

    def __init__(self, port_for: Callable[[Wavelet], CorePort], build: Build = FULL_SIZE) -> None:
        self.port_for, self.build, self.cycles = port_for, build, 0

    def link(self, wavelet: Wavelet) -> Link | None:
        """The serial link, if this is a board."""
        port = self.port_for(wavelet)
        return port.link if isinstance(port, BoardCore) else None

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
        check_build(port, coding.wavelet, coding.depth)
        runs = lane_runs(settings, port.read(REGISTERS["lanes"].address))
        outputs, self.cycles = [], 0

        def advance(before: int, done: float) -> None:
            if progress:
                progress((before + done) / len(runs))

        for index, writes in enumerate(runs):
            outputs.append(run_once(port, writes, inputs, partial(advance, index)))
            self.cycles += port.read(REGISTERS["cycles"].address)
        return outputs


def lane_runs(settings: Settings, lanes: int) -> list[Settings]:
    """The writes of each run that a core with so many lanes takes for ``settings``."""
    return [
        [(REGISTERS["first_lane"].address, first_lane), *writes]
        for writes in registers.passes(settings)
        for first_lane in range(0, registers.setting(writes, "bands"), lanes)
    ]


def run_once(
    port: CorePort, writes: Settings, inputs: Inputs, progress: Progress = lambda _: None
) -> bytes:
    for address, value in writes:
        port.write(address, value)
    output = []
    for chunk in streams.pass_chunks(writes, inputs):
        output.append(port.feed(chunk.pixels, chunk.mask_rows))
        progress(chunk.done)
    return b"".join([*output, port.drain()])


def check_build(port: CorePort | SimulatedPayload, wavelet: Wavelet, depth: int) -> None:
    found = port.read(REGISTERS["identity"].address)
    built = {registers.identity(name): name for name in registers.WAVELETS}.get(found)
    if built is None:
        raise LinkError(f"{port.name} has identity {found:#010x}: not a core of this version")
    if built != wavelet:
        raise BadInput(f"{port.name} was built for the {built} wavelet, not {wavelet}")
    if (max_depth := port.read(REGISTERS["max_depth"].address)) < depth:
        raise BadInput(f"{port.name} was built for samples of {max_depth} bits, not {depth}")


@contextmanager
def open_fpga(url: str | None = None, build: Build = FULL_SIZE) -> Iterator[Fpga]:
    """The board at a pyserial URL, or else ``build`` under Verilator."""
    from cloudsieve.fpga.payload_device import PayloadFpga  # It builds on this module.

    if url and build.own:
        raise BadInput("--verilog is simulated and --fpga is a board; give only one of them")
    with ExitStack() as stack:

        @cache
        def simulated(build: Build) -> CorePort:
            return stack.enter_context(closing(SimulatedCore(simulated_verilog(build))))

        if build.replaces("payload"):
            yield PayloadFpga(build)
        elif url is None:
            fpga: Fpga = Fpga(lambda name: simulated(replace(fpga.build, wavelet=name)), build)
            yield fpga
        else:
            board = BoardCore(stack.enter_context(open_bridge(url)))
            yield Fpga(lambda _: board)
