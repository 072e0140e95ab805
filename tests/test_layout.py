import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "golden": {"cloudsieve_golden"},
    "hdl": {"cloudsieve_golden", "cloudsieve_hdl"},
    "firmware": {"cloudsieve_golden", "cloudsieve_firmware"},
}


# Each part of the host imports only from its own line and those above it, and never in a circle.
HOST_LAYERS = {
    "shared": {"errors", "progress", "parallel", "files", "extras", "cluster", "jobs"},
    "input": {"mission", "old_missions", "scenes", "models"},
    "devices": {"link", "fpga", "arm"},
    "output": {"ground", "reports", "publishing"},
    "fly": {"flight"},
    "verify": {"harness"},
    "run": {"pipeline", "operations"},
    "offline": {"learning", "studies", "benchmarks"},
    "commands": {"cli"},
}


def imported_names(folder):
    root = ROOT / folder
    for path in [root] if root.is_file() else root.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                parent = [node.module] if isinstance(node, ast.ImportFrom) else []
                yield from (".".join([*parent, alias.name]) for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    packages = {name.split(".")[0] for name in imported_names(folder)}
    assert {name for name in packages if name.startswith("cloudsieve")} == MAY_IMPORT[folder]


def test_imports_run_one_way_within_the_host():
    parts = [p for p in (ROOT / "host" / "cloudsieve").glob("[!_]*") if p.suffix in ("", ".py")]
    layer = {part: at for at, names in enumerate(HOST_LAYERS.values()) for part in names}
    assert {part.stem for part in parts} == set(layer)
    uses = {}
    for part in parts:
        names = (name.split(".") for name in imported_names(part) if "." in name)
        uses[part.stem] = {name[1] for name in names if name[0] == "cloudsieve"} - {part.stem}
        assert not {used for used in uses[part.stem] if layer[used] > layer[part.stem]}, part.stem
    TopologicalSorter(uses).prepare()  # Raises on a circle.


def test_the_gateware_takes_none_of_its_judges_arithmetic():
    judges = ("wavelet", "ht", "encoder", "cells", "codestream")
    pattern = rf"cloudsieve_golden\.\w+\.({'|'.join(judges)})(\.|$)"
    assert not [name for name in imported_names("hdl") if re.match(pattern, name)]
