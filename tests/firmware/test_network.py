"""Firmware, numpy and onnxruntime give the same integers."""

from collections import Counter

import numpy as np
import pytest

from cloudsieve.arm import open_arm
from cloudsieve_firmware.compiler import quantise
from cloudsieve_firmware.compiler.runtime import run_quantised
from cloudsieve_golden.model import load_model
from cloudsieve_golden.screening import network
from cloudsieve_golden.screening.layers import Op
from tests.firmware.graphs import (
    compiled,
    harsh_inputs,
    plain_declaration,
    planes_of,
    random_graph,
)


def agree(arm, data, model, planes, widest_strip):
    expected = model.network.run(planes)
    np.testing.assert_array_equal(run_quantised(data, model.network, planes), expected)
    arm.load(model)
    np.testing.assert_array_equal(arm.probe(planes, widest_strip=widest_strip), expected)
    return expected


@pytest.mark.parametrize("graphs", [40, pytest.param(200, marks=pytest.mark.campaign)])
def test_random_graphs(arm, monkeypatch, graphs):
    seen, plain_shift = Counter(), network.requantised

    def counting_ties(sums, shifts, result):
        seen["ties"] += int((sums.astype(np.int32) % (1 << shifts) == 1 << (shifts - 1)).sum())
        return plain_shift(sums, shifts, result)

    for seed in range(graphs):
        rng, file = np.random.default_rng(seed), random_graph(seed)
        data, model = compiled(file, rng)
        # onnxruntime cannot mirror more than a grid holds, which sets the least size.
        least = 4 * model.network.stride + 1
        planes = harsh_inputs(rng, planes_of(file), *rng.integers(least, least + 9, 2))
        with monkeypatch.context() as patch:
            patch.setattr(network, "requantised", counting_ties)
            output = agree(arm, data, model, planes, widest_strip=(16, 512)[seed % 2])
        seen["saturated"] += int((output == model.network.formats[-1].limits[1]).sum())
        seen["varied"] += len(np.unique(output)) > 20
        seen.update(layer.op for layer in model.network.layers)
    assert min(seen["ties"], seen["saturated"]) > 25 * graphs
    assert seen["varied"] > 0.9 * graphs
    assert min(seen[op] for op in Op) > 0.1 * graphs


@pytest.mark.parametrize("kernels", ["armv5te", "portable"])
def test_grids_smaller_than_the_windows(kernels):
    with open_arm(kernels=kernels) as arm:
        for seed in range(200, 240):
            rng, file = np.random.default_rng(seed), random_graph(seed)
            _, model = compiled(file, rng)
            planes = harsh_inputs(rng, planes_of(file), *rng.integers(1, 12, 2))
            arm.load(model)
            got = arm.probe(planes, widest_strip=8)
            np.testing.assert_array_equal(got, model.network.run(planes), f"seed {seed}")


@pytest.mark.parametrize("name", ["unet", "mobunet", "deconvnet", "mobdeconvnet"])
def test_the_papers_networks_as_pytorch_exports_them(name, rng):
    torch = pytest.importorskip("torch")
    from cloudsieve.learning.cloud.networks import build, to_onnx

    floats, planes = build(name, 4), harsh_inputs(rng, 4, 18, 21)
    # Until batch norm has seen some data, the output of an untrained network is nearly constant.
    torch.optim.swa_utils.update_bn(
        [torch.from_numpy(planes[None, :, :16, :16] / 32).float()], floats
    )
    file = quantise(to_onnx(floats, 4), plain_declaration(4), [planes // 2])
    data = file.SerializeToString()
    with open_arm(ram_kib=350) as arm:
        assert len(np.unique(agree(arm, data, load_model(data), planes, 16))) > 10
