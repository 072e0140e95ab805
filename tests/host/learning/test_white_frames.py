"""Generated ice, and the frames that training leaves in doubt."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve.learning.cloud.doubt import DOUBT, doubtful_ground, is_doubtful
from cloudsieve.learning.cloud.ice import under_snow
from cloudsieve.learning.cloud.recipe import Recipe
from cloudsieve.learning.cloud.views import CLOUD, CROP, prepare
from cloudsieve.mission import Mission
from cloudsieve.scenes import generate_scene, write_scene
from cloudsieve.scenes.datasets.catalogue import open_dataset
from cloudsieve.scenes.datasets.entries import Label, Reading
from cloudsieve_golden.model import Declaration
from tests.host.learning.making import ground, write_image


def extras_of(folder, cloud, bands=("blue", "green", "red")):
    scene, truth = generate_scene(160, 160, cloud=cloud)
    write_scene(scene, folder / "a.tif")
    write_image(folder / "a.png", truth.astype(np.uint8), "PNG")
    (folder / "manifest.csv").write_text("image,label\na.tif,a.png")
    declared = Declaration(Recipe(bands=bands).inputs(2), levels=2, despeckle=True)
    reading = Reading(Mission().override(levels=2))
    [image] = prepare(open_dataset(folder), reading, declared, views=40)
    assert all(max(view.shape[1:]) <= CROP for views in image.extras.values() for view in views)
    return image.extras


def test_snow_is_never_painted_over_cloud(rng):
    plane = rng.uniform(0.05, 0.1, (40, 40))
    assert under_snow(ground(plane, np.eye(40, dtype=np.uint8)), rng) is None
    snowy = under_snow(ground(plane), rng)
    assert (snowy.labels == Label.SNOW).all() and snowy.reflectance.max() > 0.3


def test_clear_ground_gives_ice_and_doubtful_frames_in_visible_bands_alone(tmp_path):
    extras = extras_of(tmp_path, cloud=0)
    assert extras["ice"] and extras["doubtful"] and not extras["overcast"]
    assert all((view[CLOUD] == np.float16(DOUBT)).all() for view in extras["doubtful"])
    infrared = extras_of(tmp_path, cloud=0, bands=("green", "nir"))
    assert not infrared["ice"] and not infrared["doubtful"]


@pytest.mark.parametrize(
    ("mean", "contrast", "cloud", "expected"),
    [
        pytest.param(0.35, 0, 0, True, id="saturated ice"),
        pytest.param(0.35, 0, 1, True, id="saturated cloud"),
        pytest.param(0.45, 0.09, 0, False, id="grey ice"),
        pytest.param(0.45, 0.09, 1, False, id="grey cloud with relief"),
        pytest.param(0.55, 0.22, 0, False, id="a snowy plain"),
        pytest.param(0.95, 0.01, 0, True, id="a featureless ice sheet"),
        pytest.param(0.95, 0.05, 0, False, id="an ice sheet with relief"),
        pytest.param(0.95, 0.05, 1, True, id="cloud like an ice sheet"),
        pytest.param(0.08, 0, 0, False, id="the sea"),
    ],
)
def test_which_frames_are_in_doubt(mean, contrast, cloud, expected):
    brightness = mean * (1 + contrast * np.array([-1, 1]))
    assert is_doubtful(brightness, np.full(2, cloud)) is expected


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 10**6))
def test_doubtful_ground_is_grey_and_either_flat_or_blue(height, width, seed):
    rng = np.random.default_rng(seed)
    blue, green, _ = doubtful_ground(ground(rng.uniform(0.02, 1, (height, width))), rng).reflectance
    assert 0.25 < blue.mean() < 0.78
    assert blue.std() / blue.mean() < 0.075 or blue.mean() / green.mean() > 1.17
