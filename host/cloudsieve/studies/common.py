"""What the studies have in common: their options, their scenes and their outputs."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict

from cloudsieve.errors import BadInput
from cloudsieve.extras import require
from cloudsieve.files import check_outputs, json_with, marked, writing
from cloudsieve.jobs import Job, Result, run_jobs
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.datasets.catalogue import fingerprint, open_dataset
from cloudsieve.scenes.datasets.entries import Entry, Reading, scene_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

QUICK_STEPS, QUICK_IMAGES = 2, 2
_TEXTS = {"tables.md": marked(b"| ---"), "results.json": json_with("train_scenes")}
_FILES = {".png": marked(start=b"\x89PNG"), ".onnx": marked(b"pytorch")}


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
        return scene_count(self.train), scene_count(self.test)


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
    force: bool = False
    progress: Progress = silent

    def check(self, module: str, extra: str, *, full: bool = False) -> Self:
        if self.quick and full:
            raise BadInput("choose --quick or --full, not both")
        for option, value, minimum in (("steps", self.steps, 1), ("seed", self.seed, 0)):
            if value is not None and value < minimum:
                raise BadInput(f"--{option} must be at least {minimum}, not {value}")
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
        check_outputs(Path(out), _TEXTS, force=self.force)
        return run_jobs(
            jobs, Path(out), scheduler=self.scheduler, workers=self.workers, progress=self.progress
        )

    def publish(self, out: Path | str, study: Any, tables: str, files: Mapping[str, bytes]) -> None:
        members = {name: _FILES[Path(name).suffix] for name in files} | _TEXTS
        with writing(Path(out), members, force=self.force) as drafts:
            (drafts / "tables.md").write_text(tables, encoding="utf-8")
            (drafts / "results.json").write_text(json.dumps(asdict(study), indent=1))
            for name, content in files.items():
                (drafts / name).write_bytes(content)


class Keywords(TypedDict, total=False):
    """`Options`, as each study's function takes them."""

    reading: Reading
    groups: Collection[str]
    quick: bool
    steps: int | None
    seed: int
    scheduler: str | None
    workers: int | None
    force: bool
    progress: Progress


def png(figure: "Figure") -> bytes:
    file = BytesIO()
    figure.savefig(file, format="png", dpi=90)
    return file.getvalue()
