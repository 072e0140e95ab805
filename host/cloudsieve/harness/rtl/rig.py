"""Drives one component's streams from inside cocotb, with random gaps and stalls."""

import json
import os
import zlib
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from functools import wraps
from typing import Any

import cocotb
import numpy as np
from amaranth import Shape
from amaranth.hdl import ShapeLike
from cocotb.simtime import get_sim_time
from cocotb.triggers import Timer

from cloudsieve.errors import BadInput
from cloudsieve.harness.rtl import catalogue, traffic
from cloudsieve.harness.rtl.beats import Beats, Expected, Fields, Messages, unpacked
from cloudsieve.harness.rtl.runner import (
    BUILD_VARIABLE,
    COMPONENT_VARIABLE,
    SEED_VARIABLE,
    WORKBENCH_MODULE,
)
from cloudsieve.harness.runs import Run
from cloudsieve_golden import cases
from cloudsieve_golden.coding.parameters import LANES, MIN_DEPTH, Coding
from cloudsieve_golden.screening import cells
from cloudsieve_hdl import layouts
from cloudsieve_hdl.build import Build

_SILENCE_CYCLES = 400  # longer than any component works without touching a stream
# No component gives more beats than this for one that it takes, so a design that never stops ends.
_MAX_BEATS_OUT = 32
_HOLD_BACK = 0.4
Outputs = Mapping[str, Expected]


