"""Upsets of the payload while the flight program flies a scene: passing ones, and lasting ones."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from cloudsieve.errors import Mismatch
from cloudsieve.fpga import designs
from cloudsieve.harness.evidence import Case
from cloudsieve.harness.faults import planting, rates
from cloudsieve.harness.faults.fpga_rig import Rig
from cloudsieve.harness.faults.outcomes import Effect, Upset
from cloudsieve.mission import Mission, Payload
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import generate_scene
from cloudsieve_hdl.build import Build

Target = Literal["registers", "mask", "memories", "tables", "logic"]
LASTING: tuple[Target, ...] = ("tables", "logic")
# Every register is in use in a small scene, but the buffers need a full strip. A lasting fault gets
# more strips and rows than the self-test has.
_SHAPES: dict[Target, tuple[int, int]] = {
    **{"registers": (48, 96), "mask": (48, 96), "memories": (72, 256)},
    **{"tables": (48, 96), "logic": (80, 528)},
}
_MASK_SITES = ("blanker.marks", "blanker.spared", ".dma.mask.")
_TABLE = ".cxtvlc"
# One simulator serves every target with a seed, unless it wants more faults than these.
_BUILT: dict[Target, int] = {"registers": 500, "mask": 100, "logic": 1200}
_SPARE = 4  # Faults built for each lasting one that is wanted, since most change no file.

_Planted = list[tuple[Target, planting.Fault]]


class _Draw(NamedTuple):
    site: str
    act: Callable[[], None]


def fpga_upsets(
    count: int,
    seed: int = 0,
    target: Target = "registers",
    progress: Progress = silent,
    payload: Payload | None = None,
) -> list[Upset]:
    """``count`` faults, drawn evenly among the target's bits. Lasting ones must change the file."""
    rng, found = np.random.default_rng(seed), []
    verilog = designs.core_verilog(Build()) + designs.payload_verilog(freezable=True)
    planted = _draw_faults(verilog, target, count, seed)
    faulty = planting.with_faults(verilog, [fault for _, fault in planted])
    with closing(Rig(_case(target), faulty, payload or Payload())) as rig:
        if target in _BUILT:
            bits = sum(net.bits for net in planting.nets_of(verilog) if _belongs(net, target))
            draws = _planted(rig, planted, target)
        else:
            bits, draws = _in_memories(rig, rng, is_table=target == "tables")
        if target in LASTING:
            essential = rates.CONFIGURATION_BITS * rates.ESSENTIAL_SHARE
            rate = rates.lasting(essential if target == "logic" else bits)
            upsets = _lasting(rig, draws)
        else:
            rate, upsets = rates.passing(bits), _passing(rig, draws, count, rng)
        for upset in islice(upsets, count):
            found.append(replace(upset, scenes_a_year=rate))
            progress("FPGA upsets", len(found) / count)
    if len(found) < count:
        raise Mismatch(f"only {len(found)} of the faults that were built change the file")
    return found


def _belongs(net: planting.Net, target: Target) -> bool:
    if target == "mask":
        return net.is_register and any(each in f"{net.module}.{net.name}" for each in _MASK_SITES)
    return target == "logic" or (target == "registers" and net.is_register)


def _draw_faults(verilog: str, wanted: Target, count: int, seed: int) -> _Planted:
    rng, nets = np.random.default_rng([seed, 1]), list(planting.nets_of(verilog))
    planted: _Planted = []
    for target, built in _BUILT.items():
        needed = count * (_SPARE if target in LASTING else 1) if target == wanted else 0
        own = [net for net in nets if _belongs(net, target)]
        for fault in planting.drawn_bits(own, max(built, needed), rng):
            planted.append(
                (target, planting.as_lasting(fault, rng) if target in LASTING else fault)
            )
    return planted


def _planted(rig: Rig, planted: _Planted, target: Target) -> Iterator[_Draw]:
    for number, (own, fault) in enumerate(planted, 1):
        if own == target:
            act = rig.fpga.plant if target in LASTING else rig.fpga.strike
            yield _Draw(str(fault), partial(act, number))


def _in_memories(
    rig: Rig, rng: np.random.Generator, *, is_table: bool
) -> tuple[int, Iterator[_Draw]]:
    """Their bits, and draws without end."""
    sizes = {
        name: site.bits * len(site.storage)
        for name, site in sorted(rig.fpga.sites.items())
        if len(site.storage) > 1 and name.endswith(_TABLE) == is_table
    }
    bits = sum(sizes.values())

    def draws() -> Iterator[_Draw]:
        while True:
            name = str(rng.choice(list(sizes), p=np.array(list(sizes.values())) / bits))
            bit = int(rng.integers(sizes[name]))
            yield _Draw(f"{name} bit {bit}", partial(rig.fpga.flip, name, bit))

    return bits, draws()


def _passing(
    rig: Rig, draws: Iterator[_Draw], count: int, rng: np.random.Generator
) -> Iterator[Upset]:
    """Each at a random clock of the scene's passes. Damage that lingers meets the next flight."""
    runs, clocks = list(rig.passes), np.array(list(rig.passes.values()))
    for done, (site, act) in enumerate(draws, 1):
        at = rng.choice(len(runs), p=clocks / clocks.sum())
        rig.fpga.during(runs[at], int(rng.integers(clocks[at])), act)
        effect, is_lost = rig.fly(site)
        # After a right file, the next upset's flight stands for a clean one.
        recovered = (effect.is_right and done < count) or rig.fly()[0].is_right
        yield Upset(site, effect, is_lost, recovered)


def _lasting(rig: Rig, draws: Iterator[_Draw]) -> Iterator[Upset]:
    """The FPGA is mostly idle, so most come before a capture. Some come as its scene begins."""
    harmful = (draw for draw in draws if rig.changes_the_file(draw.act))
    for number, (site, act) in enumerate(harmful):
        rig.fpga.during(min(rig.passes) if number % 4 == 3 else 0, 0, act)
        effect, is_lost = rig.fly(site)
        rig.fpga.reload()
        yield Upset(site, effect, is_lost, recovered=effect is not Effect.HANG)


def _case(target: Target) -> Case:
    """Some cloud and no-data, and noise in the band that the model does not read."""
    height, width = _SHAPES[target]
    scene = generate_scene(height, width)[0]
    pixels = np.array(scene.pixels)
    pixels[-1] = np.random.default_rng(0).integers(1, 1 << 16, pixels[-1].shape)
    pixels[:, : height // 8, : width // 8] = 0
    mission = Mission().override(blank=True, blank_threshold=0.5) if target == "mask" else Mission()
    return Case.of(replace(scene, pixels=pixels, fill=0), mission)
