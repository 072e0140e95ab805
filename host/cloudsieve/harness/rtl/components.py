"""The components' benches. Each gives its component what the golden stages before it make."""

import os
from dataclasses import replace
from itertools import cycle, product
from typing import Any

import numpy as np

from cloudsieve.harness.rtl import catalogue, traffic
from cloudsieve.harness.rtl.beats import Beats, Fields, Messages, Queues
from cloudsieve.harness.rtl.reference import ports_of
from cloudsieve.harness.rtl.rig import Outputs, Rig, bench
from cloudsieve.harness.rtl.runner import COMPONENT_VARIABLE
from cloudsieve.harness.runs import Run
from cloudsieve_golden import cases
from cloudsieve_golden.coding import ht
from cloudsieve_golden.coding.parameters import FILL_IN_ROWS, LANES, MAX_ERROR, MAX_PARTS
from cloudsieve_golden.screening import cells
from cloudsieve_golden.stages import STAGES, Pass, Repairs, Stage, Strip

_COMPONENT = os.environ[COMPONENT_VARIABLE]
_EITHER = list(product((False, True), repeat=2))


def _corners(rng: np.random.Generator) -> list[dict[str, Any]]:
    """What to fix in each of a bench's scenes. A component that is not listed gets random ones."""
    holed = {"fill": 0, "holes": 0.1}
    two_strips = {"strip_width": 64, "width": 64 + int(rng.integers(1, 9))}
    bounds = 0, 1, int(rng.integers(2, MAX_ERROR)), MAX_ERROR
    values = tuple(rng.integers(100, size=LANES).tolist())
    listed: dict[str, list[dict[str, Any]]] = {
        "intake": [{"fill": None, "holes": 0.1}, holed, holed | {"corrected": True}],
        "corrector": [
            holed | two_strips | {"tallest": 12, "corrected": corrected, "signed": signed}
            for corrected, signed in _EITHER[1:]
        ],
        "filler": [holed, holed, holed | {"width": 2, "height": FILL_IN_ROWS + 3}],
        "despeckler": [
            holed | {"despeckle": width != 9, "width": width, "height": 6}
            for width in (9, 1, 2, 30)
        ],
        "no_data": [
            {"fill": 0, "first_band": 0, "tallest": 70} | more
            for more in (two_strips, {"holes": 0.02, "bands": 3}, two_strips | {"holes": 0.5})
        ],
        "divider": [
            {"width": 30, "height": 8, "holes": 0, "max_error": bounds}
            | {"signed": signed, "fill": 7 if filled else None}
            for signed, filled in _EITHER
        ],
        "blanker": [
            {"blank": blank, "continued": floor, "cloud_floor": int(floor), "blank_values": values}
            for blank, floor in _EITHER
        ],
        "checksummer": [
            {"width": width, "height": height, "signed": width > 1}
            for width, height in ((1, 1), (1, 500), (20, 64), (9, 33))
        ],
        "colour": [
            {"widest": 20, "tallest": 10, "colour_transform": on, "signed": signed}
            for on, signed in _EITHER
        ],
        "transform": [{"levels": levels} for levels in (2, 3, 4, 4)],
        "tap": [{"levels": levels, "despeckle": levels != 3} for levels in (2, 3, 4)],
        "blocks": [
            {"levels": levels, "cloud_floor": levels - 1, "widest": widest, "tallest": tallest}
            for levels, widest, tallest in ((2, 24, 150), (3, 256, 12), (4, 40, 40))
        ],
        "writer": [
            {"fill": 0, "bands": band + LANES, "first_band": band, "part": int(part)}
            for band, part in zip((0, 4, 12), rng.integers(MAX_PARTS, size=3), strict=True)
        ],
    }
    return listed.get(_COMPONENT, [{}] * 4)


class _Scattered(Run):
    """Its cloud flags change from pixel to pixel, so that one out of place shows."""

    @property
    def stages(self) -> list[Stage]:
        def scatter(_: Pass, strip: Strip) -> None:
            strip.cloudy = np.random.default_rng(self.coding.width).random(strip.cloudy.shape) < 0.5

        stages = super().stages
        if not self.repairs:
            after_mask = 1 + [stage.name for stage in stages].index("blanker")
            stages.insert(after_mask, Stage("scatter", (2,), scatter))
        return stages


