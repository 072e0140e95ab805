"""The manual's promises, each with the tests, proofs and campaigns that hold it."""

from collections.abc import Mapping
from typing import Any

from cloudsieve.harness.verify import clone
from cloudsieve.harness.verify.steps import Steps
from cloudsieve.harness.verify.suite import Session, Suite, open_suite
from cloudsieve.progress import Progress

# From the worst to the best. A promise is in the worst state that any of its checks is in.
_STATES = ("failed", "missing", "not run", "skipped", "passed")


def run_tests(steps: Steps, progress: Progress) -> dict[str, Any]:
    """Each test that a promise names, with the state of its worst case.

    Its quick cases are run; if all are campaigns, the first is.
    """
    names = sorted({name for promise in _promises() for name in promise.get("tests", [])})
    paths = sorted({f"tests/{name.partition('::')[0]}" for name in names})
    files = [path for path in paths if (clone.ROOT / path).exists()]
    tests: dict[str, Any] = {}
    with open_suite([*files, "-m", "not campaign"]) as suite:
        quick = set(suite.tests)
    with open_suite([*files, "-m", ""]) as suite:
        for name in names:
            progress("The promises' tests", len(tests) / len(names))
            cases = [test for test in suite.tests if test.partition("[")[0] == f"tests/{name}"]
            cases = [test for test in cases if test in quick] or cases[:1]
            results = [_result(suite, test, steps) for test in cases] or [("missing", "")]
            state, message = min(results, key=lambda result: _STATES.index(result[0]))
            tests[name] = {"state": state, "cases": len(cases), "message": message}
    progress("The promises' tests", 1)
    return {"passed": all(test["state"] == "passed" for test in tests.values()), "tests": tests}


def _result(suite: Suite, test: str, steps: Steps) -> tuple[str, str]:
    key = clone.test_digest(test)
    # Coverage keeps only what passed, and a test that was skipped has no readings.
    if any((steps.get("traces", (side, key)) or [0, {}])[1] for side in clone.SIDES):
        return "passed", ""
    if steps.get("tests", key):
        return "passed", ""
    result = suite.call(Session.run, test)
    if result.outcome == "passed":  # A failure may be the machine's, so it is tried again.
        steps.put("tests", key, True)
    return result.outcome, result.message


def trace(parts: Mapping[str, Any]) -> list[dict[str, Any]]:
    """``parts`` holds each part's figures, or None where it has not been run."""
    tests = (parts["promises"] or {}).get("tests", {})
    proofs = {each["name"]: each for each in (parts["proofs"] or {}).get("proofs", [])}
    tallies: dict[str, Any] = {}
    for tally in (parts["upsets"] or {}).get("tallies", []):
        processor = tallies.setdefault(tally["target"].partition("-")[0], {"passed": True})
        processor["passed"] &= tally["passed"]

    def state(part: str, found: Mapping[str, Any] | None) -> str:
        if found is None:
            return "missing" if parts[part] else "not run"
        return found.get("state") or ("passed" if found["passed"] else "failed")

    traced = []
    for promise in _promises():
        checks = [
            {"kind": kind, "name": name, "state": state(part, results.get(name))}
            | {"message": results.get(name, {}).get("message", "")}
            for kind, part, results in (
                ("tests", "promises", tests),
                ("proofs", "proofs", proofs),
                ("upsets", "upsets", tallies),
            )
            for name in promise.get(kind, [])
        ]
        worst = min((check["state"] for check in checks), key=_STATES.index, default="missing")
        traced.append(
            {"page": promise["page"], "text": promise["text"], "state": worst, "checks": checks}
        )
    return traced


def _promises() -> list[dict[str, Any]]:
    pages = clone.read_list("promises")
    return [{"page": f"docs/{page}.md", **each} for page, own in pages.items() for each in own]
