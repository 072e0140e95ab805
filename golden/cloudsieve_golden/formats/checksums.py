"""The checksum of `ROWS` rows of one band of one strip, which ends their finest packet.

It sums what enters the colour transform: samples or their bins, blanked pixels included. Rows
cannot be exact without that packet, so a checksum arrives whenever it is of use.
"""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding.parameters import BLOCK_ROWS, LANES, Coding
from cloudsieve_golden.formats.records import Place

BYTES = 2
ROWS = 2 * BLOCK_ROWS[1]


def is_carried(coding: Coding, place: Place) -> bool:
    """Whether the packet at ``place`` ends with a checksum, in a file of version 3 or later."""
    drops_planes = coding.dropped_planes and any(coding.dropped_planes[place.band])
    return place.resolution == coding.levels and not drops_planes


def start(coding: Coding, place: Place) -> int:
    """What the CRC starts from, so that right rows in a wrong place fail too."""
    number = place.strip * coding.packet_rows(coding.levels) + place.row
    return number * LANES + place.band % LANES


def of(coding: Coding, place: Place, values: NDArray[Any]) -> bytes:
    """``values`` are the (rows, columns) that the packet at ``place`` spans."""
    words = np.ascontiguousarray(values.astype("<u2", copy=False))
    return zlib.crc32(words.data, start(coding, place)).to_bytes(4, "little")[:BYTES]
