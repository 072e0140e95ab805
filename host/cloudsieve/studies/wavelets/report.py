"""The wavelet study's tables and plots, with the paper's figures beside ours."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from cloudsieve.arm.emulator.board import CLOCK_HZ
from cloudsieve.jobs import Result
from cloudsieve.learning.tables import percent, table
from cloudsieve.studies.common import png
from cloudsieve.studies.wavelets import paper

PAPERS_CHOICE = "haar", 4


@dataclass(frozen=True)
class WaveletStudy:
    train_scenes: int
    test_scenes: int
    steps: int
    batch: int
    seed: int
    runs: list[Result]

    @property
    def levels(self) -> list[int]:
        return sorted({run["levels"] for run in self.runs})

    def run(self, network: str, wavelet: str, levels: int) -> Result:
        wanted = network, wavelet, levels
        return next(x for x in self.runs if (x["network"], x["wavelet"], x["levels"]) == wanted)


def tables(study: WaveletStudy) -> str:
    sections = [
        f"{study.train_scenes} training and {study.test_scenes} test scenes; {study.steps} steps "
        f"of {study.batch} crops; seed {study.seed}. Scores are accuracy / recall / the paper's "
        "F1, in %, on the mLL grid. Ours are in int8."
    ]
    by_level = [f"Level {level}, {whose}" for level in study.levels for whose in ("ours", "paper")]
    for wavelet, (number, title) in paper.WAVELET_TABLES.items():
        rows = ([name, *_scores(study, key, wavelet)] for key, name in paper.TITLES.items())
        sections += [f"### Table {number}: {title}", table(["", *by_level], rows)]
    rows = ([name, *_step_times(study, key)] for key, name in paper.TITLES.items())
    sections += ["### Table 6: seconds for a training step, Haar", table(["", *by_level], rows)]
    costs = [
        "",
        "Multiply-adds a cell",
        "ARM cycles a megapixel, modelled",
        "ARM RAM, MB",
        "Paper, MB",
        "ARM at 400 MHz, s a megapixel",
        "Golden model, s a megapixel",
        "Paper's i7, s a megapixel",
    ]
    rows = (_costs(study, *row) for row in paper.COSTS)
    sections += ["### Table 7: memory and speed", table(costs, rows)]
    sections.append("Level-0 cycles are those of level 4 times 256; they were not run.")
    return "\n\n".join(sections) + "\n"


def _scores(study: WaveletStudy, network: str, wavelet: str) -> Iterator[str]:
    for level in study.levels:
        ours = study.run(network, wavelet, level)["cells"]
        yield " / ".join(percent(ours[key]["value"]) for key in ("accuracy", "recall", "paper_f1"))
        yield " / ".join(map(percent, paper.SCORES[wavelet][network][paper.LEVELS.index(level)]))


def _step_times(study: WaveletStudy, network: str) -> Iterator[str]:
    for level in study.levels:
        yield f"{study.run(network, 'haar', level)['step_seconds']:.3f}"
        yield f"{paper.STEP_SECONDS[network][paper.LEVELS.index(level)]:.3f}"


def _costs(study: WaveletStudy, network: str, level: int) -> list[str]:
    run = study.run(network, *PAPERS_CHOICE)
    megabytes, seconds = paper.COSTS[network, level]
    cycles = run["arm_cycles_per_megapixel"] * 4 ** (run["levels"] - level)
    return [
        f"{paper.TITLES[network]}, level {level}",
        f"{run['multiply_adds']:,.0f}",
        f"{cycles / 1e6:,.0f} M",
        f"{run['arm_ram_bytes'] / 1e6:.3f}" if level else "-",
        f"{megabytes:.3f}",
        f"{cycles / CLOCK_HZ:.3g}",
        f"{run['host_seconds_per_megapixel']:.2g}" if level else "-",
        f"{seconds:.3g}",
    ]


def loss_plot(study: WaveletStudy) -> bytes:
    """The paper's Figure 7, for every wavelet and level."""
    figure = Figure((10, 0.8 + 2.2 * len(study.levels)), layout="constrained")
    grid = figure.subplots(len(study.levels), 3, sharex=True, sharey=True, squeeze=False)
    for level, row in zip(study.levels, grid, strict=True):
        for (wavelet, (_, title)), axes in zip(paper.WAVELET_TABLES.items(), row, strict=True):
            for network, name in paper.TITLES.items():
                losses = study.run(network, wavelet, level)["losses"]
                middles = (np.arange(len(losses)) + 0.5) * study.steps / len(losses)
                axes.plot(middles, losses, label=name, linewidth=1)
            axes.set_title(f"{title}, level {level}", fontsize="medium")
    grid[0, 0].legend(fontsize="small")
    figure.supxlabel("Step")
    figure.supylabel("Training loss")
    return png(figure)


def accuracy_plot(study: WaveletStudy) -> bytes:
    """The paper's Figure 8, with a dot for each test scene."""
    figure = Figure((6, 3.5), layout="constrained")
    axes = figure.subplots()
    for place, network in enumerate(paper.TITLES):
        scenes = 100 * np.array(study.run(network, *PAPERS_CHOICE)["scene_accuracies"])
        axes.plot(np.full(scenes.size, place + 0.15), scenes, ".", color="grey")
        axes.errorbar(place, scenes.mean(), scenes.std(), fmt="o", capsize=4)
    axes.set_xticks(range(len(paper.TITLES)), paper.TITLES.values())
    axes.set(ylabel="Accuracy, %", title="Haar, level 4: mean and deviation over test scenes")
    return png(figure)
