"""What the spacecraft knows about a scene before it looks at the pixels."""

import math
import zlib
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cloudsieve_golden.coding.parameters import LANES, MAX_PARTS, MAX_ROWS, MAX_SIDE, Coding
from cloudsieve_golden.formats.fields import ANGLE_BITS, FIELDS, angle_steps
from cloudsieve_golden.formats.fields import Margins as Margins
from cloudsieve_golden.formats.fields import PartKind as PartKind

MAX_METADATA = 32_768
MAX_NAME = 255
RAW_BYTES_A_PREVIEW_BYTE = 512  # Under an error bound, a preview gets no more.
ZERO_BITS = 8  # Fraction bits of a dark level, in samples.
GAIN_BITS = 32  # Fraction bits of a gain, in reflectance per sample.
GAIN_LIMIT = 1 << 31
ZERO_LIMIT = 1 << 29
COSECANT_BITS = 12
# 1 / sin for each whole degree. The ARM interpolates, so there is one entry past the zenith.
COSECANTS = tuple(
    round((1 << COSECANT_BITS) / math.sin(math.radians(max(degrees, 1)))) for degrees in range(92)
)
# The Antarctic's ice, and nearly all of Greenland's, lie beyond this latitude.
POLAR_LATITUDE = 60.0
# A coding checks its own fields.
_LIMITS = {
    each.source: each.limits for each in FIELDS if each.limits and each.source.isidentifier()
}


def band_tag(name: str) -> int:
    """The number by which the ARM matches a model's band with a scene's."""
    return zlib.crc32(name.strip().lower().encode())


class Extent(NamedTuple):
    """A part's place: how many of the scene's pixels lie beyond each of its sides."""

    top: int = 0
    left: int = 0
    bottom: int = 0
    right: int = 0
    parts: int = 1  # in the whole file
    kind: PartKind = PartKind.SEGMENT


@dataclass(frozen=True)
class Band:
    """A band whose reflectance is ``sample * scale + offset``; ``scale`` is None if unknown.

    Models find a band by its ``role`` (such as "blue"), or by its name if it has none.
    """

    name: str
    scale: float | None = None
    offset: float = 0.0
    role: str = ""

    def __post_init__(self) -> None:
        _require_name("a band's name", self.name)
        _require_name("a band's role", self.role)
        if not math.isfinite(self.offset + (self.scale or 0)):
            raise ValueError(f"the scale and offset of band {self.name!r} must be finite")

    @property
    def tag(self) -> int:
        return band_tag(self.role or self.name)

    @property
    def fixed_point(self) -> tuple[int, int]:
        """The dark level and the gain as the ARM holds them; the gain is 0 if it cannot."""
        if self.scale is not None and 2.0**-GAIN_BITS <= self.scale < 1:
            zero = -self.offset / self.scale * (1 << ZERO_BITS)
            gain = round(self.scale * (1 << GAIN_BITS))
            if gain < GAIN_LIMIT and abs(zero) < ZERO_LIMIT:
                return round(zero), gain
        return 0, 0


