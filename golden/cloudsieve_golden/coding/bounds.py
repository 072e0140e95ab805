"""The maximum sizes of a coefficient and a code-block, which size the FPGA's words and buffers."""

from functools import cache

from cloudsieve_golden.coding import gains
from cloudsieve_golden.coding.ht_tables import CXTVLC_CODES, MEL_EXPONENTS, SCUP_BITS, UVLC_CODES
from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.coding.parameters import BLOCK_ROWS, MAX_DEPTH, MAX_LEVELS, MAX_STRIP_WIDTH

BLOCK_SAMPLES = max(rows * (MAX_STRIP_WIDTH >> level) for level, rows in BLOCK_ROWS.items())
_QUADS = BLOCK_SAMPLES // 4
_FIRST_ROW_PAIRS = MAX_STRIP_WIDTH // 8


def _stuffed_bytes(bits: int) -> int:
    """At worst every other byte holds seven bits. Padding and a final 0xFF add a byte each."""
    return 2 * bits // 15 + 2


def _mel_bits(symbols: int) -> int:
    """The longest output over every sequence of symbols, by dynamic programming.

    Zeros before a 1 use up symbols without adding bits, so the longest output is made only of
    complete runs and lone 1s.
    """
    top = len(MEL_EXPONENTS) - 1
    longest = [[0] * (top + 1)]
    for left in range(1, symbols + 1):
        longest.append(
            [
                max(
                    1 + exponent + longest[left - 1][max(0, state - 1)],
                    1 + longest[max(0, left - (1 << exponent))][min(top, state + 1)],
                )
                for state, exponent in enumerate(MEL_EXPONENTS)
            ]
        )
    return longest[symbols][0]


_QUAD_VLC_BITS = int(CXTVLC_CODES[..., 1].max() + UVLC_CODES[:, 1::2].sum(axis=1).max())
MEL_BYTES = _stuffed_bytes(_mel_bits(_QUADS + _FIRST_ROW_PAIRS))
VLC_BYTES = _stuffed_bytes(SCUP_BITS + _QUADS * _QUAD_VLC_BITS)


@cache
def word_bits(depth: int = MAX_DEPTH) -> int:
    """Bits of a signed word that holds any wavelet's coefficients of ``depth``-bit samples."""
    peak = (1 << depth) - 1  # of a sample in pass 1, or a colour difference in pass 2
    return max(gains.coefficient_bound(name, MAX_LEVELS, peak) for name in SCHEMES).bit_length() + 1


def block_bytes(depth: int = MAX_DEPTH) -> int:
    """A sample's MagSgn value is no wider than its coefficient."""
    return _stuffed_bytes(BLOCK_SAMPLES * word_bits(depth)) + MEL_BYTES + VLC_BYTES
