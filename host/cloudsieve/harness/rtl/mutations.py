"""Faults planted in the gateware's source, each of which a bench must catch."""

# ruff: noqa: E501  (a table, one fault to a line)

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import cloudsieve_hdl
from cloudsieve.errors import Mismatch, ToolError
from cloudsieve.harness.rtl.runner import run_bench


class Fault(NamedTuple):
    name: str
    bench: str
    file: str
    right: str
    wrong: str


PLANTED = [
    Fault("fill value ignored in the last band", "intake", "pixels.py", "missing=settings.has_fill & filled.all()", "missing=settings.has_fill & filled[:3].all()"),
    Fault("stand-in used down the last column", "filler", "pixels.py", "replaced & ~first_row", "replaced & ~first_row & ~pixel.last_x"),
    Fault("mask row held a row too short", "blanker", "pixels.py", "pixel.last_x & down.ends", "pixel.last_x & down.begins"),
    Fault("luma rounds the wrong way", "colour", "pixels.py", "chroma[0] + chroma[1])", "chroma[0] + chroma[1] + 1)"),
    Fault("a lost stall in the pixel stages", "colour", "pixels.py", "~output.valid | output.ready", "output.valid | ~output.valid"),
    Fault("lifting's rounding constant", "transform", "wavelet/steps.py", "Const(step.bias, step.shift)", "Const(step.bias - 1, step.shift)"),
    Fault("right border not mirrored", "transform", "wavelet/steps.py", "before[lane] if step.mirror else 0", "0"),
    Fault("top border not mirrored", "transform", "wavelet/steps.py", "right + left * step.mirror", "right"),
    Fault("the wavelet ignores a full queue", "transform", "wavelet/transform.py", "go.eq(Cat(rooms).all())", "go.eq(1)"),
    Fault("the last cell does not take the rest", "tap", "raster.py", "& ~takes_the_rest", "& ~(takes_the_rest & self.begins)"),
    Fault("texture counts the low band", "tap", "tap.py", "Mux(low, 0, abs(value))", "abs(value)"),
    Fault("texture code without its one", "tap", "tap.py", "total + 1, len", "total | 1, len"),
    Fault("no-data rows compared across records", "no_data", "nodata.py", "Mux(row == 0, 0, read.data)", "read.data"),
    Fault("quantiser rounds negatives down", "blocks", "blocks/writer.py", "reg(m, abs(value)) >> dropped", "abs(reg(m, value) >> dropped)"),
    Fault("a quad's edge is not zeroed", "blocks", "blocks/buffer.py", "(~last_pair | last_y[0])", "(~last_pair | last_y[1])"),
    Fault("north-west neighbour dropped", "coder", "ht/quads.py", "larger(corner, above[0])", "above[0]"),
    Fault("MagSgn keeps an implied bit", "coder", "ht/streams.py", "bound - implied", "bound"),
    Fault("VLC's first-row offset rule", "coder", "ht/streams.py", "after_tall & (second > 2)", "after_tall & (second > 3)"),
    Fault("MEL leaves its last run open", "coder", "ht/streams.py", "(closing & run.any())", "(closing & run.all())"),
    Fault("a missing stuffing bit", "coder", "ht/stuffer.py", "return byte.all()", "return byte.all() & following[0]"),
    Fault("VLC stuffs after 0x8F too", "coder", "ht/stuffer.py", "byte[7] & byte[4:7].any() & ", "byte[7] & "),
    Fault("packer drops a word's overflow", "coder", "packer.py", "Mux(full | last, shifted[len(partial) :], word)", "Mux(full | last, 0, word)"),
    Fault("suffix length one short", "coder", "ht/coder.py", "Cat(suffix[:4],", "Cat((suffix - 1)[:4],"),
    Fault("one zero plane too many", "writer", "tier2/header.py", "self.settings.planes - 1 -", "self.settings.planes -"),
    Fault("block lengths run on", "writer", "tier2/store.py", "Mux(beat.last, 0, length", "Mux(beat.last, length[0], length"),
    Fault("CRC not inverted", "writer", "tier2/framer.py", "~crc[:8]", "crc[:8]"),
    Fault("a block's last byte is lost", "writer", "tier2/writer.py", "room & count[:3].any()", "room & count[1:3].any()"),
    Fault("a queue drops a stalled beat", "no_data", "plumbing.py", "load | (self.o.valid & ~self.o.ready)", "load"),
    Fault("strips overlap by a cell too few", "core", "control.py", "(CELLS_BEFORE + CELLS_AFTER) << levels", "CELLS_BEFORE << levels"),
]  # fmt: skip

_ELABORATE = """
import sys
sys.path.insert(0, sys.argv[1])
from cloudsieve.harness.rtl.catalogue import component_verilog
print(component_verilog(sys.argv[2]))
"""


def planted_source(fault: Fault) -> str:
    source = (Path(cloudsieve_hdl.__path__[0]) / fault.file).read_text()
    if source.count(fault.right) != 1:
        raise ToolError(f"the fault '{fault.name}' no longer has one place in {fault.file}")
    return source.replace(fault.right, fault.wrong)


def is_caught(fault: Fault) -> bool:
    """Build the component from a faulty copy of the gateware, and run its bench."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(cloudsieve_hdl.__path__[0], Path(scratch) / "cloudsieve_hdl"))
        (copy / fault.file).write_text(planted_source(fault))
        command = [sys.executable, "-c", _ELABORATE, scratch, fault.bench]
        verilog = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    try:
        run_bench(fault.bench, verilog=verilog, top=f"cloudsieve_{fault.bench}")
    except Mismatch:
        return True
    return False