class Rig:
    """One component under test. ``rng`` is seeded by the test's name, its case and `--seed`."""

    def __init__(self, dut: Any, test: str, gaps: bool, stalls: bool) -> None:
        self.dut, self.gaps, self.stalls = dut, gaps, stalls
        self.component = os.environ.get(COMPONENT_VARIABLE, "")
        self.build = Build(*json.loads(os.environ.get(BUILD_VARIABLE, "[]")))
        self._prefix = f"{self.component}__" if dut._name == WORKBENCH_MODULE else ""
        case = f"{test} {gaps} {stalls} {os.environ.get(SEED_VARIABLE, '')}"
        self.rng = np.random.default_rng(zlib.crc32(case.encode()))

    def port(self, name: str, shape: ShapeLike | None = None) -> Any:
        """cocotb's handle of a port, which must be as wide as any ``shape`` that is given."""
        if not hasattr(self.dut, self._prefix + name):
            raise BadInput(f"{self.dut._name} has no port {name}")
        port = getattr(self.dut, self._prefix + name)
        if shape and len(port) != (width := Shape.cast(shape).width):
            raise BadInput(f"{self.dut._name}'s port {name} has {len(port)} bits, not {width}")
        return port

    def scene(self, widest: int = 64, tallest: int = 40, **fixed: Any) -> tuple[Coding, Any]:
        """A random coding and its pixels: one strip, with every lane in use."""
        depth = int(self.rng.integers(MIN_DEPTH, self.build.depth, endpoint=True))
        fixed = {"strip_width": 256, "bands": LANES, "depth": depth} | fixed
        coding = cases.random_coding(
            self.rng, self.build.wavelet, widest=widest, tallest=tallest, **fixed
        )
        return coding, cases.random_pixels(self.rng, coding).astype(np.int32)

    async def tick(self, cycles: int = 1) -> None:
        for _ in range(cycles):
            for level in (1, 0):
                self.dut.clk.value = level
                await Timer(1)

    async def start(self, coding: Coding | None = None, **settings: Any) -> None:
        """Reset; then set the component up for a scene of one strip, as the sequencer would."""
        if not (hasattr(self.dut, "clk") and hasattr(self.dut, "rst")):
            raise BadInput(f"{self.dut._name} needs the ports clk and rst")
        self.dut.clk.value, self.dut.rst.value = 0, 1
        await self.tick(2)
        self.dut.rst.value = 0
        if coding is None:
            return
        if len(coding.strips) > 1:
            raise BadInput(f"a bench takes one strip of {coding.strip_width} columns at most")
        usual = traffic.settings(Run(coding, np.empty(0), build=self.build))
        self._set("settings", layouts.SETTINGS, usual | settings)
        strip = traffic.strip(coding, coding.strips[0], slice(0, cells.shape(coding)[1]))
        for start in (0, 1, 0):
            self._set("strip", layouts.STRIP, strip | {"start": start})
            await self.tick(1 if start else 8)

    def _set(self, name: str, shape: ShapeLike, fields: dict[str, Any]) -> None:
        if name in catalogue.signature_of(self.component, self.build).members:
            [self.port(name, shape).value] = traffic.one_beat(fields).payloads(shape)

    async def exchange(
        self,
        inputs: Mapping[str, Beats | Messages],
        expected: Outputs | Callable[[dict[str, Fields]], Outputs] = lambda _: {},
    ) -> dict[str, Fields]:
        """Send the inputs, read every output until nothing moves, and return the outputs' fields.

        Fails at the first beat that is not as ``expected``, which may be a function of that result.
        """
        streams = catalogue.streams_of(catalogue.signature_of(self.component, self.build))
        self._require_streams(inputs, [name for name, s in streams.items() if not s.is_output])
        waiting = {name: deque(each.payloads(streams[name].shape)) for name, each in inputs.items()}
        came, times = await self._transfer(streams, waiting)
        fields = {name: unpacked(streams[name].shape, came[name]) for name in came}
        outputs = expected(fields) if callable(expected) else expected
        self._require_streams(outputs, list(came))
        failures = []
        for name, beats in outputs.items():
            if wrong := beats.first_wrong(streams[name].shape, came[name]):
                time = round(get_sim_time()) if wrong.missing else times[name][wrong.beat]
                failures.append((time, f"{self.component}.{name}, {wrong} (at time {time})"))
        if failures:
            raise AssertionError(min(failures)[1])
        if stuck := [name for name, left in waiting.items() if left]:
            raise AssertionError(f"{self.component}.{stuck[0]} stopped taking beats")
        return fields

    def _require_streams(self, named: Mapping[str, Any], known: list[str]) -> None:
        if unknown := [name for name in named if name not in known]:
            raise BadInput(f"{unknown[0]} is not among these streams: {', '.join(known)}")

    async def _transfer(
        self, streams: Mapping[str, catalogue.Stream], waiting: Mapping[str, deque[int]]
    ) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        """Each output's payloads, and the time of each. What was not taken stays in ``waiting``."""
        came: dict[str, list[int]] = {name: [] for name in streams if streams[name].is_output}
        times: dict[str, list[int]] = {name: [] for name in came}
        pins = {
            name: [
                *(self.port(f"{name}__{pin}") for pin in ("valid", "ready")),
                self.port(f"{name}__payload", streams[name].shape),
            ]
            for name in [*waiting, *came]
        }
        offered: dict[str, int] = {}
        silence, room = 0, _MAX_BEATS_OUT * (1 + sum(map(len, waiting.values())))
        while silence < _SILENCE_CYCLES:
            for name, beats in waiting.items():
                if name not in offered and beats and not self._holds_back(self.gaps):
                    offered[name] = pins[name][2].value = beats[0]
                pins[name][0].value = name in offered
            for name in came:
                pins[name][1].value = not self._holds_back(self.stalls)
            now = round(get_sim_time())  # A step later, the waveform shows the clock's edge.
            await Timer(1)
            silence += 1
            for name, (valid, ready, payload) in pins.items():
                if name in came:
                    beat = int(payload.value) if valid.value else None
                    if offered.get(name, beat) != beat:
                        raise AssertionError(
                            f"{self.component}.{name}, beat {len(came[name])}: it changed while "
                            f"it was stalled (at time {now})"
                        )
                    if beat is not None:
                        offered[name] = beat
                if name in offered and ready.value:
                    beat, silence = offered.pop(name), 0
                    if name in came:
                        came[name].append(beat)
                        times[name].append(now)
                        room -= 1
                    else:
                        waiting[name].popleft()
            if room < 0:
                raise AssertionError(f"{self.component} never stops giving beats")
            self.dut.clk.value = 1
            await Timer(1)
            self.dut.clk.value = 0  # It falls as the next inputs change.
        await Timer(1)
        return came, times

    def _holds_back(self, enabled: bool) -> bool:
        return enabled and self.rng.random() < _HOLD_BACK


def bench(test: Callable[[Rig], Coroutine[Any, Any, None]]) -> Any:
    """Make four cocotb tests of one: with and without gaps, and with and without stalls."""

    @wraps(test)
    async def run(dut: Any, gaps: bool, stalls: bool) -> None:
        await test(Rig(dut, test.__name__, gaps, stalls))

    return cocotb.test(cocotb.parametrize(gaps=[False, True], stalls=[False, True])(run))
