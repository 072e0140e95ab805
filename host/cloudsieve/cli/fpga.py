"""Commands that build the FPGA's design."""

from dataclasses import asdict
from enum import Enum, StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import cloudsieve
from cloudsieve.cli import shared
from cloudsieve.cli.app import AsJson, Force, app, export, print_json
from cloudsieve.cli.shared import say, shown_progress
from cloudsieve.errors import BadInput


class WaveletName(Enum):
    legall = "53"
    haar = "haar"
    sym2 = "sym2"


class Board(StrEnum):
    ulx3s = "ulx3s"


class Family(StrEnum):
    ecp5 = "ecp5"
    xilinx7 = "xilinx7"


class DeviceName(Enum):
    small = "25f"
    medium = "45f"
    large = "85f"


def _lane_count(lanes: int | None) -> int | None:
    from cloudsieve_hdl.build import LANE_COUNTS

    if lanes not in (None, *LANE_COUNTS):
        raise typer.BadParameter(f"choose from {', '.join(map(str, LANE_COUNTS))}")
    return lanes


BuiltWavelet = Annotated[WaveletName | None, typer.Option(help="The wavelet to build.")]
Lanes = Annotated[
    int | None,
    typer.Option(
        help="Bands coded at once: 1, 2 or 4. Fewer take more passes.", callback=_lane_count
    ),
]
Depth = Annotated[
    int | None, typer.Option(help="The most bits that a sample may have.", min=8, max=16)
]
Scenes = Annotated[
    list[Path] | None, typer.Argument(help="Scenes to time; a generated one if left out.")
]


@app.command()
def synth(
    scenes: Scenes = None,
    mission: shared.MissionFile = None,
    wavelet: BuiltWavelet = None,
    lanes: Lanes = None,
    depth: Depth = None,
    family: Annotated[
        Family, typer.Option(help="xilinx7 is mapped, but not routed.")
    ] = Family.ecp5,
    device: Annotated[
        DeviceName | None, typer.Option(help="The size of ECP5; 85f if left out.")
    ] = None,
    core_only: Annotated[
        bool, typer.Option("--core-only", help="Leave out the registers' AXI port and the DMA.")
    ] = False,
    board: Annotated[Board | None, typer.Option(help="Build this board's bitstream.")] = None,
    out: Annotated[Path, typer.Option(help="For logs and the bitstream.")] = Path("synth"),
    seed: Annotated[int, typer.Option(help="Of the placer.", min=0)] = 1,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Place and route the payload for an ECP5. This takes 10 to 60 minutes."""
    from cloudsieve.fpga import synthesis, throughput

    if board and (device or family is not Family.ecp5):
        raise BadInput("--board sets the chip; leave out --family and --device")
    if device and family is not Family.ecp5:
        raise BadInput("--device is a size of ECP5; leave it out with --family xilinx7")
    if scenes and (board or family is not Family.ecp5):
        raise BadInput("scenes are timed only at an ECP5's routed clock; leave them out")
    flown = cloudsieve.load_mission(mission).override(wavelet=wavelet and wavelet.value)
    lanes, depth = lanes or flown.payload.lanes, depth or flown.payload.depth
    common: dict[str, Any] = {"lanes": lanes, "depth": depth, "out": out, "force": force}
    figures: dict[str, object] = {}
    result: synthesis.Fit | synthesis.Mapping
    with shown_progress() as progress:
        common |= {"wavelet": flown.coding.wavelet, "progress": progress}
        if board:
            result = synthesis.build_ulx3s(seed=seed, **common)
            figures = {"bitstream": str(out / synthesis.BITSTREAM)}
        elif family is Family.xilinx7:
            result = synthesis.map_to_xilinx7(with_payload=not core_only, **common)
        else:
            rate = throughput.simulate_rate(
                scenes or (),
                flown.coding.wavelet,
                progress,
                lanes,
                depth,
                with_payload=not core_only,
            )
            size: Any = (device or DeviceName.large).value
            result = synthesis.synthesise_core(
                device=size, with_payload=not core_only, seed=seed, **common
            )
            figures = asdict(rate) | {"msamples_per_second": rate.msamples_per_second(result.mhz)}
    if as_json:
        return print_json(asdict(result) | figures)
    say(
        f"{result.luts} LUTs, {result.flip_flops} flip-flops, {result.block_rams:g} block RAMs, "
        f"{result.multipliers} multipliers."
    )
    if isinstance(result, synthesis.Mapping):
        return say("This is Yosys's mapping to the 7 series. It is not routed, so it has no clock.")
    say(f"{result.mhz} MHz after routing with seed {result.seed}, by nextpnr's timing model:")
    for step in result.critical_path:
        say(f"  {step}")
    if board:
        say(f"Bitstream: {figures['bitstream']}")
    else:
        speed = figures["msamples_per_second"]
        say(f"Pass 2: {rate.samples_per_clock} samples a clock, simulated: {speed} Msample/s.")


@export.command()
def rtl(
    out: shared.OutFolder,
    mission: shared.MissionFile = None,
    wavelet: BuiltWavelet = None,
    lanes: Lanes = None,
    depth: Depth = None,
    force: Force = False,
) -> None:
    """Write the payload and its core as Verilog, with C headers, constraints and a FuseSoC file."""
    built: dict[str, Any] = {"wavelet": wavelet and wavelet.value, "lanes": lanes, "depth": depth}
    flown = cloudsieve.load_mission(mission)
    for path in cloudsieve.export_rtl(out, mission=flown, force=force, **built):
        say(f"Wrote {path}")
