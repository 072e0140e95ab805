"""The estimate beside the flight engine, and the sweep of bands on all three engines."""

import numpy as np
import pytest

from cloudsieve import Mission, decode, generate_scene, run
from tests.host.making import COLOURS, cloudy, read, write

SLOW = pytest.mark.campaign
ONCE, READ_BACK = {"repeat_passes": False}, {"compare_bytes": True}
DROPPED = {"max_cloud": 0.05, "blank_threshold": 0.5, "segment_rows": 128}


@pytest.mark.parametrize(
    ("size", "options", "payload"),
    [
        ((130, 300), {}, {}),
        ((600, 100), {"segment_rows": 128}, {"fpga_mhz": 40, **ONCE}),
        pytest.param((600, 100), {"segment_rows": 128}, {}, marks=SLOW),
        pytest.param((256, 256), {}, READ_BACK, marks=SLOW),
        pytest.param((400, 200), DROPPED, ONCE, marks=SLOW),
        ((128, 256), {"levels": 3}, {"memory_megabytes_per_second": 300, **ONCE}),
        pytest.param((700, 500), {}, {"memory_latency_ns": 2000, **ONCE}, marks=SLOW),
        pytest.param((200, 200), {"levels": 2}, {"arm_mhz": 2000}, marks=SLOW),
        pytest.param((320, 320), {"model": "mobunet"}, {}, marks=SLOW),
        pytest.param((320, 320), {"anomaly": True}, {}, marks=SLOW),
        pytest.param((320, 320), {"max_bytes": 40_000}, {}, marks=SLOW),
        pytest.param((512, 200), {"max_bytes": 90_000, "segment_rows": 128}, ONCE, marks=SLOW),
        pytest.param((384, 200), {"max_bytes": 20_000, "segment_rows": 128}, ONCE, marks=SLOW),
        pytest.param((2600, 300), {"segment_rows": 1024}, ONCE, marks=SLOW),
    ],
)
def test_the_estimate_is_within_a_tenth_of_the_simulation(tmp_path, size, options, payload):
    scene = generate_scene(*size, seed=7)[0]
    mission = Mission(payload=payload).override(**{"max_cloud": 1} | options)
    estimated, simulated = (
        run(scene, tmp_path, mission=mission, engine=engine).timeline
        for engine in ("golden", "flight")
    )
    assert (estimated.source, simulated.source) == ("estimated", "simulated")
    print(f"{estimated.seconds / simulated.seconds:.3f} of the simulated time")
    assert estimated.seconds == pytest.approx(simulated.seconds, rel=0.1)
    assert estimated.joules == pytest.approx(simulated.joules, rel=0.1)
    assert (tmp_path / "report.html").read_text().count("<rect ") >= len(simulated.spans)


@SLOW
@pytest.mark.parametrize(
    ("bands", "lines", "segment_rows", "payload"),
    [(4, 12_288, 2048, ONCE), (7, 6144, 1024, ONCE), (4, 12_288, 2048, {})],
)
def test_a_long_strip_keeps_up_with_the_camera(tmp_path, bands, lines, segment_rows, payload):
    """With ``-s``, this prints the figures of docs/figures.md."""
    tile = generate_scene(1024, 1024, seed=7)[0].pixels[np.arange(bands) % 4]
    names = [*COLOURS, *(f"extra {n}" for n in range(4, bands))]
    path = write(tmp_path / "in.tif", np.tile(tile, (1, lines // 1024, 4)), names, 1e-4)
    mission = Mission(payload=payload).override(max_cloud=1, segment_rows=segment_rows)
    timelines = []
    for engine in ("flight", "golden"):
        spent = run(path, tmp_path / engine, mission=mission, engine=engine).timeline
        busy = spent.pass_1_seconds, spent.pass_2_seconds, spent.arm_seconds, spent.memory_seconds
        print(
            f"{spent.source}: {spent.samples_per_second / 1e6:.1f} Msample/s,",
            f"{spent.lines_per_second:.0f} lines/s; pass 1, pass 2, ARM and memory busy",
            *(f"{seconds / spent.seconds:.0%}" for seconds in busy),
        )
        timelines.append(spent)
    simulated, estimated = timelines
    assert simulated.lines_per_second > 1500
    assert estimated.seconds == pytest.approx(simulated.seconds, rel=0.1)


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
