"""Commands that test the processors, simulated or on boards."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cloudsieve
from cloudsieve.cli import groups, shared
from cloudsieve.cli.app import AsJson, Force, app, print_json
from cloudsieve.cli.fpga import BuiltWavelet
from cloudsieve.cli.groups import taking
from cloudsieve.cli.scene import FlightBoard
from cloudsieve.cli.shared import Board, print_figures, say, shown_progress

if TYPE_CHECKING:
    from cloudsieve.mission import Mission

NamedPort = Annotated[str | None, typer.Option(help="A port to open and ask.", metavar="URL")]


def _end(passed: bool) -> None:
    raise typer.Exit(0 if passed else 1)


@app.command()
@taking(mission=groups.mission_file)
def check(
    mission: "Mission",
    out: shared.OutFolder = Path("check"),
    arm: Board = None,
    fpga: Board = None,
    board: FlightBoard = None,
    verilog: shared.Verilog = None,
    wavelet: BuiltWavelet = None,
    select: Annotated[str, typer.Option("-k", help="Only these tests, such as arm or fpga.")] = "",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Run the acceptance suite, and write junit.xml."""
    checked = cloudsieve.check(
        out,
        arm=arm,
        fpga=fpga,
        board=board,
        verilog=verilog or (),
        mission=mission,
        wavelet=wavelet and wavelet.value,
        select=select,
        force=force,
    )
    if as_json:
        print_figures(checked)
    else:
        for name, message in checked.failures.items():
            for line in f"{name}: {message}".splitlines():
                say(line)
        where = f"FPGA {fpga or 'simulated'}, ARM {arm or 'emulated'}"
        where = f"the flight program on {board}" if board else where
        say(f"{checked.tests - len(checked.failures)} of {checked.tests} tests passed ({where}).")
        say(f"JUnit: {checked.junit}")
    _end(checked.passed)


@app.command()
def doctor(arm: NamedPort = None, fpga: NamedPort = None, as_json: AsJson = False) -> None:
    """Say which tools and boards are there, and what to do about the rest."""
    findings = cloudsieve.doctor(arm=arm, fpga=fpga)
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        width = max(len(finding.name) for finding in findings)
        for finding in findings:
            state = "found" if finding.found else "FAILED" if finding.needed else "missing"
            say(f"{state:<8} {finding.name:<{width}}  {finding.detail}")
    _end(all(finding.found for finding in findings if finding.needed))


@app.command()
def replay(
    folder: Annotated[Path, typer.Argument(help="The folder that a mismatch named.")],
    arm: Board = None,
    fpga: Board = None,
    verilog: shared.Verilog = None,
    waveform: Annotated[bool, typer.Option(help="Trace an FPGA's fault in the simulator.")] = True,
    as_json: AsJson = False,
) -> None:
    """Run a saved fault again."""
    with shown_progress() as progress:
        again = cloudsieve.replay(
            folder, arm=arm, fpga=fpga, verilog=verilog or (), waveform=waveform, progress=progress
        )
    if as_json:
        print_figures(again)
    else:
        say(f"Then: {' '.join(again.then.splitlines())}")
        say(f"Now: {' '.join((again.now or 'every value is right.').splitlines())}")
        if again.cause:
            say(f"In the simulated core, {again.cause}.")
        if again.waveform:
            say(f"Waveform of the simulated core: {again.waveform}")
    _end(not again.now)


@app.command()
@taking(mission=groups.mission_file)
def faults(
    mission: "Mission",
    targets: Annotated[
        list[str] | None,
        typer.Argument(help="arm, fpga, or one of theirs such as arm-weights; all if left out."),
    ] = None,
    count: Annotated[int, typer.Option(help="Upsets in each target.", min=1)] = 100,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Flip single bits in the simulators during a scene, and count what comes of it."""
    with shown_progress() as progress:
        tallies = cloudsieve.faults(
            targets or (), count=count, seed=seed, mission=mission, progress=progress
        )
    rows = [asdict(tally) for tally in tallies]
    if as_json:
        print_json(rows)
    else:
        heads = [name.replace("_", " ") for name in rows[0]]
        for first, *rest in [heads, *(row.values() for row in rows)]:
            cells = zip(rest, map(len, heads[1:]), strict=True)
            say(f"{first:<16}" + "".join(f"  {c!s:>{n}}" for c, n in cells))
    _end(all(tally.passed for tally in tallies))
