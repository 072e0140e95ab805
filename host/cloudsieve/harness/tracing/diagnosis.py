"""Finds the smallest run that shows a fault in the simulated core, and traces that one."""

from collections.abc import Sequence
from pathlib import Path

from cloudsieve.fpga import open_fpga
from cloudsieve.harness.evidence import Fault
from cloudsieve.harness.rtl.reference import is_right_on
from cloudsieve.harness.runs import Run
from cloudsieve.harness.tracing.blame import Finding, blame
from cloudsieve.harness.tracing.recording import record
from cloudsieve.harness.tracing.waveform import write_waveform
from cloudsieve_golden.screening.survey import windows

# A recording takes about 600 bytes a pixel.
MAX_TRACED_PIXELS = 1 << 20
# A part starts where every level's packets and the fill-in do, so its own begin in the same rows.
_ALIGNED_ROWS = 512
_MARGIN_ROWS = 64  # further than the wavelet reaches


def diagnose(runs: Sequence[Run], fault: Fault, waveform: Path) -> Finding | None:
    """Name the component, and write the waveform. None if the simulator does not show the fault."""
    if not runs:
        return None
    with open_fpga(build=runs[0].build) as fpga:
        tried = (run for whole in runs for run in _smallest_first(whole, fault))
        run = next((r for r in tried if not is_right_on(r, fpga.port_for(r.coding.wavelet))), None)
    if run is None:
        return None
    recording = record(run)
    if recording.is_right:
        return None
    finding = blame(run, recording)
    write_waveform(run, finding.clock, finding.text, waveform)
    return finding


def _smallest_first(whole: Run, fault: Fault) -> list[Run]:
    part = _around(whole, fault)
    area, whole_area = (run.coding.width * run.coding.height for run in (part, whole))
    return [part, whole] if area < whole_area <= MAX_TRACED_PIXELS else [part]


def _around(whole: Run, fault: Fault) -> Run:
    """Some rows of the fault's strip and the one before; the top left, if it has no place."""
    coding, strip, row, rows = whole.coding, 1, 0, _ALIGNED_ROWS
    if fault.cell:
        row, rows = fault.cell[2] << coding.levels, 1 << coding.levels
        strip = sum(each.cells.stop <= fault.cell[3] for each in windows(coding))
    elif fault.packet:
        rows = coding.packet_height(fault.packet.resolution)
        strip, row = fault.packet.strip, fault.packet.row * rows
    strips = whole.strips[max(strip - 1, 0) : strip + 1]
    top = max(row - _MARGIN_ROWS, 0) // _ALIGNED_ROWS * _ALIGNED_ROWS
    bottom = min(row + rows + _MARGIN_ROWS, coding.height)
    return whole.cropped(top, bottom, slice(strips[0].start, strips[-1].stop))
