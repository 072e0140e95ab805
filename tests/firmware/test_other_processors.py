"""libflight.a from the exported Makefile, on a Cortex-M7 and on RV32IMC, in unicorn."""

import re
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm_const, riscv_const

from cloudsieve.arm.emulator import hooks, testbed
from cloudsieve.arm.emulator.board import Core
from cloudsieve.files import cached
from cloudsieve.flight.spacecraft import Spacecraft
from cloudsieve.mission import Mission
from cloudsieve.pipeline.flight import flown_scene
from cloudsieve_firmware.build import FLAGS, source_files, write_files
from tests.firmware.test_flight import SPEEDS, golden_file, job_of

ZIG = [sys.executable, "-m", "ziglang"]
TARGETS = {
    "cortex-m7": ["-target", "thumb-freestanding-eabi", "-mcpu=cortex_m7"],
    "rv32imc": ["-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+m+c"],
}
RAM_BYTES, STACK, RETURN = 4 << 20, 3 << 20, 0x100
# With the testbed's own files, this is a whole port.
PORT = b"""#include "port.h"
uint32_t port_ticks(void) { static uint32_t ticks; return ticks++; }
void port_kick_watchdog(void) {}
bool port_repair_code(void) { return false; }
"""


def image_for(cpu):
    files = source_files() | {"port.c": PORT}
    compiler = [*ZIG, "cc", *TARGETS[cpu], "-fno-sanitize=all"]

    def make(folder):
        write_files(folder, files)
        tools = [f"CROSS_CC={' '.join(compiler)}", f"CROSS_AR={' '.join(ZIG)} ar"]
        subprocess.run(["make", "-s", *tools], cwd=folder, check=True)
        port = ["port.c", *(f"ports/testbed/{name}.c" for name in ("board", "calls", "doorbell"))]
        kept = "-Wl,--entry=testbed_open,--no-gc-sections"
        link = [*compiler, *FLAGS, "-O2", "-g", *port, "build/libflight.a", kept, "-o", "image.elf"]
        subprocess.run(link, cwd=folder, check=True)

    return cached("test-libflight", (files, TARGETS[cpu]), make) / "image.elf"


class Processor(Core):
    """As much of a `Board` as a spacecraft uses. It has no fast RAM, and counts no cycles."""

    def __init__(self, cpu):
        if cpu == "rv32imc":
            self.engine = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            names = (f"UC_RISCV_REG_{name}" for name in ("A1", "SP", "RA"))
            self._registers = [getattr(riscv_const, name) for name in names]
        else:
            self.engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
            self.engine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M7)
            self._registers = [getattr(arm_const, f"UC_ARM_REG_{x}") for x in ("R1", "SP", "LR")]
        self._shared = np.zeros(1, hooks.BOARD)
        self.state, self.resets = self._shared[0], 0
        self.engine.mem_map(0, RAM_BYTES)
        with image_for(cpu).open("rb") as stream:
            elf = ELFFile(stream)
            table = elf.get_section_by_name(".symtab").iter_symbols()
            self.symbols = {each.name: each["st_value"] for each in table}
            for segment in elf.iter_segments("PT_LOAD"):
                self.engine.mem_write(segment["p_vaddr"], segment.data())

    def watch_memory(self):
        """With a hook on memory, unicorn goes astray in Thumb-2 code."""

    def exchange(self, received):
        entry = self.symbols["testbed_call" if received else "testbed_open"]
        for register, value in zip(self._registers, (0, STACK, RETURN | entry & 1), strict=True):
            self.engine.reg_write(register, value)
        self.engine.emu_start(entry, RETURN)


class UncachedMemory:
    def __init__(self, size, dirty):
        self.ram = self.seen = np.zeros(size, np.uint8)
        self.clean = self.invalidate = lambda area: None


@pytest.mark.campaign
@pytest.mark.parametrize("cpu", ["cortex-m7", "rv32imc"])
def test_the_library_writes_the_golden_file_through_a_port_of_few_functions(cpu, monkeypatch):
    monkeypatch.setattr(testbed, "CachedMemory", UncachedMemory)
    job, processor = job_of(200, 70, segment_rows=96, hole=True, anomaly=True), Processor(cpu)
    scene = flown_scene(job)
    with closing(Spacecraft(scene.blob(Mission()), speeds=SPEEDS, arm=processor)) as craft:
        craft.capture(scene.frame)
        assert len(b"".join(craft.send_pass(5000))) > 4000
    assert b"".join(craft.file()) == golden_file(job)
    stated = re.findall(r"(?m)^\w.*?(port_\w+)\(", source_files()["core/port.h"].decode())
    assert {name for name in processor.symbols if re.fullmatch(r"port_\w+", name)} == set(stated)
    assert len(stated) <= 12


def test_each_compiler_has_objects_of_its_own(tmp_path):
    def objects(*settings):
        plan = subprocess.run(["make", "-n", *settings], cwd=tmp_path, capture_output=True)
        return set(re.findall(rb"-o (\S+\.o)", plan.stdout))

    write_files(tmp_path, source_files())
    builds = [
        objects(),
        objects("CPU=cortex-m7"),
        objects("CPU=cortex-m7", "CROSS_CC=clang"),
        objects("CPU=leon3", "CROSS_CC=sparc-gcc", "CROSS_AR=sparc-ar"),
        objects("linux"),
        objects("linux", "CC=arm-linux-gnueabihf-gcc"),
    ]
    assert all(builds) and len(set.union(*builds)) == sum(map(len, builds))
    assert not objects("CPU=leon3")
