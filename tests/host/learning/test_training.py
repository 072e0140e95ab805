"""The networks, the crops that they learn from, and `train` from end to end."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import cloudsieve
from cloudsieve.errors import BadInput
from cloudsieve.learning.cameras import SimulatedCamera, ground_of
from cloudsieve.learning.cloud import augment
from cloudsieve.learning.cloud.comparison import compared
from cloudsieve.learning.cloud.evaluate import evaluate
from cloudsieve.learning.cloud.recipe import NETWORKS, Recipe
from cloudsieve.learning.cloud.train import split_into_folds, train
from cloudsieve.learning.cloud.views import CLOUD, LABELLED, prepare
from cloudsieve.learning.tables import comparison_text
from cloudsieve.mission import Mission
from cloudsieve.models import NAMES, find_model
from cloudsieve.scenes import generate_scene, write_scene
from cloudsieve.scenes.datasets.catalogue import open_dataset
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve.scenes.datasets.samples import sample_of
from cloudsieve_firmware.compiler.quantiser import cloud_layers, run_float
from cloudsieve_golden.features import Plane
from cloudsieve_golden.model import Declaration, load_model
from tests.host.learning.making import write_image
from tests.host.making import rhb_of, write

HAAR_2 = Reading(Mission().override(wavelet="haar", levels=2))


def declared_for(levels, wavelet="53"):
    return Declaration(Recipe().inputs(levels, wavelet), wavelet, levels, despeckle=True)


@pytest.fixture(scope="module")
def scenes(dataset):
    return prepare(open_dataset(dataset), HAAR_2, declared_for(2, "haar"), views=60)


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
    for change in ("_change_ground", "_add_thin_cloud", "_change_light"):
        monkeypatch.setattr(augment, change, lambda crops: None)
    camera = SimulatedCamera(depth=8, cuts=((300, 0.3),))
    monkeypatch.setattr("cloudsieve.learning.cloud.views.random_camera", lambda rng: camera)
    declared = declared_for(4)
    (scene,) = prepare(open_dataset(dataset)[:1], Reading(), declared, views=1)
    planes, cloud, _ = augment.draw_crops([scene], declared.inputs, 1, rng)
    (trial,) = scene.trials
    difference = planes[0, :10, :10].transpose(2, 0, 1) - trial.features(declared.inputs).astype(
        int
    )
    # Half a texture code, and rounding, come to two steps. Cells at the edges differ in area.
    assert np.abs(difference[:, 1:-1, 1:-1]).max() <= 2
    assert np.abs(difference[:, 1:-1, 1:-1].mean(axis=(1, 2))).max() < 1
    shares = trial.cloud / np.maximum(trial.labelled, 1)
    assert cloud[0, :10, :10] == pytest.approx(shares, abs=1e-3)


@pytest.mark.parametrize("wavelet", ["53", "haar", "sym2"])
def test_the_bias_makes_8_bits_as_bright_as_16(rng, wavelet):
    scene, truth = generate_scene(200, 200, cloud=0)
    ground = ground_of(scene, truth.astype(np.uint8), ["red"])
    mission, bias = Mission().override(wavelet=wavelet), Recipe().inputs(4, wavelet).mll_bias_steps
    shallow, deep = (
        sample_of(*SimulatedCamera(depth=depth).record(ground, rng), mission, despeckle=True)
        for depth in (8, 16)
    )
    red, step = Plane("reflectance", "red"), 1.5 / 255
    assert abs(np.mean(shallow.measure(red) - deep.measure(red))) > step
    assert abs(np.mean(shallow.measure(red, bias) - deep.measure(red, bias))) < 0.4 * step


def test_labels_follow_their_pixels_through_every_camera(scenes):
    views = [view for scene in scenes for view in scene.views]
    assert len({view.tobytes() for view in views}) == len(views) >= 60
    whole_cells = (view[[0, CLOUD]][:, view[LABELLED] == 1] for view in views)
    fits = [np.corrcoef(cells)[0, 1] for cells in whole_cells if cells.size and np.ptp(cells[1])]
    assert np.median(fits) > 0.75 and np.quantile(fits, 0.1) > 0.5


@pytest.mark.parametrize("name", NAMES)
def test_fine_tuning_starts_from_the_integer_network(torch, name):
    from cloudsieve.learning.cloud.networks import build, cloud_logit, load_integers, name_of

    model = load_model(find_model(name, "53", 4))
    assert name_of(model.network) == name
    network = build(name, model.network.planes).eval()
    load_integers(network, model.network)
    scene, truth = generate_scene(256, 256)
    sample = sample_of(scene, truth.astype(np.uint8), Mission(), despeckle=True)
    planes = sample.features(model.declaration.inputs)
    floats = cloud_logit(network(torch.from_numpy(planes[None] / np.float32(32)))).detach().numpy()
    assert np.abs(floats[0].clip(-8, 8) - model.logits(planes)).mean() < 0.15


def test_a_few_frames_adapt_a_shipped_model_to_a_strange_camera(torch, tmp_path, rng):
    rows = ["image,label,split"]
    for seed in range(4):
        scene, truth = generate_scene(128, 128, seed=seed, cloud=0.4)
        # Its calibration is so wrong that cloud looks like dark, red ground.
        gains = np.array([0.25, 0.35, 0.5, 1])[:, None, None]
        write_scene(
            replace(scene, pixels=(scene.pixels * gains).astype("u2")), tmp_path / f"{seed}.tif"
        )
        write_image(tmp_path / f"{seed}.png", truth.astype(np.uint8), "PNG")
        rows.append(f"{seed}.tif,{seed}.png,{'train' if seed < 2 else 'test'}")
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    out, recipe = tmp_path / "own.onnx", Recipe(steps=120, batch=2)
    result = train(tmp_path, out, recipe, start="mobunet-slim", reading=HAAR_2, cameras=["clean"])
    before, after = (
        evaluate(tmp_path, reading=Reading(HAAR_2.mission.override(model=model))).overall
        for model in ("mobunet-slim", str(out))
    )
    assert before.cells["accuracy"].value < 0.75 and after.cells["accuracy"].value > 0.85
    parent = load_model(find_model("mobunet-slim", "haar", 2)).declaration
    assert result.blank_threshold >= parent.blank_threshold and result.cameras["clean"].scenes == 2
    assert result.parent.scores.scenes == 2 and "accuracy" not in result.parent.worse_in
    with pytest.raises(BadInput, match="would overwrite"):
        train(tmp_path, out, recipe, start=out, reading=HAAR_2)
    with pytest.raises(BadInput, match="needs --levels 4"):
        train(tmp_path, out, recipe, start=find_model("mobunet-slim", "53", 4), reading=HAAR_2)


def test_requested_areas_adapt_the_default_model_and_both_are_scored(torch, tmp_path):
    """Each scene was dropped, so only its preview and one area are on the ground."""
    rows = ["image,label"]
    for seed, cloud in enumerate((0.1, 0.8, 0.2, 0.7)):
        scene, truth = generate_scene(256, 256, seed=seed, cloud=cloud)
        tinted = replace(
            scene, pixels=(scene.pixels * [[[0.5]], [[0.7]], [[1]], [[1]]]).astype("u2")
        )
        (tmp_path / f"{seed}.rhb").write_bytes(rhb_of(tinted, ["16,0,160,176"], max_cloud=0))
        write_image(tmp_path / f"{seed}.png", truth.astype(np.uint8), "PNG")
        rows.append(f"{seed}.rhb,{seed}.png")
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    recipe = Recipe(steps=80, folds=2, batch=4)
    result = train(tmp_path, tmp_path / "own.onnx", recipe, start="mobunet-slim")
    before, after = result.parent.scores, result.out_of_fold.overall
    assert before == evaluate(tmp_path).overall
    assert result.not_arrived["1.rhb"] == pytest.approx(1 - 160 * 176 / 256**2)
    assert after.pixels["accuracy"].value > before.pixels["accuracy"].value + 0.05


def test_a_model_that_got_worse_is_called_worse(dataset):
    good = evaluate(dataset).overall
    timid = evaluate(dataset, reading=Reading(Mission().override(cloud_threshold=0.93))).overall
    recalls = [f"{100 * each.pixels['recall'].value:.1f}" for each in (good, timid)]
    text = comparison_text(compared("old", good, timid), "new", timid)
    assert "new is WORSE than old" in text and "Keep old" in text
    assert "recall fell from {}% to {}%".format(*recalls) in text
    assert comparison_text(compared("old", good, good), "new", good).endswith(
        "new is no worse than old on these scenes."
    )


def test_a_model_may_read_a_band_beyond_the_first_four(torch, tmp_path):
    names, rows = ["blue", "green", "red", "nir", "rededge", "swir"], ["image,label"]
    for seed in range(2):
        scene, truth = generate_scene(96, 96, seed=seed, cloud=0.4)
        # Only the last band shows the cloud.
        pixels = np.concatenate([np.full((5, 96, 96), 1000, np.uint16), scene.pixels[:1]])
        write(tmp_path / f"{seed}.tif", pixels, names, 1e-4)
        write_image(tmp_path / f"{seed}.png", truth.astype(np.uint8), "PNG")
        rows.append(f"{seed}.tif,{seed}.png")
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    out, recipe = tmp_path / "swir.onnx", Recipe(bands=("swir",), steps=60, folds=2, batch=2)
    train(tmp_path, out, recipe, reading=HAAR_2)
    mission = HAAR_2.mission.override(model=str(out))
    scored = evaluate(tmp_path, reading=Reading(mission), cameras=["clean"])
    assert (
        min(each.cells["kappa"].value for each in (scored.overall, scored.cameras["clean"])) > 0.6
    )
    summary = cloudsieve.run(tmp_path / "0.tif", tmp_path / "run", mission=mission, engine="golden")
    assert summary.cloud_fraction == pytest.approx(0.4, abs=0.15)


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
    assert [event for event in heard if event[0] not in ("survey", "simulate cameras")] == [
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
        ({"bands": tuple("abcde")}, "a.onnx", "1 to 4 different names"),
        ({"steps": 0}, "a.onnx", "--steps must be"),
        ({"folds": 5}, "a.onnx", "at least 5 training scenes"),
        ({}, "manifest.csv", "ends in .onnx"),
    ],
)
def test_a_bad_request_is_explained(torch, dataset, tmp_path, options, out, message):
    with pytest.raises(BadInput, match=message):
        train(dataset, tmp_path / out, Recipe(**options))
