"""Speeds up simulation by stopping the clock of the components that a pass does not use.

Only the simulators of `run` are built like this. Whatever is exported, synthesised, benched or
upset keeps its one clock, and `tests/hdl/test_idle_clocks.py` holds the two alike.
"""

import re

from cloudsieve_golden.stages import STAGES

_DATAPATH = re.compile(r"^module \S+\.datapath .*?(?=^endmodule)", re.MULTILINE | re.DOTALL)
# Everything is clocked through a command's reset and for 128 clocks more, to reach its idle state.
# The enables change on the falling edge, so a clock is never cut short.
_GATES = """\
  reg [7:0] since_reset = 0;
  reg runs_1 = 1, runs_2 = 1;
  wire settling = cleared_rst | ~since_reset[7];
  always @(negedge cleared_clk) begin
    since_reset <= cleared_rst ? 0 : since_reset + settling;
    runs_1 <= settling | ~encode;
    runs_2 <= settling | encode;
  end
  assign pass_1_clk = cleared_clk & runs_1;
  assign pass_2_clk = cleared_clk & runs_2;
"""


def with_idle_clocks_stopped(core_verilog: str) -> str:
    def gated(datapath: re.Match[str]) -> str:
        header, body = datapath[0].split(";\n", 1)
        for name, (number, *others), *_ in STAGES:
            clock_port = rf"(\.datapath\.{name}\d? .*\(\n(?:    .*\n)*?    \.cleared_clk\()\w+"
            gated_body, found = re.subn(clock_port, rf"\1pass_{number}_clk", body)
            if not found:
                raise ValueError(f"the datapath has no component `{name}`")
            body = body if others else gated_body
        return f"{header};\n  wire pass_1_clk, pass_2_clk;\n{body}{_GATES}"

    return _DATAPATH.sub(gated, core_verilog)
