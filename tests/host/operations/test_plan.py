import io
import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from cloudsieve import Mission, batch, generate_scene, info, plan, read_scene, receive, request
from cloudsieve.cli import app
from cloudsieve.errors import BadInput
from cloudsieve.ground.reach import rows_reached
from cloudsieve.ground.rhb import Rhb
from cloudsieve.operations.baselines import payload_bytes
from cloudsieve.operations.contacts import losses
from cloudsieve_golden.formats import nodata
from cloudsieve_golden.formats.records import Kind, Place, scan
from tests.host.making import PAPERS_RULE, cloudy, decoded, model_file, read, rhb_of
from tests.host.operations.making import (
    decoded_clear,
    exact_pixels,
    landed,
    list_as_batch,
    passes,
    pixel_bytes,
    save_labelled,
    screen,
)

CLOUD_SHARES = (0.97, 0.55, 0.9, 0.05, 0.4, 0.95)
KEEP_ALL = {"max_cloud": 1, "blank": False}


def truth(folder, name):
    source = folder / "in" / f"{name}.tif"
    return read(source), read(source.with_suffix(".label.png"))[0] == 0


def prices(folder, name):
    has_data = truth(folder, name)[0].all(axis=0)
    return pixel_bytes(folder / "screened" / name / "scene.rhb", has_data)


@pytest.fixture(scope="module")
def queue(tmp_path_factory):
    folder = tmp_path_factory.mktemp("queue")
    for hour, share in enumerate(CLOUD_SHARES):
        scene, cloud = generate_scene(150, 280, seed=hour, cloud=share)
        scene.pixels[:, :20, :30] = 0
        scene = replace(scene, fill=0, time=datetime(2026, 1, 1, hour, tzinfo=UTC))
        save_labelled(folder / "in", f"scene{9 - hour}", scene, cloud)
    mission = Mission().override(model=model_file(folder))
    batch(folder / "in", folder / "screened", mission=mission, workers=1)
    return folder


@pytest.mark.parametrize(
    "mission",
    [passes(2, 50), passes(2, 100), passes(2, 9999), passes(2, 100, loss=0.1, parity=0.05)],
)
def test_the_planned_packets_deliver_what_the_plan_says(queue, tmp_path, mission):
    made, endless = (
        plan(queue / "screened", tmp_path, mission=mission),
        mission.passes[0].seconds > 999,
    )
    for each in made.passes:
        size = (tmp_path / each.packets).stat().st_size
        assert size == sum(each.spent_bytes.values()) <= each.capacity_bytes == each.seconds * 1200
    ground = landed(made, tmp_path)
    clear = {
        x: exact & truth(queue, x)[1] for x, exact in exact_pixels(ground, partial(truth, queue))
    }
    assert made.clear_pixels["cloudsieve"] == sum(map(np.sum, clear.values())) > 0
    worth = sum(prices(queue, name)[pixels].sum() for name, pixels in clear.items())
    assert made.useful_share["cloudsieve"] == pytest.approx(worth / 2 / each.capacity_bytes)
    assert all(not file.missing for file in ground.files) == bool(made.notes) == endless
    assert all(x.delivered_pixels == x.clear_pixels for x in made.scenes) == endless
    assert sum(x.held_bytes for x in made.scenes) == sum(
        x.size - x.missing_bytes for x in ground.files
    )


def test_segments_and_regions_are_counted_as_they_decode_and_regions_go_first(queue, tmp_path):
    mission = Mission().override(
        model=model_file(tmp_path), segment_rows=64, max_error=2, **PAPERS_RULE
    )
    for name in ("scene9.tif", "scene9.label.png", "scene5.tif", "scene5.label.png"):
        (tmp_path / "in").mkdir(exist_ok=True)
        shutil.copy(queue / "in" / name, tmp_path / "in")
    mission = mission.with_regions("230,40,45,50", "240,80,30,20")
    batch(tmp_path / "in", tmp_path / "screened", mission=mission, workers=1)
    made = plan(tmp_path / "screened", tmp_path, mission=passes(2, 40))
    first = receive([tmp_path / "pass-01.bin"], tmp_path / "first").files
    for file, name in zip(first, ("scene5", "scene9"), strict=True):
        pixels, _, missing = decoded(file.path.read_bytes())
        assert not missing[40:90, 230:275].any() and missing.any()
        assert (pixels == truth(queue, name)[0])[:, 40:90, 230:275].all()
    ground = landed(made, tmp_path)
    assert made.clear_pixels["cloudsieve"] == decoded_clear(ground, partial(truth, queue), 2)


