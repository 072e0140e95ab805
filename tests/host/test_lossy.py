"""`bench lossy`, and the figures of docs/figures.md. With -s the campaigns print those figures."""

import csv
from functools import cache

import numpy as np
import pytest

from cloudsieve.benchmarks.lossy import BUDGET_RATES, compare_lossy
from cloudsieve.benchmarks.lossy_codecs import flown, jpeg_ls, openjpeg, psnr
from cloudsieve.errors import BadInput
from cloudsieve.ground.masks import Mask
from cloudsieve.mission import Mission
from cloudsieve.scenes import capture_of, generate_scene, read_scene, write_scene
from tests.host.making import cloudy, read

DEFAULTS = Mission()


def test_the_benchmark_plots_every_control_beside_its_peer(tmp_path):
    write_scene(cloudy(), tmp_path / "a.tif")
    (found,) = compare_lossy([tmp_path / "a.tif"], plot=tmp_path / "lossy.png")
    curves = found.curves
    assert b"cloudsieve bench lossy" in (tmp_path / "lossy.png").read_bytes()
    for coder in ("--max-error", "JPEG-LS"):
        assert [point.max_error for point in curves[coder]] == [32, 16, 8, 4, 2, 1]
    assert not any(point.max_error_in_region for point in curves["--max-bytes --region"])
    assert all(point.max_error_in_region for point in curves["--max-bytes"])
    assert all(0.8 < spent.used <= 1 for spent in found.budgets.values())
    assert 0 < found.extra[2.0] < found.framed_extra[2.0]


def test_the_benchmark_keeps_a_file_that_is_not_its_plot(tmp_path):
    write_scene(cloudy(), tmp_path / "a.tif")
    (tmp_path / "mine.png").write_bytes(b"\x89PNG of a user")
    with pytest.raises(BadInput, match=r"mine\.png"):
        compare_lossy([tmp_path / "a.tif"], plot=tmp_path / "mine.png")


@cache
def listed(shared_data):
    """The 16-bit scenes, less those that are only for training."""
    with (shared_data / "manifest.csv").open() as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["dtype"] == "uint16"]
    return [row for row in rows if not row["image"].startswith("model-labelled")]


def opened(path):
    scene = read_scene(path)
    return scene, np.asarray(scene.pixels[:, :, :])


@pytest.mark.campaign
@pytest.mark.parametrize("bound", [2, 8])
def test_a_bound_holds_within_six_percent_of_jpeg_ls(shared_data, bound):
    sizes, names = [], [row["image"] for row in listed(shared_data)]
    for name in names:
        scene, pixels = opened(shared_data / name)
        ours = flown(scene, DEFAULTS.override(max_error=bound))
        assert np.abs(ours.decoded.astype(int) - pixels).max() <= bound
        sizes.append((ours.size, jpeg_ls(pixels, bound).size))
    sizes, folders = np.array(sizes), np.array([name.split("/")[0] for name in names])
    for folder in sorted(set(folders)):
        print(f"{folder}: {np.divide(*sizes[folders == folder].sum(axis=0)) - 1:+.1%}")
    extra, each = np.divide(*sizes.sum(axis=0)) - 1, np.divide(*sizes.T) - 1
    print(f"{len(names)} scenes: {extra:+.1%}; worst {each.max():+.1%}, {names[each.argmax()]}")
    assert extra <= 0.06


@pytest.mark.campaign
def test_budgets_are_used_in_two_runs(shared_data):
    used, runs = [], []
    for row in listed(shared_data):
        scene, pixels = opened(shared_data / row["image"])
        for rate in BUDGET_RATES:
            max_bytes = int(rate * pixels.size / 8)
            ours = flown(scene, DEFAULTS.override(max_bytes=max_bytes))
            assert ours.size <= max_bytes
            used.append(np.nan if ours.lossless else ours.size / max_bytes)
            runs.append(ours.budget_runs)
    used, runs = (np.reshape(each, (-1, len(BUDGET_RATES))) for each in (used, runs))
    print("used", np.nanmean(used, axis=0), "least", np.nanmin(used, axis=0))
    print("runs", runs.mean(axis=0), runs.mean(), "most", runs.max(axis=0))
    print("lossless", np.isnan(used).sum(axis=0), "of", len(used))
    assert np.nanmin(used) >= 0.92
    held_out = [row["split"] == "test" for row in listed(shared_data)]
    print("runs on the", sum(held_out), "test scenes", runs[held_out].mean())
    assert runs.mean() <= 2


@pytest.mark.campaign
@pytest.mark.parametrize("blank", [False, True])
def test_against_openjpeg_clear_ground_fares_better_than_cloud(shared_data, blank):
    gains = []
    for row in (row for row in listed(shared_data) if 0.2 <= float(row["cloud"] or 0) <= 0.7):
        scene, pixels = opened(shared_data / row["image"])
        coding, label = capture_of(scene).coding, read(shared_data / row["label"])[0]
        for rate in BUDGET_RATES:
            max_bytes = int(rate * pixels.size / 8)
            ours = flown(scene, DEFAULTS.override(max_bytes=max_bytes, blank=blank))
            labelled_clear = np.isin(label, (0, 2)) & (ours.mask != Mask.BLANKED)
            for reversible in (True, False):
                peer = openjpeg(coding, pixels, ours.size, reversible)
                for ground in (labelled_clear, ours.mask == Mask.CLEAR, ours.mask == Mask.CLOUD):
                    own, theirs = (psnr(coding, pixels, each, ground) for each in (ours, peer))
                    gains.append(own - theirs if own and theirs else np.nan)
    gains = np.reshape(gains, (-1, len(BUDGET_RATES), 2, 3))  # in dB
    for peer, name in enumerate(("5/3", "9/7")):
        for ground, whose in enumerate(("clear by label", "clear by mask", "cloud by mask")):
            chosen = gains[:, :, peer, ground]
            means, worst = np.nanmean(chosen, axis=0), np.nanmean(chosen, axis=1).min()
            print(name, whose, means.round(1), f"all {means.mean():.1f}, worst scene {worst:.1f}")
    _, clear, cloud = np.nanmean(gains[:, :, 0], axis=0).T
    assert (clear > cloud).all()


@pytest.mark.campaign
@pytest.mark.parametrize("options", [{}, {"step": 64}, {"max_error": 8}, {"max_bytes": 20_000}])
def test_a_region_outlives_an_overcast_scene(options):
    scene = generate_scene(1000, 1000, seed=1, cloud=0.97)[0]
    whole = flown(scene, DEFAULTS).size
    ours = flown(scene, DEFAULTS.override(max_cloud=0.7, **options).with_regions("450,450,100,100"))
    window = np.s_[:, 450:550, 450:550]
    np.testing.assert_array_equal(ours.decoded[window], scene.pixels[window])
    print(options, ours.size, whole, f"{ours.size / whole:.1%}")
    assert ours.size <= whole / 4
