"""Parity on the memories. The campaigns in tests/host/harness/test_faults.py fly whole scenes."""

import re

import pytest
from amaranth import Fragment, Module, Signal
from amaranth.hdl._mem import MemoryInstance
from amaranth.sim import Simulator

from cloudsieve.fpga import designs
from cloudsieve_hdl import parity
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.plumbing import ram


@pytest.mark.parametrize(
    ("width", "depth", "stored"), [(5, 16, 6), (70, 16, 75), (17, 1024, 18), (69, 2048, 72)]
)
def test_any_flipped_bit_of_a_used_word_raises_the_alarm(rng, width, depth, stored):
    m = Module()
    with parity.listening() as alarms:
        write, read = ram(m, width, depth)
    alarm = Signal()
    m.d.comb += alarm.eq(parity.any_of(m, alarms.ram))
    design = Fragment.get(m, None)
    [storage] = [x._data for x, *_ in design.subfragments if isinstance(x, MemoryInstance)]
    assert storage.shape == stored and not alarms.table

    async def bench(context):
        async def alarmed(used):
            context.set(read.used, 0)
            await context.tick()
            context.set(read.used, used)
            await context.tick()
            context.set(read.used, 0)
            return any([(await context.tick().sample(alarm))[-1] for _ in range(4)])

        for bit in range(stored):
            word = int.from_bytes(rng.bytes(9)) % (1 << width)
            context.set(write.data, word)
            context.set(write.en, 1)
            await context.tick()
            context.set(write.en, 0)
            assert not await alarmed(used=1) and context.get(read.data) == word
            context.set(storage[0], context.get(storage[0]) ^ 1 << bit)
            assert not await alarmed(used=0) and await alarmed(used=1)

    simulator = Simulator(design)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


def test_every_module_with_a_memory_gives_an_alarm():
    verilog = designs.core_verilog(Build()) + designs.payload_verilog()
    modules = re.findall(r"^module \\?(\S+?) ?\((.*?)\);(.*?)^endmodule", verilog, re.M | re.S)
    holders = {
        name: ports
        for name, ports, body in modules
        if re.search(r"^  reg (\[\d+:0\] )?\S+ +\[\d+:0\];", body, re.MULTILINE)
    }
    assert len(holders) > 100
    assert [name for name, ports in holders.items() if "parity_alarm" not in ports] == []
