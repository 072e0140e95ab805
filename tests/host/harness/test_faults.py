"""Upsets."""

import json
import re
from unittest.mock import Mock

import pytest
from typer.testing import CliRunner
from unicorn import UC_HOOK_CODE

from cloudsieve.arm import Arm, firmware_image
from cloudsieve.cli import app
from cloudsieve.errors import BadInput, LinkError
from cloudsieve.fpga import designs
from cloudsieve.harness.cases import CASES
from cloudsieve.harness.evidence import Case
from cloudsieve.harness.faults import planting
from cloudsieve.harness.faults.arm_upsets import _Rig
from cloudsieve.harness.faults.campaign import CAMPAIGNS, faults, tally
from cloudsieve.harness.faults.fpga_rig import Rig
from cloudsieve.harness.faults.outcomes import Effect, Upset
from cloudsieve.harness.flatsat import Flatsat
from cloudsieve.harness.judge import Judge
from cloudsieve.harness.wire import Wire, WiredBoard
from cloudsieve.link import Link
from cloudsieve.mission import Mission
from cloudsieve.models import mission_model
from cloudsieve.scenes import generate_scene
from cloudsieve_firmware.orders import Outcome, Report
from cloudsieve_golden.formats.header import Reason
from cloudsieve_hdl.build import Build
from tests.host.harness.planting import planted_image

ONCE = Mission(payload={"repeat_passes": False})
TWICE = Mission(payload={"repeat_passes": True})
PASSING = [name for name in CAMPAIGNS if name not in ("fpga-logic", "fpga-tables")]
SUMMED = ["arm-weights", "arm-thresholds", "arm-calibration", "arm-counters"]


@pytest.mark.parametrize("count", [12, pytest.param(250, marks=pytest.mark.campaign)])
@pytest.mark.parametrize("target", SUMMED)
def test_checksums_guard_these_even_without_repeats(target, count):
    [found] = faults([target], count=count, mission=ONCE)
    print(found)
    assert (found.lost_data, found.not_recovered) == (0, 0)
    assert found.detected > count / 4


@pytest.mark.campaign
@pytest.mark.parametrize("mission", [ONCE, TWICE], ids=["once", "twice"])
@pytest.mark.parametrize("target", PASSING)
def test_passing_upsets_keep_the_rule(target, mission):
    [found] = faults([target], count=500, mission=mission)
    print(found)
    assert found.passed and found.detected, "the rule is broken, or the upsets do not land"


@pytest.mark.campaign
@pytest.mark.parametrize(("target", "count"), [("fpga-logic", 300), ("fpga-tables", 30)])
def test_lasting_faults_are_caught_on_board_or_marked(target, count):
    [found] = faults([target], count=count)
    print(found)
    assert found.passed and not found.harmless


@pytest.mark.parametrize(
    ("target", "effect", "count", "once", "twice"),
    [
        ("fpga-registers", Effect.MARKED, 50, True, False),
        ("fpga-registers", Effect.BEFORE_TAP, 1, True, False),
        ("fpga-registers", Effect.MASK_ONLY, 1, True, True),
        ("fpga-registers", Effect.MASK_ONLY, 2, True, False),
        ("fpga-registers", Effect.SILENTLY_WRONG, 1, False, False),
        ("fpga-memories", Effect.MARKED, 1, False, False),
        ("fpga-logic", Effect.MARKED, 50, True, True),
        ("fpga-logic", Effect.HANG, 51, False, False),
        ("fpga-logic", Effect.SILENTLY_WRONG, 1, False, False),
    ],
)
def test_the_rule_of_a_campaign(target, effect, count, once, twice):
    is_lost = effect not in (Effect.MASK_ONLY, Effect.HANG)
    upsets = [Upset("", effect, is_lost, True, 1000)] * count
    upsets += [Upset("", Effect.DETECTED, False, True, 1000)] * (500 - count)
    assert [tally(target, upsets, repeats).passed for repeats in (False, True)] == [once, twice]
    found = tally(target, upsets, False)
    assert found.spoilt_a_year == 2 * count * is_lost
    assert found.silent_a_year == found.spoilt_a_year * (effect is not Effect.MARKED)


