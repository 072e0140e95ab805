"""JPEG 2000 packets of one layer (T.800, B.10), with one code-block for each sub-band."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cloudsieve_golden.coding.ht import MAX_SEGMENT_BYTES, Bytes, stuff_from_top, write_block

FIRST_LENGTH_BITS = 3  # the standard's Lblock before any increment
_MAX_HEADER_BITS = 256
PACKET_ROOM = _MAX_HEADER_BITS + 3 * MAX_SEGMENT_BYTES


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
