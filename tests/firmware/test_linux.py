"""cloudsieve-payload under qemu-arm, against the simulated payload behind a stand-in."""

import os
import re
import socket
import subprocess
import tty
from contextlib import closing, contextmanager
from ctypes import sizeof
from threading import Timer

import numpy as np
import pytest

import cloudsieve
from cloudsieve.errors import BadInput, LinkError
from cloudsieve.flight.client import PayloadClient, Refused, host_and_port
from cloudsieve.flight.mission_blob import camera_blob, memory_needs, sealed
from cloudsieve.flight.stand_in import COMPILER, FRAME_STORE_ADDRESS, QEMU, StandIn, payload_binary
from cloudsieve.ground.requests import read_holdings, report
from cloudsieve.scenes import generate_scene, read_scene
from cloudsieve_firmware.build import source_files
from cloudsieve_firmware.missions import MissionHead
from cloudsieve_golden.interfaces.registers import REGISTERS
from tests.firmware.cameras import KNOWN, file_for, recorded
from tests.firmware.conftest import SANITIZERS
from tests.firmware.test_ports import needs
from tests.firmware.test_program import small_blob

pytestmark = [needs(QEMU), needs(COMPILER)]
WORDS = " ".join(f"{key}={value}" for key, value in KNOWN.items())


class Bench:
    """A board with a mission, whose frames lie in ``folder``."""

    def __init__(self, folder, mission, rows=0, binary=None):
        self.folder, self.mission, self.binary = folder, mission, binary or payload_binary()
        (folder / "mission.blob").write_bytes(blob := camera_blob(mission))
        self.board = StandIn(memory_needs(blob, rows))
        self.close = self.board.close

    @contextmanager
    def running(self, *options):
        arguments = "--frames", self.folder, self.folder / "mission.blob", self.folder / "queue"
        with self.board.running(self.binary, *options, *arguments) as (self.process, self.url):
            with closing(PayloadClient(self.url)) as client:
                yield client
            self.process.terminate()
            self.output = self.process.stdout.read()

    def received(self, packets):
        """The files that `receive` makes of them, by their scenes' names."""
        (self.folder / "pass.bin").write_bytes(packets)
        ground = self.folder / "ground"
        cloudsieve.receive([self.folder / "pass.bin"], ground, mission=self.mission)
        return sorted(ground.rglob("*.rhb"))

    def report(self):
        """The telecommands in which the ground says what it holds."""
        holdings = read_holdings(self.folder / "ground" / "missing.json")
        return report(holdings, len(holdings), self.mission.link.apid)


def by_name(path):
    return f"capture file={path.name.replace(' ', '%20')} {WORDS}"


def assert_decodes_exactly(file, mission, path):
    cloudsieve.decode(file, out := path.with_suffix(".tif"))
    scene = read_scene(path, mission=mission)
    decoded = read_scene(out, mission=mission.model_copy(update={"frames": ()}))
    np.testing.assert_array_equal(decoded.pixels, scene.pixels)


@pytest.mark.parametrize(
    ("camera", "size"),
    [
        ("bayer", (64, 48)),
        pytest.param("bayer", (400, 600), marks=pytest.mark.campaign),
        pytest.param("pushbroom", (600, 272), marks=pytest.mark.campaign),
    ],
)
def test_an_export_turns_raw_frames_into_packets_that_decode_exactly(tmp_path, camera, size):
    mission, path = recorded(tmp_path, camera, *size)
    cloudsieve.export_firmware(export := tmp_path / "export", mission=mission)
    assert (export / "mission.blob").read_bytes() == camera_blob(mission)
    if camera == "pushbroom":
        make = ["make", "-s", "linux", f"CC={COMPILER}", "KERNELS=kernels/armv5te.S"]
        subprocess.run(make, cwd=export, check=True)
        binary = export / "build" / "cloudsieve-payload"
    else:  # The same sources, whose build is cached.
        sources = {name: text for name, text in source_files().items() if "zynq/" not in name}
        assert {name: (export / name).read_bytes() for name in sources} == sources
        binary = payload_binary()
    with closing(Bench(tmp_path, mission, size[0], binary)) as bench, bench.running() as client:
        client.ask(by_name(path))
        [file] = bench.received(reply_to(bench.url, b"pass bytes=20000000\n"))  # As `nc` saves it.
    assert bench.process.returncode == 0
    assert file.read_bytes() == file_for(mission, path, **KNOWN)
    assert_decodes_exactly(file, mission, path)


@pytest.fixture
def bench(tmp_path):
    mission, path = recorded(tmp_path, "bayer")
    with closing(Bench(tmp_path, mission)) as bench:
        bench.path, bench.file = path, file_for(mission, path, **KNOWN)
        yield bench


