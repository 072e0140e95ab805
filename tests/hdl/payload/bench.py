"""The DMA's AXI ports under cocotbext-axi, with a stand-in for the core. It runs inside cocotb."""

import logging
from collections import deque
from dataclasses import replace
from itertools import count

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiResp, AxiSlave

from cloudsieve.fpga import payload_memory, streams
from cloudsieve_golden import cases, payload
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import Command
from cloudsieve_golden.payload import Status
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_golden.screening.survey import Survey
from tests.hdl.payload import jobs

BASE = 0x8000_0F00  # Near a 4 KiB boundary, which no burst may cross.
COMMAND = registers.REGISTERS["command"].address
STATUS = payload.REGISTERS["status"].address
# What a master must hold steady while it waits.
HELD = {
    "m_axi_ar": ("addr", "len"),
    "m_axi_aw": ("addr", "len"),
    "m_axi_w": ("data", "strb", "last"),
}


class Rig:
    """The memory, the ARM's port and the core's side of the streams."""

    def __init__(self, dut, seed, stall):
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        self.dut, self.rng, self.stall = dut, np.random.default_rng(seed), stall
        self.arena = jobs.Arena(np.zeros(1 << 17, np.uint8), BASE, self.rng)
        self.failing = range(0)
        self.wanted, self.offered, self.received = {}, {}, {}
        self.core_runs, self.unanswered = False, 0

    async def start(self):
        dut = self.dut
        Clock(dut.clk, 2, impl="gpi").start()
        self.arm = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.clk, dut.rst)
        self.bus = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, target=self)
        for port in (self.arm, self.bus) if self.stall else ():
            for side, names in ((port.write_if, ("aw", "w", "b")), (port.read_if, ("ar", "r"))):
                for name in names:
                    pauses = (self.rng.random() < self.stall for _ in count())
                    getattr(side, f"{name}_channel").set_pause_generator(pauses)
        dut.rst.value = 1
        await ClockCycles(dut.clk, 2)
        dut.rst.value = 0
        cocotb.start_soon(self._play_core())
        await self.set(payload.writes("interrupt", 1))
        return self

    def _place(self, address, length):
        if address in self.failing or not 0 <= address - BASE <= self.arena.memory.size - length:
            raise OSError("cocotbext-axi answers SLVERR")
        return slice(address - BASE, address - BASE + length)

    async def read(self, address, length):
        return self.arena.memory[self._place(address, length)].tobytes()

    async def write(self, address, data):
        self.arena.memory[self._place(address, len(data))] = list(data)

    async def _play_core(self):
        """Busy from a command until it has taken `wanted` and given `offered`."""
        dut, waiting = self.dut, {}
        while True:
            await RisingEdge(dut.clk)
            if dut.reg_write.value and dut.reg_address.value == COMMAND:
                self.core_runs = dut.reg_write_data.value != Command.STOP
            busy = self.core_runs and (any(self.wanted.values()) or any(self.offered.values()))
            dut.core_busy.value = int(busy)
            dut.reg_read_data.value = 0xC0DE0000 + int(dut.reg_address.value)
            for name in self.wanted:
                ready = dut[f"s_axis_{name}_tready"]
                if ready.value and dut[f"s_axis_{name}_tvalid"].value:
                    self.received[name].append(int(dut[f"s_axis_{name}_tdata"].value))
                    self.wanted[name] -= 1
                ready.value = int(busy and self.wanted[name] > 0 and self._goes())
            for name, beats in self.offered.items():
                valid = dut[f"m_axis_{name}_tvalid"]
                if valid.value and busy:
                    if not dut[f"m_axis_{name}_tready"].value:
                        continue
                    beats.popleft()
                valid.value = goes = int(busy and bool(beats) and self._goes())
                for field, value in beats[0].items() if goes else ():
                    dut[f"m_axis_{name}_t{field}"].value = value
            self._check_master(waiting)

    def _check_master(self, waiting):
        dut = self.dut
        for channel, fields in HELD.items():
            valid = dut[f"{channel}valid"].value
            beat = [dut[channel + field].value for field in fields] if valid else None
            assert waiting.pop(channel, beat) == beat, f"{channel} changed while it waited"
            if valid and not dut[f"{channel}ready"].value:
                waiting[channel] = beat
            elif valid and channel != "m_axi_w":
                self.unanswered += 1
        self.unanswered -= bool(dut.m_axi_bvalid.value)
        self.unanswered -= bool(dut.m_axi_rvalid.value and dut.m_axi_rlast.value)
        assert dut.busy.value or not (self.unanswered or waiting), "idle with a burst unanswered"

    def _goes(self):
        return self.rng.random() >= self.stall

    async def set(self, settings):
        for address, value in settings:
            assert await self.try_write(address, value) == AxiResp.OKAY, address

    async def try_write(self, address, value, size=4):
        return (await self.arm.write(4 * address, value.to_bytes(size, "little"))).resp

    async def get(self, address):
        return await self.arm.read_dword(4 * address)

    async def begin(self, settings, own, inputs, **offered):
        chunks = list(streams.pass_chunks(settings, inputs))
        self.expected = {
            "pixels": np.concatenate([chunk.pixels for chunk in chunks]).tolist(),
            "mask": [int.from_bytes(row, "little") for chunk in chunks for row in chunk.mask_rows],
        }
        self.core_runs = False
        self.dut.m_axis_cells_tvalid.value = self.dut.m_axis_records_tvalid.value = 0
        self.wanted = {name: len(beats) for name, beats in self.expected.items()}
        self.received = {name: [] for name in self.wanted}
        self.offered = {name: deque(beats) for name, beats in offered.items()}
        await self.set(own + settings)

    async def end(self):
        await RisingEdge(self.dut.irq)
        status = Status(await self.get(STATUS))
        self.arena.assert_no_stray_write()
        return status

    def frame(self, coding, interleave="band", style="words"):
        pixels = self.rng.integers(
            *coding.sample_range, (coding.bands, coding.height, coding.width)
        )
        stored, layout = jobs.stored_frame(self.rng, pixels, coding.depth, interleave, style, True)
        self.frame_address = self.arena.put(stored)
        return pixels, payload.frame_settings(layout, self.frame_address)

    async def begin_survey(self, coding, *style, missing_bytes=0, edit=lambda words: words):
        pixels, own = self.frame(coding, *style)
        shape = coding.bands, coding.width
        tables = ColumnTables(*self.rng.integers(1 << 16, size=(2, *shape), dtype=np.uint16))
        own += payload.writes("tables_address", self.arena.put(payload_memory.tables_of(tables)))
        self.room, grid = self.arena.grid(coding, missing_bytes)
        self.survey, words = Survey.empty(coding), {}
        for (plane, band), values in streams.planes_of(self.survey, True).items():
            values[:] = self.rng.integers(-1 << 23, 1 << 23, values.shape).astype(values.dtype)
            ordered = values.ravel()[streams.cell_order(coding)].tolist()
            words[plane, band] = deque(plane << 26 | band << 24 | v % (1 << 24) for v in ordered)
        turns = self.rng.permutation([key for key, each in words.items() for _ in each])
        mingled = edit([words[tuple(key)].popleft() for key in turns])
        settings = registers.survey_settings(coding, [0] * 4, despeckle=True, corrected=True)
        inputs = streams.Inputs(pixels, tables=tables)
        await self.begin(settings, own + grid, inputs, cells=[{"data": word} for word in mingled])

    async def begin_encode(self, coding, *style, missing_bytes=0):
        pixels, own = self.frame(coding, *style)
        classes = self.rng.integers(4, size=cells.mask_shape(coding))
        self.queued, beats = [b""] * payload.QUEUES, []
        for queue in [*range(payload.QUEUES), *self.rng.integers(payload.QUEUES, size=12).tolist()]:
            record = self.rng.bytes(int(self.rng.integers(12, self.rng.choice([30, 600]))))
            self.queued[queue] += record
            for at in range(0, len(record), 8):
                word = record[at : at + 8]
                data, keep = int.from_bytes(word, "little"), (1 << len(word)) - 1
                beats.append(
                    {"data": data, "keep": keep, "last": at + 8 >= len(record), "dest": queue}
                )
        self.rooms, queues = self.arena.queues(len(each) - missing_bytes for each in self.queued)
        sure = classes == CellClass.SURE_CLOUD
        inputs = streams.Inputs(pixels, sure, sure | (classes == CellClass.CLOUD))
        own += queues + self.arena.mask(classes)
        await self.begin(registers.encode_settings(coding, True), own, inputs, records=beats)

    async def assert_survey(self, coding):
        assert await self.end() == Status.DONE
        self.assert_pixels(coding)
        found = np.frombuffer(self.arena.read(self.room.start, self.room.stop), payload.CELL)
        jobs.assert_cells(found, self.survey, coding, despeckle=True)

    async def assert_encode(self, coding):
        assert await self.end() == Status.DONE
        self.assert_pixels(coding)
        # Marks beyond a strip's own cells are never looked at.
        rows = len(self.expected["mask"]) // len(coding.strips)
        owners = cells.owners(coding, coding.width)
        for at, beats in enumerate(zip(self.received["mask"], self.expected["mask"], strict=True)):
            strip = coding.strips[at // rows]
            assert beats[0] % (2 << int(owners[strip.stop - 1] - owners[strip.start])) == beats[1]
        for queue, (room, records) in enumerate(zip(self.rooms, self.queued, strict=True)):
            assert await self.get(payload.REGISTERS["queue_next"].address + queue) == room.stop
            assert self.arena.read(room.start, room.stop) == records

    def assert_pixels(self, coding):
        used = (1 << 16 * coding.bands) - 1
        assert [beat & used for beat in self.received["pixels"]] == self.expected["pixels"]


SMALL = Coding(width=70, height=3, bands=2, depth=12, strip_width=64, levels=3)
test = cocotb.test(timeout_time=100_000, timeout_unit="step")


@test
@cocotb.parametrize(stall=[0, 0.4])
async def both_passes(dut, stall):
    rig = await Rig(dut, int(10 * stall), stall).start()
    for interleave, style in [("band", "mipi") if stall else ("pixel", "bits")]:
        coding = cases.random_coding(
            rig.rng, width=77, height=8, depth=10, bands=4, strip_width=64, levels=3, lossy=False
        )
        await rig.begin_survey(coding, interleave, style)
        await rig.assert_survey(coding)
        coding = replace(coding, continued=True, cloud_floor=int(style != "bits"))
        await rig.begin_encode(coding, interleave, style)
        await rig.assert_encode(coding)


@test
async def error_replies_end_the_pass_and_the_next_one_works(dut):
    rig = await Rig(dut, 1, 0.3).start()
    await rig.begin_survey(SMALL)
    rig.failing = range(rig.frame_address, rig.frame_address + 1000)
    assert await rig.end() == Status.DONE | Status.READ_ERROR
    await rig.begin_encode(SMALL)
    rig.failing = rig.rooms[3]
    assert await rig.end() == Status.DONE | Status.WRITE_ERROR
    await rig.begin_encode(SMALL)
    await rig.assert_encode(SMALL)


@test
async def a_buffer_one_byte_short_overflows(dut):
    rig = await Rig(dut, 2, 0.3).start()
    await rig.begin_encode(SMALL, missing_bytes=1)
    assert await rig.end() == Status.DONE | Status.OVERFLOW
    await rig.begin_survey(SMALL, missing_bytes=3)  # A cell's last two bytes are spare.
    assert await rig.end() == Status.DONE | Status.OVERFLOW


@test
async def a_core_that_misbehaves_is_reported(dut):
    rig = await Rig(dut, 3, 0).start()
    for edit in (lambda w: w[1:], lambda w: [*w, w[0]], lambda w: [7 << 26, *w]):
        await rig.begin_survey(SMALL, edit=edit)
        assert await rig.end() == Status.DONE | Status.CORE_ERROR
    await rig.begin_encode(SMALL)
    rig.wanted["pixels"] -= 1
    assert await rig.end() == Status.DONE | Status.CORE_ERROR


@test
async def registers_refuse_what_would_do_harm(dut):
    rig = await Rig(dut, 4, 0.3).start()
    assert await rig.get(payload.REGISTERS["identity"].address) == payload.IDENTITY
    assert await rig.get(payload.REGISTERS["timeout"].address) == payload.DEFAULT_TIMEOUT
    assert await rig.get(registers.REGISTERS["fill"].address) == 0xC0DE000D
    written = [
        (entry.address + word, int(rig.rng.integers(1 << entry.bits)))
        for name, entry in payload.REGISTERS.items()
        for word in range(entry.words * (entry.writable and name not in ("timeout", "interrupt")))
    ]
    await rig.set(written)
    address = written[0][0]
    assert await rig.try_write(address, 0, size=2) == AxiResp.SLVERR
    assert [(address, await rig.get(address)) for address, _ in written] == written
    for unknown in (payload.FIRST_ADDRESS - 1, (1 << payload.ADDRESS_BITS) - 1):
        assert (await rig.arm.read(4 * unknown, 4)).resp == AxiResp.SLVERR
    assert await rig.try_write(STATUS, 0) == AxiResp.SLVERR

    await rig.begin_encode(SMALL)
    for write in ((address, 1), (COMMAND, Command.SURVEY)):
        assert await rig.try_write(*write) == AxiResp.SLVERR
    await rig.assert_encode(SMALL)
    await rig.set(payload.writes("interrupt", 0))
    assert not dut.irq.value


@test
async def stop_leaves_the_bus_quiet_at_any_moment(dut):
    rig = await Rig(dut, 5, 0.3).start()
    for clocks in (1, 40, 150):
        await rig.begin_encode(SMALL)
        await ClockCycles(dut.clk, clocks)
        await rig.set([(COMMAND, Command.STOP)])
        while (status := await rig.get(STATUS)) & Status.BUSY:
            pass
        assert status == 0 and not dut.irq.value
    await rig.begin_encode(SMALL)
    await rig.assert_encode(SMALL)
