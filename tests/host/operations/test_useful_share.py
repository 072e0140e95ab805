"""The figures of docs/figures.md: `pytest -m campaign -s tests/host/operations -k useful_share`.

Each plan's own count is checked by receiving and decoding its packets.
"""

import csv
import shutil
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import pytest

from cloudsieve import Mission, info, plan, read_scene
from cloudsieve.operations.ledger import LEDGER
from cloudsieve.scenes.scene import Calibration
from cloudsieve_golden.downlink.index import build_index
from cloudsieve_golden.formats.header import header_record, parse_header
from cloudsieve_golden.formats.records import scan
from tests.host.making import decoded, read
from tests.host.operations.making import (
    exact_pixels,
    landed,
    list_as_batch,
    passes,
    pixel_bytes,
    screen,
)

pytestmark = pytest.mark.campaign
SEEDS, BYTES_A_SECOND, ENDLESS = range(10), 1200, 1e6
RIVALS = ("capture_order", "threshold_rule", "clearest_first")


class Library:
    """Labelled scenes by name, each screened under the defaults when a queue first needs it."""

    def __init__(self, data, folder):
        with (data / "manifest.csv").open() as manifest:
            self.rows = {row["image"]: row for row in csv.DictReader(manifest)}
        self.data, self.folder, self.scenes = data, folder, []
        self.whole, self.screened = cache(self._whole), cache(self._screen)
        self.windows, self.prices = cache(self._windows), cache(self._prices)

    def images(self, chosen=lambda image: True):
        return [x for x, row in self.rows.items() if row["split"] == "test" and chosen(x)]

    def add(self, scene, label):
        self.scenes.append((scene, label, np.s_[:, :]))
        return len(self.scenes) - 1

    def _whole(self, image):
        scene, label = read_scene(self.data / image), self.rows[image]["label"]
        unknown = np.full((scene.height, scene.width), 255)
        return self.add(scene, read(self.data / label)[0] if label else unknown)

    def _windows(self, sparcs):
        """Overlapping sub-scenes of the test scenes, with their shares of cloud."""
        (side, stride), found = (300, 100) if sparcs else (160, 48), {}
        for image in self.images(lambda image: image.startswith("sparcs/") == sparcs):
            scene, label = self.scene(self.whole(image))
            for top in range(0, scene.height - side + 1, stride):
                for left in range(0, scene.width - side + 1, stride):
                    window = np.s_[top : top + side, left : left + side]
                    found[len(self.scenes)] = (label[window] == 1).mean()
                    self.scenes.append((scene, label, window))
        return found

    def scene(self, number):
        scene, label, (rows, columns) = self.scenes[number]
        label = label[rows, columns]
        if rows.stop:
            scene = scene.crop(rows.start, columns.start, *label.shape)
        return replace(scene, name=str(number)), label

    def truth(self, name):
        scene, label = self.scene(int(name.partition("-")[0]))
        pixels = np.asarray(scene.pixels[:, :, :])
        return pixels, np.isin(label, (0, 2)) & ~scene.missing(pixels)

    def land_share(self, number):
        """From the pixels, by McFeeters's index, and not from the on-board flags."""
        scene = self.scene(number)[0]
        green, nir = (scene.pixels[scene.roles.index(role)] for role in ("green", "nir"))
        return (nir > green).mean()

    def mirrored(self, number, height, width):
        scene, label, _ = self.scenes[number]
        more = (0, height - scene.height), (0, width - scene.width)
        pixels = np.pad(scene.pixels[:, :, :], ((0, 0), *more), "symmetric")
        return self.add(replace(scene, pixels=pixels), np.pad(label, more, "symmetric"))

    def stacked(self, numbers):
        return self.joined([[number] for number in numbers])

    def joined(self, grid):
        """One scene from rows of others, whose samples are brought to the first one's scale."""
        first = self.scene(grid[0][0])[0]
        calibration = first.calibration.under_sun(first.sun_elevation)
        scales, offsets = np.array([calibration.scales, calibration.offsets])[..., None, None]

        def samples(number):
            scene = self.scene(number)[0]
            own = scene.calibration.under_sun(scene.sun_elevation)
            reflectance = (scene.pixels[:, :, :].T * own.scales + own.offsets).T
            return np.rint((reflectance - offsets) / scales).clip(1, (1 << first.depth) - 1)

        pixels = np.block([[samples(x) for x in row] for row in grid]).astype(first.pixels.dtype)
        label = np.block([[self.scene(x)[1] for x in row] for row in grid])
        common = Calibration(calibration.scales, calibration.offsets, "joined")
        scene = replace(first, pixels=pixels, calibration=common, declared=common, georeference={})
        return self.add(scene, label)

    def _screen(self, number):
        return screen(self.scene(number)[0], self.truth(str(number))[1], self.folder / str(number))

    def _prices(self, number):
        scene = self.scene(number)[0]
        has_data = ~scene.missing(np.asarray(scene.pixels[:, :, :]))
        return pixel_bytes(self.screened(number) / "scene.rhb", has_data).astype(np.float32)

    def draw(self, seed, sparcs=True, count=60, cloud=2 / 3):
        """Of all the queues with this mean cloud, to a point, each is about as likely as any other.

        Cloudy sub-scenes are weighted only to reach such a queue sooner. They may come twice.
        """
        numbers, shares = map(np.array, zip(*self.windows(sparcs).items(), strict=True))
        rng, weights = np.random.default_rng(seed), np.exp(np.outer(np.arange(-99, 99) / 5, shares))
        weights /= weights.sum(axis=1, keepdims=True)
        odds = weights[abs(weights @ shares - cloud).argmin()]
        while abs(shares[chosen := rng.choice(len(shares), count, p=odds)].mean() - cloud) > 0.01:
            pass
        return numbers[chosen].tolist()

    def broken_cloud(self, seed, sparcs):
        """Sixty, swapped for cloudier ones until two thirds is cloud. Hardly any stays clear."""
        numbers, shares = map(np.array, zip(*self.windows(sparcs).items(), strict=True))
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(shares))
        while abs(error := shares[order[:60]].mean() - 2 / 3) > 0.002:
            inside, outside = rng.integers(60), rng.integers(60, len(order))
            if (shares[order[outside]] - shares[order[inside]]) * error < 0:
                order[[inside, outside]] = order[[outside, inside]]
        return numbers[order[:60]].tolist()

    def quarter_pass(self, numbers):
        """The seconds of a link with room for a quarter of the clear ground."""
        each = {x: self.prices(x)[self.truth(str(x))[1]].sum(dtype=float) for x in {*numbers}}
        return sum(each[x] for x in numbers) / 4 / BYTES_A_SECOND

    def queue(self, numbers, folder):
        """A sub-scene that comes again is given a new name, and so is a file of its own."""
        folder.mkdir(parents=True)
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
        return list_as_batch(folder, names)

    def flown(self, numbers, mission, engine="hardware", seed=0):
        """The plan, and each scene's exact pixels once its packets are received and decoded."""
        folder = self.folder / "flown"
        shutil.rmtree(folder, ignore_errors=True)
        made = plan(
            self.queue(numbers, folder / "in"), folder, mission=mission, engine=engine, seed=seed
        )
        self.received = landed(made, folder)
        exact, found = dict(exact_pixels(self.received, self.truth)), np.zeros(2)
        for name, pixels in exact.items():
            clear, prices = pixels & self.truth(name)[1], self.prices(int(name.partition("-")[0]))
            found += clear.sum(), prices[clear].sum(dtype=float)
        capacity = sum(each.capacity_bytes for each in made.passes)
        counted = made.clear_pixels["cloudsieve"], made.useful_share["cloudsieve"] * capacity
        # A row counts only if all its mask arrived, so under loss a few more pixels may decode.
        assert found == pytest.approx(counted, rel=0.01 if mission.link.loss else 1e-4)
        return made, exact

    def with_a_quarter_link(self, numbers, engine="hardware", **link):
        made, _ = self.flown(numbers, passes(1, self.quarter_pass(numbers), **link), engine)
        assert self.unfinished_tiles() <= 1
        return made

    def unfinished_tiles(self):
        """Those with some, but not all, of their own packets. Two tiles may share the coarsest."""
        count = 0
        for file in (each for each in self.received.files if each.decodable):
            arrived = list(scan(file.path.read_bytes()))
            name = parse_header(arrived[0].payload).capture.scene_id
            source = (self.screened(int(name.partition("-")[0])) / "scene.rhb").read_bytes()
            shift = len(source) - file.size  # A new name makes the header longer.
            sizes = {record.offset + shift: record.size for record in arrived}
            tiles = build_index(source).parts[0].tiles
            held = [[x for x in sizes if any(a <= x < b for a, b in tile.spans)] for tile in tiles]
            uses = Counter(offset for offsets in held for offset in offsets)
            for tile, offsets in zip(tiles, held, strict=True):
                begun = any(uses[offset] == 1 for offset in offsets)
                count += begun and sum(map(sizes.get, offsets)) < tile.size
        return count


