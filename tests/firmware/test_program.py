"""The flight program on the emulated ARM926, given only a mission's blob and frames."""

import errno
import io
import math
import re
from contextlib import closing
from ctypes import sizeof
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from unicorn import UC_HOOK_CODE
from unicorn.arm_const import UC_ARM_REG_LR, UC_ARM_REG_R0, UC_ARM_REG_R1, UC_ARM_REG_R4

from cloudsieve.arm.emulator.board import Core
from cloudsieve.arm.emulator.hooks import Stop
from cloudsieve.arm.emulator.memory import within
from cloudsieve.errors import BadInput, LinkError
from cloudsieve.flight import mission_blob
from cloudsieve.flight.export import export_firmware
from cloudsieve.flight.mission_blob import MemoryNeeds, camera_blob, memory_needs
from cloudsieve.flight.spacecraft import Reset, Spacecraft
from cloudsieve.ground.downlink import pass_settings, queue_settings
from cloudsieve.ground.rhb import Rhb
from cloudsieve.mission import Link, Mission
from cloudsieve.pipeline.flight import flown_scene
from cloudsieve.scenes import capture_of, generate_scene
from cloudsieve.scenes.metadata import describe
from cloudsieve_firmware.build import source_files
from cloudsieve_firmware.missions import MissionHead
from cloudsieve_firmware.orders import Area, Outcome
from cloudsieve_golden.downlink.layout import CRC_BYTES, PLAIN_HEAD_BYTES
from cloudsieve_golden.downlink.queue import Queue
from cloudsieve_golden.formats import header
from tests.firmware.cameras import KNOWN, file_for, frame_in, job_for, recorded
from tests.firmware.test_flight import on_call, on_order, spacecraft_for, two_segments

SAMPLES = Path(__file__).with_name("samples")


def small_blob(mission):
    """With a queue of few scenes, which opens at once."""
    return resealed(camera_blob(mission), lambda head: setattr(head.queue, "max_scenes", 8))


def spacecraft(mission, rows=0):
    blob = small_blob(mission)
    return closing(Spacecraft(blob, memory_needs(blob, rows)))


def captured(craft, frame):
    craft.capture(frame)
    return b"".join(craft.file())


@pytest.fixture(scope="module")
def bayer(tmp_path_factory):
    mission, path = recorded(tmp_path_factory.mktemp("bayer"), "bayer", max_error=2)
    with spacecraft(mission := mission.with_regions("40,60,99,99")) as craft:
        yield craft, mission, path


def test_one_blob_serves_strips_of_any_length(tmp_path):
    mission, long = recorded(tmp_path, "pushbroom", 150, segment_rows=64)
    mission = mission.with_regions("3,100,20,9")
    with spacecraft(mission, 150) as craft:
        assert captured(craft, frame_in(long, **KNOWN)) == file_for(mission, long, **KNOWN)
        # The mission's region lies past this strip's end, and nothing is known of it.
        bare, short = recorded(tmp_path, "pushbroom", 25, segment_rows=64)
        assert captured(craft, frame_in(short)) == file_for(bare, short)


def test_regions_count_a_mosaics_own_pixels(bayer):
    craft, mission, path = bayer
    regions = [(1, 3, 6, 2), (47, 0, 5, 1)]
    file = captured(craft, frame_in(path, regions, **KNOWN))
    assert file == file_for(mission, path, regions, **KNOWN)
    assert len(Rhb(io.BytesIO(file), "the file").regions) == 3


def test_any_sun_and_exposure_give_the_golden_header(bayer, rng):
    _, mission, path = bayer
    camera = mission.camera.model_copy(update={"offset": (-0.013,)})
    mission, orders = mission.model_copy(update={"camera": camera}), []

    def keep_and_spoil(order):
        notes = within(craft.memory.seen, Area(order.notes, order.scene.notes_bytes))
        orders.append((bytes(order.scene), bytes(notes)))
        order.rows = 0

    with spacecraft(mission) as craft:
        on_order(craft, keep_and_spoil)
        for _ in range(25):
            halves = rng.integers(-90 * 128, 90 * 128) / 128  # Every other one is a tie.
            drawn = rng.uniform(0, 4e9) // 1, rng.uniform(55, 90), halves, rng.uniform(1.6, 3)
            known = {key: x for key, x in zip(KNOWN, drawn, strict=True) if rng.random() < 0.8}
            craft.attempt(frame_in(path, **known))
            capture = job_for(mission, path, **known).capture
            fields = header.scene_fields(replace(capture, coding=replace(capture.coding, height=1)))
            assert orders.pop() == (bytes(fields), header.notes(capture)), known


def test_the_ground_puts_a_frame_on_the_map_by_its_corners(bayer):
    craft, mission, path = bayer
    corners = ((10.5, 45.25), (10.75, 45.25), (10.75, 45.0), (10.5, 45.0))
    file = captured(craft, frame_in(path, corners=corners))
    found = describe(Rhb(io.BytesIO(file), "the file").capture)
    assert (
        found.georeference == describe(job_for(mission, path, corners=corners).capture).georeference
    )
    assert found.georeference and found.bayer == "rggb"


