"""`synth`'s handling of its tools, with stand-ins for Yosys and nextpnr."""

import json
import sys

import pytest

from cloudsieve.errors import ToolError
from cloudsieve.fpga import synthesis

CELLS = {"TRELLIS_COMB": 40, "TRELLIS_FF": 30, "DP16KD": 2, "MULT18X18D": 0}
REPORT = {
    "utilization": {name: {"used": used} for name, used in CELLS.items()},
    "fmax": {"clk": {"achieved": 101.234}},
    "critical_paths": [
        {"from": "clk", "to": "clk", "path": [{"type": "routing", "delay": 1.5, "net": "a"}]}
    ],
}
NEXTPNR = """
import sys, time
seed, log = int(sys.argv[sys.argv.index("--seed") + 1]), open("nextpnr.log", "w")
if seed < 3:
    print("Info: iter=0\\n" * 1000, file=log, flush=True)
    time.sleep(600)
if seed == 9:
    sys.exit(print("ERROR: no room", file=log, flush=True) or 1)
open("report.json", "w").write({report!r})
"""


@pytest.fixture
def route(tmp_path, monkeypatch):
    for variable, code in (("YOSYS", ""), ("NEXTPNR_ECP5", NEXTPNR)):
        program = tmp_path / variable
        program.write_text(f"#!{sys.executable}\n{code.format(report=json.dumps(REPORT))}")
        program.chmod(0o755)
        monkeypatch.setenv(variable, str(program))
    monkeypatch.setattr(synthesis, "_WATCH_SECONDS", 1)
    return lambda seed: synthesis.place_and_route("", "top", [], tmp_path, seed=seed)


def test_a_stalled_placer_gives_way_to_the_next_seed(route):
    assert route(1) == synthesis.Fit(101.23, 40, 30, 2, 0, 3, [" 1.50 ns  a"])


def test_it_says_which_seed_to_try_when_all_stall(route, monkeypatch):
    monkeypatch.setattr(synthesis, "_SEEDS", 1)
    with pytest.raises(ToolError, match="try --seed 3"):
        route(2)


def test_a_failure_shows_the_end_of_the_log(route):
    with pytest.raises(ToolError, match="no room"):
        route(9)
