"""The firmware's queue on the emulated ARM, against its golden model."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from spacepackets.ccsds.spacepacket import PacketType

from cloudsieve import receive
from cloudsieve.arm.emulator.doorbell import Folder
from cloudsieve.arm.emulator.queue import CheckedQueue, EmulatedQueue
from cloudsieve.errors import Mismatch
from cloudsieve.ground.downlink import UNLIMITED
from cloudsieve_golden.downlink import commands
from cloudsieve_golden.downlink.index import build_index, file_id
from cloudsieve_golden.downlink.layout import (
    FIRST_SCENE_FILE,
    Grade,
    Loss,
    PassSettings,
    QueueSettings,
)
from cloudsieve_golden.downlink.packets import space_packet
from tests.firmware.queue.making import APID, Ground, random_file, request, sent_by, settings, tiled
from tests.host.making import cloudy, rhb_of

STACK_PAINT = 0xDEADC0DE
SAMPLES = Path(__file__).with_name("samples")
VERSION_1 = Path(__file__).parents[2] / "host" / "ground" / "samples" / "version-1.rhb"


def reboot(queue):
    queue.firmware.board.reset()
    queue.firmware.board.exchange(b"")
    queue.firmware.open()


def random_pass(rng):
    packet_bytes = int(rng.choice([64, 300, 1024, 40_000]))
    parity = int(rng.integers(3)) * (packet_bytes < 2000)
    capacity = int(rng.integers(rng.choice([400, 5000, 30_000])))
    return PassSettings(capacity, capacity // 9, packet_bytes, int(rng.integers(3)), 7, parity)


def fly_at_random(files, rng, turns):
    """Adds, requests, discards, new settings, lossy passes, resets and restored states."""
    memory = int(rng.choice([UNLIMITED, *(sum(map(len, files)) // n for n in (2, 8))]))
    limits = {"max_scenes": int(rng.choice([4, 32])), "max_ranges": int(rng.choice([6, 256]))}
    queue = CheckedQueue(settings(memory, rng.random() < 0.7, water_weight=0.25, **limits))
    ground = Ground(files)
    for turn in range(turns):
        for file in files[2 * turn : 2 * turn + 2]:
            queue.add(file)
        file, chance = files[rng.integers(min(2 * turn + 3, len(files)))], rng.random()
        for _ in range(rng.choice([0, 1, 10], p=[0.4, 0.5, 0.1])):
            area = rng.integers(0, [60, 600, 120, 300]).tolist()
            queue.command(request(file, int(rng.integers(4)), area))
        if chance < 0.1:
            queue.discard(file_id(file))
        elif chance < 0.2:
            queue.configure(settings(memory, rng.random() < 0.7, water_weight=rng.random()))
        elif chance < 0.4:
            reboot(queue)
        elif chance < 0.5:
            state, queue = json.loads(json.dumps(queue.state())), CheckedQueue(queue.settings)
            queue.restore(state, ground.files)
        planned, sent = random_pass(rng), []
        queue.fill_pass(planned, sent.append, rng.bytes(int(rng.integers(120))))
        assert sum(map(len, sent)) <= planned.bytes
        assert max(map(len, sent), default=0) <= planned.packet_bytes
        ground.hear(*(packet for packet in sent if rng.random() > 0.2))
        for packet in ground.report():
            if rng.random() > 0.2:
                queue.command(packet)
    queue.figures()
    assert ground.held
    return queue


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(n, marks=pytest.mark.campaign) for n in range(8, 60))]
)
def test_the_firmware_sends_the_golden_packets_through_a_random_mission(seed):
    rng = np.random.default_rng(seed)
    firmware = fly_at_random([random_file(rng) for _ in range(10)], rng, 12).firmware
    assert firmware.fixed_ram_bytes < 28 << 10
    assert firmware.board.read_word(firmware.board.symbols["ram_start"] + 32) == STACK_PAINT


def test_files_that_the_encoder_wrote_and_some_that_it_did_not_are_sent_alike(rng):
    holed = replace(cloudy(70, 300), fill=int(cloudy(70, 300).pixels[0, 9, 9]))
    files = [
        rhb_of(cloudy(600, 20), step=16, levels=2, max_cloud=1),
        rhb_of(holed, step=32, levels=3, wavelet="haar"),
        rhb_of(cloudy(), regions=["10,50,30,30", "0,0,100,30"], segment_rows=32, max_error=9),
        rhb_of(cloudy(40, 48, 1)),
        rhb_of(cloudy(), max_bytes=1500),
    ]
    assert all(part.levels for file in files for part in build_index(file).parts)
    fly_at_random([*files, VERSION_1.read_bytes(), files[0][:-700] + bytes(701), b"?"], rng, 8)


def test_the_check_notices_a_packet_that_differs():
    queue = CheckedQueue(settings())
    queue.add(tiled(1))
    path = queue.files.path(FIRST_SCENE_FILE + Grade.CLEAR)
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(Mismatch, match="packet 1 of the pass"):
        sent_by(queue, 9000, packet_bytes=2048)


def test_both_queues_refuse_the_same_telecommands_and_are_not_changed_by_them(rng):
    queue, file = CheckedQueue(settings()), tiled([1, 0.5])
    queue.add(file)
    good = [
        commands.report(commands.holding_items(file_id(file), [(0, 99), (3000, 3100)]), APID)[0],
        request(file, 2, (1, 2, 3, 4)),
        commands.report([], APID)[0],
    ]
    obeyed = 0
    for trial in range(300):
        data = bytearray(good[trial % 3][6:-4] + rng.bytes(int(rng.random() < 0.2)))
        data[rng.integers(len(data))] = rng.integers(256)
        packet = space_packet(PacketType.TC, APID, 0, bytes(data[: rng.integers(2, 60)]))
        with suppress(ValueError):
            queue.command(packet[: -1 if trial % 50 == 0 else None])
            obeyed += 1
        if trial % 30 == 0:
            sent_by(queue, 500)
    assert 20 < obeyed < 200


def test_the_stored_packets_and_telecommands_of_version_2_are_understood(tmp_path):
    """The recording lacks its first packet, and has parity for it."""
    received = receive([SAMPLES / "version-2.bin"], tmp_path)
    assert received.recovered_packets == 1
    assert received.files[0].path.read_bytes() == VERSION_1.read_bytes()
    queue = CheckedQueue(QueueSettings(UNLIMITED, 0x100, True, max_scenes=4))
    queue.add(VERSION_1.read_bytes())
    queue.command((SAMPLES / "version-2-report.bin").read_bytes()[:-12])
    assert not queue.figures().scenes


def test_a_queue_that_was_stored_in_version_1_goes_on(tmp_path):
    """It has sent a pass of one thinned scene, and then taken a request."""
    shutil.copytree(SAMPLES / "stored-1", tmp_path, dirs_exist_ok=True)
    queue, file = EmulatedQueue(settings(), Folder(tmp_path)), (tmp_path / "scene.rhb").read_bytes()
    assert (queue.figures().packets, queue.figures().given_up_bytes > 0) == (2, True)
    ground = Ground([file]).hear(*sent_by(queue, 9000))
    assert ground.arrived(file) == [1, 0] and ground.lacks(file)[0][0] == 0
    assert ground.notices == [(file_id(file), Loss.MEMORY_FULL, (256, 0, 256, 256))]


def test_a_reset_at_any_instruction_loses_nothing(rng, tmp_path):
    files = [tiled([[1, 0], [0.6, 0.2]], seed, payload=20) for seed in range(2)]
    firmware = EmulatedQueue(settings(max_scenes=3), Folder(tmp_path))

    def cut_short(cycles, call, *arguments):
        firmware.board.after(int(rng.integers(cycles)), firmware.board.reset)
        while True:
            try:
                return call(*arguments)
            except Mismatch:
                call, arguments = firmware.open, ()

    for _ in range(8):
        ground = Ground(files)
        for file in files:
            assert any(cut_short(900_000, firmware.add, file) for _ in range(20))
        for _ in range(30):
            if not cut_short(1 << 40, firmware.figures).scenes:
                break
            cut_short(900_000, firmware.fill_pass, PassSettings(4000, 0, 1024), ground.hear)
            for packet in ground.report():
                cut_short(300_000, firmware.command, packet)
        assert not any(map(ground.lacks, files))
    assert firmware.board.resets > 20
