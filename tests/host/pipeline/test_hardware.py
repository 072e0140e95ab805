"""`run` on the RTL under Verilator and the firmware in the emulator."""

import json
from dataclasses import replace
from threading import get_ident

import numpy as np
import pytest

from cloudsieve import Mission, read_scene, replay, run
from cloudsieve.arm import Arm
from cloudsieve.errors import Mismatch
from cloudsieve.fpga import Fpga, open_fpga
from cloudsieve.fpga.look_ahead import LookAheadFpga
from cloudsieve.fpga.streams import Inputs
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats import records
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.screening import cells
from tests.host.making import COLOURS, CORNERS, PAPERS_RULE, cloudy, model_file, write


def assert_engines_agree(scene, folder, **options):
    mission = Mission().override(**PAPERS_RULE | options)
    summary = run(scene, folder / "hardware", mission=mission)
    run(scene, folder / "golden", mission=mission, engine="golden")
    for name in ("scene.rhb", "mask.tif"):
        assert (folder / "hardware" / name).read_bytes() == (folder / "golden" / name).read_bytes()
    assert summary.bit_exact is True and summary.arm_cycles > 0 and summary.arm_ram_bytes > 0
    return summary


@pytest.mark.parametrize("corner", CORNERS)
def test_corner_scenes(tmp_path, rng, corner):
    pixels = CORNERS[corner](rng).astype(np.uint16)
    scene = read_scene(write(tmp_path / "in.tif", pixels, COLOURS[: len(pixels)], 1e-4))
    assert assert_engines_agree(scene, tmp_path, max_cloud=1).fpga_cycles >= pixels[0].size


def test_signed_lossy_samples_with_no_data_in_another_band_order(tmp_path):
    pixels = cloudy(70, 300).pixels[::-1].astype(np.int16) - 2000
    pixels[:, :30, 240:270] = -9999
    scene = read_scene(write(tmp_path / "in.tif", pixels, COLOURS[::-1], 1e-4, 0.2, nodata=-9999))
    summary = assert_engines_agree(scene, tmp_path, step=8, model=model_file(tmp_path))
    assert (
        summary.blanked_fraction > 0 and summary.no_data_pixels == 900 and summary.colour_transform
    )


def test_a_dropped_scene_skips_pass_2(tmp_path):
    summary = assert_engines_agree(cloudy(), tmp_path, max_cloud=0.05, blank_threshold=0.5)
    assert (summary.decision, summary.fpga_cycles) == ("drop", None)


@pytest.mark.parametrize("prediction", ["right", "wrong mask", "wrong settings"])
def test_pass_2_is_taken_from_the_look_ahead_only_if_its_inputs_were_predicted(rng, prediction):
    coding = Coding(40, 33, 6, 8)
    pixels = rng.integers(0, 256, (6, 33, 40))
    blank = rng.random(cells.mask_shape(coding)) < 0.5
    settings = registers.encode_settings(coding, True)
    predicted = (
        registers.encode_settings(coding, prediction != "wrong settings"),
        Inputs(pixels, blank ^ (prediction == "wrong mask")),
    )
    with open_fpga() as fpga:
        expected, own_core_used = fpga.encode(settings, pixels, blank), []
        ahead = LookAheadFpga(lambda wavelet: own_core_used.append(1) or fpga.port_for(wavelet))
        with ahead.expecting(*predicted):
            assert ahead.encode(settings, pixels, blank) == expected
    assert bool(own_core_used) == (prediction != "right")


def test_a_large_part_has_its_pass_2_simulated_beside_pass_1(tmp_path, monkeypatch):
    threads, real = [], Fpga.run
    monkeypatch.setattr(Fpga, "run", lambda *given: threads.append(get_ident()) or real(*given))
    assert assert_engines_agree(cloudy(128, 256), tmp_path, max_cloud=1).blanked_fraction > 0
    assert len(threads) == len(set(threads)) == 2


def wrong_mll(survey):
    survey.mll[2, 3, 4] += 1
    return survey


def wrong_texture(survey):
    survey.texture[1, 0, 2, 5] += 1
    return survey


def wrong_class(ran):
    ran.screening.classes[1, 6] ^= 1
    return ran


def wrong_count(ran):
    verdict = replace(ran.screening.verdict, valid_pixels=7)
    return replace(ran, screening=replace(ran.screening, verdict=verdict))


