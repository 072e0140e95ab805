"""From samples to the components that are coded, and back."""

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding.parameters import Coding


def to_components(coding: Coding, samples: NDArray[np.int32]) -> NDArray[np.int32]:
    """The level shift and, if it is on, the reversible colour transform."""
    components = samples - np.int32(coding.level_shift)
    if coding.colour_transform:
        first, green, third = components[:3]
        components[:3] = (first + 2 * green + third) >> 2, third - green, first - green
    return components


def to_samples(coding: Coding, components: NDArray[np.int32]) -> NDArray[np.int32]:
    """Undo `to_components`, clipping what lossy coding pushed out of range."""
    samples = components.copy()
    if coding.colour_transform:
        luma, third_less_green, first_less_green = components[:3]
        green = luma - ((third_less_green + first_less_green) >> 2)
        samples[:3] = first_less_green + green, green, third_less_green + green
    return np.clip(samples + np.int32(coding.level_shift), *coding.sample_range)
