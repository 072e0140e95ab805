"""The HT cleanup pass of JPEG 2000 Part 15, which alone codes every bit plane that it is given.

Names and clause numbers are those of ITU-T T.814, which describes the decoder. The three bit
streams (MagSgn, MEL and VLC) are first written plain, then stuffed and joined. Each ends on its
own byte, padded with zeros.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import leading_zeros
from numpy.typing import NDArray

from cloudsieve_golden.ht_tables import CXTVLC_CODES, MEL_EXPONENTS, SCUP_BITS, UVLC_CODES

Bytes = NDArray[np.uint8]
Words = NDArray[np.int64]  # a plain bit stream, 32 bits to a word

_MEL_EXPONENTS = np.array(MEL_EXPONENTS)


def encode_block(coefficients: NDArray[Any], dropped: int = 0) -> bytes:
    """The cleanup segment of a block less its lowest planes; empty if nothing is left."""
    height, width = coefficients.shape
    # Zeros complete the quads, and the pair of quads, at the block's edges.
    padded = np.zeros((height + height % 2, width + -width % 4), np.int32)
    padded[:height, :width] = coefficients
    return _encode(padded, (width + 1) // 2, dropped).tobytes()


@njit(cache=True, nogil=True, inline="always")
def _put(words: Words, position: int, code: int, length: int) -> int:
    shifted = np.int64(code) << (position & 31)
    words[position >> 5] |= shifted & 0xFFFFFFFF
    words[(position >> 5) + 1] = shifted >> 32
    return position + length


@njit(cache=True, nogil=True, inline="always")
def _peek(words: Words, position: int) -> int:
    pair = words[position >> 5] | words[(position >> 5) + 1] << 32
    return (pair >> (position & 31)) & 0xFF


@njit(cache=True, nogil=True)
def _encode(block: NDArray[np.int32], quads_across: int, dropped: int) -> Bytes:
    height, width = block.shape
    # The magnitude exponents E_n (7.3.2) have a border of zeros: one row above, one column before
    # and two after. `values` are the MagSgn values v_n (7.3.8).
    exponents = np.zeros((height + 1, width + 3), np.int32)
    values = np.empty((height, width), np.int32)
    for y in range(height):
        for x in range(width):
            magnitude = np.int32(abs(block[y, x]) >> dropped)
            values[y, x] = 2 * (magnitude - 1) + (block[y, x] < 0)
            bit_length = 32 - leading_zeros(np.int32(2 * magnitude - 1))  # type: ignore[call-arg]
            exponents[y + 1, x + 1] = bit_length if magnitude else 0
    if not exponents.any():
        return np.empty(0, np.uint8)

    magsgn, magsgn_bits = np.zeros(block.size + 3, np.int64), 0
    vlc = np.zeros(block.size // 8 + 4, np.int64)
    vlc_bits = _put(vlc, 0, (1 << SCUP_BITS) - 1, SCUP_BITS)  # Ones hold the place of Scup.
    symbols, symbol_count = np.empty(block.size // 2, np.bool_), 0  # of MEL
    for y in range(0, height, 2):
        above, top, bottom = exponents[y], exponents[y + 1], exponents[y + 2]
        previous_rho, first_residual = 0, 0
        for quad in range(quads_across):
            x = 2 * quad
            quad_exponents = (top[x + 1], bottom[x + 1], top[x + 2], bottom[x + 2])
            rho = 0  # the significance pattern
            for n in range(4):
                rho |= (quad_exponents[n] > 0) << n
            # The context c_q (7.3.5) and the exponent predictor kappa_q (7.3.7).
            if y == 0:
                context, kappa = previous_rho >> 1 | previous_rho & 1, 1
            else:
                north_west = max(above[x], above[x + 1])
                north_east = max(above[x + 2], above[x + 3])
                context = (north_west > 0) | (previous_rho > 3) << 1 | (north_east > 0) << 2
                gamma = rho & (rho - 1)  # Several samples are significant.
                kappa = max(1, max(north_west, north_east) - 1) if gamma else 1
            previous_rho = rho
            exponent_bound = max(kappa, max(quad_exponents))  # U_q
            residual, emb = exponent_bound - kappa, 0  # u_q, and the EMB pattern
            for n in range(4):
                emb |= ((quad_exponents[n] == exponent_bound) & (residual > 0)) << n

            if context == 0:  # the all-zero context
                symbols[symbol_count] = rho != 0
                symbol_count += 1
            cxtvlc = CXTVLC_CODES[min(y, 1), context, rho, emb]
            vlc_bits, emb_k = _put(vlc, vlc_bits, cxtvlc[0], cxtvlc[1]), cxtvlc[2]
            for n in range(4):
                length = (exponent_bound - (emb_k >> n & 1)) * (rho >> n & 1)  # m_n
                code = values[y + (n & 1), x + (n >> 1)] & ((1 << length) - 1)
                magsgn_bits = _put(magsgn, magsgn_bits, code, length)

            # The residuals follow both codewords of a quad-pair (7.3.4).
            if quad % 2 == 0:
                first_residual, residual = residual, 0
                if quad + 1 < quads_across:
                    continue
            if y == 0 and first_residual and residual:
                symbols[symbol_count] = min(first_residual, residual) > 2
                symbol_count += 1
            vlc_bits = _put_uvlc(vlc, vlc_bits, first_residual, residual, y == 0)

    # 7.1.1: MagSgn takes the first Pcup bytes; MEL, and VLC backwards, take the other Scup.
    segment = np.empty(5 * block.size + 16, np.uint8)
    pcup = _stuff_magsgn(magsgn, magsgn_bits, segment)
    mel_end = pcup + _write_mel(symbols[:symbol_count], segment[pcup:])
    lcup = mel_end + _stuff_vlc(vlc, vlc_bits, segment[mel_end:])
    segment[mel_end:lcup] = segment[mel_end:lcup][::-1].copy()
    scup = lcup - pcup
    segment[lcup - 1] = scup >> 4
    segment[lcup - 2] = segment[lcup - 2] & 0xF0 | scup & 0x0F
    return segment[:lcup]


@njit(cache=True, nogil=True, inline="always")
def _put_uvlc(vlc: Words, position: int, first: int, second: int, first_row: bool) -> int:
    """The U-VLC codes (7.3.6) of a quad-pair's residuals: both prefixes, then both suffixes.

    In the first row, MEL has said whether both exceed 2, which allows shorter codes.
    """
    short_second = first_row and first > 2 and 0 < second <= 2
    if first_row and first > 2 and second > 2:
        first, second = first - 2, second - 2
    one, other = UVLC_CODES[first], UVLC_CODES[second]
    position = _put(vlc, position, one[0], one[1])
    if short_second:
        position = _put(vlc, position, second - 1, 1)
    else:
        position = _put(vlc, position, other[0], other[1])
    position = _put(vlc, position, one[2], one[3])
    return _put(vlc, position, other[2], other[3])


@njit(cache=True, nogil=True)
def _stuff_magsgn(words: Words, bits: int, out: Bytes) -> int:
    """7.1.2: the byte after 0xFF carries seven bits, and is written even if all are padding."""
    position, size, byte = 0, 0, 0
    while position < bits or byte == 0xFF:
        if byte == 0xFF:
            byte = _peek(words, position) & 0x7F
            position += 7
        else:
            byte = _peek(words, position)
            position += 8
        out[size] = byte
        size += 1
    return size


@njit(cache=True, nogil=True)
def _stuff_vlc(words: Words, bits: int, out: Bytes) -> int:
    """7.1.4: after a byte above 0x8F, seven ones make a byte on their own."""
    position, size, byte = 0, 0, 0
    while position < bits:
        following = _peek(words, position)
        short = byte > 0x8F and following & 0x7F == 0x7F
        byte = 0x7F if short else following
        position += 8 - short
        out[size] = byte
        size += 1
    return size


@njit(cache=True, nogil=True)
def _write_mel(symbols: NDArray[np.bool_], out: Bytes) -> int:
    """7.3.3: the adaptive code for runs of zero symbols; ``k`` is its state."""
    bits, count = np.empty(6 * symbols.size + 1, np.uint8), 0
    k, run = 0, 0
    for symbol in symbols:
        exponent = _MEL_EXPONENTS[k]
        if symbol:
            for place in range(exponent, -1, -1):  # The run is below 2^exponent: a 0 leads.
                bits[count] = run >> place & 1
                count += 1
            k, run = max(0, k - 1), 0
        elif run + 1 == 1 << exponent:
            bits[count] = 1
            count += 1
            k, run = min(_MEL_EXPONENTS.size - 1, k + 1), 0
        else:
            run += 1
    bits[count] = 1  # closes an unfinished run
    return stuff_from_top(bits[: count + (run > 0)], out)


@njit(cache=True, nogil=True)
def stuff_from_top(bits: Bytes, out: Bytes) -> int:
    """Pack bits from each byte's top, as MEL and packet headers do; return the bytes written.

    7.1.3: the byte after 0xFF carries seven bits, and is written even if all are padding.
    """
    position, size, byte = 0, 0, 0
    while position < bits.size or byte == 0xFF:
        room, byte = 7 if byte == 0xFF else 8, 0
        for index in range(position, position + room):
            byte = byte << 1 | (bits[index] if index < bits.size else 0)
        position += room
        out[size] = byte
        size += 1
    return size
