"""Commands that train and score models."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cloudsieve.cli import groups, shared
from cloudsieve.cli.app import AsJson, Force, app
from cloudsieve.cli.groups import taking
from cloudsieve.errors import BadInput

if TYPE_CHECKING:
    from cloudsieve.learning.cloud.evaluate import Evaluation
    from cloudsieve.learning.cloud.scoring import Report
    from cloudsieve.learning.cloud.train import Training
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
Cameras = Annotated[
    bool, typer.Option("--cameras", help="Also score through each of the simulated cameras.")
]


def band_names(text: str) -> tuple[str, ...]:
    return tuple(name.strip().lower() for name in text.split(","))


@app.command()
@taking(reading=groups.reading_with(groups.mission_and_grid))
def train(
    data: Data,
    out: OutModel,
    reading: "Reading",
    start: Annotated[
        str | None,
        typer.Option(
            "--from", help="Fine-tune this model: a shipped one, or a file.", metavar="MODEL"
        ),
    ] = None,
    network: Annotated[
        str | None,
        typer.Option(help="mobunet-slim (the default), mobunet, unet, deconvnet or mobdeconvnet."),
    ] = None,
    use_bands: Annotated[
        str | None,
        typer.Option(help="Up to four bands for the model, bluest first; else blue,green,red."),
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(help="For each fold and for the final model: 6000, or 600 with --from."),
    ] = None,
    batch: Annotated[int, typer.Option(help="Crops of 32x32 cells in a step.")] = 16,
    folds: Annotated[int, typer.Option(help="Of the cross-validation that sets thresholds.")] = 4,
    seed: Seed = 0,
    cameras: Cameras = False,
    group: Groups = None,
    work: Annotated[
        Path | None, typer.Option(help="Keep checkpoints here, not in the cache.", metavar="DIR")
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train an int8 model on labelled scenes, or fine-tune one. Run it again to resume."""
    from cloudsieve.learning.cameras import CAMERAS
    from cloudsieve.learning.cloud.recipe import FINE_TUNING_STEPS, Recipe
    from cloudsieve.learning.cloud.train import train
    from cloudsieve.learning.tables import comparison_text

    if start and (network or use_bands):
        raise BadInput("--from keeps its model's network and bands; drop --network and --use-bands")
    if steps is None:
        steps = FINE_TUNING_STEPS if start else Recipe.steps
    bands = Recipe.bands if use_bands is None else band_names(use_bands)
    with shared.shown_progress() as progress:
        result = train(
            data,
            out,
            Recipe(network or Recipe.network, bands, steps, folds, seed, batch),
            start=start,
            reading=reading,
            groups=group or (),
            cameras=CAMERAS if cameras else (),
            work=work,
            force=force,
            progress=progress,
        )
    if as_json:
        return shared.print_figures(result)
    typer.echo("Each scene scored in int8 by the fold that left it out.\n")
    _print_scores(result.out_of_fold, result, reading)
    shared.say(
        f"Wrote {out} for --wavelet {result.wavelet} --levels {result.levels}: cloud above a "
        f"probability of {result.cloud_threshold:.3f}, blanked above {result.blank_threshold:.3f}."
    )
    if result.blank_threshold == 1:
        typer.echo(
            "No threshold was shown to spare clear ground, so this model never blanks. "
            "Train it on more scenes, with clear ones among them."
        )
    if result.parent:
        typer.echo("\n" + comparison_text(result.parent, out.name, result.out_of_fold.overall))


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
    cameras: Cameras = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Score the integer model on labelled scenes."""
    from cloudsieve.learning.cameras import CAMERAS
    from cloudsieve.learning.cloud.evaluate import evaluate
    from cloudsieve.learning.tables import percent

    reading = replace(reading, mission=reading.mission.override(model=model, max_cloud=max_cloud))
    with shared.shown_progress() as progress:
        result = evaluate(
            data,
            reading=reading,
            split=split.strip().lower(),
            groups=group or (),
            out=out,
            float_model=float_model,
            cameras=CAMERAS if cameras else (),
            force=force,
            progress=progress,
        )
    if as_json:
        return shared.print_figures(result)
    shared.say(
        f"{result.model} in int8, --wavelet {result.wavelet} --levels {result.levels}, "
        f"--split {result.split}"
    )
    typer.echo()
    _print_scores(result, result, reading, per_scene=per_scene)
    if result.float_cells:
        floats, integers = (x["accuracy"].value for x in (result.float_cells, result.overall.cells))
        typer.echo(f"Cell accuracy: {percent(floats, 2)}% float, {percent(integers, 2)}% int8.")
    if out:
        shared.say(f"Maps in {out / 'maps'}: hits white, misses blue, false alarms orange.")


def _print_scores(
    report: "Report", result: "Training | Evaluation", reading: "Reading", per_scene: bool = False
) -> None:
    from cloudsieve.learning.tables import cameras_text, not_arrived_text, report_text

    sections = [
        report_text(report, per_scene=per_scene),
        cameras_text(result.cameras) if result.cameras else "",
        not_arrived_text(result.not_arrived),
    ]
    if reading.mission.screening.max_cloud == 1:
        sections.append(
            "The mission drops nothing. `eval --max-cloud 0.7` counts what that limit would drop."
        )
    typer.echo("\n\n".join(filter(None, sections)) + "\n")
