"""Where a scene's calibration comes from, and whether its values bear it out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.mission import Camera, Exposure
from cloudsieve.scenes.frame_store import Pixels, thin
from cloudsieve.scenes.reading.band_names import ROLES
from cloudsieve.scenes.reading.conversion import MIN_DAYLIGHT, REFLECTANCE_UNIT
from cloudsieve.scenes.reading.source import Layer, Source
from cloudsieve.scenes.scene import Calibration, Scene
from cloudsieve.scenes.sensor.camera import camera_band

_MAX_STUCK_SHARE = 0.2
_BORDER_RUN = 16
_SAMPLED_SIDE = 256
HOW_TO_CALIBRATE = (
    "Supply it with --sensor, with scale and offset tags in the file, "
    "or with scale and offset under [camera] in a mission file."
)


@dataclass(frozen=True)
class Sensor:
    scale: float
    offset: float
    needs_sun: bool = False
    numbering: str | None = None


SENSORS = {
    "reflectance-10000": Sensor(1e-4, 0.0),
    "sentinel2": Sensor(1e-4, 0.0, numbering="sentinel2"),
    "sentinel2-offset": Sensor(1e-4, -0.1, numbering="sentinel2"),
    "landsat8": Sensor(2e-5, -0.1, needs_sun=True, numbering="landsat8"),
    "landsat9": Sensor(2e-5, -0.1, needs_sun=True, numbering="landsat8"),
    "landsat8-sr": Sensor(2.75e-5, -0.2, numbering="landsat8"),
    "landsat9-sr": Sensor(2.75e-5, -0.2, numbering="landsat8"),
}


def find_sensor(name: str) -> tuple[str, Sensor]:
    for known, sensor in SENSORS.items():
        if known.replace("-", "") == "".join(filter(str.isalnum, name.lower())):
            return known, sensor
    raise BadInput(f"--sensor '{name}' is not one of {', '.join(SENSORS)}")


def find_calibration(
    source: Source,
    layers: Sequence[Layer],
    sensor: str | None,
    camera: Camera,
    exposure: Exposure,
) -> Calibration | str:
    """The first of product metadata, ``--sensor``, tags and the mission; or why there is none."""
    scales, offsets = tuple(x.scale for x in layers), tuple(x.offset for x in layers)
    if source.product:
        return Calibration(scales, offsets, source.product, source.needs_sun)
    if sensor:
        name, preset = find_sensor(sensor)
        if np.allclose(scales, preset.scale, atol=0) and any(offsets):
            # The file knows better than the sensor's name whether 1000 was added.
            return Calibration(scales, offsets, f"the tags and --sensor {name}", preset.needs_sun)
        scales, offsets = (preset.scale,) * len(layers), (preset.offset,) * len(layers)
        return Calibration(scales, offsets, f"--sensor {name}", preset.needs_sun)
    if set(scales) != {1} or set(offsets) != {0}:
        return Calibration(scales, offsets, "the file's tags")
    if camera.scale is None:
        return f"the file carries none. {HOW_TO_CALIBRATE}"
    gain = 1.0
    if camera.exposure_ms:
        if not exposure.exposure_ms:
            return "the mission has no [[frames]] entry with this file's exposure_ms. Add one."
        gain = camera.exposure_ms / exposure.exposure_ms
    indexes = [camera_band(layer, camera) for layer in layers]
    unlisted = [layer for layer, index in zip(layers, indexes, strict=True) if index is None]
    by_band = len(camera.scale) > 1 or len(camera.offset) > 1
    if by_band and (len(unlisted) == len(layers) or any(x.role in ROLES[:3] for x in unlisted)):
        return "the scene's bands are not those under [camera]. Name them with --bands."

    def per_layer(values: tuple[float, ...], neutral: float) -> tuple[float, ...]:
        """A band that the camera does not list stays in counts, which no model will screen."""
        return tuple(
            neutral if by_band and at is None else values[(at or 0) % len(values)] * gain
            for at in indexes
        )

    scales, offsets = per_layer(camera.scale, 1.0), per_layer(camera.offset, 0.0)
    return Calibration(scales, offsets, "the mission file", not camera.sun_corrected)


def _without_stuck(samples: NDArray[Any]) -> NDArray[Any]:
    """Dead and hot pixels each hold one extreme value, and say nothing of the calibration."""
    inner = samples[(samples != samples.min()) & (samples != samples.max())]
    return inner if inner.size >= (1 - _MAX_STUCK_SHARE) * samples.size else samples


def contradiction(calibration: Calibration, samples: NDArray[Any], bands: list[int]) -> str | None:
    """Why these (bands, n) valid samples cannot be daylight reflectance, or None if they can."""
    scales, offsets = np.array(calibration.scales), np.array(calibration.offsets)
    if not (np.isfinite([scales, offsets]).all() and (scales > 0).all()):
        return "its scales are not positive numbers"
    for band in bands if samples.size else ():
        reflectance = _without_stuck(samples[band]) * scales[band] + offsets[band]
        low, upper_quartile, high = np.percentile(reflectance, [10, 75, 98])
        if high > 2 or upper_quartile > 1.4:
            return f"it gives reflectances up to {high:.3g}, far brighter than cloud or snow"
        if low < -0.03:
            return f"it gives a tenth of the pixels reflectances below {low:.3g}"
    if samples.size and bands and (samples.max(1) * scales + offsets)[bands].max() < MIN_DAYLIGHT:
        return f"it leaves no pixel brighter than {MIN_DAYLIGHT}, which is darker than open sea"
    return None


def _has_black_border(pixels: Pixels) -> bool:
    """Whether an edge has a run of pixels that are 0 in every band, which no lit ground gives."""
    edges = np.s_[:, :1, :], np.s_[:, -1:, :], np.s_[:, :, :1], np.s_[:, :, -1:]
    return any(bytes(_BORDER_RUN) in pixels[edge].any(axis=0).tobytes() for edge in edges)


def calibrated(scene: Scene, found: Calibration | str, unit: float) -> Scene:
    """The scene with what `find_calibration` gave, trusted only if its samples bear it out."""
    count, notes = len(scene.bands), list(scene.notes)
    if unit == REFLECTANCE_UNIT and (isinstance(found, str) or max(found.scales) < 0.01):
        # A sensor's scale is for its integers: it must not shrink what is reflectance already.
        found = Calibration((1.0,) * count, (0.0,) * count, "the file's floating-point values")
    if isinstance(found, str):
        units = Calibration((unit,) * count, (0.0,) * count, "") if unit != 1 else None
        return replace(scene, declared=units, notes=(*notes, f"No calibration: {found}"))
    found = replace(found, scales=tuple(scale * unit for scale in found.scales))
    if scene.fill is None and count > 1 and _has_black_border(scene.pixels):
        scene = replace(scene, fill=0)
        notes.append("The scene has a border of zeros, which is taken as no data.")
    samples = thin(
        scene.pixels, *(max(1, side // _SAMPLED_SIDE) for side in scene.pixels.shape[1:])
    )
    samples = samples[:, ~scene.missing(samples)]
    declared = found.under_sun(scene.sun_elevation)
    visible = [band for band, role in enumerate(scene.roles) if role in ROLES[:3]]
    if why := contradiction(declared, samples, visible):
        notes.append(
            f"No calibration: that of {found.source} is not used, since {why}. " + HOW_TO_CALIBRATE
        )
        return replace(scene, declared=declared, notes=tuple(notes))
    notes.append(_describe(found, scene))
    return replace(scene, calibration=found, declared=declared, notes=tuple(notes))


def _describe(calibration: Calibration, scene: Scene) -> str:
    def values(numbers: tuple[float, ...]) -> str:
        texts = [f"{number:.6g}" for number in numbers]
        return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"

    formula = f"sample x {values(calibration.scales)} + {values(calibration.offsets)}"
    formula = formula.removesuffix(" + 0").replace("+ -", "- ")
    if calibration.needs_sun and scene.sun_elevation is not None:
        formula = f"({formula}) / sin({scene.sun_elevation:.4g} degrees)"
    elif calibration.needs_sun:
        formula += ", with the sun taken as overhead (give --sun-elevation, or cloud may be missed)"
    return f"Calibration from {calibration.source}: reflectance = {formula}."