@dataclass(frozen=True)
class Capture:
    """All that starts a scene, or one part of it.

    ``time`` is in Unix seconds and elevations are in degrees. Unless ``sun_corrected``, the ARM
    divides reflectance by the sine of the sun's elevation. ``metadata`` reaches the ground unread.
    A threshold of None is the model's own, and ``max_bytes`` of 0 sets no budget. ``corrected``
    says that pass 1 is given column tables. A segment is dropped if its cloud is above
    ``max_cloud``, and at least ``sure_share`` of that cloud is sure.

    Four fields are not stored in the header. ``anomaly_run`` is that of the last scene that was
    scored, ``above`` and ``below`` are the rows of context that pass 1 reads around a segment, and
    ``exact`` is an error bound of 0: a byte budget may then lose nothing.
    """

    coding: Coding
    bands: tuple[Band, ...]
    scene_id: str = ""
    time: float | None = None
    sun_elevation: float | None = None
    sun_corrected: bool = True
    min_sun_elevation: float = 10.0
    metadata: bytes = b""
    bands_guessed: bool = False
    max_cloud: float = 1.0
    sure_share: float = 0.0
    blank: bool = False
    preview_budget: int = 16_000
    anomaly_run: int = 0
    cloud_threshold: float | None = None
    blank_threshold: float | None = None
    latitude: float | None = None
    polar_latitude: float = POLAR_LATITUDE
    max_bytes: int = 0
    corrected: bool = False
    margins: Margins = field(default_factory=Margins)
    extent: Extent = field(default_factory=Extent)
    above: int = 0
    below: int = 0
    exact: bool = False

    def __post_init__(self) -> None:
        if len(self.bands) != self.coding.bands:
            raise ValueError(f"{len(self.bands)} bands are described, of {self.coding.bands}")
        _require_name("the scene's id", self.scene_id)
        limits = [
            *((name, getattr(self, name) or 0, *ends) for name, ends in _LIMITS.items()),
            ("the run of anomalous scenes", self.anomaly_run, 0, 0xFFFF),
            ("the size of the metadata", len(self.metadata), 0, MAX_METADATA),
            ("the byte budget", self.max_bytes, 0, 0xFFFFFFFF),
            ("the widest margin", max(self.margins), 0, 0xFFFF),
            ("the scene's height", self.scene_shape[0], 1, MAX_ROWS),
            ("the scene's width", self.scene_shape[1], 1, MAX_SIDE),
            ("the number of parts", self.extent.parts, self.coding.part + 1, MAX_PARTS),
        ]
        for threshold in (self.cloud_threshold, self.blank_threshold):
            if threshold is not None and not 0 < threshold <= 1:
                raise ValueError(f"a threshold is {threshold}; it must be above 0 and at most 1")
        for what, value, lowest, highest in limits:
            if not lowest <= value <= highest:
                raise ValueError(f"{what} is {value}; it must be from {lowest} to {highest}")

    @property
    def scene_shape(self) -> tuple[int, int]:
        """The height and width of the scene that this is a part of."""
        top, left, bottom, right, *_ = self.extent
        return top + self.coding.height + bottom, left + self.coding.width + right

    @property
    def survey_coding(self) -> Coding:
        """What pass 1 reads: the part, with its rows of context."""
        height = self.above + self.coding.height + self.below
        return replace(self.coding, height=height, continued=False)

    @property
    def first_cell_row(self) -> int:
        """Where the part's own cells begin in its survey."""
        return self.above >> self.coding.levels

    @property
    def polar(self) -> bool:
        """Whether the ground may be an ice sheet, which three visible bands take for cloud."""
        if self.latitude is None:
            return False
        return abs(angle_steps(self.latitude)) >= angle_steps(self.polar_latitude)

    @property
    def has_bound(self) -> bool:
        """Whether an error bound, which may be 0, outranks the byte budget."""
        return self.exact or bool(self.coding.max_error)

    @property
    def trusts_mask(self) -> bool:
        """A mask that rests on a guess, or may show ice, destroys nothing and steers nothing."""
        return not (self.bands_guessed or self.polar)

    @property
    def sunlit(self) -> bool:
        """An unknown elevation counts as daylight; the values themselves are checked later."""
        if self.sun_elevation is None:
            return True
        return angle_steps(self.sun_elevation) >= angle_steps(self.min_sun_elevation)

    def find(self, name: str) -> int | None:
        """The first surveyed band that answers to ``name``."""
        tags = [band.tag for band in self.bands[:LANES]]
        return tags.index(band_tag(name)) if band_tag(name) in tags else None

    def calibration(self, band: int) -> tuple[int, int]:
        """A band's dark level and its gain under this sun; the gain is 0 if unknown."""
        zero, gain = self.bands[band].fixed_point
        if not self.sun_corrected:
            if self.sun_elevation is None or not self.sunlit:
                return zero, 0
            degrees, part = divmod(angle_steps(self.sun_elevation), 1 << ANGLE_BITS)
            below, above = COSECANTS[degrees : degrees + 2]
            cosecant = (below * ((1 << ANGLE_BITS) - part) + above * part) >> ANGLE_BITS
            gain = gain * cosecant >> COSECANT_BITS
        return zero, gain if gain < GAIN_LIMIT else 0


def _require_name(what: str, name: str) -> None:
    if "\0" in name or len(name.encode(errors="replace")) > MAX_NAME:
        raise ValueError(f"{what} must be at most {MAX_NAME} bytes, with no NUL: {name[:40]!r}")
