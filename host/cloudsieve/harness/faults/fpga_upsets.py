"""Single-bit upsets in the simulated core's registers and memories."""

from contextlib import closing
from dataclasses import replace
from typing import Any, Literal

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import LinkError, Mismatch
from cloudsieve.fpga import streams
from cloudsieve.fpga.device import Fpga
from cloudsieve.fpga.probes import ProbedCore, Site
from cloudsieve.harness.faults.outcomes import Outcome, Upset
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import capture_of, generate_scene
from cloudsieve_golden import cells, codestream, encoder, registers, survey
from cloudsieve_golden.coding import Coding

Target = Literal["all", "registers", "memories", "mask"]
_SCENE = 36, 64, 4  # height, width, levels
_MASK_SCENE = 8, 256, 2  # A full strip of the smallest cells fills the mask's buffer.
_PATIENCE_CLOCKS = 10_000  # A whole pass takes less.


def fpga_upsets(
    count: int, seed: int = 0, target: Target = "all", progress: Progress = silent
) -> list[Upset]:
    """Flip a bit, chosen evenly among the target's, at a random clock of a small scene.

    The only recovery between scenes is the core's own: writing its registers and a command.
    """
    rng = np.random.default_rng(seed)
    height, width, levels = _MASK_SCENE if target == "mask" else _SCENE
    scene, _ = generate_scene(height, width, seed=seed)
    coding, pixels = replace(capture_of(scene).coding, levels=levels), np.asarray(scene.pixels)
    marks = rng.random(cells.shape(coding)) < 0.5
    stand_in = [0] * coding.bands
    right = _flat(survey.survey(coding, pixels, stand_in)), encoder.encode(coding, pixels, marks)
    found = []
    with closing(ProbedCore()) as core:
        core.patience, fpga = _PATIENCE_CLOCKS, Fpga(lambda _: core)
        first_pass_clocks = []

        def fly() -> tuple[Outcome, list[bytes]]:
            try:
                surveyed = fpga.survey(registers.survey_settings(coding, stand_in), pixels)
                first_pass_clocks.append(core.clocks)
                coded = fpga.encode(registers.encode_settings(coding, True), pixels, marks).records
            except LinkError:
                return Outcome.HANG, []
            except Mismatch:  # a wrong count of cells, or a record that fails its CRC
                return Outcome.DETECTED, []
            same = (_flat(surveyed), coded) == right
            return Outcome.HARMLESS if same else Outcome.SILENTLY_WRONG, coded

        if fly()[0] != Outcome.HARMLESS:
            raise Mismatch("the core differs from its golden model before any upset")
        span = (first_pass_clocks[0] if target == "mask" else 1), core.clocks
        sites = [site for site in core.sites if _belongs(site, target)]
        sizes = np.array([site.bits * len(site.storage) for site in sites])
        for done in range(1, count + 1):
            index = rng.choice(len(sites), p=sizes / sizes.sum())
            site, bit = sites[index], int(rng.integers(sizes[index]))
            core.after(int(rng.integers(*span)), lambda site=site, bit=bit: site.flip(bit))  # type: ignore[misc]
            outcome, coded = fly()
            suspect = target == "mask" and outcome == Outcome.SILENTLY_WRONG
            lost = suspect and _blanks_more(coding, pixels, marks, coded)
            found.append(Upset(site.name, outcome, lost, fly()[0] == Outcome.HARMLESS))
            progress("FPGA upsets", done / count)
    return found


def _flat(found: survey.Survey) -> bytes:
    return found.mll.tobytes() + found.texture.tobytes() + found.valid.tobytes()


def _belongs(site: Site, target: Target) -> bool:
    is_memory = len(site.storage) > 1
    if target == "mask":
        return site.name.endswith(("blanker.marks", "blanker.spared"))
    return target == "all" or is_memory == (target == "memories")


def _blanks_more(
    coding: Coding, pixels: NDArray[Any], marks: NDArray[np.bool_], coded: list[bytes]
) -> bool:
    stream = b"".join(codestream.codestream(coding, streams.packets_of(coded)))
    decoded = imagecodecs.jpeg2k_decode(stream, planar=True)
    return bool((decoded != pixels)[:, ~cells.expand(coding, marks)].any())
