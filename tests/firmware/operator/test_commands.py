"""What commands promise, on the emulated flight program, and its likeness to the golden model."""

import subprocess
from contextlib import closing

import numpy as np
import pytest

from cloudsieve.flight.spacecraft import Reset
from cloudsieve.operations.checked import CheckedPayload, blob_without_frames
from cloudsieve.operations.launch import launch_of
from cloudsieve_firmware.compiler.blob import BlobHeader, name_of
from cloudsieve_golden.capture import band_tag
from cloudsieve_golden.downlink.commands import telecommand
from cloudsieve_golden.downlink.index import file_id
from cloudsieve_golden.downlink.layout import FIRST_SCENE_FILE, Command
from cloudsieve_golden.operator import commands
from cloudsieve_golden.operator.keys import KEYS
from cloudsieve_golden.operator.layout import (
    MAX_MODEL_BYTES,
    MODEL_FILE,
    MODEL_PLACES,
    STATE_FILE,
    ModelName,
    SetCommand,
    UploadCommand,
)
from cloudsieve_golden.operator.onboard import OperatedQueue
from tests.firmware.operator.making import (
    MISSION,
    Commanded,
    adopt,
    camera,
    digest_of,
    fate,
    first_model,
    housekeeping_in,
    hungry_model,
    relabelled,
    revert,
    set_keys,
    settings,
    small_model,
    upload,
)
from tests.firmware.queue.making import APID, Ground, request, sent_by, strip, tiled

campaign = pytest.mark.campaign


@pytest.fixture
def craft(rng):
    with closing(Commanded(rng)) as opened:
        yield opened


@pytest.mark.parametrize("kind", ["set", "upload"])
def test_a_full_device_gives_up_cloud_for_a_command_that_is_sent_again(craft, kind):
    ground, cloud = (tiled([share] * 4, share, payload=600) for share in (1, 0))
    assert craft.add(ground) and craft.add(cloud)
    packets = [set_keys(1, max_error=2)] if kind == "set" else upload(1, small_model(1))
    craft.command(revert(2))  # The state's two files now exist.
    craft.card.capacity = craft.card.used_bytes - (kind == "set")
    for packet in 2 * list(packets):
        craft.command(packet)
    sent = craft.send_pass(200_000)
    assert fate(housekeeping_in(sent), 1) == "done"
    heard = Ground([ground, cloud]).hear(*sent)
    assert heard.lacks(cloud) and not heard.lacks(ground)


def test_each_key_ends_as_its_latest_command_left_it_in_any_order(craft, rng):
    for first in range(1, 40, 4):
        packets = [
            set_keys(first, max_cloud=0.5, blank=True, water_weight=0.5),
            set_keys(first + 1, max_cloud=0.6, max_error=3),
            set_keys(first + 2, max_cloud=first / 100),
            set_keys(first + 3, blank=False, max_error=None),
        ]
        for at in rng.permutation(8):
            craft.command(packets[at % 4])
            if rng.random() < 0.2:
                craft.reopen()
        heard = craft.send()
        expected = {
            "max_cloud": first / 100,
            "blank": False,
            "max_error": None,
            "water_weight": 0.5,
        }
        assert {key: heard.settings[key] for key in heard.changed} == expected
    assert fate(craft.send(set_keys(first + 2, max_cloud=0.9)), first + 2) == "superseded"


def test_a_malformed_command_is_counted_and_writes_nothing(craft):
    good, model = set_keys(1, max_cloud=0.5), ModelName(bytes=212)
    payloads = [
        *((kind, bytes([1] * size)) for kind in range(4, 10) for size in (0, 17, 63, 241)),
        (Command.SET, bytes(SetCommand(1, 0))),
        (Command.SET, bytes(SetCommand(1, 1 << len(KEYS)))),
        (Command.UPLOAD, bytes(UploadCommand(1, model, piece=1))),
        (Command.UPLOAD, bytes(UploadCommand(1, ModelName(bytes=MAX_MODEL_BYTES + 1)))),
    ]
    bad = [
        *(telecommand(APID, 0, *each) for each in payloads),
        *(commands.set_keys(1, {name: key.lowest - 1}, APID) for name, key in KEYS.items()),
        commands.set_keys(1, {"blank": 1, "max_cloud": 1_000_001}, APID),
        commands.set_keys(1, {"blank": 1}, APID + 1),
        set_keys(0, blank=True),
        good[:-1],
        good[:20] + bytes([good[20] ^ 1]) + good[21:],
    ]
    before = dict(craft.card.contents)
    golden = OperatedQueue(settings(), launch_of(MISSION, camera()))
    for packet in bad:
        with pytest.raises(ValueError):
            craft.command(packet)
        with pytest.raises(ValueError):
            golden.command(packet)
    assert craft.card.contents == before
    heard = craft.send()
    assert (heard.bad_commands, heard.changed, heard.commands) == (len(bad), [], [])


