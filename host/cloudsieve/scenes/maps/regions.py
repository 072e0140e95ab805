"""The mission's regions as rectangles of one scene's coded planes."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.errors import CRSError

from cloudsieve.errors import BadInput
from cloudsieve.mission import Mission, RegionEntry
from cloudsieve.mission.loading import read_text
from cloudsieve.scenes.maps.georeference import DEGREES, Bounds, ground_of
from cloudsieve.scenes.reading.source import gdal
from cloudsieve.scenes.scene import Scene
from cloudsieve_golden.formats.parts import Rectangle

Outline = NDArray[np.float64]  # (points, 2)

# RFC 7946 takes every edge as it is written, but many tools do not cut shapes at 180.
_LONGEST_EDGE = 270


def regions_of(scene: Scene, mission: Mission) -> tuple[Rectangle, ...]:
    """Each region's share of the scene. One on the map may miss it; one in pixels may not."""
    scale = scene.geometry.scale
    height, width = scene.height * scale, scene.width * scale
    found: list[Bounds] = []
    for region in mission.regions:
        if not region.applies_to(scene.path):
            continue
        if region.width and region.height:
            x, y = region.x or 0, region.y or 0
            if x >= width or y >= height:
                raise BadInput(
                    f"the region {x},{y},{region.width},{region.height} lies outside {scene.name}, "
                    f"which is {width} x {height} pixels"
                )
            found.append((x, y, x + region.width, y + region.height))
        else:
            found += _on_the_map(scene, region, (height, width))
    clipped = (_whole_pixels(box, scale, scene.width, scene.height) for box in found)
    return tuple(dict.fromkeys(region for region in clipped if region))


def _whole_pixels(box: Bounds, scale: int, width: int, height: int) -> Rectangle | None:
    """The plane's pixels that a box of (left, top, right, bottom) touches."""
    # Rounded first, so that a projection's last digits do not add a pixel.
    left, top, right, bottom = (round(edge / scale, 4) for edge in box)
    left, top = math.floor(left), math.floor(top)
    right, bottom = max(math.ceil(right), left + 1), max(math.ceil(bottom), top + 1)
    left, top, right, bottom = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
    return (
        Rectangle(left, top, right - left, bottom - top) if left < right and top < bottom else None
    )


def _on_the_map(scene: Scene, region: RegionEntry, shape: tuple[int, int]) -> list[Bounds]:
    with gdal():
        if region.geojson:
            crs_name, outlines = _read_geojson(Path(region.geojson))
            crs = _checked_crs(crs_name, outlines, region.geojson)
            boxes = [_box_around(outline, crs) for outline in outlines]
        else:
            west, south, east, north = region.bounds or ()
            crs = _checked_crs(
                region.crs, [np.array([[west, south], [east, north]])], "[[regions]]"
            )
            if west > east and not crs.is_geographic:
                raise BadInput(
                    "[[regions]]: bounds are [west, south, east, north], but west is past east"
                )
            boxes = [(west, south, east, north)]
        ground = ground_of(scene.georeference, shape)
        if ground is None:
            raise BadInput(
                f"{scene.name} has no CRS and georeferencing, so a region on the map cannot be "
                "found in it; give its `corners` under [[frames]], give the region in pixels, or "
                "limit the region to other scenes with `file`"
            )
        return ground.pixel_boxes(crs, boxes)


def _checked_crs(name: str, outlines: list[Outline], where: str) -> CRS:
    try:
        crs = CRS.from_user_input(int(name) if name.isdecimal() else name)
    except (CRSError, ValueError):
        raise BadInput(f"{where}: the CRS {name!r} is unknown; write it as EPSG:32631") from None
    for outline in outlines if crs.is_geographic else ():
        if (beyond := outline[(np.abs(outline) > (360, 90)).any(axis=1)]).size:
            raise BadInput(
                f"{where}: {beyond[0].tolist()} is not a longitude and a latitude, in that "
                "order; if they are metres, name their CRS"
            )
    return crs


def _read_geojson(path: Path) -> tuple[str, list[Outline]]:
    try:
        document = json.loads(read_text(path))
        outlines = [_outline(shape) for shape in _shapes(document)]
        # RFC 7946 dropped this member, but GDAL and QGIS still write it for projected layers.
        crs = str(document["crs"]["properties"]["name"]) if document.get("crs") else DEGREES
    except KeyError as error:
        raise BadInput(f"{path} is not GeoJSON: it lacks {error}") from None
    except (ValueError, TypeError, IndexError, RecursionError) as error:
        raise BadInput(f"{path} is not GeoJSON: {error}") from None
    if not outlines:
        raise BadInput(f"{path} holds no shapes")
    return crs, outlines


def _shapes(node: Any) -> Iterator[Any]:
    """The coordinates of each point, line and polygon, wherever it is nested."""
    kind = node["type"] if node is not None else "nothing"
    if kind in ("FeatureCollection", "GeometryCollection"):
        for member in node["features" if kind == "FeatureCollection" else "geometries"]:
            yield from _shapes(member)
    elif kind == "Feature":
        yield from _shapes(node["geometry"])
    elif node is not None:
        shapes = node["coordinates"] if str(kind).startswith("Multi") else [node["coordinates"]]
        yield from filter(None, shapes)


def _outline(coordinates: Any) -> Outline:
    """A point, a line's points, or those of a polygon's outer ring."""
    points = [coordinates]
    while isinstance(points[0][0], list):
        points = points[0]
    outline = np.array([[float(point[0]), float(point[1])] for point in points])
    if not np.isfinite(outline).all():
        raise ValueError("a coordinate is not a number")
    return outline


def _box_around(outline: Outline, crs: CRS) -> Bounds:
    """In degrees, an edge that would go most of the way round the Earth goes the other way."""
    xs, ys = outline.T
    if crs.is_geographic:
        unwrapped = np.unwrap(xs, _LONGEST_EDGE, period=360)
        # A box from -180 to 180 has all its corners on one meridian.
        xs = unwrapped if np.ptp(unwrapped) > 1e-9 else xs
        if (outline[0] == outline[-1]).all() and abs(xs[-1] - xs[0]) > 180:
            ys = np.append(ys, math.copysign(90, ys.mean()))  # The ring goes round a pole.
    return xs.min(), ys.min(), xs.max(), ys.max()
