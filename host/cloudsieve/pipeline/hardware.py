"""The hardware engine: the gateware and the firmware work, and the golden models judge them."""

from pathlib import Path
from typing import IO

from cloudsieve.arm import Arm, open_arm
from cloudsieve.fpga import open_fpga
from cloudsieve.harness.evidence import Case
from cloudsieve.harness.judge import Judge
from cloudsieve.mission import Payload
from cloudsieve.pipeline.golden import Flight
from cloudsieve.pipeline.timeline import timeline
from cloudsieve.progress import PASS_1, PASS_2, SCREENING, Progress
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding import Frame
from cloudsieve_golden.model import Model
from cloudsieve_golden.registers import REGISTERS

START = "Starting the ARM"


def fly(
    capture: Capture,
    pixels: Frame,
    model: Model,
    rhb: IO[bytes],
    progress: Progress,
    *,
    arm_url: str | None,
    fpga_url: str | None,
    payload: Payload,
    fault_folder: Path,
) -> Flight:
    judge = Judge(Case(capture, pixels, model), progress)
    progress(START, 0)
    with (
        judge.keeping_evidence(fault_folder, {"arm": arm_url, "fpga": fpga_url}),
        open_arm(arm_url) as arm,
        open_fpga(fpga_url) as fpga,
    ):
        judge.load(arm)
        before_the_scene = _link_bytes(arm)
        settings = judge.begin(arm)
        progress(START, 1)

        progress(PASS_1, 0)
        surveyed = judge.survey(fpga, settings)
        pass_1_cycles = fpga.port_for(capture.coding.wavelet).read(REGISTERS["cycles"].address)

        progress(SCREENING, 0)
        on_arm = judge.screen(arm, surveyed)
        screened = on_arm.screening
        rhb.writelines(screened.records)
        progress(SCREENING, 1)

        cycles = None
        if screened.keep:
            progress(PASS_2, 0)
            records, cycles = judge.encode(fpga, screened.settings, screened.blank_cells)
            rhb.writelines(records)
        measured: dict[str, object] = {
            "fpga_cycles": cycles,
            "arm_cycles": on_arm.cycles,
            "arm_ram_bytes": on_arm.ram_bytes,
            "fpga": f"on {fpga_url}" if fpga_url else "simulated",
            "arm": f"on {arm_url}" if arm_url else "emulated",
            "arm_link": {**vars(arm.counters), "restarts": arm.restarts},
            "fpga_link": {**vars(judge.links["fpga"].counters)} if fpga_url else None,
        }
        # A board's cycles include its waits for this computer, and tracing a fault adds traffic.
        if on_arm.cycles is not None and not fpga_url and not judge.fault:
            measured["timeline"] = timeline(
                payload,
                pass_1_cycles=pass_1_cycles,
                link_bytes=_link_bytes(arm) - before_the_scene,
                arm_cycles=on_arm.cycles,
                pass_2_cycles=cycles or 0,
            )
    return Flight(surveyed, screened, judge.checks, measured, judge.advice)


def _link_bytes(arm: Arm) -> int:
    return arm.counters.bytes_sent + arm.counters.bytes_received