BAD_FRAMES = [
    *({key: 90.01 * sign} for key in ("sun_elevation", "latitude") for sign in (1, -1)),
    *({"exposure_ms": value} for value in (0, -1, math.inf)),
    {"time": math.inf},
    {"name": "n" * 256},
    {"corners": [(0, 0)] * 2000},
    *({"regions": [box]} for box in ((48, 0, 1, 1), (0, 64, 1, 1), (0, 0, 0, 1))),
    {"regions": [(0, 0, 1, 1)] * 8193},
    *({"size": 60 * rows} for rows in (0, 62, 63, 66)),
]


def test_a_bad_frame_is_refused_and_harms_nothing(bayer):
    craft, mission, path = bayer
    for change in BAD_FRAMES:
        assert craft.attempt(replace(frame_in(path), **change)).outcome == Outcome.BAD_FRAME, change
    assert captured(craft, frame_in(path)) == file_for(mission, path)


def test_a_frame_may_not_lie_in_the_programs_memory(bayer):
    _, mission, path = bayer
    with spacecraft(mission) as craft:
        for address in (craft.mailbox.shared.address - 100, craft.mailbox.shared.address + 100):
            craft.frame_store.address = address
            assert craft.attempt(frame_in(path)).outcome == Outcome.BAD_FRAME


def resealed(blob, change):
    head = MissionHead.from_buffer_copy(blob)
    change(head)
    return mission_blob.sealed(head, blob[sizeof(head) :])


def test_a_spoiled_blob_is_refused(bayer, rng):
    _, mission, path = bayer
    blob = small_blob(mission)
    flips = [*range(16), *rng.integers(len(blob), size=10)]
    spoiled = [blob[:at] + bytes([blob[at] ^ 4]) + blob[at + 1 :] for at in flips]
    changes = [
        lambda head: setattr(head.model, "bytes", len(blob)),
        lambda head: setattr(head.model, "address", 16),
        lambda head: setattr(head.names, "address", 4),
        lambda head: setattr(head.order.scene, "corrected", True),
        lambda head: setattr(head.order.scene, "bands", 17),
        lambda head: setattr(head.queue, "max_scenes", 0),
        lambda head: setattr(head, "preview_share", math.nan),
    ]
    with spacecraft(mission) as craft:
        place = within(craft.memory.seen, craft.mailbox.mission)
        for each in [*spoiled, *(resealed(blob, change) for change in changes), blob]:
            place[:] = np.frombuffer(each, np.uint8)
            assert craft.reopen() == (Outcome.DONE if each is blob else Outcome.BAD_MISSION)
        astray = resealed(blob, lambda head: setattr(head.order.frame.band[3], "address", 64))
        place[:] = np.frombuffer(astray, np.uint8)
        assert craft.attempt(frame_in(path)).outcome == Outcome.BAD_ORDER


def test_too_little_memory_is_said_and_never_overrun():
    job, expected = two_segments()
    outcomes = []
    with spacecraft_for(job) as craft:
        within(craft.memory.seen, shared := craft.mailbox.shared)[:] = 0
        for shared.bytes in count(1 << 15, 1 << 15):
            outcomes.append(craft.reopen() or craft.attempt(flown_scene(job).frame).outcome)
            assert not within(craft.memory.seen, Area(shared.address + shared.bytes, 1 << 20)).any()
            if outcomes[-1] == Outcome.DONE:
                break
    assert set(outcomes[:-1]) - {Outcome.STORE_FULL} == {Outcome.NO_MEMORY}
    assert b"".join(craft.file()) == expected
    with pytest.raises(BadInput, match="too small"):
        Spacecraft(flown_scene(job).blob(Mission()), MemoryNeeds(1 << 20, 1 << 16))


def test_a_frame_comes_out_as_the_golden_packets_unless_its_file_is_not_whole():
    (job, expected), packets, golden = two_segments(), [], []
    settings, cuts = pass_settings(Link(), 100_000), [1, 0]

    def cut_the_table_short_once(order):
        order.extents.bytes = 8 * 9 if cuts.pop(0) else order.extents.bytes

    with spacecraft_for(job) as craft:
        on_order(craft, cut_the_table_short_once)
        assert craft.attempt(flown_scene(job).frame).parts_done == 1
        craft.capture(flown_scene(job).frame)
        craft.fill_pass(settings, packets.append)
        stack = craft.arm.engine.mem_read(craft.arm.symbols["ram_start"], 256)
    (queue := Queue(queue_settings(Link()))).add(expected)
    queue.fill_pass(settings, golden.append, packets[0][PLAIN_HEAD_BYTES:-CRC_BYTES])
    assert packets == golden
    assert stack == bytes.fromhex("dec0adde") * 64, "the stack came near its end"


