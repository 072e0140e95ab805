"""The sequencer on the emulated ARM, with the payload's RTL mapped into it."""

import io
from contextlib import closing
from ctypes import sizeof
from dataclasses import replace
from functools import cache, partial, reduce

import numpy as np
import pytest
from unicorn import UC_HOOK_CODE
from unicorn.arm_const import UC_ARM_REG_R0

import cloudsieve
from cloudsieve.arm.connect import built_image
from cloudsieve.arm.emulator.memory import within
from cloudsieve.flight import spacecraft
from cloudsieve.flight.spacecraft import Reset, Spacecraft
from cloudsieve.mission import Mission, Payload
from cloudsieve.pipeline import golden
from cloudsieve.pipeline.data_take import DataTake
from cloudsieve.pipeline.flight import flown_scene
from cloudsieve.progress import silent
from cloudsieve.scenes import generate_scene
from cloudsieve_firmware.build import image_commands, source_files
from cloudsieve_firmware.orders import MAX_ATTEMPTS, Order, Outcome
from cloudsieve_golden.capture import Band, PartKind
from cloudsieve_golden.formats import header, parts, records
from cloudsieve_golden.formats.parts import Context, Rectangle
from cloudsieve_golden.interfaces.registers import REGISTERS
from cloudsieve_hdl.build import Build

SPEEDS = Payload(fpga_mhz=100)


