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
from cloudsieve.scenes.datasets.samples import sample_of
from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.screening.decision import screen

FLOATS = Path(__file__).parent / "learning" / "floats"
SHIPPED = sorted(path.stem for path in find_model("mobunet", "53", 4).parent.glob("mob*.onnx"))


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


def verdict(scene, mission=None):
    mission = mission or Mission()
    sample = sample_of(scene, np.zeros((scene.height, scene.width), np.uint8), mission, True)
    return screen(sample.capture, sample.survey, mission_model(mission)).verdict


def recorded(scene, camera):
    labels, whole = np.zeros((scene.height, scene.width), np.uint8), slice(None)
    ground = ground_of(scene, labels, ("blue", "green", "red"), whole, whole)
    return camera.record(ground, np.random.default_rng(0))[0]


@pytest.fixture(scope="module")
def clear_and_overcast():
    return [generate_scene(256, 256, seed=7, cloud=cloud)[0] for cloud in (0, 0.95)]


@pytest.mark.parametrize("camera", CAMERAS)
def test_every_camera_finds_overcast_and_spares_clear_ground(clear_and_overcast, camera):
    clear, overcast = (verdict(recorded(each, CAMERAS[camera])) for each in clear_and_overcast)
    assert clear.keep and clear.sure_pixels == 0 and clear.cloud_fraction < 0.05
    # The coarsest frame is only six cells a side.
    require(overcast.cloud_fraction, goal=0.85, floor=0.35 if camera == "3x coarser" else 0.85)


@pytest.mark.parametrize("shipped", SHIPPED)
@pytest.mark.parametrize("camera", ["clean", "saturating"])
def test_no_model_destroys_an_ice_sheet(rng, shipped, camera):
    name, wavelet, levels = shipped.rsplit("-", 2)
    mission = Mission().override(model=name, wavelet=wavelet, levels=int(levels))
    white = np.array([9500, 8700, 8900, 8000])[:, None, None] + rng.normal(0, 30, (96, 96))
    ice = replace(generate_scene(8, 8)[0], pixels=white.astype(np.uint16))
    found = verdict(recorded(ice, CAMERAS[camera]), mission)
    assert found.keep and found.sure_pixels == 0


def moves_by_no_data(scene):
    """How far each edge or corner of no data moves the cloud fraction."""
    whole, *cut = (
        verdict(recorded(scene, SimulatedCamera(cuts=cuts))).cloud_fraction
        for cuts in [(), *(((degrees, 0.35),) for degrees in range(0, 360, 45))]
    )
    return np.abs(np.subtract(cut, whole))


def test_no_data_at_any_edge_or_corner_hardly_moves_an_overcast_scene(clear_and_overcast):
    assert moves_by_no_data(clear_and_overcast[1]).max() <= 0.05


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
def test_smooth_white_scenes_are_cloud_but_never_destroyed(shared_data, name):
    """The first is ice through soft optics, and looks like the other two, which are overcast."""
    found = verdict(read_scene(shared_data.parent / "cases" / f"{name}.tif"))
    assert found.keep and found.sure_pixels == 0
    assert name == "soft-focus" or found.cloud_fraction > 0.95


DEEP = "biome", "oncloudn", "ukis", "cloud-free"


def scored(data, cameras):
    floats = FLOATS / "mobunet-slim-53-4.float.onnx"
    return {
        name: evaluate(data, groups=groups, cameras=cameras, float_model=floats)
        for name, groups in (("sparcs", ["sparcs"]), ("deep", DEEP))
    }


@pytest.fixture(scope="module")
def tested(shared_data):
    return scored(shared_data, ["clean", "8 bits", "soft optics", "binned 2x2", "Bayer"])


def accuracy(result, camera):
    return result.cameras[camera].pixels["accuracy"].value


def test_the_default_model_spares_clear_ground(tested):
    for result in tested.values():
        for each in (result.overall, *result.cameras.values()):
            assert each.lost.fraction <= 0.01 and each.dropped["mostly_clear"].count == 0


def test_a_bayer_frame_scores_as_a_binned_one_does(tested):
    for result in tested.values():
        assert abs(accuracy(result, "Bayer") - accuracy(result, "binned 2x2")) <= 0.02


def test_int8_is_as_good_as_float(tested):
    for result in tested.values():
        floats, integers = result.float_cells["accuracy"], result.overall.cells["accuracy"]
        assert integers.value == pytest.approx(floats.value, abs=0.003)


def require(value, goal, floor):
    """An unmet goal is an expected failure, but only down to its floor."""
    assert value >= floor
    if value < goal:
        pytest.xfail(f"{value:.3f} against a goal of {goal}; see docs/model-card.md")


@pytest.mark.parametrize(
    ("group", "goal", "floor"), [("sparcs", 0.92, 0.905), ("deep", 0.91, 0.875)]
)
def test_the_goals_for_accuracy(tested, group, goal, floor):
    require(accuracy(tested[group], "clean"), goal, floor)


@pytest.mark.parametrize(("group", "floor"), [("sparcs", 0.29), ("deep", 0.17)])
def test_the_goal_for_blanked_cloud(tested, group, floor):
    require(tested[group].cameras["clean"].blanked["cloud"].fraction, 0.4, floor)


@pytest.mark.parametrize("group", ["sparcs", "deep"])
def test_the_goal_for_bit_depth(tested, group):
    moved = abs(accuracy(tested[group], "clean") - accuracy(tested[group], "8 bits"))
    require(-moved, -0.003, -0.008)


@pytest.mark.campaign
def test_the_goals_for_every_camera(shared_data):
    results = scored(shared_data, CAMERAS).values()
    for result in results:
        for name, each in result.cameras.items():
            assert each.lost.fraction <= 0.01
            assert accuracy(result, name) >= max(accuracy(result, "clean") - 0.03, 0.855)
            assert each.pixels["recall"].value >= 0.58
    overcast = [each.dropped["overcast"] for x in results for each in x.cameras.values()]
    require(sum(x.count for x in overcast) / sum(x.of for x in overcast), 0.7, 0.06)


@pytest.mark.campaign
def test_no_data_on_real_overcast_scenes(shared_data):
    entries = open_dataset(shared_data, "test")
    overcast = [x for x in entries if np.mean(x.read_labels() == 1) > 0.9]
    moves = [moves_by_no_data(read_scene(entry.image)).max() for entry in overcast]
    assert len(moves) == 3
    require(sum(move <= 0.05 for move in moves), goal=3, floor=2)
