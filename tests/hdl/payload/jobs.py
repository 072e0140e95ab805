"""Random frames as sensors store them, and the registers and buffers of a pass over one."""

from dataclasses import dataclass
from math import lcm

import numpy as np

from cloudsieve_golden import payload
from cloudsieve_golden.payload import BandLayout, FrameLayout, Packing
from cloudsieve_golden.screening import cells

INTERLEAVES = ("band", "line", "pixel", "bayer")
PACKINGS = ("words", "top", "bits", "mipi", "gige")


def packed_rows(samples, bits, packing):
    """Each row of ``samples`` as bytes, built bit by bit."""

    def spread(values, first, count):
        return (values[..., None] >> np.arange(first, first + count) & 1).astype(np.uint8)

    rows = len(samples)
    if packing == Packing.MIPI:
        group = lcm(bits, 8) // bits
        groups = np.pad(samples, ((0, 0), (0, -samples.shape[1] % group))).reshape(rows, -1, group)
        fields = spread(groups, bits - 8, 8), spread(groups, 0, bits - 8)
        stream = np.concatenate([field.reshape(*groups.shape[:2], -1) for field in fields], axis=2)
    elif packing == Packing.GIGE:
        pairs = np.pad(samples, ((0, 0), (0, samples.shape[1] % 2))).reshape(rows, -1, 2)
        first, second = np.moveaxis(spread(pairs, 0, bits), 2, 0)
        stream = np.concatenate([first[..., 4:], first[..., :4], second], axis=2)
    else:
        stream = spread(samples, 0, bits)[..., :: -1 if packing == Packing.BIG else 1]
    order = "big" if packing == Packing.BIG else "little"
    return np.packbits(stream.reshape(rows, -1), axis=1, bitorder=order)


def stored_frame(rng, pixels, depth, interleave, style, offsets, spare_bands=True):
    """Aligned ``pixels`` as a frame store's bytes, with noise in all that is not a sample."""
    count, height, width = pixels.shape
    packing = Packing[style.upper()] if style in ("mipi", "gige") else Packing(int(rng.integers(2)))
    bits = depth if style in ("bits", "mipi") or depth == 8 else 16
    bits = 12 if style == "gige" else bits
    low_bits = bits - depth if style in ("top", "gige") else 0
    shifts = [(0, 0)] * count
    if offsets:
        shifts = [
            (int(rng.integers(-height, height)), int(rng.integers(-width, width))) for _ in pixels
        ]
        shifts[-1] = shifts[0]
    raw = np.stack(
        [np.roll(band, shift, (0, 1)) for band, shift in zip(pixels, shifts, strict=True)]
    )
    noise = rng.integers(1 << bits, size=raw.shape) & ~((1 << depth) - 1 << low_bits)
    raw = (raw.astype(np.int64) % (1 << depth)) << low_bits | noise
    if style == "gige" and depth == 10:  # The unused bits lie above the low ones.
        raw = raw & ~15 | raw >> 2 & 3 | (raw & 3) << 2

    # A line holds `across` bands side by side. Some bands may be stored and never read.
    spare = int(rng.choice([0, 0, 1, 16 - count])) * spare_bands
    across = {"pixel": count + spare, "bayer": 2}.get(interleave, 1)
    kinds = -(-count // across)
    slots = rng.permutation(kinds * across)[:count]
    planes = rng.integers(1 << bits, size=(kinds * across, height, width))
    planes[slots] = raw
    lines = planes.reshape(kinds, across, height, width).transpose(0, 2, 3, 1)
    lines = packed_rows(lines.reshape(kinds * height, -1), bits, packing).reshape(kinds, height, -1)
    header, padding = (int(each) for each in rng.integers(12, size=2))
    padded = rng.integers(
        256, size=(kinds, height, header + lines.shape[2] + padding), dtype=np.uint8
    )
    padded[..., header : header + lines.shape[2]] = lines
    line_bytes = padded.shape[2]
    kind_bytes, row_bytes = line_bytes * height, line_bytes
    if interleave != "band":
        padded, kind_bytes, row_bytes = padded.transpose(1, 0, 2), line_bytes, line_bytes * kinds
    bands = tuple(
        BandLayout(header + int(slot) // across * kind_bytes, int(slot) % across * bits, dx, dy)
        for slot, (dy, dx) in zip(slots, shifts, strict=True)
    )
    layout = FrameLayout(width, height, row_bytes, bands, across * bits, bits, low_bits, packing)
    return padded.reshape(-1), layout


def class_rows(classes):
    """Two bits a cell, from bit 0 up."""
    bits = classes[..., None] >> np.arange(2) & 1
    return np.packbits(bits.reshape(len(classes), -1), axis=1, bitorder="little")


@dataclass
class Arena:
    """Hands out a memory's bytes at odd addresses, and finds writes that left their buffers."""

    memory: np.ndarray
    base: int
    rng: np.random.Generator

    def __post_init__(self):
        self.memory[:] = self.rng.integers(256, size=self.memory.size)
        self.untouched, self.free = self.memory.copy(), 0
        self.writable = np.zeros(self.memory.size, bool)

    def _take(self, size):
        start = self.free + int(self.rng.integers(8))
        self.free = start + size + payload.READ_MARGIN_BYTES
        assert self.free <= self.memory.size
        return slice(start, start + size)

    def put(self, content):
        place = self._take(content.size)
        self.memory[place] = self.untouched[place] = content.reshape(-1)
        return self.base + place.start

    def buffer(self, size):
        place = self._take(size)
        self.writable[place] = True
        return range(self.base + place.start, self.base + place.stop)

    def read(self, start, stop):
        return self.memory[start - self.base : stop - self.base].tobytes()

    def assert_no_stray_write(self):
        assert not np.flatnonzero((self.memory != self.untouched) & ~self.writable).tolist()

    def grid(self, coding, missing_bytes=0):
        """Room for pass 1's cells, and the writes that name it."""
        room = self.buffer(
            int(np.prod(cells.shape(coding))) * payload.CELL.itemsize - missing_bytes
        )
        return room, payload.writes("cells_address", room.start) + payload.writes(
            "cells_end", room.stop
        )

    def queues(self, sizes):
        """Room for pass 2's records, and the writes that name it."""
        rooms = [self.buffer(size) for size in sizes]
        starts = payload.writes("queue_next", *(room.start for room in rooms))
        return rooms, starts + payload.writes("queue_end", *(room.stop for room in rooms))

    def mask(self, classes):
        rows = class_rows(classes)
        return payload.writes("mask_address", self.put(rows)) + payload.writes(
            "mask_row_bytes", rows.shape[1]
        )


def assert_cells(found, survey, coding, despeckle):
    """``found`` is the grid as the payload wrote it."""
    found, bands = found.reshape(cells.shape(coding)), slice(coding.surveyed_bands)
    assert (found["valid"] == survey.valid).all()
    assert (found["mll"][..., bands] == survey.mll.transpose(1, 2, 0)).all()
    textures = found["texture"][..., : coding.levels, bands]
    assert (textures == survey.texture.transpose(2, 3, 0, 1)).all()
    assert (
        not despeckle or (found["speckle"][..., bands] == survey.speckle.transpose(1, 2, 0)).all()
    )
