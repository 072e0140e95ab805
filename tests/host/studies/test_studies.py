"""The job runner, and each study at its quick size."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from cloudsieve import generate_scene, study_autoencoder, study_backbones, study_bit_depth
from cloudsieve.errors import BadInput
from cloudsieve.jobs import Job, run_jobs
from cloudsieve.scenes import Calibration, write_scene
from cloudsieve.scenes.datasets.entries import Entry
from cloudsieve.studies.autoencoder.codec import Codec
from cloudsieve.studies.bit_depth.experiments import at_depth, biome_of
from cloudsieve.studies.wavelets import paper
from cloudsieve.studies.wavelets.study import study_wavelets
from tests.host.learning.making import write_dataset
from tests.host.making import bare_scene


def square(number, log):
    with log.open("a") as file:
        file.write(f"{number} ")
    if number < 0:
        raise BadInput("a negative number")
    return {"square": number**2}


def test_finished_jobs_are_kept_even_when_another_fails(tmp_path):
    log = tmp_path / "log"

    def run(*numbers):
        jobs = [Job(f"n{number}", partial(square, number, log)) for number in numbers]
        return [result["square"] for result in run_jobs(jobs, tmp_path, workers=1)]

    with pytest.raises(BadInput, match="a negative number"):
        run(3, -1, 2)
    assert run(2, 4, 3) == [4, 16, 9]
    assert sorted(log.read_text().split()) == ["-1", "2", "3", "4"]


@pytest.mark.campaign
def test_the_quick_study(torch, dataset, tmp_path, monkeypatch):
    study = study_wavelets(dataset, tmp_path, quick=True, workers=1)
    assert len(study.runs) == len(paper.TITLES) * len(paper.WAVELET_TABLES)
    cycles = [study.run(name, "haar", 4)["arm_cycles_per_megapixel"] for name in paper.TITLES]
    assert cycles == sorted(cycles, reverse=True)
    tables = (tmp_path / "tables.md").read_text()
    assert all(f"Table {number}:" in tables for number in range(3, 8))
    row = next(line for line in tables.splitlines() if line.startswith("| MobU-Net"))
    ours = 100 * study.run("mobunet", "haar", 4)["cells"]["accuracy"]["value"]
    assert f"| {ours:.1f} / " in row and "93.1 / 84.2 / 88.4" in row
    assert all((tmp_path / x).read_bytes()[1:4] == b"PNG" for x in ("losses.png", "accuracy.png"))
    assert json.loads((tmp_path / "results.json").read_text())["runs"] == study.runs

    monkeypatch.delattr("cloudsieve.jobs.open_cluster")
    assert study_wavelets(dataset, tmp_path, quick=True) == study


def test_a_study_refuses_to_score_its_training_scenes(torch, dataset, tmp_path):
    (tmp_path / "manifest.csv").write_text(f"image,label\n{dataset},{dataset}\n")
    with pytest.raises(BadInput, match="split column"):
        study_wavelets(tmp_path, tmp_path / "out")


@pytest.mark.campaign
def test_the_quick_backbone_study_downloads_nothing(torch, dataset, tmp_path, monkeypatch):
    monkeypatch.delattr("cloudsieve.studies.backbones.network.hub_weights")
    study = study_backbones(dataset, tmp_path, quick=True, workers=1)
    work = {name: run["multiply_adds_per_pixel"] for name, run in study.runs.items()}
    assert sorted(work, key=work.get) == ["flight", "simple", "resnet18", "vgg16"]
    assert study.runs["simple"]["bands"] == 4
    assert study.runs["flight"]["scores"]["accuracy"]["value"] > 0.8
    assert "74.48" in (tmp_path / "tables.md").read_text()
    assert (tmp_path / "errors.png").read_bytes()[1:4] == b"PNG"


def test_the_quick_bit_depth_study(torch, dataset, tmp_path):
    study = study_bit_depth(dataset, tmp_path, quick=True, workers=1)
    assert len({(run["depth"], run["scaled"]) for run in study.runs}) == 8
    assert all(np.sum([*run["counts"].values()]) == 2 * 160**2 for run in study.runs)
    assert study.flight[0] != study.flight[-1] and np.sum(study.flight) == 4 * 2 * 160**2
    bits = study.bits_per_sample("All")
    assert bits == sorted(set(bits), reverse=True)
    assert "| odd " in (tmp_path / "tables.md").read_text()


def test_the_full_bit_depth_study_keeps_each_biome_apart(torch, dataset, tmp_path, monkeypatch):
    from cloudsieve.studies.bit_depth import study as bit_depth

    monkeypatch.setattr(bit_depth, "_FULL", bit_depth.Plan(2, None, width=2, crop=32, batch=2))
    study = study_bit_depth(dataset, tmp_path, full=True, workers=1)
    assert [list(run["counts"]) for run in study.runs] == [["even"]] * 8 + [["odd"]] * 8
    assert {run["steps"] for run in study.runs} == {2}


@pytest.mark.parametrize(
    ("scale", "offset", "expected"), [(2e-5, -0.1, [0, 39, 255]), (1e-4, 0, [0, 156, 255])]
)
def test_a_shallower_camera_spans_the_same_reflectance(scale, offset, expected):
    samples = np.array([[[0, 10_000, 65_535]]], np.uint16)
    scene = bare_scene(samples, calibration=Calibration((scale,), (offset,), ""))
    assert at_depth(samples, scene, 8).ravel().tolist() == expected
    np.testing.assert_array_equal(at_depth(samples, scene, 16), samples)


@pytest.mark.parametrize(
    ("group", "file", "biome"),
    [("biome", "SnowIce_01.tif", "Snow/Ice"), ("grass", "LC8", "Grass/Crops"), ("own", "a", "own")],
)
def test_a_biome_is_found_by_group_or_file(group, file, biome):
    assert biome_of(Entry(file, Path(file), None, group=group)) == biome


def test_the_quick_autoencoder_study(torch, tmp_path):
    write_scene(generate_scene(256, 256, seed=9)[0], tmp_path / "storms" / "a.tif")
    data, out = write_dataset(tmp_path / "data", 2, 2, side=256), tmp_path / "out"
    study = study_autoencoder(data, out, quick=True, dust=tmp_path / "storms")
    assert list(study.scores["rocs"]) == [
        "dead pixels",
        "hot pixels",
        "simulated dust",
        "real dust",
    ]
    assert study.scores["rocs"]["hot pixels"]["auc"] == 1
    ssims, sizes = np.array(study.scores["wavelet"]).T
    assert sizes[0] < study.scores["coders"]["packed"][1] < sizes[-1] and ssims[-1] > 0.99
    assert study.on_board.scenes.flagged["real dust"] == (0, 1)
    assert (
        Codec((out / "autoencoder.onnx").read_bytes()).latents(np.zeros((256, 256), "f4")).size
        == 8192
    )


@pytest.mark.parametrize(
    ("options", "message"), [({"steps": 0}, "--steps"), ({"quick": True, "full": True}, "not both")]
)
@pytest.mark.parametrize("study", [study_backbones, study_bit_depth, study_autoencoder])
def test_a_size_that_cannot_be_is_refused(tmp_path, study, options, message):
    with pytest.raises(BadInput, match=message):
        study(tmp_path, tmp_path, **options)
