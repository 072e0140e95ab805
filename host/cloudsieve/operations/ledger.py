"""What `plan` must know of a scene beyond its `.rhb`: its clear ground, and its other codings.

This is for keeping score. The queue never sees it.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.files import replacing
from cloudsieve.ground.masks import Mask, pixel_mask
from cloudsieve.ground.rhb import Rhb, RhbPart, has_pass_2
from cloudsieve.parallel import coded_strips
from cloudsieve.scenes.scene import Scene
from cloudsieve_golden.capture import PartKind
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.formats.header import Header
from cloudsieve_golden.formats.parts import coded_pixels
from cloudsieve_golden.formats.records import Kind, file_order
from cloudsieve_golden.screening import cells

LEDGER = "ledger.npz"
VERSION = 3
USUAL_CLEAR_SHARE = 5 / 16  # Of the Earth; the guess where there is neither label nor mask.
PAPERS_CLOUD_LIMIT = 0.7

Counts = NDArray[np.float32]
Records = NDArray[np.int64]  # A row for each record: its part, kind, address and size.


@dataclass(frozen=True, eq=False)
class Ledger:
    """Counts of the pixels in each row of each strip.

    ``valid`` has those with data, as (strips, rows) over the scene. The other counts have a first
    axis of two: all clear ground, then that which is not open water. Clear is by the labels if
    ``labelled``, and otherwise by the on-board mask. ``unblanked`` is what each part of the file
    can deliver, part after part, with each pixel counted once.

    ``plain`` has the segments' records of pass 2 if nothing is destroyed, which deliver ``clear``.
    ``ruled`` has them under the paper's rule, and they deliver ``spared``.
    """

    fingerprint: str
    labelled: bool
    valid: Counts
    clear: Counts
    unblanked: Counts
    spared: Counts
    plain: Records
    ruled: Records

    def save(self, path: Path) -> None:
        with replacing(path) as draft:
            np.savez_compressed(draft, version=VERSION, **vars(self))

    @classmethod
    def load(cls, path: Path) -> "Ledger":
        try:
            with np.load(path) as stored:
                values = _upgraded(dict(stored))
            arrays = {field.name: values[field.name] for field in fields(cls)}
        except (ValueError, KeyError, EOFError, BadZipFile, FileNotFoundError):
            raise BadInput(f"{path} is missing or damaged; run `batch` again") from None
        return cls(**{name: a.item() if a.ndim == 0 else a for name, a in arrays.items()})


def _upgraded(values: dict[str, Any]) -> dict[str, Any]:
    if not 1 <= values["version"] <= VERSION:
        raise ValueError
    if values["version"] == 1:  # Its scenes had one part.
        values["unblanked"] = values["unblanked"].ravel()
        values["plain"] = np.pad(values["plain"], ((0, 0), (1, 0)))
    if values["version"] <= 2:  # It knew no water, and has no blanked coding for the paper's rule.
        values["valid"] = np.full_like(values["clear"], np.inf)  # A row is taken to be full.
        values |= {name: np.stack([values[name]] * 2) for name in ("clear", "unblanked")}
        values |= {"spared": values["clear"], "ruled": values["plain"]}
    return values


def _rule_applies(header: Header) -> bool:
    capture = header.capture
    return (
        header.verdict.screened and capture.trusts_mask and capture.extent.kind is PartKind.SEGMENT
    )


def rule_drops(header: Header) -> bool:
    """Whether the paper's rule would drop a segment."""
    return _rule_applies(header) and (header.verdict.cloud_fraction or 0) > PAPERS_CLOUD_LIMIT


def stored_records(part: RhbPart) -> Records:
    """A part's records of pass 2, as its file has them."""
    rows = [
        (part.coding.part, kind, address, extent.size)
        for kind in (Kind.NO_DATA, Kind.PACKET)
        for address, extent in part.extents[kind].items()
    ]
    return np.array(rows, np.int64).reshape(-1, 4)


def make_ledger(
    scene: Scene, rhb: Rhb, true_clear: NDArray[np.bool_] | None, fingerprint: str
) -> Ledger:
    """``true_clear`` marks the clear pixels, if the scene is labelled."""
    valid = np.zeros((len(rhb.coding.strips), rhb.coding.height), np.float32)
    whole, spared = np.zeros((2, 2, *valid.shape), np.float32)
    regions = [rhb.headers[number].capture for number in rhb.regions]
    counts = {
        number: np.zeros((2, len(header.coding.strips), header.coding.height), np.float32)
        for number, header in rhb.headers.items()
    }
    plain, ruled = [], []
    for part in map(rhb.part, rhb.segments):
        capture, verdict, coding = part.header.capture, part.header.verdict, part.coding
        top = capture.extent.top
        rows = slice(top, top + coding.height)
        share = USUAL_CLEAR_SHARE if true_clear is None and not verdict.screened else 1
        sure = (part.classes == CellClass.SURE_CLOUD) & _rule_applies(part.header)
        for strip, columns in enumerate(coding.strips):
            mask = pixel_mask(capture, part.classes, verdict.blanking, columns)
            ground = ~coding.missing(scene.pixels[:, rows, columns])
            valid[strip, rows] = ground.sum(axis=1)
            ground &= mask == Mask.CLEAR if true_clear is None else true_clear[rows, columns]
            clear = np.stack([ground, ground & ~cells.expand(coding, part.water, columns=columns)])
            whole[:, strip, rows] = share * clear.sum(axis=2)
            left_alone = ~cells.expand(coding, sure, columns=columns)
            spared[:, strip, rows] = share * (clear & left_alone).sum(axis=2)
            for region in regions:
                # A region's pixels count for the region, which is sent first.
                down = region.extent.top - top
                for at, inner in enumerate(region.coding.strips if down >= 0 else ()):
                    left = region.extent.left - columns.start
                    across = slice(max(left + inner.start, 0), max(left + inner.stop, 0))
                    window = clear[:, down : down + region.coding.height, across]
                    found = share * window.sum(axis=2)
                    counts[region.coding.part][:, at, : found.shape[1]] += found
                    window[:] = False
            counts[coding.part][:, strip] = share * (clear & (mask != Mask.BLANKED)).sum(axis=2)
        plain.append(_records(scene, part, np.zeros_like(sure)))
        as_plain = rule_drops(part.header) or not sure.any()  # No dropped record is looked at.
        ruled.append(plain[-1] if as_plain else _records(scene, part, sure))
    unblanked = np.concatenate([each.reshape(2, -1) for each in counts.values()], axis=1)
    records = np.concatenate(plain), np.concatenate(ruled)
    return Ledger(fingerprint, true_clear is not None, valid, whole, unblanked, spared, *records)


def _records(scene: Scene, part: RhbPart, blank: NDArray[np.bool_]) -> Records:
    """A segment's records with these cells blanked. It is coded again unless its file has them."""
    coding, sure = part.coding, part.classes == CellClass.SURE_CLOUD
    as_stored = has_pass_2(part.header) and (blank == sure & part.header.verdict.blanking).all()
    if as_stored or not coding.kept_resolutions:
        return stored_records(part)
    pixels = coded_pixels(part.header.capture, scene.pixels)
    strips = coded_strips(coding, pixels, blank, sure | (part.classes == CellClass.CLOUD))
    rows = [(coding.part, *file_order(record), len(record)) for strip in strips for record in strip]
    return np.array(rows, np.int64)
