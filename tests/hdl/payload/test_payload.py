"""The whole top level under Verilator, from frames in memory to cells and records in memory."""

import itertools
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest

from cloudsieve.fpga import payload_memory
from cloudsieve.fpga.payload_simulator import BusError, MemoryTiming, SimulatedPayload
from cloudsieve.harness.rtl.arena import Arena
from cloudsieve_golden import cases, payload
from cloudsieve_golden.coding import encoder
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import Command
from cloudsieve_golden.payload import Status
from cloudsieve_golden.screening import cells, survey
from cloudsieve_hdl.build import Build
from tests.hdl.payload import frames

BASE = 0xFFC0_0000  # The last bytes of the bus, where a sum could wrap around.
COMMAND = registers.REGISTERS["command"].address
FIRST_LANE = registers.REGISTERS["first_lane"].address


class Board:
    def __init__(self, fpga, rng, lanes):
        self.fpga, self.rng, self.lanes = fpga, rng, lanes
        self.set(payload.writes("interrupt", 1))

    def load(self, stored, layout, left=0, top=0):
        self.arena = Arena(self.fpga.memory, BASE, self.rng)
        self.frame = self.arena.put(stored)
        self.frame_settings = lambda group: payload.frame_settings(
            layout, self.frame, group=group, left=left, top=top
        )

    def set(self, settings):
        for address, value in settings:
            self.fpga.write(address, value)

    def get(self, name, word=0):
        return self.fpga.read(payload.REGISTERS[name].address + word)

    def run(self, settings, first_lane=0):
        self.set([(FIRST_LANE, first_lane), *settings])
        self.fpga.run(10_000_000)
        assert self.fpga.interrupt
        self.arena.assert_no_stray_write()
        return Status(self.get("status"))

    def assert_pass_1(self, coding, pixels, despeckle=False, tables=None):
        stand_in = [coding.sample_range[1]] * coding.bands
        room, own = self.arena.grid(coding)
        if tables:
            own += payload.writes(
                "tables_address", self.arena.put(payload_memory.tables_of(tables))
            )
        settings = registers.survey_settings(coding, stand_in, despeckle, tables is not None)
        for lane in range(0, coding.surveyed_bands, self.lanes):
            assert self.run(self.frame_settings(0) + own + settings, lane) == Status.DONE, coding
        expected = survey.survey(coding, pixels, stand_in, despeckle, tables)
        self.arena.assert_cells(room, expected, coding, despeckle)

    def assert_pass_2(self, coding, pixels, classes=None):
        sure, cloud, own = None, None, []
        if classes is not None:
            sure, own = classes == CellClass.SURE_CLOUD, self.arena.mask(classes)
            cloud = sure | (classes == CellClass.CLOUD)
        expected = encoder.encode(coding, pixels, sure, cloud)
        found = []
        for group, settings in enumerate(
            registers.passes(registers.encode_settings(coding, bool(own)))
        ):
            rooms, queues = self.arena.queues([sum(map(len, expected))] * payload.QUEUES)
            self.set(queues)
            digest = 0
            for lane in range(0, registers.setting(settings, "bands"), self.lanes):
                status = self.run(self.frame_settings(group) + own + settings, lane)
                assert status == Status.DONE, coding
                digest += self.get("digest")
            starts = [room.start for room in rooms]
            ends = [self.get("queue_next", queue) for queue in range(payload.QUEUES)]
            found.append(list(map(self.arena.read, starts, ends)))
            assert digest % 2**32 == sum(map(payload.digest, starts, found[-1])) % 2**32
        file = b"".join(
            [queues[0] for queues in found] + [q for queues in found for q in queues[1:]]
        )
        if self.lanes < 4:
            framed = [file[each.offset : each.offset + each.size] for each in records.scan(file)]
            file = b"".join(sorted(framed, key=records.file_order))
        assert file == b"".join(expected), coding


@contextmanager
def opened(rng, build=None, size=1 << 20, **timing):
    build, memory = build or Build(), np.zeros(size, np.uint8)
    with closing(
        SimulatedPayload(memory, base=BASE, build=build, timing=MemoryTiming(**timing))
    ) as fpga:
        yield Board(fpga, rng, build.lanes)


@pytest.fixture
def board(rng):
    with opened(rng) as found:
        yield found


def assert_random_region(board, rng, interleave, style, **fixed):
    """Any rectangle of a frame whose bands may be offset."""
    depth = int(rng.choice({"mipi": [10, 12, 14], "gige": [10, 12]}.get(style, range(8, 17))))
    fixed = {"depth": depth, "bands": int(rng.choice([1, 2, 3, 4, 4, 7]))} | fixed
    coding = cases.random_coding(rng, widest=300, tallest=20, **fixed)
    pixels = cases.random_pixels(rng, coding)
    margins = rng.integers(40, size=(2, 2)) * rng.integers(2)
    whole = np.pad(pixels, [(0, 0), *margins], "reflect" if min(pixels.shape[1:]) > 1 else "edge")
    stored = frames.stored_frame(rng, whole, coding.depth, interleave, style, rng.integers(2))
    board.load(*stored, top=int(margins[0, 0]), left=int(margins[1, 0]))
    tables = cases.random_tables(rng, coding) if rng.integers(2) else None
    board.assert_pass_1(coding, pixels, bool(rng.integers(2)), tables)
    coding = cases.with_random_options(rng, coding)
    board.assert_pass_2(coding, pixels, rng.integers(4, size=cells.mask_shape(coding)))