@pytest.fixture(scope="module")
def library(shared_data, tmp_path_factory):
    return Library(shared_data, tmp_path_factory.mktemp("library"))


def mean_shares(title, plans):
    print(f"\n{title}")
    means = {}
    for name in plans[0].useful_share:
        ground, land = np.array([(x.useful_share[name], x.land_share[name]) for x in plans]).T
        means[name], spread = ground.mean(), f"({ground.min():.1%} to {ground.max():.1%})"
        print(f"  {name:<16}{ground.mean():>7.1%} {spread:<18} land {land.mean():.1%}")
    return means


def lead(made):
    """Over the best rival, in useful share."""
    return made.useful_share["cloudsieve"] - max(made.useful_share[name] for name in RIVALS)


@pytest.mark.parametrize(("sparcs", "floor"), [(True, 0.85), (False, 0.75)])
def test_most_of_the_link_ends_as_clear_ground(library, sparcs, floor):
    plans = [library.with_a_quarter_link(library.draw(seed, sparcs)) for seed in SEEDS]
    shares = mean_shares("SPARCS" if sparcs else "16 bits", plans)
    for use in plans[0].passes[0].spent_bytes:
        spent = [x.passes[0].spent_bytes[use] / x.passes[0].capacity_bytes for x in plans]
        print(f"  {use}: {np.mean(spent):.1%}", end="")
    assert shares["cloudsieve"] >= floor
    assert shares["cloudsieve"] >= (2.4 if sparcs else 1) * shares["capture_order"]