def test_scenes_under_a_byte_budget_are_counted_as_they_decode(queue, tmp_path):
    mission = passes(1, 20, model=model_file(tmp_path), max_bytes=9000)
    batch(queue / "in", tmp_path / "screened", mission=mission, workers=1)
    made = plan(tmp_path / "screened", tmp_path, mission=mission)
    decodes = decoded_clear(landed(made, tmp_path), partial(truth, queue), max_error=1 << 16)
    assert made.clear_pixels["cloudsieve"] == decodes > made.clear_pixels["capture_order"] > 0


def test_previews_keep_to_their_share_and_go_to_scenes_that_get_no_ground(queue, tmp_path):
    made = plan(queue / "screened", tmp_path, mission=passes(1, 100, preview_share=0.03))
    assert 3600 / 2 < made.passes[0].spent_bytes["previews"] <= 3600
    with_ground = {scene.name for scene in made.scenes if scene.delivered_pixels}
    previews = {
        about.scene
        for about in (info(file.path) for file in landed(made, tmp_path).files if file.decodable)
        if any(part.name == "preview" and part.received for part in about.parts)
    }
    assert previews and with_ground and not previews & with_ground


def in_finishing_order(data, room):
    """A file with only those records that fit, if each strip's are sent as its rows need them."""
    coding, records = Rhb(io.BytesIO(data), "").coding, list(scan(data))

    def need(record):
        resolution, strip, row, _ = Place.at(record.address)
        if record.kind == Kind.NO_DATA:
            return strip, row * nodata.ROWS
        if record.kind != Kind.PACKET:
            return -1, 0
        alone = np.arange(coding.packet_rows(resolution)) == row
        return strip, rows_reached(coding, resolution, alone).argmax()

    records.sort(key=need)
    fit = np.cumsum([record.size for record in records]) <= room
    return b"".join(data[x.offset : x.offset + x.size] for x in compress(records, fit))


@pytest.mark.parametrize("seconds", [50, 90, 9999])
def test_the_baselines_are_what_their_own_files_would_decode_to(queue, tmp_path, seconds):
    scene, clear = read_scene(queue / "in" / "scene5.tif"), truth(queue, "scene5")[1]
    shutil.copytree(queue / "screened" / "scene5", tmp_path / "one" / "scene5")
    made = plan(list_as_batch(tmp_path / "one", ["scene5"]), tmp_path, mission=passes(1, seconds))
    for name, rule in (("capture_order", KEEP_ALL), ("threshold_rule", PAPERS_RULE)):
        data = rhb_of(scene, preview_bytes=0, **rule)
        _, mask, missing = decoded(in_finishing_order(data, payload_bytes(1200 * seconds, 1024)))
        exact = clear & (mask < 2) & (missing == 0)
        assert made.clear_pixels[name] == exact.sum() > 0
        worth = prices(queue, "scene5")[exact].sum()
        assert made.useful_share[name] == pytest.approx(worth / 1200 / seconds)


def test_each_baseline_keeps_its_own_order(queue, tmp_path):
    sizes = {x.parent.name: x.stat().st_size for x in (queue / "screened").glob("*/scene.rhb")}
    made = plan(queue / "screened", tmp_path, mission=passes(2, sizes["scene6"] / 1170))
    clear = {scene.name: scene.clear_pixels for scene in made.scenes}
    first, second = (each.clear_pixels for each in made.passes)
    assert clear["scene6"] <= first["clearest_first"] < 1.05 * clear["scene6"]
    shares = made.passes[0].useful_share
    assert shares["perfect_mask"] > shares["clearest_first"] > shares["threshold_rule"]
    assert shares["threshold_rule"] > shares["capture_order"]
    # Shuffled, neither pass is luckier, though the first scene that was taken is overcast.
    assert first["capture_order"] == pytest.approx(second["capture_order"], rel=0.2)
    endless = plan(queue / "screened", tmp_path, mission=passes(1, 9999)).clear_pixels
    assert endless.pop("threshold_rule") < sum(clear.values()) == min(endless.values())


