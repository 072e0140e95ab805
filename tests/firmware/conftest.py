import shutil
import subprocess
from pathlib import Path

import pytest

from cloudsieve.arm import open_arm
from cloudsieve.files import cached
from cloudsieve_firmware.build import source_files, write_files


@pytest.fixture(scope="module")
def arm():
    """The 128 KiB build, in the emulator."""
    with open_arm() as opened:
        yield opened


SANITIZERS = "-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -Werror"


@pytest.fixture(scope="session")
def sanitized():
    """The exported sources, with the Linux port and the fuzzers built under the sanitizers."""
    here = Path(__file__).parent
    fuzzers = {"fuzz.c": here / "fuzz.c", "fuzz_commands.c": here / "operator/fuzz.c"}
    rule = b"""
build/fuzz: $(call host_objects,$(CORE) $(SERVICE) $(HOST_KERNELS) fuzz.c)
\t$(CC) $(CFLAGS) $^ -o $@
COMMANDS = $(wildcard downlink/*.c operator/*.c) fuzz_commands.c
build/fuzz-commands: $(call host_objects,$(CORE) $(HOST_KERNELS) $(COMMANDS))
\t$(CC) $(CFLAGS) $^ -o $@
"""
    files = source_files() | {name: path.read_bytes() for name, path in fuzzers.items()}
    files["fuzz.mk"] = rule

    def make(folder):
        write_files(folder, files)
        targets = ["build/cloudsieve-arm", "build/fuzz", "build/fuzz-commands"]
        targets.append(f"CFLAGS={SANITIZERS}")
        subprocess.run(["make", "-s", "-fMakefile", "-ffuzz.mk", *targets], cwd=folder, check=True)

    if not shutil.which("cc"):
        pytest.skip("needs a C compiler with the sanitizers")
    return cached("test-sanitized", (files, SANITIZERS), make) / "build"
