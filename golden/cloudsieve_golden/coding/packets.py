"""JPEG 2000 packets of one layer (T.800, B.10), with one code-block for each sub-band."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cloudsieve_golden.coding import wavelet
from cloudsieve_golden.coding.ht import MAX_SEGMENT_BYTES, Bytes, stuff_from_top, write_block
from cloudsieve_golden.coding.parameters import BLOCK_ROWS, Coding, Orientation, subband_index
from cloudsieve_golden.formats.codestream import places
from cloudsieve_golden.formats.records import Place

FIRST_LENGTH_BITS = 3  # the standard's Lblock before any increment
_MAX_HEADER_BITS = 256
PACKET_ROOM = _MAX_HEADER_BITS + 3 * MAX_SEGMENT_BYTES


def apply_cloud_floor(
    coding: Coding, pyramid: list[wavelet.Plane], cloudy_pixels: NDArray[np.bool_]
) -> None:
    """Zero the small coefficients that sit on a cloudy pixel: a wider dead zone, in place."""
    for index, level in enumerate(pyramid):
        cloudy = cloudy_pixels[:: 1 << index, :: 1 << index]
        for orientation in list(Orientation)[index + 1 < coding.levels :]:
            subband = subband_index(index + 1, orientation)
            for band, coefficients in enumerate(wavelet.subband(level, orientation)):
                small = np.abs(coefficients) >> coding.dropped(band, subband) <= coding.cloud_floor
                coefficients *= ~(small & wavelet.subband(cloudy, orientation))


def blocks_at(
    coding: Coding, pyramid: list[wavelet.Plane], place: Place
) -> dict[int, tuple[wavelet.Plane, int]]:
    """The code-blocks of a packet by orientation, each with the planes that it drops."""
    level, blocks = coding.level_of(place.resolution), {}
    rows = slice(place.row * BLOCK_ROWS[level], (place.row + 1) * BLOCK_ROWS[level])
    for orientation in list(Orientation)[1:] if place.resolution else [Orientation.LL]:
        coefficients = wavelet.subband(pyramid[level - 1][place.band], orientation)[rows]
        if coefficients.size:
            dropped = coding.dropped(place.band, subband_index(level, orientation))
            blocks[int(orientation)] = coefficients, dropped
    return blocks


def coded_packets(coding: Coding, pyramid: list[wavelet.Plane], strip: int) -> dict[Place, bytes]:
    """A strip's packets, in RPCL order."""
    room = np.empty(PACKET_ROOM, np.uint8)
    dropped = np.array(coding.dropped_planes or np.zeros((coding.bands, coding.subbands), int))
    by_level = [
        dropped[:, [subband_index(level, orientation) for orientation in Orientation]].copy()
        for level in range(1, coding.levels + 1)
    ]
    planes, packets = coding.planes, {}
    for place in places(coding, strip):
        resolution, _, row, band = place
        level = coding.level_of(resolution)
        height = 2 * BLOCK_ROWS[level]
        rows = pyramid[level - 1][band, row * height : (row + 1) * height]
        start, end = write_packet(rows, not resolution, by_level[level - 1][band], planes, room)
        packets[place] = room[start:end].tobytes()
    return packets


@njit(cache=True, nogil=True)
def write_packet(
    rows: NDArray[np.int32], low_pass: bool, dropped: NDArray[np.int64], planes: int, room: Bytes
) -> tuple[int, int]:
    """Code some rows of an interleaved level: its LL, or else its HL, LH and HH.

    ``dropped`` is by orientation. Return where the packet starts and ends in ``room``.
    """
    bits, count, end = np.zeros(_MAX_HEADER_BITS, np.uint8), 1, _MAX_HEADER_BITS
    bits[0] = 1  # The packet is not empty.
    for orientation in range(0, 1) if low_pass else range(1, 4):
        block = rows[orientation // 2 :: 2, orientation % 2 :: 2]
        if not block.size:
            continue
        length = write_block(block, dropped[orientation], room[end:])
        end += length
        bits[count] = length > 0  # whether the block is included
        count += 1
        if length:
            # Each tag tree has one node, so the count of zero planes is plain unary.
            count += planes - 1 - dropped[orientation]
            bits[count] = 1
            count += 2  # A 0 then says that there is one coding pass.
            width = FIRST_LENGTH_BITS
            while length >> width:
                bits[count] = 1
                count, width = count + 1, width + 1
            for place in range(width + 1):  # The 0 that ends the increments, then the length.
                bits[count + place] = length >> (width - place) & 1
            count += width + 1
    size = stuff_from_top(bits[:count], room)
    start = _MAX_HEADER_BITS - size
    for at in range(size):
        room[start + at] = room[at]
    return start, end
