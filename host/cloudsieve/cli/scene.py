"""Commands for one scene."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cloudsieve
from cloudsieve.cli import groups, shared
from cloudsieve.cli.app import AsJson, Force, app
from cloudsieve.cli.groups import Keywords, taking
from cloudsieve.cli.shared import EngineName, print_figures, say, shown_progress
from cloudsieve.reports.units import size

if TYPE_CHECKING:
    from cloudsieve.mission import Mission
    from cloudsieve.pipeline.summary import Summary

FlightBoard = Annotated[
    str | None,
    typer.Option(help="cloudsieve-payload's HOST:PORT, or qemu: to stand in.", metavar="URL"),
]


@app.command()
@taking(mission=groups.whole_mission, reading=groups.scene_options)
def run(
    scene: shared.ScenePath,
    out: shared.OutFolder,
    mission: "Mission",
    reading: Keywords,
    engine: shared.Engine = EngineName.hardware,
    arm: shared.Board = None,
    fpga: shared.Board = None,
    board: FlightBoard = None,
    verilog: shared.Verilog = None,
    anomaly_run: Annotated[
        int, typer.Option(help="The last scored scene's anomaly_run.", rich_help_panel="Screening")
    ] = 0,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Screen and code a scene, and check every stage."""
    with shown_progress() as progress:
        summary = cloudsieve.run(
            scene,
            out,
            mission=mission,
            engine=engine.value,
            arm=arm,
            fpga=fpga,
            board=board,
            verilog=verilog or (),
            anomaly_run=anomaly_run,
            force=force,
            progress=progress,
            **reading,
        )
    _print_summary(summary, out, as_json)


@app.command()
def demo(
    out: shared.OutFolder = Path("demo"),
    seed: Annotated[int, typer.Option(help="Each seed gives another scene.", min=0)] = 0,
    camera: shared.Camera = None,
    engine: shared.Engine = EngineName.hardware,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Run a generated cloudy scene."""
    with shown_progress() as progress:
        summary = cloudsieve.demo(
            out,
            seed=seed,
            camera=camera and camera.value,
            engine=engine.value,
            force=force,
            progress=progress,
        )
    _print_summary(summary, out, as_json)


def _print_summary(summary: "Summary", out: Path, as_json: bool) -> None:
    if as_json:
        return print_figures(summary)
    say(f"{summary.scene}: {summary.width} x {summary.height}, {', '.join(summary.bands)}")
    for note in summary.notes:
        say(note)
    say(f"{'Kept' if summary.decision == 'keep' else 'Dropped'}. {summary.reason}")
    if summary.anomaly_score is not None:
        score, threshold = summary.anomaly_score, summary.anomaly_threshold
        say(f"Anomaly score {score:.1f}; above {threshold:.1f} is strange.")
    if summary.health_warning:
        say(summary.health_warning)
    if summary.decision == "keep":
        say(summary.fidelity)
    if count := len(summary.regions):
        say("The region is exact." if count == 1 else f"All {count} regions are exact.")
    say(f"{size(summary.raw_bytes)} raw, {size(summary.rhb_bytes)} in {out / 'scene.rhb'}.")
    if summary.sending:
        say(summary.sending.sentence)
    if summary.papers_rule:
        say(summary.papers_rule.sentence)
    if summary.bit_exact:
        where = f"FPGA {summary.fpga}, ARM {summary.arm}"
        say(f"Bit exact: all {len(summary.checks)} checks held ({where}).")
    spent = summary.timeline
    say(
        f"From frame store to file, {spent.source}: {spent.seconds:.3g} s, "
        f"{spent.lines_per_second:,.0f} lines a second, {spent.joules:.3g} J."
    )
    say(f"Report: {out / 'report.html'}")
