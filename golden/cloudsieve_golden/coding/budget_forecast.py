"""A forecast of the bytes that each bit plane will take, from a sample of pass 1's cells."""

from collections.abc import Sequence
from ctypes import LittleEndianStructure, c_int32, c_uint8, c_uint16
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.parameters import (
    LANES,
    MAX_DROPPED_PLANES,
    MAX_LEVELS,
    Coding,
    Orientation,
    subband_index,
)
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.formats.records import CRC_BYTES, HEAD_BYTES
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.survey import Survey

MAX_SAMPLED_ROWS, MAX_SAMPLED_COLUMNS = 48, 24  # So many cells of a row fit one frame of the link.
EMPTY_PACKET_BYTES = HEAD_BYTES + 1 + CRC_BYTES
MAX_SIZE = 0xFFFFFFFF
CODES_A_PLANE = 8  # A texture code grows by this much when the magnitudes double.
BIT_UNITS, BYTE_UNITS = 256, 16  # Bits are counted in 1/256, and bytes in 1/16.
DOUBTFUL_WEIGHT = 16
SMOOTHING_BYTES = 16  # Added to both sides of a correction, so that a few bytes cannot sway it.
MAX_SHRINK_BITS = 3  # One correction leaves at least an eighth of a cost.
# A colour difference, or a signed band, has a low-pass band about so many bits short of the depth.
CENTRED_BITS = 5

# A *level of detail* is 8 * log2 of a cell's mean magnitude, counted from 1/32 of the quantiser's
# step. A cell has three details at the last level, and log2(3) is 13/8.
DETAIL_OFFSET = 5 * CODES_A_PLANE - 13
# The constants from here on are fitted to the training scenes, as the default model sees them.
FINEST_DIAGONAL = subband_index(1, Orientation.HH)  # Half a plane weaker than its level's others.
CHROMA_OFFSETS = (6, 2, -2, -3)  # for each wavelet level
# A coefficient's bits at every eighth level of detail. The fit is to the typical scene, not the
# mean, since a first run either lands within 4% or is repeated, however far off it is.
_CLEAR_KNOTS = (0, 0, 9, 97, 342, 695, 978, 1222, 1487, 1789)
_CLOUD_KNOTS = (0, 0, 0, 9, 97, 560, 978, 1222, 1487, 1789)
_CLOUD_KNOTS_BESIDE_BLANKS = (0, 18, 33, 47, 119, 582, 1068, 1556, 2103, 2698)  # with their edges


