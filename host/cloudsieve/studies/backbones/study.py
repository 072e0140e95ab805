"""`cloudsieve study backbones`: U-Nets with three encoders, after Arakaki and others (2023)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from cloudsieve.arm.emulator.board import CLOCK_HZ
from cloudsieve.arm.profile import USUAL_SIDE
from cloudsieve.errors import BadInput
from cloudsieve.jobs import Job, Result
from cloudsieve.learning.arrival import arrived_parts
from cloudsieve.learning.cloud.maps import error_panels, palette
from cloudsieve.learning.metrics import Score
from cloudsieve.learning.tables import table, with_interval
from cloudsieve.models import mission_model
from cloudsieve.scenes.datasets.catalogue import fingerprint
from cloudsieve.scenes.datasets.entries import Entry, Label, Reading
from cloudsieve.studies.backbones import experiments
from cloudsieve.studies.backbones.experiments import FLIGHT, PAPER_SIDE, SIMPLE, Plan
from cloudsieve.studies.common import QUICK_STEPS, Keywords, Options, png

TITLES = {
    SIMPLE: "Simple U-Net",
    "vgg16": "U-Net (VGG-16)",
    "resnet18": "U-Net (ResNet-18)",
    FLIGHT: "Flight model",
}
MEASURES = ("precision", "recall", "specificity", "jaccard", "accuracy")
# The paper's Table 1, on 38-Cloud.
PAPER = {
    SIMPLE: (86.98, 84.23, 96.96, 74.48, 94.56),
    "vgg16": (86.15, 58.55, 98.13, 52.63, 82.45),
    "resnet18": (88.17, 58.28, 98.75, 51.19, 82.80),
}
_PAPER_BATCH, _PAPER_RATES = 16, {SIMPLE: 1e-2, "vgg16": 1e-6, "resnet18": 1e-6}
_PAPER_COLOURS = palette((0, 170, 0), (220, 0, 0), (255, 150, 0), (0, 0, 0))
_PLANS = (
    Plan(SIMPLE, 5000, batch=32, crop=64, rate=3e-3),
    Plan("vgg16", 400, batch=8, crop=128, rate=3e-3, pretrained=True),
    Plan("resnet18", 1500, batch=8, crop=128, rate=3e-3, pretrained=True),
)
_QUICK_SIDE, _SHOWN, _CANDIDATES = 64, 5, 40


@dataclass(frozen=True)
class BackboneStudy:
    train_scenes: int
    test_scenes: int
    runs: dict[str, Result]


def study_backbones(
    data: Path | str,
    out: Path | str,
    *,
    from_scratch: Collection[str] = (),
    full: bool = False,
    **keywords: Unpack[Keywords],
) -> BackboneStudy:
    """``full`` is the paper's recipe, which needs a GPU; ``quick`` downloads nothing.

    ``out`` gets ``tables.md``, ``results.json`` and ``errors.png``.
    """
    if unknown := set(from_scratch) - set(PAPER):
        raise BadInput(f"--from-scratch takes vgg16 or resnet18, not {min(unknown)}")
    options = Options(**keywords).check("pytorchcv", "studies", full=full)
    reading, quick, seed = options.reading, options.quick, options.seed
    scenes, side = options.scenes(data), _QUICK_SIDE if quick else PAPER_SIDE
    shown, jobs = _most_mixed(scenes.test, side), []
    for plan in _PLANS:
        pretrained = plan.pretrained and plan.network not in from_scratch and not quick
        plan = replace(plan, pretrained=pretrained, side=side, seed=seed)
        if quick:
            plan = replace(plan, steps=QUICK_STEPS, batch=2, crop=side)
        elif full:
            rate = _PAPER_RATES[plan.network] if pretrained or plan.network == SIMPLE else plan.rate
            plan = replace(plan, steps=None, batch=_PAPER_BATCH, crop=side, rate=rate)
        plan = replace(plan, steps=options.steps or plan.steps)
        key = f"{plan.network}-{fingerprint((), scenes.stamp, reading, plan)}"
        jobs.append(Job.resumable(key, experiments.train_and_score, scenes, reading, shown, plan))
    sides = side, side if quick else USUAL_SIDE
    digest = mission_model(reading.mission).digest
    key = f"{FLIGHT}-{fingerprint((), scenes.stamp, reading, sides, digest)}"
    jobs.append(Job(key, partial(experiments.score_flight_model, scenes, reading, shown, *sides)))
    results = options.run(jobs, out)
    masks = [result.pop("masks") for result in results]
    study = BackboneStudy(*scenes.counts, dict(zip(TITLES, results, strict=True)))
    files = {"errors.png": _error_maps(shown, masks, reading, side)}
    options.publish(out, study, tables(study), files)
    return study


def tables(study: BackboneStudy) -> str:
    scores, costs, training = [], [], []
    cycles_each = study.runs[FLIGHT]["cycles_per_multiply_add"]
    for name, run in study.runs.items():
        ours = (with_interval(Score(**run["scores"][measure])) for measure in MEASURES)
        scores.append([TITLES[name], *ours])
        work = run["multiply_adds_per_pixel"]
        cycles = run.get("cycles_per_megapixel", work * 1e6 * cycles_each)
        figures = f"{run['weights']:,}", f"{work:,.0f}", f"{cycles / 1e6:,.0f} M"
        costs.append([TITLES[name], *figures, f"{cycles / CLOCK_HZ:,.4g}"])
        if plan := run.get("plan"):
            scores.append(["  in the paper", *(f"{value:.2f}" for value in PAPER[name])])
            start = "ImageNet weights" if plan["pretrained"] else "scratch"
            training.append(
                f"{TITLES[name]}, from {start}: {plan['steps']:,} steps of {plan['batch']} crops "
                f"of {plan['crop']} pixels, in {run['training_seconds']:,.0f} s ({run['device']})."
            )
    costs_header = "", "Weights", "Multiply-adds a pixel", "Cycles a megapixel", "s at 400 MHz"
    sections = [
        f"{study.train_scenes} training and {study.test_scenes} test scenes; "
        f"{study.runs[SIMPLE]['bands']} bands. Scores are in % at full resolution, with 95% "
        "intervals from resampling scenes. The paper's are on 38-Cloud.",
        table(["", *map(str.capitalize, MEASURES)], scores),
        "\n".join(f"- {line}" for line in training),
        f"Modelled cost on the ARM9. The flight model ran in the emulator; the U-Nets do not fit "
        f"it, and are counted at MobU-Net's {cycles_each:.2f} cycles a multiply-add.",
        table(costs_header, costs),
    ]
    return "\n\n".join(sections) + "\n"


def _most_mixed(entries: Sequence[Entry], side: int) -> list[Entry]:
    """Those whose first patch is nearest half cloud, by their labels alone."""

    def imbalance(entry: Entry) -> float:
        return abs(float((entry.read_labels()[:side, :side] == Label.CLOUD).mean()) - 0.5)

    return sorted(entries[:: -(-len(entries) // _CANDIDATES)], key=imbalance)[:_SHOWN]


def _error_maps(
    shown: Sequence[Entry], masks: Sequence[dict[str, str]], reading: Reading, side: int
) -> bytes:
    """The paper's Figures 4 to 6, in its colours."""
    from matplotlib.figure import Figure

    shown = [entry for entry in shown if all(entry.name in each for each in masks)]
    figure = Figure((10, 0.6 + 2 * len(shown)), layout="constrained")
    figure.supxlabel("Green: hit. Red: miss. Orange: false alarm.", fontsize="medium")
    for row, (entry, scene, labels) in enumerate(arrived_parts(shown, reading)):
        labels = labels[:side, :side]
        packed = (np.frombuffer(bytes.fromhex(each[entry.name]), np.uint8) for each in masks)
        predictions = [
            np.unpackbits(x, count=labels.size).reshape(labels.shape) > 0 for x in packed
        ]
        panels = error_panels(scene.crop(0, 0, side, side), labels, predictions, _PAPER_COLOURS)
        for column, (title, panel) in enumerate(zip(("", *TITLES.values()), panels, strict=True)):
            axes = figure.add_subplot(len(shown), len(panels), row * len(panels) + column + 1)
            axes.imshow(panel)
            axes.set_title("" if row else title, fontsize="medium")
            axes.set_axis_off()
    return png(figure)
