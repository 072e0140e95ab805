"""`check`: the acceptance suite, run by pytest apart from whatever project surrounds it."""

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from cloudsieve import extras
from cloudsieve.errors import BadInput, ToolError
from cloudsieve.files import check_outputs, marked, writing_file
from cloudsieve.fpga import designs, open_fpga
from cloudsieve.fpga.own_verilog import VerilogOptions, build_of
from cloudsieve.mission import Mission

BUILD_VARIABLE = "CLOUDSIEVE_CHECK_BUILD"
JUNIT = "junit.xml"
_is_junit = marked(b'<testsuite name="cloudsieve"')
_PASSED, _FAILED, _BAD_USAGE, _NO_TESTS = 0, 1, 4, 5  # pytest's exit statuses


@dataclass(frozen=True)
class Checked:
    """``failures`` has the message of each test that failed or did not run."""

    tests: int
    failures: dict[str, str]
    junit: Path

    @property
    def passed(self) -> bool:
        return self.tests > 0 and not self.failures


def check(
    out: Path | str = "check",
    *,
    arm: str | None = None,
    fpga: str | None = None,
    board: str | None = None,
    verilog: VerilogOptions = (),
    mission: Mission | None = None,
    wavelet: str | None = None,
    select: str = "",
    force: bool = False,
) -> Checked:
    """Write ``out/junit.xml``, and each fault's evidence beside it. ``select`` is pytest's -k.

    Of the ``mission``, only the core's wavelet, lanes and depth are read. With a ``board``, the
    tests are those of the flight program there, in place of each processor's own.
    """
    if board is not None and (arm or fpga or verilog):
        raise BadInput("--board goes with none of --arm, --fpga and --verilog")
    extras.require("pytest", extra="test")
    out = Path(out).absolute()
    build = build_of((mission or Mission()).override(wavelet=wavelet), verilog)
    with open_fpga(fpga, build) if build.own else nullcontext():
        designs.own_verilog(build)  # A port that does not fit is bad input, not a failed test.
    check_outputs(out, {JUNIT: _is_junit}, force=force)
    (out / JUNIT).unlink(missing_ok=True)  # An earlier pass must not stand for this run.
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("PYTEST_")}
    sizes = f"{build.wavelet} {build.lanes} {build.depth}"
    environment = inherited | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", BUILD_VARIABLE: sizes}
    tests = "acceptance.py" if board is None else "flight_acceptance.py"
    with tempfile.TemporaryDirectory() as scratch:
        suite = Path(shutil.copy(Path(__file__).with_name(tests), scratch))
        settings, results = suite.with_name("pytest.ini"), suite.with_name(JUNIT)
        settings.write_text("[pytest]\njunit_suite_name = cloudsieve\n")
        command = [sys.executable, "-P", "-m", "pytest", str(suite), "-c", str(settings)]
        command += ["-p", "cloudsieve.harness.plugin", "-p", "cloudsieve.harness.dead_board"]
        command += ["-v", "--no-header", "--tb=no", "-rN"]
        command += [f"--junitxml={results}", f"--cloudsieve-out={out}", "-k", select]
        boards = {"arm": arm, "fpga": fpga, "board": board}
        command += [f"--{name}={url}" for name, url in boards.items() if url is not None]
        options = dict.fromkeys(option for own in build.own for option in own.options)
        command += [f"--verilog={option}" for option in options]
        status = subprocess.run(command, env=environment, stdout=2).returncode
        if status in (_BAD_USAGE, _NO_TESTS):
            raise BadInput("no test ran, so nothing was checked; look at the options")
        if status not in (_PASSED, _FAILED) or not results.exists():
            raise ToolError(f"the suite did not finish: pytest ended with status {status}")
        with writing_file(out / JUNIT, _is_junit, force=force) as draft:
            shutil.copy(results, draft)
    return read_junit(out / JUNIT)


def _whole_message(outcome: ElementTree.Element) -> str:
    """pytest may shorten the attribute. With no traceback, the text is the message under an E."""
    if outcome.text and outcome.text.startswith("E "):
        return textwrap.dedent(" " + outcome.text[1:])
    return outcome.get("message", outcome.tag)


def read_junit(path: Path) -> Checked:
    tests = list(ElementTree.parse(path).iter("testcase"))
    failures = {
        test.get("name", ""): _whole_message(outcome)
        for test in tests
        for outcome in test
        if outcome.tag in ("failure", "error", "skipped")
    }
    return Checked(len({test.get("name") for test in tests}), failures, path)
