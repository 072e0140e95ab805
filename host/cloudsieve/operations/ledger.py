"""What `plan` must know of a scene beyond its `.rhb`: its clear ground, and its size unscreened.

This is for keeping score. The queue never sees it.
"""

from dataclasses import dataclass, fields, replace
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
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.downlink.layout import CLEAR_VALUE, UNSCREENED_VALUE
from cloudsieve_golden.formats.parts import coded_pixels
from cloudsieve_golden.formats.records import Kind, file_order

LEDGER = "ledger.npz"
VERSION = 2


@dataclass(frozen=True, eq=False)
class Ledger:
    """Counts of the clear pixels in each row of each strip.

    Clear is by the labels if ``labelled``, and otherwise by the on-board mask. ``clear`` is
    (strips, rows) over the whole scene. ``unblanked`` is what each part can deliver, part after
    part, with each pixel counted once. ``plain`` lists the part, kind, address and size of each
    record of the segments' pass 2, as it would be with no screening.
    """

    fingerprint: str
    labelled: bool
    clear: NDArray[np.float32]
    unblanked: NDArray[np.float32]
    plain: NDArray[np.int64]

    def save(self, path: Path) -> None:
        with replacing(path) as draft:
            np.savez_compressed(draft, version=VERSION, **vars(self))

    @classmethod
    def load(cls, path: Path) -> "Ledger":
        try:
            with np.load(path) as stored:
                values: dict[str, Any] = {field.name: stored[field.name] for field in fields(cls)}
                if stored["version"] == 1:  # Its scenes had one part.
                    values["unblanked"] = values["unblanked"].ravel()
                    values["plain"] = np.pad(values["plain"], ((0, 0), (1, 0)))
                elif stored["version"] != VERSION:
                    raise ValueError
        except (ValueError, KeyError, EOFError, BadZipFile, FileNotFoundError):
            raise BadInput(f"{path} is missing or damaged; run `batch` again") from None
        return cls(**{name: a.item() if a.ndim == 0 else a for name, a in values.items()})


def unscreened(coding: Coding) -> Coding:
    """The same coding, with nothing that depends on the mask."""
    return replace(coding, cloud_floor=0, blank_values=())


def make_ledger(
    scene: Scene, rhb: Rhb, true_clear: NDArray[np.bool_] | None, fingerprint: str
) -> Ledger:
    """``true_clear`` marks the clear pixels, if the scene is labelled."""
    whole = np.zeros((len(rhb.coding.strips), rhb.coding.height), np.float32)
    regions = [rhb.headers[number].capture for number in rhb.regions]
    counts = {
        number: np.zeros((len(header.coding.strips), header.coding.height), np.float32)
        for number, header in rhb.headers.items()
    }
    plain: list[tuple[int, ...]] = []
    for part in map(rhb.part, rhb.segments):
        capture, verdict, top = (
            part.header.capture,
            part.header.verdict,
            part.header.capture.extent.top,
        )
        rows, blanked = slice(top, top + part.coding.height), False
        for strip, columns in enumerate(part.coding.strips):
            mask = pixel_mask(capture, part.classes, verdict.blanking, columns)
            blanked = blanked or bool((mask == Mask.BLANKED).any())
            clear = ~part.coding.missing(scene.pixels[:, rows, columns])
            clear &= mask == Mask.CLEAR if true_clear is None else true_clear[rows, columns]
            guessed = true_clear is None and not verdict.screened
            share = UNSCREENED_VALUE / CLEAR_VALUE if guessed else 1
            whole[strip, rows] = share * clear.sum(axis=1)
            for region in regions:
                # A region's pixels count for the region, which is sent first.
                down = region.extent.top - top
                for at, inner in enumerate(region.coding.strips if down >= 0 else ()):
                    left = region.extent.left - columns.start
                    across = slice(max(left + inner.start, 0), max(left + inner.stop, 0))
                    window = clear[down : down + region.coding.height, across]
                    counts[region.coding.part][at, : len(window)] += share * window.sum(axis=1)
                    window[:] = False
            counts[part.coding.part][strip] = share * (clear & (mask != Mask.BLANKED)).sum(axis=1)
        plain += _plain_records(scene, part, blanked)
    unblanked = np.concatenate([each.ravel() for each in counts.values()])
    records = np.array(sorted(plain), np.int64).reshape(-1, 4)
    return Ledger(fingerprint, true_clear is not None, whole, unblanked, records)


def _plain_records(scene: Scene, part: RhbPart, blanked: bool) -> list[tuple[int, ...]]:
    coding, number = unscreened(part.coding), part.coding.part
    if not coding.kept_resolutions:
        return []
    if has_pass_2(part.header) and not blanked and not part.coding.cloud_floor:
        extents = ((kind, part.extents[kind]) for kind in (Kind.NO_DATA, Kind.PACKET))
        return [(number, kind, at, each.size) for kind, by in extents for at, each in by.items()]
    strips = coded_strips(coding, coded_pixels(part.header.capture, scene.pixels), None)
    return [(number, *file_order(record), len(record)) for strip in strips for record in strip]
