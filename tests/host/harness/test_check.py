"""`check` and `doctor`; and that no empty run, wrong tool or stale build can pass."""

import asyncio
import json
import os
import shutil
import time

import pytest
from typer.testing import CliRunner

import cloudsieve_hdl
from cloudsieve import generate_scene, run
from cloudsieve.arm import firmware_image
from cloudsieve.arm.emulator.board import Board
from cloudsieve.cli import app
from cloudsieve.errors import BadInput, ToolError
from cloudsieve.files import cached
from cloudsieve.fpga import designs, verilator
from cloudsieve.harness import doctor
from cloudsieve.harness.check import check, read_junit
from cloudsieve.harness.evidence import load
from cloudsieve.link import serve
from cloudsieve_firmware import build
from cloudsieve_golden.interfaces.bridge import BAUD, BridgeRequest
from cloudsieve_golden.interfaces.protocol import VERSION, Deframer, Device, Frame, Reply
from cloudsieve_golden.interfaces.registers import REGISTERS, identity
from tests.hdl.simulated_board import simulated_board
from tests.host.harness.planting import planted_image


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_the_whole_suite_passes_whatever_project_surrounds_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k nothing")
    (tmp_path / "conftest.py").write_text("raise SystemExit(0)")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --collect-only")
    done = command("check")
    assert done.exit_code == 0 and "32 of 32 tests passed" in done.stdout
    assert read_junit(tmp_path / "check" / "junit.xml").tests == 32


def test_a_faulty_board_fails_and_leaves_its_evidence(tmp_path):
    with serve(Board(planted_image("max pool")).exchange) as port:
        done = command("check", "--out", tmp_path, "--arm", port, "-k", "arm and every_layer")
    assert done.exit_code == 1 and "0 of 1 tests passed" in done.stdout
    [folder] = tmp_path.glob("test_arm-every_layer-*")
    assert f"cloudsieve replay {folder} --arm {port}" in done.stdout
    assert "layer 14 (max pool" in load(folder)[1].message
    assert "layer 14 (max pool" in (tmp_path / "junit.xml").read_text()


def dead(board):
    return lambda data: b""


def silent_after_hello(board):
    requests, greeting = Deframer(), bytes([VERSION, Device[board.upper()]])
    return lambda data: b"".join(
        Frame(Reply.DONE, 1, greeting).encode()
        for each in requests.feed(data)
        if each.sequence == 1
    )


def hung_core(board):
    """A bridge that answers at the line's pace, before a core that takes no pixels."""
    requests = Deframer()
    values = {"identity": identity("53"), "lanes": 4, "max_depth": 16}
    reads = {
        bytes([REGISTERS[name].address]): n.to_bytes(4, "little") for name, n in values.items()
    }

    def reply(request):
        others = {
            BridgeRequest.HELLO: bytes([VERSION, Device.FPGA]),
            BridgeRequest.PIXELS: b"\0\0\1",
        }
        payload = reads.get(request.payload, others.get(request.kind, b""))
        return Frame(Reply.DONE, request.sequence, payload).encode()

    def exchange(data):
        time.sleep(10 * len(data) / BAUD)
        return b"".join(map(reply, requests.feed(data)))

    return exchange


@pytest.mark.campaign
@pytest.mark.parametrize(
    ("board", "mock", "message"),
    [
        *(
            (b, mock, "Nothing arrived")
            for b in ("arm", "fpga")
            for mock in (dead, silent_after_hello)
        ),
        ("fpga", hung_core, "stopped taking pixels"),
    ],
)
def test_a_dead_or_hung_board_is_waited_for_only_once(tmp_path, board, mock, message):
    began = time.monotonic()
    with serve(mock(board)) as port:
        checked = check(tmp_path, **{board: port})
    print(f"{board}, {mock.__name__}: {time.monotonic() - began:.0f} s")
    assert checked.tests == 1 and not checked.passed
    assert message in str(checked.failures)


def test_zero_tests_never_pass_and_leave_no_old_result(tmp_path):
    (tmp_path / "junit.xml").write_text('<testsuite name="cloudsieve" tests="32"/>')
    with pytest.raises(BadInput, match="no test ran"):
        check(tmp_path, select="misspelt")
    assert not (tmp_path / "junit.xml").exists()


@pytest.mark.parametrize(
    "inside",
    ["", "<testcase name='a'><skipped/></testcase>", "<testcase name='a'><error/></testcase>"],
)
def test_a_test_that_did_not_run_is_no_pass(tmp_path, inside):
    (tmp_path / "junit.xml").write_text(f"<testsuite>{inside}</testsuite>")
    assert not read_junit(tmp_path / "junit.xml").passed


