"""Comparisons with the golden models, each naming the first value that differs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.formats.records import HEAD_BYTES, Kind, Place, file_order


@dataclass(frozen=True)
class Check:
    """``compared`` counts values in ``unit``; ``failure`` is None where all were equal."""

    stage: str
    what: str
    compared: int
    unit: str
    failure: str | None = None

    @property
    def message(self) -> str:
        return f"mismatch in {self.stage}, {self.what}: {self.failure}"


def merged(checks: Iterable[Check]) -> list[Check]:
    """One check of each kind over all of a scene's parts, with its first failure."""
    totals: dict[tuple[str, str], Check] = {}
    for check in checks:
        if earlier := totals.get((check.stage, check.what)):
            compared = earlier.compared + check.compared
            check = replace(check, compared=compared, failure=earlier.failure or check.failure)
        totals[check.stage, check.what] = check
    return list(totals.values())


def first_difference(
    expected: NDArray[Any], actual: NDArray[Any], axes: Mapping[str, int]
) -> str | None:
    """``axes`` names each axis, with the number of its first item."""
    if expected.shape != actual.shape:
        return f"expected shape {expected.shape}, got {actual.shape}"
    differs = expected != actual
    if not differs.any():
        return None
    at = np.unravel_index(differs.argmax(), differs.shape)
    place = ", ".join(f"{n} {i + origin}" for (n, origin), i in zip(axes.items(), at, strict=True))
    return f"first at {place}: expected {expected[at]}, got {actual[at]}"


def compare_grids(
    stage: str, what: str, expected: NDArray[Any], actual: NDArray[Any], **leading: int
) -> Check:
    failure = first_difference(expected, actual, {**leading, "cell row": 0, "cell column": 0})
    return Check(stage, what, expected.size, "values", failure)


def compare_fields(
    stage: str, what: str, expected: Iterable[tuple[Any, Any]], actual: Iterable[tuple[Any, Any]]
) -> Check:
    """Compare two runs of (name, value), such as register writes."""
    pairs = list(zip_longest(expected, actual))

    def text(field: tuple[Any, Any] | None) -> str:
        if field is None:
            return "nothing"
        name = f"register {field[0]:#x}" if isinstance(field[0], int) else field[0]
        return f"{name} = {field[1]}"

    failures = (f"expected {text(a)}, got {text(b)}" for a, b in pairs if a != b)
    return Check(stage, what, len(pairs), "values", next(failures, None))


def compare_records(
    stage: str, what: str, expected: Sequence[bytes], actual: Sequence[bytes]
) -> Check:
    failures = (
        _record_failure(*pair) for pair in zip_longest(expected, actual) if pair[0] != pair[1]
    )
    return Check(stage, what, sum(map(len, expected)), "bytes", next(failures, None))


def _record_name(record: bytes | None) -> str:
    if record is None:
        return "no more records"
    if len(record) < HEAD_BYTES or file_order(record)[0] not in set(Kind):
        return f"a record that starts {record[:HEAD_BYTES].hex(' ')}"
    kind, address = file_order(record)
    name = f"the {Kind(kind).name.lower().replace('_', '-')} record"
    if kind < Kind.NO_DATA:
        return f"{name} at address {address:#x}"
    fields = Place.at(address)._asdict().items()
    return f"{name} of " + ", ".join(f"{field} {value}" for field, value in fields)


def _record_failure(expected: bytes | None, actual: bytes | None) -> str:
    if expected is None or actual is None or _record_name(expected) != _record_name(actual):
        return f"expected {_record_name(expected)}, got {_record_name(actual)}"
    # A wrong payload usually has a wrong length too, which says less about the cause.
    start = HEAD_BYTES if expected[HEAD_BYTES:] != actual[HEAD_BYTES:] else 0
    pairs = enumerate(zip_longest(expected[start:], actual[start:]), start)
    at, pair = next((at, pair) for at, pair in pairs if pair[0] != pair[1])
    wanted, got = ("its end" if byte is None else f"{byte:#04x}" for byte in pair)
    return f"first at byte {at} of {_record_name(expected)}: expected {wanted}, got {got}"
