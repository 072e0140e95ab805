"""Features, the header and the grids' records, against plain floating point and by round trip."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve_golden.capture import Band, Margins
from cloudsieve_golden.features import Inputs, Plane, features, measure
from cloudsieve_golden.formats import grids, records
from cloudsieve_golden.formats.grids import NOT_RECEIVED, CellClass
from cloudsieve_golden.formats.header import parse_header
from cloudsieve_golden.model import Declaration, ModelError, load_model
from cloudsieve_golden.screening import cells, decision
from cloudsieve_golden.screening.survey import survey
from tests.firmware.scenes import PLANES, capture_for, small_model, small_model_file, survey_for

SAMPLES = Path(__file__).with_name("samples")


def parsed(result):
    found = list(records.scan(b"".join(result.records)))
    return parse_header(found[0].payload), found


@pytest.mark.parametrize("sun", [None, 12.3, 47.9, 90])
def test_features_follow_their_formulas(rng, sun):
    capture = capture_for(300, 200, offset=-0.02, sun_elevation=sun, sun_corrected=not sun)
    surveyed = survey_for(capture, rng)
    gain = capture.bands[0].scale / np.sin(np.radians(sun or 90))
    red, green, blue = (surveyed.mll - 0.02 / capture.bands[0].scale) * gain
    red, green, blue = (np.minimum(each, 4) for each in (red, green, blue))
    positions = cells.areas(capture.coding) / 4
    expected = [
        np.log2(np.maximum(blue, 1 / 64)),
        np.log2(np.maximum(blue, 2**-10) / np.maximum(red, 2**-10)),
        green,
        np.log2(np.maximum(2 ** (surveyed.texture[0, 2] / 8) * gain / positions, 0.002)),
    ]
    inputs = features(capture, surveyed, Inputs(PLANES))
    for index, (value, tolerance) in enumerate(
        zip(expected, (0.01, 0.04, 0.007, 0.08), strict=True)
    ):
        plane = PLANES[index]
        measured = measure(capture, surveyed, plane) / 65536
        np.testing.assert_allclose(measured, value, atol=tolerance)
        scaled = np.clip((measured - plane.centre) * plane.scale * 32, -128, 127)
        np.testing.assert_allclose(inputs[index], scaled, atol=0.51)


def test_a_declared_offset_changes_nothing(rng):
    pixels = np.kron(rng.integers(200, 9000, (3, 5, 6)), np.ones((40, 40), int))
    pixels += rng.integers(0, 90, pixels.shape)
    pixels[:, :30] = -1
    results = []
    for added in (0, 1000):
        capture = capture_for(240, 200, scale=1e-4, offset=-added * 1e-4, fill=0)
        samples = np.where(pixels < 0, 0, pixels + added)
        surveyed = survey(capture.coding, samples, decision.stand_in(capture))
        results.append(features(capture, surveyed, Inputs(PLANES)))
    np.testing.assert_array_equal(*results)


def test_the_cloud_fraction_is_over_valid_pixels(rng):
    capture = capture_for(200, 130, fill=0)
    surveyed = survey_for(capture, rng)
    result = decision.screen(capture, surveyed, small_model())
    is_cloud = np.isin(result.classes, (CellClass.CLOUD, CellClass.SURE_CLOUD))
    assert result.cloud_fraction == surveyed.valid[is_cloud].sum() / surveyed.valid.sum()
    assert ((result.classes == CellClass.NO_DATA) == (surveyed.valid == 0)).all()


@given(st.integers(1, 700), st.integers(1, 700), st.integers(0, 30_000), st.booleans())
def test_records_give_back_the_capture_the_mask_and_the_preview(width, height, budget, signed):
    capture = capture_for(
        *(width, height),
        levels=2,
        signed=signed,
        fill=7,
        preview_budget=budget,
        scene_id="Ísland",
        time=1.7e9 + 0.25,
        sun_elevation=33.3333,
        metadata=b"\0opaque\0",
    )
    capture = replace(capture, bands=(Band("B4", 2.75e-5, -0.02, "red"), *capture.bands[1:]))
    surveyed = survey_for(capture, np.random.default_rng(width))
    result = decision.screen(capture, surveyed, small_model(levels=2))
    header, found = parsed(result)
    assert (header.capture, header.verdict) == (capture, result.verdict)
    np.testing.assert_array_equal(grids.parse_mask(header, found), result.classes)
    assert sum(each.size for each in found if each.kind == records.Kind.PREVIEW) <= budget
    if step := header.verdict.preview_step:
        preview, received = grids.parse_preview(header, found)
        assert received.all()
        thinned = surveyed.mll[:, ::step, ::step].clip(*capture.coding.sample_range)
        np.testing.assert_array_equal(preview, thinned)


def test_a_lost_mask_record_costs_only_its_block(rng):
    capture = capture_for(1000, 1000)
    result = decision.screen(capture, survey_for(capture, rng), small_model())
    header, found = parsed(result)
    assert sum(each.size for each in found if each.kind != records.Kind.PREVIEW) < 1500
    expected = result.classes.copy()
    expected[:, 8:16] = NOT_RECEIVED
    np.testing.assert_array_equal(grids.parse_mask(header, found[:2] + found[3:]), expected)


def test_any_spoiled_header_parses_or_raises_value_error(rng):
    capture = capture_for(100, 100)
    payload = parsed(decision.screen(capture, survey_for(capture, rng), small_model()))[1][
        0
    ].payload
    refused = 0
    for at in range(len(payload)):
        for spoiled in (payload[:at], payload[:at] + b"\xff" + payload[at + 1 :]):
            try:
                parse_header(spoiled)
            except ValueError:
                refused += 1
    assert refused > len(payload) + 20


def overcast(**options):
    """A scene whose cloud fraction passes any limit below a half, and the model that sees it."""
    capture = capture_for(400, 400, max_cloud=0.3, **options)
    surveyed = survey_for(capture, np.random.default_rng(1))
    surveyed.mll[:] += 25_000
    result = decision.screen(capture, surveyed, small_model())
    assert result.cloud_fraction > 0.5
    return parsed(result)[0], result


def test_cloud_above_the_limit_is_dropped_unless_the_mission_wants_it_sure():
    header, result = overcast(blank_threshold=1)
    assert (result.keep, header.kept_for_doubt) == (False, False)
    header, result = overcast(blank_threshold=1, sure_share=0.001)
    assert (result.keep, header.kept_for_doubt, result.verdict.sure_pixels) == (True, True, 0)


@pytest.mark.parametrize(("latitude", "kept"), [(59.9, False), (72, True), (-60, True)])
def test_nothing_is_destroyed_where_the_ground_may_be_an_ice_sheet(latitude, kept):
    _, result = overcast(blank_threshold=0.5, latitude=latitude)
    assert result.keep == kept
    assert (result.classes == CellClass.SURE_CLOUD).any() != kept


def test_a_scene_with_no_data_at_all_has_no_fraction(rng):
    capture = capture_for(64, 64, fill=0)
    surveyed = survey(capture.coding, np.zeros((3, 64, 64), int), decision.stand_in(capture))
    result = decision.screen(capture, surveyed, small_model())
    assert (result.cloud_fraction, result.keep) == (None, True)


@given(st.tuples(*[st.integers(0, 90)] * 4), st.sampled_from(["53", "haar"]))
def test_just_the_cells_that_touch_a_margin_are_not_judged(margins, wavelet):
    capture = capture_for(203, 190, wavelet=wavelet, margins=Margins(*margins))
    top, left, bottom, right = margins
    wrapped = np.ones((190, 203), bool)
    wrapped[top : 190 - bottom, left : 203 - right] = False
    surveyed = survey_for(capture, np.random.default_rng(0))
    classes = decision.screen(capture, surveyed, small_model(wavelet)).classes
    assert ((classes == CellClass.NO_DATA) == (cells.sums(capture.coding, wrapped) > 0)).all()


def test_thresholds_are_probabilities():
    model = small_model()
    planes = np.random.default_rng(0).integers(-60, 60, (len(PLANES), 30, 30), dtype=np.int8)
    probability = 1 / (1 + np.exp(-model.logits(planes).astype(float)))
    expected = (probability > 0.5).astype(int) + (probability > 0.9)
    np.testing.assert_array_equal(model.classify(planes), expected)
    never = replace(model, declaration=replace(model.declaration, blank_threshold=1))
    assert never.classify(np.full_like(planes, 127)).max() == CellClass.CLOUD


def test_the_golden_networks_own_tiles_never_show(rng):
    planes = rng.integers(-128, 128, (len(PLANES), 45, 50), dtype=np.int8)
    network = small_model().network
    np.testing.assert_array_equal(network.run(planes, tile=6), network.run(planes))


def test_a_version_1_model_still_gives_its_mask():
    model = load_model(SAMPLES / "model-v1.onnx")
    planes = (np.arange(5 * 12 * 13).reshape(5, 12, 13) * 37 % 160 - 80).astype(np.int8)
    assert model.declaration.inputs.planes == PLANES
    assert zlib.crc32(model.classify(planes).tobytes()) == 0x489EEF1D


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "not a whole ONNX"),
        (lambda data: data[: len(data) // 2], "not a whole ONNX"),
        (lambda data: data.replace(b'"version": 2', b'"version": 3'), "version 3"),
        (lambda data: data.replace(b'"levels"', b'"levelz"'), "levelz"),
        (lambda data: data.replace(b"cloudsieve", b"elsewhere!"), "model compile"),
    ],
)
def test_a_bad_model_file_is_explained(spoil, message):
    with pytest.raises(ModelError, match=message):
        load_model(spoil(small_model_file()))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Plane("ratio", "blue"),
        lambda: Plane("texture", "blue"),
        lambda: Plane("log", "blue", floor=0),
        lambda: Inputs((Plane("log", "blue", scale=1e9),)),
        lambda: Declaration(Inputs(PLANES), cloud_threshold=0.95),
        lambda: Declaration(Inputs((Plane("texture", "blue", level=3),)), levels=2),
        lambda: capture_for(10, 10, max_cloud=float("nan")),
    ],
)
def test_nonsense_is_refused(make):
    with pytest.raises(ValueError):
        make()
