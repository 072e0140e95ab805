"""The anomaly detector in the firmware, against its golden model."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve.arm import open_arm, profile_model
from cloudsieve.mission import Mission
from cloudsieve.models import mission_model
from cloudsieve_firmware.compiler import quantise
from cloudsieve_firmware.compiler.joining import joined
from cloudsieve_golden.features import Inputs, Plane, features
from cloudsieve_golden.formats.header import LONGEST_RUN, Anomaly, Reason
from cloudsieve_golden.model import ModelError, load_model
from cloudsieve_golden.screening.decision import screen
from tests.firmware.graphs import Graph, harsh_inputs
from tests.firmware.scenes import capture_for, screened, small_model, survey_for, with_detector


@given(
    width=st.integers(1, 400),
    height=st.integers(1, 150),
    grid=st.sampled_from([("53", 4), ("haar", 3), ("sym2", 2)]),
    shipped=st.booleans(),
    fill=st.sampled_from([None, 0]),
    strip=st.sampled_from([8, 24, 512]),
    run=st.integers(0, 5),
)
def test_the_score_is_the_golden_one_at_any_strip_width(
    arm, width, height, grid, shipped, fill, strip, run
):
    wavelet, levels = grid
    mission = Mission().override(wavelet=wavelet, levels=levels)
    model = with_detector(mission_model(mission) if shipped else small_model(*grid))
    capture = capture_for(width, height, wavelet=wavelet, levels=levels, fill=fill, anomaly_run=run)
    survey = survey_for(capture, np.random.default_rng(width))
    actual = screened(arm, capture, survey, model, widest_strip=strip).screening
    alone = screen(capture, survey, replace(model, detector=None))
    np.testing.assert_array_equal(actual.classes, alone.classes)
    assert bool(actual.verdict.anomaly) == (alone.verdict.screened and survey.valid.any())


@pytest.mark.parametrize(
    ("above", "before", "anomaly", "run"),
    [
        (0, 9, Anomaly.ORDINARY, 0),
        (1, 0, Anomaly.ANOMALOUS, 1),
        (1, 2, Anomaly.ANOMALOUS, 3),
        (1, 3, Anomaly.SENSOR_FAULT, 4),
        (1, LONGEST_RUN, Anomaly.SENSOR_FAULT, LONGEST_RUN),
        (1, 0xFFFF, Anomaly.SENSOR_FAULT, LONGEST_RUN),
    ],
)
@pytest.mark.parametrize("max_cloud", [0, 1])
def test_only_a_short_run_is_spared(arm, rng, max_cloud, above, before, anomaly, run):
    capture = capture_for(200, 100, max_cloud=max_cloud, anomaly_run=before, blank_threshold=0.5)
    survey = survey_for(capture, rng)
    score = screen(capture, survey, with_detector(small_model())).verdict.anomaly_score
    model = with_detector(small_model(), threshold=score - above)
    verdict = screened(arm, capture, survey, model).screening.verdict
    assert (verdict.anomaly, verdict.anomaly_run) == (anomaly, run)
    spared = anomaly is Anomaly.ANOMALOUS
    assert (verdict.keep, verdict.blanking) == ((True, False) if spared else (max_cloud,) * 2)


def test_a_scene_that_is_not_screened_is_not_scored(arm, rng):
    capture = capture_for(64, 64, sun_elevation=2, anomaly_run=2)
    run = screened(arm, capture, survey_for(capture, rng), with_detector(small_model()))
    assert (run.screening.reason, run.screening.verdict.anomaly) == (Reason.LOW_SUN, 0)


def test_a_model_on_another_input_scale_keeps_its_output(rng):
    graph = Graph(rng, 3)
    inputs = Inputs(tuple(Plane("log", x, scale=0.3) for x in ("red", "green", "blue")), -6)
    declared = replace(small_model().declaration, inputs=inputs)
    file = quantise(graph.file(graph.conv(graph.input, 1)), declared, [harsh_inputs(rng, 3, 8, 8)])
    model = with_detector(load_model(file.SerializeToString()))
    capture = capture_for(300, 200)
    survey, both = survey_for(capture, rng), joined(model)
    expected = model.network.run(features(capture, survey, inputs))
    assert expected.std() > 1
    np.testing.assert_array_equal(
        both.network.run(features(capture, survey, both.inputs)), expected
    )


def test_a_probe_leaves_the_detector_loaded(arm, rng):
    model, planes = with_detector(small_model()), harsh_inputs(rng, 5, 9, 9)
    arm.load(model)
    before = arm.status().model_crc
    np.testing.assert_array_equal(arm.probe(planes), model.network.run(planes))
    assert arm.status().model_crc == before


def test_a_detector_must_suit_its_model():
    detector = with_detector(small_model()).detector
    with pytest.raises(ModelError, match="--wavelet 53 --levels 4"):
        replace(small_model("haar", 3), detector=detector)


@pytest.mark.parametrize("side", [300, 1000])
def test_it_takes_no_more_cycles_than_the_cloud_model(side):
    both = mission_model(Mission().override(anomaly=True))
    cloud = profile_model(replace(both, detector=None), side, side).cycles
    assert cloud < profile_model(both, side, side).cycles <= 2 * cloud


@pytest.mark.parametrize(
    ("name", "ram_kib", "size"), [("mobunet-slim", 128, (16_384, 50)), ("mobunet", 192, (1700, 30))]
)
def test_it_fits_beside_the_cloud_model(rng, name, ram_kib, size):
    capture = capture_for(*size, bands=4, fill=0)
    model = mission_model(Mission().override(model=name, anomaly=True))
    with open_arm(ram_kib=ram_kib) as arm:
        run = screened(arm, capture, survey_for(capture, rng), model)
    assert run.screening.verdict.anomaly and run.ram_bytes <= ram_kib * 1024
