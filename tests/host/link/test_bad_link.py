"""The real firmware behind a line that misbehaves: the right mask, or a prompt and clear error."""

import time
from contextlib import contextmanager

import numpy as np
import pytest

from cloudsieve.arm import Arm, firmware_image, open_arm
from cloudsieve.arm.emulator.board import Board
from cloudsieve.errors import BadInput, LinkError
from cloudsieve.link import open_link, serve
from cloudsieve_golden.interfaces import protocol
from cloudsieve_golden.interfaces.protocol import Deframer, Device, Frame, Reply
from tests.firmware.scenes import capture_for, screened, small_model, survey_for

FALSE_START = Frame(5, 9, bytes(1000)).encode()[: protocol.HEAD_BYTES]


@pytest.fixture
def board():
    return Board(firmware_image())


@contextmanager
def arm_behind(exchange, patience=20):
    options = {"baud": 4_000_000, "reply_time": 0.03, "patience": patience}
    with serve(exchange) as port, open_link(port, Device.ARM, **options) as link:
        yield Arm(link)


def screens_rightly(arm, rng, side=300):
    capture = capture_for(side, side, bands=4)
    screened(arm, capture, survey_for(capture, rng), small_model())


def noisy(exchange, rng, rate):
    """Flips, drops or repeats one byte in ``1 / rate``, both ways."""

    def spoiled(data):
        data = bytearray(data)
        for at in np.flatnonzero(rng.random(len(data)) < rate)[::-1]:
            choices = [[data[at] ^ 1 << rng.integers(8)], [], [data[at]] * 2]
            data[at : at + 1] = bytes(map(int, choices[rng.integers(3)]))
        return bytes(data)

    return lambda data: spoiled(exchange(spoiled(data)))


def test_a_board_that_boots_slowly_and_prints_a_false_frame_start(board, rng):
    awake_at, banner = time.monotonic() + 2, [b"U-Boot 1.1\r\n" + FALSE_START]

    def exchange(data):
        if time.monotonic() < awake_at:
            return b""
        return (banner.pop() if banner else b"") + board.exchange(data)

    with arm_behind(exchange) as arm:
        screens_rightly(arm, rng)
    assert arm.counters.retries > 0


def test_a_false_start_that_reaches_the_board(board, rng):
    board.exchange(FALSE_START)
    with arm_behind(board.exchange) as arm:
        screens_rightly(arm, rng)
        assert arm.status().bad_frames == 1


def test_a_line_that_echoes(board, rng):
    def exchange(data):
        reply = board.exchange(data)
        return data + reply + board.exchange(reply)

    with arm_behind(exchange) as arm:
        screens_rightly(arm, rng)


def test_a_repeated_request_is_answered_again_but_not_acted_on_again(board, rng):
    requests = Deframer()

    def exchange(data):
        whole = b"".join(frame.encode() * 3 for frame in requests.feed(data))
        return board.exchange(whole)

    with arm_behind(exchange) as arm:
        screens_rightly(arm, rng)
    assert arm.restarts == 0


def test_flipped_dropped_and_repeated_bytes(board, rng):
    with arm_behind(noisy(board.exchange, rng, 1e-3)) as arm:
        for _ in range(5):
            screens_rightly(arm, rng)
    assert arm.counters.retries >= arm.counters.bad_frames / 2 > 5


@pytest.mark.campaign
def test_1000_scenes_with_one_bad_byte_in_10000(board, rng):
    with arm_behind(noisy(board.exchange, rng, 1e-4)) as arm:
        for _ in range(1000):
            screens_rightly(arm, rng)
    print(arm.counters, arm.restarts)


def test_a_reset_after_any_request_loses_only_time(rng):
    reset_at = 1
    while True:
        board, requests, seen = Board(firmware_image()), Deframer(), []

        def exchange(data, board=board, requests=requests, seen=seen, reset_at=reset_at):
            reply, arrived = board.exchange(data), requests.feed(data)
            seen += arrived
            if len(seen) - len(arrived) < reset_at <= len(seen):
                board.reset()
                return board.exchange(b"")  # The reply is lost too.
            return reply

        with arm_behind(exchange) as arm:
            screens_rightly(arm, rng, side=48)
        if not board.resets:
            break
        reset_at += 1
    assert reset_at > 15


def test_a_board_that_falls_silent(board, rng):
    is_alive = [True]
    with arm_behind(lambda data: board.exchange(data) if is_alive else b"") as arm:
        arm.load(small_model())
        is_alive.clear()
        arm.link.patience = 0.3
        with pytest.raises(LinkError, match=rf"(?s)0.3 s .* {arm.link.name} .*Nothing arrived"):
            screens_rightly(arm, rng)


def test_a_board_at_the_wrong_baud_rate():
    message = r"(?s)reply to HELLO.*f8 00 80.*baud rate"
    with pytest.raises(LinkError, match=message), arm_behind(lambda _: b"\xf8\0\x80", patience=0.5):
        pass


@pytest.mark.parametrize(
    ("greeting", "message"), [(b"\x07A", "speaks link protocol 7"), (b"\x02F", "is not the ARM")]
)
def test_another_version_or_device(greeting, message):
    requests = Deframer()

    def exchange(data):
        replies = (Frame(Reply.DONE, each.sequence, greeting) for each in requests.feed(data))
        return b"".join(reply.encode() for reply in replies)

    with pytest.raises(LinkError, match=rf"/dev/\S+ {message}"), arm_behind(exchange):
        pass


def test_a_port_is_never_shared(board):
    with (
        arm_behind(board.exchange) as arm,
        pytest.raises(LinkError, match="Cannot open"),
        open_arm(arm.link.name),
    ):
        pass


@pytest.mark.parametrize("url", ["nonsense://x", "emulator:lots", "emulator:1", "loop://@0"])
def test_a_bad_url(url):
    with pytest.raises(BadInput), open_arm(url):
        pass


def test_a_missing_port(tmp_path):
    with pytest.raises(LinkError, match="absent"), open_arm(str(tmp_path / "absent")):
        pass
