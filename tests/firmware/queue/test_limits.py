"""The firmware's queue at its limits, and on damaged files, against its golden model."""

import numpy as np
import pytest
from spacepackets.ccsds.spacepacket import PacketType

from cloudsieve.arm.emulator.queue import CheckedQueue
from cloudsieve.ground.downlink import UNLIMITED
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.downlink import commands
from cloudsieve_golden.downlink.index import build_index, file_id
from cloudsieve_golden.downlink.layout import SIZE_BITS, VERSION, Command, Grade, PassSettings
from cloudsieve_golden.downlink.packets import space_packet
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.fields import SceneFields
from cloudsieve_golden.formats.records import Kind, Place
from cloudsieve_golden.screening import cells
from tests.firmware.queue.making import APID, Ground, part, request, sent_by, settings, tiled
from tests.host.making import cloudy, rhb_of

SMALL = tiled(0.7, payload=20)


def queue_with(*files, memory=UNLIMITED):
    queue = CheckedQueue(settings(memory))
    for file in files:
        queue.add(file)
    return queue


def test_each_limit_of_a_pass():
    queue = queue_with()
    for field, inside, outside, others in [
        ("packet_bytes", [64, 65536], [63, 65537], {}),
        ("bytes", [2**63 - 1], [2**63], {}),
        ("parity_packets", [64], [65], {"data_packets": 1}),
        ("data_packets", [1, 253], [0, 254], {"parity_packets": 2}),
        ("parity_packets", [1], [3], {"data_packets": 1, "packet_bytes": 40_000}),  # For RAM.
    ]:
        for value in [*inside, *outside]:
            planned = PassSettings(**{"packet_bytes": 64, **others, field: value})
            assert queue.firmware.fill_pass(planned, len) == (value in inside), (field, value)


def test_an_empty_file_and_a_queue_with_no_room_are_refused():
    queue = queue_with()
    assert not queue.firmware.add(b"")
    with pytest.raises(ValueError, match="1 to 4,294,901,760 bytes, not 0"):
        queue.add(b"")
    for ranges in (0, 1 << 20, 1 << 28):
        with pytest.raises(ValueError, match="refused the queue's settings"):
            CheckedQueue(settings(max_ranges=ranges))


@pytest.mark.parametrize("levels", [2, 4])
def test_every_byte_arrives_whatever_the_last_tiles_height(rng, levels):
    heights = [255, 257, 383, 384, 511, 513, 639, 640, 769]
    codings = [Coding(9, height, 1, 8, levels=levels, fill=7) for height in heights]
    files = [part(each, np.zeros(cells.mask_shape(each)), rng, payload=4) for each in codings]
    ground = Ground(files).hear(*sent_by(queue_with(*files), 100_000))
    assert not any(map(ground.lacks, files))


def test_progress_that_is_longer_than_the_journals_buffer_is_kept():
    queue, file = CheckedQueue(settings(max_ranges=2048)), tiled(1, payload=400)
    queue.add(file)
    missing = [(at, at + 2) for at in range(0, 4400, 4)]
    for packet in commands.report(commands.holding_items(file_id(file), missing), APID):
        queue.command(packet)
    queue.firmware.open()
    assert queue.figures().owed_bytes == 2200 and sent_by(queue, 2000)


def test_a_grade_too_large_for_32_bit_products_keeps_its_worth():
    files = [tiled([0.9] * 16, payload=40_000), tiled(0.8), tiled(1)]
    assert len(files[0]) > 1 << SIZE_BITS
    queue = queue_with(*files, memory=sum(sum(build_index(x).grade_bytes) for x in files) - 1)
    assert queue.figures().given_up_bytes == build_index(files[1]).grade_bytes[Grade.MIXED]


def test_a_piece_too_long_for_its_length_field_is_cut():
    file = tiled(1, payload=6000)
    assert not Ground([file]).hear(*sent_by(queue_with(file), 200_000, 0, 65_536)).lacks(file)


