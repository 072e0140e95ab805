"""The CCSDS 123 figures of docs/figures.md. With -s the campaign prints them."""

import numpy as np
import pytest

from cloudsieve import read_scene
from cloudsieve.benchmarks.lossy_codecs import jpeg_ls
from cloudsieve.operations.baselines import payload_bytes
from cloudsieve_golden.formats.records import Kind, scan
from tests.host.ccsds123 import row_bits
from tests.host.making import decoded, rhb_of

pytestmark = pytest.mark.campaign
DEPTH, SEGMENT_ROWS, LOSS, PAYLOAD = 14, 32, 0.02, payload_bytes(1024, 1024)
CLOSE = 0.01  # In reflectance.
# Bits a sample by a separate model, which agreed with NTNU's verification model within 0.02%.
CHECKED = {"biome": 6.87, "oncloudn": 7.83}


def rows_before_a_loss(bits):
    """The expected share. A stream decodes up to its first lost packet."""
    return np.mean((1 - LOSS) ** np.ceil(bits.cumsum() / 8 / PAYLOAD))


def after_loss(data, scene, rng):
    """The share of a file's pixels that are exact, and of those that are `CLOSE` in every band."""
    arrived = np.repeat(rng.random(len(data) // PAYLOAD + 1) >= LOSS, PAYLOAD)[: len(data)]
    header = next(record for record in scan(data) if record.kind == Kind.HEADER)
    arrived[: header.size] = True  # It is sent twice, and both are lost once in 2,500 scenes.
    picture, _, missing = decoded((np.frombuffer(data, np.uint8) * arrived).tobytes())
    errors = np.abs(picture.astype(int) - scene.pixels[:, :, :]).T * scene.calibration.scales
    return (missing == 0).mean(), (errors.max(axis=-1) <= CLOSE).mean()


@pytest.mark.parametrize("folder", CHECKED)
def test_ccsds_123_is_smaller_but_a_lost_packet_leaves_less_of_a_picture(shared_data, folder, rng):
    figures = []
    for path in sorted((shared_data / folder).glob("*.tif")):
        scene = read_scene(path)
        pixels = np.asarray(scene.pixels[:, :, :])
        assert pixels.max() < 1 << DEPTH
        data = rhb_of(scene, max_cloud=1, blank=False)
        whole = row_bits(pixels, DEPTH)
        cut = [row_bits(x, DEPTH) for x in np.split(pixels, scene.height // SEGMENT_ROWS, axis=1)]
        exact, close = np.mean([after_loss(data, scene, rng) for _ in range(10)], axis=0)
        figures.append({
            "CCSDS 123, bits": whole.sum() / pixels.size,
            "CCSDS 123 in segments, bits": np.sum(cut) / pixels.size,
            "JPEG-LS, bits": jpeg_ls(pixels, 0).bits_a_sample,
            "ours, bits": 8 * len(data) / pixels.size,
            "CCSDS 123, exact": rows_before_a_loss(whole),
            "CCSDS 123 in segments, exact": np.mean([rows_before_a_loss(x) for x in cut]),
            "ours, exact": exact,
            "ours, close": close,
        })  # fmt: skip
    means = {name: np.mean([each[name] for each in figures]) for name in figures[0]}
    print(f"\n{len(figures)} scenes", *(f"{k}: {v:.3f}" for k, v in means.items()), sep="\n  ")
    assert means["CCSDS 123, bits"] == pytest.approx(CHECKED[folder], rel=0.005)
    assert means["ours, bits"] < 1.16 * means["CCSDS 123, bits"]
    assert means["ours, close"] > means["CCSDS 123 in segments, exact"] > means["ours, exact"]
