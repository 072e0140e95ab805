"""Commands for the downlink and for whole missions."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cloudsieve
from cloudsieve.cli import groups, shared
from cloudsieve.cli.app import AsJson, app
from cloudsieve.cli.groups import Keywords, taking
from cloudsieve.cli.shared import EngineName, print_figures, say, shown_progress
from cloudsieve.reports.units import duration, percent, size

if TYPE_CHECKING:
    from cloudsieve.mission import Mission

_RANGES_SHOWN = 6


@app.command()
def init(
    file: Annotated[Path, typer.Argument(metavar="[FILE.toml]")] = Path("mission.toml"),
) -> None:
    """Write a commented mission file."""
    cloudsieve.write_mission_template(file)
    say(f"Wrote {file}. Edit it, and pass it to other commands with --mission.")


@app.command()
def downlink(
    files: Annotated[list[Path], typer.Argument(help=".rhb files, or folders that hold them.")],
    out: Annotated[Path, typer.Option(help="The packets to write.", metavar="PASS.bin")],
    requests: Annotated[
        Path | None, typer.Option(help="Send only what `receive` listed.", metavar="missing.json")
    ] = None,
    mission: shared.MissionFile = None,
    as_json: AsJson = False,
) -> None:
    """Cut .rhb files into CCSDS space packets."""
    settings = cloudsieve.load_mission(mission)
    sent = cloudsieve.downlink(files, out, mission=settings, requests=requests)
    if as_json:
        return print_figures(sent)
    say(f"Wrote {sent.out}. Files: {sent.files}; packets: {sent.packets:,}; {size(sent.bytes)}.")
    if not sent.packets:
        return say("Nothing is left to send, so no further pass is needed.")
    say(f"That takes {duration(sent.seconds)} at {settings.link.bits_per_second:,.0f} bit/s.")


@app.command()
def receive(
    passes: Annotated[list[Path], typer.Argument(help="Files of space packets, in any order.")],
    out: shared.OutFolder,
    mission: shared.MissionFile = None,
    as_json: AsJson = False,
) -> None:
    """Rebuild .rhb files from packets, and list what to ask for again."""
    received = cloudsieve.receive(passes, out, mission=cloudsieve.load_mission(mission))
    if as_json:
        return print_figures(received)
    say(f"Intact packets: {received.packets:,}; bytes skipped: {received.skipped_bytes:,}.")
    for file in received.files:
        ranges = [f"{start}-{stop - 1}" for start, stop in file.missing[:_RANGES_SHOWN]]
        if more := len(file.missing) - len(ranges):
            ranges.append(f"and {more} more ranges")
        state = f"{percent(1 - file.missing_bytes / file.size)}, lacks bytes {', '.join(ranges)}"
        say(f"{file.path}: {state if ranges else 'whole'}{'' if file.decodable else '; no header'}")
    if any(file.missing for file in received.files):
        say(f"Ask again with: cloudsieve downlink FILES --requests {received.requests} --out FILE")


@app.command()
@taking(mission=groups.whole_mission, reading=groups.scene_options, cluster=groups.cluster_options)
def batch(
    scenes: Annotated[Path, typer.Argument(help="A folder of scenes, or a manifest (.csv).")],
    out: shared.OutFolder,
    mission: "Mission",
    reading: Keywords,
    cluster: Keywords,
    engine: shared.Engine = EngineName.golden,
    as_json: AsJson = False,
) -> None:
    """Screen a folder of scenes. Run it again to resume."""
    with shown_progress() as progress:
        options = {"mission": mission, "engine": engine.value, **reading, **cluster}
        done = cloudsieve.batch(scenes, out, progress=progress, **options)
    if as_json:
        print_figures(done)
    else:
        for scene in done.scenes:
            cloud = scene.not_screened or f"{percent(scene.cloud_fraction or 0)} cloud"
            outcome = scene.error or f"{scene.decision}, {size(scene.rhb_bytes or 0)}, {cloud}"
            strange = f", {scene.anomaly}" if scene.anomaly_run else ""
            say(f"{scene.name}: {outcome}{strange}")
        counts = f"{done.kept} kept, {done.dropped} dropped, {done.failed} failed"
        say(f"{counts}; {done.reused} were done already.")
        if done.health_warning:
            say(done.health_warning)
    if done.failed:
        typer.echo(f"cloudsieve: {done.failed} of {len(done.scenes)} scenes failed", err=True)
        raise typer.Exit(min(scene.exit_status for scene in done.scenes if scene.error))


@app.command()
def plan(
    screened: Annotated[Path, typer.Argument(help="The folder that `batch` wrote.")],
    out: shared.OutFolder,
    mission: shared.MissionFile = None,
    as_json: AsJson = False,
) -> None:
    """Fill the passes, and compare the clear ground delivered with three baselines."""
    from cloudsieve.operations.figures import STRATEGY_TITLES

    settings = cloudsieve.load_mission(mission)
    with shown_progress() as progress:
        made = cloudsieve.plan(screened, out, mission=settings, progress=progress)
    if as_json:
        return print_figures(made)
    say(f"Scenes: {len(made.scenes)}; passes: {len(made.passes)}. {made.basis}")
    for name, pixels in made.clear_pixels.items():
        gain = (
            f"   the plan delivers {made.gain[name]:.2f} times this" if made.gain.get(name) else ""
        )
        say(f"{STRATEGY_TITLES[name]:<20}{pixels:>14,} clear pixels{gain}")
    if made.health_warning:
        say(made.health_warning)
    say(f"Report: {out / 'report.html'}")