@pytest.mark.parametrize("sparcs", [True, False])
def test_broken_cloud_leaves_less_to_choose_from(library, sparcs):
    plans = [library.with_a_quarter_link(library.broken_cloud(seed, sparcs)) for seed in range(5)]
    shares = mean_shares(f"Broken cloud, {'SPARCS' if sparcs else '16 bits'}", plans)
    assert shares["cloudsieve"] >= 0.75 * shares["perfect_mask"]


@pytest.mark.parametrize("sparcs", [True, False])
@pytest.mark.parametrize("count", [1, 2, 5, 15, 60, 5000])
def test_no_rival_is_far_ahead_at_any_length(library, count, sparcs):
    """By 2 points on average, give or take the mean's standard error."""
    if count > 60:
        distinct = [number for seed in SEEDS for number in library.draw(seed, sparcs)]
        queues = [np.resize(distinct, count).tolist()]
    else:
        # A short queue's share is mostly luck in where the pass ends.
        queues = [library.draw(seed, sparcs, count) for seed in range(10 if count == 60 else 20)]
    plans = [library.with_a_quarter_link(numbers, water_weight=1) for numbers in queues]
    worst = 100 * min(map(lead, plans))
    mean_shares(f"{count} scenes, SPARCS {sparcs}; the least lead is {worst:.1f}", plans)
    for name in RIVALS:
        leads = [x.useful_share["cloudsieve"] - x.useful_share[name] for x in plans]
        error = np.std(leads) / np.sqrt(len(leads))
        print(f"  lead over {name}: {100 * np.mean(leads):.1f} +- {100 * error:.1f} points")
        assert np.mean(leads) + error >= -0.02


def test_tiles_beat_whole_scenes_on_long_strips(library):
    plans = []
    for seed in range(3):
        clouds = enumerate(np.linspace(0.42, 0.88, 6), 100 + 6 * seed)
        strips = [library.draw(at, count=14, cloud=cloud) for at, cloud in clouds]
        plans.append(library.with_a_quarter_link([*map(library.stacked, strips)]))
    shares = mean_shares("Six strips of 300 x 4,200", plans)
    assert shares["cloudsieve"] >= 1.3 * shares["clearest_first"]


def test_land_goes_before_open_water(library):
    """Each of these chips is one tile."""
    numbers = [library.whole(image) for image in library.rows if image.startswith("cloud-free/")]
    made, _ = library.flown(numbers, passes(3, 600))
    on_land = waiting = 0
    for number, figures in zip(numbers, made.scenes, strict=True):
        has_land = library.land_share(number) > 0.02
        on_land += figures.sent_bytes * has_land
        waiting += has_land and not figures.delivered_pixels
    share = on_land / sum(scene.sent_bytes for scene in made.scenes)
    mean_shares(f"No cloud: {share:.1%} of the bytes go to tiles with land", [made])
    assert waiting and share >= 0.9


