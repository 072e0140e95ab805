"""What the sequencer does twice, so that an upset of either processor spoils no file."""

from functools import cache

import pytest

from cloudsieve_firmware.orders import MAX_ATTEMPTS, Area, Order, Outcome
from cloudsieve_golden.formats.header import Reason
from cloudsieve_golden.payload import REGISTERS
from tests.firmware.test_flight import (
    REGIONS,
    flown,
    golden_file,
    headers,
    in_mid_screening,
    job_of,
    ordering,
    two_segments,
)

ALL_CLOUD = {"max_cloud": 0, "cloud_threshold": 1e-5, "blank_threshold": 1e-5}
repeated = ordering("repeat_passes", True)


def passes(craft):
    return "".join(span.name[-1] for span in craft.fpga.spans)


def spoiling(runs, place, *, repeat=True, compare_bytes=True):
    """Flip a bit of the memory at ``place(order)``, as each of these runs of the FPGA ends."""

    def sabotage(craft, memory):
        order, read, spoiled = memory.mailbox.order, craft.fpga.read, set()
        order.repeat_passes, order.compare_bytes = repeat, compare_bytes

        def spoil_and_read(register):
            value, run = read(register), len(craft.fpga.spans) - 1
            if register == REGISTERS["status"].address and run in set(runs) - spoiled:
                spoiled.add(run)
                memory[Area(place(order), 1)][0] ^= 0x10
            return value

        craft.fpga.read = spoil_and_read

    return sabotage


def in_a_cell(order):
    """The third byte of the first mLL, after the table of regions' sizes."""
    return order.work.address + 8 + 2


def in_a_packet(order):
    return order.queues[5].address + 101


@cache
def one_segment(**options):
    job = job_of(32, 40, **options)
    return job, golden_file(job)


def test_each_pass_runs_twice_unless_the_mission_says_not():
    job, expected = two_segments()
    file, report, craft = flown(job, repeated)
    assert (file, report.retries, passes(craft)) == (expected, 0, "11112222")
    assert passes(flown(job)[2]) == "1122"


@pytest.mark.parametrize(
    "options",
    [{"regions": REGIONS, "max_bytes": 12_000}, {"bands": 7, "hole": True, "anomaly": True}],
    ids=["a budget with regions", "two groups, a fill and the detector"],
)
def test_repeats_leave_the_file_as_it_was(options):
    job = job_of(200, 40, segment_rows=128, **options)
    file, report, _ = flown(job, repeated)
    assert (file, report.retries) == (golden_file(job), 0)


@pytest.mark.parametrize(
    ("run", "place"), [(0, in_a_cell), (1, in_a_cell), (2, in_a_packet), (3, in_a_packet)]
)
def test_one_wrong_bit_in_any_run_starts_the_order_again(run, place):
    job, expected = one_segment()
    file, report, _ = flown(job, spoiling([run], place))
    assert (report.outcome, report.retries, file) == (Outcome.DONE, 1, expected)


@pytest.mark.parametrize(("run", "place"), [(0, in_a_cell), (1, in_a_packet)])
def test_without_repeats_that_bit_spoils_the_file(run, place):
    job, expected = one_segment()
    file, report, _ = flown(job, spoiling([run], place, repeat=False))
    assert (report.outcome, report.retries) == (Outcome.DONE, 0) and file != expected


@pytest.mark.parametrize(("run", "place", "retries"), [(1, in_a_cell, 1), (3, in_a_packet, 0)])
def test_by_default_only_cells_are_read_back(run, place, retries):
    job, expected = one_segment()
    file, report, _ = flown(job, spoiling([run], place, compare_bytes=False))
    assert (report.retries, file == expected) == (retries, bool(retries))


@pytest.mark.parametrize("run", [2, 3, 4, 5])
def test_the_digest_finds_a_run_that_wrote_other_packets(run):
    """Two groups of bands make four runs of pass 2. One of them reads a wrong sample."""
    job = job_of(32, 40, bands=7)

    def misread(craft, memory):
        order, write, flips = memory.mailbox.order, craft.fpga.write, []
        order.repeat_passes = True
        sample = memory[Area(order.frame.band[4 * (run % 2)].address + 1000, 1)]

        def flip_and_write(register, value):
            # The bit is wrong from the end of the run before to the end of this one.
            if len(craft.fpga.spans) == run + len(flips) and len(flips) < 2:
                flips.append(register)
                sample[0] ^= 1
            write(register, value)

        craft.fpga.write = flip_and_write

    file, report, _ = flown(job, misread)
    assert (report.outcome, report.retries, file) == (Outcome.DONE, 1, golden_file(job))


def test_runs_that_never_agree_give_no_file():
    file, report, _ = flown(one_segment()[0], spoiling(range(0, 2 * MAX_ATTEMPTS, 2), in_a_cell))
    assert (report.outcome, report.retries, file) == (Outcome.UPSET, MAX_ATTEMPTS - 1, b"")


@pytest.mark.parametrize("hole", [False, True])
def test_a_drop_is_surveyed_again_even_without_repeats(hole):
    job = job_of(1300, 24, segment_rows=544, hole=hole, **ALL_CLOUD)
    file, report, craft = flown(job)
    assert (file, report.retries, passes(craft)) == (golden_file(job), 0, "111111")
    assert not any(each.verdict.keep for each in headers(file))


def test_a_drop_on_wrong_cells_starts_the_order_again():
    job, expected = one_segment(**ALL_CLOUD)
    assert not headers(expected)[0].verdict.keep
    sabotage = spoiling([0], lambda order: in_a_cell(order) - 2, repeat=False)
    file, report, _ = flown(job, sabotage)
    assert (report.outcome, report.retries, file) == (Outcome.DONE, 1, expected)


def spoil_a_weight(arm):
    arm.flip(arm.symbols["pool_start"] + 1000, 0)


def test_an_upset_of_screening_starts_the_order_again():
    job, expected = one_segment()
    file, report, _ = flown(job, in_mid_screening(spoil_a_weight))
    assert (report.outcome, report.retries, file) == (Outcome.DONE, 1, expected)


def test_after_an_upset_at_each_attempt_the_segment_is_kept_whole():
    file, report, _ = flown(one_segment()[0], in_mid_screening(spoil_a_weight, MAX_ATTEMPTS))
    [verdict] = (each.verdict for each in headers(file))
    assert (report.outcome, verdict.reason, verdict.keep) == (Outcome.DONE, Reason.UPSET, True)


def test_an_upset_of_the_order_gives_no_file():
    def spoil_the_order(arm):
        arm.flip(arm.symbols["testbed_run.order"] + Order.frame.offset, 1)

    file, report, _ = flown(one_segment()[0], in_mid_screening(spoil_the_order))
    assert (report.outcome, file) == (Outcome.UPSET, b"")
