"""Runs both passes on a core and holds them against the golden models."""

from cloudsieve_golden import cases
from cloudsieve_golden.coding import encoder
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.screening import cells, survey


def assert_pass_1(fpga, coding, pixels, despeckle=False, tables=None):
    stand_in = [coding.sample_range[band % 2] for band in range(coding.bands)]
    settings = registers.survey_settings(coding, stand_in, despeckle, tables is not None)
    found = fpga.survey(settings, pixels, tables=tables)
    expected = survey.survey(coding, pixels, stand_in, despeckle, tables)
    for plane, grid in vars(expected).items():
        assert (getattr(found, plane) == grid).all(), (plane, coding, despeckle, bool(tables))
    return fpga.cycles


def assert_pass_2(fpga, coding, pixels, marks=None, cloud=None):
    settings = registers.encode_settings(coding, marks is not None)
    found = fpga.encode(settings, pixels, marks, cloud_cells=cloud)
    assert found.records == encoder.encode(coding, pixels, marks, cloud), coding
    return found.cycles


def assert_random_scene(fpga, rng, coding):
    pixels = cases.random_pixels(rng, coding)
    tables = cases.random_tables(rng, coding) if rng.integers(2) else None
    assert_pass_1(fpga, coding, pixels, bool(rng.integers(2)), tables)
    coding = cases.with_random_options(rng, coding)
    marks, cloud = rng.random((2, *cells.mask_shape(coding))) < 0.3
    assert_pass_2(fpga, coding, pixels, marks if rng.integers(2) else None, cloud)
