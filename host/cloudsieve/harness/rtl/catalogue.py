# amaranth: UnusedElaboratable=no
"""The components' streams, and one top level that holds them all."""

from functools import cache
from typing import NamedTuple

from amaranth import Module
from amaranth.hdl import ShapeLike
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from cloudsieve.errors import BadInput
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.core import COMPONENTS
from cloudsieve_hdl.verilog import to_verilog


class Stream(NamedTuple):
    """A member of a component's signature, or an ``item`` of one that is an array."""

    item: int | None
    shape: ShapeLike
    is_output: bool


@cache
def signature_of(name: str, build: Build) -> wiring.Signature:
    if name not in COMPONENTS:
        raise BadInput(f"the {name} has AXI ports, which cocotbext-axi drives; use `rig.dut`")
    return COMPONENTS[name](build).signature


def streams_of(signature: wiring.Signature) -> dict[str, Stream]:
    """Each stream, by the prefix of its ports in the Verilog: `o`, or `levels__0`."""
    found = {}
    for name, member in signature.members.items():
        if member.is_signature:
            shape, is_output = member.signature.members["payload"].shape, member.flow == Out
            for index in range(*member.dimensions) if member.dimensions else [None]:
                prefix = name if index is None else f"{name}__{index}"
                found[prefix] = Stream(index, shape, is_output)
    return found


def component_verilog(name: str, build: Build) -> str:
    """What a bench tests, alone, as the module `cloudsieve_NAME`."""
    component = COMPONENTS[name](build)
    return to_verilog(component, f"cloudsieve_{name}")


class Workbench(wiring.Component):
    """Every component side by side, so that one build serves all their benches."""

    def __init__(self, build: Build) -> None:
        self.parts = {name: construct(build) for name, construct in COMPONENTS.items()}
        super().__init__({name: Out(part.signature) for name, part in self.parts.items()})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name, part in self.parts.items():
            m.submodules[f"{name}_part"] = part
            outside = part.signature.flatten(getattr(self, name))
            for (_, member, inner), (*_, outer) in zip(
                part.signature.flatten(part), outside, strict=True
            ):
                m.d.comb += outer.eq(inner) if member.flow == Out else inner.eq(outer)
        return m
