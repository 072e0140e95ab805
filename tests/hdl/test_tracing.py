"""A fault in the core is traced to its component. The build is slow, so most are campaigns."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cloudsieve
from cloudsieve.errors import LinkError, Mismatch
from cloudsieve.fpga import device, open_fpga
from cloudsieve.fpga.simulator import SimulatedCore
from cloudsieve.harness import evidence
from cloudsieve.harness.cases import CASES
from cloudsieve.harness.evidence import Fault
from cloudsieve.harness.flatsat import Flatsat
from cloudsieve.harness.judge import Judge
from cloudsieve.harness.runs import Run
from cloudsieve.harness.tracing import design
from cloudsieve.harness.tracing.blame import faults_by_port
from cloudsieve.harness.tracing.diagnosis import diagnose
from cloudsieve.harness.tracing.recording import Traffic, record
from cloudsieve.harness.tracing.waveform import CLOCKS_EACH_SIDE
from cloudsieve_golden import cases
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats.records import Place
from cloudsieve_golden.screening import cells
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.core import COMPONENTS
from tests.hdl.planting import FAULTS, SELECTOR_ADDRESS, planted_sources, planted_verilog
from tests.hdl.waveforms import changes_in, value_at

campaign = pytest.mark.campaign


@pytest.fixture(scope="session")
def verilog(tmp_path_factory):
    return planted_verilog(tmp_path_factory.mktemp("planted"))


@pytest.fixture
def planting(verilog, monkeypatch):
    """Makes every simulated core the planted one. ``planting("colour", "rounding")`` spoils it."""
    chosen, construct = [0], SimulatedCore.__init__

    def constructed(core, *arguments, **named):
        construct(core, *arguments, **named)
        core.write(SELECTOR_ADDRESS, chosen[0])
        core.patience = 30_000

    def plant(*name):
        chosen[0] = 1 + [fault[:2] for fault in FAULTS].index(name)

    monkeypatch.setattr(SimulatedCore, "__init__", constructed)
    monkeypatch.setattr(design, "recorded_verilog", lambda _: verilog)
    monkeypatch.setattr(device, "simulated_verilog", lambda *_: verilog)
    return plant


def test_every_fault_still_has_its_place_and_every_component_has_one():
    for file, text in planted_sources().items():
        compile(text, file, "exec")
    around_them = {"registers", "sequencer", "datapath", "core"}
    assert {fault.component for fault in FAULTS} == {*COMPONENTS, *around_them}


@given(st.lists(st.integers(0, 3), max_size=30), st.integers(0, 30))
def test_a_ports_beats_do_not_depend_on_how_its_samples_are_cut(handshakes, cut):
    samples = np.array([[at << 2 | pins] for at, pins in enumerate(handshakes)], np.uint8)
    traffic, beats, offered = Traffic(), [], None
    traffic.add(samples[:cut], 0)
    traffic.add(samples[cut:], cut)
    for clock, pins in enumerate(handshakes):
        offered = clock if offered is None and pins & 1 else offered
        if pins == 3 or (pins == 1 and clock == len(handshakes) - 1):
            beats.append((offered, clock))
            offered = None
    assert list(zip(traffic.clocks, traffic.payloads, strict=True)) == beats


@campaign
@pytest.mark.parametrize("name", CASES)
def test_a_right_core_has_no_wrong_port(planting, name):
    for run in Judge(CASES[name]("53")).runs_with(Fault("fpga", ""), Build()):
        recording = record(run)
        assert recording.is_right and not faults_by_port(run, recording)


@campaign
def test_nor_under_any_options(planting, rng):
    for _ in range(12):
        coding = cases.with_random_options(rng, cases.random_coding(rng, widest=150, tallest=70))
        blank, cloud = rng.random((2, *cells.mask_shape(coding))) < 0.3
        run = Run(coding, cases.random_pixels(rng, coding), None, blank, cloud)
        assert not faults_by_port(run, record(run)), coding


@campaign
@pytest.mark.parametrize("fault", [f for f in FAULTS if f.case], ids=lambda f: " ".join(f[:2]))
def test_a_planted_fault_is_named_by_its_component(planting, fault, tmp_path):
    planting(*fault[:2])
    with open_fpga() as fpga, pytest.raises((Mismatch, LinkError)) as raised:
        Flatsat(None, lambda: fpga, tmp_path).check_fpga(CASES[fault.case]("53"))
    print(raised.value)
    assert re.search(r"`([a-z_]+)\d?`", str(raised.value))[1] == fault.component
    assert (tmp_path / "waveform.vcd").exists()


@campaign
def test_run_names_the_colour_transform_and_centres_the_waveform_there(planting, tmp_path):
    planting("colour", "rounding")
    scene, _ = cloudsieve.generate_scene(40, 64, cloud=0)
    with pytest.raises(Mismatch) as raised:
        cloudsieve.run(scene, tmp_path, mission=cloudsieve.Mission().override(max_cloud=1))
    message = str(raised.value)
    print(message)
    beat = r"colour\.o, beat \d+ \(row 0, column \d+\): "
    found = re.search(beat + r"values\[0\] should be (-?\d+), but is (-?\d+)", message)
    assert int(found[2]) == int(found[1]) + 1
    assert "`colour` is the first" in (tmp_path / "summary.json").read_text()

    clock = int(re.search(r"on clock (\d+)", message)[1])
    changes = changes_in(tmp_path / "fault" / "waveform.vcd")
    assert [time for time, value in changes["core.fault"].items() if value == "1"] == [clock]
    assert max(map(max, changes.values())) == clock + CLOCKS_EACH_SIDE
    assert value_at(changes["core.colour.o__values_0"], clock) == int(found[2]) % (1 << 17)
    assert value_at(changes["core.colour.pipeline.chosen_valid"], clock) == 1
    assert len(changes["core.colour.pipeline.summed_chroma_sum"]) > 50
    assert not [name for name in changes if re.search(r"\$|\b(_\d+_|net\d+)\b", name)]
    assert "`colour` is the first" in cloudsieve.replay(tmp_path / "fault").cause


@campaign
def test_a_fault_far_into_a_scene_is_traced_on_a_part_and_keeps_its_place(planting, tmp_path, rng):
    planting("colour", "one value")
    coding = Coding(3000, 5000, 1, 16, strip_width=64)
    pixels = rng.integers(0, 4096, (1, 5000, 3000), np.uint16)
    pixels[0, 4200, 2901] = 12345
    fault = Fault("fpga", "", packet=Place(4, 2901 // 64, 4200 // 32, 0))
    finding = diagnose([Run(coding, pixels)], fault, tmp_path / "waveform.vcd")
    assert finding.component == "colour" and "(row 4200, column 2901)" in finding.text
    changes = changes_in(tmp_path / "waveform.vcd")["core.colour.o__values_0"]
    assert min(changes) + max(changes) == 2 * finding.clock


@campaign
@pytest.mark.parametrize(
    ("place", "port"), [({"cell": (0, 0, 9, 1)}, "tap"), ({"packet": Place(2, 0, 1, 0)}, "writer")]
)
def test_a_boards_fault_gets_a_waveform_of_the_right_core(planting, tmp_path, place, port):
    evidence.save(tmp_path, CASES["every_layer"]("53"), Fault("fpga", "wrong", **place), None, {})
    again = cloudsieve.replay(tmp_path)
    changes = changes_in(again.waveform)
    assert (again.now, again.cause) == (None, None)
    assert min(changes["core.fault"]) > 64 * 32 and "1" in changes[f"core.{port}.o__valid"].values()
