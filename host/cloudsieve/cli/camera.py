"""Commands that set up a mission for a camera."""

from pathlib import Path
from typing import Annotated

import typer

import cloudsieve
from cloudsieve.cli import shared
from cloudsieve.cli.app import AsJson, Force, app
from cloudsieve.cli.shared import print_figures, say, shown_progress

_DEAD_COLUMNS_SHOWN = 8

Frames = list[Path] | None


@app.command()
def init(
    file: Annotated[Path, typer.Argument(metavar="[FILE.toml]")] = Path("mission.toml"),
    camera: shared.Camera = None,
) -> None:
    """Write a commented mission file."""
    cloudsieve.write_mission_template(file, camera and camera.value)
    say(f"Wrote {file}. Edit it, and pass it to other commands with --mission.")


@app.command()
def calibrate(
    scenes: Annotated[
        Frames, typer.Argument(help="Ordinary scenes, if there are no dark and flat frames.")
    ] = None,
    dark: Annotated[
        Frames, typer.Option(help="A frame taken in the dark, or a folder. May be repeated.")
    ] = None,
    flat: Annotated[
        Frames, typer.Option(help="An evenly lit frame, or a folder. May be repeated.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE.csv")] = Path("columns.csv"),
    mission: shared.MissionFile = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Measure each column's dark level and gain, and plot them."""
    with shown_progress() as progress:
        made = cloudsieve.calibrate(
            out,
            scenes=scenes or (),
            dark=dark or (),
            flat=flat or (),
            mission=cloudsieve.load_mission(mission),
            force=force,
            progress=progress,
        )
    if as_json:
        return print_figures(made)
    for path in made.left_out:
        say(f"{path} is left out: it disagrees with the other frames. Was there stray light?")
    for band in made.bands:
        dead = ", ".join(map(str, band.dead_columns[:_DEAD_COLUMNS_SHOWN])) or "none"
        more = " and more" if band.dead_columns[_DEAD_COLUMNS_SHOWN:] else ""
        spreads = f"gain varies by {band.gain_spread:.1%}, dark level by {band.dark_spread:.3g}"
        say(f"{band.name}: {spreads}; dead columns: {dead}{more}")
    say(f"Wrote {made.tables} and {made.plot}. Name the first as column_tables under [camera].")
