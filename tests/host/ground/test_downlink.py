import json
import re
import struct
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve import Mission, decode, downlink, receive
from cloudsieve.errors import BadInput
from cloudsieve.ground.downlink import fade_odds, pass_settings
from cloudsieve.ground.requests import gaps
from cloudsieve_golden.formats import records
from tests.host.making import cloudy, read, rhb_of


@pytest.fixture(scope="module")
def files():
    return {f"generated-{seed}": rhb_of(cloudy(seed=seed), max_cloud=1) for seed in (3, 4)}


@pytest.fixture
def packets(files, tmp_path):
    """Puts two files on board, and gives their packets."""
    for name, data in files.items():
        (tmp_path / "board" / name).mkdir(parents=True)
        (tmp_path / "board" / name / "scene.rhb").write_bytes(data)
    return send(tmp_path)


def send(tmp_path, requests=None, **link):
    mission = Mission().override(**link)
    sent = downlink([tmp_path / "board"], tmp_path / "all.bin", mission=mission, requests=requests)
    stream, packets = sent.out.read_bytes(), []
    while stream:
        length = struct.unpack_from(">H", stream, 4)[0] + 7
        packets.append(stream[:length])
        stream = stream[length:]
    assert len(packets) == sent.packets
    return packets


def heard(tmp_path, packets):
    (tmp_path / "pass.bin").write_bytes(b"".join(packets))
    return receive([tmp_path / "pass.bin"], tmp_path / "ground")


def on_ground(tmp_path):
    return {p.stem.rsplit("-", 1)[0]: p.read_bytes() for p in (tmp_path / "ground").glob("*.rhb")}


def test_primary_headers_are_ccsds_telemetry(packets):
    for count, packet in enumerate(packets):
        # Version 0, telemetry, a secondary header, APID 0x100; unsegmented, counting up.
        assert struct.unpack_from(">HH", packet) == (0x0900, 0xC000 | count)
        assert len(packet) <= 1024


def test_order_repeats_noise_and_other_applications_do_no_harm(tmp_path, files, packets, rng):
    idle = bytes.fromhex("07ffc0000003") + bytes(4)
    mixed = [*packets, *packets[::3], packets[0][:500], b"\x09\x00" * 9, idle, rng.bytes(999)]
    received = heard(tmp_path, [mixed[i] for i in rng.permutation(len(mixed))])
    assert on_ground(tmp_path) == files
    assert received.skipped_bytes == 500 + 18 + 10 + 999
    assert not any(file.missing for file in received.files)


def test_asking_again_over_a_lossy_link_completes_every_file(tmp_path, files, packets, rng):
    for _ in range(20):
        damaged = [bytearray(packet) for packet in packets]
        for packet in damaged[1::3]:
            packet[rng.integers(len(packet))] ^= 1 << rng.integers(8)
        lost = len(packets[1::3])
        if not (packets := send(tmp_path, heard(tmp_path, damaged).requests)):
            break
        assert len(packets) <= lost + 2
    assert on_ground(tmp_path) == files


def test_a_scene_that_the_ground_never_heard_of_is_still_owed(tmp_path, files, packets):
    received = heard(tmp_path, packets[:10])
    assert len(received.files) == 1
    heard(tmp_path, send(tmp_path, received.requests))
    assert on_ground(tmp_path) == files and not send(tmp_path, received.requests)

    again = rhb_of(cloudy(seed=3), max_cloud=1, step=4)
    (tmp_path / "board" / "generated-3" / "scene.rhb").write_bytes(again)
    whole = heard(tmp_path, send(tmp_path, received.requests)).files
    assert {file.path.read_bytes() for file in whole} == {again, *files.values()}


def test_parity_rebuilds_as_many_packets_as_it_has(tmp_path, files, packets, rng):
    sent = send(tmp_path, parity=0.2)
    parity = sum(packet[7] for packet in sent)
    assert len({packet[9:13] for packet in sent}) == 1 and parity >= 0.19 * len(packets)
    order = rng.permutation(len(sent))
    received = heard(tmp_path, [sent[at] for at in order[parity + 1 :]])
    assert not received.recovered_packets and on_ground(tmp_path) != files
    received = heard(tmp_path, [sent[at] for at in order[parity:]])
    assert received.recovered_packets == sum(not sent[at][7] for at in order[:parity])
    assert on_ground(tmp_path) == files


def test_the_loss_of_one_packet_never_takes_a_header(tmp_path, packets):
    assert all(file.decodable for file in heard(tmp_path, packets[1:]).files)


