"""The estimate beside the flight engine, and the sweep of bands on all three engines."""

import io
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from cloudsieve import Mission, decode, generate_scene, run
from cloudsieve.flight.spacecraft import Spacecraft
from cloudsieve.pipeline import golden
from cloudsieve.pipeline.data_take import DataTake
from cloudsieve.pipeline.estimate import estimated_spans
from cloudsieve.pipeline.flight import flown_scene
from cloudsieve.pipeline.timeline import Span, timeline
from cloudsieve.progress import silent
from cloudsieve.scenes.scene import Band
from tests.host.making import COLOURS, cloudy, read, write

SLOW = pytest.mark.campaign
TWICE, CAMERA_LINES_A_SECOND = {"repeat_passes": True}, 1500
DROPPED = {"max_cloud": 0.05, "blank_threshold": 0.5, "segment_rows": 128}


@pytest.mark.parametrize(
    ("size", "options", "payload"),
    [
        ((130, 300), {}, {}),
        ((600, 100), {"segment_rows": 128}, {"fpga_mhz": 40}),
        pytest.param((600, 100), {"segment_rows": 128}, TWICE, marks=SLOW),
        pytest.param((400, 200), DROPPED, {}, marks=SLOW),
        pytest.param((128, 256), {"levels": 3}, {"memory_megabytes_per_second": 300}, marks=SLOW),
        pytest.param((300, 400), {}, {"memory_latency_ns": 2000}, marks=SLOW),
        pytest.param((200, 200), {"levels": 2}, {"arm_mhz": 2000}, marks=SLOW),
        pytest.param((320, 320), {"model": "mobunet"}, {}, marks=SLOW),
        pytest.param((320, 320), {"anomaly": True}, {}, marks=SLOW),
        pytest.param((320, 320), {"max_bytes": 40_000}, {}, marks=SLOW),
        pytest.param((512, 200), {"max_bytes": 90_000, "segment_rows": 128}, {}, marks=SLOW),
        pytest.param((1300, 200), {"segment_rows": 512, "blank": True}, {}, marks=SLOW),
        pytest.param((400, 300), {}, {"lanes": 2}, marks=SLOW),
    ],
)
def test_the_estimate_is_within_a_tenth_of_the_simulation(tmp_path, size, options, payload):
    scene = generate_scene(*size, seed=7)[0]
    mission = Mission(payload=payload).override(**options)
    estimated, simulated = (
        run(scene, tmp_path, mission=mission, engine=engine).timeline
        for engine in ("golden", "flight")
    )
    assert (estimated.source, simulated.source) == ("estimated", "simulated")
    print(f"{estimated.seconds / simulated.seconds:.3f} of the simulated time")
    assert estimated.seconds == pytest.approx(simulated.seconds, rel=0.1)
    assert estimated.joules == pytest.approx(simulated.joules, rel=0.1)
    assert (tmp_path / "report.html").read_text().count("<rect ") >= len(simulated.spans)


def strip(bands, lines, mission):
    """4,096 pixels wide, tiled from a generated scene. Further bands repeat the first four."""
    scene, sources = generate_scene(1024, 1024, seed=7)[0], np.arange(bands) % 4
    pixels = np.tile(scene.pixels[sources], (1, -(-lines // 1024), 4))[:, :lines]
    named = (*scene.bands, *(Band(f"extra {n}", None, n) for n in range(4, bands)))
    calibration = replace(scene.calibration, scales=(1e-4,) * bands, offsets=(0,) * bands)
    return DataTake.of(replace(scene, pixels=pixels, bands=named, calibration=calibration), mission)


def estimate_and_file(take, mission):
    flight = golden.fly(take, file := io.BytesIO(), silent)
    spans = estimated_spans(take, flight.parts, mission.payload, None)
    return shown("estimated", spans, take, mission), file.getvalue()


def shown(source, spans, take, mission):
    coding = take.capture.coding
    spent = timeline(source, spans, coding, mission.payload)
    busy = spent.pass_1_seconds, spent.pass_2_seconds, spent.arm_seconds, spent.memory_seconds
    cycles = spent.arm_seconds * mission.payload.arm_mhz / (coding.width * coding.height / 1e6)
    print(
        f"{source} at {mission.payload.fpga_mhz} MHz: {spent.samples_per_second / 1e6:.1f}",
        f"Msample/s, {spent.lines_per_second:.0f} lines/s, {cycles:.2f} M ARM cycles a megapixel;",
        "pass 1, pass 2, ARM and memory busy",
        *(f"{seconds / spent.seconds:.1%}" for seconds in busy),
    )
    return spent


@SLOW
@pytest.mark.parametrize(("lines", "segment_rows"), [(12_288, 2048), (4096, None)])
def test_a_simulated_strip_keeps_up_with_the_camera(lines, segment_rows):
    """With ``-s``, this and the next print the rates of docs/figures.md."""
    mission = Mission().override(segment_rows=segment_rows)
    take = strip(4, lines, mission)
    scene = flown_scene(take)
    with closing(Spacecraft(scene.blob(mission), speeds=mission.payload)) as craft:
        craft.capture(scene.frame)
        simulated = shown("simulated", [Span(*busy) for busy in craft.spans], take, mission)
        estimated, expected = estimate_and_file(take, mission)
        assert b"".join(craft.file()) == expected
    assert simulated.lines_per_second > CAMERA_LINES_A_SECOND
    assert estimated.seconds == pytest.approx(simulated.seconds, rel=0.03)


@SLOW
@pytest.mark.parametrize(("bands", "options"), [(4, {}), (7, {}), (4, {"blank": True})])
def test_a_long_strip_keeps_up_with_the_camera(bands, options):
    mission = Mission().override(**options)
    spent = estimate_and_file(strip(bands, 40_000, mission), mission)[0]
    assert spent.lines_per_second > CAMERA_LINES_A_SECOND


@pytest.mark.parametrize(
    "bands", [n if n in (5, 16) else pytest.param(n, marks=SLOW) for n in range(1, 17)]
)
def test_any_number_of_bands_comes_back_from_every_engine(tmp_path, rng, bands):
    ground = cloudy(int(rng.integers(33, 70)), int(rng.integers(40, 90))).pixels
    pixels = ground[np.arange(bands) % 4] + rng.integers(1, 50, (bands, *ground.shape[1:]), "u2")
    pixels[rng.random(pixels.shape) < 0.01] = 0
    order = rng.permutation(bands)
    names = np.array([*COLOURS, *(f"extra {n}" for n in range(12))])[order]
    path = write(tmp_path / "in.tif", pixels[order], list(names), 1e-4, nodata=0)
    files = set()
    for engine in ("golden", "hardware", "flight"):
        run(path, tmp_path, mission=Mission().override(max_cloud=1), engine=engine)
        files.add((tmp_path / "scene.rhb").read_bytes())
    assert len(files) == 1
    decoded = read(decode(tmp_path / "scene.rhb", tmp_path / "out.tif").image)
    kept = np.isin(read(tmp_path / "mask.tif")[0], (0, 1))
    np.testing.assert_array_equal(decoded[:, kept], pixels[order][:, kept])
