"""A generated scene: hills, forest, fields, water and towns under cumulus and its shadows."""

from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from cloudsieve.scenes.reading.band_names import ROLES
from cloudsieve.scenes.scene import Band, Calibration, Scene

Field = NDArray[np.float32]

GENERATED_NOTE = "This scene is generated; no camera took it."
GENERATED_TIME = datetime(2026, 6, 1, 10, 30, tzinfo=UTC)

# Typical surface reflectance in blue, green, red and near infrared.
_WATER = (0.018, 0.030, 0.018, 0.008)
_FOREST = (0.016, 0.036, 0.020, 0.260)
_HEATH = (0.050, 0.075, 0.080, 0.230)
_ROOFS = (0.120, 0.130, 0.150, 0.200)
_CROPS = (
    (0.025, 0.065, 0.032, 0.430),
    (0.035, 0.080, 0.050, 0.360),
    (0.030, 0.060, 0.040, 0.310),
    (0.045, 0.085, 0.070, 0.300),
    (0.080, 0.125, 0.160, 0.290),
    (0.060, 0.085, 0.110, 0.180),
)
_PATH_REFLECTANCE = (0.068, 0.038, 0.022, 0.009)
_CLOUD = (0.80, 0.79, 0.81, 0.85)
_SHADOW_LOSS = (0.62, 0.70, 0.76, 0.80)
_SHADOW_OFFSET = (-22, -15)


def _column(values: tuple[float, ...]) -> Field:
    return np.array(values, np.float32)[:, None, None]


def _ramp(field: Field, start: float, stop: float) -> Field:
    return np.clip((field - np.float32(start)) / np.float32(stop - start), 0, 1)


