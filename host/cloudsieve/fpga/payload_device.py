"""Runs the two passes from memory to memory, through a simulated payload's DMA."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput, LinkError
from cloudsieve.fpga import payload_memory, streams
from cloudsieve.fpga.device import Fpga, Progress, check_build, lane_runs
from cloudsieve.fpga.payload_simulator import SimulatedPayload
from cloudsieve.fpga.streams import Inputs
from cloudsieve_golden import payload
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.coding.parameters import LANES, Coding
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import Command, Settings
from cloudsieve_golden.screening import cells
from cloudsieve_hdl.build import Build

_MOST_CLOCKS_A_PIXEL, _MOST_BYTES_A_SAMPLE, _PADDING = 16, 4, 64


class PayloadFpga(Fpga):
    """The host does the sequencer's part, and gives back what a bare core would have."""

    def __init__(self, build: Build) -> None:
        self.build, self.cycles = build, 0

    def link(self, wavelet: Wavelet) -> None:
        """A payload is only ever simulated."""

    def run(
        self, settings: Settings, inputs: Inputs, progress: Progress | None = None
    ) -> list[bytes]:
        coding, runs = registers.layout(settings), lane_runs(settings, self.build.lanes)
        bands = sum(registers.setting(group, "bands") for group in registers.passes(settings))
        coding = replace(coding, bands=bands)
        area = (coding.width + _PADDING) * (coding.height + _PADDING)
        most = _MOST_BYTES_A_SAMPLE * LANES * area
        # The finest packets may need that. Each coarser queue, and the no-data one, needs less.
        levels = (max(coding.levels - resolution, 0) for resolution in range(payload.QUEUES - 1))
        memory, places = _loaded(coding, inputs, [most >> 2, *(most >> n for n in levels)])
        grid, *queues = places[3:]
        common = [
            *payload.writes("interrupt", 1),
            *payload.writes("tables_address", places[1].start),
            *payload.writes("mask_address", places[2].start),
            *payload.writes("mask_row_bytes", -(-cells.shape(coding)[1] // 4)),
            *payload.writes("cells_address", grid.start),
            *payload.writes("cells_end", grid.stop),
            *payload.writes("queue_next", *(queue.start for queue in queues)),
            *payload.writes("queue_end", *(queue.stop for queue in queues)),
        ]
        is_survey, outputs = registers.setting(settings, "command") == Command.SURVEY, []
        build = replace(self.build, wavelet=coding.wavelet)
        with closing(SimulatedPayload(memory, build=build)) as fpga:
            check_build(fpga, coding.wavelet, coding.depth)
            for done, writes in enumerate(runs, 1):
                group = 0 if is_survey else registers.setting(writes, "group")
                frame = payload.frame_settings(payload_memory.plain_layout(coding), 0, group=group)
                _run_pass(fpga, common + frame + writes, _MOST_CLOCKS_A_PIXEL * area)
                outputs.append(b"".join(_queued(fpga, queues)))
                if progress:
                    progress(done / len(runs))
            self.cycles = sum(span.end - span.start for span in fpga.spans)
        if not is_survey:
            return outputs
        surveyed = payload_memory.survey_in(memory[grid], coding)
        words = streams.cell_words(coding, surveyed, bool(registers.setting(settings, "despeckle")))
        return [each.tobytes() for each in words.values()]


def _loaded(
    coding: Coding, inputs: Inputs, queue_bytes: list[int]
) -> tuple[NDArray[np.uint8], list[slice]]:
    """A memory, and where its frame, tables, mask, grid of cells and queues lie."""
    classes = np.zeros(cells.mask_shape(coding), np.uint8)
    marks = {CellClass.CLOUD: inputs.cloud_cells, CellClass.SURE_CLOUD: inputs.blank_cells}
    for kind, flags in marks.items():
        if flags is not None:
            classes[: len(flags)][flags] = kind
    tables = payload_memory.tables_of(inputs.tables) if inputs.tables else np.empty(0, np.uint8)
    mask = payload_memory.mask_of(classes).ravel()
    frame_bytes = coding.bands * coding.height * payload_memory.plain_layout(coding).row_bytes
    places, end = [], 0
    for size in (
        frame_bytes,
        tables.size,
        mask.size,
        classes.size * payload.CELL.itemsize,
        *queue_bytes,
    ):
        places.append(slice(end, end + size))
        end += (size + payload.READ_MARGIN_BYTES + 7) // 8 * 8
    if end >= 1 << 32:
        raise BadInput("the scene and its records do not fit the payload's 4 GiB of addresses")
    memory = np.zeros(end, np.uint8)
    payload_memory.store_frame(coding, inputs.pixels, memory)
    memory[places[1]], memory[places[2]] = tables, mask
    return memory, places


def _run_pass(fpga: SimulatedPayload, writes: Settings, clocks: int) -> None:
    for address, value in writes:
        fpga.write(address, value)
    fpga.run(clocks + payload.DEFAULT_TIMEOUT)
    status = payload.Status(fpga.read(payload.REGISTERS["status"].address))
    if status != payload.Status.DONE:
        raise LinkError(f"{fpga.name} ended a pass with the status {status.name or 0}")
    if not fpga.interrupt:
        raise LinkError(f"{fpga.name} ended a pass, but did not raise `irq`")


def _queued(fpga: SimulatedPayload, queues: list[slice]) -> Iterator[bytes]:
    for address, queue in enumerate(queues, payload.REGISTERS["queue_next"].address):
        yield fpga.memory[queue.start : fpga.read(address)].tobytes()
