"""The flight engine: the host gives the flight program a mission and a frame, and nothing more.

The golden engine flies the scene afterwards, to judge the file and draw the low-pass picture.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from cloudsieve.arm.connect import emulator_ram
from cloudsieve.arm.emulator.testbed import FLIGHT_RAM_KIB
from cloudsieve.errors import BadInput, Mismatch
from cloudsieve.files import RHB, cache_dir
from cloudsieve.flight.client import PayloadClient
from cloudsieve.flight.mission_blob import FlownScene, MemoryNeeds, memory_needs, pass_of
from cloudsieve.flight.spacecraft import Spacecraft
from cloudsieve.flight.stand_in import StandIn, payload_binary
from cloudsieve.ground.downlink import queue_settings
from cloudsieve.ground.rhb import Rhb
from cloudsieve.harness.checks import Check, compare_records
from cloudsieve.mission import Mission
from cloudsieve.pipeline import golden
from cloudsieve.pipeline.data_take import DataTake, Flight, FlownPart
from cloudsieve.pipeline.timeline import Span
from cloudsieve.progress import Progress
from cloudsieve_golden.downlink.layout import CRC_BYTES, PLAIN_HEAD_BYTES, PacketKind
from cloudsieve_golden.downlink.queue import Queue
from cloudsieve_golden.formats import records
from cloudsieve_golden.payload import FrameLayout
from cloudsieve_hdl.build import Build

FLYING, JUDGING = "Flying the ARM and the FPGA", "Judging the file"
STAND_IN = "qemu:"
_CHUNK_BYTES = 1 << 20
_BYTES_A_PART = 1 << 16  # Room for a header with the longest notes.
_WHOLE_PASS_BYTES = 1 << 40


def fly(
    take: DataTake,
    rhb: IO[bytes],
    progress: Progress,
    *,
    mission: Mission,
    build: Build,
    stored: tuple[Path, FrameLayout] | None = None,
    arm_url: str | None = None,
    board: str | None = None,
) -> Flight:
    """``stored`` is the scene's raw file, which then goes into the frame store as it is.

    On a ``board`` the file is also sent in one pass, and the packets are judged too.
    """
    progress(FLYING, 0)
    scene, packets = flown_scene(take, stored), None
    blob = scene.blob(mission)
    frame_bytes, shared_bytes = memory_needs(blob)
    needs = MemoryNeeds(frame_bytes, shared_bytes + len(take.parts) * _BYTES_A_PART)
    if board is None:
        ram_kib = emulator_ram(arm_url) if arm_url else FLIGHT_RAM_KIB
        with closing(Spacecraft(blob, needs, mission.payload, build, ram_kib=ram_kib)) as craft:
            flight = _fly_emulated(craft, scene, progress)
            rhb.writelines(craft.file())
    else:
        with _reached(board, blob, needs, build) as url, closing(PayloadClient(url)) as client:
            client.trial(blob)
            client.capture(scene.frame)
            rhb.writelines(client.file())
            packets = client.send_pass(_WHOLE_PASS_BYTES)
        real = {"fpga": f"on {board}", "arm": f"on {board}"}
        stood_in = {"fpga": "simulated", "arm": "emulated under Linux"}
        flight = Flight([], measured=stood_in if board == STAND_IN else real)
    progress(FLYING, 1)
    with TemporaryFile(dir=cache_dir()) as expected:
        judged = golden.fly(take, expected, lambda stage, done: progress(JUDGING, 0))
        checks = [_compare_files(expected, rhb)]
        if packets is not None:
            checks.append(_compare_packets(expected, packets, mission, blob))
    progress(JUDGING, 1)
    return replace(flight, parts=_parts_in(rhb, judged.parts, checks[0]), checks=checks)


def flown_scene(take: DataTake, stored: tuple[Path, FrameLayout] | None = None) -> FlownScene:
    return FlownScene(
        take.capture, take.pixels, take.model, take.tables, take.segment_rows, take.regions, stored
    )


def _fly_emulated(craft: Spacecraft, scene: FlownScene, progress: Progress) -> Flight:
    coding = scene.capture.coding
    # Pass 1 reads its strips' overlap twice, and each group of bands has a pass 2.
    expected_pixels = coding.width * coding.height * (1.25 + len(coding.groups))
    craft.on_progress = lambda pixels: progress(FLYING, min(pixels / expected_pixels, 0.99))
    craft.capture(scene.frame)
    coded = [end - start for name, start, end, _ in craft.scene_passes if name == "pass 2"]
    measured = {
        "fpga_cycles": sum(coded) if coded else None,
        "arm_cycles": craft.working_cycles,
        "fpga": "simulated",
        "arm": "emulated",
    }
    return Flight([], measured=measured, spans=[Span(*busy) for busy in craft.spans])


@contextmanager
def _reached(board: str, blob: bytes, needs: MemoryNeeds, build: Build) -> Iterator[str]:
    """The URL of a running cloudsieve-payload."""
    if board != STAND_IN:
        yield board
        return
    binary = payload_binary()
    with TemporaryDirectory(dir=cache_dir()) as queue, StandIn(needs, build) as stand_in:
        (mission := Path(queue, "mission.blob")).write_bytes(blob)
        options = "--trials", "--bitstream", "simulated"
        with stand_in.running(binary, *options, mission, queue) as (_, url):
            yield url


def _parts_in(rhb: IO[bytes], judged: list[FlownPart], check: Check) -> list[FlownPart]:
    """The masks, verdicts, codings and sizes are the file's own, right or wrong."""
    try:
        parts = list(Rhb(rhb, RHB).parts())
    except BadInput:
        parts = []
    if [part.header.capture.extent for part in parts] != [x.capture.extent for x in judged]:
        raise Mismatch(check.message)
    return [
        replace(
            twin,
            capture=replace(twin.capture, coding=part.coding),
            classes=part.classes,
            verdict=part.header.verdict,
            size=sum(map(part.bytes_of, records.Kind)),
        )
        for part, twin in zip(parts, judged, strict=True)
    ]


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


def _compare_packets(file: IO[bytes], packets: list[bytes], mission: Mission, blob: bytes) -> Check:
    """The housekeeping tells of the board's own health, so its content is taken as it came."""
    housekeeping = b"".join(
        packet[PLAIN_HEAD_BYTES:-CRC_BYTES]
        for packet in packets
        if packet[PLAIN_HEAD_BYTES - 1 : PLAIN_HEAD_BYTES] == bytes([PacketKind.HOUSEKEEPING])
    )
    file.seek(0)
    (queue := Queue(queue_settings(mission.link))).add(file.read())
    expected: list[bytes] = []
    queue.fill_pass(pass_of(blob, _WHOLE_PASS_BYTES), expected.append, housekeeping)
    pairs = enumerate(zip_longest(expected, packets))
    failures = (f"first at packet {at}" for at, (right, given) in pairs if right != given)
    return Check("flight", "the space packets", len(expected), "packets", next(failures, None))
