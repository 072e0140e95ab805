"""Commands that test another implementation against the golden models."""

from pathlib import Path
from typing import Annotated

import typer

import cloudsieve
from cloudsieve.cli import shared
from cloudsieve.cli.app import Force, app, export
from cloudsieve.cli.shared import say, shown_progress

BenchName = Annotated[str, typer.Argument(help="payload, core, or a component.", metavar="NAME")]


@app.command()
def vectors(
    out: Annotated[Path, typer.Option(help="The vectors' folder.", metavar="DIR")],
    scene: Annotated[Path | None, typer.Option(help="Use a scene, not the corner cases.")] = None,
    compare: Annotated[
        Path | None, typer.Option(help="Judge this dump against the vectors.", metavar="DUMP")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same bytes.", min=0)] = 0,
    mission: shared.MissionFile = None,
    wavelet: shared.Wavelet = None,
    levels: shared.Levels = None,
    step: shared.Step = None,
) -> None:
    """Write each stage's inputs and expected outputs, or judge a dump against them."""
    from cloudsieve.harness.vectors.files import compare_dump, write_vectors

    if compare:
        judged = compare_dump(compare, out)
        return say(f"All {len(judged)} are equal: {', '.join(judged)}")
    settings = cloudsieve.load_mission(mission).override(wavelet=wavelet, levels=levels, step=step)
    with shown_progress() as progress:
        cases = write_vectors(out, scene=scene, seed=seed, mission=settings, progress=progress)
    say(f"Wrote to {out}: {', '.join(cases)}")


@app.command()
def cocotb(
    name: BenchName,
    verilog: Annotated[
        list[Path] | None, typer.Option(help="Your Verilog, once for each file; ours if left out.")
    ] = None,
    top: Annotated[
        str, typer.Option(help="Its top module; cloudsieve_NAME if left out.", show_default=False)
    ] = "",
    tests: Annotated[
        Path | None, typer.Option(help="A Python file of your benches; ours if left out.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the scenes, gaps and stalls.", min=0)] = 0,
    mission: shared.MissionFile = None,
    out: shared.OutFolder = Path("cocotb-results"),
    force: Force = False,
) -> None:
    """Run a cocotb bench on Verilog that has our ports; write JUnit, and a failure's waveform."""
    from cloudsieve.fpga.own_verilog import build_of
    from cloudsieve.harness.rtl.runner import JUNIT, run_bench

    build = build_of(cloudsieve.load_mission(mission))
    cases = run_bench(
        name, verilog=verilog, top=top, tests=tests, build=build, seed=seed, out=out, force=force
    )
    say(f"The {name} bench passed: {cases} cases.")
    say(f"JUnit: {out / JUNIT}")


@export.command()
def component(
    name: BenchName, out: shared.OutFolder, mission: shared.MissionFile = None, force: Force = False
) -> None:
    """Write one component of the core as Verilog, to show the ports that its bench drives."""
    from cloudsieve.fpga.own_verilog import build_of
    from cloudsieve.harness.rtl.runner import export_component

    build = build_of(cloudsieve.load_mission(mission))
    say(f"Wrote {export_component(name, out, build, force=force)}")
