"""From pass 1's survey to a network's int8 inputs, in arithmetic that is cheap on an ARM9."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cloudsieve_golden.capture import GAIN_BITS, ZERO_BITS, Capture
from cloudsieve_golden.coding.parameters import MAX_LEVELS
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.survey import Survey

PlaneKind = Literal["reflectance", "log", "ratio", "texture", "speckle", "no_data"]
PLANE_KINDS: tuple[PlaneKind, ...] = get_args(PlaneKind)
MAX_PLANES = 24
VALUE_BITS = 16  # Fraction bits of reflectance, and of whatever a plane scales.
REFLECTANCE_LIMIT = 4 << VALUE_BITS
LOG_BITS = 8
# Dropped before and after a plane's addend, so that one SMLAWB scales a logarithm.
PRODUCT_BITS, SUM_BITS = 24, 8
TEXTURE_STEP = (1 << LOG_BITS) // 8  # The FPGA gives eight steps an octave.
LOG_TABLE = tuple(round(math.log2(1 + index / 256) * (1 << LOG_BITS)) for index in range(256))
_LOG_TABLE = np.array(LOG_TABLE, np.int32)

Integers = NDArray[np.integer]


@dataclass(frozen=True)
class Plane:
    """One input channel, whose value is ``(f - centre) * scale``.

    By ``kind``, f is the reflectance of ``band``; its log2; the log2 of its ratio to ``other``;
    the log2 of its texture, the mean of |HL| + |LH| + |HH| at ``level``, in reflectance; or the
    log2 of its speckle, the mean of what pass 1's median removed from a pixel, in reflectance.
    Whatever goes into a logarithm is first raised to ``floor``. For "no_data", f is the cell's
    pixels without data, as a share of a usual cell, and ``band`` does not matter.
    """

    kind: PlaneKind
    band: str
    other: str = ""
    level: int = 0
    floor: float = 2**-10
    centre: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.kind not in PLANE_KINDS:
            raise ValueError(f"a plane's kind is {self.kind!r}; choose from {PLANE_KINDS}")
        for field in ("band", "other"):  # One spelling, since bands match in any letter case.
            object.__setattr__(self, field, getattr(self, field).strip().lower())
        if not self.band or bool(self.other) != (self.kind == "ratio"):
            raise ValueError("every plane names a band, and a ratio alone names an 'other' too")
        if self.level not in (range(1, MAX_LEVELS + 1) if self.kind == "texture" else (0,)):
            raise ValueError(f"a texture plane alone has a level, from 1 to {MAX_LEVELS}")
        if not 2.0**-VALUE_BITS <= self.floor <= 1:
            raise ValueError(f"a plane's floor is {self.floor}; it must be from 2^-16 to 1")
        if not (abs(self.centre) <= 32 and math.isfinite(self.scale)):
            raise ValueError("a plane's centre must be within 32, and its scale finite")

    @property
    def bands(self) -> tuple[str, ...]:
        return (self.band, self.other) if self.other else (self.band,)

    @property
    def log_floor(self) -> int:
        return round(math.log2(self.floor) * (1 << LOG_BITS))

    def scaling(self, exponent: int) -> tuple[int, int]:
        """The multiplier and addend of `scaled`, for inputs in steps of ``2**exponent``."""
        multiplier = round(math.ldexp(self.scale, PRODUCT_BITS + SUM_BITS - VALUE_BITS - exponent))
        if not 0 < abs(multiplier) < 1 << 31:
            raise ValueError(f"a scale of {self.scale} does not suit input steps of 2^{exponent}")
        centre = round(math.ldexp(self.centre * multiplier, VALUE_BITS - PRODUCT_BITS))
        return multiplier, (1 << (SUM_BITS - 1)) - centre


@dataclass(frozen=True)
class Inputs:
    """A network's input channels; each is rounded to int8 steps of ``2**exponent``.

    ``mll_bias`` is taken off the mLL, in samples. The lifting steps round, which moves the mLL by
    up to half a sample at each level: too little to matter at 12 bits, but like a haze at 8.
    """

    planes: tuple[Plane, ...]
    exponent: int = -5
    mll_bias: float = 0.0

    def __post_init__(self) -> None:
        if not 1 <= len(self.planes) <= MAX_PLANES:
            raise ValueError(f"a model takes 1 to {MAX_PLANES} planes, not {len(self.planes)}")
        if not -24 <= self.exponent <= 24:
            raise ValueError(f"the input exponent is {self.exponent}; it must be within 24")
        if not abs(self.mll_bias) <= MAX_LEVELS:
            raise ValueError(f"the mLL's bias is {self.mll_bias}; it must be within {MAX_LEVELS}")
        for plane in self.planes:
            plane.scaling(self.exponent)

    @property
    def mll_bias_steps(self) -> int:
        return round(self.mll_bias * (1 << ZERO_BITS))

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for plane in self.planes for name in plane.bands))


def log2_fixed(values: ArrayLike) -> Integers:
    """log2 of positive integers, from the eight bits below their leading one."""
    mantissa, exponent = np.frexp(values)
    return ((exponent - 1) << LOG_BITS) + _LOG_TABLE[(mantissa * 512).astype(np.int32) - 256]


def reflectance(mll: Integers, zero: int, gain: int) -> Integers:
    """Reflectance with `VALUE_BITS` fraction bits, saturated."""
    product = ((mll.astype(np.int64) << ZERO_BITS) - zero) * gain
    scaled = product >> (ZERO_BITS + GAIN_BITS - VALUE_BITS)
    return np.clip(scaled, -REFLECTANCE_LIMIT, REFLECTANCE_LIMIT - 1)


def band_reflectance(capture: Capture, mll: Integers, band: int, bias_steps: int) -> Integers:
    zero, gain = capture.calibration(band)
    return reflectance(mll, zero + bias_steps, gain)


def features(capture: Capture, survey: Survey, inputs: Inputs) -> NDArray[np.int8]:
    """The network's input as (planes, rows, columns). The bands must be there, calibrated."""
    planes = np.empty((len(inputs.planes), *survey.mll.shape[1:]), np.int8)
    for index, plane in enumerate(inputs.planes):
        values = measure(capture, survey, plane, inputs.mll_bias_steps)
        planes[index] = scaled(values, *plane.scaling(inputs.exponent))
    return planes


