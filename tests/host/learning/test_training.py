"""The networks, the crops that they learn from, and `train` from end to end."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import cloudsieve
from cloudsieve.errors import BadInput
from cloudsieve.learning.cloud import augment
from cloudsieve.learning.cloud.evaluate import evaluate
from cloudsieve.learning.cloud.recipe import NETWORKS, Recipe
from cloudsieve.learning.cloud.train import split_into_folds, train
from cloudsieve.learning.cloud.views import prepare
from cloudsieve.mission import Mission
from cloudsieve.scenes.datasets.catalogue import open_dataset
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve_firmware.compiler.quantiser import cloud_layers, run_float
from cloudsieve_golden.model import Declaration, load_model

HAAR_2 = Reading(Mission().override(wavelet="haar", levels=2))


@pytest.fixture(scope="module")
def scenes(dataset):
    return prepare(open_dataset(dataset), HAAR_2, Recipe().inputs(2))


def test_mobunet_is_table_1(torch):
    from torch.utils.flop_counter import FlopCounterMode

    from cloudsieve.learning.cloud.networks import build

    network = build("mobunet", len(Recipe("mobunet").inputs(4).planes))
    with FlopCounterMode(display=False) as counter:
        assert network(torch.zeros(1, 4, 16, 16)).shape == (1, 2, 16, 16)
    assert counter.get_total_flops() == 2 * 12_746 * 16 * 16


@pytest.mark.parametrize("name", NETWORKS)
def test_the_compiler_reads_the_network_that_was_trained(torch, rng, name):
    from cloudsieve.learning.cloud.networks import build, cloud_logit, to_onnx

    inputs = Recipe(name).inputs(4)
    planes = rng.standard_normal((1, len(inputs.planes), 24, 40), np.float32)
    network = build(name, len(inputs.planes))
    torch.optim.swa_utils.update_bn([torch.from_numpy(planes)], network)
    layers = cloud_layers(to_onnx(network, len(inputs.planes)), Declaration(inputs))
    expected = cloud_logit(network.eval()(torch.from_numpy(planes))).detach().numpy()
    np.testing.assert_allclose(run_float(layers, planes[0]), expected, atol=1e-3)


def test_unaugmented_crops_hold_the_inputs_that_fly(dataset, monkeypatch, rng):
    for change in ("_change_ground", "_add_thin_cloud", "_change_camera"):
        monkeypatch.setattr(augment, change, lambda crops: None)
    inputs = Recipe().inputs(4)
    (scene,) = prepare(open_dataset(dataset)[:1], Reading(), inputs, turns=1)
    planes, cloud, _ = augment.draw_crops([scene], inputs, 1, rng)
    flown = scene.whole.features(inputs).astype(int)
    difference = planes[0, :10, :10].transpose(2, 0, 1) - flown
    # Half a texture code, and rounding, come to two steps of the input.
    assert np.abs(difference).max() <= 2 and np.abs(difference.mean(axis=(1, 2))).max() < 1
    assert cloud[0, :10, :10] == pytest.approx(scene.whole.cloud / scene.whole.labelled, abs=1e-3)


def test_labels_turn_with_their_pixels(scenes):
    views = scenes[0].views
    assert len({view.tobytes() for view in views}) == 8
    fits = np.array([np.corrcoef(view[[0, -2]][:, view[-1] == 1])[0, 1] for view in views])
    bordered = np.array([not view[-1].all() for view in views])
    assert bordered.sum() == 3
    assert fits.min() > 0.7 and np.ptp(fits[~bordered]) < 0.02


def test_patches_of_one_scene_share_a_fold(scenes):
    paired = [replace(x, entry=replace(x.entry, scene=f"s{n // 2}")) for n, x in enumerate(scenes)]
    folds = [sorted(x.entry.scene for x in fold) for fold in split_into_folds(paired, 3)]
    assert sorted(folds) == [["s0", "s0"], ["s1", "s1"], ["s2", "s2"]]


def test_a_trained_model_flies(torch, dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("CLOUDSIEVE_CACHE", str(tmp_path / "cache"))
    # Training must not so much as open a test scene.
    shutil.copytree(dataset.parent, tmp_path / "data")
    for entry in open_dataset(tmp_path / "data", "test"):
        entry.image.unlink()
    recipe, out = Recipe(bands=("green", "nir"), steps=150, folds=2, batch=4), tmp_path / "own.onnx"
    result = train(tmp_path / "data", out, recipe, reading=HAAR_2)
    declared = load_model(out).declaration
    assert (declared.wavelet, declared.levels, declared.inputs.bands) == ("haar", 2, recipe.bands)
    assert (
        declared.blank_threshold
        == json.loads((tmp_path / "own.json").read_text())["blank_threshold"]
    )
    assert result.out_of_fold.overall.scenes == 4
    assert not list((tmp_path / "cache").rglob("*.pt"))

    mission = HAAR_2.mission.override(model=str(out))
    scored = evaluate(dataset, reading=Reading(mission), float_model=tmp_path / "own.float.onnx")
    assert scored.overall.cells["kappa"].value > 0.7
    assert scored.float_cells["accuracy"].value == pytest.approx(
        scored.overall.cells["accuracy"].value, abs=0.01
    )
    image = open_dataset(dataset)[0].image
    assert cloudsieve.run(image, tmp_path / "run", mission=mission, engine="golden").cloud_fraction
    with pytest.raises(BadInput, match="was made for --wavelet haar"):
        evaluate(dataset, reading=Reading(mission.override(wavelet="53")))


def test_an_interrupted_run_resumes_to_the_same_bytes(torch, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("cloudsieve.learning.loop.ROUND", 4)
    recipe, heard = Recipe(steps=8, folds=2, batch=2), []

    def model(folder, recipe=recipe, **options):
        train(dataset, tmp_path / folder / "a.onnx", recipe, work=tmp_path / folder, **options)
        return (tmp_path / folder / "a.onnx").read_bytes()

    def interrupt(stage, done):
        if stage == "all scenes" and done > 4 / 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model("stopped", progress=interrupt)
    assert not (tmp_path / "stopped" / "a.onnx").exists()
    resumed = model("stopped", progress=lambda *event: heard.append(event))
    # Its last checkpoint is of step 4, and the batch norms are fixed after step 5.
    assert [event for event in heard if event[0] != "survey"] == [
        ("all scenes", step / 8) for step in (5, 6, 7, 8)
    ]
    assert resumed == model("whole")
    assert resumed != model("stopped", replace(recipe, seed=1))
    for checkpoint in (tmp_path / "whole").rglob("*.pt"):
        checkpoint.write_bytes(checkpoint.read_bytes()[:500])
    with pytest.raises(BadInput, match="damaged"):
        model("whole")


@pytest.mark.parametrize(
    ("options", "out", "message"),
    [
        ({"network": "vgg"}, "a.onnx", "not one of"),
        ({"bands": ("red", "red")}, "a.onnx", "different names"),
        ({"bands": ("swir",)}, "a.onnx", "has no swir band"),
        ({"steps": 0}, "a.onnx", "--steps must be"),
        ({"folds": 5}, "a.onnx", "at least 5 training scenes"),
        ({}, "manifest.csv", "ends in .onnx"),
    ],
)
def test_a_bad_request_is_explained(torch, dataset, tmp_path, options, out, message):
    with pytest.raises(BadInput, match=message):
        train(dataset, tmp_path / out, Recipe(**options))


def test_a_fallback_is_trained_on_stuck_pixels_and_on_some_sound_scenes(dataset):
    entries, inputs = open_dataset(dataset, "train")[:1], Recipe().inputs(4)
    (sound,), (stuck,) = (
        prepare(entries, Reading(), inputs, stuck_pixels=x) for x in (False, True)
    )
    same = [np.array_equal(*pair) for pair in zip(sound.views, stuck.views, strict=True)]
    assert same == [False, True, False, False, False, True, False, False]
    assert stuck.whole.survey.texture.mean() > sound.whole.survey.texture.mean()
