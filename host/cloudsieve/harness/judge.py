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
from cloudsieve.fpga.designs import build_of_core
from cloudsieve.harness import evidence, locate
from cloudsieve.harness.checks import Check, compare_fields, compare_grids, compare_records
from cloudsieve.harness.evidence import Case, Fault
from cloudsieve.harness.locate import Difference
from cloudsieve.harness.runs import Run
from cloudsieve.link import Link
from cloudsieve.parallel import coded_strips, threaded_survey
from cloudsieve.progress import PASS_1, PASS_2, Progress, silent
from cloudsieve_golden.coding import budget
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.features import features
from cloudsieve_golden.formats.records import file_order
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import Settings
from cloudsieve_golden.screening import decision
from cloudsieve_golden.screening.decision import Screening
from cloudsieve_golden.screening.survey import Survey
from cloudsieve_golden.stages import Repairs
from cloudsieve_hdl.build import Build


class Judge:
    """Each stage is judged on the inputs that it was really given, so only its own faults count.

    ``fault`` is the first one. ``advice`` says where its evidence was saved, and how to replay it.
    ``encoded`` is the FPGA's last run of pass 2, and ``pass_2_cycles`` has an entry for every run.
    """

    def __init__(self, case: Case, progress: Progress = silent) -> None:
        self.go_on_to(case, progress)
        self.checks: list[Check] = []
        self.links: dict[str, Link] = {}
        self.fault: Fault | None = None
        self.advice = ""
        self._processor, self.build = "", Build()
        self._difference: Difference | None = None
        self._traffic: dict[str, str] = {}
        self._faulty_case = case
        self.encoded = Encoded([], 0)
        self.pass_2_cycles: list[int] = []

    def go_on_to(self, case: Case, progress: Progress = silent) -> None:
        """Another part of the same scene."""
        self.case, self._progress = case, progress
        self._golden_survey: Survey | None = None

    @property
    def survey_settings(self) -> Settings:
        return decision.survey_settings(self.case.capture, self.case.model)

    @property
    def golden_survey(self) -> Survey:
        if self._golden_survey is None:
            case = self.case
            self._golden_survey = threaded_survey(
                case.capture, case.pixels, case.model, case.tables
            )
        return self._golden_survey

    def golden_screening(self) -> Screening:
        """What the golden models make of the whole part."""
        capture = self.case.capture
        if self.case.is_region:
            return decision.pass_region(capture)
        screened = decision.screen(capture, self.golden_survey, self.case.model)
        if not capture.max_bytes:
            return screened

        def run(coding: Coding) -> list[int]:
            return budget.queue_sizes(self._golden_records(coding, screened))

        return budget.spend(capture, self.golden_survey, screened, run)

    def runs_with(self, fault: Fault, build: Build) -> list[Run]:
        """The FPGA's runs, on golden inputs, in which the fault may lie."""
        case, capture = self.case, self.case.capture
        build = replace(build_of_core(build), wavelet=capture.coding.wavelet)
        runs: list[Run] = []
        if not (fault.packet or case.is_region):
            despeckle = decision.despeckles(case.model)
            repairs = Repairs(decision.stand_in(capture), despeckle, case.tables)
            runs += Run(capture.survey_coding, case.pixels, repairs, build=build).all_bands()
        if not fault.cell and (screened := self.golden_screening()).keep:
            coding = screened.header.coding if capture.max_bytes else capture.coding
            blank = screened.blank_cells if screened.verdict.blanking else None
            second = Run(coding, case.coded_pixels, None, blank, screened.cloud_cells, build)
            runs += second.all_bands()
        band = fault.packet.band if fault.packet else fault.cell[1] if fault.cell else None
        return [run for run in runs if band is None or band in run.bands]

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
            fault = self.fault or self._blame(str(error))
            self._save(folder, urls)
            raise kind((self.fault or fault).message + self.advice) from error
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

    def screen(self, arm: Arm, surveyed: Survey | None, fpga: Fpga | None = None) -> ArmRun:
        """A byte budget's runs of pass 2 go to ``fpga``, or else to the golden encoder."""
        self._use_arm(arm)
        capture = self.case.capture
        if surveyed is None:
            run, expected = arm.screen(None), decision.pass_region(capture)
        elif capture.max_bytes:
            run, expected = self._screen_within_budget(arm, surveyed, fpga)
        else:
            run = arm.screen(surveyed, self._progress)
            expected = decision.screen(capture, surveyed, self.case.model)
        actual = run.screening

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

    def _screen_within_budget(
        self, arm: Arm, surveyed: Survey, fpga: Fpga | None
    ) -> tuple[ArmRun, Screening]:
        """The golden rate control follows the ARM's from run to run, on the same sizes."""
        capture = self.case.capture
        screened = decision.screen(capture, surveyed, self.case.model)
        control = budget.RateControl(capture, surveyed, screened)

        def run_pass_2(runs: int, settings: Settings, classes: NDArray[np.uint8]) -> list[int]:
            nonlocal control
            if runs < control.runs:  # The ARM has begun the scene again.
                control = budget.RateControl(capture, surveyed, screened)
            expected = [] if control.done else control.settings
            self._note(compare_fields("ARM", "settings for a budget's run", expected, settings))
            given = replace(control.screening, classes=classes, settings=settings)
            if fpga:
                sizes = budget.queue_sizes(self.encode(fpga, given).records)
                self._use_arm(arm)
            else:
                sizes = budget.queue_sizes(self._golden_records(control.coding, given))
            if not control.done:
                control.count(sizes)
            return sizes

        run = arm.screen(surveyed, self._progress, run_pass_2)
        stops = [("stops", control.done)], [("stops", True)]
        self._note(compare_fields("ARM", "end of a budget's runs", *stops))
        return run, control.screening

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

    def encode(self, fpga: Fpga, screened: Screening) -> Encoded:
        self._use_fpga(fpga)
        capture = self.case.capture
        coding = screened.header.coding if capture.max_bytes else capture.coding
        self.encoded = encoded = fpga.encode(
            screened.settings,
            self.case.coded_pixels,
            screened.blank_cells,
            partial(self._progress, PASS_2),
            cloud_cells=screened.cloud_cells,
        )
        self.pass_2_cycles.append(encoded.cycles)
        golden = sorted(self._golden_records(coding, screened), key=file_order)
        check = compare_records("FPGA pass 2", "packets", golden, encoded.records)
        if self._note(check, partial(locate.in_packets, coding, golden, encoded.records)):
            # So that a replay makes this very run, and not the one that a budget ends with.
            this_run = replace(capture, coding=coding, max_bytes=0)
            self._faulty_case = replace(self.case, capture=this_run)
        return encoded

    def _golden_records(self, coding: Coding, screened: Screening) -> Iterator[bytes]:
        marks = screened.blank_cells, screened.cloud_cells
        return chain.from_iterable(coded_strips(coding, self.case.coded_pixels, *marks))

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
        if link := fpga.link(self.case.capture.coding.wavelet):
            self.links["fpga"] = link
        self._processor, self.build = "fpga", fpga.build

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
            found = self.fault, self._difference, self._traffic
            evidence.save(folder, self._faulty_case, *found, self.build)
            url = urls.get(self.fault.processor)
            self.advice = evidence.advice(folder, self.fault, url, self.build)
            # A board's fault waits for `replay`, so that `check` ends promptly.
            if self.fault.processor == "fpga" and "fpga" not in self.links:
                self._name_the_component(self.fault, folder)

    def _name_the_component(self, fault: Fault, folder: Path) -> None:
        from cloudsieve.harness.tracing.diagnosis import diagnose  # Amaranth is slow to import.

        runs = Judge(self._faulty_case).runs_with(fault, self.build)
        try:
            finding = diagnose(runs, fault, folder / evidence.WAVEFORM)
        except CloudsieveError as error:
            self.advice = f"\nThe fault could not be traced: {error}{self.advice}"
            return
        if finding:
            text = finding.text
            note = f"{folder / evidence.WAVEFORM} is centred there, on clock {finding.clock}."
        elif self.build.replaces("payload"):
            text = "`payload` is wrong, since its core alone is right on those pixels"
            note = "`cloudsieve cocotb payload --verilog` tests its AXI ports, with a waveform."
        else:
            self.advice = f"\nA new simulation of those pixels names no component.{self.advice}"
            return
        self.advice = f"\n{note}{self.advice}"
        self.fault = replace(fault, message=f"{text}. Further on, {fault.message}")
        for at, check in enumerate(self.checks):
            if check.failure and check.message == fault.message:
                failure = f"{text}. Further on, {check.failure}"
                self.checks[at] = replace(check, failure=failure)
                self.fault = replace(fault, message=self.checks[at].message)
                break
