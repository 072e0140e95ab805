"""Which component of a recording was the first to go wrong."""

from collections.abc import Mapping
from typing import NamedTuple

from cloudsieve.harness.rtl.beats import Beats, Wrong, unpacked
from cloudsieve.harness.rtl.reference import core_output, expected_traffic
from cloudsieve.harness.runs import Run
from cloudsieve.harness.tracing.design import OUTER_INPUTS, Probe
from cloudsieve.harness.tracing.recording import Recording
from cloudsieve_hdl import layouts

# The record writer leaves a beat on these for as long as it waits for the rest of a record.
_USUALLY_STALLED = "blocks.precincts", "no_data.entries"


class Finding(NamedTuple):
    """``component`` is None if no single one is to blame. ``clock`` is when the fault shows."""

    component: str | None
    text: str
    clock: int


def blame(run: Run, recording: Recording) -> Finding:
    """Until the first wrong beat of all, every component's input was right."""
    if run.build.replaces("core"):
        return _blame_the_whole(run, recording)
    faults = faults_by_port(run, recording)
    wrong = [
        (recording.ports[probe].clocks[fault.beat], probe, fault)
        for probe, fault in faults.items()
        if not fault.missing
    ]
    if not wrong:
        return _blame_for_stopping(recording, faults, 0 < recording.strips < len(run.strips))
    # Of two in the same clock, the first is nearer the core's input.
    clock, probe, fault = min(wrong, key=lambda each: each[0])
    if probe.is_output:
        verdict = f"`{probe.component}` is the first component whose output is wrong"
        return Finding(probe.component, f"{verdict}: {probe.name}, {fault}", clock)
    verdict = "`datapath`, which joins the components, is the first to be wrong"
    return Finding("datapath", f"{verdict}: {probe.name}, {fault}", clock)


def _blame_the_whole(run: Run, recording: Recording) -> Finding:
    port, shape, expected = core_output(run)
    given, text = recording[f"core.{port}"], "`core`, which is traced only at its ports, is wrong"
    if not (fault := expected.first_wrong(shape, given.payloads)):
        return Finding("core", f"{text}: it gave every beat, but did not end", recording.clocks)
    last = max(clock for each in recording.ports.values() for clock in [0, *each.clocks[-1:]])
    clock = last if fault.missing else given.clocks[fault.beat]
    return Finding("core", f"{text}: core.{port}, {fault}", clock)


def faults_by_port(run: Run, recording: Recording) -> dict[Probe, Wrong]:
    """The first wrong or missing beat of each port that has one."""
    announced = unpacked(layouts.PRECINCT, recording["blocks.precincts"].payloads)
    expected = expected_traffic(run, recording.strips, announced)
    # Blocks run ahead of their precincts, so some cannot be judged if precincts still wait.
    ahead = ("blocks.o", "coder", "writer.segments") * recording["blocks.precincts"].stalled
    found = {}
    for probe, traffic in recording.ports.items():
        if probe.shape is not None and probe.name not in OUTER_INPUTS:
            fault = expected.get(probe.name, Beats({})).first_wrong(probe.shape, traffic.payloads)
            if fault and not (fault.surplus and probe.name.startswith(ahead)):
                found[probe] = fault
    return found


def _blame_for_stopping(
    recording: Recording, missing: Mapping[Probe, Wrong], strips_remain: bool
) -> Finding:
    """No beat was wrong, so the pass hung or ended early."""

    def last_movement(component: str = "") -> int:
        ports = recording.of(component) if component else recording.ports.items()
        return max((clock for _, traffic in ports for clock in traffic.clocks[-1:]), default=0)

    def stopped(component: str, why: str) -> Finding:
        return Finding(component, f"`{component}` {why}", last_movement(component))

    flags = {p.name for p, traffic in recording.ports.items() if not p.shape and traffic.stalled}
    working = sorted(name.split(".")[0] for name in flags if name.endswith(".working"))
    running = "sequencer.running" in flags
    if working and not running:
        text = f"`sequencer` ended the pass while `{working[0]}` was still working"
        return Finding("sequencer", text, recording.clocks)
    for probe, fault in missing.items():
        if probe.is_output and _is_free_to_give(recording, probe, missing):
            return stopped(
                probe.component, f"is the first component to stop: {probe.name}, {fault}"
            )
    if not missing and running and "transform.done" not in flags and strips_remain:
        return stopped("transform", "gave a whole strip, but never raised `done`")
    if not missing and running and working:
        return stopped(working[0], "gave all of its output, but kept `working` high")
    if not missing and (running or strips_remain):
        return stopped("sequencer", "did not go on, though no component had work left")
    if not missing:
        return Finding("core", "`core` is wrong at its outer ports alone", recording.clocks)
    return Finding(None, "the core stopped, and no single component is to blame", last_movement())


def _is_free_to_give(recording: Recording, output: Probe, missing: Mapping[Probe, Wrong]) -> bool:
    """Whether its component waits neither for a reader nor for its input."""
    ports = [(probe, traffic) for probe, traffic in recording.of(output.component) if probe.shape]
    inputs = [(probe, traffic) for probe, traffic in ports if not probe.is_output]
    held_up = recording.ports[output].stalled or any(
        traffic.stalled and probe.is_output and probe.name not in _USUALLY_STALLED
        for probe, traffic in ports
    )
    offered = any(traffic.stalled and probe.name != "blanker.mask" for probe, traffic in inputs)
    if output.component.startswith("coder"):  # None is offered a beat until all others are ready.
        offered = recording["blocks.o"].stalled and not recording[f"{output.component}.i"].ready
    return not held_up and (offered or not any(probe in missing for probe, _ in inputs))
