"""What the mission says of the sensor, for one scene: its mosaic and its band offsets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cloudsieve.errors import BadInput
from cloudsieve.mission import Camera
from cloudsieve.scenes.reading.source import Layer, Source
from cloudsieve.scenes.sensor.geometry import Geometry

_COLOUR_OF_LETTER = {"r": "red", "g": "green", "b": "blue"}
SECOND_GREEN = "green2"


def require_cameras_size(source: Source, frame: Layer, camera: Camera) -> None:
    """A pattern, offsets and tables count from the sensor's corner, so a crop would shift them."""
    height, width = frame.shape
    expected = camera.height or height, camera.width or width
    if (camera.bayer or camera.band_offsets or camera.column_tables) and frame.shape != expected:
        raise BadInput(
            f"{source.name} is {width} x {height} pixels, "
            f"but the mission's camera is {expected[1]} x {expected[0]}"
        )


def bayer_planes(source: Source, layers: Sequence[Layer], pattern: str) -> list[Layer]:
    """A layer for each of a mosaic's four planes, in the pattern's order."""
    if len(layers) != 1:
        raise BadInput(
            f"{source.name} has {len(layers)} bands, but the mission's camera is a Bayer mosaic, "
            "which has 1"
        )
    height, width = layers[0].shape
    if height % 2 or width % 2:
        raise BadInput(f"{source.name} is {width} x {height}, but a Bayer mosaic has even sides")
    names = [_COLOUR_OF_LETTER[letter] for letter in pattern]
    names[pattern.rindex("g")] = SECOND_GREEN
    mosaic = replace(layers[0], shape=(height // 2, width // 2), guessed=False)
    return [
        replace(mosaic, name=name, stored_name=name, role=None if name == SECOND_GREEN else name)
        for name in names
    ]


def camera_band(layer: Layer, camera: Camera) -> int | None:
    """A layer's place under ``bands``. A mosaic's second green may share the first's entry."""
    if camera.bands is None:
        return None
    index = layer.index_in(camera.bands)
    if index is None and camera.bayer and layer.name == SECOND_GREEN:
        return replace(layer, role="green").index_in(camera.bands)
    return index


def band_offsets(
    source: Source, layers: Sequence[Layer], camera: Camera
) -> tuple[tuple[int, int], ...]:
    """(lines, columns) for each layer; empty if all are zero."""
    if not camera.band_offsets:
        return ()
    indexes = [camera_band(x, camera) if camera.bands else x.number - 1 for x in layers]
    if None in indexes or (not camera.bands and len(camera.band_offsets) != len(source.layers)):
        raise BadInput(
            f"{source.name} has {len(source.layers)} bands "
            f"({', '.join(layer.label for layer in layers)}), but [camera] has band_offsets for "
            f"{len(camera.band_offsets)} ({', '.join(camera.bands or ['unnamed'])})"
        )
    offsets = tuple(camera.band_offsets[index or 0] for index in indexes)
    for axis, unit in enumerate(("lines", "columns")):
        shifts = [0, *(offset[axis] for offset in offsets)]
        if (span := max(shifts) - min(shifts)) >= layers[0].shape[axis]:
            raise BadInput(
                f"band_offsets under [camera] span {span:,} {unit}, but {source.name} has only "
                f"{layers[0].shape[axis]:,}, so no ground is seen in every band"
            )
    return offsets if any(map(any, offsets)) else ()


def notes(source: Source, geometry: Geometry, camera: Camera) -> Iterator[str]:
    if camera.bayer:
        yield f"The {camera.bayer.upper()} mosaic is screened and coded as four half-size planes."
    if geometry.band_offsets:
        top, left, bottom, right = geometry.margins
        yield (
            f"The bands are aligned by band_offsets. {top + bottom} lines and {left + right} "
            "columns are not seen in every band, so they are coded but not screened."
        )
    if camera.column_tables:
        yield f"{Path(camera.column_tables).name} corrects the columns for screening only."
    if source.raw_layout and (camera.header_bytes or camera.line_header_bytes):
        yield "The raw frame's headers are passed over; only its samples are coded."
