"""Commands that measure speed."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import cloudsieve
from cloudsieve.cli.app import AsJson, Force, bench, print_json
from cloudsieve.cli.fpga import BuiltWavelet, Scenes
from cloudsieve.cli.shared import MissionFile, print_figures, say, shown_progress


@bench.callback(invoke_without_command=True)
def everything(
    context: typer.Context,
    only: Annotated[
        list[str] | None,
        typer.Option(help="Such as decode, peers or driver; may be repeated.", metavar="NAME"),
    ] = None,
    size: Annotated[
        list[str] | None, typer.Option(help="May be repeated.", metavar="small|usual|large")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Of the scenes; new if left out.", min=0)] = None,
    as_json: AsJson = False,
) -> None:
    if context.invoked_subcommand:
        return
    with shown_progress() as progress:
        figures = cloudsieve.bench(only=only or (), sizes=size or (), seed=seed, progress=progress)
    print_figures(figures) if as_json else typer.echo(figures.tables)


@bench.command("fpga")
def bench_fpga(
    scenes: Scenes = None,
    mission: MissionFile = None,
    wavelet: BuiltWavelet = None,
    payload: Annotated[bool, typer.Option(help="From memory to memory, through the DMA.")] = False,
    cocotb: Annotated[bool, typer.Option(help="Time cocotb on the core too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Simulate pass 2, and count its samples a clock."""
    from cloudsieve.fpga.throughput import simulate_rate
    from cloudsieve.harness.rtl.runner import cocotb_rate

    flown = cloudsieve.load_mission(mission).override(wavelet=wavelet and wavelet.value)
    sizes = flown.payload.lanes, flown.payload.depth
    with shown_progress() as progress:
        rate = simulate_rate(
            scenes or (), flown.coding.wavelet, progress, *sizes, with_payload=payload
        )
    peer = round(cocotb_rate()) if cocotb else None
    if as_json:
        return print_json(asdict(rate) | {"cocotb_clocks_per_second": peer})
    say(f"{rate.samples_per_clock} samples a clock, simulated, over {rate.scenes} scene(s).")
    say(f"The slowest scene: {rate.slowest_samples_per_clock}.")
    say(f"The scene driver ran {rate.simulated_clocks_per_second} clocks a second, measured.")
    if peer:
        say(f"cocotb ran {peer}: {rate.simulated_clocks_per_second / peer:.0f} times slower.")


@bench.command()
def lossy(
    scenes: Annotated[list[Path], typer.Argument(help="Scenes to code.")],
    plot: Annotated[Path | None, typer.Option(help="A picture of the curves to write.")] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Compare the step, the error bound, the byte budget and a region with JPEG-LS and OpenJPEG."""
    from cloudsieve.benchmarks.lossy import compare_lossy

    with shown_progress() as progress:
        comparisons = compare_lossy(scenes, plot=plot, force=force, progress=progress)
    if as_json:
        return print_json([asdict(comparison) for comparison in comparisons])
    for comparison in comparisons:
        say(comparison.scene)
        for rate, extra in comparison.extra.items():
            framed, verdict = comparison.framed_extra[rate], "no point to compare"
            if extra is not None and framed is not None:
                verdict = f"{extra:+.1%} as .j2c, {framed:+.1%} as .rhb, beside OpenJPEG"
            say(f"  --step, near {rate:g} bits a sample: {verdict}")
        for bound, excess in comparison.bound_extra.items():
            say(f"  --max-error {bound}: {excess:+.1%} as .rhb, beside JPEG-LS")
        for rate, spent in comparison.budgets.items():
            verdict = "lossless" if spent.lossless else "no PSNR to compare"
            if spent.gain is not None:
                verdict = f"{spent.gain:+.1f} dB on clear ground, beside OpenJPEG"
            used = f"{spent.used:.0%} used in {spent.runs} run(s)"
            say(f"  --max-bytes, at {rate:g} bits a sample: {used}; {verdict}")
