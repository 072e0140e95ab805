"""The mission file's tables: each key, its default and the values that it may take."""

import difflib
import os
import unicodedata
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from cloudsieve_golden.capture import POLAR_LATITUDE
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.coding.parameters import (
    MAX_DEPTH,
    MAX_LEVELS,
    MAX_ROWS,
    MAX_SIDE,
    MIN_DEPTH,
    MIN_LEVELS,
)
from cloudsieve_golden.formats.header import LONGEST_RUN, USUAL_RUN_LIMIT
from cloudsieve_golden.formats.parts import SEGMENT_ROW_STEP


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _lower(value: object) -> str:
    return str(value).strip().lower()


def _wavelet_name(value: object) -> str:
    return _lower(value).replace("/", "")


def _not_a_number(value: object) -> object:
    if isinstance(value, int | float):
        raise ValueError("should be a date and time such as 2026-05-01T10:30:00Z")
    return value


def _split_at_commas(value: object) -> object:
    return value.split(",") if isinstance(value, str) else _as_list(value)


def _as_pair(offset: object) -> object:
    if isinstance(offset, list | tuple) and len(offset) != 2:
        raise ValueError(f"should be a number of lines, or [lines, columns], not {offset}")
    return offset if isinstance(offset, list | tuple) else (offset, 0)


def _four_pairs(corners: object) -> object:
    pairs = corners if isinstance(corners, list | tuple) else ()
    if len(pairs) != 4 or any(not isinstance(p, list | tuple) or len(p) != 2 for p in pairs):
        raise ValueError(
            "should be four [longitude, latitude] pairs, clockwise from the frame's top left"
        )
    return corners


def _whole_cells(rows: int) -> int:
    if rest := rows % SEGMENT_ROW_STEP:
        above = rows - rest + SEGMENT_ROW_STEP
        raise ValueError(f"should be a multiple of {SEGMENT_ROW_STEP} such as {above}, not {rows}")
    return rows


def in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


Positive = Annotated[float, Field(gt=0)]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Time = Annotated[datetime, BeforeValidator(_not_a_number), AfterValidator(in_utc)]
Bayer = Literal["rggb", "grbg", "gbrg", "bggr"]
Packing = Literal["none", "msb-aligned", "mipi", "gige", "lsb-first", "msb-first"]
BandOffset = Annotated[tuple[int, int], BeforeValidator(_as_pair)]
MaxErrors = Annotated[
    tuple[Annotated[int, Field(ge=0, le=255)], ...],
    BeforeValidator(_split_at_commas),
    Field(min_length=1),
]
SegmentRows = Annotated[int, Field(ge=1, le=MAX_SIDE), AfterValidator(_whole_cells)]
Latitude = Annotated[float, Field(ge=-90, le=90)]
Corners = Annotated[
    tuple[tuple[Annotated[float, Field(ge=-360, le=360)], Latitude], ...],
    BeforeValidator(_four_pairs),
]
Probability = Annotated[float, Field(gt=0, le=1)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, table: object) -> object:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; {_advice(key, cls)}")
        return table


