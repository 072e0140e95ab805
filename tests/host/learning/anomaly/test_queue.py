"""Anomalies from a run to a plan, and a sensor that fails for good."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from cloudsieve import Mission, batch, decode, generate_scene, info, plan, receive, run
from cloudsieve.errors import BadInput
from cloudsieve.learning.anomaly.defects import stuck, with_dead_pixels, with_hot_pixels
from cloudsieve.models import DETECTOR, find_model
from cloudsieve.scenes import write_scene
from tests.host.making import COLOURS, PAPERS_RULE, model_file, read, write

WATCHING = Mission().override(anomaly=True, **PAPERS_RULE)


def scene_at(hour, cloud, spoil=None):
    """Each defect has one pattern, as a sensor's would."""
    scene = generate_scene(200, 200, seed=hour, cloud=cloud)[0]
    scene = replace(scene, time=datetime(2026, 1, 1, hour, tzinfo=UTC))
    return spoil(scene, np.random.default_rng(0)) if spoil else scene


def screened(folder, scenes, mission=WATCHING):
    for hour, scene in enumerate(scenes):
        write_scene(scene, folder / "in" / f"{99 - hour}.tif")  # Names run against time.
    done = batch(folder / "in", folder / "screened", mission=mission, workers=1)
    return done, done.scenes[::-1]


def test_an_anomalous_scene_is_kept_whole_and_says_why(tmp_path):
    scene = scene_at(0, 0.95, with_dead_pixels)
    summary = run(scene, tmp_path, mission=WATCHING, engine="golden")
    assert (summary.decision, summary.anomaly, summary.blanked_fraction) == ("keep", "anomalous", 0)
    assert summary.cloud_fraction > summary.max_cloud
    decode(tmp_path / "scene.rhb", tmp_path / "picture.tif")
    np.testing.assert_array_equal(read(tmp_path / "picture.tif"), scene.pixels)
    stored = json.loads((tmp_path / "summary.json").read_text())["anomaly_score"]
    assert stored == info(tmp_path / "scene.rhb").anomaly_score > summary.anomaly_threshold
    assert f"{stored:.1f}" in (tmp_path / "report.html").read_text()


def test_an_ordinary_scene_is_treated_as_it_would_be_with_no_detector(tmp_path):
    plain, watched = (
        run(scene_at(1, 0.4), tmp_path / name, mission=mission, engine="golden")
        for name, mission in (("plain", WATCHING.override(anomaly=False)), ("watched", WATCHING))
    )
    assert (plain.anomaly_score, watched.anomaly) == (None, "ordinary")
    assert watched.blanked_fraction == plain.blanked_fraction > 0
    assert watched.rhb_bytes == plain.rhb_bytes


def test_many_dead_pixels_raise_the_warning_and_overcast_is_still_masked(tmp_path):
    done, outcomes = screened(tmp_path, [scene_at(n, 0.95, with_dead_pixels) for n in range(8)])
    assert [x.anomaly for x in outcomes] == [*["anomalous"] * 3, *["sensor fault"] * 5]
    assert "8 scenes in a row" in done.health_warning
    # A failed sensor must not end screening: the model card's promise for overcast still holds.
    assert np.mean([x.cloud_fraction > 0.7 for x in outcomes]) >= 0.7


def test_a_fixed_defect_becomes_a_warning_and_cloud_is_dropped_again(tmp_path):
    spoil = with_hot_pixels
    scenes = [scene_at(hour, 0.95, spoil if hour else None) for hour in range(8)]
    done, outcomes = screened(tmp_path, [*scenes, scene_at(8, 0.05, spoil)])
    assert [x.anomaly for x in outcomes] == ["ordinary", *["anomalous"] * 3, *["sensor fault"] * 5]
    *first, clear = (each.decision for each in outcomes)
    assert first[:4] == ["drop", "keep", "keep", "keep"] and clear == "keep"
    assert first[4:].count("drop") >= 3 and min(x.cloud_fraction for x in outcomes[4:8]) > 0.9
    assert "8 scenes in a row" in done.health_warning
    again = batch(tmp_path / "in", tmp_path / "screened", mission=WATCHING, workers=1)
    assert again.scenes == [replace(each, reused=True) for each in done.scenes]

    made = plan(tmp_path / "screened", tmp_path / "plan", mission=Mission(passes=[{}] * 3))
    assert made.health_warning == done.health_warning
    assert made.health_warning in (tmp_path / "plan" / "report.html").read_text()
    assert [bool(each.spent_bytes["anomalous scenes"]) for each in made.passes] == [1, 0, 0]


