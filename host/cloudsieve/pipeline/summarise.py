"""From a flown data take and its round trip to its summary."""

from pathlib import Path

from cloudsieve.ground.findings import Finding, finding_of, health_warning, overall, real_score
from cloudsieve.ground.masks import Mask
from cloudsieve.mission import Mission
from cloudsieve.pipeline.data_take import DataTake, Flight, FlownPart
from cloudsieve.pipeline.estimate import estimated_spans
from cloudsieve.pipeline.round_trip import RoundTrip, is_starved
from cloudsieve.pipeline.summary import RegionSummary, Segment, Summary
from cloudsieve.pipeline.timeline import timeline
from cloudsieve.scenes import Scene
from cloudsieve.scenes.sensor.calibration import HOW_TO_CALIBRATE
from cloudsieve_golden.capture import PartKind
from cloudsieve_golden.formats.header import Header, Reason

_CALIBRATION_REFUSED = {Reason.NO_CALIBRATION, Reason.CONTRADICTED, Reason.TOO_DARK}


def summarise(
    scene: Scene,
    take: DataTake,
    mission: Mission,
    engine: str,
    flight: Flight,
    trip: RoundTrip,
    rhb_bytes: int,
    over_budget_bytes: int | None,
) -> Summary:
    capture, coding, scale = take.capture, take.capture.coding, scene.geometry.scale
    flown = [part for part in flight.parts if part.capture.extent.kind is not PartKind.REGION]
    segments, verdicts = [_segment(part, scale) for part in flown], [part.verdict for part in flown]
    screened = [verdict for verdict in verdicts if verdict.screened]
    valid = sum(verdict.valid_pixels for verdict in screened)
    findings = [finding_of(verdict) for verdict in verdicts if verdict.anomaly]
    headers = [Header(part.capture, part.verdict) for part in flown]
    checks = flight.checks + trip.checks
    exact = not any(check.failure for check in checks)
    refused = scene.calibration and _CALIBRATION_REFUSED & {each.reason for each in verdicts}
    advice = [f"The ARM could not use this calibration. {HOW_TO_CALIBRATE}"] if refused else []
    if over_budget_bytes:
        causes = ["the error bound"] * capture.has_bound + ["the regions"] * bool(take.regions)
        advice.append(
            f"The file passes its budget by {over_budget_bytes:,} bytes, for the sake of "
            f"{' and '.join(causes)}."
        )
    if starved := sum(map(is_starved, flown)):
        where = " outside the regions" * bool(take.regions)
        where += f" in {starved} of the {len(flown)} segments" * (len(flown) > 1)
        advice.append(f"The budget leaves no room for pixels{where}; raise --max-bytes.")
    no_data, order = int(trip.counts[Mask.NO_DATA]), scene.file_order
    bounds = coding.max_error or (0,) * coding.bands
    with_data = max(int(trip.counts.sum()) - no_data, 1)
    detector, payload = take.model.detector, mission.payload
    spans = flight.spans or estimated_spans(take, flight.parts, payload, scene.stored)
    source = "simulated" if flight.spans else "estimated"
    return Summary(
        scene=scene.name,
        engine=engine,
        sure_fraction=sum(each.sure_pixels for each in screened) / valid if valid else None,
        segments=segments,
        regions=[RegionSummary(*(scale * side for side in region)) for region in take.regions],
        max_cloud=capture.max_cloud,
        polar=capture.polar,
        guess=scene.guess,
        blanked_fraction=int(trip.counts[Mask.BLANKED]) / with_data,
        unsent_fraction=trip.unsent / with_data,
        no_data_pixels=scale**2 * no_data,
        width=scale * coding.width,
        height=scale * coding.height,
        bands=[scene.bands[band].name or f"band {at}" for at, band in enumerate(order, 1)],
        left_out=list(scene.left_out),
        depth=coding.depth,
        wavelet=coding.wavelet,
        levels=coding.levels,
        step=mission.coding.step,
        colour_transform=coding.colour_transform,
        model=Path(mission.screening.model).name,
        raw_bytes=coding.raw_bytes,
        rhb_bytes=rhb_bytes,
        rms_error=trip.rms_error,
        max_error=trip.max_error,
        error_bound=[bounds[band] for band in order] if capture.has_bound else None,
        max_bytes=capture.max_bytes or None,
        over_budget_bytes=over_budget_bytes,
        budget_runs=sum(part.budget_runs for part in flown) if capture.max_bytes else None,
        anomaly_threshold=real_score(detector.threshold) if detector else None,
        anomaly_run_before=capture.anomaly_run,
        health_warning=health_warning(Finding(**finding) for finding in findings),
        notes=[*scene.notes, *advice],
        checks=checks,
        bit_exact=None if exact and engine == "golden" else exact,
        timeline=timeline(source, spans, coding, payload, flight.link_seconds),
        # The last finding, since the next scene's run of strange ones goes on from it.
        **overall(headers) | (findings[-1] if findings else {}),
        **flight.measured,
    )


def _segment(part: FlownPart, scale: int) -> Segment:
    capture, verdict = part.capture, part.verdict
    counted = verdict.cloud_fraction is not None
    return Segment(
        top=scale * capture.extent.top,
        rows=scale * capture.coding.height,
        decision="keep" if verdict.keep else "drop",
        cloud_fraction=verdict.cloud_fraction,
        sure_fraction=verdict.sure_pixels / verdict.valid_pixels if counted else None,
        kept_for_doubt=Header(capture, verdict).kept_for_doubt,
        not_screened=None if verdict.screened else verdict.reason.explanation,
    )