def scaled(values: Integers, multiplier: int, addend: int) -> Integers:
    sums = (values.astype(np.int64) * multiplier >> PRODUCT_BITS) + addend
    return np.clip(sums >> SUM_BITS, -128, 127)


def measure(capture: Capture, survey: Survey, plane: Plane, bias_steps: int = 0) -> Integers:
    """A plane's f, with `VALUE_BITS` fraction bits."""
    if plane.kind == "no_data":
        missing = cells.areas(capture.survey_coding) - survey.valid
        return missing << (VALUE_BITS - 2 * capture.coding.levels)
    bands = [_calibrated_band(capture, name) for name in plane.bands]
    if plane.kind in ("texture", "speckle"):
        logs = [_log_texture(capture, survey, bands[0], plane.level)]
    else:
        linear = [band_reflectance(capture, survey.mll[band], band, bias_steps) for band in bands]
        if plane.kind == "reflectance":
            return linear[0]
        logs = [log2_fixed(np.maximum(each, 1)) - (VALUE_BITS << LOG_BITS) for each in linear]
    floored = [np.maximum(log, plane.log_floor) for log in logs]
    log = floored[0] - floored[1] if plane.kind == "ratio" else floored[0]
    return log << (VALUE_BITS - LOG_BITS)


def _log_texture(capture: Capture, survey: Survey, band: int, level: int) -> Integers:
    """Level 0 is the speckle, which has a value for every pixel."""
    levels = capture.coding.levels
    # Cells at the edges are brought to the usual area in whole steps, so one table serves all.
    shortfall = (2 * levels << LOG_BITS) - log2_fixed(cells.areas(capture.survey_coding))
    given = survey.texture[level - 1, band] if level else survey.speckle[band]
    codes = given + (shortfall + TEXTURE_STEP // 2) // TEXTURE_STEP
    log_gain = log2_fixed(capture.calibration(band)[1]) - (GAIN_BITS << LOG_BITS)
    return np.clip(codes, 0, 255) * TEXTURE_STEP + log_gain - (2 * (levels - level) << LOG_BITS)


def _calibrated_band(capture: Capture, name: str) -> int:
    band = capture.find(name)
    if band is None or not capture.calibration(band)[1]:
        raise ValueError(f"the scene has no calibrated {name} band")
    return band
