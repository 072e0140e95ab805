"""Seeded codings and pixels, hard ones included, for benches and tests."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding import gains, wavelet
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.coding.parameters import (
    COLUMN_GAIN_BITS,
    MAX_CLOUD_FLOOR,
    MAX_ERROR,
    MAX_PARTS,
    STRIP_WIDTHS,
    Coding,
)
from cloudsieve_golden.screening.correction import ColumnTables


def random_coding(
    rng: np.random.Generator,
    name: Wavelet = "53",
    *,
    widest: int = 600,
    tallest: int = 150,
    lossy: bool = True,
    **fixed: Any,
) -> Coding:
    """Any coding, with tiny sides as likely as long ones. ``fixed`` sets fields."""

    def side(longest: int) -> int:
        return int(rng.integers(1, 1 + min(longest, rng.choice([9, 70, longest]))))

    bands = fixed.pop("bands", int(rng.integers(1, 5)))
    chosen: dict[str, Any] = {
        "width": side(widest),
        "height": side(tallest),
        "depth": int(rng.integers(8, 17)),
        "signed": bool(rng.integers(2)),
        "levels": int(rng.integers(2, 5)),
        "colour_transform": bands >= 3 and bool(rng.integers(2)),
        "strip_width": int(rng.choice(STRIP_WIDTHS)),
        "fill": 0 if rng.integers(2) else None,
    }
    coding = Coding(bands=bands, wavelet=name, **chosen | fixed)
    if lossy and not coding.max_error and rng.integers(2):
        return gains.quantised(coding, 2 ** rng.uniform(0, coding.depth))
    return coding


def with_random_options(rng: np.random.Generator, coding: Coding) -> Coding:
    """``coding`` as any part of a file, perhaps under an error bound or a byte budget."""
    lowest, highest = coding.sample_range
    coding = replace(coding, part=int(rng.integers(MAX_PARTS)), continued=bool(rng.integers(2)))
    if coding.lossless and rng.integers(2):
        bounds = rng.integers(rng.choice([4, MAX_ERROR]), size=coding.bands, endpoint=True)
        return replace(coding, max_error=tuple(bounds.tolist()))
    values = rng.integers(lowest, highest, coding.bands, endpoint=True)
    floor = 0 if coding.max_error else int(rng.integers(MAX_CLOUD_FLOOR, endpoint=True))
    return replace(coding, cloud_floor=floor, blank_values=tuple(values.tolist()))


def random_tables(rng: np.random.Generator, coding: Coding) -> ColumnTables:
    """Mild gains and offsets among extreme ones, and runs of dead columns."""
    shape = coding.bands, coding.width
    mild = rng.random(shape) < 0.8
    gain = np.where(
        mild,
        rng.normal(1, 0.05, shape) * (1 << COLUMN_GAIN_BITS),
        rng.integers(1 << 16, size=shape),
    )
    offset = np.where(mild, rng.integers(-9, 10, shape), rng.integers(-(1 << 15), 1 << 15, shape))
    return ColumnTables(
        (gain * (rng.random(shape) < 0.8)).astype(np.uint16), offset.astype(np.int16)
    )


def random_pixels(rng: np.random.Generator, coding: Coding) -> NDArray[np.int64]:
    """Noise, extremes, a smooth slope or a few specks, with some pixels or samples at zero."""
    lowest, highest = coding.sample_range
    shape = coding.bands, coding.height, coding.width
    kind = rng.integers(4)
    if kind == 0:
        pixels = rng.integers(lowest, highest + 1, shape)
    elif kind == 1:
        pixels = rng.choice([lowest, highest], shape)
    elif kind == 2:
        pixels = (rng.integers(0, 3, shape).cumsum(-1) + np.arange(shape[1])[:, None]) % highest
    else:
        pixels = (rng.random(shape) < 0.05) * rng.integers(1, 9, shape)
    holes = rng.random(shape if rng.integers(2) else shape[1:]) < rng.choice([0, 0.02, 0.5])
    return pixels * ~holes


def worst_pattern(name: Wavelet, level: int) -> NDArray[np.int64]:
    """A square of the signs that drive an HH coefficient of ``level`` furthest from zero."""
    filters: list[NDArray[Any]] = []
    for side in range(80, 96):  # Where a line ends changes the filters near its end.
        impulses = (1 << 20) * np.eye(side, dtype=int)[:, None, :]
        filters += list(wavelet.forward(impulses, name, level)[-1][:, 0, :].T)
    signs = np.sign(max(filters, key=lambda taps: np.abs(taps).sum()))
    return np.outer(signs, signs)