def test_a_late_or_repeated_choice_of_model_changes_nothing(craft):
    a, b, c = map(small_model, (1, 2, 3))
    craft.send(*upload(1, a), adopt(2, a), *upload(3, b), adopt(4, b), *upload(5, c)[1:])
    heard = craft.send(revert(6), adopt(4, b), revert(6), revert(7), adopt(2, a))
    assert (craft.running_model(), heard.old_model) == (a, None)
    assert [fate(heard, n) for n in (4, 6, 7)] == ["superseded", "done", "no_old_model"]
    assert (heard.upload.digest, heard.missing_pieces) == (digest_of(c), [0])
    # The revert overtakes its adoption, and a piece of an upload that was given up comes late.
    heard = craft.send(revert(9, b), adopt(8, b), upload(4, small_model(4))[0], upload(5, c)[0])
    assert (fate(heard, 9), craft.running_model()) == ("not_in_force", a)
    for number, model in enumerate((c, b, first_model()), 10):
        craft.send(adopt(number, model))
        assert craft.running_model() == model


def test_a_model_that_fails_its_checks_is_refused_with_the_reason(craft):
    good = small_model(1)
    craft.send(*upload(1, good), adopt(1, good))
    unfit = [
        (small_model(2, levels=3), "wrong_mission"),
        (small_model(3, tag=(band_tag("swir"),)), "wrong_mission"),
        (small_model(4, nodes=100), "damaged"),
        (hungry_model(5), "too_large"),
    ]
    for number, (blob, expected) in enumerate(unfit, 2):
        heard = craft.send(*upload(number, blob), adopt(number, blob))
        assert (heard.commands[0].fate, craft.running_model()) == (expected, good)
    # Pieces that do not add up to their name must not stand in the way of the real ones.
    real, other = small_model(6), small_model(7)
    assert fate(craft.send(adopt(10, real)), 10) == "not_on_board"
    assert fate(craft.send(*upload(9, other, name_of(real)), adopt(10, real)), 10) == "damaged"
    craft.send(*upload(9, real), adopt(10, real))
    assert craft.running_model() == real


def test_the_old_model_comes_back_by_itself_and_the_new_needs_only_its_lost_piece(craft):
    old, new = small_model(1), small_model(2)
    craft.send(*upload(1, old), adopt(2, old), *upload(3, new), adopt(4, new))
    craft.card.spoil_model(new)
    craft.reopen()
    heard = craft.send(adopt(4, new))
    assert (craft.running_model(), fate(heard, 0), heard.missing_pieces) == (old, "fell_back", [0])
    craft.send(upload(5, new)[0], adopt(6, new))
    assert craft.running_model() == new
    for blob in (old, new):
        craft.card.contents = {
            file: content.replace(blob[:40], bytes(40))
            for file, content in craft.card.contents.items()
        }
    craft.reopen()
    assert (craft.running_model(), craft.send().old_model) == (first_model(), None)


def test_one_spoilt_file_or_upset_loses_no_setting_and_no_model(craft):
    model = small_model(1)
    craft.send(*upload(1, model), adopt(2, model))
    for number in (3, 4):
        craft.send(set_keys(number, preview_bytes=number))
        craft.card.spoil(STATE_FILE + number % 2)
        craft.reopen()
        assert craft.send().settings["preview_bytes"] == number
    craft.send(set_keys(5, preview_bytes=0x123456))
    shared = craft.memory.seen[: 4 << 20]
    for mark in ((0x123456).to_bytes(4, "little"), model[: BlobHeader.wavelet.offset]):
        found, at = shared.tobytes(), -1
        assert mark in found
        while (at := found.find(mark, at + 1)) >= 0:
            shared[at] ^= 4
        heard = craft.send()
        assert (heard.settings["preview_bytes"], craft.running_model()) == (0x123456, model)
    assert heard.upsets


