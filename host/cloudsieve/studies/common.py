"""What the studies have in common: their options, their scenes and their outputs."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict

from cloudsieve.errors import BadInput
from cloudsieve.extras import require
from cloudsieve.jobs import Job, Result, run_jobs, write
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.datasets.catalogue import fingerprint, open_dataset
from cloudsieve.scenes.datasets.entries import Entry, Reading

if TYPE_CHECKING:
    from matplotlib.figure import Figure

QUICK_STEPS, QUICK_IMAGES = 2, 2
ARM_HERTZ = 400e6


@dataclass(frozen=True)
class Data:
    """``stamp`` changes with the files, so that no job or worker reuses stale work."""

    train: tuple[Entry, ...]
    test: tuple[Entry, ...]
    stamp: str

    @classmethod
    def of(cls, train: Iterable[Entry], test: Iterable[Entry]) -> Self:
        train, test = tuple(train), tuple(test)
        return cls(train, test, fingerprint(train + test))

    @property
    def counts(self) -> tuple[int, int]:
        """Training scenes and test scenes."""
        train, test = ({each.scene_id for each in split} for split in (self.train, self.test))
        return len(train), len(test)


@dataclass(frozen=True, kw_only=True)
class Options:
    """``steps`` replaces each network's own number. With no ``scheduler``, the cluster is local."""

    reading: Reading = field(default_factory=Reading)
    groups: Collection[str] = ()
    quick: bool = False
    steps: int | None = None
    seed: int = 0
    scheduler: str | None = None
    workers: int | None = None
    progress: Progress = silent

    def check(self, module: str, extra: str, *, full: bool = False) -> Self:
        if self.quick and full:
            raise BadInput("choose --quick or --full, not both")
        for option, value, least in (("steps", self.steps, 1), ("seed", self.seed, 0)):
            if value is not None and value < least:
                raise BadInput(f"--{option} must be at least {least}, not {value}")
        if not self.scheduler:
            require(module, extra=extra)
        return self

    def scenes(self, path: Path | str, *, labelled: bool = True) -> Data:
        train, test = (
            open_dataset(path, split, self.groups, labelled=labelled) for split in ("train", "test")
        )
        if train == test:
            raise BadInput(f"{path} needs a split column, to keep the test scenes out of training")
        kept = slice(QUICK_IMAGES if self.quick else None)
        return Data.of(train[kept], test[kept])

    def run(self, jobs: Sequence[Job], out: Path | str) -> list[Result]:
        return run_jobs(
            jobs, Path(out), scheduler=self.scheduler, workers=self.workers, progress=self.progress
        )


class Keywords(TypedDict, total=False):
    """`Options`, as each study's function takes them."""

    reading: Reading
    groups: Collection[str]
    quick: bool
    steps: int | None
    seed: int
    scheduler: str | None
    workers: int | None
    progress: Progress


def publish(out: Path | str, study: Any, tables: str, files: Mapping[str, bytes]) -> None:
    texts: dict[str, str | bytes] = {
        "tables.md": tables,
        "results.json": json.dumps(asdict(study), indent=1),
    }
    for name, content in {**texts, **files}.items():
        write(Path(out) / name, content)


def png(figure: "Figure") -> bytes:
    file = BytesIO()
    figure.savefig(file, format="png", dpi=90)
    return file.getvalue()
