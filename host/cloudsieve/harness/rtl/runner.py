"""Builds a design for cocotb and runs a bench on it."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

from cloudsieve import extras
from cloudsieve.errors import BadInput, Mismatch, ToolError
from cloudsieve.files import cached, replacing
from cloudsieve.fpga import designs
from cloudsieve.fpga.verilator import find_verilator

WORKBENCH_MODULE = "workbench"
SEED_VARIABLE, RATE_FILE = "CLOUDSIEVE_BENCH_SEED", "CLOUDSIEVE_BENCH_RATE"
# Each bench, and the module that holds it.
BENCHES = {
    **dict.fromkeys(
        ("intake", "filler", "blanker", "colour", "transform", "tap", "no_data"), "front"
    ),
    **dict.fromkeys(("blocks", "coder", "writer"), "back"),
    "core": "core",
}
_CASES = 4  # with and without gaps, and with and without stalls


def run_bench(name: str, *, verilog: str | None = None, top: str = "", seed: int = 0) -> None:
    """Run a bench on our component, or on module ``top`` of other Verilog with the same ports."""
    _require_known(name)
    if verilog is None:
        verilog, top = _own_design(name)
    simulate(verilog, top, BENCHES[name], f"{name}/", _CASES, {SEED_VARIABLE: str(seed)})


def export_component(name: str, out: Path) -> Path:
    from cloudsieve.harness.rtl.catalogue import component_verilog

    _require_known(name)
    path = out / f"cloudsieve_{name}.v"
    with replacing(path) as draft:
        draft.write_text(component_verilog(name))
    return path


def _require_known(name: str) -> None:
    if name not in BENCHES:
        raise BadInput(f"there is no bench named {name!r}; choose from {', '.join(BENCHES)}")


def cocotb_rate() -> float:
    """Clocks of the whole core that cocotb simulates in a second."""
    with tempfile.NamedTemporaryFile("r") as result:
        simulate(*_own_design("core"), "core", "rate$", 1, {RATE_FILE: result.name})
        return float(result.read())


def _own_design(name: str) -> tuple[str, str]:
    if name == "core":
        return designs.core_verilog("53"), designs.CORE_MODULE
    from cloudsieve.harness.rtl import catalogue

    source = Path(catalogue.__file__).read_text()
    return designs.verilog_of(
        catalogue.Workbench, WORKBENCH_MODULE, variant=source
    ), WORKBENCH_MODULE


def simulate(
    verilog: str, top: str, module: str, pattern: str, count: int, variables: Mapping[str, str]
) -> None:
    """Exactly ``count`` tests must match and pass: cocotb itself is content with none."""
    extras.require("cocotb", extra="test")
    import cocotb
    from cocotb_tools.runner import get_runner

    verilator = find_verilator()
    # Only the top's ports are opened to Python, which leaves Verilator free to optimise the rest.
    options = ["--no-public-flat-rw", "-Wno-fatal", "-Wno-lint", "--output-split", "0", "ports.vlt"]

    def make(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            work = Path(scratch)
            (work / "design.v").write_text(verilog)
            (work / "ports.vlt").write_text(
                f'`verilator_config\npublic_flat_rw -module "{top}" -var "*"\n'
            )
            try:
                get_runner("verilator").build(
                    sources=[work / "design.v"], hdl_toplevel=top, build_dir=work,
                    build_args=options, log_file=work / "log",
                )  # fmt: skip
            except RuntimeError as error:
                raise ToolError(f"the design did not build:\n{_ending(work)}") from error
            shutil.move(work / top, folder)

    # cocotb's runner takes its tools from this process's environment.
    # It also exports our module path, which the Python that came with Verilator cannot use.
    flags = f"OPT_FAST=-O1 OPT_GLOBAL=-O0 PYTHON3={shlex.quote(sys.executable)}"
    environment = verilator.environment | {"MAKEFLAGS": flags}
    environment.pop("PYTEST_CURRENT_TEST", None)
    with mock.patch.dict(os.environ, environment, clear=True):
        recipe = verilog, top, options, verilator.version, cocotb.__version__, cocotb.__file__
        build = cached("bench", recipe, make)
        with tempfile.TemporaryDirectory() as scratch:
            work = Path(scratch)
            results = get_runner("verilator").test(
                test_module=f"{__package__}.{module}", test_filter=rf"\.{pattern}",
                hdl_toplevel=top, hdl_toplevel_lang="verilog", build_dir=build, test_dir=work,
                extra_env=variables, log_file=work / "log",
            )  # fmt: skip
            tests = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
            for test in tests:
                for failure in [*test.iter("failure"), *test.iter("error")]:
                    reason = failure.get("error_msg") or failure.get("message") or ""
                    raise Mismatch(f"bench {test.get('name')} failed: {reason[:600]}")
            if sum(test.find("skipped") is None for test in tests) != count:
                raise ToolError(f"{count} bench cases should have run:\n{_ending(work)}")


def _ending(folder: Path) -> str:
    return (folder / "log").read_text()[-2000:]
