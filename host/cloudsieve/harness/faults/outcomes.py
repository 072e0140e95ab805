"""What a single upset can come to."""

from dataclasses import dataclass
from enum import StrEnum


class Effect(StrEnum):
    HARMLESS = "harmless"
    DETECTED = "detected"  # by the product's own checks, with no golden model to compare with
    HANG = "hang"
    SILENTLY_WRONG = "silently wrong"


@dataclass(frozen=True)
class Upset:
    """``lost_ground`` says whether anything that a clean run keeps was dropped, blanked or spoiled.

    ``recovered`` says whether the next scene was right.
    """

    site: str
    outcome: Effect
    lost_ground: bool
    recovered: bool
