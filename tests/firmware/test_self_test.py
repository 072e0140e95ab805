"""The known answers before and after a scene, parity errors, and reloads of the FPGA."""

from dataclasses import replace

import numpy as np
import pytest

from cloudsieve_firmware.known_answers import known_answers
from cloudsieve_firmware.orders import MAX_ATTEMPTS, Outcome, SelfTest, Trial
from cloudsieve_golden import payload
from cloudsieve_golden.formats import parts
from cloudsieve_golden.formats.parts import Context
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.payload import Status
from tests.firmware.test_flight import at_depth, flown, golden_file, job_of
from tests.firmware.test_repeats import one_segment, passes
from tests.hdl.payload.frames import stored_frame

STATUS = payload.REGISTERS["status"].address


def altered(name, *, from_the_scene_on=False, reloads=1, bit=0):
    """A register's bit is inverted, as by an upset of the configuration."""
    address = (registers.REGISTERS | payload.REGISTERS)[name].address

    def sabotage(craft, order):
        write, struck = craft.fpga.write, []

        def faulty_write(at, value):
            if craft.reads_scene or not from_the_scene_on:
                struck.append(at)
            is_wrong = at == address and bool(struck) and craft.reloads < reloads
            write(at, value ^ is_wrong << bit)

        craft.fpga.write = faulty_write

    return sabotage


@pytest.mark.parametrize(
    ("name", "from_the_scene_on"), [("stamp", False), ("stamp", True), ("despeckle", True)]
)
def test_a_fault_that_lasts_until_a_reload_is_found_and_mended(name, from_the_scene_on):
    job, expected = one_segment(blank=False)
    file, report, craft = flown(job, altered(name, from_the_scene_on=from_the_scene_on))
    assert (report.outcome, report.self_test) == (Outcome.DONE, SelfTest.PASSED_AFTER_RELOAD)
    assert (file, report.upsets, report.reloads, craft.reloads) == (expected, 1, 1, 1)
    assert passes(craft) == "12" * (1 + from_the_scene_on)


def test_a_fault_that_overflows_a_buffer_is_not_taken_for_a_full_store():
    job, expected = one_segment(blank=False)
    file, report, _ = flown(job, altered("cells_end", from_the_scene_on=True, bit=30))
    assert (report.outcome, report.reloads, file) == (Outcome.DONE, 1, expected)


@pytest.mark.parametrize("from_the_scene_on", [False, True])
def test_a_fault_that_no_reload_mends_gives_no_file(from_the_scene_on):
    sabotage = altered("stamp", from_the_scene_on=from_the_scene_on, reloads=MAX_ATTEMPTS)
    file, report, _ = flown(one_segment(blank=False)[0], sabotage)
    assert (report.outcome, report.self_test) == (Outcome.FPGA_FAULTY, SelfTest.FAILED)
    assert (file, report.reloads) == (b"", MAX_ATTEMPTS - 1)


@pytest.mark.parametrize(
    ("rows", "options", "used"),
    [
        (32, {}, {Trial.SURVEY, Trial.EXACT}),
        (32, {"max_error": 2}, {Trial.SURVEY, Trial.EXACT, Trial.BOUNDED}),
        (80, {"step": 8, "blank": True}, set(Trial)),
    ],
)
def test_a_scene_is_tried_by_the_logic_that_it_uses(rows, options, used):
    job = job_of(rows, 8, **{"blank": False} | options)
    _, report, craft = flown(job)
    assert (report.outcome, report.self_test, report.upsets) == (Outcome.DONE, SelfTest.PASSED, 0)
    assert len(craft.fpga.spans) - len(craft.scene_passes) == 2 * len(used)

    def spoil_the_last_answer(craft, order):
        order.known_answers[max(used)] ^= 1

    assert flown(job, spoil_the_last_answer)[1].outcome == Outcome.FPGA_FAULTY


def test_the_answers_hold_for_every_scene_of_a_mission():
    scenes = job_of(32, 40), job_of(50, 40, max_error=3, max_bytes=900, blank=False)
    first, second = (known_answers(job.capture) for job in scenes)
    assert first == second and len(set(first)) == len(Trial)


@pytest.mark.parametrize(
    ("error", "times", "runs", "reloads"),
    [
        (Status.RAM_ERROR, 1, "122", 0),
        (Status.RAM_ERROR | Status.OVERFLOW, MAX_ATTEMPTS, "122212", 1),
        (Status.TABLE_ERROR, 1, "1212", 1),
    ],
)
def test_a_parity_error_runs_the_pass_again_or_reloads(error, times, runs, reloads):
    def misreport(craft, order):
        read, told = craft.fpga.read, set()

        def read_with_error(at):
            value = read(at)
            if at == STATUS and value == Status.DONE and craft.reads_scene:
                last = craft.scene_passes[-1]
                if last.name == "pass 2" and len(told) < times:
                    told.add(last)
                return value | error * (last in told)
            return value

        craft.fpga.read = read_with_error

    job, expected = one_segment(blank=False)
    file, report, craft = flown(job, misreport)
    assert (report.outcome, file, passes(craft)) == (Outcome.DONE, expected, runs)
    assert (report.upsets, report.reloads) == (times, reloads)


@pytest.mark.parametrize(
    ("depth", "interleave", "style", "signed"),
    [
        (8, "band", "words", True),
        (10, "pixel", "gige", False),
        (12, "line", "gige", False),
        (10, "pixel", "mipi", False),
        (14, "band", "mipi", False),
        (11, "pixel", "bits", True),
        (13, "line", "bits", False),
        (15, "pixel", "top", False),
    ],
)
def test_the_known_frame_is_packed_as_the_camera_packs(
    tmp_path, rng, depth, interleave, style, signed
):
    job = at_depth(job_of(8, 24, bands=3, blank=False), depth)
    if signed:
        capture = replace(job.capture, coding=replace(job.capture.coding, signed=True, fill=-3))
        pixels = job.pixels.astype(np.int16) - (1 << depth - 1)
        cut = parts.cut(capture, Context.of(job.model))
        job = replace(job, capture=capture, pixels=pixels, parts=cut)
    stored, layout = stored_frame(rng, job.pixels, depth, interleave, style, offsets=True)
    stored.tofile(tmp_path / "frame")
    file, report, _ = flown(job, stored=(tmp_path / "frame", layout))
    assert (report.self_test, file) == (SelfTest.PASSED, golden_file(job))
