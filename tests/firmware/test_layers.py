"""The firmware's modules are layers."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import PurePosixPath

from cloudsieve_firmware.build import source_files

MAY_INCLUDE = {
    "core": {"core"},
    "kernels": {"core"},
    "service": {"core", "service"},
    "program": {"core", "flight", "downlink", "operator", "program"},
    "flight": {"core", "flight", "downlink"},
    "operator": {"core", "downlink", "operator"},
}
DECLARATION = re.compile(r"^(?!static|typedef|_Static)\w[\w *]*?(\w+)\([^;{]*\);", re.MULTILINE)
DEFINITION = re.compile(r"^(?!.*\bstatic\b)\w[\w *]*?(\w+)\([^;{]*\)\s*\{", re.MULTILINE)


def sources():
    files = {PurePosixPath(name): text.decode() for name, text in source_files().items()}
    return {
        path: re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
        for path, text in files.items()
        if path.suffix in (".c", ".h") and path.parts[0] != "ports"
    }


def included(text):
    return re.findall(r'#include "(?:[\w./]*/)?(\w+)\.h"', text)


def test_no_modules_include_or_call_one_another_in_a_circle():
    files = {path: text for path, text in sources().items() if path.parts[0] != "kernels"}
    home = {name: path.stem for path, text in files.items() for name in DEFINITION.findall(text)}
    uses = defaultdict(set)
    for path, text in files.items():
        called = re.findall(r"(\w+)\(", DECLARATION.sub("", text))
        uses[path.stem] |= {*included(text), *(home[name] for name in called if name in home)}
        uses[path.stem].discard(path.stem)
    assert {"layers", "tensors"} <= uses["rows"] and "calibration" in uses["scene"]
    TopologicalSorter(uses).prepare()  # Raises on a circle.


def test_each_folder_includes_only_those_below_it():
    files = sources()
    folder = {path.stem: path.parts[0] for path in files if path.suffix == ".h"}
    for path, text in files.items():
        allowed = MAY_INCLUDE.get(path.parts[0], {"core", path.parts[0]})
        assert {folder[name] for name in included(text)} <= allowed, path
