"""Each flaw of a simulated camera, measured on the frames that it records."""

from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve.learning.cameras import SimulatedCamera, ground_of, random_camera
from cloudsieve.learning.cloud.ice import under_snow
from cloudsieve.learning.reflectance import gains_of
from cloudsieve.scenes import generate_scene
from cloudsieve.scenes.datasets.entries import Label
from tests.host.learning.making import ground


def seen(plane, **flaws):
    scene, _ = SimulatedCamera(depth=16, **flaws).record(ground(plane), np.random.default_rng(0))
    return scene.pixels * gains_of(scene)[0]


@pytest.mark.parametrize("depth", [8, 12, 16])
def test_a_flawless_camera_only_rounds(rng, depth):
    scene, truth = generate_scene(64, 64)
    source = ground_of(scene, truth.astype(np.uint8), ("red", "blue"), slice(9, 50), slice(None))
    frame, labels = SimulatedCamera(depth=depth).record(source, rng)
    step = gains_of(frame)[0]
    assert np.abs(frame.pixels * step - scene.pixels[[2, 0], 9:50] / 1e4).max() <= 0.51 * step.max()
    assert (frame.roles, frame.depth) == (("red", "blue"), depth)
    assert np.array_equal(labels, truth[9:50])


def test_blur_spreads_a_point_by_its_deviation():
    point = np.zeros((31, 31))
    point[15, 15] = 1
    spread, places = seen(point, blur=1.5, smear=3)[0], np.arange(-15, 16)
    assert spread.sum() == pytest.approx(1, abs=0.01)
    assert spread.sum(axis=0) @ places**2 == pytest.approx(1.5**2, abs=0.05)
    assert spread.sum(axis=1) @ places**2 == pytest.approx(1.5**2 + 2 / 3, abs=0.05)


def test_sharpening_overshoots_an_edge():
    row = seen(np.repeat([[0.2, 0.4]], 10, axis=1).repeat(9, axis=0), sharpening=1)[0, 4]
    assert (row[0], row[-1]) == pytest.approx((0.2, 0.4), abs=1e-4)
    assert (row.min(), row.max()) == pytest.approx((0.14, 0.46), abs=0.002)


def test_binning_averages_and_a_mosaic_does_not(rng):
    plane = rng.random((8, 12))
    binned = plane.reshape(4, 2, 6, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(seen(plane, pixel_size=2)[0], binned, atol=1e-4)
    sites = plane[1::2, 1::2], plane[::2, 1::2], plane[::2, ::2]
    np.testing.assert_allclose(seen(plane, pixel_size=2, bayer=True), sites, atol=1e-4)


def test_bands_lie_apart_around_the_middle_one(rng):
    plane = rng.random((20, 20))
    blue, green, red = seen(plane, band_offset=(2, 1))
    for band, expected in (
        (green, plane),
        (blue[2:, 1:], plane[:-2, :-1]),
        (red[:-2, :-1], plane[2:, 1:]),
    ):
        np.testing.assert_allclose(band, expected, atol=1e-4)


def test_the_detectors_flaws_have_their_stated_sizes():
    flat = np.full((200, 400), 0.4)
    assert seen(flat, snr=30).std() == pytest.approx(0.4 / 60, rel=0.02)
    assert seen(flat, read_noise=0.003).std() == pytest.approx(0.003, rel=0.02)
    for flaw, spread in (({"column_gain": 0.02}, 0.008), ({"column_offset": 0.002}, 0.002)):
        striped = seen(flat, **flaw)
        assert not np.ptp(striped, axis=1).any() and striped.std() == pytest.approx(spread, rel=0.1)
    assert seen(flat, gain=1.5, tint=0.1)[:, 0, 0] == pytest.approx((0.66, 0.6, 0.54), abs=1e-4)
    assert seen(flat, full_scale=0.35) == pytest.approx(0.35)
    stuck = seen(flat, stuck=0.02, hot=0.25)
    assert (np.mean(stuck == 0), np.mean(stuck > 1)) == pytest.approx((0.015, 0.005), rel=0.1)
    assert (seen(flat, dead_columns=0.1) == 0).all(axis=1).mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize(
    ("degrees", "corners"),
    [(0, "1100"), (90, "0101"), (180, "0011"), (270, "1010"), (315, "1000"), (135, "0001")],
)
def test_no_data_lies_on_its_side_and_has_no_label(rng, degrees, corners):
    camera = SimulatedCamera(cuts=((degrees, 0.3),))
    scene, labels = camera.record(ground(np.zeros((40, 50))), rng)
    missing = scene.missing(scene.pixels)
    assert "".join(str(int(each)) for each in missing[::39, ::49].flat) == corners
    assert np.array_equal(missing, labels == Label.UNLABELLED)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 10**6))
def test_a_random_camera_records_any_ground_with_labels_to_match(height, width, seed):
    rng = np.random.default_rng(seed)
    source = ground(rng.uniform(-0.1, 3, (height, width)))
    camera = random_camera(rng)
    scene, labels = camera.record(under_snow(source, rng) if seed % 2 else source, rng)
    assert scene.pixels.shape == (3, *labels.shape) and scene.pixels.max() < 1 << camera.depth


def test_training_draws_every_flaw(rng):
    cameras = [random_camera(rng) for _ in range(400)]
    assert all(len({getattr(x, each.name) for x in cameras}) > 1 for each in fields(cameras[0]))
