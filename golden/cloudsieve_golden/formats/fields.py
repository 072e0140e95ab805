"""The fields that begin a part's header, each stated once.

The header's packing and parsing, a capture's limits, the C structure and the firmware's range check
all come from `FIELDS`. A new field takes a line here, and an attribute of the capture to hold it.
"""

import math
from collections.abc import Callable
from ctypes import LittleEndianStructure, c_int16, c_int32, c_uint8, c_uint16, c_uint32
from enum import IntEnum
from typing import Any, NamedTuple

from cloudsieve_golden.coding import parameters
from cloudsieve_golden.coding.parameters import (
    LANES,
    MAX_BANDS,
    MAX_PARTS,
    MAX_ROWS,
    MAX_SIDE,
    STRIP_WIDTHS,
)
from cloudsieve_golden.interfaces.registers import SUBBANDS, WAVELETS

FORMAT_VERSION = 3
MILLION = 1_000_000  # The cloud limit is held in millionths, so that decimals are exact.
ANGLE_BITS = 6  # Fraction bits of an elevation or a latitude, in degrees.
LOGIT_BITS = 8  # Fraction bits of a threshold's logit.
SHARE_BITS = 7  # Fraction bits of the sure share.
UNSET, NEVER = -0x8000, 0x7FFF  # In a 16-bit field: not given; a threshold that nothing passes.


class PartKind(IntEnum):
    SEGMENT = 0
    REGION = 1  # Exact and not screened. The ground lays it over the segments.
    PROTECTED_SEGMENT = 2  # Mostly regions, so all of it is exact, and none dropped or blanked.


class Margins(NamedTuple):
    """Pixels at each edge of the scene where band offsets leave the bands on different ground."""

    top: int = 0
    left: int = 0
    bottom: int = 0
    right: int = 0


def angle_steps(degrees: float | None) -> int:
    return UNSET if degrees is None else round(degrees * (1 << ANGLE_BITS))


def logit_steps(probability: float | None) -> int:
    if probability is None or probability == 1:
        return UNSET if probability is None else NEVER
    steps = round(math.log(probability / (1 - probability)) * (1 << LOGIT_BITS))
    return min(max(steps, UNSET + 1), NEVER)


def millionths(fraction: float) -> int:
    return round(fraction * MILLION)


def share_steps(share: float) -> int:
    """Rounded up, which errs toward keeping."""
    return math.ceil(share * (1 << SHARE_BITS))


def _degrees(steps: int) -> float | None:
    return None if steps == UNSET else steps / (1 << ANGLE_BITS)


def _probability(logit: int) -> float | None:
    return None if logit == UNSET else 1 / (1 + math.exp(-logit / (1 << LOGIT_BITS)))


class Unit(NamedTuple):
    """From a capture's value to the number that is stored, and back."""

    store: Callable[[Any], Any] = int
    load: Callable[[Any], Any] = int


_FLAG = Unit(int, bool)
_ANGLE = Unit(angle_steps, _degrees)
_LOGIT = Unit(logit_steps, _probability)
_MILLIONTHS = Unit(millionths, lambda stored: stored / MILLION)
_SHARE = Unit(share_steps, lambda steps: steps / (1 << SHARE_BITS))
_WAVELET = Unit(WAVELETS.index, WAVELETS.__getitem__)
_MARGINS = Unit(tuple, Margins._make)
_OFF_OR_ON = (False, True)


class Field(NamedTuple):
    """``source`` is the attribute of a capture that holds it; `header` works out those with none.

    ``limits`` are in the capture's units. An ``optional`` field may also be `UNSET`.
    """

    name: str
    stored_as: Any
    source: str = ""
    limits: tuple[Any, Any] | None = None
    unit: Unit = Unit()
    optional: bool = False


class BandFields(LittleEndianStructure):
    _fields_ = (("dropped", c_uint8 * SUBBANDS), ("max_error", c_uint8), ("blank_value", c_uint16))


