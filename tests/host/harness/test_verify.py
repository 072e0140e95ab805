"""`verify` on a small clone of its own, and the lists that it reads in the real one."""

import json
import os
import re
from functools import partial

import pytest
from typer.testing import CliRunner

from cloudsieve import verify
from cloudsieve.cli import app
from cloudsieve.errors import BadInput, Mismatch
from cloudsieve.harness.verify import clone
from cloudsieve.harness.verify.coverage import summary
from cloudsieve.harness.verify.coverage.traces import Point, Reading, Trace
from cloudsieve.harness.verify.mutation.trial import Candidate, Verdict, try_mutant
from cloudsieve.harness.verify.proofs import prove
from cloudsieve.harness.verify.steps import Steps
from cloudsieve.harness.verify.suite import open_suite

TESTS = """
import os, pathlib, time, pytest

@pytest.mark.parametrize("case", [0, 1, pytest.param(2, marks=pytest.mark.campaign)])
def test_counted(case):
    with open("runs", "a") as runs:
        runs.write("x")

@pytest.mark.campaign
@pytest.mark.parametrize("case", range(2))
def test_long(case):
    assert case == 0

@pytest.mark.parametrize("case", range(2))
def test_mended(case):
    assert case == 0 or pathlib.Path("mended").exists(), "<b>not yet</b>"

def test_by_folder():
    folder = pathlib.Path.cwd().name
    assert folder != "fails"
    if folder == "crashes":
        os.abort()
    while folder in ("spins", "sleeps"):
        time.sleep(folder == "sleeps")
"""
PROMISES = """
[[page]]
text = "It <counts>."
tests = ["test_small.py::test_counted", "test_small.py::test_long"]
[[page]]
text = "It is mended."
tests = ["test_small.py::test_counted", "test_small.py::test_mended"]
[[page]]
text = "It is proved."
proofs = ["queues"]
"""


