"""The host as an emulated processor's files and radio; ports/testbed/doorbell.c calls it."""

import errno
import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from unicorn.unicorn_py3.unicorn import Uc

from cloudsieve.arm.emulator.board import PAGE
from cloudsieve_firmware.orders import DOORBELL_ADDRESS

_TRANSFER = struct.Struct("<5I")
FAILED, FULL = -1, -2  # files.h's errors


class Files(Protocol):
    """The calls of files.h. One that fails raises OSError, with ENOSPC if the device is full."""

    def read(self, file: int, offset: int, size: int) -> bytes: ...

    def append(self, file: int, data: bytes) -> None: ...

    def sync(self) -> None: ...

    def remove(self, file: int) -> None: ...


class Folder:
    """Files in a folder of the host, named as the POSIX port names them."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def path(self, file: int) -> Path:
        return self._root / f"{file >> 8:06X}/{file & 0xFF:02X}"

    def read(self, file: int, offset: int, size: int) -> bytes:
        try:
            with self.path(file).open("rb", buffering=0) as stream:
                return os.pread(stream.fileno(), size, offset)
        except FileNotFoundError:
            return b""

    def append(self, file: int, data: bytes) -> None:
        (path := self.path(file)).parent.mkdir(exist_ok=True)
        with path.open("ab") as stream:
            stream.write(data)

    def sync(self) -> None:
        """An emulated reset does not cut the host's power."""

    def remove(self, file: int) -> None:
        self.path(file).unlink(missing_ok=True)


def error_code(error: OSError) -> int:
    return FULL if error.errno == errno.ENOSPC else FAILED


class Doorbell:
    """Each packet goes to ``transmit``. ``moved_bytes`` counts those read and appended."""

    def __init__(self, engine: Uc, files: Files) -> None:
        self.files, self.moved_bytes = files, 0
        self.transmit: Callable[[bytes], object] = len
        engine.mmio_map(DOORBELL_ADDRESS, PAGE, None, None, self._ring, None)

    def _ring(self, engine: Uc, _offset: int, _size: int, address: int, _: object) -> None:
        transfer = engine.mem_read(address, _TRANSFER.size)
        operation, file, offset, buffer, size = _TRANSFER.unpack(transfer)
        if chr(operation) == "t":
            self.transmit(bytes(engine.mem_read(buffer, size)))
            return
        result = 0
        try:
            match chr(operation):
                case "r":
                    engine.mem_write(buffer, data := self.files.read(file, offset, size))
                    result = size = len(data)
                case "a":
                    self.files.append(file, bytes(engine.mem_read(buffer, size)))
                case "s":
                    self.files.sync()
                case "x":
                    self.files.remove(file)
            self.moved_bytes += size
        except OSError as error:
            result = error_code(error)
        engine.mem_write(address, result.to_bytes(4, "little", signed=True))
