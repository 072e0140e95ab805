"""The last stage: decode the file with a stock library, and compare it with the scene."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.ground.masks import Mask, mask_writer, pixel_mask
from cloudsieve.ground.rhb import RhbFile
from cloudsieve.ground.strips import decode_strip
from cloudsieve.harness.checks import Check, first_difference
from cloudsieve.parallel import each_strip
from cloudsieve.progress import Progress
from cloudsieve.scenes.scene import Scene
from cloudsieve_golden.coding import Coding
from cloudsieve_golden.screening import Screening

STAGE = "Decoding and checking"
THUMBNAIL_SIDE = 1024
# A coefficient errs by less than its own step, which is at most sqrt(2) Q over its gain.
_MOST_RMS_PER_STEP = 2


@dataclass(frozen=True)
class RoundTrip:
    """``counts`` has the pixels of each mask value. The arrays are thinned, for the report."""

    checks: list[Check]
    counts: NDArray[np.int64]
    rms_error: float | None
    scene: NDArray[Any]
    mask: NDArray[np.uint8]
    decoded: NDArray[Any]


@dataclass(frozen=True)
class _Compared:
    mask: NDArray[np.uint8]
    scene: NDArray[Any]
    decoded: NDArray[Any]
    mask_failure: str | None
    pixel_failure: str | None
    squared_error: float = 0.0


def round_trip(
    scene: Scene,
    coding: Coding,
    screened: Screening,
    file: RhbFile,
    step: float,
    mask_path: Path,
    progress: Progress,
) -> RoundTrip:
    """Write the scene's mask, and check that the file gives back that mask and the pixels."""
    stride = 1 << (-(-max(coding.width, coding.height) // THUMBNAIL_SIDE) - 1).bit_length()

    def thinned(array: NDArray[Any]) -> NDArray[Any]:
        return array[..., ::stride, ::stride].copy()

    def compare(index: int) -> _Compared:
        columns = coding.strips[index]
        pixels = scene.pixels[:, :, columns]
        mask = pixel_mask(coding, screened.classes, screened.verdict.blanking, columns)
        absent = coding.missing(pixels)
        try:
            strip = decode_strip(file, index)
        except BadInput as error:
            mask[absent] = Mask.NO_DATA
            return _Compared(mask, thinned(pixels), thinned(pixels) * 0, None, str(error))
        axes = {"row": 0, "column": columns.start}
        # A dropped scene's file has the cells' mask, but no map of its no-data pixels.
        carried = np.where(absent & screened.keep, np.uint8(Mask.NO_DATA), mask)
        mask[absent] = Mask.NO_DATA
        failure, squares = None, 0.0
        if screened.keep:
            expected = pixels * (mask != Mask.BLANKED)
            failure = first_difference(np.zeros_like(mask), strip.missing, axes)
            failure = failure and f"resolutions are missing, {failure}"
            if coding.lossless:
                failure = failure or first_difference(expected, strip.pixels, {"band": 0, **axes})
            else:
                errors = (
                    a.astype(np.float32) - b for a, b in zip(expected, strip.pixels, strict=True)
                )
                squares = sum(float(np.square(error).sum(dtype=np.float64)) for error in errors)
        mask_failure = first_difference(carried, strip.mask, axes)
        return _Compared(
            mask, thinned(pixels), thinned(strip.pixels), mask_failure, failure, squares
        )

    counts, strips = np.zeros(256, np.int64), []
    progress(STAGE, 0)
    with mask_writer(mask_path, scene, coding, decoded=False) as write:
        for columns, strip in zip(coding.strips, each_strip(coding, compare), strict=True):
            write(columns.start, strip.mask[None])
            counts += np.bincount(strip.mask.ravel(), minlength=256)
            strips.append(replace(strip, mask=thinned(strip.mask)))
            progress(STAGE, columns.stop / coding.width)
    mask_failure = next((s.mask_failure for s in strips if s.mask_failure), None)
    failure = next((s.pixel_failure for s in strips if s.pixel_failure), None)
    checks = [Check("ground", "decoded mask", int(counts.sum()), "pixels", mask_failure)]
    samples = coding.bands * int(counts[Mask.CLEAR] + counts[Mask.CLOUD])
    rms = math.sqrt(sum(s.squared_error for s in strips) / max(samples, 1))
    if rms > _MOST_RMS_PER_STEP * step:
        failure = failure or f"the RMS error is {rms:.3g}, for a step of {step:g}"
    if screened.keep or failure:
        what = "decoded pixels" if coding.lossless else "decoded pixels' RMS error"
        checks.append(Check("ground", what, samples, "samples", failure))
    return RoundTrip(
        checks,
        counts,
        rms if screened.keep else None,
        np.concatenate([s.scene for s in strips], axis=-1),
        np.concatenate([s.mask for s in strips], axis=-1),
        np.concatenate([s.decoded for s in strips], axis=-1),
    )
