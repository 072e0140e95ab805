"""The queue on storage that fails, with upsets in its RAM, and the ports of files.h."""

import subprocess
from collections import Counter
from contextlib import suppress
from ctypes import sizeof
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest

from cloudsieve.arm.emulator.board import CLOCK_HZ
from cloudsieve.arm.emulator.doorbell import Folder
from cloudsieve.arm.emulator.queue import QUEUE_ADDRESS, EmulatedQueue
from cloudsieve.errors import Mismatch
from cloudsieve.ground.downlink import UNLIMITED, pass_settings
from cloudsieve.mission import Link
from cloudsieve_golden.downlink.index import file_id
from cloudsieve_golden.downlink.layout import (
    FILES_A_SCENE,
    FIRST_SCENE_FILE,
    GRADES,
    Grade,
    Loss,
    PassSettings,
    QueueSettings,
    RequestFields,
)
from cloudsieve_golden.downlink.queue import Queue
from cloudsieve_golden.formats.header import Anomaly
from tests.firmware.conftest import SANITIZERS
from tests.firmware.queue.devices import (
    BLOCK,
    QUEUE_UNITS,
    Card,
    Fault,
    LittleFs,
    NativeQueue,
    Posix,
    compiled,
)
from tests.firmware.queue.making import (
    EVERYWHERE,
    Ground,
    random_file,
    request,
    sent_by,
    settings,
    tiled,
)

FILES = [tiled([[1, 0], [seed / 5, 0.9]], seed, payload=60) for seed in range(5)]
TIGHT = sum(map(len, FILES)) // 3
MAX_CALLS = 1_000_000  # For files, in a mission that needs a few thousand. More means a hang.
JOURNAL_FILLER = 0x5A5A5A5A
campaign = pytest.mark.campaign


