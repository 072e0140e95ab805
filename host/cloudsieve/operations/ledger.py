"""What `plan` must know of a scene beyond its `.rhb`: its clear ground, and its size uncut."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.files import replacing
from cloudsieve.ground.masks import Mask, pixel_mask
from cloudsieve.ground.rhb import RhbFile
from cloudsieve.parallel import coded_strips
from cloudsieve.scenes.scene import Scene
from cloudsieve_golden.records import Kind, file_order

LEDGER = "ledger.npz"
VERSION = 1
# About two thirds of the Earth is under cloud, which is the best guess where there is no mask.
CLEAR_SHARE_UNSCREENED = 0.34


@dataclass(frozen=True, eq=False)
class Ledger:
    """Each count is (strips, rows): the clear pixels in one row of one strip.

    ``expected`` is by the on-board mask, and is all that the planner sees. ``clear`` is by the
    labels if ``labelled``, and ``unblanked`` is what blanking left of it. ``plain`` lists the
    kind, address and size of each record of pass 2 as it would be with nothing blanked.
    """

    fingerprint: str
    labelled: bool
    expected: NDArray[np.float32]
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
                if stored["version"] != VERSION:
                    raise ValueError
                values: dict[str, Any] = {field.name: stored[field.name] for field in fields(cls)}
        except (ValueError, KeyError, EOFError, BadZipFile):
            raise BadInput(f"{path} is not a version {VERSION} ledger; run `batch` again") from None
        return cls(**{name: a.item() if a.ndim == 0 else a for name, a in values.items()})


def make_ledger(
    scene: Scene, file: RhbFile, true_clear: NDArray[np.bool_] | None, fingerprint: str
) -> Ledger:
    """``true_clear`` marks the clear pixels, if the scene is labelled."""
    coding, verdict = file.coding, file.header.verdict
    counts = np.zeros((3, len(coding.strips), coding.height), np.float32)
    blanked = False
    for strip, columns in enumerate(coding.strips):
        mask = pixel_mask(coding, file.classes, verdict.blanking, columns)
        blanked = blanked or bool((mask == Mask.BLANKED).any())
        valid = ~coding.missing(scene.pixels[:, :, columns])
        counts[:, strip] = (valid & (mask == Mask.CLEAR)).sum(axis=1)
        counts[:, strip] *= 1 if verdict.screened else CLEAR_SHARE_UNSCREENED
        if true_clear is not None:
            clear = valid & true_clear[:, columns]
            counts[1:, strip] = clear.sum(axis=1), (clear & (mask != Mask.BLANKED)).sum(axis=1)
    if verdict.keep and not blanked:
        kinds: tuple[int, ...] = Kind.NO_DATA, Kind.PACKET
        plain = [(k, at, extent.size) for k in kinds for at, extent in file.extents[k].items()]
    else:
        strips = coded_strips(coding, scene.pixels, None)
        plain = [(*file_order(record), len(record)) for strip in strips for record in strip]
    expected, by_label, unblanked = counts
    return Ledger(
        fingerprint, true_clear is not None, expected, by_label, unblanked, np.array(sorted(plain))
    )
