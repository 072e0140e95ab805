"""What the spacecraft knows about a scene before it looks at the pixels."""

import math
import zlib
from dataclasses import dataclass

from cloudsieve_golden.coding import Coding

MAX_METADATA = 32_768
MAX_NAME = 255
ZERO_BITS = 8  # Fraction bits of a dark level, in samples.
GAIN_BITS = 32  # Fraction bits of a gain, in reflectance per sample.
GAIN_LIMIT = 1 << 31
ZERO_LIMIT = 1 << 29
SUN_BITS = 6  # Fraction bits of an elevation, in degrees.
COSECANT_BITS = 12
# 1 / sin for each whole degree. The ARM interpolates, so there is one entry past the zenith.
COSECANTS = tuple(
    round((1 << COSECANT_BITS) / math.sin(math.radians(max(degrees, 1)))) for degrees in range(92)
)
PARTS = 1_000_000  # The cloud limit is held in millionths, so that decimals are exact.


def band_tag(name: str) -> int:
    """The number by which the ARM matches a model's band with a scene's."""
    return zlib.crc32(name.strip().lower().encode())


def sun_steps(degrees: float) -> int:
    return round(degrees * (1 << SUN_BITS))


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
    """All that starts a scene.

    ``time`` is in Unix seconds and elevations are in degrees. Unless ``sun_corrected``, the ARM
    divides reflectance by the sine of the sun's elevation. ``metadata`` reaches the ground unread.
    ``anomaly_run`` is that of the last scene that was scored; it is not stored in the header.
    """

    coding: Coding
    bands: tuple[Band, ...]
    scene_id: str = ""
    time: float | None = None
    sun_elevation: float | None = None
    sun_corrected: bool = True
    min_sun_elevation: float = 10.0
    metadata: bytes = b""
    max_cloud: float = 0.7
    blank: bool = True
    preview_budget: int = 16_000
    anomaly_run: int = 0

    def __post_init__(self) -> None:
        if len(self.bands) != self.coding.bands:
            raise ValueError(f"{len(self.bands)} bands are described, of {self.coding.bands}")
        _require_name("the scene's id", self.scene_id)
        limits = [
            ("the cloud limit", self.max_cloud, 0, 1),
            ("the sun's elevation", self.sun_elevation or 0, -90, 90),
            ("the lowest sun elevation", self.min_sun_elevation, 0, 90),
            ("the preview's budget", self.preview_budget, 0, 1 << 30),
            ("the run of anomalous scenes", self.anomaly_run, 0, 0xFFFF),
            ("the size of the metadata", len(self.metadata), 0, MAX_METADATA),
        ]
        for what, value, lowest, highest in limits:
            if not lowest <= value <= highest:
                raise ValueError(f"{what} is {value}; it must be from {lowest} to {highest}")

    @property
    def max_cloud_parts(self) -> int:
        return round(self.max_cloud * PARTS)

    @property
    def sunlit(self) -> bool:
        """An unknown elevation counts as daylight; the values themselves are checked later."""
        if self.sun_elevation is None:
            return True
        return sun_steps(self.sun_elevation) >= sun_steps(self.min_sun_elevation)

    def find(self, name: str) -> int | None:
        """The first band that answers to ``name``."""
        tags = [band.tag for band in self.bands]
        return tags.index(band_tag(name)) if band_tag(name) in tags else None

    def calibration(self, band: int) -> tuple[int, int]:
        """A band's dark level and its gain under this sun; the gain is 0 if unknown."""
        zero, gain = self.bands[band].fixed_point
        if not self.sun_corrected:
            if self.sun_elevation is None or not self.sunlit:
                return zero, 0
            degrees, part = divmod(sun_steps(self.sun_elevation), 1 << SUN_BITS)
            below, above = COSECANTS[degrees : degrees + 2]
            cosecant = (below * ((1 << SUN_BITS) - part) + above * part) >> SUN_BITS
            gain = gain * cosecant >> COSECANT_BITS
        return zero, gain if gain < GAIN_LIMIT else 0


def _require_name(what: str, name: str) -> None:
    if "\0" in name or len(name.encode(errors="replace")) > MAX_NAME:
        raise ValueError(f"{what} must be at most {MAX_NAME} bytes, with no NUL: {name[:40]!r}")
