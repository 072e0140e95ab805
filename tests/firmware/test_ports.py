"""The same firmware in QEMU, on Linux, and built by the exported Makefile."""

import os
import re
import select
import shutil
import subprocess
import tty
from contextlib import contextmanager

import pytest

from cloudsieve.arm import Arm, firmware_image, open_arm
from cloudsieve.arm.emulator.board import Board
from cloudsieve.errors import BadInput
from cloudsieve.flight.export import export_firmware
from cloudsieve.link import open_link, serve
from cloudsieve.models import find_model
from cloudsieve_golden.interfaces.protocol import Device
from cloudsieve_golden.model import load_model
from tests.firmware.graphs import compiled, harsh_inputs, planes_of, random_graph
from tests.firmware.scenes import capture_for, screened, small_model, survey_for


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
            assert process.poll() is None
        finally:
            process.terminate()


def screens_and_probes(arm, rng):
    capture = capture_for(300, 200, bands=4, fill=0)
    run = screened(arm, capture, survey_for(capture, rng), small_model(), widest_strip=16)
    for seed in range(3):
        file = random_graph(seed)
        model, planes = compiled(file, rng)[1], harsh_inputs(rng, planes_of(file), 9, 11)
        arm.load(model)
        assert (arm.probe(planes) == model.network.run(planes)).all()
    return run


@needs("qemu-system-arm")
def test_the_bare_metal_image_in_qemu(rng):
    command = ["qemu-system-arm", "-M", "versatilepb", "-display", "none", "-nic", "none"]
    command += ["-monitor", "none", "-audiodev", "none,id=mute", "-serial", "pty"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with running([*command, "-kernel", firmware_image()], **output) as qemu:
        port = next(filter(None, (re.search(r"/dev/pts/\d+", line) for line in qemu.stdout)))[0]
        with open_arm(port) as arm:
            assert screens_and_probes(arm, rng).cycles is None


@contextmanager
def linux_port(sanitized, *files):
    """Yields a serial port that is wired to the program's tty."""
    cable, its_tty = os.openpty()
    tty.setraw(its_tty)

    def exchange(data):
        os.write(cable, data)
        return os.read(cable, 4096) if select.select([cable], [], [], 0.05)[0] else b""

    try:
        command = [sanitized / "cloudsieve-arm", os.ttyname(its_tty), *files]
        with running(command), serve(exchange) as port:
            yield port
    finally:
        os.close(cable)
        os.close(its_tty)


def test_the_linux_port_under_the_sanitizers(sanitized, tmp_path, rng):
    slots, watchdog = tmp_path / "slots", tmp_path / "watchdog"
    watchdog.touch()
    with linux_port(sanitized, slots, watchdog) as port, open_arm(port) as arm:
        screens_and_probes(arm, rng)
        arm.load(small_model())
    assert watchdog.stat().st_size > 20
    with linux_port(sanitized, slots) as port, open_arm(port) as arm:
        assert bytes(arm.status().model_digest) == small_model().digest


@needs("arm-none-eabi-gcc")
def test_the_exported_makefile_builds_a_working_image_with_gcc(tmp_path, rng):
    export_firmware(tmp_path)
    subprocess.run(["make", "-s"], cwd=tmp_path, check=True)
    board = Board(tmp_path / "build" / "firmware.elf")
    with serve(board.exchange) as port, open_link(port, Device.ARM, reply_time=5) as link:
        arm = Arm(link)
        screens_and_probes(arm, rng)
        arm.load(load_model(find_model("mobunet", "53", 4)))
        assert arm.status().fixed_bytes < board.symbols["pool_start"] - board.symbols["ram_start"]


def test_an_export_never_overwrites_an_edit(tmp_path):
    export_firmware(tmp_path)
    export_firmware(tmp_path)
    port = tmp_path / "ports" / "versatile" / "port.c"
    port.write_text("mine")
    with pytest.raises(BadInput, match=r"port\.c"):
        export_firmware(tmp_path)
    assert port.read_text() == "mine"
