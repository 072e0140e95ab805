"""`replay`: run a saved fault again, and record the core's signals around it."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cloudsieve.arm import open_arm
from cloudsieve.errors import LinkError, Mismatch
from cloudsieve.fpga import open_fpga, probes
from cloudsieve.harness import evidence
from cloudsieve.harness.evidence import Case, Fault
from cloudsieve.harness.flatsat import Flatsat
from cloudsieve.harness.judge import Judge
from cloudsieve.progress import Progress, silent


@dataclass(frozen=True)
class Replayed:
    """``then`` is the saved fault; ``now`` is None if every value was right this time."""

    then: str
    now: str | None
    waveform: Path | None


def replay(
    folder: Path | str,
    *,
    arm: str | None = None,
    fpga: str | None = None,
    waveform: bool = True,
    progress: Progress = silent,
) -> Replayed:
    """Give the processor at fault the same inputs. The waveform is always the simulated core's."""
    folder, now = Path(folder), None
    case, fault = evidence.load(folder)
    progress("Replaying", 0)
    with ExitStack() as stack:
        flatsat = Flatsat(
            lambda: stack.enter_context(open_arm(arm)), lambda: stack.enter_context(open_fpga(fpga))
        )
        try:
            (flatsat.check_arm if fault.processor == "arm" else flatsat.check_fpga)(case)
        except (LinkError, Mismatch) as error:
            now = str(error)
    progress("Replaying", 1)
    if not (waveform and (fault.cell or fault.packet)):
        return Replayed(fault.message, now, None)
    progress("Recording the waveform", 0)
    _record(case, fault, folder / evidence.WAVEFORM)
    progress("Recording the waveform", 1)
    return Replayed(fault.message, now, folder / evidence.WAVEFORM)


def _record(case: Case, fault: Fault, out: Path) -> None:
    judge = Judge(case)
    if fault.cell:
        probes.record_waveform(
            judge.survey_settings, case.pixels, None, probes.CellAt(*fault.cell), out, case.tables
        )
    elif fault.packet:
        screened = judge.golden_screening()
        probes.record_waveform(
            screened.settings,
            case.coded_pixels,
            screened.blank_cells,
            fault.packet,
            out,
            cloud_cells=screened.cloud_cells,
        )
