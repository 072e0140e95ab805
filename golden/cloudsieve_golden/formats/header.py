"""The first record of a part: the scene as it was begun, the ARM's verdict, and notes."""

import math
import struct
from ctypes import (
    LittleEndianStructure,
    c_int16,
    c_uint8,
    c_uint16,
    c_uint32,
    sizeof,
)
from dataclasses import dataclass
from enum import IntEnum
from operator import attrgetter
from typing import Any

from cloudsieve_golden.capture import POLAR_LATITUDE, Band, Capture, Extent
from cloudsieve_golden.coding.parameters import LANES, Coding
from cloudsieve_golden.formats import header_v1, records
from cloudsieve_golden.formats.fields import (
    FIELDS,
    FORMAT_VERSION,
    MILLION,
    STORED_LIMITS,
    UNSET,
    BandFields,
    PartKind,
    SceneFields,
    angle_steps,
    millionths,
)

DIGEST_BYTES = 8
NO_DIGEST = bytes(DIGEST_BYTES)
MAX_PREVIEW_STEP = 4096
SCORE_BITS = 8  # Fraction bits of an anomaly score.
ANOMALY_BITS = 2  # The rest of their byte counts the run.
LONGEST_RUN = 0xFF >> ANOMALY_BITS
USUAL_RUN_LIMIT = 3


class Reason(IntEnum):
    """Why a scene was coded whole, with nothing dropped or blanked."""

    SCREENED = 0
    NO_MODEL = 1
    WRONG_MODEL = 2
    MISSING_BAND = 3
    LOW_SUN = 4
    NO_CALIBRATION = 5
    CONTRADICTED = 6
    TOO_DARK = 7
    UPSET = 8
    REGION = 9

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Reason.SCREENED: "The scene was screened.",
    Reason.NO_MODEL: "No model was loaded.",
    Reason.WRONG_MODEL: "The model was made for another wavelet or level.",
    Reason.MISSING_BAND: "The scene lacks a band that the model needs.",
    Reason.LOW_SUN: "The sun is too low for a cloud mask to be trusted.",
    Reason.NO_CALIBRATION: "The scene has no calibration to reflectance.",
    Reason.CONTRADICTED: "The values contradict the calibration: they give impossible reflectance.",
    Reason.TOO_DARK: "By its calibration the scene is black: it is night, or the scale is wrong.",
    Reason.UPSET: "The ARM found its memory corrupted during the scene.",
    Reason.REGION: "It is a region that must arrive.",
}


class Anomaly(IntEnum):
    """What the detector made of a scene."""

    NOT_SCORED = 0
    ORDINARY = 1
    ANOMALOUS = 2  # It is kept, with nothing blanked.
    SENSOR_FAULT = 3  # One of too long a run, and so screened like any other.


class VerdictFields(LittleEndianStructure):
    """What the ARM found."""

    _fields_ = (
        ("reason", c_uint8),
        ("keep", c_uint8),
        ("blanking", c_uint8),
        ("anomaly_state", c_uint8),
        ("anomaly_score", c_uint16),
        ("preview_step", c_uint16),
        ("cloud_pixels", c_uint32),
        ("valid_pixels", c_uint32),
        ("sure_pixels", c_uint32),
        ("model_digest", c_uint8 * DIGEST_BYTES),
    )


@dataclass(frozen=True)
class Verdict:
    """``blanking`` says that sure cloud was zeroed; ``preview_step`` is 0 with no preview.

    ``anomaly_run`` counts the strange scenes in a row that end with this one.
    """

    reason: Reason
    keep: bool
    blanking: bool
    cloud_pixels: int
    valid_pixels: int
    preview_step: int
    anomaly: Anomaly = Anomaly.NOT_SCORED
    anomaly_run: int = 0
    anomaly_score: int = 0
    sure_pixels: int = 0

    @property
    def screened(self) -> bool:
        return self.reason is Reason.SCREENED

    @property
    def cloud_fraction(self) -> float | None:
        counted = self.screened and self.valid_pixels
        return self.cloud_pixels / self.valid_pixels if counted else None


@dataclass(frozen=True)
class Header:
    capture: Capture
    verdict: Verdict
    model_digest: bytes = NO_DIGEST

    @property
    def coding(self) -> Coding:
        return self.capture.coding

    @property
    def kept_for_doubt(self) -> bool:
        """The cloud is above the limit, but not sure enough, or the mask is not trusted."""
        verdict, limit = self.verdict, millionths(self.capture.max_cloud)
        cloudy = verdict.cloud_pixels * MILLION > limit * verdict.valid_pixels
        return cloudy and verdict.keep and verdict.anomaly is not Anomaly.ANOMALOUS


def notes(capture: Capture) -> bytes:
    """The end of the header, which the ARM passes on unread. An unknown figure is NaN."""
    figures = [capture.time, capture.sun_elevation]
    figures += [band.scale for band in capture.bands] + [band.offset for band in capture.bands]
    text = _ended(capture.scene_id) + band_names(capture)
    return _figures(len(capture.bands)).pack(*map(_or_nan, figures)) + text + capture.metadata


def band_names(capture: Capture) -> bytes:
    return b"".join(_ended(band.name) + _ended(band.role) for band in capture.bands)


def _ended(name: str) -> bytes:
    return name.encode(errors="replace") + b"\0"


