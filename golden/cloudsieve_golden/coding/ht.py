"""The HT cleanup pass of JPEG 2000 Part 15, which alone codes every bit plane that it is given.

Names and clause numbers are those of ITU-T T.814, which describes the decoder. The three bit
streams (MagSgn, MEL and VLC) are first written plain, then stuffed and joined. Each ends on its
own byte, padded with zeros. Each step runs over all of a block's quads, so that it vectorises.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import leading_zeros
from numba.np.numpy_support import carray
from numpy.typing import NDArray

from cloudsieve_golden.coding.ht_tables import CXTVLC_CODES, MEL_EXPONENTS, SCUP_BITS, UVLC_CODES
from cloudsieve_golden.coding.intrinsics import load_word, on_stack, store_word

Bytes = NDArray[np.uint8]
Stream = tuple[int, int]  # the bits written so far, and the last byte's while it is unfinished

MAX_WIDTH, MAX_HEIGHT = 128, 32
MAX_SEGMENT_BYTES = 5 * MAX_WIDTH * MAX_HEIGHT
# A block's quads lie row after row, with empty ones above and between the rows as neighbours.
_QUADS = (MAX_WIDTH // 2 + 2) * (MAX_HEIGHT // 2 + 2)
_MEL_EXPONENTS = np.array(MEL_EXPONENTS)
_CXTVLC = (CXTVLC_CODES @ [1, 1 << 7, 1 << 10]).astype(np.uint16).ravel()
_EACH_BYTE = 0x01010101010101  # times a byte gives seven of them


def _uvlc_pair(first_row: int, first: int, second: int) -> int:
    """The U-VLC codes (7.3.6) of a quad-pair's residuals, with their length from bit 16 up.

    Both prefixes come before both suffixes. In the first row, MEL has said whether both residuals
    exceed 2, which allows shorter codes.
    """
    less = 2 if first_row and min(first, second) > 2 else 0
    one, other = UVLC_CODES[first - less].tolist(), UVLC_CODES[second - less].tolist()
    if first_row and first > 2 and 0 < second <= 2:
        other = [second - 1, 1, 0, 0]
    code = length = 0
    for bits, count in (one[:2], other[:2], one[2:], other[2:]):
        code, length = code | bits << length, length + count
    return code | length << 16


_UVLC_PAIRS = np.array([_uvlc_pair(*key) for key in np.ndindex(2, 32, 32)], np.int32)


def encode_block(coefficients: NDArray[Any], dropped: int = 0) -> bytes:
    """The cleanup segment of a block less its lowest planes; empty if nothing is left."""
    segment = np.empty(MAX_SEGMENT_BYTES, np.uint8)
    return segment[: write_block(coefficients.astype(np.int32), dropped, segment)].tobytes()


@njit(cache=True, nogil=True, inline="always")
def _quads(kind: Any) -> NDArray[Any]:
    return carray(on_stack(kind, _QUADS), _QUADS)


@njit(cache=True, nogil=True, inline="always")
def _put(data: Bytes, stream: Stream, code: int, length: int) -> Stream:
    """Append up to 56 bits, from bit 0 up."""
    position, pending = stream
    pending |= code << (position & 7)
    store_word(data, position >> 3, pending)
    return position + length, pending >> ((position & 7) + length & 56)


@njit(cache=True, nogil=True, inline="always")
def _peek(data: Bytes, position: int) -> int:
    """The next 56 bits."""
    return load_word(data, position >> 3) >> (position & 7) & (1 << 56) - 1


@njit(cache=True, nogil=True, inline="always")
def _to_magsgn(
    samples: NDArray[np.int32], exponents: NDArray[np.int32], count: int, dropped: int
) -> None:
    """Turn samples into their MagSgn values v_n (7.3.8), and give their exponents E_n (7.3.2)."""
    for q in range(count):
        magnitude = np.int32(np.uint32(np.int32(abs(samples[q]))) >> np.uint32(dropped & 31))
        samples[q] = 2 * (magnitude - 1) + (samples[q] < 0)
        bit_length = 32 - leading_zeros(np.int32(2 * magnitude - 1))  # type: ignore[call-arg]
        exponents[q] = bit_length if magnitude else 0


@njit(cache=True, nogil=True, inline="always")
def _magsgn_code(value: int, exponent: int, bound: int, implied: int) -> tuple[Any, Any]:
    """A sample's bits and their number m_n. ``implied`` is its bit of emb_k."""
    length = np.int32(bound - implied if exponent else 0)
    return np.uint32(value & (1 << (length & 31)) - 1), length


@njit(cache=True, nogil=True, inline="always")
def _larger(first: Any, second: Any) -> Any:
    """`max` in 32 bits. numba widens sums to 64, which would halve a vector's lanes."""
    return max(np.int32(first), np.int32(second))


