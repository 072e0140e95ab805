"""Manifests, and the three data sets in small copies of their makers' layouts."""

import math
import shutil

import numpy as np
import pytest

from cloudsieve.errors import BadInput
from cloudsieve.learning.cloud.evaluate import evaluate
from cloudsieve.scenes import capture_of
from cloudsieve.scenes.datasets.catalogue import fingerprint, open_dataset
from cloudsieve.scenes.datasets.entries import Entry, Label, Reading
from cloudsieve.scenes.datasets.manifest import read_manifest
from tests.host.learning.making import write_image

CLEAR, CLOUD, SNOW, UNLABELLED = Label
SCENE_38 = "LC08_L1TP_002053_20160520_20170324_01_T1"


def write_mtl(path, scene, sun=30.0):
    lines = ['SPACECRAFT_ID = "LANDSAT_8"', f"SUN_ELEVATION = {sun:.8f}"]
    for band in range(1, 10):
        lines.append(f'FILE_NAME_BAND_{band} = "{scene}_B{band}.TIF"')
        lines.append(f"REFLECTANCE_MULT_BAND_{band} = 2.0000E-05")
        lines.append(f"REFLECTANCE_ADD_BAND_{band} = -0.100000")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("GROUP = L1_METADATA_FILE\n" + "".join(f"    {x}\n" for x in lines) + "END\n")


def landsat_band(number, shape):
    return np.full(shape, 10_000 + 100 * number, np.uint16)


def assert_landsat_under_a_30_degree_sun(scene):
    capture = capture_of(scene)
    for role, number in {"blue": 2, "green": 3, "red": 4, "nir": 5}.items():
        band = capture.find(role)
        zero, gain = capture.calibration(band)
        reflectance = (int(scene.pixels[band, -1, -1]) - zero / 256) * gain / 2**32
        assert reflectance == pytest.approx(2 * (0.1 + 0.002 * number), rel=1e-3)


@pytest.mark.parametrize("archive", ["authors", "usgs"])
def test_sparcs(tmp_path, archive):
    classes = np.arange(7, dtype=np.uint8).repeat(5)[None].repeat(20, 0)
    for row in range(5):
        scene, folder = f"LC800108{row}2013365LGN00", tmp_path / "sending"
        bands = [landsat_band(number, classes.shape) for number in (1, 2, 3, 4, 5, 6, 7, 9, 10, 11)]
        write_image(folder / f"{scene}_18_data.tif", bands)
        write_image(folder / f"{scene}_18_qmask.tif", bands[0])
        if archive == "authors":
            write_image(folder / f"{scene}_18_labels.tif", classes)
            write_mtl(folder / f"{scene}_18_mtl.txt", scene)
        else:
            palette = {code: (40 * code, 0, 0) for code in range(7)}
            write_image(folder / f"{scene}_18_mask.png", classes, "PNG", palette)
            write_mtl(folder / f"{scene}_mtl.txt", scene)
    assert len(open_dataset(tmp_path, "train")) == 4
    (entry,) = open_dataset(tmp_path, "test")
    scene, labels = entry.read(Reading())
    assert_landsat_under_a_30_degree_sun(scene)
    assert labels[0, ::5].tolist() == [CLEAR, CLEAR, CLEAR, SNOW, CLEAR, CLOUD, CLEAR]
    assert evaluate(tmp_path).groups["sparcs"].blanked["snow"].of == 100


def test_l8_biome(tmp_path):
    mask = np.array([0, 64, 128, 192, 255], np.uint8).repeat(4)[None].repeat(18, 0)
    for place, scene in (("Barren/BC", "LC80420082013220LGN00"), ("BC", "LC80500092014231LGN00")):
        folder = tmp_path / place / scene
        for number in range(1, 12):
            band = landsat_band(number, (36, 40) if number == 8 else mask.shape)
            write_image(
                folder / f"{scene}_B{number}.TIF", band if number == 8 else band * (mask > 0)
            )
        write_image(folder / f"{scene}_fixedmask.img", mask, "ENVI")
        write_mtl(folder / f"{scene}_MTL.txt", scene)
    entries = open_dataset(tmp_path)
    assert {entry.group for entry in entries} == {"Barren", "biome"}
    scene, labels = entries[0].read(Reading())
    assert_landsat_under_a_30_degree_sun(scene)
    assert labels[0, ::4].tolist() == [UNLABELLED, CLEAR, CLEAR, CLOUD, CLOUD]
    blanked = evaluate(tmp_path, split="all", groups=["Barren"]).overall.blanked
    assert blanked["clear"].of == blanked["cloud"].of == 18 * 8


