"""Other ways to fill a pass, each in its best form.

None loses a packet, runs out of memory, or pays for parity or previews. Each sends a strip's
packets in the order that completes its rows soonest, so even a short pass delivers ground. The
perfect mask is a bound: it also pays for no header, and any part of a tile counts.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.ground.reach import rows_reached
from cloudsieve.ground.rhb import Rhb
from cloudsieve.operations import worth
from cloudsieve.operations.ledger import USUAL_CLEAR_SHARE, Counts, Ledger, Records, rule_drops
from cloudsieve.operations.worth import Amounts, Ground
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.downlink.layout import (
    CRC_BYTES,
    ID_BYTES,
    PIECE_HEAD_BYTES,
    PLAIN_HEAD_BYTES,
    TILE_ROWS,
)
from cloudsieve_golden.formats import nodata
from cloudsieve_golden.formats.records import Kind, Place

BASELINES = ("capture_order", "threshold_rule", "clearest_first", "perfect_mask")
_SHUFFLED = ("capture_order", "threshold_rule")
_ORDERS = 500  # The mean of so many is good to about a point of useful share.
_COLUMNS = 1 + len(Ground._fields)
_FRAMING = PLAIN_HEAD_BYTES + PIECE_HEAD_BYTES + ID_BYTES + CRC_BYTES


class Parcel(NamedTuple):
    """What a baseline sends in one piece, highest ``rank`` first.

    Each row of ``steps`` has the bytes that complete some more pixels, then their `Ground`.
    """

    steps: Amounts
    rank: float = 0


def payload_bytes(capacity: int, packet_bytes: int) -> int:
    """What full packets carry."""
    packets, rest = divmod(capacity, packet_bytes)
    return packets * (packet_bytes - _FRAMING) + max(rest - _FRAMING, 0)


def parcels_of(rhb: Rhb, ledger: Ledger, water_weight: float) -> dict[str, list[Parcel]]:
    """A scene as each baseline would send it."""
    plain, ruled, tiles = [np.zeros((0, _COLUMNS))], [np.zeros((0, _COLUMNS))], list[Parcel]()
    seen_clear = 0.0
    for part in map(rhb.part, rhb.segments):
        coding, verdict, rows = part.coding, part.header.verdict, worth.rows_of(part)
        if not coding.kept_resolutions:
            continue
        records, valid = (
            worth.records_of(part, ledger.plain),
            worth.valid_pixels(part, ledger.valid),
        )
        price, header = worth.prices(coding, records, valid), part.bytes_of(Kind.HEADER)
        ground = worth.priced(ledger.clear[..., rows], price)
        costs = _finishing_costs(coding, records, header)
        plain.append(_steps(costs, ground))
        tiles += _tiles(ledger.clear[..., rows], valid, price, water_weight)
        if not rule_drops(part.header):
            records = worth.records_of(part, ledger.ruled)
            costs = _finishing_costs(coding, records, header + part.bytes_of(Kind.MASK))
            ruled.append(_steps(costs, worth.priced(ledger.spared[..., rows], price)))
        cloud = verdict.cloud_fraction
        seen_clear += coding.height * (USUAL_CLEAR_SHARE if cloud is None else 1 - cloud)
    whole = [Parcel(np.concatenate(plain), seen_clear / rhb.coding.height)]
    return dict(zip(BASELINES, (whole, [Parcel(np.concatenate(ruled))], whole, tiles), strict=True))


def _finishing_costs(coding: Coding, records: Records, lead_bytes: int) -> Amounts:
    """For (strips, rows), the bytes that a row needs and no earlier row did."""
    costs = np.zeros((len(coding.strips), coding.height))
    shape = replace(Coding(1, coding.height, 1, 8), wavelet=coding.wavelet, levels=coding.levels)
    for resolution, sizes in worth.packet_sizes(coding, records):
        np.add.at(costs.T, _first_rows(shape, resolution), sizes.T)
    for _, _, address, size in records[records[:, 1] == Kind.NO_DATA].tolist():
        place = Place.at(address)
        costs[place.strip, place.row * nodata.ROWS] += size
    costs[0, 0] += lead_bytes
    return costs


@lru_cache(maxsize=256)
def _first_rows(coding: Coding, resolution: int) -> NDArray[np.intp]:
    """For each packet down a strip, the first row of pixels that depends on it."""
    packets = np.eye(coding.packet_rows(resolution), dtype=np.bool_)
    # A last packet may be empty, and so reach no row. `decode` does not wait for it.
    reached = (np.flatnonzero(rows_reached(coding, resolution, each)) for each in packets)
    return np.array([rows[0] if rows.size else coding.height - 1 for rows in reached])


def _steps(costs: Amounts, ground: Amounts) -> Amounts:
    """A row that costs nothing more is complete with the one before it."""
    rows = np.concatenate([costs[None], ground]).reshape(_COLUMNS, -1)
    return np.add.reduceat(rows, np.flatnonzero(costs), axis=1).T


def _tiles(clear: Counts, valid: Counts, price: Amounts, water_weight: float) -> list[Parcel]:
    """Each is one step, and costs nothing but its own pixels' bytes."""
    weighed = clear[1] + water_weight * (clear[0] - clear[1])
    rows = np.stack([price * valid, *worth.priced(clear, price), weighed, valid], axis=2)
    sums = np.add.reduceat(rows, range(0, rows.shape[1], TILE_ROWS), axis=1).reshape(-1, 6)
    sums[:, 0] = np.ceil(sums[:, 0])
    return [Parcel(tile[None, :_COLUMNS], tile[-2] / max(tile[-1], 1)) for tile in sums]


