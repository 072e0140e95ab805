"""The runner that studies share: independent jobs on Dask, with finished ones kept on disk."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from cloudsieve.cluster import open_cluster
from cloudsieve.errors import BadInput
from cloudsieve.files import cache_dir, replacing
from cloudsieve.progress import Progress, silent

Result = dict[str, Any]  # Anything that JSON holds.
_TOPIC, _PROGRESS_STEP = "cloudsieve-progress", 0.02


@dataclass(frozen=True)
class Job:
    """``key`` names the result, and must change when that would. ``work`` must pickle."""

    key: str
    work: Callable[[], Result]

    @classmethod
    def resumable(cls, key: str, work: Callable[..., Result], *arguments: object) -> "Job":
        """``work`` gets a `Workplace` after its own arguments."""
        return cls(key, partial(_in_workplace, key, partial(work, *arguments)))


@dataclass
class Workplace:
    """What a running job may use. Its checkpoint lies in the worker's cache until it is done."""

    key: str
    _told: float = 0.0

    @property
    def checkpoint(self) -> Path:
        return cache_dir() / "training" / f"{self.key}.pt"

    def progress(self, done: float) -> None:
        from distributed import get_worker

        if done >= self._told + _PROGRESS_STEP:
            self._told = done
            get_worker().log_event(_TOPIC, (self.key, done))


def _in_workplace(key: str, work: Callable[[Workplace], Result]) -> Result:
    workplace = Workplace(key)
    workplace.checkpoint.parent.mkdir(exist_ok=True)
    with FileLock(workplace.checkpoint.with_suffix(".lock")):
        result = work(workplace)
        workplace.checkpoint.unlink(missing_ok=True)
    return result


def run_jobs(
    jobs: Sequence[Job],
    out: Path,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> list[Result]:
    """Each job's result. Jobs start in order; those found in ``out/jobs`` are not run again.

    Results travel back over the network, so workers need to see the data but not ``out``. If a
    job fails, the others still finish and are kept before its error is raised.
    """
    paths = {job.key: out / "jobs" / f"{job.key}.json" for job in jobs}
    waiting = [job for job in jobs if not paths[job.key].exists()]
    if waiting:
        from distributed import as_completed

        (out / "jobs").mkdir(parents=True, exist_ok=True)
        failure, done = None, {job.key: float(job not in waiting) for job in jobs}

        def advance(key: str, share: float) -> None:
            if key in done:  # A cluster may be running someone else's study too.
                done[key] = max(done[key], share)
                progress("Running the jobs", sum(done.values()) / len(jobs))

        advance(waiting[0].key, 0)
        with open_cluster(scheduler, workers) as client:
            # A job has its scoring still to do when its training ends.
            client.subscribe_topic(_TOPIC, lambda event: advance(event[1][0], 0.9 * event[1][1]))
            futures = {
                client.submit(job.work, pure=False, priority=-order): job
                for order, job in enumerate(waiting)
            }
            for future in as_completed(futures):
                if error := future.exception():
                    failure = failure or error
                else:
                    write(paths[futures[future].key], json.dumps(future.result()))
                advance(futures[future].key, 1)
        if failure:
            raise failure
    return [_read(paths[job.key]) for job in jobs]


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def _read(path: Path) -> Result:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise BadInput(f"{path} is damaged; delete it to run that job again") from None
