"""Records that say exactly which samples had no data.

A record covers 32 rows of one strip and one group of bands. Lane 0 lists the group's first band,
and each other lane lists where its band differs from the first, which is usually nowhere. An entry
is a run of 32 pixels that differs from the run above it. Above a record's first row, all is zero.
"""

import numpy as np
from numpy.typing import NDArray

ROWS = 32
RUN_PIXELS = 32
ENTRY = np.dtype([("bits", "<u4"), ("run", "u1"), ("lane", "u1"), ("row", "<u2")])


def pack(missing: NDArray[np.bool_]) -> bytes:
    """The payload for (lanes, up to `ROWS` rows, a strip's columns); by row, run, then lane."""
    padded = np.pad(missing, ((0, 0), (1, 0), (0, -missing.shape[2] % RUN_PIXELS)))
    runs = np.packbits(np.ascontiguousarray(padded), axis=2, bitorder="little").view("<u4")
    runs[1:] ^= runs[0]
    runs = runs.transpose(1, 2, 0)
    rows, columns, lanes = np.nonzero(runs[1:] != runs[:-1])
    entries = np.empty(rows.size, ENTRY)
    entries["bits"] = runs[rows + 1, columns, lanes]
    entries["run"], entries["lane"], entries["row"] = columns, lanes, rows
    return entries.tobytes()


def unpack(payload: bytes, lanes: int, height: int, width: int) -> NDArray[np.bool_]:
    """Undo `pack`, for a piece of this size."""
    runs = np.zeros((lanes, height, -(-width // RUN_PIXELS)), "<u4")
    for bits, run, lane, row in np.frombuffer(payload, ENTRY).tolist():
        if lane >= lanes or row >= height or run >= runs.shape[2]:
            raise ValueError(
                f"a no-data record names lane {lane}, row {row}, run {run}, outside its strip"
            )
        runs[lane, row:, run] = bits
    runs[1:] ^= runs[0]
    return np.unpackbits(runs.view(np.uint8), axis=2, count=width, bitorder="little").view(bool)