def wrong_packet(encoded):
    kind, address, payload, *_ = next(records.scan(encoded.records[5]))
    encoded.records[5] = records.frame(kind, address, payload[:20] + b"\1" + payload[21:])
    return encoded


@pytest.mark.parametrize(
    ("device", "method", "spoil", "message"),
    [
        (
            Fpga,
            "survey",
            wrong_mll,
            r"pass 1, low-pass.*band 2, cell row 3, cell column 4: expected",
        ),
        (Fpga, "survey", wrong_texture, "pass 1, texture: first at level 2, band 0, cell row 2"),
        (
            Arm,
            "screen",
            wrong_class,
            "ARM, cloud mask: every layer is right.*first at cell row 1, cell column 6",
        ),
        (Arm, "screen", wrong_count, "expected valid_pixels = 10752, got valid_pixels = 7"),
        (
            Fpga,
            "encode",
            wrong_packet,
            "byte 28 of the packet record of resolution 1.*band 1.*got 0x01",
        ),
        (Fpga, "encode", lambda e: e._replace(records=e.records[:-1]), "got no more records"),
    ],
)
def test_a_fault_is_named_by_stage_and_first_value(
    tmp_path, monkeypatch, device, method, spoil, message
):
    real = getattr(device, method)
    monkeypatch.setattr(device, method, lambda *given, **named: spoil(real(*given, **named)))
    with pytest.raises(Mismatch, match=message) as raised:
        run(cloudy(), tmp_path)
    assert raised.value.exit_status == 1
    assert json.loads((tmp_path / "summary.json").read_text())["bit_exact"] is False


def test_wrong_settings_are_blamed_rather_than_the_stage_that_they_break(tmp_path, monkeypatch):
    real = Arm.begin
    monkeypatch.setattr(
        Arm, "begin", lambda *args, **named: [(at, 0) for at, _ in real(*args, **named)]
    )
    with pytest.raises(Mismatch, match="ARM, settings for pass 1: expected register"):
        run(cloudy(), tmp_path)


def test_a_mismatch_leaves_its_evidence_and_a_command(tmp_path, monkeypatch):
    real = Fpga.survey
    monkeypatch.setattr(Fpga, "survey", lambda *args, **named: wrong_texture(real(*args, **named)))
    with pytest.raises(Mismatch, match=f"cloudsieve replay {tmp_path}/fault$"):
        run(cloudy(), tmp_path)
    assert json.loads((tmp_path / "fault" / "fault.json").read_text())["fault"]["cell"] == [
        2,
        0,
        2,
        5,
    ]
    assert replay(tmp_path / "fault", waveform=False).now.startswith("mismatch in FPGA pass 1")


def test_time_and_energy_follow_the_mission(tmp_path):
    payload = {"repeat_passes": False, "fpga_mhz": 50, "arm_mhz": 200, "baud": 9600}
    payload |= {"fpga_watts": 2, "arm_watts": 3, "idle_watts": 0.5}
    scene, mission = cloudy(), Mission(payload=payload)
    taller = run(cloudy(3 * scene.height, scene.width), tmp_path, mission=mission)
    summary = run(scene, tmp_path, mission=mission)
    spent, link = summary.timeline, summary.arm_link
    # Both timelines hold the same self-tests, which the hardware engine does not run.
    more = taller.timeline.pass_2_seconds - spent.pass_2_seconds
    assert more == pytest.approx((taller.fpga_cycles - summary.fpga_cycles) / 50e6, rel=0.15)
    # Each of the 42 cells crosses the link, but the model's upload is no part of the scene.
    scene_bytes = spent.link_seconds * 960
    assert 42 * 4 * 3 < scene_bytes < link["bytes_sent"] + link["bytes_received"] - 3000
    passes, arm = spent.pass_1_seconds + spent.pass_2_seconds, spent.arm_seconds
    assert max(passes, arm) < spent.seconds  # The processors overlap.
    assert spent.joules == pytest.approx(2 * passes + 3 * arm + 0.5 * spent.seconds)
    assert spent.lines_per_second == pytest.approx(scene.height / spent.seconds)
    assert json.loads((tmp_path / "summary.json").read_text())["timeline"]["joules"] == spent.joules
    assert f"{spent.joules:.3g} J" in (tmp_path / "report.html").read_text()
