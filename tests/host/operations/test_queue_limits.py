"""The firmware's queue at its limits, and on damaged files, against its golden model."""

import numpy as np
import pytest
from spacepackets.ccsds.spacepacket import PacketType

from cloudsieve.ground.downlink import UNLIMITED
from cloudsieve.operations.contacts import CheckedQueue
from cloudsieve_golden.downlink import commands
from cloudsieve_golden.downlink.index import file_id
from cloudsieve_golden.downlink.layout import VERSION, Command, PassSettings, QueueSettings
from cloudsieve_golden.downlink.packets import space_packet
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.fields import SceneFields
from cloudsieve_golden.formats.records import Kind, Place
from tests.host.making import cloudy, rhb_of

APID = 0x123


@pytest.fixture(scope="module")
def small():
    return rhb_of(cloudy(40, 48, 0.3), step=64, max_cloud=1)


def queue_with(*files, memory=UNLIMITED):
    queue = CheckedQueue(QueueSettings(memory, APID, True))
    for file in files:
        queue.add(file)
    return queue


def sent_by(queue, size):
    packets = []
    queue.fill_pass(PassSettings(size, 0, 256), packets.append)
    return packets


def accepts(action, *arguments):
    try:
        action(*arguments)
    except ValueError:
        return False
    return True


def test_each_limit_of_a_pass():
    firmware = queue_with().firmware
    for field, inside, outside, others in [
        ("packet_bytes", [64, 65536], [63, 65537], {}),
        ("bytes", [2**63 - 1], [2**63], {}),
        ("parity_packets", [64], [65], {"data_packets": 1}),
        ("data_packets", [1, 253], [0, 254], {"parity_packets": 2}),
        ("parity_packets", [1], [3], {"data_packets": 1, "packet_bytes": 40_000}),  # For RAM.
    ]:
        for value in [*inside, *outside]:
            settings = PassSettings(**{"packet_bytes": 64, **others, field: value})
            assert accepts(firmware.fill_pass, settings, len) == (value in inside), (field, value)


def test_each_limit_of_a_telecommand(small):
    queue, key = queue_with(small), file_id(small)
    granules = -(-len(small) // 32)
    assert granules < 128

    def packet(command, body, apid=APID, version=VERSION):
        return space_packet(PacketType.TC, apid, 0, bytes([version, command]) + body)

    def holds(*numbers):
        return packet(Command.HOLDS, key + bytes(numbers))

    def request(priority):
        return packet(Command.REQUEST, key + bytes([priority]) + bytes(16))

    end = packet(Command.END_OF_REPORT, b"")
    good = [end, request(9), holds(granules, 0), holds(1, 2, 1, granules - 2)]
    good += [holds(0x81, 0x80, 0x80, 0, 1, 1), holds(0, 0x80 | 105, 1, *bytes(233))]
    bad = [request(10), holds(granules + 1, 0), holds(1, 2, 1, granules - 1), holds(0, 2, 1)]
    bad += [holds(0x81, 0x80, 0x80, 0x80, 0, 1, 1), holds(0), holds(), end[:-1] + b"?", end[1:]]
    bad += [packet(Command.HOLDS, key[:7]), packet(Command.END_OF_REPORT, b"\0"), packet(4, b"")]
    bad += [packet(Command.END_OF_REPORT, b"", apid=APID + 1), packet(Command.REQUEST, bytes(26))]
    bad += [packet(Command.END_OF_REPORT, b"", version=VERSION + 1)]
    for each in good:
        queue.command(each)
    for each in bad:
        assert not accepts(queue.command, each) and not accepts(queue.firmware.command, each), each
    assert sent_by(queue, 9000)


def with_field(file, name, value):
    first = next(records.scan(file))
    fields = bytearray(first.payload)
    field = getattr(SceneFields, name)
    fields[field.offset : field.offset + field.size] = value.to_bytes(field.size, "little")
    return records.frame(Kind.HEADER, 0, bytes(fields)) + file[first.size :]


def test_headers_at_and_beyond_each_limit_are_ranked_alike(small):
    limits = {
        "version": (0, 3),
        "bands": (0, 17),
        "levels": (1, 2, 5),
        "width": (0, 1, 16384, 16385),
        "height": (0, 16384, 16385),
        "strip_width": (63, 64, 257),
        "omitted_resolutions": (4, 5),
    }
    for name, values in limits.items():
        queue = queue_with(small, *(with_field(small, name, value) for value in values))
        assert sent_by(queue, 3 * len(small))


def test_records_that_have_no_place_are_ranked_alike(small):
    places = [Place(5, 0, 0, 0), Place(4, 1, 0, 0), Place(4, 0, 2, 0), Place(4, 0, 0, 4)]
    strays = [records.frame(Kind.PACKET, place.address, bytes(90)) for place in places]
    strays += [records.frame(Kind.MASK, 0, bytes(size)) for size in (0, 3, 258)]
    strays += [records.frame(Kind.PACKET, 0, bytes(40))[:-1]]
    queue = queue_with(*(small + stray for stray in strays))
    assert sent_by(queue, 12 * len(small))


def test_a_scene_is_given_up_only_beyond_the_memory(small):
    needed = next(iter(queue_with(small))).memory_bytes
    assert not queue_with(small, memory=needed).given_up
    assert queue_with(small, memory=needed - 1).given_up


def test_requests_at_the_edges_of_parts_strips_and_blocks(rng):
    file = rhb_of(cloudy(130, 270), step=512, max_cloud=1, segment_rows=96, regions=["250,90,9,9"])
    queue, key = queue_with(file), file_id(file)
    columns, rows = [0, 1, 250, 255, 256, 259, 269, 270], [0, 1, 26, 38, 52, 90, 95, 96, 99, 130]
    for _ in range(40):
        (left, right), (top, bottom) = (np.sort(rng.choice(x, 2, False)) for x in (columns, rows))
        area = map(int, (left, top, right - left, bottom - top))
        for wanted in (
            commands.AreaRequest(key, 0, 0, 0, 0, 0),
            commands.AreaRequest(key, 1, *area),
        ):
            queue.command(commands.request(wanted, APID))
        assert sent_by(queue, len(file) // 2)
        queue.command(commands.report([], APID)[0])  # Nothing arrived, so all is owed again.