def test_a_file_is_named_and_decodes_once_its_header_arrives(tmp_path, packets):
    (nameless,) = heard(tmp_path, packets[1:30]).files
    assert not nameless.decodable and nameless.missing[0] == (0, 998)
    (named,) = heard(tmp_path, packets[:1]).files
    assert named.decodable and named.missing == [(30 * 998, named.size)]
    assert list((tmp_path / "ground").glob("*.rhb")) == [named.path]
    assert read(decode(named.path, tmp_path / "out.tif").mask)[1].max() == 1


def test_losing_the_list_loses_no_data(tmp_path, files, packets):
    heard(tmp_path, packets).requests.unlink()
    assert heard(tmp_path, packets[2:4]).files[0].missing == []
    assert on_ground(tmp_path) == files


def test_a_deleted_file_is_owed_again_unless_it_was_whole(tmp_path, files, packets):
    whole, begun = heard(tmp_path, packets[:-5]).files
    begun.path.unlink()
    received = heard(tmp_path, packets[:1])
    whole.path.unlink()
    heard(tmp_path, send(tmp_path, received.requests))
    assert on_ground(tmp_path) == {"generated-4": files["generated-4"]}


def test_a_whole_file_that_was_moved_out_never_comes_back_as_a_stub(tmp_path, files, packets):
    moved, other = heard(tmp_path, packets).files
    moved.path.unlink()
    received = heard(tmp_path, packets[:9])
    assert list((tmp_path / "ground").glob("*.rhb")) == [other.path]
    assert not send(tmp_path, received.requests)
    assert bytes.fromhex(moved.path.stem[-16:]) in received.report.read_bytes()
    heard(tmp_path, packets)
    assert on_ground(tmp_path) == files


def test_moving_every_file_out_after_each_pass_never_replaces_one_with_less(tmp_path, packets):
    archive = {}
    for some in (packets[:30], packets[:20], packets[:3], packets[5:9], packets[6:7], packets):
        for file in heard(tmp_path, some).files:
            assert file.missing_bytes <= archive.get(file.path.name, file.size)
            archive[file.path.name] = file.missing_bytes
            file.path.unlink()


