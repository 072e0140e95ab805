"""Requests that our own host never sends, and the repairs that the link's service makes."""

from collections import Counter
from ctypes import sizeof

import numpy as np
import pytest
from unicorn import UC_HOOK_CODE
from unicorn.arm_const import UC_ARM_REG_R0, UC_ARM_REG_R1, UC_ARM_REG_R3

from cloudsieve.arm import firmware_image
from cloudsieve.arm.client import UPLOAD_BYTES
from cloudsieve.harness.wire import WiredBoard
from cloudsieve.link import Refused
from cloudsieve_firmware import messages
from cloudsieve_firmware.compiler.blob import build_blob
from cloudsieve_firmware.messages import FLASH_WORD_BYTES, ArmRequest, Demand, Probe, Refusal, Want
from cloudsieve_golden.interfaces.protocol import Deframer, Frame
from tests.firmware.scenes import capture_for, screened, small_model, survey_for

CAPTURE = capture_for(64, 48, bands=5, max_cloud=1)
SURVEY = survey_for(CAPTURE, np.random.default_rng(0))
BEGIN, PROBE = bytes(messages.begin_message(CAPTURE)), bytes(Probe(2, 3, 8))


@pytest.fixture
def board():
    return WiredBoard(firmware_image())


@pytest.fixture
def loaded(board):
    board.arm.load(small_model())
    return board


def refusal_of(board, kind, payload=b""):
    try:
        board.arm.link.request(kind, payload)
    except Refused as refused:
        return refused.code
    return Refusal.NONE


def demand_after(board, payload=b""):
    return Demand.from_buffer_copy(board.arm.link.request(ArmRequest.FEED, payload))


def spoil_the_model(board):
    board.flip(board.symbols["pool_start"] + 600, 0)


def test_a_request_of_the_wrong_length_or_kind_is_refused(loaded):
    sizes = {
        ArmRequest.COMMIT: 4,
        ArmRequest.BEGIN: len(BEGIN),
        ArmRequest.SETTINGS: 1,
        ArmRequest.PROBE: 8,
    }
    for kind, size in sizes.items():
        for wrong in (size - 1, size + 1):
            assert refusal_of(loaded, kind, bytes(wrong)) == Refusal.BAD_LENGTH
    assert refusal_of(loaded, ArmRequest.UPLOAD, bytes(3)) == Refusal.BAD_LENGTH
    assert refusal_of(loaded, ArmRequest.UPLOAD, bytes(4)) == Refusal.NONE
    assert refusal_of(loaded, max(ArmRequest) + 1) == Refusal.UNKNOWN_REQUEST
    assert refusal_of(loaded, ArmRequest.BEGIN, bytes(len(BEGIN))) == Refusal.BAD_SCENE


def test_an_upload_stays_within_its_slot(board):
    room = (board.symbols["slots_end"] - board.symbols["slots_start"]) // 2 - FLASH_WORD_BYTES
    for offset, size in ((room - 8, 8), (room, 0), (room - 8, 9), (room + 1, 0), (2**32 - 4, 8)):
        expected = Refusal.NONE if offset + size <= room else Refusal.NO_MEMORY
        upload = offset.to_bytes(4, "little") + bytes(size)
        assert refusal_of(board, ArmRequest.UPLOAD, upload) == expected


