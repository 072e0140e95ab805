"""Write the firmware's sources, and build the bare-metal image with zig."""

import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from cloudsieve_firmware.generated import generated_files

SOURCES = Path(__file__).with_name("c")
LINKER_SCRIPT, IMAGE = "ports/versatile/link.ld", "image.elf"
MIN_RAM_KIB, DEFAULT_RAM_KIB, MAX_RAM_KIB = 48, 128, 2048
KERNELS = {"armv5te": "kernels/armv5te.S", "portable": "kernels/portable.c"}

FLAGS = ["-std=c11", "-Wall", "-Wextra", "-fno-strict-aliasing", "-Icore", "-Iservice", "-Iflight"]
# Code in RAM leaves less for the model. So only the loops over cells are ARM code, the rest is
# Thumb, and what runs just a few times a scene stays in flash. Names are prefixes of paths.
FAST_UNITS = [
    *(f"core/{name}.c" for name in ("cells", "inputs", "kernels", "mask", "preview", "support")),
    *(f"core/{name}.c" for name in ("layers", "rows", "tensors", "water")),
    *("flight/known_frames.c", "kernels/", "ports/"),
    *(f"downlink/{name}.c" for name in ("packer", "parity", "ranges")),
]
FLASH_UNITS = [
    *("core/budget", "core/convolve_plain.c", "operator/", "program/"),
    *(f"core/{name}.c" for name in ("blob", "calibration", "capture", "flash_tables", "footprint")),
    *(f"core/{name}.c" for name in ("anomaly", "network", "settings", "store", "verdict")),
    *(f"flight/{name}.c" for name in ("cut", "file", "self_test")),
    *(f"service/{name}.c" for name in ("probe", "requests", "slots")),
]
VERSATILE = [f"ports/versatile/{name}" for name in ("start.S", "memory.S", "port.c")]
_PROGRAM = ["core/", "flight/", "downlink/", "operator/", "program/"]
_QUEUE = ["core/support.c", "core/tables.c", "downlink/", "ports/testbed/doorbell.c"]
# What each image links besides the port and the kernels. The last tests the queue alone.
PROGRAMS = {
    "service": ["core/", "service/", "ports/versatile/service_main.c"],
    "flight": [*_PROGRAM, "ports/testbed/", "ports/versatile/flight_main.c"],
    "queue": [*_QUEUE, "ports/versatile/queue_main.c"],
}
_FAST = ["-target", "arm-freestanding-eabi", "-O2", "-fno-unroll-loops"]
_SMALL = ["-target", "thumb-freestanding-eabi", "-Os", "-Xclang", "-Oz"]
_BARE_METAL = ["-mcpu=arm926ej_s", "-ffreestanding", "-nostdlib", "-fno-sanitize=all"]
_BARE_METAL += ["-fomit-frame-pointer", "-g"]  # Line tables, for debuggers and for coverage.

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
    files |= {f"core/{name}": text.encode() for name, text in generated_files().items()}
    lists = {
        "COMMON_FLAGS": FLAGS,
        "FAST_UNITS": units_in(files, *FAST_UNITS),
        "FLASH_UNITS": units_in(files, *FLASH_UNITS),
        "VERSATILE": VERSATILE,
    }
    files["flags.mk"] = "".join(f"{name} = {' '.join(v)}\n" for name, v in lists.items()).encode()
    return files


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def units_in(files: Iterable[str], *prefixes: str) -> list[str]:
    return [name for name in files if name.startswith(prefixes) and name.endswith((".c", ".S"))]


def image_commands(
    files: Iterable[str], kernels: str = "armv5te", program: str = "service"
) -> list[Command]:
    """What builds one of the `PROGRAMS` for the Versatile port, from these `source_files`."""
    units = units_in(files, *PROGRAMS[program], *VERSATILE, KERNELS[kernels])
    fast, flash = units_in(units, *FAST_UNITS), units_in(units, *FLASH_UNITS)
    if kernels == "portable":
        plain = "core/convolve_plain.c"
        fast, flash = [*fast, plain], [unit for unit in flash if unit != plain]
    commands = link_commands(fast, [unit for unit in units if unit not in fast + flash], flash)
    if program == "flight":
        commands[-1].remove("-nostdlib")  # It takes its doubles from the compiler's library.
    return commands


def link_commands(
    fast: Sequence[str], small: Sequence[str] = (), flash: Sequence[str] = ()
) -> list[Command]:
    objects = {name: units for name, units in (("small.o", small), ("flash.o", flash)) if units}
    commands = [[*_SMALL, "-c", *units, "-o", name] for name, units in objects.items()]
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