def _plane_bits(knots: Sequence[int]) -> tuple[int, ...]:
    bits = [0] * CODES_A_PLANE
    for low, high in pairwise(knots):
        bits += [low + (high - low) * part // CODES_A_PLANE for part in range(CODES_A_PLANE)]
    return tuple(
        finer - coarser for coarser, finer in zip(bits, bits[CODES_A_PLANE:], strict=False)
    )


# What its lowest plane adds to a coefficient, by level of detail. Beyond the table it is one bit.
CLEAR_PLANE_BITS = _plane_bits(_CLEAR_KNOTS)
CLOUD_PLANE_BITS = _plane_bits(_CLOUD_KNOTS) + _plane_bits(_CLOUD_KNOTS_BESIDE_BLANKS)
DETAIL_LEVELS = len(CLEAR_PLANE_BITS)


class SampledCell(LittleEndianStructure):
    """One of the cells that the ARM reads again, now with its class."""

    _fields_ = (
        ("mll", c_int32 * LANES),
        ("texture", c_uint8 * LANES * MAX_LEVELS),
        ("valid", c_uint16),
        ("cell_class", c_uint16),
    )


SampledCells = NDArray[np.void]


def cells_at(
    survey: Survey, classes: NDArray[np.uint8], first_row: int, rows: range, columns: range
) -> SampledCells:
    """``rows`` count in ``classes``, which begins at the survey's ``first_row``."""
    (levels, lanes), (down, across) = survey.texture.shape[:2], np.ix_(rows, columns)
    found = np.zeros((len(rows), len(columns)), np.dtype(SampledCell))
    surveyed = ..., down + first_row, across
    found["mll"][..., :lanes] = survey.mll[surveyed].transpose(1, 2, 0)
    found["texture"][..., :levels, :lanes] = survey.texture[surveyed].transpose(2, 3, 0, 1)
    found["valid"], found["cell_class"] = survey.valid[surveyed], classes[down, across]
    return found.ravel()


def sample_cells(capture: Capture, survey: Survey, classes: NDArray[np.uint8]) -> SampledCells:
    """An even grid over the segment's own cells."""
    rows, columns = cells.shape(capture.coding)
    down, across = -(-rows // MAX_SAMPLED_ROWS), -(-columns // MAX_SAMPLED_COLUMNS)
    grid = range(down // 2, rows, down), range(across // 2, columns, across)
    return cells_at(survey, classes, capture.first_cell_row, *grid)


def blank_values(coding: Coding, sampled: SampledCells) -> tuple[int, ...]:
    """Blanked cloud mostly borders on doubtful cloud, so that brightness leaves the least edge."""
    lowest, highest = coding.sample_range
    weights = np.where(sampled["cell_class"] == CellClass.CLOUD, DOUBTFUL_WEIGHT, 1)
    means = lowest + weights @ (sampled["mll"].clip(lowest, highest) - lowest) // weights.sum()
    return tuple(int(means[_lane_of(band)]) for band in range(coding.bands))


def resolution_of(coding: Coding, subband: int) -> int:
    return coding.levels - (subband - 1) // 3 if subband else 0


class Forecast:
    """``costs[band, subband, plane]`` is what keeping one bit plane adds, in `BYTE_UNITS`.

    For each resolution, ``framing`` is the size of its packets when they are empty. ``bases`` is
    all that ``costs`` leave out: the framing, the last run's error and, for resolution 0, the
    no-data records.
    """

    def __init__(self, coding: Coding, sampled: SampledCells, blanks: bool, coarsens: bool) -> None:
        self.framing = [
            len(coding.strips) * coding.packet_rows(resolution) * coding.bands * EMPTY_PACKET_BYTES
            for resolution in range(coding.levels + 1)
        ]
        self.bases = self.framing.copy()
        self._resolutions = np.array([resolution_of(coding, s) for s in range(coding.subbands)])
        self._last_kept: NDArray[np.bool_] | None = None
        bits = _summed_plane_bits(coding, sampled, blanks, coarsens)
        self.costs = np.zeros((coding.bands, coding.subbands, MAX_DROPPED_PLANES), np.uint64)
        for band, subband in np.ndindex(coding.bands, coding.subbands):
            resolution = resolution_of(coding, subband)
            level, own = coding.level_of(resolution), bits[resolution, _lane_of(band)]
            summed = (own[:-1] + own[1:]) >> 1 if subband == FINEST_DIAGONAL else own[:-1]
            coefficients = -(-coding.width >> level) * -(-coding.height >> level)
            cost = summed * coefficients // (sampled.size * 8 * BIT_UNITS // BYTE_UNITS)
            # Never 0, or no correction could find the detail that lies between sampled cells.
            self.costs[band, subband] = cost + 1

    def payloads(self, coding: Coding) -> list[int]:
        """The bytes of each resolution beyond its base."""
        return self._sums(_kept_planes(coding))

    def total(self, coding: Coding) -> int:
        return sum(self.bases) + sum(self.payloads(coding))

    def correct(self, coding: Coding, queues: Sequence[int]) -> None:
        """Learn from the sizes of a run's queues, a resolution at a time.

        The first run scales every plane's cost. A later one scales only the planes in which it
        differs from the run before, since they alone explain the surprise.
        """
        kept = _kept_planes(coding)
        if self._last_kept is None:
            added, removed, weights = np.ones_like(kept), np.zeros_like(kept), self._sums(kept)
            self.bases[0] += queues[0]  # No-data records are no surprise.
        else:
            added, removed = kept & ~self._last_kept, self._last_kept & ~kept
            weights = self._sums(added | removed)
        for resolution, payload in enumerate(self._sums(kept)):
            found = queues[1 + resolution] + (queues[0] if resolution == 0 else 0)
            surprise = found - self.bases[resolution] - payload
            weight = min(weights[resolution] + SMOOTHING_BYTES, MAX_SIZE)
            for planes, change in ((added, surprise), (removed, -surprise)):
                chosen = planes & (self._resolutions == resolution)[:, None]
                factor = min(max(weight + change, weight >> MAX_SHRINK_BITS), MAX_SIZE)
                self.costs[chosen] = (self.costs[chosen] * factor // weight).clip(1, MAX_SIZE)
            self.bases[resolution] = found - self._sums(kept)[resolution]
        self._last_kept = kept

    def _sums(self, planes: NDArray[np.bool_]) -> list[int]:
        by_subband = self.costs.sum(axis=(0, 2), where=planes)
        return [
            int(by_subband[self._resolutions == resolution].sum()) // BYTE_UNITS
            for resolution in range(len(self.bases))
        ]


def _lane_of(band: int) -> int:
    """Pass 1 saw only the first group. Its last band stands for all the others."""
    return min(band, LANES - 1)


def _kept_planes(coding: Coding) -> NDArray[np.bool_]:
    dropped = np.array(coding.dropped_planes or np.zeros((coding.bands, coding.subbands)))
    planes = np.arange(MAX_DROPPED_PLANES)
    return (planes >= dropped[..., None]) & (planes < coding.max_dropped)


def _summed_plane_bits(
    coding: Coding, sampled: SampledCells, blanks: bool, coarsens: bool
) -> NDArray[np.int64]:
    """By resolution, lane and plane: the bits that it adds to one coefficient of each cell."""
    planes = np.arange(MAX_DROPPED_PLANES + 1)
    sums = np.zeros((coding.levels + 1, LANES, planes.size), np.int64)
    for lane in range(LANES):
        centred = coding.signed or (coding.colour_transform and lane in (1, 2))
        sums[0, lane, : coding.depth + 1 - centred * CENTRED_BITS] = sampled.size * BIT_UNITS

    blanked = blanks & (sampled["cell_class"] == CellClass.SURE_CLOUD)
    coded = sampled[(sampled["valid"] > 0) & ~blanked]
    cloudy = coarsens & np.isin(coded["cell_class"], (CellClass.CLOUD, CellClass.SURE_CLOUD))
    cloud_bits = CLOUD_PLANE_BITS[blanks * DETAIL_LEVELS :][:DETAIL_LEVELS]
    table = np.array([(*CLEAR_PLANE_BITS, BIT_UNITS), (*cloud_bits, BIT_UNITS)])
    textures = coded["texture"].astype(np.int64)
    for level in range(1, coding.levels + 1):
        details = _levels_of_detail(coding, textures[:, level - 1].T, level)
        entries = (details[:, None] - CODES_A_PLANE * planes[:, None]).clip(0, DETAIL_LEVELS)
        sums[coding.levels + 1 - level] = table[cloudy.astype(int), entries].sum(axis=-1)
    return sums


def _levels_of_detail(coding: Coding, codes: NDArray[np.int64], level: int) -> NDArray[np.int64]:
    """Pass 1 skips the colour transform, so its three components are estimated from the bands."""
    # Each finer level has four times as many details in a cell.
    details = codes + DETAIL_OFFSET - 2 * CODES_A_PLANE * (coding.levels - level)
    if coding.colour_transform:
        first, green, third = details[:3].copy()
        details[0] = (first + 2 * green + third) >> 2
        for lane, other in ((1, third), (2, first)):
            mixed = (7 * np.maximum(green, other) + 3 * np.abs(green - other)) >> 3
            details[lane] = mixed + CHROMA_OFFSETS[level - 1]
    return details
