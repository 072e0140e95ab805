"""Commands for the two autoencoders: the detector that flies, and the paper's coder."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cloudsieve
from cloudsieve.cli import groups, shared
from cloudsieve.cli.app import AsJson, Force, anomaly, autoencoder
from cloudsieve.cli.groups import Keywords, taking
from cloudsieve.cli.learn import Data, Dust, Groups, OutModel, Seed, Split, UseBands, band_names
from cloudsieve.cli.shared import print_figures, say, shown_progress
from cloudsieve.reports.units import size

if TYPE_CHECKING:
    from cloudsieve.scenes.datasets.entries import Reading
    from cloudsieve.studies.autoencoder.scenes import Autoencoded

Trained = Annotated[
    Path, typer.Option(help="autoencoder.onnx, from `study autoencoder`.", metavar="FILE.onnx")
]


@anomaly.command()
@taking(reading=groups.reading_with(groups.mission_and_grid))
def train(
    data: Data,
    out: OutModel,
    reading: "Reading",
    use_bands: UseBands = "blue,green,red",
    steps: Annotated[int, typer.Option(help="For each fold, and for the final detector.")] = 2000,
    seed: Seed = 0,
    group: Groups = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train an int8 detector on ordinary scenes, which need no labels."""
    from cloudsieve.learning.anomaly.evaluate import separation_table

    options: Keywords = {"use_bands": band_names(use_bands), "steps": steps, "seed": seed}
    with shown_progress() as progress:
        result = cloudsieve.train_detector(
            data,
            out,
            reading=reading,
            groups=group or (),
            force=force,
            progress=progress,
            **options,
        )
    if as_json:
        return print_figures(result)
    typer.echo(separation_table({"Sub-scenes, out of fold": result.out_of_fold}) + "\n")
    say(
        f"Wrote {out} for --wavelet {result.wavelet} --levels {result.levels}: anomalous above a "
        f"score of {result.threshold:.1f}. The defects are simulated."
    )


@anomaly.command("eval")
@taking(reading=groups.reading_with(groups.mission_and_grid))
def evaluate(
    data: Data,
    reading: "Reading",
    detector: shared.DetectorName = None,
    split: Split = "test",
    group: Groups = None,
    dust: Dust = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Score the integer detector on scenes, as they are and with simulated defects."""
    reading = replace(reading, mission=reading.mission.override(detector=detector))
    options: Keywords = {
        "split": split.strip().lower(),
        "groups": group or (),
        "dust": dust,
        "seed": seed,
    }
    with shown_progress() as progress:
        result = cloudsieve.evaluate_detector(data, reading=reading, progress=progress, **options)
    print_figures(result) if as_json else typer.echo(result.table)


@autoencoder.command()
@taking(reading=groups.reading_with(groups.mission_file))
def encode(
    scene: shared.ScenePath,
    model: Trained,
    out: Annotated[Path, typer.Option(help="The file to write.", metavar="FILE.cae")],
    reading: "Reading",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Code a scene, with loss."""
    with shown_progress() as progress:
        coded = cloudsieve.autoencode(
            scene, out, model=model, reading=reading, force=force, progress=progress
        )
    _print_sizes(coded, as_json)


@autoencoder.command()
def decode(
    file: Annotated[Path, typer.Argument(metavar="FILE.cae")],
    model: Trained,
    out: Annotated[Path, typer.Option(help="The picture to write.", metavar="IMAGE.tif")],
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Give the picture back."""
    with shown_progress() as progress:
        decoded = cloudsieve.autodecode(file, out, model=model, force=force, progress=progress)
    _print_sizes(decoded, as_json)


def _print_sizes(figures: "Autoencoded", as_json: bool) -> None:
    if as_json:
        return print_figures(figures)
    say(f"Wrote {figures.out}: {size(figures.raw_bytes)} raw, {size(figures.coded_bytes)} coded.")
