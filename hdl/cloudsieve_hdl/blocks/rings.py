"""Where coefficients wait: a ring of row pairs for each level, in two banks of one memory.

A *bay* holds one pair of rows of each of a level's sub-bands. Even and odd rows go to different
banks, so a column of a quad is one read.
"""

from amaranth import Cat, Value
from amaranth.lib import data

from cloudsieve_golden.coding.parameters import BLOCK_ROWS, MAX_LEVELS, MAX_STRIP_WIDTH, Orientation
from cloudsieve_hdl.layouts import LEVELS, PLACE, X_BITS

# Bays beyond one row of code-blocks, which take what arrives while that row waits to be coded.
_SPARE_BAYS = {1: 8, 2: 4, 3: 4, 4: 2}
BAYS = {level: BLOCK_ROWS[level] // 2 + _SPARE_BAYS[level] for level in LEVELS}
BAY = range(max(BAYS.values()))


def _lay_out() -> tuple[dict[tuple[int, int], int], int]:
    sizes = {level: BAYS[level] * (MAX_STRIP_WIDTH >> level) for level in LEVELS}
    bases: dict[tuple[int, int], int] = {}
    end = 0
    for level in LEVELS:
        for orientation in list(Orientation)[1:]:
            bases[level, orientation], end = end, end + sizes[level]
    # Only the deepest level keeps its LL, so all share one area; it is never level 1.
    bases |= {(level, Orientation.LL): end for level in LEVELS}
    return bases, end + max(sizes[level] for level in LEVELS[1:])


BASES, BANK_WORDS = _lay_out()

# A *shelf* is a full row of a level's code-blocks, ready to be coded. `last_x` and `last_y` count
# positions of the level with its sub-bands interleaved.
SHELF = data.StructLayout(
    {
        "level": range(MAX_LEVELS + 1),
        "bay": BAY,
        "last_x": X_BITS,
        "last_y": range(2 * max(BLOCK_ROWS.values())),
        "strip": PLACE["strip"].shape,
        "row": PLACE["row"].shape,
    }
)


def offset(level: int, bay: Value, x: Value) -> Value:
    """A coefficient's address, from its sub-band's base."""
    return Cat(x[: X_BITS - level], bay)