@pytest.fixture
def pretend_verilator(tmp_path, monkeypatch):
    """Puts a script first on PATH, with an empty cache and no way to install a real one."""

    def offline(prefix):
        raise ToolError("could not install Verilator")

    def pretend(banner, building="cat design.v driver.cpp > obj_dir/driver.so"):
        script = f'#!/bin/sh\nif [ "$1" = --version ]; then echo "{banner}"; else {building}; fi\n'
        (tmp_path / "verilator").write_text(script)
        (tmp_path / "verilator").chmod(0o755)
        verilator.find_verilator.cache_clear()

    monkeypatch.setenv("CLOUDSIEVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(verilator, "_install", offline)
    (tmp_path / "driver.cpp").write_text("driver")
    yield pretend
    verilator.find_verilator.cache_clear()


@pytest.mark.parametrize(
    "banner", ["Verilator 5.006 2023-01-22", "Verilator 4.228", "Icarus 12.0", ""]
)
def test_an_old_or_wrong_verilator_is_never_used(pretend_verilator, tmp_path, banner):
    pretend_verilator(banner)
    with pytest.raises(ToolError, match="could not install"):
        verilator.build_library("core", "module a;", tmp_path / "driver.cpp")
    finding = doctor.doctor()[0]
    assert not finding.found and f"{tmp_path}/verilator is not Verilator 5.036" in finding.detail


@pytest.mark.parametrize("building", ["exit 1", "exit 0"])
def test_a_verilator_that_builds_nothing_gives_no_older_build(
    pretend_verilator, tmp_path, building
):
    pretend_verilator("Verilator 5.040")
    verilator.build_library("core", "module a;", tmp_path / "driver.cpp")
    pretend_verilator("Verilator 5.040", building)
    for _ in range(2):
        with pytest.raises((ToolError, OSError)):
            verilator.build_library("core", "module b;", tmp_path / "driver.cpp")


def test_verilator_is_installed_from_within_a_running_event_loop(tmp_path, monkeypatch):
    async def solve(*_, **__):
        return []

    async def install(packages, prefix, **_):
        prefix.mkdir()

    async def notebook():
        verilator._install(tmp_path / "verilator")

    monkeypatch.setattr("rattler.solve", solve)
    monkeypatch.setattr("rattler.install", install)
    asyncio.run(notebook())
    assert (tmp_path / "verilator" / "complete").exists()


def test_any_change_of_design_driver_or_verilator_is_built_anew(pretend_verilator, tmp_path):
    def built(design):
        return verilator.build_library("core", design, tmp_path / "driver.cpp")

    pretend_verilator("Verilator 5.040")
    first = built("a ")
    assert built("a ") == first and built("b ").read_text() == "b driver"
    pretend_verilator("Verilator 5.042")
    assert built("a ") != first
    (tmp_path / "driver.cpp").write_text("new driver")
    assert built("a ").read_text() == "a new driver"


def test_an_edit_to_the_gateware_is_never_served_from_the_cache(tmp_path, monkeypatch):
    copy = shutil.copytree(cloudsieve_hdl.__path__[0], tmp_path / "hdl")
    monkeypatch.setattr(cloudsieve_hdl, "__path__", [str(copy)])
    before, source = designs._sources.__wrapped__(), copy / "core.py"
    stamps = source.stat()
    source.write_bytes(source.read_bytes().replace(b" & ", b" | ", 1))
    os.utime(source, ns=(stamps.st_atime_ns, stamps.st_mtime_ns))
    assert designs._sources.__wrapped__() != before


def test_an_edit_to_the_firmware_is_never_served_from_the_cache(tmp_path, monkeypatch):
    firmware_image()
    copy = shutil.copytree(build.SOURCES, tmp_path / "c")
    (copy / "core" / "support.h").write_text("#error edited\n")
    monkeypatch.setattr(build, "SOURCES", copy)
    with pytest.raises(ToolError, match="edited"):
        firmware_image()


def test_an_interrupted_build_is_done_again(tmp_path, monkeypatch):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    monkeypatch.setenv("CLOUDSIEVE_CACHE", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        cached("core", 1, interrupted)
    built = cached("core", 1, lambda folder: (folder / "whole").touch())
    assert list(built.iterdir()) == [built / "whole"]


def test_doctor_asks_only_the_named_ports(monkeypatch, tmp_path):
    from serial.tools.list_ports_common import ListPortInfo

    heard = []
    with (
        serve(Board(firmware_image()).exchange) as named,
        serve(lambda data: heard.append(data) or b"") as other,
    ):
        monkeypatch.setattr(doctor, "comports", lambda: [ListPortInfo(named), ListPortInfo(other)])
        done = command("doctor", "--arm", named, "--json")
        crossed = command("doctor", "--fpga", named)
    findings = {finding["name"]: finding for finding in json.loads(done.stdout)}
    assert done.exit_code == 0 and "no model yet" in findings[f"ARM on {named}"]["detail"]
    assert other in findings and not heard
    assert crossed.exit_code == 1 and "is not the FPGA" in crossed.stdout


def test_doctor_says_how_to_get_what_is_missing(monkeypatch, tmp_path):
    monkeypatch.setattr(doctor.shutil, "which", lambda *_, **__: None)
    done = command("doctor", "--arm", tmp_path / "absent")
    assert done.exit_code == 1
    assert "apt-get install qemu-system-arm" in done.stdout and "Cannot open" in done.stdout


@pytest.mark.campaign
def test_doctor_check_and_run_reach_an_fpga_through_its_uart(tmp_path):
    with simulated_board() as port:
        assert "a core for the 53 wavelet" in command("doctor", "--fpga", port).stdout
        checked = check(tmp_path, fpga=port, select="fpga and (night or one_band)")
        summary = run(generate_scene(16, 24)[0], tmp_path, fpga=port)
    assert checked.passed and checked.tests == 2
    assert summary.fpga_link["bytes_sent"] > 16 * 24 * 8 and summary.timeline.source == "estimated"
