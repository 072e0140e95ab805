"""`cloudsieve study bit-depth`: what a camera's depth costs in accuracy, and saves in bytes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.jobs import Job, Result
from cloudsieve.learning.arrival import arrived_parts
from cloudsieve.learning.metrics import measures
from cloudsieve.learning.tables import table
from cloudsieve.models import models_digest
from cloudsieve.progress import Progress
from cloudsieve.scenes.datasets.catalogue import fingerprint
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve.studies.bit_depth import experiments
from cloudsieve.studies.bit_depth.experiments import BIOMES, DEPTHS, PAPER_TILING, Plan, biome_of
from cloudsieve.studies.common import QUICK_IMAGES, QUICK_STEPS, Data, Keywords, Options, png

ALL = "All"
VARIANTS = tuple(product(DEPTHS, (True, False)))  # A depth, and whether it is min-max scaled.
_PAPER_VARIANTS = (16, True), (16, False), (8, True), (8, False)
# The paper's Table 1, a row for each of `BIOMES`.
PAPER = {
    "accuracy": (
        (94.01, 93.21, 93.11, 92.05),
        (89.10, 88.33, 86.91, 85.19),
        (96.59, 95.15, 93.96, 92.27),
        (92.59, 91.97, 91.62, 90.98),
        (75.13, 73.71, 74.01, 71.22),
        (97.73, 96.84, 95.74, 94.61),
        (94.05, 93.16, 93.04, 90.21),
        (92.77, 92.35, 91.45, 89.65),
    ),
    "kappa": (
        (0.859, 0.846, 0.840, 0.823),
        (0.814, 0.809, 0.793, 0.774),
        (0.869, 0.850, 0.848, 0.827),
        (0.838, 0.802, 0.813, 0.771),
        (0.610, 0.591, 0.592, 0.580),
        (0.875, 0.861, 0.858, 0.842),
        (0.851, 0.843, 0.831, 0.807),
        (0.826, 0.808, 0.814, 0.781),
    ),
}
_USUAL, _SEEDS = Plan(epochs=30, steps=300, width=8, crop=128), 3
_FULL = Plan(epochs=100, steps=None, width=64, crop=PAPER_TILING.side)
_QUICK = Plan(epochs=1, steps=QUICK_STEPS, width=4, crop=32, batch=2)


@dataclass(frozen=True)
class BitDepthStudy:
    """``sizes`` has each biome's samples, then its coded bytes at each of `DEPTHS`.

    ``flight`` has the flight model's pixel counts at each depth.
    """

    train_scenes: int
    test_scenes: int
    left_out: int
    per_biome: bool
    runs: list[Result]
    sizes: dict[str, list[int]]
    flight: list[list[int]]

    @property
    def biomes(self) -> list[str]:
        return sorted({biome for run in self.runs for biome in run["counts"]})

    def by_seed(self, measure: str, variant: tuple[int, bool], biome: str) -> NDArray[np.float64]:
        totals = {run["seed"]: np.zeros(4) for run in self.runs}
        for run in self.runs:
            for name, counts in run["counts"].items():
                if (run["depth"], run["scaled"]) == variant and biome in (name, ALL):
                    totals[run["seed"]] += counts
        return measures(np.array(list(totals.values())))[measure]

    def bits_per_sample(self, biome: str) -> list[float]:
        samples, *coded = np.sum([x for name, x in self.sizes.items() if biome in (name, ALL)], 0)
        return [8 * size / samples for size in coded]


def study_bit_depth(
    data: Path | str,
    out: Path | str,
    *,
    full: bool = False,
    **keywords: Unpack[Keywords],
) -> BitDepthStudy:
    """Images of fewer than 16 bits are left out.

    ``full`` is the paper's recipe, with a network for each biome, and needs a GPU. Otherwise one
    narrow network learns all biomes, with three seeds. ``out`` gets ``tables.md``,
    ``results.json`` and ``depth.png``.
    """
    options = Options(**keywords).check("torch", "train", full=full)
    reading, quick, seed = options.reading, options.quick, options.seed
    given = replace(options, quick=False).scenes(data)
    scenes = _deep_scenes(given, reading, options.progress)
    left_out = sum(given.counts) - sum(scenes.counts)
    if quick:
        scenes = Data.of(scenes.train[:QUICK_IMAGES], scenes.test[:QUICK_IMAGES])
    plan = _QUICK if quick else _FULL if full else _USUAL
    plan = replace(plan, steps=options.steps or plan.steps)
    parts = list(_by_biome(scenes)) if full else [scenes]
    jobs = []
    for repeat, part, (depth, scaled) in product(
        range(1 if quick or full else _SEEDS), parts, VARIANTS
    ):
        variant = replace(plan, depth=depth, scaled=scaled, seed=seed + repeat)
        key = f"{_title(depth, scaled)}-{fingerprint((), part.stamp, reading, variant)}"
        jobs.append(Job.resumable(key, experiments.train_and_score, part, reading, variant))
    key = f"sizes-{fingerprint((), scenes.stamp, reading)}"
    jobs.append(Job(key, partial(experiments.coded_sizes, scenes, reading)))
    key = f"flight-{fingerprint((), scenes.stamp, reading, models_digest(reading.mission))}"
    jobs.append(Job(key, partial(experiments.score_flight_model, scenes, reading)))
    *runs, sizes, flight = options.run(jobs, out)
    study = BitDepthStudy(*scenes.counts, left_out, full, runs, sizes, flight["counts"])
    options.publish(out, study, tables(study), {"depth.png": _plot(study)})
    return study


def tables(study: BitDepthStudy) -> str:
    plan, seeds = study.runs[0], len({run["seed"] for run in study.runs})
    sections = [
        f"{study.train_scenes} training and {study.test_scenes} test scenes; {study.left_out} of "
        f"fewer than 16 bits were left out. {'A' if study.per_biome else 'One'} U-Net of width "
        f"{plan['width']} for {'each biome' if study.per_biome else 'all biomes'}; "
        f"{plan['epochs']} epochs, {plan['steps']:,} steps of {plan['batch']} crops of "
        f"{plan['crop']} pixels. Seeds: {seeds}. N marks min-max scaling, and the paper's figures "
        "are in brackets. Kappa is 0 or undefined where a biome's test pixels are of one class."
    ]
    header = ["", *(_title(*variant) for variant in VARIANTS)]
    for measure, title, scale, places in (
        ("accuracy", "Accuracy, %", 100, 1),
        ("kappa", "Kappa", 1, 2),
    ):
        rows = [
            [biome, *_row(study, measure, biome, scale, places)] for biome in (*study.biomes, ALL)
        ]
        if seeds > 1:
            spreads = (np.ptp(study.by_seed(measure, each, ALL)) * scale for each in VARIANTS)
            rows.append(["Range over seeds", *(f"{each:.{places}f}" for each in spreads)])
        sections += [f"### {title}", table(header, rows)]
    sizes = (
        [biome, *(f"{bits:.2f}" for bits in study.bits_per_sample(biome))]
        for biome in (*sorted(study.sizes), ALL)
    )
    flown = measures(np.array(study.flight))
    flight = [
        ["Accuracy, %", *(f"{100 * each:.1f}" for each in flown["accuracy"])],
        ["Kappa", *(f"{each:.2f}" for each in flown["kappa"])],
    ]
    header = ["", *(f"{depth} bits" for depth in DEPTHS)]
    sections += ["### Lossless bits a sample, as `.rhb` records", table(header, sizes)]
    sections += ["### The flight model, on all test scenes", table(header, flight)]
    return "\n\n".join(sections) + "\n"


def _title(depth: int, scaled: bool) -> str:
    return f"{depth}B{'N' * scaled}"


def _row(study: BitDepthStudy, measure: str, biome: str, scale: int, places: int) -> Iterator[str]:
    for variant in VARIANTS:
        ours = study.by_seed(measure, variant, biome).mean() * scale
        text = "-" if np.isnan(ours) else f"{ours:.{places}f}"
        if biome in BIOMES and variant in _PAPER_VARIANTS:
            theirs = PAPER[measure][BIOMES.index(biome)][_PAPER_VARIANTS.index(variant)]
            text += f" ({theirs:.{places}f})"
        yield text


def _deep_scenes(given: Data, reading: Reading, progress: Progress) -> Data:
    parts = arrived_parts(given.train + given.test, reading, "Reading", progress)
    deep = {entry.image for entry, scene, _ in parts if scene.depth == max(DEPTHS)}
    scenes = Data.of(
        *([x for x in split if x.image in deep] for split in (given.train, given.test))
    )
    if not all(scenes.counts):
        raise BadInput("this study needs 16-bit images in both the train and the test split")
    return scenes


def _by_biome(scenes: Data) -> Iterator[Data]:
    for biome in sorted({biome_of(entry) for entry in scenes.test}):
        splits = (
            [x for x in split if biome_of(x) == biome] for split in (scenes.train, scenes.test)
        )
        if not (part := Data.of(*splits)).train:
            raise BadInput(f"--full trains on each biome alone, and {biome} has no training scene")
        yield part


def _plot(study: BitDepthStudy) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.2), layout="constrained")
    accuracy, size = figure.subplots(1, 2, sharex=True)
    for scaled, label in ((True, "min-max scaled"), (False, "as they are")):
        values = 100 * np.array([study.by_seed("accuracy", (x, scaled), ALL) for x in DEPTHS])
        (line,) = accuracy.plot(DEPTHS, values.mean(axis=1), label=label)
        accuracy.plot(DEPTHS, values, ".", color=line.get_color())
    accuracy.legend()
    accuracy.set(xlabel="Bits", xticks=DEPTHS, ylabel="Accuracy, %; a dot for each seed")
    size.plot(DEPTHS, study.bits_per_sample(ALL), "o-")
    size.set(xlabel="Bits", ylabel="Lossless bits a sample", ylim=(0, None))
    return png(figure)
