import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cloudsieve.fpga.export import export_rtl, register_table
from cloudsieve.fpga.verilator import find_verilator
from cloudsieve.harness.vectors.files import write_vectors
from cloudsieve.mission import Mission
from cloudsieve_golden import registers

wavelets = pytest.mark.parametrize(
    "wavelet",
    ["53", *(pytest.param(name, marks=pytest.mark.campaign) for name in ("haar", "sym2"))],
)


@wavelets
def test_it_passes_lint_and_names_no_local_path(tmp_path, wavelet):
    verilog, *_ = export_rtl(tmp_path, wavelet)
    find_verilator().run(["--lint-only", verilog], tmp_path)
    assert ".py" not in verilog.read_text()


@pytest.mark.skipif(not (shutil.which("iverilog") or os.environ.get("CI")), reason="needs Icarus")
@wavelets
def test_icarus_shows_no_x_and_gives_the_same_bytes(tmp_path, wavelet):
    verilog, *_ = export_rtl(tmp_path / "rtl", wavelet)
    write_vectors(tmp_path / "vectors", mission=Mission().override(wavelet=wavelet, levels=2))
    case = tmp_path / "vectors" / "no-data"
    subprocess.run(["iverilog", "-g2005", "-I.", "../bench.v", verilog], cwd=case, check=True)
    assert subprocess.check_output(["vvp", "a.out"], cwd=case, text=True) == "PASS\n"

    words = (case / "pass1_cells.hex").read_text().split()
    words[3] = f"{int(words[3], 16) ^ 1:08x}"
    (case / "pass1_cells.hex").write_text("\n".join(words))
    printed = subprocess.check_output(["vvp", "a.out"], cwd=case, text=True)
    assert printed == "FAIL: pass1_cells word 3\n"


def test_the_header_compiles_to_the_registers_addresses(tmp_path):
    _, header, _ = export_rtl(tmp_path)
    checks = [
        f'_Static_assert(FPGA_{name.upper()} == {entry.address}, "");'
        for name, entry in registers.REGISTERS.items()
    ]
    (tmp_path / "use.c").write_text("\n".join([f'#include "{header.name}"', *checks]))
    subprocess.run([sys.executable, "-m", "ziglang", "cc", "-c", "use.c"], cwd=tmp_path, check=True)


def test_the_manual_holds_the_register_map():
    assert register_table() in (Path(__file__).parents[2] / "docs" / "fpga.md").read_text()
