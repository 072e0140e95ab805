"""`batch`: screen many scenes on Dask, so that neither a kill nor a bad scene loses the rest."""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cloudsieve.cluster import open_cluster
from cloudsieve.errors import BadInput, CloudsieveError
from cloudsieve.files import replacing
from cloudsieve.ground.findings import Finding, health_warning
from cloudsieve.ground.rhb import open_rhb
from cloudsieve.mission import Mission
from cloudsieve.models import models_digest
from cloudsieve.operations.ledger import LEDGER, Ledger, make_ledger
from cloudsieve.operations.queue import capture_order
from cloudsieve.pipeline.run import OUTPUTS, RHB, SUMMARY, Engine, run
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.calibration import find_sensor
from cloudsieve.scenes.datasets.catalogue import fingerprint
from cloudsieve.scenes.datasets.entries import Entry, Label, Reading
from cloudsieve.scenes.datasets.finding import RESULTS, find_scenes
from cloudsieve_golden.header import LONGEST_RUN


@dataclass(frozen=True)
class Outcome(Finding):
    """``name`` is the scene's folder. ``reused`` says that an earlier batch had finished it."""

    name: str
    decision: str | None = None
    cloud_fraction: float | None = None
    not_screened: str | None = None
    rhb_bytes: int | None = None
    anomaly_run_before: int = 0
    reused: bool = False
    error: str | None = None
    exit_status: int = 0


@dataclass(frozen=True, kw_only=True)
class Batch:
    version: int = 1
    kept: int
    dropped: int
    failed: int
    reused: int
    health_warning: str | None
    scenes: list[Outcome]


@dataclass(frozen=True)
class _Job:
    entry: Entry
    folder: Path
    reading: Reading
    engine: Engine
    model_digest: bytes
    anomaly_run: int = 0

    @property
    def fingerprint(self) -> str:
        """Changes with the scene's files, and with any setting that shapes its results."""
        reading, mission = self.reading, self.reading.mission
        options = reading.bands, reading.sensor, reading.sun_elevation, self.engine
        tables = (
            mission.camera,
            mission.coding,
            mission.screening,
            mission.exposure_of(self.entry.image),
        )
        settings = [table and table.model_dump_json() for table in tables]
        return fingerprint([self.entry], options, settings, self.model_digest)

    def outcome(self, *, reused: bool) -> Outcome:
        summary = json.loads((self.folder / SUMMARY).read_bytes())
        shared = {field.name for field in fields(Outcome)} & summary.keys()
        return Outcome(self.entry.name, reused=reused, **{key: summary[key] for key in shared})

    def finished(self) -> Outcome | None:
        """The ledger is removed first and written last, so it vouches for the other files."""
        with suppress(OSError, ValueError, KeyError, BadInput):
            sizes = {name: (self.folder / name).stat().st_size for name in OUTPUTS}
            outcome = self.outcome(reused=True)
            current = Ledger.load(self.folder / LEDGER).fingerprint == self.fingerprint
            return outcome if current and sizes[RHB] == outcome.rhb_bytes else None
        return None


def _screen(job: _Job) -> Outcome:
    try:
        (job.folder / LEDGER).unlink(missing_ok=True)
        for leftover in job.folder.glob(".partial-*"):
            shutil.rmtree(leftover)
        for path in (job.entry.image, job.entry.label):
            if path and not path.exists():
                raise BadInput(f"{path} does not exist")
        stamp, mission = job.fingerprint, job.reading.mission
        if job.entry.label:
            scene, labels = job.entry.read(job.reading)
        else:
            scene, labels = job.entry.read_scene(job.reading), None
        run(scene, job.folder, mission=mission, engine=job.engine, anomaly_run=job.anomaly_run)
        clear = None if labels is None else (labels == Label.CLEAR) | (labels == Label.SNOW)
        with open_rhb(job.folder / RHB) as file:
            make_ledger(scene, file, clear, stamp).save(job.folder / LEDGER)
    except (CloudsieveError, OSError) as error:
        status = getattr(error, "exit_status", BadInput.exit_status)
        return Outcome(job.entry.name, error=str(error), exit_status=status)
    return job.outcome(reused=False)


