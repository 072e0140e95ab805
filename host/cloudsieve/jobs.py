"""The resumable runner of `batch` and the studies: independent jobs on Dask."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from cloudsieve.cluster import as_they_end, open_cluster
from cloudsieve.errors import BadInput
from cloudsieve.files import cache_dir, replacing
from cloudsieve.progress import Progress, silent

T = TypeVar("T")
Result = dict[str, Any]  # Anything that JSON holds.
_TOPIC, _PROGRESS_STEP = "cloudsieve-progress", 0.02


def resume(
    work: Mapping[str, Callable[[], T]],
    finished: Callable[[str], T | None],
    stage: str,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Iterator[tuple[str, T | Exception]]:
    """Each key with its result or its error: first those already ``finished``, then as they end.

    Work must pickle, and starts in order. No cluster is opened if nothing is left to do.
    """
    done = dict.fromkeys(work, 0.0)
    total = 0.0

    def advance(key: str, share: float) -> None:
        nonlocal total
        if share > done.get(key, 1):  # A cluster may be running someone else's jobs too.
            total, done[key] = total + share - done[key], share
            progress(stage, min(total / len(done), 0.999))

    progress(stage, 0)
    for key in work:
        if (result := finished(key)) is not None:
            advance(key, 1)
            yield key, result
    if waiting := {key: call for key, call in work.items() if not done[key]}:
        with open_cluster(scheduler, workers) as client:
            # A job has its scoring still to do when its training ends.
            client.subscribe_topic(_TOPIC, lambda event: advance(event[1][0], 0.9 * event[1][1]))
            for key, ending in as_they_end(client, waiting):
                advance(key, 1)
                yield key, ending
    progress(stage, 1)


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
    _reported: float = 0.0

    @property
    def checkpoint(self) -> Path:
        return cache_dir() / "training" / f"{self.key}.pt"

    def progress(self, done: float) -> None:
        from distributed import get_worker

        if done >= self._reported + _PROGRESS_STEP:
            self._reported = done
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
    """Each job's result, which is kept in ``out/jobs`` so that the job is not run again.

    Results travel back over the network, so workers need to see the data but not ``out``. If a
    job fails, the others still finish and are kept before its error is raised.
    """
    paths = {job.key: out / "jobs" / f"{job.key}.json" for job in jobs}
    (out / "jobs").mkdir(parents=True, exist_ok=True)
    failures = []
    for key, result in resume(
        {job.key: job.work for job in jobs},
        lambda key: _read(paths[key]) if paths[key].exists() else None,
        "Running the jobs",
        scheduler=scheduler,
        workers=workers,
        progress=progress,
    ):
        if isinstance(result, Exception):
            failures.append(result)
        elif not paths[key].exists():
            write(paths[key], json.dumps(result))
    if failures:
        raise failures[0]
    return [_read(paths[job.key]) for job in jobs]


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def _read(path: Path) -> Result:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise BadInput(f"{path} is damaged; delete it to run that job again") from None
