"""Commands for the ground: from packets to files, and from files to pictures."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cloudsieve
from cloudsieve.cli import shared
from cloudsieve.cli.app import AsJson, Force, app
from cloudsieve.cli.housekeeping import print_housekeeping
from cloudsieve.cli.shared import print_figures, say, shown_progress
from cloudsieve.errors import BadInput
from cloudsieve.reports.units import duration, percent, size

if TYPE_CHECKING:
    from cloudsieve.ground.decode import Decoded
    from cloudsieve.ground.info import Area
    from cloudsieve.ground.store import Rebuilt

RhbPath = Annotated[Path, typer.Argument(help="A .rhb file, whole or not.", metavar="FILE.rhb")]


_RANGES_SHOWN = 6


@app.command()
def downlink(
    files: Annotated[list[Path], typer.Argument(help=".rhb files, or folders that hold them.")],
    out: Annotated[Path, typer.Option(help="The packets to write.", metavar="PASS.bin")],
    requests: shared.Holdings = None,
    mission: shared.MissionFile = None,
    loss: shared.Loss = None,
    burst: shared.Burst = None,
    parity: shared.Parity = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Cut .rhb files into CCSDS space packets."""
    settings = cloudsieve.load_mission(mission).override(loss=loss, burst=burst, parity=parity)
    sent = cloudsieve.downlink(files, out, mission=settings, requests=requests, force=force)
    if as_json:
        return print_figures(sent)
    for path in sent.left_out:
        say(f"Left out {path}: it is not among the scenes of its folder's last batch.")
    say(f"Wrote {sent.out}. Files: {sent.files}; packets: {sent.packets:,}; {size(sent.bytes)}.")
    if not sent.packets:
        return say("Nothing is left to send, so no further pass is needed.")
    say(f"That takes {duration(sent.seconds)} at {settings.link.bits_per_second:,.0f} bit/s.")


@app.command()
def receive(
    passes: Annotated[list[Path], typer.Argument(help="Space packets, bare or in KISS files.")],
    out: shared.OutFolder,
    mission: shared.MissionFile = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Rebuild .rhb files from packets, and write the report of what the ground holds."""
    settings = cloudsieve.load_mission(mission)
    received = cloudsieve.receive(passes, out, mission=settings, force=force)
    if as_json:
        return print_figures(received)
    say(
        f"Intact packets: {received.packets:,}; rebuilt from parity: "
        f"{received.recovered_packets:,}; bytes skipped: {received.skipped_bytes:,}."
    )
    for warning in received.warnings:
        say(warning)
    if received.housekeeping:
        print_housekeeping(received.housekeeping[-1])
    for file in received.files:
        say(f"{file.path}: {'; '.join(_state_of(file))}")
    for file_id, why in received.lost.items():
        say(f"Nothing will come of the file {file_id}, as {why}.")
    say(f"The report to send up is {received.report}.")
    if any(file.missing for file in received.files):
        say(f"For the rest, give `plan` or `downlink` the option --requests {received.requests}")


def _state_of(file: "Rebuilt") -> Iterator[str]:
    if file.missing:
        ranges = [f"{start}-{stop - 1}" for start, stop in file.missing[:_RANGES_SHOWN]]
        if more := len(file.missing) - len(ranges):
            ranges.append(f"and {more} more ranges")
        yield f"{percent(1 - file.missing_bytes / file.size)}, lacks bytes {', '.join(ranges)}"
        if file.given_up:
            yield f"some of that will never come, as {file.why_gone}"
    elif file.gone_bytes:
        yield f"{percent(1 - file.gone_bytes / file.size)}; no more will come, as {file.why_gone}"
    elif file.flawed_bytes:
        yield f"all arrived, but {size(file.flawed_bytes)} of it is damaged on board"
    else:
        yield "whole"
    if file.damaged:
        yield "the stored file had been damaged, so its records were checked"
    if not file.decodable:
        yield "no header"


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
    if isinstance(result, Decoded):
        return print_figures(result) if as_json else _print_decoded(result)
    if as_json:
        print_figures(result)
    else:
        for decoded in result.scenes:
            _print_decoded(decoded)
        for why in result.undecodable.values():
            say(f"No picture: {why}.")
    _fail_for(result.failed)


@app.command()
def publish(
    ground: Annotated[Path, typer.Argument(help="The folder that `receive` keeps, or a .rhb.")],
    out: Annotated[Path, typer.Option(help="The folder to add to.", metavar="CATALOGUE")],
    mission: shared.MissionFile = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Write corrected pictures for a GIS, a STAC catalogue, and a page to browse it."""
    settings = cloudsieve.load_mission(mission)
    with shown_progress() as progress:
        result = cloudsieve.publish(ground, out, mission=settings, force=force, progress=progress)
    if as_json:
        print_figures(result)
    else:
        written = set(result.written)
        for scene in result.scenes:
            if scene.id in written:
                state = f"{out / scene.id}: {percent(scene.arrived)} of the pixels are complete."
                say(" ".join([state, *scene.notes]))
        for why in result.no_picture.values():
            say(f"No picture: {why}.")
        say(f"Scenes written: {len(written)}; unchanged: {len(result.scenes) - len(written)}.")
        say(f"Open {result.page} in a browser, or {result.catalog} in a GIS.")
    _fail_for(result.failed)


def _fail_for(names: list[str]) -> None:
    if names:
        raise BadInput(f"these files do not decode: {', '.join(names)}")


def _print_decoded(decoded: "Decoded") -> None:
    from cloudsieve.ground.masks import corruption_note

    say(f"Wrote {decoded.image} and {decoded.mask}.")
    if decoded.lost_parts:
        say(
            f"Segments or regions that are left out, as their header is lost: {decoded.lost_parts}."
        )
    if decoded.decision == "drop":
        regions = " and its regions" if decoded.regions else ""
        say(f"The scene was dropped on board, so the picture is only its preview{regions}.")
    elif lacking := decoded.incomplete_pixels - decoded.corrupt_pixels:
        share = percent(lacking / decoded.pixels)
        say(f"{share} of the pixels are not complete; the mask's second band marks them.")
    if decoded.corrupt_pixels:
        say(corruption_note(decoded.corrupt_pixels))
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
