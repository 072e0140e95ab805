"""Write the firmware's sources, and build the bare-metal image with zig."""

import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from cloudsieve_firmware.generated import generated_files

SOURCES = Path(__file__).with_name("c")
LINKER_SCRIPT, IMAGE = "ports/versatile/link.ld", "image.elf"
LEAST_RAM_KIB, DEFAULT_RAM_KIB, MOST_RAM_KIB = 48, 128, 2048
KERNELS = {"armv5te": "kernels/armv5te.S", "portable": "kernels/portable.c"}

FLAGS = ["-std=c11", "-Wall", "-Wextra", "-fno-strict-aliasing", "-Icore", "-Iservice", "-Iflight"]
# Code counts against the RAM, so only the loops over cells are ARM code; the rest is Thumb.
FAST_UNITS = [
    f"core/{name}.c" for name in ("cells", "inputs", "kernels", "mask", "preview", "support")
]
_FAST = ["-target", "arm-freestanding-eabi", "-O2", "-fno-unroll-loops"]
_SMALL = ["-target", "thumb-freestanding-eabi", "-Os", "-Xclang", "-Oz"]
_BARE_METAL = ["-mcpu=arm926ej_s", "-ffreestanding", "-nostdlib", "-fno-sanitize=all"]
_BARE_METAL += ["-fomit-frame-pointer"]

Command = list[str]  # zig's arguments


class BuildError(ValueError):
    """The compiler or the linker failed."""


def source_files(ram_kib: int = DEFAULT_RAM_KIB) -> dict[str, bytes]:
    """Every file of the C tree by its path, the generated ones included."""
    files = {
        path.relative_to(SOURCES).as_posix(): path.read_bytes()
        for path in sorted(SOURCES.rglob("*"))
        if path.is_file()
    }
    files[LINKER_SCRIPT] = re.sub(rb"(?<=ram_bytes = )\d+", b"%d" % ram_kib, files[LINKER_SCRIPT])
    files["flags.mk"] = (
        f"COMMON_FLAGS = {' '.join(FLAGS)}\nFAST_UNITS = {' '.join(FAST_UNITS)}\n".encode()
    )
    return files | {f"core/{name}": text.encode() for name, text in generated_files().items()}


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def units_in(files: Iterable[str], *prefixes: str) -> list[str]:
    return [name for name in files if name.startswith(prefixes) and name.endswith((".c", ".S"))]


def image_commands(files: Iterable[str], kernels: str = "armv5te") -> list[Command]:
    """What builds the Versatile port from these `source_files`."""
    units = units_in(files, "core/", "service/", "ports/versatile/", KERNELS[kernels])
    fast = units_in(units, *FAST_UNITS, "kernels/", "ports/")
    if kernels == "portable":
        fast.append("core/convolve_plain.c")
    return link_commands(fast, [unit for unit in units if unit not in fast])


def link_commands(fast: list[str], small: list[str]) -> list[Command]:
    objects = ["small.o"] if small else []
    commands = [[*_SMALL, "-c", *small, "-o", name] for name in objects]
    commands.append([*_FAST, *fast, *objects, "-T", LINKER_SCRIPT, "-o", IMAGE])
    return [["cc", *_BARE_METAL, *FLAGS, *command] for command in commands]


def build(files: dict[str, bytes], commands: list[Command], folder: Path) -> None:
    """Leave `IMAGE` in ``folder``."""
    write_files(folder, files)
    for command in commands:
        zig = [sys.executable, "-m", "ziglang", *command]
        done = subprocess.run(zig, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise BuildError(f"the firmware did not build:\n{done.stderr}")
