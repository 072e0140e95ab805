import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cloudsieve.errors import BadInput
from cloudsieve.fpga.export import export_rtl, register_table
from cloudsieve.fpga.verilator import find_verilator
from cloudsieve.harness.vectors.files import write_vectors
from cloudsieve.mission import Mission
from cloudsieve_golden import payload
from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.interfaces import registers
from cloudsieve_hdl.build import LANE_COUNTS

wavelets = pytest.mark.parametrize(
    "wavelet",
    ["53", *(pytest.param(name, marks=pytest.mark.campaign) for name in ("haar", "sym2"))],
)


# Other tests need these two builds anyway.
LINTED = [("53", 4, 16), ("53", 1, 12)]
OFFERED = itertools.product(SCHEMES, LANE_COUNTS, range(8, 17))


@pytest.mark.parametrize(
    "build",
    [
        each if each in LINTED else pytest.param(each, marks=pytest.mark.campaign)
        for each in OFFERED
    ],
    ids=str,
)
def test_it_passes_lint_and_names_no_local_path(tmp_path, build):
    wavelet, lanes, depth = build
    mission = Mission(payload={"lanes": lanes, "depth": depth}).override(wavelet=wavelet)
    sources = [path for path in export_rtl(tmp_path, mission=mission) if path.suffix == ".v"]
    assert re.search(
        f"{wavelet} wavelet and {lanes} lanes? of {depth} bits", sources[0].read_text()
    )
    find_verilator().run(["--lint-only", "--top", "cloudsieve_payload", *sources], tmp_path)
    assert not [path for path in sources if ".py" in path.read_text()]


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


def test_the_headers_compile_to_the_registers_addresses_and_the_cells_layout(tmp_path):
    lines = [f'#include "{path.name}"' for path in export_rtl(tmp_path) if path.suffix == ".h"]
    claims = [
        f"{prefix}_{name.upper()} == {entry.address}"
        for prefix, entries in (("FPGA", registers.REGISTERS), ("PAYLOAD", payload.REGISTERS))
        for name, entry in entries.items()
    ]
    claims += [
        f"__builtin_offsetof(struct payload_cell, {name}) == {offset}"
        for name, (_, offset) in payload.CELL.fields.items()
    ]
    lines += [f'_Static_assert({claim}, "");' for claim in claims]
    (tmp_path / "use.c").write_text("\n".join(lines))
    subprocess.run([sys.executable, "-m", "ziglang", "cc", "-c", "use.c"], cwd=tmp_path, check=True)


def test_the_two_register_maps_share_no_address():
    assert 1 << registers.ADDRESS_BITS <= payload.FIRST_ADDRESS
    last = max(entry.address + entry.words for entry in payload.REGISTERS.values())
    assert last <= 1 << payload.ADDRESS_BITS


def test_the_fusesoc_file_names_what_was_written(tmp_path):
    written = {path.name for path in export_rtl(tmp_path) if path.suffix in (".v", ".sdc", ".lpf")}
    core = (tmp_path / "cloudsieve.core").read_text()
    assert set(re.findall(r"cloudsieve\w*\.\w+", core)) == written


def test_it_replaces_its_own_files_but_not_a_users(tmp_path):
    export_rtl(tmp_path)
    export_rtl(tmp_path)
    (tmp_path / "README.md").write_text("# My board")
    with pytest.raises(BadInput, match="--force"):
        export_rtl(tmp_path)
    assert (tmp_path / "README.md").read_text() == "# My board"


def test_a_core_that_cannot_be_built_is_refused(tmp_path):
    with pytest.raises(BadInput, match="3 lanes"):
        export_rtl(tmp_path, lanes=3)


@pytest.mark.parametrize("entries", [registers.REGISTERS, payload.REGISTERS])
def test_the_manual_holds_the_register_maps(entries):
    assert register_table(entries) in (Path(__file__).parents[2] / "docs/registers.md").read_text()
