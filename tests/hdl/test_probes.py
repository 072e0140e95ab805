"""The probed build is slow to compile, so these are campaigns."""

import re
from collections import Counter

import pytest

from cloudsieve.fpga import probes
from cloudsieve.harness.faults.fpga_upsets import fpga_upsets
from cloudsieve.harness.faults.outcomes import Outcome
from cloudsieve_golden import registers
from cloudsieve_golden.coding import Coding
from cloudsieve_golden.records import Place

pytestmark = pytest.mark.campaign


@pytest.mark.parametrize(("target", "count"), [("registers", 150), ("memories", 50), ("mask", 150)])
def test_the_next_scene_is_right_and_no_upset_of_the_mask_blanks_ground(target, count):
    upsets = fpga_upsets(count, target=target)
    outcomes = Counter(upset.outcome.value for upset in upsets)
    print(target, dict(outcomes), [upset.site for upset in upsets if not upset.recovered])
    assert all(upset.recovered for upset in upsets)
    assert not any(upset.blanked_wrongly for upset in upsets)
    if target != "memories":
        assert outcomes[Outcome.SILENTLY_WRONG], "the upsets do not seem to land"


@pytest.mark.parametrize("fault", [Place(4, 0, 1, 0), probes.CellAt(0, 0, 3, 1)])
def test_a_waveform_spans_the_clock_at_which_the_fault_leaves(tmp_path, rng, fault):
    coding = Coding(64, 64, 1, 8)
    settings = registers.survey_settings(coding, [0])
    if isinstance(fault, Place):
        settings = registers.encode_settings(coding, False)
    probes.record_waveform(
        settings, rng.integers(0, 256, (1, 64, 64)), None, fault, tmp_path / "f.vcd"
    )
    text = (tmp_path / "f.vcd").read_text()
    times = [int(time) for time in re.findall(r"^#(\d+)$", text, re.MULTILINE) if int(time)]
    assert " marks " in text
    assert (
        64 * 48 < min(times) < max(times) <= min(times) + probes.CLOCKS_BEFORE + probes.CLOCKS_AFTER
    )
