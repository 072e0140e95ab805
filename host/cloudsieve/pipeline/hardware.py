"""The hardware engine: the gateware and the firmware work, and the golden models judge them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from cloudsieve.arm import Arm, open_arm
from cloudsieve.errors import LinkError, Mismatch
from cloudsieve.fpga import Fpga, open_fpga
from cloudsieve.fpga.look_ahead import LookAheadFpga
from cloudsieve.fpga.streams import Inputs
from cloudsieve.harness.checks import merged
from cloudsieve.harness.evidence import Case
from cloudsieve.harness.flatsat import Flatsat
from cloudsieve.harness.judge import Judge
from cloudsieve.link.client import BITS_PER_BYTE
from cloudsieve.mission import Payload
from cloudsieve.pipeline.data_take import DataTake, Flight
from cloudsieve.progress import PASS_1, PASS_2, SCREENING, Progress
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding import budget
from cloudsieve_golden.screening.decision import Screening
from cloudsieve_golden.screening.survey import Survey
from cloudsieve_hdl.build import Build

START = "Starting the ARM"
_MIN_LOOK_AHEAD_PIXELS = 1 << 15  # A smaller pass 2 is over before a second core has opened.


@dataclass
class _Relay:
    """Carries each part between the two processors, and adds up what they spend."""

    take: DataTake
    rhb: IO[bytes]
    judge: Judge
    arm: Arm
    fpga: Fpga
    on_arm: list[tuple[int | None, int]] = field(default_factory=list)  # cycles, bytes of RAM

    def fly(self, part: Capture, progress: Progress) -> tuple[Survey | None, Screening]:
        take = self.take
        self.judge.go_on_to(Case.of_part(part, take.pixels, take.model, take.tables), progress)
        with self._pass_2_ahead(part):
            return self._relay(part, progress)

    def _pass_2_ahead(self, part: Capture) -> AbstractContextManager[None]:
        """A byte budget's runs depend on one another, so they are not predicted."""
        is_large = part.coding.width * part.coding.height >= _MIN_LOOK_AHEAD_PIXELS
        if isinstance(self.fpga, LookAheadFpga) and is_large and not part.max_bytes:
            predicted, pixels = self.judge.golden_screening(), self.judge.case.coded_pixels
            if predicted.keep:
                inputs = Inputs(pixels, predicted.blank_cells, predicted.cloud_cells)
                return self.fpga.expecting(predicted.settings, inputs)
        return nullcontext()

    def _relay(self, part: Capture, progress: Progress) -> tuple[Survey | None, Screening]:
        judge, arm, surveyed = self.judge, self.arm, None
        settings = judge.begin(arm)
        if not judge.case.is_region:
            progress(PASS_1, 0)
            surveyed = judge.survey(self.fpga, settings)

        progress(SCREENING, 0)
        run = judge.screen(arm, surveyed, self.fpga)
        self.on_arm.append((run.cycles, run.ram_bytes))
        screened = run.screening
        self.rhb.writelines(screened.records)
        progress(SCREENING, 1)

        if screened.budget_runs:
            kept = budget.kept_queues(screened.header.coding)
            records = judge.encoded.records
            self.rhb.writelines(each for each in records if budget.queue_of(each) < kept)
        elif screened.keep and not part.max_bytes:
            progress(PASS_2, 0)
            self.rhb.writelines(judge.encode(self.fpga, screened).records)
        return surveyed, screened


def fly(
    take: DataTake,
    rhb: IO[bytes],
    progress: Progress,
    *,
    arm_url: str | None,
    fpga_url: str | None,
    payload: Payload,
    build: Build,
    fault_folder: Path,
) -> Flight:
    judge = Judge(Case.of_part(take.parts[0], take.pixels, take.model, take.tables))
    with ExitStack() as stack:
        urls = {"arm": arm_url, "fpga": fpga_url}
        stack.enter_context(judge.keeping_evidence(fault_folder, urls))
        fpga = stack.enter_context(open_fpga(fpga_url, build))
        if not (fpga_url or build.replaces("payload")):
            fpga = LookAheadFpga(fpga.port_for, build)
        progress(START, 0)
        arm = stack.enter_context(open_arm(arm_url))
        judge.load(arm)
        progress(START, 1)
        before_the_scene, relay = _link_bytes(arm), _Relay(take, rhb, judge, arm, fpga)
        flown = take.fly_parts(relay.fly, rhb, progress)
        counted = [cycles for cycles, _ in relay.on_arm if cycles is not None]
        measured: dict[str, object] = {
            "fpga_cycles": sum(judge.pass_2_cycles) if judge.pass_2_cycles else None,
            "arm_cycles": sum(counted) if counted else None,
            "arm_ram_bytes": max(ram for _, ram in relay.on_arm),
            "fpga": f"on {fpga_url}" if fpga_url else "simulated",
            "arm": f"on {arm_url}" if arm_url else "emulated",
            "arm_link": {**vars(arm.counters), "restarts": arm.restarts},
            "fpga_link": {**vars(judge.links["fpga"].counters)} if fpga_url else None,
        }
        link_seconds = (_link_bytes(arm) - before_the_scene) * BITS_PER_BYTE / payload.baud
    return Flight(flown, merged(judge.checks), measured, judge.advice, link_seconds=link_seconds)


@contextmanager
def tracing_faults(take: DataTake, build: Build, fault_folder: Path) -> Iterator[None]:
    """If the flight engine goes wrong, try the FPGA alone, which names any component at fault."""
    try:
        yield
    except (LinkError, Mismatch) as error:
        try:
            with open_fpga(build=build) as fpga:
                alone = Flatsat(NotImplemented, lambda: fpga, fault_folder)
                for part in take.parts:
                    alone.check_fpga(Case.of_part(part, take.pixels, take.model, take.tables))
        except (LinkError, Mismatch) as cause:
            raise type(error)(f"{error}\nWith the FPGA alone, {cause}") from None
        raise


def _link_bytes(arm: Arm) -> int:
    return arm.counters.bytes_sent + arm.counters.bytes_received