@pytest.mark.parametrize(("loss", "burst", "floor"), [(0.02, 1, 0.9), (0.1, 1, 0.7), (0.1, 8, 0.7)])
def test_most_of_the_ground_survives_loss(library, loss, burst, floor):
    kept = {}
    for way, options in {"both": {}, "resend": {"parity": 0}}.items():
        mission = passes(3, 600, loss=loss, burst=burst, **options)
        engine = "hardware" if way == "both" else "golden"
        plans = [library.flown(library.draw(seed), mission, engine, seed)[0] for seed in range(3)]
        kept[way] = [x.clear_pixels["cloudsieve"] / x.loss_free_pixels for x in plans]
        report = max(each.report_bytes for made in plans for each in made.passes)
        print(f"\nloss {loss}, burst {burst}, {way}: {np.round(kept[way], 3)}; report {report} B")
    assert min(kept["both"]) >= floor


def kept_share(library, numbers, room, engine="hardware"):
    """The share of the clear ground that arrives, with memory for this share of the files."""
    size = sum((library.screened(number) / "scene.rhb").stat().st_size for number in numbers)
    made, _ = library.flown(
        numbers, passes(1, ENDLESS, memory_bytes=int(room * size), uplink=False), engine
    )
    return made.clear_pixels["cloudsieve"] / sum(scene.clear_pixels for scene in made.scenes)


@pytest.mark.parametrize(("overcast", "floor"), [("mirrored", 0.95), ("joined", 1 / 3)])
def test_a_full_memory_gives_up_cloud_before_ground(library, overcast, floor):
    """The model takes the seams between joined chips for snowy ridges, and so misses much cloud.

    There the queue must only beat giving up whole scenes, of which two in six would fit.
    """
    clear = map(library.whole, library.images(lambda image: image.startswith("cloud-free/")))
    land = [number for number in clear if library.land_share(number) > 0.5]
    images = library.images(lambda image: float(library.rows[image]["cloud"]) > 0.99)
    rng, cloudy, numbers = np.random.default_rng(0), [*map(library.whole, images)], []
    for chip in np.resize(cloudy, 6):
        right = library.mirrored(chip, 512, 768)
        if overcast == "joined":
            right = library.joined(rng.choice(cloudy, (2, 3)).tolist())
        numbers.append(library.joined([[library.stacked(rng.choice(land, 2, False)), right]]))
    kept = kept_share(library, numbers, 0.45)
    print(f"\nA quarter clear, the rest {overcast}, with memory for 45%: {kept:.1%} arrives")
    assert kept >= floor


def test_a_full_memory_keeps_nearly_what_a_perfect_mask_would(library, monkeypatch):
    def knowing_index(file):
        clear = library.truth(file.scene.capture.scene_id)[1]
        return build_index(file, lambda x: clear[x.top :, x.left :][: x.height, : x.width].mean())

    numbers = list(map(library.whole, library.images(lambda image: image.startswith("sparcs/"))))
    kept = kept_share(library, numbers, 0.5)
    monkeypatch.setattr("cloudsieve_golden.downlink.queue.build_index", knowing_index)
    best = kept_share(library, numbers, 0.5, "golden")
    print(f"\nSPARCS with memory for half: {kept:.1%} of the clear ground; at best {best:.1%}")
    assert kept >= 0.9 * best


def test_two_weeks_in_two_calls_give_the_packets_of_one(library, tmp_path):
    first, numbers = datetime(2026, 1, 1, tzinfo=UTC), []
    for at, number in enumerate(library.draw(0, count=56)):
        scene, label = library.scene(number)
        numbers.append(library.add(replace(scene, time=first + timedelta(hours=6 * at)), label))
    weeks = [library.queue(numbers[at : at + 28], tmp_path / f"week-{at}") for at in (0, 28)]
    times = [{"start": first + timedelta(hours=12 * at + 11), "seconds": 60} for at in range(28)]

    def fly(batches, name, count, **options):
        mission = Mission(passes=times[:count]).override(memory_bytes=600_000, loss=0.1)
        plan(batches, tmp_path / name, mission=mission, engine="hardware", **options)
        return {path.name: path.read_bytes() for path in (tmp_path / name).glob("*.bin")}

    early = fly(weeks[0], "early", 14)
    assert early | fly(weeks, "late", 28, after=tmp_path / "early") == fly(weeks, "one", 28)
    assert len(early) == 28 and "given up" in (tmp_path / "early" / "report.html").read_text()


def test_every_scene_of_the_manifest_comes_back_exactly(library):
    numbers = list(map(library.whole, library.rows))
    library.flown(numbers, passes(1, ENDLESS))
    assert len(library.received.files) == len(numbers)
    for file in library.received.files:
        pixels, _, missing = decoded(file.path.read_bytes())
        assert np.array_equal(pixels, library.truth(info(file.path).scene)[0])
        assert not missing.any()
    print(f"\n{len(numbers)} scenes came back exactly")
