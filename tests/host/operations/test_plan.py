import csv
import shutil
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from cloudsieve import Mission, batch, decode, generate_scene, info, plan, read_scene, receive
from cloudsieve.errors import BadInput
from cloudsieve.ground.downlink import most_that_fits
from cloudsieve.scenes import write_scene
from tests.host.making import decoded, model_file, read, rhb_of, write

CLOUD_SHARES = (0.97, 0.55, 0.9, 0.05, 0.4, 0.95)


def save_labelled(folder, name, scene, cloud):
    write_scene(scene, folder / f"{name}.tif")
    write(folder / f"{name}.label.png", cloud[None].astype(np.uint8), driver="PNG")


def exact_and_clear(ground, scenes):
    """Truly clear pixels that the ground's files decode to their true values, and vouch for."""
    total = 0
    for file in ground.files:
        source = scenes / f"{info(file.path).scene}.tif"
        result = decode(file.path, file.path.with_name("picture.tif"))
        mask, missing = read(result.mask)
        vouched = (missing == 0) & (mask < 2)
        assert (read(result.image) == read(source))[:, vouched].all()
        total += (vouched & (read(source.with_suffix(".label.png"))[0] != 1)).sum()
    return total


@pytest.fixture(scope="module")
def queue(tmp_path_factory):
    folder = tmp_path_factory.mktemp("queue")
    for hour, share in enumerate(CLOUD_SHARES):
        scene, cloud = generate_scene(150, 280, seed=hour, cloud=share)
        scene.pixels[:, :20, :30] = 0
        scene = replace(scene, fill=0, time=datetime(2026, 1, 1, hour, tzinfo=UTC))
        save_labelled(folder / "in", f"scene{9 - hour}", scene, cloud)
    mission = Mission().override(model=model_file(folder))
    batch(folder / "in", folder / "screened", mission=mission, workers=1)
    return folder


@pytest.mark.parametrize("seconds", [20, 100, 9999])
def test_the_planned_packets_deliver_what_the_plan_says(queue, tmp_path, seconds):
    made = plan(queue / "screened", tmp_path, mission=Mission(passes=[{"seconds": seconds}] * 2))
    for each in made.passes:
        size = (tmp_path / each.packets).stat().st_size
        assert size == sum(each.spent_bytes.values()) <= each.capacity_bytes == seconds * 1200
    ground = receive([tmp_path / each.packets for each in made.passes], tmp_path / "ground")
    assert made.clear_pixels["cloudsieve"] == exact_and_clear(ground, queue / "in") > 0
    assert all(not file.missing for file in ground.files) == (seconds == 9999)


def test_masks_come_first_and_previews_keep_to_their_share(queue, tmp_path):
    made = plan(queue / "screened", tmp_path, mission=Mission(passes=[{"seconds": 30}]))
    assert made.passes[0].spent_bytes["previews"] == 1800
    files = receive([tmp_path / "pass-01.bin"], tmp_path / "ground").files
    masks = [
        part.received for file in files for part in info(file.path).parts if part.name == "mask"
    ]
    assert masks == [1] * len(CLOUD_SHARES)


def test_the_baselines_are_what_their_own_files_would_deliver(queue, tmp_path):
    mission = Mission(passes=[{"seconds": 300}])
    made = plan(queue / "screened", tmp_path, mission=mission)
    # With no cloud limit and no preview, only a few hundred bytes of mask set these files apart.
    options = {"compress_everything": {"max_cloud": 1, "blank": False}, "threshold_rule": {}}
    for name, chosen in options.items():
        room, clear = most_that_fits(mission.link, 360_000), 0
        for path in sorted((queue / "in").glob("*.tif"), reverse=True):
            data = rhb_of(read_scene(path), preview_bytes=0, **chosen)
            if len(data) > 1000 and room > 1000:
                _, mask, missing = decoded(data[:room])
                truly = read(path.with_suffix(".label.png"))[0] == 0
                clear, room = clear + (truly & (mask < 2) & (missing == 0)).sum(), room - len(data)
        assert made.clear_pixels[name] == clear > 0
    first, second = (read(queue / "in" / f"scene{n}.label.png")[0] == 0 for n in (9, 8))
    first[:20, :30] = second[:20, :30] = False
    assert made.clear_pixels["raw"] == first.sum() + second[:6].sum()
    assert made.gain["compress_everything"] > 2 and made.gain["threshold_rule"] > 1


def test_a_scene_waits_for_a_pass_after_its_capture(queue, tmp_path):
    passes = [{"start": "2026-01-01T01:30:00Z"}, {"start": "2026-01-02T00:00:00Z"}]
    plan(queue / "screened", tmp_path, mission=Mission(passes=passes))
    files = receive([tmp_path / "pass-01.bin"], tmp_path / "ground").files
    assert sorted(info(file.path).scene for file in files) == ["scene8", "scene9"]


def test_a_folder_that_was_not_screened_is_explained(queue, tmp_path):
    with pytest.raises(BadInput, match="cloudsieve batch"):
        plan(queue / "in", tmp_path)


def draw_queue(shares, rng, count=60, target=0.66):
    """Distinct sub-scenes in random order, swapped until their mean cloud is on target."""
    order = rng.permutation(len(shares))
    while abs(error := shares[order[:count]].mean() - target) > 0.002:
        inside, outside = rng.integers(count), rng.integers(count, len(order))
        if (shares[order[outside]] - shares[order[inside]]) * error < 0:
            order[[inside, outside]] = order[[outside, inside]]
    return order[:count]


@pytest.mark.campaign
def test_a_pass_delivers_twice_the_clear_ground_of_compressing_everything(shared_data, tmp_path):
    with (shared_data / "manifest.csv").open() as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["split"] == "test"]
    windows = []
    for row in rows:
        scene, cloud = (
            read_scene(shared_data / row["image"]),
            read(shared_data / row["label"])[0] == 1,
        )
        for top, left in (
            np.mgrid[0 : scene.height - 299 : 100, 0 : scene.width - 299 : 100].reshape(2, -1).T
        ):
            windows.append((scene, top, left, cloud[top : top + 300, left : left + 300]))
    shares, gains = np.array([window[-1].mean() for window in windows]), []
    for seed in range(10):
        folder = tmp_path / "queue"
        for place, index in enumerate(draw_queue(shares, np.random.default_rng(seed))):
            scene, top, left, cloud = windows[index]
            save_labelled(
                folder / "in", f"{place:02}", scene.crop(int(top), int(left), 300, 300), cloud
            )
        assert not batch(folder / "in", folder / "screened", workers=1).failed
        made = plan(folder / "screened", tmp_path / f"plan-{seed}")
        ground = receive([tmp_path / f"plan-{seed}" / "pass-01.bin"], folder / "ground")
        assert made.clear_pixels["cloudsieve"] == exact_and_clear(ground, folder / "in")
        print(seed, made.clear_pixels, {name: round(gain, 2) for name, gain in made.gain.items()})
        gains.append(made.gain["compress_everything"])
        shutil.rmtree(folder)
    assert min(gains) >= 2
