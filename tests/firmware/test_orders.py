"""How the flight software checks an order, and cuts its scene into parts."""

from ctypes import sizeof
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve_firmware import messages
from cloudsieve_firmware.compiler.blob import build_blob
from cloudsieve_firmware.orders import Order, StoredFrame
from cloudsieve_golden.coding.budget_shares import Shares
from cloudsieve_golden.coding.parameters import FILL_IN_ROWS
from cloudsieve_golden.formats import header, parts
from cloudsieve_golden.formats.parts import Context, Rectangle
from tests.firmware.calling import Functions
from tests.firmware.scenes import capture_for, small_model
from tests.firmware.test_bounds import cases_of

CUT, ORDER, MODEL, REGIONS, PART = range(5)  # Places in memory.


@pytest.fixture(scope="module")
def call():
    functions = Functions("flight")
    # A write to the watchdog would stop the emulator in mid-call.
    kick = functions.at["port_kick_watchdog"]
    functions.engine.mem_write(kick & ~1, bytes.fromhex("7047" if kick & 1 else "1eff2fe1"))
    return functions


def order_of(call, capture, segment_rows=0, regions=()):
    return Order(
        scene=header.scene_fields(replace(capture, coding=replace(capture.coding, height=1))),
        rows=capture.coding.height,
        segment_rows=segment_rows,
        exact=capture.exact,
        timeout_clocks=1000,
        region_count=len(regions),
        regions=call.put(np.array(regions, "<u4").tobytes(), REGIONS),
        frame=StoredFrame(row_bytes=200, step_bits=16, sample_bits=16),
    )


def is_accepted(call, order, model=0):
    return call("cut_begin", bytes(256), order, model)


ORDER_LIMITS = [
    ("rows", [1, 1 << 20], [0, (1 << 20) + 1]),
    ("timeout_clocks", [1, (1 << 24) - 1], [0, 1 << 24]),
    ("scene.levels", [2, 4], [1, 5]),
    ("scene.width", [16384], [16385]),
    ("scene.bands", [16], [17]),
    *((name, [0, 4], [1, 2]) for name in ("regions", "extents.address")),
    ("work.address", [0, 64], [4, 32]),
    ("frame.step_bits", [8, 256], [7, 257]),
    ("frame.sample_bits", [8, 16], [7, 17]),
    ("frame.low_bits", [15], [16]),
    ("frame.packing", [3], [4]),
    ("frame.row_bytes", [(1 << 24) - 1], [1 << 24]),
    *((f"frame.band.{band}.dx", [99], [100]) for band in (0, 2)),
    ("frame.band.2.dy", [59], [60]),
    ("frame.band.2.first_bit", [255], [256]),
    ("frame.band.3.first_bit", [256], []),
    ("rows", [32 * 8192], [32 * 8192 + 1], {"segment_rows": 32}),
]


def test_each_limit_of_an_order(call):
    def member(holder, name):
        return holder[int(name)] if name.isdecimal() else getattr(holder, name)

    for fields, is_valid in cases_of(ORDER_LIMITS):
        order = order_of(call, capture_for(100, 60))
        for field, value in fields.items():
            *path, name = field.split(".")
            setattr(reduce(member, path, order), name, value)
        assert is_accepted(call, order) == is_valid, fields


def test_a_region_must_lie_within_the_scene(call):
    inside = [(0, 0, 100, 60), (99, 59, 1, 1)]
    outside = [(0, 0, 0, 1), (0, 0, 1, 0), (1, 0, 100, 1), (0, 1, 1, 60), (101, 0, 1, 1)]
    outside += [(0, 61, 1, 1), (5, 0, 2**32 - 5, 1)]
    for region in [*inside, *outside]:
        for regions in ([region], [(1, 1, 1, 1), region]):
            order = order_of(call, capture_for(100, 60), regions=regions)
            assert is_accepted(call, order) == (region in inside), regions


def test_regions_count_among_the_parts(call):
    capture, tall = capture_for(100, 32 * 4096), Rectangle(0, 0, 1, 32 * 4096)
    assert is_accepted(call, order_of(call, capture, 32, [tall]))
    assert not is_accepted(call, order_of(call, capture, 32, [tall, Rectangle(1, 0, 1, 1)]))


def assert_cut_alike(call, capture, model, segment_rows, regions):
    order = order_of(call, capture, segment_rows or 0, regions)
    cut, part = call.put(bytes(256), CUT), call.put(bytes([0xFF] * 1024), PART)
    assert call("cut_begin", cut, order, build_blob(model))
    # The golden model surveys a little more than the mask needs; the firmware surveys just that.
    network, levels = model.network, capture.coding.levels
    alignment = network.stride << levels if capture.coding.fill is None else FILL_IN_ROWS
    context = Context((network.reach + 2) << levels, alignment)
    shares, spent = Shares(capture, segment_rows), 0
    for expected in parts.cut(capture, context, segment_rows, regions):
        call("cut_next", cut, part)
        assert call.read(part, sizeof(messages.Begin)) == bytes(messages.begin_message(expected))
        if expected.max_bytes and not regions:
            allowed = shares.funded(expected).max_bytes
            assert call("cut_allowance", cut, part, spent, 0) == allowed
            shares.spend(expected, size := allowed * 9 // 10 + 400)
            spent += size


@st.composite
def cuts(draw):
    width, height = draw(st.integers(1, 60)), draw(st.integers(1, 700))
    regions = []
    for _ in range(draw(st.integers(0, 6))):
        left, top = draw(st.integers(0, width - 1)), draw(st.integers(0, height - 1))
        size = draw(st.integers(1, width - left)), draw(st.integers(1, height - top))
        regions.append(Rectangle(left, top, *size))
    options = {"fill": draw(st.sampled_from([None, 0])), "max_error": (2, 2, 2), "max_cloud": 0.5}
    capture = capture_for(width, height, max_bytes=draw(st.sampled_from([0, 9000])), **options)
    return capture, draw(st.none() | st.integers(1, 300)), regions


@given(cuts())
def test_any_scene_is_cut_as_the_golden_model_cuts_it(call, cut):
    capture, segment_rows, regions = cut
    assert_cut_alike(call, capture, small_model(), segment_rows, regions)


def test_crowded_regions_are_cut_alike(call, rng):
    for _ in range(40):
        regions = [Rectangle(*box) for box in rng.integers(1, [14, 50, 10, 20], (12, 4)).tolist()]
        assert_cut_alike(call, capture_for(30, 70), small_model(), 32, regions)


def test_cuts_at_the_limits(call):
    half, dot = Rectangle(0, 0, 5, 32), Rectangle(9, 0, 1, 1)
    for height, segment_rows, max_bytes, regions in [
        *((height, None, 0, []) for height in (16384, 16385)),
        *((16385, None, max_bytes, []) for max_bytes in (1, 4000, 50_001, 2**32 - 1)),
        *((height, rows, 0, []) for height in (16384, 20000) for rows in (8193, 16384, 16385)),
        *((height, 40, 0, []) for height in (40, 41, 64, 65)),
        *((64, 32, 0, regions) for regions in ([half], [half, dot], [dot, half])),
    ]:
        capture = capture_for(10, height, max_bytes=max_bytes)
        assert_cut_alike(call, capture, small_model(), segment_rows, regions)
