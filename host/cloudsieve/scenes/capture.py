"""A scene and a mission as the spacecraft's `Capture`, and the way back on the ground."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import get_args

from cloudsieve.errors import BadInput
from cloudsieve.mission import Mission
from cloudsieve.mission.tables import Bayer
from cloudsieve.scenes.maps.georeference import Georeference, creation_options, poleward_latitude
from cloudsieve.scenes.reading.bands import has_colour
from cloudsieve.scenes.reading.source import gdal
from cloudsieve.scenes.scene import Band, Calibration, Description, Scene
from cloudsieve_golden import capture as golden
from cloudsieve_golden.coding import gains
from cloudsieve_golden.coding.parameters import Coding

_GEOREFERENCE_KEYS = ("crs", "transform", "gcps", "rpcs", "point")
_RAW_BYTES_A_PREVIEW_BYTE = 512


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
            metadata=_metadata(scene),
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


def _preview_budget(coding: Coding, preview_bytes: int) -> int:
    """A bound halves the file, so a small scene's whole preview would be 2 to 3% of it."""
    limit = coding.raw_bytes // _RAW_BYTES_A_PREVIEW_BYTE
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


def _metadata(scene: Scene) -> bytes:
    fields = dict(scene.georeference)
    positions = [band.position for band in scene.bands]
    if positions != sorted(positions):
        fields["positions"] = positions
    if scene.bayer:
        fields["bayer"] = scene.bayer
    if scene.band_offsets:
        fields["band_offsets"] = scene.band_offsets
    if scene.declared and not scene.calibration:
        fields["scales"], fields["offsets"] = scene.declared.scales, scene.declared.offsets
    return json.dumps(fields, separators=(",", ":")).encode() if fields else b""


def describe(capture: golden.Capture) -> Description:
    """What a received header says of its scene. Metadata that is not ours is passed over."""
    count = len(capture.bands)
    positions, declared, time = list(range(count)), None, None
    place: Georeference = {}
    bayer: str | None = None
    band_offsets: tuple[tuple[int, int], ...] = ()
    with suppress(ValueError, TypeError, AttributeError, KeyError, OverflowError, RecursionError):
        fields = json.loads(capture.metadata)
        if sorted(fields.get("positions", ())) == positions:
            positions = [int(position) for position in fields["positions"]]
        if fields.get("bayer") in get_args(Bayer) and count == len(fields["bayer"]):
            bayer = fields["bayer"]
        if len(fields.get("band_offsets", ())) == count:
            band_offsets = tuple((int(dy), int(dx)) for dy, dx in fields["band_offsets"])
        if len(fields.get("scales", ())) == len(fields.get("offsets", ())) == count:
            scales, offsets = (tuple(map(float, fields[key])) for key in ("scales", "offsets"))
            declared = Calibration(scales, offsets, "the header")
        claimed = {key: fields[key] for key in _GEOREFERENCE_KEYS if key in fields}
        creation_options(claimed)
        place = claimed
    if all(band.scale is not None for band in capture.bands):
        declared = Calibration(
            tuple(band.scale or 0.0 for band in capture.bands),
            tuple(band.offset for band in capture.bands),
            "the header",
            needs_sun=not capture.sun_corrected,
        ).under_sun(capture.sun_elevation)
    with suppress(OverflowError, OSError, ValueError):
        time = None if capture.time is None else datetime.fromtimestamp(capture.time, UTC)
    return Description(
        name=capture.scene_id,
        bands=tuple(
            Band(band.name, band.role or None, position)
            for band, position in zip(capture.bands, positions, strict=True)
        ),
        fill=capture.coding.fill,
        declared=declared,
        time=time,
        sun_elevation=capture.sun_elevation,
        georeference=place,
        bayer=bayer,
        band_offsets=band_offsets,
    )
