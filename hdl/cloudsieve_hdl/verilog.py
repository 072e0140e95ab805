"""Components as Verilog text."""

import re

from amaranth.back import verilog
from amaranth.lib import wiring

_ZEROED_MEMORY = re.compile(
    r"(  reg (?:\[\d+:0\] )?(\S+) +\[(\d+):0\];\n)"
    r"  initial begin\n(?:    .* = \d+'[hd]0+;\n)+  end\n"
)
_ESCAPED_NAME = re.compile(r"\\\S+")
_READ_REGISTER = re.compile(r"  reg (?:\[\d+:0\] )?(_\d+_);\n")


def _plain_name(escaped: re.Match[str]) -> str:
    """Yosys's LUT mapper confuses `$12` with its own names, and `name[1]` with a bit of `name`."""
    if escaped[0][1] == "$" and escaped[0][2:].isdecimal():
        return f"net{escaped[0][2:]}"
    return re.sub(r"\[(\d+)\]", r".\1", escaped[0])


def to_verilog(component: wiring.Component, name: str) -> str:
    """Verilog in which RAMs are zeroed only for simulators, which would otherwise spread X.

    The design needs no initial contents. Amaranth lists every word of them all the same, and
    Yosys takes many minutes to read that.
    """

    def simulated(statement: str) -> str:
        return f"`ifndef SYNTHESIS\n  initial {statement}\n`endif\n"

    def zeroed(memory: re.Match[str]) -> str:
        loop = f"for (word = 0; word <= {memory[3]}; word = word + 1) {memory[2]} [word] = 0;"
        return memory[1] + simulated(f"begin : zero_{memory.start()} integer word; {loop} end")

    # Source attributes would put local paths in the text.
    text = verilog.convert(component, name=name, emit_src=False, strip_internal_attrs=True)
    text = _ESCAPED_NAME.sub(_plain_name, text)
    text = _ZEROED_MEMORY.sub(zeroed, text)
    return _READ_REGISTER.sub(lambda found: found[0] + simulated(f"{found[1]} = 0;"), text)
