"""The pytest plugin. Pytest loads it into every project, so it imports nothing until it is used."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cloudsieve.arm import Arm
    from cloudsieve.fpga import Fpga
    from cloudsieve.harness.flatsat import Flatsat

_PROCESSORS = ("arm", "fpga")
_CONFIG_FILES = (
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cloudsieve")
    for name in _PROCESSORS:
        text = f"The {name.upper()} board's serial port; simulated if left out. Also --{name}."
        group.addoption(f"--cloudsieve-{name}", metavar="URL", help=text)
    text = "cloudsieve-payload's HOST:PORT, or qemu:; the emulator if left out. Also --board."
    group.addoption("--cloudsieve-board", metavar="URL", help=text)
    text = "Simulate this in place of our core, payload or component. Also --verilog."
    group.addoption("--cloudsieve-verilog", action="append", metavar="[COMPONENT=]FILE", help=text)
    text = "Where a failed check saves its evidence; the test's tmp_path if left out."
    group.addoption("--cloudsieve-out", metavar="DIR", help=text)


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Iterator[None]:
    """Take the short options only when they are typed and the project has not defined them."""
    yield
    unknown = {word.partition("=")[0] for word in parser.parse_known_and_unknown_args(args)[1]}
    for name in (*_PROCESSORS, "board", "verilog"):
        if f"--{name}" in unknown:
            action = "append" if name == "verilog" else "store"
            parser.addoption(f"--{name}", dest=f"cloudsieve_{name}", action=action)


def pytest_configure(config: pytest.Config) -> None:
    urls = _urls(config)
    ports = _ports(config)
    if len(set(ports.values())) < len(ports):
        raise pytest.UsageError(f"--arm and --fpga name the same port, {ports['arm']}")
    for name, url in (urls | {"board": config.getoption("cloudsieve_board")}).items():
        # An unset variable in a CI script must not turn a test of the board into a simulation.
        if url == "":
            raise pytest.UsageError(f"--{name} is empty; name a port, or leave the option out")
        if url in config.invocation_params.args and _hides_the_settings(config, url):
            raise pytest.UsageError(
                f"pytest took {url} for a test path, and missed your settings; write --{name}={url}"
            )


def _hides_the_settings(config: pytest.Config, url: str | None) -> bool:
    """Pytest looks for its settings beside the paths that it is given, before it loads plugins."""
    if config.inipath or not url or not Path(url).exists():
        return False
    here = config.invocation_params.dir
    files = (folder / name for folder in (here, *here.parents) for name in _CONFIG_FILES)
    return any(
        file.is_file() and b"pytest" in file.name.encode() + file.read_bytes() for file in files
    )


def _urls(config: pytest.Config) -> dict[str, str | None]:
    return {name: config.getoption(f"cloudsieve_{name}") for name in _PROCESSORS}


def _ports(config: pytest.Config) -> dict[str, str]:
    """Each named board's port, under the one name that all its aliases and baud rates share."""
    named = {
        name: re.sub(r"@\d+$", "", url)
        for name, url in _urls(config).items()
        if url and not url.startswith("emulator:")
    }
    return {name: port if "://" in port else os.path.realpath(port) for name, port in named.items()}


@pytest.fixture
def _cloudsieve_ports(pytestconfig: pytest.Config) -> Iterator[None]:
    """Locks on every named port. Taken together and in order, they cannot deadlock."""
    from filelock import FileLock

    from cloudsieve.files import cache_dir

    with ExitStack() as stack:
        for port in sorted(_ports(pytestconfig).values()):
            name = hashlib.sha256(os.fsencode(port)).hexdigest()[:16]
            stack.enter_context(FileLock(cache_dir() / f"port-{name}.lock"))
        yield


def _claim(request: pytest.FixtureRequest, name: str) -> str | None:
    if name in _ports(request.config):
        request.getfixturevalue("_cloudsieve_ports")
    return _urls(request.config)[name]


@pytest.fixture
def arm(request: pytest.FixtureRequest) -> Iterator[Arm]:
    """The ARM on --arm, or else a new emulator."""
    from cloudsieve.arm import open_arm

    with open_arm(_claim(request, "arm")) as opened:
        yield opened


@pytest.fixture
def fpga(request: pytest.FixtureRequest) -> Iterator[Fpga]:
    """The FPGA on --fpga, or else the RTL under Verilator, with any --verilog in its place."""
    from cloudsieve.fpga import open_fpga
    from cloudsieve.fpga.own_verilog import read_own
    from cloudsieve_hdl.build import Build

    with chdir(request.config.invocation_params.dir):
        build = Build(own=read_own(request.config.getoption("cloudsieve_verilog") or ()))
    with open_fpga(_claim(request, "fpga"), build) as opened:
        yield opened


@pytest.fixture
def flatsat(request: pytest.FixtureRequest) -> Flatsat:
    """Checks a scene on `arm`, `fpga` or both against the golden models."""
    from cloudsieve.harness.flatsat import Flatsat

    if out := request.config.getoption("cloudsieve_out"):
        test = request.node
        unique = hashlib.sha256(test.nodeid.encode()).hexdigest()[:6]
        name = re.sub(r"\W+", "-", test.name)[:60].strip("-")
        folder = request.config.invocation_params.dir / out / f"{name}-{unique}"
    else:
        folder = request.getfixturevalue("tmp_path") / "fault"
    openers = (partial(request.getfixturevalue, name) for name in _PROCESSORS)
    board = request.config.getoption("cloudsieve_board")
    return Flatsat(next(openers), next(openers), folder, _urls(request.config), board)
