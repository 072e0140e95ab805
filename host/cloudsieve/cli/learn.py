"""Commands that train and score models."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cloudsieve.cli import groups, shared
from cloudsieve.cli.app import AsJson, app
from cloudsieve.cli.groups import taking

if TYPE_CHECKING:
    from cloudsieve.scenes.datasets.entries import Reading

Data = Annotated[
    Path, typer.Argument(help="A manifest (.csv), or the folder of SPARCS, L8 Biome or 38-Cloud.")
]
Groups = Annotated[
    list[str] | None, typer.Option("--group", help="Use only this group; may be repeated.")
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
UseBands = Annotated[str, typer.Option(help="The bands that the model reads, bluest first.")]
Split = Annotated[str, typer.Option(help="train, validation, test or all.")]
OutModel = Annotated[Path, typer.Option("--out", help="The file to write.", metavar="FILE.onnx")]
Dust = Annotated[Path | None, typer.Option(help="A folder of real dust storms.", metavar="DIR")]


def band_names(text: str) -> tuple[str, ...]:
    return tuple(name.strip().lower() for name in text.split(","))


@app.command()
@taking(reading=groups.reading_with(groups.mission_and_grid))
def train(
    data: Data,
    out: OutModel,
    reading: "Reading",
    network: Annotated[
        str, typer.Option(help="mobunet-slim, mobunet, unet, deconvnet or mobdeconvnet.")
    ] = "mobunet-slim",
    use_bands: UseBands = "blue,green,red",
    steps: Annotated[int, typer.Option(help="For each fold, and for the final model.")] = 2400,
    batch: Annotated[int, typer.Option(help="Crops of 32x32 cells in a step.")] = 16,
    folds: Annotated[int, typer.Option(help="Of the cross-validation that sets thresholds.")] = 4,
    seed: Seed = 0,
    stuck_pixels: Annotated[
        bool, typer.Option("--stuck-pixels", help="Train a fallback, on simulated sensor faults.")
    ] = False,
    group: Groups = None,
    work: Annotated[
        Path | None, typer.Option(help="Keep checkpoints here, not in the cache.", metavar="DIR")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Train an int8 model on labelled scenes. Run it again to resume."""
    from cloudsieve.learning.cloud.recipe import Recipe
    from cloudsieve.learning.cloud.thresholds import WRONG_DROPS
    from cloudsieve.learning.cloud.train import train
    from cloudsieve.learning.tables import report_text

    recipe = Recipe(
        network, band_names(use_bands), steps, folds, seed, batch, stuck_pixels=stuck_pixels
    )
    with shared.shown_progress() as progress:
        result = train(
            data, out, recipe, reading=reading, groups=group or (), work=work, progress=progress
        )
    if as_json:
        return shared.print_figures(result)
    typer.echo("Each scene scored in int8 by the fold that left it out.\n")
    typer.echo(report_text(result.out_of_fold) + "\n")
    shared.say(
        f"Wrote {out} for --wavelet {result.wavelet} --levels {result.levels}: cloud above a "
        f"probability of {result.cloud_threshold:.3f}, blanked above {result.blank_threshold:.3f}."
    )
    if (result.out_of_fold.overall.dropped["mostly_clear"].fraction or 0) > WRONG_DROPS:
        typer.echo(
            f"No threshold kept wrong drops to {WRONG_DROPS:.0%}: fly this model with "
            "--max-cloud 1, or train it on more scenes."
        )


@app.command("eval")
@taking(reading=groups.reading_with(groups.mission_and_grid))
def evaluate(
    data: Data,
    reading: "Reading",
    split: Split = "test",
    group: Groups = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the scores and error maps here.", metavar="DIR")
    ] = None,
    per_scene: Annotated[bool, typer.Option("--per-scene", help="Print every scene.")] = False,
    float_model: Annotated[
        Path | None,
        typer.Option("--float", help="Also score the model's float form.", metavar="FILE.onnx"),
    ] = None,
    model: shared.ModelName = None,
    max_cloud: shared.MaxCloud = None,
    as_json: AsJson = False,
) -> None:
    """Score the integer model on labelled scenes."""
    from cloudsieve.learning.cloud.evaluate import evaluate
    from cloudsieve.learning.tables import percent, report_text

    reading = replace(reading, mission=reading.mission.override(model=model, max_cloud=max_cloud))
    with shared.shown_progress() as progress:
        result = evaluate(
            data,
            reading=reading,
            split=split.strip().lower(),
            groups=group or (),
            out=out,
            float_model=float_model,
            progress=progress,
        )
    if as_json:
        return shared.print_figures(result)
    shared.say(
        f"{result.model} in int8, --wavelet {result.wavelet} --levels {result.levels}, "
        f"--split {result.split}"
    )
    typer.echo("\n" + report_text(result, per_scene=per_scene))
    if result.float_cells:
        floats, integers = (x["accuracy"].value for x in (result.float_cells, result.overall.cells))
        typer.echo(f"\nCell accuracy: {percent(floats, 2)}% float, {percent(integers, 2)}% int8.")
    if out:
        shared.say(f"Maps in {out / 'maps'}: hits white, misses blue, false alarms orange.")