def test_each_limit_of_a_telecommand():
    queue, key = queue_with(SMALL), file_id(SMALL)
    granules = -(-len(SMALL) // 32)
    assert granules < 128

    def packet(command, body, apid=APID, version=VERSION):
        return space_packet(PacketType.TC, apid, 0, bytes([version, command]) + body)

    def holds(*numbers, version=2):
        return packet(Command.HOLDS, key + bytes(numbers), version=version)

    end = packet(Command.END_OF_REPORT, b"")
    good = [end, request(SMALL, 9), holds(granules, 0), holds(1, 2, 1, granules - 2)]
    good += [holds(0x81, 0x80, 0x80, 0x80, 0, 1, 1), holds(0, 0x80 | 105, 1, *bytes(233))]
    bad = [request(SMALL, 10), holds(granules + 1, 0), holds(1, 2, 1, granules - 1), holds(0, 2, 1)]
    bad += [holds(0x81, 0x80, 0x80, 0x80, 0x80, 0, 1, 1), holds(0x81, 0x80, 0x80, 0x80, 0x10, 0)]
    bad += [holds(0, 1, len(SMALL) % 128 + 0x81, len(SMALL) >> 7, version=3)]
    bad += [holds(0), holds(), end[:-1] + b"?", end[1:]]
    bad += [packet(Command.HOLDS, key[:7]), packet(Command.END_OF_REPORT, b"\0"), packet(4, b"")]
    bad += [packet(Command.END_OF_REPORT, b"", apid=APID + 1), packet(Command.REQUEST, bytes(26))]
    bad += [packet(Command.END_OF_REPORT, b"", version=each) for each in (1, VERSION + 1)]
    for each in good:
        queue.command(each)
    for each in bad:
        with pytest.raises(ValueError, match=r"^(it|a number)"):
            queue.command(each)
    assert sent_by(queue, 9000)


def with_field(file, name, value):
    first = next(records.scan(file))
    fields = bytearray(first.payload)
    field = getattr(SceneFields, name)
    fields[field.offset : field.offset + field.size] = value.to_bytes(field.size, "little")
    return records.frame(Kind.HEADER, 0, bytes(fields)) + file[first.size :]


def test_headers_at_and_beyond_each_limit_are_ranked_alike():
    limits = {
        "version": (0, 2, 4),
        "bands": (0, 17),
        "levels": (1, 2, 5),
        "width": (0, 1, 16384, 16385),
        "height": (0, 16384, 16385),
        "strip_width": (63, 64, 129, 257),
    }
    for name, values in limits.items():
        queue = queue_with(SMALL, *(with_field(SMALL, name, value) for value in values))
        assert sent_by(queue, 3 * len(SMALL))


def test_records_that_have_no_place_still_arrive():
    places = [Place(5, 0, 0, 0), Place(4, 1, 0, 0), Place(4, 0, 8, 0), Place(4, 0, 0, 4)]
    strays = [records.frame(Kind.PACKET, place.address, bytes(90)) for place in places]
    strays += [records.frame(Kind.MASK, 0, bytes(size)) for size in (0, 3, 258)]
    strays += [records.frame(Kind.PACKET, 0, bytes(40))[:-1]]
    strays += [records.frame(Kind.HEADER, 0, bytes(size)) for size in (9, 150)]
    files = [SMALL + stray for stray in strays]
    assert not any(build_index(file).parts[0].levels for file in files)
    files.append(SMALL + records.frame(40, 0, b"of a later version"))
    ground = Ground(files).hear(*sent_by(queue_with(*files), 20 * len(SMALL)))
    assert not any(map(ground.lacks, files))


def test_a_scene_is_given_up_only_beyond_the_memory():
    needed = queue_with(SMALL).figures().used_bytes
    assert not queue_with(SMALL, memory=needed).figures().given_up_bytes
    assert queue_with(SMALL, memory=needed - 1).figures().given_up_bytes


def test_requests_at_the_edges_of_parts_strips_and_blocks(rng):
    file = rhb_of(cloudy(130, 270), step=512, max_cloud=1, segment_rows=96, regions=["250,90,9,9"])
    queue = queue_with(file)
    columns, rows = [0, 1, 250, 255, 256, 259, 269, 270], [0, 1, 26, 38, 52, 90, 95, 96, 99, 130]
    for _ in range(20):
        (left, right), (top, bottom) = (np.sort(rng.choice(x, 2, False)) for x in (columns, rows))
        area = map(int, (left, top, right - left, bottom - top))
        queue.command(request(file, 0))
        queue.command(request(file, 1, area))
        assert sent_by(queue, len(file) // 2)
        queue.command(commands.report([], APID)[0])  # Nothing arrived, so all is owed again.
