"""Outputs that appear whole or not at all, and the user's cache."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock

from cloudsieve.errors import BadInput


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, moved onto ``target`` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch:
        draft = Path(scratch) / target.name
        yield draft
        draft.replace(target)


def refuse_overwrite(source: Path, *outputs: Path) -> None:
    if source.resolve() in [path.resolve() for path in outputs]:
        raise BadInput(f"the output would overwrite {source}; choose another --out")


def cache_dir() -> Path:
    """Where builds and downloaded tools are kept; ``CLOUDSIEVE_CACHE`` overrides it."""
    path = Path(os.environ.get("CLOUDSIEVE_CACHE") or platformdirs.user_cache_path("cloudsieve"))
    path.mkdir(parents=True, exist_ok=True)
    return path


def cached(name: str, recipe: object, make: Callable[[Path], None]) -> Path:
    """The folder that ``make`` filled for this recipe. It exists only once it is whole."""
    folder = cache_dir() / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]}"
    if not folder.exists():
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
                    draft = Path(scratch) / name
                    draft.mkdir()
                    make(draft)
                    draft.rename(folder)
    return folder
