"""`Stage` lines up values that were made at different depths of a pipeline."""

import pytest
from amaranth import ClockDomain, Fragment, Module, Signal
from amaranth.sim import Simulator

from cloudsieve_hdl.pipeline import MAX_LATENCY, Control, Stage


def simulate(m, bench):
    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


@pytest.mark.parametrize("padding", [0, 1, 5])
def test_a_beat_stays_together_through_stalls_however_long_the_pipeline(rng, padding):
    m, enable, valid, number = Module(), Signal(), Signal(), Signal(8)
    offered = Stage(m, enable=enable, valid=valid, number=number)
    doubled = offered.then(multiples=[2 * number, 3 * number])
    padded = doubled.after(padding)
    with m.If(0):  # The registers that a name needs do not depend on where it is first read.
        total = padded.multiples[0] + padded.multiples[1]
    summed = padded.then(total=total)
    outputs = summed.valid, summed.number, summed.total, summed.occupied
    assert summed.latency == 2 + padding

    async def bench(context):
        inside = [(0, 0)] * summed.latency
        for moves, is_beat, value in rng.integers([2, 2, 256], size=(200, 3)).tolist():
            for signal, level in ((enable, moves), (valid, is_beat), (number, value)):
                context.set(signal, level)
            await context.tick()
            inside = [(is_beat, value), *inside[:-1]] if moves else inside
            expected = [*inside[-1], 5 * inside[-1][1], any(beat for beat, _ in inside)]
            assert [context.get(output) for output in outputs] == expected

    simulate(m, bench)


def test_reset_clears_control_bits_and_leaves_data():
    m, one = Module(), Signal(init=1)
    m.domains.sync = domain = ClockDomain()
    later = Stage(m, valid=one, ends=Control(one), data=one).after(2)
    outputs = later.valid, later.ends, later.data

    async def bench(context):
        await context.tick().repeat(2)
        assert [context.get(output) for output in outputs] == [1, 1, 1]
        context.set(domain.rst, 1)
        await context.tick()
        assert [context.get(output) for output in outputs] == [0, 0, 1]

    simulate(m, bench)


def test_mistakes_are_refused():
    m = Module()
    first = Stage(m, early=Signal())
    second = first.then(late=first.early)
    with pytest.raises(AttributeError, match="no stage up to this one has `late`"):
        _ = first.late
    with pytest.raises(ValueError, match="already has late"):
        second.put(late=Signal())
    with pytest.raises(ValueError, match="at most"):
        second.after(MAX_LATENCY)
    Fragment.get(m, None)  # Amaranth warns of a module that is never elaborated.
