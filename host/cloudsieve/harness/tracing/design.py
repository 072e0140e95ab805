"""The core with a recorder on each port of each component, as a logic analyser would be wired."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from amaranth import Cat, ClockSignal, Const, Fragment, Instance, Module, Value
from amaranth.hdl import ShapeLike
from amaranth.lib.wiring import Out, connect, flipped

from cloudsieve.fpga import designs, probes
from cloudsieve.harness.rtl import catalogue
from cloudsieve_golden.stages import STAGES
from cloudsieve_hdl import layouts
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.core import AxiCore, Foreign

RING_CLOCKS = 4096
PAYLOAD_OFFSET = 2
_RECORDER = f"""
module recorder #(parameter WIDTH = 1) (input clk, input [WIDTH-1:0] sample);
  reg [WIDTH-1:0] ring [0:{RING_CLOCKS - 1}] /*verilator public_flat_rw*/;
  reg [63:0] clocks /*verilator public_flat_rw*/ = 0;
  always @(posedge clk) begin
    ring[clocks % {RING_CLOCKS}] <= sample;
    clocks <= clocks + 1;
  end
endmodule
"""
# The ports on which the core's own input arrives, which the host is taken to drive rightly.
OUTER_INPUTS = "intake.i", "blanker.mask"


class Probe(NamedTuple):
    """A sample holds `valid` in bit 0, `ready` in bit 1, and then the payload of ``shape``.

    A flag, such as `working`, has no shape and is recorded as `valid`.
    """

    component: str
    port: str
    shape: ShapeLike | None
    is_output: bool = True

    @property
    def name(self) -> str:
        return f"{self.component}.{self.port}"

    @property
    def recorder(self) -> str:
        return f"recorder_{self.component}_{self.port.replace('__', '_')}"


_AXI_PROBES = (
    Probe("core", "s_axis_pixels", layouts.RAW_PIXEL, is_output=False),
    Probe("core", "s_axis_mask", layouts.MASK_ROW, is_output=False),
    Probe("core", "m_axis_cells", layouts.CELL),
    Probe("core", "m_axis_records", layouts.RECORD_BEAT),
)


def probes_of(build: Build) -> Iterator[Probe]:
    """In the order in which the data reaches them."""
    if build.replaces("core"):  # Nothing is known of its inside.
        yield from _AXI_PROBES
        return
    yield Probe("registers", "settings", layouts.SETTINGS)
    yield Probe("sequencer", "strip", layouts.STRIP)
    yield Probe("sequencer", "running", None)
    for kind in (stage.name for stage in STAGES):
        signature = catalogue.signature_of(kind, build)
        for component in (f"{kind}{n}" for n in (range(build.lanes) if kind == "coder" else [""])):
            for port, stream in catalogue.streams_of(signature).items():
                yield Probe(component, port, stream.shape, stream.is_output)
            for port, member in signature.members.items():
                if member.is_port and member.flow == Out:
                    yield Probe(component, port, None)


def _sample(part: Any, probe: Probe) -> Value:
    member, _, item = probe.port.partition("__")
    port = getattr(part, member)[int(item)] if item else getattr(part, member)
    if probe.shape is None:
        return Cat(port, Const(0))
    # These two are no streams. Each counts as a beat in the clock in which it takes effect.
    if probe.component == "registers":
        return Cat(part.go & ~part.clear, Const(1), port)
    if probe.component == "sequencer":
        return Cat(port.start, Const(1), port)
    return Cat(port.valid, port.ready, port.payload)


def _axi_sample(core: Any, probe: Probe) -> Value:
    def pins(*names: str) -> list[Any]:
        return [getattr(core, f"{probe.port}_t{name}") for name in names]

    count_bits = layouts.RECORD_BEAT["count"].width
    if probe.shape is not layouts.RECORD_BEAT:
        return Cat(pins("valid", "ready", "data"))
    count = Cat(sum(*pins("keep")))[:count_bits]
    return Cat(pins("valid", "ready", "data"), count, pins("last", "dest"))


class _RecordedCore(AxiCore):
    def elaborate(self, platform: object) -> Module:
        m = Module()
        if self.build.replaces("core"):
            m.submodules.axi = own = Foreign("own_core", self.signature)
            connect(m, flipped(self), own)
            samples = {probe: _axi_sample(self, probe) for probe in _AXI_PROBES}
        else:
            # The components exist only once the core has been elaborated.
            m.submodules.axi = axi = Fragment.get(super().elaborate(platform), platform)
            core: Any = axi.find_subfragment("core")
            samples = {}
            for probe in probes_of(self.build):
                name = probe.component
                parent = core if name == "registers" else core.find_subfragment("datapath")
                samples[probe] = _sample(parent.find_subfragment(name).origins[0], probe)
        for probe, sample in samples.items():
            m.submodules[probe.recorder] = Instance(
                "recorder", p_WIDTH=len(sample), i_clk=ClockSignal(), i_sample=sample
            )
        return m


def recorded_verilog(build: Build) -> str:
    """A user's registers are in the waveform too, if Amaranth wrote their Verilog."""
    own = re.sub(rf"\b{designs.CORE_MODULE}\b", "cloudsieve_own_core", designs.own_verilog(build))
    sources = [Path(file).read_text() for file in (__file__, catalogue.__file__)]
    verilog = designs.verilog_of(
        lambda: _RecordedCore(build),
        designs.CORE_MODULE,
        variant=(build, sources, [stage.name for stage in STAGES]),
    )
    if "$auto$verilog_backend" in own:
        verilog, own = verilog + own, ""
    modules = map(_with_named_read_registers, verilog.split("endmodule"))
    return probes.exposed("endmodule".join(modules)) + own + _RECORDER


def _with_named_read_registers(module: str) -> str:
    """Yosys calls a RAM's output register `_12_`."""
    rams = dict(re.findall(r"\b(_\d+_) <= (\w+)\[", module))
    return re.sub(r"\b_\d+_\b", lambda n: f"{rams[n[0]]}_output" if n[0] in rams else n[0], module)
