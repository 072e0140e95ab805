"""The first record of a `.rhb`: the scene as it was begun, the ARM's verdict, and notes.

The structures here are the one statement of these bytes; the firmware's are generated from them.
"""

import math
from ctypes import (
    LittleEndianStructure,
    c_double,
    c_int16,
    c_int32,
    c_uint8,
    c_uint16,
    c_uint32,
    sizeof,
)
from dataclasses import dataclass
from enum import IntEnum

from cloudsieve_golden import records
from cloudsieve_golden.capture import PARTS, SUN_BITS, Band, Capture, sun_steps
from cloudsieve_golden.coding import MAX_BANDS, Coding
from cloudsieve_golden.registers import SUBBANDS, WAVELETS

FORMAT_VERSION = 1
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
}


class Anomaly(IntEnum):
    """What the detector made of a scene."""

    NOT_SCORED = 0
    ORDINARY = 1
    ANOMALOUS = 2  # It is kept, with nothing blanked.
    SENSOR_FAULT = 3  # One of too long a run, and so screened like any other.


class SceneFields(LittleEndianStructure):
    """What the ARM reads of a capture. The header begins with a copy."""

    _fields_ = (
        ("version", c_uint8),
        ("progression", c_uint8),
        ("wavelet", c_uint8),
        ("levels", c_uint8),
        ("width", c_uint16),
        ("height", c_uint16),
        ("strip_width", c_uint16),
        ("bands", c_uint8),
        ("depth", c_uint8),
        ("is_signed", c_uint8),
        ("colour_transform", c_uint8),
        ("has_fill", c_uint8),
        ("may_blank", c_uint8),
        ("fill", c_int32),
        ("max_cloud", c_uint32),
        ("preview_budget", c_uint32),
        ("sun_known", c_uint8),
        ("sun_corrected", c_uint8),
        ("sun_elevation", c_int16),
        ("min_sun_elevation", c_int16),
        ("notes_bytes", c_uint16),
        ("tag", c_uint32 * MAX_BANDS),
        ("zero", c_int32 * MAX_BANDS),
        ("gain", c_uint32 * MAX_BANDS),
        ("dropped", c_uint8 * SUBBANDS * MAX_BANDS),
    )


RPCL = 2  # JPEG 2000's code for this progression.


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
        ("model_digest", c_uint8 * DIGEST_BYTES),
    )


