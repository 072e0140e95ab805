"""What the ground learns from a queue whose memory is full."""

from dataclasses import replace

import numpy as np
import pytest

from cloudsieve import Mission, decode, publish, receive
from cloudsieve.ground.downlink import packet_at, pass_settings
from cloudsieve_golden.downlink import commands
from cloudsieve_golden.downlink.index import file_id
from cloudsieve_golden.downlink.layout import QueueSettings
from cloudsieve_golden.downlink.queue import Queue
from tests.host.making import cloudy, read, rhb_of

APID = Mission().link.apid


@pytest.fixture(scope="module")
def scene():
    """Clear on the left, and overcast on the right."""
    clear, overcast = (cloudy(128, 256, cloud=cloud) for cloud in (0, 1))
    return replace(clear, pixels=np.concatenate([clear.pixels, overcast.pixels], axis=2))


@pytest.fixture(scope="module")
def data(scene):
    return rhb_of(scene, max_cloud=1, blank=False)


def contact(queue, folder, capacity):
    """Fly a pass, and send the report up. Gives what was received, and the files reported."""
    with (folder / "pass.bin").open("wb") as stream:
        queue.fill_pass(pass_settings(Mission().link, capacity), stream.write)
    received, reported, report = receive([folder / "pass.bin"], folder / "ground"), set(), 0
    data = received.report.read_bytes()
    while packet := packet_at(data, report):
        queue.command(packet)
        reported |= {item.file_id for item in commands.parse(packet, APID) or ()}
        report += len(packet)
    return received, reported


def test_the_ground_learns_what_is_gone_and_stops_asking(tmp_path, scene, data):
    queue = Queue(QueueSettings(len(data) * 9 // 10, APID, uplink=True))
    queue.add(data)
    for _ in range(2):
        received, reported = contact(queue, tmp_path, 20_000)
    (file,) = received.files
    assert file.given_up == [(256, 0, 256, 128)] and "memory was full" in file.why_gone
    assert file.missing and reported == {file_id(data)}
    for _ in range(2):
        received, reported = contact(queue, tmp_path, len(data))
    (file,) = received.files
    assert not (reported or file.missing or queue.scenes)
    assert file.gone_bytes > len(data) / 10 and "memory was full" in file.why_gone
    decoded = decode(file.path, tmp_path / "out.tif")
    np.testing.assert_array_equal(read(decoded.image)[..., :256], scene.pixels[..., :256])
    assert read(decoded.mask)[1, :, 256:].all()
    assert "memory was full" in publish(tmp_path / "ground", tmp_path / "out").page.read_text()


def test_a_closed_file_may_be_archived_and_opens_again_for_new_bytes(tmp_path, data):
    def pass_from(queue, capacity):
        return contact(queue, tmp_path, capacity)[0].files

    def loaded():
        (queue := Queue(QueueSettings(1 << 30, APID, uplink=True))).add(data)
        return queue

    (begun,) = pass_from(loaded(), 20_000)
    emptied = Queue(QueueSettings(1 << 30, APID, uplink=True))
    emptied.command(packet_at((tmp_path / "ground/report.bin").read_bytes(), 0))
    (closed,) = pass_from(emptied, 20_000)
    assert closed.gone_bytes == begun.missing_bytes and "no longer on board" in closed.why_gone
    closed.path.unlink()
    assert not pass_from(loaded(), 9000)
    (reopened,) = pass_from(loaded(), 30_000)
    assert reopened.missing and not reopened.why_gone and reopened.path != closed.path


def test_a_request_for_a_file_that_is_not_on_board_is_answered(tmp_path, data):
    queue = Queue(QueueSettings(1 << 30, APID, uplink=True))
    queue.command(commands.request(commands.AreaRequest(file_id(data), 1, 0, 0, 9, 9), APID))
    received, reported = contact(queue, tmp_path, 9000)
    assert received.lost == {file_id(data).hex(): "it is no longer on board"}
    assert not received.files and not reported
