"""Finding the rows that an upset on board has spoilt, though their records pass their CRCs."""

from typing import Any, NamedTuple

import numpy as np
from imagecodecs import deflate_crc32
from numpy.typing import NDArray

from cloudsieve_golden.coding import error_bound
from cloudsieve_golden.coding.parameters import LANES, Coding
from cloudsieve_golden.formats import checksums
from cloudsieve_golden.formats.records import Place

Flags = NDArray[np.bool_]
_KEPT_BITS = (1 << 8 * checksums.BYTES) - 1


class Checked(NamedTuple):
    """For each row of a strip, whether its checksums held or not. Neither, if none can be tried."""

    passed: Flags
    failed: Flags


def check_rows(
    coding: Coding, strip: int, values: NDArray[Any], stated: list[int], complete: Flags
) -> Checked:
    """Hold decoded ``values`` against the ``stated`` checksums, which run by row and band.

    A checksum can be tried only if all of its rows are ``complete``.
    """
    tops = np.arange(0, coding.height, checksums.ROWS)
    tried = np.logical_and.reduceat(complete, tops) & bool(stated)
    planes: list[Any] = [plane.data.cast("B") for plane in np.ascontiguousarray(values, "<u2")]
    failed, size = np.zeros_like(tried), len(planes[0]) // coding.height * checksums.ROWS
    firsts = [checksums.start(coding, Place(0, strip, 0, band)) for band in range(coding.bands)]
    for row in np.flatnonzero(tried).tolist():
        # As `checksums.of`, which would take a tenth of the time of all decoding.
        found = [
            deflate_crc32(plane[row * size : (row + 1) * size], first + row * LANES) & _KEPT_BITS
            for plane, first in zip(planes, firsts, strict=True)
        ]
        failed[row] = found != stated[row * coding.bands : (row + 1) * coding.bands]
    return Checked(*np.repeat([tried & ~failed, failed], checksums.ROWS, 1)[:, : coding.height])


def contradictions(coding: Coding, pixels: NDArray[Any], absent: Flags | bool) -> Flags:
    """The pixels whose samples belie the no-data records, which no checksum covers."""
    if coding.lossless:
        return np.asarray(((pixels == coding.fill) != absent).any(axis=0))
    fill = np.array(coding.fill, np.int32)
    decoded_fill = [
        error_bound.from_bins(coding, error_bound.to_bins(coding, fill, band), band)
        for band in range(coding.bands)
    ]
    return np.asarray((absent & (pixels != np.reshape(decoded_fill, (-1, 1, 1)))).any(axis=0))
