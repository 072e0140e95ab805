"""Commands for whole missions."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cloudsieve
from cloudsieve.cli import groups, shared
from cloudsieve.cli.app import AsJson, Force, app
from cloudsieve.cli.groups import Keywords, taking
from cloudsieve.cli.housekeeping import print_housekeeping
from cloudsieve.cli.shared import EngineName, print_figures, say, shown_progress
from cloudsieve.reports.units import duration, percent, size

if TYPE_CHECKING:
    from cloudsieve.mission import Mission
    from cloudsieve.operations.figures import Plan


class QueueEngine(StrEnum):
    golden = "golden"
    hardware = "hardware"


@app.command()
def request(
    file: Annotated[Path, typer.Argument(help="A .rhb; its header and preview are enough.")],
    out: Annotated[Path, typer.Option(help="The telecommand to write.", metavar="REQUEST.bin")],
    area: Annotated[
        str | None,
        typer.Option(help="In the decoded picture; all by default.", metavar="X,Y,WIDTH,HEIGHT"),
    ] = None,
    priority: Annotated[int, typer.Option(help="1 to 9, highest first; 0 withdraws.")] = 1,
    mission: shared.MissionFile = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Ask the queue to send a scene, or an area of it, first."""
    settings = cloudsieve.load_mission(mission)
    asked = cloudsieve.request(
        file, out, area=area, priority=priority, mission=settings, force=force
    )
    if as_json:
        return print_figures(asked)
    where = f"{asked.area[2]} x {asked.area[3]} pixels of {asked.scene}"
    what = f"asks for {where}" if priority else f"withdraws the requests for {asked.scene}"
    say(f"Wrote {asked.out}, which {what}. Send it up, or give it to `plan --commands`.")
    if priority:
        cost = f"{'about ' * asked.estimated}{size(asked.bytes)}"
        say(f"That will cost {cost}, which is {duration(asked.seconds)} of the link.")
    if asked.lacking:
        say(f"Some of it will never come: {asked.lacking}.")


@app.command()
@taking(mission=groups.whole_mission, reading=groups.scene_options, cluster=groups.cluster_options)
def batch(
    scenes: Annotated[Path, typer.Argument(help="A folder of scenes, or a manifest (.csv).")],
    out: shared.OutFolder,
    mission: "Mission",
    reading: Keywords,
    cluster: Keywords,
    engine: shared.Engine = EngineName.golden,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Screen a folder of scenes. Run it again to resume."""
    with shown_progress() as progress:
        options = {"mission": mission, "engine": engine.value, **reading, **cluster}
        done = cloudsieve.batch(scenes, out, force=force, progress=progress, **options)
    if as_json:
        print_figures(done)
    else:
        for scene in done.scenes[done.earlier :]:
            cloud = scene.not_screened or f"{percent(scene.cloud_fraction or 0)} cloud"
            outcome = scene.error or f"{scene.decision}, {size(scene.rhb_bytes or 0)}, {cloud}"
            strange = f", {scene.anomaly}" if scene.anomaly_run else ""
            doubt = ", kept for doubt" if scene.kept_for_doubt else ""
            say(f"{scene.name}: {outcome}{doubt}{strange}")
            if scene.left_out:
                say(f"  Left out: {', '.join(scene.left_out)}.")
            if scene.guess:
                say(f"  {scene.guess}")
        counts = f"{done.kept} kept, {done.dropped} dropped, {done.failed} failed"
        say(f"{counts}; {done.reused} were done already.")
        if done.earlier:
            say(f"{out} also keeps {done.earlier} scenes of earlier batches, for `plan`.")
        if done.unlisted:
            say(f"No longer in {scenes}, so not planned or sent: {', '.join(done.unlisted)}.")
        for entry in done.unmatched:
            say(f"The mission's {entry} names none of these scenes, so it was not used.")
        if done.health_warning:
            say(done.health_warning)
    if done.failed:
        count = len(done.scenes) - done.earlier
        typer.echo(f"cloudsieve: {done.failed} of {count} scenes failed", err=True)
        raise typer.Exit(min(scene.exit_status for scene in done.scenes if scene.error))


@app.command()
def plan(
    screened: Annotated[list[Path], typer.Argument(help="One or more folders that `batch` wrote.")],
    out: shared.OutFolder,
    mission: shared.MissionFile = None,
    engine: Annotated[
        QueueEngine,
        typer.Option(help="hardware runs and checks the queue's firmware; golden is its model."),
    ] = QueueEngine.golden,
    after: Annotated[
        Path | None,
        typer.Option(help="Go on from where this plan left the spacecraft.", metavar="PLAN"),
    ] = None,
    requests: shared.Holdings = None,
    commands: Annotated[
        list[Path] | None,
        typer.Option(help="From `request` or `command`; repeat it for more.", metavar="FILE.bin"),
    ] = None,
    loss: shared.Loss = None,
    burst: shared.Burst = None,
    parity: shared.Parity = None,
    uplink: Annotated[
        bool | None,
        shared.link_option(
            "Report to the queue between passes; on by default.", "--uplink/--no-uplink"
        ),
    ] = None,
    seed: Annotated[int, shared.link_option("Chooses which packets are lost.")] = 0,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Fly the passes, and compare the clear ground delivered with four baselines."""
    from cloudsieve.operations.figures import STRATEGY_TITLES

    settings = cloudsieve.load_mission(mission)
    with shown_progress() as progress:
        made = cloudsieve.plan(
            screened,
            out,
            mission=settings.override(loss=loss, burst=burst, parity=parity, uplink=uplink),
            engine=engine.value,
            after=after,
            requests=requests,
            commands=commands or (),
            seed=seed,
            force=force,
            progress=progress,
        )
    if as_json:
        return print_figures(made)
    say(f"{'Useful share of the link':<26}{'clear ground':>12}{'land':>12}{'clear pixels':>16}")
    for name, title in STRATEGY_TITLES.items():
        shares = f"{made.useful_share[name]:>12.1%}{made.land_share[name]:>12.1%}"
        say(f"{title:<26}{shares}{made.clear_pixels[name]:>16,}")
    say(f"Scenes: {len(made.scenes)}; passes: {len(made.passes)}. {made.basis}")
    for line in (made.link, *made.notes):
        say(line)
    if made.health_warning:
        say(made.health_warning)
    if any(each.sent_commands for each in made.passes):
        _print_commanding(made)
    say(f"Report: {out / 'report.html'}")


def _print_commanding(made: "Plan") -> None:
    sent = sum(each.sent_commands for each in made.passes)
    lost = sum(each.lost_commands for each in made.passes)
    say(f"Command packets sent: {sent}; lost: {lost}; unconfirmed: {made.unconfirmed_commands}.")
    if heard := [each.housekeeping for each in made.passes if each.housekeeping]:
        print_housekeeping(heard[-1])
    say("These scenes were screened beforehand, so a new model or key changes none of their masks.")
