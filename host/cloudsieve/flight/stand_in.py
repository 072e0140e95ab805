"""cloudsieve-payload under qemu-arm, with the simulated payload behind its two drivers' files."""

import errno
import os
import re
import shutil
import socket
import struct
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np

from cloudsieve.errors import LinkError, ToolError
from cloudsieve.files import cache_dir, cached
from cloudsieve.flight.mission_blob import MemoryNeeds
from cloudsieve.fpga.payload_simulator import BusError, SimulatedPayload
from cloudsieve_firmware.build import source_files, write_files
from cloudsieve_golden import payload
from cloudsieve_hdl.build import FULL_SIZE, Build

QEMU, COMPILER = "qemu-arm", "arm-linux-gnueabihf-gcc"
FRAME_STORE_ADDRESS = 0x10000000
_BUFFERS = "cloudsieve-frames", "cloudsieve-shared"
_FPGA_MANAGER = "/sys/class/fpga_manager/fpga0/firmware"
_SYNC_DIRECTIONS = {"sync_for_device": 1, "sync_for_cpu": 2}
_STATUS = payload.REGISTERS["status"].address
_CLOCKS_A_POLL, _MAX_CLOCKS_A_WAIT = 2000, 1 << 20


def built(name: str, files: dict[str, bytes], command: Sequence[str]) -> Path:
    """The folder in which ``command`` has been run on these files."""
    if missing := [tool for tool in (QEMU, COMPILER, "make") if not shutil.which(tool)]:
        raise ToolError(
            f"--board qemu: needs {missing[0]}; on Debian, install qemu-user, "
            "gcc-arm-linux-gnueabihf and make"
        )

    def make(folder: Path) -> None:
        write_files(folder, files)
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise ToolError(f"{name} did not build:\n{done.stderr}")

    return cached(name, (files, command), make)


def payload_binary(*settings: str) -> Path:
    """Built by the exported Makefile, with these settings of its variables."""
    command = ["make", "-s", "build/cloudsieve-payload", f"CC={COMPILER}", *settings]
    return built("cloudsieve-payload", source_files(), command) / command[2]


class StandIn(ExitStack):
    """The board. Its FPGA, its memory and the dirty lines of its cache outlast each program.

    A buffer's device file is a cache that holds every line, so a missing sync spoils the file.
    """

    def __init__(self, needs: MemoryNeeds, build: Build = FULL_SIZE) -> None:
        super().__init__()
        self._root = Path(self.enter_context(TemporaryDirectory(dir=cache_dir())))
        self.memory = np.zeros(sum(needs), np.uint8)
        fpga = SimulatedPayload(self.memory, base=FRAME_STORE_ADDRESS, build=build)
        self.fpga = self.enter_context(closing(fpga))
        texts = {"/sys/class/uio/uio0/name": "gpio\n", "/sys/class/uio/uio1/name": "cloudsieve\n"}
        texts |= dict.fromkeys(("/dev/uio1", _FPGA_MANAGER), "")
        for name, start, size in zip(_BUFFERS, (0, needs.frame_bytes), needs, strict=True):
            folder = f"/sys/class/u-dma-buf/{name}"
            texts[f"{folder}/phys_addr"] = f"{FRAME_STORE_ADDRESS + start:#010x}\n"
            texts[f"{folder}/size"] = f"{size}\n"
            texts |= {f"{folder}/{attribute}": "" for attribute in _SYNC_DIRECTIONS}
        write_files(self._root, {path[1:]: text.encode() for path, text in texts.items()})
        self._buffers = {
            name: (np.memmap(self._root / "dev" / name, np.uint8, "w+", shape=part.shape), part)
            for name, part in zip(_BUFFERS, np.split(self.memory, needs[:1]), strict=True)
        }
        self.reloads = self._interrupts = self._interrupts_read = 0
        self._is_masked = False

    @contextmanager
    def running(
        self, binary: Path, *arguments: str | Path
    ) -> Iterator[tuple[subprocess.Popen[str], str]]:
        """The program, once it listens, and its URL. It is stopped at the end."""
        source = {"stand_in.c": Path(__file__).with_name("stand_in.c").read_bytes()}
        options = ["-O1", "-shared", "-fPIC", "stand_in.c", "-o", "stand_in.so"]
        library = built("stand-in", source, [COMPILER, *options]) / "stand_in.so"
        loader = subprocess.check_output([COMPILER, "-print-file-name=ld-linux-armhf.so.3"])
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        command: list[str | Path] = [QEMU, "-cpu", "cortex-a9", "-E", f"LD_PRELOAD={library}"]
        command += ["-L", Path(os.fsdecode(loader.strip())).resolve().parents[1], binary]
        names = {"STAND_IN_ROOT": str(self._root), "STAND_IN_SOCKET": str(theirs.fileno())}
        with theirs:
            process = subprocess.Popen(
                [*command, "--listen", "127.0.0.1:0", *arguments],
                env=os.environ | names,
                pass_fds=[theirs.fileno()],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        (server := Thread(target=self._serve, args=[ours], daemon=True)).start()
        with ours, process:
            try:
                assert process.stdout
                first = process.stdout.readline()
                if not (listening := re.fullmatch(r"Listening on (\S+)\n", first)):
                    raise LinkError(f"cloudsieve-payload ended: {first}{process.stdout.read()}")
                yield process, listening[1]
            except BaseException:
                process.kill()
                raise
            finally:
                process.terminate()
                server.join()

    def _serve(self, channel: socket.socket) -> None:
        try:
            while words := channel.recv(1024).decode().split():
                channel.send(struct.pack("<q", self._answer(*words)))
        except (ConnectionError, BusError):
            pass  # The program was killed; or it now ends, as it would on a bus error.
        finally:
            channel.shutdown(socket.SHUT_RDWR)

    def _answer(self, operation: str, first: str = "", second: str = "") -> int:
        match operation:
            case "load":
                # Simulated time passes only here and in waits, however slow the host may be.
                self.fpga.run(_CLOCKS_A_POLL * (int(first) // 4 == _STATUS))
                return self.fpga.read(int(first) // 4)
            case "store":
                self.fpga.write(int(first) // 4, int(second))
            case "unmask":
                self._is_masked = not int(first)
            case "wait":
                self.fpga.run(0 if self.fpga.interrupt else _MAX_CLOCKS_A_WAIT)
                if self.fpga.interrupt and not self._is_masked:
                    self._is_masked, self._interrupts = True, self._interrupts + 1
                return self._interrupts != self._interrupts_read
            case "count":
                self._interrupts_read = self._interrupts
                return self._interrupts
            case "write" if first == _FPGA_MANAGER:
                self.fpga.reload()
                self.reloads += 1
            case "write":
                return self._sync(*first.split("/")[-2:], command=int(second, 0))
        return 0

    def _sync(self, name: str, attribute: str, *, command: int) -> int:
        seen, memory = self._buffers[name]
        start, size, direction = command >> 32, command & 0xFFFFFFF0, command >> 2 & 3
        if start + size > memory.size or direction != _SYNC_DIRECTIONS[attribute]:
            return -errno.EINVAL
        source, target = (seen, memory) if attribute == "sync_for_device" else (memory, seen)
        target[start : start + size] = source[start : start + size]
        return 0