@pytest.fixture
def small_clone(tmp_path, monkeypatch):
    (tmp_path / clone.LISTS).mkdir(parents=True)
    (tmp_path / "tests" / "test_small.py").write_text(TESTS)
    (tmp_path / "pytest.ini").touch()
    (tmp_path / clone.LISTS / "promises.toml").write_text(PROMISES)
    (tmp_path / clone.LISTS / "suites.toml").touch()
    monkeypatch.setattr(clone, "ROOT", tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for name in ("product_digest", "_file_digest"):
        monkeypatch.setattr(clone, name, getattr(clone, name).__wrapped__)
    return tmp_path


def states(evidence):
    return [promise["state"] for promise in evidence["promises"]]


def test_promises_follow_their_checks_and_only_what_is_needed_runs_again(small_clone):
    out, runs = small_clone / "out", small_clone / "runs"
    done = CliRunner().invoke(app, ["verify", "promises", "--out", str(out)])
    assert done.exit_code == 1 and "FAILED   promises" in done.stdout and "1 of 3" in done.stdout
    assert states(json.loads((out / "evidence.json").read_text())) == [
        "passed",
        "failed",
        "not run",
    ]
    page = (out / "evidence.html").read_text()
    assert "It &lt;counts&gt;." in page and "&lt;b&gt;not yet" in page

    (small_clone / "mended").touch()
    evidence = verify(out, ["promises"])
    assert (evidence["passed"], evidence["complete"], runs.read_text()) == (True, False, "xx")

    (small_clone / "tests" / "test_small.py").write_text(TESTS.replace("test_mended", "test_new"))
    evidence = verify(out, ["promises"])
    assert (states(evidence)[1], evidence["passed"], runs.read_text()) == ("missing", False, "xxxx")


def test_a_tests_digest_follows_the_product_and_what_the_test_imports(small_clone):
    test, helper = "tests/test_small.py::test_counted", small_clone / "tests" / "helper.py"
    (small_clone / "tests" / "test_small.py").write_text("from tests.helper import something")
    (small_clone / "hdl").mkdir()
    seen = [clone.test_digest(test)]
    for path in (helper, small_clone / "tests" / "conftest.py", small_clone / "hdl" / "core.py"):
        path.write_text("changed")
        seen.append(clone.test_digest(test))
    (small_clone / "tests" / "test_other.py").write_text("changed")
    assert len(set(seen)) == 4 and clone.test_digest(test) == seen[-1]


def test_what_cannot_be_run_is_refused_at_once(small_clone):
    with pytest.raises(BadInput, match=r"proof is no part of verify; choose from .*proofs"):
        verify(small_clone / "out", ["proof"])
    with pytest.raises(BadInput, match="--mutants is 0"):
        verify(small_clone / "out", mutants=0)
    (small_clone / "evidence.html").write_text("mine")
    with pytest.raises(BadInput, match="did not write it"):
        verify(small_clone)
    (small_clone / clone.LISTS / "suites.toml").unlink()
    with pytest.raises(BadInput, match="in a clone"):
        verify(small_clone / "out")


def test_a_part_that_cannot_finish_leaves_the_others_evidence(small_clone):
    (small_clone / clone.LISTS / "suites.toml").write_text('firmware = ["-k", "mended"]')
    with pytest.raises(Mismatch, match=r"test_mended\[1\] fails with nothing changed"):
        verify(small_clone / "out", ["firmware", "promises"])
    evidence = json.loads((small_clone / "out" / "evidence.json").read_text())
    assert states(evidence)[0] == "passed" and not (evidence["passed"] or evidence["complete"])


def test_a_damaged_step_is_done_again(tmp_path):
    steps = Steps(tmp_path)
    assert [steps.once("kind", 1, partial(str, answer)) for answer in "ab"] == ["a", "a"]
    next(tmp_path.glob("kind/*.json")).write_text("{")
    assert steps.once("kind", 1, partial(str, "c")) == "c"


@pytest.mark.parametrize(
    "outcomes",
    [
        {"fails": "AssertionError", "crashes": "It crashed", "passes": None},
        pytest.param({"spins": "It hung", "sleeps": "It hung"}, marks=pytest.mark.campaign),
    ],
)
def test_a_mutant_is_caught_by_a_failure_a_crash_or_a_hang(small_clone, outcomes):
    with open_suite(["-k", "by_folder or counted"]) as suite:
        candidates = [Candidate(test, 0) for test in suite.tests]
        for name, message in outcomes.items():
            (small_clone / name).mkdir()
            trial = suite.call(try_mutant, partial(os.chdir, small_clone / name), candidates)
            if message:
                assert (trial.caught_by, trial.passed) == (suite.tests[-1], suite.tests[:-1])
                assert trial.message.startswith(message)
            else:
                assert (trial.verdict, trial.passed) == (Verdict.SURVIVED, suite.tests)


def test_coverage_joins_tests_and_builds_and_needs_a_reason_for_each_gap():
    points = [Point("line", "tap", f"signal{line}", line) for line in range(40)]
    traces = [
        Trace("one", 1, {"core": Reading(points, "1" * 20 + "0" * 20)}),
        Trace("two", 1, {"core": Reading(points, "0" * 20 + "1" * 18 + "00")}),
        Trace("three", 1, {"payload": Reading(points[-2:], "10")}),
    ]
    excuse = {"unit": "t.p", "text": "signal3[89]", "reason": "It cannot happen."}
    found = summary.summarise("rtl", traces, [excuse])
    assert found.passed and found.counts["line"] == summary.Count(39, 40)
    assert found.gaps == [summary.Gap("tap", 39, "signal39", "It cannot happen.")]
    assert not summary.summarise("rtl", traces, []).passed
    assert not summary.summarise("rtl", traces[:1], [excuse | {"text": ""}]).passed


def test_every_promise_names_a_page_and_checks_that_exist():
    for page, promises in clone.read_list("promises").items():
        assert (clone.ROOT / "docs" / f"{page}.md").exists()
        for promise in promises:
            assert set(promise) > {"text"} and set(promise.get("proofs", [])) <= set(prove.CLAIMS)
            for file, name in (test.split("::") for test in promise.get("tests", [])):
                source = (clone.ROOT / "tests" / file).read_text()
                assert re.search(rf"^def {name}\(", source, re.MULTILINE), (file, name)


@pytest.mark.campaign
@pytest.mark.parametrize("name", prove.CLAIMS)
def test_each_proof_holds_and_fails_on_its_broken_design(name):
    pytest.importorskip("z3")
    assert prove.failure_of(prove.CLAIMS[name], broken=False) == ""
    assert re.fullmatch(r"[\w.]+", prove.failure_of(prove.CLAIMS[name], broken=True))
