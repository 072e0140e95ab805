"""Near-lossless coding: each sample is replaced by the number of its bin of 2N + 1 values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding.parameters import Coding


def to_bins(coding: Coding, samples: NDArray[np.int32], band: int) -> NDArray[np.int32]:
    """Bins are numbered from the lowest sample, so they lie within the samples' range."""
    lowest = coding.sample_range[0]
    return lowest + (samples + (coding.bin_bias(band) - lowest)) // coding.bin_width(band)


def from_bins(coding: Coding, bins: NDArray[Any], band: int) -> NDArray[np.int32]:
    """The middle of each bin, within the samples' range."""
    lowest, width = coding.sample_range[0], coding.bin_width(band)
    start = lowest + (bins.astype(np.int32) - lowest) * width - coding.bin_bias(band)
    return np.clip(start + width // 2, *coding.sample_range)