FIELDS = (
    Field("version", c_uint8),
    Field("bands_guessed", c_uint8, "bands_guessed", _OFF_OR_ON, _FLAG),
    Field("wavelet", c_uint8, "coding.wavelet", (WAVELETS[0], WAVELETS[-1]), _WAVELET),
    Field("levels", c_uint8, "coding.levels", (parameters.MIN_LEVELS, parameters.MAX_LEVELS)),
    Field("width", c_uint16, "coding.width", (1, MAX_SIDE)),
    Field("height", c_uint16, "coding.height", (1, MAX_SIDE)),
    Field("strip_width", c_uint16, "coding.strip_width", (min(STRIP_WIDTHS), max(STRIP_WIDTHS))),
    Field("bands", c_uint8, "coding.bands", (1, MAX_BANDS)),
    Field("depth", c_uint8, "coding.depth", (parameters.MIN_DEPTH, parameters.MAX_DEPTH)),
    Field("is_signed", c_uint8, "coding.signed", _OFF_OR_ON, _FLAG),
    Field("colour_transform", c_uint8, "coding.colour_transform", _OFF_OR_ON, _FLAG),
    Field("has_fill", c_uint8, limits=_OFF_OR_ON),
    Field("may_blank", c_uint8, "blank", _OFF_OR_ON, _FLAG),
    Field("fill", c_int32),
    Field("max_cloud", c_uint32, "max_cloud", (0, 1), _MILLIONTHS),
    Field("preview_budget", c_uint32, "preview_budget", (0, 1 << 30)),
    Field("sure_share", c_uint8, "sure_share", (0, 1), _SHARE),
    Field("sun_corrected", c_uint8, "sun_corrected", _OFF_OR_ON, _FLAG),
    Field("sun_elevation", c_int16, "sun_elevation", (-90, 90), _ANGLE, optional=True),
    Field("min_sun_elevation", c_int16, "min_sun_elevation", (0, 90), _ANGLE),
    Field("notes_bytes", c_uint16),
    Field("tag", c_uint32 * LANES),
    Field("zero", c_int32 * LANES),
    Field("gain", c_uint32 * LANES),
    Field("max_bytes", c_uint32, "max_bytes"),
    Field("top", c_uint32, "extent.top", (0, MAX_ROWS)),
    Field("bottom", c_uint32, "extent.bottom", (0, MAX_ROWS)),
    Field("left", c_uint16, "extent.left"),
    Field("right", c_uint16, "extent.right"),
    Field("part", c_uint16, "coding.part"),
    Field("parts", c_uint16, "extent.parts", (1, MAX_PARTS)),
    Field("part_kind", c_uint8, "extent.kind", (0, max(PartKind)), Unit(int, PartKind)),
    Field("corrected", c_uint8, "corrected", _OFF_OR_ON, _FLAG),
    Field("margins", c_uint16 * 4, "margins", unit=_MARGINS),
    Field("cloud_logit", c_int16, "cloud_threshold", unit=_LOGIT),
    Field("blank_logit", c_int16, "blank_threshold", unit=_LOGIT),
    Field("latitude", c_int16, "latitude", (-90, 90), _ANGLE, optional=True),
    Field("polar_latitude", c_int16, "polar_latitude", (0, 90), _ANGLE),
    Field("cloud_floor", c_uint8, "coding.cloud_floor", (0, parameters.MAX_CLOUD_FLOOR)),
    Field("omitted_resolutions", c_uint8, "coding.omitted_resolutions"),
    Field("band", BandFields * MAX_BANDS),
)


class SceneFields(LittleEndianStructure):
    """What the ARM reads of a capture. The header begins with a copy, less the unused bands."""

    _fields_ = tuple((field.name, field.stored_as) for field in FIELDS)


# For each field that has limits: the lowest and highest number, and whether it may be unset.
STORED_LIMITS = {
    field.name: (*map(field.unit.store, field.limits), field.optional)
    for field in FIELDS
    if field.limits
}
