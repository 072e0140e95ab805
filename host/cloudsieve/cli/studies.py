"""Commands that reproduce the papers' studies."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cloudsieve
from cloudsieve.cli import groups, shared
from cloudsieve.cli.app import AsJson, Force, study
from cloudsieve.cli.groups import Keywords, taking
from cloudsieve.cli.learn import Data, Dust, Groups, Seed, UseBands, band_names

if TYPE_CHECKING:
    from cloudsieve.scenes.datasets.entries import Reading

Full = Annotated[bool, typer.Option("--full", help="The paper's own size, which needs a GPU.")]
Runner = Callable[..., None]


@taking(reading=groups.reading_with(groups.mission_file), cluster=groups.cluster_options)
def _runner(
    data: Data,
    out: shared.OutFolder,
    reading: "Reading",
    cluster: Keywords,
    group: Groups = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="A few steps on a few scenes, to check the set-up.")
    ] = False,
    steps: Annotated[int | None, typer.Option(help="For each network.")] = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: AsJson = False,
) -> Runner:
    def run(function: Callable[..., Any], **own: Any) -> None:
        sizes = {"quick": quick, "steps": steps, "seed": seed, "force": force}
        with shared.shown_progress() as progress:
            options = {"reading": reading, "groups": group or (), "progress": progress}
            result = function(data, out, **options, **sizes, **cluster, **own)
        if as_json:
            return shared.print_figures(result)
        typer.echo((out / "tables.md").read_text(encoding="utf-8"))
        shared.say(f"The tables and plots are in {out}.")

    return run


@study.command()
@taking(run=_runner)
def wavelets(run: Runner, use_bands: UseBands = "blue,green,red") -> None:
    """The MobU-Net paper's four networks, for three wavelets and three levels."""
    run(cloudsieve.study_wavelets, use_bands=band_names(use_bands))


@study.command()
@taking(run=_runner)
def backbones(
    run: Runner,
    full: Full = False,
    from_scratch: Annotated[
        list[str] | None,
        typer.Option(help="Do without this encoder's ImageNet weights.", metavar="vgg16|resnet18"),
    ] = None,
) -> None:
    """U-Nets with a simple, a VGG-16 and a ResNet-18 encoder, beside the flight model."""
    run(cloudsieve.study_backbones, full=full, from_scratch=from_scratch or ())


@study.command()
@taking(run=_runner)
def bit_depth(run: Runner, full: Full = False) -> None:
    """Accuracy and coded size at 8, 10, 12 and 16 bits, with and without scaling."""
    run(cloudsieve.study_bit_depth, full=full)


@study.command()
@taking(run=_runner)
def autoencoder(run: Runner, full: Full = False, dust: Dust = None) -> None:
    """An autoencoder as a coder and as an anomaly detector, beside the flight ones."""
    run(cloudsieve.study_autoencoder, full=full, dust=dust)
