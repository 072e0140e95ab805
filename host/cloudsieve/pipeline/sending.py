"""What a scene's mask buys: the order of its tiles, and what the paper's rule would destroy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
from numpy.typing import NDArray

from cloudsieve.ground.masks import Mask
from cloudsieve.pipeline.data_take import FlownPart
from cloudsieve.pipeline.round_trip import RoundTrip, thinned, window_of
from cloudsieve.pipeline.summary import PapersRule, Sending
from cloudsieve_golden.capture import PartKind
from cloudsieve_golden.downlink.layout import Area
from cloudsieve_golden.downlink.ranking import SentTile, sending_order
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.formats.header import Anomaly
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.decision import may_drop

PAPERS_CLOUD_LIMIT = 0.7
MOST_GROUND = 0.9


@dataclass(frozen=True, eq=False)
class Arrival:
    """After each tile: the bytes so far, and the share of the mask's clear ground."""

    bytes: NDArray[np.int64]
    ground: NDArray[np.float64]

    def bytes_until(self, share: float) -> int:
        return int(self.bytes[np.argmax(self.ground >= share)])


@dataclass(frozen=True, eq=False)
class Order:
    """A scene's tiles as the queue would send them, beside the same tiles from the top down."""

    tiles: list[SentTile]
    ranked: Arrival
    top_down: Arrival

    @property
    def summary(self) -> Sending:
        return Sending(
            tiles=len(self.tiles),
            water_tiles=sum(tile.water for tile in self.tiles),
            bytes_until_90_percent=self.ranked.bytes_until(MOST_GROUND),
            bytes_until_90_percent_top_down=self.top_down.bytes_until(MOST_GROUND),
            bytes_until_all=self.ranked.bytes_until(1),
        )


@dataclass(frozen=True)
class _OnDisk:
    """Mapping a long strip's file would count all of it against the run's memory."""

    file: IO[bytes]

    def __len__(self) -> int:
        return self.file.seek(0, 2)

    def __getitem__(self, span: slice) -> bytes:
        self.file.seek(span.start)
        return self.file.read(span.stop - span.start)


def order_of(
    rhb: IO[bytes], parts: Sequence[FlownPart], trip: RoundTrip, water_weight: float
) -> Order | None:
    """None unless a trusted mask has found clear ground, in a file of several tiles."""
    if not any(part.verdict.screened and part.capture.trusts_mask for part in parts):
        return None
    tiles = sending_order(_OnDisk(rhb), water_weight)
    top_down = sorted(tiles, key=lambda tile: (tile.area.top, tile.area.left))
    ranked = _arrival(tiles, trip)
    if len(tiles) < 2 or not ranked.ground.any():
        return None
    return Order(tiles, ranked, _arrival(top_down, trip))


def tile_window(area: Area, stride: int) -> tuple[slice, slice]:
    rows, columns = (
        slice(area.top, area.top + area.height),
        slice(area.left, area.left + area.width),
    )
    return thinned((rows, columns), stride)


def _arrival(tiles: Sequence[SentTile], trip: RoundTrip) -> Arrival:
    waiting, gained = trip.mask == Mask.CLEAR, []
    for tile in tiles:
        window = tile_window(tile.area, trip.stride)
        gained.append(np.count_nonzero(waiting[window]))
        waiting[window] = False  # A region's tiles lie over its segment's.
    sizes = np.cumsum([tile.bytes for tile in tiles])
    return Arrival(sizes, np.cumsum(gained) / max(sum(gained), 1))


def destroyed_by_papers_rule(parts: Sequence[FlownPart], trip: RoundTrip) -> NDArray[np.bool_]:
    """Which pixels of the round trip's arrays `--max-cloud 0.7 --blank` would drop or blank."""
    destroyed, stride = np.zeros(trip.mask.shape, np.bool_), trip.stride
    for part in filter(_is_at_risk, parts):
        capture, verdict, window = part.capture, part.verdict, window_of(part.capture)
        counts = verdict.valid_pixels, verdict.cloud_pixels, verdict.sure_pixels
        lost = part.classes == CellClass.SURE_CLOUD
        lost |= may_drop(replace(capture, max_cloud=PAPERS_CLOUD_LIMIT), *counts)
        rows, columns = (slice(-side.start % stride, None, stride) for side in window)
        destroyed[thinned(window, stride)] = cells.expand(capture.coding, lost, rows, columns)
    for part in parts:
        if part.capture.extent.kind is PartKind.REGION:
            destroyed[thinned(window_of(part.capture), stride)] = False
    return destroyed & (trip.mask != Mask.NO_DATA)


def papers_rule(destroyed: NDArray[np.bool_], mask: NDArray[np.uint8]) -> PapersRule:
    def share(among: NDArray[np.bool_]) -> float:
        return float(destroyed[among].mean()) if among.any() else 0.0

    return PapersRule(share(mask != Mask.NO_DATA), share(mask == Mask.CLEAR))


def _is_at_risk(part: FlownPart) -> bool:
    capture, verdict = part.capture, part.verdict
    judged = verdict.screened and capture.trusts_mask and verdict.anomaly is not Anomaly.ANOMALOUS
    return judged and capture.extent.kind is PartKind.SEGMENT
