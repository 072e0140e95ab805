"""The top levels as Verilog. Elaboration is slow, so each is kept while the sources stand."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import cloudsieve_golden
import cloudsieve_hdl
from cloudsieve.files import cached
from cloudsieve.fpga.idle_clocks import with_idle_clocks_stopped
from cloudsieve.fpga.own_verilog import require_ports
from cloudsieve_hdl.build import Build

CORE_MODULE, BOARD_MODULE = "cloudsieve_core", "cloudsieve_ulx3s"
PAYLOAD_MODULE = "cloudsieve_payload"
TARGET_MHZ = 125  # What the placer aims for.
_GOLDEN_IMPORT = re.compile(r"from cloudsieve_golden([\w.]*) import (\([^)]*|.*)")


def core_verilog(build: Build) -> str:
    """Our core. It instantiates any components of the user's, which it does not hold."""
    return _top_level("core", "AxiCore", CORE_MODULE, build)


def board_verilog(build: Build) -> str:
    return _top_level("board.ulx3s", "Ulx3s", BOARD_MODULE, build)


def simulated_verilog(build: Build, *, with_payload: bool = False) -> str:
    """All that `run` simulates. A user's component keeps its clock, or a fault could hide."""
    verilog, core = own_verilog(build), build_of_core(build)
    if not build.replaces("core"):
        verilog += core_verilog(core) if core.own else with_idle_clocks_stopped(core_verilog(core))
    if with_payload and not build.replaces("payload"):
        verilog += payload_verilog(freezable=True)
    return verilog


def build_of_core(build: Build) -> Build:
    return replace(build, own=tuple(own for own in build.own if own.name != "payload"))


def own_verilog(build: Build) -> str:
    """Several of a user's modules may come in one text."""
    for own in build.own:
        require_ports(own, build)
    return "".join(dict.fromkeys(own.verilog for own in build.own))


def payload_verilog(*, freezable: bool = False) -> str:
    """The same for every build. It instantiates `CORE_MODULE`, which it does not hold."""

    def construct() -> Any:
        return import_module("cloudsieve_hdl.payload.top").Payload(CORE_MODULE, freezable=freezable)

    return verilog_of(construct, PAYLOAD_MODULE, variant=freezable)


def _top_level(source: str, component: str, module: str, build: Build) -> str:
    """Amaranth is slow to import, so it is loaded only if the Verilog is not in the cache."""

    def construct() -> Any:
        return getattr(import_module(f"cloudsieve_hdl.{source}"), component)(build)

    return verilog_of(construct, module, variant=build)


def verilog_of(build: Callable[[], Any], module: str, *, variant: object) -> str:
    """``variant`` stands for whatever, besides our sources, decides the component."""

    def make(folder: Path) -> None:
        from cloudsieve_hdl.verilog import to_verilog

        (folder / "design.v").write_text(to_verilog(build(), module))

    return (cached(module, (_sources(), variant), make) / "design.v").read_text()


@cache
def _sources() -> str:
    """A digest of the gateware and of the golden modules that it imports, however indirectly."""
    golden = Path(cloudsieve_golden.__path__[0])
    paths = sorted([*Path(cloudsieve_hdl.__path__[0]).rglob("*.py"), *golden.rglob("*.csv")])
    digest = hashlib.sha256(metadata.version("amaranth").encode())
    for path in paths:  # It grows as imports are found.
        source = path.read_text(encoding="utf-8")
        digest.update(source.encode())
        for package, names in _GOLDEN_IMPORT.findall(source):
            module = golden.joinpath(*package.split("."))
            named = [module, *(module / name for name in re.findall(r"\w+", names))]
            files = [each.with_suffix(".py") for each in named]
            paths += [file for file in files if file not in paths and file.exists()]
    return digest.hexdigest()
