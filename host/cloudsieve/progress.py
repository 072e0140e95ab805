"""How long work tells its caller where it is."""

from collections.abc import Callable

# Called with the name of a stage and the share of it that is done; 1 ends the stage.
Progress = Callable[[str, float], None]
PASS_1, SCREENING, PASS_2 = "Pass 1: low-pass band and texture", "Screening", "Pass 2: coding"


def silent(stage: str, done: float) -> None:
    """The default: report nothing."""
