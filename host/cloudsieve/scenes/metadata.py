"""What a header's metadata says of a scene, and the way back to its description on the ground."""

import json
from contextlib import suppress
from datetime import UTC, datetime

from cloudsieve.errors import BadInput
from cloudsieve.scenes.maps.corners import georeference_from
from cloudsieve.scenes.maps.georeference import Georeference, creation_options
from cloudsieve.scenes.scene import Band, Calibration, Description, Scene
from cloudsieve_golden import capture as golden

_GEOREFERENCE_KEYS = ("crs", "transform", "gcps", "rpcs", "point")
_NOT_OURS = BadInput, ValueError, TypeError, AttributeError, KeyError, OverflowError, RecursionError


def metadata_of(scene: Scene) -> bytes:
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
    count, (height, width) = len(capture.bands), capture.scene_shape
    positions, declared, time = list(range(count)), None, None
    place: Georeference = {}
    bayer: str | None = None
    band_offsets: tuple[tuple[int, int], ...] = ()
    with suppress(*_NOT_OURS):
        fields = json.loads(capture.metadata)
        if sorted(fields.get("positions", ())) == positions:
            positions = [int(position) for position in fields["positions"]]
        if sorted(fields.get("bayer", "")) == sorted("rggb") and count == len("rggb"):
            bayer = "".join(fields["bayer"])
        if len(fields.get("band_offsets", ())) == count:
            band_offsets = tuple((int(dy), int(dx)) for dy, dx in fields["band_offsets"])
        if len(fields.get("scales", ())) == len(fields.get("offsets", ())) == count:
            scales, offsets = (tuple(map(float, fields[key])) for key in ("scales", "offsets"))
            declared = Calibration(scales, offsets, "the header")
        claimed = {key: fields[key] for key in _GEOREFERENCE_KEYS if key in fields}
        if "corners" in fields:  # The flight program gives these, and leaves the fit to us.
            shape = (height << bool(bayer), width << bool(bayer))
            claimed = georeference_from(fields["corners"], shape, capture.scene_id)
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
