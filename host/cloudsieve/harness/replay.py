"""`replay`: run a saved fault again, and record the core's signals around it."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from cloudsieve.arm import open_arm
from cloudsieve.errors import LinkError, Mismatch
from cloudsieve.fpga import open_fpga
from cloudsieve.fpga.own_verilog import VerilogOptions, read_own
from cloudsieve.harness import evidence
from cloudsieve.harness.flatsat import Flatsat
from cloudsieve.harness.judge import Judge
from cloudsieve.progress import Progress, silent


@dataclass(frozen=True)
class Replayed:
    """``then`` is the saved fault; ``now`` is None if every value was right this time.

    ``cause`` names the simulated core's first wrong component, if it has the fault too.
    """

    then: str
    now: str | None
    waveform: Path | None
    cause: str | None = None


def replay(
    folder: Path | str,
    *,
    arm: str | None = None,
    fpga: str | None = None,
    verilog: VerilogOptions = (),
    waveform: bool = True,
    progress: Progress = silent,
) -> Replayed:
    """Give the processor at fault the same inputs. The waveform is always the simulated core's."""
    folder, now = Path(folder), None
    case, fault, build = evidence.load(folder)
    build = replace(build, own=read_own(verilog))
    progress("Replaying", 0)
    with ExitStack() as stack:
        flatsat = Flatsat(
            lambda: stack.enter_context(open_arm(arm)),
            lambda: stack.enter_context(open_fpga(fpga, build)),
        )
        try:
            (flatsat.check_arm if fault.processor == "arm" else flatsat.check_fpga)(case)
        except (LinkError, Mismatch) as error:
            now = str(error)
    progress("Replaying", 1)
    if not waveform or fault.processor != "fpga":
        return Replayed(fault.message, now, None)
    # Amaranth is slow to import.
    from cloudsieve.harness.tracing.diagnosis import diagnose
    from cloudsieve.harness.tracing.waveform import leaving_clock, write_waveform

    progress("Recording the waveform", 0)
    runs, out = Judge(case).runs_with(fault, build), folder / evidence.WAVEFORM
    finding = diagnose(runs, fault, out)
    # A right core's waveform can be held against a logic analyser's.
    is_placed = bool(fault.cell or fault.packet)
    if is_placed and not finding:
        for run in runs:
            write_waveform(run, leaving_clock(run, fault), fault.message, out)
    progress("Recording the waveform", 1)
    recorded = out if finding or is_placed else None
    return Replayed(fault.message, now, recorded, finding.text if finding else None)
