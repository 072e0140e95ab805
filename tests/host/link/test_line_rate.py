"""The host against a mock bridge with the simulated core behind it, in the line's own time."""

import struct
from collections import deque
from contextlib import closing

import numpy as np
import pytest
import serial

from cloudsieve import generate_scene
from cloudsieve.errors import LinkError
from cloudsieve.fpga import Fpga
from cloudsieve.fpga.board import BoardCore
from cloudsieve.fpga.designs import simulated_verilog
from cloudsieve.fpga.simulator import SimulatedCore
from cloudsieve.link import Link
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.interfaces.bridge import BAUD, POSITION, PROGRESS, BridgeRequest
from cloudsieve_golden.interfaces.protocol import MAX_PAYLOAD, Deframer, Frame, Reply
from cloudsieve_golden.interfaces.registers import REGISTERS
from cloudsieve_hdl.build import Build
from tests.hdl.checking import assert_pass_1, assert_pass_2

BYTE_SECONDS, LATENCY_SECONDS = 10 / BAUD, 0.016
BRIDGE_SECONDS = 0.0003  # for a request, at most; test_board.py holds the RTL to it


class MockBridge:
    """For a clean line and no mask. It refuses pixels while ``backlog`` bytes wait to be read.

    The real core holds more: 20,480 bytes of packets in each lane, and the blocks before them.
    """

    def __init__(self, core, backlog=64_000):
        self.core, self.backlog = core, backlog
        self.position, self.output, self.refusals = 0, b"", 0

    def answer(self, kind, payload):
        if kind == BridgeRequest.WRITE:
            self.core.write(*struct.unpack("<IB", payload)[::-1])
            self.position = 0
            return b""
        if kind == BridgeRequest.READ:
            return self.core.read(payload[0]).to_bytes(4, "little")
        beats = np.frombuffer(payload[POSITION.size :], np.uint64)
        if not beats.size:
            self.output += self.core.drain()
        elif POSITION.unpack_from(payload) == (self.position,):
            if len(self.output) > self.backlog:
                beats, self.refusals = beats[: self.refusals * 37 % 111], self.refusals + 1
            self.output += self.core.feed(beats, np.empty((0, 9), np.uint8))
            self.position = (self.position + beats.size) % 65536
        room = MAX_PAYLOAD - PROGRESS.size
        given, self.output = self.output[:room], self.output[room:]
        busy = bool(self.output or self.core.read(REGISTERS["busy"].address))
        return given + PROGRESS.pack(self.position, busy)


class SlowAdapter(serial.SerialBase):
    """Holds every reply for `LATENCY_SECONDS`. ``now`` passes only while the host waits."""

    def __init__(self, bridge):
        super().__init__("the mock's port", baudrate=BAUD)
        self.bridge, self.requests, self.replies, self.unread = bridge, Deframer(), deque(), b""
        self.now = self.sent_at = self.answered_at = 0.0

    def open(self):
        pass

    def write(self, data):
        for request in self.requests.feed(data):
            self.sent_at = max(self.sent_at, self.now) + len(request.encode()) * BYTE_SECONDS
            payload = self.bridge.answer(request.kind, request.payload)
            reply = Frame(Reply.DONE, request.sequence, payload).encode()
            begun = max(self.sent_at, self.answered_at) + BRIDGE_SECONDS
            self.answered_at = begun + len(reply) * BYTE_SECONDS
            self.replies.append((self.answered_at + LATENCY_SECONDS, reply))

    def read(self, size=1):
        if not self.unread:
            arrives, self.unread = self.replies.popleft()
            self.now = max(self.now, arrives)
        data, self.unread = self.unread[:size], self.unread[size:]
        return data


@pytest.fixture
def bridge():
    with closing(SimulatedCore(simulated_verilog(Build()))) as core:
        yield MockBridge(core)


def fpga_behind(adapter):
    core = BoardCore(Link(adapter, reply_time=60, patience=60))
    return Fpga(lambda _: core)


@pytest.mark.parametrize(
    ("side", "content"),
    [
        (256, "scene"),
        *(pytest.param(1000, each, marks=pytest.mark.campaign) for each in ("scene", "noise")),
    ],
)
def test_pixels_take_80_percent_of_the_line_behind_16_ms_of_latency(bridge, rng, side, content):
    adapter, coding = SlowAdapter(bridge), Coding(side, side, 4, 16, colour_transform=True)
    fpga, pixels = fpga_behind(adapter), generate_scene(side, side)[0].pixels
    if content == "noise":
        pixels = rng.integers(0, 65536, pixels.shape)
    assert_pass_1(fpga, coding, pixels)
    assert_pass_2(fpga, coding, pixels)
    overlap = 48 * ((side - 49) // 208)  # the columns that pass 1 reads twice
    needed = 8 * side * (2 * side + overlap) * BYTE_SECONDS
    print(f"{adapter.now:.1f} s against {needed:.1f} s: {needed / adapter.now:.1%}")
    assert needed / adapter.now > 0.8


def test_refused_pixels_are_sent_again(bridge, rng):
    bridge.backlog = -1
    coding, pixels = Coding(70, 40, 4, 16), rng.integers(0, 65536, (4, 40, 70))
    assert_pass_2(fpga_behind(SlowAdapter(bridge)), coding, pixels)
    assert bridge.refusals > 40


@pytest.mark.parametrize(("taken", "message"), [(0, "stopped taking pixels"), (1, "still busy")])
def test_a_hung_core_is_given_up_within_seconds(bridge, taken, message):
    answer = bridge.answer
    bridge.answer = lambda kind, payload: (
        PROGRESS.pack(taken, True) if kind == BridgeRequest.PIXELS else answer(kind, payload)
    )
    adapter = SlowAdapter(bridge)
    with pytest.raises(LinkError, match=message):
        assert_pass_2(fpga_behind(adapter), Coding(1, 1, 1, 8), np.zeros((1, 1, 1), int))
    assert adapter.now < 15
