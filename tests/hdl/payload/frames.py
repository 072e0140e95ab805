"""Random frames as sensors store them."""

from math import lcm

import numpy as np

from cloudsieve_golden.payload import BandLayout, FrameLayout, Packing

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
