"""One way to reach the ARM, whether it is emulated or on a board."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

from cloudsieve.arm.client import Arm
from cloudsieve.errors import BadInput, ToolError
from cloudsieve.files import cached
from cloudsieve.link import open_link, serve
from cloudsieve_firmware import build
from cloudsieve_firmware.build import DEFAULT_RAM_KIB, MAX_RAM_KIB, MIN_RAM_KIB
from cloudsieve_golden.interfaces.protocol import Device

# The emulator's line is perfect, and one row of a large model can take it many seconds.
EMULATOR_PATIENCE = 120.0
EMULATOR = "emulator:"


def check_ram(ram_kib: int) -> None:
    if not MIN_RAM_KIB <= ram_kib <= MAX_RAM_KIB:
        raise BadInput(f"The RAM is {ram_kib} KiB; it must be {MIN_RAM_KIB} to {MAX_RAM_KIB}.")


def emulator_ram(url: str) -> int:
    size = url.removeprefix(EMULATOR)
    if size == url or not size.isdecimal():
        raise BadInput(f"{url} must give the emulator's RAM in KiB, as {EMULATOR}350 does.")
    return int(size)


def firmware_image(
    ram_kib: int = DEFAULT_RAM_KIB, kernels: str = "armv5te", program: str = "service"
) -> Path:
    """The bare-metal ELF file, built on first use."""
    check_ram(ram_kib)
    files = build.source_files(ram_kib)
    return built_image(files, build.image_commands(files, kernels, program))


def built_image(files: dict[str, bytes], commands: list[build.Command]) -> Path:
    recipe = files, commands, version("ziglang")
    try:
        return cached("firmware", recipe, partial(build.build, files, commands)) / build.IMAGE
    except build.BuildError as error:
        raise ToolError(str(error)) from error


@contextmanager
def open_arm(
    url: str | None = None, *, ram_kib: int = DEFAULT_RAM_KIB, kernels: str = "armv5te"
) -> Iterator[Arm]:
    """The ARM on a serial port or pyserial URL, or else a new emulator with this build.

    The URL ``emulator:350`` also gives an emulator, with that many KiB of RAM.
    """
    if url is not None and url.startswith(EMULATOR):
        ram_kib = emulator_ram(url)
    elif url is not None:
        with open_link(url, Device.ARM) as link:
            yield Arm(link)
        return
    from cloudsieve.arm.emulator.board import Board  # A real board needs no unicorn or numba.

    board = Board(firmware_image(ram_kib, kernels))
    with (
        serve(board.exchange) as port,
        open_link(
            port, Device.ARM, reply_time=EMULATOR_PATIENCE, patience=EMULATOR_PATIENCE
        ) as link,
    ):
        yield Arm(link, ticks_are_cycles=True)
