"""Every scene of the manifest through all three engines, and the sizes and times that they reach.

Run with ``pytest -m campaign -s tests/host/pipeline/test_every_scene.py`` to see the figures.
"""

import csv
import subprocess
import time
from collections import Counter
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest

from cloudsieve import Mission, decode, info, read_scene, run
from cloudsieve.models import mission_model
from cloudsieve.scenes import capture_of
from cloudsieve_golden.coding.parameters import STRIP_WIDTHS
from cloudsieve_golden.screening.decision import screen, stand_in
from cloudsieve_golden.screening.survey import survey
from tests.host.making import assert_stock_decoders_give, command, read

pytestmark = pytest.mark.campaign


@pytest.fixture
def images(shared_data):
    """Smallest first, so that a run which is cut short has covered the most scenes."""
    with (shared_data / "manifest.csv").open() as manifest:
        rows = sorted(
            csv.DictReader(manifest), key=lambda row: int(row["width"]) * int(row["height"])
        )
    return [shared_data / row["image"] for row in rows]


def test_the_three_engines_write_the_same_file_and_it_decodes_exactly(images, tmp_path):
    for image in images:
        summary = run(image, tmp_path / "hardware")
        rhb = tmp_path / "hardware" / "scene.rhb"
        assert summary.bit_exact is True and summary.cloud_fraction is not None, image
        for engine in ("golden", "flight"):
            run(image, tmp_path / engine, engine=engine)
            assert rhb.read_bytes() == (tmp_path / engine / "scene.rhb").read_bytes(), image
        if summary.decision == "keep":
            expected = read(image) * (read(tmp_path / "hardware" / "mask.tif") != 2)
            assert np.array_equal(read(decode(rhb, tmp_path / "out.tif").image), expected), image
            stream = decode(rhb, tmp_path / "out.j2c")
            assert not stream.transcoded, image
            assert_stock_decoders_give(stream.image, expected)
        print(image.name, summary.decision, summary.fpga_cycles, summary.arm_cycles, flush=True)


def test_the_strip_width_never_shows(images):
    model = mission_model(Mission())
    for scene in map(read_scene, images):
        capture, found = capture_of(scene), set()
        for width in STRIP_WIDTHS:
            narrowed = replace(capture, coding=replace(capture.coding, strip_width=width))
            surveyed = survey(narrowed.coding, scene.pixels, stand_in(narrowed))
            classes = screen(narrowed, surveyed, model).classes
            found.add((surveyed.mll.tobytes(), surveyed.texture.tobytes(), classes.tobytes()))
        assert len(found) == 1, scene.name


def test_unblanked_files_are_nearly_as_small_as_openjphs(images, tmp_path):
    sizes, mission = Counter(), Mission().override(blank=False, max_cloud=1)
    for image in images:
        run(image, tmp_path, mission=mission, engine="golden")
        rhb, pixels = tmp_path / "scene.rhb", read(image)
        ours = decode(rhb, tmp_path / "out.j2c").image
        assert_stock_decoders_give(ours, pixels)
        theirs = imagecodecs.htj2k_encode(
            np.moveaxis(pixels, 0, -1).copy(),
            reversible=True,
            resolutions=4,
            rgb=True,
            planar=False,
        )
        # COD: the colour transform, four levels, and blocks of 2^(4 + 2) each way.
        assert theirs[theirs.index(b"\xff\x52") + 8 :][:4] == bytes([1, 4, 4, 4])
        sizes.update(ours=ours.stat().st_size, openjph=len(theirs))
        if image.parent.name == "sparcs":
            framed = sum(part.bytes for part in info(rhb).parts if part.name != "preview")
            sizes.update(sparcs_rhb=framed, sparcs_codestream=ours.stat().st_size)
    over_openjph = sizes["ours"] / sizes["openjph"] - 1
    framing = sizes["sparcs_rhb"] / sizes["sparcs_codestream"] - 1
    print(f"{dict(sizes)}: {over_openjph:+.2%} over OpenJPH; .rhb adds {framing:.2%} on SPARCS")
    assert over_openjph <= 0.04 and framing <= 0.03


def test_times_of_a_megapixel_scene(images, tmp_path):
    """Printed, not asserted, since they depend on the machine."""
    image = next(image for image in images if image.parent.name == "sparcs")
    for engine in ("golden", "hardware") * 2:
        start = time.perf_counter()
        line = command("run", image, "--out", tmp_path, "--engine", engine, "--max-cloud", 1)
        assert b"Kept." in subprocess.run(line, check=True, capture_output=True).stdout
        print(f"{engine}: {time.perf_counter() - start:.1f} s")
