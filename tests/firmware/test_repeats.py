"""What the sequencer does twice, so that an upset of either processor destroys no ground."""

from functools import cache

import pytest

from cloudsieve.arm.emulator.memory import within
from cloudsieve_firmware.orders import MAX_ATTEMPTS, Area, Order, Outcome
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.header import Reason
from cloudsieve_golden.payload import REGISTERS, Status
from tests.firmware.test_flight import (
    REGIONS,
    flown,
    golden_file,
    headers,
    in_mid_screening,
    job_of,
    on_call,
    ordering,
)

ALL_CLOUD = {"max_cloud": 0, "cloud_threshold": 1e-5, "blank_threshold": 1e-5}
repeated = ordering("repeat_passes", True)


def passes(craft):
    return "".join(span.name[-1] for span in craft.scene_passes)


def spoiling(runs, *, repeat=True):
    """Flip a bit of the first cell's mLL in memory, as each of these runs over the scene ends."""

    def sabotage(craft, order):
        read, spoiled = craft.fpga.read, set()
        order.repeat_passes = repeat

        def spoil_and_read(register):
            value = read(register)
            if register == REGISTERS["status"].address and value == Status.DONE:
                run = len(craft.scene_passes) - 1
                if craft.reads_scene and run in set(runs) - spoiled:
                    spoiled.add(run)
                    cell = Area(read(REGISTERS["cells_address"].address), 4)
                    within(craft.memory.ram, cell)[1] ^= 0x10
            return value

        craft.fpga.read = spoil_and_read

    return sabotage


@cache
def one_segment(**options):
    job = job_of(32, 40, **options)
    return job, golden_file(job)


@pytest.mark.parametrize(
    ("options", "repeat", "expected"),
    [
        ({"blank": False}, False, "12"),
        ({"blank": True}, False, "112"),
        ({"blank": False, "max_cloud": 0.99}, False, "112"),
        ({"blank": False}, True, "1122"),
    ],
)
def test_what_is_done_twice(options, repeat, expected):
    (job, right), walks = one_segment(**options), []

    def count_walks(craft, order):
        order.repeat_passes = repeat
        on_call(craft, "walk_begin", walks.append)

    file, report, craft = flown(job, count_walks)
    assert (file, report.retries, passes(craft)) == (right, 0, expected)
    assert len(walks) == expected.count("1")


@pytest.mark.parametrize(
    "options",
    [{"regions": REGIONS, "max_bytes": 12_000}, {"bands": 7, "hole": True, "anomaly": True}],
    ids=["a budget with regions", "two groups, a fill and the detector"],
)
def test_repeats_leave_the_file_as_it_was(options):
    job = job_of(200, 40, segment_rows=128, **options)
    file, report, _ = flown(job, repeated)
    assert (file, report.retries) == (golden_file(job), 0)


@pytest.mark.parametrize("run", [0, 1])
@pytest.mark.parametrize(
    ("options", "repeat"), [({"blank": False}, True), ({"blank": True}, False), (ALL_CLOUD, False)]
)
def test_one_wrong_bit_in_any_run_starts_the_order_again(run, options, repeat):
    job, expected = one_segment(**options)
    file, report, _ = flown(job, spoiling([run], repeat=repeat))
    assert (report.outcome, report.retries, report.upsets, file) == (Outcome.DONE, 1, 1, expected)


def test_by_default_that_bit_changes_no_packet():
    def packets(file):
        return [each.payload for each in records.scan(file) if each.kind == records.Kind.PACKET]

    job, expected = one_segment(blank=False)
    file, report, _ = flown(job, spoiling([0], repeat=False))
    assert (report.outcome, report.retries) == (Outcome.DONE, 0)
    assert file != expected and packets(file) == packets(expected)


@pytest.mark.parametrize("run", [2, 5])
def test_the_digest_finds_a_run_that_wrote_other_packets(run):
    """Two groups of bands make four runs of pass 2. One of them reads a wrong sample."""
    job = job_of(32, 40, bands=7)

    def misread(craft, order):
        write, flips = craft.fpga.write, []
        order.repeat_passes = True
        sample = within(craft.memory.ram, Area(order.frame.band[4 * (run % 2)].address + 1000, 1))

        def flip_and_write(register, value):
            # The bit is wrong from the end of the run before to the end of this one.
            if len(craft.scene_passes) == run + len(flips) and len(flips) < 2:
                flips.append(register)
                sample[0] ^= 1
            write(register, value)

        craft.fpga.write = flip_and_write

    file, report, _ = flown(job, misread)
    assert (report.outcome, report.retries, file) == (Outcome.DONE, 1, golden_file(job))


def test_runs_that_never_agree_give_no_file():
    file, report, _ = flown(one_segment()[0], spoiling(range(0, 2 * MAX_ATTEMPTS, 2)))
    assert (report.outcome, report.retries, file) == (Outcome.UPSET, MAX_ATTEMPTS - 1, b"")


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
    def spoil_the_order(craft, order):
        address = craft.order_address + Order.frame.offset
        in_mid_screening(lambda arm: arm.flip(address, 1))(craft, order)

    file, report, _ = flown(one_segment()[0], spoil_the_order)
    assert (report.outcome, file) == (Outcome.UPSET, b"")
