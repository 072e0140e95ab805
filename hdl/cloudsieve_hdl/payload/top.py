"""The DMA with its registers, and the top level that joins it to the core."""

from amaranth import (
    Cat,
    ClockDomain,
    ClockSignal,
    DomainRenamer,
    Fragment,
    Instance,
    Module,
    Mux,
    ResetSignal,
    Signal,
)
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding.parameters import LANES, MAX_DEPTH
from cloudsieve_golden.interfaces.registers import MASK_ROW_BYTES, Command
from cloudsieve_hdl import parity
from cloudsieve_hdl.control import REGISTER_PORT
from cloudsieve_hdl.layouts import CELL, PARITY_ERRORS, RAW_PIXEL
from cloudsieve_hdl.payload import layouts, mask
from cloudsieve_hdl.payload.control import Registers, Supervisor
from cloudsieve_hdl.payload.digest import Digest
from cloudsieve_hdl.payload.fetcher import Buffer, Fetcher
from cloudsieve_hdl.payload.placers import CellPlacer, RecordPlacer
from cloudsieve_hdl.payload.unpacker import Unpacker
from cloudsieve_hdl.payload.walker import Walker
from cloudsieve_hdl.payload.writer import Writer
from cloudsieve_hdl.plumbing import Queue, assign, flag, handshake, reg

# Enough words to keep a pixel a clock coming while a read is on its way.
_BAND_BUFFER = Buffer(depth=64, max_burst=layouts.BURST_WORDS)
_MASK_BUFFER = Buffer(depth=16, max_burst=mask.ROW_WORDS)

Members = dict[str, wiring.Member]


def _prefixed(prefix: str, signature: wiring.Signature) -> Members:
    return {f"{prefix}_{name}": member for name, member in signature.members.items()}


def _stream(prefix: str, *, to_core: bool, **fields: int) -> Members:
    forth, back = (Out, In) if to_core else (In, Out)
    members = {f"{prefix}_t{name}": forth(bits) for name, bits in (fields | {"valid": 1}).items()}
    return members | {f"{prefix}_tready": back(1)}


# Under the flat names by which vendor tools recognise AXI.
_OUTER_PORTS = {
    **_prefixed("s_axil", layouts.AXI_LITE.flip()),
    **_prefixed("m_axi", layouts.AXI_READ),
    **_prefixed("m_axi", layouts.AXI_WRITE),
    "irq": Out(1),
    "busy": Out(1),
}
# Under the core's names for them.
_CORE_PORTS = {
    **_prefixed("reg", REGISTER_PORT),
    **_stream("s_axis_pixels", to_core=True, data=LANES * MAX_DEPTH),
    **_stream("s_axis_mask", to_core=True, data=8 * MASK_ROW_BYTES),
    **_stream("m_axis_cells", to_core=False, data=CELL.size),
    **_stream("m_axis_records", to_core=False, data=64, keep=8, last=1, dest=3),
}


