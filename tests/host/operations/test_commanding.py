"""`command`, housekeeping in `receive`, and both in a plan."""

import json
import time
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cloudsieve import Commander, Mission, generate_scene, plan, receive
from cloudsieve.cli import app
from cloudsieve.errors import BadInput
from cloudsieve.ground.downlink import id_of, pass_settings, queue_settings
from cloudsieve.ground.housekeeping import HISTORY, read_history
from cloudsieve.models import find_model, mission_model, read_model
from cloudsieve.operations.launch import launch_of
from cloudsieve.operations.uplink import read_commands
from cloudsieve.scenes import capture_of
from cloudsieve_golden.operator.keys import KEYS
from cloudsieve_golden.operator.onboard import OperatedQueue
from tests.host.making import cloudy, model_file
from tests.host.operations.making import landed, list_as_batch, passes, screen

SAMPLES = Path(__file__).with_name("samples")
EVERY_KEY = {
    "max_cloud": 0.7,
    "sure_share": 0.3,
    "blank": True,
    "cloud_threshold": 0.4,
    "blank_threshold": 0.95,
    "polar_latitude": 66.5,
    "min_sun_elevation": 7.3,
    "max_error": 2,
    "max_bytes": 123_456,
    "preview_bytes": 900,
    "water_weight": 0.3,
    "preview_share": 0.05,
    "anomalies_per_pass": 3,
}


class Station:
    """A golden payload with no scenes, and the folder of its ground station."""

    def __init__(self, folder, mission=None):
        self.folder, self.ground, self.mission = folder, folder / "ground", mission or Mission()
        launch = launch_of(self.mission, capture_of(cloudy()))
        self.payload = OperatedQueue(queue_settings(self.mission.link), launch)

    def packets(self, written):
        return read_commands([written.out], self.mission.link.apid, ()).numbered

    def send(self, written, lost=()):
        for count, packet in enumerate(self.packets(written)):
            if count not in lost:
                self.payload.command(packet)

    def pass_packets(self):
        packets = []
        self.payload.fill_pass(pass_settings(self.mission.link, 5000), packets.append)
        return packets

    def hear(self, packets=None):
        (capture := self.folder / "pass.bin").write_bytes(b"".join(packets or self.pass_packets()))
        return receive([capture], self.ground, mission=self.mission).housekeeping


def typed(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


@pytest.fixture(scope="module")
def screened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commanding")
    mission = Mission().override(model=model_file(folder))
    for seed in range(3):
        scene, cloud = generate_scene(96, 160, seed=seed, cloud=0.3 * seed)
        screen(replace(scene, name=f"scene{seed}"), ~cloud, folder / f"scene{seed}", mission)
    return list_as_batch(folder, [f"scene{seed}" for seed in range(3)])


def test_every_key_comes_back_as_it_was_typed(tmp_path):
    station, out = Station(tmp_path), tmp_path / "set.bin"
    options = [f"--{key.replace('_', '-')}={x}" for key, x in EVERY_KEY.items() if key != "blank"]
    typed("command", "set", *options, "--blank", "--out", out)
    station.payload.command(out.read_bytes())
    [heard] = station.hear()
    assert (heard.settings, heard.changed) == (EVERY_KEY, list(KEYS))
    cleared = dict.fromkeys(("cloud_threshold", "blank_threshold", "max_error", "max_bytes"))
    station.send(Commander().set(out, **dict.fromkeys(cleared, "None")))
    assert station.hear()[0].settings == EVERY_KEY | cleared


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({}, "name a key"),
        ({"levels": 3}, "'levels' cannot change in flight"),
        ({"max_cloud": "70"}, "--max-cloud should be less than or equal to 1"),
        ({"max_cloud": "none"}, "--max-cloud should be a valid number"),
        ({"water_weight": "nan"}, "--water-weight should be a finite number"),
        ({"blank": True, "sure_share": "0,5"}, "--sure-share should be a valid number"),
        ({"max_error": "1,2"}, "one value for all bands"),
        ({"max_bytes": 3 << 30}, "at most 2,147,483,647"),
        ({"cloud_threshold": 0.6, "blank_threshold": 0.5}, "clear ground would be blanked"),
    ],
)
def test_a_bad_setting_is_refused_by_name(tmp_path, settings, complaint):
    with pytest.raises(BadInput, match=complaint):
        Commander().set(tmp_path / "set.bin", **settings)
    assert not list(tmp_path.iterdir())


