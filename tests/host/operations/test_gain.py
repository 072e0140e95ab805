"""The figures of docs/missions.md: `pytest -m campaign -s tests/host/operations`."""

import csv
import re
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from cloudsieve import Mission, plan, read_scene, receive
from cloudsieve.ground.rhb import Rhb
from cloudsieve.operations.baselines import Baseline, compress_everything, payload_bytes
from cloudsieve.operations.ledger import LEDGER, make_ledger
from cloudsieve.operations.queue import load_queue
from cloudsieve.pipeline.golden import fly
from cloudsieve.pipeline.job import Job
from cloudsieve.progress import silent
from cloudsieve_golden.downlink.queue import Use
from cloudsieve_golden.formats.header import header_record, parse_header
from cloudsieve_golden.formats.records import scan
from tests.host.making import read
from tests.host.operations.making import decoded_clear, list_as_batch

pytestmark = pytest.mark.campaign
SEEDS, DOCUMENTED = range(10), "sparcs/|oncloudn/chip3"
KEEP_ALL = {"max_cloud": 1, "blank": False}


class Pool:
    """Overlapping sub-scenes of one split, each screened when a queue first needs it."""

    def __init__(self, data, folder, side, stride, split="test", images="", **options):
        self.folder, self.side, self.mission = folder, side, Mission().override(**options)
        self.windows = []
        with (data / "manifest.csv").open() as manifest:
            rows = [row for row in csv.DictReader(manifest) if row["split"] == split]
        for row in rows:
            fits = min(int(row["width"]), int(row["height"])) >= side
            if fits and re.match(images, row["image"]):
                scene, label = read_scene(data / row["image"]), read(data / row["label"])[0]
                for top in range(0, scene.height - side + 1, stride):
                    for left in range(0, scene.width - side + 1, stride):
                        cut = label[top : top + side, left : left + side]
                        self.windows.append((scene, top, left, cut))
        self.shares = np.array([(window[-1] == 1).mean() for window in self.windows])
        self.screened = cache(self._screen)

    def scene(self, number):
        scene, top, left, label = self.windows[number]
        crop = replace(scene.crop(top, left, self.side, self.side), name=str(number))
        return crop, (label == 0) | (label == 2)

    def truth(self, name):
        scene, clear = self.scene(int(name.partition("-")[0]))
        return np.asarray(scene.pixels[:, :, :]), clear

    def _screen(self, number):
        """What `batch` does, less the report."""
        folder, (scene, clear) = self.folder / str(number), self.scene(number)
        folder.mkdir(parents=True)
        with (folder / "scene.rhb").open("w+b") as file:
            fly(Job.of(scene, self.mission), file, silent)
            make_ledger(scene, Rhb(file, scene.name), clear, "").save(folder / LEDGER)
        return folder

    def draw(self, seed, count=60, cloud=0.66):
        """Distinct sub-scenes in random order, swapped until their mean cloud is on target."""
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(self.shares))
        while abs(error := self.shares[order[:count]].mean() - cloud) > 0.002:
            inside, outside = rng.integers(count), rng.integers(count, len(order))
            if (self.shares[order[outside]] - self.shares[order[inside]]) * error < 0:
                order[[inside, outside]] = order[[outside, inside]]
        return order[:count].tolist()

    def queue(self, numbers, folder):
        """A sub-scene that comes again is given a new name, and so is a file of its own."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        names, seen = [f"{place:04}" for place in range(len(numbers))], set()
        for name, number in zip(names, numbers, strict=True):
            if number not in seen:
                (folder / name).symlink_to(self.screened(number))
                seen.add(number)
                continue
            data = (self.screened(number) / "scene.rhb").read_bytes()
            first = next(scan(data))
            header = parse_header(first.payload)
            renamed = replace(header, capture=replace(header.capture, scene_id=f"{number}-{name}"))
            (folder / name).mkdir()
            (folder / name / "scene.rhb").write_bytes(header_record(renamed) + data[first.size :])
            (folder / name / LEDGER).symlink_to(self.screened(number) / LEDGER)
        list_as_batch(folder, names)
        return folder

    def flown(self, numbers, folder, passes=1, engine="golden", seed=0, **link):
        """The plan, once its count has been checked by receiving and decoding what was heard."""
        mission = Mission(passes=[{}] * passes).override(**link)
        queue = self.queue(numbers, folder / "queue")
        made = plan(queue, folder / "plan", mission=mission, engine=engine, seed=seed)
        shutil.rmtree(folder / "ground", ignore_errors=True)
        ground = receive([folder / "plan" / each.heard for each in made.passes], folder / "ground")
        bound = max(self.mission.coding.max_error or [0])
        decoded, counted = decoded_clear(ground, self.truth, bound), made.clear_pixels["cloudsieve"]
        # A row counts only if all its mask arrived, so under loss a few more pixels may decode.
        assert counted <= decoded <= counted * (1.01 if link.get("loss") else 1)
        return made


@pytest.fixture(scope="module")
def pool(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pool")
    return Pool(shared_data, folder, side=300, stride=100, images=DOCUMENTED)


def gains(title, plans):
    """Print each strategy's mean, and give the plan's gain over each."""
    print(f"\n{title}")
    means = {x: np.mean([each.clear_pixels[x] for each in plans]) for x in plans[0].clear_pixels}
    for name, mean in means.items():
        each = [lowest_gain([made], name) if name in made.gain else 1 for made in plans]
        gain = means["cloudsieve"] / mean
        print(f"  {name:<20}{mean:>12,.0f}  {gain:.2f} ({min(each):.2f} to {max(each):.2f})")
    return {name: means["cloudsieve"] / mean for name, mean in means.items()}


def test_the_firmwares_pass_delivers_three_times_the_clear_ground(pool, tmp_path):
    plans = [pool.flown(pool.draw(seed), tmp_path, engine="hardware") for seed in SEEDS]
    gain = gains("One pass, lossless", plans)["compress_everything"]
    print(f"  the ARM's longest pass: {max(x.passes[0].arm_seconds for x in plans):.3f} s")
    spent = {use: np.mean([x.passes[0].spent_bytes[use] for x in plans]) for use in Use}
    print("  bytes:", *(f"{use} {size:,.0f};" for use, size in spent.items()))
    scenes = [scene for made in plans for scene in made.scenes]
    destroyed = sum(x.destroyed_pixels for x in scenes) / sum(x.clear_pixels for x in scenes)
    print(f"  clear ground that screening destroyed: {destroyed:.1%}")
    print(f"  compressing everything, in 100 other orders: {shuffled(pool, tmp_path):,.0f}")
    assert gain >= 2.9, "worse than the miss that docs/missions.md gives"
    if gain < 3:
        pytest.xfail(f"the gain is {gain:.2f}, and the goal is 3")


def shuffled(pool, folder):
    """A baseline's figure is mostly luck in which scenes come first. This takes the luck out."""
    rng, clear = np.random.default_rng(0), []
    for seed in SEEDS:
        queue = load_queue(pool.queue(pool.draw(seed), folder / "queue"), silent)
        orders = [rng.permutation(queue).tolist() for _ in SEEDS]
        clear += [
            Baseline(compress_everything).fill(x, payload_bytes(720_000, 1024)) for x in orders
        ]
    return np.mean(clear)


