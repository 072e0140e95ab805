import pytest

from cloudsieve.errors import ToolError
from cloudsieve.fpga import designs
from cloudsieve.harness.rtl import catalogue, mutations, runner

QUICK = ("a lost stall in the pixel stages",)


@pytest.mark.parametrize("name", runner.BENCHES)
def test_component_equals_its_golden_model(name):
    runner.run_bench(name)


def test_every_component_has_a_bench():
    assert set(runner.BENCHES) == {*catalogue.COMPONENTS, "core"}


def test_a_bench_passes_the_same_ports_in_other_verilog():
    verilog = catalogue.component_verilog("colour").replace("cloudsieve_colour", "mine")
    runner.run_bench("colour", verilog=verilog, top="mine")


def test_every_mutation_still_has_its_place_and_every_bench_has_one():
    for mutation in mutations.MUTATIONS:
        compile(mutations.mutated_source(mutation), mutation.file, "exec")
    assert {mutation.bench for mutation in mutations.MUTATIONS} == set(runner.BENCHES)


@pytest.mark.parametrize(
    "mutation",
    [
        pytest.param(each, id=each.name, marks=[] if each.name in QUICK else pytest.mark.campaign)
        for each in mutations.MUTATIONS
    ],
)
def test_a_mutation_is_caught(mutation):
    assert mutations.is_caught(mutation)


def test_a_filter_that_matches_nothing_fails():
    verilog, module = designs.core_verilog("53"), "cloudsieve.harness.rtl.core"
    with pytest.raises(ToolError, match="should have run"):
        runner.simulate(verilog, designs.CORE_MODULE, module, "none", 1, {})
