"""Real cameras from end to end: the frame that goes in comes back, and is screened as well."""

import io
import shutil
import time
from collections import Counter, defaultdict

import numpy as np
import pytest
from rasterio.shutil import copy
from rasterio.windows import Window

from cloudsieve import Mission, Reading, calibrate, decode, demo, load_mission, read_scene, run
from cloudsieve.errors import BadInput
from cloudsieve.ground.masks import Mask
from cloudsieve.mission import mission_text
from cloudsieve.pipeline.data_take import DataTake
from cloudsieve.pipeline.golden import fly
from cloudsieve.progress import silent
from cloudsieve.scenes.datasets.catalogue import open_dataset
from cloudsieve.scenes.datasets.entries import Label
from cloudsieve.scenes.sensor.column_tables import write_responses
from cloudsieve.scenes.synthetic import cameras as cameras
from tests.host.making import COLOURS, cloudy, decoded, model_file, opened, read, write
from tests.host.pipeline.test_large_scene import cost

PEDESTAL, SCALE = 64, 3e-4
CAMERA = {"depth": 12, "scale": SCALE, "offset": -PEDESTAL * SCALE, "sun_corrected": True}
OFFSETS = (0, 200, 100)


def in_twelve_bits(reflectance):
    return np.rint(reflectance / SCALE + PEDESTAL).clip(0, 4095).astype(np.uint16)


