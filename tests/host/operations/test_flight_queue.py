"""The firmware's queue in the emulator: against its golden model, and across resets."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spacepackets.ccsds.spacepacket import PacketType

from cloudsieve import receive
from cloudsieve.arm.emulator.queue import EmulatedQueue
from cloudsieve.errors import Mismatch
from cloudsieve.ground.downlink import UNLIMITED
from cloudsieve.ground.requests import Holding, gaps, report
from cloudsieve.operations.contacts import CheckedQueue
from cloudsieve_golden.downlink import commands
from cloudsieve_golden.downlink.index import file_id, tree_shape
from cloudsieve_golden.downlink.layout import DATA_HEAD_BYTES, PassSettings, QueueSettings
from cloudsieve_golden.downlink.packets import pieces_in, size_of, space_packet
from cloudsieve_golden.downlink.queue import Queue
from cloudsieve_golden.downlink.ranking import rank_tree, worth_key
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.header import Anomaly, header_record, parse_header
from tests.host.making import bare_scene, cloudy, rhb_of

APID, STACK_PAINT = 0x100, 0xDEADC0DE
SAMPLES = Path(__file__).with_name("samples")
VERSION_1 = Path(__file__).parents[1] / "ground" / "samples" / "version-1.rhb"


def with_verdict(data, **changes):
    first = next(records.scan(data))
    header = parse_header(first.payload)
    changed = replace(header, verdict=replace(header.verdict, **changes))
    return header_record(changed) + data[first.size :]


def strange(data, run, kind=Anomaly.ANOMALOUS):
    return with_verdict(data, anomaly=kind, anomaly_run=run, anomaly_score=900 + run)


@pytest.fixture(scope="module")
def small():
    return [rhb_of(cloudy(40, 48, share, seed), step=8) for seed, share in enumerate((0.1, 0.5, 1))]


@pytest.fixture(scope="module")
def files(small):
    """Every shape of file that the index must understand, and some that it cannot."""
    rng = np.random.default_rng(0)
    holed = replace(cloudy(70, 300), fill=int(cloudy(70, 300).pixels[0, 9, 9]))
    many = bare_scene(rng.integers(0, 9, (13, 70, 40), np.uint8), [f"b{n}" for n in range(13)])
    return [
        *small,
        rhb_of(cloudy(600, 20), step=16),
        rhb_of(cloudy(600, 20), step=16, levels=2, max_cloud=1),
        rhb_of(holed, step=32, levels=3, wavelet="haar"),
        rhb_of(cloudy(), regions=["10,50,30,30", "0,0,100,30"], segment_rows=32, max_error=9),
        rhb_of(many),
        VERSION_1.read_bytes(),
        *(strange(small[0], run) for run in (1, 2, 3)),
        strange(small[1], 4, Anomaly.SENSOR_FAULT),
        strange(small[1], 1),
        *(rhb_of(cloudy(), max_bytes=budget) for budget in (900, 1500, 6000)),
        small[0][:-700] + bytes(701),
        rng.bytes(300),
    ]


class Ground:
    """Checks every piece against its file, and keeps the ranges."""

    def __init__(self, files):
        self.files, self.held = {file_id(file): file for file in files}, {}

    def hear(self, packet):
        for piece in () if packet[7] else pieces_in(packet[DATA_HEAD_BYTES:-4]):
            stop = piece.offset + len(piece.data)
            assert self.files[piece.file_id][piece.offset : stop] == piece.data
            self.held.setdefault(piece.file_id, []).append((piece.offset, stop))

    def lacks(self, key):
        return gaps(self.held.get(key, ()), size_of(key))

    def report(self):
        known = {
            x.hex(): Holding(file="", size=size_of(x), missing=self.lacks(x)) for x in self.held
        }
        return report(known, len(known), APID)


@pytest.mark.parametrize("seed", range(6))
def test_the_firmware_sends_the_golden_packets_through_a_random_mission(files, seed):
    rng = np.random.default_rng(seed)
    memory = UNLIMITED if seed % 2 else sum(map(len, files)) // 2
    board, ground = CheckedQueue(QueueSettings(memory, APID, seed % 3 > 0)), Ground(files)
    waiting = files if seed < 2 else [files[at] for at in rng.permutation(len(files))]
    for turn in range(12):
        for file in waiting[4 * turn : 4 * turn + 4] if seed else waiting * (not turn):
            board.add(file)
        area = rng.integers(0, [60, 200, 120, 700])
        wanted = commands.AreaRequest(file_id(files[rng.integers(3, 9)]), turn % 4, *area.tolist())
        board.command(commands.request(wanted, APID))
        packet_bytes = int(rng.choice([64, 300, 1024, 40_000]))
        parity = int(rng.integers(3)) * (packet_bytes < 2000)
        capacity = int(rng.integers(60_000 if turn % 3 == 2 else 9000))
        settings = PassSettings(capacity, capacity // 9, packet_bytes, turn % 3, 7, parity)
        sent = []
        board.fill_pass(settings, sent.append)
        assert sum(map(len, sent)) <= capacity and max(map(len, sent), default=0) <= packet_bytes
        for packet in sent:
            if rng.random() > 0.2:
                ground.hear(packet)
        for packet in ground.report():
            if rng.random() > 0.2:
                board.command(packet)
        if turn % 2:
            board.firmware.board.reset()
            board.firmware.board.exchange(b"")
            board.firmware.open()
    assert ground.held and bool(board.given_up) == (memory < UNLIMITED)
    assert sorted(board.firmware.scenes) == [at for at, entry in enumerate(board.slots) if entry]
    assert board.firmware.board.resets == 6 and board.firmware.fixed_ram_bytes < 26 << 10
    stack_end = board.firmware.board.symbols["ram_start"]
    assert board.firmware.board.read_word(stack_end + 96) == STACK_PAINT


def test_the_check_notices_a_packet_that_differs(small):
    board = CheckedQueue(QueueSettings(UNLIMITED, APID, True))
    board.add(small[0])
    board.firmware.scenes[0] = small[0][:2000] + b"?" + small[0][2001:]
    with pytest.raises(Mismatch, match="packet 1 of the pass"):
        board.fill_pass(PassSettings(9000, 0, 1024), print)


class Interrupted(EmulatedQueue):
    """The ARM is reset in the middle of every so many changes to mass memory."""

    def __init__(self, settings, first, rng):
        self.countdown, self.rng, self.cuts, self.cutting = first, rng, 0, False
        super().__init__(settings)

    def cut_now(self):
        self.countdown -= 1
        if self.countdown == 0:
            self.countdown, self.cuts = int(self.rng.integers(1, 40)), self.cuts + 1
            self.board.after(0, self.board.reset)
            return True
        return False

    def write(self, file, slot, offset, data):
        if self.cut_now():
            old = bytes(self.index[file, slot][offset : offset + len(data)]).ljust(len(data), b"\0")
            data = bytes(self.rng.choice([a, b]) for a, b in zip(old, data, strict=True))
        super().write(file, slot, offset, data)

    def remove(self, file, slot):
        if not self.cut_now() or self.rng.random() < 0.5:
            super().remove(file, slot)

    def attempt(self, action, *arguments):
        """As flight software would: a reset ends the action, and the queue is opened again."""
        while True:
            try:
                return action(*arguments)
            except Mismatch:
                action, arguments = self.open, ()


@pytest.mark.parametrize("memory", [UNLIMITED, 9000])
def test_resets_in_the_middle_of_writes_lose_nothing(small, rng, memory):
    files = [*small, strange(small[0], 1)]
    board, ground = Interrupted(QueueSettings(memory, APID, True), 1, rng), Ground(files)
    for round_ in range(15):
        ground.held.clear()
        board.given_up.clear()
        board.countdown = round_ + 1
        for file in files:
            board.attempt(board.add, file)
        wanted = commands.AreaRequest(file_id(files[1]), 3, 0, 0, 9, 9)
        board.attempt(board.command, commands.request(wanted, APID))
        for _ in range(60):
            board.attempt(board.fill_pass, PassSettings(5000, 300, 256, 1), ground.hear)
            for packet in ground.report():
                board.attempt(board.command, packet)
            if not board.scenes:
                break
        assert not board.scenes and not [key for key in board.index if key[0] and board.index[key]]
        assert all(not ground.lacks(key) or key in board.given_up for key in ground.files)
        assert bool(board.given_up) == (memory < UNLIMITED)
    assert board.cuts == board.board.resets > 50


def test_a_reset_at_any_instruction_loses_nothing(small, rng):
    board, ground = Interrupted(QueueSettings(UNLIMITED, APID, True), -1, rng), Ground(small)
    for _ in range(20):
        ground.held.clear()
        for file in small:
            board.scenes[max(board.scenes, default=-1) + 1] = file
            board.board.after(int(rng.integers(80_000)), board.board.reset)
            board.attempt(board.open)
        while board.scenes:
            board.board.after(int(rng.integers(400_000)), board.board.reset)
            board.attempt(board.fill_pass, PassSettings(6000, 0, 1024), ground.hear)
            for packet in ground.report():
                board.attempt(board.command, packet)
        assert not any(map(ground.lacks, ground.files))
    assert board.board.resets > 40


def test_both_queues_refuse_the_same_telecommands_and_are_not_changed_by_them(small, rng):
    board, key = CheckedQueue(QueueSettings(UNLIMITED, APID, True)), file_id(small[0])
    board.add(small[0])
    good = [
        commands.report(commands.holding_items(key, [(0, 99), (4000, 4100)]), APID)[0],
        commands.request(commands.AreaRequest(key, 2, 1, 2, 3, 4), APID),
        commands.report([], APID)[0],
    ]
    refused = 0
    for trial in range(300):
        data = bytearray(good[trial % 3][6:-4] + rng.bytes(int(rng.random() < 0.2)))
        data[rng.integers(len(data))] = rng.integers(256)
        packet = space_packet(PacketType.TC, APID, 0, bytes(data[: rng.integers(2, 60)]))
        packet = packet[: -1 if trial % 50 == 0 else None]
        try:
            board.command(packet)
        except ValueError:
            refused += 1
            with pytest.raises(ValueError, match="refused"):
                board.firmware.command(packet)
        if trial % 30 == 0:
            board.fill_pass(PassSettings(500, 0, 128), len)
    assert 100 < refused < 280


def test_the_stored_packets_and_telecommands_of_version_2_are_understood(tmp_path):
    """The recording lacks its first packet, and has parity for it."""
    received = receive([SAMPLES / "version-2.bin"], tmp_path)
    assert received.recovered_packets == 1
    assert received.files[0].path.read_bytes() == VERSION_1.read_bytes()
    assert received.report.read_bytes() == (SAMPLES / "version-2-report.bin").read_bytes()
    board = Queue(QueueSettings(UNLIMITED, APID, True))
    board.add(VERSION_1.read_bytes())
    board.command(received.report.read_bytes()[:-12])
    assert not list(board)


@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(1, 200)), max_size=150))
def test_a_report_holds_exactly_the_granules_that_lack_no_byte(held):
    key, states = bytes(4) + (3001).to_bytes(4, "big"), np.full(94, -1)
    missing = gaps([(start, start + length // 8) for start, length in held], 3001)
    *holds, end = commands.report(commands.holding_items(key, missing), APID)
    for item in (item for packet in holds for item in commands.parse(packet, APID)):
        runs = np.repeat(np.arange(len(item.runs)) % 2, item.runs)
        states[item.first : item.first + len(runs)] = runs
    lacking = {at // 32 for span in missing for at in range(*span)}
    assert states.tolist() == [at in lacking for at in range(94)]
    assert commands.parse(end, APID) is None


@given(st.lists(st.tuples(st.integers(0, 9000), st.integers(1, 900)), min_size=4, max_size=4))
def test_a_trees_first_key_is_that_of_its_best_closed_set(nodes):
    """Two levels give a chain of two nodes, with two leaves."""
    values, costs = map(list, zip(*nodes, strict=True))
    closed = [(0,), (0, 1), (0, 1, 2), (0, 1, 3), (0, 1, 2, 3)]
    best = max(worth_key(*(sum(x[at] for at in each) for x in (values, costs))) for each in closed)
    keys, _ = rank_tree(tree_shape(2), values, costs)
    assert keys[0] == best and keys[0] >= keys[1] >= max(keys[2:])