class Mission:
    """Scenes come between short, lossy passes. Then the ground asks until nothing more comes.

    ``before_call`` runs before each call to the queue.
    """

    def __init__(self, kind, device, memory):
        self.device, self.ground = device, Ground(FILES, forgives=True)
        self.before_call = lambda name: None
        self.queue = kind(settings(memory, max_scenes=6, max_ranges=32), device)
        self.handed_over, self.resets = [], 0

    def call(self, name, *arguments):
        """As the flight program would: a reset ends the call, and the queue is opened again."""
        assert self.device.reads + self.device.writes < MAX_CALLS
        self.before_call(name)
        with suppress(Mismatch):
            result = getattr(self.queue, name)(*arguments)
            if not self.device.is_off:
                return result
        self.resets += 1
        self.device.arm(Fault.NONE, 0, 0)
        self.device.boot()
        self.queue.open()
        return None

    def contact(self, size, loss=0.0, rng=None):
        def hear(packet):
            if not self.device.is_off and not (loss and rng.random() < loss):
                self.ground.hear(packet)

        self.call("fill_pass", PassSettings(size, size // 10, 512), hear)
        for packet in self.ground.report():
            self.call("command", packet)

    def fly(self):
        rng = np.random.default_rng(0)
        for file in FILES:
            if self.call("add", file) or self.call("add", file):
                self.handed_over.append(file)
            self.call("make_room")
            if file is FILES[2]:
                self.call("command", request(file, 3, (300, 10, 9, 9)))
            self.contact(2500, 0.2, rng)
        self.contact(15_000, 0.2, rng)
        return self

    def lost(self):
        """Counts the files that have not come whole, by what the ground was told of them."""
        self.device.arm(Fault.NONE, 0, 0)
        for _ in range(3):
            for file in filter(self.ground.lacks, self.handed_over):
                self.call("command", request(file, 1))
            self.contact(100_000)
        told = {each.file_id for each in self.ground.notices if each.reason is Loss.MEMORY_FULL}
        lost = list(filter(self.ground.lacks, self.handed_over))
        return Counter("given up" if file_id(file) in told else "untold" for file in lost)


@cache
def calls_in_a_mission(kind, device, memory):
    flown = Mission(kind, device(np.random.default_rng(0)), memory).fly().device
    return flown.reads, flown.writes


def strike(kind, device, seed):
    """One fault in one mission. Only a full memory may give anything up."""
    rng, fault = np.random.default_rng(seed), Fault(1 + seed % 4)
    memory = TIGHT if seed // 4 % 3 == 2 else UNLIMITED
    reads, writes = calls_in_a_mission(kind, device, memory)
    if fault is Fault.FULL_DEVICE:
        storage = device(rng, BLOCK * int(rng.integers(12, 26)))
    else:
        storage = device(rng)
        length = rng.choice([1, 2, 3, 4, 7, 60, 600]) if fault is Fault.FAILED_CALL else 1
        calls = writes + reads * (fault is Fault.FAILED_CALL)
        storage.arm(fault, int(rng.integers(calls)), int(length))
    mission = Mission(kind, storage, memory).fly()
    lost, errors = mission.lost(), mission.queue.figures().storage_errors
    own = [x for x in storage.hit if x >= FIRST_SCENE_FILE and x % FILES_A_SCENE < GRADES]
    assert lost["untold"] <= len(own), seed
    assert memory == TIGHT or fault is Fault.FULL_DEVICE or not lost["given up"], seed
    if fault in (Fault.POWER_CUT, Fault.TORN_SECTOR):
        assert len(mission.handed_over) == len(FILES), seed
    assert own or not mission.queue.figures().scenes, seed
    felt = bool(errors or mission.resets or storage.spoiled)
    return lost + Counter({fault.name: felt, "handed over": len(mission.handed_over)})


@pytest.mark.parametrize(
    ("kind", "device", "seeds"),
    [
        (EmulatedQueue, Card, range(12)),
        (NativeQueue, Card, range(12, 48)),
        (NativeQueue, LittleFs, range(24)),
        pytest.param(NativeQueue, Card, range(1000, 2200), marks=campaign),
        pytest.param(NativeQueue, LittleFs, range(3000, 4200), marks=campaign),
    ],
)
def test_no_fault_of_storage_loses_a_scene_that_it_did_not_hit(kind, device, seeds):
    found = sum((strike(kind, device, seed) for seed in seeds), Counter())
    print(dict(found))
    assert all(found[fault.name] >= len(seeds) / 8 for fault in list(Fault)[1:])


def upset(seed):
    """A mission in which nearly every call is struck, in or beside a word that is in use."""
    rng, found = np.random.default_rng(seed), Counter()
    mission = Mission(EmulatedQueue, Card(rng), UNLIMITED)
    board, first = (
        mission.queue.board,
        sizeof(QueueSettings) // 4,
    )  # The host's copy is not its RAM.

    def flip():
        words = np.frombuffer(board.engine.mem_read(QUEUE_ADDRESS, mission.queue.ram_bytes), "u4")
        used = np.flatnonzero((words != 0) & (words != JOURNAL_FILLER))
        word = max(rng.choice(used[used >= first]) + rng.integers(-1, 2), first)
        board.flip(QUEUE_ADDRESS + int(4 * word + rng.integers(4)), int(rng.integers(8)))
        found["upsets"] += 1

    def aim(name):
        cycles = {"add": 600_000, "fill_pass": 500_000, "command": 100_000}.get(name, 15_000)
        board.after(int(rng.integers(cycles)), flip)

    mission.before_call = aim
    mission.fly().before_call = lambda name: None
    assert len(mission.handed_over) == len(FILES) and not mission.lost(), seed
    return found + Counter(noticed=mission.queue.figures().upsets, resets=mission.resets)


@pytest.mark.parametrize("missions", [2, pytest.param(40, marks=campaign)])
def test_upsets_of_the_queues_ram_lose_no_scene(missions):
    found = sum(map(upset, range(missions)), Counter())
    print(dict(found))
    assert found["upsets"] >= 12 * missions and found["noticed"]


@pytest.mark.parametrize("spoil", ["head", "item", "all"])
def test_a_damaged_index_is_rebuilt_from_its_scene(rng, spoil):
    card, golden = Card(rng), Queue(settings())
    queue, index = EmulatedQueue(settings(), card), FIRST_SCENE_FILE + GRADES
    for each in (queue, golden):
        each.add(FILES[0])
    whole = bytes(card.files[index])
    span = {"head": slice(9, 10), "item": slice(200, 201), "all": slice(None)}[spoil]
    card.files[index][span] = b"" if spoil == "all" else b"?"
    queue.open()
    assert card.files[index] == whole
    assert sent_by(queue, 20_000) == sent_by(golden, 20_000)


def test_a_scene_that_has_lost_both_copies_of_its_index_is_removed_and_the_ground_told(rng):
    queue = EmulatedQueue(settings(), card := Card(rng))
    assert queue.add(FILES[0]) and queue.add(FILES[1])
    for file in (Grade.LEADS, GRADES):
        card.files[FIRST_SCENE_FILE + file][200] ^= 1
    queue.open()
    ground = Ground(FILES).hear(*sent_by(queue, 20_000))
    assert ground.notices == [(file_id(FILES[0]), Loss.NOT_ON_BOARD, None)]
    assert not ground.lacks(FILES[1]) and not card.files.get(FIRST_SCENE_FILE + Grade.CLEAR)


def test_scenes_stay_through_a_boot_at_which_the_device_is_out(rng):
    queue, ground = EmulatedQueue(settings(max_scenes=3), card := Card(rng)), Ground(FILES)
    assert queue.add(FILES[0]) and queue.add(FILES[1])
    ground.hear(*sent_by(queue, 3000))
    card.arm(Fault.FAILED_CALL, 0, 1 << 30)
    queue.open()
    assert not queue.add(FILES[2]) and queue.command(request(FILES[0], 1))
    assert not sent_by(queue, 3000)
    card.arm(Fault.NONE, 0, 0)
    rest = sent_by(queue, 50_000)
    assert sum(map(len, rest)) < 1.1 * (len(FILES[0]) + len(FILES[1])) - 2000, "it goes on"
    assert not ground.hear(*rest).notices and not any(map(ground.lacks, FILES[:2]))


def test_scenes_that_fail_in_one_pass_go_in_the_next(rng):
    queue = EmulatedQueue(settings(), card := Card(rng))
    assert queue.add(FILES[0])
    card.arm(Fault.FAILED_CALL, card.reads + card.writes, 12)
    assert not sent_by(queue, 9000) and queue.command(request(FILES[0], 0))
    ground = Ground(FILES).hear(*sent_by(queue, 9000))
    assert not ground.lacks(FILES[0]) and not ground.notices


@pytest.mark.parametrize("damage", ["unreadable", "zeros"])
def test_a_lost_journal_costs_no_scene_and_the_newest_still_goes_first(rng, damage):
    queue, files = EmulatedQueue(settings(), card := Card(rng)), [tiled(1, n) for n in range(4)]
    assert all(map(queue.add, files[:3]))
    if damage == "zeros":
        card.files[0][:] = bytes(len(card.files[0]))
    else:
        card.bad_sectors[0].update(range(99))
    queue.open()
    assert queue.add(files[3])
    ground = Ground(files).hear(*sent_by(queue, 20_000))
    assert list(ground.held) == list(map(file_id, files[::-1]))
    assert not any(map(ground.lacks, files))
    queue.open()
    assert not queue.figures().owed_bytes


def test_making_room_ends_even_if_nothing_can_be_removed(rng, monkeypatch):
    queue = EmulatedQueue(settings(memory=1), card := Card(rng))
    assert queue.add(FILES[0])
    with monkeypatch.context() as patch:
        patch.setattr(card, "remove", Mock(side_effect=OSError))
        queue.make_room()
    assert queue.figures().scenes == 1
    queue.make_room()
    assert not queue.figures().scenes


def test_a_device_too_full_for_the_journal_gives_up_cloud(rng):
    queue, file = EmulatedQueue(settings(), card := Card(rng)), tiled([1, 0], payload=900)
    assert queue.add(file)
    card.capacity = BLOCK * card.clusters
    ground = Ground([file])
    for _ in range(12):
        ground.hear(*sent_by(queue, 1700))
    assert ground.arrived(file) == [1, 0] and ground.notices


def test_an_upset_in_any_word_of_the_settings_and_totals_gives_nothing_up(rng):
    queue = EmulatedQueue(settings(memory=1 << 14, max_scenes=2), Card(rng))
    assert queue.add(FILES[0])
    for word in range(125):
        queue.board.flip(QUEUE_ADDRESS + sizeof(QueueSettings) + 4 * word + 1, 6)
        assert queue.command(request(FILES[0], word % 2))
        queue.make_room()
    assert queue.figures().upsets > 100 and not queue.figures().given_up_bytes
    assert not Ground(FILES).hear(*sent_by(queue, 9000)).lacks(FILES[0])


def test_the_journal_stays_small_and_outlasts_any_cut_in_its_compaction(rng):
    queue = EmulatedQueue(settings(max_scenes=3), card := Card(rng))
    assert queue.add(FILES[0]) and queue.add(FILES[1])
    sent_by(queue, 9000)
    owed, files = queue.figures().owed_bytes, Counter()
    for turn in range(200):
        if len(card.files.get(0, b"")) > 31_000 and turn < 160:
            card.arm(Fault.POWER_CUT, card.writes + 2 + files["cuts"] % 5, 1)
        queue.command(request(FILES[0], turn % 2))
        if card.is_off:
            card.boot()
            queue.open()
            files["cuts"] += 1
        files.update(file for file in (0, 1) if file in card.files)
        assert sum(len(card.files.get(file, b"")) for file in (0, 1)) < 40_000
    assert files[0] and files[1] and files["cuts"] and queue.figures().owed_bytes == owed


def test_a_device_that_fills_early_gives_up_cloud_for_ground_but_not_ground_for_cloud(rng):
    queue = EmulatedQueue(settings(), Card(rng, 32 * BLOCK))
    files = [tiled([share] * 4, seed, payload=600) for seed, share in enumerate([0, 0, 1, 1, 0])]
    assert [queue.add(file) for file in files] == [True] * 4 + [False]
    ground = Ground(files).hear(*sent_by(queue, 200_000))
    assert [not ground.lacks(file) for file in files] == [False, False, True, True, False]
    assert {each.file_id for each in ground.notices} == set(map(file_id, files[:2]))


def test_a_full_device_weighs_a_new_scene_as_the_queue_would(rng):
    queue = NativeQueue(settings(water_weight=0.1), Card(rng, 32 * BLOCK))
    assert all(queue.add(tiled([1] * 4, seed, payload=600)) for seed in range(2))
    assert not queue.add(tiled([1] * 4, 2, water=True, payload=600))
    assert not queue.figures().given_up_bytes
    strange = {"anomaly": Anomaly.ANOMALOUS, "anomaly_run": 1}
    assert queue.add(tiled([0] * 4, 3, payload=600, verdict=strange))


@pytest.mark.parametrize("device", [Card, LittleFs])
def test_a_scene_larger_than_the_device_costs_the_queue_nothing(rng, device):
    queue = NativeQueue(settings(), device(rng, 1 << 18))
    files = [tiled([share] * 4, share, payload=600) for share in (0, 1)]
    assert all(map(queue.add, files))
    assert not queue.add(tiled(np.ones((8, 8)), 2, payload=3300))
    assert not any(map(Ground(files).hear(*sent_by(queue, 200_000)).lacks, files))


def test_bare_leads_never_crowd_ground_out_of_a_full_device(rng):
    queue = NativeQueue(settings(), Card(rng, 48 * BLOCK))
    for seed in range(24):
        assert queue.add(tiled([0] * 4, seed, payload=600))
    land = [tiled([1] * 4, seed, payload=600) for seed in (30, 31)]
    assert all(map(queue.add, land))
    ground = Ground(land, forgives=True).hear(*sent_by(queue, 200_000))
    assert not any(map(ground.lacks, land))


def test_an_upset_priority_hangs_no_pass(rng):
    queue, sent = EmulatedQueue(settings(), card := Card(rng)), []
    assert queue.add(FILES[0]) and queue.command(request(FILES[0], 1))
    asked = bytes(RequestFields(*EVERYWHERE, 1, True))

    def transmit(packet):
        if not sent:
            ram = queue.board.engine.mem_read(QUEUE_ADDRESS, queue.ram_bytes)
            at = QUEUE_ADDRESS + ram.rindex(asked) + RequestFields.priority.offset
            queue.board.flip(at, 0)
        sent.append(packet)

    def read(*arguments, unlimited=card.read):
        assert card.reads < 5000, "the pass does not end"
        return unlimited(*arguments)

    card.read = read
    assert queue.fill_pass(PassSettings(600, 0, 256), transmit)
    assert not Ground(FILES).hear(*sent, *sent_by(queue, 20_000)).lacks(FILES[0])
    assert queue.figures().upsets


@pytest.mark.parametrize("device", [Card, LittleFs])
def test_a_scene_programs_little_more_than_its_size_and_a_pass_little(rng, device):
    storage, files = device(rng, 1 << 23), [tiled(rng.random((2, 2)), n) for n in range(150)]
    queue = NativeQueue(settings(max_scenes=160, max_ranges=2048), storage)
    large = tiled(rng.random((8, 8)), payload=3300)
    assert 3e6 < len(large) < 3.2e6 and all(map(queue.add, files))
    before = storage.programmed
    assert queue.add(large)
    costs, ground = [(storage.programmed - before) / len(large)], Ground([*files, large])
    for _ in range(4):
        before, sent = storage.programmed, sent_by(queue, 720_000, 72_000, 1024)
        costs.append(storage.programmed - before)
        for packet in ground.hear(*(each for each in sent if rng.random() > 0.1)).report():
            queue.command(packet)
    print(costs)
    assert costs[0] <= 1.2 and max(costs[1:]) <= 64_000


@campaign
def test_a_default_pass_from_a_thousand_scenes_takes_the_arm_under_a_second(rng):
    planned, card = settings(max_scenes=1000, max_ranges=2048), Card(rng)
    native = NativeQueue(planned, card)
    assert all(native.add(tiled(rng.random((2, 2)), n, payload=2000)) for n in range(1000))
    queue = EmulatedQueue(planned, card)
    print("open", queue.board.cycles, "RAM", queue.ram_bytes)
    for loss in (0, 0.1):
        cycles, moved, sent = queue.board.cycles, queue.doorbell.moved_bytes, []
        assert queue.fill_pass(pass_settings(Link(loss=loss), 720_000), sent.append)
        cycles, moved = queue.board.cycles - cycles, queue.doorbell.moved_bytes - moved
        print("loss", loss, "cycles", cycles, "moved", moved, "code", queue.fixed_ram_bytes)
        assert sum(map(len, sent)) > 680_000 and cycles < CLOCK_HZ


@pytest.mark.parametrize("port", ["posix", "littlefs", "folder"])
def test_each_port_keeps_the_contract(tmp_path, rng, port):
    files = {"posix": Posix, "littlefs": lambda _: LittleFs(rng), "folder": Folder}[port](tmp_path)
    model = dict.fromkeys([0, 1, 255, 256, 0x1000FF], b"")
    for _ in range(300):
        file, other = map(int, rng.choice(list(model), 2, replace=False))
        offset, size = map(int, rng.integers(rng.choice([10, 9000]), size=2))
        assert files.read(file, offset, size) == model[file][offset : offset + size]
        if rng.random() < 0.2:
            files.remove(file)
            model[file] = b""
        for _ in range(rng.integers(3)):
            files.append(file, data := rng.bytes(size + 1))
            model[file] += data
            if rng.random() < 0.5:
                assert files.read(other, 0, 99) == model[other][:99]
        files.sync()
        assert files.read(file, offset, 9000) == model[file][offset : offset + 9000]


def test_the_posix_port_reports_what_fails(tmp_path):
    files, folder = Posix(tmp_path), Folder(tmp_path)
    assert not files.library.files_use_posix(bytes(tmp_path / "absent"))
    files = Posix(tmp_path)
    folder.path(3).mkdir(parents=True)
    for call, *arguments in ((files.read, 3, 0, 1), (files.append, 3, b"?"), (files.remove, 3)):
        with pytest.raises(OSError, match="the port failed"):
            call(*arguments)
    files.sync()
    files.append(0x1234, b"named alike")
    files.sync()
    assert folder.read(0x1234, 0, 99) == b"named alike"


def test_the_posix_port_calls_no_file_gone_until_its_folder_is_synced(tmp_path):
    """tcdrain stands in for an fsync that always fails."""
    (folder := Folder(tmp_path)).append(3, b"a scene's mark")
    folder.sync()
    files = Posix(tmp_path, "-Dfsync=tcdrain")
    for _ in range(2):
        with pytest.raises(OSError, match="the port failed"):
            files.remove(3)


@pytest.mark.parametrize("rounds", [400, pytest.param(10_000, marks=campaign)])
def test_no_scene_command_or_stored_byte_leads_the_queue_astray(tmp_path, rng, rounds):
    paths = [tmp_path / str(number) for number in range(12)]
    for path in paths:
        path.write_bytes(random_file(rng))
    command = [compiled([*QUEUE_UNITS, "fuzz.c"], SANITIZERS.split()), str(rounds), *paths]
    done = subprocess.run(command, capture_output=True, text=True, timeout=3000)
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    assert min(map(int, done.stdout.split())) > rounds / 2
