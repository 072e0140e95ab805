"""The tests that `cloudsieve check` runs."""

import os
from typing import cast

import pytest

from cloudsieve.arm import Arm
from cloudsieve.harness.cases import CASES, no_deeper_than
from cloudsieve.harness.check import BUILD_VARIABLE
from cloudsieve.harness.evidence import Case
from cloudsieve.harness.flatsat import Flatsat
from cloudsieve.harness.uploads import check_spoiled_uploads
from cloudsieve.mission import Mission, Payload
from cloudsieve_golden.coding.lifting import Wavelet

_WAVELET, _LANES, _DEPTH = os.environ[BUILD_VARIABLE].split()
MISSION = Mission(payload=Payload.model_validate({"lanes": int(_LANES), "depth": int(_DEPTH)}))


def _case(name: str) -> Case:
    return no_deeper_than(int(_DEPTH), CASES[name](cast(Wavelet, _WAVELET)))


@pytest.mark.parametrize("name", CASES)
def test_arm(flatsat: Flatsat, name: str) -> None:
    flatsat.check_arm(_case(name))


def test_arm_refuses_spoiled_uploads(arm: Arm) -> None:
    check_spoiled_uploads(arm)


@pytest.mark.parametrize("name", CASES)
def test_fpga(flatsat: Flatsat, name: str) -> None:
    flatsat.check_fpga(_case(name), MISSION)


def test_together(flatsat: Flatsat) -> None:
    """Scenes follow one another with no reset between them."""
    for name in ("signed_lossy_with_no_data", "dropped", "cloudy"):
        flatsat.check(_case(name), MISSION)
