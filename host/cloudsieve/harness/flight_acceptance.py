"""The tests that `cloudsieve check --board` runs."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pytest

from cloudsieve.harness.check import BUILD_VARIABLE
from cloudsieve.harness.flatsat import Flatsat
from cloudsieve.mission import Mission, Payload
from cloudsieve.scenes import Scene, generate_scene

_WAVELET, _LANES, _DEPTH = os.environ[BUILD_VARIABLE].split()
_PAYLOAD = Payload.model_validate({"lanes": int(_LANES), "depth": int(_DEPTH)})
_GENERATED_BITS = 14
OPTIONS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "papers_rule": {"max_cloud": 0.4, "blank": True, "blank_threshold": 0.5, "segment_rows": 64},
    "error_bound": {"max_error": 2, "levels": 3},
    "byte_budget": {"max_bytes": 30_000, "segment_rows": 96},
    "anomalies": {"anomaly": True, "levels": 2},
    "parity": {"loss": 0.05, "packet_bytes": 200},
}


def _scene() -> Scene:
    """Wider than a strip, with a corner that has no data, and as deep as the core."""
    scene, lost = generate_scene(160, 300, cloud=0.5)[0], max(_GENERATED_BITS - _PAYLOAD.depth, 0)
    pixels = np.minimum(scene.pixels[:, :, :], (1 << _GENERATED_BITS) - 1) >> lost
    pixels[:, :30, :50] = 0
    assert scene.calibration
    scales = tuple(scale * (1 << lost) for scale in scene.calibration.scales)
    calibration = replace(scene.calibration, scales=scales)
    return replace(scene, pixels=pixels, depth=_PAYLOAD.depth, fill=0, calibration=calibration)


@pytest.mark.parametrize("name", OPTIONS)
def test_flight(flatsat: Flatsat, name: str) -> None:
    mission = Mission(payload=_PAYLOAD).override(wavelet=_WAVELET, **OPTIONS[name])
    flatsat.check_flight(
        _scene(), mission if name == "defaults" else mission.with_regions("9,70,40,30")
    )
