"""The ARM's rate control against its golden twin, on made-up sizes of pass 2."""

import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloudsieve_golden.capture import Extent
from cloudsieve_golden.coding import budget, gains
from cloudsieve_golden.coding.parameters import LANES
from cloudsieve_golden.formats import header
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.payload import QUEUES
from cloudsieve_golden.screening import decision
from tests.firmware.scenes import capture_for, same_screening, small_model, survey_for
from tests.firmware.test_upsets import board_with_model


def smooth_core(coding, depths):
    """Each plane below ``depths[lane, subband]`` costs a bit a coefficient."""

    def sizes(writes):
        found = [300 * (coding.fill is not None)] + [0] * (QUEUES - 1)
        for group in map(dict, registers.passes(writes)):
            first = registers.REGISTERS["dropped"].address
            for lane, subband in np.ndindex(LANES, coding.subbands):
                word, slot = divmod(subband, registers.DROPS_PER_WORD)
                planes = group.get(first + registers.DROP_WORDS * lane + word, -1) >> 4 * slot & 15
                level = (subband + 2) // 3 or coding.levels
                bits = max(depths[lane, subband] - planes, 0) * coding.width * coding.height
                found[2 + coding.levels - level if subband else 1] += 20 + (bits >> 2 * level + 3)
        return found

    return sizes


def erratic_core(limit):
    """Sizes that have nothing to do with the planes, as no forecast could follow."""

    def sizes(writes):
        rng = np.random.default_rng(zlib.crc32(repr(writes).encode()))
        return rng.integers(0, min(limit, 1 << 32), QUEUES).tolist()

    return sizes


def spent_alike(arm, capture, model, core, rng):
    """The screening and the part's size, once both sides have asked for the very same runs."""
    survey, asked, expected = survey_for(capture, rng), [], []
    if capture.coding.width > 16:
        survey.texture[:] = survey.texture // 4 + 40  # Else every plane would seem to cost a bit.
    screened = decision.screen(capture, survey, model)

    def on_golden(coding):
        expected.append(registers.encode_settings(coding, screened.verdict.blanking))
        return core(expected[-1])

    def on_arm(runs, writes, classes):
        asked.append(writes)
        return core(writes)

    golden = budget.spend(capture, survey, screened, on_golden)
    arm.load(model)
    arm.begin(capture)
    actual = arm.screen(survey, run_pass_2=on_arm).screening
    assert asked == expected
    same_screening(actual, golden)
    assert actual.budget_runs == golden.budget_runs == len(asked) <= budget.MAX_BUDGET_RUNS
    queues = core(asked[-1])[: budget.kept_queues(actual.header.coding)] if asked else []
    return actual, sum(map(len, actual.records)) + sum(queues)


@st.composite
def captures(draw):
    wavelet, levels = draw(st.sampled_from([("53", 4), ("53", 4), ("haar", 2), ("sym2", 3)]))
    width, height = (draw(st.integers(1, 28 << levels)) for _ in range(2))
    bands, depth = draw(st.sampled_from([1, 3, 4, 4, 7, 16])), draw(st.sampled_from([8, 12, 16]))
    capture = capture_for(
        width,
        height,
        bands=bands,
        depth=depth,
        wavelet=wavelet,
        levels=levels,
        signed=draw(st.booleans()),
        colour_transform=bands > 2 and draw(st.booleans()),
        fill=draw(st.sampled_from([None, 0])),
        strip_width=draw(st.sampled_from([64, 256])),
        blank=draw(st.booleans()),
        max_cloud=draw(st.sampled_from([1, 1, 1, 0])),
        bands_guessed=draw(st.sampled_from([False] * 4 + [True])),
        max_bytes=900 + int(width * height * bands / 8 * 2 ** (draw(st.integers(-14, 8)) / 2)),
    )
    coding, control = capture.coding, draw(st.sampled_from(["", "", "", "step", "bound", "exact"]))
    if control == "exact":
        return replace(capture, exact=True)
    if control:
        bounded = replace(coding, max_error=(3,) * bands)
        coding = gains.quantised(coding, 8) if control == "step" else bounded
    return replace(capture, coding=coding)


@settings(max_examples=60)
@given(capture=captures(), erratic=st.booleans(), seed=st.integers(0, 999))
def test_the_arm_chooses_as_the_golden_model_and_never_passes_the_budget(
    arm, capture, erratic, seed
):
    rng, coding = np.random.default_rng(seed), capture.coding
    depths = rng.integers(2, 9, (LANES, coding.subbands)).tolist()
    core = smooth_core(coding, np.array(depths, object))
    core = erratic_core(capture.max_bytes // 2) if erratic else core
    found, size = spent_alike(arm, capture, small_model(coding.wavelet, coding.levels), core, rng)
    assert found.header.coding.lossless or not capture.exact
    if size > capture.max_bytes:
        chosen = found.header.coding
        assert capture.has_bound or not (found.keep and chosen.kept_resolutions)
        assert not found.verdict.preview_step


@pytest.mark.parametrize("max_bytes", [60_000, 0xFFFFFFFF])
def test_a_tall_segment_with_context_and_sizes_up_to_the_limit(arm, rng, max_bytes):
    place = {"above": 256, "below": 64, "extent": Extent(top=512, bottom=500, parts=3)}
    capture = capture_for(70, 1600, part=1, continued=True, max_bytes=max_bytes, **place)
    _, size = spent_alike(arm, capture, small_model(), erratic_core(2 * max_bytes), rng)
    assert size <= max_bytes


def test_an_upset_between_runs_starts_the_scene_again(rng):
    capture = capture_for(200, 160, max_cloud=1, max_bytes=9000)
    survey, fields = survey_for(capture, rng), bytes(header.scene_fields(capture))
    core = smooth_core(capture.coding, np.full((LANES, capture.coding.subbands), 6, object))
    offsets = [None, 0, 700, 1500, 3000, 5000]  # From the fields asked for to the planes' costs.
    board, arm = board_with_model()
    start, pending, results = board.symbols["pool_start"], [], []

    def run_pass_2(runs, writes, classes):
        if pending:
            pool = board.engine.mem_read(start, board.symbols["pool_end"] - start)
            board.flip(start + pool.index(fields) + pending.pop(), 3)
        return core(writes)

    for offset in offsets:
        pending += [] if offset is None else [offset]
        arm.begin(capture)
        results.append(arm.screen(survey, run_pass_2=run_pass_2).screening.records)
    assert arm.restarts == len(offsets) - 1 and len(set(results)) == 1


def test_a_budget_needs_a_way_to_run_pass_2(arm, rng):
    capture = capture_for(40, 40, max_bytes=5000)
    arm.begin(capture)
    with pytest.raises(ValueError, match="a way to run pass 2"):
        arm.screen(survey_for(capture, rng))
