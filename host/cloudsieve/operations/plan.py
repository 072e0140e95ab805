"""`plan`: fly a mission's passes, and compare the clear ground delivered with four baselines."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Literal, get_args

from cloudsieve.errors import BadInput
from cloudsieve.files import check_outputs, draft_folder, json_with, writing
from cloudsieve.ground.downlink import is_packets
from cloudsieve.ground.findings import health_warning
from cloudsieve.ground.requests import Range, gaps, merged, read_holdings, total_bytes
from cloudsieve.mission import Link, Mission
from cloudsieve.mission.tables import Pass
from cloudsieve.operations.baselines import BASELINES, Baseline, payload_bytes
from cloudsieve.operations.contacts import Contact, Operations, pass_name
from cloudsieve.operations.figures import OURS, PassFigures, Plan, SceneFigures
from cloudsieve.operations.report import mission_report
from cloudsieve.operations.screened import Screened, load_batches, unlisted
from cloudsieve.operations.state import STATE, State, read_state, state_path
from cloudsieve.operations.uplink import read_commands
from cloudsieve.operations.worth import Delivery, Ground, total
from cloudsieve.progress import Progress, silent
from cloudsieve.reports.page import is_page

QueueEngine = Literal["golden", "hardware"]
Held = Mapping[bytes, list[Range]]
_OUTPUTS = {
    "report.html": is_page,
    STATE: json_with("last_start"),
    "plan.json": json_with("clear_pixels", "passes"),
}
_PASSES = dict.fromkeys(("pass-[0-9][0-9]*.bin", "heard-[0-9][0-9]*.bin"), is_packets)


def plan(
    screened: Path | str | Sequence[Path | str],
    out: Path | str,
    *,
    mission: Mission | None = None,
    engine: QueueEngine = "golden",
    after: Path | str | None = None,
    requests: Path | str | None = None,
    commands: Sequence[Path | str] = (),
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> Plan:
    """Fly the scenes that `batch` left in ``screened``, which is one folder or several.

    ``out`` gets `plan.json`, `report.html`, `state.json`, and each pass's space packets as
    `pass-01.bin` on. The link's options are the mission's: ``Mission().override(loss=0.1)``.
    ``after`` is the folder of a plan to go on from. ``requests`` is a ground station's
    `missing.json`, and ``commands`` are files from `request` and `command`.
    """
    mission, out = mission or Mission(), Path(out)
    batches = list(map(Path, [screened] if isinstance(screened, Path | str) else screened))
    if engine not in get_args(QueueEngine):
        raise BadInput(f"--engine is one of {', '.join(get_args(QueueEngine))}, not {engine}")
    if seed < 0:
        raise BadInput(f"--seed cannot be negative, as {seed} is")
    saved = state_path(Path(after)) if after else None
    link, inputs = mission.link, [path for path in (*commands, requests, saved) if path]
    check_outputs(out, _OUTPUTS, inputs=inputs, force=force)
    past = read_state(saved) if saved else State()
    holdings = read_holdings(Path(requests)) if requests else None
    to_fly = _passes_after(mission, past)
    scenes = load_batches(batches, link.water_weight, progress)
    known = {scene.file_id for scene in scenes} | set(map(bytes.fromhex, past.scenes))
    orders = read_commands(map(Path, commands), link.apid, known)

    def fly(stage: str, over: Mission, folder: Path, emulated: bool) -> tuple[list[Contact], State]:
        progress(stage, 0)
        with Operations(scenes, over, past, orders, emulated=emulated, seed=seed) as operations:
            if holdings is not None:
                operations.correct_ground(holdings)
            contacts = []
            for planned in to_fly:
                contacts.append(operations.fly(planned, folder))
                progress(stage, len(contacts) / len(to_fly))
            return contacts, operations.state()

    before = {
        bytes.fromhex(key): gaps(each.missing, each.size)
        for key, each in (past.ground if holdings is None else holdings).items()
    }
    with writing(out, _OUTPUTS, patterns=_PASSES, inputs=inputs, force=force) as drafts:
        contacts, state = fly("Flying the passes", mission, drafts, engine == "hardware")
        deliveries = _deliveries(scenes, contacts, before, progress)
        ground = {OURS: _by_pass(deliveries, contacts)}
        ground |= _baselines(scenes, contacts, link, past, before)
        loss_free = total(ground[OURS])
        if link.loss:
            perfect = mission.override(loss=0, parity=0)
            with draft_folder(out) as scratch:
                flown, _ = fly("Flying them with no loss", perfect, scratch, False)
            loss_free = total(_by_pass(_deliveries(scenes, flown, before, silent), flown))
        totals = {name: total(each) for name, each in ground.items()}
        listed = _scene_figures(scenes, contacts, deliveries, state)
        figures = Plan(
            engine=engine,
            loss=link.loss,
            **_shares(totals, sum(contact.capacity for contact in contacts)),
            loss_free_pixels=round(loss_free.pixels),
            gain={
                name: totals[OURS].bytes / totals[name].bytes if totals[name].bytes else None
                for name in BASELINES
            },
            labelled_scenes=sum(scene.labelled for scene in scenes),
            health_warning=health_warning(listed),
            unlisted=[name for batch in batches for name in unlisted(batch)],
            unconfirmed_commands=len(state.unconfirmed),
            passes=[
                _pass_figures(mission, contact, {name: each[at] for name, each in ground.items()})
                for at, contact in enumerate(contacts)
            ],
            scenes=listed,
        )
        page = mission_report(figures, scenes, deliveries)
        (drafts / "report.html").write_text(page, encoding="utf-8")
        (drafts / STATE).write_text(json.dumps(state.model_dump(mode="json")), encoding="utf-8")
        listing = json.dumps(asdict(figures), indent=2) + "\n"
        (drafts / "plan.json").write_text(listing, encoding="utf-8")
    return figures


def _passes_after(mission: Mission, past: State) -> list[Pass]:
    """A mission file may still list the passes that an earlier plan flew."""
    last = past.last_start
    passes = [each for each in mission.passes if not (last and each.start and each.start <= last)]
    if not passes:
        raise BadInput(f"the earlier plan flew every pass up to {last}; add later [[passes]]")
    return passes


def _deliveries(
    scenes: Sequence[Screened], contacts: Sequence[Contact], before: Held, progress: Progress
) -> list[Delivery]:
    """What the ground held before these passes counts as pass 0."""
    growth = defaultdict[bytes, dict[int, list[Range]]](dict)
    for number, held in ((0, before), *((each.number, each.held) for each in contacts)):
        for file_id, ranges in held.items():
            growth[file_id][number] = ranges
    deliveries = []
    for scene in scenes:
        deliveries.append(scene.delivered(growth[scene.file_id]))
        progress("Counting what arrived", len(deliveries) / len(scenes))
    return deliveries


def _by_pass(deliveries: Sequence[Delivery], contacts: Sequence[Contact]) -> list[Ground]:
    return [
        total(each.ground[contact.number] for each in deliveries if contact.number in each.ground)
        for contact in contacts
    ]


def _baselines(
    scenes: Sequence[Screened], contacts: Sequence[Contact], link: Link, past: State, before: Held
) -> dict[str, list[Ground]]:
    """Each pass's ground. A baseline starts with as many bytes as the ground already holds."""
    head_start = sum(total_bytes(before.get(scene.file_id, ())) for scene in scenes)
    earlier = [at for at, scene in enumerate(scenes, 1) if scene.file_id.hex() in past.scenes]
    taken, ground = min([contacts[0].taken, *earlier[-1:]]), {}
    for name in BASELINES:
        baseline = Baseline(name, [scene.parcels[name] for scene in scenes])
        baseline.fill(taken, head_start)
        ground[name] = [
            baseline.fill(contact.taken, payload_bytes(contact.capacity, link.packet_bytes))
            for contact in contacts
        ]
    return ground


