"""The scenes that some batches left, ready to be flown."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cloudsieve.errors import BadInput
from cloudsieve.files import BATCH_RESULTS, RHB
from cloudsieve.ground.downlink import id_of, screened_names
from cloudsieve.ground.findings import overall
from cloudsieve.ground.rhb import has_pass_2, open_rhb
from cloudsieve.operations.baselines import Parcel, parcels_of
from cloudsieve.operations.ledger import LEDGER, Ledger
from cloudsieve.operations.worth import Delivery, Growth, delivered
from cloudsieve.progress import Progress
from cloudsieve_golden.capture import Capture


@dataclass(frozen=True, eq=False, kw_only=True)
class Screened:
    """``verdict`` is `findings.overall`, and ``parcels`` are by baseline. The rest stays on disk.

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
    parcels: dict[str, list[Parcel]]

    def delivered(self, growth: Growth) -> Delivery:
        if not growth:
            return Delivery({}, {})
        with open_rhb(self.path) as rhb:
            return delivered(rhb, Ledger.load(self.path.with_name(LEDGER)), growth)


def capture_order(capture: Capture, name: str) -> tuple[float, str]:
    return capture.time or 0, name


def load_batches(
    batches: Sequence[Path], water_weight: float, progress: Progress
) -> list[Screened]:
    """Each file once, in order of capture, then of name. Namesakes take their batch's name too."""
    folders = [batch / name for batch in batches for name in _names_in(batch)]
    scenes: dict[bytes, Screened] = {}
    for done, folder in enumerate(folders, 1):
        scene = _read(folder, water_weight)
        scenes.setdefault(scene.file_id, scene)
        progress("Reading the scenes", done / len(folders))
    uses = Counter(scene.name for scene in scenes.values())
    ordered = sorted(scenes.values(), key=lambda x: (*capture_order(x.capture, x.name), x.file_id))
    return [
        replace(scene, name=str(scene.path.parent)) if uses[scene.name] > 1 else scene
        for scene in ordered
    ]


def unlisted(batch: Path) -> list[str]:
    """The scenes in a batch's folder that its listing leaves out."""
    listed = {*_names_in(batch)}
    return sorted(str(x.parent) for x in batch.glob(f"*/{RHB}") if x.parent.name not in listed)


def _names_in(batch: Path) -> list[str]:
    names = screened_names(batch)
    if names is None:
        raise BadInput(
            f"{batch} holds no finished batch; first run `cloudsieve batch SCENES --out DIR`, "
            "then plan DIR"
        )
    if not names:
        raise BadInput(f"every scene in {batch} failed; {BATCH_RESULTS} there says why")
    return names


def _read(folder: Path, water_weight: float) -> Screened:
    path, ledger = folder / RHB, Ledger.load(folder / LEDGER)
    with open_rhb(path) as rhb:
        headers = rhb.headers.values()
        rows = [len(each.coding.strips) * each.coding.height for each in headers]
        shapes = ledger.valid.shape, ledger.unblanked.shape[1], rhb.record_bytes
        if shapes != ((len(rhb.coding.strips), rhb.coding.height), sum(rows), rhb.size):
            raise BadInput(f"{path} is not the scene that was screened; run `batch` again")
        parcels = parcels_of(rhb, ledger, water_weight)
    clear = round(float(ledger.clear[0].sum(dtype=float)))
    coded = np.repeat([has_pass_2(each) for each in headers], rows)
    return Screened(
        name=folder.name,
        path=path,
        file_id=id_of(path),
        size=rhb.size,
        capture=rhb.capture,
        verdict=overall([rhb.headers[number] for number in rhb.segments]),
        labelled=ledger.labelled,
        clear_pixels=clear,
        destroyed_pixels=clear - round(ledger.unblanked[0, coded].sum(dtype=float)),
        parcels=parcels,
    )
