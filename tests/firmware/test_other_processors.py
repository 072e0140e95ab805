"""libflight.a from the exported Makefile, on a Cortex-M7 and on RV32IMC, in unicorn."""

import subprocess
import sys
from collections import defaultdict
from contextlib import closing

import pytest
import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm_const, riscv_const

from cloudsieve.arm.emulator.testbed import Testbed
from cloudsieve.files import cached
from cloudsieve.pipeline.flight import memory_for
from cloudsieve_firmware.build import FLAGS, source_files, write_files
from cloudsieve_firmware.orders import Outcome
from cloudsieve_hdl.build import Build
from tests.firmware.test_flight import SPEEDS, golden_file, job_of

ZIG = [sys.executable, "-m", "ziglang"]
TARGETS = {
    "cortex-m7": ["-target", "thumb-freestanding-eabi", "-mcpu=cortex_m7"],
    "rv32imc": ["-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+m+c"],
}
RAM_BYTES, POOL, POOL_BYTES, RETURN = 4 << 20, 3 << 20, 200_000, 0x100


def image_for(cpu):
    files = source_files()
    compiler = [*ZIG, "cc", *TARGETS[cpu], "-fno-sanitize=all"]

    def make(folder):
        write_files(folder, files)
        tools = [f"CROSS_CC={' '.join(compiler)}", f"CROSS_AR={' '.join(ZIG)} ar"]
        subprocess.run(["make", "-s", f"CPU={cpu}", *tools], cwd=folder, check=True)
        port = ["ports/testbed/board.c", "ports/testbed/plain_port.c", "build/libflight.a"]
        link = [*compiler, *FLAGS, "-O2", *port, "-Wl,--entry=testbed_run", "-o", "image.elf"]
        subprocess.run(link, cwd=folder, check=True)

    return cached("test-libflight", (files, TARGETS[cpu]), make) / "image.elf"


def processor(cpu):
    """An engine, and its registers for two arguments, the stack and the return address."""
    if cpu == "rv32imc":
        names = ("A0", "A1", "SP", "RA")
        engine = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        return engine, [getattr(riscv_const, f"UC_RISCV_REG_{name}") for name in names]
    engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
    engine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M7)
    return engine, [getattr(arm_const, f"UC_ARM_REG_{name}") for name in ("R0", "R1", "SP", "LR")]


@pytest.mark.parametrize("cpu", TARGETS)
def test_the_library_writes_the_golden_file(cpu):
    job = job_of(200, 70, segment_rows=96, hole=True, anomaly=True)
    memory, (engine, registers) = memory_for(job, SPEEDS), processor(cpu)
    engine.mem_map(0, RAM_BYTES)
    with image_for(cpu).open("rb") as stream:
        elf = ELFFile(stream)
        entry = elf["e_entry"]
        for segment in elf.iter_segments("PT_LOAD"):
            engine.mem_write(segment["p_vaddr"], segment.data())
    is_thumb = entry & 1
    for register, value in zip(registers, (POOL, POOL_BYTES, POOL, RETURN | is_thumb), strict=True):
        engine.reg_write(register, value)
    with closing(Testbed(engine, defaultdict(int), memory, SPEEDS, Build())):
        engine.emu_start(entry, RETURN)
    report = memory.mailbox.report
    assert (report.outcome, report.parts_done) == (Outcome.DONE, 3)
    assert b"".join(memory.file()) == golden_file(job)
