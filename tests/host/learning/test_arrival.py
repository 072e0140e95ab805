"""Scoring and training on scenes that have come down only in part."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve import Mission, Reading, decode, evaluate, evaluate_detector, generate_scene
from cloudsieve.errors import BadInput
from cloudsieve.learning.arrival import MIN_SIDE, arrived_parts, rectangles
from cloudsieve.scenes import write_scene
from cloudsieve.scenes.datasets.catalogue import open_dataset
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.records import Kind, Place
from tests.host.learning.making import write_image
from tests.host.making import command, decoded, rhb_of

KEPT = {"max_cloud": 1, "blank": False}
SCENE, CLOUD = generate_scene(320, 600, seed=2, cloud=0.4)


def received(data, arrives):
    """The file without the packets that ``arrives`` refuses."""
    return b"".join(
        data[record.offset : record.offset + record.size]
        for record in records.scan(data)
        if record.kind != Kind.PACKET or arrives(Place.at(record.address))
    )


@pytest.fixture(scope="module")
def whole():
    return rhb_of(SCENE, **KEPT)


def listed(folder, **images):
    """A manifest of these `.rhb` files, which are also decoded as NAME.tif."""
    write_image(folder / "label.png", CLOUD.astype(np.uint8), "PNG")
    for name, data in images.items():
        (folder / f"{name}.rhb").write_bytes(data)
        decode(folder / f"{name}.rhb", folder / f"{name}.tif")
    for suffix in ("rhb", "tif"):
        rows = "".join(f"{name}.{suffix},label.png\n" for name in images)
        (folder / f"{suffix}.csv").write_text(f"image,label\n{rows}")
    return folder / "rhb.csv", folder / "tif.csv"


@given(st.integers(1, 9), st.integers(1, 9), st.floats(0, 1), st.integers(0, 10**6))
def test_rectangles_cover_the_set_pixels_once(height, width, share, seed):
    flags = np.random.default_rng(seed).random((height, width)) < share
    covered = np.zeros(flags.shape, int)
    for window in rectangles(flags):
        covered[window] += 1
    assert np.array_equal(covered, flags)


def test_an_area_is_not_cut_by_another_below_it():
    flags = np.zeros((9, 9), bool)
    flags[:3, :8] = flags[5:, 2:5] = True
    assert list(rectangles(flags)) == [np.s_[5:9, 2:5], np.s_[0:3, 0:8]]


def test_only_the_pixels_that_arrived_are_read(whole, tmp_path):
    holed = received(whole, lambda place: place.strip and (place.resolution, place.row) != (4, 4))
    final = decoded(holed)[2] == 0
    assert 0.2 < final.mean() < 0.6
    for manifest in listed(tmp_path, a=holed):
        left_out, seen = {}, np.zeros_like(final)
        for entry, scene, labels in arrived_parts(
            open_dataset(manifest), Reading(), left_out=left_out
        ):
            top, left = map(int, entry.name.split("+")[1:])
            window = np.s_[top : top + scene.height, left : left + scene.width]
            assert np.array_equal(scene.pixels, SCENE.pixels[:, *window])
            assert np.array_equal(labels, CLOUD[window])
            seen[window] = True
        assert np.array_equal(seen, final)
        assert left_out == {entry.scene_id: pytest.approx(1 - final.mean())}


def test_a_whole_file_scores_as_its_scene_and_a_preview_counts_for_nothing(whole, tmp_path):
    manifests = listed(tmp_path, whole=whole, preview=received(whole, lambda place: False))
    write_scene(SCENE, tmp_path / "scene.tif")
    (tmp_path / "manifest.csv").write_text("image,label\nscene.tif,label.png\n")
    expected = evaluate(tmp_path).overall
    for manifest in manifests:
        result = evaluate(manifest)
        assert result.overall == expected
        assert result.not_arrived == {f"preview.{manifest.stem}": 1}
    assert evaluate_detector(manifests[0]).scenes.flagged["ordinary"][1] == 1
    printed = subprocess.run(command("eval", manifests[0]), capture_output=True, text=True).stdout
    assert "has not arrived whole: 100.0% of preview.rhb" in printed


def test_a_mosaic_arrives_in_its_planes_pixels(tmp_path):
    mosaic = SCENE.pixels[0, :128]
    write_image(tmp_path / "raw.tif", mosaic)
    mission = Mission.model_validate({"camera": {"bayer": "rggb", "scale": 1e-4}})
    planes = Reading(mission).scene(tmp_path / "raw.tif")
    right_strip = received(rhb_of(planes, **KEPT), lambda place: place.strip == 1)
    (tmp_path / "a.rhb").write_bytes(right_strip)
    write_image(tmp_path / "a.png", CLOUD[:128].astype(np.uint8), "PNG")
    (tmp_path / "manifest.csv").write_text("image,label\na.rhb,a.png\n")
    [(_, scene, labels)] = arrived_parts(open_dataset(tmp_path), Reading(mission))
    assert np.array_equal(scene.pixels, planes.pixels[:, :, 256:])
    assert np.array_equal(labels, CLOUD[:128:2, 512::2])


def test_a_picture_that_cannot_be_trusted_is_refused(whole, tmp_path):
    files, pictures = listed(tmp_path, a=received(whole, lambda place: place.resolution < 4))
    with pytest.raises(BadInput, match=f"no area of {MIN_SIDE} x {MIN_SIDE} pixels has arrived"):
        evaluate(files)
    with pytest.raises(BadInput, match="in a manifest"):
        evaluate(tmp_path / "a.rhb")
    (tmp_path / "b.rhb").write_bytes(rhb_of(replace(SCENE, pixels=SCENE.pixels[:, :40, :40])))
    decode(tmp_path / "b.rhb", tmp_path / "b.tif").mask.replace(tmp_path / "a.mask.tif")
    with pytest.raises(BadInput, match="not the size"):
        evaluate(pictures)
    (tmp_path / "a.mask.tif").unlink()
    with pytest.raises(BadInput, match=r"put a\.mask\.tif beside it"):
        evaluate(pictures)