def _on_cluster(jobs: list[_Job], scheduler: str | None, workers: int | None) -> Iterator[Outcome]:
    with open_cluster(scheduler, workers) as client:
        from distributed import as_completed

        futures: dict[Any, _Job] = {client.submit(_screen, job, pure=False): job for job in jobs}
        for future in as_completed(futures):
            try:
                yield future.result()
            except Exception as error:  # Such as a worker that the scene killed.
                why = f"{type(error).__name__}: {error}"
                yield Outcome(futures[future].entry.name, error=why, exit_status=1)


def _miscounted(jobs: list[_Job], done: dict[str, Outcome]) -> Iterator[_Job]:
    """The scenes that would have fared otherwise, had they known of the run before them."""
    if not any(outcome.anomaly_run or outcome.anomaly_run_before for outcome in done.values()):
        return

    def order(job: _Job) -> tuple[float, str]:
        with open_rhb(job.folder / RHB) as file:
            return capture_order(file.header, job.entry.name)

    before = 0
    for job in sorted((job for job in jobs if done[job.entry.name].anomaly), key=order):
        outcome, limit = done[job.entry.name], job.reading.mission.screening.anomalies_in_a_row
        told = outcome.anomaly_run_before
        if told != before and (outcome.anomaly_run or max(told, before) >= limit):
            yield replace(job, anomaly_run=before)
        before = min(before + 1, LONGEST_RUN) if outcome.anomaly_run else 0


def batch(
    scenes: Path | str,
    out: Path | str,
    *,
    mission: Mission | None = None,
    engine: Engine = "golden",
    bands: str | None = None,
    sensor: str | None = None,
    sun_elevation: float | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Batch:
    """Run each scene of a folder or a manifest into ``out/NAME``, unless that is already done.

    A scene that fails is listed with its error. A cluster's workers must see the same paths.
    """
    out, mission = Path(out).absolute(), mission or Mission()
    entries = find_scenes(Path(scenes).absolute(), out)
    if sensor:
        find_sensor(sensor)  # A misspelt name should fail once, not for every scene.
    digest = models_digest(mission)
    mission = mission.with_models_from(Path.cwd())
    reading = Reading(mission, bands, sensor, sun_elevation)
    jobs = [_Job(entry, out / entry.name, reading, engine, digest) for entry in entries]
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise BadInput(f"another batch is writing to {out}") from None
    with lock:
        (out / RESULTS).unlink(missing_ok=True)
        done = {job.entry.name: outcome for job in jobs if (outcome := job.finished())}
        stage = f"Screening {len(jobs)} scenes"
        progress(stage, len(done) / len(jobs))
        if waiting := [job for job in jobs if job.entry.name not in done]:
            for outcome in _on_cluster(waiting, scheduler, workers):
                done[outcome.name] = outcome
                progress(stage, len(done) / len(jobs))
        # Each scene ran as if the one before it had been ordinary.
        if again := list(_miscounted(jobs, done)):
            for count, outcome in enumerate(_on_cluster(again, scheduler, workers), 1):
                done[outcome.name] = outcome
                progress("Counting runs of strange scenes", count / len(again))
        outcomes = [done[entry.name] for entry in entries]
        results = Batch(
            kept=sum(outcome.decision == "keep" for outcome in outcomes),
            dropped=sum(outcome.decision == "drop" for outcome in outcomes),
            failed=sum(outcome.error is not None for outcome in outcomes),
            reused=sum(outcome.reused for outcome in outcomes),
            health_warning=health_warning(outcomes),
            scenes=outcomes,
        )
        with replacing(out / RESULTS) as draft:
            draft.write_text(json.dumps(asdict(results), indent=2) + "\n", encoding="utf-8")
    return results
