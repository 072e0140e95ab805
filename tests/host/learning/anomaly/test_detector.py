"""Training a detector, and the shipped one's figures on simulated defects."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve import Mission, evaluate_detector, generate_scene, train_detector
from cloudsieve.learning.anomaly.defects import DEFECTS, with_dust
from cloudsieve.learning.metrics import roc
from cloudsieve.models import DETECTOR, find_model
from cloudsieve.scenes import write_scene
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve_firmware.compiler.runtime import run_quantised
from cloudsieve_golden.model import load_detector
from tests.firmware.graphs import harsh_inputs
from tests.host.learning.making import write_dataset

scores = st.lists(st.integers(0, 9), min_size=1, max_size=20)


@given(scores, scores)
def test_the_auc_is_the_chance_that_the_strange_one_scores_higher(ordinary, strange):
    assert roc(ordinary, strange).auc == pytest.approx(
        (np.sign(np.subtract.outer(strange, ordinary)).mean() + 1) / 2
    )


@pytest.mark.parametrize("name", DEFECTS)
def test_a_defect_leaves_no_data_as_it_is(rng, name):
    scene = generate_scene(200, 200)[0]
    scene.pixels[:, :20] = 0
    spoiled = DEFECTS[name](replace(scene, fill=0), rng).pixels
    assert not spoiled[:, :20].any() and spoiled[:, 20:].all()
    changed = (spoiled != scene.pixels)[:, 20:].any(axis=0).mean()
    assert changed == pytest.approx(1 if "dust" in name else 0.05, abs=0.005)


def test_onnxruntime_gives_the_detectors_integers(rng):
    path = find_model(DETECTOR, "53", 4, (DETECTOR,))
    network = load_detector(path).network
    planes = harsh_inputs(rng, network.planes, 20, 20)
    expected = run_quantised(path.read_bytes(), network, planes)
    np.testing.assert_array_equal(network.run(planes), expected)


def test_a_detector_learns_from_unlabelled_scenes(tmp_path, rng):
    pytest.importorskip("torch", reason="needs the train extra")
    manifest = write_dataset(tmp_path, side=96)
    rows = (line.split(",") for line in manifest.read_text().split())
    manifest.write_text("\n".join(f"{image},{split}" for image, _, split in rows))
    trained = train_detector(manifest, tmp_path / "own.onnx", steps=150)
    flagged, frames = trained.out_of_fold.flagged["ordinary"]
    assert flagged == 0 and frames == 4 * 4  # Each scene, and three other views of it.
    write_scene(with_dust(generate_scene(96, 96)[0], rng), tmp_path / "storms" / "a.tif")
    reading = Reading(Mission().override(detector=str(tmp_path / "own.onnx")))
    tested = evaluate_detector(manifest, reading=reading, dust=tmp_path / "storms").scenes
    assert tested.rocs["hot pixels"].auc == 1 and tested.flagged["real dust"][1] == 1


@pytest.fixture(scope="module")
def tested(shared_data):
    return evaluate_detector(shared_data)


@pytest.mark.parametrize("frames", ["scenes", "sub_scenes"])
def test_the_shipped_detector_meets_its_goals(tested, frames):
    figures = getattr(tested, frames)
    assert min(figures.rocs["dead pixels"].auc, figures.rocs["hot pixels"].auc) >= 0.99
    assert figures.rocs["simulated dust"].auc >= 0.85
    flagged, ordinary = figures.flagged["ordinary"]
    assert flagged <= 0.02 * ordinary
