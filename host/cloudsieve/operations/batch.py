"""`batch`: screen many scenes on Dask, so that neither a kill nor a bad scene loses the rest."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from cloudsieve.errors import BadInput, CloudsieveError
from cloudsieve.files import BATCH_RESULTS, RHB, check_outputs, json_with, sweep_drafts, writing
from cloudsieve.ground.findings import Finding, health_warning
from cloudsieve.ground.rhb import open_rhb
from cloudsieve.jobs import resume
from cloudsieve.mission import Mission
from cloudsieve.models import models_digest
from cloudsieve.operations.ledger import LEDGER, Ledger, make_ledger
from cloudsieve.operations.queue import capture_order
from cloudsieve.pipeline.run import OUTPUTS, SUMMARY, Engine, run
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.datasets.catalogue import fingerprint
from cloudsieve.scenes.datasets.entries import Entry, Label, Reading
from cloudsieve.scenes.datasets.finding import find_scenes
from cloudsieve.scenes.sensor.calibration import find_sensor
from cloudsieve_golden.formats.header import LONGEST_RUN

_RESULTS = {BATCH_RESULTS: json_with("kept", "scenes")}


@dataclass(frozen=True)
class SceneStatus(Finding):
    """``name`` is the scene's folder. ``reused`` says that an earlier batch had finished it.

    ``left_out`` names the input's bands that are not in the file. ``guess`` says why the bands'
    roles are only a guess, so that nothing was dropped or blanked.
    """

    name: str
    decision: str | None = None
    cloud_fraction: float | None = None
    not_screened: str | None = None
    kept_for_doubt: bool = False
    guess: str | None = None
    left_out: list[str] = field(default_factory=list)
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
    scenes: list[SceneStatus]


@dataclass(frozen=True)
class _Job:
    entry: Entry
    folder: Path
    reading: Reading
    engine: Engine
    model_digest: bytes
    force: bool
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
            *(region for region in mission.regions if region.applies_to(self.entry.image)),
        )
        settings = [table and table.model_dump_json() for table in tables]
        return fingerprint([self.entry], options, settings, self.model_digest, mission=mission)

    def outcome(self, *, reused: bool) -> SceneStatus:
        summary = json.loads((self.folder / SUMMARY).read_bytes())
        shared = {each.name for each in fields(SceneStatus)} & summary.keys()
        return SceneStatus(self.entry.name, reused=reused, **{key: summary[key] for key in shared})

    def finished(self) -> SceneStatus | None:
        """The ledger is removed first and written last, so it vouches for the other files."""
        with suppress(OSError, ValueError, KeyError, BadInput):
            sizes = {name: (self.folder / name).stat().st_size for name in OUTPUTS}
            sweep_drafts(self.folder)  # A kill may come just after the ledger has appeared.
            outcome = self.outcome(reused=True)
            current = Ledger.load(self.folder / LEDGER).fingerprint == self.fingerprint
            return outcome if current and sizes[RHB] == outcome.rhb_bytes else None
        return None


def _screen(job: _Job) -> SceneStatus:
    try:
        (job.folder / LEDGER).unlink(missing_ok=True)
        for path in (job.entry.image, job.entry.label):
            if path and not path.exists():
                raise BadInput(f"{path} does not exist")
        stamp, mission = job.fingerprint, job.reading.mission
        if job.entry.label:
            scene, labels = job.entry.read(job.reading)
        else:
            scene, labels = job.entry.read_scene(job.reading), None
        run(
            scene,
            job.folder,
            mission=mission,
            engine=job.engine,
            anomaly_run=job.anomaly_run,
            force=job.force,
        )
        clear = None if labels is None else (labels == Label.CLEAR) | (labels == Label.SNOW)
        with open_rhb(job.folder / RHB) as file:
            make_ledger(scene, file, clear, stamp).save(job.folder / LEDGER)
    except (CloudsieveError, OSError) as error:
        status = getattr(error, "exit_status", BadInput.exit_status)
        return SceneStatus(job.entry.name, error=str(error), exit_status=status)
    return job.outcome(reused=False)


def _outcome(name: str, result: SceneStatus | Exception) -> SceneStatus:
    if isinstance(result, SceneStatus):
        return result
    # Such as a worker that the scene killed.
    return SceneStatus(name, error=f"{type(result).__name__}: {result}", exit_status=1)


def _miscounted(jobs: list[_Job], done: dict[str, SceneStatus]) -> Iterator[_Job]:
    """The scenes that would have fared otherwise, had they known of the run before them."""
    if not any(outcome.anomaly_run or outcome.anomaly_run_before for outcome in done.values()):
        return

    def order(job: _Job) -> tuple[float, str]:
        with open_rhb(job.folder / RHB) as file:
            return capture_order(file.capture, job.entry.name)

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
    force: bool = False,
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
    mission = mission.with_files_from(Path.cwd())
    reading = Reading(mission, bands, sensor, sun_elevation)
    jobs = [_Job(entry, out / entry.name, reading, engine, digest, force) for entry in entries]

    def screen_all(jobs: Iterable[_Job], stage: str, *, reuse: bool) -> dict[str, SceneStatus]:
        by_name = {job.entry.name: job for job in jobs}
        results = resume(
            {name: partial(_screen, job) for name, job in by_name.items()},
            lambda name: by_name[name].finished() if reuse else None,
            stage,
            scheduler=scheduler,
            workers=workers,
            progress=progress,
        )
        return {name: _outcome(name, result) for name, result in results}

    check_outputs(out, _RESULTS, force=force)
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise BadInput(f"another batch is writing to {out}") from None
    with lock:
        (out / BATCH_RESULTS).unlink(missing_ok=True)  # So that `plan` never reads half a batch.
        done = screen_all(jobs, f"Screening {len(jobs)} scenes", reuse=True)
        # Each scene ran as if the one before it had been ordinary.
        if again := list(_miscounted(jobs, done)):
            done |= screen_all(again, "Counting runs of strange scenes", reuse=False)
        outcomes = [done[entry.name] for entry in entries]
        results = Batch(
            kept=sum(outcome.decision == "keep" for outcome in outcomes),
            dropped=sum(outcome.decision == "drop" for outcome in outcomes),
            failed=sum(outcome.error is not None for outcome in outcomes),
            reused=sum(outcome.reused for outcome in outcomes),
            health_warning=health_warning(outcomes),
            scenes=outcomes,
        )
        with writing(out, _RESULTS, force=force) as drafts:
            listing = json.dumps(asdict(results), indent=2) + "\n"
            (drafts / BATCH_RESULTS).write_text(listing, encoding="utf-8")
    return results