@pytest.mark.parametrize("is_given_up", [False, True], ids=["a reset", "given up"])
def test_a_frame_that_the_program_gives_up_is_lost(is_given_up):
    rig, attempt = Mock(), {"side_effect": LinkError("The registers' bus hangs.")}
    if is_given_up:
        attempt = {"return_value": Report(outcome=Outcome.FPGA_STUCK)}
    rig._craft.attempt = Mock(**attempt)
    upset = Upset("", *Rig.fly(rig), recovered=True, scenes_a_year=1)
    found = tally("fpga-registers", [upset], repeats=False)
    assert (found.hang, found.silent_a_year) == (1, 0)
    assert (found.lost_data, found.spoilt_a_year, not found.passed) == (is_given_up,) * 3


def test_every_register_and_memory_of_the_payload_can_be_upset():
    verilog = designs.core_verilog(Build()) + designs.payload_verilog()
    registers = [net for net in planting.nets_of(verilog) if net.is_register]
    clocked = re.findall(r"^ +\S+ +<= ", verilog, re.MULTILINE)
    assert len(registers) == sum(not re.search(r"^ +\w+\[.*\] +<= ", each) for each in clocked)
    faulty = planting.with_faults(verilog, [])
    marks = re.findall(r"^  reg \[\d+:0\] \S+ +\[\d+:0\](.*);", faulty, re.MULTILINE)
    assert len(marks) > 100 and all("public" in mark for mark in marks)


@pytest.mark.parametrize("byte", [1, 9], ids=["the model's band", "only the preview's"])
def test_the_second_screening_finds_what_no_checksum_covers(byte):
    """A wrong mLL in a request, after its frame's CRC was checked."""
    case = Case.of(generate_scene(64, 64)[0], Mission())
    board, survey = WiredBoard(firmware_image()), Judge(case).golden_survey
    board.arm.load(case.model)

    def reason(repeat):
        def spoil(engine, address, size, data):
            if not spoiled:
                spoiled.append(board.flip(board.symbols["request_buffer"] + 8 + byte, 3))

        spoiled, at = [], board.symbols["run_unpack"]
        hook = board.engine.hook_add(UC_HOOK_CODE, spoil, begin=at, end=at)
        board.arm.begin(case.capture, repeat=repeat)
        found = board.arm.screen(survey).screening.reason
        board.engine.hook_del(hook)
        return found

    assert (reason(False), reason(True)) == (Reason.SCREENED, Reason.UPSET)


def test_the_table_accounts_for_every_upset_and_a_seed_repeats_it():
    command = ["faults", "arm-activations", "arm-code", "--count", "8", "--seed", "3"]
    rows = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    head, *lines = CliRunner().invoke(app, command).stdout.splitlines()
    assert "silently wrong" in head
    assert [line.split() for line in lines] == [list(map(str, row.values())) for row in rows]
    for row in rows:
        assert sum(row[effect.name.lower()] for effect in Effect) == 8


def test_a_campaign_fails_on_firmware_without_its_guard(monkeypatch, tmp_path):
    image = planted_image("compare")
    monkeypatch.setattr("cloudsieve.harness.faults.arm_upsets.firmware_image", lambda: image)
    (mission := tmp_path / "once.toml").write_text("[payload]\nrepeat_passes = false\n")
    command = ["faults", "arm-thresholds", "--count", "4", "--mission", str(mission), "--json"]
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 1 and json.loads(done.stdout)[0]["not_recovered"]


def test_a_wrong_mask_that_nothing_reports_counts_as_silent_and_as_lost_ground():
    rig = _Rig(WiredBoard(planted_image("compare")), repeat=False)
    model, size = rig.region("weights")
    # The blob ends with the logit's four terms and its weights. Bit 30 of its term makes all cloud.
    inputs = mission_model(Mission()).network.channels[-2]
    upset = rig.upset(model + size - 4 * (inputs + 4) + 3, 6, cycle=1)
    assert (upset.outcome, upset.lost_ground) == (Effect.SILENTLY_WRONG, True)


def test_choosing_nothing_is_an_error():
    with pytest.raises(BadInput, match="choose arm, fpga, arm-weights"):
        faults(["arm-wieghts"])
    with pytest.raises(BadInput, match="at least one"):
        faults(count=0)


def test_a_board_that_replies_in_pieces(rng):
    class Trickle(Wire):
        def read(self, size=1):
            return super().read(min(size, rng.integers(1, 4))) if rng.random() < 0.8 else b""

    port = Trickle(WiredBoard(firmware_image()).exchange)
    arm = Arm(Link(port, reply_time=10, patience=60))
    assert Flatsat(lambda: arm, None).check_arm(CASES["cloudy"]("53")).blank_cells.any()
    assert arm.counters.retries == 0
