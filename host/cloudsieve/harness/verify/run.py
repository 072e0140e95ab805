"""`verify` and `planted`: run the parts that were asked for, and write the evidence."""

import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from threading import Event, Lock
from typing import TYPE_CHECKING, Any

from cloudsieve import extras
from cloudsieve.errors import BadInput, CloudsieveError
from cloudsieve.files import cache_dir, check_outputs, json_with, writing
from cloudsieve.harness.verify import clone
from cloudsieve.harness.verify.clone import SIDES
from cloudsieve.harness.verify.steps import Steps
from cloudsieve.progress import Progress, silent
from cloudsieve.reports.page import is_page, render

if TYPE_CHECKING:
    from cloudsieve.harness.verify.mutation.engine import Mutation

PAGE, FIGURES = "evidence.html", "evidence.json"
FORMAT_VERSION = 1
MUTANTS, SECONDS, UPSETS = 100, 60.0, 100
# Each row runs in order, beside the other rows; the longest start first. The firmware's mutation
# and the promises reuse what coverage has found.
_CHAINS = (
    ("firmware-coverage", "firmware-mutation"),
    ("rtl-coverage",),
    ("rtl-mutation",),
    ("upsets",),
    ("promises",),
    ("proofs",),
)
PARTS = tuple(part for chain in _CHAINS for part in chain)
_MEMBERS = {FIGURES: json_with("sources", "promises"), PAGE: is_page}


def verify(
    out: Path | str,
    parts: Sequence[str] = (),
    *,
    seed: int = 0,
    mutants: int = MUTANTS,
    seconds: float = SECONDS,
    upsets: int = UPSETS,
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Run ``parts``, or all of them, and return what `evidence.json` holds.

    Steps that ``out`` holds for the same sources are not done again, and the page also shows the
    other parts that were run there on these sources.
    """
    out, chosen = Path(out), _chosen(parts)
    _check(mutants=mutants, seconds=seconds, upsets=upsets)
    check_outputs(out, _MEMBERS, force=force)
    from cloudsieve.harness.verify import promises
    from cloudsieve.harness.verify.coverage.summary import measure
    from cloudsieve.harness.verify.mutation.engine import mutate

    steps, sources = Steps(out / "steps"), clone.sources_digest()
    work: dict[str, Callable[..., Any]] = {
        "proofs": _proofs,
        "upsets": partial(_upsets, count=upsets, seed=seed),
        "promises": promises.run_tests,
    }
    for side in SIDES:
        work[f"{side}-coverage"] = partial(measure, side)
        work[f"{side}-mutation"] = partial(mutate, side, count=mutants, seed=seed, seconds=seconds)

    def do(part: str, advance: Progress) -> None:
        result = work[part](steps, progress=advance)
        steps.put("parts", (part, sources), result if isinstance(result, dict) else asdict(result))

    errors = _side_by_side(
        do, [[part for part in row if part in chosen] for row in _CHAINS], progress
    )
    found = {part: steps.get("parts", (part, sources)) for part in PARTS}
    traced = promises.trace(found)
    broken = any(promise["state"] in ("failed", "missing") for promise in traced)
    evidence = {
        "format": FORMAT_VERSION,
        "cloudsieve": version("cloudsieve"),
        "sources": sources,
        "complete": all(found.values()),
        "passed": not (broken or errors) and all(part["passed"] for part in found.values() if part),
        "promises": traced,
        "parts": found,
    }
    with writing(out, _MEMBERS, force=force) as drafts:
        (drafts / FIGURES).write_text(json.dumps(evidence, indent=2) + "\n")
        (drafts / PAGE).write_text(render("verify.html", **evidence))
    if errors:
        raise type(errors[0])("\n".join(map(str, errors)))
    return evidence


def _side_by_side(
    do: Callable[[str, Progress], None], chains: list[list[str]], progress: Progress
) -> list[CloudsieveError]:
    """A chain for each core. Threads serve, since the work is in simulators and other processes.

    A part that cannot finish ends only its own chain, and its error is returned.
    """
    stopped, showing, errors = Event(), Lock(), []

    def advance(stage: str, done: float) -> None:
        if stopped.is_set():
            raise CancelledError
        with showing:
            progress(stage, done)

    def follow(chain: list[str]) -> None:
        try:
            for part in chain:
                do(part, advance)
        except CloudsieveError as error:
            errors.append(error)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        try:
            list(pool.map(follow, chains))
        finally:
            stopped.set()
    return errors


def planted_faults(
    select: str = "",
    *,
    count: int = MUTANTS,
    seed: int = 0,
    seconds: float = SECONDS,
    progress: Progress = silent,
) -> list["Mutation"]:
    """The mutation of each side that has a file with ``select`` in its side and path."""
    _check(count=count, seconds=seconds)
    from cloudsieve.harness.verify.mutation.engine import mutate, sides_with

    if not (sides := sides_with(select)):
        raise BadInput(f"no source has {select!r} in its path; try firmware, rtl or mask.c")
    steps = Steps(cache_dir() / "planted")
    return [
        mutate(
            side, steps, count=count, seed=seed, seconds=seconds, select=select, progress=progress
        )
        for side in sides
    ]


def _chosen(wanted: Sequence[str]) -> list[str]:
    """A part is named in full, or by either half of its name."""
    names = {part: {part, *part.split("-")} for part in PARTS}
    if unknown := set(wanted).difference(*names.values()):
        choices = ", ".join([*PARTS, "coverage", "mutation", *SIDES])
        raise BadInput(f"{min(unknown)} is no part of verify; choose from {choices}")
    return [part for part in PARTS if not wanted or names[part] & set(wanted)]


def _check(**positive: float) -> None:
    for name, value in positive.items():
        if not value > 0:
            raise BadInput(f"--{name} is {value}; it must be above 0")
    clone.read_list("suites")
    for module in ("pytest", "hypothesis", "psutil", "tree_sitter_c"):
        extras.require(module, extra="verify")


def _proofs(steps: Steps, progress: Progress) -> dict[str, Any]:
    from cloudsieve.harness.verify.proofs.prove import prove_all

    proofs = prove_all(steps, progress)
    return {"passed": all(each.passed for each in proofs), "proofs": list(map(asdict, proofs))}


def _upsets(steps: Steps, *, count: int, seed: int, progress: Progress) -> dict[str, Any]:
    from cloudsieve.harness.faults.campaign import CAMPAIGNS, faults

    def campaign(target: str) -> dict[str, Any]:
        [tally] = faults([target], count=count, seed=seed, progress=progress)
        return asdict(tally) | {"passed": tally.passed}

    key = count, seed, clone.product_digest()
    tallies = [steps.once("upsets", (name, key), partial(campaign, name)) for name in CAMPAIGNS]
    return {"seed": seed, "passed": all(each["passed"] for each in tallies), "tallies": tallies}
