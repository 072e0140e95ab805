"""The sequencer with areas that only just suffice, odd frames, and a payload that misreports."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from cloudsieve.arm.emulator.memory import within
from cloudsieve_firmware.orders import Area, Outcome
from cloudsieve_golden import cases, payload
from cloudsieve_golden.formats.header import Reason
from cloudsieve_golden.formats.parts import Rectangle
from cloudsieve_golden.interfaces import registers
from tests.firmware.calling import Functions
from tests.firmware.test_flight import flown, golden_file, headers, job_of
from tests.hdl.payload.frames import stored_frame

CANARY = 0xA5


@cache
def tiny():
    job = job_of(40, 20, segment_rows=32)
    return job, golden_file(job)


def outcome_with(name, size):
    """Of the tiny scene, with one area cut down. Nothing may be written beyond the new end."""
    beyond = []

    def shrink(craft, order):
        area = getattr(order, name)
        rest, area.bytes = Area(area.address + size, area.bytes - size), size
        for memory in (craft.memory.seen, craft.memory.ram):
            beyond.append(within(memory, rest))
            beyond[-1][:] = CANARY

    file, report, _ = flown(tiny()[0], shrink)
    assert (np.array(beyond) == CANARY).all()
    assert (file == tiny()[1]) == (report.outcome == Outcome.DONE)
    return report.outcome


def test_the_records_and_the_extents_fit_to_the_byte():
    orders = []
    _, report, craft = flown(tiny()[0], lambda craft, order: orders.append(order))
    [order] = orders
    extents = within(craft.memory.seen, order.extents).view("<u4").reshape(-1, 2)[: report.extents]
    ends = extents.sum(axis=1).astype(int) - order.records.address
    used = {"records": int(ends[ends <= order.records.bytes].max()), "extents": extents.nbytes}
    for name, size in used.items():
        assert outcome_with(name, size) == Outcome.DONE
        assert outcome_with(name, size - (8 if name == "extents" else 1)) == Outcome.STORE_FULL


def test_the_work_area_that_it_asks_for_just_suffices():
    orders = []
    flown(tiny()[0], lambda craft, order: orders.append(order))
    asked = Functions("flight")("sequencer_work_bytes", orders[0])
    assert outcome_with("work", asked) == Outcome.DONE
    assert outcome_with("work", asked - 1) == outcome_with("work", 7) == Outcome.NO_MEMORY


@pytest.mark.parametrize(("interleave", "style"), [("line", "top"), ("pixel", "mipi")])
def test_a_sensors_frame_with_offsets_tables_and_notes(tmp_path, rng, interleave, style):
    job = job_of(70, 24, bands=6, segment_rows=32, regions=(Rectangle(15, 40, 9, 9),))
    coding, pixels = replace(job.capture.coding, depth=12), job.pixels >> 4
    bands = tuple(replace(band, scale=band.scale and 16 * band.scale) for band in job.capture.bands)
    changes = {"bands": bands, "corrected": True, "metadata": rng.bytes(1500)}
    job = replace(
        job,
        capture=replace(job.capture, coding=coding, **changes),
        parts=[replace(x, coding=replace(x.coding, depth=12), **changes) for x in job.parts],
        pixels=pixels,
        tables=cases.random_tables(rng, coding),
    )
    stored, layout = stored_frame(rng, pixels, 12, interleave, style, offsets=True)
    stored.tofile(tmp_path / "frame")
    assert flown(job, stored=(tmp_path / "frame", layout))[0] == golden_file(job)


def test_with_no_model_every_segment_is_kept():
    def forget(craft, order):
        within(craft.memory.seen, craft.mailbox.mission)[-100:] ^= 1  # The protected copy's end.

    file, report, _ = flown(tiny()[0], forget)
    assert report.outcome == Outcome.DONE
    assert [(x.verdict.reason, x.verdict.keep) for x in headers(file)] == [(Reason.NO_MODEL, 1)] * 2


def test_a_payload_of_another_kind_is_not_used():
    core = registers.REGISTERS
    for register, value in [
        (payload.REGISTERS["identity"], payload.IDENTITY + 256),
        (core["identity"], registers.identity("haar")),
        (core["max_depth"], 15),
        *((core["lanes"], lanes) for lanes in (0, 3, 8)),
        (payload.REGISTERS["status"], payload.Status.BUSY),
    ]:

        def misreport(craft, order, address=register.address, value=int(value)):
            read, order.patience_ticks = craft.fpga.read, 9000
            craft.fpga.read = lambda at: value if at == address else read(at)

        _, report, craft = flown(tiny()[0], misreport)
        stuck = register is payload.REGISTERS["status"]
        assert report.outcome == (Outcome.BUS_STUCK if stuck else Outcome.WRONG_FPGA)
        assert not craft.fpga.spans


def test_a_slow_pass_that_moves_is_waited_for():
    job = job_of(130, 200)

    def hurry(craft, order):
        order.patience_ticks = 60_000  # Each pass takes longer.

    file, report, craft = flown(job, hurry)
    assert (report.outcome, report.retries, file) == (Outcome.DONE, 0, golden_file(job))
    assert np.min([span.end - span.start for span in craft.scene_passes]) * 4 > 60_000
    assert not craft.fpga.interrupt
