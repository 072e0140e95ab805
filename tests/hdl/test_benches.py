import pytest

from cloudsieve.errors import ToolError
from cloudsieve.fpga import designs
from cloudsieve.harness.rtl import catalogue, runner
from cloudsieve.harness.rtl import mutations as planted

QUICK = ("a missing stuffing bit", "a lost stall in the pixel stages")


@pytest.mark.parametrize("name", runner.BENCHES)
def test_component_equals_its_golden_model(name):
    runner.run_bench(name)


def test_every_component_has_a_bench():
    assert set(runner.BENCHES) == {*catalogue.COMPONENTS, "core"}


def test_a_bench_passes_the_same_ports_in_other_verilog():
    verilog = catalogue.component_verilog("colour").replace("cloudsieve_colour", "mine")
    runner.run_bench("colour", verilog=verilog, top="mine")


def test_every_planted_fault_still_has_its_place_and_every_bench_has_one():
    for fault in planted.PLANTED:
        compile(planted.planted_source(fault), fault.file, "exec")
    assert {fault.bench for fault in planted.PLANTED} == set(runner.BENCHES)


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(
            fault, id=fault.name, marks=[] if fault.name in QUICK else pytest.mark.campaign
        )
        for fault in planted.PLANTED
    ],
)
def test_a_planted_fault_is_caught(fault):
    assert planted.is_caught(fault)


def test_a_filter_that_matches_nothing_fails():
    with pytest.raises(ToolError, match="should have run"):
        runner.simulate(designs.core_verilog("53"), designs.CORE_MODULE, "core", "none", 1, {})
