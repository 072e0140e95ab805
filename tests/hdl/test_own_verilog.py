"""A user's Verilog in the loop. Whatever builds another core is a campaign."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import cloudsieve
from cloudsieve import Mission, generate_scene, run
from cloudsieve.errors import BadInput, LinkError, Mismatch
from cloudsieve.fpga import designs
from cloudsieve.fpga.own_verilog import build_of, module_of, ports_of, read_own
from cloudsieve.fpga.payload_device import PayloadFpga
from cloudsieve.harness.cases import CASES
from cloudsieve.harness.evidence import Fault
from cloudsieve.harness.flatsat import Flatsat
from cloudsieve.harness.judge import Judge
from cloudsieve.harness.rtl.runner import export_component
from cloudsieve.harness.tracing.diagnosis import diagnose
from cloudsieve_hdl.build import Build
from tests.hdl.waveforms import changes_in

campaign = pytest.mark.campaign
ROOT = Path(__file__).parents[2]
ONE_LANE = Mission(payload={"lanes": 1, "depth": 12})


def stub(folder, name, module="mine", build=Build(), **changed):  # noqa: B008
    ports = {port: each for port, each in (ports_of(name, build) | changed).items() if each}
    (folder / f"{name}.v").write_text(module_of(module, ports))
    return folder / f"{name}.v"


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"o__payload": ("output", 70)}, "`o__payload` should be an output of 71 bits, but is an"),
        ({"i__ready": ("input", 1)}, "`i__ready` should be an output of 1 bit, but is an input"),
        ({"rst": None}, "`rst` should be an input of 1 bit, but is missing"),
        ({"enable": ("input", 1)}, "nothing would drive `enable`"),
    ],
)
def test_a_port_that_does_not_fit_is_named(tmp_path, changed, message):
    option = f"colour={stub(tmp_path, 'colour', **changed)}"
    with pytest.raises(BadInput, match=message):
        run(generate_scene(8, 8)[0], tmp_path / "out", verilog=[option])
    with pytest.raises(BadInput, match=message):
        cloudsieve.check(tmp_path / "checked", verilog=[option])
    assert not list(tmp_path.glob("out/*"))


def test_ports_follow_the_missions_core_and_a_spare_output_is_allowed(tmp_path):
    small = build_of(ONE_LANE)
    option = f"transform={stub(tmp_path, 'transform', build=small, debug=('output', 9))}"
    assert "module cloudsieve_transform(" in designs.own_verilog(build_of(ONE_LANE, option))
    with pytest.raises(BadInput, match="lanes = 4 and depth = 16: `i__payload` should"):
        designs.own_verilog(build_of(Mission(), option))


def test_a_file_says_what_it_replaces_by_its_modules_name_or_its_ports(tmp_path):
    core, payload = stub(tmp_path, "core"), stub(tmp_path, "payload")
    colour = stub(tmp_path, "colour", "cloudsieve_colour")
    for file in (core, payload, colour):
        [own] = read_own(file)
        assert own.name == file.stem and designs.own_verilog(Build(own=(own,)))
    for name, body in (("a", ""), ("b", "wire other;")):
        top = f"module {name}; helper inner(); endmodule\n"
        (tmp_path / f"{name}.v").write_text(f"{top}module helper; {body} endmodule")
    assert len(read_own([f"tap={tmp_path}/a.v", f"coder={tmp_path}/a.v"])) == 2
    for options, message in (
        ([f"tap={tmp_path}/a.v", f"coder={tmp_path}/b.v"], "two different modules called helper"),
        ([f"color={colour}"], "color is no component; choose from intake"),
        (["colour=absent.v"], "no file .*absent.v"),
        ([core, f"colour={colour}"], "whole core, so it cannot replace a component too"),
        ([payload, f"colour={colour}"], "no cloudsieve_core, so your colour would not run"),
        ([colour, f"colour={colour}"], "gives the colour twice"),
        ([f"tap={core}", f"tap={colour}"], "top modules mine, cloudsieve_colour; call yours"),
    ):
        with pytest.raises(BadInput, match=message):
            read_own(options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "no top module"),
        (b"entity colour is\nend;", "no top module"),
        (b"module a(input clk);\n\nassign = ;\nendmodule", r"did not build.*\n.*mine.v:3"),
        (b'module a; initial $readmemh("absent.hex", m); endmodule', "cannot find absent.hex"),
        (b"\xef\xbb\xbf// 5 \xb5s\r\nmodule a(input clk);\r\nendmodule : a\r\n", "`rst` should be"),
    ],
)
def test_files_as_users_save_them(tmp_path, text, message):
    (tmp_path / "mine.v").write_bytes(text)
    with pytest.raises(BadInput, match=message):
        designs.own_verilog(build_of(Mission(), f"colour={tmp_path}/mine.v"))


def test_verilog_that_would_not_be_simulated_is_refused(tmp_path):
    scene, file = generate_scene(8, 8)[0], stub(tmp_path, "core")
    for options in ({"engine": "golden"}, {"fpga": "loop://"}):
        with pytest.raises(BadInput, match="--verilog"):
            run(scene, tmp_path / "out", verilog=file, **options)


@pytest.mark.parametrize("engine", ["golden", "hardware", "flight"])
def test_every_engine_refuses_a_scene_deeper_than_the_core(tmp_path, engine):
    with pytest.raises(BadInput, match="16 bits, but the core is built for 12"):
        run(generate_scene(8, 8)[0], tmp_path, mission=ONE_LANE, engine=engine)


@pytest.mark.parametrize("name", CASES)
def test_the_acceptance_cases_pass_through_a_payloads_dma(name):
    Flatsat(None, lambda: PayloadFpga(Build())).check_fpga(CASES[name]("53"))


def spoiled(name, port, folder):
    """A copy of ours, in which a memory file chooses whether a bit of ``port`` is flipped."""
    path = export_component(name, folder)
    text = path.read_text().replace(f"module cloudsieve_{name}(", f"module our_{name}(")
    ports = ports_of(name, Build())
    pins = ", ".join(f".{each}({'right' if each == port else each})" for each in ports)
    body = f"""reg flip [0:0]; initial $readmemh("{name}.hex", flip);
        wire [{ports[port][1] - 1}:0] right; our_{name} inner({pins});
        assign {port} = right ^ flip[0];"""
    path.write_text(text + module_of(f"my_{name}", ports, body))
    (folder / f"{name}.hex").write_text("0")
    return f"{name}={path}"


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """One build holds all three."""
    folder = tmp_path_factory.mktemp("copies")
    return folder, [spoiled(name, "o__payload", folder) for name in ("filler", "colour", "coder")]


@campaign
@pytest.mark.parametrize(
    ("name", "engine"),
    [("filler", "hardware"), ("colour", "hardware"), ("coder", "hardware"), ("colour", "flight")],
)
def test_a_fault_in_a_users_copy_is_named_from_a_whole_scene(copies, tmp_path, name, engine):
    (folder, options), scene = copies, generate_scene(200, 300)[0]
    assert run(scene, tmp_path, verilog=options, engine=engine).bit_exact
    (folder / f"{name}.hex").write_text("1")
    try:
        with pytest.raises((Mismatch, LinkError)) as raised:
            run(scene, tmp_path, verilog=options, engine=engine)
        assert re.search(rf"`{name}\d?` is the first component whose output", str(raised.value))
        assert f"--verilog {options[0]}" in str(raised.value)
        assert "1" in changes_in(tmp_path / "fault" / "waveform.vcd")["core.fault"].values()
        assert name in cloudsieve.replay(tmp_path / "fault", verilog=options).cause
    finally:
        (folder / f"{name}.hex").write_text("0")
    assert not cloudsieve.replay(tmp_path / "fault", verilog=options, waveform=False).now


@campaign
def test_a_whole_core_is_judged_at_its_ports(tmp_path):
    option = spoiled("core", "m_axis_cells_tdata", tmp_path).removeprefix("core=")
    assert cloudsieve.check(tmp_path / "checked", verilog=option, select="fpga and cloudy").passed
    (tmp_path / "core.hex").write_text("1")
    [failure] = cloudsieve.check(
        tmp_path / "checked", verilog=option, select="fpga and cloudy"
    ).failures.values()
    assert (
        "`core`, which is traced only at its ports, is wrong: core.m_axis_cells, beat 0" in failure
    )
    [waveform] = (tmp_path / "checked").glob("*/waveform.vcd")
    assert "1" in changes_in(waveform)["core.core.m_axis_cells__valid"].values()


@campaign
@pytest.mark.parametrize("engine", ["hardware", "flight"])
def test_a_users_payload_flies_and_is_blamed_for_its_own_fault(tmp_path_factory, tmp_path, engine):
    folder, scene = tmp_path_factory.getbasetemp(), generate_scene(64, 80)[0]
    option = spoiled("payload", "m_axi_wdata", folder)
    assert run(scene, tmp_path, verilog=option, engine=engine).bit_exact
    (folder / "payload.hex").write_text("1")
    with pytest.raises((Mismatch, LinkError), match="`payload` is wrong"):
        run(scene, tmp_path, verilog=option, engine=engine)


@campaign
def test_every_size_of_core_gives_one_file_and_fewer_lanes_take_longer(tmp_path):
    scene = generate_scene(100, 300)[0]
    scene = replace(scene, pixels=scene.pixels[:, :, :] % 4096, depth=12)
    run(scene, tmp_path / "golden", engine="golden")
    clocks, seconds = [], []
    for lanes, depth in ((1, 12), (2, 16), (4, 16)):
        out, mission = tmp_path / str(lanes), Mission(payload={"lanes": lanes, "depth": depth})
        flown = run(scene, out, mission=mission, engine="flight")
        assert (out / "scene.rhb").read_bytes() == (tmp_path / "golden/scene.rhb").read_bytes()
        estimated = run(scene, out, mission=mission, engine="golden").timeline
        seconds.append((estimated.seconds, flown.timeline.seconds))
        clocks.append(flown.fpga_cycles)
    assert all(1.5 < fewer / more < 2.1 for fewer, more in pairwise(clocks))
    print("estimated and simulated seconds:", seconds)
    assert (np.diff(seconds, axis=0) < 0).all()


@campaign
def test_check_fits_its_cases_to_a_small_core(tmp_path):
    assert cloudsieve.check(tmp_path, mission=ONE_LANE).passed


def test_the_worked_example_has_our_ports(tmp_path, capsys):
    runpy.run_path(ROOT / "examples" / "colour.py")
    (tmp_path / "colour.v").write_text(capsys.readouterr().out)
    assert designs.own_verilog(build_of(Mission(), f"colour={tmp_path}/colour.v"))


@campaign
def test_the_worked_example_fails_is_mended_and_takes_twice_the_clocks(tmp_path):
    script = re.search(r"```sh\n(.*?)```", (ROOT / "docs" / "rtl.md").read_text(), re.DOTALL)[1]
    shutil.copy(ROOT / "examples" / "colour.py", tmp_path)
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
    )
    print(done.stdout, done.stderr)
    assert not done.returncode and "failed\n" in done.stdout
    assert "`colour` is the first component whose output is wrong" in done.stderr
    ours, mine = map(int, re.findall(r'"fpga_cycles": (\d+)', done.stdout))
    assert mine == pytest.approx(2 * ours, rel=0.1)
    assert (tmp_path / "mine/scene.rhb").read_bytes() == (tmp_path / "ours/scene.rhb").read_bytes()


def test_a_hollow_core_is_traced_at_its_ports(tmp_path):
    build, fault = build_of(Mission(), stub(tmp_path, "core")), Fault("fpga", "it hung")
    runs = Judge(CASES["night"]("53")).runs_with(fault, build)
    finding = diagnose(runs, fault, tmp_path / "waveform.vcd")
    assert re.match(r"`core`.*core.m_axis_cells, beat 0 .*it never came", finding.text)
    assert "1" in changes_in(tmp_path / "waveform.vcd")["core.core.s_axis_pixels__valid"].values()


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("engine", ["hardware", "flight"])
def test_a_hollow_payload_is_blamed(tmp_path_factory, tmp_path, engine):
    file = stub(tmp_path_factory.getbasetemp(), "payload")
    with pytest.raises((LinkError, Mismatch), match="`payload` is wrong"):
        run(generate_scene(8, 8)[0], tmp_path, verilog=file, engine=engine)