def test_the_first_ordinary_scene_after_a_run_ends_it(tmp_path):
    scenes = [scene_at(hour, 0.3, with_hot_pixels if hour < 2 else None) for hour in range(4)]
    outcomes = screened(tmp_path, scenes, WATCHING.override(anomalies_in_a_row=1))[1]
    assert [x.anomaly_run for x in outcomes] == [1, 2, 0, 0]


def test_a_model_without_the_median_has_a_detector_too(tmp_path):
    released = Path(__file__).parents[2] / "harness" / "fault-version-1" / "model.onnx"
    mission = WATCHING.override(model=str(released), levels=2)
    scenes = scene_at(0, 0.3), scene_at(0, 0.3, with_hot_pixels)
    found = [run(each, tmp_path, mission=mission, engine="golden").anomaly for each in scenes]
    assert found == ["ordinary", "anomalous"]


def test_a_resumed_batch_counts_the_run_again_when_an_earlier_scene_changes(tmp_path):
    mission = WATCHING.override(anomalies_in_a_row=1)
    scenes = [scene_at(hour, 0.3, with_hot_pixels) for hour in range(3)]
    assert [x.anomaly_run for x in screened(tmp_path, scenes, mission)[1]] == [1, 2, 3]
    outcomes = screened(tmp_path, [scene_at(0, 0.3)], mission)[1]
    assert [x.anomaly for x in outcomes] == ["ordinary", "anomalous", "sensor fault"]


@pytest.fixture(scope="module")
def sprinkled(tmp_path_factory):
    """Three anomalies among clear scenes; gives the folder and their names, strangest first."""
    folder = tmp_path_factory.mktemp("sprinkled")
    scenes = [scene_at(n, 0.9, with_hot_pixels) if n % 2 else scene_at(n, 0.05) for n in range(6)]
    strange = [each for each in screened(folder, scenes)[1] if each.anomaly == "anomalous"]
    assert len(strange) == 3
    return folder / "screened", sorted(strange, key=lambda each: -each.anomaly_score)


@pytest.mark.parametrize("most", [0, 1, 2])
def test_a_pass_begins_with_so_many_whole_anomalies(sprinkled, tmp_path, most):
    folder, strange = sprinkled
    seconds = 1.05 * sum(each.rhb_bytes for each in strange[:2]) / 1200
    mission = Mission(passes=[{"seconds": seconds}]).override(anomalies_per_pass=most)
    made = plan(folder, tmp_path, mission=mission)
    whole = {x.name for x in made.scenes if x.anomaly_run and x.sent_bytes == x.rhb_bytes}
    assert whole == {each.name for each in strange[:most]}
    # Housekeeping, and one packet more.
    (tmp_path / "start.bin").write_bytes((tmp_path / "pass-01.bin").read_bytes()[:2048])
    first = info(receive([tmp_path / "start.bin"], tmp_path / "ground").files[0].path)
    assert (first.scene == strange[0].name) == bool(most)


def test_no_byte_is_sent_twice_over_many_short_passes(sprinkled, tmp_path):
    made = plan(sprinkled[0], tmp_path, mission=Mission(passes=[{"seconds": 130}] * 20))
    assert all(scene.sent_bytes == scene.rhb_bytes for scene in made.scenes)
    ground = receive(sorted(tmp_path.glob("pass-*.bin")), tmp_path / "ground")
    assert not any(file.missing for file in ground.files)


def test_the_two_kinds_of_model_are_never_mixed_up(tmp_path):
    detector, cloud = (find_model(x, "53", 4, (x,)) for x in (DETECTOR, "mobunet"))
    for options, message in (
        ({"model": str(detector)}, "an anomaly detector, not a cloud model"),
        ({"detector": str(cloud)}, "does not come from `cloudsieve anomaly train`"),
        ({"detector": str(detector), "levels": 3}, "made for --wavelet 53 --levels 4"),
        ({"model": model_file(tmp_path)}, "reads the green band, and the cloud model does not"),
    ):
        with pytest.raises(BadInput, match=message):
            run(scene_at(0, 0.5), tmp_path, mission=WATCHING.override(**options), engine="golden")


@pytest.mark.parametrize(("value", "share"), [(65_535, 0.05), (30_000, 0.1), (0, 0.15)])
def test_stuck_pixels_do_not_pass_for_a_wrong_calibration(tmp_path, rng, value, share):
    pixels = stuck(scene_at(0, 0.3).pixels + 1000, value, rng, share)
    path = write(tmp_path / "a.tif", pixels, COLOURS, scale=1e-4, offset=-0.1)
    assert run(path, tmp_path / "out", mission=WATCHING, engine="golden").anomaly == "anomalous"