def _shares(ground: Mapping[str, Ground], capacity: int) -> dict[str, Any]:
    """The fields of `Shares`."""
    return {
        "useful_share": {name: each.bytes / max(capacity, 1) for name, each in ground.items()},
        "land_share": {name: each.land_bytes / max(capacity, 1) for name, each in ground.items()},
        "clear_pixels": {name: round(each.pixels) for name, each in ground.items()},
    }


def _pass_figures(mission: Mission, contact: Contact, ground: Mapping[str, Ground]) -> PassFigures:
    planned, cycles = contact.planned, contact.arm_cycles
    return PassFigures(
        **_shares(ground, contact.capacity),
        number=contact.number,
        start=planned.start.isoformat() if planned.start else None,
        seconds=planned.seconds,
        packets=pass_name("pass", contact.number),
        heard=pass_name("heard" if mission.link.loss else "pass", contact.number),
        capacity_bytes=contact.capacity,
        spent_bytes=contact.spent,
        lost_packets=contact.lost_packets,
        recovered_packets=contact.recovered_packets,
        report_bytes=contact.report_bytes,
        sent_commands=contact.sent_commands,
        lost_commands=contact.lost_commands,
        housekeeping=contact.housekeeping,
        arm_seconds=None if cycles is None else cycles / mission.payload.arm_mhz / 1e6,
    )


def _scene_figures(
    scenes: Sequence[Screened],
    contacts: Sequence[Contact],
    deliveries: Sequence[Delivery],
    state: State,
) -> list[SceneFigures]:
    sent = defaultdict[bytes, list[Range]](list)
    for contact in contacts:
        for file_id, ranges in contact.sent.items():
            sent[file_id] += ranges
    keys = {field.name for field in fields(SceneFigures)}
    return [
        SceneFigures(
            name=scene.name,
            rhb_bytes=scene.size,
            sent_bytes=total_bytes(merged(sent[scene.file_id])),
            held_bytes=scene.size - total_bytes(holding.missing) if holding else 0,
            given_up=bool(taken and taken.given_up),
            given_up_bytes=taken.given_up_bytes if taken else 0,
            clear_pixels=scene.clear_pixels,
            destroyed_pixels=scene.destroyed_pixels,
            delivered_pixels=round(total(delivery.ground.values()).pixels),
            **{key: value for key, value in scene.verdict.items() if key in keys},
        )
        for scene, delivery in zip(scenes, deliveries, strict=True)
        for taken in [state.scenes.get(scene.file_id.hex())]
        for holding in [state.ground.get(scene.file_id.hex())]
    ]
