"""The shared memory behind a write-back cache, as unkind as a real one can be."""

import numpy as np
from numpy.typing import NDArray

from cloudsieve_firmware.orders import CACHE_LINE_BYTES, MEMORY_ADDRESS, Area


class CachedMemory:
    """The FPGA reads and writes ``ram``, and the processor ``seen``. Both lie at `MEMORY_ADDRESS`.

    The cache holds every line from the start, so the processor sees nothing of the FPGA's until it
    invalidates. It keeps a ``dirty`` line until it is cleaned, or until the worst moment: just
    before an invalidation, when it falls on what the FPGA has written.
    """

    def __init__(self, size: int, dirty: NDArray[np.uint8]) -> None:
        self.ram, self.seen = np.zeros(size, np.uint8), np.zeros(size, np.uint8)
        self._ram_lines = self.ram.reshape(-1, CACHE_LINE_BYTES)
        self._seen_lines = self.seen.reshape(-1, CACHE_LINE_BYTES)
        self._dirty = dirty[: len(self._ram_lines)]

    def clean(self, area: Area) -> None:
        lines = _lines_of(area)
        written = lines.start + np.flatnonzero(self._dirty[lines])
        self._ram_lines[written], self._dirty[written] = self._seen_lines[written], 0

    def invalidate(self, area: Area) -> None:
        self.clean(area)
        self._seen_lines[_lines_of(area)] = self._ram_lines[_lines_of(area)]


def within(memory: NDArray[np.uint8], area: Area) -> NDArray[np.uint8]:
    return memory[area.address - MEMORY_ADDRESS :][: area.bytes]


def _lines_of(area: Area) -> slice:
    start = area.address - MEMORY_ADDRESS
    end = start + area.bytes if area.bytes else 0
    return slice(start // CACHE_LINE_BYTES, -(-end // CACHE_LINE_BYTES))
