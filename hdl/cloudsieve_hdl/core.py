# amaranth: UnusedElaboratable=no
"""The whole core, with AXI4-Stream ports."""

from collections.abc import Callable

from amaranth import (
    Cat,
    ClockDomain,
    ClockSignal,
    Const,
    DomainRenamer,
    Fragment,
    Instance,
    Module,
    Mux,
    ResetSignal,
    Signal,
    Value,
)
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from cloudsieve_hdl import layouts, parity
from cloudsieve_hdl.blocks.buffer import BlockBuffer
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.control import REGISTER_PORT, RegisterFile, Sequencer
from cloudsieve_hdl.ht.coder import Coder
from cloudsieve_hdl.nodata import NoDataLister
from cloudsieve_hdl.pixels.checksummer import Checksummer
from cloudsieve_hdl.pixels.components import Blanker, ColourTransform, Divider
from cloudsieve_hdl.pixels.intake import Intake, as_sample, pick_lanes
from cloudsieve_hdl.pixels.repairs import Corrector, Despeckler, Filler
from cloudsieve_hdl.plumbing import flag, fork, handshake, merge, queue_into, reg
from cloudsieve_hdl.tap import Tap
from cloudsieve_hdl.tier2.writer import RecordWriter
from cloudsieve_hdl.wavelet.transform import Transform

_Link = tuple[stream.Interface, stream.Interface]  # a source and a sink
_STREAMS = {
    "pixels": In(stream.Signature(layouts.RAW_PIXEL)),
    "mask": In(stream.Signature(layouts.MASK_ROW)),
    "cells": Out(stream.Signature(layouts.CELL)),
    "records": Out(stream.Signature(layouts.RECORD_BEAT)),
}
_STATE = {"busy": Out(1), "parity_errors": Out(layouts.PARITY_ERRORS.size)}
CORE = wiring.Signature({"bus": In(REGISTER_PORT), **_STATE, **_STREAMS})
# By the names of their golden stages.
COMPONENTS: dict[str, Callable[[Build], wiring.Component]] = {
    "intake": lambda _: Intake(),
    "corrector": Corrector,
    "filler": Filler,
    "despeckler": Despeckler,
    "no_data": lambda _: NoDataLister(),
    "divider": Divider,
    "blanker": Blanker,
    "checksummer": Checksummer,
    "colour": ColourTransform,
    "transform": Transform,
    "tap": Tap,
    "blocks": BlockBuffer,
    "coder": Coder,
    "writer": RecordWriter,
}


class Foreign(wiring.Component):
    """The Verilog module `cloudsieve_NAME`, with a signature's ports as Amaranth names them."""

    def __init__(self, name: str, signature: wiring.Signature) -> None:
        self.name = name
        super().__init__(signature)

    def elaborate(self, platform: object) -> Instance:
        ports = (
            ("o" if member.flow == Out else "i", "__".join(map(str, path)), Value.cast(value))
            for path, member, value in self.signature.flatten(self)
        )
        return Instance(f"cloudsieve_{self.name}", *ports, i_clk=ClockSignal(), i_rst=ResetSignal())


