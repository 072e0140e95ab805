"""The shipped models: that each exists and works, and that the default keeps its promises."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import cloudsieve
from cloudsieve.errors import BadInput
from cloudsieve.learning.cameras import CAMERAS, SimulatedCamera, ground_of
from cloudsieve.learning.cloud.evaluate import evaluate
from cloudsieve.learning.cloud.scoring import is_cloud
from cloudsieve.mission import Mission
from cloudsieve.models import NAMES, find_model, mission_model
from cloudsieve.scenes import generate_scene, read_scene
from cloudsieve.scenes.datasets.catalogue import open_dataset
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve.scenes.datasets.samples import sample_of
from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.screening.decision import screen
from tests.host.making import cloudy

FLOATS = Path(__file__).parent / "learning" / "floats"
SHIPPED = sorted(path.stem for path in find_model("mobunet", "53", 4).parent.glob("mob*.onnx"))
LIMITED = Mission().override(max_cloud=0.7)
# It destroys only what the model is sure of.
CAUTIOUS = LIMITED.override(blank=True, sure_share=0.25)


@pytest.fixture(scope="module")
def without_nir():
    scene, truth = generate_scene(400, 400, seed=1)
    assert scene.roles[3] == "nir"
    scene = replace(scene, pixels=scene.pixels[:3], bands=scene.bands[:3])
    return scene, truth.astype(np.uint8)


def test_each_model_and_the_detector_are_shipped_for_every_wavelet_and_level():
    for name, wavelet, levels in product(NAMES, SCHEMES, (2, 3, 4)):
        mission = Mission().override(model=name, wavelet=wavelet, levels=levels, anomaly=True)
        assert mission_model(mission).detector.declaration.levels == levels


@pytest.mark.parametrize("shipped", SHIPPED)
def test_a_shipped_model_finds_cloud_without_nir(without_nir, shipped):
    name, wavelet, levels = shipped.rsplit("-", 2)
    mission = Mission().override(model=name, wavelet=wavelet, levels=int(levels))
    model, (scene, truth) = mission_model(mission), without_nir
    kinds = {plane.kind for plane in model.declaration.inputs.planes}
    assert ("texture" in kinds) == (name != "mobunet")
    whole = sample_of(scene, truth, mission, despeckle=True)
    cloud = is_cloud(screen(whole.capture, whole.survey, model).classes)
    assert np.mean(cloud == (whole.cloud > whole.clear)) > 0.8
    sure = screen(whole.capture, whole.survey, model).classes == CellClass.SURE_CLOUD
    # Cumulus has long edges, where a sure cell also covers some clear pixels.
    assert whole.clear[sure].sum() <= 0.015 * whole.clear.sum()
    pixel = sample_of(scene.crop(0, 0, 1, 1), truth[:1, :1], mission, despeckle=True)
    screening = screen(pixel.capture, pixel.survey, model)
    assert screening.classes.shape == (1, 1) and not screening.reason


def verdict(scene, mission=LIMITED):
    sample = sample_of(scene, np.zeros((scene.height, scene.width), np.uint8), mission, True)
    return screen(sample.capture, sample.survey, mission_model(mission)).verdict


def recorded(scene, camera):
    labels = np.zeros((scene.height, scene.width), np.uint8)
    ground = ground_of(scene, labels, ("blue", "green", "red"))
    return camera.record(ground, np.random.default_rng(0))[0]


@pytest.mark.parametrize("name", CAMERAS)
def test_every_camera_finds_overcast_and_spares_clear_ground(name):
    camera = CAMERAS[name]
    side = round(256 * max(camera.pixel_size, 1))  # The promise is for frames of 256 and more.
    clear, overcast = (verdict(recorded(cloudy(side, side, x, 7), camera)) for x in (0, 0.95))
    assert clear.keep and clear.sure_pixels == 0 and clear.cloud_fraction < 0.05
    assert not overcast.keep


@pytest.mark.parametrize("shipped", SHIPPED)
@pytest.mark.parametrize("camera", ["clean", "saturating"])
def test_no_model_destroys_an_ice_sheet(rng, shipped, camera):
    """Unless the mission drops on cloud of which the model is not sure."""
    name, wavelet, levels = shipped.rsplit("-", 2)
    mission = CAUTIOUS.override(model=name, wavelet=wavelet, levels=int(levels))
    white = np.array([9500, 8700, 8900, 8000])[:, None, None] + rng.normal(0, 30, (96, 96))
    ice = replace(generate_scene(8, 8)[0], pixels=white.astype(np.uint16))
    found = verdict(recorded(ice, CAMERAS[camera]), mission)
    assert found.keep and found.sure_pixels == 0


def with_no_data(scene):
    """The verdicts with each edge or corner cut off."""
    cameras = (SimulatedCamera(cuts=((degrees, 0.35),)) for degrees in range(0, 360, 45))
    return [verdict(recorded(scene, camera)) for camera in cameras]


def test_no_data_at_any_edge_or_corner_hardly_moves_an_overcast_scene():
    overcast = cloudy(256, 256, 0.95, 7)
    whole = verdict(overcast).cloud_fraction
    assert all(abs(each.cloud_fraction - whole) <= 0.05 for each in with_no_data(overcast))


def test_a_no_data_border_hardly_moves_the_fraction():
    scene = generate_scene(400, 400, seed=3)[0]
    framed = replace(scene, fill=0, pixels=np.pad(scene.pixels, ((0, 0), (75, 40), (101, 60))))
    assert verdict(framed).cloud_fraction == pytest.approx(verdict(scene).cloud_fraction, abs=0.03)


def test_a_scene_with_no_data_at_all_has_no_fraction(tmp_path):
    scene = replace(generate_scene(8, 8)[0], pixels=np.zeros((4, 40, 40), np.uint16), fill=0)
    summary = cloudsieve.run(scene, tmp_path, engine="golden")
    assert (summary.cloud_fraction, summary.decision) == (None, "keep")


def test_an_unknown_model_is_refused():
    with pytest.raises(BadInput, match="mobunet-slim, mobunet"):
        find_model("mobunet-thin", "53", 4)


@pytest.mark.parametrize("name", ["soft-focus", "clipped-overcast", "empty-corner"])
def test_smooth_white_scenes_are_cloud_that_a_sure_share_spares(shared_data, name):
    """The first is ice through soft optics, and looks like the other two, which are overcast."""
    scene = read_scene(shared_data.parent / "cases" / f"{name}.tif")
    assert verdict(scene, CAUTIOUS).keep
    assert name == "soft-focus" or not verdict(scene).keep


DEEP = "biome", "oncloudn", "ukis", "cloud-free"


def scored(data, cameras):
    floats = FLOATS / "mobunet-slim-53-4.float.onnx"
    return [
        evaluate(data, reading=Reading(LIMITED), groups=groups, cameras=cameras, float_model=floats)
        for groups in (["sparcs"], DEEP)
    ]


@pytest.fixture(scope="module")
def tested(shared_data):
    return scored(shared_data, ["clean", "8 bits", "binned 2x2", "Bayer"])


def accuracy(summary):
    return summary.pixels["accuracy"].value


def dropped(summaries, kind):
    shares = [each.dropped[kind] for each in summaries]
    return sum(each.count for each in shares) / sum(each.of for each in shares)


def assert_promises_hold(summaries):
    """Those that the model card makes for any of its cameras, on SPARCS and on 16-bit scenes."""
    for each in summaries:
        assert accuracy(each) >= 0.8 and each.pixels["recall"].value >= 0.5
        assert each.blanked["clear"].fraction <= 0.02
    assert dropped(summaries, "overcast") >= 0.7
    assert dropped(summaries, "mostly_clear") <= 0.1


def test_the_default_model_keeps_its_promises(tested):
    assert_promises_hold([result.overall for result in tested])
    assert_promises_hold([each for result in tested for each in result.cameras.values()])


@pytest.mark.campaign
def test_the_promises_hold_through_every_camera(shared_data):
    results = scored(shared_data, CAMERAS)
    assert_promises_hold([each for result in results for each in result.cameras.values()])


@pytest.mark.parametrize("pair", [("Bayer", "binned 2x2"), ("8 bits", "clean")])
def test_a_mosaic_or_a_shallow_camera_costs_little(tested, pair):
    for result in tested:
        plainer, better = (accuracy(result.cameras[camera]) for camera in pair)
        assert plainer >= better - 0.04


def test_int8_is_as_good_as_float(tested):
    for result in tested:
        floats, integers = result.float_cells["accuracy"], result.overall.cells["accuracy"]
        assert integers.value == pytest.approx(floats.value, abs=0.01)


def test_no_data_does_not_save_a_real_overcast_scene_from_the_limit(shared_data):
    entries = open_dataset(shared_data, "test", DEEP)
    overcast = [read_scene(x.image) for x in entries if np.mean(x.read_labels() == 1) > 0.9]
    kept = [each.keep for scene in overcast for each in with_no_data(scene)]
    assert kept and np.mean(kept) <= 0.3