def test_open_water_is_clear_ground_but_not_land(tmp_path):
    scene = cloudy(128, 256, cloud=0)
    sea = np.array([900, 600, 350, 200])[:, None, None] + scene.pixels % 16
    pixels = np.concatenate([sea.astype(scene.pixels.dtype), scene.pixels], axis=2)
    mission = passes(1, 9999, model=model_file(tmp_path))
    path = screen(replace(scene, pixels=pixels), pixels[0] > 0, tmp_path / "in" / "a", mission)
    made = plan(list_as_batch(tmp_path / "in", ["a"]), tmp_path, mission=mission)
    costs = pixel_bytes(path / "scene.rhb")
    land = made.land_share["cloudsieve"] / made.useful_share["cloudsieve"]
    assert costs[:, 256:].sum() <= 1.001 * land * costs.sum() < costs[:, 128:].sum() * 1.05
    assert made.land_share["capture_order"] == pytest.approx(made.land_share["cloudsieve"])


def test_a_batch_of_release_0_4_0_still_plans(tmp_path):
    made = plan(Path(__file__).with_name("batch-0.4.0"), tmp_path)
    assert (made.clear_pixels["cloudsieve"], made.clear_pixels["capture_order"]) == (1282, 1490)
    assert [scene.destroyed_pixels for scene in made.scenes] == [90, 118]
    assert "dropped or blanked 208 clear pixels" in made.notes[0]


def test_a_ledger_of_version_1_counts_alike(tmp_path):
    shutil.copytree(Path(__file__).with_name("batch-0.4.0"), tmp_path / "old")
    for path in (tmp_path / "old").glob("*/ledger.npz"):
        with np.load(path) as stored:
            one_part = {"unblanked": stored["unblanked"][None], "plain": stored["plain"][:, 1:]}
            values = {**stored, **one_part, "version": 1}
        np.savez(path, **values)
    made = plan(tmp_path / "old", tmp_path / "plan")
    assert (made.clear_pixels["cloudsieve"], made.clear_pixels["capture_order"]) == (1282, 1490)


def test_a_state_of_version_1_goes_on_with_what_the_ground_lacks(tmp_path):
    here = Path(__file__).parent
    made = plan(here / "batch-0.4.0", tmp_path, after=here / "samples" / "state-1.json")
    assert made.passes[0].packets == "pass-02.bin"
    assert [(x.sent_bytes, x.held_bytes) for x in made.scenes] == [(4309, 8513), (529, 529)]


def test_several_batches_share_one_queue(queue, tmp_path):
    for camera, name in (("left", "scene6"), ("right", "scene5")):
        shutil.copytree(queue / "screened" / name, tmp_path / camera / "frame")
        list_as_batch(tmp_path / camera, ["frame"])
    shutil.copytree(queue / "screened" / "scene9", tmp_path / "left" / "removed")
    line = ["plan", *(tmp_path / x for x in ("left", "right", "left")), "--out", tmp_path, "--json"]
    made = json.loads(CliRunner().invoke(app, list(map(str, line))).stdout)
    names = [str(tmp_path / camera / "frame") for camera in ("left", "right")]
    assert [x["name"] for x in made["scenes"] if x["held_bytes"] == x["rhb_bytes"]] == names
    assert {*made["unlisted"]} == {str(tmp_path / "left" / "removed")}


@pytest.mark.parametrize(
    ("link", "engine"),
    [({"loss": 0.1, "burst": 3}, "golden"), ({"uplink": False}, "golden"), ({}, "hardware")],
)
def test_two_calls_give_the_packets_of_one(queue, tmp_path, link, engine):
    times = [{"start": f"2026-01-01T0{hour}:30:00Z", "seconds": 30} for hour in (1, 3, 4, 6)]
    whole = Mission(passes=times).override(memory_bytes=300_000, **link)
    fly = partial(plan, queue / "screened", engine=engine, seed=5)
    one = fly(tmp_path / "one", mission=whole)
    early = fly(tmp_path / "early", mission=whole.model_copy(update={"passes": whole.passes[:2]}))
    late = fly(tmp_path / "late", mission=whole, after=tmp_path / "early")
    assert any(scene.given_up_bytes for scene in early.scenes)
    for each in one.passes:
        half = tmp_path / ("early" if each.number <= 2 else "late")
        for name in (each.packets, each.heard):
            assert (half / name).read_bytes() == (tmp_path / "one" / name).read_bytes()
    unsent = [[replace(x, sent_bytes=0) for x in made.scenes] for made in (one, late)]
    assert unsent[0] == unsent[1]
    with pytest.raises(BadInput, match="flew every pass"):
        fly(tmp_path / "more", mission=whole, after=tmp_path / "late")