def mosaic_of(planes, pattern):
    mosaic = np.empty_like(planes[:1])
    for at, letter in enumerate(pattern):
        sites = np.s_[at // 2 :: 2, at % 2 :: 2]
        mosaic[0][sites] = planes["bgr".index(letter)][sites]
    return mosaic


def there_and_back(path, mission):
    out = path.parent / "out"
    summary = run(path, out, mission=mission, engine="golden")
    decode(out / "scene.rhb", out / "back.tif")
    return summary, read(out / "back.tif"), read(out / "mask.tif")[0]


@pytest.mark.parametrize("pattern", ["rggb", "grbg", "gbrg", "bggr"])
def test_a_mosaic_comes_back_exactly_where_it_was_not_blanked(tmp_path, pattern):
    mosaic = mosaic_of(in_twelve_bits(cloudy(192, 224).pixels / 1e4), pattern)
    mission = Mission(camera=CAMERA | {"bayer": pattern}).override(
        model=model_file(tmp_path), blank=True
    )
    _, picture, mask = there_and_back(write(tmp_path / "a.tif", mosaic), mission)
    kept = mask != Mask.BLANKED
    assert 0.5 < kept.mean() < 0.95 and mosaic[0][~kept].mean() > 2 * mosaic[0][kept].mean()
    np.testing.assert_array_equal(picture[:, kept], mosaic[:, kept])


def test_each_band_of_a_strip_is_blanked_where_it_saw_the_cloud(tmp_path):
    ground = in_twelve_bits(cloudy(320, 96).pixels[[3, 2, 1, 0, 3, 2]] / 1e4)
    offsets = [(40, 0), (-8, 3), (21, -2), (0, 0), (5, 0), (64, 1)]
    stored = np.array([np.roll(*pair, (0, 1)) for pair in zip(ground, offsets, strict=True)])
    stored.transpose(1, 0, 2).tofile(tmp_path / "a.raw")
    keys = {"bands": [*COLOURS[::-1], "x", "y"], "width": 96, "interleave": "line"}
    mission = Mission(camera=CAMERA | keys | {"band_offsets": offsets})
    mission = mission.override(model=model_file(tmp_path), segment_rows=128, blank=True)
    _, picture, mask = there_and_back(tmp_path / "a.raw", mission)
    blanked = mask == Mask.BLANKED
    assert blanked.any() and not blanked[:8].any() and not blanked[-64:].any()
    for band, offset in enumerate(offsets):
        np.testing.assert_array_equal(
            picture[band] != stored[band], np.roll(blanked, offset, (0, 1))
        )


@pytest.mark.parametrize("camera", cameras.RECORDERS)
def test_the_demos_frames_are_what_their_missions_say(tmp_path, monkeypatch, camera):
    record = cameras.RECORDERS[camera]
    monkeypatch.setitem(cameras.RECORDERS, camera, lambda seed: record(seed, 256, 128))
    summary = demo(tmp_path, camera=camera, engine="golden")
    assert summary.not_screened is None and "This scene is generated" in summary.notes[0]
    mission = next(tmp_path.glob("*.toml"))
    pixels = read_scene(mission.with_suffix(".raw"), mission=load_mission(mission)).pixels
    assert np.corrcoef(pixels[:3, :-48].reshape(3, -1)).min() > 0.9
    mission.write_text(mission.read_text().replace("step = 1", "step = 2"))
    with pytest.raises(BadInput, match="did not write it"):
        demo(tmp_path, camera=camera, engine="golden")


def flown(path, pixels, camera, **options):
    """The scene and its file. The pixels are blue, green and red, or a mosaic."""
    mission = Mission(camera=CAMERA | camera).override(**options)
    scene = read_scene(
        write(path, pixels, COLOURS[:3] if pixels[2:].size else None), mission=mission
    )
    fly(DataTake.of(scene, mission), file := io.BytesIO(), silent)
    return scene, file.getvalue()


def scored(mask, labels, blanked=None):
    """Pixel counts; ``blanked`` is by band."""
    cloud, clear = labels == Label.CLOUD, np.isin(labels, (Label.CLEAR, Label.SNOW))
    called = np.isin(mask, (Mask.CLOUD, Mask.BLANKED))
    counts = Counter(right=(called & cloud | ~called & clear).sum(), all=(cloud | clear).sum())
    counts.update(clear=clear.sum())
    for band, lost in enumerate([] if blanked is None else blanked):
        counts[band] = (lost & clear).sum()
    return counts


def held_out_scenes(shared_data):
    """The group, blue, green and red in 12 bits, and the labels of each test scene."""
    for entry in open_dataset(shared_data, "test"):
        scene, labels = entry.read(Reading())
        scales, offsets = np.array([scene.declared.scales, scene.declared.offsets])[
            :, :3, None, None
        ]
        assert scene.roles[:3] == COLOURS[:3]
        group = "SPARCS" if entry.group == "sparcs" else "16-bit"
        yield group, in_twelve_bits(scene.pixels[:3] * scales + offsets), labels


def flawed_strip(folder, pixels, rng):
    """What a flawed pushbroom records of a scene, and the tables made in each of the two ways."""
    height, width = pixels.shape[1:]
    responses = [cameras.flawed_response(width, 12, rng) for _ in OFFSETS]
    ground = np.pad(pixels, ((0, 0), (200, 200), (0, 0)), "reflect")
    signal = np.array([ground[b, 200 - dy :][: height + 200] for b, dy in enumerate(OFFSETS)])

    def frame(name, light):
        return write(folder / name, cameras.through_columns(light, responses, 12), COLOURS[:3])

    strip = frame("strip.tif", signal)
    dark, flat = (
        frame(f"{level}.tif", rng.normal(level, level**0.5 / 2, (3, 256, width)))
        for level in (PEDESTAL, 2000)
    )
    by_frames = calibrate(folder / "frames.csv", dark=[dark], flat=[flat])
    by_scene = calibrate(folder / "scene.csv", scenes=[strip], mission=Mission(camera=CAMERA))
    return read(strip), {"frames": by_frames.tables, "the scene": by_scene.tables, "nothing": None}


@pytest.mark.campaign
def test_a_calibrated_pushbroom_screens_as_well_as_a_flawless_one(
    shared_data, tmp_path, monkeypatch
):
    monkeypatch.setattr("cloudsieve.scenes.sensor.calibrate._plot", lambda *_: None)
    totals, rng = defaultdict(Counter), np.random.default_rng(0)
    for group, pixels, labels in held_out_scenes(shared_data):
        strip, tables = flawed_strip(tmp_path, pixels, rng)
        runs = {"flawless": (pixels, {})}
        for name, path in tables.items():
            runs[name] = strip, {"band_offsets": OFFSETS, "column_tables": path and str(path)}
        for name, (recorded, camera) in runs.items():
            scene, file = flown(tmp_path / "a.tif", recorded, camera, blank=True)
            picture, mask, _ = (part[..., : len(labels), :] for part in decoded(file))
            blanked = picture != scene.pixels[:, : len(labels)]
            for pool in (group, "all"):
                totals[pool, name].update(scored(mask, labels, blanked))
    figures = {}
    for key, counts in sorted(totals.items()):
        lost = max(counts[band] for band in range(3)) / counts["clear"]
        figures[key] = 100 * counts["right"] / counts["all"], 100 * lost
        print(*key, "accuracy {:.2f}, clear ground blanked {:.3f}".format(*figures[key]))
    for name in ("frames", "the scene"):
        (accuracy, lost), flawless = figures["all", name], figures["all", "flawless"]
        assert accuracy > flawless[0] - 1 and 0 < lost < flawless[1] + 0.02


@pytest.mark.campaign
def test_a_mosaic_screens_as_well_as_binning_and_costs_no_more_than_its_planes(
    shared_data, tmp_path
):
    totals, ratios, path = defaultdict(Counter), defaultdict(list), tmp_path / "a.tif"
    for group, pixels, labels in held_out_scenes(shared_data):
        binned = np.rint(pixels.reshape(3, len(labels) // 2, 2, -1, 2).mean((2, 4))).astype(
            np.uint16
        )
        mosaic, bayer = mosaic_of(pixels, "rggb"), {"bayer": "rggb"}
        for name, recorded, camera in (("binned", binned, {}), ("Bayer", mosaic, bayer)):
            mask = decoded(flown(path, recorded, camera)[1])[1].repeat(2, 0).repeat(2, 1)
            for pool in (group, "all"):
                totals[pool, name].update(scored(mask, labels))
        scene, whole = flown(path, mosaic, bayer)
        apart = sum(len(flown(path, plane[None], {})[1]) for plane in scene.pixels)
        ratios[group].append(len(whole) / apart)
    accuracy = {
        key: 100 * counts["right"] / counts["all"] for key, counts in sorted(totals.items())
    }
    print({key: f"{value:.2f}" for key, value in accuracy.items()})
    print({group: f"mean {np.mean(x):.3f}, worst {max(x):.3f}" for group, x in ratios.items()})
    assert accuracy["all", "Bayer"] > accuracy["all", "binned"] - 2
    assert max(map(max, ratios.values())) <= 1


@pytest.mark.campaign
def test_a_strip_of_40_000_lines_is_run_decoded_and_published_in_under_a_gibibyte(tmp_path, rng):
    names = [*COLOURS, *"xyz"]
    responses = {name: cameras.flawed_response(4096, 12, rng) for name in names}
    write_responses(tmp_path / "columns.csv", responses)
    keys = {"bands": names, "width": 4096, "interleave": "line", "column_tables": "columns.csv"}
    keys["band_offsets"] = list(range(0, 280, 40))
    (tmp_path / "m.toml").write_text(mission_text(CAMERA | keys))
    tile = in_twelve_bits(cloudy(1000, 1024).pixels[[0, 1, 2, 3, 1, 2, 3]] / 1e4)
    rows = cameras.through_columns(np.tile(tile, (1, 1, 4)), list(responses.values()), 12)
    with (tmp_path / "a.raw").open("wb") as file:
        file.writelines([rows.transpose(1, 0, 2).astype("<u2").tobytes()] * 40)
    mission, rhb, picture = ("--mission", tmp_path / "m.toml"), "scene.rhb", tmp_path / "out.tif"
    costs = {
        "run": cost("run", tmp_path / "a.raw", "--out", tmp_path, "--engine", "golden", *mission),
        "decode": cost("decode", tmp_path / rhb, "--out", picture),
        "publish": cost("publish", tmp_path / rhb, "--out", tmp_path / "catalogue", *mission),
    }
    print({name: "{:.0f} MiB, {:.1f} CPU s".format(*used) for name, used in costs.items()})
    started = time.process_time()
    like_ours = {"compress": "deflate", "level": 1, "predictor": "yes", "resampling": "average"}
    copy(picture, tmp_path / "cog.tif", driver="COG", bigtiff="if_safer", **like_ours)
    print(f"GDAL's own conversion: {time.process_time() - started:.1f} CPU s")
    with opened(picture) as decoded, opened(tmp_path / "catalogue/scene/image.tif") as published:
        assert published.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert published.shape == decoded.shape
        for top in range(0, 40_000, 1000):
            assert (decoded.read(window=Window(0, top, 4096, 1000)) == rows).all()
    shutil.rmtree(tmp_path)
    assert max(mebibytes for mebibytes, _ in costs.values()) < 1024
