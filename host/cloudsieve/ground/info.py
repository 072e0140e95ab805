"""What a `.rhb` holds, and what it lacks, without decoding it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudsieve.ground.findings import Finding, overall
from cloudsieve.ground.reach import missing_resolutions
from cloudsieve.ground.rhb import Rhb, RhbPart, has_pass_2, no_data_places, open_rhb
from cloudsieve.scenes.metadata import describe
from cloudsieve_golden.capture import PartKind
from cloudsieve_golden.formats import codestream
from cloudsieve_golden.formats.grids import NOT_RECEIVED
from cloudsieve_golden.formats.header import NO_DIGEST, Header
from cloudsieve_golden.formats.records import Kind


@dataclass(frozen=True)
class Part:
    """One kind of record, over the whole file. ``received`` is the share that is there."""

    name: str
    bytes: int
    received: float


@dataclass(frozen=True)
class Area:
    """A segment or a region, placed in the input's pixels. ``protected`` rules out any loss."""

    number: int
    left: int
    top: int
    width: int
    height: int
    decision: str
    cloud_fraction: float | None
    kept_for_doubt: bool
    protected: bool
    lossless: bool
    bytes: int
    whole: bool
    complete_fraction: float


class _Tally(NamedTuple):
    """``arrived`` of ``due`` cells or records, in so many bytes."""

    bytes: int
    arrived: int
    due: int


@dataclass(frozen=True)
class Info(Finding):
    """``complete_fraction`` is the share of the segments' pixels whose packets all arrived.

    ``lost_parts`` counts the segments and regions whose header is lost; they are not listed.
    """

    scene: str
    version: int
    time: str | None
    sun_elevation: float | None
    width: int
    height: int
    bands: list[str]
    bayer: str | None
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
    error_bound: list[int] | None
    model_digest: str | None
    decision: str
    cloud_fraction: float | None
    not_screened: str | None
    kept_for_doubt: bool
    blanking: bool
    file_bytes: int
    unreadable_bytes: int
    whole: bool
    complete_fraction: float
    parts: list[Part]
    segments: list[Area]
    regions: list[Area]
    lost_parts: int


def info(path: Path | str) -> Info:
    """Describe a `.rhb`, whole or not."""
    with open_rhb(path) as rhb:
        return info_of(rhb)


def info_of(rhb: Rhb) -> Info:
    coding, planes = rhb.coding, describe(rhb.capture)
    about, scale = planes.as_file(), planes.geometry.scale
    order, declared = about.file_order, about.declared
    headers = [rhb.headers[number] for number in rhb.segments or rhb.regions]
    digest = headers[0].model_digest
    areas: dict[int, Area] = {}
    tallies: dict[str, list[_Tally]] = defaultdict(list)
    for part in rhb.parts():
        own = dict(_tallies(part))
        areas[part.coding.part] = _area(part, own.values(), scale)
        for name, tally in own.items():
            tallies[name].append(tally)
    lost_parts = rhb.part_count - len(rhb.headers)
    tallies["header"].append(_Tally(0, 0, lost_parts))
    segments, regions = ([areas[n] for n in numbers] for numbers in (rhb.segments, rhb.regions))
    return Info(
        scene=about.name,
        version=rhb.version,
        time=about.time.isoformat() if about.time else None,
        sun_elevation=about.sun_elevation,
        width=scale * coding.width,
        height=scale * coding.height,
        bands=[about.bands[band].name or f"band {at}" for at, band in enumerate(order, 1)],
        bayer=planes.bayer,
        depth=coding.depth,
        signed=coding.signed,
        no_data=coding.fill,
        scales=[declared.scales[band] for band in order] if declared else None,
        offsets=[declared.offsets[band] for band in order] if declared else None,
        crs=about.georeference.get("crs"),
        wavelet=coding.wavelet,
        levels=coding.levels,
        colour_transform=coding.colour_transform,
        lossless=all(header.coding.lossless for header in headers),
        error_bound=_error_bound(headers, planes.file_order),
        model_digest=None if digest == NO_DIGEST else digest.hex(),
        blanking=any(header.verdict.blanking for header in headers),
        file_bytes=rhb.size,
        unreadable_bytes=rhb.size - rhb.record_bytes,
        whole=not lost_parts and all(area.whole for area in areas.values()),
        complete_fraction=sum(each.complete_fraction * each.height for each in segments)
        / (scale * coding.height),
        parts=[_total(name, tallies[name]) for name in sorted(tallies, key=_file_order)],
        segments=segments,
        regions=regions,
        lost_parts=lost_parts,
        **overall(headers),
    )


def _error_bound(headers: list[Header], order: list[int]) -> list[int] | None:
    bounds = max(header.coding.max_error for header in headers)
    return [bounds[band] for band in order] if bounds else None


def _area(part: RhbPart, tallies: Collection[_Tally], scale: int) -> Area:
    header, coding, verdict = part.header, part.coding, part.header.verdict
    extent, whole = header.capture.extent, all(each.arrived == each.due for each in tallies)
    complete = coding.width * coding.height * has_pass_2(header)
    if complete and not whole:
        complete = sum(
            int((missing_resolutions(coding, strip, part.extents[Kind.PACKET]) == 0).sum())
            * (columns.stop - columns.start)
            for strip, columns in enumerate(coding.strips)
        )
    return Area(
        number=coding.part,
        left=scale * extent.left,
        top=scale * extent.top,
        width=scale * coding.width,
        height=scale * coding.height,
        decision="keep" if verdict.keep else "drop",
        cloud_fraction=verdict.cloud_fraction,
        kept_for_doubt=header.kept_for_doubt,
        protected=extent.kind is not PartKind.SEGMENT,
        lossless=coding.lossless,
        bytes=sum(each.bytes for each in tallies),
        whole=whole,
        complete_fraction=complete / (coding.width * coding.height),
    )


def _tallies(part: RhbPart) -> Iterator[tuple[str, _Tally]]:
    coding, verdict = part.coding, part.header.verdict
    strips = range(len(coding.strips))

    def tally(size: int, arrived: Any) -> _Tally:
        return _Tally(size, int(np.count_nonzero(arrived)), int(np.size(arrived)))

    yield "header", tally(part.bytes_of(Kind.HEADER), True)
    if verdict.screened:
        yield "mask", tally(part.bytes_of(Kind.MASK), part.classes != NOT_RECEIVED)
    if verdict.preview_step:
        yield "preview", tally(part.bytes_of(Kind.PREVIEW), part.preview[1])
    if not has_pass_2(part.header):
        return
    if coding.fill is not None:
        places = (place for strip in strips for place in no_data_places(coding, strip))
        maps = [place.address in part.extents[Kind.NO_DATA] for place in places]
        yield "no-data map", tally(part.bytes_of(Kind.NO_DATA), maps)
    arrived: list[list[bool]] = [[] for _ in range(coding.levels + 1)]
    for strip in strips:
        for place in codestream.places(coding, strip):
            arrived[place.resolution].append(place.address in part.extents[Kind.PACKET])
    for resolution, size in enumerate(part.bytes_by_resolution()[: coding.kept_resolutions]):
        yield f"resolution {resolution}", tally(size, arrived[resolution])


def _total(name: str, tallies: list[_Tally]) -> Part:
    size, arrived, due = map(sum, zip(*tallies, strict=True))
    return Part(name, size, arrived / due)


def _file_order(name: str) -> tuple[int, str]:
    return ("header", "mask", "preview", "no-data", "resolution").index(name.split()[0]), name
