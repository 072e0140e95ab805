"""The simulators of `run` stop idle components' clocks. That must not show at the core's ports."""

from contextlib import closing

import pytest

from cloudsieve.fpga import Fpga
from cloudsieve.fpga.designs import core_verilog, simulated_verilog
from cloudsieve.fpga.idle_clocks import with_idle_clocks_stopped
from cloudsieve.fpga.simulator import SimulatedCore
from cloudsieve_golden import cases
from cloudsieve_hdl.build import Build
from tests.hdl.checking import assert_random_scene


class Twins(Fpga):
    def __init__(self, fast, exported):
        super().__init__(lambda _: fast)
        self.exported = Fpga(lambda _: exported)

    def run(self, settings, inputs, progress=None):
        outputs = super().run(settings, inputs)
        assert outputs == self.exported.run(settings, inputs)
        assert self.cycles == self.exported.cycles
        return outputs


@pytest.mark.campaign
def test_the_exported_core_gives_the_same_bytes_in_the_same_clocks(rng):
    with (
        closing(SimulatedCore(simulated_verilog(Build()))) as fast,
        closing(SimulatedCore(core_verilog(Build()))) as exported,
    ):
        for _ in range(40):
            fast.stall = exported.stall = rng.choice([0, 0.3, 0.7])
            assert_random_scene(Twins(fast, exported), rng, cases.random_coding(rng, tallest=60))


def test_a_renamed_component_is_noticed():
    with pytest.raises(ValueError, match="no component `tap`"):
        with_idle_clocks_stopped(core_verilog(Build()).replace(".datapath.tap", ".datapath.probe"))
