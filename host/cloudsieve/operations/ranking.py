"""The order in which a scene's packets give the most clear ground per byte."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from cloudsieve.ground.requests import Range, merged
from cloudsieve.ground.rhb import Extent, Extents
from cloudsieve_golden import nodata
from cloudsieve_golden.coding import Coding
from cloudsieve_golden.records import Kind, Place


@dataclass
class Parcel:
    """Ranges of a file that are best sent together, in this order."""

    clear: float
    bytes: int
    ranges: list[Range]

    @property
    def worth(self) -> float:
        return self.clear / max(self.bytes, 1)


def ranges_of(extents: list[Extent]) -> list[Range]:
    return merged((offset, offset + size) for offset, size in extents)


def rank_packets(coding: Coding, extents: Extents, clear: NDArray[np.float32]) -> list[Parcel]:
    """A kept scene's records of pass 2, as parcels of falling worth.

    A packet is useless without the coarser ones over the same rows, so the packets of a strip
    form trees. Each takes in the parcels below it for as long as that raises its worth, which is
    Horn's rule for ordering jobs under tree precedence.
    """
    above = np.pad(clear.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))

    def clear_in(strip: int, top: int, bottom: int) -> float:
        top, bottom = (min(max(row, 0), coding.height) for row in (top, bottom))
        return float(above[strip, bottom] - above[strip, top])

    def parcels(resolution: int, strip: int, row: int) -> list[Parcel]:
        height, finest = coding.packet_height(resolution), resolution == coding.levels
        top, bottom = row * height, min((row + 1) * height, coding.height)
        # The wavelet reaches past a packet's own rows, so its neighbours need it too.
        reach = 1 << coding.level_of(resolution)
        value = clear_in(strip, top - reach, bottom + reach)
        wanted = [(Kind.PACKET, Place(resolution, strip, row, b)) for b in range(coding.bands)]
        below: list[Parcel] = []
        if finest:
            rows = range(top // nodata.ROWS, -(-bottom // nodata.ROWS))
            wanted += [(Kind.NO_DATA, Place(0, strip, at, 0)) for at in rows]
        else:
            value -= clear_in(strip, top, bottom)
            finer = coding.packet_height(resolution + 1)
            rows = range(top // finer, -(-bottom // finer))
            below = sorted(
                chain(*(parcels(resolution + 1, strip, at) for at in rows)), key=lambda p: -p.worth
            )
        own = [extents[kind][p.address] for kind, p in wanted if p.address in extents[kind]]
        head = Parcel(value, sum(extent.size for extent in own), ranges_of(own))
        while below and below[0].worth >= head.worth:
            best = below.pop(0)
            head = Parcel(
                head.clear + best.clear, head.bytes + best.bytes, head.ranges + best.ranges
            )
        return [head, *below]

    roots = np.ndindex(len(coding.strips), coding.packet_rows(0))
    return sorted(chain(*(parcels(0, *root) for root in roots)), key=lambda p: -p.worth)
