"""The plugin, in a project of a user's own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cloudsieve.arm import firmware_image
from cloudsieve.arm.emulator.board import Board
from cloudsieve.link import serve

MANUAL = (Path(__file__).parents[3] / "docs" / "rtl.md").read_text()


def documented(language, holding):
    blocks = re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)
    return next(block for block in blocks if holding in block)


def run_pytest(folder, *arguments):
    """Third-party plugins other than ours and xdist only cost time."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_the_manuals_example_passes_in_unicorn(tmp_path):
    (tmp_path / "test_payload.py").write_text(documented("python", "def test_"))
    assert "2 passed" in run_pytest(tmp_path)


@pytest.mark.skipif(not shutil.which("qemu-system-arm"), reason="needs qemu-system-arm")
def test_the_manuals_example_passes_on_qemus_serial_port(tmp_path):
    (tmp_path / "test_payload.py").write_text(documented("python", "def test_"))
    script = documented("sh", "qemu-system-arm").replace("qemu-system-arm", "exec qemu-system-arm")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        ["sh", "-ec", script], env=os.environ | {"PATH": path}, **options
    ) as qemu:
        try:
            port = next(filter(None, (re.search(r"/dev/pts/\d+", line) for line in qemu.stdout)))[0]
            (tmp_path / "test_where.py").write_text(
                f"def test_where(arm):\n    assert arm.link.name == {port!r}\n"
            )
            assert "3 passed" in run_pytest(tmp_path, f"--arm={port}")
        finally:
            qemu.terminate()


def test_the_fixtures_take_a_users_verilog(tmp_path):
    (tmp_path / "test_payload.py").write_text(documented("python", "def test_"))
    (tmp_path / "mine.v").write_text("module mine(input clk); endmodule")
    printed = run_pytest(tmp_path, "--verilog=colour=mine.v")
    assert "1 failed, 1 passed" in printed and "`rst` should be an input" in printed


def test_workers_take_turns_on_a_port(tmp_path):
    (tmp_path / "test_turns.py").write_text("""
import os, pathlib, time, pytest

@pytest.fixture
def both_workers_are_ready(worker_id):
    import cloudsieve.arm
    pathlib.Path(worker_id).touch()
    deadline = time.monotonic() + 120
    while not (os.path.exists("gw0") and os.path.exists("gw1")):
        assert time.monotonic() < deadline
        time.sleep(0.01)

@pytest.mark.parametrize("turn", range(4))
def test_alone(both_workers_are_ready, arm, turn):
    os.mkdir("in use")
    time.sleep(0.2)
    assert arm.status().pool_bytes
    os.rmdir("in use")
""")
    with serve(Board(firmware_image()).exchange) as port:
        assert "4 passed" in run_pytest(tmp_path, "-n2", f"--arm={port}@921600")


def test_other_projects_pay_nothing_and_keep_their_own_fixtures(tmp_path):
    (tmp_path / "test_robot.py").write_text("""
import sys, pytest

@pytest.fixture
def arm():
    return "left"

def test_robot(arm, pytestconfig):
    assert arm == "left" and pytestconfig.pluginmanager.has_plugin("cloudsieve")
    assert not {"numpy", "serial", "filelock", "cloudsieve.files"} & set(sys.modules)
""")
    assert "1 passed" in run_pytest(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {
        "test_robot.py",
        "__pycache__",
        ".pytest_cache",
    }


@pytest.mark.parametrize("folder", [".", "boards"])
def test_a_project_keeps_its_own_arm_and_fpga_options(tmp_path, folder):
    (tmp_path / folder).mkdir(exist_ok=True)
    (tmp_path / folder / "conftest.py").write_text("""
def pytest_addoption(parser):
    parser.addoption("--arm", action="store_true")
    parser.getgroup("lab").addoption("--fpga", default="ice40")
""")
    (tmp_path / folder / "test_lab.py").write_text("""
def test_lab(pytestconfig):
    print("ours", [pytestconfig.getoption(name) for name in ("--arm", "--fpga", "cloudsieve_fpga")])
""")
    assert "ours [False, 'ice40', None]" in run_pytest(tmp_path, "-s")
    assert "ours [True, 'ecp5', None]" in run_pytest(tmp_path, folder, "-s", "--arm", "--fpga=ecp5")


def test_options_that_would_mislead_are_refused(tmp_path):
    project, port = tmp_path / "project", tmp_path / "dev" / "tty"
    project.mkdir()
    port.parent.mkdir()
    port.touch()
    (project / "alias").symlink_to(port)
    (project / "pytest.ini").write_text("[pytest]\n")
    assert "the same port" in run_pytest(project, f"--arm={port}@9600", "--fpga=alias")
    assert "--arm is empty" in run_pytest(project, "--arm=")
    assert f"write --arm={port}" in run_pytest(project, "--arm", str(port))
