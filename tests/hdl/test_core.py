"""The whole core under Verilator. One instance takes every scene of a test, back to back."""

import itertools

import numpy as np
import pytest

from cloudsieve.errors import BadInput, LinkError
from cloudsieve.fpga import Fpga, open_fpga, streams
from cloudsieve_golden import cases
from cloudsieve_golden.coding import encoder
from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.coding.parameters import FILL_IN_ROWS, MAX_BANDS, MAX_ERROR, MAX_SIDE, Coding
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.screening import cells, survey
from cloudsieve_hdl.build import Build
from tests.hdl.checking import assert_pass_1, assert_pass_2, assert_random_scene

# Each build takes over a minute from an empty cache, so the other wavelets are campaigns.
every_wavelet = pytest.mark.parametrize(
    "wavelet", [x if x == "53" else pytest.param(x, marks=pytest.mark.campaign) for x in SCHEMES]
)


@pytest.fixture
def fpga():
    with open_fpga() as opened:
        yield opened


@every_wavelet
@pytest.mark.parametrize("rounds", [1, pytest.param(20, marks=pytest.mark.campaign)])
def test_random_scenes_at_every_level_and_depth(fpga, rng, wavelet, rounds):
    for _, levels, depth in itertools.product(range(rounds), (2, 3, 4), range(8, 17)):
        fpga.port_for(wavelet).stall = rng.choice([0, 0.3, 0.7])
        coding = cases.random_coding(rng, wavelet, tallest=100, levels=levels, depth=depth)
        assert_random_scene(fpga, rng, coding)


def test_up_to_sixteen_bands_take_a_pass_for_each_group(fpga, rng):
    for bands in (5, 7, 10, MAX_BANDS):
        fixed = {"bands": bands, "colour_transform": bands % 2 == 1}
        assert_random_scene(fpga, rng, cases.random_coding(rng, widest=90, tallest=40, **fixed))


@pytest.mark.campaign
@pytest.mark.parametrize(
    ("wavelet", "lanes", "depth"), [("53", 1, 12), ("haar", 2, 16), ("sym2", 1, 8)]
)
def test_a_smaller_core_writes_the_same_records(rng, wavelet, lanes, depth):
    with open_fpga(build=Build(wavelet, lanes, depth)) as fpga:
        for bands in (1, 2, 3, 4, 7) * 3:
            fpga.port_for(wavelet).stall = rng.choice([0, 0.5])
            fixed = {"bands": bands, "depth": int(rng.choice([8, depth]))}
            coding = cases.random_coding(rng, wavelet, widest=300, tallest=50, **fixed)
            assert_random_scene(fpga, rng, coding)
        assert_largest_coefficients(fpga, wavelet, depth)
        assert_largest_records(fpga, rng, wavelet, depth, "noise")


@pytest.mark.campaign
def test_a_core_refuses_deeper_samples_than_it_was_built_for():
    settings = registers.encode_settings(Coding(4, 4, 1, 13), False)
    with open_fpga(build=Build(lanes=1, depth=12)) as fpga:
        with pytest.raises(BadInput, match="built for samples of 12 bits, not 13"):
            fpga.encode(settings, np.zeros((1, 4, 4), int), None)
        assert_does_not_start(fpga.port_for("53"), settings)


@pytest.mark.parametrize(
    ("sizes", "message"), [({"lanes": 3}, "cannot have 3 lanes"), ({"depth": 17}, "depth is 17")]
)
def test_a_size_that_cannot_be_built_is_named(sizes, message):
    with pytest.raises(ValueError, match=message):
        Build(**sizes)


@pytest.mark.parametrize("signed", [False, True])
def test_the_divider_is_exact_for_every_sample(fpga, signed):
    coding = Coding(256, 256, 4, 16, signed, fill=1, max_error=(1, 127, 254, MAX_ERROR))
    every = np.arange(1 << 16).reshape(256, 256) + coding.sample_range[0]
    assert_pass_2(fpga, coding, np.stack([every] * 4))


