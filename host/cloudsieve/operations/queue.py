"""The screened scenes that wait on board, and the clear ground in any part of their files."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.ground.reach import missing_resolutions
from cloudsieve.ground.requests import Range, merged
from cloudsieve.ground.rhb import Extent, Extents, open_rhb
from cloudsieve.operations.ledger import LEDGER, Ledger
from cloudsieve.scenes.datasets.finding import RESULTS
from cloudsieve_golden.coding import Coding
from cloudsieve_golden.header import Header
from cloudsieve_golden.records import Kind


@dataclass(frozen=True, eq=False)
class Queued:
    name: str
    path: Path
    size: int
    header: Header
    extents: Extents
    ledger: Ledger

    @property
    def coding(self) -> Coding:
        return self.header.coding

    def plain_extents(self) -> Extents:
        """Where the records would lie had the scene been coded with no screening."""
        extents: Extents = {kind: {} for kind in Kind}
        extents[Kind.HEADER] = self.extents[Kind.HEADER]
        offset = extents[Kind.HEADER][0].size
        for kind, address, size in self.ledger.plain.tolist():
            extents[kind][address] = Extent(offset, size)
            offset += size
        return extents


def load_queue(screened: Path) -> list[Queued]:
    """The scenes that `batch` left in a folder, in order of capture, then of name."""
    try:
        outcomes = json.loads((screened / RESULTS).read_bytes())["scenes"]
        folders = [screened / outcome["name"] for outcome in outcomes if not outcome["error"]]
    except (OSError, ValueError, LookupError, TypeError):
        raise BadInput(
            f"{screened} holds no finished batch; first run `cloudsieve batch SCENES --out DIR`, "
            "then plan DIR"
        ) from None
    if not folders:
        raise BadInput(f"every scene in {screened} failed; {RESULTS} there says why")
    queue = []
    for folder in folders:
        path, ledger = folder / "scene.rhb", Ledger.load(folder / LEDGER)
        with open_rhb(path) as file:
            if ledger.clear.shape != (len(file.coding.strips), file.coding.height):
                raise BadInput(f"{path} is not the scene that was screened; run `batch` again")
            queue.append(Queued(folder.name, path, file.size, file.header, file.extents, ledger))
    return sorted(queue, key=lambda scene: capture_order(scene.header, scene.name))


def capture_order(header: Header, name: str) -> tuple[float, str]:
    return header.capture.time or 0, name


def complete_clear(
    coding: Coding, extents: Extents, held: Iterable[Range], clear: NDArray[np.float32]
) -> float:
    """The clear pixels that the ``held`` bytes of a file decode in full."""
    spans = np.array(merged(held), np.int64).reshape(-1, 2)
    if not spans.size or not extents[Kind.PACKET]:
        return 0.0
    offsets, sizes = np.array(list(extents[Kind.PACKET].values())).T
    span = np.searchsorted(spans[:, 0], offsets, "right") - 1
    inside = (span >= 0) & (offsets + sizes <= spans[span, 1])
    arrived = set(np.array(list(extents[Kind.PACKET]))[inside].tolist())
    return sum(
        float(rows[missing_resolutions(coding, strip, arrived) == 0].sum(dtype=np.float64))
        for strip, rows in enumerate(clear if arrived else ())
    )
