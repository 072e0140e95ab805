"""A VCD of the core's registers and its components' ports, centred on one clock."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from vcd import VCDWriter

from cloudsieve.errors import LinkError
from cloudsieve.files import marked, writing_file
from cloudsieve.fpga import streams
from cloudsieve.fpga.probes import Site
from cloudsieve.harness.evidence import Fault
from cloudsieve.harness.rtl.beats import Field, fields_of
from cloudsieve.harness.runs import Run
from cloudsieve.harness.tracing.design import PAYLOAD_OFFSET, RING_CLOCKS, Probe
from cloudsieve.harness.tracing.recording import RecordedCore
from cloudsieve_golden.formats import records
from cloudsieve_golden.screening import cells

CLOCKS_EACH_SIDE = 400
_MARK_CLOCKS = 50


class _Done(Exception):
    """The rest of the pass is of no interest."""


def write_waveform(run: Run, clock: int, comment: str, out: Path) -> None:
    """A nanosecond is a clock, counted from reset. `core.fault` is high in ``clock``."""
    with (
        closing(RecordedCore(run.build)) as core,
        writing_file(out, marked(b"$enddefinitions")) as draft,
        draft.open("w") as file,
    ):
        first = max(clock - CLOCKS_EACH_SIDE, 0)
        writer = VCDWriter(file, "1 ns", date="", comment=comment, init_timestamp=first)
        marker = writer.register_var("core", "fault", "wire", 1, 0)
        pins = {
            probe: [
                (field, writer.register_var(f"core.{probe.component}", name, "wire", field.width))
                for name, field in _pins(probe)
            ]
            for probe in core.rings
        }
        registers = [
            (site.storage[0].data, writer.register_var(scope, name, "reg", site.bits))
            for site, scope, name in _readably_named(core)
        ]

        def write_ports(time: int) -> None:
            writer.change(marker, time, time == clock)
            for probe, ring in core.rings.items():
                sample = int.from_bytes(ring[time % RING_CLOCKS], "little")
                for field, variable in pins[probe]:
                    writer.change(variable, time, (sample >> field.offset) % (1 << field.width))

        written = first

        def sample() -> int:
            # A recorder has a clock's sample only once that clock has ended.
            nonlocal written
            while written < core.now:
                write_ports(written)
                written += 1
            if core.now > clock + CLOCKS_EACH_SIDE:
                raise _Done
            if core.now >= first:
                for storage, variable in registers:
                    if (value := int.from_bytes(storage, "little")) != variable.value:
                        writer.change(variable, core.now, value)
            return max(1, first - core.now)

        core.watch(sample)
        with suppress(_Done, LinkError):
            run.on(core)
            sample()
        writer.close(core.now)


def _pins(probe: Probe) -> Iterator[tuple[str, Field]]:
    if probe.shape is None:
        yield probe.port, Field(0, 1, False)
        return
    yield f"{probe.port}__valid", Field(0, 1, False)
    yield f"{probe.port}__ready", Field(1, 1, False)
    for name, field in fields_of(probe.shape).items():
        # Viewers take brackets for a range of bits, and dots for scopes.
        plain = re.sub(r"\W+", "_", name).rstrip("_")
        yield f"{probe.port}__{plain}", field._replace(offset=PAYLOAD_OFFSET + field.offset)


def _readably_named(core: RecordedCore) -> Iterator[tuple[Site, str, str]]:
    """Each register, with its scope and name. Namesakes `x$12` and `x$40` become `x` and `x_2`."""
    used = Counter((f"core.{p.component}", name) for p in core.rings for name, _ in _pins(p))
    for site in sorted(core.sites, key=lambda site: (len(site.name), site.name)):
        if len(site.storage) == 1:
            path = re.sub(r"\$\d+", "", site.name.split(".axi.")[1]).replace(".datapath", "", 1)
            scope, name = path.replace("$signal", "unnamed").rsplit(".", 1)
            used[scope, name] += 1
            number = used[scope, name]
            yield site, scope, name + f"_{number}" * (number > 1)


def leaving_clock(run: Run, fault: Fault) -> int:
    """About when the fault's cell or packet leaves a core; the pass's end, if it never does."""
    with closing(RecordedCore(run.build)) as core:
        timeline: list[tuple[int, int]] = []

        def mark() -> int:
            timeline.append((core.given, core.now))
            return _MARK_CLOCKS

        core.watch(mark)
        offset = _offset_in(run.on(core), run, fault)
        return next((clock for given, clock in timeline if given > offset), core.now)


def _offset_in(output: bytes, run: Run, fault: Fault) -> int:
    if fault.packet:
        wanted = records.Kind.PACKET, fault.packet.address
        return next((r.offset for r in records.scan(output) if r[:2] == wanted), len(output))
    assert fault.cell
    (plane, band, row, column), fields = fault.cell, streams.cell_fields(output)
    words = np.flatnonzero((fields["plane"] == plane) & (fields["band"] == band))
    cell = row * cells.shape(run.coding)[1] + column
    rank = int(np.argmax(streams.cell_order(run.coding) == cell))
    return 4 * int(words[rank]) if rank < words.size else len(output)
