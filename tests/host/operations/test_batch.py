import json
import os
import pickle
import re
import signal
import subprocess
import time
from functools import partial

import pytest
from typer.testing import CliRunner

from cloudsieve import Mission, batch, downlink
from cloudsieve.cli import app
from cloudsieve.errors import BadInput
from cloudsieve.ground.downlink import screened_names
from cloudsieve.scenes import write_scene
from cloudsieve.scenes.datasets.finding import find_scenes
from tests.host.making import COLOURS, PAPERS_RULE, cloudy, command, model_file, write


@pytest.fixture
def folder(tmp_path):
    write_scene(cloudy(cloud=0.1), tmp_path / "in" / "clear.tif")
    write_scene(cloudy(cloud=0.95), tmp_path / "in" / "overcast.tif")
    for band, name in enumerate(COLOURS):
        write(tmp_path / "in" / "bands" / f"{name}.tif", cloudy().pixels[[band]], scale=1e-4)
    (tmp_path / "in" / "broken.tif").write_bytes(b"II*\0 and no more")
    (tmp_path / "in" / "notes.txt").write_text("not a scene")
    return tmp_path / "in"


def screened(folder, **options):
    mission = Mission().override(model=model_file(folder.parent), **PAPERS_RULE | options)
    done = batch(folder, folder / "out", mission=mission, workers=1)
    return {scene.name: scene for scene in done.scenes}


def test_a_bad_scene_stops_no_other_and_only_what_changed_runs_again(folder):
    first = screened(folder)
    decisions = {name: scene.decision for name, scene in first.items()}
    assert decisions == {"bands": "keep", "broken": None, "clear": "keep", "overcast": "drop"}
    assert "not an image" in first["broken"].error

    write_scene(cloudy(cloud=0.2), folder / "clear.tif")
    (folder / "out" / "bands" / "scene.rhb").write_bytes(b"cut")
    assert [name for name, scene in screened(folder).items() if scene.reused] == ["overcast"]
    assert screened(folder, max_cloud=1)["overcast"].decision == "keep"


def test_a_changed_sidecar_or_region_runs_a_scene_again_and_a_removed_one_is_not_sent(tmp_path):
    pixels, folder = cloudy().pixels, tmp_path / "in"
    write(folder / "a.img", pixels, COLOURS, scale=1e-4, driver="ENVI")
    write(folder / "b.tif", pixels, COLOURS, scale=1e-4)
    assert [scene.decision for scene in screened(folder).values()] == ["keep"] * 2
    for name, sidecar, text in (("a", "a.hdr", "\n"), ("b", "b.tif.aux.xml", "<PAMDataset/>")):
        with (folder / sidecar).open("a") as file:
            file.write(text)
        assert [name for name, scene in screened(folder).items() if not scene.reused] == [name]
    (folder / "b.tif").unlink()
    mission = Mission().override(model=model_file(tmp_path)).with_regions("0,0,9,9")
    again = batch(folder, folder / "out", mission=mission, workers=1)
    assert (again.reused, again.unlisted) == (0, ["b"])
    sent = downlink([folder / "out"], tmp_path / "pass.bin")
    assert (sent.files, sent.left_out) == (1, [folder / "out" / "b" / "scene.rhb"])


def test_a_batch_says_what_each_scene_left_out(tmp_path):
    names = (*COLOURS, "swir")
    write(tmp_path / "in" / "a.tif", cloudy().pixels[[0, 1, 2, 3, 3]], names, scale=1e-4)
    options = ["--bands", "blue,green,red,nir,-", "--model", model_file(tmp_path), "--workers", "1"]
    line = ["batch", str(tmp_path / "in"), "--out", str(tmp_path / "out"), *options]
    for _ in ("screened", "reused"):
        assert re.search("Left out: .*swir", CliRunner().invoke(app, line).stdout)


