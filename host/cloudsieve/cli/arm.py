"""Commands for the firmware and its models."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cloudsieve
from cloudsieve.cli import groups, shared
from cloudsieve.cli.app import AsJson, Force, bench, export, model
from cloudsieve.cli.groups import taking
from cloudsieve.cli.shared import print_figures, say, shown_progress
from cloudsieve.errors import BadInput

if TYPE_CHECKING:
    from cloudsieve.arm import Profile
    from cloudsieve.mission import Mission
    from cloudsieve.scenes.datasets.entries import Reading

NAME_WIDTH = 28


def _text(help_text: str, metavar: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        help=help_text, metavar=metavar, rich_help_panel="The network's inputs", show_default=False
    )
    return option


@model.command("compile")
@taking(reading=groups.reading_with(groups.mission_file))
def compile_command(
    network: Annotated[Path, typer.Argument(metavar="NET.onnx", help="A float or QDQ network.")],
    scenes: Annotated[
        list[Path], typer.Argument(metavar="SCENE...", help="Images, folders or manifests.")
    ],
    reading: "Reading",
    out: shared.OutFolder = Path(),
    inputs: Annotated[str | None, _text("Its channels, as red,green,blue.", "BANDS")] = None,
    scale: Annotated[float | None, _text("What reflectance 1 was in training.", "N")] = None,
    mean: Annotated[str | None, _text("Subtracted next; one, or one a band.", "N,...")] = None,
    std: Annotated[str | None, _text("Then divided by; one, or one a band.", "N,...")] = None,
    cloud_classes: Annotated[
        str | None,
        typer.Option(metavar="N,...", help="Of several classes, the cloudy ones, from 0."),
    ] = None,
    cloud_threshold: Annotated[
        float | None, typer.Option(help="Cloud above this probability; 0.5 by default.")
    ] = None,
    blank_threshold: Annotated[
        float | None, typer.Option(help="Blank above this; 0.9 by default, and 1 never blanks.")
    ] = None,
    ram: Annotated[
        int | None, typer.Option(metavar="KIB", help="By default 128, or more if it needs more.")
    ] = None,
    wavelet: shared.Wavelet = None,
    levels: shared.Levels = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Quantise a network on calibration scenes, and write its blob and its int8 ONNX file."""
    from cloudsieve.arm.compile import compile_model, reflectance_planes
    from cloudsieve.arm.connect import EMULATOR
    from cloudsieve_firmware.build import DEFAULT_RAM_KIB

    planes = None
    if inputs is not None:
        planes = reflectance_planes(
            inputs.split(","),
            scale=1 if scale is None else scale,
            mean=_numbers("--mean", mean or "0"),
            std=_numbers("--std", std or "1"),
        )
    elif (scale, mean, std) != (None, None, None):
        raise BadInput("--scale, --mean and --std need --inputs")
    with shown_progress() as progress:
        compiled = compile_model(
            network,
            scenes,
            out,
            planes=planes,
            cloud_classes=_class_numbers(cloud_classes) if cloud_classes else None,
            wavelet=wavelet,
            levels=levels,
            cloud_threshold=cloud_threshold,
            blank_threshold=blank_threshold,
            ram_kib=ram,
            reading=reading,
            force=force,
            progress=progress,
        )
    if as_json:
        return print_figures(compiled)
    declared, loss = compiled.declaration, compiled.loss
    _print_profile(f"A 1000 x 1000 scene, on the {compiled.ram_kib} KiB build", compiled.profile)
    say(
        f"Quantisation changes {loss.changed_share:.2%} of {loss.cells:,} calibration cells; "
        f"the logit's RMS error is {loss.logit_rms_error:.3f}."
    )
    if loss.float_accuracy is not None:
        say(
            f"Accuracy there: {loss.float_accuracy:.2%} in float, {loss.int8_accuracy:.2%} in int8."
        )
    say("Our reading of your file matches onnxruntime's run of it.")
    say("On the int8 network, the firmware, numpy and onnxruntime agree bit for bit.")
    say(f"Wrote {compiled.onnx} and {compiled.blob}. Run it with:")
    larger = f" --arm {EMULATOR}{compiled.ram_kib}" * (compiled.ram_kib > DEFAULT_RAM_KIB)
    say(
        f"  cloudsieve run SCENE --out DIR --model {shlex.quote(str(compiled.onnx))} "
        f"--wavelet {declared.wavelet} --levels {declared.levels}{larger}"
    )


