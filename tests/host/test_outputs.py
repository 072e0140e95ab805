"""What every command promises of the files that it writes."""

import resource
import shutil
import sys
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import rasterio
from rasterio.enums import Resampling

from cloudsieve.cli import main
from cloudsieve.scenes import write_scene
from tests.host.making import cloudy, model_file, opened, read

# The last command of each line is the one under test.
QUICK = [
    "run scenes/a.tif --engine golden --out out",
    "decode one/scene.rhb --out out/a.tif",
    "decode one/scene.rhb --out out/a.j2c",
    "decode strip/scene.rhb --out out/a.tif",
    "decode strip/scene.rhb --out out/a.j2c",
    "decode strip --out out",
    "downlink one --out out/pass.bin",
    "downlink one --out pass.bin; receive pass.bin --out out",
    "request one/scene.rhb --out out/request.bin",
    "export firmware --out out",
]
# `export component` is absent: Yosys keeps its memory in a file, which the limit would hit first.
SLOW = [
    "batch scenes --out screened --workers 1; plan screened --out out",
    "demo --engine golden --out out",
    "demo --camera bayer --engine golden --out out",
    "calibrate data/even/0.tif --out out/columns.csv",
    "export rtl --out out",
    "model compile net.onnx scenes/a.tif --out out",
    "eval data/manifest.csv --out out",
    "train data/manifest.csv --steps 2 --folds 2 --out out/net.onnx",
    "anomaly train data/manifest.csv --steps 2 --out out/detector.onnx",
    "autoencoder encode scenes/a.tif --model cae.onnx --out out/a.cae",
    "autoencoder encode scenes/a.tif --model cae.onnx --out a.cae;"
    "autoencoder decode a.cae --model cae.onnx --out out/a.tif",
    "study wavelets data/manifest.csv --quick --workers 1 --out out",
    "bench lossy scenes/a.tif --plot out/lossy.png",
]


def cloudsieve(line):
    with (
        mock.patch.object(sys, "argv", ["cloudsieve", *line.split()]),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return ended.value.code


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    with chdir(folder):
        write_scene(cloudy(), "scenes/a.tif")
        for line in (
            "run scenes/a.tif --engine golden --out one",
            "run scenes/a.tif --engine golden --segment-rows 32 --out strip",
        ):
            assert cloudsieve(line) == 0
    return folder


@pytest.fixture(autouse=True)
def workplace(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))


@contextmanager
def disk_full_at(size):
    """No file may grow past ``size``. Python ignores the signal, so the write fails instead."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def outputs():
    files = (path for path in Path("out").rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files}


def assert_survives_a_full_disk(line, capsys):
    *preparations, line = line.split(";")
    assert not any(map(cloudsieve, [*preparations, line]))
    before = outputs()
    sizes = sorted({len(content) for content in before.values()} - {0})
    for limit in {0, sizes[0] - 1, sizes[-1] // 2, sizes[-1] * 9 // 10, sizes[-1] - 1}:
        with disk_full_at(limit):
            status = cloudsieve(line)
        complaint = capsys.readouterr().err.splitlines()[-1]
        assert status == 2 and "could not write" in complaint, limit
        assert outputs() == before and not list(Path("out").rglob(".partial-*"))
    assert cloudsieve(line) == 0 and outputs().keys() == before.keys()


@pytest.mark.parametrize("line", QUICK)
def test_a_full_disk_leaves_the_old_outputs(line, capsys):
    assert_survives_a_full_disk(line, capsys)


@pytest.mark.campaign
@pytest.mark.parametrize("line", SLOW)
def test_a_full_disk_leaves_the_old_outputs_of_a_slow_command(line, capsys, dataset, torch):
    from cloudsieve.studies.autoencoder.network import Autoencoder

    Path("data").symlink_to(dataset.parent)
    shutil.copy(model_file(Path()), "net.onnx")
    Path("cae.onnx").write_bytes(Autoencoder().to_onnx().SerializeToString())
    assert_survives_a_full_disk(line, capsys)


def test_a_full_disk_leaves_a_batchs_old_scenes(capsys):
    line = "batch scenes --out out --workers 1"
    assert cloudsieve(line) == 0
    names = "scene.rhb", "mask.tif", "report.html", "summary.json"
    before = {name: Path("out/a", name).read_bytes() for name in names}
    for limit in (0, 1000, len(before["report.html"]) // 2):
        with disk_full_at(limit):
            assert cloudsieve(f"{line} --step 4") == 2
        assert "could not write" in "".join(capsys.readouterr())
        assert {name: Path("out/a", name).read_bytes() for name in names} == before
    assert cloudsieve(line) == 0


@pytest.mark.parametrize(
    "line",
    ["init out/mission.toml", pytest.param("vectors --out out/v", marks=pytest.mark.campaign)],
)
def test_a_command_that_never_replaces_leaves_nothing_on_a_full_disk(line, capsys):
    assert cloudsieve(line.replace("out/", "first/")) == 0  # This fills the caches.
    for limit in (0, 1000):
        with disk_full_at(limit):
            assert cloudsieve(line) == 2
        assert "could not write" in capsys.readouterr().err and not list(Path("out").iterdir())


def test_decode_spares_the_original_unless_forced(capsys):
    original = Path("scenes/a.tif").read_bytes()
    assert cloudsieve("decode strip --out scenes/a.j2c") == 0  # Its mask must not vouch for a.tif.
    assert cloudsieve("decode strip --out scenes/a.tif") == 2
    assert "--force" in capsys.readouterr().err and Path("scenes/a.tif").read_bytes() == original
    assert cloudsieve("decode strip --out scenes/a.tif --force") == 0
    assert Path("scenes/a.tif").read_bytes() != original


def test_decode_replaces_what_release_0_2_0_wrote():
    for name in ("tif", "mask.tif", "j2c"):
        shutil.copy(Path(__file__).parent / "ground" / "samples" / f"decoded-0.2.0.{name}", ".")
    for name in ("tif", "j2c"):
        assert cloudsieve(f"decode strip --out decoded-0.2.0.{name}") == 0
    assert read("decoded-0.2.0.tif").shape == cloudy().pixels.shape


def test_a_viewer_sees_the_new_picture_and_not_its_old_overviews():
    assert cloudsieve("decode strip --out a.tif") == 0
    with rasterio.Env(TIFF_USE_OVR=True), opened("a.tif", "r+") as file:
        file.build_overviews([2], Resampling.nearest)
    assert Path("a.tif.ovr").exists()
    assert cloudsieve("run scenes/a.tif --engine golden --no-blank --out whole") == 0
    assert cloudsieve("decode whole --out a.tif") == 0
    with opened("a.tif") as file:
        assert np.all(file.read(out_shape=(4, 48, 56)))
