from pathlib import Path

from cloudsieve.fpga import designs
from cloudsieve.harness.rtl import runner
from cloudsieve_hdl.payload.top import Dma


def test_the_axi_ports_under_stalls_and_error_replies():
    bench = Path(__file__).with_name("bench.py").read_text()
    cases = bench.count("\n@test") + 1  # One of them runs with and without stalls.
    verilog = designs.verilog_of(Dma, "dma", variant=None)
    runner.simulate(verilog, "dma", "tests.hdl.payload.bench", "", cases, {})
