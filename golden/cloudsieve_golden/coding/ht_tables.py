"""The code tables of the HT cleanup pass.

The values are those of ITU-T T.814 (ISO/IEC 15444-15); `ht_cxtvlc.csv` has its Annex C.
Codes are integers whose bit 0 is sent first.
"""

import csv
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

MEL_EXPONENTS = (0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5)  # MEL_E, Table 2
# The suffix is a segment's MEL and VLC bytes. Its length, Scup, ends the segment (7.1.1).
MAX_SUFFIX_BYTES, SCUP_BITS = 4079, 12


def _cxtvlc_codes() -> NDArray[np.uint8]:
    codes = np.zeros((2, 8, 16, 16, 3), np.uint8)
    cost: dict[tuple[int, ...], int] = {}
    for row in csv.DictReader((files(__package__) / "ht_cxtvlc.csv").read_text().splitlines()):
        bits = row.pop("bits")
        table, context, rho, u_off, emb_k, emb_1 = map(int, row.values())
        for emb in range(1, 16) if u_off else [0]:
            # Several rows may fit a quad; each bit of `emb_k` saves one bit of MagSgn.
            key, net_bits = (table, context, rho, emb), len(bits) - emb_k.bit_count()
            fits = emb & ~rho == 0 and emb & emb_k == emb_1
            if fits and net_bits < cost.get(key, 8):
                cost[key] = net_bits
                codes[key] = int(bits[::-1], 2), len(bits), emb_k
    return codes


def _uvlc_code(residual: int) -> tuple[int, int, int, int]:
    if residual < 3:
        return residual, residual, 0, 0
    return (0b100, 3, residual - 3, 1) if residual < 5 else (0b000, 3, residual - 5, 5)


# 7.3.5: [0 for the first row of quads or else 1, context c_q, significance pattern rho, EMB
# pattern] -> the codeword, its length, and emb_k: the samples whose EMB bit the codeword conveys.
# The EMB pattern marks the samples whose exponent reaches the bound U_q; it is 0 if u_q is.
CXTVLC_CODES = _cxtvlc_codes()
# 7.3.6: [unsigned residual u_q] -> prefix, its length, suffix, its length.
UVLC_CODES = np.array([_uvlc_code(residual) for residual in range(32)], np.uint8)
