"""The mission's regions as rectangles of one scene's coded planes."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rasterio.crs import CRS
from rasterio.errors import CRSError

from cloudsieve import mission as missions
from cloudsieve.errors import BadInput
from cloudsieve.scenes.maps.georeference import Bounds, ground_of
from cloudsieve.scenes.reading.source import gdal
from cloudsieve.scenes.scene import Scene
from cloudsieve_golden.formats.parts import Rectangle

_GEOJSON_CRS = "EPSG:4326"


def regions_of(scene: Scene, mission: missions.Mission) -> tuple[Rectangle, ...]:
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


def _on_the_map(scene: Scene, region: missions.RegionEntry, shape: tuple[int, int]) -> list[Bounds]:
    if region.geojson:
        crs_name, boxes = _read_geojson(Path(region.geojson))
    else:
        west, south, east, north = region.bounds or ()
        crs_name, boxes = region.crs, [(west, south, east, north)]
    with gdal():
        ground = ground_of(scene.georeference, shape)
        if ground is None:
            raise BadInput(
                f"{scene.name} has no CRS and georeferencing, so a region on the map cannot be "
                "found in it; give the region in pixels, or limit it to other scenes with `file`"
            )
        crs = _checked_crs(crs_name, boxes, region.geojson or "[[regions]]")
        return ground.pixel_boxes(crs, boxes)


def _checked_crs(name: str, boxes: list[Bounds], where: str) -> CRS:
    try:
        crs = CRS.from_user_input(int(name) if name.isdecimal() else name)
    except (CRSError, ValueError):
        raise BadInput(f"{where}: the CRS {name!r} is unknown; write it as EPSG:32631") from None
    for west, south, east, north in boxes:
        if crs.is_geographic and (max(-west, east, west) > 180 or max(-south, north) > 90):
            raise BadInput(
                f"{where}: {[west, south, east, north]} are not longitudes and latitudes, in that "
                "order; if they are metres, name their CRS"
            )
        if west > east and not crs.is_geographic:
            raise BadInput(f"{where}: bounds are [west, south, east, north], but west is past east")
    return crs


def _read_geojson(path: Path) -> tuple[str, list[Bounds]]:
    try:
        document = json.loads(path.read_text(encoding="utf-8-sig"))
        boxes = [_bounds(shape) for shape in _shapes(document)]
        # RFC 7946 dropped this member, but GDAL and QGIS still write it for projected layers.
        crs = str(document["crs"]["properties"]["name"]) if document.get("crs") else _GEOJSON_CRS
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except KeyError as error:
        raise BadInput(f"{path} is not GeoJSON: it lacks {error}") from None
    except (ValueError, TypeError, IndexError, RecursionError) as error:
        raise BadInput(f"{path} is not GeoJSON: {error}") from None
    if not boxes:
        raise BadInput(f"{path} holds no shapes")
    return crs, boxes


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


def _bounds(coordinates: Any) -> Bounds:
    points = [coordinates]
    while isinstance(points[0][0], list):
        points = [point for part in points for point in part]
    xs, ys = ([float(point[axis]) for point in points] for axis in (0, 1))
    if not all(map(math.isfinite, xs + ys)):
        raise ValueError("a coordinate is not a number")
    return min(xs), min(ys), max(xs), max(ys)
