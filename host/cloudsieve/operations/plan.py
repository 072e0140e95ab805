"""`plan`: fill a mission's passes, and compare the clear ground delivered with three baselines."""

import json
from collections import Counter
from dataclasses import asdict
from functools import cache
from pathlib import Path

from cloudsieve.files import replacing
from cloudsieve.ground.downlink import cut, file_id, link_bytes, write_packets
from cloudsieve.ground.findings import finding_of, health_warning
from cloudsieve.mission import Mission
from cloudsieve.operations import strategies
from cloudsieve.operations.figures import PassFigures, Plan, SceneFigures
from cloudsieve.operations.queue import Queued, load_queue
from cloudsieve.operations.report import mission_report
from cloudsieve.progress import Progress, silent


def plan(
    screened: Path | str,
    out: Path | str,
    *,
    mission: Mission | None = None,
    progress: Progress = silent,
) -> Plan:
    """Plan the scenes that `batch` left in ``screened``.

    ``out`` gets `plan.json`, `report.html`, and each pass's space packets as `pass-01.bin` on.
    """
    mission, out = mission or Mission(), Path(out)
    link = mission.link
    progress("Planning", 0)
    queue = load_queue(Path(screened))
    ours = strategies.planned(queue, link)
    strange = strategies.anomalous(queue)
    baselines = {
        "threshold_rule": strategies.threshold_rule(queue),
        "compress_everything": strategies.compress_everything(queue),
        "raw": strategies.raw(queue),
    }
    identity = cache(file_id)
    passes, packets = [], 0
    for number, contact in enumerate(mission.passes, 1):
        capacity = int(contact.seconds * (contact.bits_per_second or link.bits_per_second) / 8)
        start = contact.start.timestamp() if contact.start else float("inf")
        taken = {scene for scene in queue if (scene.header.capture.time or 0) <= start}
        compared = {"cloudsieve": ours, **baselines}
        before = {name: strategy.clear for name, strategy in compared.items()}
        for baseline in baselines.values():
            baseline.fill(capacity, taken, link)
        ours.put_first([scene for scene in strange if scene in taken], link.anomalies_per_pass)
        sent = ours.fill(capacity, taken, link)
        spent = Counter(dict.fromkeys((tier.name for tier in ours.tiers), 0))
        for tier, job in sent:
            spent[tier] += link_bytes(link, job.stop - job.start)
        pieces = (
            piece
            for _, (scene, first, stop) in sent
            for piece in cut(scene.path, identity(scene.path), [(first, stop)], link)
        )
        stream = out / f"pass-{number:02}.bin"
        packets += write_packets(pieces, link, stream, packets)
        clear = {name: strategy.clear - before[name] for name, strategy in compared.items()}
        when = contact.start.isoformat() if contact.start else None
        passes.append(
            PassFigures(number, when, contact.seconds, stream.name, capacity, dict(spent), clear)
        )
        progress("Planning", number / len(mission.passes))
    totals = {
        name: sum(each.clear_pixels[name] for each in passes) for name in passes[0].clear_pixels
    }
    scenes = [_scene_figures(scene, ours) for scene in queue]
    figures = Plan(
        clear_pixels=totals,
        gain={
            name: totals["cloudsieve"] / totals[name] if totals[name] else None
            for name in baselines
        },
        labelled_scenes=sum(scene.ledger.labelled for scene in queue),
        health_warning=health_warning(scenes),
        passes=passes,
        scenes=scenes,
    )
    with replacing(out / "plan.json") as data, replacing(out / "report.html") as page:
        data.write_text(json.dumps(asdict(figures), indent=2) + "\n", encoding="utf-8")
        page.write_text(mission_report(figures, queue), encoding="utf-8")
    return figures


def _scene_figures(scene: Queued, ours: strategies.Strategy) -> SceneFigures:
    verdict = scene.header.verdict
    return SceneFigures(
        name=scene.name,
        decision="keep" if verdict.keep else "drop",
        cloud_fraction=verdict.cloud_fraction,
        rhb_bytes=scene.size,
        sent_bytes=sum(stop - start for start, stop in ours.held.get(scene, ())),
        clear_pixels=round(float(scene.ledger.clear.sum(dtype=float))),
        delivered_pixels=round(ours.delivered.get(scene, 0)),
        **finding_of(verdict),
    )