class Camera(Table):
    bands: tuple[str, ...] | None = Field(default=None, min_length=1)
    depth: int | None = Field(default=None, ge=MIN_DEPTH, le=MAX_DEPTH)
    no_data: int | None = None
    scale: Annotated[tuple[Positive, ...], BeforeValidator(_as_list)] | None = None
    offset: Annotated[tuple[float, ...], BeforeValidator(_as_list)] = (0.0,)
    exposure_ms: Positive | None = None
    sun_corrected: bool = False
    width: Side | None = None
    height: int | None = Field(default=None, ge=1, le=MAX_ROWS)
    signed: bool = False
    interleave: Annotated[Literal["band", "line", "pixel"], BeforeValidator(_lower)] = "band"
    byte_order: Annotated[Literal["little", "big"], BeforeValidator(_lower)] = "little"
    header_bytes: int = Field(default=0, ge=0)
    line_header_bytes: int = Field(default=0, ge=0)
    row_bytes: int | None = Field(default=None, ge=1)
    packing: Annotated[Packing, BeforeValidator(_lower)] = "none"
    bayer: Annotated[Bayer, BeforeValidator(_lower)] | None = None
    band_offsets: tuple[BandOffset, ...] = ()
    column_tables: str | None = None

    @model_validator(mode="after")
    def _one_value_per_band(self) -> Self:
        for key, values in (("scale", self.scale or (1.0,)), ("offset", self.offset)):
            if len(values) not in (1, len(self.bands or "?")):
                raise ValueError(f"'{key}' needs one value, or one for each entry of 'bands'")
        if self.band_offsets and self.bayer:
            raise ValueError("a Bayer mosaic has no 'band_offsets'; remove one of the two keys")
        if self.band_offsets and self.bands and len(self.band_offsets) != len(self.bands):
            raise ValueError(
                f"'band_offsets' has {len(self.band_offsets)} entries, "
                f"but 'bands' has {len(self.bands)}"
            )
        names = [_lower(name) for name in self.bands or ()]
        if (self.band_offsets or self.column_tables) and len(set(names)) < len(names):
            raise ValueError("'band_offsets' and 'column_tables' need distinct names in 'bands'")
        return self

    @model_validator(mode="after")
    def _packing_has_the_depth(self) -> Self:
        depths = {"mipi": (8, 10, 12, 14), "gige": (8, 10, 12)}.get(self.packing)
        if depths and self.depth and self.depth not in depths:
            raise ValueError(f"'{self.packing}' packs {depths} bits, but 'depth' is {self.depth}")
        return self


class CodingOptions(Table):
    wavelet: Annotated[Wavelet, BeforeValidator(_wavelet_name)] = "53"
    levels: int = Field(default=4, ge=MIN_LEVELS, le=MAX_LEVELS)
    step: float = Field(default=1, ge=1, le=32_768)
    colour_transform: bool = True
    preview_bytes: int = Field(default=16_000, ge=0, le=1 << 24)
    max_error: MaxErrors | None = None
    max_bytes: int | None = Field(default=None, ge=1, lt=1 << 32)

    @model_validator(mode="after")
    def _one_kind_of_loss(self) -> Self:
        if self.max_error is not None and self.step > 1:
            raise ValueError(
                f"a step of {self.step:g} would break the bound of max_error (--max-error); "
                "give only one of the two"
            )
        return self


class ScreeningOptions(Table):
    model: str = "mobunet-slim"
    max_cloud: float = Field(default=1, ge=0, le=1)
    sure_share: float = Field(default=0, ge=0, le=1)
    blank: bool = False
    cloud_threshold: Probability | None = None
    blank_threshold: Probability | None = None
    polar_latitude: float = Field(default=POLAR_LATITUDE, ge=0, le=90)
    segment_rows: SegmentRows | None = None
    min_sun_elevation: float = Field(default=10, ge=0, le=90)
    anomaly: bool = False
    detector: str = "autoencoder"
    anomaly_threshold: float | None = Field(default=None, ge=0, le=255)
    anomalies_in_a_row: int = Field(default=USUAL_RUN_LIMIT, ge=1, lt=LONGEST_RUN)

    @model_validator(mode="after")
    def _blanks_only_cloud(self) -> Self:
        if (self.blank_threshold or 1) < (self.cloud_threshold or 0):
            raise ValueError(
                f"the blank threshold ({self.blank_threshold:g}) is below the cloud threshold "
                f"({self.cloud_threshold:g}), so clear ground would be blanked"
            )
        return self


class Link(Table):
    bits_per_second: Positive = 9600
    apid: int = Field(default=0x100, ge=0, le=2046)
    packet_bytes: int = Field(default=1024, ge=64, le=65_536)
    preview_share: float = Field(default=0.01, ge=0, le=1)
    water_weight: float = Field(default=0.1, ge=0, le=1)
    anomalies_per_pass: int = Field(default=1, ge=0)
    loss: float = Field(default=0, ge=0, le=0.5)
    burst: float = Field(default=1, ge=1, le=10_000)
    parity: float | None = Field(default=None, ge=0, le=0.75)
    uplink: bool = True
    memory_bytes: int | None = Field(default=None, ge=1)
    max_scenes: int = Field(default=8192, ge=1, le=65_535)