def test_a_frame_at_an_address_goes_out_over_a_serial_radio(bench):
    cable, its_tty = os.openpty()
    tty.setraw(its_tty)
    content, address = np.fromfile(bench.path, np.uint8), FRAME_STORE_ADDRESS + 4096
    bench.board.memory[4096:][: content.size] = content
    (watchdog := bench.folder / "watchdog").touch()
    options = "--radio", os.ttyname(its_tty), "--watchdog", watchdog

    def heard():
        assert not client.send_pass(3000)
        return os.read(cable, 4096)

    with os.fdopen(cable), os.fdopen(its_tty), bench.running(*options) as client:
        client.ask(f"capture address={address:#x} rows=64 name=bayer%2064.0 {WORDS}")
        [file] = bench.received(heard() + heard() + heard())
        assert file.read_bytes() == bench.file
        client.ask("status")
        assert "scenes=1 " in client.reply
        for packet in bench.report():
            escaped = packet.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc")
            os.write(cable, b"\xc0\0" + bytes(300) + b"\xc0\0" + escaped + b"\xc0")
        for _ in range(100):
            client.ask("status")
        assert "scenes=0 " in client.reply
    assert watchdog.read_bytes().endswith(b"\0V")


def test_a_lasting_fault_of_the_fpga_is_mended_by_a_reload(bench):
    board, write = bench.board, bench.board.fpga.write
    stuck = REGISTERS["stamp"].address
    board.fpga.write = lambda at, value: write(at, value ^ (at == stuck and not board.reloads))
    with bench.running() as client, pytest.raises(Refused, match="no reload mended it"):
        client.ask(by_name(bench.path))
    with bench.running("--bitstream", "cloudsieve.bit.bin") as client:
        client.ask(by_name(bench.path))
        assert (b"".join(client.file()), board.reloads) == (bench.file, 1)


def test_run_flies_a_trial_and_leaves_the_boards_queue_alone(bench):
    scene, out = generate_scene(40, 50)[0], bench.folder / "run"
    with bench.running() as client:
        client.ask(by_name(bench.path))
        with pytest.raises(LinkError, match="without --trials"):
            cloudsieve.run(scene, out, engine="flight", board=bench.url)
    with bench.running("--trials") as client:
        summary = cloudsieve.run(scene, out, engine="flight", board=bench.url)
        [file] = bench.received(b"".join(client.send_pass(100_000)))
    assert summary.bit_exact and "the space packets" in [check.what for check in summary.checks]
    assert file.read_bytes() == bench.file
    assert not (bench.folder / "queue" / "cloudsieve-trial").exists()


@pytest.mark.campaign
def test_check_passes_on_the_stand_in(tmp_path):
    checked = cloudsieve.check(tmp_path, board="qemu:")
    assert checked.passed and checked.tests > 5


def test_a_board_is_named_by_its_host_and_port(tmp_path):
    assert host_and_port("zynq") == host_and_port(" tcp://zynq:7431/") == ("zynq", 7431)
    for url in ("", ":80", "zynq:port", "zynq:70000", "/dev/ttyUSB0"):
        with pytest.raises(BadInput, match="HOST:PORT"):
            host_and_port(url)
    with pytest.raises(BadInput, match="--engine flight"):
        cloudsieve.run(generate_scene(8, 8)[0], tmp_path, board="qemu:")


@pytest.mark.parametrize("kills", [3, pytest.param(50, marks=pytest.mark.campaign)])
def test_a_kill_at_any_moment_loses_no_acknowledged_frame(tmp_path, rng, kills):
    """Half the kills fall anywhere in a capture or a pass, and half about when it stores."""
    mission, _ = recorded(tmp_path, "bayer")
    acknowledged, packets, cut_short = [], [], 0
    with closing(Bench(tmp_path, mission)) as bench:
        for kill in range(kills):
            frames = [recorded(tmp_path, "bayer", seed=3 * kill + at)[1] for at in range(3)]
            with bench.running() as client:
                client.ask(by_name(frames[0]))
                acknowledged.append(frames[0])
                seconds = int(re.search(r"microseconds=(\d+)", client.reply)[1]) / 1e6
                share = rng.uniform(0, 1.3) if kill % 2 else rng.uniform(0.6, 1)
                (timer := Timer(seconds * share, bench.process.kill)).start()
                try:
                    for frame in frames[1:]:
                        client.ask(by_name(frame))
                        acknowledged.append(frame)
                        packets += client.send_pass(1500)
                except LinkError:
                    cut_short += 1
                timer.join()
        with bench.running() as client:
            bench.received(b"".join(packets))
            for packet in bench.report():
                client.command(packet)
            files = bench.received(b"".join(client.send_pass(10_000_000)))
    arrived = {file.read_bytes() for file in files}
    assert not [path for path in acknowledged if file_for(mission, path, **KNOWN) not in arrived]
    print(f"{len(acknowledged)} frames were acknowledged; {cut_short} kills cut a request short")


