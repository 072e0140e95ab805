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
from cloudsieve.operations.screened import capture_order
from cloudsieve.pipeline.run import OUTPUTS, SUMMARY, Engine, run
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.datasets.catalogue import fingerprint
from cloudsieve.scenes.datasets.entries import Entry, Label, Reading
from cloudsieve.scenes.datasets.finding import find_scenes
from cloudsieve.scenes.sensor.calibration import find_sensor
from cloudsieve_golden.formats.header import LONGEST_RUN

_RESULTS = {BATCH_RESULTS: json_with("kept", "scenes")}
_SET_ASIDE = ".earlier-batch.json"  # The last listing, until the next one is whole.


@dataclass(frozen=True)
class SceneStatus(Finding):
    """``name`` is the scene's folder. ``reused`` says that an earlier batch had finished it.

    ``left_out`` names the input's bands that are not in the file. ``guess`` says why the bands'
    roles are only a guess, so that nothing was dropped or blanked. ``source`` is the folder or the
    manifest that named its ``image``.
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
    source: str | None = None
    image: str | None = None


@dataclass(frozen=True, kw_only=True)
class Batch:
    """``scenes`` begins with the ``earlier`` ones, which other sources left in the same folder.

    The other counts leave those out. ``unlisted`` names the scenes that this source no longer has.
    ``unmatched`` names the mission's frames and regions that are for none of its scenes.
    """

    version: int = 2
    kept: int
    dropped: int
    failed: int
    reused: int
    earlier: int
    unlisted: list[str]
    unmatched: list[str]
    health_warning: str | None
    scenes: list[SceneStatus]


@dataclass(frozen=True)
class _Task:
    """One scene's screening. Its mission has only this scene's frame and regions."""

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
        tables = mission.camera, mission.coding, mission.screening, *mission.frames
        settings = [table.model_dump_json() for table in (*tables, *mission.regions)]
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


def _screen(task: _Task) -> SceneStatus:
    try:
        (task.folder / LEDGER).unlink(missing_ok=True)
        for path in (task.entry.image, task.entry.label):
            if path and not path.exists():
                raise BadInput(f"{path} does not exist")
        stamp, mission = task.fingerprint, task.reading.mission
        if task.entry.label:
            scene, labels = task.entry.read(task.reading)
        else:
            scene, labels = task.entry.read_scene(task.reading), None
        run(
            scene,
            task.folder,
            mission=mission,
            engine=task.engine,
            anomaly_run=task.anomaly_run,
            force=task.force,
        )
        clear = None if labels is None else (labels == Label.CLEAR) | (labels == Label.SNOW)
        with open_rhb(task.folder / RHB) as file:
            make_ledger(scene, file, clear, stamp).save(task.folder / LEDGER)
    except (CloudsieveError, OSError) as error:
        status = getattr(error, "exit_status", BadInput.exit_status)
        return SceneStatus(task.entry.name, error=str(error), exit_status=status)
    return task.outcome(reused=False)


def _outcome(name: str, result: SceneStatus | Exception) -> SceneStatus:
    if isinstance(result, SceneStatus):
        return result
    # Such as a worker that the scene killed.
    return SceneStatus(name, error=f"{type(result).__name__}: {result}", exit_status=1)


def _miscounted(tasks: list[_Task], done: dict[str, SceneStatus]) -> Iterator[_Task]:
    """The scenes that would have fared otherwise, had they known of the run before them."""
    if not any(outcome.anomaly_run or outcome.anomaly_run_before for outcome in done.values()):
        return

    def order(task: _Task) -> tuple[float, str]:
        with open_rhb(task.folder / RHB) as file:
            return capture_order(file.capture, task.entry.name)

    before = 0
    for task in sorted((task for task in tasks if done[task.entry.name].anomaly), key=order):
        outcome, limit = done[task.entry.name], task.reading.mission.screening.anomalies_in_a_row
        told = outcome.anomaly_run_before
        if told != before and (outcome.anomaly_run or max(told, before) >= limit):
            yield replace(task, anomaly_run=before)
        before = min(before + 1, LONGEST_RUN) if outcome.anomaly_run else 0


def _last_listing(out: Path) -> list[SceneStatus]:
    """The scenes that the last finished batch left in a folder."""
    for path in (out / BATCH_RESULTS, out / _SET_ASIDE):
        with suppress(OSError, ValueError, LookupError, TypeError):
            listed = [SceneStatus(**each) for each in json.loads(path.read_bytes())["scenes"]]
            return [each for each in listed if (out / each.name / LEDGER).exists()]
    return []


def _refuse_namesakes(others: list[SceneStatus], entries: list[Entry], out: Path) -> None:
    """Two cameras often number their frames alike."""
    images = {entry.name.casefold(): entry.image.resolve() for entry in entries}
    for other in others:
        image = images.get(other.name.casefold())
        if image and other.image and image != Path(other.image).resolve():
            raise BadInput(
                f"{out / other.name} holds {other.image}, which {image} would replace; choose "
                "another --out and give both folders to `plan`, or give --force to replace it"
            )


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

    A scene that fails is listed with its error. Scenes that came to ``out`` from elsewhere stay
    listed. A cluster's workers must see the same paths.
    """
    out, mission = Path(out).absolute(), mission or Mission()
    entries, source = find_scenes(Path(scenes).absolute(), out), str(Path(scenes).resolve())
    if sensor:
        find_sensor(sensor)  # A misspelt name should fail once, not for every scene.
    digest = models_digest(mission)
    mission, images = mission.with_files_from(Path.cwd()), [entry.image for entry in entries]
    readings = (Reading(own, bands, sensor, sun_elevation) for own in mission.for_scenes(images))
    tasks = [
        _Task(entry, out / entry.name, reading, engine, digest, force)
        for entry, reading in zip(entries, readings, strict=True)
    ]

    def screen_all(tasks: Iterable[_Task], stage: str, *, reuse: bool) -> dict[str, SceneStatus]:
        by_name = {task.entry.name: task for task in tasks}
        results = resume(
            {name: partial(_screen, task) for name, task in by_name.items()},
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
        listed = _last_listing(out)
        if not force:
            _refuse_namesakes([each for each in listed if each.source != source], entries, out)
        with suppress(FileNotFoundError):  # `plan` must never read half a batch.
            (out / BATCH_RESULTS).replace(out / _SET_ASIDE)
        done = screen_all(tasks, f"Screening {len(tasks)} scenes", reuse=True)
        # Each scene ran as if the one before it had been ordinary.
        if again := list(_miscounted(tasks, done)):
            done |= screen_all(again, "Counting runs of strange scenes", reuse=False)
        outcomes = [replace(done[e.name], source=source, image=str(e.image)) for e in entries]
        rest = [each for each in listed if each.name not in done]
        earlier = [each for each in rest if each.source != source]
        results = Batch(
            kept=sum(outcome.decision == "keep" for outcome in outcomes),
            dropped=sum(outcome.decision == "drop" for outcome in outcomes),
            failed=sum(outcome.error is not None for outcome in outcomes),
            reused=sum(outcome.reused for outcome in outcomes),
            earlier=len(earlier),
            unlisted=[each.name for each in rest if each.source == source],
            unmatched=mission.unmatched(images),
            health_warning=health_warning(outcomes),
            scenes=earlier + outcomes,
        )
        with writing(out, _RESULTS, force=force) as drafts:
            listing = json.dumps(asdict(results), indent=2) + "\n"
            (drafts / BATCH_RESULTS).write_text(listing, encoding="utf-8")
        (out / _SET_ASIDE).unlink(missing_ok=True)
    return results
