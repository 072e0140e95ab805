"""Finds or installs Verilator, and keeps what it builds under a hash of all that went in."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock

from cloudsieve.errors import ToolError
from cloudsieve.files import cache_dir, cached

OLDEST = (5, 36)  # cocotb 2.1's floor
_REQUIREMENT = f"verilator>={OLDEST[0]}.{OLDEST[1]:03}"
_OPTIONS = (
    *("--cc", "--exe", "--build", "-j", "0", "--prefix", "Vtop", "-o", "driver.so"),
    *("-O3", "--x-assign", "fast", "--x-initial", "fast", "-Wno-fatal", "-Wno-lint"),
    "--no-timing",  # A delay, as in `<= #1`, is ignored, as synthesis ignores it.
    *("-MAKEFLAGS", "OPT_FAST=-O2 OPT_GLOBAL=-O0", "-CFLAGS", "-fPIC"),
    *("--output-split", "0"),  # Split files each pay for the model's huge header.
    *("--output-split-cfuncs", "1500"),  # One huge function takes twice as long to compile.
)
# Python may already hold an older C++ library than the one that Verilator came with.
_SHARED = "-LDFLAGS", "-shared -static-libstdc++"


@dataclass(frozen=True)
class Verilator:
    folder: Path
    version: tuple[int, int]

    @property
    def environment(self) -> dict[str, str]:
        return _environment(self.folder)

    def run(self, arguments: Sequence[str | Path], folder: Path) -> str:
        command = [self.folder / "verilator", *arguments]
        done = subprocess.run(
            command, cwd=folder, env=self.environment, capture_output=True, errors="replace"
        )
        if done.returncode:
            first = max(done.stderr.find("%Error"), 0)
            raise ToolError(f"Verilator failed:\n{done.stderr[first:][:2000]}")
        return done.stdout


def _environment(folder: Path) -> dict[str, str]:
    """One in which this folder's Verilator, and the compiler that came with it, are found first."""
    inherited = {name: text for name, text in os.environ.items() if name != "VERILATOR_ROOT"}
    return inherited | {"PATH": f"{folder}{os.pathsep}{os.environ.get('PATH', '')}"}


def installed_verilator() -> Verilator | None:
    """A new enough Verilator on PATH, or else the one in the cache."""
    own = cache_dir() / "verilator"
    for search in (None, str(own / "bin") if (own / "complete").exists() else ""):
        if program := shutil.which("verilator", path=search):
            folder = Path(program).parent
            banner = subprocess.run(
                [program, "--version"], env=_environment(folder), capture_output=True, text=True
            ).stdout
            if found := re.match(r"Verilator (\d+)\.(\d+)", banner):
                version = int(found[1]), int(found[2])
                if version >= OLDEST:
                    return Verilator(folder, version)
    return None


@cache
def find_verilator() -> Verilator:
    if found := installed_verilator():
        return found
    prefix = cache_dir() / "verilator"
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "complete").exists():
            _install(prefix)
    if found := installed_verilator():
        return found
    raise ToolError(f"the Verilator in {prefix} does not run; delete that folder and try again")


def _install(prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    async def fetch() -> None:
        packages = await solve(
            ["conda-forge"], [_REQUIREMENT], virtual_packages=VirtualPackage.detect()
        )
        await install(packages, prefix, cache_dir=cache_dir() / "downloads", show_progress=False)

    print(f"Installing {_REQUIREMENT} from conda-forge in {prefix} (1.2 GB).", file=sys.stderr)
    # The packages hold their own path, so an interrupted install is redone in place.
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        with ThreadPoolExecutor(1) as pool:  # A notebook's thread already runs an event loop.
            pool.submit(asyncio.run, fetch()).result()
    except Exception as error:  # rattler's errors share no base class
        raise ToolError(
            f"could not install Verilator ({error}); put {_REQUIREMENT} on PATH, "
            "or use --engine golden"
        ) from error
    (prefix / "complete").touch()


def build_library(name: str, verilog: str, driver: Path, options: Sequence[str] = ()) -> Path:
    """A shared library of the module `cloudsieve_NAME`, as the class `Vtop`, and its C++ driver."""
    return build(name, verilog, driver, [*_SHARED, "--top", f"cloudsieve_{name}", *options])


def build(
    name: str, verilog: str, driver: Path, options: Sequence[str], file: str = "driver.so"
) -> Path:
    """What ``options`` make of a design and its driver, as a ``file`` in the cache."""
    verilator, source = find_verilator(), driver.read_text()

    def make(folder: Path) -> None:
        print(f"Building the {name} simulator; this is done once.", file=sys.stderr)
        runtime = _runtime(verilator, ("--vpi", "--trace") * ("--vpi" in options)).glob("*.o")
        with _built(verilator, verilog, source, options, runtime) as products:
            shutil.move(products / "driver.so", folder / file)

    return cached(name, (verilog, source, _OPTIONS, options, verilator.version), make) / file


def _runtime(verilator: Verilator, options: Sequence[str]) -> Path:
    """Verilator's own library, which would otherwise be much of every build."""

    def make(folder: Path) -> None:
        with _built(verilator, "module empty; endmodule", "", [*_SHARED, *options]) as products:
            for compiled in products.glob("verilated*.o"):
                shutil.move(compiled, folder)

    return cached("verilator-runtime", (_OPTIONS, options, verilator), make)


@contextmanager
def _built(
    verilator: Verilator,
    verilog: str,
    driver: str,
    options: Sequence[str] = (),
    objects: Iterable[Path] = (),
) -> Iterator[Path]:
    """The folder of a finished build, which has used ``objects`` rather than compile them."""
    # Verilator's makefiles cannot cope with a space in the path, which a cache may have.
    with tempfile.TemporaryDirectory() as name:
        scratch, products = Path(name), Path(name) / "obj_dir"
        (scratch / "design.v").write_text(verilog)
        (scratch / "driver.cpp").write_text(driver)
        products.mkdir()
        arguments = [*_OPTIONS, *options, "design.v", "driver.cpp"]
        for compiled in objects:
            shutil.copy(compiled, products)
            arguments += ["-MAKEFLAGS", f"--old-file={compiled.name}"]
        verilator.run(arguments, scratch)
        yield products