class _NoteFields(LittleEndianStructure):
    """Exact figures for the ground; NaN where unknown. Names and the metadata follow."""

    _fields_ = (
        ("time", c_double),
        ("sun_elevation", c_double),
        ("scale", c_double * MAX_BANDS),
        ("offset", c_double * MAX_BANDS),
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

    @property
    def screened(self) -> bool:
        return self.reason is Reason.SCREENED

    @property
    def cloud_fraction(self) -> float | None:
        return self.cloud_pixels / max(self.valid_pixels, 1) if self.screened else None


@dataclass(frozen=True)
class Header:
    capture: Capture
    verdict: Verdict
    model_digest: bytes = NO_DIGEST

    @property
    def coding(self) -> Coding:
        return self.capture.coding


def notes(capture: Capture) -> bytes:
    """The end of the header, which the ARM passes on unread."""
    fields = _NoteFields(time=_or_nan(capture.time), sun_elevation=_or_nan(capture.sun_elevation))
    names = [capture.scene_id]
    for index, band in enumerate(capture.bands):
        fields.scale[index], fields.offset[index] = _or_nan(band.scale), band.offset
        names += [band.name, band.role]
    text = b"".join(name.encode(errors="replace") + b"\0" for name in names)
    return bytes(fields) + text + capture.metadata


def scene_fields(capture: Capture) -> SceneFields:
    coding = capture.coding
    fields = SceneFields(
        version=FORMAT_VERSION,
        progression=RPCL,
        wavelet=WAVELETS.index(coding.wavelet),
        levels=coding.levels,
        width=coding.width,
        height=coding.height,
        strip_width=coding.strip_width,
        bands=coding.bands,
        depth=coding.depth,
        is_signed=coding.signed,
        colour_transform=coding.colour_transform,
        has_fill=coding.fill is not None,
        may_blank=capture.blank,
        fill=coding.fill or 0,
        max_cloud=capture.max_cloud_parts,
        preview_budget=capture.preview_budget,
        sun_known=capture.sun_elevation is not None,
        sun_corrected=capture.sun_corrected,
        sun_elevation=sun_steps(capture.sun_elevation or 0),
        min_sun_elevation=sun_steps(capture.min_sun_elevation),
        notes_bytes=len(notes(capture)),
    )
    for index, band in enumerate(capture.bands):
        fields.tag[index] = band.tag
        fields.zero[index], fields.gain[index] = band.fixed_point
    for index, row in enumerate(coding.dropped_planes):
        fields.dropped[index][: len(row)] = row
    return fields


def header_record(header: Header) -> bytes:
    found = dict(vars(header.verdict))
    found["anomaly_state"] = found.pop("anomaly_run") << ANOMALY_BITS | found.pop("anomaly")
    verdict = VerdictFields(model_digest=tuple(header.model_digest), **found)
    payload = bytes(scene_fields(header.capture)) + bytes(verdict) + notes(header.capture)
    return records.frame(records.Kind.HEADER, 0, payload)


def parse_header(payload: bytes) -> Header:
    """Read a header record's payload. Raises ValueError if it is not one that we can decode."""
    if payload and payload[0] != FORMAT_VERSION:
        raise ValueError(
            f"the file is .rhb version {payload[0]}; this release reads version {FORMAT_VERSION}"
        )
    notes_at = sizeof(SceneFields) + sizeof(VerdictFields)
    if len(payload) < notes_at + sizeof(_NoteFields):
        raise ValueError(f"the header is too short, at {len(payload)} bytes")
    scene = SceneFields.from_buffer_copy(payload)
    found = VerdictFields.from_buffer_copy(payload, sizeof(SceneFields))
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
    )
    return Header(_capture(scene, payload[notes_at:]), verdict, bytes(found.model_digest))


def _coding(scene: SceneFields) -> Coding:
    if scene.wavelet >= len(WAVELETS) or scene.progression != RPCL:
        raise ValueError("the header names an unknown wavelet or progression")
    subbands = 3 * scene.levels + 1
    return Coding(
        width=scene.width,
        height=scene.height,
        bands=scene.bands,
        depth=scene.depth,
        signed=bool(scene.is_signed),
        wavelet=WAVELETS[scene.wavelet],
        levels=scene.levels,
        colour_transform=bool(scene.colour_transform),
        dropped_planes=tuple(tuple(row[:subbands]) for row in scene.dropped[: scene.bands]),
        strip_width=scene.strip_width,
        fill=scene.fill if scene.has_fill else None,
    )


def _capture(scene: SceneFields, noted: bytes) -> Capture:
    coding = _coding(scene)
    exact = _NoteFields.from_buffer_copy(noted)
    count = 1 + 2 * coding.bands
    *texts, metadata = noted[sizeof(exact) :].split(b"\0", count)
    if len(noted) != scene.notes_bytes or len(texts) != count:
        raise ValueError("the header's notes are not as long as it says")
    scene_id, *names = (text.decode(errors="replace") for text in texts)
    return Capture(
        coding,
        tuple(
            Band(names[2 * band], _or_none(exact.scale[band]), exact.offset[band], role)
            for band, role in enumerate(names[1::2])
        ),
        scene_id=scene_id,
        time=_or_none(exact.time),
        sun_elevation=_or_none(exact.sun_elevation),
        sun_corrected=bool(scene.sun_corrected),
        min_sun_elevation=scene.min_sun_elevation / (1 << SUN_BITS),
        metadata=metadata,
        max_cloud=scene.max_cloud / PARTS,
        blank=bool(scene.may_blank),
        preview_budget=scene.preview_budget,
    )


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def _or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None
