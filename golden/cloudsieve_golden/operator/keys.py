"""The mission's keys that may change in flight, and the whole numbers that stand for their values.

The others size the payload's memory, or are built into its FPGA or its model.
"""

from enum import IntEnum
from typing import Any, NamedTuple

from cloudsieve_golden.downlink.layout import WEIGHT_BITS
from cloudsieve_golden.formats.fields import FIELDS, NEVER, STORED_LIMITS, UNSET, Unit

PASS_SHARE_BITS = 16  # Fraction bits of the previews' share of a pass.
NO_BOUND = -1


class Key(NamedTuple):
    """``lowest`` and ``highest`` are as stored."""

    unit: Unit
    lowest: int
    highest: int


def _header_field(name: str) -> Key:
    unit = next(field.unit for field in FIELDS if field.name == name)
    lowest, highest, _ = STORED_LIMITS.get(name, (UNSET, NEVER, False))
    return Key(unit, int(lowest), int(highest))


def _fraction(bits: int) -> Key:
    return Key(Unit(lambda x: round(x * (1 << bits)), lambda x: x / (1 << bits)), 0, 1 << bits)


def _count(lowest: int, highest: int, none: int | None = None) -> Key:
    def store(value: Any) -> int:
        # A mission may bound each band's error apart.
        value = max(value) if isinstance(value, tuple) else value
        value = none if value is None else value
        return min(int(value), highest)

    return Key(Unit(store, lambda stored: None if stored == none else stored), lowest, highest)


KEYS = {
    "max_cloud": _header_field("max_cloud"),
    "sure_share": _header_field("sure_share"),
    "blank": _header_field("may_blank"),
    "cloud_threshold": _header_field("cloud_logit"),
    "blank_threshold": _header_field("blank_logit"),
    "polar_latitude": _header_field("polar_latitude"),
    "min_sun_elevation": _header_field("min_sun_elevation"),
    "max_error": _count(NO_BOUND, 0xFF, none=NO_BOUND),
    "max_bytes": _count(0, 0x7FFF_FFFF, none=0),
    "preview_bytes": _header_field("preview_budget"),
    "water_weight": _fraction(WEIGHT_BITS),
    "preview_share": _fraction(PASS_SHARE_BITS),
    "anomalies_per_pass": _count(0, 0xFFFF),
}
SETTINGS = len(KEYS)
SettingKey = IntEnum("SettingKey", [key.upper() for key in KEYS], start=0)  # type: ignore[misc]
