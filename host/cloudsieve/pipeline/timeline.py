"""The time and energy from a full frame store to a finished file, with no host in between."""

from collections.abc import Sequence
from dataclasses import dataclass

from cloudsieve.mission import Payload
from cloudsieve_golden.coding.parameters import Coding

PASS_1, SCREENING, PASS_2 = "pass 1", "screening", "pass 2"


@dataclass(frozen=True)
class Span:
    """Seconds from the start, and the share of them for which this work kept the memory busy."""

    work: str
    start: float
    end: float
    memory_share: float = 0.0


@dataclass(frozen=True)
class Timeline:
    """``source`` is "simulated" from the flight engine, and "estimated" from the others.

    The processors overlap, so ``seconds`` may be less than the sum of the stages. ``link_seconds``
    is the harness's own serial link, and is no part of the other figures.
    """

    source: str
    seconds: float
    lines_per_second: float
    samples_per_second: float
    joules: float
    pass_1_seconds: float
    arm_seconds: float
    pass_2_seconds: float
    memory_seconds: float
    link_seconds: float
    spans: list[Span]


def timeline(
    source: str, spans: Sequence[Span], coding: Coding, payload: Payload, link_seconds: float = 0.0
) -> Timeline:
    first, arm, second = (
        sum(span.end - span.start for span in spans if span.work == work)
        for work in (PASS_1, SCREENING, PASS_2)
    )
    seconds = max(span.end for span in spans)
    working = payload.fpga_watts * (first + second) + payload.arm_watts * arm
    return Timeline(
        source=source,
        seconds=seconds,
        lines_per_second=coding.height / seconds,
        samples_per_second=coding.height * coding.width * coding.bands / seconds,
        joules=payload.idle_watts * seconds + working,
        pass_1_seconds=first,
        arm_seconds=arm,
        pass_2_seconds=second,
        memory_seconds=sum((span.end - span.start) * span.memory_share for span in spans),
        link_seconds=link_seconds,
        spans=list(spans),
    )
