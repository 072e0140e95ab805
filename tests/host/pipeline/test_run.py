import json
from dataclasses import replace

import numpy as np
import pytest

from cloudsieve import Mission, decode, read_scene, run
from cloudsieve.errors import BadInput, Mismatch
from cloudsieve.scenes import Calibration
from cloudsieve_golden.coding import colour
from tests.host.making import (
    COLOURS,
    CORNERS,
    PAPERS_RULE,
    assert_stock_decoders_give,
    bare_scene,
    cloudy,
    model_file,
    opened,
    read,
    write,
)


def golden_run(scene, out, **options):
    return run(scene, out, engine="golden", mission=Mission().override(**PAPERS_RULE | options))


@pytest.mark.parametrize("corner", CORNERS)
def test_corner_scenes_come_back_exactly(tmp_path, rng, corner):
    pixels = CORNERS[corner](rng).astype(np.uint16)
    golden_run(
        write(tmp_path / "in.tif", pixels, COLOURS[: len(pixels)], 1e-4), tmp_path, max_cloud=1
    )
    mask = read(tmp_path / "mask.tif")[0]
    expected = pixels * (mask != 2)
    result = decode(tmp_path / "scene.rhb", tmp_path / "out.tif")
    np.testing.assert_array_equal(read(result.image), expected)
    np.testing.assert_array_equal(read(result.mask), [mask, 0 * mask])
    assert_stock_decoders_give(decode(tmp_path / "scene.rhb", tmp_path / "out.j2c").image, expected)


def test_the_outputs_agree_with_one_another(tmp_path):
    stages = []
    summary = run(
        cloudy(200, 300),
        tmp_path,
        mission=Mission().override(blank=True),
        engine="golden",
        progress=lambda *call: stages.append(call),
    )
    assert {path.name for path in tmp_path.iterdir()} == {
        "scene.rhb",
        "mask.tif",
        "summary.json",
        "report.html",
    }
    figures = json.loads((tmp_path / "summary.json").read_text())
    with opened(tmp_path / "mask.tif") as file:
        assert (file.count, file.shape, file.crs) == (1, (200, 300), "EPSG:32631")
        mask = file.read(1)
    assert figures["decision"] == "keep"
    assert figures["cloud_fraction"] == (mask > 0).mean() == pytest.approx(0.4, abs=0.15)
    assert figures["blanked_fraction"] == (mask == 2).mean() > 0
    assert figures["rhb_bytes"] == summary.rhb_bytes == (tmp_path / "scene.rhb").stat().st_size
    assert [
        figures[key] for key in ("bit_exact", "fpga_cycles", "arm_cycles", "arm_ram_bytes")
    ] == [None] * 4
    assert {stage for stage, _ in stages} == {stage for stage, done in stages if done == 1}


@pytest.fixture(params=["generated", "real"])
def pixels(request):
    """Reflectance times 10,000."""
    if request.param == "generated":
        return cloudy(400, 400).pixels
    return read(request.getfixturevalue("shared_data") / "oncloudn" / "chip3.tif")


def test_every_form_of_a_scene_gives_the_same_mask(tmp_path, pixels):
    for band, name in enumerate(("B02", "B03", "B04", "B08")):
        write(tmp_path / "folder" / f"{name}.tif", pixels[[band]])
    shuffled = [3, 2, 0, 1]
    forms = [
        read_scene(write(tmp_path / "plain.tif", pixels, COLOURS, 1e-4)),
        read_scene(write(tmp_path / "offset.tif", pixels + 1000, COLOURS, 1e-4, -0.1)),
        read_scene(
            write(tmp_path / "added.tif", pixels + 1000, COLOURS), sensor="sentinel2-offset"
        ),
        read_scene(write(tmp_path / "float.tif", (pixels / 1e4).astype(np.float32), COLOURS)),
        read_scene(
            write(tmp_path / "order.tif", pixels[shuffled], [COLOURS[b] for b in shuffled], 1e-4)
        ),
        read_scene(tmp_path / "folder", sensor="sentinel2"),
    ]
    masks = []
    for scene, colour_transform in [*((form, True) for form in forms), (forms[0], False)]:
        golden_run(scene, tmp_path / "out", colour_transform=colour_transform)
        masks.append(read(tmp_path / "out" / "mask.tif"))
        np.testing.assert_array_equal(masks[-1], masks[0])
    assert set(np.unique(masks[0])) == {0, 1, 2}


