"""The last stage: decode the file with a stock library, and compare it with the scene."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.ground.assembly import Window, overlap, strip_decoder
from cloudsieve.ground.masks import CORRUPT, Mask, mask_writer, pixel_mask
from cloudsieve.ground.rhb import Rhb, has_pass_2
from cloudsieve.ground.strips import Flags, Strip
from cloudsieve.harness.checks import Check, first_difference
from cloudsieve.parallel import each_strip
from cloudsieve.pipeline.data_take import FlownPart
from cloudsieve.progress import Progress
from cloudsieve.scenes.scene import Scene
from cloudsieve_golden.capture import Capture, PartKind
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats.header import Header

STAGE = "Decoding and checking"
_THUMBNAIL_PIXELS = 1 << 20
# A coefficient errs by less than its own step, which is at most sqrt(2) Q over its gain.
_MAX_RMS_PER_STEP = 2


@dataclass(frozen=True)
class RoundTrip:
    """``counts`` has the planes' pixels of each mask value; ``unsent`` are not in the file.

    The errors are over the samples that were sent, have data and were not blanked. They are None
    if nothing was sent, or if a budget had no room for a kept segment's pixels. The arrays hold
    every ``stride``-th pixel each way, for the report.
    """

    checks: list[Check]
    counts: NDArray[np.int64]
    unsent: int
    rms_error: float | None
    max_error: int | None
    stride: int
    scene: NDArray[Any]
    mask: NDArray[np.uint8]
    decoded: NDArray[Any]


@dataclass
class _Errors:
    """What comparing some strips found. Each failure is the first of its kind."""

    samples: int = 0
    unsent: int = 0
    squares: float = 0.0
    largest: int = 0
    mask_failure: str | None = None
    pixel_failure: str | None = None

    def add(self, other: "_Errors") -> None:
        self.samples += other.samples
        self.unsent += other.unsent
        self.squares += other.squares
        self.largest = max(self.largest, other.largest)
        self.mask_failure = self.mask_failure or other.mask_failure
        self.pixel_failure = self.pixel_failure or other.pixel_failure


@dataclass(frozen=True)
class _Compared:
    window: Window
    mask: NDArray[np.uint8]
    original: NDArray[Any]
    decoded: NDArray[Any]
    errors: _Errors = field(default_factory=_Errors)


def window_of(part: Capture) -> Window:
    top, left = part.extent.top, part.extent.left
    return slice(top, top + part.coding.height), slice(left, left + part.coding.width)


def thinned(window: Window, stride: int) -> Window:
    """Where a window of the scene lies in an array of every ``stride``-th pixel."""
    rows, columns = (slice(-(-side.start // stride), -(-side.stop // stride)) for side in window)
    return rows, columns


def round_trip(
    scene: Scene,
    parts: Sequence[FlownPart],
    rhb: Rhb,
    step: float,
    mask_path: Path,
    progress: Progress,
) -> RoundTrip:
    """Write the scene's mask, and check that the file gives back that mask and the pixels."""
    coding, area = rhb.coding, scene.width * scene.height
    segments = [part for part in parts if part.capture.extent.kind is not PartKind.REGION]
    regions = [window_of(p.capture) for p in parts if p.capture.extent.kind is PartKind.REGION]
    stride = math.ceil(math.sqrt(area / _THUMBNAIL_PIXELS))
    shape = coding.bands, -(-coding.height // stride), -(-coding.width // stride)
    original, decoded = (np.zeros(shape, scene.pixels.dtype) for _ in range(2))
    mask, counts, errors = np.zeros(shape[1:], np.uint8), np.zeros(256, np.int64), _Errors()
    progress(STAGE, 0)
    with mask_writer(mask_path, scene, coding, decoded=False) as write:
        for segment in segments:
            rows, own = window_of(segment.capture)[0], segment.capture.coding
            nearby = [r for r in regions if r[0].start < rows.stop and r[0].stop > rows.start]
            compare = partial(_compare, scene, segment, nearby, strip_decoder(rhb, rows, own.part))
            for strip in each_strip(own, compare):
                write(strip.window[1].start, strip.mask[None], rows.start)
                counts[list(Mask)] += [np.count_nonzero(strip.mask == int(v)) for v in Mask]
                errors.add(strip.errors)
                _thin_into(original, strip.original, strip.window, stride)
                _thin_into(decoded, strip.decoded, strip.window, stride)
                _thin_into(mask, strip.mask, strip.window, stride)
                progress(STAGE, counts.sum() / area)
    rms = math.sqrt(errors.squares / max(errors.samples, 1))
    what, failure = "decoded pixels", errors.pixel_failure
    codings = [part.capture.coding for part in segments if _is_sent(part)]
    if any(each.max_error for each in codings):
        what = "decoded pixels' error bound"
    elif any(part.capture.max_bytes for part in segments):
        # A budget promises no error. The pixels that must be exact were still compared.
        what = what if all(each.lossless for each in codings) else "decoded pixels' validity"
    elif not all(each.lossless for each in codings):
        what = "decoded pixels' RMS error"
        if rms > _MAX_RMS_PER_STEP * step:
            failure = failure or f"the RMS error is {rms:.3g}, for a step of {step:g}"
    checks = [Check("ground", "decoded mask", area, "pixels", errors.mask_failure)]
    sent = any(map(_is_sent, parts))
    if sent or failure:
        checks.append(Check("ground", what, errors.samples, "samples", failure))
    trip = RoundTrip(checks, counts, errors.unsent, None, None, stride, original, mask, decoded)
    is_whole = sent and not any(map(is_starved, parts))
    return replace(trip, rms_error=rms, max_error=errors.largest) if is_whole else trip


def is_starved(part: FlownPart) -> bool:
    """Whether it was kept, but its budget had no room for pixels."""
    return part.verdict.keep and not _is_sent(part)


def _is_sent(part: FlownPart) -> bool:
    return has_pass_2(Header(part.capture, part.verdict))


def _thin_into(thumbnail: NDArray[Any], block: NDArray[Any], window: Window, stride: int) -> None:
    rows, columns = thinned(window, stride)
    down, across = (slice(-side.start % stride, None, stride) for side in window)
    thumbnail[..., rows, columns] = block[..., down, across]


def _compare(
    scene: Scene,
    segment: FlownPart,
    regions: list[Window],
    decode: Callable[[int], Strip],
    index: int,
) -> _Compared:
    capture, coding, verdict = segment.capture, segment.capture.coding, segment.verdict
    window = window_of(capture)[0], coding.strips[index]
    pixels = scene.pixels[:, window[0], window[1]]
    in_region = np.zeros(pixels.shape[1:], np.bool_)
    for region in regions:
        in_region[overlap(window, region)[0]] = True
    mask = pixel_mask(capture, segment.classes, verdict.blanking, window[1])
    mask[in_region & (mask == Mask.BLANKED)] = Mask.CLOUD
    blanked, lacking = mask == Mask.BLANKED, coding.missing(pixels)
    sent = in_region | _is_sent(segment)
    # A dropped segment has the cells' mask, but no map of its no-data pixels.
    carried = np.where(lacking & sent, np.uint8(Mask.NO_DATA), mask)
    mask[lacking] = Mask.NO_DATA
    strip = decode(index)
    axes = {"row": window[0].start, "column": window[1].start}
    errors = _Errors(mask_failure=first_difference(carried, strip.mask, axes))
    errors.unsent = int(np.count_nonzero(~sent & ~lacking))
    if sent.any():
        for band, planes in enumerate(zip(pixels, strip.pixels, strict=True)):
            exact = in_region | coding.lossless
            errors.add(_band_errors(coding, band, *planes, sent, blanked, exact, axes))
        if failure := first_difference(np.zeros_like(mask), strip.missing * sent, axes):
            cause = "a checksum fails" if CORRUPT in strip.missing else "resolutions are missing"
            errors.pixel_failure = errors.pixel_failure or f"{cause}, {failure}"
    return _Compared(window, mask, pixels, strip.pixels, errors)


def _band_errors(
    coding: Coding,
    band: int,
    original: NDArray[Any],
    decoded: NDArray[Any],
    sent: Flags,
    blanked: Flags,
    exact: Flags,
    axes: dict[str, int],
) -> _Errors:
    has_data = original != coding.fill if coding.fill is not None else np.True_
    expected, counted = original * ~(blanked & has_data), sent & ~blanked & has_data
    errors = _Errors(samples=int(np.count_nonzero(counted)))
    differs = (expected != decoded) & sent
    if not differs.any():
        return errors
    sizes = np.abs(expected.astype(np.int32) - decoded)
    wrong = differs & (exact | ~counted)
    if coding.fill is not None:
        wrong |= counted & (decoded == coding.fill)
    if coding.max_error:
        wrong |= counted & (sizes > coding.max_error[band])
    if wrong.any():
        place = {"band": band, **axes}
        errors.pixel_failure = first_difference(
            (expected * wrong)[None], (decoded * wrong)[None], place
        )
    sizes *= counted
    errors.largest = int(sizes.max())
    errors.squares = float(np.square(sizes, dtype=np.float32).sum(dtype=np.float64))
    return errors
