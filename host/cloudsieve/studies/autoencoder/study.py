"""`cloudsieve study autoencoder`: a convolutional autoencoder as a coder and as a detector."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from cloudsieve.jobs import Job, Result
from cloudsieve.learning.anomaly.defects import REAL_DUST
from cloudsieve.learning.anomaly.evaluate import DetectorScores, score_detector
from cloudsieve.learning.anomaly.frames import Unscreened
from cloudsieve.learning.tables import table
from cloudsieve.progress import Progress
from cloudsieve.scenes.datasets.catalogue import fingerprint
from cloudsieve.scenes.datasets.entries import Entry, Reading
from cloudsieve.scenes.datasets.finding import find_scenes
from cloudsieve.studies.autoencoder import experiments
from cloudsieve.studies.autoencoder.codec import LATENT_VALUES, PATCH
from cloudsieve.studies.autoencoder.experiments import Plan
from cloudsieve.studies.common import QUICK_STEPS, Keywords, Options, png

PAPER_SSIM = 0.75
PAPER_AUCS = {"dead pixels": 0.81, "hot pixels": 0.99, REAL_DUST: 0.76}
_USUAL, _FULL = Plan(3000, batch=8, crop=128), Plan(40_000, batch=16, crop=PATCH)
_QUICK = Plan(QUICK_STEPS, batch=2, crop=64)


@dataclass(frozen=True)
class AutoencoderStudy:
    """``on_board`` is the flight detector's; None if no test scene can be screened."""

    train_scenes: int
    test_scenes: int
    plan: Plan
    training: Result
    scores: Result
    on_board: DetectorScores | None

    @property
    def wavelet_ssim(self) -> float:
        """The wavelet coder's, interpolated to the autoencoder's bytes."""
        ssims, sizes = np.array(self.scores["wavelet"]).T
        return float(np.interp(np.log(self.scores["coders"]["packed"][1]), np.log(sizes), ssims))


def study_autoencoder(
    data: Path | str,
    out: Path | str,
    *,
    dust: Path | str | None = None,
    full: bool = False,
    **keywords: Unpack[Keywords],
) -> AutoencoderStudy:
    """The scenes need no labels. ``dust`` is a folder or a manifest of real dust storms.

    ``out`` gets ``tables.md``, ``results.json``, ``curves.png``, ``examples.png`` and the trained
    ``autoencoder.onnx``.
    """
    options = Options(**keywords).check("pytorch_msssim", "studies", full=full)
    reading, quick, seed = options.reading, options.quick, options.seed
    scenes = options.scenes(data, labelled=False)
    dusty = find_scenes(Path(dust).absolute()) if dust else []
    plan = _QUICK if quick else _FULL if full else _USUAL
    plan = replace(plan, steps=options.steps or plan.steps, seed=seed)

    def finished(stage: str, step: Job) -> Result:
        # One job runs at a time, so one worker should have all the cores.
        alone = replace(options, workers=1, progress=lambda _, done: options.progress(stage, done))
        return alone.run([step], out)[0]

    stamp = fingerprint(scenes.train, reading, plan)
    training = finished(
        "Training", Job.resumable(f"train-{stamp}", experiments.train, scenes, reading, plan)
    )
    model = base64.b64decode(training.pop("model"))
    scoring = partial(experiments.score, scenes, reading, model, dusty, seed)
    scores = finished("Scoring", Job(f"score-{fingerprint(dusty, scenes.stamp, stamp)}", scoring))
    examples = base64.b64decode(scores.pop("examples"))
    on_board = _on_board(scenes.test, dusty, reading, seed, options.progress)
    study = AutoencoderStudy(*scenes.counts, plan, training, scores, on_board)
    files = {"curves.png": _curves(study), "examples.png": examples, "autoencoder.onnx": model}
    options.publish(out, study, tables(study), files)
    return study


def tables(study: AutoencoderStudy) -> str:
    scores, plan = study.scores, study.plan
    aucs = (
        [name.capitalize(), f"{curve['auc']:.3f}", str(PAPER_AUCS.get(name, "-"))]
        for name, curve in scores["rocs"].items()
    )
    unmatched = (
        [] if REAL_DUST in scores["rocs"] else [["Real dust", "-", str(PAPER_AUCS[REAL_DUST])]]
    )
    sections = [
        f"{study.training['patches']:,} patches of {study.train_scenes} training scenes, and "
        f"{scores['patches']:,} of {study.test_scenes} test scenes; {plan.steps:,} steps of "
        f"{plan.batch} crops of {plan.crop} pixels. Each patch is scaled to its own range.",
        "### As a coder",
        table(["", "SSIM", "Bytes a patch", "Bits a pixel"], _coder_rows(study)),
        f"The autoencoder beats downsampling on {scores['beats_downsampling']:,} of the patches.",
        "### As a detector, by its SSIM",
        table(["", "AUC", "AUC in the paper"], [*aucs, *unmatched]),
        "### The on-board detector, in int8",
        study.on_board.table if study.on_board else "It can screen none of these scenes.",
    ]
    return "\n\n".join(sections) + "\n"


def _on_board(
    entries: Sequence[Entry],
    dusty: Sequence[Entry],
    reading: Reading,
    seed: int,
    progress: Progress,
) -> DetectorScores | None:
    """The paper's data has one band, which is enough for its own autoencoder but not for this."""
    try:
        return score_detector(entries, dusty, reading, seed, progress)
    except Unscreened:
        return None


def _coder_rows(study: AutoencoderStudy) -> Iterator[list[str]]:
    coders = study.scores["coders"]
    for title, (ssim, size) in {
        f"Autoencoder, {LATENT_VALUES:,} floats": coders["autoencoder"],
        "Lanczos downsampling to as many floats": coders["downsampled"],
        "Autoencoder, rounded and packed with LZMA": coders["packed"],
        "Our wavelet coder, at the same bytes": (study.wavelet_ssim, coders["packed"][1]),
    }.items():
        yield [title, f"{ssim:.3f}", f"{size:,.0f}", f"{8 * size / PATCH**2:.2f}"]
    yield [f"The paper, {LATENT_VALUES:,} values", f"{PAPER_SSIM}", "not given", ""]


def _curves(study: AutoencoderStudy) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure((11, 3.6), layout="constrained")
    coding, papers, ours = figure.subplots(1, 3)
    ssims, sizes = np.array(study.scores["wavelet"]).T
    coding.semilogx(sizes, ssims, ".-", label="wavelet coder")
    coding.semilogx(*study.scores["coders"]["packed"][::-1], "o", label="autoencoder")
    coding.set(xlabel="Bytes a patch", ylabel="SSIM", title="Coding")
    coding.legend()
    flown = asdict(study.on_board.sub_scenes)["rocs"] if study.on_board else {}
    for axes, title, curves in (
        (papers, "The paper's autoencoder", study.scores["rocs"]),
        (ours, "The on-board detector", flown),
    ):
        axes.plot((0, 1), (0, 1), ":", color="grey", label="chance")
        for name, curve in curves.items():
            axes.plot(curve["false_alarms"], curve["hits"], label=name)
        axes.set(xlabel="Ordinary, flagged", ylabel="Anomalous, flagged", title=title)
        axes.legend(loc="lower right")
    return png(figure)