def test_a_file_that_cannot_be_stored_is_not_acknowledged(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "full")

    job = two_segments()[0]
    with spacecraft_for(job) as craft:
        monkeypatch.setattr(craft.doorbell.files, "append", refuse)
        with pytest.raises(LinkError, match="could not be stored"):
            craft.capture(flown_scene(job).frame)


def test_a_blob_of_version_1_flies():
    with closing(Spacecraft((SAMPLES / "mission-1.blob").read_bytes())) as craft:
        file = captured(craft, frame_in(SAMPLES / "mission-1.raw", **KNOWN))
    rhb = Rhb(io.BytesIO(file), "the file")
    assert rhb.capture.scene_shape == (32, 24) and rhb.headers[0].verdict.screened


def test_an_exported_scene_flies_from_its_example(tmp_path, flatsat):
    scene = generate_scene(24, 40)[0]
    export_firmware(tmp_path / "export", scene=scene)
    example = tmp_path / "export" / "example"
    known = {"time": scene.time.timestamp(), "sun_elevation": scene.sun_elevation}
    with closing(Spacecraft((example / "mission.blob").read_bytes())) as craft:
        frame = frame_in(example / "frame.raw", latitude=capture_of(scene).latitude, **known)
        assert captured(craft, replace(frame, name=scene.name)) == flatsat.check_flight(scene)


def test_leaving_out_any_cache_call_spoils_a_file(tmp_path):
    """A call is known by where it returns to, and is left out by giving it a size of 0."""
    keys = {"blank": True, "cloud_threshold": 1e-5, "blank_threshold": 1e-5}
    mission, long = recorded(tmp_path, "pushbroom", 70, 24, **keys)
    short = recorded(tmp_path, "pushbroom", 30, 24, seed=1, **keys)[1]
    files = {path: file_for(mission, path, **KNOWN) for path in (long, short)}
    calls = set()

    def flies_without(left_out):
        def intercept(engine):
            calls.add(caller := engine.reg_read(UC_ARM_REG_LR))
            if caller == left_out:
                engine.reg_write(UC_ARM_REG_R1, 0)

        with spacecraft(mission, 70) as craft:
            for name in ("port_clean", "port_invalidate"):
                on_call(craft, name, intercept)
            return all(
                not craft.attempt(frame_in(path, **KNOWN)).retries
                and b"".join(craft.file()) == file
                for path, file in files.items()
            )

    assert flies_without(None)
    sources = (text for name, text in source_files().items() if not name.startswith("ports/"))
    assert len(calls) >= len(re.findall(rb"  port_(?:clean|invalidate)\(", b"".join(sources))) > 5
    assert not [hex(call) for call in sorted(calls) if flies_without(call)]


@pytest.mark.parametrize(
    ("instruction", "alignment"),
    [(0xE5D01000, 1), (0xE1D010B0, 2), (0xE5801000, 4), (0xE8900006, 4), (0xE1C020D0, 8)],
    ids=["ldrb", "ldrh", "str", "ldm", "ldrd"],
)
def test_the_emulator_traps_an_unaligned_access(instruction, alignment):
    core, code = Core(), np.array([instruction, 0xE12FFF1E], "<u4").tobytes()
    core.engine.mem_map(0, 0x2000)
    core.engine.mem_write(0, code)
    core.time_code(0, code)
    core.watch_memory()
    for offset in range(8):
        core.state["stop"] = Stop.NONE
        core.call(0, 0x1000 + offset)
        assert (core.state["stop"] == Stop.UNALIGNED) == bool(offset % alignment)


def test_an_unaligned_access_resets_the_spacecraft(bayer):
    _, mission, path = bayer
    with spacecraft(mission) as craft:
        on_call(craft, "file_list", lambda engine: engine.reg_write(UC_ARM_REG_R0, 0x200001))
        with pytest.raises(Reset, match="unaligned"):
            craft.capture(frame_in(path))


def test_repaired_code_reaches_the_instruction_stream(bayer):
    """The emulator has no instruction cache, so this holds the order of the operations on it."""
    _, mission, path = bayer
    operations = {0xEE074F3A: "clean", 0xEE074F9A: "drain", 0xEE074F15: "invalidate"}
    done = []

    def note(engine, address, size, data):
        if name := operations.get(craft.arm.read_word(address)):
            done.append((name, engine.reg_read(UC_ARM_REG_R4) // 32, craft.arm.read_word(victim)))

    with spacecraft(mission) as craft:
        at = craft.arm.symbols
        right = craft.arm.read_word(victim := at["mask_classify"] & ~3)
        craft.arm.engine.hook_add(
            UC_HOOK_CODE, note, begin=at["restore_code"], end=at["stack_unused_bytes"]
        )
        craft.arm.flip(victim, 3)
        assert captured(craft, frame_in(path)) == file_for(mission, path)
    assert done == [("clean", victim // 32, right), ("drain", 0, right), ("invalidate", 0, right)]
