"""A payload's memory in a test, and the registers that name each buffer in it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.fpga import payload_memory, streams
from cloudsieve_golden import payload
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.interfaces.registers import Settings
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.survey import Survey


class Arena:
    """Hands out a memory's bytes at odd addresses, and finds writes that left their buffers."""

    def __init__(self, memory: NDArray[np.uint8], base: int, rng: np.random.Generator) -> None:
        memory[:] = rng.integers(256, size=memory.size)
        self.memory, self._base, self._rng, self._free = memory, base, rng, 0
        self._untouched, self._writable = memory.copy(), np.zeros(memory.size, bool)

    def _take(self, size: int) -> slice:
        start = self._free + int(self._rng.integers(8))
        self._free = start + size + payload.READ_MARGIN_BYTES
        assert self._free <= self.memory.size
        return slice(start, start + size)

    def put(self, content: NDArray[np.uint8]) -> int:
        place = self._take(content.size)
        self.memory[place] = self._untouched[place] = content.reshape(-1)
        return self._base + place.start

    def buffer(self, size: int) -> range:
        place = self._take(size)
        self._writable[place] = True
        return range(self._base + place.start, self._base + place.stop)

    def read(self, start: int, stop: int) -> bytes:
        return self.memory[start - self._base : stop - self._base].tobytes()

    def grid(self, coding: Coding, missing_bytes: int = 0) -> tuple[range, Settings]:
        """Room for pass 1's cells, and the writes that name it."""
        room = self.buffer(np.empty(cells.shape(coding), payload.CELL).nbytes - missing_bytes)
        start = payload.writes("cells_address", room.start)
        return room, start + payload.writes("cells_end", room.stop)

    def queues(self, sizes: Iterable[int]) -> tuple[list[range], Settings]:
        """Room for pass 2's records, and the writes that name it."""
        rooms = [self.buffer(size) for size in sizes]
        starts = payload.writes("queue_next", *(room.start for room in rooms))
        return rooms, starts + payload.writes("queue_end", *(room.stop for room in rooms))

    def mask(self, classes: NDArray[Any]) -> Settings:
        rows = payload_memory.mask_of(classes)
        start = payload.writes("mask_address", self.put(rows))
        return start + payload.writes("mask_row_bytes", rows.shape[1])

    def assert_no_stray_write(self) -> None:
        stray = np.flatnonzero((self.memory != self._untouched) & ~self._writable)
        assert not stray.size, f"{self._base + stray[0]:#x} was written, and is in no buffer"

    def assert_cells(self, room: range, expected: Survey, coding: Coding, despeckle: bool) -> None:
        found = payload_memory.survey_in(self.read(room.start, room.stop), coding)
        given = streams.planes_of(found, despeckle)
        for place, grid in streams.planes_of(expected, despeckle).items():
            assert (given[place] == grid).all(), f"the cells of plane and band {place} are wrong"