def test_a_driver_that_never_sets_an_error_bound_gets_lossless_records(fpga, rng):
    coding, pixels = Coding(9, 9, 4, 16), rng.integers(0, 65536, (4, 9, 9))
    bias, reciprocal = registers.REGISTERS["bias"], registers.REGISTERS["reciprocal"]
    unset = range(bias.address, reciprocal.address + reciprocal.words)
    settings = [pair for pair in registers.encode_settings(coding, False) if pair[0] not in unset]
    assert fpga.encode(settings, pixels, None).records == encoder.encode(coding, pixels, None)


def test_a_sound_pass_raises_no_parity_error(fpga, rng):
    assert_pass_2(fpga, Coding(70, 40, 4, 12), rng.integers(4096, size=(4, 40, 70)))
    assert fpga.port_for("53").read(registers.REGISTERS["parity_errors"].address) == 0


def test_a_long_hole_is_filled_afresh_at_fixed_rows(fpga, rng):
    pixels = rng.integers(1, 256, (2, 2 * FILL_IN_ROWS + 9, 70))
    pixels[1, 200:, 3:60] = 0
    assert_pass_1(fpga, Coding(70, len(pixels[0]), 2, 8, levels=2, strip_width=64, fill=0), pixels)


@pytest.mark.parametrize(("levels", "widest"), [(2, 256), (3, 280), (4, 304)])
def test_dead_columns_at_the_start_of_a_full_window(fpga, rng, levels, widest):
    coding = Coding(2 * widest + 9, 20, 4, 12, levels=levels)
    first, second, _ = survey.windows(coding)
    assert first.columns == slice(0, widest)
    tables = cases.random_tables(rng, coding)
    for band, (before, after) in enumerate([(0, 1), (3, 2), (0, 3 << levels), (9, 70)]):
        tables.gain[band, second.columns.start - before : second.columns.start + after] = 0
    assert_pass_1(fpga, coding, cases.random_pixels(rng, coding), True, tables)


@every_wavelet
def test_every_tiny_size(fpga, rng, wavelet):
    for width, height in itertools.product((1, 2, 3, 4, 5, 8, 9, 17), (1, 2, 3, 5, 9)):
        assert_random_scene(
            fpga, rng, cases.random_coding(rng, wavelet, width=width, height=height)
        )


def assert_largest_coefficients(fpga, wavelet, depth):
    top = (1 << depth) - 1
    for level, sign in itertools.product((1, 2, 3, 4), (1, -1)):
        red = top * (sign * cases.worst_pattern(wavelet, level) > 0)
        pixels = np.stack([red, top - red, red, red])
        coding = Coding(*red.shape, 4, depth, wavelet=wavelet, colour_transform=True)
        assert_pass_1(fpga, coding, pixels)
        assert_pass_2(fpga, coding, pixels)


@every_wavelet
def test_the_largest_coefficients_overflow_no_word(fpga, wavelet):
    assert_largest_coefficients(fpga, wavelet, 16)


def assert_largest_records(fpga, rng, wavelet, depth, kind):
    top, board = (1 << depth) - 1, np.indices((96, 256)).sum(axis=0) % 2
    red = top * (rng.integers(0, 2, board.shape) if kind == "noise" else board)
    # With no data at random in each band, every run of every band needs an entry.
    bands = top * rng.integers(0, 2, (4, *board.shape)) if kind == "no data" else None
    coding = Coding(256, 96, 4, depth, wavelet=wavelet, colour_transform=True, fill=0)
    fpga.port_for(wavelet).stall = 0.85
    assert_pass_2(fpga, coding, np.stack([red, top - red, red, red]) if bands is None else bands)


@pytest.mark.parametrize("kind", ["checkerboard", "noise", "no data"])
def test_the_largest_records_overflow_no_buffer_behind_a_slow_reader(fpga, rng, kind):
    assert_largest_records(fpga, rng, "53", 16, kind)


