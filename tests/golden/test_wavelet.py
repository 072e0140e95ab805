import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve_golden.cases import worst_pattern
from cloudsieve_golden.coding import bounds, gains, wavelet
from cloudsieve_golden.coding.lifting import SCHEMES

sides = st.integers(1, 70)
seeds = st.integers(0, 2**32)
schemes = st.sampled_from(list(SCHEMES))


@given(schemes, sides, sides, st.integers(1, 4), seeds)
def test_inverse_restores_every_sample(name, height, width, levels, seed):
    samples = np.random.default_rng(seed).integers(-65535, 65536, (2, height, width))
    assert (wavelet.inverse(wavelet.forward(samples, name, levels), name) == samples).all()


@given(schemes, sides, sides, st.integers(-65535, 65535))
def test_a_constant_passes_unchanged(name, height, width, value):
    pyramid = wavelet.forward(np.full((height, width), value), name, 4)
    assert (wavelet.subband(pyramid[-1], 0) == value).all()
    assert not any(wavelet.subband(level, o).any() for level in pyramid for o in (1, 2, 3))


def test_53_by_hand():
    # d = 9 - floor((1 + 4) / 2) = 7 and 0 - 4 = -4; s = 1 + floor(16 / 4) and 4 + floor(5 / 4).
    assert wavelet.forward(np.array([[1, 9, 4, 0]]), "53", 1)[0].tolist() == [[5, 7, 5, -4]]


def pywavelets_bands(samples, name, mode, sign=-1):
    """LL, HL, LH and HH, at our gains and signs."""
    low, (down, across, both) = pywt.dwt2(samples.astype(float), name, mode)
    return (low / 2).round(6), sign * across, sign * down, 2 * both


@given(st.integers(2, 40), st.integers(2, 40), seeds)
def test_53_is_pywavelets_within_rounding_borders_included(height, width, seed):
    samples = np.random.default_rng(seed).integers(0, 65536, (height, width))
    level = wavelet.forward(samples, "53", 1)[0]
    for orientation, theirs in enumerate(pywavelets_bands(samples, "bior2.2", "reflect")):
        ours = wavelet.subband(level, orientation)
        assert np.abs(ours - theirs[1:, 1:][: ours.shape[0], : ours.shape[1]]).max() <= 2


@given(st.integers(2, 40), st.integers(2, 40), seeds)
def test_haar_is_pywavelets_within_rounding_borders_included(height, width, seed):
    samples = np.random.default_rng(seed).integers(0, 65536, (height, width))
    level = wavelet.forward(samples, "haar", 1)[0]
    for orientation, theirs in enumerate(pywavelets_bands(samples, "haar", "symmetric")):
        ours = wavelet.subband(level, orientation)
        assert np.abs(ours - theirs[: ours.shape[0], : ours.shape[1]]).max() <= 1


@pytest.mark.parametrize("depth", [8, 16])
def test_sym2_is_pywavelets_away_from_the_borders(rng, depth):
    samples = rng.integers(0, 1 << depth, (64, 64))
    level = wavelet.forward(samples, "sym2", 1)[0]
    # Our filters start one sample later. Their weights have 10 or 11 fractional bits.
    for orientation, theirs in enumerate(pywavelets_bands(samples[1:, 1:], "sym2", "zero", 1)):
        ours = wavelet.subband(level, orientation)[2:30, 2:30]
        assert np.abs(ours - theirs[2:30, 2:30]).max() <= 4 + (1 << depth) / 1024


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize("level", [1, 2, 3, 4])
def test_the_worst_input_comes_close_to_the_bound_and_stays_inside(name, level):
    pyramid = wavelet.forward(65535 * worst_pattern(name, level), name, level)
    bound = gains.coefficient_bound(name, level, 65535)
    assert 0.85 * bound < np.abs(pyramid[-1]).max() <= bound < 1 << bounds.word_bits() - 1