def test_what_storage_refuses_is_not_done_and_may_be_sent_again(craft):
    model = small_model(1)
    steps = [set_keys(1, blank=True), *upload(2, model), adopt(3, model), revert(4)]
    for packet in steps:
        before = craft.send()
        for failing in ("remove", "append", "sync"):
            craft.card.fails = lambda call, file, failing=failing: call == failing
            craft.command(packet)
            craft.card.fails = lambda call, file: False
            heard = craft.send()
            assert (heard.changed, heard.model) == (before.changed, before.model)
            assert heard.commands[0].fate in ("not_stored", "under_way")
        assert craft.send(packet).commands[0].fate in ("done", "under_way")
    craft.send(adopt(5, model))
    reads = iter([True, True, True, False, False, True])
    craft.card.fails = lambda call, file: STATE_FILE <= file < 32 and next(reads, False)
    craft.reopen()
    assert (craft.send().changed, craft.running_model()) == (["blank"], model)


def test_an_upload_whose_file_stays_unreadable_starts_again_in_a_new_one(craft):
    model = small_model(1)
    pieces = upload(1, model)
    craft.send(pieces[0])
    [bad] = [file for file in craft.card.contents if MODEL_FILE < file < FIRST_SCENE_FILE]
    craft.card.fails = lambda call, file: (call, file) == ("read", bad)
    craft.command(pieces[1])
    craft.card.fails = lambda call, file: False
    assert bad not in craft.card.contents
    craft.send(*pieces, adopt(2, model))
    assert craft.running_model() == model


@pytest.mark.parametrize("allowed", [0, 1])
def test_an_operator_sets_how_many_anomalies_lead_a_pass(craft, allowed):
    clear, strange = tiled([1] * 12), strip([1], 1)
    assert craft.add(clear) and craft.add(strange)
    craft.send(set_keys(1, anomalies_per_pass=allowed))
    ground = Ground([clear, strange]).hear(*craft.send_pass(len(clear)))
    assert bool(ground.lacks(strange)) == (not allowed)


def test_a_command_while_storage_is_out_at_a_boot_undoes_no_earlier_one(craft):
    model = small_model(1)
    craft.send(set_keys(5, blank=False), *upload(6, model), adopt(7, model))
    for during in (set_keys(8, preview_bytes=8), commands.discard(9, bytes(8), APID)):
        craft.card.fails = lambda call, file: True
        craft.reopen()
        craft.command(during)
        craft.card.fails = lambda call, file: False
        heard = craft.send(set_keys(1, blank=True))
        assert (heard.settings["blank"], craft.running_model()) == (False, model)


@pytest.mark.parametrize("resets", [20, pytest.param(200, marks=campaign)])
def test_a_reset_at_any_moment_of_an_upload_leaves_one_whole_model(craft, rng, resets):
    """Each is a power cut, within a command, at a random cycle or just after a random write."""
    old, number, done, adoptions = first_model(), 0, 0, 0
    while done < resets:
        new, number = relabelled(first_model(), number % 200 + 1), number + 2
        pieces, adoption = upload(number - 1, new), adopt(number, new)
        heard, cycles = craft.send(), 20_000
        while heard.model.digest != digest_of(new):
            is_begun = heard.upload and heard.upload.digest == digest_of(new)
            missing = heard.missing_pieces if is_begun else range(len(pieces))
            for packet in [*(pieces[at] for at in rng.permutation(missing)), adoption]:
                is_due = rng.random() < (0.7 if packet is adoption else 0.25)
                cycles, was_reset = cut_short(craft, packet, rng, cycles if is_due else 0)
                if was_reset:
                    adoptions += packet is adoption
                    done += packet is not adoption
                    assert craft.running_model() in ((old, new) if packet is adoption else (old,))
            heard = craft.send()
            assert heard.model.digest == digest_of(craft.running_model())
        assert (craft.running_model(), heard.old_model.digest) == (new, digest_of(old))
        old = new
    print(f"{done} resets in pieces and {adoptions} in adoptions, over {number // 2} uploads")
    assert adoptions


def cut_short(craft, packet, rng, within):
    """Sends a packet. Returns the cycles that it may take, and whether the power was cut."""
    arm, card, started = craft.arm, craft.card, craft.arm.cycles

    def cut():
        card.cut()
        arm.reset()

    def cut_after_a_write(call, _file):
        if call != "read" and rng.random() < 0.2:
            card.fails = lambda call, file: False
            arm.after(1, cut)
        return False

    if within and rng.random() < 0.5:
        arm.after(int(rng.integers(1, within)), cut)
    elif within:
        card.fails = cut_after_a_write
    try:
        craft.command(packet)
    except Reset:
        return within, True
    finally:
        card.fails = lambda call, file: False
        arm.after(1 << 60, cut)
    return arm.cycles - started, False


