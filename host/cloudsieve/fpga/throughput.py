"""Samples a clock in pass 2, simulated, and what the simulators themselves cost."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cloudsieve.fpga.device import open_fpga
from cloudsieve.mission import Mission
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import capture_of, generate_scene, read_scene
from cloudsieve_golden import registers
from cloudsieve_golden.coding import LANES, MAX_DEPTH
from cloudsieve_golden.lifting import Wavelet


@dataclass(frozen=True)
class Rate:
    """Lossless and unblanked, from the command to the last beat: stalls and flushes count."""

    scenes: int
    samples_per_clock: float  # over all the scenes
    slowest_samples_per_clock: float
    simulated_clocks_per_second: float  # of this computer's processor time

    def msamples_per_second(self, mhz: float) -> float:
        return round(self.samples_per_clock * mhz, 1)


def simulate_rate(
    scenes: Sequence[Path] = (),
    wavelet: Wavelet = "53",
    progress: Progress = silent,
    lanes: int = LANES,
    depth: int = MAX_DEPTH,
) -> Rate:
    """With no scenes, a generated four-band one of 1000x1000 is used."""
    mission = Mission().override(wavelet=wavelet)
    loaded = map(read_scene, scenes) if scenes else [generate_scene(1000, 1000)[0]]
    counts, seconds = [], 0.0
    with open_fpga(lanes=lanes, depth=depth) as fpga:
        fpga.port_for(wavelet)
        for scene in loaded:
            coding, began = capture_of(scene, mission).coding, time.process_time()
            cycles = fpga.encode(
                registers.encode_settings(coding, False), scene.pixels, None
            ).cycles
            seconds += time.process_time() - began
            counts.append((coding.width * coding.height * coding.bands, cycles))
            progress("Pass 2", len(counts) / max(1, len(scenes)))
    samples, clocks = map(sum, zip(*counts, strict=True))
    slowest = min(samples / clocks for samples, clocks in counts)
    return Rate(len(counts), round(samples / clocks, 3), round(slowest, 3), round(clocks / seconds))
