"""The payload's registers, and its buffers and time-out at their limits."""

import pytest

from cloudsieve.fpga import payload_memory
from cloudsieve.fpga.payload_simulator import BusError
from cloudsieve_golden import payload
from cloudsieve_golden.coding import encoder
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats import records
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import Command
from cloudsieve_golden.payload import Status
from tests.hdl.payload.test_payload import COMMAND, opened

CORE = registers.REGISTERS
CODING = Coding(70, 9, 3, 12, levels=2, strip_width=64, fill=0)
SURVEY = registers.survey_settings(CODING, [0] * 3)
ENCODE = registers.encode_settings(CODING, False)


def load(board, rng):
    pixels = rng.integers(4096, size=(CODING.bands, CODING.height, CODING.width)) * (
        rng.random(CODING.width) < 0.9
    )
    stored = board.fpga.memory[: 2 * pixels.size].copy()
    payload_memory.store_frame(CODING, pixels, stored)
    board.load(stored, payload_memory.plain_layout(CODING))
    return pixels


@pytest.fixture
def board(rng):
    with opened(rng, size=1 << 17) as found:
        found.pixels = load(found, rng)
        yield found


def is_refused(access, *arguments):
    try:
        access(*arguments)
    except BusError:
        return True
    return False


def test_every_address_keeps_just_its_own_bits_or_is_refused(board, rng):
    fpga, entries = board.fpga, [*CORE.values(), *payload.REGISTERS.values()]
    words = {entry.address + word: entry for entry in entries for word in range(entry.words)}
    assert board.get("identity") == payload.IDENTITY
    assert board.get("timeout") == payload.DEFAULT_TIMEOUT
    writable = [at for at, entry in words.items() if entry.writable and at != COMMAND]
    noise = rng.integers(1 << 32, size=len(writable))
    for values in (noise, ~noise % (1 << 32)):
        written = dict(zip(writable, values.tolist(), strict=True))
        board.set(written.items())
        for at in range(1 << payload.ADDRESS_BITS):
            assert is_refused(fpga.read, at) == (at not in words)
            if at in written:
                assert fpga.read(at) == written[at] % (1 << words[at].bits)
            elif at != COMMAND:
                assert is_refused(fpga.write, at, 1)
    assert board.get("status") == 0


def test_the_registers_follow_a_pass_and_guard_it(board):
    fpga, pixels = board.fpga, CODING.width * CODING.height
    job = board.frame_settings(0) + board.arena.queues([9000] * payload.QUEUES)[1] + ENCODE
    for _ in range(2):
        board.set(job)
        assert board.get("status") == Status.BUSY and fpga.read(CORE["busy"].address)
        for write in (*payload.writes("timeout", 9), (CORE["fill"].address, 9), job[-1]):
            assert is_refused(fpga.write, *write)
        board.set(payload.writes("interrupt", 0))
        fpga.run(100_000)
        assert (board.get("status"), fpga.interrupt) == (Status.DONE, False)
        assert (board.get("progress"), fpga.read(CORE["busy"].address)) == (pixels, 0)
        span = fpga.spans[-1].end - fpga.spans[-1].start
        assert pixels < span - 150 < fpga.read(CORE["cycles"].address) < span
        board.set(payload.writes("interrupt", 1))
        assert fpga.interrupt
    for command in (Command.STOP, max(Command) + 1):
        board.set([(COMMAND, command)])
        assert (board.get("status"), board.get("progress"), fpga.interrupt) == (0, 0, False)
        assert not fpga.read(CORE["busy"].address)


def test_four_lanes_ignore_first_lane_and_need_a_band(board):
    job = board.frame_settings(0) + board.arena.grid(CODING)[1] + SURVEY
    assert board.run(job, first_lane=3) == Status.DONE
    no_bands = [*job[:-1], (CORE["bands"].address, 0), job[-1]]
    assert board.run(no_bands) == Status.DONE | Status.CORE_ERROR


def test_each_buffer_fits_to_the_byte(board):
    for missing, status in ((2, Status.DONE), (3, Status.DONE | Status.OVERFLOW)):
        # A cell's last two bytes are spare.
        grid = board.arena.grid(CODING, missing)[1]
        assert board.run(board.frame_settings(0) + grid + SURVEY) == status
    sizes = [0] * payload.QUEUES
    for record in records.scan(b"".join(encoder.encode(CODING, board.pixels, None))):
        is_packet = record.kind == records.Kind.PACKET
        sizes[is_packet * (1 + records.Place.at(record.address).resolution)] += record.size
    for short in (None, 0, 1, 3):
        queues = board.arena.queues(size - (at == short) for at, size in enumerate(sizes))[1]
        status = board.run(board.frame_settings(0) + queues + ENCODE)
        assert status == Status.DONE | Status.OVERFLOW * (short is not None)


def test_a_grid_that_would_wrap_around_the_bus_overflows(board):
    grid = payload.writes("cells_address", 2**32 - 4) + payload.writes("cells_end", 2**32 - 1)
    status = board.run(board.frame_settings(0) + grid + SURVEY)
    assert status & Status.OVERFLOW


@pytest.mark.parametrize(("latency", "rate"), [(400, 64), (0, 0.3)])
def test_a_slow_memory_holds_every_stage_back_and_is_no_time_out(rng, latency, rate):
    with opened(rng, size=1 << 18, latency_clocks=latency, bytes_per_clock=rate) as board:
        pixels = load(board, rng)
        board.set(payload.writes("timeout", 1500))
        board.assert_pass_1(CODING, pixels, despeckle=True)
        board.assert_pass_2(CODING, pixels, rng.integers(4, size=(3, 18)))
