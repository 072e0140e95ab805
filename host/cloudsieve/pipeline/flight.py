"""The flight engine: the ARM's sequencer drives the FPGA, and the host only fills the frame store.

The golden engine flies the same job afterwards, to judge the file.
"""

from contextlib import closing
from functools import partial
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from cloudsieve.arm.connect import emulator_ram
from cloudsieve.arm.emulator.testbed import FLIGHT_RAM_KIB, Spacecraft
from cloudsieve.arm.shared_memory import FlownScene, SharedMemory
from cloudsieve.errors import BadInput, LinkError
from cloudsieve.files import cache_dir
from cloudsieve.harness.checks import Check, compare_records
from cloudsieve.mission import Payload
from cloudsieve.pipeline import golden
from cloudsieve.pipeline.job import Flight, Job
from cloudsieve.pipeline.timeline import Span
from cloudsieve.progress import Progress
from cloudsieve_firmware.messages import Refusal
from cloudsieve_firmware.orders import Outcome
from cloudsieve_golden.formats import records
from cloudsieve_golden.payload import FrameLayout
from cloudsieve_hdl.build import Build

FLYING, JUDGING = "Flying the ARM and the FPGA", "Judging the file"
_CHUNK_BYTES = 1 << 20


def fly(
    job: Job,
    rhb: IO[bytes],
    progress: Progress,
    *,
    payload: Payload,
    build: Build,
    stored: tuple[Path, FrameLayout] | None = None,
    arm_url: str | None = None,
) -> Flight:
    """``stored`` is the scene's raw file, which then goes into the frame store as it is."""
    ram_kib = emulator_ram(arm_url) if arm_url else FLIGHT_RAM_KIB
    progress(FLYING, 0)
    memory, coding = memory_for(job, payload, stored), job.capture.coding
    # Pass 1 reads its strips' overlap twice, and each group of bands has a pass 2.
    expected_pixels = coding.width * coding.height * (1.25 + len(coding.groups))
    with closing(Spacecraft(memory, payload, build, ram_kib)) as craft:
        craft.on_progress = lambda pixels: progress(FLYING, min(pixels / expected_pixels, 0.99))
        craft.fly()
        _require_success(memory, ram_kib)
        coded = [end - start for name, start, end, _ in craft.scene_passes if name == "pass 2"]
        measured = {
            "fpga_cycles": sum(coded) if coded else None,
            "arm_cycles": craft.working_cycles,
            "fpga": "simulated",
            "arm": "emulated",
        }
        spans = [Span(*busy) for busy in craft.spans]
    rhb.writelines(memory.file())
    progress(FLYING, 1)
    with TemporaryFile(dir=cache_dir()) as expected:
        judged = golden.fly(job, expected, lambda stage, done: progress(JUDGING, 0))
        check = _compare_files(expected, rhb)
    progress(JUDGING, 1)
    return Flight(judged.parts, [check], measured, spans=spans)


def memory_for(
    job: Job, payload: Payload, stored: tuple[Path, FrameLayout] | None = None
) -> SharedMemory:
    request = FlownScene(
        job.capture, job.pixels, job.model, job.tables, job.segment_rows, job.regions, stored
    )
    return SharedMemory(request, payload)


def _require_success(memory: SharedMemory, ram_kib: int) -> None:
    report = memory.mailbox.report
    if refusal := memory.mailbox.model_refusal:
        raise BadInput(
            f"The ARM, with {ram_kib} KiB of RAM, refused the model: "
            f"{Refusal(refusal).explanation}. --arm emulator:KIB sets the RAM."
        )
    if report.outcome:
        raise LinkError(
            f"The sequencer stopped after {report.parts_done} of {report.parts} parts: "
            f"{Outcome(report.outcome).explanation}."
        )


def _compare_files(expected: IO[bytes], actual: IO[bytes]) -> Check:
    stage, what, size = "flight", "the whole file", expected.tell()
    for file in (expected, actual):
        file.seek(0)
    chunks = (iter(partial(file.read, _CHUNK_BYTES), b"") for file in (expected, actual))
    if all(right == given for right, given in zip_longest(*chunks)):
        return Check(stage, what, size, "bytes")
    found = compare_records(stage, what, _records_of(expected), _records_of(actual))
    return Check(stage, what, size, "bytes", found.failure or "it has bytes outside any record")


def _records_of(file: IO[bytes]) -> list[bytes]:
    file.seek(0)
    data = file.read()
    return [data[record.offset : record.offset + record.size] for record in records.scan(data)]
