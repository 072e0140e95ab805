"""The telecommands that an operator sends to the payload."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cloudsieve
from cloudsieve.cli import groups
from cloudsieve.cli.app import AsJson, Force, command
from cloudsieve.cli.groups import Keywords, taking
from cloudsieve.cli.shared import print_figures, say

if TYPE_CHECKING:
    from cloudsieve.mission import Mission
    from cloudsieve.operations.commands import Commanded, Commander

Out = Annotated[Path, typer.Option(help="The telecommands to write.", metavar="FILE.bin")]
Model = Annotated[
    str, typer.Argument(help="A file from `train` or `model compile`, or a shipped model's name.")
]
Ground = Annotated[
    Path | None,
    typer.Option(help="The folder of `receive`, for the payload's latest state.", metavar="DIR"),
]
Number = Annotated[
    int | None, typer.Option(help="The higher number wins; the time in microseconds by default.")
]


@taking(mission=groups.mission_file)
def _commander(
    mission: "Mission", ground: Ground = None, number: Number = None, force: Force = False
) -> "Commander":
    return cloudsieve.Commander(mission, ground, number, force)


def _key(
    panel: str,
    text: str,
    *names: str,
) -> Any:
    return typer.Option(*names, help=text, metavar=None if names else "N", rich_help_panel=panel)


_Text = str | None
_SCREENING, _CODING, _RANKING = "Screening", "Coding", "Ranking"


def _keys(
    max_cloud: Annotated[_Text, _key(_SCREENING, "Drop above this; 1 keeps all.")] = None,
    sure_share: Annotated[_Text, _key(_SCREENING, "The sure cloud that a drop needs.")] = None,
    blank: Annotated[
        bool | None, _key(_SCREENING, "Zero sure cloud.", "--blank/--no-blank")
    ] = None,
    cloud_threshold: Annotated[_Text, _key(_SCREENING, "none is the model's own.")] = None,
    blank_threshold: Annotated[_Text, _key(_SCREENING, "none is the model's own.")] = None,
    polar_latitude: Annotated[_Text, _key(_SCREENING, "Trust no mask beyond it.")] = None,
    min_sun_elevation: Annotated[_Text, _key(_SCREENING, "Screen nothing below it.")] = None,
    max_error: Annotated[
        _Text, _key(_CODING, "For all bands, in place of any step; or none.")
    ] = None,
    max_bytes: Annotated[_Text, _key(_CODING, "Of a file or a segment; or none.")] = None,
    preview_bytes: Annotated[_Text, _key(_CODING, "The most for a scene's preview.")] = None,
    water_weight: Annotated[_Text, _key(_RANKING, "Open water's worth, if land's is 1.")] = None,
    preview_share: Annotated[_Text, _key(_RANKING, "Of a pass, kept for previews.")] = None,
    anomalies_per_pass: Annotated[_Text, _key(_RANKING, "So many go first, whole.")] = None,
) -> Keywords:
    return {key: value for key, value in locals().items() if value is not None}


@command.command("set")
@taking(commander=_commander, keys=_keys)
def set_keys(out: Out, keys: Keywords, commander: "Commander", as_json: AsJson = False) -> None:
    """Change some of the mission's keys, and leave the rest."""
    _report(commander.set(out, **keys), as_json)


@command.command()
@taking(commander=_commander)
def discard(
    scene: Annotated[str, typer.Argument(help="A .rhb that `receive` has begun, or its id.")],
    out: Out,
    commander: "Commander",
    as_json: AsJson = False,
) -> None:
    """Remove a scene from the spacecraft."""
    _report(commander.discard(scene, out), as_json)


@command.command()
@taking(commander=_commander)
def upload(model: Model, out: Out, commander: "Commander", as_json: AsJson = False) -> None:
    """Send a model in pieces; with --ground, only those that are missing."""
    _report(commander.upload(model, out), as_json)


@command.command()
@taking(commander=_commander)
def adopt(model: Model, out: Out, commander: "Commander", as_json: AsJson = False) -> None:
    """Put a model that is on board in force, and keep the old one."""
    _report(commander.adopt(model, out), as_json)


@command.command()
@taking(commander=_commander)
def revert(
    out: Out,
    commander: "Commander",
    model: Annotated[str | None, typer.Argument(help="Revert only if this is in force.")] = None,
    as_json: AsJson = False,
) -> None:
    """Go back to the model that was in force before the last adoption."""
    _report(commander.revert(out, model), as_json)


def _report(written: "Commanded", as_json: bool) -> None:
    if as_json:
        return print_figures(written)
    say(f"Wrote {written.out}, command {written.number}, which {written.summary}.")
    for warning in written.warnings:
        say(f"Warning: {warning}")
    say(f"Send its {written.bytes:,} bytes up, or give it to `plan --commands`.")
