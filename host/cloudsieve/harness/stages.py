"""The pixels between one component and the next, which the golden models do not keep."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding import encoder, error_bound
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.screening import correction
from cloudsieve_golden.screening.correction import ColumnTables

Samples = NDArray[np.int32]


class Repairs(NamedTuple):
    """Pass 1's options, in the order that `survey` takes them."""

    stand_in: Sequence[int]
    despeckle: bool = False
    tables: ColumnTables | None = None


class Repaired(NamedTuple):
    corrected: Samples
    filled: Samples
    despeckled: Samples


class Prepared(NamedTuple):
    bins: Samples
    blanked: Samples
    components: Samples


def repaired(coding: Coding, samples: Samples, columns: slice, repairs: Repairs) -> Repaired:
    """One strip of pass 1, after each repair."""
    corrected = samples.copy()
    if repairs.tables:
        correction.correct_columns(coding, corrected, repairs.tables, columns, repairs.stand_in)
    filled = corrected.copy()
    correction.fill_in(filled, coding.missing(samples), repairs.stand_in)
    despeckled = correction.median_of_three(filled) if repairs.despeckle else filled
    return Repaired(corrected, filled, despeckled)


def prepared(coding: Coding, samples: Samples, blank_pixels: NDArray[np.bool_]) -> Prepared:
    """Pass 2's samples after each step before the wavelet."""
    bins = np.stack([error_bound.to_bins(coding, plane, n) for n, plane in enumerate(samples)])
    values = np.array(coding.blank_values or [0], np.int32)[:, None, None]
    blanked = np.where(blank_pixels, values, bins)
    return Prepared(bins, blanked, encoder.to_components(coding, blanked))
