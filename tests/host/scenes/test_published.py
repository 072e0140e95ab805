"""Files as their makers and their users have them, through `run` and `decode`."""

import numpy as np
import pytest

from cloudsieve import Mission, decode, run
from cloudsieve.ground.masks import Mask
from tests.host.making import PAPERS_RULE, opened, read


def there_and_back(path, out, sensor=None, **options):
    summary = run(
        path,
        out,
        mission=Mission().override(**PAPERS_RULE | options),
        engine="golden",
        sensor=sensor,
    )
    decode(out / "scene.rhb", out / "back.tif")
    return summary, read(out / "back.tif"), read(out / "mask.tif")[0]


@pytest.fixture
def cases(shared_data):
    return shared_data.parent / "cases"


@pytest.mark.parametrize(
    ("scene", "bands"),
    [
        ("data/many-bands/cr_spring_39_p500_cloudy.tif", None),
        ("data/many-bands/cr_summer_102_p100_clear.tif", None),
        ("data/as-published/landsat8", "*.tif"),
        ("cases/coastal-blue.tif", None),
        ("cases/points-without-crs.tif", None),
        ("cases/products/landsat7-xml-only", "*.TIF"),
        ("cases/products/S2B*", "GRANULE/*/*/R10m/*_B0*"),
    ],
)
def test_every_band_is_screened_and_comes_back(shared_data, tmp_path, scene, bands):
    path = next(shared_data.parent.glob(scene))
    summary, picture, _ = there_and_back(path, tmp_path, max_cloud=1, blank=False)
    files = (
        sorted(path.glob(bands), key=lambda file: file.name[-10:].rpartition("B")[2])
        if bands
        else [path]
    )
    np.testing.assert_array_equal(picture, np.concatenate([read(file) for file in files]))
    assert summary.not_screened is None


@pytest.mark.parametrize(
    ("scene", "sensor"), [("modis-order", None), ("blue-first-tagged-rgb.tif", "reflectance-10000")]
)
def test_a_guess_is_named_and_destroys_nothing(cases, tmp_path, scene, sensor):
    summary, _, _ = there_and_back(cases / scene, tmp_path, sensor)
    assert (summary.decision, summary.blanked_fraction) == ("keep", 0)
    assert any("guessed" in note for note in summary.notes)


def test_cloud_under_a_mask_is_not_counted(cases, tmp_path):
    summary, _, mask = there_and_back(cases / "masked-cloud.tif", tmp_path)
    with opened(cases / "masked-cloud.tif") as file:
        np.testing.assert_array_equal(mask == Mask.NO_DATA, file.dataset_mask() == 0)
    assert summary.decision == "keep" and summary.cloud_fraction < 0.1


@pytest.mark.parametrize(("scene", "step"), [("gaps-in-blue.tif", 16), ("no-data-255.tif", 4)])
def test_no_data_stays_in_its_own_band_after_lossy_coding(cases, tmp_path, scene, step):
    _, picture, _ = there_and_back(cases / scene, tmp_path, step=step, max_cloud=1, blank=False)
    with opened(cases / scene) as file:
        np.testing.assert_array_equal(picture == file.nodata, file.read() == file.nodata)


def test_gaps_in_one_band_do_not_hide_cloud(cases, tmp_path):
    summary, _, _ = there_and_back(cases / "gaps-in-blue.tif", tmp_path)
    assert summary.cloud_fraction == pytest.approx(0.62, abs=0.15)
