"""Mutants of the firmware. Each is compiled for the ARM926, from one changed object."""

import hashlib
import math
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from elftools.elf.elffile import ELFFile

from cloudsieve.arm import connect
from cloudsieve.errors import ToolError
from cloudsieve.files import cached
from cloudsieve.harness.verify import clone
from cloudsieve.harness.verify.coverage import firmware as coverage
from cloudsieve.harness.verify.coverage.traces import Trace, trace_tests
from cloudsieve.harness.verify.mutation import c_edits
from cloudsieve.harness.verify.mutation.edits import Edit, drawn
from cloudsieve.harness.verify.mutation.trial import Candidate, Mutant, Verdict
from cloudsieve.harness.verify.steps import Steps
from cloudsieve.harness.verify.suite import Suite, open_suite
from cloudsieve.progress import Progress
from cloudsieve_firmware import build

_IMAGES = [*(("armv5te", program) for program in build.PROGRAMS), ("portable", "service")]
_INCLUDED = ".h", ".inc"
_INCLUDE = re.compile(rb'[#.] *include *["<](.*?)[">]')
_NEARBY_LINES = 8
_run_zig = build.build  # `plant` replaces that name.


def files_with(select: str) -> list[str]:
    """Those that are written by hand, and are in an image."""
    names = (path.relative_to(build.SOURCES).as_posix() for path in build.SOURCES.rglob("*.*"))
    held = (name for name in names if any(_may_hold(name, *image) for image in _IMAGES))
    return [name for name in held if select in f"firmware {name}"]


@contextmanager
def mutants(
    seed: int, count: int, select: str, steps: Steps, progress: Progress
) -> Iterator[tuple[Suite, Iterator[Mutant]]]:
    with (
        open_suite(clone.read_list("suites")["firmware"]) as suite,
        TemporaryDirectory() as scratch,
    ):
        traces = trace_tests(suite, coverage.probe, "firmware", steps, "Firmware's tests", progress)
        reach = [(trace, _lines_by_file(trace)) for trace in traces if trace.readings]
        edits = [
            edit
            for file in files_with(select)
            for edit in c_edits.edits_of(file, (build.SOURCES / file).read_bytes())
        ]
        yield (
            suite,
            (
                Mutant(edit, partial(plant, edit, Path(scratch)), _candidates(edit, reach))
                for edit in drawn(edits, seed)
            ),
        )


def _lines_by_file(trace: Trace) -> dict[str, list[int]]:
    """A line is listed once for itself, and once for each of its branches that was taken."""
    lines = defaultdict(list)
    for point in set(trace.reached()):
        lines[point.unit].append(point.line)
    return lines


def _candidates(edit: Edit, reach: list[tuple[Trace, dict[str, list[int]]]]) -> list[Candidate]:
    """The tests that run the edit's file. The compiler merges lines, so near ones count too."""
    found, broadest = [], max(len(lines[edit.file]) for _, lines in reach)
    for trace, lines in reach:
        distance = min((abs(line - edit.line) for line in lines[edit.file]), default=math.inf)
        if distance == math.inf and not edit.file.endswith(_INCLUDED):
            continue  # A header's small functions and macros may leave no line of their own.
        remoteness = (distance > 0) + (distance > _NEARBY_LINES)
        breadth = (len(lines[edit.file]) + 1) / (broadest + 1)
        found.append(Candidate(trace.test, trace.seconds, remoteness, breadth))
    return found


def plant(edit: Edit, scratch: Path) -> Verdict | None:
    """From now on this process builds the mutant. ``scratch`` keeps objects between mutants."""
    mock.patch.object(build, "build", partial(_build, scratch / "objects")).start()
    mock.patch.object(connect, "cached", partial(_cached_in, scratch / "right")).start()
    images = [image for image in _IMAGES if _may_hold(edit.file, *image)]
    right = [_code_of(*image) for image in images]

    wrong = scratch / "wrong"
    shutil.rmtree(wrong, ignore_errors=True)
    path = shutil.copytree(build.SOURCES, wrong / "sources") / edit.file
    path.write_bytes(edit.applied(path.read_bytes()))
    mock.patch.object(build, "SOURCES", wrong / "sources").start()
    mock.patch.object(connect, "cached", partial(_cached_in, wrong)).start()
    try:
        same = all(_code_of(*image) == code for image, code in zip(images, right, strict=True))
    except ToolError:
        return Verdict.UNBUILT
    return Verdict.IDENTICAL if same else None


def _may_hold(file: str, kernels: str, program: str) -> bool:
    commands = build.image_commands([file], kernels, program)
    return file.endswith(_INCLUDED) or any(build.units_in(command, file) for command in commands)


def _code_of(kernels: str, program: str) -> bytes:
    with connect.firmware_image(kernels=kernels, program=program).open("rb") as stream:
        elf: Any = ELFFile(stream)
        return b"".join(elf.get_section_by_name(name).data() for name in (".flash", ".text"))


def _cached_in(folder: Path, *arguments: Any) -> Path:
    """Mutants are kept out of the user's cache."""
    with mock.patch.dict(os.environ, CLOUDSIEVE_CACHE=str(folder)):
        return cached(*arguments)


def _with_includes(unit: str, files: dict[str, bytes]) -> list[bytes]:
    """A source, and every file of a name that it includes, however indirectly."""
    names = [unit]
    for name in names:  # It grows as includes are found.
        wanted = {Path(each.decode()).name for each in _INCLUDE.findall(files[name])}
        names += [each for each in files if each.split("/")[-1] in wanted and each not in names]
    return [files[name] for name in names]


def _build(
    objects: Path, files: dict[str, bytes], commands: list[build.Command], folder: Path
) -> None:
    """`build.build`, but each source is compiled alone, and only if it or its headers are new."""
    build.write_files(folder, files)
    objects.mkdir(exist_ok=True)
    for command in commands:
        units = build.units_in(command, "")
        flags = [
            word
            for previous, word in pairwise(["", *command])
            if word not in (*units, "-c", "-o", "-T")
            and previous not in ("-o", "-T")
            and not word.endswith(".o")
        ]
        compiled = {}
        for unit in units:
            key = hashlib.sha256(repr((flags, _with_includes(unit, files))).encode()).hexdigest()
            compiled[unit] = str(objects / f"{key}.o")
            if not Path(compiled[unit]).exists():
                _run_zig({}, [[*flags, "-c", unit, "-o", "unit.o"]], folder)
                (folder / "unit.o").rename(compiled[unit])
        _run_zig({}, [[compiled.get(word, word) for word in command]], folder)