def job_of(height, width, *, bands=None, regions=(), hole=False, **options):
    scene = generate_scene(height, width, seed=1)[0]
    if hole:
        pixels = scene.pixels.copy()
        pixels[:, height // 5 : height // 2, width // 2 :] = 0
        scene = replace(scene, pixels=pixels, fill=0)
    job = DataTake.of(scene, Mission().override(**{"blank": True} | options))
    capture, pixels = job.capture, job.pixels
    if bands:
        pixels = np.concatenate([np.roll(pixels, turn, 2) for turn in range(4)])[:bands]
        named = (*capture.bands, *(Band(f"extra {at}") for at in range(16)))[:bands]
        capture = replace(capture, coding=replace(capture.coding, bands=bands), bands=named)
    cut = parts.cut(capture, Context.of(job.model), job.segment_rows, regions)
    return replace(job, capture=capture, pixels=pixels, regions=regions, parts=cut)


def golden_file(job):
    golden.fly(job, file := io.BytesIO(), silent)
    return file.getvalue()


def on_call(craft, function, action):
    """Give ``action`` the engine, each time that the function begins."""
    at, engine = craft.arm.symbols[function] & ~1, craft.arm.engine
    engine.hook_add(UC_HOOK_CODE, lambda *_: action(engine), begin=at, end=at)
    engine.ctl_flush_tb()


def on_order(craft, action):
    """Let ``action`` see and change each order, as the program gives it to the sequencer."""

    def change(address):
        order = Order.from_buffer_copy(craft.arm.engine.mem_read(address, sizeof(Order)))
        craft.order_address = address
        action(order)
        craft.arm.engine.mem_write(address, bytes(order))

    def stop(engine):
        craft.arm.after(1, partial(change, engine.reg_read(UC_ARM_REG_R0)))

    on_call(craft, "sequencer_run", stop)


def spacecraft_for(job, build=Build(), stored=None):  # noqa: B008
    blob = flown_scene(job, stored).blob(Mission(payload=SPEEDS))
    return closing(Spacecraft(blob, speeds=SPEEDS, build=build))


def flown(job, sabotage=None, build=Build(), stored=None):  # noqa: B008
    """The file, the report and the spacecraft. The frame must be left as it was."""
    frame = flown_scene(job, stored).frame
    with spacecraft_for(job, build, stored) as craft:
        if sabotage:
            on_order(craft, partial(sabotage, craft))
        report = craft.attempt(frame)
    frame.load(loaded := np.zeros(frame.size, np.uint8))
    np.testing.assert_array_equal(within(craft.memory.ram, craft.mailbox.data), loaded)
    return b"".join(craft.file()), report, craft


def headers(file):
    found = (each for each in records.scan(file) if each.kind == records.Kind.HEADER)
    return [header.parse_header(each.payload) for each in found]


@pytest.mark.parametrize(
    ("size", "options"),
    [((150, 300), {}), ((130, 70), {"levels": 2, "step": 8}), ((90, 90), {"max_cloud": 0})],
)
def test_three_engines_write_one_file(tmp_path, size, options):
    scene, mission = generate_scene(*size, seed=1)[0], Mission().override(**options)
    files = []
    for engine in ("golden", "hardware", "flight"):
        summary = cloudsieve.run(scene, tmp_path / engine, mission=mission, engine=engine)
        files.append((tmp_path / engine / "scene.rhb").read_bytes())
    assert files[0] == files[1] == files[2]
    assert summary.bit_exact


REGIONS = (Rectangle(3, 20, 30, 60), Rectangle(0, 128, 40, 32), Rectangle(39, 199, 1, 1))
SCENES = {
    "one pixel": lambda: job_of(1, 1),
    "segments across stretches": lambda: job_of(2600, 40, segment_rows=640, blank=False),
    "the same, blanked, with a fill": lambda: job_of(2100, 24, segment_rows=544, hole=True),
    "segments shorter than their context": lambda: job_of(
        400, 24, segment_rows=32, levels=2, blank=False
    ),
    "kept and dropped segments": lambda: job_of(
        600, 100, segment_rows=96, max_cloud=0.3, blank_threshold=0.5
    ),
    "regions": lambda: job_of(200, 40, segment_rows=64, regions=REGIONS, max_error=(4,)),
    "seven bands with a fill": lambda: job_of(70, 270, bands=7, hole=True),
    "a budget with regions": lambda: job_of(
        200, 40, segment_rows=96, regions=REGIONS, max_bytes=12_000
    ),
    "a bound of 0 past its budget": lambda: job_of(40, 40, max_bytes=2000, max_error=0),
    "a budget with no room for packets": lambda: job_of(100, 100, max_bytes=700),
    "a run of anomalies": lambda: job_of(200, 40, segment_rows=32, anomaly=True, levels=2),
}


@pytest.mark.parametrize("name", SCENES)
def test_the_file_is_the_golden_one(name):
    job = SCENES[name]()
    file, report, craft = flown(job)
    assert (report.outcome, report.parts_done, report.retries) == (Outcome.DONE, len(job.parts), 0)
    assert file == golden_file(job)
    if name == "kept and dropped segments":
        assert {each.verdict.keep for each in headers(file)} == {True, False}
    if name == "regions":
        assert {each.capture.extent.kind for each in headers(file)} == set(PartKind)
    stack = craft.arm.engine.mem_read(craft.arm.symbols["ram_start"], 64)
    assert stack == bytes.fromhex("dec0adde") * 16, "the stack came near its end"


@pytest.mark.campaign
def test_a_forced_cut_shares_the_budget():
    job = job_of(16_385, 3, max_bytes=90_000, regions=(Rectangle(0, 9000, 2, 40),))
    assert flown(job)[0] == golden_file(job)


def at_depth(job, depth):
    shift = job.capture.coding.depth - depth
    bands = tuple(replace(x, scale=x.scale and x.scale * 2**shift) for x in job.capture.bands)
    capture = replace(job.capture, coding=replace(job.capture.coding, depth=depth), bands=bands)
    cut = parts.cut(capture, Context.of(job.model), job.segment_rows, job.regions)
    return replace(job, capture=capture, pixels=job.pixels >> shift, parts=cut)


@pytest.mark.campaign
@pytest.mark.parametrize("build", [Build(lanes=1, depth=12), Build(lanes=2)], ids=["1", "2"])
@pytest.mark.parametrize(
    "options",
    [{"bands": 7, "hole": True}, {"bands": 3, "max_bytes": 9000, "blank": False}],
    ids=["seven bands with a fill", "three under a budget"],
)
def test_a_core_with_fewer_lanes_writes_the_same_file(build, options):
    job = job_of(70, 270, segment_rows=64, **options)
    if build.depth < 16:
        assert flown(job, build=build)[1].outcome == Outcome.WRONG_FPGA
    job = at_depth(job, 12)
    assert flown(job, build=build)[0] == golden_file(job)


@pytest.mark.parametrize(("blank", "segment_rows"), [(False, None), (True, 544)])
def test_the_arm_screens_while_the_fpga_works(blank, segment_rows):
    """Even one segment overlaps both passes, if nothing in it is to be blanked."""
    craft = flown(job_of(1600, 48, segment_rows=segment_rows, blank=blank))[2]
    screening = [span for span in craft.spans if span.work == "screening"]
    passes = [span for span in craft.spans if span.work != "screening"]
    trials = (len(passes) - len(craft.scene_passes)) // 2
    shared = {
        span.work
        for span in passes[trials:-trials]
        for arm in screening
        if min(span.end, arm.end) - max(span.start, arm.start) > (span.end - span.start) / 2
    }
    assert shared == {"pass 1", "pass 2"}


def test_the_network_computes_no_row_twice_between_segments():
    """The last segment is longer than the context, or the one before would reach the edge."""

    def layer_rows(**options):
        rows = []
        job = job_of(1600, 8, blank=False, **options)
        flown(job, lambda craft, order: on_call(craft, "layer_run", rows.append))
        return len(rows)

    assert layer_rows(segment_rows=544) == layer_rows()


@pytest.mark.parametrize(
    "seed", [n if n < 3 else pytest.param(n, marks=pytest.mark.campaign) for n in range(40)]
)
def test_any_cut_of_a_strip_gives_the_golden_file(seed):
    """Heights lie about a stretch's end, where the last stretch may be short or not needed."""
    rng = np.random.default_rng(seed)
    levels, height = int(rng.integers(2, 5)), 1024 + int(rng.integers(-2, 70))
    job = job_of(
        height,
        int(rng.integers(1, 40)),
        levels=levels,
        segment_rows=32 * int(rng.integers(2, 20)),
        regions=[Rectangle(0, int(rng.integers(600)), 1, 400)] * int(rng.integers(2)),
        hole=bool(rng.integers(2)),
        blank=rng.random() < 0.3,
    )
    file, report, _ = flown(job)
    assert (report.retries, file) == (0, golden_file(job))


@cache
def two_segments():
    job = job_of(64, 40, segment_rows=32)
    return job, golden_file(job)


def span_of(area):
    return range(area.address, area.address + area.bytes)


def failing_frame(times):
    return lambda craft, order: craft.fpga.fail(span_of(craft.frame_store), times=times)


def failing_queue(times):
    return lambda craft, order: craft.fpga.fail(span_of(order.queues[5]), times=times)


def impatient(craft, order):
    """Shorten both timeouts, which take seconds to simulate. The FPGA's still ends first."""
    order.timeout_clocks = 5000
    order.patience_ticks = 50_000


def frozen(times):
    def sabotage(craft, order):
        impatient(craft, order)
        craft.fpga.freeze_core(500, times=times)

    return sabotage


def silent_memory(craft, order):
    impatient(craft, order)
    craft.fpga.silence_memory()


def frozen_with_no_timeout(craft, order):
    craft.fpga.freeze_core(500, times=1)
    order.patience_ticks = 50_000


def in_mid_screening(action, attempts=1):
    """Act once in each of the first attempts at the order."""

    def sabotage(craft, order):
        acted_in = set()

        def reached(engine):
            if attempt not in acted_in and attempt <= attempts:
                acted_in.add(attempt)
                craft.arm.after(1, lambda: action(craft.arm))

        def begun(engine):
            nonlocal attempt
            attempt += 1

        attempt = 0
        on_call(craft, "mask_classify", reached)
        on_call(craft, "driver_open", begun)

    return sabotage


@pytest.mark.parametrize(
    "sabotage",
    [
        failing_frame(1),
        failing_queue(1),
        frozen(MAX_ATTEMPTS - 1),
        frozen_with_no_timeout,
        in_mid_screening(lambda arm: arm.flip(arm.symbols["setup"] + 4, 0)),
    ],
    ids=["read error", "write error", "stuck core", "stuck with no timeout", "upset"],
)
def test_a_passing_fault_is_retried(sabotage):
    job, expected = two_segments()
    file, report, _ = flown(job, sabotage)
    assert (report.outcome, file) == (Outcome.DONE, expected)
    assert report.retries


def test_after_a_reset_the_scene_is_flown_again():
    job, expected = two_segments()
    with spacecraft_for(job) as craft:
        in_mid_screening(lambda arm: arm.reset())(craft, None)
        with pytest.raises(Reset):
            craft.capture(flown_scene(job).frame)
        craft.capture(flown_scene(job).frame)
    assert (b"".join(craft.file()), craft.arm.resets) == (expected, 1)


def ordering(field, value):
    """Overwrite a field of the order, named as "work.bytes" is."""
    *path, name = field.split(".")
    return lambda craft, order: setattr(reduce(getattr, path, order), name, value)


def small_queue(craft, order):
    order.queues[5].bytes = 99


def command_ignored(craft, order):
    """The core ignores a command unless its wavelet register is right."""
    write = craft.fpga.write
    craft.fpga.write = lambda at, value: write(
        at, 2 if at == REGISTERS["wavelet"].address else value
    )


def flip_a_waiting_part(craft, order):
    """The second workspace's copy of the part, found by its own bytes."""

    def flip(arm):
        work = within(craft.memory.seen, order.work)
        fields = bytes(header.scene_fields(two_segments()[0].parts[1]))
        work[work.tobytes().rindex(fields) + 20] ^= 1

    in_mid_screening(flip, MAX_ATTEMPTS)(craft, order)


FAILURES = {
    "no rows": (ordering("rows", 0), Outcome.BAD_ORDER),
    "pixels too far apart": (ordering("frame.step_bits", 272), Outcome.BAD_ORDER),
    "no timeout": (ordering("timeout_clocks", 0), Outcome.BAD_ORDER),
    "bad depth": (ordering("scene.depth", 3), Outcome.BAD_ORDER),
    "small work area": (ordering("work.bytes", 900), Outcome.NO_MEMORY),
    "small queue": (small_queue, Outcome.STORE_FULL),
    "few records": (ordering("records.bytes", 99), Outcome.STORE_FULL),
    "few extents": (ordering("extents.bytes", 16), Outcome.STORE_FULL),
    "other wavelet": (ordering("scene.wavelet", 1), Outcome.WRONG_FPGA),
    "read errors": (failing_frame(None), Outcome.BUS_ERROR),
    "write errors": (failing_queue(None), Outcome.BUS_ERROR),
    "command ignored": (command_ignored, Outcome.CORE_ERROR),
    "stuck core": (frozen(None), Outcome.FPGA_STUCK),
    "silent memory": (silent_memory, Outcome.BUS_STUCK),
    "upset part": (flip_a_waiting_part, Outcome.UPSET),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_lasting_fault_ends_in_its_outcome(name):
    (job, expected), (sabotage, outcome) = two_segments(), FAILURES[name]
    file, report, craft = flown(job, sabotage)
    assert (report.outcome, craft.arm.resets) == (outcome, 0)
    assert expected.startswith(file) and len(headers(file)) == report.parts_done < 2


# A file of flight/, some right text, its wrong form, and the scene that shows it.
MUTATIONS = [
    ("cut.c", "covered > half", "covered > 2 * half", "regions"),
    ("cut.c", "memset(scene->band, 0, sizeof scene->band);", "", "regions"),
    ("driver.c", "wrapped(left + band->dx", "wrapped(band->dx", "regions"),
    ("driver.c", "band[group * LANES + lane]", "band[lane]", "seven bands with a fill"),
    ("file.c", "&& run < marks->runs", "&& run < 1", "seven bands with a fill"),
    ("workspace.c", "word < last ?", "word <= last ?", "kept and dropped segments"),
    ("survey.c", "(int)row - CELLS_BEFORE", "(int)row", "segments across stretches"),
    ("sequencer.c", "+= flight.file.bytes - bytes_before", "+= 0", "a budget with regions"),
]  # fmt: skip


@pytest.mark.campaign
@pytest.mark.parametrize(("name", "right", "wrong", "scene"), MUTATIONS)
def test_a_mutation_changes_the_file(monkeypatch, name, right, wrong, scene):
    files, path = source_files(spacecraft.FLIGHT_RAM_KIB), f"flight/{name}"
    assert files[path].count(right.encode()) == 1
    files[path] = files[path].replace(right.encode(), wrong.encode())
    image = built_image(files, image_commands(files, program="flight"))
    monkeypatch.setattr(spacecraft, "firmware_image", lambda *_, **__: image)
    job = SCENES[scene]()
    assert flown(job)[0] != golden_file(job)
