"""`cloudsieve study wavelets`: the MobU-Net paper's comparison of networks, wavelets and levels."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Unpack

from cloudsieve.jobs import Job
from cloudsieve.learning.cloud.recipe import PAPER_NETWORKS, Recipe
from cloudsieve.scenes.datasets.catalogue import fingerprint
from cloudsieve.studies.common import QUICK_STEPS, Keywords, Options
from cloudsieve.studies.wavelets.experiments import train_and_score
from cloudsieve.studies.wavelets.paper import LEVELS, WAVELET_TABLES
from cloudsieve.studies.wavelets.report import (
    PAPERS_CHOICE,
    WaveletStudy,
    accuracy_plot,
    loss_plot,
    tables,
)

STEPS, BATCH, PROFILED_SIDE = 800, 8, 1000
QUICK_PROFILED_SIDE = 128


def study_wavelets(
    data: Path | str,
    out: Path | str,
    *,
    use_bands: tuple[str, ...] = Recipe.bands,
    **keywords: Unpack[Keywords],
) -> WaveletStudy:
    """Train on the ``train`` split and score on ``test``; ``quick`` keeps to level 4.

    ``out`` gets ``tables.md``, ``results.json``, ``losses.png`` and ``accuracy.png``.
    """
    options = Options(**keywords).check("torch", "train")
    reading, quick, seed = options.reading, options.quick, options.seed
    scenes, jobs = options.scenes(data), []
    steps = options.steps or (QUICK_STEPS if quick else STEPS)
    for level, wavelet, network in product(
        LEVELS[-1:] if quick else LEVELS[::-1], WAVELET_TABLES, PAPER_NETWORKS
    ):
        coded = replace(reading, mission=reading.mission.override(wavelet=wavelet, levels=level))
        recipe = Recipe(network, use_bands, steps, seed=seed, batch=BATCH)
        side = QUICK_PROFILED_SIDE if quick else PROFILED_SIDE
        side *= (wavelet, level) == PAPERS_CHOICE
        key = f"{network}-{wavelet}-{level}-{fingerprint((), scenes.stamp, coded, recipe, side)}"
        jobs.append(Job.resumable(key, train_and_score, scenes, coded, recipe, side))
    runs = options.run(jobs, out)
    study = WaveletStudy(*scenes.counts, steps, BATCH, seed, runs)
    files = {"losses.png": loss_plot(study), "accuracy.png": accuracy_plot(study)}
    options.publish(out, study, tables(study), files)
    return study
