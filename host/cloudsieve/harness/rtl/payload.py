"""A payload's AXI ports under cocotbext-axi. The bench itself plays the core within it."""

import logging
import os
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiResp, AxiSlave
from numpy.typing import NDArray

from cloudsieve.fpga import payload_memory, streams
from cloudsieve.harness.rtl.arena import Arena
from cloudsieve.harness.rtl.runner import SEED_VARIABLE
from cloudsieve_golden import payload
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import Command, Settings
from cloudsieve_golden.payload import FrameLayout, Status
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_golden.screening.survey import Survey

BASE = 0x8000_0F00  # Near a 4 KiB boundary, which no burst may cross.
COMMAND = registers.REGISTERS["command"].address
STATUS = payload.REGISTERS["status"].address
# What a master must hold steady while it waits.
HELD = {
    "m_axi_ar": ("addr", "len"),
    "m_axi_aw": ("addr", "len"),
    "m_axi_w": ("data", "strb", "last"),
}
Beat = dict[str, int]


class PayloadRig:
    """The memory, the ARM's port and the core's side of the streams."""

    def __init__(self, dut: Any, case: int, stall: float) -> None:
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        self.dut, self.stall = dut, stall
        self.rng = np.random.default_rng([case, int(os.environ[SEED_VARIABLE])])
        self.arena = Arena(np.zeros(1 << 17, np.uint8), BASE, self.rng)
        self.failing, self.core_runs, self.unanswered = range(0), False, 0
        self.wanted: dict[str, int] = {}
        self.offered: dict[str, deque[Beat]] = {}
        Clock(dut.clk, 2, impl="gpi").start()
        self.arm = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.clk, dut.rst)
        bus = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, target=self)
        for port in (self.arm, bus) if stall else ():
            for side, names in ((port.write_if, ("aw", "w", "b")), (port.read_if, ("ar", "r"))):
                for name in names:
                    pauses = iter(lambda: not self._goes(), None)
                    getattr(side, f"{name}_channel").set_pause_generator(pauses)

    async def start(self) -> Self:
        self.dut.rst.value = 1
        await ClockCycles(self.dut.clk, 2)
        self.dut.rst.value = 0
        cocotb.start_soon(self._play_core())
        await self.set(payload.writes("interrupt", 1))
        return self

    def _place(self, address: int, length: int) -> slice:
        if address in self.failing or not 0 <= address - BASE <= self.arena.memory.size - length:
            raise OSError("cocotbext-axi answers SLVERR")
        return slice(address - BASE, address - BASE + length)

    async def read(self, address: int, length: int) -> bytes:
        return self.arena.memory[self._place(address, length)].tobytes()

    async def write(self, address: int, data: bytes) -> None:
        self.arena.memory[self._place(address, len(data))] = list(data)

    async def _play_core(self) -> None:
        """Busy from a command until it has taken `wanted` and given `offered`."""
        dut, waiting = self.dut, dict[str, Any]()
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

    def _check_master(self, waiting: dict[str, Any]) -> None:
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

    def _goes(self) -> bool:
        return self.rng.random() >= self.stall

    async def set(self, settings: Settings) -> None:
        for address, value in settings:
            assert await self.try_write(address, value) == AxiResp.OKAY, f"{address} was refused"

    async def try_write(self, address: int, value: int, size: int = 4) -> AxiResp:
        return (await self.arm.write(4 * address, value.to_bytes(size, "little"))).resp

    async def get(self, address: int) -> int:
        return await self.arm.read_dword(4 * address)

    async def begin(
        self, settings: Settings, own: Settings, inputs: streams.Inputs, **offered: list[Beat]
    ) -> None:
        chunks = list(streams.pass_chunks(settings, inputs))
        self.expected = {
            "pixels": np.concatenate([chunk.pixels for chunk in chunks]).tolist(),
            "mask": [int.from_bytes(row, "little") for chunk in chunks for row in chunk.mask_rows],
        }
        self.core_runs = False
        self.dut.m_axis_cells_tvalid.value = self.dut.m_axis_records_tvalid.value = 0
        self.wanted = {name: len(beats) for name, beats in self.expected.items()}
        self.received = {name: list[int]() for name in self.wanted}
        self.offered = {name: deque(beats) for name, beats in offered.items()}
        await self.set(own + settings)

    async def expect(self, errors: int = 0) -> None:
        """Wait for the pass to end."""
        await RisingEdge(self.dut.irq)
        status, right = Status(await self.get(STATUS)), Status.DONE | errors
        assert status == right, f"the status should be {right.name}, but is {status.name}"
        self.arena.assert_no_stray_write()

    def stored(self, coding: Coding, pixels: NDArray[Any]) -> tuple[NDArray[np.uint8], FrameLayout]:
        return pixels.astype("<u2").view(np.uint8), payload_memory.plain_layout(coding)

    def frame(self, coding: Coding) -> tuple[NDArray[Any], Settings]:
        shape = coding.bands, coding.height, coding.width
        pixels = self.rng.integers(coding.sample_range[0], coding.sample_range[1], shape)
        stored, layout = self.stored(coding, pixels)
        self.frame_address = self.arena.put(stored)
        return pixels, payload.frame_settings(layout, self.frame_address)

    async def begin_survey(
        self, coding: Coding, missing_bytes: int = 0, edit: Callable[[list[int]], list[int]] = list
    ) -> None:
        pixels, own = self.frame(coding)
        shape = coding.bands, coding.width
        tables = ColumnTables(*self.rng.integers(1 << 16, size=(2, *shape), dtype=np.uint16))
        own += payload.writes("tables_address", self.arena.put(payload_memory.tables_of(tables)))
        self.room, grid = self.arena.grid(coding, missing_bytes)
        self.survey = Survey.empty(coding)
        for values in streams.planes_of(self.survey, True).values():
            values[:] = self.rng.integers(-1 << 23, 1 << 23, values.shape).astype(values.dtype)
        queues = streams.cell_words(coding, self.survey, True).items()
        words = {queue: deque(each.tolist()) for queue, each in queues}
        turns = self.rng.permutation([key for key, each in words.items() for _ in each])
        mingled = edit([words[key].popleft() for key in turns])
        settings = registers.survey_settings(coding, [0] * 4, despeckle=True, corrected=True)
        inputs = streams.Inputs(pixels, tables=tables)
        await self.begin(settings, own + grid, inputs, cells=[{"data": word} for word in mingled])

    async def begin_encode(self, coding: Coding, missing_bytes: int = 0) -> None:
        pixels, own = self.frame(coding)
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

    async def assert_passes(self, coding: Coding) -> None:
        await self.begin_survey(coding)
        await self._assert_pixels(coding)
        self.arena.assert_cells(self.room, self.survey, coding, despeckle=True)
        await self.begin_encode(coding)
        await self.assert_encode(coding)

    async def assert_encode(self, coding: Coding) -> None:
        await self._assert_pixels(coding)
        # Marks beyond a strip's own cells are never looked at.
        rows = len(self.expected["mask"]) // len(coding.strips)
        owners = cells.owners(coding, coding.width)
        for at, beats in enumerate(zip(self.received["mask"], self.expected["mask"], strict=True)):
            strip = coding.strips[at // rows]
            marks = 2 << int(owners[strip.stop - 1] - owners[strip.start])
            assert beats[0] % marks == beats[1], f"beat {at} of the mask is wrong"
        for queue, (room, records) in enumerate(zip(self.rooms, self.queued, strict=True)):
            assert await self.get(payload.REGISTERS["queue_next"].address + queue) == room.stop
            assert self.arena.read(room.start, room.stop) == records, f"queue {queue} is wrong"

    async def _assert_pixels(self, coding: Coding) -> None:
        await self.expect()
        given = [beat % (1 << 16 * coding.bands) for beat in self.received["pixels"]]
        assert given == self.expected["pixels"], "the core was given the wrong pixels"


SMALL = Coding(width=70, height=3, bands=2, depth=12, strip_width=64, levels=3)
test = cocotb.test(timeout_time=100_000, timeout_unit="step")


@test
@cocotb.parametrize(stall=[0, 0.4])
async def both_passes(dut: Any, stall: float) -> None:
    rig = await PayloadRig(dut, int(10 * stall), stall).start()
    await rig.assert_passes(
        replace(SMALL, bands=4, height=8, continued=True, cloud_floor=int(stall > 0))
    )


@test
async def error_replies_end_the_pass_and_the_next_one_works(dut: Any) -> None:
    rig = await PayloadRig(dut, 1, 0.3).start()
    await rig.begin_survey(SMALL)
    rig.failing = range(rig.frame_address, rig.frame_address + 1000)
    await rig.expect(Status.READ_ERROR)
    await rig.begin_encode(SMALL)
    rig.failing = rig.rooms[3]
    await rig.expect(Status.WRITE_ERROR)
    await rig.begin_encode(SMALL)
    await rig.assert_encode(SMALL)


@test
async def a_buffer_one_byte_short_overflows(dut: Any) -> None:
    rig = await PayloadRig(dut, 2, 0.3).start()
    await rig.begin_encode(SMALL, missing_bytes=1)
    await rig.expect(Status.OVERFLOW)
    await rig.begin_survey(SMALL, missing_bytes=3)  # A cell's last two bytes are spare.
    await rig.expect(Status.OVERFLOW)


@test
async def a_core_that_misbehaves_is_reported(dut: Any) -> None:
    rig = await PayloadRig(dut, 3, 0).start()
    for edit in (lambda w: w[1:], lambda w: [*w, w[0]], lambda w: [7 << 26, *w]):
        await rig.begin_survey(SMALL, edit=edit)
        await rig.expect(Status.CORE_ERROR)
    await rig.begin_encode(SMALL)
    rig.wanted["pixels"] -= 1
    await rig.expect(Status.CORE_ERROR)


@test
async def registers_refuse_what_would_do_harm(dut: Any) -> None:
    rig = await PayloadRig(dut, 4, 0.3).start()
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
async def stop_leaves_the_bus_quiet_at_any_moment(dut: Any) -> None:
    rig = await PayloadRig(dut, 5, 0.3).start()
    for clocks in (1, 40, 150):
        await rig.begin_encode(SMALL)
        await ClockCycles(dut.clk, clocks)
        await rig.set([(COMMAND, Command.STOP)])
        while (status := await rig.get(STATUS)) & Status.BUSY:
            pass
        assert status == 0 and not dut.irq.value
    await rig.begin_encode(SMALL)
    await rig.assert_encode(SMALL)