def test_a_setting_warns_of_all_that_is_then_destroyed(tmp_path):
    station, out = Station(tmp_path), tmp_path / "set.bin"
    assert not Commander().set(out, water_weight=1, max_error=0, cloud_threshold=0.3).warnings
    assert "over 7% cloud is then destroyed" in typed(
        "command", "set", "--max-cloud", 0.07, "--out", out
    )
    station.send(Commander().set(out, blank=True, cloud_threshold=0.6))
    station.hear()
    informed = Commander(ground=station.ground)
    assert "zeroed" in informed.set(out, blank_threshold=0.7).warnings[0]
    with pytest.raises(BadInput, match="clear ground would be blanked"):
        informed.set(out, blank_threshold=0.5)
    assert "cloud_threshold is set" in informed.adopt("mobunet-slim", out).warnings[0]


def test_the_later_command_wins_even_after_a_clock_that_ran_ahead(tmp_path, monkeypatch):
    station, ahead = Station(tmp_path), time.time_ns() + 10**17
    with monkeypatch.context() as patched:
        patched.setattr(time, "time_ns", lambda: ahead)
        station.send(Commander().set(tmp_path / "ahead.bin", max_cloud=0.1))
    station.send(Commander().set(tmp_path / "plain.bin", max_cloud=0.2))
    assert station.hear()[0].commands[0].fate == "superseded"
    informed, written = Commander(ground=station.ground), []
    for limit in (0.3, 0.4, 0.5):
        written.append(informed.set(tmp_path / f"{limit}.bin", max_cloud=limit))
        station.hear()
    for each in (written[1], written[2], written[0]):
        station.send(each)
    assert station.hear()[0].settings["max_cloud"] == 0.5
    for number in (0, ahead // 1000):
        with pytest.raises(BadInput, match="--number is from 1 to"):
            Commander(number=number).revert(tmp_path / "revert.bin")


def test_an_upload_resumes_with_only_the_pieces_that_were_lost(tmp_path):
    station, out = Station(tmp_path), tmp_path / "up.bin"
    new, informed = find_model("mobunet", "53", 4), Commander(ground=station.ground)
    with pytest.raises(BadInput, match=f"has no {HISTORY}"):
        informed.upload(new, out)
    adoption = Commander().adopt(new, tmp_path / "adopt.bin")
    station.send(Commander().upload(new, out), lost={0, 8, 319})
    station.send(adoption)
    [heard] = station.hear()
    assert (heard.missing_pieces, heard.commands[0].fate) == ([0, 8, 319], "incomplete")
    assert "pieces missing: 3" in typed("receive", tmp_path / "pass.bin", "--out", station.ground)
    rest = informed.upload(new, out)
    assert rest.packets == 3
    station.send(rest)
    station.send(adoption)
    [now] = station.hear()
    assert (now.model.digest, now.old_model) == (read_model(new).digest.hex(), heard.model)
    for model in (new, "mobunet-slim"):
        with pytest.raises(BadInput, match="is on board"):
            informed.upload(model, out)


def test_a_model_for_another_mission_is_refused_on_the_ground_or_else_on_board(tmp_path):
    mission, out = Mission().override(anomaly=True), tmp_path / "up.bin"
    station, haar = Station(tmp_path, mission), find_model("mobunet-slim", "haar", 4)
    with pytest.raises(BadInput, match="was made for --wavelet haar"):
        Commander(mission).upload(haar, out)
    camera = {"width": 64, "height": 64, "depth": 12, "bands": ["blue", "green", "nir"]}
    with pytest.raises(BadInput, match="reads the red band"):
        Commander(Mission(camera=camera).override(model=model_file(tmp_path))).upload(
            "mobunet-slim", out
        )
    for forgetful in (Mission().override(wavelet="haar", anomaly=True), Mission()):
        for write in (Commander(forgetful).upload, Commander(forgetful).adopt):
            station.send(write("mobunet-slim", out))
        [heard] = station.hear()
        assert (heard.commands[0].fate, heard.old_model) == ("wrong_mission", None)


@pytest.mark.parametrize("packet_bytes", [64, 200, 1024])
def test_housekeeping_is_kept_once_in_whatever_order_its_packets_come(tmp_path, rng, packet_bytes):
    station = Station(tmp_path, Mission().override(packet_bytes=packet_bytes, memory_bytes=5000))
    station.payload.packets = 16_383  # The sequence count wraps within the first.
    flown = [station.pass_packets() for _ in range(4)]
    assert max(map(len, flown[0])) <= packet_bytes
    packets = [*flown[0], *flown[1][1:], *flown[2], *flown[0], *flown[3]]
    heard = station.hear([packets[at] for at in rng.permutation(len(packets))])
    assert [each.packets for each in heard] == [16_383 + n * len(flown[0]) for n in (0, 2, 3)]
    assert heard[0].memory_bytes == 5000
    station.hear(flown[0])
    assert [replace(each, received=None) for each in read_history(station.ground)] == heard


def test_a_damaged_history_is_named_and_left_alone(tmp_path):
    station = Station(tmp_path)
    station.ground.mkdir()
    (station.ground / HISTORY).write_text("my notes")
    with pytest.raises(BadInput, match="move it away"):
        station.hear()
    assert (station.ground / HISTORY).read_text() == "my notes"


def test_commands_never_replace_a_file_of_another_kind(screened, tmp_path):
    scene = screened / "scene0" / "scene.rhb"
    for write in (Commander().revert, lambda out: Commander(force=True).discard(scene, out)):
        with pytest.raises(BadInput):
            write(scene)
    with pytest.raises((BadInput, OSError)):
        Commander().discard(tmp_path / "absent-0123456789abcdef.rhb", tmp_path / "discard.bin")


@pytest.mark.parametrize("engine", ["golden", "hardware"])
def test_a_plan_flies_every_command_over_its_lossy_link(screened, tmp_path, engine):
    commander, new = Commander(), find_model("mobunet-slim", "53", 4)
    mission = passes(6, 8, loss=0.2, model=model_file(tmp_path))
    gone = id_of(screened / "scene0" / "scene.rhb").hex()
    files = [
        commander.adopt(new, tmp_path / "adopt.bin").out,
        commander.upload(new, tmp_path / "upload.bin").out,
        commander.set(tmp_path / "set.bin", water_weight=1, preview_share=0.5).out,
        commander.discard(gone, tmp_path / "discard.bin").out,
    ]
    options = {"engine": engine, "seed": 2, "mission": mission}
    whole = plan(screened, tmp_path / "whole", commands=files, **options)
    assert whole.passes[0].lost_commands and not whole.unconfirmed_commands
    assert sum(each.sent_commands for each in whole.passes) < 3 * whole.passes[0].sent_commands
    received = landed(whole, tmp_path / "whole")
    last = received.housekeeping[-1]
    assert {each.fate for each in last.commands} == {"done"} and len(last.commands) == 4
    assert last.model.digest == read_model(new).digest.hex()
    assert last.old_model.digest == mission_model(mission).digest.hex()
    assert (last.changed, last.scenes) == (["water_weight", "preview_share"], 2)
    reasons = [*received.lost.values(), *(file.why_gone for file in received.files)]
    assert "an operator discarded it" in reasons

    for count, name, more in ((1, "early", {"commands": files}), (5, "late", {"after": "early"})):
        options["mission"] = mission.model_copy(update={"passes": mission.passes[:count]})
        more = {key: tmp_path / x if key == "after" else x for key, x in more.items()}
        plan(screened, tmp_path / name, **options, **more)
    for each in whole.passes[1:]:
        sent = (tmp_path / "whole" / each.packets).read_bytes()
        assert (tmp_path / "late" / each.packets).read_bytes() == sent


def test_plan_says_what_became_of_the_commands(screened, tmp_path):
    typed("command", "revert", "--number", 7, "--out", tmp_path / "revert.bin")
    said = typed(
        "plan", screened, "--commands", tmp_path / "revert.bin", "--out", tmp_path / "plan"
    )
    assert "revert 7: not done, as there was no old model" in said
    stranger = Commander().discard("0123456789ABCDEF", tmp_path / "discard.bin")
    with pytest.raises(BadInput, match="packet 1: it names a file that is in no batch"):
        plan(screened, tmp_path / "plan", commands=[stranger.out])


def test_what_release_0_5_0_stored_is_still_read(tmp_path):
    """The commands, the files that they left on board, and the housekeeping that followed."""
    station, commands = Station(tmp_path), SAMPLES / "commands-3.bin"
    for packet in read_commands([commands], 256, ()).numbered:
        station.payload.command(packet)
    restored = Station(tmp_path)
    saved = json.loads((SAMPLES / "commanded-1.json").read_text())
    restored.payload.restore(restored.payload.state() | {"commanded": saved}, {})
    heard = (
        station.hear()
        + restored.hear()
        + station.hear([(SAMPLES / "housekeeping-3.bin").read_bytes()])
    )
    (station.ground / HISTORY).write_bytes((SAMPLES / "housekeeping-1.json").read_bytes())
    for each in (*heard, *read_history(station.ground)):
        assert (each.settings, each.model.digest) == (EVERY_KEY, "d07859ed60c11221")
        assert [(x.command, x.fate) for x in each.commands][:1] == [("adopt", "done")]
