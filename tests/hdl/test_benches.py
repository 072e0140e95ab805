import re
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cloudsieve.cli import app
from cloudsieve.errors import BadInput, Mismatch, ToolError
from cloudsieve.fpga import designs
from cloudsieve.harness.check import read_junit
from cloudsieve.harness.rtl import runner
from cloudsieve_golden.stages import STAGES
from cloudsieve_hdl.core import COMPONENTS
from cloudsieve_hdl.layouts import SETTINGS
from tests.hdl.waveforms import changes_in, value_at

MANUAL = (Path(__file__).parents[2] / "docs" / "rtl.md").read_text()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.campaign] * (name == "core"))
        for name in runner.BENCHES
        if name != "payload"
    ],
)
def test_component_equals_its_golden_model(name):
    runner.run_bench(name)


def test_every_component_has_a_golden_stage():
    assert [stage.name for stage in STAGES] == list(COMPONENTS)


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    """A user's folder. Its memory file is read at run time, so one build serves every test."""
    folder = tmp_path_factory.mktemp("design") / "my rtl"
    folder.mkdir()
    (folder / "settings.vh").write_text(
        f"`define SETTINGS_BITS {SETTINGS.size}\n"
        f"`define LEVEL_SHIFT {SETTINGS['level_shift'].offset}\n"
        f"`define COLOUR_TRANSFORM {SETTINGS['colour_transform'].offset}\n"
    )
    return Path(shutil.copy(Path(__file__).with_name("my_colour.v"), folder))


@pytest.fixture
def cocotb_command(design, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (design.parent / "rounding.hex").write_text("0")

    def run(*more, name="colour"):
        words = ["cocotb", name, "--verilog", str(design), "--top", "my_colour", *more]
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    return run


@pytest.mark.campaign
def test_a_failure_names_its_beat_and_leaves_junit_and_a_waveform(cocotb_command, design):
    (design.parent / "rounding.hex").write_text("1")
    with pytest.raises(Mismatch) as raised:
        cocotb_command()
    beat = r"colour\.o, beat \d+ \(row \d+, column \d+\): "
    values = r"values\[0\] should be (-?\d+), but is (-?\d+) \(at time (\d+)\)"
    found = re.search(beat + values, str(raised.value))
    right, given, time = map(int, found.groups())
    assert given == right + 1
    assert found[0] in str(read_junit(Path("cocotb-results/junit.xml")).failures)
    changes = changes_in(Path("cocotb-results/waveform.vcd"))
    [payload] = [each for name, each in changes.items() if name.endswith("my_colour.o__payload")]
    assert value_at(payload, time) % (1 << 17) == given % (1 << 17)

    (design.parent / "rounding.hex").write_text("0")
    assert "passed: 4 cases" in cocotb_command()
    assert [path.name for path in Path("cocotb-results").iterdir()] == ["junit.xml"]


def test_the_manuals_own_tests_pass_with_a_memory_file_in_the_current_folder(
    cocotb_command, design
):
    Path("test_grey.py").write_text(
        re.search(r"```python\n([^`]*@bench.*?)```", MANUAL, re.DOTALL)[1]
    )
    (design.parent / "rounding.hex").unlink()
    with pytest.raises(BadInput, match=r"\$readmem cannot find rounding.hex from .*my rtl or"):
        cocotb_command("--tests", "test_grey.py")
    Path("rounding.hex").write_text("0")
    assert "passed: 8 cases" in cocotb_command("--tests", "test_grey.py")


@pytest.mark.campaign
def test_other_ports_and_a_file_without_tests_never_pass(cocotb_command):
    with pytest.raises(BadInput, match="port i__payload has 71 bits, not 70"):
        cocotb_command(name="divider")
    Path("empty.py").touch()
    with pytest.raises(ToolError, match="should have run"):
        cocotb_command("--tests", "empty.py")


def test_files_that_are_not_there_are_named(tmp_path):
    (tmp_path / "mine.v").write_text('`include "absent.vh"\n')
    with pytest.raises(BadInput, match=r"mine.v:1.*absent.vh"):
        runner.run_bench("colour", verilog=[tmp_path / "mine.v"])
    with pytest.raises(BadInput, match=r"no file .*absent.py"):
        runner.run_bench("colour", tests=tmp_path / "absent.py")


def test_a_filter_that_matches_nothing_fails():
    verilog = f"module {designs.CORE_MODULE}(input clk); endmodule"
    module = "cloudsieve.harness.rtl.core"
    with pytest.raises(ToolError, match="should have run"):
        runner.simulate(verilog, designs.CORE_MODULE, module, "none", 1, {})
