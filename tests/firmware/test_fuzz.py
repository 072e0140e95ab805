"""Spoiled blobs, scenes and frames, under the address and undefined-behaviour sanitizers."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

from cloudsieve_firmware import messages
from cloudsieve_firmware.compiler.blob import build_blob
from cloudsieve_golden.features import Inputs
from tests.firmware.graphs import compiled, random_graph
from tests.firmware.scenes import PLANES, capture_for, with_detector


def session(seed):
    _, model = compiled(random_graph(seed), np.random.default_rng(seed))
    inputs = Inputs((PLANES * 2)[: model.network.planes])
    model = replace(model, declaration=replace(model.declaration, inputs=inputs))
    if seed % 3 == 0 and len(inputs.bands) == 3:
        model = with_detector(model)
    blob = build_blob(model)
    capture = capture_for(100, 100, sun_elevation=40, sun_corrected=False, anomaly_run=seed % 2 * 9)
    return blob + bytes(messages.begin_message(capture))


@pytest.mark.parametrize("rounds", [600, pytest.param(40_000, marks=pytest.mark.campaign)])
def test_no_input_leads_the_firmware_astray(sanitized, tmp_path, rounds):
    paths = [tmp_path / str(seed) for seed in range(30)]
    for seed, path in enumerate(paths):
        path.write_bytes(session(seed))
    command = [sanitized / "fuzz", "1", str(rounds), *paths]
    done = subprocess.run(command, capture_output=True, text=True, timeout=3000)
    assert done.returncode == 0, done.stderr
    accepted, refused, finished = map(int, done.stdout.split())
    print(done.stdout)
    assert min(accepted, refused, finished) > rounds / 5