class Payload(Table):
    """How the processors guard against upsets; their speeds and power, for the timeline."""

    repeat_passes: bool = False
    lanes: Literal[1, 2, 4] = 4
    depth: int = Field(default=MAX_DEPTH, ge=MIN_DEPTH, le=MAX_DEPTH)
    fpga_mhz: Positive = 121
    arm_mhz: Positive = 400
    baud: Positive = 115_200
    memory_latency_ns: Positive = 200
    memory_megabytes_per_second: Positive = 3200
    fpga_watts: float = Field(default=0.5, ge=0)
    arm_watts: float = Field(default=0.3, ge=0)
    idle_watts: float = Field(default=0.2, ge=0)


class Pass(Table):
    start: Time | None = None
    seconds: Positive = 600
    bits_per_second: Positive | None = None


class Exposure(Table):
    """The conditions under which one frame was taken."""

    file: str
    time: Time | None = None
    sun_elevation: float | None = Field(default=None, ge=-90, le=90)
    exposure_ms: Positive | None = None
    latitude: Latitude | None = None
    corners: Corners | None = None


class RegionEntry(Table):
    """Ground that must arrive: a rectangle of pixels, map ``bounds``, or a GeoJSON file's shapes.

    ``bounds`` are west, south, east and north. With ``file``, it applies to that scene alone.
    """

    x: int | None = Field(default=None, ge=0)
    y: int | None = Field(default=None, ge=0)
    width: int | None = Field(default=None, ge=1)
    height: int | None = Field(default=None, ge=1)
    bounds: tuple[float, ...] | None = Field(default=None, min_length=4, max_length=4)
    crs: Annotated[str, BeforeValidator(str)] = "EPSG:4326"
    geojson: str | None = None
    file: str | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        pixels = [value is not None for value in (self.x, self.y, self.width, self.height)]
        forms = any(pixels) + (self.bounds is not None) + (self.geojson is not None)
        if forms != 1 or any(pixels) != all(pixels):
            raise ValueError("needs one of: x, y, width and height; bounds; or geojson")
        if self.bounds and self.bounds[1] > self.bounds[3]:
            raise ValueError("'bounds' are [west, south, east, north], but south is above north")
        return self

    def applies_to(self, path: Path | None) -> bool:
        return self.file is None or (path is not None and file_key(self.file) == scene_key(path))


SECTIONS: dict[str, type[Table]] = {
    "camera": Camera,
    "coding": CodingOptions,
    "screening": ScreeningOptions,
    "payload": Payload,
    "link": Link,
}


def file_key(typed: str) -> str:
    """A file's name, without the case or the composed accents that file systems change."""
    name = typed.strip().replace("\\", "/").rstrip("/").rpartition("/")[2]
    return unicodedata.normalize("NFD", name).casefold()


def scene_key(path: Path) -> str:
    # Not `resolve`, since a link goes by its own name.
    return file_key(os.path.abspath(path))  # noqa: PTH100


def _advice(key: str, table: type[BaseModel]) -> str:
    for name, section in SECTIONS.items():
        if key in section.model_fields:
            return f"it belongs under [{name}]"
    close = difflib.get_close_matches(key.lower(), table.model_fields, n=1)
    return f"did you mean '{close[0]}'?" if close else f"known: {', '.join(table.model_fields)}"


def complaint(fault: Any) -> str:
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    if fault["type"] == "missing":
        return "is missing"
    if fault["type"] == "model_type":
        return "should be a table of keys"
    if fault["type"] == "tuple_type" and isinstance(fault["input"], dict):
        return f"should be a list of tables; write [[{fault['loc'][-1]}]]"
    if fault["type"] == "tuple_type":
        return f"should be a list in square brackets, not {fault['input']!r}"
    return f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!r}"
