"""That the benchmarks run, and do the work that they say. Their times are not judged."""

import subprocess
import sys

import pytest

from cloudsieve import bench
from cloudsieve.benchmarks import suite
from cloudsieve.benchmarks.tasks import TASKS
from cloudsieve.cli import app
from cloudsieve.errors import BadInput

# Their time is set by their options, or they are benchmarks themselves.
CAMPAIGNS = {"bench", "study", "synth", "faults", "planted", "cocotb", "replay", "export component"}
CAMPAIGNS |= {"verify"}


def test_every_command_is_timed_or_is_a_campaign():
    from typer.main import get_command

    names = {
        f"{name} {inner}".strip()
        for name, command in get_command(app).commands.items()
        for inner in getattr(command, "commands", [""])
        if name not in CAMPAIGNS
    }
    untimed = {
        name for name in names if not any(x.command.startswith(name) for x in TASKS.values())
    }
    assert untimed <= CAMPAIGNS


def test_a_command_and_the_peers_are_timed(monkeypatch):
    monkeypatch.setitem(suite.SIDES, "small", 96)
    figures = bench(only=["info", "peers"], sizes=["small"], seed=0)
    (timing,) = figures.timings
    assert timing.function_seconds > 0 and timing.cpu_seconds > 0 and timing.peak_mib > 20
    peers = {"PyWavelets", "OpenJPEG", "OpenJPH", "OpenJPH and GDAL", "onnxruntime"}
    assert {race.peer for race in figures.races} == peers
    assert all(peer in figures.tables for peer in peers)


def test_the_ground_commands_import_no_slow_library_that_they_do_not_use():
    script = """
import sys, cloudsieve
cloudsieve.receive, cloudsieve.downlink
assert "rasterio" not in sys.modules
cloudsieve.decode, cloudsieve.info, cloudsieve.request
assert not {"numba", "onnx"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("options", [{"only": ["encode"]}, {"sizes": ["huge"]}])
def test_an_unknown_name_is_refused(options):
    with pytest.raises(BadInput):
        bench(**options)