def test_a_second_batch_keeps_the_first_ones_scenes_and_replaces_none(tmp_path):
    for place in ("one/a", "two/b", "three/a"):
        write_scene(cloudy(), tmp_path / f"{place}.tif")
    out, mission = tmp_path / "out", Mission().override(model=model_file(tmp_path))
    screen = partial(batch, out=out, mission=mission, workers=1)

    def interrupt(*_):
        raise KeyboardInterrupt

    screen(tmp_path / "one")
    with pytest.raises(KeyboardInterrupt):
        screen(tmp_path / "two", progress=interrupt)
    assert screened_names(out) is None
    assert screen(tmp_path / "two").earlier == 1 and screened_names(out) == ["a", "b"]
    with pytest.raises(BadInput, match=r"three/a\.tif would replace"):
        screen(tmp_path / "three")
    assert screen(tmp_path / "one").reused == 1 and screened_names(out) == ["b", "a"]


def test_a_scene_gets_only_its_own_entries_and_those_for_no_scene_are_named(tmp_path, monkeypatch):
    write_scene(cloudy(), tmp_path / "in" / "a.tif")
    names = ["a.tif", *(f"b{number}.tif" for number in range(999))]
    region = "[[regions]]\nx = 0\ny = 0\nwidth = 9\nheight = 9\nfile = 'c.tif'\n"
    frames = "".join(f"[[frames]]\nfile = '{name}'\nlatitude = 5\n" for name in names)
    (tmp_path / "m.toml").write_text(frames + region)
    sizes = []

    def resume(work, *arguments, **options):
        sizes.extend(len(pickle.dumps(call)) for call in work.values())
        return [(name, call()) for name, call in work.items()]

    monkeypatch.setattr("cloudsieve.operations.batch.resume", resume)
    line = ["batch", tmp_path / "in", "--out", tmp_path / "out", "--mission", tmp_path / "m.toml"]
    said = CliRunner().invoke(app, [*map(str, line), "--model", model_file(tmp_path)]).stdout
    assert re.findall(r"file '(.*)'", said) == ["c.tif", *names[1:]]
    assert 0 < max(sizes) < 10_000


@pytest.mark.parametrize(
    "stop", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.campaign)]
)
def test_a_stopped_batch_resumes(tmp_path, stop):
    for index in range(24):
        write_scene(cloudy(), tmp_path / "in" / f"{index}.tif")
    out = tmp_path / "out"
    line = command(
        "batch", tmp_path / "in", "--out", out, "--model", model_file(tmp_path), "--json"
    )
    options = {"start_new_session": True, "stderr": subprocess.PIPE}
    # A shell's background jobs ignore Ctrl-C, and so would their children.
    options["preexec_fn"] = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*line, "--workers", "2"], **options) as first:
        while len(list(out.glob("*/ledger.npz"))) < 2 and first.poll() is None:
            time.sleep(0.005)
        os.killpg(first.pid, stop)
        assert b"Traceback" not in first.communicate()[1] and first.returncode
    finished = {
        path.parent / "scene.rhb": path.stat().st_mtime_ns for path in out.glob("*/ledger.npz")
    }
    results = json.loads(subprocess.check_output([*line, "--workers", "1"]))
    assert results["kept"] == 24 > results["reused"] == len(finished)
    assert all(path.stat().st_mtime_ns <= stamp for path, stamp in finished.items())
    assert not list(out.rglob(".partial-*"))


def test_a_cluster_is_reached_by_its_address(folder, tmp_path):
    from cloudsieve.cluster import open_cluster

    mission = Mission().override(model=model_file(tmp_path), **PAPERS_RULE)
    with open_cluster(workers=1) as client:
        done = batch(folder, tmp_path / "out", mission=mission, scheduler=client.scheduler.address)
    assert (done.kept, done.dropped, done.failed) == (2, 1, 1)


def test_scenes_of_one_name_get_folders_of_their_own(tmp_path):
    for name in ("a.tif", "A.png", "b.tif", "b.label.png", "b.mask.tif"):
        (tmp_path / name).touch()
    found = [(e.name, e.label and e.label.name) for e in find_scenes(tmp_path, tmp_path / "out")]
    assert found == [("A.png~1", None), ("a.tif~2", None), ("b", "b.label.png")]


def test_a_manifest_with_a_missing_file_loses_only_that_scene(folder):
    (folder / "manifest.csv").write_text("image\nclear.tif\ngone.tif\n")
    done = screened(folder)
    assert done["clear"].decision == "keep" and "gone.tif does not exist" in done["gone"].error


def test_a_folder_with_no_scenes_is_refused(tmp_path):
    with pytest.raises(BadInput, match="holds no scenes"):
        batch(tmp_path, tmp_path / "out")
