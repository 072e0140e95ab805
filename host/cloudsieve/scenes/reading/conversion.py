"""Turning floating-point and wide integer samples into the 16-bit integers that are coded."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.scenes.reading.validity import Block

REFLECTANCE_UNIT = 1e-4
MIN_DAYLIGHT = 0.03  # Even open sea is brighter than this somewhere.
_MAX_REFLECTANCE = 3.2
_MIN_TYPICAL_REFLECTANCE = 0.001
_MIN_TYPICAL_STEPS = 500  # For values that are not reflectance.
_MIN_BAND_STEPS = 8  # For the largest value of each band.


@dataclass(frozen=True)
class Conversion:
    """``sample = round(value / unit)``, or ``fill`` where the value is invalid."""

    dtype: np.dtype[Any]
    unit: float
    fill: int | None
    note: str

    def apply(self, block: Block) -> NDArray[Any]:
        samples = np.empty(block.values.shape, self.dtype)
        for plane, values, invalid in zip(samples, *block, strict=True):
            plane[:] = np.rint(np.where(invalid, 0, values).astype(np.float64) / self.unit)
            if self.fill is not None:
                plane[invalid] = self.fill
        return samples


class _Values:
    """The range of the valid values, overall and for each band."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.low, self.high, self.typical = np.inf, -np.inf, 0.0
        self.whole, self.gaps = True, False
        self.band_peaks: dict[int, float] = {}
        for block in blocks:
            self._add(block)
        if self.low > self.high:
            self.low = self.high = 0.0
        self.peak = max(-self.low, self.high)
        self.typical = self.typical or self.peak

    def _add(self, block: Block) -> None:
        values = block.values[~block.invalid]
        self.gaps |= values.size < block.values.size
        if not values.size:
            return
        self.low, self.high = (
            min(self.low, float(values.min())),
            max(self.high, float(values.max())),
        )
        # An extreme may be an undeclared no-data value, and zeros fit any step.
        inner = values[(values > self.low) & (values < self.high) & (values != 0)]
        if inner.size:
            self.typical = max(self.typical, float(np.median(np.abs(inner[::7]))))
        self.whole = self.whole and bool((values == np.rint(values)).all())
        peaks = np.abs(block.values).max(axis=(1, 2), where=~block.invalid, initial=0)
        for band, peak in enumerate(peaks):
            self.band_peaks[band] = max(self.band_peaks.get(band, 0.0), float(peak))

    @property
    def look_like_reflectance(self) -> bool:
        limit = _MAX_REFLECTANCE * (2 if self.low >= 0 else 1)
        return MIN_DAYLIGHT <= self.peak <= limit and self.typical >= _MIN_TYPICAL_REFLECTANCE


def plan_conversion(name: str, kind: str, blocks: Iterable[Block]) -> Conversion:
    """Look at every value once, and choose the conversion that loses least."""
    if kind.startswith("complex"):
        raise BadInput(f"{name} holds complex numbers, not an optical image")
    values = _Values(blocks)
    if kind.startswith("float") and values.look_like_reflectance:
        unit, note = REFLECTANCE_UNIT, "are taken as reflectance, and coded in steps of 0.0001"
    elif values.whole:
        unit, note = 1.0, "are whole numbers, coded exactly in 16 bits"
    else:
        unit = 2.0 ** np.ceil(np.log2(values.peak / (32_766 if values.low < 0 else 65_534)))
        if values.typical < _MIN_TYPICAL_STEPS * unit:
            raise BadInput(
                f"{name} has values from {values.low:g} to {values.high:g}, but typically "
                f"{values.typical:.3g}, which 16 bits would ruin. If an extreme means no data, "
                "declare it in the file, or as no_data under [camera] in a mission file"
            )
        note = f"reach {values.peak:.4g}, so are not reflectance; their step is {unit:g}"
    for peak in values.band_peaks.values():
        steps = peak / unit
        if steps < _MIN_BAND_STEPS and not np.isclose(steps, round(steps), rtol=1e-4, atol=0):
            raise BadInput(
                f"{name} has a band whose values reach only {peak:.3g}, which the others' step "
                f"of {unit:g} would ruin; rescale it, or leave it out with --bands"
            )
    low, high = round(values.low / unit), round(values.high / unit)
    dtype = np.dtype(np.int16 if low < 0 else np.uint16)
    limits = np.iinfo(dtype)
    unused = [v for v in (limits.min, limits.max) if not low <= v <= high]
    if low < limits.min or high > limits.max or (values.gaps and not unused):
        raise BadInput(
            f"{name} holds values from {low * unit:g} to {high * unit:g}, which do not fit "
            "16 bits; rescale it first"
        )
    fill = int(unused[0]) if values.gaps else None
    return Conversion(dtype, float(unit), fill, f"The {kind} values {note}.")
