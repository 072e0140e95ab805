"""`cloudsieve study wavelets`: the MobU-Net paper's comparison of networks, wavelets and levels."""

import json
from collections.abc import Collection
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path

from cloudsieve.extras import require
from cloudsieve.learning.datasets import fingerprint
from cloudsieve.learning.entries import Reading
from cloudsieve.learning.recipe import PAPER_NETWORKS, Recipe
from cloudsieve.learning.runner import Job, run_jobs, write_outputs
from cloudsieve.learning.studies import wavelets_report
from cloudsieve.learning.studies.study import QUICK_STEPS, Data
from cloudsieve.learning.studies.wavelets_job import train_and_score
from cloudsieve.learning.studies.wavelets_paper import LEVELS, WAVELET_TABLES
from cloudsieve.learning.studies.wavelets_report import WaveletStudy
from cloudsieve.progress import Progress, silent

STEPS, BATCH, PROFILED_SIDE = 800, 8, 1000
QUICK_PROFILED_SIDE = 128


def study_wavelets(
    data: Path | str,
    out: Path | str,
    *,
    reading: Reading | None = None,
    groups: Collection[str] = (),
    use_bands: tuple[str, ...] = Recipe.bands,
    quick: bool = False,
    steps: int | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> WaveletStudy:
    """Train on the ``train`` split and score on ``test``; ``quick`` keeps to level 4.

    ``out`` gets ``tables.md``, ``results.json``, ``losses.png`` and ``accuracy.png``.
    """
    if not scheduler:
        require("torch", extra="train")
    out, reading = Path(out), reading or Reading()
    scenes, jobs = Data.open(data, groups, quick=quick), []
    if steps is None:
        steps = QUICK_STEPS if quick else STEPS
    for level, wavelet, network in product(
        LEVELS[-1:] if quick else LEVELS[::-1], WAVELET_TABLES, PAPER_NETWORKS
    ):
        coded = replace(reading, mission=reading.mission.override(wavelet=wavelet, levels=level))
        recipe = Recipe(network, use_bands, steps, seed=seed, batch=BATCH)
        side = QUICK_PROFILED_SIDE if quick else PROFILED_SIDE
        side *= (wavelet, level) == wavelets_report.PAPERS_CHOICE
        key = f"{network}-{wavelet}-{level}-{fingerprint((), scenes.stamp, coded, recipe, side)}"
        jobs.append(Job(key, partial(train_and_score, scenes, coded, recipe, side)))
    runs = run_jobs(jobs, out, scheduler=scheduler, workers=workers, progress=progress)
    study = WaveletStudy(*scenes.counts, steps, BATCH, seed, runs)
    files: dict[str, str | bytes] = {
        "tables.md": wavelets_report.tables(study),
        "results.json": json.dumps(asdict(study), indent=1),
        "losses.png": wavelets_report.loss_plot(study),
        "accuracy.png": wavelets_report.accuracy_plot(study),
    }
    write_outputs(out, files)
    return study
