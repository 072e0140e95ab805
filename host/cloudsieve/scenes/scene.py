"""A scene as the camera's frame store would hold it, with what is known about it."""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.scenes.frame_store import Pixels
from cloudsieve.scenes.maps.georeference import Georeference, shifted
from cloudsieve.scenes.reading.raw_layout import RawLayout
from cloudsieve.scenes.sensor.geometry import Geometry
from cloudsieve_golden.coding.parameters import LANES
from cloudsieve_golden.payload import FrameLayout

if TYPE_CHECKING:
    from cloudsieve_golden.screening.correction import ColumnTables


@dataclass(frozen=True)
class Band:
    """``role`` is blue, green, red, nir or None; ``position`` is the place in the decoded file."""

    name: str
    role: str | None
    position: int


@dataclass(frozen=True)
class Calibration:
    """Reflectance is ``sample * scale + offset``, over sin(sun elevation) if ``needs_sun``."""

    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    source: str
    needs_sun: bool = False

    def under_sun(self, elevation: float | None) -> "Calibration":
        """The same calibration with the sun's elevation folded in, where that is possible."""
        if not self.needs_sun or elevation is None or elevation <= 0:
            return self
        sine = math.sin(math.radians(elevation))
        scales, offsets = (tuple(v / sine for v in part) for part in (self.scales, self.offsets))
        return Calibration(scales, offsets, self.source)


@dataclass(frozen=True)
class RawFile:
    """The bytes that a frame store would hold. ``bands`` gives each plane's band in ``layout``."""

    path: Path
    layout: RawLayout
    bands: tuple[int, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Description:
    """What survives to the decoded file.

    Bands, their calibration and their offsets are in coded order. The georeference is that of the
    user's file, so of the mosaic if there is one.
    """

    name: str
    bands: tuple[Band, ...]
    fill: int | None = None
    declared: Calibration | None = None
    time: datetime | None = None
    sun_elevation: float | None = None
    georeference: Georeference = field(default_factory=dict)
    bayer: str | None = None
    band_offsets: tuple[tuple[int, int], ...] = ()

    @property
    def geometry(self) -> Geometry:
        return Geometry(tuple(band.position for band in self.bands), self.bayer, self.band_offsets)

    def as_file(self) -> "Description":
        """The description of the decoded file, in which a mosaic is one band."""
        if not self.bayer:
            return self
        declared = self.declared
        if declared:
            # A file has one scale a band, which cannot describe colours that differ.
            scales, offsets = declared.scales, declared.offsets
            alike = len(set(scales)) == len(set(offsets)) == 1
            declared = replace(declared, scales=scales[:1], offsets=offsets[:1]) if alike else None
        return replace(self, bands=(Band(self.bayer, None, 0),), declared=declared, bayer=None)

    @property
    def roles(self) -> tuple[str | None, ...]:
        return tuple(band.role for band in self.bands)

    @property
    def file_order(self) -> list[int]:
        """For each band of the user's file, which coded band it is."""
        return sorted(range(len(self.bands)), key=lambda band: self.bands[band].position)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene(Description):
    """Integer pixels of shape (bands, height, width), as aligned planes in coded order.

    Unlike ``declared``, ``calibration`` is None unless it can be trusted for screening.
    ``notes`` tell the user what was found and what was assumed. ``left_out`` names the parts of
    the input that are not coded. ``guess`` says what was guessed of the bands' roles; then nothing
    may be dropped or blanked. ``files`` are all those that were read for ``path``.
    ``latitude`` is given only where it takes the place of the georeference's.
    """

    pixels: Pixels
    depth: int
    calibration: Calibration | None = None
    latitude: float | None = None
    column_tables: "ColumnTables | None" = None
    raw: RawFile | None = None
    notes: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    guess: str | None = None
    path: Path | None = None
    files: tuple[Path, ...] = ()

    @property
    def height(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def width(self) -> int:
        return int(self.pixels.shape[2])

    @property
    def signed(self) -> bool:
        return self.pixels.dtype.kind == "i"

    @property
    def stored(self) -> tuple[Path, FrameLayout] | None:
        """A raw frame's file, and where the FPGA finds the planes among its untouched bytes."""
        raw = self.raw
        return (raw.path, raw.layout.for_dma(raw.bands, self.geometry)) if raw else None

    def missing(self, samples: NDArray[Any]) -> NDArray[np.bool_]:
        """Which pixels of a (bands, rows, columns) part lack data in a band that pass 1 reads."""
        if self.fill is None:
            return np.zeros(samples.shape[1:], np.bool_)
        return np.asarray((samples[:LANES] == self.fill).any(axis=0))

    def crop(self, top: int, left: int, height: int, width: int) -> "Scene":
        """A part of the scene, as a scene of its own."""
        tables, columns, scale = self.column_tables, slice(left, left + width), self.geometry.scale
        if tables:
            tables = replace(tables, gain=tables.gain[:, columns], offset=tables.offset[:, columns])
        return replace(
            self,
            name=f"{self.name}+{top}+{left}",
            pixels=self.pixels[:, top : top + height, columns].copy(),
            georeference=shifted(self.georeference, top * scale, left * scale),
            band_offsets=(),
            column_tables=tables,
            raw=None,
        )