def test_a_plan_that_cannot_go_on_says_why(queue, tmp_path):
    first, old = tmp_path / "first", Path(__file__).with_name("batch-0.4.0")
    plan(queue / "screened", first, mission=passes(1, 5))
    with pytest.raises(BadInput, match="an input"):
        plan(queue / "screened", first, after=first)
    with pytest.raises(BadInput, match=r"scene\.rhb is still on board"):
        plan(old, tmp_path, after=first)
    with pytest.raises(BadInput, match="folder of an earlier plan"):
        plan(old, tmp_path, after=old)
    for text in ("{", "{}", '{"version": 9}', '{"queue": {}}'):
        (first / "state.json").write_text(text)
        with pytest.raises(BadInput, match="state"):
            plan(old, tmp_path, after=first)


@pytest.mark.parametrize("continued", [False, True])
def test_a_request_is_read_before_anything_is_given_up(queue, tmp_path, continued):
    """The first scene is overcast, so it would be the first to go."""
    wanted, after = queue / "screened" / "scene9" / "scene.rhb", None
    request(wanted, tmp_path / "ask.bin", priority=9)
    if continued:
        early = Mission(passes=[{"start": "2026-01-01T00:30:00Z", "seconds": 1}])
        plan(queue / "screened", after := tmp_path / "early", mission=early)
    mission = passes(1, 999, memory_bytes=int(1.2 * wanted.stat().st_size))
    made = plan(
        queue / "screened", tmp_path, mission=mission, after=after, commands=[tmp_path / "ask.bin"]
    )
    assert made.scenes[0].held_bytes == made.scenes[0].rhb_bytes
    assert all(scene.given_up_bytes for scene in made.scenes[1:])


@pytest.mark.parametrize("link", [{}, {"parity": 0, "burst": 6}, {"uplink": False}])
def test_with_enough_passes_every_file_arrives_byte_for_byte(queue, tmp_path, link):
    made = plan(
        queue / "screened",
        tmp_path,
        mission=passes(12 if "parity" in link else 4, 800, loss=0.3, **link),
    )
    assert sum(each.lost_packets for each in made.passes) > 100
    originals = {path.read_bytes() for path in (queue / "screened").glob("*/scene.rhb")}
    assert {file.path.read_bytes() for file in landed(made, tmp_path).files} == originals
    last = made.passes[-1].spent_bytes
    assert (sum(last.values()) == last["housekeeping"]) == link.get("uplink", True)


def test_only_what_was_lost_is_sent_again(queue, tmp_path):
    made = plan(queue / "screened", tmp_path, mission=passes(2, 9999, loss=0.05, parity=0))
    first, second = made.passes
    assert 0.9 < sum(second.spent_bytes.values()) / (1024 * first.lost_packets) < 1.1
    assert first.report_bytes < 8 * first.lost_packets


def test_a_plan_can_be_told_what_has_arrived(queue, tmp_path):
    both = plan(queue / "screened", tmp_path / "both", mission=passes(2, 100))
    ground = receive([tmp_path / "both" / "pass-01.bin"], tmp_path / "ground")
    made = plan(queue / "screened", tmp_path, mission=passes(1, 100), requests=ground.requests)
    assert made.clear_pixels["cloudsieve"] == both.passes[1].clear_pixels["cloudsieve"]
    assert made.scenes[3].held_bytes == both.scenes[3].held_bytes > made.scenes[3].sent_bytes
    # A baseline's ground comes a packet's rows at a time.
    assert made.clear_pixels == pytest.approx(both.passes[1].clear_pixels, abs=32 * 256)
    with pytest.raises(BadInput, match="--requests"):
        plan(queue / "screened", tmp_path, commands=[ground.report])


