"""Open water in the mask: the rule itself, and the firmware against its twin."""

from dataclasses import replace

import numpy as np
import pytest

from cloudsieve_golden.capture import Band
from cloudsieve_golden.formats import grids, records
from cloudsieve_golden.screening import decision
from tests.firmware.scenes import capture_for, screened, small_model, survey_for

NAMES = ("red", "green", "blue", "nir")
SEA, FOREST, SAND = (0.03, 0.055, 0.09, 0.015), (0.05, 0.078, 0.095, 0.3), (0.2, 0.17, 0.14, 0.3)
CLOUD = (0.9, 0.9, 0.9, 0.9)


def painted(covers, bands, rng, **options):
    """A capture, and a survey whose cells have these reflectances."""
    rows, columns, _ = covers.shape
    capture = capture_for(16 * columns, 16 * rows, bands=bands, **options)
    scale = capture.bands[0].scale
    capture = replace(capture, bands=tuple(Band(name, scale) for name in NAMES[:bands]))
    survey = survey_for(capture, rng)
    survey.mll[:] = covers.transpose(2, 0, 1)[:bands] / scale
    return capture, survey


def water_of(screening):
    return grids.parse_water(screening.header, records.scan(b"".join(screening.records)))


@pytest.mark.parametrize("bands", [3, 4])
def test_sea_is_water_even_between_clouds_and_a_coast_is_land(rng, bands):
    covers = np.full((16, 40, 4), SEA)
    covers[:10, 8:16], covers[:4, 16:24], covers[:, 24:32], covers[:, 32:] = (
        CLOUD,
        SAND,
        FOREST,
        CLOUD,
    )
    screening = decision.screen(*painted(covers, bands, rng), small_model())
    assert screening.cloud_cells[:8, 10:14].all() and not screening.cloud_cells[:, :6].any()
    assert water_of(screening)[0, ::8].tolist() == [True, True, False, False, False]


def test_dark_blue_ground_is_not_water_if_it_is_uneven(rng):
    covers = np.full((16, 16, 4), SEA) * rng.uniform(0.7, 1.3, (16, 16, 1))
    assert not water_of(decision.screen(*painted(covers, 3, rng), small_model())).any()


@pytest.mark.parametrize(("bands", "fill", "strip"), [(3, None, 8), (4, 0, 24), (3, 0, 1024)])
def test_the_firmware_finds_the_same_water(arm, rng, bands, fill, strip):
    kinds = rng.choice(4, (35, 20), p=[0.64, 0.2, 0.04, 0.12]).repeat(4, 0).repeat(4, 1)[:139, :77]
    covers = np.array([SEA, FOREST, SAND, CLOUD])[kinds] * rng.uniform(0.98, 1.02, (139, 77, 4))
    capture, survey = painted(covers, bands, rng, fill=fill)
    run = screened(arm, capture, survey, small_model(), widest_strip=strip)
    assert 0.1 < water_of(run.screening).mean() < 0.9