def scene_fields(capture: Capture) -> SceneFields:
    coding = capture.coding
    fields = SceneFields(
        version=FORMAT_VERSION,
        has_fill=coding.fill is not None,
        fill=coding.fill or 0,
        notes_bytes=len(notes(capture)),
        **{x.name: x.unit.store(attrgetter(x.source)(capture)) for x in FIELDS if x.source},
    )
    for index, band in enumerate(capture.bands[:LANES]):
        fields.tag[index] = band.tag
        fields.zero[index], fields.gain[index] = band.fixed_point
    for index, row in enumerate(coding.dropped_planes):
        fields.band[index].dropped[: len(row)] = row
    for index, bound in enumerate(coding.max_error):
        fields.band[index].max_error = bound
    for index, value in enumerate(coding.blank_values):
        fields.band[index].blank_value = value
    return fields


def header_record(header: Header) -> bytes:
    found = dict(vars(header.verdict))
    found["anomaly_state"] = found.pop("anomaly_run") << ANOMALY_BITS | found.pop("anomaly")
    verdict = VerdictFields(model_digest=tuple(header.model_digest), **found)
    scene = bytes(scene_fields(header.capture))[: _scene_bytes(header.coding.bands)]
    payload = scene + bytes(verdict) + notes(header.capture)
    return records.frame(records.Kind.HEADER, 0, payload, header.coding.part)


def parse_header(payload: bytes) -> Header:
    """Read a header record's payload. Raises ValueError if it is not one that we can decode."""
    if payload and not 1 <= payload[0] <= FORMAT_VERSION:
        raise ValueError(
            f"the file is .rhb version {payload[0]}; this release reads up to {FORMAT_VERSION}"
        )
    if payload and payload[0] == 1:
        payload = header_v1.upgraded(payload, _added_since_version_1())
    scene = SceneFields.from_buffer_copy(payload.ljust(sizeof(SceneFields), b"\0"))
    if scene.version < 3:  # These two bytes held the progression, and whether the sun was known.
        scene.bands_guessed = scene.sure_share = 0
    verdict_at = _scene_bytes(scene.bands)
    notes_at = verdict_at + sizeof(VerdictFields)
    if len(payload) < notes_at + _figures(scene.bands).size:
        raise ValueError(f"the header is too short, at {len(payload)} bytes")
    found = VerdictFields.from_buffer_copy(payload, verdict_at)
    step = found.preview_step
    if step & (step - 1) or step > MAX_PREVIEW_STEP or found.cloud_pixels > found.valid_pixels:
        raise ValueError("the header's preview step or cloud count is impossible")
    verdict = Verdict(
        Reason(found.reason),
        bool(found.keep),
        bool(found.blanking),
        found.cloud_pixels,
        found.valid_pixels,
        step,
        Anomaly(found.anomaly_state % (1 << ANOMALY_BITS)),
        found.anomaly_state >> ANOMALY_BITS,
        found.anomaly_score,
        found.sure_pixels,
    )
    return Header(_capture(scene, payload[notes_at:]), verdict, bytes(found.model_digest))


def _scene_bytes(bands: int) -> int:
    return SceneFields.band.offset + bands * sizeof(BandFields)


def _figures(bands: int) -> struct.Struct:
    """The time, the sun's elevation, each band's scale, and each band's offset."""
    return struct.Struct(f"<{2 + 2 * bands}d")


def _added_since_version_1() -> bytes:
    defaults = SceneFields(
        parts=1,
        cloud_logit=UNSET,
        blank_logit=UNSET,
        latitude=UNSET,
        polar_latitude=angle_steps(POLAR_LATITUDE),
    )
    return bytes(defaults)[SceneFields.max_bytes.offset : SceneFields.band.offset]


def _loaded(scene: SceneFields, holder: str) -> dict[str, Any]:
    """The stored attributes of a capture's coding or extent, or with "" its own."""
    places = ((field, *field.source.rpartition(".")) for field in FIELDS if field.source)
    return {
        name: field.unit.load(getattr(scene, field.name))
        for field, within, _, name in places
        if within == holder
    }


def _coding(scene: SceneFields) -> Coding:
    subbands, bands = 3 * scene.levels + 1, scene.band[: scene.bands]
    sample_type = c_int16 if scene.is_signed else c_uint16
    return Coding(
        **_loaded(scene, "coding"),
        dropped_planes=tuple(tuple(band.dropped[:subbands]) for band in bands),
        fill=scene.fill if scene.has_fill else None,
        max_error=tuple(band.max_error for band in bands),
        continued=scene.bottom > 0 and scene.part_kind != PartKind.REGION,
        blank_values=tuple(sample_type(band.blank_value).value for band in bands),
    )


def _capture(scene: SceneFields, noted: bytes) -> Capture:
    for name, (lowest, highest, optional) in STORED_LIMITS.items():
        value = getattr(scene, name)
        if not (lowest <= value <= highest or (optional and value == UNSET)):
            raise ValueError(f"the header's {name} is {value}, not from {lowest} to {highest}")
    coding = _coding(scene)
    figures = _figures(coding.bands)
    time, sun_elevation, *calibration = figures.unpack_from(noted)
    scales, offsets = calibration[: coding.bands], calibration[coding.bands :]
    count = 1 + 2 * coding.bands
    *texts, metadata = noted[figures.size :].split(b"\0", count)
    if len(noted) != scene.notes_bytes or len(texts) != count:
        raise ValueError("the header's notes are not as long as it says")
    scene_id, *names = (text.decode(errors="replace") for text in texts)
    own = _loaded(scene, "")
    own["sun_elevation"] = _or_none(sun_elevation)  # The field has it rounded.
    return Capture(
        coding,
        tuple(
            Band(names[2 * band], _or_none(scales[band]), offsets[band], role)
            for band, role in enumerate(names[1::2])
        ),
        scene_id=scene_id,
        time=_or_none(time),
        metadata=metadata,
        extent=Extent(**_loaded(scene, "extent")),
        **own,
    )


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def _or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None