@njit(cache=True, nogil=True)
def write_block(block: NDArray[np.int32], dropped: int, segment: Bytes) -> int:
    """`encode_block` into `MAX_SEGMENT_BYTES` of room; return the segment's length, Lcup."""
    height, width = block.shape
    if height > MAX_HEIGHT or width > MAX_WIDTH:
        raise ValueError("a code-block is too large")
    across, down = (width + 1) // 2, (height + 1) // 2
    pitch = across + 2
    first, count = pitch + 1, pitch * down  # where the block's own quads start, and how many

    # A quad's samples 0 to 3 are its upper left, lower left, upper right and lower right.
    v0, v1, v2, v3 = _quads(np.int32), _quads(np.int32), _quads(np.int32), _quads(np.int32)
    e0, e1, e2, e3 = _quads(np.int32), _quads(np.int32), _quads(np.int32), _quads(np.int32)
    for q in range(first + count):
        v0[q] = v1[q] = v2[q] = v3[q] = 0
    for y in range(height):
        row, at = block[y], first + (y >> 1) * pitch
        left, right = (v1[at:], v3[at:]) if y & 1 else (v0[at:], v2[at:])
        for q in range(width // 2):
            left[q], right[q] = row[2 * q], row[2 * q + 1]
        if width & 1:
            left[across - 1] = row[width - 1]
    _to_magsgn(v0, e0, first + count, dropped)
    _to_magsgn(v1, e1, first + count, dropped)
    _to_magsgn(v2, e2, first + count, dropped)
    _to_magsgn(v3, e3, first + count, dropped)
    patterns, significant = _quads(np.int32), np.int32(0)  # of significance, rho
    for q in range(first + count):
        patterns[q] = (e0[q] > 0) | (e1[q] > 0) << 1 | (e2[q] > 0) << 2 | (e3[q] > 0) << 3
        significant = np.int32(significant | patterns[q])
    if not significant:
        return 0

    # From here on, quad 0 is the block's first.
    far_west, north_west, north_east, far_east = e3, e1[1:], e3[1:], e1[2:]
    v0, v1, v2, v3 = v0[first:], v1[first:], v2[first:], v3[first:]
    e0, e1, e2, e3 = e0[first:], e1[first:], e2[first:], e3[first:]
    previous, patterns = patterns[first - 1 :], patterns[first:]
    bounds, residuals, keys = _quads(np.int32), _quads(np.int32), _quads(np.int32)
    for q in range(count):
        # The context c_q (7.3.5) and the exponent predictor kappa_q (7.3.7).
        west, east = _larger(far_west[q], north_west[q]), _larger(north_east[q], far_east[q])
        rho, before, later_row = patterns[q], previous[q], np.int32(q) >= np.int32(pitch)
        below = (west > 0) | (before > 3) << 1 | (east > 0) << 2
        context = np.int32(below if later_row else before >> 1 | before & 1)
        gamma = np.int32(rho & (rho - 1))  # Several samples are significant.
        kappa = _larger(1, _larger(west, east) - 1 if gamma else 1)
        bound = _larger(kappa, _larger(_larger(e0[q], e1[q]), _larger(e2[q], e3[q])))  # U_q
        emb = (
            (e0[q] == bound) | (e1[q] == bound) << 1 | (e2[q] == bound) << 2 | (e3[q] == bound) << 3
        )
        bounds[q], residuals[q] = bound, bound - kappa  # u_q
        keys[q] = later_row << 11 | context << 8 | rho << 4 | (emb if bound > kappa else 0)
    codewords = _quads(np.int32)
    for q in range(count):
        codewords[q] = _CXTVLC[np.uint32(keys[q])]

    # Each column of a quad becomes one MagSgn code.
    left_codes, right_codes = _quads(np.int64), _quads(np.int64)
    left_lengths, right_lengths = _quads(np.int32), _quads(np.int32)
    for q in range(count):
        emb_k = codewords[q] >> 10
        code_0, m_0 = _magsgn_code(v0[q], e0[q], bounds[q], emb_k & 1)
        code_1, m_1 = _magsgn_code(v1[q], e1[q], bounds[q], emb_k >> 1 & 1)
        code_2, m_2 = _magsgn_code(v2[q], e2[q], bounds[q], emb_k >> 2 & 1)
        code_3, m_3 = _magsgn_code(v3[q], e3[q], bounds[q], emb_k >> 3 & 1)
        left_codes[q], left_lengths[q] = code_0 | np.int64(code_1) << m_0, m_0 + m_1
        right_codes[q], right_lengths[q] = code_2 | np.int64(code_3) << m_2, m_2 + m_3
    magsgn, magsgn_stream = carray(on_stack(np.uint8, MAX_SEGMENT_BYTES), MAX_SEGMENT_BYTES), (0, 0)
    for q in range(count):
        magsgn_stream = _put(magsgn, magsgn_stream, left_codes[q], left_lengths[q])
        magsgn_stream = _put(magsgn, magsgn_stream, right_codes[q], right_lengths[q])
    store_word(magsgn, magsgn_stream[0] >> 3, magsgn_stream[1])

    pcup = _stuff_magsgn(magsgn, magsgn_stream[0], segment)
    return pcup + _write_suffix(keys, codewords, residuals, across, down, segment[pcup:])


@njit(cache=True, nogil=True)
def _write_suffix(
    keys: NDArray[np.int32],
    codewords: NDArray[np.int32],
    residuals: NDArray[np.int32],
    across: int,
    down: int,
    suffix: Bytes,
) -> int:
    """7.1.1: after MagSgn come MEL, and VLC backwards. Return their length, Scup."""
    vlc = carray(on_stack(np.uint8, MAX_SEGMENT_BYTES), MAX_SEGMENT_BYTES)
    stream = _put(vlc, (0, 0), (1 << SCUP_BITS) - 1, SCUP_BITS)  # Ones hold the place of Scup.
    symbols, symbol_count = carray(on_stack(np.uint8, MAX_SEGMENT_BYTES), MAX_SEGMENT_BYTES), 0
    for row in range(down):
        start = row * (across + 2)
        for pair in range((across + 1) // 2):
            code, length = 0, 0
            for member in range(2):
                q = np.uint32(start + 2 * pair + member)
                if 2 * pair + member < across:
                    if not keys[q] >> 8 & 7:  # In the all-zero context, MEL says if rho is 0.
                        symbols[symbol_count] = keys[q] >> 4 & 15 != 0
                        symbol_count += 1
                    code |= (codewords[q] & 127) << length
                    length += codewords[q] >> 7 & 7
            # The residuals follow both codewords of a quad-pair (7.3.4).
            first, second = residuals[np.uint32(q - 1)], residuals[q]
            if row == 0 and first and second:
                symbols[symbol_count] = min(first, second) > 2
                symbol_count += 1
            uvlc = _UVLC_PAIRS[np.uint32((row == 0) << 10 | first << 5 | second)]
            stream = _put(vlc, stream, code | (uvlc & 0xFFFF) << length, length + (uvlc >> 16))
    store_word(vlc, stream[0] >> 3, stream[1])

    mel_end = _write_mel(symbols[:symbol_count], suffix)
    stuffed = _stuff_vlc(vlc, stream[0], symbols)
    scup = mel_end + stuffed
    for at in range(stuffed):
        suffix[np.uint32(scup - 1 - at)] = symbols[at]
    suffix[scup - 1] = scup >> 4
    suffix[scup - 2] = suffix[scup - 2] & 0xF0 | scup & 0x0F
    return scup


@njit(cache=True, nogil=True)
def _stuff_magsgn(data: Bytes, bits: int, out: Bytes) -> int:
    """7.1.2: the byte after 0xFF carries seven bits, and is written even if all are padding."""
    position, size, byte = 0, 0, 0
    while position < bits or byte == 0xFF:
        word = _peek(data, position)
        # Adding 1 to a byte's low seven bits reaches its top bit only if they are all ones.
        full_bytes = (word & 0x7F * _EACH_BYTE) + _EACH_BYTE & word & 0x80 * _EACH_BYTE
        if byte != 0xFF and not full_bytes and position + 56 <= bits:
            store_word(out, size, word)
            position, size = position + 56, size + 7
            continue
        taken = 7 if byte == 0xFF else 8
        out[size] = byte = word & (1 << taken) - 1
        position, size = position + taken, size + 1
    return size


@njit(cache=True, nogil=True)
def _stuff_vlc(data: Bytes, bits: int, out: Bytes) -> int:
    """7.1.4: after a byte above 0x8F, seven ones make a byte on their own."""
    position, size, byte = 0, 0, 0
    while position < bits:
        word = _peek(data, position)
        seven_ones = (word & 0x7F * _EACH_BYTE) + _EACH_BYTE & 0x80 * _EACH_BYTE
        if not seven_ones and position + 56 <= bits:
            store_word(out, size, word)
            position, size, byte = position + 56, size + 7, word >> 48
            continue
        following = word & 0xFF
        short = byte > 0x8F and following & 0x7F == 0x7F
        byte = 0x7F if short else following
        position += 8 - short
        out[size] = byte
        size += 1
    return size


@njit(cache=True, nogil=True)
def _write_mel(symbols: Bytes, out: Bytes) -> int:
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
