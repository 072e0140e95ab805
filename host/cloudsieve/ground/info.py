"""What a `.rhb` holds, and what it lacks, without decoding it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cloudsieve.ground.findings import Finding, finding_of
from cloudsieve.ground.reach import missing_resolutions
from cloudsieve.ground.rhb import RhbFile, no_data_places, open_rhb
from cloudsieve.scenes.capture import describe
from cloudsieve_golden import codestream
from cloudsieve_golden.grids import NOT_RECEIVED
from cloudsieve_golden.header import FORMAT_VERSION, NO_DIGEST
from cloudsieve_golden.records import Kind


@dataclass(frozen=True)
class Part:
    """``received`` is the share of the part's cells or records that is there."""

    name: str
    bytes: int
    received: float


@dataclass(frozen=True)
class Info(Finding):
    """``complete_fraction`` is the share of the pixels whose packets have all arrived."""

    scene: str
    version: int
    time: str | None
    sun_elevation: float | None
    width: int
    height: int
    bands: list[str]
    depth: int
    signed: bool
    no_data: int | None
    scales: list[float] | None
    offsets: list[float] | None
    crs: str | None
    wavelet: str
    levels: int
    colour_transform: bool
    lossless: bool
    model_digest: str | None
    decision: str
    cloud_fraction: float | None
    not_screened: str | None
    blanking: bool
    file_bytes: int
    unreadable_bytes: int
    whole: bool
    complete_fraction: float
    parts: list[Part]


def info(path: Path | str) -> Info:
    """Describe a `.rhb`, whole or not."""
    with open_rhb(path) as file:
        return info_of(file)


def info_of(file: RhbFile) -> Info:
    header, coding, verdict = file.header, file.coding, file.header.verdict
    about, parts = describe(header.capture), _parts(file)
    order, declared = about.file_order, about.declared
    complete = sum(
        int((missing_resolutions(coding, strip, file.extents[Kind.PACKET]) == 0).sum())
        * (columns.stop - columns.start)
        for strip, columns in enumerate(coding.strips)
    )
    return Info(
        scene=about.name,
        version=FORMAT_VERSION,
        time=about.time.isoformat() if about.time else None,
        sun_elevation=about.sun_elevation,
        width=coding.width,
        height=coding.height,
        bands=[about.bands[band].name or f"band {at}" for at, band in enumerate(order, 1)],
        depth=coding.depth,
        signed=coding.signed,
        no_data=coding.fill,
        scales=[declared.scales[band] for band in order] if declared else None,
        offsets=[declared.offsets[band] for band in order] if declared else None,
        crs=about.georeference.get("crs"),
        wavelet=coding.wavelet,
        levels=coding.levels,
        colour_transform=coding.colour_transform,
        lossless=coding.lossless,
        model_digest=None if header.model_digest == NO_DIGEST else header.model_digest.hex(),
        decision="keep" if verdict.keep else "drop",
        cloud_fraction=verdict.cloud_fraction,
        not_screened=None if verdict.screened else verdict.reason.explanation,
        blanking=verdict.blanking,
        file_bytes=file.size,
        unreadable_bytes=file.size - sum(map(file.bytes_of, Kind)),
        whole=all(part.received == 1 for part in parts),
        complete_fraction=complete / (coding.width * coding.height),
        parts=parts,
        **finding_of(verdict),
    )


def _parts(file: RhbFile) -> list[Part]:
    coding, verdict = file.coding, file.header.verdict
    strips = range(len(coding.strips))
    parts = [Part("header", file.bytes_of(Kind.HEADER), 1.0)]
    if verdict.screened:
        received = float((file.classes != NOT_RECEIVED).mean())
        parts.append(Part("mask", file.bytes_of(Kind.MASK), received))
    if verdict.preview_step:
        parts.append(Part("preview", file.bytes_of(Kind.PREVIEW), float(file.preview[1].mean())))
    if not verdict.keep:
        return parts
    if coding.fill is not None:
        places = [place for strip in strips for place in no_data_places(coding, strip)]
        received = float(np.mean([p.address in file.extents[Kind.NO_DATA] for p in places]))
        parts.append(Part("no-data map", file.bytes_of(Kind.NO_DATA), received))
    arrived: list[list[bool]] = [[] for _ in range(coding.levels + 1)]
    for strip in strips:
        for place in codestream.places(coding, strip):
            arrived[place.resolution].append(place.address in file.extents[Kind.PACKET])
    for resolution, size in enumerate(file.bytes_by_resolution()):
        parts.append(Part(f"resolution {resolution}", size, float(np.mean(arrived[resolution]))))
    return parts