def test_an_operator_gets_an_area_that_was_chosen_from_a_preview(queue, tmp_path):
    first = plan(queue / "screened", tmp_path, mission=passes(1, 12, preview_share=1))
    ground = landed(first, tmp_path)
    previews = {info(file.path).scene: file.path for file in ground.files if file.decodable}
    with pytest.raises(BadInput, match="dropped on board"):
        request(
            Path(__file__).with_name("batch-0.4.0") / "overcast/scene.rhb", tmp_path / "ask.bin"
        )
    with pytest.raises(BadInput, match="outside"):
        request(previews["scene8"], tmp_path / "ask.bin", area="280,0,5,5")
    for arguments in (
        ["request", previews["scene8"], "--area", "260,60,15,10", "--out", tmp_path / "ask.bin"],
        ["plan", queue / "screened", "--out", tmp_path / "next", "--requests", ground.requests],
    ):
        if arguments[0] == "plan":
            (tmp_path / "m.toml").write_text("[[passes]]\nseconds = 12\n")
            arguments += ["--commands", tmp_path / "ask.bin", "--mission", tmp_path / "m.toml"]
        assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    receive([tmp_path / "next" / "pass-01.bin"], tmp_path / "ground")
    _, _, missing = decoded(previews["scene8"].read_bytes())
    assert not missing[60:70, 260:275].any() and missing[:, :256].any()
    with pytest.raises(BadInput, match="packet 1: it is damaged, or is not a telecommand"):
        plan(queue / "screened", tmp_path / "next", commands=[tmp_path / "pass-01.bin"])


def test_a_list_that_is_one_short_costs_one_scene(queue, tmp_path):
    scenes = len(list((queue / "screened").glob("*/scene.rhb")))
    made = plan(queue / "screened", tmp_path, mission=passes(1, 9999, max_scenes=scenes - 1))
    assert sum(scene.held_bytes < scene.rhb_bytes for scene in made.scenes) == 1


def test_a_full_memory_gives_up_cloud_first_and_the_plan_says_so(queue, tmp_path):
    size = sum(x.stat().st_size for x in (queue / "screened").glob("*/scene.rhb"))
    made = plan(queue / "screened", tmp_path, mission=passes(1, 9999, memory_bytes=size // 2))
    by_cloud = sorted(made.scenes, key=lambda scene: scene.cloud_fraction)
    assert by_cloud[0].held_bytes == by_cloud[0].rhb_bytes and by_cloud[-1].given_up_bytes
    assert sum(scene.given_up_bytes for scene in made.scenes) >= size // 2
    decodes = decoded_clear(landed(made, tmp_path), partial(truth, queue))
    assert made.clear_pixels["cloudsieve"] == decodes
    assert "given up" in (tmp_path / "report.html").read_text()


def test_a_scene_waits_for_a_pass_after_its_capture(queue, tmp_path):
    times = [{"start": "2026-01-01T01:30:00Z"}, {"start": "2026-01-02T00:00:00Z"}]
    plan(queue / "screened", tmp_path, mission=Mission(passes=times))
    files = receive([tmp_path / "pass-01.bin"], tmp_path / "ground").files
    assert sorted(info(file.path).scene for file in files) == ["scene8", "scene9"]


def test_planning_again_leaves_no_pass_of_the_old_plan(queue, tmp_path):
    made = plan(queue / "screened", tmp_path, mission=passes(3, 20, loss=0.1))
    page = (tmp_path / "report.html").read_text()
    assert all(f'alt="pass {number}"' in page for number in (1, 2, 3)) and made.link in page
    (tmp_path / "pass-07.bin").write_text("someone's notes")
    plan(queue / "screened", tmp_path, mission=passes(1, 20))
    assert sorted(path.name for path in tmp_path.glob("*.bin")) == ["pass-01.bin", "pass-07.bin"]
    assert len(json.loads((tmp_path / "plan.json").read_text())["passes"]) == 1


def test_a_folder_that_was_not_screened_is_explained(queue, tmp_path):
    with pytest.raises(BadInput, match="cloudsieve batch"):
        plan(queue / "in", tmp_path)


@pytest.mark.parametrize("burst", [1, 5])
def test_the_link_loses_as_it_is_told(burst):
    lost = np.fromiter(losses(Mission().override(loss=0.2, burst=burst).link, 0, 1), bool, 40_000)
    assert lost.mean() == pytest.approx(0.2, abs=0.015)
    bursts = (lost[1:] & ~lost[:-1]).sum()
    assert lost.sum() / bursts == pytest.approx(max(burst, 1.25), rel=0.06)
