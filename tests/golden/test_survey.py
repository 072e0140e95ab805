from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve_golden.cases import random_coding, random_pixels
from cloudsieve_golden.coding import wavelet
from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.coding.parameters import STRIP_WIDTHS, Coding
from cloudsieve_golden.screening import cells, survey
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_golden.screening.texture import texture_code


def whole_scene_survey(coding, pixels, stand_in, despeckle):
    """The definition, with no strips."""
    missing, filled = coding.missing(pixels), pixels.copy()
    for y, x in np.argwhere(missing):
        filled[:, y, x] = filled[:, y - 1, x] if y % 256 else stand_in
    speckled = filled
    if despeckle and coding.width > 1:
        padded = np.pad(filled, ((0, 0), (0, 0), (1, 1)), "reflect")
        filled = np.sort([padded[..., :-2], filled, padded[..., 2:]], axis=0)[1]
    speckle = texture_code(cells.sums(coding, np.abs(speckled - filled)))
    pyramid, texture = wavelet.forward(filled, coding.wavelet, coding.levels), []
    for index, level in enumerate(pyramid):
        placed = np.zeros(pixels.shape, int)
        placed[:, :: 1 << index, :: 1 << index] = np.abs(level)
        placed[:, :: 2 << index, :: 2 << index] = 0
        texture.append(texture_code(cells.sums(coding, placed)))
    return wavelet.subband(pyramid[-1], 0), np.array(texture), cells.sums(coding, ~missing), speckle


@given(st.sampled_from(list(SCHEMES)), st.integers(0, 2**32), st.booleans())
def test_no_strip_width_shows(name, seed, despeckle):
    rng = np.random.default_rng(seed)
    coding = random_coding(rng, name, width=int(rng.integers(1, 600)), tallest=40)
    pixels, stand_in = random_pixels(rng, coding), rng.integers(0, 100, coding.bands)
    mll, texture, valid, speckle = whole_scene_survey(coding, pixels, stand_in, despeckle)
    for width in STRIP_WIDTHS:
        found = survey.survey(replace(coding, strip_width=width), pixels, stand_in, despeckle)
        assert (found.speckle == speckle).all()
        assert (found.mll == mll).all()
        assert (found.texture == texture).all()
        assert (found.valid == valid).all()


def test_column_tables_undo_stripes_and_hide_a_dead_column(rng):
    coding, gain, dark = (
        Coding(300, 40, 2, 12),
        rng.choice([1, 2], (2, 300)),
        rng.integers(0, 99, (2, 300)),
    )
    ground = rng.integers(0, 1900, (2, 40, 300))
    ground[1, :, 77] = ground[1, :, 76]
    recorded = (ground + dark[:, None]) * gain[:, None]
    recorded[1, :, 77] = 4095
    tables = ColumnTables(((1 << 14) // gain).astype(np.uint16), -dark.astype(np.int16))
    tables.gain[1, 77] = 0
    found, flawless = (
        survey.survey(coding, recorded, [0, 0], tables=tables),
        survey.survey(coding, ground, [0, 0]),
    )
    assert (found.mll == flawless.mll).all()
    assert (found.texture == flawless.texture).all()


def test_texture_codes():
    totals = np.array([0, 1, 2, 7, 8, 15, 16, 17, 255, 2**28])
    assert texture_code(totals).tolist() == [0, 8, 12, 24, 25, 32, 32, 33, 64, 224]


@pytest.mark.parametrize(("name", "widths"), [("53", [9, 16, 23]), ("haar", [16, 16, 16])])
def test_cells_follow_the_wavelet(name, widths):
    assert cells.areas(Coding(48, 1, 1, 8, wavelet=name)).tolist() == [widths]
