"""Metrics against worked examples, thresholds, and `eval` against the masks that `run` writes."""

import json
import subprocess
import sys
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cloudsieve
from cloudsieve.errors import BadInput
from cloudsieve.learning.cameras import CAMERAS
from cloudsieve.learning.cloud import maps, thresholds
from cloudsieve.learning.cloud.evaluate import evaluate
from cloudsieve.learning.cloud.recipe import Recipe
from cloudsieve.learning.metrics import Score, measures, scores
from cloudsieve.learning.tables import cameras_text, table
from cloudsieve.mission import Mission
from cloudsieve.scenes import generate_scene, write_scene
from cloudsieve.scenes.datasets.catalogue import open_dataset
from cloudsieve.scenes.datasets.entries import Label, Reading, opened
from cloudsieve.scenes.datasets.samples import sample_of
from cloudsieve_golden.model import Declaration
from cloudsieve_golden.screening import cells
from tests.host.learning.making import write_image


def test_measures_of_a_worked_example():
    expected = {
        "accuracy": 0.7,
        "precision": 2 / 3,
        "recall": 0.8,
        "specificity": 0.6,
        "f1": 8 / 11,
        "jaccard": 4 / 7,
        "kappa": 0.4,
        "paper_f1": 1.12 / 1.5,
    }
    assert measures(np.array([20, 10, 5, 15])) == pytest.approx(expected)


def test_intervals_come_from_scenes_not_pixels():
    right, wrong = [10**6, 0, 0, 10**6], [0, 10**6, 10**6, 0]
    accuracy = scores(np.array([right] * 50 + [wrong] * 50))["accuracy"]
    # A hundred tosses of a coin.
    assert (accuracy.low, accuracy.value, accuracy.high) == pytest.approx(
        (0.4, 0.5, 0.6), abs=0.011
    )
    assert scores(np.array([right]))["accuracy"] == Score(1.0)
    assert scores(np.array([[0, 0, 0, 9]] * 2))["recall"] == Score(None)


@given(
    st.integers(1, 70),
    st.integers(1, 600),
    st.sampled_from(["53", "haar", "sym2"]),
    st.integers(2, 4),
)
def test_each_labelled_pixel_with_data_is_counted_in_its_cell(height, width, wavelet, levels):
    rng = np.random.default_rng(width)
    has_data = rng.random((height, width)) < 0.8
    scene = generate_scene(8, 8)[0]
    scene = replace(scene, pixels=np.ones((4, 1, 1), np.uint16) * has_data, fill=0)
    labels = rng.integers(0, 4, has_data.shape, np.uint8)
    sample = sample_of(scene, labels, Mission().override(wavelet=wavelet, levels=levels))
    owner = cells.expand(
        sample.capture.coding, np.arange(sample.cloud.size).reshape(sample.cloud.shape)
    )
    for counts, kinds in ((sample.clear, (0, 2)), (sample.cloud, (1,)), (sample.snow, (2,))):
        wanted = np.bincount(owner[has_data & np.isin(labels, kinds)], minlength=counts.size)
        assert np.array_equal(counts.ravel(), wanted)


def predicted(*kinds):
    """A row of cells from (count, is cloud, probability) triples."""
    counts, cloud, probability = map(np.array, zip(*kinds, strict=True))
    cloud, probability = cloud.repeat(counts)[None], probability.repeat(counts)[None]
    scene = replace(generate_scene(8, 8)[0], pixels=np.ones((4, 4, 4 * cloud.size), np.uint16))
    labels = cloud.repeat(4, 0).repeat(4, 1).astype(np.uint8)
    sample = sample_of(scene, labels, Mission().override(wavelet="haar", levels=2))
    return sample, np.log(probability / (1 - probability)).astype(np.float32)


def test_the_blanking_threshold_spares_clear_ground():
    scene = predicted((980, False, 0.1), (13, False, 0.9), (7, False, 0.99), (500, True, 0.95))
    assert 0.9 < thresholds.blank_threshold([scene]) < 0.91
    assert thresholds.blank_threshold([predicted((9, False, 0.99999), (9, True, 0.9))]) == 1
    assert thresholds.blank_threshold([predicted((9, True, 0.9))]) == 1


def test_the_cloud_threshold_is_the_lowest_of_the_most_accurate():
    scene = predicted((500, False, 0.3), (300, True, 0.5), (200, True, 0.9))
    assert 0.3 < thresholds.cloud_threshold([scene]) < 0.32


def test_a_fine_tuned_model_keeps_its_parents_cloud_threshold_and_is_no_bolder():
    declared = Declaration(Recipe().inputs(2), "haar", 2)
    frames = [predicted((3000, False, 0.1), (1000, True, 0.6))]
    own = thresholds.with_thresholds(declared, frames)
    assert own.cloud_threshold < 0.3 and own.blank_threshold < 0.9
    parent = replace(declared, cloud_threshold=0.4, blank_threshold=0.97)
    assert thresholds.with_thresholds(declared, frames, parent) == parent


