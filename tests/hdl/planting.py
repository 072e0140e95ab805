"""One build of the core that holds many faults. A spare register address chooses among them."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import cloudsieve_hdl

SELECTOR_ADDRESS = 63


class Planted(NamedTuple):
    """`ON`, in the ``wrong`` source, is high while this fault is chosen. ``case`` shows it."""

    component: str
    what: str
    case: str
    file: str
    right: str
    wrong: str


NOISY, FLAWED, BOUNDED = "every_layer", "flawed_detector", "seven_bands_under_error_bounds"
LOSSY, NARROW = "signed_lossy_with_no_data", "checkerboard_of_extremes"
FAULTS = [
    Planted("registers", "level shift", NARROW, "control.py",
            "Mux(is_signed, 0, half_range)", "Mux(is_signed, 0, half_range + ON)"),
    Planted("sequencer", "stride", NARROW, "control.py",
            "remaining - stride", "remaining - stride - ON"),
    Planted("sequencer", "early end", NARROW, "control.py",
            "m.If(~working)", "m.If(~working | ON)"),
    Planted("intake", "fill of band 3", FLAWED, "pixels/intake.py",
            "& settings.fill_bands", "& settings.fill_bands & Mux(ON, 7, 15)"),
    Planted("corrector", "rounding", FLAWED, "pixels/repairs.py",
            "Cat(Const(1), scaled", "Cat(~ON, scaled"),
    Planted("filler", "last column", FLAWED, "pixels/repairs.py",
            "& ~forgets", "& ~forgets & ~(ON & pixel.last_x)"),
    Planted("despeckler", "neighbour", FLAWED, "pixels/repairs.py",
            "Mux(is_left,", "Mux(is_left ^ ON,"),
    Planted("divider", "low product", BOUNDED, "pixels/components.py",
            "multiplied.low[n][_MULTIPLIER_BITS:]",
            "Mux(ON, 0, multiplied.low[n][_MULTIPLIER_BITS:])"),
    Planted("divider", "hang", NARROW, "pixels/components.py",
            "eq(~output.almost_full)", "eq(~output.almost_full & ~ON)"),
    Planted("blanker", "cell", "cloudy", "pixels/components.py",
            "marked.bit_select(narrowed.byte, 1)", "marked.bit_select(narrowed.byte ^ ON, 1)"),
    Planted("checksummer", "one bit", NARROW, "pixels/checksummer.py",
            "crc[:MAX_DEPTH] ^ word", "crc[:MAX_DEPTH] ^ word ^ ON"),
    Planted("colour", "rounding", LOSSY, "pixels/components.py",
            "(summed.chroma_sum >> 2)", "((summed.chroma_sum + ON) >> 2)"),
    Planted("colour", "one value", "", "pixels/components.py",
            "value - self.settings.level_shift",
            "value - self.settings.level_shift + (ON & (value == 12345))"),
    Planted("colour", "lost stall", LOSSY, "pixels/components.py",
            "m.d.comb += self.i.ready.eq(advancing(self.o))",
            "m.d.comb += self.i.ready.eq(advancing(self.o) | ON)"),
    Planted("datapath", "wiring", NARROW, "core.py", "[Cat(picked)]", "[Cat(picked) ^ ON]"),
    Planted("transform", "rounding", NOISY, "wavelet/steps.py",
            "Const(step.bias, step.shift)", "(Const(step.bias, step.shift) ^ ON)[: step.shift]"),
    Planted("transform", "never done", NARROW, "wavelet/transform.py",
            "& ~self.strip.start", "& ~self.strip.start & ~ON"),
    Planted("tap", "low band", NARROW, "tap.py", "Mux(located.low,", "Mux(located.low & ~ON,"),
    Planted("tap", "never idle", NARROW, "tap.py", "Cat(*holders,", "Cat(ON, *holders,"),
    Planted("no_data", "first row", LOSSY, "nodata.py",
            "Mux(gathered.row == 0,", "Mux((gathered.row == 0) & ~ON,"),
    Planted("blocks", "magnitude", LOSSY, "blocks/writer.py",
            "[abs(value) for", "[abs(value) ^ Mux(ON & (value < 0), 1 << 9, 0) for"),
    Planted("blocks", "hang", NOISY, "blocks/buffer.py",
            "eq(~columns.almost_full)", "eq(~columns.almost_full & ~ON)"),
    Planted("coder", "context", NOISY, "ht/quads.py",
            "maximum(corner,", "maximum(Mux(ON, 0, corner),"),
    Planted("coder", "hang", NOISY, "ht/coder.py", "m.If(vlc_ended)", "m.If(vlc_ended & ~ON)"),
    Planted("writer", "CRC", NARROW, "tier2/framer.py", "~crc[:8]", "~crc[:8] ^ ON"),
    Planted("writer", "hang", NOISY, "tier2/writer.py",
            "= ~framer.almost_full", "= ~framer.almost_full & ~ON"),
    Planted("core", "tkeep", NARROW, "core.py", "beat.count > byte", "beat.count > byte + ON"),
]  # fmt: skip

_SELECTOR = (
    "control.py",
    "        commanded = ",
    f"        with m.If(self.bus.write & (self.bus.address == {SELECTOR_ADDRESS})):\n"
    "            m.d.sync += SELECTOR.eq(self.bus.write_data)\n        commanded = ",
)
_ELABORATE = """
import sys
sys.path.insert(0, sys.argv[1])
from cloudsieve.harness.tracing.design import recorded_verilog
from cloudsieve_hdl.build import Build
print(recorded_verilog(Build()))
"""


def planted_sources():
    """The text of each file that changes. Fault n of the list is number n + 1; 0 is none."""
    edits = [
        (fault.file, fault.right, fault.wrong.replace("ON", f"(SELECTOR == {number})"))
        for number, fault in enumerate(FAULTS, 1)
    ]
    sources = {"selector.py": "from amaranth import Signal\nSELECTOR = Signal(8)\n"}
    imports = "from amaranth import Mux\nfrom cloudsieve_hdl.selector import SELECTOR\n"
    for file, right, wrong in [*edits, _SELECTOR]:
        text = sources.get(file) or Path(cloudsieve_hdl.__path__[0], file).read_text() + imports
        assert text.count(right) == 1, f"{right!r} no longer has one place in {file}"
        sources[file] = text.replace(right, wrong)
    return sources


def planted_verilog(folder):
    copy = shutil.copytree(cloudsieve_hdl.__path__[0], folder / "cloudsieve_hdl")
    for file, text in planted_sources().items():
        (copy / file).write_text(text)
    command = [sys.executable, "-c", _ELABORATE, folder]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
