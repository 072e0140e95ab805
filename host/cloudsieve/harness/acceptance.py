"""The tests that `cloudsieve check` runs."""

import os
from typing import cast

import pytest

from cloudsieve.arm import Arm
from cloudsieve.harness.cases import CASES
from cloudsieve.harness.check import WAVELET_VARIABLE
from cloudsieve.harness.flatsat import Flatsat
from cloudsieve.harness.uploads import check_spoiled_uploads
from cloudsieve_golden.coding.lifting import Wavelet

WAVELET = cast(Wavelet, os.environ.get(WAVELET_VARIABLE, "53"))


@pytest.mark.parametrize("name", CASES)
def test_arm(flatsat: Flatsat, name: str) -> None:
    flatsat.check_arm(CASES[name](WAVELET))


def test_arm_refuses_spoiled_uploads(arm: Arm) -> None:
    check_spoiled_uploads(arm)


@pytest.mark.parametrize("name", CASES)
def test_fpga(flatsat: Flatsat, name: str) -> None:
    flatsat.check_fpga(CASES[name](WAVELET))


def test_together(flatsat: Flatsat) -> None:
    """Scenes follow one another with no reset between them."""
    for name in ("signed_lossy_with_no_data", "dropped", "cloudy"):
        flatsat.check(CASES[name](WAVELET))
