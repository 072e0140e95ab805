"""Flipped bits, torn uploads and hangs, in the emulator."""

from ctypes import sizeof

import numpy as np
import pytest

from cloudsieve.arm import firmware_image
from cloudsieve.arm.client import NoRoom
from cloudsieve.harness.wire import WiredBoard
from cloudsieve.link import Refused
from cloudsieve.models import find_model
from cloudsieve_firmware.compiler.blob import BlobHeader, BlobNode, BlobPlane, build_blob, sealed
from cloudsieve_firmware.messages import ArmRequest, Refusal
from cloudsieve_golden.formats.header import Reason
from cloudsieve_golden.interfaces.protocol import Frame
from cloudsieve_golden.model import load_model
from cloudsieve_golden.screening import decision
from tests.firmware.scenes import capture_for, same_screening, screened, small_model, survey_for

CAPTURE = capture_for(200, 160, max_cloud=0.5)
SURVEY = survey_for(CAPTURE, np.random.default_rng(3))


def board_with_model(ram_kib=128):
    board = WiredBoard(firmware_image(ram_kib))
    board.arm.load(small_model())
    return board, board.arm


@pytest.fixture
def rig():
    return board_with_model()


def is_right(arm):
    return screened(arm, CAPTURE, SURVEY, small_model()).screening.verdict.screened


def send(arm, blob, upto=None):
    for offset in range(0, len(blob[:upto]), 1000):
        arm.link.request(
            ArmRequest.UPLOAD, offset.to_bytes(4, "little") + blob[:upto][offset:][:1000]
        )


def holds_the_small_model(arm):
    return bytes(arm.status().model_digest) == small_model().digest


@pytest.mark.parametrize(
    ("symbol", "offset"), [("pool_start", 600), ("log_table", 9), ("convolve", 0)]
)
def test_an_upset_between_scenes_is_repaired(rig, symbol, offset):
    board, arm = rig
    board.flip(board.symbols[symbol] + offset, 2)
    assert is_right(arm)
    assert arm.status().repairs == 1


def test_a_spoiled_crc_table_does_not_cut_the_link(rig):
    board, arm = rig
    for entry in range(256):
        board.flip(board.symbols["crc_table"] + 4 * entry, 0)
    assert is_right(arm)


def test_an_upset_in_mid_scene_keeps_the_scene_whole(rig):
    board, arm = rig
    arm.begin(capture_for(200, 160, max_cloud=0))
    board.flip(board.symbols["pool_start"] + BlobHeader.sure_threshold.offset, 0)
    result = arm.screen(SURVEY).screening
    assert (result.reason, result.keep, result.blank_cells.any()) == (Reason.UPSET, True, False)
    assert is_right(arm)


def test_no_upset_in_the_scene_s_state_reaches_the_verdict(rig):
    board, arm = rig
    expected = decision.screen(CAPTURE, SURVEY, small_model()).verdict
    start = board.symbols["state"]
    for address in range(start, min(at for at in board.symbols.values() if at > start)):
        arm.begin(CAPTURE)
        board.flip(address, 5)
        verdict = arm.screen(SURVEY).screening.verdict
        assert verdict == expected or (verdict.reason is Reason.UPSET and not verdict.anomaly_score)


def test_a_repair_in_mid_scene_starts_the_scene_again(rig):
    board, arm = rig
    arm.begin(CAPTURE)
    board.flip(board.symbols["pool_start"] + 600, 0)
    board.exchange(Frame(ArmRequest.FEED, 0, b"x").encode().replace(b"x", b"y"))
    same_screening(arm.screen(SURVEY).screening, decision.screen(CAPTURE, SURVEY, small_model()))
    assert (arm.restarts, arm.status().repairs) == (1, 1)


def test_a_hang_ends_at_the_watchdog(rig):
    board, arm = rig
    arm.begin(CAPTURE)
    board.engine.mem_write(board.symbols["convolve"], bytes.fromhex("feffffea"))  # b .
    board.engine.ctl_flush_tb()
    assert arm.screen(SURVEY).screening.verdict.screened
    assert (board.resets, arm.restarts) == (1, 1)


def test_a_spoiled_protected_copy_is_not_used(rig):
    board, arm = rig
    for slot in (0, (board.symbols["slots_end"] - board.symbols["slots_start"]) // 2):
        board.flip(board.symbols["slots_start"] + slot + 600, 1)
    assert is_right(arm)  # The host sees that the model is gone, and uploads it again.


@pytest.mark.parametrize("upto", [1, 500, -4])
@pytest.mark.parametrize("resets", [False, True])
def test_the_old_model_stays_until_the_new_is_whole(rig, upto, resets):
    board, arm = rig
    blob = build_blob(small_model("haar"))
    send(arm, blob, upto)
    if resets:
        board.reset()
    with pytest.raises(Refused) as refusal:
        arm.link.request(ArmRequest.COMMIT, blob[:4])
    assert refusal.value.code == Refusal.TORN_MODEL
    assert holds_the_small_model(arm)


@pytest.mark.parametrize(
    ("field", "value"),
    [("source", 9), ("op", 8), ("channels", 200), ("height", 8), ("data", 255), ("shared", 3)],
)
def test_a_malformed_blob_is_refused(rig, field, value):
    _, arm = rig
    blob = bytearray(build_blob(small_model("haar")))
    first_layer = sizeof(BlobHeader) + 5 * sizeof(BlobPlane) + sizeof(BlobNode)
    blob[first_layer + getattr(BlobNode, field).offset] = value
    send(arm, blob := sealed(bytes(blob)))
    with pytest.raises(Refused) as refusal:
        arm.link.request(ArmRequest.COMMIT, blob[:4])
    assert refusal.value.code == Refusal.BAD_MODEL
    assert holds_the_small_model(arm)


def test_a_model_that_does_not_fit_leaves_the_old_one():
    _, arm = board_with_model(ram_kib=100)
    with pytest.raises(NoRoom, match="does not fit"):
        arm.load(load_model(find_model("mobunet", "53", 4)))
    assert holds_the_small_model(arm)
