"""Faults in the payload's Verilog. One simulator holds them all, and a variable chooses one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cloudsieve.fpga.designs import PAYLOAD_MODULE

SELECTOR = "wanted_fault"  # The fault's number from 1, or 0 for none. It acts a clock later.
_LUT_INPUTS = 4
_NAME = r"(?:\\\S+ |[A-Za-z_][\w$]* ?)"
_MODULE = re.compile(r"^module \\?([^\s(]+).*?^(?=endmodule)", re.MULTILINE | re.DOTALL)
_DECLARED = re.compile(
    rf"^  (?:wire|reg) (?:signed )?(?:\[(\d+):0\] )?({_NAME}) ?[;=]", re.MULTILINE
)
_DRIVEN = re.compile(rf"^ +(?:assign ({_NAME}) =|({_NAME}) <=) (.*);$", re.MULTILINE)
_MEMORY = re.compile(r"^(  reg (?:\[\d+:0\] )?\S+ +\[\d+:0\]);", re.MULTILINE)
_OPERATOR = re.compile(r"[-+*&|^~!<>=?]")
_PUBLIC = "/*verilator public_flat_rw*/"


class Net(NamedTuple):
    """A register or a gate's output. ``span`` is where the Verilog gives its next value."""

    module: str
    name: str
    bits: int
    is_register: bool
    span: tuple[int, int]
    inputs: dict[str, int]  # with their widths


class Fault(NamedTuple):
    """A bit of a net is inverted whenever ``condition`` holds; `{0}` there is its sound value."""

    net: Net
    bit: int
    condition: str = "1'b1"
    kind: str = "flipped"

    def __str__(self) -> str:
        return f"{self.net.module}.{self.net.name} bit {self.bit} {self.kind}"


def nets_of(verilog: str) -> Iterator[Net]:
    for module in _MODULE.finditer(verilog):
        widths = {name.strip(): int(top or 0) + 1 for top, name in _DECLARED.findall(module[0])}
        for driven in _DRIVEN.finditer(verilog, *module.span()):
            name, is_register = (driven[1] or driven[2]).strip(), bool(driven[2])
            if name in widths and (is_register or _OPERATOR.search(driven[3])):
                read = (each.strip() for each in re.findall(_NAME, driven[3]))
                inputs = {each: widths[each] for each in read if each in widths}
                yield Net(module[1], name, widths[name], is_register, driven.span(3), inputs)


def drawn_bits(nets: Sequence[Net], count: int, rng: np.random.Generator) -> list[Fault]:
    """Evenly among the nets' bits."""
    sizes = np.array([net.bits for net in nets])
    chosen = rng.choice(len(nets), count, p=sizes / sizes.sum())
    return [Fault(nets[at], int(rng.integers(nets[at].bits))) for at in chosen]


def as_lasting(fault: Fault, rng: np.random.Generator) -> Fault:
    """What a configuration upset does: a broken route sticks, and a LUT is wrong for one input."""
    near = [
        f"{name} [{bit}]" if width > 1 else f"{name} "
        for name, width in fault.net.inputs.items()
        for bit in sorted(range(width), key=lambda bit: abs(bit - fault.bit))[:_LUT_INPUTS]
    ]
    if not near or rng.random() < 0.5:
        level = rng.integers(2)
        condition = f"{{0}}[{fault.bit}] != 1'b{level}"
        return fault._replace(condition=condition, kind=f"stuck at {level}")
    inputs = rng.permutation(near)[:_LUT_INPUTS]
    condition = " && ".join(f"{each} == 1'b{rng.integers(2)}" for each in inputs)
    return fault._replace(condition=condition, kind="altered")


def with_faults(verilog: str, faults: Sequence[Fault]) -> str:
    """Also makes `SELECTOR` and every memory public."""
    by_span = defaultdict(list)
    for number, fault in enumerate(faults, 1):
        by_span[fault.net.span].append((number, fault))
    added = defaultdict[str, str](str)
    added[PAYLOAD_MODULE] = (
        f"  reg [31:0] {SELECTOR} {_PUBLIC} = 0;\n  reg [31:0] fault = 0;\n"
        f"  always @(posedge clk) fault <= {SELECTOR};\n"
    )
    pieces, end = [], 0
    for (start, stop), own in sorted(by_span.items()):
        net, sound = own[0][1].net, f"sound_{start}"
        added[net.module] += f"  wire [{net.bits - 1}:0] {sound} = {verilog[start:stop]};\n"
        flips = (
            f"({PAYLOAD_MODULE}.fault == {number} && {fault.condition.format(sound)}"
            f" ? {net.bits}'h{1 << fault.bit:x} : {net.bits}'h0)"
            for number, fault in own
        )
        pieces += [verilog[end:start], " ^ ".join([sound, *flips])]
        end = stop
    faulty = _MODULE.sub(
        lambda module: module[0] + added[module[1]], "".join(pieces) + verilog[end:]
    )
    return _MEMORY.sub(rf"\1 {_PUBLIC};", faulty)