def _draw(rig: Rig, number: int, fixed: dict[str, Any]) -> Run:
    """With ``holes``, the pixels are noise in which that share is 0."""
    rng, fixed = rig.rng, dict(fixed)
    corrected, despeckle, blank = (fixed.pop(n, False) for n in ("corrected", "despeckle", "blank"))
    holes, first_band = fixed.pop("holes", None), fixed.pop("first_band", None)
    coding, pixels = rig.scene(**fixed)
    if holes is not None:
        pixels = rng.integers(*coding.sample_range, pixels.shape, endpoint=True)
        pixels[:, 0, 0], pixels[:, 0, -1] = coding.sample_range
        pixels[rng.random(pixels.shape) < holes] = 0
        if holes:  # Also from the top down, and at the last pixel.
            pixels[0, : coding.height // 2, ::3] = pixels[0, -4:, -1] = 0
    if first_band is None:
        first_band = int(rng.choice(range(0, coding.bands, rig.build.lanes)))
    marks, cloud = rng.random((2, *cells.mask_shape(coding))) < 0.5
    if number == 2:
        return _Scattered(
            coding, pixels, None, marks if blank else None, cloud, rig.build, first_band
        )
    tables = cases.random_tables(rng, coding)
    tables.gain[0, :2] = 0
    stand_in = rng.integers(*coding.sample_range, LANES).tolist()
    repairs = Repairs(stand_in, despeckle, tables if corrected else None)
    return Run(coding, pixels, repairs, build=rig.build, first_band=first_band)


async def _follow_the_stage(rig: Rig) -> None:
    [stage] = [stage for stage in STAGES if stage.name == _COMPONENT]
    signature = catalogue.signature_of(_COMPONENT, rig.build)
    outputs = [name for name, port in catalogue.streams_of(signature).items() if port.is_output]
    for fixed, number in zip(_corners(rig.rng), cycle(stage.passes)):
        run = _draw(rig, number, fixed)
        await rig.start(replace(run.coding, strip_width=256), **traffic.settings(run))
        inputs = {
            name: beats
            for name, beats in ports_of(run, _COMPONENT, len(run.strips)).items()
            if name not in outputs and not isinstance(beats, Queues)
        }

        def expected(came: dict[str, Fields], run: Run = run) -> Outputs:
            ports = ports_of(run, _COMPONENT, len(run.strips), came.get("precincts"))
            return {name: ports.get(name, Beats({})) for name in outputs}

        await rig.exchange(inputs, expected)
        if "done" in signature.members:
            assert rig.port("done").value, f"{_COMPONENT}.done is low after the strip's last beat"


async def _code_hard_blocks(rig: Rig) -> None:
    largest = (1 << rig.build.word_bits - 1) - 1
    sizes = [(16, 128), (32, 32), *rig.rng.integers(1, 13, (24, 2)).tolist()]
    cases = [np.zeros((4, 4), int), np.full((6, 40), -largest), np.full((4, 30), -256)]
    for size in sizes:
        spread = np.round(2 ** rig.rng.uniform(0, rig.rng.uniform(1, 19), size)).astype(int)
        present = rig.rng.random(size) < rig.rng.choice([0.01, 0.2, 1])
        cases.append(spread.clip(0, largest) * rig.rng.choice([-1, 1], size) * present)
    await rig.start()
    segments = [
        (f"block {n}, of {len(block)} rows and {block.shape[1]} columns", ht.encode_block(block))
        for n, block in enumerate(cases)
    ]
    columns = traffic.columns([traffic.Block(block[None]) for block in cases], lane=0)
    await rig.exchange({"i": columns}, {"o": Messages(segments)})


_test = _code_hard_blocks if _COMPONENT == "coder" else _follow_the_stage
_test.__name__ = _test.__qualname__ = _COMPONENT  # The results are named after it.
component = bench(_test)