@pytest.mark.parametrize("zero_is_white", [False, True])
def test_38_cloud(tmp_path, rng, zero_is_white):
    side, truth = 16, rng.random((27, 44)) < 0.5
    padded = np.pad(truth.astype(np.uint8), ((2, 3), (2, 2)), constant_values=UNLABELLED)
    training, testing = tmp_path / "38-Cloud_training", tmp_path / "38-Cloud_test"
    names = [f"patch_{n + 1}_{n // 3 + 1}_by_{n % 3 + 1}_{SCENE_38}" for n in range(6)]
    for number, role in enumerate(("blue", "green", "red", "nir"), 2):
        band = landsat_band(number, (side, side))
        for name in names:
            write_image(testing / f"test_{role}" / f"{role}_{name}.TIF", band)
        write_image(training / f"train_{role}" / f"{role}_patch_1_1_by_1_OTHER.TIF", band)
    write_image(
        training / "train_gt" / "gt_patch_1_1_by_1_OTHER.TIF", np.eye(side, dtype="u1") * 255
    )
    options = {"nbits": 1, "photometric": "MINISWHITE"} if zero_is_white else {}
    whole = testing / "Entire_scene_gts" / f"edited_corrected_gts_{SCENE_38}.TIF"
    write_image(whole, (truth ^ zero_is_white).astype(np.uint8), **options)
    write_mtl(tmp_path / "38-Cloud_95-Cloud_Test_Metadata_Files" / f"{SCENE_38}_MTL.txt", SCENE_38)

    read = [entry.read(Reading()) for entry in open_dataset(tmp_path, "test")]
    assert_landsat_under_a_30_degree_sun(read[0][0])
    labels = [labels for _, labels in read]
    assert np.array_equal(np.block([labels[:3], labels[3:]]), padded)
    result = evaluate(tmp_path)
    assert list(result.scenes) == [SCENE_38]
    assert result.overall.blanked["cloud"].of == truth.sum()

    (patch,) = open_dataset(tmp_path, "train")
    with pytest.raises(BadInput, match=r"OTHER_MTL\.txt"):
        patch.read(Reading())
    assert np.array_equal(patch.read(Reading(sun_elevation=30))[1], np.eye(side))


def test_a_real_38_cloud_patch(shared_data, tmp_path):
    for file in (shared_data / "as-published" / "38-cloud").iterdir():
        folder = tmp_path / "38-Cloud_training" / f"train_{file.name.split('_')[0]}"
        folder.mkdir(parents=True)
        shutil.copy(file, folder)
    result = evaluate(tmp_path, split="train", reading=Reading(sun_elevation=60))
    assert result.overall.pixels["kappa"].value > 0.6


@pytest.mark.parametrize(
    "text",
    [
        "image,label,split\na/1.tif,a/1.png,train\nb 2.tif,,none\n",
        "\ufeffImage; Label ;SPLIT\r\na\\1.tif; a\\1.png ;Training\r\n;;\r\nb 2.tif;;\r\n",
        'Ours\n\nsplit\tcloud\tlabel\timage\ntrain\t0,5\t"a/1.png"\ta/1.tif\nnone\t\t\tb 2.tif',
    ],
)
def test_a_manifest_as_people_save_it(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode())
    assert read_manifest(tmp_path / "m.csv") == [
        Entry("a/1.tif", tmp_path / "a/1.tif", tmp_path / "a/1.png", "train", "a"),
        Entry("b 2.tif", tmp_path / "b 2.tif", None, "none", tmp_path.name),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "header row"),
        (b"image,label\n", "no images"),
        ("image,label\na,b".encode("utf-16"), "UTF-8"),
        (b"image,label,split\na,b,trian", "line 2: the split is 'trian'"),
        (b"image,label,split\na,b,", "line 2: the split is ''"),
        (b"image,label,split\na,b,train\n./a,b,test", "twice, in lines 2 and 3"),
        (b"image,label\na,1,b", "more values than columns"),
        (b"image,label,label\na,b,c", "two columns"),
        (b"image,label,split\na,b,train", "no labelled images in the split 'test'"),
        (b"image,label,split\na,b,test", "does not exist"),
        (b"image,label,split,scene\na,b,train,x\nc,d,test,x", "in two splits"),
        (b"image,mask\na,b", "no labelled images"),
    ],
)
def test_a_bad_manifest_is_explained(tmp_path, text, message):
    (tmp_path / "manifest.csv").write_bytes(text)
    with pytest.raises(BadInput, match=message):
        open_dataset(tmp_path, "test")


@pytest.mark.parametrize(
    ("values", "no_data", "expected"),
    [
        ([0, 1, 2], None, [CLEAR, CLOUD, SNOW]),
        ([0, 255], None, [CLEAR, CLOUD]),
        ([0, 255], 255, [CLEAR, UNLABELLED]),
        ([0, 1], 0, [CLEAR, CLOUD]),
        ([0, 1, 255], None, "value 255"),
        ([0, 3], None, "value 3"),
    ],
)
def test_label_values(tmp_path, values, no_data, expected):
    label = write_image(tmp_path / "l.tif", np.array([values], np.uint8), nodata=no_data)
    entry = Entry("a", tmp_path, label)
    if isinstance(expected, str):
        with pytest.raises(BadInput, match=expected):
            entry.read_labels()
    else:
        assert entry.read_labels()[0].tolist() == expected


def test_a_bad_label_file_is_explained(dataset, tmp_path):
    image = open_dataset(dataset)[0].image
    small = write_image(tmp_path / "small.tif", np.zeros((2, 3), np.uint8))
    for label, message in ((small, "is 3 x 2"), (image, "one band"), (dataset, "not an image")):
        with pytest.raises(BadInput, match=message):
            Entry("a", image, label).read(Reading())


def test_the_fingerprint_follows_files_and_settings(tmp_path):
    entries = [Entry("a", tmp_path / "a", None)]
    (tmp_path / "a").write_text("one")
    first = fingerprint(entries, math.pi)
    assert first == fingerprint(entries, math.pi) != fingerprint(entries, math.e)
    (tmp_path / "a").write_text("another")
    assert first != fingerprint(entries, math.pi)