MALFORMED = [
    *(
        b"\n",
        b"fly\n",
        b"\xff\xfe\n",
        b"status\0\n",
        b"status",
        b"x" * 300_000,
        b"status bytes=1\n",
    ),
    *(b"file\n", b"pass\n", b"pass bytes\n", b"pass bytes=-1\n", b"pass bytes=1e300\n"),
    *(b"pass bytes=nan\n", b"pass bytes=1 bytes=1\n", b"pass bytes=1.5\n", b"pass time=1\n"),
    *(b"obey bytes=257\n", b"obey bytes=9\nshort", b"obey bytes=0\n", b"obey bytes=3\nabc"),
    *(b"trial bytes=0\n", b"trial bytes=4\nCSMB", b"trial bytes=99999999\n", b"trial bytes=9\n"),
    *(b"capture\n", b"capture bytes=0\n", b"capture bytes=3841\n", b"capture bytes=3840\nshort"),
    *(b"capture bytes=4294967295\n", b"capture address=0 rows=64\n", b"capture rows=64\n"),
    *(b"capture address=0x100ff800 rows=64\n", b"capture address=0x10000000 rows=4294967295\n"),
    *(b"capture file=\n", b"capture file=..\n", b"capture file=queue\n", b"capture file=link\n"),
    *(b"capture file=..%2Fmission.blob\n", b"capture file=mission.blob\n", b"capture file=%\n"),
    *(
        b"capture address=0x10000000 rows=64 %b\n" % word
        for word in (
            *(b"name=%00", b"name=%4", b"name=" + b"n" * 256, b"colour=red", b"=", b"time=inf"),
            *(b"latitude=91", b"exposure_ms=0", b"region=1,2,3", b"region=1,2,3,4,", b"bytes=1"),
            *(b"region=0,0,0,0", b"region=4294967295,0,9,9", b"region=0,0,1,1 " * 8193),
            *(b"corners=1,2", b"corners=1e300,0,0,0,0,0,0,0", b"corners=0,0,0,0,0,0,0,91"),
        )
    ),
]


def reply_to(url, request):
    with socket.create_connection(host_and_port(url), 60) as connection:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def mutated(request, rng):
    spoiled = bytearray(request)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(spoiled) + 1)
        spoiled[at : at + rng.integers(3)] = rng.choice(list(b" =,%-.e019x\n\0\xff"), 2).tolist()
    return bytes(spoiled)


@pytest.mark.parametrize("rounds", [0, pytest.param(1500, marks=pytest.mark.campaign)])
def test_malformed_input_gets_an_error_and_harms_nothing(bench, rng, monkeypatch, rounds):
    """The campaign runs under the sanitizers, and adds spoiled requests and missions."""
    if rounds:
        bench.binary = payload_binary(f"CFLAGS={SANITIZERS}")
        monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0")
    (bench.folder / "mission.blob").write_bytes(blob := small_blob(bench.mission))
    (bench.folder / "link").symlink_to(bench.path)
    short = [each for each in MALFORMED if len(each) < 99]
    with bench.running("--trials") as client:
        for request in MALFORMED:
            assert re.fullmatch(rb"(error|failed) .+\n", reply_to(bench.url, request)), request[:80]
        client.ask(by_name(bench.path))
        for _ in range(rounds):
            request = mutated(short[rng.integers(len(short))], rng)
            if not re.search(rb"pass|address", request):  # These could be valid, and use the queue.
                assert re.match(rb"error |failed |ok|data ", reply_to(bench.url, request)), request
        for _ in range(rounds // 10):
            head = bytearray(blob[: sizeof(MissionHead)])
            for at in rng.integers(16, len(head), rng.integers(1, 6)):
                head[at] = rng.choice([0, 1, 255, rng.integers(256)])
            spoiled = sealed(MissionHead.from_buffer(head), blob[len(head) :])
            requests = f"{by_name(bench.path)}\npass bytes=9000\nstatus\n".encode()
            assert reply_to(bench.url, b"trial bytes=%d\n%b%b" % (len(blob), spoiled, requests))
        [file] = bench.received(b"".join(client.send_pass(100_000)))
    assert (file.read_bytes(), bench.process.returncode, bench.output) == (bench.file, 0, "")