def test_no_flash_word_is_written_twice(board):
    written, first = Counter(), board.symbols["slots_start"]
    slot_bytes = (board.symbols["slots_end"] - first) // 2

    def erase(engine, *_):
        slot = engine.reg_read(UC_ARM_REG_R0)
        for word in [word for word in written if word * FLASH_WORD_BYTES // slot_bytes == slot]:
            del written[word]

    def write(engine, *_):
        slot, offset, size = map(engine.reg_read, (UC_ARM_REG_R0, UC_ARM_REG_R1, UC_ARM_REG_R3))
        words = range(offset, offset + size, FLASH_WORD_BYTES)
        written.update((slot * slot_bytes + at) // FLASH_WORD_BYTES for at in words)
        faults.append(offset % FLASH_WORD_BYTES or max(written.values()) > 1)

    faults = []
    for name, hook in (("port_slot_erase", erase), ("port_slot_write", write)):
        board.engine.hook_add(UC_HOOK_CODE, hook, None, board.symbols[name], board.symbols[name])
    board.engine.ctl_flush_tb()
    for model in (small_model(), small_model("haar"), small_model()):
        blob = build_blob(model)
        for offset in range(0, len(blob), UPLOAD_BYTES):
            part = offset.to_bytes(4, "little") + blob[offset : offset + UPLOAD_BYTES]
            for _ in range(2):
                assert refusal_of(board, ArmRequest.UPLOAD, part) == Refusal.NONE
        for _ in range(2):
            assert refusal_of(board, ArmRequest.COMMIT, blob[:4]) == Refusal.NONE
        board.reset()
        assert bytes(board.arm.status().model_digest) == model.digest
    assert len(faults) > 6
    assert not any(faults)


def test_a_commit_may_be_repeated_but_never_brings_an_old_model_back(loaded):
    old, new = (build_blob(model)[:4] for model in (small_model(), small_model("haar")))
    loaded.arm.load(small_model("haar"))
    assert refusal_of(loaded, ArmRequest.COMMIT, new) == Refusal.NONE
    assert refusal_of(loaded, ArmRequest.COMMIT, old) == Refusal.TORN_MODEL
    loaded.reset()
    assert bytes(loaded.arm.status().model_digest) == small_model("haar").digest


def test_the_status_accounts_for_the_ram(board):
    empty, at = board.arm.status(), board.symbols
    assert (empty.has_model, empty.model_bytes, empty.arena_bytes, empty.repairs) == (0, 0, 0, 0)
    assert empty.pool_bytes == at["pool_end"] - at["pool_start"]
    variables = at["pool_start"] - at["code_start"]
    assert variables < empty.fixed_bytes < at["pool_start"] - at["ram_start"]
    screened(board.arm, CAPTURE, SURVEY, small_model())
    status = board.arm.status()
    assert (status.has_model, status.model_bytes) == (1, len(build_blob(small_model())))
    pool = np.frombuffer(board.engine.mem_read(at["pool_start"], status.pool_bytes), np.uint8)
    written = np.flatnonzero(pool)[-1]
    assert written < status.model_bytes + status.arena_bytes < 2 * written


def test_only_a_scenes_own_work_is_timed(loaded):
    arm = loaded.arm
    screened(arm, CAPTURE, SURVEY, small_model())
    ticks = arm.ticks()
    arm.status()
    assert arm.ticks() == ticks and 0 < sum(ticks.nodes) < ticks.total < loaded.cycles
    arm.begin(CAPTURE)
    assert 0 < arm.ticks().total < ticks.total


def test_each_limit_of_a_probe(board):
    assert refusal_of(board, ArmRequest.PROBE, PROBE) == Refusal.NO_MODEL
    board.arm.load(small_model())
    for side, expected in ((1, 0), (4096, 0), (0, Refusal.BAD_SCENE), (4097, Refusal.BAD_SCENE)):
        for probe in (Probe(side, 5, 8), Probe(5, side, 8)):
            assert refusal_of(board, ArmRequest.PROBE, bytes(probe)) == expected
            assert refusal_of(board, ArmRequest.FEED) == (Refusal.NO_SCENE if expected else 0)


@pytest.mark.parametrize(
    "start", [(ArmRequest.BEGIN, BEGIN), (ArmRequest.PROBE, PROBE)], ids=["scene", "probe"]
)
def test_work_in_hand_ends_with_a_repair_a_commit_or_a_reset(loaded, start):
    def repair():
        spoil_the_model(loaded)
        loaded.arm.status()

    def commit():
        refusal_of(loaded, ArmRequest.COMMIT, bytes(4))

    for interruption in (repair, commit, loaded.reset):
        loaded.arm.link.request(*start)
        assert refusal_of(loaded, ArmRequest.FEED, b"?") == Refusal.BAD_LENGTH
        assert demand_after(loaded).want == Want.CELLS
        interruption()
        assert [refusal_of(loaded, ArmRequest.FEED) for _ in range(2)] == [Refusal.NO_SCENE] * 2


def test_settings_are_given_only_for_the_groups_of_a_kept_scene(loaded):
    arm = loaded.arm
    arm.begin(CAPTURE)
    assert refusal_of(loaded, ArmRequest.SETTINGS, b"\0") == Refusal.NO_SCENE
    arm.screen(SURVEY)
    given = [bool(arm.link.request(ArmRequest.SETTINGS, bytes([group]))) for group in range(3)]
    assert given == [True, True, False]
    assert refusal_of(loaded, ArmRequest.FEED, b"?") == Refusal.BAD_LENGTH
    assert demand_after(loaded).want == Want.DONE


def test_an_upset_of_a_finished_scene_gives_no_settings(loaded):
    screened(loaded.arm, CAPTURE, SURVEY, small_model())
    state = loaded.engine.mem_read(loaded.symbols["state"], 512)
    in_verdict = loaded.symbols["state"] + state.index(small_model().digest)
    for address in (loaded.symbols["setup"] + 4, in_verdict):
        loaded.flip(address, 0)
        assert refusal_of(loaded, ArmRequest.SETTINGS, b"\0") == Refusal.NO_SCENE
        loaded.flip(address, 0)
        assert refusal_of(loaded, ArmRequest.SETTINGS, b"\0") == Refusal.NONE


def replies_to(board, *frames):
    return Deframer().feed(board.exchange(b"".join(frames)))


def test_a_reply_that_an_upset_has_spoiled_is_not_sent_again(loaded):
    request = Frame(ArmRequest.BEGIN, 200, BEGIN).encode()
    [first] = replies_to(loaded, request)
    assert replies_to(loaded, request) == [first] and sizeof(messages.CellFormat) < len(
        first.payload
    )
    for offset in (1, 20):  # In its head, and in its payload.
        loaded.flip(loaded.symbols["reply_buffer"] + offset, 0)
        assert [each.payload for each in replies_to(loaded, request)] == [bytes([Refusal.NO_SCENE])]
        replies_to(loaded, Frame(ArmRequest.PROFILE, 199, b"").encode(), request)


def test_any_sign_of_trouble_on_the_link_repairs_the_model(loaded):
    profile = Frame(ArmRequest.PROFILE, 200, b"").encode()
    troubles = {
        "a bad CRC": profile[:7] + b"????",
        "a repeat": profile,
        "a refusal": Frame(ArmRequest.SETTINGS, 201, b"").encode(),
        "a long noise": bytes(4200),
    }
    right = loaded.read_word(loaded.symbols["pool_start"] + 600)
    for name, trouble in troubles.items():
        loaded.exchange(profile)
        spoil_the_model(loaded)
        loaded.exchange(bytes(500))
        assert loaded.read_word(loaded.symbols["pool_start"] + 600) != right, name
        loaded.exchange(bytes(4) + trouble * (1 + (name == "a long noise")))
        assert loaded.read_word(loaded.symbols["pool_start"] + 600) == right, name
    assert loaded.arm.status().repairs == len(troubles)


def test_an_upset_of_any_copy_of_the_stores_addresses_is_outvoted(loaded):
    places = loaded.symbols["places"]
    right = bytes(loaded.engine.mem_read(places, 48))
    for word in range(12):
        for bit in range(8):
            loaded.flip(places + 4 * word + 1, bit)
        assert loaded.arm.status().repairs == 0
        assert bytes(loaded.engine.mem_read(places, 48)) == right