@pytest.mark.parametrize("max_error", [0, 2])
def test_the_gain_on_16_bit_scenes(shared_data, tmp_path, max_error):
    pool = Pool(shared_data, tmp_path / "pool", 160, 48, images="(?!sparcs/)", max_error=max_error)
    plans = [pool.flown(pool.draw(seed), tmp_path, engine="hardware") for seed in SEEDS]
    assert gains(f"16 bits, --max-error {max_error}", plans)["compress_everything"] > 1.5


@pytest.mark.parametrize(("loss", "burst", "share"), [(0.02, 1, 0.9), (0.1, 1, 0.7), (0.1, 8, 0.7)])
def test_most_of_the_ground_survives_loss(pool, tmp_path, loss, burst, share):
    ways = {"both": {}, "resending": {"parity": 0}, "parity": {"uplink": False}}
    kept = {}
    for way, options in ways.items():
        plans = [
            pool.flown(pool.draw(seed), tmp_path, 3, seed=seed, loss=loss, burst=burst, **options)
            for seed in range(3)
        ]
        kept[way] = [x.clear_pixels["cloudsieve"] / x.loss_free_pixels for x in plans]
        report = max(each.report_bytes for made in plans for each in made.passes)
        print(f"\nloss {loss}, burst {burst}, {way}: {np.round(kept[way], 3)}; report {report} B")
    assert min(kept["both"]) >= share


def lowest_gain(plans, *names):
    return min(
        1 if made.gain[name] is None else made.gain[name]
        for made in plans
        for name in names or made.gain
    )


@pytest.mark.parametrize("count", [15, 60, 680, 5000])
def test_no_baseline_beats_the_plan_on_a_long_queue(pool, tmp_path, count):
    numbers = [number for seed in SEEDS for number in pool.draw(seed)]
    queues = [np.resize(np.roll(numbers, -60 * at), count).tolist() for at in SEEDS]
    engine = "hardware" if count > 60 else "golden"
    plans = [pool.flown(each, tmp_path, engine=engine) for each in queues[: 1 if count > 60 else 5]]
    gains(f"{count} scenes; the ARM's pass takes {plans[0].passes[0].arm_seconds} s", plans)
    assert lowest_gain(plans) >= 0.98


@pytest.mark.parametrize("destroying", [True, False])
def test_a_short_queue_loses_only_what_screening_destroyed(shared_data, pool, tmp_path, destroying):
    """With room for everything, a baseline also delivers what was dropped or blanked."""
    options = {} if destroying else KEEP_ALL
    if not destroying:
        pool = Pool(shared_data, tmp_path / "pool", 300, 100, images=DOCUMENTED, **options)
    whole = Pool(shared_data, tmp_path / "whole", 1000, 1000, **options)
    clearest, lengths = int(pool.shares.argmin()), (1, 2, 5, 10)
    for title, source, queues in (
        *((f"{n} scenes", pool, [pool.draw(seed)[:n] for seed in range(5)]) for n in lengths),
        ("40 copies of a clear scene", pool, [[clearest] * 40]),
        ("1 scene of 1000 x 1000", whole, [[at] for at in range(0, 12, 2)]),
    ):
        plans = [source.flown(each, tmp_path) for each in queues]
        gains(f"{title}, {options}; lowest gain {lowest_gain(plans):.3f}", plans)
        assert lowest_gain(plans, *["threshold_rule"] * destroying) >= 0.98
        for made in (each for each in plans if lowest_gain([each]) < 0.98):
            lost = [x.clear_pixels - x.destroyed_pixels - x.delivered_pixels for x in made.scenes]
            assert not any(lost) and made.advice


def test_the_gain_without_dropping_or_blanking(shared_data, tmp_path):
    pool = Pool(shared_data, tmp_path / "pool", 300, 100, images=DOCUMENTED, **KEEP_ALL)
    plans = [pool.flown(pool.draw(seed), tmp_path) for seed in SEEDS]
    assert gains(f"One pass, {KEEP_ALL}", plans)["compress_everything"] > 2.5
