"""The check that ends every run: its figures are true, and each kind of fault fails it."""

import numpy as np
import pytest

from cloudsieve import Mission, decode, run
from cloudsieve.errors import Mismatch
from cloudsieve.ground import assembly
from tests.host.ground.test_parts import many_bands
from tests.host.making import model_file, read

FILL = 9


def flown(folder, **options):
    mission = Mission().override(
        model=model_file(folder), segment_rows=64, **{"blank": True} | options
    )
    mission = mission.with_regions("40,70,10,10")
    return run(many_bands(fill=FILL), folder, mission=mission, engine="golden")


@pytest.mark.parametrize("options", [{}, {"max_error": 5}, {"step": 16}])
def test_the_errors_are_those_of_the_decoded_samples_that_count(tmp_path, options):
    summary, original = flown(tmp_path, **options), many_bands(fill=FILL).pixels
    picture = read(decode(tmp_path, tmp_path / "out.tif").image)
    counted = (original != FILL) & picture[1].astype(bool)
    errors = np.abs(picture.astype(int) - original)[counted]
    assert summary.max_error == errors.max() and (summary.max_error > 0) == bool(options)
    assert summary.rms_error == pytest.approx(np.sqrt((errors**2).mean()))
    np.testing.assert_array_equal(
        read(tmp_path / "mask.tif")[0], read(tmp_path / "out.mask.tif")[0]
    )


@pytest.mark.parametrize(
    ("options", "row", "column", "spoil"),
    [
        ({}, 65, 1, lambda sample: sample + 1),
        ({"max_error": 5}, 65, 1, lambda sample: sample + 11),
        ({"step": 16}, 72, 41, lambda sample: sample + 1),  # In the region.
        ({"step": 16}, 65, 1, lambda sample: FILL),
        ({"step": 16}, 67, 150, lambda sample: FILL + 1),  # In a gap of this band alone.
    ],
)
def test_one_wrong_sample_is_a_mismatch(tmp_path, monkeypatch, options, row, column, spoil):
    def spoilt(part, index, decode_strip=assembly.decode_strip):
        strip = decode_strip(part, index)
        if strip.top <= row < strip.rows.stop and strip.left <= column < strip.columns.stop:
            at = 5, row - strip.top, column - strip.left
            strip.pixels[at] = spoil(strip.pixels[at])
        return strip

    monkeypatch.setattr(assembly, "decode_strip", spoilt)
    with pytest.raises(Mismatch, match=f"band 5, row {row}, column {column}:"):
        flown(tmp_path, blank=False, **options)
