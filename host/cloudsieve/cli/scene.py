"""Commands for one scene."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cloudsieve
from cloudsieve.cli import groups, shared
from cloudsieve.cli.app import AsJson, Force, app
from cloudsieve.cli.groups import Keywords, taking
from cloudsieve.cli.shared import EngineName, print_figures, say, shown_progress
from cloudsieve.reports.units import percent, size

if TYPE_CHECKING:
    from cloudsieve.ground.decode import Decoded
    from cloudsieve.ground.info import Area
    from cloudsieve.mission import Mission
    from cloudsieve.pipeline.summary import Summary

RhbPath = Annotated[Path, typer.Argument(help="A .rhb file, whole or not.", metavar="FILE.rhb")]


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
    if summary.decision == "keep" and summary.max_error is not None:
        rest = "is exact"
        if summary.max_error:
            rest = f"errs by at most {summary.max_error}, and by {summary.rms_error:.3g} RMS"
        say(f"Blanked {percent(summary.blanked_fraction)} of the pixels; the rest {rest}.")
    if count := len(summary.regions):
        say("The region is exact." if count == 1 else f"All {count} regions are exact.")
    say(f"{size(summary.raw_bytes)} raw, {size(summary.rhb_bytes)} in {out / 'scene.rhb'}.")
    if summary.bit_exact:
        where = f"FPGA {summary.fpga}, ARM {summary.arm}"
        say(f"Bit exact: all {len(summary.checks)} checks held ({where}).")
    spent = summary.timeline
    say(
        f"From frame store to file, {spent.source}: {spent.seconds:.3g} s, "
        f"{spent.lines_per_second:,.0f} lines a second, {spent.joules:.3g} J."
    )
    say(f"Report: {out / 'report.html'}")


@app.command()
def decode(
    file: Annotated[
        Path,
        typer.Argument(help="A .rhb file, whole or not, or a folder of them.", metavar="FILE.rhb"),
    ],
    out: Annotated[
        Path, typer.Option(help="IMAGE.tif or IMAGE.j2c; for a folder, a folder.", metavar="IMAGE")
    ],
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Give the best picture from whatever arrived, and its mask."""
    from cloudsieve.ground.decode import IMAGE_SUFFIXES, Decoded

    many = file.is_dir() and out.suffix.lower() not in IMAGE_SUFFIXES
    with shown_progress() as progress:
        command = cloudsieve.decode_folder if many else cloudsieve.decode
        result = command(file, out, force=force, progress=progress)
    if as_json:
        return print_figures(result)
    if isinstance(result, Decoded):
        return _print_decoded(result)
    for decoded in result.scenes:
        _print_decoded(decoded)
    for why in result.undecodable.values():
        say(f"No picture: {why}.")


def _print_decoded(decoded: "Decoded") -> None:
    say(f"Wrote {decoded.image} and {decoded.mask}.")
    if decoded.lost_parts:
        say(
            f"Segments or regions that are left out, as their header is lost: {decoded.lost_parts}."
        )
    if decoded.decision == "drop":
        regions = " and its regions" if decoded.regions else ""
        say(f"The scene was dropped on board, so the picture is only its preview{regions}.")
    elif decoded.incomplete_pixels:
        share = percent(decoded.incomplete_pixels / decoded.pixels)
        say(f"{share} of the pixels are not complete; the mask's second band marks them.")
    if decoded.blanked_pixels:
        share = percent(decoded.blanked_pixels / decoded.pixels)
        say(f"{share} of the pixels were blanked as cloud, and are 0.")
    if decoded.transcoded:
        say("It was coded again without further loss, so that stock tools read it right.")


@app.command()
def info(file: RhbPath, as_json: AsJson = False) -> None:
    """Describe a .rhb file, whole or not."""
    found = cloudsieve.info(file)
    if as_json:
        return print_figures(found)
    cloud = found.not_screened or f"{percent(found.cloud_fraction or 0)} cloud"
    kind = "signed" if found.signed else "unsigned"
    lines = {
        "Scene": found.scene,
        "Taken": found.time,
        "Sun": found.sun_elevation and f"{found.sun_elevation:.1f} degrees",
        "Size": f"{found.width} x {found.height}, {found.depth} bits, {kind}",
        "Bands": f"a Bayer mosaic, {found.bayer}" if found.bayer else ", ".join(found.bands),
        "Scales": found.scales and ", ".join(f"{scale:.6g}" for scale in found.scales),
        "Offsets": found.offsets and ", ".join(f"{offset:.6g}" for offset in found.offsets),
        "No data": found.no_data,
        "CRS": found.crs,
        "Coding": f"wavelet {found.wavelet}, {found.levels} levels, "
        f"{'lossless' if found.lossless else 'lossy'}, "
        f"{'with' if found.colour_transform else 'no'} colour transform",
        "Error bound": found.error_bound and ", ".join(map(str, found.error_bound)),
        "Model": found.model_digest,
        "Decision": f"{found.decision}: {cloud}{', kept for doubt' * found.kept_for_doubt}"
        + (", sure cloud blanked" * found.blanking),
        "Anomaly": found.anomaly and f"{found.anomaly}, with a score of {found.anomaly_score:.1f}",
        "File": f"{found.file_bytes:,} bytes, {'whole' if found.whole else 'not whole'}",
        "Unreadable": f"{found.unreadable_bytes:,} bytes" if found.unreadable_bytes else None,
        "Lost": f"the headers of {found.lost_parts} parts" if found.lost_parts else None,
        "Complete": f"{percent(found.complete_fraction)} of the pixels",
    }
    for name, value in lines.items():
        if value is not None:
            say(f"{name:<11} {value}")
    for part in found.parts:
        say(f"  {part.name:<13}{part.bytes:>13,} bytes {percent(part.received):>11} received")
    if len(found.segments) + len(found.regions) + found.lost_parts > 1:
        for area in found.regions:
            _print_area(f"Region of {area.width} x {area.height} at {area.left}, {area.top}", area)
        for area in found.segments:
            verdict = "kept for doubt" if area.kept_for_doubt else area.decision
            cloud = "" if area.cloud_fraction is None else f", {percent(area.cloud_fraction)} cloud"
            _print_area(f"Rows {area.top} to {area.top + area.height - 1}: {verdict}{cloud}", area)


def _print_area(title: str, area: "Area") -> None:
    state = "whole" if area.whole else f"{percent(area.complete_fraction)} complete"
    say(f"{title:<56}{area.bytes:>13,} bytes, {state}")