@pytest.mark.parametrize("rounds", [1, pytest.param(20, marks=pytest.mark.campaign)])
@pytest.mark.parametrize("latency, rate", [(0, 64), (90, 3)])
def test_every_layout_gives_the_golden_cells_and_records(rng, rounds, latency, rate):
    with opened(rng, latency_clocks=latency, bytes_per_clock=rate) as board:
        for _, *layout in itertools.product(range(rounds), frames.INTERLEAVES, frames.PACKINGS):
            assert_random_region(board, rng, *layout)


@pytest.mark.campaign
def test_one_lane_of_12_bits_gives_the_same_in_more_passes(rng):
    with opened(rng, Build(lanes=1, depth=12)) as board:
        for layout in itertools.product(frames.INTERLEAVES, frames.PACKINGS):
            assert_random_region(board, rng, *layout, depth=12)


def test_the_widest_frame(rng):
    coding = Coding(16384, 2, 2, 12, levels=2)
    pixels = cases.random_pixels(rng, coding)
    with opened(rng, size=(1 << 22) - 64) as board:
        board.load(*frames.stored_frame(rng, pixels, 12, "pixel", "mipi", True))
        board.assert_pass_1(coding, pixels, tables=cases.random_tables(rng, coding))
        board.assert_pass_2(coding, pixels, rng.integers(4, size=cells.mask_shape(coding)))


@pytest.mark.parametrize(
    "interleave, style", [("band", "words"), ("pixel", "words"), ("bayer", "mipi")]
)
def test_the_core_gets_a_pixel_a_clock(board, rng, interleave, style):
    coding = Coding(256, 128, 4, 12)
    pixels = np.zeros((4, 128, 256), int)
    board.load(*frames.stored_frame(rng, pixels, 12, interleave, style, False, spare_bands=False))
    board.set(board.frame_settings(0) + board.arena.queues([20_000] * payload.QUEUES)[1])
    board.set(registers.encode_settings(coding, False))
    board.fpga.run(2000)
    before = board.get("progress")
    board.fpga.run(20_000)
    assert board.get("progress") - before > 0.97 * 20_000


@pytest.fixture
def job(board, rng):
    """A loaded scene, and the writes of its pass 2."""
    coding = Coding(100, 40, 3, 12)
    pixels = rng.integers(4096, size=(3, 40, 100))
    stored = np.empty(2 * pixels.size, np.uint8)
    payload_memory.store_frame(coding, pixels, stored)
    board.load(stored, payload_memory.plain_layout(coding))
    board.rooms, queues = board.arena.queues([20_000] * payload.QUEUES)
    yield board.frame_settings(0) + queues + registers.encode_settings(coding, False)
    board.assert_pass_2(coding, pixels)  # Whatever went wrong, the next pass is right.


def test_a_stuck_core_times_out(board, job):
    board.set(payload.writes("timeout", 5000))
    board.fpga.freeze_core(1000, times=1)
    assert board.run(job) == Status.DONE | Status.TIMEOUT
    assert 0 < board.get("progress") < 1000
    assert 6000 < board.fpga.spans[0].end - board.fpga.spans[0].start < 7000


def test_a_memory_that_never_answers_leaves_it_busy(board, job):
    board.set(payload.writes("timeout", 5000))
    board.fpga.silence_memory(1000)
    assert board.run(job) == Status.DONE | Status.TIMEOUT | Status.BUSY
    with pytest.raises(BusError, match="refused a write"):
        board.set(job)
    board.fpga.silence_memory(None)
    board.fpga.run(1000)
    assert board.get("status") == Status.DONE | Status.TIMEOUT


def test_bus_errors(board, job):
    board.fpga.fail(range(board.frame + 5000, board.frame + 5001), times=1)
    assert board.run(job) == Status.DONE | Status.READ_ERROR
    board.fpga.fail(board.rooms[2], reads=False, times=1)
    assert board.run(job) == Status.DONE | Status.WRITE_ERROR
    beyond = payload.writes("band_address", BASE - 8)
    assert board.run([*job[:-1], *beyond, job[-1]]) == Status.DONE | Status.READ_ERROR


def test_a_write_that_fails_after_the_core_has_ended_is_told(board, job):
    assert board.run(job) == Status.DONE
    [clean] = board.fpga.spans
    for end in [board.get("queue_next", queue) for queue in range(1, payload.QUEUES)]:
        board.fpga.fail(range(end - 1, end), reads=False, times=1)
        assert board.run(job) == Status.DONE | Status.WRITE_ERROR
    board.set(payload.writes("timeout", 5000))
    board.fpga.silence_memory(clean.end - clean.start - 40)
    assert board.run(job) == Status.DONE | Status.TIMEOUT | Status.BUSY
    board.fpga.silence_memory(None)
    board.fpga.run(1000)


def test_a_full_queue_stops_the_pass(board, job):
    ends = payload.writes("queue_end", *(room.start + 100 for room in board.rooms))
    for room in board.rooms:
        board.arena._writable[room.start + 100 - BASE : room.stop - BASE] = False
    assert board.run([*job[:-1], *ends, job[-1]]) == Status.DONE | Status.OVERFLOW


def test_a_command_for_another_wavelet_is_a_core_error(board, job):
    settings = registers.encode_settings(replace(registers.layout(job), wavelet="haar"), False)
    assert board.run(job[:-1] + settings) == Status.DONE | Status.CORE_ERROR


def test_stop_raises_no_interrupt(board, job):
    board.set(job)
    board.fpga.run(3000)
    board.set([(COMMAND, Command.STOP)])
    board.fpga.run(10**12)
    assert (board.get("status"), board.fpga.interrupt) == (0, False)
    assert board.fpga.clock > 10**12 and [span.name for span in board.fpga.spans] == ["pass 2"]
