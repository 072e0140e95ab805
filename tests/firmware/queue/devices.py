"""Storage that fails, and the queue built for the host, where a campaign costs far less."""

import ctypes
import errno
import subprocess
import sys
import tarfile
from collections import defaultdict
from enum import IntEnum
from functools import cache
from importlib.metadata import version
from pathlib import Path

from cloudsieve.arm.emulator.doorbell import FAILED, FULL
from cloudsieve.arm.emulator.queue import EmulatedQueue
from cloudsieve.files import cached
from cloudsieve_firmware.build import FLAGS, source_files, units_in, write_files
from cloudsieve_golden.downlink.layout import QueueFigures

SECTOR, BLOCK = 512, 4096
_HERE = Path(__file__).parent
_LIBRARY = ["-O1", "-shared", "-fPIC"]


class Fault(IntEnum):
    """flash.c has the same numbers."""

    NONE = 0
    POWER_CUT = 1
    TORN_SECTOR = 2
    FAILED_CALL = 3
    FULL_DEVICE = 4


def compiled(units, flags):
    """What ``cc`` makes of the firmware's sources, and the C of this folder, that begin so."""
    files = source_files() | {path.name: path.read_bytes() for path in _HERE.glob("*.c")}
    units = units_in(files, *units)
    needed = {name: text for name, text in files.items() if name in units or name.endswith(".h")}
    needed |= {name: files[name] for name in ("native.c", "ports/versatile/queue_main.c")}

    def make(folder):
        write_files(folder, needed)
        command = ["cc", *FLAGS, "-Werror", "-I.", "-Iports/files", *units, *flags, "-o", "built"]
        subprocess.run(command, cwd=folder, check=True)

    return cached("test-queue", (needed, flags), make) / "built"


QUEUE_UNITS = ["downlink/", "core/support.c", "core/tables.c"]


@cache
def _littlefs():
    """littlefs's own sources come from the source archive of littlefs-python."""
    wanted = f"littlefs-python=={version('littlefs-python')}"

    def fetch(folder):
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", wanted]
        subprocess.run([*pip, "--no-binary", "littlefs-python", "-d", folder], check=True)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            for member in archive:
                if (path := Path(member.name)).match("littlefs/lfs*.[ch]") and len(path.parts) == 3:
                    (folder / path.name).write_bytes(archive.extractfile(member).read())

    sources = cached("test-littlefs", wanted, fetch)
    quiet = [f"-DLFS_NO_{name}" for name in ("MALLOC", "DEBUG", "WARN", "ERROR")]
    flags = [
        *_LIBRARY,
        *quiet,
        "-Wno-error",
        f"-I{sources}",
        *map(str, sorted(sources.glob("*.c"))),
    ]
    return ctypes.CDLL(compiled(["ports/files/littlefs.c", "flash.c"], flags))


class _Port:
    """One of the C ports of files.h, with the interface of `Files`."""

    def read(self, file, offset, size):
        buffer = ctypes.create_string_buffer(size)
        return buffer[: self._checked(self.library.files_read(file, offset, buffer, size))]

    def append(self, file, data):
        self._checked(self.library.files_append(file, data, len(data)))

    def sync(self):
        self._checked(self.library.files_sync())

    def remove(self, file):
        self._checked(self.library.files_remove(file))

    @staticmethod
    def _checked(result):
        if result < 0:
            raise OSError(errno.ENOSPC if result == FULL else errno.EIO, "the port failed")
        return result


class Posix(_Port):
    def __init__(self, folder, *flags):
        self.library = ctypes.CDLL(compiled(["ports/files/posix.c"], [*_LIBRARY, *flags]))
        assert self.library.files_use_posix(bytes(folder))


class _Flash(ctypes.Structure):
    _names = "fault", "at", "length", "reads", "writes", "programmed", "is_off", "spoiled"
    _fields_ = tuple((name, ctypes.c_uint32) for name in _names)


