"""What a single upset can come to."""

from dataclasses import dataclass
from enum import StrEnum


class Effect(StrEnum):
    HARMLESS = "harmless"
    DETECTED = "detected"  # by the product's own checks, with no golden model to compare with
    HANG = "hang"
    MARKED = "marked"  # The file is wrong, and `decode` marks every sample that is.
    MASK_ONLY = "mask only"  # All samples are right; the mask, preview or verdict differs.
    BEFORE_TAP = "before tap"  # Wrong and unmarked, from a fault ahead of the pixels' checksum.
    SILENTLY_WRONG = "silently wrong"

    @property
    def is_right(self) -> bool:
        return self in (Effect.HARMLESS, Effect.DETECTED)


@dataclass(frozen=True)
class Upset:
    """``lost_ground`` says whether anything that a clean run keeps was dropped, blanked or spoiled.

    ``recovered`` says whether the next scene was right. ``scenes_a_year`` is how many meet an upset
    anywhere in the same target.
    """

    site: str
    outcome: Effect
    lost_ground: bool
    recovered: bool
    scenes_a_year: float = 0
