"""Small scenes that between them reach every stage's corners."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cloudsieve.harness.every_layer import every_layer_model
from cloudsieve.harness.evidence import Case
from cloudsieve.mission import Mission
from cloudsieve.models import mission_model
from cloudsieve.scenes import generate_scene
from cloudsieve_golden import cases
from cloudsieve_golden.capture import Band, Capture
from cloudsieve_golden.coding import gains
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.coding.parameters import MIN_LEVELS, Coding
from cloudsieve_golden.formats import grids, parts
from cloudsieve_golden.formats.header import USUAL_RUN_LIMIT

_NAMES = ("red", "green", "blue", "nir", "swir1", "swir2", "coastal")
_NARROW_STRIP = 16  # cells; so that the ARM has seams to join in a small scene


@dataclass(frozen=True)
class _Generated:
    """Cumulus over fields, under the shipped model. All its cloud counts as sure."""

    height: int
    width: int
    max_cloud: float

    def __call__(self, wavelet: Wavelet) -> Case:
        scene, _ = generate_scene(self.height, self.width, cloud=0.5)
        options = {"max_cloud": self.max_cloud, "cloud_threshold": 0.5, "blank_threshold": 0.5}
        return Case.of(scene, Mission().override(wavelet=wavelet, blank=True, **options))


def _patches(coding: Coding, *, white: float = 1.0, **options: Any) -> Case:
    """Patches of every brightness and roughness; ``white`` is the top sample's reflectance."""
    rng, (lowest, highest) = np.random.default_rng(0), coding.sample_range
    shape = coding.bands, coding.height, coding.width
    coarse = rng.random((2, coding.bands, *(-(-side // 6) for side in shape[1:])))
    level, roughness = coarse.repeat(6, 2).repeat(6, 3)[..., : coding.height, : coding.width]
    shares = (level + rng.uniform(-0.5, 0.5, shape) * roughness**4).clip(0, 1)
    pixels = np.rint(lowest + shares * (highest - lowest)).astype(np.int32)
    if coding.fill is not None:
        pixels[:, np.tri(*shape[1:], -20, bool) | (rng.random(shape[1:]) < 0.02)] = coding.fill
    scale = white / (highest - lowest)
    bands = tuple(Band(name, scale, -lowest * scale) for name in _NAMES[: coding.bands])
    capture = Capture(coding, bands, scene_id="patches", blank=True, **options)
    return Case(capture, pixels, every_layer_model(coding.wavelet), _NARROW_STRIP)


def _coding(wavelet: Wavelet, width: int, height: int, **options: Any) -> Coding:
    defaults: dict[str, Any] = {"bands": 4, "depth": 16, "levels": MIN_LEVELS, "strip_width": 64}
    return Coding(width, height, wavelet=wavelet, **defaults | options)


def _just_too_small(coding: Coding) -> int:
    """A budget one byte short of the whole preview."""
    return bisect(range(1 << 20), False, key=lambda size: grids.preview_step(coding, size) == 1) - 1


def _signed_and_lossy(wavelet: Wavelet) -> Case:
    coding = _coding(wavelet, 139, 83, depth=12, signed=True, colour_transform=True, fill=-2048)
    sun = {"sun_elevation": 37.3, "sun_corrected": False}
    return _patches(
        gains.quantised(coding, 16), white=0.6, preview_budget=_just_too_small(coding), **sun
    )


def _checkerboard(wavelet: Wavelet) -> Case:
    case = _patches(_coding(wavelet, 66, 35, levels=4, colour_transform=True))
    return replace(case, pixels=np.indices((4, 35, 66)).sum(axis=0) % 2 * 0xFFFF)


def _strange(anomaly_run: int, wavelet: Wavelet) -> Case:
    """Patches are like nothing on Earth, so this is anomalous until the run is too long."""
    case = _patches(_coding(wavelet, 90, 50, fill=0), anomaly_run=anomaly_run)
    shipped = mission_model(Mission().override(wavelet=wavelet, levels=MIN_LEVELS, anomaly=True))
    # A detector shares the median and the bias of the cloud model that it flies with.
    own, theirs = case.model.declaration, shipped.declaration
    inputs = replace(own.inputs, mll_bias=theirs.inputs.mll_bias)
    declared = replace(own, inputs=inputs, despeckle=theirs.despeckle)
    model = replace(case.model, declaration=declared, detector=shipped.detector)
    return replace(case, model=model)


def _flawed_detector(wavelet: Wavelet) -> Case:
    """Column tables, the median, and samples that lack data in one band alone."""
    rng = np.random.default_rng(0)
    case = _patches(_coding(wavelet, 101, 41, depth=12, fill=0), corrected=True)
    pixels = case.pixels[:, :, :]
    model = replace(case.model, declaration=replace(case.model.declaration, despeckle=True))
    return replace(
        case,
        pixels=pixels * (rng.random(pixels.shape) > 0.01),
        model=model,
        tables=cases.random_tables(rng, case.capture.coding),
    )


def _seven_bands(wavelet: Wavelet) -> Case:
    bounds = 0, 1, 2, 8, 255, 0, 3
    return _patches(
        _coding(wavelet, 70, 37, bands=7, depth=12, colour_transform=True, fill=0, max_error=bounds)
    )


def _part_of_a_strip(number: int, wavelet: Wavelet) -> Case:
    """Part 0 is a region. The segments' context crosses a row at which the fill-in starts anew."""
    whole = _patches(_coding(wavelet, 36, 330))
    pixels = whole.pixels[:, :, :].copy()
    pixels[:, 240:270, :9] = 0
    scene = replace(whole.capture, coding=replace(whole.capture.coding, fill=0))
    cut = parts.cut(scene, parts.Context.of(whole.model), 64, [parts.Rectangle(3, 5, 20, 9)])
    return Case.of_part(cut[number], pixels, whole.model, None)


def no_deeper_than(depth: int, case: Case) -> Case:
    """The case without the low bits that a core of this depth has no room for."""
    capture, coding = case.capture, case.capture.coding
    if (lost := coding.depth - depth) <= 0:
        return case
    coding = replace(coding, depth=depth, fill=coding.fill and coding.fill >> lost)
    bands = tuple(replace(b, scale=b.scale and b.scale * (1 << lost)) for b in capture.bands)
    capture = replace(capture, coding=coding, bands=bands)
    return replace(case, capture=capture, pixels=case.pixels[:, :, :] >> lost)


CASES: dict[str, Callable[[Wavelet], Case]] = {
    "every_layer": lambda wavelet: _patches(
        _coding(wavelet, 150, 90), metadata=bytes(range(256)) * 5
    ),
    "signed_lossy_with_no_data": _signed_and_lossy,
    "cloudy": _Generated(96, 300, max_cloud=1),
    "dropped": _Generated(64, 64, max_cloud=0.01),
    "anomalous": partial(_strange, USUAL_RUN_LIMIT - 1),
    "sensor_fault": partial(_strange, USUAL_RUN_LIMIT),
    "checkerboard_of_extremes": _checkerboard,
    "flawed_detector": _flawed_detector,
    "seven_bands_under_error_bounds": _seven_bands,
    "region": partial(_part_of_a_strip, 0),
    "middle_segment": partial(_part_of_a_strip, 4),
    "one_band_of_8_bits": lambda wavelet: _patches(
        _coding(wavelet, 67, 37, bands=1, depth=8, levels=3)
    ),
    "one_pixel": lambda wavelet: _patches(_coding(wavelet, 1, 1)),
    "wrong_calibration": lambda wavelet: _patches(_coding(wavelet, 40, 24), white=4),
    "night": lambda wavelet: _patches(_coding(wavelet, 17, 9), sun_elevation=-5),
}
