"""Patches at full resolution, and the U-Nets that read them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve.scenes.datasets.catalogue import open_dataset
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve.studies.patches import Tiling, cut_patches, random_view


@given(st.integers(1, 3000), st.sampled_from([Tiling(384), Tiling(512, 64), Tiling(7, 6)]))
def test_each_pixel_is_scored_in_exactly_one_patch(size, tiling):
    scored = np.zeros(size, int)
    for place, own in tiling.along(size):
        assert scored[place].size == min(size, tiling.side)
        scored[place][own] += 1
    assert (scored == 1).all()


def test_a_patch_is_its_part_of_the_image(dataset):
    entries = open_dataset(dataset, "test")
    with cut_patches(entries, Reading(), Tiling(100, 10)) as patches:
        assert len(patches) == 4 * len(entries)
        for patch in patches:
            (part, labels), (scene, truth) = patch.read(), patch.entry.read(Reading())
            np.testing.assert_array_equal(part.pixels, scene.pixels[:, *patch.place])
            np.testing.assert_array_equal(labels, truth[patch.place])


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 99))
def test_a_view_keeps_the_labels_on_their_pixels(rows, columns, seed):
    labels = np.arange(rows * columns).reshape(rows, columns)
    planes, turned = random_view(16, np.random.default_rng(seed), np.stack([labels] * 2), labels)
    assert planes.shape == (2, 16, 16) and (planes == turned).all()


def hub_like(name, torch):
    """Random weights under the names and shapes that the hub's files have."""
    shapes = {}
    if name == "vgg16":
        widths = [3, 64, 64, 128, 128, 256, 256, 256, *[512] * 6]
        for at, layer in enumerate((0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)):
            shapes[f"features.{layer}.weight"] = widths[at + 1], widths[at], 3, 3
            shapes[f"features.{layer}.bias"] = (widths[at + 1],)
    else:
        convolutions = {("conv1", "bn1"): (64, 3, 7, 7)}
        for layer, (narrow, wide) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
            for unit, number in np.ndindex(2, 2):
                names = (f"layer{layer}.{unit}.{kind}{number + 1}" for kind in ("conv", "bn"))
                convolutions[*names] = wide, wide if unit or number else narrow, 3, 3
            if narrow != wide:
                names = (f"layer{layer}.0.downsample.{part}" for part in range(2))
                convolutions[*names] = wide, narrow, 1, 1
        for (convolution, norm), shape in convolutions.items():
            shapes[f"{convolution}.weight"], shapes[f"{norm}.num_batches_tracked"] = shape, ()
            for part in ("weight", "bias", "running_mean", "running_var"):
                shapes[f"{norm}.{part}"] = shape[:1]
    return {key: torch.rand(shape) for key, shape in sorted(shapes.items())}


@pytest.mark.parametrize(
    ("name", "second", "last"),
    [
        ("vgg16", "features.2.weight", "features.28.weight"),
        ("resnet18", "layer1.0.conv1.weight", "layer4.1.conv2.weight"),
    ],
)
def test_imagenet_weights_land_in_their_layers(torch, name, second, last):
    from cloudsieve.studies.backbones.network import on_backbone

    weights = hub_like(name, torch)
    kernels = [x for x in on_backbone(name, 4, weights).encoder.parameters() if x.ndim == 4]
    assert kernels[1].equal(weights[second]) and kernels[-1].equal(weights[last])
    assert kernels[0][:, :3].all() and not kernels[0][:, 3].any()
