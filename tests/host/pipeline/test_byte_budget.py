"""`--max-bytes`, from the scene to the decoded picture."""

import io
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cloudsieve
from cloudsieve.errors import BadInput
from cloudsieve.ground.masks import Mask
from cloudsieve.ground.rhb import Rhb
from cloudsieve.mission import Mission
from cloudsieve_golden.formats.records import Kind
from tests.host.making import CORNERS, PAPERS_RULE, bare_scene, cloudy, decoded, model_file, rhb_of


def opened(data):
    return Rhb(io.BytesIO(data), "test.rhb")


def run(scene, folder, *regions, engine="golden", **options):
    mission = (
        Mission().override(model=model_file(folder), **PAPERS_RULE | options).with_regions(*regions)
    )
    return cloudsieve.run(scene, folder / engine, mission=mission, engine=engine)


@st.composite
def scenes(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    if corner := draw(st.sampled_from([None] * 6 + list(CORNERS))):
        return bare_scene(np.asarray(CORNERS[corner](rng)).astype(np.uint16))
    scene = cloudy(150, 300).crop(0, 0, draw(st.integers(1, 150)), draw(st.integers(1, 300)))
    if draw(st.booleans()):
        scene = replace(scene, fill=0, pixels=scene.pixels * (rng.random(scene.width) > 0.05))
    return scene


@given(scene=scenes(), share=st.floats(0.001, 1), wavelet=st.sampled_from(["53", "haar"]))
def test_the_file_fits_and_decodes_whole(scene, share, wavelet):
    options = {"wavelet": wavelet, "max_cloud": 1}
    max_bytes = 900 + int(share * len(rhb_of(scene, **options)))
    data = rhb_of(scene, max_bytes=max_bytes, **options)
    assert len(data) <= max_bytes
    _, mask, missing = decoded(data)
    if opened(data).headers[0].coding.kept_resolutions:
        assert not missing.any()
        assert np.array_equal(mask == Mask.NO_DATA, (scene.pixels == scene.fill).any(axis=0))


@given(scene=scenes(), grey=st.booleans())
def test_lossless_is_used_to_the_last_byte(scene, grey):
    if grey:  # Its colour differences cost nothing, which no forecast from the bands can know.
        scene = replace(scene, pixels=np.repeat(scene.pixels[:1], len(scene.bands), axis=0))
    exact = rhb_of(scene, max_cloud=1, preview_bytes=0)
    fitted = rhb_of(scene, max_cloud=1, max_bytes=len(exact))
    assert len(fitted) == len(exact) and opened(fitted).headers[0].coding.lossless
    np.testing.assert_array_equal(decoded(fitted)[0], decoded(exact)[0])
    assert len(rhb_of(scene, max_cloud=1, max_bytes=len(exact) - 1)) < len(exact)


@pytest.mark.parametrize("bits", [0.25, 1, 3])
def test_the_budget_is_spent_and_little_of_it_on_the_preview(bits):
    max_bytes = int(bits * cloudy(256, 256).pixels.size / 8)
    data = rhb_of(cloudy(256, 256), max_bytes=max_bytes)
    assert 0.92 * max_bytes <= len(data) <= max_bytes
    assert 0 < opened(data).part(0).bytes_of(Kind.PREVIEW) <= max_bytes / 64


@pytest.mark.parametrize("bits", [1, 3])
@pytest.mark.parametrize("blank", [True, False])
def test_clear_ground_gets_the_bytes_before_cloud(bits, blank):
    scene = cloudy(256, 256)
    max_bytes = int(bits * scene.pixels.size / 8)
    steered = rhb_of(scene, max_bytes=max_bytes, blank=blank)
    pixels, mask, _ = decoded(steered)
    assert not pixels[:, mask == Mask.BLANKED].any() and (mask == Mask.BLANKED).any() == blank
    # With no calibration there is no mask, so the bytes are spread evenly.
    even = rhb_of(replace(scene, declared=None, calibration=None), max_bytes=max_bytes)
    # The files use different shares of the budget, and a bit a sample quarters the squared error.
    errors, even_errors = (
        (decoded(data)[0] - scene.pixels.astype(float)) ** 2 * 4 ** (8 * len(data) / pixels.size)
        for data in (steered, even)
    )
    clear, cloud = mask == Mask.CLEAR, mask == Mask.CLOUD
    assert errors[:, clear].mean() < even_errors[:, clear].mean()
    assert errors[:, cloud].mean() > even_errors[:, cloud].mean() or blank


@pytest.mark.parametrize("doubt", [{"guess": "a guess"}, {"latitude": -70.0}])
def test_a_mask_in_doubt_moves_no_bytes(doubt):
    scene = replace(cloudy(), **doubt)
    pixels, mask, _ = decoded(rhb_of(scene, max_bytes=12_000))
    errors = (pixels - scene.pixels.astype(float)) ** 2
    assert errors[:, mask == Mask.CLOUD].mean() < 1.3 * errors[:, mask == Mask.CLEAR].mean()


@pytest.mark.parametrize("options", [{}, {"segment_rows": 32}, {"max_cloud": 0}])
def test_too_small_a_budget_is_refused_with_the_least_that_would_do(tmp_path, options):
    with pytest.raises(BadInput, match="too small for the header and the cloud mask") as refusal:
        run(cloudy(), tmp_path, max_bytes=100, **options)
    assert not (tmp_path / "golden" / "scene.rhb").exists()
    needed = int(re.search(r"--max-bytes (\d+)", str(refusal.value))[1])
    with pytest.raises(BadInput, match=f"--max-bytes {needed}"):
        run(cloudy(), tmp_path, max_bytes=needed - 1, **options)
    summary = run(cloudy(), tmp_path, max_bytes=needed, **options)
    assert summary.rhb_bytes <= needed * len(summary.segments)
    assert (summary.over_budget_bytes, summary.budget_runs) == (0, 0)
    assert summary.decision == "drop" or "no room for pixels" in summary.notes[-1]


def test_the_bound_wins_unless_lossless_fits(tmp_path):
    passed = run(cloudy(), tmp_path, max_bytes=3000, max_error=2)
    assert passed.max_error == 2 and passed.over_budget_bytes == passed.rhb_bytes - 3000 > 0
    assert f"{passed.over_budget_bytes:,} bytes" in passed.notes[-1]
    roomy = run(cloudy(), tmp_path, max_bytes=10**6, max_error=2)
    assert (roomy.max_error, roomy.over_budget_bytes, roomy.budget_runs) == (0, 0, 1)


def test_a_bound_of_0_is_a_bound(tmp_path):
    summary = run(cloudy(), tmp_path, max_bytes=100, max_error=0)
    assert (summary.max_error, summary.error_bound, summary.budget_runs) == (0, [0] * 4, 1)
    assert summary.over_budget_bytes == summary.rhb_bytes - 100
    assert "for the sake of the error bound" in summary.notes[-1]


def test_a_step_is_the_finest_that_a_budget_uses():
    stepped, roomy = (rhb_of(cloudy(), step=16, max_bytes=size) for size in (None, 10**6))
    np.testing.assert_array_equal(decoded(roomy)[0], decoded(stepped)[0])


@pytest.mark.parametrize("max_bytes", [2000, 9000])
def test_regions_are_exact_and_count_towards_their_segment(tmp_path, max_bytes):
    summary = run(cloudy(), tmp_path, "8,50,30,30", max_bytes=max_bytes, segment_rows=64)
    data = (tmp_path / "golden" / "scene.rhb").read_bytes()
    region = np.s_[:, 50:80, 8:38]
    np.testing.assert_array_equal(decoded(data)[0][region], cloudy().pixels[region])
    sizes = np.array([sum(map(part.bytes_of, Kind)) for part in opened(data).parts()])
    excess = np.maximum(sizes[:2] + sizes[2:] - max_bytes, 0).sum()
    assert summary.over_budget_bytes == excess and (excess > 0) == (max_bytes == 2000)


def test_a_short_last_segment_has_a_floor_and_what_the_others_left():
    pixels = np.tile(cloudy().pixels[:1, :, :8], (1, 171, 1))[:, :16_385]
    tall = bare_scene(pixels)
    whole = len(rhb_of(tall))
    np.testing.assert_array_equal(decoded(rhb_of(tall, max_bytes=2 * whole))[0], pixels)
    data = rhb_of(tall, max_bytes=whole // 2)
    assert 0.92 * (whole // 2) <= len(data) <= whole // 2
    np.testing.assert_array_equal(decoded(data)[0][:, -1], pixels[:, -1])


@pytest.mark.parametrize("options", [{"max_bytes": 9000, "segment_rows": 64}, {"max_bytes": 3500}])
def test_the_engines_write_the_same_file(tmp_path, options):
    golden, hardware = (
        run(cloudy(), tmp_path, "8,50,10,20", engine=engine, **options)
        for engine in ("golden", "hardware")
    )
    assert hardware.bit_exact and hardware.budget_runs == golden.budget_runs > 0
    files = [(tmp_path / each / "scene.rhb").read_bytes() for each in ("golden", "hardware")]
    assert files[0] == files[1]


def test_a_bound_thins_the_preview():
    whole, thinned = (opened(rhb_of(cloudy(), max_error=bound)).part(0) for bound in (0, 2))
    assert 0 < thinned.bytes_of(Kind.PREVIEW) <= cloudy().pixels.nbytes / 512
    assert whole.header.verdict.preview_step == 1
