"""Runs tests under a probe, and keeps what each of them reached."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from cloudsieve.errors import Mismatch
from cloudsieve.harness.verify.clone import test_digest
from cloudsieve.harness.verify.steps import Steps
from cloudsieve.harness.verify.suite import Result, Session, Suite
from cloudsieve.progress import Progress


class Point(NamedTuple):
    """Something that a test can reach. ``unit`` is a source file or a module of the RTL."""

    kind: str
    unit: str
    name: str
    line: int = 0


class Reading(NamedTuple):
    """The points of one build, and a 1 or a 0 for each."""

    points: Sequence[Point]
    reached: str


# While it is open, a probe adds to its readings, which it files under each build's name.
Probe = Callable[[], AbstractContextManager[dict[str, Reading]]]


@dataclass(frozen=True)
class Trace:
    test: str
    seconds: float
    readings: Mapping[str, Reading]

    def reached(self) -> list[Point]:
        pairs = (zip(*reading, strict=True) for reading in self.readings.values())
        return [point for each in pairs for point, flag in each if flag == "1"]


def merged(first: str, second: str) -> str:
    return f"{int(first, 2) | int(second, 2):0{len(first)}b}"


def trace_tests(
    suite: Suite, probe: Probe, variant: Hashable, steps: Steps, stage: str, progress: Progress
) -> list[Trace]:
    """Every test must pass. ``variant`` names the probe, and whatever else decides its points."""
    traces: list[Trace] = []
    points: dict[str, list[Point]] = {}
    failures = []
    for test in suite.tests:
        progress(stage, len(traces) / len(suite.tests))
        key = variant, test_digest(test)
        if (step := steps.get("traces", key)) is None:
            result, readings = suite.call(_traced, probe, test, list(points))
            if result.outcome == "failed":
                failures.append(f"{test} fails with nothing changed: {result.message}")
                continue
            for build, reading in readings.items():
                if reading.points:
                    steps.put("points", (variant, build), reading.points)
            step = result.seconds, {build: each.reached for build, each in readings.items()}
            steps.put("traces", key, step)
        seconds, reached = step
        for build in reached.keys() - points.keys():
            points[build] = [Point(*each) for each in steps.get("points", (variant, build))]
        readings = {build: Reading(points[build], flags) for build, flags in reached.items()}
        traces.append(Trace(test, seconds, readings))
    progress(stage, 1)
    if failures:
        raise Mismatch("\n".join(failures))
    return traces


def _traced(session: Session, probe: Probe, test: str, known: list[str]) -> tuple[Result, Any]:
    """A build has up to 100,000 points, so those that the caller knows are not sent again."""
    with probe() as readings:
        result = session.run(test)
    return result, {
        build: reading._replace(points=[]) if build in known else reading
        for build, reading in readings.items()
    }
