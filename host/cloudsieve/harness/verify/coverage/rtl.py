"""A probe of the Verilated core and payload, through Verilator's own counters.

A line is one of its line or branch points in the generated Verilog. A toggle is one bit of one
flip-flop going one way.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from cloudsieve.fpga import designs, payload_simulator, simulator
from cloudsieve.fpga.verilator import build_library
from cloudsieve.harness.verify.coverage.traces import Point, Reading, merged

_OPTIONS = ["--coverage-line", "--coverage-toggle", "--coverage-max-width", "4096"]
_OPTIONS += ["-MAKEFLAGS", "OPT_FAST=-O1"]
# Writing the counters uses iostream, which crashes if two C++ libraries share their symbols.
_OPTIONS += ["-LDFLAGS", "-Wl,--exclude-libs,ALL"]
_WRITER = """
extern "C" void write_coverage(Simulation *sim, const char *path) {
    sim->context.coveragep()->write(path);
}
"""
_ON, _OFF = "/*verilator coverage_on*/", "/*verilator coverage_off*/"
_MODULE = re.compile(r"^module \\?([^\s(]+).*?^endmodule", re.MULTILINE | re.DOTALL)
# Yosys adds these only so that an event-driven simulator runs each block once at the start.
_WAKE_UP = re.compile(r"if \(\\\$auto\$verilog_backend\S+ \) begin end")
_DECLARATION = re.compile(r"  (?:input|output|wire|reg) (?:signed )?(?:\[\d+:0\] )?([^\s;]+)")
_CLOCKED = re.compile(r"^    (\S+) +<= ([^\s;]+)", re.MULTILINE)
_ASSIGNED = re.compile(r" *(?:assign )?([^\s\[]+) *(?:\[[^=]*\] *)*<?= ")
_FIELD = re.compile("\x01([^\x02]*)\x02([^\x01]*)")


@contextmanager
def probe() -> Iterator[dict[str, Reading]]:
    readings: dict[str, Reading] = {}
    texts: dict[str, str] = {}

    def build(name: str, verilog: str, driver: Path) -> Path:
        texts[name] = instrumented(verilog, name)
        writer = Path(scratch) / driver.name
        writer.write_text(driver.read_text() + _WRITER)
        return build_library(name, texts[name], writer, _OPTIONS)

    def reading_on_close(name: str, close: Any) -> Any:
        def closing(simulation: Any) -> None:
            path = Path(scratch) / "coverage.dat"
            simulation._library.write_coverage(simulation._handle, bytes(path))
            close(simulation)
            reading = read_counters(path, texts[name])
            earlier = readings.get(name, reading).reached
            readings[name] = reading._replace(reached=merged(earlier, reading.reached))

        return closing

    with TemporaryDirectory() as scratch, ExitStack() as patches:
        # The core as it flies, and not the faster one whose idle clocks are stopped.
        patches.enter_context(mock.patch.object(designs, "with_idle_clocks_stopped", str))
        for name, module, kind in (
            ("core", simulator, simulator.SimulatedCore),
            ("payload", payload_simulator, payload_simulator.SimulatedPayload),
        ):
            patches.enter_context(mock.patch.object(module, "build_library", build))
            closing = reading_on_close(name, kind.close)
            patches.enter_context(mock.patch.object(kind, "close", closing))
        yield readings


@cache
def instrumented(verilog: str, design: str) -> str:
    """With counters in the modules of ``design`` only, so that the core is not counted twice."""

    def marked(module: re.Match[str]) -> str:
        if not module[1].startswith(f"cloudsieve_{design}"):
            return _OFF + module[0]
        flip_flops = {name for name, _ in _CLOCKED.findall(module[0])}
        lines = []
        for line in _WAKE_UP.sub("", module[0]).splitlines():
            declared = _DECLARATION.match(line)
            counts = declared[1] in flip_flops if declared else not line.startswith("  initial")
            lines.append((_ON if counts else _OFF) + line)
        return "\n".join(lines)

    return _MODULE.sub(marked, verilog)


def read_counters(path: Path, verilog: str) -> Reading:
    rows = [row.rpartition("' ") for row in path.read_text().splitlines()[1:]]
    points = _points(tuple(key for key, _, _ in rows), verilog)
    return Reading(points, "".join("01"[count != "0"] for _, _, count in rows))


@cache
def _points(keys: tuple[str, ...], verilog: str) -> list[Point]:
    """A line is named by the signal that it drives."""
    lines = verilog.replace(_ON, "").replace(_OFF, "").splitlines()
    owners: dict[int, str] = {}
    fed: dict[str, dict[str, str]] = {}  # In each module, the flip-flop that a net feeds.
    for module in _MODULE.finditer(text := "\n".join(lines)):
        first = text.count("\n", 0, module.start()) + 1
        owners |= dict.fromkeys(range(first, first + module[0].count("\n")), module[1])
        fed[module[1]] = {source: name for name, source in _CLOCKED.findall(module[0])}
    points = []
    for key in keys:
        fields = dict(_FIELD.findall(key))
        line, detail = int(fields["l"]), fields["o"]
        owner = owners[line]
        if fields["t"] == "toggle":
            points.append(Point("toggle", _unit(owner), detail, line))
        elif _DECLARATION.match(lines[line - 1]):
            points.append(Point("first value", _unit(owner), detail, line))  # Not counted.
        else:
            driven = next(found[1] for x in lines[line - 1 :] if (found := _ASSIGNED.match(x)))
            name = fed[owner].get(driven, driven).lstrip("\\")
            points.append(Point("line", _unit(owner), f"{name}: {detail} {fields['n']}", line))
    return points


def _unit(module: str) -> str:
    return re.sub(r"^cloudsieve_|\.(?:core|dma)(?=\.)|\.datapath(?=\.)", "", module)