class _Painter:
    def __init__(self, height: int, width: int, seed: int) -> None:
        self.shape = (height, width)
        self.rng = np.random.default_rng(seed)
        down, across = np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)
        self.frequency = np.hypot(down, across).astype(np.float32)

    def noise(self, size: float, slope: float) -> Field:
        """Fractal noise of unit variance, with features up to ``size`` pixels across."""
        spectrum = np.fft.rfft2(self.rng.standard_normal(self.shape, np.float32))
        spectrum *= (1 + (self.frequency * size) ** 2) ** (-slope / 2)
        field = np.fft.irfft2(spectrum, self.shape).astype(np.float32)
        return (field - field.mean()) / field.std()

    def blurred(self, field: Field, radius: float) -> Field:
        kept = np.exp(-2 * (np.pi * radius * self.frequency) ** 2)
        return np.fft.irfft2(np.fft.rfft2(field) * kept, self.shape).astype(np.float32)

    def fields(self) -> Field:
        """Rows of parcels of uneven length, each with one crop, with hedges between."""
        y, x = np.indices(self.shape, np.float32)
        angle = self.rng.uniform(0.2, 1.3)
        across = (y * np.cos(angle) + x * np.sin(angle) + 9 * self.noise(500, 3.5)) / 19
        row = np.floor(across).astype(int) % 256
        along = x * np.cos(angle) - y * np.sin(angle) + self.rng.uniform(0, 50, 256)[row]
        along /= self.rng.uniform(14, 44, 256)[row]
        parcel = (row, np.floor(along).astype(int) % 256)
        crops = np.array(_CROPS, np.float32)[self.rng.integers(len(_CROPS), size=(256, 256))]
        crops *= self.rng.uniform(0.85, 1.15, (256, 256, 1)).astype(np.float32)
        hedge = (across % 1 < 0.06) | (along % 1 < 0.04)
        ground = np.moveaxis(crops[parcel], 2, 0)
        return np.where(hedge, (ground + _column(_FOREST)) / 2, ground)

    def ground(self) -> Field:
        relief, patches, grain = self.noise(520, 2.1), self.noise(90, 1.7), self.noise(12, 1.1)
        hills = _ramp(relief + 0.35 * patches, 0.35, 0.45)
        river = _ramp(np.abs(self.noise(700, 2.7) + 0.3), 0.035, 0.015) * _ramp(relief, 1.0, 0.3)
        town = _ramp(self.noise(130, 1.8) + 0.3 * grain, 1.9, 2.2) * (1 - hills)
        ground = self.fields()
        for cover, share, roughness in (
            (_FOREST, np.maximum(hills, _ramp(patches, 1.2, 1.3)), 0.10),
            (_HEATH, _ramp(relief + 0.2 * patches, 1.3, 1.9), 0.08),
            (_ROOFS, town, 0.25),
        ):
            ground += share * (_column(cover) * (1 + roughness * grain) - ground)
        slope = np.roll(relief, (1, 1), (0, 1)) - relief
        ground *= np.clip(1 - 0.17 * slope / slope.std() * _ramp(relief, -0.2, 1), 0.4, 1.6)
        ground *= 1 + 0.035 * grain + 0.03 * patches
        water = np.maximum(river, _ramp(relief, -1.30, -1.34))
        return ground + water * (_column(_WATER) * (1 + 0.08 * patches) - ground)

    def cloud(self, share: float) -> tuple[Field, Field]:
        """Opacity, of which ``share`` of the pixels are above 0.15, and the tops' brightness."""
        # Light spreads inside a cloud, which smooths what is smaller than a few pixels.
        puffs = self.blurred(np.abs(self.noise(70, 2.0)), 1.5)
        density = self.blurred(self.noise(380, 2.0), 1.2) + 0.36 * puffs
        edge = np.quantile(density, 1 - share) if share else density.max() + 2
        # A soft threshold, so that each cloud has a thin fringe.
        thickness = (0.11 * np.logaddexp(0, (density - np.float32(edge)) / 0.11 + 0.37)).astype(
            np.float32
        )
        opacity = 1 - np.exp(-1.65 * thickness)
        tops = np.sqrt(thickness + 0.05) + 0.25 * puffs
        lit = np.roll(tops, (2, 2), (0, 1)) - np.roll(tops, (-1, -1), (0, 1))
        return opacity, np.clip(0.62 + 0.3 * _ramp(thickness, 0, 1.8) + 0.5 * lit, 0.3, 1.15)


def generate_scene(
    height: int = 1000, width: int = 1000, *, seed: int = 0, cloud: float = 0.35
) -> tuple[Scene, NDArray[np.bool_]]:
    """A calibrated four-band scene of which about ``cloud`` is cloud, and its true cloud mask."""
    painter = _Painter(max(height, 64), max(width, 64), seed)
    ground = painter.ground()
    opacity, brightness = painter.cloud(cloud)
    ground *= 1 - _column(_SHADOW_LOSS) * _ramp(np.roll(opacity, _SHADOW_OFFSET, (0, 1)), 0, 0.6)
    clear = 0.9 * ground + _column(_PATH_REFLECTANCE)
    reflectance = clear + opacity * (_column(_CLOUD) * brightness - clear)
    samples = reflectance * 10_000 + 6 * painter.rng.standard_normal(ground.shape, np.float32)
    calibration = Calibration((1e-4,) * 4, (0.0,) * 4, "the generator")
    scene = Scene(
        name=f"generated-{seed}",
        pixels=np.rint(samples[:, :height, :width]).clip(1, 65_535).astype(np.uint16, order="C"),
        bands=tuple(Band(role, role, position) for position, role in enumerate(ROLES)),
        depth=16,
        calibration=calibration,
        declared=calibration,
        time=GENERATED_TIME,
        sun_elevation=55.0,
        georeference={"crs": "EPSG:32631", "transform": [30.0, 0.0, 5e5, 0.0, -30.0, 5.2e6]},
        notes=(GENERATED_NOTE,),
    )
    return scene, opacity[:height, :width] > 0.15