def test_the_most_speckle_overflows_no_sum(fpga):
    stripes = np.broadcast_to(65535 * (np.arange(39) % 2), (4, 39, 39))
    assert_pass_1(fpga, Coding(39, 39, 4, 16), stripes, despeckle=True)


@pytest.mark.parametrize(("width", "height"), [(MAX_SIDE, 2), (3, MAX_SIDE)])
def test_the_longest_sides(fpga, rng, width, height):
    coding = Coding(width, height, 1, 8, levels=2, strip_width=64, fill=0)
    pixels = rng.integers(0, 4, (1, height, width))
    assert_pass_1(fpga, coding, pixels)
    assert_pass_2(fpga, coding, pixels, rng.random(cells.shape(coding)) < 0.3)


@every_wavelet
@pytest.mark.parametrize("by", ["pin", "command"])
def test_a_reset_in_mid_scene_leaves_no_trace(fpga, rng, wavelet, by):
    port = fpga.port_for(wavelet)
    for encode in (False, True, True):
        coding = cases.random_coding(rng, wavelet, width=200, height=70, bands=4, fill=0)
        settings = [
            registers.survey_settings(coding, [0] * 4),
            registers.encode_settings(coding, False),
        ]
        for address, value in settings[encode]:
            port.write(address, value)
        pixels = cases.random_pixels(rng, coding)
        beats, no_mask, _ = next(streams.pass_chunks(settings[encode], streams.Inputs(pixels)))
        port.feed(beats[: rng.integers(1, beats.size)], no_mask)
        if by == "pin":
            port.reset()
        assert_random_scene(fpga, rng, cases.random_coding(rng, wavelet, widest=100, tallest=50))


def test_it_takes_a_whole_pixel_a_clock(fpga, rng):
    def cycles(height):
        pixels = rng.normal(9000, 60, (4, height, 256)).astype(int)
        return assert_pass_2(fpga, Coding(256, height, 4, 16), pixels)

    assert cycles(768) - cycles(256) <= 1.01 * 512 * 256


@pytest.mark.parametrize("levels", [3, 4])
def test_repairs_cost_pass_1_only_the_two_rows_of_tables(fpga, rng, levels):
    coding = Coding(256, 256, 4, 16, levels=levels)
    pixels = rng.integers(0, 65536, (4, 256, 256))
    plain = assert_pass_1(fpga, coding, pixels)
    repaired = assert_pass_1(fpga, coding, pixels, True, cases.random_tables(rng, coding))
    assert repaired <= plain + 2 * 256 + 16


@pytest.mark.parametrize("encode", [False, True])
def test_busy_falls_only_after_the_last_beat_however_slow_the_reader(fpga, rng, encode):
    """The driver stops reading as soon as `busy` is low, so a beat still inside would be missed."""
    for stall, side in itertools.product((0, 0.5, 0.97), (1, 2, 5, 16, 17, 33)):
        fpga.port_for("53").stall = stall
        coding = cases.random_coding(rng, width=side, height=side, fill=0)
        pixels = cases.random_pixels(rng, coding)
        assert_pass_2(fpga, coding, pixels) if encode else assert_pass_1(fpga, coding, pixels, True)


def assert_does_not_start(port, settings):
    for address, value in settings:
        port.write(address, value)
    port.patience = 1000
    with pytest.raises(LinkError, match="took nothing"):
        port.feed(np.zeros(16, np.uint64), np.zeros((0, 9), np.uint8))


def test_a_core_built_for_another_wavelet_is_named_and_does_not_start(fpga):
    port, settings = (
        fpga.port_for("53"),
        registers.survey_settings(Coding(4, 4, 1, 8, wavelet="haar"), [0]),
    )
    with pytest.raises(BadInput, match="built for the 53 wavelet, not haar"):
        Fpga(lambda _: port).survey(settings, np.zeros((1, 4, 4), int))
    assert_does_not_start(port, settings)