DAMAGE = {
    "a flipped bit": lambda data: data[:9000] + bytes([data[9000] ^ 4]) + data[9001:],
    "a zeroed sector": lambda data: data[:8192] + bytes(512) + data[8704:],
    "its header": lambda data: bytes(20) + data[20:],
    "a cut": lambda data: data[:-700],
    "bytes added": lambda data: data + bytes(99),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("first", [slice(30), slice(None)], ids=["begun", "whole"])
@pytest.mark.parametrize("old_list", [False, True])
def test_what_the_disk_damaged_is_asked_for_again(
    tmp_path, files, packets, damage, first, old_list
):
    received = heard(tmp_path, packets[first])
    stored = received.files[0].path
    stored.write_bytes(DAMAGE[damage](stored.read_bytes()))
    if old_list:
        received.requests.write_text(re.sub(r',"crc":\d+', "", received.requests.read_text()))
    received = heard(tmp_path, packets[30:] if first.stop else packets[-9:-8])
    file = received.files[0]
    assert file.damaged != old_list and file.missing_bytes < file.size / 4
    assert (file.path.read_bytes() == files["generated-3"]) == (not file.missing)
    if file.missing:
        heard(tmp_path, send(tmp_path, received.requests))
    assert on_ground(tmp_path) == files


def test_another_scene_under_a_files_name_is_not_that_file(tmp_path, files, packets):
    stored = heard(tmp_path, packets).files[0].path
    *_, last = records.scan(data := stored.read_bytes())
    stored.write_bytes(data[: last.offset] + records.frame(*last[:2], bytes(len(last.payload))))
    heard(tmp_path, send(tmp_path, heard(tmp_path, packets[:1]).requests))
    assert on_ground(tmp_path) == files


def test_a_record_that_is_damaged_on_board_is_asked_for_once_more(tmp_path, files, packets):
    path = tmp_path / "board" / "generated-3" / "scene.rhb"
    path.write_bytes(DAMAGE["a flipped bit"](files["generated-3"]))
    received = heard(tmp_path, send(tmp_path))
    ((start, stop),) = received.files[0].missing
    assert start <= 9000 < stop
    received = heard(tmp_path, send(tmp_path, received.requests))
    assert received.files[0].flawed_bytes == stop - start and not send(tmp_path, received.requests)


def kiss_frame(command, data):
    escaped = (bytes([command]) + data).replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc")
    return b"\xc0" + escaped + b"\xc0"


def ax25_header(*calls):
    addresses = b"".join(bytes(ord(c) << 1 for c in call.ljust(6)) + b"\x60" for call in calls)
    return addresses[:-1] + b"\x61\x03\xf0"


@pytest.mark.parametrize(
    "header", [b"", ax25_header("CQ", "SAT1"), ax25_header("CQ", "A", "WIDE1")]
)
@pytest.mark.parametrize(("packet_bytes", "frame_bytes"), [(1024, 1024), (64, 64), (1024, 200)])
def test_a_kiss_capture_gives_what_bare_packets_do(
    tmp_path, files, packets, header, packet_bytes, frame_bytes
):
    frames, port = [b"the end of a frame"], 0xC0 if header else 0
    for packet in send(tmp_path, packet_bytes=packet_bytes):
        for at in range(0, len(packet), frame_bytes):
            frames.append(kiss_frame(9, bytes(range(8))))  # gr-satellites' time stamp
            frames.append(kiss_frame(port, header + packet[at : at + frame_bytes]))
            frames.append(kiss_frame(port, ax25_header("CQ", "OTHER") + b"73"))
    received = heard(tmp_path, frames)
    assert on_ground(tmp_path) == files and not received.warnings


def test_a_stations_own_capture_is_read(tmp_path, shared_data):
    case = shared_data.parent / "cases" / "open" / "kiss"
    (file,) = receive([case / "pass.kss"], tmp_path).files
    assert file.path.read_bytes() == (case / "expected.rhb").read_bytes()


def test_a_capture_that_is_mostly_not_our_packets_names_framing(tmp_path, packets):
    def in_frames(size):
        stream = b"".join(packets)
        return [b"\x1a\xcf\xfc\x1d" + stream[at : at + size] for at in range(0, len(stream), size)]

    (warning,) = heard(tmp_path, in_frames(1115)).warnings
    assert "pass.bin" in warning and "framing" in warning
    with pytest.raises(BadInput, match="framing"):
        heard(tmp_path, in_frames(223))


def test_drafts_and_scenes_that_left_the_batch_are_not_sent(tmp_path, files, packets):
    board = tmp_path / "board"
    for name in (".partial-abcdefgh/new", "generated-3/.partial-12345678"):
        (board / name).mkdir(parents=True)
        (board / name / "scene.rhb").write_bytes(files["generated-4"][:5000])
    assert send(tmp_path) == packets
    (board / "batch.json").write_text(
        json.dumps({"scenes": [{"name": "generated-3", "error": None}]})
    )
    sent = downlink([board], tmp_path / "one.bin")
    assert (sent.files, sent.left_out) == (1, [board / "generated-4" / "scene.rhb"])


def test_neither_an_input_nor_a_foreign_file_is_replaced(tmp_path, packets):
    requests = heard(tmp_path, packets[:5]).requests
    before = requests.read_bytes()
    with pytest.raises(BadInput, match="an input"):
        downlink([tmp_path / "board"], requests, requests=requests, force=True)
    with pytest.raises(BadInput, match="--force"):
        downlink([tmp_path / "board"], requests)
    assert requests.read_bytes() == before


def test_a_scenes_name_cannot_choose_the_folder(tmp_path):
    (tmp_path / "a.rhb").write_bytes(rhb_of(replace(cloudy(), name="../../up here")))
    stream = downlink([tmp_path / "a.rhb"], tmp_path / "a.bin").out
    assert receive([stream], tmp_path / "ground").files[0].path.parent == tmp_path / "ground"


def test_the_wrong_apid_or_file_is_explained(tmp_path, packets):
    with pytest.raises(BadInput, match="APID 7"):
        receive([tmp_path / "all.bin"], tmp_path / "ground", mission=Mission().override(apid=7))
    (tmp_path / "notes.txt").write_text("not a scene")
    with pytest.raises(BadInput, match=r"not a \.rhb"):
        downlink([tmp_path / "notes.txt"], tmp_path / "out.bin")
    with pytest.raises(BadInput, match="not a version 1 list"):
        downlink([tmp_path / "board"], tmp_path / "out.bin", requests=tmp_path / "notes.txt")


@given(
    loss=st.sampled_from([0, 0.02, 0.3, 0.5]),
    burst=st.sampled_from([1, 8]),
    parity=st.sampled_from([None, None, 0, 0.001, 0.75]),
    packet_bytes=st.sampled_from([64, 1024, 65_536]),
    capacity=st.integers(0, 1 << 40),
)
def test_every_group_is_one_that_the_firmware_can_code(capacity, **options):
    link = Mission().override(**options).link
    settings = pass_settings(link, capacity)
    data, parity = settings.data_packets, settings.parity_packets
    assert bool(data) == bool(parity) and data + parity <= 255
    assert parity <= 64 and parity * link.packet_bytes <= 1 << 16
    starts, stays = fade_odds(link)
    assert starts / (starts + 1 - stays) == pytest.approx(link.loss)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 9))))
def test_gaps_are_exactly_what_is_not_held(spans):
    held = [(start, start + length) for start, length in spans]
    missing = [at for span in gaps(held, 40) for at in range(*span)]
    assert missing == [at for at in range(40) if not any(a <= at < b for a, b in held)]
