"""A scene and a mission as the spacecraft's `Capture`."""

from cloudsieve.errors import BadInput
from cloudsieve.mission import Mission
from cloudsieve.scenes.maps.georeference import poleward_latitude
from cloudsieve.scenes.metadata import metadata_of
from cloudsieve.scenes.reading.bands import has_colour
from cloudsieve.scenes.reading.source import gdal
from cloudsieve.scenes.scene import Scene
from cloudsieve_golden import capture as golden
from cloudsieve_golden.coding import gains
from cloudsieve_golden.coding.parameters import Coding


def capture_of(
    scene: Scene, mission: Mission | None = None, anomaly_run: int = 0
) -> golden.Capture:
    """All that the ARM is told at the start of this scene."""
    mission = mission or Mission()
    options, screening, calibration = mission.coding, mission.screening, scene.calibration
    # A mosaic's colours see different spots, so the transform can cost more than it saves.
    colours_coincide = has_colour(scene.roles) and not scene.bayer
    try:
        coding = Coding(
            scene.width,
            scene.height,
            len(scene.bands),
            scene.depth,
            scene.signed,
            options.wavelet,
            options.levels,
            colour_transform=options.colour_transform and colours_coincide,
            fill=scene.fill,
            max_error=_in_coded_order(scene, options.max_error or (0,)),
        )
        bands = tuple(
            golden.Band(
                _short(band.name),
                calibration.scales[index] if calibration else None,
                calibration.offsets[index] if calibration else 0.0,
                band.role or "",
            )
            for index, band in enumerate(scene.bands)
        )
        return golden.Capture(
            gains.quantised(coding, options.step) if options.step > 1 else coding,
            bands,
            scene_id=_short(scene.name),
            time=scene.time.timestamp() if scene.time else None,
            sun_elevation=scene.sun_elevation,
            sun_corrected=not (calibration and calibration.needs_sun)
            or scene.sun_elevation is None,
            min_sun_elevation=screening.min_sun_elevation,
            metadata=metadata_of(scene),
            bands_guessed=bool(scene.guess),
            max_cloud=screening.max_cloud,
            sure_share=screening.sure_share,
            blank=screening.blank,
            preview_budget=_preview_budget(coding, options.preview_bytes),
            anomaly_run=anomaly_run,
            cloud_threshold=screening.cloud_threshold,
            blank_threshold=screening.blank_threshold,
            latitude=_latitude(scene),
            polar_latitude=screening.polar_latitude,
            max_bytes=options.max_bytes or 0,
            exact=options.max_error is not None and not any(options.max_error),
            corrected=scene.column_tables is not None,
            margins=golden.Margins(*scene.geometry.margins),
        )
    except ValueError as error:
        raise BadInput(f"{scene.name}: {error}") from None


def require_core_depth(scene: Scene, mission: Mission) -> None:
    if scene.depth > mission.payload.depth:
        raise BadInput(
            f"{scene.name} has samples of {scene.depth} bits, but the core is built for "
            f"{mission.payload.depth}; raise [payload] depth, or state [camera] depth"
        )


def segment_rows_of(scene: Scene, mission: Mission) -> int | None:
    """In rows of the coded planes; users count a mosaic's own."""
    rows = mission.screening.segment_rows
    return rows and -(-rows // scene.geometry.scale)


def _preview_budget(coding: Coding, preview_bytes: int) -> int:
    """A bound halves the file, so a small scene's whole preview would be 2 to 3% of it."""
    limit = coding.raw_bytes // golden.RAW_BYTES_A_PREVIEW_BYTE
    return min(preview_bytes, limit) if coding.max_error else preview_bytes


def _in_coded_order(scene: Scene, bounds: tuple[int, ...]) -> tuple[int, ...]:
    if len(bounds) not in (1, len(scene.bands)):
        raise ValueError(
            f"max_error (--max-error) has {len(bounds)} values, but {len(scene.bands)} bands are "
            "coded; give one value, or one a band"
        )
    return tuple(bounds[band.position % len(bounds)] for band in scene.bands)


def _latitude(scene: Scene) -> float | None:
    if scene.latitude is not None or not scene.georeference:
        return scene.latitude
    scale = scene.geometry.scale
    with gdal():
        return poleward_latitude(scene.georeference, (scene.height * scale, scene.width * scale))


def _short(name: str) -> str:
    return name.encode(errors="replace")[: golden.MAX_NAME].decode(errors="ignore")
