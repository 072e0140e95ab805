"""The firmware's screening against the golden model's."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloudsieve.arm import open_arm
from cloudsieve_golden.capture import Band, Margins
from cloudsieve_golden.coding import gains
from cloudsieve_golden.coding.parameters import MAX_ERROR
from cloudsieve_golden.features import Inputs, Plane
from cloudsieve_golden.formats import parts
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.formats.header import Reason
from cloudsieve_golden.screening import decision
from tests.firmware.scenes import (
    PLANES,
    capture_for,
    same_screening,
    screened,
    small_model,
    survey_for,
    with_detector,
)

THRESHOLDS = st.sampled_from([None, None, 1e-9, 0.3, 0.5, 0.97, 1])


@st.composite
def captures(draw):
    depth, signed = draw(st.integers(8, 16)), draw(st.booleans())
    sun = draw(st.none() | st.floats(25, 90))
    capture = capture_for(
        draw(st.integers(1, 400)),
        draw(st.integers(1, 600)),
        bands=draw(st.sampled_from([3, 4, 7, 16])),
        depth=depth,
        signed=signed,
        wavelet=draw(st.sampled_from(["53", "haar", "sym2"])),
        levels=draw(st.integers(2, 4)),
        colour_transform=draw(st.booleans()),
        strip_width=draw(st.sampled_from([64, 256])),
        fill=draw(st.sampled_from([None, 0, -1 if signed else 255])),
        offset=draw(st.floats(-0.05, 0.05)),
        sun_elevation=sun,
        sun_corrected=sun is None or draw(st.booleans()),
        max_cloud=draw(st.sampled_from([0, 0.3, 0.7, 1])),
        blank=draw(st.booleans()),
        preview_budget=draw(st.sampled_from([0, 20, 60, 200, 2000, 16_000, 10**6])),
        metadata=bytes(draw(st.sampled_from([0, 150, 900, 3000]))),
        cloud_threshold=draw(THRESHOLDS),
        blank_threshold=draw(THRESHOLDS),
        latitude=draw(st.sampled_from([None, 12.5, 59.99, 60, -60, -89])),
        corrected=draw(st.booleans()),
        margins=Margins(*(draw(st.sampled_from([0, 0, 0, 1, 9, 40, 700])) for _ in range(4))),
        scene_id=draw(st.text("abcé ", max_size=20)),
    )
    if draw(st.booleans()):
        bounds = draw(st.tuples(*[st.integers(0, MAX_ERROR)] * capture.coding.bands))
        return replace(capture, coding=replace(capture.coding, max_error=bounds))
    return replace(
        capture, coding=gains.quantised(capture.coding, draw(st.sampled_from([1, 8, 90])))
    )


@settings(max_examples=80)
@given(capture=captures(), widest_strip=st.sampled_from([8, 24, 512]))
def test_any_scene_matches_the_golden_model(arm, capture, widest_strip):
    survey = survey_for(capture, np.random.default_rng(capture.coding.width))
    model = small_model(capture.coding.wavelet, capture.coding.levels)
    screened(arm, capture, survey, model, widest_strip=widest_strip)


def reading_speckle_and_gaps(model):
    planes = (
        *PLANES[:3],
        Plane("speckle", "green", centre=-8, scale=0.5),
        Plane("no_data", "blue", centre=0.1, scale=3),
    )
    return replace(
        model,
        declaration=replace(
            model.declaration, inputs=Inputs(planes, mll_bias=-1.7), despeckle=True
        ),
    )


@settings(max_examples=40)
@given(capture=captures(), rows=st.sampled_from([32, 96, 320]), pick=st.integers(0, 99))
def test_any_segment_matches_the_golden_model(arm, capture, rows, pick):
    model = small_model(capture.coding.wavelet, capture.coding.levels)
    model = (model, reading_speckle_and_gaps(model), with_detector(model))[pick % 3]
    tall = replace(
        capture.coding, width=capture.coding.width // 2 + 1, height=capture.coding.height + 300
    )
    segments = parts.cut(replace(capture, coding=tall), parts.Context.of(model), rows)
    segment = segments[pick % len(segments)]
    survey = survey_for(segment, np.random.default_rng(pick))
    screened(arm, segment, survey, model, widest_strip=(8, 512)[pick % 2])


def test_a_region_has_no_first_pass(arm):
    model, scene = small_model(), capture_for(200, 200, bands=7, max_error=(3,) * 7)
    arm.load(model)
    wanted = [parts.Rectangle(5, 7, 33, 21), parts.Rectangle(100, 150, 1, 50)]
    for region in parts.cut(scene, parts.Context.of(model), None, wanted)[:2]:
        assert arm.begin(region) == []
        same_screening(arm.screen(None).screening, decision.pass_region(region))


def test_a_drop_needs_the_missions_share_of_sure_cloud(arm, rng):
    capture, model = capture_for(160, 160, max_cloud=0), small_model()
    survey = survey_for(capture, rng)
    verdict = screened(arm, capture, survey, model).screening.verdict
    steps = 128 * verdict.sure_pixels // verdict.cloud_pixels
    for share, keep in ((steps / 128, False), ((steps + 0.01) / 128, True)):
        strict = replace(capture, sure_share=share)
        assert screened(arm, strict, survey, model).screening.keep == keep


@pytest.mark.parametrize("doubt", [{"latitude": -60}, {"bands_guessed": True}])
def test_a_mask_that_is_not_trusted_destroys_nothing(arm, rng, doubt):
    capture = capture_for(160, 160, max_cloud=0, **doubt)
    result = screened(arm, capture, survey_for(capture, rng), small_model()).screening
    assert result.cloud_fraction > 0.1 and result.keep and not result.blank_cells.any()


@pytest.mark.parametrize("size", [(16_384, 40), (40, 16_384), (1, 1)])
def test_extreme_shapes(arm, rng, size):
    capture = capture_for(*size, levels=2, fill=0, preview_budget=900)
    screened(arm, capture, survey_for(capture, rng), small_model(levels=2))


def test_records_do_not_depend_on_the_tile_size(arm, rng):
    capture = capture_for(1000, 1000, fill=0)
    survey = survey_for(capture, rng)
    runs = [screened(arm, capture, survey, small_model(), widest_strip=w) for w in (8, 16, 40, 64)]
    assert set(np.unique(runs[0].screening.classes)) == set(CellClass)
    sent = [run.cells_sent for run in runs]
    assert sent[0] > sent[1] > sent[2] > sent[3] == survey.valid.size


UNCALIBRATED = tuple(map(Band, ("red", "green", "blue")))


@pytest.mark.parametrize(
    ("reason", "options", "changes"),
    [
        (Reason.WRONG_MODEL, {"wavelet": "haar"}, {}),
        (Reason.WRONG_MODEL, {"levels": 3}, {}),
        (Reason.MISSING_BAND, {"bands": 2}, {}),
        (Reason.LOW_SUN, {"sun_elevation": 9.9}, {}),
        (Reason.LOW_SUN, {"sun_elevation": -40, "sun_corrected": False}, {}),
        (Reason.NO_CALIBRATION, {}, {"bands": UNCALIBRATED}),
        (Reason.NO_CALIBRATION, {"sun_corrected": False}, {}),
        (Reason.CONTRADICTED, {"scale": 0.4}, {}),
        (Reason.CONTRADICTED, {"offset": -0.5}, {}),
        (Reason.TOO_DARK, {"scale": 1e-7}, {}),
    ],
)
def test_a_doubtful_scene_is_kept_whole(arm, rng, reason, options, changes):
    capture = replace(capture_for(300, 300, max_cloud=0, **options), **changes)
    result = screened(arm, capture, survey_for(capture, rng), small_model()).screening
    assert (result.reason, result.keep, result.blank_cells.any()) == (reason, True, False)


def test_with_no_model_the_scene_is_kept_whole(rng):
    capture = capture_for(200, 100, max_cloud=0)
    with open_arm() as arm:
        result = screened(arm, capture, survey_for(capture, rng), None).screening
    assert (result.reason, result.keep) == (Reason.NO_MODEL, True)


def test_a_scene_is_dropped_only_above_the_limit(arm, rng):
    capture = capture_for(160, 160, wavelet="haar", blank_threshold=0.5)
    survey, model = survey_for(capture, rng), small_model("haar")
    fraction = screened(arm, capture, survey, model).screening.cloud_fraction
    assert 0.1 < fraction < 0.9
    for limit, keep in ((fraction, True), (fraction - 1e-6, False)):
        assert (
            screened(arm, replace(capture, max_cloud=limit), survey, model).screening.keep == keep
        )
