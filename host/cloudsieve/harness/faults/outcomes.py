"""What a single upset can come to."""

from dataclasses import dataclass
from enum import StrEnum


class Outcome(StrEnum):
    HARMLESS = "harmless"
    DETECTED = "detected"  # by the product's own checks, with no golden model to compare with
    HANG = "hang"
    SILENTLY_WRONG = "silently wrong"


@dataclass(frozen=True)
class Upset:
    """``recovered`` says whether the next scene was right.

    In the FPGA, ``blanked_wrongly`` is known only for the mask's buffer.
    """

    site: str
    outcome: Outcome
    blanked_wrongly: bool
    recovered: bool
