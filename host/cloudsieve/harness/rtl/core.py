"""The whole core through its AXI4-Stream ports, beat by beat."""

import json
import logging
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import RisingEdge, SimTimeoutError, with_timeout
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource

from cloudsieve.fpga import streams
from cloudsieve.harness.rtl.reference import core_output
from cloudsieve.harness.rtl.rig import Rig, bench
from cloudsieve.harness.rtl.runner import RATE_FILE
from cloudsieve.harness.runs import Run
from cloudsieve_golden import cases
from cloudsieve_golden.coding.parameters import LANES, Coding
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import REGISTERS, Settings
from cloudsieve_golden.screening import cells
from cloudsieve_golden.stages import Repairs
from cloudsieve_hdl import layouts

_STEPS_A_CLOCK, _LONGEST_PASS_CLOCKS = 2, 100_000


class Ports:
    def __init__(self, rig: Rig) -> None:
        self.dut = dut = rig.dut
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
        Clock(dut.clk, _STEPS_A_CLOCK).start()
        self.pixels, self.mask, self.cells, self.records = (
            kind(AxiStreamBus.from_prefix(dut, prefix), dut.clk, dut.rst)
            for kind, prefix in (
                (AxiStreamSource, "s_axis_pixels"),
                (AxiStreamSource, "s_axis_mask"),
                (AxiStreamSink, "m_axis_cells"),
                (AxiStreamSink, "m_axis_records"),
            )
        )
        paused = [self.pixels, self.mask] * rig.gaps + [self.cells, self.records] * rig.stalls
        for port in paused:
            port.set_pause_generator(iter(lambda: rig.rng.random() < 0.4, None))

    async def reset(self) -> int:
        """Returns the identity register."""
        self.dut.reg_write.value, self.dut.reg_address.value = 0, REGISTERS["identity"].address
        for level in (1, 1, 0, 0, 0):
            self.dut.rst.value = level
            await RisingEdge(self.dut.clk)
        return int(self.dut.reg_read_data.value)

    async def run(self, settings: Settings, inputs: streams.Inputs) -> None:
        dut = self.dut
        for address, value in settings:
            dut.reg_write.value, dut.reg_address.value, dut.reg_write_data.value = 1, address, value
            await RisingEdge(dut.clk)
        dut.reg_write.value, dut.reg_address.value = 0, REGISTERS["busy"].address
        for chunk in streams.pass_chunks(settings, inputs):
            self.pixels.send_nowait(chunk.pixels.tobytes())
            if chunk.mask_rows.size:
                self.mask.send_nowait(chunk.mask_rows.tobytes())

        async def finish() -> None:
            await self.pixels.wait()
            while int(dut.reg_read_data.value):
                await RisingEdge(dut.clk)

        try:
            await with_timeout(finish(), _LONGEST_PASS_CLOCKS * _STEPS_A_CLOCK)
        except SimTimeoutError:
            raise AssertionError(f"a pass took over {_LONGEST_PASS_CLOCKS:,} clocks") from None

    def record_beats(self) -> list[int]:
        """The frames that came, as payloads of `layouts.RECORD_BEAT`."""
        beats = []
        for frame in (self.records.recv_nowait() for _ in range(self.records.count())):
            assert isinstance(frame.tdest, int), "m_axis_records_tdest changed within a frame"
            for at in range(0, len(frame), 8):
                part = frame.tdata[at : at + 8]
                fields = {"data": int.from_bytes(part, "little"), "count": len(part)}
                fields |= {"last": at + 8 >= len(frame), "queue": frame.tdest}
                beats.append(layouts.RECORD_BEAT.const(fields).as_bits())
        return beats


@bench
async def core(rig: Rig) -> None:
    ports = Ports(rig)
    wavelet = registers.WAVELETS[await ports.reset() & 0xFF]
    rig.build = replace(rig.build, wavelet=wavelet)
    bands = int(rig.rng.integers(1, LANES, endpoint=True))
    coding, pixels = rig.scene(tallest=20, width=70, strip_width=64, bands=bands)

    repairs = Repairs([1] * bands, True, cases.random_tables(rig.rng, coding))
    first = Run(coding, pixels, repairs, build=rig.build)
    coding = cases.with_random_options(rig.rng, coding)
    marks, cloud = rig.rng.random((2, *cells.mask_shape(coding))) < 0.3
    for run in *first.all_bands(), *Run(coding, pixels, None, marks, cloud, rig.build).all_bands():
        await ports.run(run.writes, run.inputs)
        words = np.frombuffer(bytes(ports.cells.read_nowait()), "<u4").tolist()
        port, shape, expected = core_output(run)
        if wrong := expected.first_wrong(shape, words if run.repairs else ports.record_beats()):
            raise AssertionError(f"core.{port}, {wrong}")


@cocotb.test
async def rate(dut: Any) -> None:
    """Not a check: how many clocks cocotb simulates in a second of processor time."""
    ports, coding = Ports(Rig(dut, "rate", gaps=False, stalls=False)), Coding(256, 64, 4, 16)
    pixels = np.random.default_rng(0).integers(0, 256, (4, 64, 256))
    await ports.reset()
    began = time.process_time()
    await ports.run(registers.encode_settings(coding, False), streams.Inputs(pixels))
    clocks = cocotb.simtime.get_sim_time() / _STEPS_A_CLOCK
    Path(os.environ[RATE_FILE]).write_text(json.dumps(clocks / (time.process_time() - began)))
