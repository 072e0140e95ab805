"""OpenJPEG and OpenJPH judge the HT coder, the packets and the markers."""

import csv

import imagecodecs
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve.fpga.streams import packets_of
from cloudsieve_golden.cases import random_coding, random_pixels, worst_pattern
from cloudsieve_golden.coding import bounds, colour, encoder, gains, ht, wavelet
from cloudsieve_golden.coding.ht_tables import MAX_SUFFIX_BYTES
from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.coding.parameters import Coding, subband_index
from cloudsieve_golden.formats import codestream
from cloudsieve_golden.screening import cells

DECODERS = {
    "OpenJPEG": lambda data: imagecodecs.jpeg2k_decode(data, planar=True),
    "OpenJPH": lambda data: imagecodecs.htj2k_decode(data, planar=True),
}
seeds = st.integers(0, 2**32)


def j2c(coding, pixels, blank_cells=None):
    packets = packets_of(coding, encoder.encode(coding, pixels, blank_cells))
    return b"".join(codestream.codestream(coding, packets))


def assert_both_decode(data, pixels):
    for name, decode in DECODERS.items():
        assert (decode(data).reshape(pixels.shape) == pixels).all(), name


@given(seeds)
def test_lossless_scenes_decode_exactly_and_blanked_cells_as_zero(seed):
    rng = np.random.default_rng(seed)
    coding = random_coding(rng, lossy=False)
    pixels, blank = random_pixels(rng, coding), rng.random(cells.shape(coding)) < 0.2
    assert_both_decode(j2c(coding, pixels, blank), pixels * ~cells.expand(coding, blank))


@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("level", [1, 4])
def test_the_largest_coefficients_fit_the_stated_planes(depth, level):
    red = (worst_pattern("53", level) > 0) * ((1 << depth) - 1)
    pixels = np.stack([red, (1 << depth) - 1 - red, red])
    assert_both_decode(j2c(Coding(*red.shape, 3, depth, colour_transform=True), pixels), pixels)


@given(st.sampled_from(list(SCHEMES)), seeds)
def test_a_stock_decoder_gives_back_the_quantised_coefficients_of_any_wavelet(name, seed):
    rng = np.random.default_rng(seed)
    coding = random_coding(rng, name, widest=64)
    pixels = random_pixels(rng, coding)
    components = colour.to_components(coding, pixels.astype(np.int32))
    expected = wavelet.forward(components, name, coding.levels)
    data = codestream.carrier(coding, packets_of(coding, encoder.encode(coding, pixels, None)), 0)
    for decode in DECODERS.values():
        found = wavelet.forward(decode(data).reshape(pixels.shape), "53", coding.levels)
        for level, (ours, theirs) in enumerate(zip(expected, found, strict=True), 1):
            for orientation in range(level < coding.levels, 4):
                for band in range(coding.bands):
                    step = 1 << coding.dropped(band, subband_index(level, orientation))
                    exact = wavelet.subband(ours[band], orientation)
                    index = np.abs(exact) // step
                    middle = np.sign(exact) * (index * step + step // 2) * (index > 0)
                    assert (wavelet.subband(theirs[band], orientation) == middle).all()


def test_other_wavelets_get_no_standard_codestream():
    with pytest.raises(ValueError, match="misread"):
        codestream.codestream(Coding(8, 8, 1, 8, wavelet="haar"), {})


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize("step", [16, 40, 100])
def test_a_step_gives_the_documented_error_on_noise(rng, name, step):
    coding = gains.quantised(Coding(128, 128, 4, 16, wavelet=name, colour_transform=True), step)
    pixels = rng.integers(20_000, 40_000, (4, 128, 128))
    data = codestream.carrier(coding, packets_of(coding, encoder.encode(coding, pixels, None)), 0)
    pyramid = wavelet.forward(DECODERS["OpenJPEG"](data), "53", coding.levels)
    error = colour.to_samples(coding, wavelet.inverse(pyramid, name)) - pixels
    assert 0.2 * step < np.sqrt(np.mean(error**2.0)) < 0.45 * step


def test_no_block_outgrows_its_bound(rng):
    largest = (1 << bounds.word_bits() - 1) - 1
    all_ones = np.full((16, 128), -(largest + 1))  # every MagSgn byte is stuffed
    ragged = rng.choice([1, largest], (16, 128), p=[0.9, 0.1]) * (np.arange(16)[:, None] % 2 == 0)
    for block in (all_ones, ragged, rng.integers(-largest, largest, (16, 128))):
        assert len(ht.encode_block(block)) <= bounds.block_bytes()
    assert len(ht.encode_block(all_ones)) > 0.75 * bounds.block_bytes()
    assert bounds.MEL_BYTES + bounds.VLC_BYTES <= MAX_SUFFIX_BYTES


@pytest.mark.campaign
def test_real_scenes_are_within_four_percent_of_openjph(shared_data):
    ours = theirs = 0
    for row in csv.DictReader((shared_data / "manifest.csv").read_text().splitlines()):
        with rasterio.open(shared_data / row["image"]) as file:
            pixels = file.read()
        bands, height, width = pixels.shape
        ours += len(
            j2c(Coding(width, height, bands, 8 * pixels.itemsize, colour_transform=True), pixels)
        )
        interleaved = np.ascontiguousarray(np.moveaxis(pixels, 0, -1))
        reference = imagecodecs.htj2k_encode(interleaved, reversible=True, resolutions=4, rgb=True)
        style = reference.index(b"\xff\x52") + 8
        assert list(reference[style : style + 4]) == [1, 4, 4, 4]  # colour, levels, 64x64 blocks
        theirs += len(reference)
    print(f"{ours} bytes against OpenJPH's {theirs}: {ours / theirs - 1:+.2%}")
    assert ours <= 1.04 * theirs
