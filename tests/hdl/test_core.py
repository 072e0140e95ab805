"""The whole core under Verilator. One instance takes every scene of a test, back to back."""

import itertools

import numpy as np
import pytest

from cloudsieve.errors import BadInput, LinkError
from cloudsieve.fpga import Fpga, open_fpga, streams
from cloudsieve_golden import cases, cells, registers
from cloudsieve_golden.coding import MAX_SIDE, Coding
from cloudsieve_golden.lifting import SCHEMES
from tests.hdl.checking import assert_pass_1, assert_pass_2, assert_random_scene

every_wavelet = pytest.mark.parametrize("wavelet", SCHEMES)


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


@every_wavelet
def test_every_tiny_size(fpga, rng, wavelet):
    for width, height in itertools.product((1, 2, 3, 4, 5, 8, 9, 17), (1, 2, 3, 5, 9)):
        assert_random_scene(
            fpga, rng, cases.random_coding(rng, wavelet, width=width, height=height)
        )


@every_wavelet
def test_the_largest_coefficients_overflow_no_word(fpga, wavelet):
    for level, sign in itertools.product((1, 2, 3, 4), (1, -1)):
        red = 65535 * (sign * cases.worst_pattern(wavelet, level) > 0)
        pixels = np.stack([red, 65535 - red, red, red])
        coding = Coding(*red.shape, 4, 16, wavelet=wavelet, colour_transform=True)
        assert_pass_1(fpga, coding, pixels)
        assert_pass_2(fpga, coding, pixels)


@pytest.mark.parametrize("kind", ["checkerboard", "noise", "no data"])
def test_the_largest_records_overflow_no_buffer_behind_a_slow_reader(fpga, rng, kind):
    board = np.indices((96, 256)).sum(axis=0) % 2
    red = {
        "checkerboard": 65535 * board,
        "noise": 65535 * rng.integers(0, 2, board.shape),
        "no data": 65535 * board,
    }[kind]
    green = red if kind == "no data" else 65535 - red
    coding = Coding(256, 96, 4, 16, colour_transform=True, fill=0)
    fpga.port_for("53").stall = 0.85
    assert_pass_2(fpga, coding, np.stack([red, green, red, red]))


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


def test_a_core_built_for_another_wavelet_is_named_and_does_not_start(fpga):
    port, settings = (
        fpga.port_for("53"),
        registers.survey_settings(Coding(4, 4, 1, 8, wavelet="haar"), [0]),
    )
    with pytest.raises(BadInput, match="built for the 53 wavelet, not haar"):
        Fpga(lambda _: port).survey(settings, np.zeros((1, 4, 4), int))
    for address, value in settings:
        port.write(address, value)
    with pytest.raises(LinkError, match="took nothing"):
        port.feed(np.zeros(16, np.uint64), np.zeros((0, 9), np.uint8))
