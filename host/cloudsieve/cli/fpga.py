"""Commands for the FPGA core."""

from dataclasses import asdict
from enum import Enum, StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cloudsieve.cli import shared
from cloudsieve.cli.app import AsJson, app, export, print_json
from cloudsieve.cli.shared import say, shown_progress


class WaveletName(Enum):
    legall = "53"
    haar = "haar"
    sym2 = "sym2"


class Board(StrEnum):
    ulx3s = "ulx3s"


BuiltWavelet = Annotated[WaveletName, typer.Option(help="The wavelet to build.")]
Scenes = Annotated[
    list[Path] | None, typer.Argument(help="Scenes to time; a generated one if left out.")
]


@app.command()
def synth(
    scenes: Scenes = None,
    wavelet: BuiltWavelet = WaveletName.legall,
    board: Annotated[Board | None, typer.Option(help="Build this board's bitstream.")] = None,
    out: Annotated[Path, typer.Option(help="For logs and the bitstream.")] = Path("synth"),
    seed: Annotated[int, typer.Option(help="Of the placer.", min=0)] = 1,
    as_json: AsJson = False,
) -> None:
    """Place and route the core for an ECP5-85F. This takes 15 to 40 minutes."""
    from cloudsieve.fpga import synthesis, throughput

    figures: dict[str, object]
    with shown_progress() as progress:
        if board:
            fit = synthesis.build_ulx3s(out, wavelet.value, seed=seed, progress=progress)
            figures = {"bitstream": str(out / synthesis.BITSTREAM)}
        else:
            rate = throughput.simulate_rate(scenes or (), wavelet.value, progress)
            fit = synthesis.synthesise_core(wavelet.value, out=out, seed=seed, progress=progress)
            figures = asdict(rate) | {"msamples_per_second": rate.msamples_per_second(fit.mhz)}
    if as_json:
        return print_json(asdict(fit) | figures)
    say(f"{fit.luts} LUT4, {fit.flip_flops} flip-flops, {fit.block_rams} block RAMs.")
    say(f"{fit.mhz} MHz after routing with seed {fit.seed}, by nextpnr's timing model:")
    for step in fit.critical_path:
        say(f"  {step}")
    if board:
        say(f"Bitstream: {figures['bitstream']}")
    else:
        speed = figures["msamples_per_second"]
        say(f"{rate.samples_per_clock} samples a clock, simulated: {speed} Msample/s.")


@export.command()
def rtl(out: shared.OutFolder, wavelet: BuiltWavelet = WaveletName.legall) -> None:
    """Write the core as Verilog, with its register map and C header."""
    from cloudsieve.fpga.export import export_rtl

    for path in export_rtl(out, wavelet.value):
        say(f"Wrote {path}")
