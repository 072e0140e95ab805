"""Records that were spoilt on board, before their CRC was taken."""

import subprocess

import numpy as np
import pytest

from cloudsieve import publish, run
from cloudsieve.errors import Mismatch
from cloudsieve.ground.masks import CORRUPT
from cloudsieve_golden.formats import checksums, records
from cloudsieve_golden.formats.records import Kind, Place
from tests.host.ground.test_decode import saved, with_hole
from tests.host.ground.test_partial import without
from tests.host.making import bare_scene, cloudy, command, decoded, read, rhb_of


def spoilt(data, target, change):
    """The file, with one record's payload changed under a good CRC."""
    framed = records.frame(target.kind, target.address, change(target.payload), target.part)
    return data[: target.offset] + framed + data[target.offset + target.size :]


def packet(data, place):
    return next(r for r in records.scan(data) if r[:2] == (Kind.PACKET, place.address))


def flipping(bit):
    def change(payload):
        at, within = divmod(bit % (8 * len(payload)), 8)
        return payload[:at] + bytes([payload[at] ^ 1 << within]) + payload[at + 1 :]

    return change


def drawn_file(rng):
    depth, signed = rng.choice([8, 12, 16]), rng.random() < 0.3
    bands = np.arange(rng.choice([1, 4, 5])) % 4
    scene = cloudy(100, 270).crop(0, 0, rng.integers(33, 100), rng.choice([20, 270]))
    if depth < 16 or signed or len(bands) != 4:
        pixels = (scene.pixels[bands] >> 16 - depth).astype(int) - 9 * signed
        pixels = pixels.astype(f"{'ui'[signed]}{-(-depth // 8)}")
        scene = bare_scene(pixels, "abcde"[: len(bands)], depth=int(depth))
    if rng.random() < 0.5:
        scene = with_hole(scene, int(rng.choice([0, 100])))
    bound = int(rng.choice([0, 0, 2]))
    options = {"wavelet": str(rng.choice(["53", "53", "haar"])), "max_cloud": 1}
    if rng.random() < 0.3:
        options["segment_rows"] = 64
    return rhb_of(scene, ["3,20,9,9"] * (rng.random() < 0.3), max_error=bound, **options), bound


def check_flips(seed):
    rng = np.random.default_rng(seed)
    data, bound = drawn_file(rng)
    right, _, missing = decoded(data)
    assert not missing.any()
    from_fpga = [r for r in records.scan(data) if r.kind >= Kind.NO_DATA and r.payload]
    for _ in range(8):
        target = from_fpga[rng.integers(len(from_fpga))]
        pixels, _, missing = decoded(spoilt(data, target, flipping(int(rng.integers(1 << 20)))))
        # Under a bound, no check can tell no data from a valid sample in the same bin.
        allowed = bound * (target.kind == Kind.NO_DATA)
        assert np.abs(pixels.astype(int) - right)[:, missing == 0].max(initial=0) <= allowed


@pytest.mark.parametrize("seed", range(12))
def test_no_flipped_bit_gives_a_wrong_sample_that_is_not_marked(seed):
    check_flips(seed)


@pytest.mark.campaign
def test_nor_do_four_thousand_more():
    for seed in range(12, 512):
        print("seed", seed)
        check_flips(seed)


def test_a_failed_checksum_marks_its_own_rows_and_both_commands_say_so(tmp_path):
    data = rhb_of(cloudy(120, 300), blank=False)
    path = saved(tmp_path, spoilt(data, packet(data, Place(4, 1, 2, 3)), flipping(-1)))
    arguments = command("decode", path, "--out", tmp_path / "a.tif")
    said = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    expected = np.zeros((120, 300), np.uint8)
    expected[64:96, 256:] = CORRUPT
    np.testing.assert_array_equal(read(tmp_path / "a.mask.tif")[1], expected)
    assert "1,408 pixels fail their checksum" in said and "not complete" not in said
    (entry,) = publish(path, tmp_path / "out").scenes
    np.testing.assert_array_equal(read(tmp_path / "out/scene/mask.tif")[1], expected)
    assert entry.notes[0] in said and entry.arrived == pytest.approx((expected == 0).mean())


def test_rows_beside_a_hole_are_trusted_only_while_no_checksum_of_their_strip_fails():
    lost = Kind.PACKET, Place(4, 0, 1, 0).address
    data = without(rhb_of(cloudy(200, 40), blank=False), lambda r: r[:2] == lost)
    assert decoded(data)[2][[10, 40, 80, 110, 170], 0].tolist() == [0, 1, 0, 0, 0]
    missing = decoded(spoilt(data, packet(data, Place(4, 0, 5, 0)), flipping(-1)))[2]
    assert missing[[40, 80, 110, 170], 0].tolist() == [1, CORRUPT, 0, CORRUPT]


@pytest.mark.parametrize("options", [{}, {"wavelet": "haar"}, {"max_error": 0, "levels": 2}])
def test_a_strip_that_does_not_decode_is_blurred_and_marked(options):
    scene = cloudy(60, 300)
    data = rhb_of(scene, blank=False, **options)
    last = list(records.scan(data))[-1]
    pixels, _, missing = decoded(spoilt(data, last, lambda p: p[:-4] + b"\xff" * 4))
    assert (missing[:, 256:] == CORRUPT).all() and not missing[:, :256].any()
    assert np.corrcoef(pixels[..., 256:].ravel(), scene.pixels[..., 256:].ravel())[0, 1] > 0.9


def test_the_decoders_own_errors_are_not_printed(tmp_path):
    data = rhb_of(cloudy(), blank=False)
    for resolution in (4, 3):
        data = spoilt(
            data, packet(data, Place(resolution, 0, 0, 0)), lambda p: p[:-4] + b"\xff" * 4
        )
    arguments = command("decode", saved(tmp_path, data), "--out", tmp_path / "a.tif")
    said = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "10,752 pixels fail" in said.stdout
    assert all(line.startswith("Decoding") for line in said.stderr.splitlines())


@pytest.mark.parametrize("change", [lambda payload: b"", lambda payload: payload[:-1]])
def test_a_wrong_no_data_record_is_marked(change):
    data = rhb_of(with_hole(cloudy(), 0), blank=False)
    first = next(r for r in records.scan(data) if r.kind == Kind.NO_DATA)
    missing = decoded(spoilt(data, first, change))[2]
    assert (missing[:32] == CORRUPT).all() and not missing[32:].any()


def test_a_run_fails_if_its_checksums_are_wrong(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "of", lambda *_: bytes(checksums.BYTES))
    with pytest.raises(Mismatch, match="a checksum fails"):
        run(cloudy(), tmp_path, engine="golden")