class Dma(wiring.Component):
    """All of the payload but the core."""

    def __init__(self) -> None:
        super().__init__(
            _OUTER_PORTS
            | _CORE_PORTS
            | {"core_busy": In(1), "core_parity_errors": In(PARITY_ERRORS)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.registers = registers = Registers()
        m.submodules.supervisor = supervisor = Supervisor()
        m.submodules.digest = digest = Digest()
        # The same clock, but held in reset between passes.
        m.domains.cleared = cleared = ClockDomain(local=True)
        m.d.comb += [cleared.clk.eq(ClockSignal()), cleared.rst.eq(supervisor.clear)]
        walker, mask_reader = Walker(), mask.MaskReader()
        fetcher = Fetcher([_BAND_BUFFER] * LANES + [_MASK_BUFFER])
        unpackers = [Unpacker() for _ in range(LANES)]
        pixels = Queue(RAW_PIXEL, depth=16, slack=1)
        cells, records, writer = CellPlacer(), RecordPlacer(), Writer()
        parts = {"walker": walker, "mask": mask_reader, "fetcher": fetcher, "pixels": pixels}
        parts |= {"cells": cells, "records": records, "writer": writer}
        parts |= {f"unpacker{lane}": unpacker for lane, unpacker in enumerate(unpackers)}
        part: wiring.Component
        with parity.listening() as alarms:
            for name, part in parts.items():
                m.submodules[name] = Fragment.get(DomainRenamer("cleared")(part), platform)
        setup = registers.setup
        for part in (supervisor, walker, mask_reader, *unpackers, cells, records):
            m.d.comb += part.setup.eq(setup)
        for prefix, port in (
            ("s_axil", registers.bus),
            ("reg", registers.core),
            ("m_axi", fetcher.bus),
            ("m_axi", writer.bus),
        ):
            for name, member in port.signature.members.items():
                outer, inner = getattr(self, f"{prefix}_{name}"), getattr(port, name)
                m.d.comb += outer.eq(inner) if member.flow == Out else inner.eq(outer)

        for lane, unpacker in enumerate(unpackers):
            wiring.connect(m, walker.spans[lane], fetcher.spans[lane])
            wiring.connect(m, walker.runs[lane], unpacker.runs)
            wiring.connect(m, fetcher.words[lane], unpacker.words)
        wiring.connect(m, mask_reader.spans, fetcher.spans[layouts.MASK_TARGET])
        wiring.connect(m, fetcher.words[layouts.MASK_TARGET], mask_reader.words)
        unused = reg(m, Cat(setup.bands <= lane for lane in range(1, LANES)))
        offered = Cat(unpacker.o.valid for unpacker in unpackers)
        m.d.comb += [
            pixels.i.valid.eq((offered | unused << 1).all() & ~pixels.almost_full),
            pixels.i.payload.eq(Cat(unpacker.o.payload for unpacker in unpackers)),
            *(unpacker.o.ready.eq(pixels.i.valid) for unpacker in unpackers),
        ]
        for name, source in (("pixels", pixels.o), ("mask", mask_reader.o)):
            m.d.comb += [
                getattr(self, f"s_axis_{name}_tvalid").eq(source.valid),
                getattr(self, f"s_axis_{name}_tdata").eq(source.payload),
                source.ready.eq(getattr(self, f"s_axis_{name}_tready")),
            ]

        encode = reg(m, setup.command == Command.ENCODE)
        m.d.comb += [
            cells.i.valid.eq(self.m_axis_cells_tvalid),
            cells.i.payload.eq(self.m_axis_cells_tdata),
            self.m_axis_cells_tready.eq(cells.i.ready),
            records.i.valid.eq(self.m_axis_records_tvalid),
            *assign(
                records.i.payload,
                data=self.m_axis_records_tdata,
                keep=self.m_axis_records_tkeep,
                last=self.m_axis_records_tlast,
                queue=self.m_axis_records_tdest,
            ),
            self.m_axis_records_tready.eq(records.i.ready),
            cells.blocked.eq(writer.blocked | encode),
            records.blocked.eq(flag(m, writer.blocked | ~encode)),
            writer.i.valid.eq(cells.o.valid | records.o.valid),
            writer.i.payload.eq(Mux(records.o.valid, records.o.payload, cells.o.payload)),
        ]
        wiring.connect(m, records.moved, registers.queue_moved)
        wiring.connect(m, writer.written, digest.i)
        m.d.comb += [digest.clear.eq(registers.commanded), registers.digest.eq(digest.total)]

        took_pixel = flag(m, handshake(pixels.o))
        m.d.sync += registers.progress.eq(
            Mux(registers.commanded, 0, registers.progress + took_pixel)
        )
        moving = took_pixel | writer.i.valid | self.m_axi_rvalid | self.m_axi_bvalid
        unread = Cat(walker.working, mask_reader.working, *(u.working for u in unpackers)).any()
        m.d.comb += [
            registers.status.eq(supervisor.status),
            supervisor.commanded.eq(registers.commanded),
            supervisor.core_busy.eq(flag(m, self.core_busy)),
            supervisor.moving.eq(flag(m, moving)),
            supervisor.drained.eq(writer.drained),
            supervisor.incomplete.eq(flag(m, unread | pixels.occupied | cells.unfinished)),
            supervisor.quiet.eq(fetcher.quiet & writer.quiet),
            supervisor.read_error.eq(fetcher.failed),
            supervisor.write_error.eq(writer.failed),
            supervisor.overflow.eq(writer.overflow),
            supervisor.core_error.eq(cells.failed),
            supervisor.ram_error.eq(parity.any_of(m, [*alarms.ram, self.core_parity_errors.ram])),
            supervisor.table_error.eq(flag(m, self.core_parity_errors.table)),
            writer.flush.eq(flag(m, supervisor.flush & ~cells.working & ~records.working)),
            writer.halt.eq(supervisor.halt),
            fetcher.halt.eq(supervisor.halt),
            self.busy.eq(supervisor.status.busy),
        ]
        m.d.sync += self.irq.eq(supervisor.status.done & setup.interrupt)
        return m


class Payload(wiring.Component):
    """The DMA, joined to an instance of the Verilog module ``core_module``.

    Simulators ask for ``freezable``. It adds an input, `frozen`, that stops the core's intake.
    """

    def __init__(self, core_module: str, *, freezable: bool = False) -> None:
        self.core_module, self.freezable = core_module, freezable
        super().__init__(_OUTER_PORTS | ({"frozen": In(1)} if freezable else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.dma = dma = Dma()
        for name, member in _OUTER_PORTS.items():
            outer, inner = getattr(self, name), getattr(dma, name)
            m.d.comb += outer.eq(inner) if member.flow == Out else inner.eq(outer)
        ports = {
            f"{'i' if member.flow == Out else 'o'}_{name}": getattr(dma, name)
            for name, member in _CORE_PORTS.items()
        }
        if self.freezable:
            ports["i_s_axis_pixels_tvalid"] = dma.s_axis_pixels_tvalid & ~self.frozen
            ports["o_s_axis_pixels_tready"] = ready = Signal()
            m.d.comb += dma.s_axis_pixels_tready.eq(ready & ~self.frozen)
        m.submodules.core = Instance(
            self.core_module,
            i_clk=ClockSignal(),
            i_rst=ResetSignal(),
            o_busy=dma.core_busy,
            o_parity_errors=dma.core_parity_errors,
            **ports,
        )
        return m