class Datapath(wiring.Component):
    """Both passes. Everything in it is reset by each command."""

    def __init__(self, build: Build) -> None:
        self.build = build
        super().__init__(
            {"settings": In(layouts.SETTINGS), "go": In(1), "running": Out(1), **_STREAMS}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        build, settings = self.build, self.settings

        def add(name: str, lane: int | str = "") -> wiring.Component:
            part = COMPONENTS[name](build)
            part = Foreign(name, part.signature) if build.replaces(name) else part
            m.submodules[f"{name}{lane}"] = part
            for port, source in (("settings", settings), ("strip", sequencer.strip)):
                if port in part.signature.members:
                    m.d.comb += getattr(part, port).eq(source)
            return part

        m.submodules.sequencer = sequencer = Sequencer()
        intake, transform = add("intake"), add("transform")
        corrector, filler, despeckler = add("corrector"), add("filler"), add("despeckler")
        tap, no_data, divider, blanker = add("tap"), add("no_data"), add("divider"), add("blanker")
        checksummer, colour = add("checksummer"), add("colour")
        blocks, writer = add("blocks"), add("writer")
        coders = [add("coder", lane) for lane in range(build.lanes)]
        m.d.comb += [
            sequencer.settings.eq(settings),
            sequencer.go.eq(self.go),
            sequencer.strip_done.eq(transform.done),
            sequencer.working.eq(tap.working | no_data.working | blocks.working | writer.working),
            self.running.eq(sequencer.running),
        ]

        connect(m, flipped(self.pixels), intake.i)
        encode = flag(m, settings.encode)
        lists = flag(m, settings.encode & settings.fill_bands[0] & (settings.first_lane == 0))
        admitted = stream.Signature(layouts.MARKED_PIXEL).create()
        self._tap_checksums(m, (intake.o, flipped(admitted)), (blanker.o, colour.i), checksummer.i)
        _share(m, admitted, [(corrector.i, ~encode), (divider.i, encode), (no_data.i, lists)])
        surveyed, encoded = (stream.Signature(layouts.lane_pixel(build)).create() for _ in range(2))
        merge(m, [encoded, surveyed], transform.i)
        for level, tapped, kept in zip(transform.o, tap.levels, blocks.levels, strict=True):
            m.d.comb += [
                tapped.valid.eq(level.valid & ~encode),
                kept.valid.eq(level.valid & encode),
                level.ready.eq(Mux(encode, kept.ready, tapped.ready)),
                tapped.payload.eq(level.payload),
                kept.payload.eq(level.payload),
            ]

        # Pass 1.
        connect(m, corrector.o, filler.i)
        connect(m, filler.o, despeckler.i)
        _share(
            m, despeckler.o, [(tap.pixels, Const(1)), (surveyed, Const(1))], cloudy=[Const(0)] * 2
        )
        connect(m, tap.o, flipped(self.cells))

        # Pass 2.
        connect(m, divider.o, blanker.i)
        connect(m, flipped(self.mask), blanker.mask)
        picked = pick_lanes(build, settings.first_lane, colour.o.payload.values)
        _share(m, colour.o, [(encoded, Const(1))], values=[Cat(picked)])
        active = [(coder.i, settings.active_lanes[lane]) for lane, coder in enumerate(coders)]
        _share(m, blocks.o, active, samples=list(blocks.o.payload.lanes))
        for coder, segments in zip(coders, writer.segments, strict=True):
            connect(m, coder.o, segments)
        connect(m, blocks.precincts, writer.precincts)
        connect(m, checksummer.checksums, writer.checksums)
        connect(m, no_data.records, writer.no_data_records)
        connect(m, no_data.entries, writer.no_data_entries)
        connect(m, writer.o, flipped(self.records))
        return m

    def _tap_checksums(self, m: Module, early: _Link, late: _Link, sink: stream.Interface) -> None:
        """Join each link's ends through a queue, and give ``sink`` a copy of one link's pixels.

        The ground can check only bins and blanked pixels. Where there are none, the checksum is
        taken before the divider and the blanker, and so covers them too.
        """
        settings = self.settings
        copies = queue_into(m, sink, depth=16, slack=3)
        for source, onward in (early, late):
            queue = queue_into(m, onward, depth=16, slack=2)
            m.d.comb += [queue.i.valid.eq(handshake(source)), queue.i.payload.eq(source.payload)]
            m.d.sync += source.ready.eq(~queue.almost_full & ~copies.almost_full)

        verbatim = Signal()
        undivided = Cat(reciprocal[-1] for reciprocal in settings.reciprocal).all()
        with m.If(self.go):  # Only then, so that a later upset of these settings shows.
            m.d.sync += verbatim.eq(settings.encode & undivided & ~settings.blank)
        raw, blanked = early[0].payload, late[0].payload
        samples = [as_sample(value, settings.signed, self.build.depth) for value in raw.values]
        copy = Mux(
            verbatim,
            Cat(samples, raw.last_x, raw.last_y),
            Cat(blanked.values, blanked.last_x, blanked.last_y),
        )
        taken = Mux(verbatim, handshake(early[0]), handshake(late[0]))
        m.d.comb += [copies.i.valid.eq(flag(m, taken)), copies.i.payload.eq(reg(m, copy))]


def _share(
    m: Module,
    source: stream.Interface,
    sinks: list[tuple[stream.Interface, Value]],
    **own: list[Value],
) -> None:
    """`fork`, with each sink's fields taken from the source by name, or else from ``own``."""
    fork(m, source, sinks)
    for index, (sink, _) in enumerate(sinks):
        for name, field in sink.payload.shape():
            value = own[name][index] if name in own else source.payload[name]
            assert len(Value.cast(value)) == field.width, f"the two ends differ in `{name}`"
            m.d.comb += sink.payload[name].eq(value)


class Core(wiring.Component):
    """The registers and the datapath."""

    def __init__(self, build: Build) -> None:
        self.build = build
        super().__init__(CORE)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.registers = registers = RegisterFile(self.build)
        datapath = Datapath(self.build)
        # The same clock, but a reset that comes from a register.
        m.domains.cleared = cleared = ClockDomain(local=True)
        m.d.comb += [cleared.clk.eq(ClockSignal()), cleared.rst.eq(registers.clear)]
        with parity.listening() as alarms:
            m.submodules.datapath = Fragment.get(DomainRenamer("cleared")(datapath), platform)
        raised = Cat(parity.any_of(m, kind) for kind in alarms)
        m.d.sync += self.parity_errors.eq(Mux(registers.clear, 0, self.parity_errors | raised))
        connect(m, flipped(self.bus), registers.bus)
        m.d.comb += [
            datapath.settings.eq(registers.settings),
            datapath.go.eq(registers.go),
            registers.running.eq(datapath.running),
            self.busy.eq(registers.busy),
            registers.parity_errors.eq(self.parity_errors),
        ]
        for name, member in _STREAMS.items():
            outer, inner = getattr(self, name), getattr(datapath, name)
            source, sink = (outer, inner) if member.flow == In else (inner, outer)
            # The reset acts a cycle late, so stop an abandoned pass from transferring another beat.
            m.d.comb += [
                sink.payload.eq(source.payload),
                sink.valid.eq(source.valid & (1 if member.flow == In else ~registers.clear)),
                source.ready.eq(sink.ready & (~registers.clear if member.flow == In else 1)),
            ]
        return m


class AxiCore(wiring.Component):
    """`Core` under the signal names that vendor tools recognise as AXI4-Stream."""

    def __init__(self, build: Build) -> None:
        self.build = build
        ports = {f"reg_{name}": member for name, member in REGISTER_PORT.flip().members.items()}
        for prefix, towards, back, fields in (
            ("s_axis_pixels", In, Out, {"tdata": layouts.RAW_PIXEL.size}),
            ("s_axis_mask", In, Out, {"tdata": layouts.MASK_ROW.width}),
            ("m_axis_cells", Out, In, {"tdata": layouts.CELL.size}),
            ("m_axis_records", Out, In, {"tdata": 64, "tkeep": 8, "tlast": 1, "tdest": 3}),
        ):
            ports |= {f"{prefix}_{name}": towards(bits) for name, bits in fields.items()}
            ports |= {f"{prefix}_tvalid": towards(1), f"{prefix}_tready": back(1)}
        super().__init__(ports | _STATE)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.core = core = Core(self.build)
        m.d.comb += [
            core.bus.address.eq(self.reg_address),
            core.bus.write.eq(self.reg_write),
            core.bus.write_data.eq(self.reg_write_data),
            self.reg_read_data.eq(core.bus.read_data),
            self.busy.eq(core.busy),
            self.parity_errors.eq(core.parity_errors),
        ]
        for name, member in _STREAMS.items():
            inner, inward = getattr(core, name), member.flow == In
            data, valid, ready = (
                getattr(self, f"{'s' if inward else 'm'}_axis_{name}_t{part}")
                for part in ("data", "valid", "ready")
            )
            if inward:
                m.d.comb += [inner.payload.eq(data), inner.valid.eq(valid), ready.eq(inner.ready)]
            else:
                m.d.comb += [data.eq(inner.payload), valid.eq(inner.valid), inner.ready.eq(ready)]
        beat = core.records.payload
        m.d.comb += [
            self.m_axis_records_tkeep.eq(Cat(beat.count > byte for byte in range(8))),
            self.m_axis_records_tlast.eq(beat.last),
            self.m_axis_records_tdest.eq(beat.queue),
        ]
        return m
