"""The paper's autoencoder, and scenes coded with it."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cloudsieve import autodecode, autoencode, generate_scene
from cloudsieve.errors import BadInput
from cloudsieve.scenes import write_scene
from cloudsieve.studies.autoencoder.codec import LATENT_VALUES, Codec, scaled
from tests.host.making import model_file, opened, read

SAMPLES = Path(__file__).with_name("samples")
BLOCK_MEANS = SAMPLES / "version-1.onnx"  # The format's sample: it keeps the means of 4 x 4 blocks.


@pytest.fixture(scope="module")
def network():
    torch = pytest.importorskip("torch", reason="needs the studies extra")
    from cloudsieve.studies.autoencoder.network import Autoencoder

    patches = [scaled(generate_scene(256, 256, seed=n)[0].pixels[2])[0] for n in range(8)]
    network = Autoencoder().eval()
    network.start_from(torch.from_numpy(np.array(patches))[:, None])
    return network


def test_the_encoder_is_the_papers(network):
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        latents = network[0](torch.zeros(1, 1, 256, 256))
    assert latents.shape == (1, 128, 8, 8) and latents.numel() == LATENT_VALUES
    assert round(counter.get_total_flops() / 2e6) == 434


def test_it_starts_as_a_good_coder_and_its_file_agrees_with_torch(network):
    import torch

    samples = generate_scene(256, 256, seed=20)[0].pixels[2]
    patch, low, high = scaled(samples)
    with torch.no_grad():
        expected = network(torch.from_numpy(patch)[None, None])[0, 0].numpy().clip(0, 1)
    assert np.abs(expected - patch).mean() < 0.02
    codec = Codec(network.to_onnx().SerializeToString())
    np.testing.assert_allclose(codec.picture(codec.latents(patch)), expected, atol=1e-4)
    unpacked = (codec.unpack(codec.pack(samples)) - low) / (high - low)
    assert np.abs(unpacked - expected).mean() < 0.01


@pytest.mark.parametrize(("height", "width"), [(1, 1), (40, 300), (270, 60)])
def test_a_scene_comes_back_in_its_place_with_its_no_data(tmp_path, height, width):
    scene = replace(generate_scene(height, width)[0], fill=0)
    scene.pixels[:, : height // 3, : width // 2] = 0
    write_scene(scene, tmp_path / "in.tif")
    autoencode(tmp_path / "in.tif", tmp_path / "a.cae", model=BLOCK_MEANS)
    autodecode(tmp_path / "a.cae", tmp_path / "out.tif", model=BLOCK_MEANS)
    with opened(tmp_path / "in.tif") as given, opened(tmp_path / "out.tif") as back:
        for tag in ("crs", "transform", "descriptions", "scales", "nodata", "dtypes"):
            assert getattr(given, tag) == getattr(back, tag)
        before, after = given.read().astype(float), back.read()
    np.testing.assert_array_equal(after == 0, before == 0)
    assert np.abs(after - before).mean() < 0.1 * before.mean()


def test_a_version_1_file_decodes(tmp_path):
    autodecode(SAMPLES / "version-1.cae", tmp_path / "out.tif", model=BLOCK_MEANS)
    ramp = np.indices((32, 48)).sum(axis=0) // 4 * 100 + 1000
    np.testing.assert_allclose(read(tmp_path / "out.tif")[0], ramp, atol=110)


def test_damage_and_the_wrong_model_are_refused_and_nothing_is_written(tmp_path, rng):
    whole, out = (SAMPLES / "version-1.cae").read_bytes(), tmp_path / "out" / "a.tif"
    with zipfile.ZipFile(SAMPLES / "version-1.cae") as file:
        inside = file.infolist()[-1].header_offset + 50
    for data in (b"", whole[:-30], whole[:inside] + b"?" + whole[inside + 1 :]):
        (tmp_path / "bad.cae").write_bytes(data)
        with pytest.raises(BadInput, match="damaged"):
            autodecode(tmp_path / "bad.cae", out, model=BLOCK_MEANS)
    other = tmp_path / "other.onnx"
    other.write_bytes(BLOCK_MEANS.read_bytes() + b"\x32\x01x")  # A doc_string is added.
    with pytest.raises(BadInput, match="another model"):
        autodecode(SAMPLES / "version-1.cae", out, model=other)
    with pytest.raises(BadInput, match="not an autoencoder"):
        autodecode(SAMPLES / "version-1.cae", out, model=model_file(tmp_path))
    assert not list(out.parent.glob("*"))
