"""The screened scenes that wait on board, and the clear ground in any part of their files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.files import BATCH_RESULTS, RHB
from cloudsieve.ground.downlink import id_of, screened_names
from cloudsieve.ground.findings import overall
from cloudsieve.ground.masks import Mask, pixel_mask
from cloudsieve.ground.reach import missing_resolutions
from cloudsieve.ground.requests import Range
from cloudsieve.ground.rhb import Extent, Rhb, RhbPart, has_pass_2, no_data_places, open_rhb
from cloudsieve.operations.ledger import LEDGER, Ledger
from cloudsieve.progress import Progress
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats import nodata
from cloudsieve_golden.formats.records import Kind

Rows = NDArray[np.bool_]  # (strips, rows) of a part


@dataclass(frozen=True, eq=False)
class Queued:
    """``verdict`` is `findings.overall`. The rest stays on disk, so a long queue costs little.

    Of its ``clear_pixels``, the ``destroyed_pixels`` were dropped or blanked on board.
    """

    name: str
    path: Path
    file_id: bytes
    size: int
    capture: Capture
    verdict: dict[str, Any]
    labelled: bool
    clear_pixels: int
    destroyed_pixels: int

    def ledger(self) -> Ledger:
        return Ledger.load(self.path.with_name(LEDGER))

    def delivered(self, held: Sequence[Range]) -> int:
        """The clear pixels that these bytes of the file, merged and in order, decode in full."""
        counts, total = self.ledger().unblanked, 0.0
        with open_rhb(self.path) as rhb:
            for _, rows in complete_parts(rhb, held):
                total += counts[: rows.size][rows.ravel()].sum(dtype=float)
                counts = counts[rows.size :]
        return round(total)


def load_queue(screened: Path, progress: Progress) -> list[Queued]:
    """The scenes that `batch` left in a folder, in order of capture, then of name."""
    names = screened_names(screened)
    if names is None:
        raise BadInput(
            f"{screened} holds no finished batch; first run `cloudsieve batch SCENES --out DIR`, "
            "then plan DIR"
        )
    if not names:
        raise BadInput(f"every scene in {screened} failed; {BATCH_RESULTS} there says why")
    queue = []
    for done, name in enumerate(names, 1):
        path, ledger = screened / name / RHB, Ledger.load(screened / name / LEDGER)
        with open_rhb(path) as rhb:
            headers = rhb.headers.values()
            rows = [len(each.coding.strips) * each.coding.height for each in headers]
            if ledger.unblanked.size != sum(rows) or rhb.record_bytes != rhb.size:
                raise BadInput(f"{path} is not the scene that was screened; run `batch` again")
        verdict = overall([rhb.headers[number] for number in rhb.segments])
        clear = round(float(ledger.clear.sum(dtype=float)))
        coded = np.repeat([has_pass_2(each) for each in headers], rows)
        counts = ledger.labelled, clear, clear - round(ledger.unblanked[coded].sum(dtype=float))
        queue.append(Queued(name, path, id_of(path), rhb.size, rhb.capture, verdict, *counts))
        progress("Reading the queue", done / len(names))
    return sorted(queue, key=lambda scene: capture_order(scene.capture, scene.name))


def capture_order(capture: Capture, name: str) -> tuple[float, str]:
    return capture.time or 0, name


def complete_parts(rhb: Rhb, held: Sequence[Range]) -> Iterator[tuple[RhbPart, Rows]]:
    """Each part as the ground would have it, and the rows that `decode` would vouch for."""
    spans = np.array([(0, 0), *held], np.int64)
    for part in rhb.parts():
        masks = len(part.extents[Kind.MASK])
        part.extents = {kind: _within(spans, each) for kind, each in part.extents.items()}
        coding, arrived = part.coding, part.extents
        usable = has_pass_2(part.header) and arrived[Kind.HEADER]
        rows = complete_rows(coding, set(arrived[Kind.PACKET]) if usable else set())
        for strip in np.flatnonzero(rows.any(axis=1)).tolist():
            if len(arrived[Kind.MASK]) < masks:
                mask = pixel_mask(part.header.capture, part.classes, False, coding.strips[strip])
                rows[strip] &= (mask != Mask.NOT_RECEIVED).all(axis=1)
            # Exact samples show by themselves which pixels have no data.
            for place in () if coding.lossless else no_data_places(coding, strip):
                if place.address not in arrived[Kind.NO_DATA]:
                    rows[strip, place.row * nodata.ROWS : (place.row + 1) * nodata.ROWS] = False
        yield part, rows


def complete_rows(coding: Coding, packets: set[int]) -> Rows:
    """The rows for which every packet is among these addresses."""
    rows = np.zeros((len(coding.strips), coding.height), np.bool_)
    for strip in range(len(rows) if packets else 0):
        rows[strip] = missing_resolutions(coding, strip, packets) == 0
    return rows


def _within(spans: NDArray[np.int64], extents: dict[int, Extent]) -> dict[int, Extent]:
    offsets, sizes = np.array(list(extents.values()), np.int64).reshape(-1, 2).T
    inside = offsets + sizes <= spans[np.searchsorted(spans[:, 0], offsets, "right") - 1, 1]
    return {at: extent for (at, extent), ok in zip(extents.items(), inside, strict=True) if ok}