def test_eval_scores_the_mask_that_run_writes(dataset, tmp_path):
    result = evaluate(dataset, out=tmp_path / "eval")
    entries, counts = open_dataset(dataset, "test"), np.zeros(4, int)
    blanking = Mission().override(blank=True)
    for entry, picture in zip(entries, sorted((tmp_path / "eval/maps").iterdir()), strict=True):
        cloudsieve.run(entry.image, tmp_path / "run", mission=blanking, engine="golden")
        with opened(tmp_path / "run" / "mask.tif") as file:
            mask, truth = file.read(1), entry.read_labels() == Label.CLOUD
        kinds = [(mask > 0) & truth, (mask > 0) & ~truth, (mask == 0) & truth, (mask == 0) & ~truth]
        counts += np.sum(kinds, axis=(1, 2))
        errors = imagecodecs.png_decode(picture.read_bytes())[:, -mask.shape[1] :]
        for kind, colour in zip(
            kinds, (maps.HIT, maps.FALSE_ALARM, maps.MISS, maps.GROUND), strict=True
        ):
            assert np.array_equal((errors == colour).all(axis=-1), kind)
        blanked = result.scenes[entry.name].blanked
        assert blanked["cloud"].count == np.sum((mask == 2) & truth) > 0
        assert blanked["clear"].count == np.sum((mask == 2) & ~truth)
    assert {k: v.value for k, v in result.overall.pixels.items()} == pytest.approx(measures(counts))
    assert list(result.groups) == ["even", "odd"]
    assert json.loads((tmp_path / "eval/scores.json").read_text())["digest"] == result.digest


def test_sub_scenes_are_counted_by_their_true_cloud(tmp_path):
    scene, _ = generate_scene(300, 1250, cloud=0.4)
    labels = np.zeros((300, 1250), np.uint8)
    labels[:, 600:900], labels[:200, 900:] = 1, 1
    write_scene(scene, tmp_path / "a.tif")
    write_image(tmp_path / "a.label.tif", labels)
    (tmp_path / "manifest.csv").write_text("image,label\na.tif,a.label.tif\n")
    for limit, drops in ((0, (2, 1)), (1, (0, 0))):
        result = evaluate(tmp_path, reading=Reading(Mission().override(max_cloud=limit)))
        clear, overcast, _ = result.overall.dropped.values()
        assert (result.overall.lost.fraction == 1) == (limit == 0)
        assert ((clear.count, overcast.count), (clear.of, overcast.of)) == (drops, (2, 1))


def test_every_camera_gets_a_row(dataset):
    result = evaluate(dataset, groups=["odd"], cameras=CAMERAS)
    rows = cameras_text(result.cameras).splitlines()[4:]
    assert [row.split("|")[1].strip() for row in rows] == list(CAMERAS)
    stored, clean = result.overall, result.cameras["clean"]
    assert clean.pixels["accuracy"].value == pytest.approx(
        stored.pixels["accuracy"].value, abs=0.02
    )
    assert result.cameras["binned 2x2"].lost.of == pytest.approx(stored.lost.of / 4, rel=0.02)
    with pytest.raises(BadInput, match="no camera 'pinhole'"):
        evaluate(dataset, cameras=["pinhole"])


def test_scenes_that_cannot_be_screened_are_not_scored_in_silence(dataset, tmp_path):
    entry = open_dataset(dataset)[0]
    write_image(tmp_path / "bare.tif", entry.read_scene(Reading()).pixels)
    rows = f"image,label\nbare.tif,{entry.label}\n"
    (tmp_path / "manifest.csv").write_text(rows)
    with pytest.raises(BadInput, match="screened none"):
        evaluate(tmp_path)
    (tmp_path / "manifest.csv").write_text(f"{rows}{entry.image},{entry.label}\n")
    assert list(evaluate(tmp_path).overall.not_screened) == ["bare.tif"]


def test_names_cannot_break_a_table():
    assert table(["a"], [["x|\x1b\n"]]).splitlines()[2:] == ["| x\\|?? |"]


def test_eval_needs_no_torch_and_train_names_its_extra(dataset, tmp_path):
    def command(*words):
        script = "import sys; sys.modules['torch'] = None; from cloudsieve.cli import main; main()"
        return subprocess.run(
            [sys.executable, "-c", script, *words], capture_output=True, text=True
        )

    scored = command("eval", dataset, "--per-scene")
    assert scored.returncode == 0 and "| even/4.tif " in scored.stdout, scored.stderr
    refused = command("train", dataset, "--out", tmp_path / "a.onnx")
    assert refused.returncode == 1 and "pip install 'cloudsieve[train]'" in refused.stderr
