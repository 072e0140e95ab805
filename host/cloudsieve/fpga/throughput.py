"""Samples a clock in pass 2, simulated, and what the simulators themselves cost."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cloudsieve.errors import BadInput, LinkError
from cloudsieve.fpga.device import open_fpga
from cloudsieve.fpga.payload_memory import plain_layout, store_frame
from cloudsieve.fpga.payload_simulator import SimulatedPayload
from cloudsieve.mission import Mission
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import capture_of, generate_scene, read_scene
from cloudsieve_golden import payload
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.coding.parameters import LANES, MAX_DEPTH, MAX_SIDE, Coding, Frame
from cloudsieve_golden.formats.parts import Crop, Rectangle
from cloudsieve_golden.interfaces import registers
from cloudsieve_hdl.build import Build

_GENERATED_BITS = 14  # The generated scene's samples need no more.
_FOREVER = 1 << 60


@dataclass(frozen=True)
class Rate:
    """Lossless and unblanked, from the command to the last byte: stalls and flushes count."""

    scenes: int
    samples_per_clock: float  # Over all the scenes.
    slowest_samples_per_clock: float
    simulated_clocks_per_second: float  # Of this computer's processor time.

    def msamples_per_second(self, mhz: float) -> float:
        return round(self.samples_per_clock * mhz, 1)


def simulate_rate(
    scenes: Sequence[Path] = (),
    wavelet: Wavelet = "53",
    progress: Progress = silent,
    lanes: int = LANES,
    depth: int = MAX_DEPTH,
    *,
    with_payload: bool = False,
) -> Rate:
    """Between the core's own ports, or from memory to memory through the payload.

    With no scenes, a generated four-band one of 1000x1000 is used.
    """
    build, measure = Build(wavelet, lanes, depth), _time_payload if with_payload else _time_core
    results = []
    progress("Pass 2", 0)
    for coding, pixels in _scenes(scenes, build):
        results.append(
            (coding.width * coding.height * coding.bands, *measure(build, coding, pixels))
        )
        progress("Pass 2", len(results) / max(1, len(scenes)))
    samples, clocks, seconds = map(sum, zip(*results, strict=True))
    slowest = min(samples / clocks for samples, clocks, _ in results)
    return Rate(
        len(results), round(samples / clocks, 3), round(slowest, 3), round(clocks / seconds)
    )


def _scenes(paths: Sequence[Path], build: Build) -> Iterator[tuple[Coding, Frame]]:
    """Of a long strip, as many rows as one pass takes."""
    mission = Mission().override(wavelet=build.wavelet)
    for path in paths:
        scene = read_scene(path)
        coding = capture_of(scene, mission).coding
        if coding.depth > build.depth:
            raise BadInput(f"{path} has {coding.depth} bits, but --depth is {build.depth}")
        coding = replace(coding, height=min(coding.height, MAX_SIDE))
        yield coding, Crop(scene.pixels, Rectangle(0, 0, coding.width, coding.height))
    if not paths:
        scene = generate_scene(1000, 1000)[0]
        pixels = scene.pixels[:, :, :] >> max(_GENERATED_BITS - build.depth, 0)
        yield replace(capture_of(scene, mission).coding, depth=build.depth), pixels


def _time_core(build: Build, coding: Coding, pixels: Frame) -> tuple[int, float]:
    """The core's clocks, and this computer's seconds."""
    with open_fpga(build=build) as fpga:
        fpga.port_for(build.wavelet)
        began = time.process_time()
        clocks = fpga.encode(registers.encode_settings(coding, False), pixels, None).cycles
        return clocks, time.process_time() - began


def _time_payload(build: Build, coding: Coding, pixels: Frame) -> tuple[int, float]:
    """The payload's clocks, with the memory's default timing, and this computer's seconds."""
    layout = plain_layout(coding)
    frame_end = coding.bands * coding.height * layout.row_bytes + payload.READ_MARGIN_BYTES
    # Nobody reads the records, so all the queues share one buffer.
    size = frame_end + 4 * LANES * (coding.width + 64) * (coding.height + 64)
    if size >= 1 << 32:
        raise BadInput("the scene and its records do not fit the payload's 4 GiB of addresses")
    memory = np.zeros(size, np.uint8)
    store_frame(coding, pixels, memory)
    queues = payload.writes("queue_next", *[frame_end] * payload.QUEUES)
    queues += payload.writes("queue_end", *[size] * payload.QUEUES) + payload.writes("interrupt", 1)
    with closing(SimulatedPayload(memory, build=build)) as fpga:
        began = time.process_time()
        for group, settings in enumerate(
            registers.passes(registers.encode_settings(coding, False))
        ):
            own = queues + payload.frame_settings(layout, 0, group=group)
            for lane in range(0, registers.setting(settings, "bands"), build.lanes):
                for write in [*own, (registers.REGISTERS["first_lane"].address, lane), *settings]:
                    fpga.write(*write)
                fpga.run(_FOREVER)
                status = payload.Status(fpga.read(payload.REGISTERS["status"].address))
                if status != payload.Status.DONE:
                    raise LinkError(f"the simulated payload ended pass 2 with {status.name}")
        return sum(span.end - span.start for span in fpga.spans), time.process_time() - began