def moved_by_a_border(folder, pixels, fill, declared, **options):
    alone = golden_run(write(folder / "alone.tif", pixels, COLOURS, 1e-4), folder, **options)
    padded = np.pad(pixels, ((0, 0), (75, 40), (101, 60)), constant_values=fill)
    path = write(folder / "framed.tif", padded, COLOURS, 1e-4, nodata=declared)
    framed = golden_run(path, folder, **options)
    assert (read(folder / "mask.tif") == 255).sum() == padded[0].size - pixels[0].size
    return abs(framed.cloud_fraction - alone.cloud_fraction)


@pytest.mark.parametrize(("fill", "declared"), [(0, 0), (0, None), (65_535, 65_535)])
def test_no_data_is_left_out_of_the_cloud_fraction(tmp_path, pixels, fill, declared):
    """The threshold model looks at one cell at a time, so this is the pipeline's part alone."""
    assert moved_by_a_border(tmp_path, pixels, fill, declared, model=model_file(tmp_path)) < 0.03


@pytest.mark.parametrize(
    ("scene", "why"),
    [
        (replace(cloudy(), calibration=None), "no calibration"),
        (replace(cloudy(), sun_elevation=4.0), "sun is too low"),
        (
            bare_scene(cloudy().pixels[3:], ["nir"], calibration=Calibration((1e-4,), (0,), "")),
            "lacks a band",
        ),
    ],
)
def test_a_scene_that_cannot_be_screened_is_coded_whole(tmp_path, scene, why):
    summary = golden_run(scene, tmp_path, max_cloud=0)
    assert (summary.decision, summary.cloud_fraction) == ("keep", None) and why in summary.reason
    np.testing.assert_array_equal(
        read(decode(tmp_path / "scene.rhb", tmp_path / "out.tif").image), scene.pixels
    )


def test_a_dropped_scene_ends_after_its_preview(tmp_path):
    summary = golden_run(cloudy(200, 300), tmp_path, max_cloud=0.1)
    assert summary.decision == "drop" and summary.rhb_bytes < 3000
    assert set(np.unique(read(tmp_path / "mask.tif"))) == {0, 1}


@pytest.mark.parametrize(("step", "message"), [(1, "band 0, row 5, column 6"), (4, "RMS error")])
def test_a_file_that_does_not_decode_to_the_scene_is_a_mismatch(
    tmp_path, monkeypatch, step, message
):
    real = colour.to_components

    def spoilt(coding, samples):
        samples = samples.copy()
        samples[0, 5, 6] += 9000
        return real(coding, samples)

    monkeypatch.setattr(colour, "to_components", spoilt)
    with pytest.raises(Mismatch, match=f"ground, decoded pixels.*{message}"):
        golden_run(cloudy(), tmp_path, step=step, blank=False)
    assert json.loads((tmp_path / "summary.json").read_text())["bit_exact"] is False
    assert "Do not trust this file" in (tmp_path / "report.html").read_text()


def test_an_input_is_never_overwritten(tmp_path):
    path = write(tmp_path / "mask.tif", cloudy().pixels)
    with pytest.raises(BadInput, match="would overwrite"):
        golden_run(path, tmp_path)


def test_a_model_for_another_wavelet_is_refused(tmp_path):
    with pytest.raises(BadInput, match="made for --wavelet 53 --levels 4"):
        golden_run(cloudy(), tmp_path, model=model_file(tmp_path), wavelet="haar")
