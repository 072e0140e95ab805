"""Drives one component's streams from inside cocotb, with random gaps and stalls."""

import os
import zlib
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any

import cocotb
import numpy as np
from amaranth import Shape
from amaranth.lib import data
from cocotb.triggers import Timer
from numpy.typing import NDArray

from cloudsieve.harness.rtl.runner import SEED_VARIABLE, WORKBENCH_MODULE
from cloudsieve_golden import cases, cells, records, registers
from cloudsieve_golden.coding import LANES, Coding
from cloudsieve_hdl import layouts

_SILENCE_CYCLES = 400  # longer than any component works without touching a stream
_HOLD_BACK = 0.4
Beats = Mapping[str, Iterable[Any]]


def packed(shape: Any, value: Any) -> int:
    """The bits of ``value``: an integer, or nested lists and dicts of them. Gaps are zero."""
    if not isinstance(shape, data.Layout):
        return int(value) % (1 << Shape.cast(shape).width)
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return sum(packed(shape[key].shape, item) << shape[key].offset for key, item in items)


def raster(layout: data.StructLayout, values: NDArray[Any], **fields: NDArray[Any]) -> list[int]:
    """Beats in raster order, from an array for each field whose last axes are rows and columns.

    A field of flags, one for each band, is packed into an integer.
    """
    _, height, width = values.shape
    for name, flags in fields.items():
        if flags.dtype == bool and flags.ndim == 3:
            fields[name] = np.packbits(flags, axis=0, bitorder="little")[0]
    return [
        packed(
            layout,
            {"values": values[:, y, x], "last_x": x == width - 1, "last_y": y == height - 1}
            | {name: array[..., y, x] for name, array in fields.items()},
        )
        for y, x in np.ndindex(height, width)
    ]


class Rig:
    """``name`` is the prefix of the component's ports on the workbench; alone, it has none."""

    def __init__(self, dut: Any, name: str, gaps: bool, stalls: bool) -> None:
        self.dut, self.name, self.gaps, self.stalls = dut, name, gaps, stalls
        self.prefix = f"{name}__" if dut._name == WORKBENCH_MODULE else ""
        case = f"{name} {gaps} {stalls} {os.environ.get(SEED_VARIABLE, '')}"
        self.rng = np.random.default_rng(zlib.crc32(case.encode()))

    def port(self, name: str) -> Any:
        return getattr(self.dut, self.prefix + name)

    def scene(self, widest: int = 64, tallest: int = 40, **fixed: Any) -> tuple[Coding, Any]:
        """One strip, with every lane in use."""
        coding = cases.random_coding(
            self.rng, widest=widest, tallest=tallest, strip_width=256, bands=LANES, **fixed
        )
        return coding, cases.random_pixels(self.rng, coding).astype(np.int32)

    async def tick(self, cycles: int = 1) -> None:
        for _ in range(cycles):
            for level in (1, 0):
                self.dut.clk.value = level
                await Timer(1)

    async def start(self, coding: Coding | None = None, **settings: Any) -> None:
        """Reset; then set the component up for a scene of one strip, as the sequencer would."""
        self.dut.clk.value, self.dut.rst.value = 0, 1
        await self.tick(2)
        self.dut.rst.value = 0
        if coding is None:
            return
        if hasattr(self.dut, self.prefix + "settings"):
            self.port("settings").value = packed(layouts.SETTINGS, _settings(coding) | settings)
        for start in (0, 1, 0):
            if hasattr(self.dut, self.prefix + "strip"):
                self.port("strip").value = packed(layouts.STRIP, _strip(coding) | {"start": start})
            await self.tick(1 if start else 8)

    async def exchange(self, inputs: Beats, outputs: Iterable[str]) -> dict[str, list[int]]:
        """Send every input, and gather the outputs until nothing has moved for a long time."""
        waiting = {name: deque(beats) for name, beats in inputs.items()}
        received: dict[str, list[int]] = {name: [] for name in outputs}
        pins = {
            name: [self.port(f"{name}__{pin}") for pin in ("valid", "ready", "payload")]
            for name in [*waiting, *received]
        }
        offered: dict[str, int] = {}
        silence = 0
        while silence < _SILENCE_CYCLES:
            for name, beats in waiting.items():
                if name not in offered and beats and not self._holds_back(self.gaps):
                    offered[name] = pins[name][2].value = beats.popleft()
                pins[name][0].value = name in offered
            for name in received:
                pins[name][1].value = not self._holds_back(self.stalls)
            await Timer(1)
            silence += 1
            for name, (valid, ready, payload) in pins.items():
                if name in received:
                    beat = int(payload.value) if valid.value else None
                    assert offered.get(name, beat) == beat, f"{name} changed a stalled beat"
                    if beat is None:
                        continue
                    offered[name] = beat
                if name in offered and ready.value:
                    received.get(name, []).append(offered.pop(name))
                    silence = 0
            await self.tick()
        assert not offered and not any(waiting.values()), f"{', '.join(offered)} stopped moving"
        return received

    def _holds_back(self, enabled: bool) -> bool:
        return enabled and self.rng.random() < _HOLD_BACK


def bench(check: Callable[[Rig], Coroutine[Any, Any, None]]) -> Any:
    """A cocotb test, named as its component is, for each mix of gaps and stalls."""

    async def run(dut: Any, gaps: bool, stalls: bool) -> None:
        await check(Rig(dut, check.__name__, gaps, stalls))

    run.__name__, run.__qualname__, run.__module__ = (
        check.__name__,
        check.__name__,
        check.__module__,
    )
    return cocotb.test(cocotb.parametrize(gaps=[False, True], stalls=[False, True])(run))


def _settings(coding: Coding) -> dict[str, Any]:
    bands, present = range(coding.bands), (1 << coding.bands) - 1
    return {
        "last_x": coding.width - 1,
        "last_y": coding.height - 1,
        "last_input_y": coding.height - 1,
        "min_sample": coding.sample_range[0],
        "max_sample": coding.sample_range[1],
        "active_lanes": present,
        "fill_bands": 0 if coding.fill is None else present,
        "fill": coding.fill or 0,
        "stand_in": coding.blank_values,
        "bias": [coding.bin_bias(band) for band in bands],
        "reciprocal": [registers.reciprocal(coding.bin_width(band)) for band in bands],
        "dropped": coding.dropped_planes,
        "stamp": records.stamp(coding.part),
    } | {
        name: getattr(coding, name)
        for name in ("signed", "levels", "level_shift", "colour_transform", "planes", "cloud_floor")
    }


def _strip(coding: Coding) -> dict[str, int]:
    rows, columns = cells.mask_shape(coding)
    return {
        "last_x": coding.width - 1,
        "last_cell_x": columns - 1,
        "last_cell_y": rows - 1,
        "last_kept": columns - 1,
    }
