from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloudsieve.pipeline.round_trip import window_of
from cloudsieve_golden.capture import Band, Margins, PartKind
from cloudsieve_golden.coding import error_bound
from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.coding.parameters import MAX_ERROR, Coding
from cloudsieve_golden.formats import parts, records
from cloudsieve_golden.formats.header import parse_header
from cloudsieve_golden.formats.parts import Context, Rectangle
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.screening import cells, decision
from cloudsieve_golden.screening.survey import survey
from tests.firmware.scenes import capture_for, small_model

CONTEXT = Context(rows=100, alignment=256)


def screened(part, pixels, model):
    frame = parts.surveyed_pixels(part, pixels)
    surveyed = survey(part.survey_coding, frame, decision.stand_in(part))
    return decision.screen(part, surveyed, model)


@settings(max_examples=15)
@given(st.sampled_from(list(SCHEMES)), st.sampled_from([2, 4]), st.integers(60, 700), st.data())
def test_segments_never_show_in_the_mask(wavelet, levels, segment_rows, data):
    height = data.draw(st.integers(701, 1300))
    rng, model = np.random.default_rng(height), small_model(wavelet, levels)
    scene = capture_for(
        70, height, wavelet=wavelet, levels=levels, fill=0, margins=Margins(top=40, bottom=130)
    )
    pixels = np.kron(rng.integers(2000, 40_000, (1, 65, 7)), np.ones((3, 20, 10), int))[:, :height]
    pixels += rng.integers(0, 900, pixels.shape)
    pixels[:, 100:900, :20] = 0
    whole = screened(scene, pixels, model)
    segments = parts.cut(scene, Context.of(model), segment_rows)
    results = [screened(part, pixels, model) for part in segments]
    masks = [cells.expand(p.coding, r.classes) for p, r in zip(segments, results, strict=True)]
    assert len(np.unique(whole.classes)) > 2
    np.testing.assert_array_equal(np.vstack(masks), cells.expand(scene.coding, whole.classes))
    assert sum(each.verdict.cloud_pixels for each in results) == whole.verdict.cloud_pixels
    assert sum(each.verdict.valid_pixels for each in results) == whole.verdict.valid_pixels


@pytest.mark.parametrize(
    ("height", "segment_rows", "heights"),
    [
        (16_384, None, [16_384]),
        (16_385, None, [4096] * 4 + [1]),
        (1000, 1000, [1000]),
        (1000, 500, [512, 488]),
    ],
)
def test_how_a_scene_is_cut(height, segment_rows, heights):
    found = parts.cut(capture_for(9, height), CONTEXT, segment_rows)
    assert [part.coding.height for part in found] == heights
    assert {part.scene_shape for part in found} == {(height, 9)}


def test_regions_come_first_and_exact_and_a_covered_segment_is_coded_once():
    scene = capture_for(100, 640, max_error=(2, 2, 2))
    regions = [Rectangle(10, 300, 20, 40), Rectangle(0, 400, 100, 200)]
    region, plain, covered = parts.cut(scene, CONTEXT, 320, regions)
    assert (region.extent, region.coding.lossless) == ((300, 10, 320, 70, 3, PartKind.REGION), True)
    assert (plain.extent.kind, plain.coding.max_error) == (PartKind.SEGMENT, (2, 2, 2))
    assert covered.extent.kind is PartKind.PROTECTED_SEGMENT
    assert (covered.coding.lossless, covered.blank, covered.max_cloud) == (True, False, 1)


def test_overlapping_regions_are_coded_and_counted_once(rng):
    for _ in range(50):
        regions = [Rectangle(*box) for box in rng.integers(1, [14, 40, 12, 24], (12, 4)).tolist()]
        union, coded = np.zeros((2, 64, 26), int)
        for left, top, width, height in regions:
            union[top : top + height, left : left + width] = 1
        for part in parts.cut(capture_for(26, 64), CONTEXT, 32, regions):
            window = window_of(part)
            if part.extent.kind is PartKind.REGION:
                coded[window] += 1
            else:
                is_protected = part.extent.kind is PartKind.PROTECTED_SEGMENT
                assert is_protected == (union[window].mean() > 0.5)
                np.testing.assert_array_equal(coded[window], union[window] * (not is_protected))


def test_too_many_parts_are_refused():
    with pytest.raises(ValueError, match="raise segment_rows"):
        parts.cut(capture_for(9, 1 << 20), CONTEXT, 64)


def test_a_parts_header_gives_back_its_capture():
    scene = capture_for(100, 640, latitude=-33.5, max_bytes=9000, margins=Margins(1, 2, 3, 4))
    bands = tuple(Band(f"b{index}", 1e-4 * (index + 1), -0.1) for index in range(16))
    coding = replace(scene.coding, bands=16, max_error=tuple(range(16)))
    scene = replace(scene, coding=coding, bands=bands, corrected=True)
    for part in parts.cut(scene, CONTEXT, 256, [Rectangle(5, 250, 9, 9)]):
        [record] = records.scan(decision.pass_region(part).records[0])
        assert record.part == part.coding.part
        assert parse_header(record.payload).capture == replace(part, above=0, below=0, exact=False)


@given(st.integers(8, 16), st.booleans(), st.integers(1, MAX_ERROR), st.data())
def test_the_bound_holds_for_every_sample_and_none_becomes_no_data(depth, signed, bound, data):
    coding = Coding(1, 1, 1, depth, signed, max_error=(bound,))
    lowest, highest = coding.sample_range
    fills = st.none() | st.sampled_from([lowest, highest]) | st.integers(lowest, highest)
    coding = replace(coding, fill=data.draw(fills))
    samples = np.arange(lowest, highest + 1, dtype=np.int32)
    bins = error_bound.to_bins(coding, samples, 0)
    decoded = error_bound.from_bins(coding, bins, 0)
    assert np.abs(decoded - samples).max() <= bound
    assert not (decoded == coding.fill)[samples != coding.fill].any()
    settings = registers.encode_settings(coding, False)
    bias, reciprocal = (registers.setting(settings, name) for name in ("bias", "reciprocal"))
    by_product = (samples.astype(int) - lowest + bias) * reciprocal >> registers.RECIPROCAL_BITS
    np.testing.assert_array_equal(by_product + lowest, bins)
