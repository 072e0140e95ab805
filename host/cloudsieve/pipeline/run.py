"""`run`: one scene in; its `.rhb`, mask, summary and report out."""

import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal, get_args

from cloudsieve.errors import BadInput, Mismatch
from cloudsieve.files import RHB, check_outputs, json_with, writing
from cloudsieve.fpga.own_verilog import VerilogOptions, build_of
from cloudsieve.ground.masks import is_mask
from cloudsieve.ground.rhb import Rhb, is_rhb
from cloudsieve.mission import Mission
from cloudsieve.pipeline import golden
from cloudsieve.pipeline.data_take import DataTake, Flight
from cloudsieve.pipeline.report import scene_report
from cloudsieve.pipeline.round_trip import round_trip
from cloudsieve.pipeline.sending import destroyed_by_papers_rule, order_of, papers_rule
from cloudsieve.pipeline.spending import bytes_over_budget
from cloudsieve.pipeline.summarise import summarise
from cloudsieve.pipeline.summary import Summary
from cloudsieve.progress import Progress, silent
from cloudsieve.reports.page import is_page
from cloudsieve.scenes import Scene, read_scene

Engine = Literal["hardware", "golden", "flight"]
MASK, SUMMARY, REPORT = "mask.tif", "summary.json", "report.html"
# The summary appears last, so it never describes older files.
OUTPUTS = {RHB: is_rhb, MASK: is_mask, REPORT: is_page, SUMMARY: json_with("rhb_bytes", "decision")}
FAULT = "fault"


def run(
    scene: Path | str | Scene,
    out: Path | str,
    *,
    mission: Mission | None = None,
    engine: Engine = "hardware",
    bands: str | Sequence[str] | None = None,
    sensor: str | None = None,
    sun_elevation: float | None = None,
    arm: str | None = None,
    fpga: str | None = None,
    board: str | None = None,
    verilog: VerilogOptions = (),
    anomaly_run: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> Summary:
    """Screen and code a scene into the folder ``out``.

    Coding and screening options are the mission's: ``Mission().override(step=4, blank=True)``.
    ``board`` is where the flight engine finds cloudsieve-payload: ``HOST:PORT``, or ``qemu:``.
    ``verilog`` takes the values of `--verilog`, such as ``["colour=mine.v"]``.
    ``anomaly_run`` is that of the last summary that had one, as the spacecraft would remember it.
    ``force`` replaces files in ``out`` that `run` did not write, but never an input.
    If a stage differs from its golden model the outputs still show where, and `Mismatch` is raised.
    """
    out, mission = Path(out), mission or Mission()
    if engine not in get_args(Engine):
        raise BadInput(f"--engine is one of {', '.join(get_args(Engine))}, not {engine}")
    if engine == "golden" and (arm or fpga or verilog):
        raise BadInput(
            "--arm, --fpga and --verilog need --engine hardware; golden uses none of them"
        )
    if engine == "flight" and (fpga or (arm and not arm.startswith("emulator:"))):
        raise BadInput("--arm and --fpga need --engine hardware; the flight engine takes --board")
    if board is not None and (engine != "flight" or arm or verilog):
        raise BadInput("--board needs --engine flight, and goes with neither --arm nor --verilog")
    build = build_of(mission, verilog)
    if not isinstance(scene, Scene):
        check_outputs(out, OUTPUTS, inputs=[scene], force=force)
        progress("Reading", 0)
        scene = read_scene(
            scene, bands=bands, sensor=sensor, sun_elevation=sun_elevation, mission=mission
        )
        progress("Reading", 1)
    take = DataTake.of(scene, mission, anomaly_run)
    flown = partial(_fly_and_report, scene, take, mission, engine, out, force, progress)
    if engine == "golden":
        return flown(golden.fly)
    from cloudsieve.pipeline import hardware  # The simulators are slow to import.

    common: dict[str, Any] = {"build": build, "arm_url": arm}
    if engine == "hardware":
        common |= {"payload": mission.payload, "fpga_url": fpga, "fault_folder": out / FAULT}
        return flown(partial(hardware.fly, **common))
    from cloudsieve.pipeline import flight

    with nullcontext() if board else hardware.tracing_faults(take, build, out / FAULT):
        return flown(
            partial(flight.fly, mission=mission, stored=scene.stored, board=board, **common)
        )


def _fly_and_report(
    scene: Scene,
    take: DataTake,
    mission: Mission,
    engine: Engine,
    out: Path,
    force: bool,
    progress: Progress,
    fly: Callable[[DataTake, IO[bytes], Progress], Flight],
) -> Summary:
    with (
        writing(out, OUTPUTS, inputs=scene.files, force=force) as drafts,
        (drafts / RHB).open("w+b") as rhb,
    ):
        flight = fly(take, rhb, progress)
        file = _read_back(rhb, flight)
        over_budget = bytes_over_budget(take, file)
        trip = round_trip(scene, flight.parts, file, mission.coding.step, drafts / MASK, progress)
        summary = summarise(scene, take, mission, engine, flight, trip, file.size, over_budget)
        progress("Report", 0)
        order = order_of(rhb, flight.parts, trip, mission.link.water_weight)
        summary, destroyed = replace(summary, sending=order.summary if order else None), None
        if take.capture.max_cloud >= 1 and not take.capture.blank and not summary.not_screened:
            destroyed = destroyed_by_papers_rule(flight.parts, trip)
            summary = replace(summary, papers_rule=papers_rule(destroyed, trip.mask))
        page = scene_report(
            scene, summary, flight.parts, trip, file, mission.link, order, destroyed
        )
        (drafts / REPORT).write_text(page, encoding="utf-8")
        figures = json.dumps(asdict(summary), indent=2) + "\n"
        (drafts / SUMMARY).write_text(figures, encoding="utf-8")
        progress("Report", 1)
    for check in summary.checks:
        if check.failure:
            raise Mismatch(f"{check.message}. See {out / REPORT}{flight.advice}")
    return summary


def _read_back(rhb: IO[bytes], flight: Flight) -> Rhb:
    """The file that was written. Nothing can be compared unless its headers are right."""
    try:
        file = Rhb(rhb, RHB)
        found = [header.coding for header in file.headers.values()]
        if found != [part.capture.coding for part in flight.parts]:
            raise BadInput(f"the headers describe {found}")
    except BadInput as error:
        failed = [check.message for check in flight.checks if check.failure]
        first = [*failed, f"mismatch in ground, header: {error}"][0]
        raise Mismatch(first + flight.advice) from None
    return file
