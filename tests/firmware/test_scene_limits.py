"""Screening at the edges: of the arithmetic, of each doubt, and of the RAM."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
import pytest

from cloudsieve.arm import firmware_image
from cloudsieve.arm.client import NoRoom
from cloudsieve.harness.wire import WiredBoard
from cloudsieve_golden.capture import Margins
from cloudsieve_golden.formats.header import Reason
from tests.firmware.scenes import capture_for, screened, small_model, survey_for, with_detector
from tests.firmware.test_rate_control import smooth_core, spent_alike

CANARY = b"\xa5" * 4096


def test_a_few_cells_far_out_of_range_saturate(arm, rng):
    for depth, scale in ((16, 1.9e-5), (16, 0.02), (8, 0.4), (10, 0.001)):
        capture = capture_for(200, 200, depth=depth, scale=scale, preview_budget=10**6)
        survey, extreme = survey_for(capture, rng), 3 << depth
        survey.mll[:] = rng.uniform(0, 1.2 / scale, survey.mll.shape)
        wild = rng.random(survey.mll.shape) < 0.05
        survey.mll[wild] = rng.choice([-extreme, -1, 0, 1, extreme], wild.sum())
        survey.texture[:] = rng.integers(256, size=survey.texture.shape)
        assert screened(arm, capture, survey, small_model()).screening.verdict.screened


def reason_of(arm, capture, survey):
    return screened(arm, capture, survey, small_model()).screening.reason


def test_each_doubt_begins_exactly_at_its_limit(arm, rng):
    capture = capture_for(64, 64, wavelet="53", scale=2**-16)  # A count is a step of reflectance.
    survey = survey_for(capture, rng)
    for value, cells, reason in [
        *((value, 2, Reason.SCREENED) for value in (-6555, 131073)),
        *((value, 3, Reason.CONTRADICTED) for value in (-6555, 131073)),
        *((value, 3, Reason.SCREENED) for value in (-6554, 131072)),
    ]:
        survey.mll[:] = 9000
        survey.mll[2, 3, -cells:] = value
        assert reason_of(arm, capture, survey) == reason, (value, cells)
    for value, reason in ((654, Reason.TOO_DARK), (655, Reason.SCREENED)):
        survey.mll[:] = 100
        survey.mll[1, 2, 2] = value
        assert reason_of(arm, capture, survey) == reason
    for sun, reason in (
        (10 - 1 / 64, Reason.LOW_SUN),
        (10, Reason.SCREENED),
        (90, Reason.SCREENED),
    ):
        lit = replace(capture, sun_elevation=sun, sun_corrected=False)
        assert reason_of(arm, lit, survey) == reason


def test_small_grids_with_every_kind_of_edge(arm, rng):
    """Sides that end just before, on and just after a cell, a block of cells and a strip."""
    sides = [1, 8, 9, 16, 17, 24, 25, 120, 128, 129, 137, 256, 257]
    for wavelet in ("53", "haar"):
        for width in sides:
            capture = capture_for(
                width,
                int(rng.choice(sides[:7])),
                wavelet=wavelet,
                depth=int(rng.choice([8, 9, 10, 11, 16])),
                fill=[None, 0][rng.integers(2)],
                margins=Margins(*rng.choice([0, 0, 1, 8, 9, 17], 4).tolist()),
                preview_budget=int(rng.integers(400)),
                metadata=rng.bytes(int(rng.choice([0, 1, 1100]))),
            )
            screened(arm, capture, survey_for(capture, rng), small_model(wavelet), widest_strip=8)


def with_pool(size):
    """A board whose pool ends early, and a check that nothing has been written beyond it."""
    board = WiredBoard(firmware_image())
    start = board.symbols["pool_start"]
    board.engine.mem_write(
        board.symbols["places"], np.array([start, size], "<u4").repeat(3).tobytes()
    )
    board.engine.mem_write(start + size, CANARY)
    return board.arm, lambda: board.engine.mem_read(start + size, len(CANARY)) == CANARY


@pytest.mark.parametrize("has_detector", [False, True])
def test_the_smallest_pool_that_takes_a_model_screens_any_scene(rng, has_detector):
    model = with_detector(small_model()) if has_detector else small_model()

    def loads(size):
        arm, is_intact = with_pool(size)
        try:
            arm.load(model)
        except NoRoom:
            return not is_intact()
        return True

    sizes = range(0, 1 << 15, 128)
    smallest = sizes[bisect_left(sizes, True, key=loads)]
    assert not any(map(loads, (400, 2000)))
    capture = capture_for(700, 40, bands=4, fill=0, preview_budget=10**6)
    arm, is_intact = with_pool(smallest)
    screened(arm, capture, survey_for(capture, rng), model)
    status = arm.status()
    assert is_intact() and 0.9 * smallest < status.model_bytes + status.arena_bytes <= smallest


def test_budgets_from_nothing_to_lossless(arm, rng):
    """Small scenes are quick, so this takes the rate control down many more of its paths."""
    for trial in range(48):
        levels, bands = (2, 4)[trial % 2], int(rng.choice([1, 3, 4, 5]))
        width, height = rng.integers(1, 9 << levels, 2).tolist()
        capture = capture_for(
            *(width, height),
            wavelet=("haar", "53")[trial % 2],
            levels=levels,
            bands=bands,
            colour_transform=bands > 2 and trial % 3 > 0,
            max_cloud=1,
            max_bytes=400 + int(width * height * bands * 2 ** rng.uniform(-6, 0.5)),
        )
        coding = capture.coding
        depths = rng.integers(1, 8, (4, coding.subbands)).astype(object)
        spent_alike(
            arm, capture, small_model(coding.wavelet, levels), smooth_core(coding, depths), rng
        )