@bench.command("arm")
def bench_command(as_json: AsJson = False) -> None:
    """Profile the shipped models on the emulated ARM9, beside CMSIS-NN."""
    from cloudsieve.arm.bench import bench_arm

    with shown_progress() as progress:
        figures = bench_arm(progress)
    if as_json:
        return print_figures(figures)
    _print_profile("mobunet-slim on a 1000 x 1000 scene", figures.default)
    say(
        f"That is {figures.default_cycles_per_megapixel / 1e6:.2f} M cycles a megapixel, "
        f"or {figures.default_seconds_per_megapixel:.4f} s at 400 MHz."
    )
    say("")
    _print_profile("mobunet on a 16 x 16 x 4 tile", figures.mobunet)
    for name, cycles, note in (
        ("ARMv5TE kernels", figures.mobunet_tile_cycles, ""),
        ("CMSIS-NN", figures.cmsis_nn_tile_cycles, "our earlier measurement, without three stalls"),
        ("Plain C fallback", figures.plain_c_tile_cycles, ""),
    ):
        figure = f"{cycles:>13,} {cycles / figures.mobunet_tile_cycles:5.1f}x"
        say(f"{name:<18}{figure:>20}  {note}".rstrip())


@export.command("firmware")
@taking(mission=groups.mission_and_models)
def export_command(
    out: shared.OutFolder,
    mission: "Mission",
    ram: Annotated[int, typer.Option(metavar="KIB", help="The RAM to link for.")] = 128,
    scene: Annotated[
        Path | None, typer.Option(help="Also write this scene as a frame, with a blob for it.")
    ] = None,
    force: Force = False,
) -> None:
    """Write the flight program's C, the mission's blob, and the files for a Zynq."""
    written = cloudsieve.export_firmware(
        out, mission=mission, ram_kib=ram, scene=scene, force=force
    )
    say(f"Wrote {len(written)} files to {out}. Its Makefile lists what it builds.")


def _class_numbers(text: str) -> list[int]:
    try:
        return [int(each) for each in text.split(",")]
    except ValueError:
        raise BadInput(f"--cloud-classes takes whole numbers, as in 1,2; not {text!r}") from None


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise BadInput(f"{option} takes numbers with commas between, not {text!r}") from None


def _print_profile(title: str, profile: "Profile") -> None:
    def row(name: str, kind: str, *figures: object) -> None:
        short = name if len(name) <= NAME_WIDTH else "..." + name[3 - NAME_WIDTH :]
        say(f"{short:<{NAME_WIDTH}} {kind:<13}" + "".join(f"{each:>13}" for each in figures))

    say(f"{title} (modelled cycles; memory in bytes):")
    row("Layer", "Kind", "Multiply-adds", "Cycles", "RAM", "Working set")
    for layer in profile.layers:
        figures = layer.multiply_adds, layer.cycles, layer.ram_bytes, layer.working_set_bytes
        row(layer.name, f"{layer.kind} {layer.channels}", *(f"{each:,}" for each in figures))
    rest = (
        profile.cycles - sum(layer.cycles for layer in profile.layers),
        profile.ram_bytes - sum(layer.ram_bytes for layer in profile.layers),
    )
    row("Inputs, records, code, stack", "", "", *(f"{each:,}" for each in rest))
    totals = profile.multiply_adds, profile.cycles, profile.ram_bytes
    row("Total", "", *(f"{each:,}" for each in totals))
