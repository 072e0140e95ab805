"""zlib's CRC-32 as XOR gates."""

import zlib
from collections.abc import Callable

from amaranth import Cat, Value

CRC_BITS = 32
ONES = (1 << CRC_BITS) - 1


def advance(state: int, message: bytes) -> int:
    """The CRC register without the inversions at its ends, which makes it linear."""
    return zlib.crc32(message, state ^ ONES) ^ ONES


def linear(function: Callable[[int], int], value: Value) -> Value:
    """``function``, which must be linear over GF(2), as XOR gates."""
    columns = [function(1 << bit) for bit in range(len(value))]
    rows = [
        sum((column >> row & 1) << at for at, column in enumerate(columns))
        for row in range(CRC_BITS)
    ]
    return Cat((value & row).xor() for row in rows)
