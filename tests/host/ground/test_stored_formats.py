"""Files of every version must stay readable, and the documented bytes must stay true."""

import re
import shutil
import tomllib
import zlib
from pathlib import Path

import numpy as np

from cloudsieve import decode, downlink, load_mission, receive
from cloudsieve.ground.receive import intact_packets
from cloudsieve.ground.rhb import open_rhb
from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.coding.parameters import BLOCK_ROWS
from cloudsieve_golden.formats import header, records
from cloudsieve_golden.formats.fields import BandFields, SceneFields
from cloudsieve_golden.formats.records import Place
from tests.host.making import opened, read

SAMPLES = Path(__file__).with_name("samples")
PAGE = (Path(__file__).parents[3] / "docs" / "rhb.md").read_text(encoding="utf-8")


def test_a_version_1_rhb_decodes(tmp_path):
    result = decode(SAMPLES / "version-1.rhb", tmp_path / "out.tif")
    with np.load(SAMPLES / "version-1.npz") as source, opened(result.image) as file:
        np.testing.assert_array_equal(file.read(), source["pixels"] * (source["mask"] != 2))
        np.testing.assert_array_equal(read(result.mask)[0], source["mask"])
        assert file.descriptions == ("nir", "red", "blue", "green")
        assert (file.crs, file.scales[0], file.nodata) == ("EPSG:32631", 0.0256, 255)
    assert result.blanked_pixels and not result.incomplete_pixels


def test_version_1_space_packets_are_received(tmp_path):
    (file,) = receive([SAMPLES / "version-1.bin"], tmp_path).files
    assert file.path.read_bytes() == (SAMPLES / "version-1.rhb").read_bytes()


def version_3_pixels():
    """Five bands: sea above, cloud below, and a corner of no data, whose value is 9."""
    band, row, column = np.indices((5, 70, 40))
    pixels = np.where(row < 40, 900 - 170 * band, 6000) + (row * column + band) % 7
    return np.where(row + column < 6, 9, pixels).astype(np.uint16)


def test_a_version_3_rhb_decodes_and_its_checksums_are_as_the_page_says(tmp_path):
    path, pixels = SAMPLES / "version-3.rhb", version_3_pixels()
    result = decode(path, tmp_path / "out.tif")
    np.testing.assert_array_equal(read(result.image), pixels)
    assert (result.regions, result.incomplete_pixels) == (1, 0)
    with open_rhb(path) as rhb:
        assert rhb.version == 3 and rhb.part(1).water.any()
    found = {r.address: r.payload[-2:] for r in records.scan(path.read_bytes()) if r.part == 1}
    for band, row in np.ndindex(5, 2):
        rows = pixels[band, 32 * row : 32 * row + 32].astype("<u2").tobytes()
        crc = zlib.crc32(rows, 4 * row + band % 4)
        assert found[Place(4, 0, row, band).address] == crc.to_bytes(4, "little")[:2]


def test_version_3_space_packets_are_received_and_their_parity_mends_a_loss(tmp_path):
    packets = [packet for _, packet in intact_packets(SAMPLES / "version-3.bin", 0x100)]
    (tmp_path / "heard.bin").write_bytes(b"".join(packets[:1] + packets[2:]))
    received = receive([tmp_path / "heard.bin"], tmp_path / "ground")
    assert packets[0][6] == 3 and received.recovered_packets == 1
    assert received.files[0].path.read_bytes() == (SAMPLES / "version-3.rhb").read_bytes()


def test_a_ground_folder_of_release_0_4_is_completed(tmp_path):
    ground, board = shutil.copytree(SAMPLES / "ground-0.4.0", tmp_path / "ground"), "version-2.rhb"
    sent = downlink([SAMPLES / board], tmp_path / "rest.bin", requests=ground / "missing.json")
    (file,) = receive([sent.out], ground).files
    assert file.path.read_bytes() == (SAMPLES / board).read_bytes() and not file.damaged
    assert sent.bytes < file.size


def test_a_version_1_mission_keeps_every_value():
    path = SAMPLES / "version-1.toml"
    written, mission = tomllib.loads(path.read_text()), load_mission(path)
    written["screening"]["sure_share"] = 0.75  # Its model's.
    for name in ("coding", "screening", "link"):
        assert getattr(mission, name).model_dump(exclude_unset=True) == written[name]
    assert mission.camera.model_fields_set == set(written["camera"])
    assert mission.camera.scale == (0.00031, 0.00029, 0.0003)
    assert mission.passes[0].model_dump() == written["passes"][0]
    assert mission.frames[0].model_dump(exclude_unset=True) == written["frames"][0]


def test_a_version_3_mission_keeps_every_value():
    path = SAMPLES / "version-3.toml"
    kept = load_mission(path).model_dump(mode="json", exclude_unset=True)
    written = tomllib.loads(path.read_text())
    written["coding"]["max_error"] = [0]
    assert kept == written


def test_the_page_gives_every_header_field_at_its_offset():
    parts = SceneFields, BandFields, header.VerdictFields
    fields = [(str(getattr(p, name).offset), name) for p in parts for name, _ in p._fields_]
    assert re.findall(r"(?m)^ *(\d+)  +\S+ +(\w+)", PAGE.split("## ")[2]) == fields


def test_the_page_gives_the_packet_heights_and_the_lifting_steps():
    words = " ".join(PAGE.split())
    assert "span {}, {}, {} and {} rows".format(*(n << m for m, n in BLOCK_ROWS.items())) in words
    for parity, *terms, mirror in SCHEMES["haar"].steps + SCHEMES["sym2"].steps:
        cells = ("even", "odd")[parity], *terms, ("zero", "mirrored")[mirror]
        assert " ".join(map(str, cells)) in words
