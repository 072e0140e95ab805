"""How a scene is laid out and coded: the parameters that every stage shares."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding.lifting import SCHEMES, Wavelet

MAX_SIDE = 16_384  # Of one pass of the core.
MAX_ROWS = 1 << 20  # Of a scene, which is cut into segments.
MAX_PARTS = 8192
MAX_BANDS = 16
LANES = 4  # The bands of a group, which the core takes together.
MAX_ERROR = 255
COLUMN_GAIN_BITS = 14
# Pass 1 fills no-data pixels from above, but starts afresh this often, so a segment needs only
# bounded context.
FILL_IN_ROWS = 256
# A cell's values depend on pixels up to two cells away, so pass 1's strips overlap by these many.
CELLS_BEFORE, CELLS_AFTER = 2, 1
TEXTURE_FRACTION_BITS = 3
MIN_DEPTH, MAX_DEPTH = 8, 16
MIN_LEVELS, MAX_LEVELS = 2, 4
STRIP_WIDTHS = (64, 128, 256)
MAX_STRIP_WIDTH = STRIP_WIDTHS[-1]
MAX_WINDOW_WIDTH = MAX_STRIP_WIDTH + ((CELLS_BEFORE + CELLS_AFTER) << MAX_LEVELS)
MAX_DROPPED_PLANES = 15
MAX_CLOUD_FLOOR = 3
# Rows of a code-block at each level. A block is as wide as its sub-band is within the strip.
BLOCK_ROWS = {1: 16, 2: 16, 3: 32, 4: 32}
# Bit planes beyond the samples' own, for the gain of four levels of any scheme.
GROWTH_PLANES = 3


class Frame(Protocol):
    """Pixels as (bands, height, width), read a strip at a time as ``frame[:, :, x0:x1]``."""

    def __getitem__(self, key: tuple[slice, slice, slice], /) -> NDArray[Any]: ...


class Orientation(IntEnum):
    """Bit 0 is set where a sub-band is high-pass along rows, bit 1 where it is down columns."""

    LL = 0
    HL = 1
    LH = 2
    HH = 3


def subband_index(level: int, orientation: int) -> int:
    """Position in a row of ``Coding.dropped_planes``: LL, then HL, LH, HH of level 1, 2, ..."""
    return 3 * (level - 1) + orientation if orientation else 0


@dataclass(frozen=True)
class Coding:
    """The geometry and the coding of one scene.

    ``colour_transform`` acts on bands 0 to 2, with green in the middle. ``dropped_planes`` has a
    row for each band, indexed by `subband_index`, and ``max_error`` a value for each; they are
    empty for lossless coding. A sample that equals ``fill`` has no data. ``part`` is this part's
    number in its file, and ``continued`` says that another segment follows below.

    A byte budget chooses the last three fields. Under cloud, a quantised magnitude of at most
    ``cloud_floor`` becomes 0. Blanked pixels are coded as their band's ``blank_values``, if there
    are any, and not as 0. The file leaves out the finest ``omitted_resolutions``.
    """

    width: int
    height: int
    bands: int
    depth: int
    signed: bool = False
    wavelet: Wavelet = "53"
    levels: int = MAX_LEVELS
    colour_transform: bool = False
    dropped_planes: tuple[tuple[int, ...], ...] = ()
    strip_width: int = MAX_STRIP_WIDTH
    fill: int | None = None
    max_error: tuple[int, ...] = ()
    part: int = 0
    continued: bool = False
    cloud_floor: int = 0
    blank_values: tuple[int, ...] = ()
    omitted_resolutions: int = 0

    def __post_init__(self) -> None:
        _require_within("the width", self.width, 1, MAX_SIDE)
        _require_within("the height", self.height, 1, MAX_ROWS)
        _require_within("the part's number", self.part, 0, MAX_PARTS - 1)
        _require_within("the number of bands", self.bands, 1, MAX_BANDS)
        _require_within("the bit depth", self.depth, MIN_DEPTH, MAX_DEPTH)
        _require_within("the number of levels", self.levels, MIN_LEVELS, MAX_LEVELS)
        if self.wavelet not in SCHEMES:
            raise ValueError(f"the wavelet is {self.wavelet!r}; choose from {', '.join(SCHEMES)}")
        if self.strip_width not in STRIP_WIDTHS:
            raise ValueError(f"the strip width is {self.strip_width}; choose from {STRIP_WIDTHS}")
        if self.colour_transform and self.bands < 3:
            raise ValueError(f"the colour transform needs three bands, not {self.bands}")
        if self.fill is not None:
            _require_within("the no-data value", self.fill, *self.sample_range)
        if self.dropped_planes:
            if [len(row) for row in self.dropped_planes] != [self.subbands] * self.bands:
                raise ValueError(f"dropped planes need {self.bands} rows of {self.subbands}")
            for row in self.dropped_planes:
                for dropped in row:
                    _require_within("a count of dropped planes", dropped, 0, self.max_dropped)
            if not any(map(any, self.dropped_planes)):
                # One spelling of lossless, so that equal codings compare equal.
                object.__setattr__(self, "dropped_planes", ())
        if self.max_error and len(self.max_error) != self.bands:
            raise ValueError(f"{len(self.max_error)} error bounds are given for {self.bands} bands")
        for bound in self.max_error:
            _require_within("an error bound", bound, 0, MAX_ERROR)
        _require_within("the cloud floor", self.cloud_floor, 0, MAX_CLOUD_FLOOR)
        _require_within("the omitted resolutions", self.omitted_resolutions, 0, self.levels + 1)
        if self.blank_values and len(self.blank_values) != self.bands:
            raise ValueError(f"there are {len(self.blank_values)} blank values, not {self.bands}")
        for value in self.blank_values:
            _require_within("a blank value", value, *self.sample_range)
        for name in ("max_error", "blank_values"):
            if not any(getattr(self, name)):
                object.__setattr__(self, name, ())
        if self.max_error and self.drops_detail:
            raise ValueError("an error bound cannot hold if bit planes are dropped too")

    @property
    def sample_range(self) -> tuple[int, int]:
        lowest = -(1 << (self.depth - 1)) if self.signed else 0
        return lowest, lowest + (1 << self.depth) - 1

    @property
    def raw_bytes(self) -> int:
        """Of the packed samples."""
        return -(-self.width * self.height * self.bands * self.depth // 8)

    @property
    def level_shift(self) -> int:
        """What pass 2 subtracts to centre the samples on zero."""
        return 0 if self.signed else 1 << (self.depth - 1)

    @property
    def subbands(self) -> int:
        return 3 * self.levels + 1

    @property
    def planes(self) -> int:
        """Magnitude bit planes of every sub-band: the standard's Mb."""
        return self.depth + self.colour_transform + GROWTH_PLANES

    @property
    def max_dropped(self) -> int:
        return min(MAX_DROPPED_PLANES, self.planes - 1)

    @property
    def drops_detail(self) -> bool:
        """Whether there is loss after the wavelet, where no bound holds."""
        return bool(self.dropped_planes or self.cloud_floor or self.omitted_resolutions)

    @property
    def lossless(self) -> bool:
        return not (self.drops_detail or self.max_error)

    @property
    def kept_resolutions(self) -> int:
        """If this is 0, the file has no record of pass 2 at all."""
        return self.levels + 1 - self.omitted_resolutions

    @property
    def groups(self) -> list[slice]:
        """The bands of each run of pass 2. Pass 1 reads the first group alone."""
        return [slice(at, min(at + LANES, self.bands)) for at in range(0, self.bands, LANES)]

    @property
    def surveyed_bands(self) -> int:
        return min(self.bands, LANES)

    def bin_width(self, band: int) -> int:
        return 2 * self.max_error[band] + 1 if self.max_error else 1

    def bin_bias(self, band: int) -> int:
        """How far below the lowest sample the first bin starts.

        One bin starts at ``fill``, so that no bin decodes to it. With no fill, bins are centred on
        the multiples of their width.
        """
        width = self.bin_width(band)
        return width // 2 if self.fill is None else (self.sample_range[0] - self.fill) % width

    def dropped(self, band: int, subband: int) -> int:
        return self.dropped_planes[band][subband] if self.dropped_planes else 0

    @property
    def strips(self) -> list[slice]:
        """The columns of each strip of pass 2. A strip is one JPEG 2000 tile."""
        starts = range(0, self.width, self.strip_width)
        return [slice(x, min(x + self.strip_width, self.width)) for x in starts]

    @property
    def window_cells(self) -> int:
        """Across a strip of pass 1: a strip's cells and the overlap, if the tap has room."""
        overlapped = (self.strip_width >> self.levels) + CELLS_BEFORE + CELLS_AFTER
        return min(overlapped, MAX_STRIP_WIDTH >> MIN_LEVELS)

    def level_of(self, resolution: int) -> int:
        """The level whose sub-bands a resolution holds; resolution 0 is the last level's LL."""
        return min(self.levels, self.levels + 1 - resolution)

    def packet_height(self, resolution: int) -> int:
        """The rows of pixels that one packet spans."""
        level = self.level_of(resolution)
        return BLOCK_ROWS[level] << level

    def packet_rows(self, resolution: int) -> int:
        """How many packets lie down one strip, for each band."""
        return -(-self.height // self.packet_height(resolution))

    def read(self, pixels: Frame, columns: slice, bands: slice = slice(None)) -> NDArray[np.int32]:
        """A private copy of some columns of ``pixels``, checked against this coding."""
        samples = np.asarray(pixels[bands, :, columns])
        expected = (len(range(self.bands)[bands]), self.height, columns.stop - columns.start)
        if samples.shape != expected:
            raise ValueError(f"the pixels have shape {samples.shape}, not {expected}")
        for extreme in (samples.min(), samples.max()):
            _require_within(f"a {self.depth}-bit sample", int(extreme), *self.sample_range)
        return samples.astype(np.int32, order="C")

    def missing(self, samples: NDArray[Any]) -> NDArray[np.bool_]:
        """Which pixels of a (bands, rows, columns) array lack data in a surveyed band."""
        if self.fill is None:
            return np.zeros(samples.shape[1:], np.bool_)
        return np.asarray((samples[:LANES] == self.fill).any(axis=0))


def _require_within(what: str, value: int, lowest: int, highest: int) -> None:
    if not lowest <= value <= highest:
        raise ValueError(f"{what} is {value}; it must be from {lowest} to {highest}")
