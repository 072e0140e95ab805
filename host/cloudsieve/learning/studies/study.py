"""What the studies have in common: their scenes, their sizes and their pictures."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Self

from cloudsieve.errors import BadInput
from cloudsieve.learning.datasets import fingerprint, open_dataset
from cloudsieve.learning.entries import Entry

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

    @classmethod
    def open(
        cls, path: Path | str, groups: Collection[str], *, quick: bool, labelled: bool = True
    ) -> Self:
        train, test = (
            open_dataset(path, split, groups, labelled=labelled) for split in ("train", "test")
        )
        if train == test:
            raise BadInput(f"{path} needs a split column, to keep the test scenes out of training")
        kept = slice(QUICK_IMAGES if quick else None)
        return cls.of(train[kept], test[kept])

    @property
    def counts(self) -> tuple[int, int]:
        """Training scenes and test scenes."""
        train, test = ({each.scene_id for each in split} for split in (self.train, self.test))
        return len(train), len(test)


def check_size(*, quick: bool, full: bool, steps: int | None, seed: int) -> None:
    if quick and full:
        raise BadInput("choose --quick or --full, not both")
    for option, value, least in (("steps", steps, 1), ("seed", seed, 0)):
        if value is not None and value < least:
            raise BadInput(f"--{option} must be at least {least}, not {value}")


def png(figure: "Figure") -> bytes:
    file = BytesIO()
    figure.savefig(file, format="png", dpi=90)
    return file.getvalue()
