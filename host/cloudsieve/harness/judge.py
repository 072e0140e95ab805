"""Runs each stage of a scene on its processor, and holds it against its golden model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudsieve.arm import Arm, ArmRun
from cloudsieve.errors import CloudsieveError, LinkError, Mismatch
from cloudsieve.fpga import Encoded, Fpga
from cloudsieve.fpga.board import BoardCore
from cloudsieve.harness import evidence, locate
from cloudsieve.harness.checks import Check, compare_fields, compare_grids, compare_records
from cloudsieve.harness.evidence import Case, Fault
from cloudsieve.harness.locate import Difference
from cloudsieve.link import Link
from cloudsieve.parallel import coded_strips, threaded_survey
from cloudsieve.progress import PASS_1, PASS_2, Progress, silent
from cloudsieve_golden import registers, screening
from cloudsieve_golden.features import features
from cloudsieve_golden.records import file_order
from cloudsieve_golden.registers import Settings
from cloudsieve_golden.survey import Survey


class Judge:
    """Each stage is judged on the inputs that it was really given, so only its own faults count.

    ``fault`` is the first one. ``advice`` says where its evidence was saved, and how to replay it.
    """

    def __init__(self, case: Case, progress: Progress = silent) -> None:
        self.take(case, progress)
        self.checks: list[Check] = []
        self.links: dict[str, Link] = {}
        self.fault: Fault | None = None
        self.advice = ""
        self._processor = ""
        self._difference: Difference | None = None
        self._traffic: dict[str, str] = {}
        self._faulty_case = case

    def take(self, case: Case, progress: Progress = silent) -> None:
        """Go on to another part of the same scene."""
        self.case, self._progress = case, progress
        self._golden_survey: Survey | None = None

    @property
    def survey_settings(self) -> Settings:
        return screening.survey_settings(self.case.capture, self.case.model)

    @property
    def golden_survey(self) -> Survey:
        if self._golden_survey is None:
            case = self.case
            self._golden_survey = threaded_survey(
                case.capture, case.pixels, case.model, case.tables
            )
        return self._golden_survey

    def golden_screening(self, surveyed: Survey | None = None) -> screening.Screening:
        """Of ``surveyed``, or else of the golden pass 1."""
        if self.case.is_region:
            return screening.pass_region(self.case.capture)
        return screening.screen(self.case.capture, surveyed or self.golden_survey, self.case.model)

    @contextmanager
    def keeping_evidence(
        self, folder: Path | None, urls: Mapping[str, str | None]
    ) -> Iterator[None]:
        """A stage that breaks on an earlier stage's wrong output does not hide that stage."""
        try:
            yield
        except (CloudsieveError, ValueError) as error:
            kind = Mismatch if self.fault or isinstance(error, Mismatch) else LinkError
            if not self.fault and not (self._processor and isinstance(error, kind)):
                raise
            message = (self.fault or self._blame(str(error))).message
            self._save(folder, urls)
            raise kind(message + self.advice) from error
        self._save(folder, urls)

    def load(self, arm: Arm) -> None:
        self._use_arm(arm)
        arm.load(self.case.model)

    def begin(self, arm: Arm) -> Settings:
        settings = arm.begin(self.case.capture, widest_strip=self.case.widest_strip)
        expected = [] if self.case.is_region else self.survey_settings
        self._note(compare_fields("ARM", "settings for pass 1", expected, settings))
        return settings

    def survey(self, fpga: Fpga, settings: Settings) -> Survey:
        self._use_fpga(fpga)
        advance = partial(self._progress, PASS_1)
        actual = fpga.survey(settings, self.case.pixels, tables=self.case.tables, progress=advance)
        expected = self.golden_survey
        for what, right, given, plane, axes in (
            ("low-pass band (mLL)", expected.mll, actual.mll, 0, {"band": 0}),
            ("texture", expected.texture, actual.texture, 1, {"level": 1, "band": 0}),
            ("valid pixels", expected.valid, actual.valid, registers.VALID_PLANE, {}),
            ("speckle", expected.speckle, actual.speckle, registers.SPECKLE_PLANE, {"band": 0}),
        ):
            check = compare_grids("FPGA pass 1", what, right, given, **axes)
            if fault := self._note(check, partial(locate.in_grids, right, given)):
                level, band, row, column = (0, 0, *locate.first_index(right, given))[-4:]
                self.fault = replace(fault, cell=(plane + level, band, row, column))
        return actual

    def screen(self, arm: Arm, surveyed: Survey | None) -> ArmRun:
        self._use_arm(arm)
        run = arm.screen(surveyed, self._progress)
        expected, actual = self.golden_screening(surveyed), run.screening

        def behind_the_mask() -> Difference | None:
            in_mask = locate.in_grids(expected.classes, actual.classes)
            if surveyed and expected.verdict.screened:
                return self._in_network(arm, surveyed, in_mask)
            return in_mask

        self._note(
            compare_grids("ARM", "cloud mask", expected.classes, actual.classes), behind_the_mask
        )
        verdicts = (vars(each.verdict).items() for each in (expected, actual))
        self._note(compare_fields("ARM", "decision", *verdicts))
        self._note(compare_fields("ARM", "settings for pass 2", expected.settings, actual.settings))
        records = expected.records, actual.records
        check = compare_records("ARM", "header, mask and preview", *records)
        self._note(check, partial(locate.in_bytes, *records))
        return run

    def probe(self, arm: Arm, surveyed: Survey) -> None:
        """Compare the network's whole output, of which the mask shows only a little."""
        self._use_arm(arm)
        planes = self._planes(surveyed)
        expected = self.case.model.network.run(planes)
        actual = arm.probe(planes, widest_strip=self.case.widest_strip)
        check = compare_grids("ARM", "network", expected, actual, channel=0)
        self._note(
            check,
            partial(self._in_network, arm, surveyed, locate.in_grids(expected, actual)),
        )

    def encode(self, fpga: Fpga, settings: Settings, blank_cells: NDArray[np.bool_]) -> Encoded:
        self._use_fpga(fpga)
        coding, pixels = self.case.capture.coding, self.case.coded_pixels
        encoded = fpga.encode(settings, pixels, blank_cells, partial(self._progress, PASS_2))
        golden = sorted(
            chain.from_iterable(coded_strips(coding, pixels, blank_cells)), key=file_order
        )
        check = compare_records("FPGA pass 2", "packets", golden, encoded.records)
        self._note(check, partial(locate.in_packets, coding, golden, encoded.records))
        return encoded

    def _planes(self, surveyed: Survey) -> NDArray[np.int8]:
        return features(self.case.capture, surveyed, self.case.model.declaration.inputs)

    def _in_network(self, arm: Arm, surveyed: Survey, seen: Difference | None) -> Difference | None:
        """The layer behind the difference that was ``seen``, or else that difference."""
        planes = self._planes(surveyed)
        try:
            found = locate.in_network(arm, self.case.model, planes, self.case.widest_strip)
            arm.load(self.case.model)
        except CloudsieveError:  # A wrong firmware may also fail to run the parts of a network.
            return seen
        return found or (seen and seen._replace(text="every layer is right when probed"))

    def _use_arm(self, arm: Arm) -> None:
        self._processor, self.links["arm"] = "arm", arm.link

    def _use_fpga(self, fpga: Fpga) -> None:
        port = fpga.port_for(self.case.capture.coding.wavelet)
        self._processor = "fpga"
        if isinstance(port, BoardCore):
            self.links["fpga"] = port.link

    def _note(
        self, check: Check, explain: Callable[[], Difference | None] = lambda: None
    ) -> Fault | None:
        """The fault, if this check is the first to fail."""
        if self.fault or not check.failure:
            self.checks.append(check)
            return None
        fault = self._blame(check.message)  # first, since explaining adds to the traffic
        self._difference = found = explain()
        if found and found.text:
            check = replace(check, failure=f"{found.text}. In the output, {check.failure}")
        self.checks.append(check)
        self.fault = replace(fault, message=check.message, packet=found.place if found else None)
        return self.fault

    def _blame(self, message: str) -> Fault:
        self._traffic = {name: evidence.traffic_of(link) for name, link in self.links.items()}
        self.fault, self._faulty_case = Fault(self._processor, message), self.case
        return self.fault

    def _save(self, folder: Path | None, urls: Mapping[str, str | None]) -> None:
        if self.fault and folder:
            evidence.save(folder, self._faulty_case, self.fault, self._difference, self._traffic)
            self.advice = evidence.advice(folder, self.fault, urls.get(self.fault.processor))
