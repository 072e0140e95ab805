"""What the queue promises, seen from the ground. The firmware runs each, beside its twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve.arm.emulator.queue import CheckedQueue
from cloudsieve_golden.downlink.index import build_index, file_id
from cloudsieve_golden.downlink.layout import Grade, Loss, PacketKind, PassSettings
from cloudsieve_golden.downlink.queue import Queue
from cloudsieve_golden.downlink.ranges import Ranges
from tests.firmware.queue.making import Ground, request, sent_by, settings, strip, tiled


def queue_of(files, *arguments, **options):
    queue = CheckedQueue(settings(*arguments, **options))
    for file in files:
        queue.add(file)
    return queue


def stored_bytes(file, *grades):
    return sum(build_index(file).grade_bytes[grade] for grade in grades or Grade)


def order_of(files, **options):
    """The files' numbers, in the order that their first bytes go."""
    keys = list(map(file_id, files))
    heard = Ground(files).hear(*sent_by(queue_of(files, **options), 100_000)).held
    return [keys.index(key) for key in heard]


def test_the_clearest_goes_first_however_cheap_the_others_are():
    files = [tiled(0.9, payload=900), tiled(0.5, payload=10), tiled(0, payload=2), tiled(0.7)]
    assert order_of(files) == [0, 3, 1, 2]


@pytest.mark.parametrize(("weight", "order"), [(0.25, [1, 0, 2]), (1, [0, 1, 2]), (0, [1, 2, 0])])
def test_open_water_counts_by_its_weight(weight, order):
    assert order_of([tiled(1, water=True), tiled(0.5), tiled(0.1)], water_weight=weight) == order


@pytest.mark.parametrize("doubt", [{"bands_guessed": True}, {"latitude": 85.0}])
def test_a_mask_that_is_not_trusted_steers_nothing(doubt):
    files = [tiled(0.1), tiled(1, **doubt), tiled(0, **doubt), tiled(0.6)]
    assert order_of(files) == [3, 2, 1, 0]


def test_a_pass_with_no_loss_leaves_at_most_one_tile_unfinished(rng):
    """A newer scene's preview must not draw the queue away from the tile that has begun."""
    files = [tiled([1, 1], seed) for seed in range(3)] + [tiled(rng.random(3), 9)]
    queue, ground = queue_of(files[:1]), Ground(files)
    for turn in range(14):
        for file in files[turn + 1 : turn + 2]:
            queue.add(file)
        ground.hear(*sent_by(queue, int(rng.integers(1200, 2000)), 700))
        assert sum(0 < share < 1 for file in files for share in ground.arrived(file)) <= 1


def test_a_repair_goes_before_clearer_ground():
    files = [tiled(0.5), tiled(1, 1)]
    queue, ground = queue_of(files[:1]), Ground(files)
    *first, _, last = sent_by(queue, 9000)
    for packet in ground.hear(*first, last).report():
        queue.command(packet)
    queue.add(files[1])
    assert ground.lacks(files[0]) and not ground.hear(*sent_by(queue, 400)).lacks(files[0])


@pytest.mark.parametrize(
    ("runs", "still_anomalous"),
    [
        # One strip is a whole faulty run by itself, and an anomaly four files earlier is real.
        ([[1], [2], [0], [0], [0], [1, 2, 3, 4, 5, 6]], [0, 1, 5]),
        ([[0], [1], [2], [3], [4], [5]], [1]),
        ([[1], [0, 1, 2], [3], [4, 0, 1]], [0, 1, 3]),
        ([[1], [2], [3, 4]], [0]),
        ([[1], [2], [3], [0]], [0, 1, 2]),
    ],
)
def test_a_sensor_fault_demotes_only_its_own_run_but_for_the_first_scene(runs, still_anomalous):
    files, clear = [strip(each, seed) for seed, each in enumerate(runs)], tiled([1] * 12)
    packets = sent_by(queue_of([*files, clear]), len(clear), anomalies=9)
    ground = Ground([*files, clear]).hear(*packets)
    assert [at for at, file in enumerate(files) if not ground.lacks(file)] == still_anomalous


def test_a_full_memory_gives_up_cloud_in_every_scene_before_any_ground():
    files = [tiled([1, 0, 0, 0], seed) for seed in range(4)]
    memory = sum(stored_bytes(file, Grade.LEADS, Grade.CLEAR) for file in files)
    queue = queue_of(files, memory)
    assert queue.figures().used_bytes == memory and not queue.figures().given_up_scenes
    ground = Ground(files).hear(*sent_by(queue, 100_000))
    assert [ground.arrived(file) for file in files] == [[1, 0, 0, 0]] * 4
    assert sorted(ground.notices) == sorted(
        (file_id(file), Loss.MEMORY_FULL, (left, 0, 256, 256))
        for file in files
        for left in (256, 512, 768)
    )
    for packet in ground.report():
        queue.command(packet)
    assert not queue.figures().scenes and not list(queue.files.path(256).parent.iterdir())