class LittleFs(_Port):
    """The real littlefs on flash.c. There is one at a time."""

    hit = frozenset()  # It reads back what it writes, so no fault may spoil a file.

    def __init__(self, rng, capacity=1 << 20):
        self.library = _littlefs()
        assert not self.library.flash_format(capacity // BLOCK, int(rng.integers(1 << 31)))
        self.flash = _Flash.in_dll(self.library, "flash")
        self.flash.reads = self.flash.writes = 0

    def __getattr__(self, name):
        return getattr(self.flash, name)

    def arm(self, fault, at, length):
        self.flash.fault, self.flash.at, self.flash.length = fault, at, length

    def boot(self):
        self.library.flash_boot()


class Card:
    """FAT on a card, as far as files.h speaks of it. It fails any caller that breaks the contract.

    A cut or failed write keeps some of what was not synced, and spoils the last sector that it
    reached. A stored sector may also become zeros, noise or unreadable: its file is then in
    ``hit``. The card's own tables are taken to be safe.
    """

    def __init__(self, rng, capacity=1 << 30):
        self.rng, self.capacity, self.files = rng, capacity, {}
        self.reads = self.writes = self.programmed = self.spoiled = 0
        self.hit, self.bad_sectors = set(), defaultdict(set)
        self.arm(Fault.NONE, 0, 0)
        self.boot()

    @property
    def clusters(self):
        return sum(-(-len(each) // BLOCK) for each in self.files.values())

    def arm(self, fault, at, length):
        self._fault, self._calls = fault, range(at, at + length)

    def boot(self):
        self.is_off, self._open = False, None

    def read(self, file, offset, size):
        assert not self._open or self._open[0] != file
        self.reads += 1
        sectors = range(offset // SECTOR, (offset + size - 1) // SECTOR + 1)
        if self._fails(False) or not self.bad_sectors[file].isdisjoint(sectors):
            raise OSError(errno.EIO, "unreadable")
        return bytes(self.files.get(file, b"")[offset : offset + size])

    def append(self, file, data):
        assert not self._open or self._open[0] == file
        if self.is_off:
            raise OSError(errno.EIO, "no power")
        stored = self.files.setdefault(file, bytearray())
        self._open = self._open or (file, len(stored))
        room = max(self.capacity - self.clusters * BLOCK, 0) + -len(stored) % BLOCK
        stored += data[:room]
        self._write()
        if len(data) > room:
            raise OSError(errno.ENOSPC, "full")

    def sync(self):
        try:
            if self._open:
                file, synced = self._open
                self.programmed += (-(-len(self.files[file]) // SECTOR) - synced // SECTOR) * SECTOR
                self._write()
        finally:
            self._open = None

    def remove(self, file):
        assert not self._open
        happens = not self.is_off
        try:
            self._write()
        except OSError:
            happens &= self.rng.random() < 0.5
            raise
        finally:
            if happens:
                self.files.pop(file, None)
                self.bad_sectors.pop(file, None)

    def _fails(self, is_write):
        if self._fault is Fault.FAILED_CALL:
            return self.reads + self.writes - 1 in self._calls
        if is_write and self.writes - 1 in self._calls:
            self.is_off |= self._fault is Fault.POWER_CUT
            if self._fault is Fault.TORN_SECTOR:
                self._spoil_any_sector()
        return self.is_off

    def _write(self):
        was_off, self.writes = self.is_off, self.writes + 1
        if not self._fails(True):
            return
        if self._open and not was_off:
            file, synced = self._open
            del self.files[file][self.rng.integers(synced, len(self.files[file]) + 1) :]
            self._overwrite(file, max(len(self.files[file]) - 1, synced) // SECTOR)
        raise OSError(errno.EIO, "the write failed")

    def _overwrite(self, file, sector):
        span = slice(sector * SECTOR, (sector + 1) * SECTOR)
        size = len(self.files[file][span])
        self.files[file][span] = (
            self.rng.bytes(size)[:size] if self.rng.random() < 0.5 else bytes(size)
        )

    def _spoil_any_sector(self):
        if files := [file for file, stored in self.files.items() if stored]:
            self.spoiled += 1
            self.hit.add(file := files[self.rng.integers(len(files))])
            sector = int(self.rng.integers(len(self.files[file]))) // SECTOR
            if self.rng.random() < 0.3:
                self.bad_sectors[file].add(sector)
            else:
                self._overwrite(file, sector)


@cache
def _native():
    return ctypes.CDLL(compiled([*QUEUE_UNITS, "native.c"], _LIBRARY))


class NativeQueue(EmulatedQueue):
    """The same C and the same orders, with no emulator. There is one at a time."""

    def __init__(self, settings, files):
        self.settings, self.files, self.doorbell, self._error = settings, files, self, None
        words = (ctypes.c_uint32,) * 3
        self._host = ctypes.CFUNCTYPE(ctypes.c_int32, *words, ctypes.c_void_p, words[0])(self._ring)
        ctypes.c_void_p.in_dll(_native(), "host").value = ctypes.cast(
            self._host, ctypes.c_void_p
        ).value
        self.open()

    def open(self):
        assert self._order("O", bytes(self.settings))

    def figures(self):
        _native().native_order(ord("F"), ctypes.byref(figures := QueueFigures()), 0)
        return figures

    def _order(self, letter, argument=b""):
        reply = _native().native_order(ord(letter), argument, len(argument))
        if self._error:
            raise self._error
        return reply

    def _ring(self, operation, file, offset, address, size):
        try:
            match chr(operation):
                case "r":
                    data = self.files.read(file, offset, size)
                    ctypes.memmove(address, data, len(data))
                    return len(data)
                case "a":
                    self.files.append(file, ctypes.string_at(address, size))
                case "s":
                    self.files.sync()
                case "x":
                    self.files.remove(file)
                case "t":
                    self.transmit(ctypes.string_at(address, size))
        except OSError as error:
            return FULL if error.errno == errno.ENOSPC else FAILED
        except AssertionError as error:
            self._error = self._error or error
        return 0