class Baseline:
    """One baseline through a mission. If it has no order of its own, it flies many at once."""

    def __init__(self, name: str, scenes: Sequence[Sequence[Parcel]]) -> None:
        parcels = [parcel for scene in scenes for parcel in scene]
        self._shuffled, self._rng = name in _SHUFFLED, np.random.default_rng(0)
        self._is_bound = name == "perfect_mask"
        self._ranks = np.array([parcel.rank for parcel in parcels])
        self._parcels_before = np.cumsum([0, *map(len, scenes)])
        # Running totals over every step of every parcel, and the bytes before each parcel.
        totals = np.concatenate(
            [np.zeros((1, _COLUMNS)), *(parcel.steps for parcel in parcels)]
        ).cumsum(0)
        self._bytes, self._ground = totals[:, 0].copy(), totals[:, 1:]
        self._starts = self._bytes[np.cumsum([0, *(len(parcel.steps) for parcel in parcels)])]
        self._unsent = np.tile(np.diff(self._starts), (_ORDERS if self._shuffled else 1, 1))
        self._orders = np.zeros((len(self._unsent), 0), np.intp)

    def fill(self, taken: int, payload: int) -> Ground:
        """Spend a pass on the first ``taken`` scenes, and give the ground that it adds."""
        new = np.arange(self._orders.shape[1], self._parcels_before[taken])
        if self._shuffled:  # Which scenes come first between two passes is luck.
            shuffled = self._rng.permuted(np.tile(new, (_ORDERS, 1)), axis=1)
            self._orders = np.hstack([self._orders, shuffled])
        elif new.size:
            self._orders = np.argsort(-self._ranks[: new[-1] + 1], kind="stable")[None]
        unsent = np.take_along_axis(self._unsent, self._orders, axis=1)
        sent = np.clip(payload - (unsent.cumsum(axis=1) - unsent), 0, unsent)
        orders, places = np.nonzero(sent)
        parcels, sent = self._orders[orders, places], sent[orders, places]
        begun = self._starts[parcels + 1] - self._unsent[orders, parcels]
        self._unsent[orders, parcels] -= sent
        added = self._ground_at(begun + sent) - self._ground_at(begun)
        return Ground(*(added.sum(axis=0) / len(self._orders)).tolist())

    def _ground_at(self, sent: Amounts) -> Amounts:
        if self._is_bound:
            return np.stack([np.interp(sent, self._bytes, each) for each in self._ground.T], axis=1)
        return self._ground[np.searchsorted(self._bytes, sent, "right") - 1]