def test_a_scenes_header_mask_and_preview_go_last():
    files = [tiled(0, payload=9), *(tiled([1] * 9, seed, payload=300) for seed in (1, 2))]
    queue = queue_of(files, stored_bytes(files[0], Grade.LEADS) + sum(map(stored_bytes, files[1:])))
    ground = Ground(files).hear(*sent_by(queue, 200_000))
    leads = build_index(files[0]).parts[0].leads
    assert ground.lacks(files[0]) == [(leads[2][1], len(files[0]))]
    assert not any(map(ground.lacks, files[1:]))


def test_what_is_requested_outlasts_clearer_ground_and_what_is_gone_is_answered():
    files = [tiled(0), tiled(1, 1)]
    queue = queue_of(files[:1], stored_bytes(files[0]))
    queue.command(request(files[0], 9))
    queue.add(files[1])
    sent_by(queue, 100)  # The ground misses the first notice.
    queue.command(request(files[1], 1))
    ground = Ground(files).hear(*sent_by(queue, 9000))
    assert ground.arrived(files[0]) == [1]
    assert ground.notices == [(file_id(files[1]), Loss.MEMORY_FULL, None)]


def test_with_an_uplink_a_scene_keeps_its_worth_until_the_ground_confirms_it():
    files = [tiled(1), tiled(0.5, 1)]
    for uplink, kept in ((True, 0), (False, 1)):
        queue = queue_of(files[:1], max(map(stored_bytes, files)), uplink)
        sent_by(queue, 9000)
        queue.add(files[1])
        assert Ground(files).hear(*sent_by(queue, 9000)).arrived(files[kept]) == [1]


def test_a_file_is_stored_once_and_comes_back_after_it_is_discarded():
    queue = queue_of([file := tiled(1)] * 2)
    assert queue.figures().scenes == 1 and queue.discard(file_id(file))
    assert not queue.discard(file_id(file))
    assert Ground([]).hear(*sent_by(queue, 99)).notices == [(file_id(file), Loss.DISCARDED, None)]
    queue.command(request(file, 1))
    queue.add(file)
    ground = Ground([file]).hear(*sent_by(queue, 9000))
    assert not ground.notices and not ground.lacks(file)


def test_only_the_latest_closures_are_told():
    queue, files = queue_of([]), [bytes([n]) for n in range(40)]
    for file in files:
        queue.command(request(file, 1))
    told = Ground([]).hear(*sent_by(queue, 9000)).notices
    assert told == [(file_id(file), Loss.NOT_ON_BOARD, None) for file in files[-32:]]


def test_housekeeping_comes_first_and_is_paid_for():
    queue, news = queue_of([tiled(1)]), bytes(range(150))
    for size, count in ((185, 0), (186, 3), (1000, 3)):
        queue.fill_pass(PassSettings(size, 0, 64), (sent := []).append, news)
        assert [x[7] for x in sent].count(PacketKind.HOUSEKEEPING) == count
        assert b"".join(x[8:-4] for x in sent[:count]) == news * bool(count)
        assert size - 30 < sum(map(len, sent)) <= size


def test_a_restored_scene_stays_until_the_ground_has_it():
    (first := Queue(settings())).add(file := tiled([1, 0]))
    ground, queue = Ground([file]).hear(*sent_by(first, 3000, 3000)), CheckedQueue(settings())
    queue.restore(first.state(), ground.files)
    for packet in ground.report():
        queue.command(packet)
    assert not ground.hear(*sent_by(queue, 9000)).lacks(file)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40), st.booleans()), max_size=30))
def test_a_crowded_set_of_held_bytes_never_claims_one_that_has_not_arrived(marks):
    exact, crowded, truth = Ranges(99), Ranges(2), np.zeros(40, bool)
    for start, stop, inside in marks:
        truth[start:stop] = inside
        for ranges in (exact, crowded):
            ranges.mark(start, stop, inside, widen=not inside)
    lacks = [[each.lacks([(at, at + 1)]) for at in range(40)] for each in (exact, crowded)]
    assert lacks[0] == (~truth).tolist() and not (~truth > lacks[1]).any()
    assert len(crowded.edges) <= 4
