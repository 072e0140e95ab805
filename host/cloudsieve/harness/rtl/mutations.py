"""Mutations of the gateware's source, each of which a bench must catch."""

# ruff: noqa: E501  (a table, one mutation to a line)

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import cloudsieve_hdl
from cloudsieve.errors import Mismatch, ToolError
from cloudsieve.harness.rtl.runner import run_bench


class Mutation(NamedTuple):
    name: str
    bench: str
    file: str
    right: str
    wrong: str


MUTATIONS = [
    Mutation("fill value ignored in the last band", "intake", "pixels/intake.py", "is_fill & settings.fill_bands", "is_fill & settings.fill_bands[:3]"),
    Mutation("a gain's product is not rounded", "corrector", "pixels/repairs.py", "Cat(Const(1), scaled", "Cat(Const(0), scaled"),
    Mutation("corrected samples are not clipped below", "corrector", "pixels/repairs.py", "compared.under[n] | compared.over[n]", "compared.over[n]"),
    Mutation("a dead first column repeats the row above", "corrector", "pixels/repairs.py", "first_x=x == 0", "first_x=x > x"),
    Mutation("only the first strip has tables", "corrector", "pixels/repairs.py", "Mux(arrived.last_y, 1, row << 1)", "row << 1"),
    Mutation("stand-in used down the last column", "filler", "pixels/repairs.py", "pixel.missing & ~forgets", "pixel.missing & ~forgets & ~pixel.last_x"),
    Mutation("the fill-in never forgets", "filler", "pixels/repairs.py", "pixel.last_y | y.all()", "pixel.last_y"),
    Mutation("the median takes the wrong neighbour", "despeckler", "pixels/repairs.py", "[n] != compared.left_over_right", "[n] == compared.left_over_right"),
    Mutation("a lone pixel takes another row's value", "despeckler", "pixels/repairs.py", " | (window.first & window.last)", ""),
    Mutation("the reciprocal's low part is lost", "divider", "pixels/components.py", " + multiplied.low[n][_MULTIPLIER_BITS:]", ""),
    Mutation("signed bins are not moved back", "divider", "pixels/components.py", "value + settings.min_sample", "value"),
    Mutation("mask row held a row too short", "blanker", "pixels/components.py", "pixel.last_x & down.ends", "pixel.last_x & down.begins"),
    Mutation("cloudy cells are blanked", "blanker", "pixels/components.py", "m.If(~has_first_beat)", "m.If(~held)"),
    Mutation("luma rounds the wrong way", "colour", "pixels/components.py", "shifted.chroma[1])", "shifted.chroma[1] + 1)"),
    Mutation("a lost stall in the pixel stages", "colour", "plumbing.py", "~output.valid | output.ready", "output.valid | ~output.valid"),
    Mutation("lifting's rounding constant", "transform", "wavelet/steps.py", "Const(step.bias, step.shift)", "Const(step.bias - 1, step.shift)"),
    Mutation("right border not mirrored", "transform", "wavelet/steps.py", "before if step.mirror else 0", "0"),
    Mutation("top border not mirrored", "transform", "wavelet/steps.py", "right + left * step.mirror", "right"),
    Mutation("cloud is a row out of step", "transform", "wavelet/steps.py", "cloudy=lifted.cloudy_above", "cloudy=lifted.cloudy"),
    Mutation("the wavelet ignores a full queue", "transform", "wavelet/transform.py", "enable.eq(~Cat(almost_full).any())", "enable.eq(1)"),
    Mutation("the last cell does not take the rest", "tap", "raster.py", "& ~in_last_cell", "& ~(in_last_cell & self.begins)"),
    Mutation("texture counts the low band", "tap", "tap.py", "Mux(located.low, 0, abs(value))", "abs(value)"),
    Mutation("texture code without its one", "tap", "tap.py", "summed.value + 1,", "summed.value | 1,"),
    Mutation("speckles of opposite signs cancel", "tap", "tap.py", "[abs(value) for value in located.speckle]", "located.speckle"),
    Mutation("no-data rows compared across records", "no_data", "nodata.py", "Mux(gathered.row == 0, 0, lane)", "lane"),
    Mutation("no-data listed for a band that is absent", "no_data", "nodata.py", "self.settings.fill_bands[1:]", "Const(7)"),
    Mutation("quantiser rounds negatives down", "blocks", "blocks/writer.py", "[abs(value) for", "[abs(value) + (value < 0) for"),
    Mutation("the cloud floor acts on clear ground", "blocks", "blocks/writer.py", "Mux(filing.cloudy, self.settings.cloud_floor, 0)", "self.settings.cloud_floor"),
    Mutation("a quad's edge is not zeroed", "blocks", "blocks/buffer.py", "(~last_pair | last_y[0])", "(~last_pair | last_y[1])"),
    Mutation("north-west neighbour dropped", "coder", "ht/quads.py", "maximum(corner, above[0])", "above[0]"),
    Mutation("MagSgn keeps a known EMB bit", "coder", "ht/streams.py", "bound - emb_k[n]", "bound"),
    Mutation("U-VLC's first-row rule", "coder", "ht/streams.py", "first_exceeds & (second > 2)", "first_exceeds & (second > 3)"),
    Mutation("MEL leaves its last run open", "coder", "ht/streams.py", "(closing & run.any())", "(closing & run.all())"),
    Mutation("a missing stuffing bit", "coder", "ht/stuffer.py", "return byte.all()", "return byte.all() & following[0]"),
    Mutation("VLC stuffs after 0x8F too", "coder", "ht/stuffer.py", "byte[7] & byte[4:7].any() & ", "byte[7] & "),
    Mutation("packer drops a word's overflow", "coder", "packer.py", "placed.data[word_bits:]", "0"),
    Mutation("Scup one short", "coder", "ht/coder.py", "Cat(scup[:4],", "Cat((scup - 1)[:4],"),
    Mutation("one zero plane too many", "writer", "tier2/header.py", "settings.planes - 1 -", "settings.planes -"),
    Mutation("block lengths run on", "writer", "tier2/store.py", "Mux(arrived.last, 0, length", "Mux(arrived.last, length[0], length"),
    Mutation("CRC not inverted", "writer", "tier2/framer.py", "~crc[:8]", "crc[:8]"),
    Mutation("a block's last byte is lost", "writer", "tier2/writer.py", "may_send & count[:3].any()", "may_send & count[1:3].any()"),
    Mutation("the stamp's bytes are reversed", "writer", "tier2/writer.py", "word_select(count[:2], 8)", "word_select(~count[:2], 8)"),
    Mutation("the group's bits are swapped", "writer", "tier2/writer.py", "self.settings.group,", "self.settings.group[::-1],"),
    Mutation("a queue drops a stalled beat", "no_data", "plumbing.py", "load | (self.o.valid & ~self.o.ready)", "load"),
    Mutation("strips overlap by a cell too few", "core", "control.py", "(CELLS_BEFORE + CELLS_AFTER) << levels", "CELLS_BEFORE << levels"),
    Mutation("a pass ends before its last beat", "core", "control.py", "m.If(~working)", "m.If(1)"),
]  # fmt: skip

_ELABORATE = """
import sys
sys.path.insert(0, sys.argv[1])
from cloudsieve.harness.rtl.catalogue import component_verilog
print(component_verilog(sys.argv[2]))
"""


def mutated_source(mutation: Mutation) -> str:
    source = (Path(cloudsieve_hdl.__path__[0]) / mutation.file).read_text()
    if source.count(mutation.right) != 1:
        raise ToolError(
            f"the mutation '{mutation.name}' no longer has one place in {mutation.file}"
        )
    return source.replace(mutation.right, mutation.wrong)


def is_caught(mutation: Mutation) -> bool:
    """Build the component from a mutated copy of the gateware, and run its bench."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(cloudsieve_hdl.__path__[0], Path(scratch) / "cloudsieve_hdl"))
        (copy / mutation.file).write_text(mutated_source(mutation))
        command = [sys.executable, "-c", _ELABORATE, scratch, mutation.bench]
        verilog = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    try:
        run_bench(mutation.bench, verilog=verilog, top=f"cloudsieve_{mutation.bench}")
    except Mismatch:
        return True
    return False
