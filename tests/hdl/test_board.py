"""The ULX3S top level through its UART pins, with the host code that drives a board."""

from contextlib import closing

import numpy as np
import pytest

from cloudsieve.errors import LinkError
from cloudsieve.fpga import Fpga, open_fpga
from cloudsieve.fpga.board import BoardCore
from cloudsieve.harness.wire import Wire
from cloudsieve.link import Link
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.bridge import (
    BAUD,
    POSITION,
    PROGRESS,
    WINDOW,
    BridgeRequest,
    Refusal,
)
from cloudsieve_golden.interfaces.protocol import Deframer, Device, Frame, Reply
from cloudsieve_golden.interfaces.registers import REGISTERS
from cloudsieve_golden.screening import cells
from cloudsieve_hdl.board.ulx3s import CLOCK_HZ
from tests.hdl.checking import assert_pass_1, assert_pass_2
from tests.hdl.simulated_board import SimulatedBoard, simulated_board
from tests.host.link.test_bad_link import noisy
from tests.host.link.test_line_rate import BRIDGE_SECONDS

pytestmark = pytest.mark.campaign  # The board needs a simulator of its own.


@pytest.fixture
def board():
    with closing(SimulatedBoard()) as board:
        yield board


def core_behind(exchange):
    link = Link(Wire(exchange), reply_time=0.01, patience=120)
    link.greet(Device.FPGA)
    return BoardCore(link)


def test_both_passes(rng):
    coding = Coding(66, 5, 4, 16, levels=2, colour_transform=True, strip_width=64, fill=0)
    pixels = rng.integers(0, 65536, (4, 5, 66)) * (rng.random((5, 66)) < 0.9)
    with simulated_board() as port, open_fpga(port) as fpga:
        assert_pass_1(fpga, coding, pixels)
        assert_pass_2(fpga, coding, pixels, rng.random(cells.shape(coding)) < 0.3)
        assert fpga.port_for("53").link.counters.bad_frames == 0


@pytest.mark.parametrize("baud_error", [-0.02, 0.02])
def test_an_adapter_two_percent_off(baud_error):
    with simulated_board(baud_error=baud_error) as port, open_fpga(port) as fpga:
        core = fpga.port_for("53")
        core.write(REGISTERS["dropped"].address, 0x00FF55AA)
        assert core.read(REGISTERS["dropped"].address) == 0x00FF55AA
        assert core.link.counters.retries == 0


def test_bad_repeated_early_and_unknown_frames(board):
    def answer(data):
        [frame] = Deframer().feed(board.exchange(bytes(data)))
        return frame

    def read(sequence, name):
        return Frame(BridgeRequest.READ, sequence, bytes([REGISTERS[name].address])).encode()

    assert answer(read(7, "lanes")) == Frame(Reply.REFUSED, 7, bytes([Refusal.NOT_GREETED]))
    assert answer(b"boot \xa5\xa5" + Frame(BridgeRequest.HELLO, 253).encode()).kind == Reply.DONE
    first = Frame(Reply.DONE, 254, registers.identity("53").to_bytes(4, "little"))
    assert answer(read(254, "identity")) == first
    damaged = bytearray(read(255, "lanes"))
    damaged[7] ^= 1
    assert answer(damaged) == Frame(Reply.GARBLED, 255)
    assert answer(read(0, "lanes")) == Frame(Reply.GARBLED, 0)  # It comes before its turn.
    for sequence in (255, *range(WINDOW - 2)):
        assert answer(read(sequence, "lanes")) == Frame(Reply.DONE, sequence, b"\4\0\0\0")
    # An old sequence number gets its stored reply, whatever is asked.
    assert answer(read(254, "lanes")) == first
    assert answer(Frame(99, WINDOW - 2).encode()).payload == bytes([Refusal.UNKNOWN_REQUEST])
    assert answer(read(254, "lanes")) == Frame(Reply.GARBLED, 254)


def test_a_noisy_line_changes_nothing(board, rng):
    core, coding = core_behind(noisy(board.exchange, rng, 4e-3)), Coding(3, 5, 2, 8, levels=2)
    pixels, marks = rng.integers(0, 256, (2, 5, 3)), np.array([[True], [False]])
    assert_pass_2(Fpga(lambda _: core), coding, pixels, marks)
    assert core.link.counters.retries > 2


@pytest.mark.parametrize("writes", [27, *range(2, 36, 3)])
def test_a_reset_in_mid_scene_is_a_prompt_error_and_the_next_scene_is_right(board, rng, writes):
    """The bridge resets after so many ``writes`` to the port, half-way through its reply."""
    coding, pixels = Coding(3, 5, 1, 8, levels=2), rng.integers(0, 256, (1, 5, 3))
    heard = []
    with closing(SimulatedBoard()) as fresh:

        def exchange(data):
            heard.append(data)
            reply = (board if len(heard) <= writes else fresh).exchange(data)
            return reply[: len(reply) // 2] if len(heard) == writes else reply

        core = core_behind(exchange)
        with pytest.raises(LinkError, match="was reset"):
            assert_pass_2(Fpga(lambda _: core), coding, pixels)
        assert len(heard) <= writes + 2 * WINDOW
        assert_pass_1(Fpga(lambda _: core), coding, pixels)


def test_the_bridge_keeps_up_with_a_window_of_full_frames_both_ways(board, rng):
    core, coding = core_behind(board.exchange), Coding(64, 200, 4, 16, levels=2)
    for address, value in registers.encode_settings(coding, False):
        core.write(address, value)
    beats = rng.integers(0, 1 << 64, 64 * 200, np.uint64)
    done = 64 * 36  # By then the first blocks wait to be read, so the replies are full too.
    core.feed(beats[:done], np.empty((0, 9), np.uint8))
    frames = [
        Frame(
            BridgeRequest.PIXELS,
            (core.link.counters.requests + 1 + n) % 256,
            POSITION.pack(done + 127 * n) + beats[done + 127 * n :][:127].tobytes(),
        )
        for n in range(WINDOW)
    ]
    sent = b"".join(frame.encode() for frame in frames)
    replies = Deframer().feed(board.exchange(sent))
    assert PROGRESS.unpack(replies[-1].payload[-PROGRESS.size :]) == (done + 127 * WINDOW, True)
    on_the_wire = 10 / BAUD * (len(frames[0].encode()) + sum(len(r.encode()) for r in replies))
    print("the bridge's own seconds a request:", (board.clocks / CLOCK_HZ - on_the_wire) / WINDOW)
    assert all(len(reply.payload) == 1024 for reply in replies)
    assert board.clocks / CLOCK_HZ < on_the_wire + WINDOW * BRIDGE_SECONDS


def test_pixels_that_the_core_refuses_are_sent_again(board, rng):
    """In a strip one pixel wide the core's queues soon fill, and blanking needs many mask rows."""
    core, coding = core_behind(board.exchange), Coding(1, 700, 4, 16, levels=2, fill=0)
    pixels = rng.integers(0, 65536, (4, 700, 1)) * (rng.random((4, 700, 1)) < 0.5)
    assert_pass_2(Fpga(lambda _: core), coding, pixels, rng.random(cells.shape(coding)) < 0.3)
    counters, once = core.link.counters, 8 * 700 + 9 * 175
    assert counters.bytes_sent > once + 20 * counters.requests and not counters.retries
