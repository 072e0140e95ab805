"""Samples a clock in pass 2, simulated, and what the simulators themselves cost."""

import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cloudsieve.errors import BadInput
from cloudsieve.fpga.device import open_fpga
from cloudsieve.fpga.payload_device import PayloadFpga
from cloudsieve.mission import Mission
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import capture_of, generate_scene, read_scene
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.coding.parameters import LANES, MAX_DEPTH, MAX_SIDE, Coding, Frame
from cloudsieve_golden.formats.parts import Crop, Rectangle
from cloudsieve_golden.interfaces import registers
from cloudsieve_hdl.build import Build

_GENERATED_BITS = 14  # The generated scene's samples need no more.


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
    build, results = Build(wavelet, lanes, depth), []
    progress("Pass 2", 0)
    with nullcontext(PayloadFpga(build)) if with_payload else open_fpga(build=build) as fpga:

        def time_pass_2(coding: Coding, pixels: Frame) -> tuple[int, int, float]:
            began = time.process_time()
            clocks = fpga.encode(registers.encode_settings(coding, False), pixels, None).cycles
            return coding.width * coding.height * coding.bands, clocks, time.process_time() - began

        time_pass_2(Coding(1, 1, 1, depth, wavelet=wavelet), np.zeros((1, 1, 1), int))  # Builds it.
        for scene in _scenes(scenes, build):
            results.append(time_pass_2(*scene))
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
