"""`run`: one scene in; its `.rhb`, mask, summary and report out."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Literal

from cloudsieve.errors import BadInput, Mismatch
from cloudsieve.files import refuse_overwrite, replacing
from cloudsieve.ground.findings import Finding, finding_of, health_warning, real_score
from cloudsieve.ground.masks import Mask
from cloudsieve.ground.rhb import RhbFile
from cloudsieve.mission import Mission
from cloudsieve.models import mission_model
from cloudsieve.pipeline import golden
from cloudsieve.pipeline.report import scene_report
from cloudsieve.pipeline.round_trip import RoundTrip, round_trip
from cloudsieve.pipeline.summary import Summary
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import Scene, capture_of, read_scene
from cloudsieve.scenes.calibration import HOW_TO_CALIBRATE
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.header import Reason
from cloudsieve_golden.model import Model

Engine = Literal["hardware", "golden"]
RHB, MASK, SUMMARY, REPORT = OUTPUTS = "scene.rhb", "mask.tif", "summary.json", "report.html"
FAULT = "fault"
_CALIBRATION_REFUSED = (Reason.NO_CALIBRATION, Reason.CONTRADICTED, Reason.TOO_DARK)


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
    anomaly_run: int = 0,
    progress: Progress = silent,
) -> Summary:
    """Screen and code a scene into the folder ``out``.

    Coding and screening options are the mission's: ``Mission().override(step=4, blank=False)``.
    ``anomaly_run`` is that of the last summary that had one, as the spacecraft would remember it.
    If a stage differs from its golden model the outputs still show where, and `Mismatch` is raised.
    """
    out, mission = Path(out), mission or Mission()
    if engine not in ("hardware", "golden"):
        raise BadInput(f"--engine is hardware or golden, not {engine}")
    if engine == "golden" and (arm or fpga):
        raise BadInput("--arm and --fpga need --engine hardware; the golden engine uses neither")
    if out.exists() and not out.is_dir():
        raise BadInput(f"--out names a folder, but {out} is a file")
    if not isinstance(scene, Scene):
        refuse_overwrite(Path(scene), *(out / name for name in OUTPUTS))
        progress("Reading", 0)
        scene = read_scene(
            scene, bands=bands, sensor=sensor, sun_elevation=sun_elevation, mission=mission
        )
        progress("Reading", 1)
    capture, model = capture_of(scene, mission, anomaly_run), mission_model(mission)
    if engine == "hardware":
        from cloudsieve.pipeline import hardware  # The simulators are slow to import.

        fly = partial(
            hardware.fly,
            arm_url=arm,
            fpga_url=fpga,
            payload=mission.payload,
            fault_folder=out / FAULT,
        )
    else:
        fly = partial(golden.fly)
    with ExitStack() as stack:
        # All four appear together, the summary last, so that it never describes older files.
        drafts = {
            name: stack.enter_context(replacing(out / name))
            for name in (SUMMARY, REPORT, MASK, RHB)
        }
        rhb = stack.enter_context(drafts[RHB].open("w+b"))
        flight = fly(capture, scene.pixels, model, rhb, progress)
        try:
            file = RhbFile(rhb, RHB)
            if file.coding != capture.coding:
                raise BadInput(f"the header describes {file.coding}")
        except BadInput as error:
            failed = [check.message for check in flight.checks if check.failure]
            raise Mismatch(
                [*failed, f"mismatch in ground, header: {error}"][0] + flight.advice
            ) from None
        step = mission.coding.step
        trip = round_trip(
            scene, capture.coding, flight.screening, file, step, drafts[MASK], progress
        )
        summary = _summarise(scene, capture, mission, model, engine, flight, trip, file.size)
        progress("Report", 0)
        page = scene_report(scene, summary, flight.survey, trip, file, mission.link)
        drafts[REPORT].write_text(page, encoding="utf-8")
        drafts[SUMMARY].write_text(json.dumps(asdict(summary), indent=2) + "\n", encoding="utf-8")
        progress("Report", 1)
    for check in summary.checks:
        if check.failure:
            raise Mismatch(f"{check.message}. See {out / REPORT}{flight.advice}")
    return summary


def _summarise(
    scene: Scene,
    capture: Capture,
    mission: Mission,
    model: Model,
    engine: Engine,
    flight: golden.Flight,
    trip: RoundTrip,
    rhb_bytes: int,
) -> Summary:
    coding, options = capture.coding, mission.screening
    in_use = options.model if model.after_run(capture.anomaly_run) is model else options.fallback
    verdict, checks = flight.screening.verdict, flight.checks + trip.checks
    exact = not any(check.failure for check in checks)
    refused = scene.calibration and verdict.reason in _CALIBRATION_REFUSED
    advice = [f"The ARM could not use this calibration. {HOW_TO_CALIBRATE}"] if refused else []
    no_data = int(trip.counts[Mask.NO_DATA])
    pixels = coding.width * coding.height
    return Summary(
        scene=scene.name,
        engine=engine,
        decision="keep" if verdict.keep else "drop",
        cloud_fraction=verdict.cloud_fraction,
        not_screened=None if verdict.screened else verdict.reason.explanation,
        max_cloud=options.max_cloud,
        blanked_fraction=int(trip.counts[Mask.BLANKED]) / max(pixels - no_data, 1),
        no_data_pixels=no_data,
        width=coding.width,
        height=coding.height,
        bands=[scene.bands[b].name or f"band {at}" for at, b in enumerate(scene.file_order, 1)],
        depth=coding.depth,
        wavelet=coding.wavelet,
        levels=coding.levels,
        step=mission.coding.step,
        colour_transform=coding.colour_transform,
        model=Path(in_use).name,
        raw_bytes=coding.raw_bytes,
        rhb_bytes=rhb_bytes,
        rms_error=trip.rms_error,
        anomaly_threshold=real_score(model.detector.threshold) if model.detector else None,
        anomaly_run_before=capture.anomaly_run,
        health_warning=health_warning([Finding(**finding_of(verdict))]),
        notes=[*scene.notes, *advice],
        checks=checks,
        bit_exact=None if exact and engine == "golden" else exact,
        **finding_of(verdict),
        **flight.measured,
    )
