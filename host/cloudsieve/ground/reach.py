"""Which pixels a packet has a say in, and so which are incomplete without it."""

from collections.abc import Container

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.coding.parameters import BLOCK_ROWS, Coding
from cloudsieve_golden.formats.records import Place

Flags = NDArray[np.bool_]


def rows_reached(coding: Coding, resolution: int, packet_rows: Flags) -> Flags:
    """The rows of pixels that depend on the flagged packets of one resolution of a strip."""
    deepest = coding.level_of(resolution)
    line = np.repeat(packet_rows, 2 * BLOCK_ROWS[deepest])[: -(-coding.height >> deepest - 1)]
    if resolution == 0:
        line[1::2] = False
    for level in range(deepest, 0, -1):
        for step in reversed(SCHEMES[coding.wavelet].steps):
            padded = np.pad(line, 1, "reflect" if step.mirror else "constant")
            neighbours = padded[:-2] & bool(step.left) | padded[2:] & bool(step.right)
            line[step.parity :: 2] |= neighbours[step.parity :: 2]
        if level > 1:
            coarse, line = line, np.zeros(-(-coding.height >> level - 2), np.bool_)
            line[::2] = coarse
    return line


def due_resolutions(coding: Coding) -> int:
    """How many resolutions complete a pixel.

    Those that a byte budget omits are not missing, unless it leaves nothing but the preview.
    """
    return coding.kept_resolutions or coding.levels + 1


def missing_resolutions(coding: Coding, strip: int, arrived: Container[int]) -> NDArray[np.uint8]:
    """For each row of a strip, how many resolutions lack a packet; ``arrived`` holds addresses."""
    counts = np.zeros(coding.height, np.uint8)
    for resolution in range(due_resolutions(coding)):
        lost = [
            any(
                Place(resolution, strip, row, b).address not in arrived for b in range(coding.bands)
            )
            for row in range(coding.packet_rows(resolution))
        ]
        if any(lost):
            counts += rows_reached(coding, resolution, np.array(lost))
    return counts