def random_command(rng, number, scenes, models):
    model, kind = models[rng.integers(len(models))], rng.integers(7)
    if kind == 0:
        chosen = [each for each in KEYS.items() if rng.random() < 0.3] or [*KEYS.items()]
        stored = {name: int(rng.integers(key.lowest, key.highest + 1)) for name, key in chosen}
        return [commands.set_keys(number, stored, APID)]
    if kind == 1:
        return [commands.discard(number, file_id(scenes[rng.integers(len(scenes))]), APID)]
    if kind == 2:
        return [revert(number, model if rng.random() < 0.3 else None)]
    name = name_of(models[1] if rng.random() < 0.1 else model)
    return [*upload(number, model, name) * bool(kind > 3), adopt(number, model)]


@pytest.mark.parametrize("seeds", [[0], pytest.param(range(1, 5), marks=campaign)])
def test_the_twins_agree_on_every_packet_and_file_over_a_bad_uplink(seeds):
    scenes = [tiled([[1, 0.5]], 1), tiled([[1, 1]], 2, water=True), tiled([[0, 0.9]], 3)]
    models = [first_model(), *map(small_model, (1, 2, 3)), small_model(4, levels=2)]
    fates = set()
    for rng in map(np.random.default_rng, seeds):
        with closing(CheckedPayload(settings(), MISSION, camera(), 1 << 20)) as twins:
            sent = []
            for number in range(1, 45):
                twins.add(scenes[number % len(scenes)])
                sent += (new := random_command(rng, number, scenes, models))
                late = [sent[at] for at in rng.integers(len(sent), size=2)]
                for packet in (packet for packet in new + late if rng.random() < 0.8):
                    twins.command(packet)
                if rng.random() < 0.1:
                    twins.craft.reopen()
                heard = housekeeping_in(sent_by(twins, 1500, 200, int(rng.choice([64, 512]))))
                fates |= {each.fate for each in heard.commands}
                for file in range(STATE_FILE, MODEL_FILE + MODEL_PLACES):
                    assert twins.files.read(file, 0, 1 << 20) == twins.stored.get(file, b"")
    assert fates >= {"done", "under_way", "superseded", "not_on_board", "incomplete"}


def test_a_plan_reports_a_model_that_only_the_firmware_refuses():
    with closing(CheckedPayload(settings(), MISSION, camera(), 0)) as twins:
        for number, blob in enumerate((hungry_model(1), small_model(2, nodes=100)), 1):
            for packet in (*upload(number, blob), adopt(number, blob)):
                twins.command(packet)
        heard = housekeeping_in(sent_by(twins, 400))
    assert (fate(heard, 1), fate(heard, 2)) == ("too_large", "damaged")


def test_ranking_keys_steer_the_next_pass_and_outlast_a_reset(craft):
    sea, broken = tiled([[1]], 1, water=True), tiled([[0.6]], 2)
    for file in (sea, broken):
        craft.add(file)
    craft.send(set_keys(1, water_weight=1, preview_share=0))
    craft.reopen()
    ground = Ground([sea, broken]).hear(*craft.send_pass(1500))
    assert list(ground.held) == [file_id(sea)]
    discard = commands.discard(2, file_id(sea), APID)
    craft.card.fails = lambda call, file: call == "remove" and file >= FIRST_SCENE_FILE
    assert fate(craft.send(discard), 2) == "not_stored"
    craft.card.fails = lambda call, file: False
    heard = craft.send(discard, discard)
    assert (fate(heard, 2), heard.scenes) == ("done", 1)


@pytest.mark.parametrize("rounds", [40, pytest.param(3000, marks=campaign)])
def test_no_telecommand_leads_the_firmware_astray(sanitized, tmp_path, rounds):
    scene, (a, b) = tiled([[1, 0.5], [0, 1]]), map(small_model, (1, 2))
    holding = Ground([scene])
    holding.held[file_id(scene)] = [(0, 300), (900, 2000)]
    packets = [
        set_keys(1, max_cloud=0.5, blank=True, max_error=2, water_weight=1, preview_share=0.5),
        commands.set_keys(2, {name: key.highest for name, key in KEYS.items()}, APID),
        *(*upload(3, a), adopt(4, a), *upload(5, b), adopt(6, b), revert(7), revert(8, a)),
        *(request(scene, 3, (10, 20, 300, 40)), request(scene, 0), *holding.report()),
        commands.discard(9, file_id(scene), APID),
    ]
    inputs = [blob_without_frames(MISSION, camera(), settings()), scene, b"".join(packets)]
    for number, content in enumerate(inputs):
        (tmp_path / str(number)).write_bytes(content)
    command = [sanitized / "fuzz-commands", str(rounds), "0", "1", "2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=3000)
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    assert min(map(int, done.stdout.split())) > rounds / 2
