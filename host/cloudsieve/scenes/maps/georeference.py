"""Where a raster lies on the ground, as plain data that fits a scene's header."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from rasterio import Affine, warp
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import rowcol, xy

from cloudsieve_golden.capture import MAX_METADATA

Georeference = dict[str, Any]
Bounds = tuple[float, float, float, float]

DEGREES = "EPSG:4326"
_CYLINDRICAL = ("merc", "webmerc", "eqc", "cea", "mill")
_MAX_BYTES = MAX_METADATA - 2048  # The bands' order, offsets and scales share the metadata.
_THINNED_POINTS = 128
_GRID = np.linspace(0, 1, 9)  # Enough points along a side to follow a projection's curves.


def georeference_of(dataset: Any) -> Georeference:
    """The CRS and the transform, control points or RPCs of an open rasterio dataset."""
    points, points_crs = dataset.gcps
    place: Georeference = {}
    if crs := dataset.crs or points_crs:
        code = crs.to_epsg(confidence_threshold=100)
        place["crs"] = f"EPSG:{code}" if code else crs.to_wkt()
    if not dataset.transform.is_identity:
        place["transform"] = list(dataset.transform)[:6]
    elif points:
        place["gcps"] = [[p.row, p.col, p.x, p.y, p.z] for p in points]
    if dataset.rpcs:
        place["rpcs"] = dataset.rpcs.to_dict()
    if dataset.tags().get("AREA_OR_POINT") == "Point":
        place["point"] = True
    return place


def creation_options(place: Georeference) -> dict[str, Any]:
    """The keywords of ``rasterio.open`` that put a new file in the same place."""
    options: dict[str, Any] = {}
    if "crs" in place:
        options["crs"] = CRS.from_string(place["crs"])
    if "transform" in place:
        options["transform"] = Affine(*place["transform"])
    if "gcps" in place:
        options["gcps"] = [GroundControlPoint(*point) for point in place["gcps"]]
        options.setdefault("crs", CRS())  # rasterio writes no points without one, if only empty.
    if "rpcs" in place:
        options["rpcs"] = RPC(**place["rpcs"])
    return options


def shifted(place: Georeference, top: int, left: int) -> Georeference:
    """The georeference of the part of a raster that starts at this pixel."""
    moved = dict(place)
    if "transform" in place:
        a, b, c, d, e, f = place["transform"]
        moved["transform"] = [a, b, c + a * left + b * top, d, e, f + d * left + e * top]
    if "gcps" in place:
        moved["gcps"] = [[row - top, col - left, *rest] for row, col, *rest in place["gcps"]]
    if rpcs := place.get("rpcs"):
        origin = {"line_off": rpcs["line_off"] - top, "samp_off": rpcs["samp_off"] - left}
        moved["rpcs"] = rpcs | origin
    return moved


def fitting_a_header(place: Georeference) -> tuple[Georeference, str | None]:
    """The georeference, with its control points thinned if they are too many, and a note if so."""
    points = place.get("gcps", [])
    if len(points) <= _THINNED_POINTS or len(json.dumps(place, separators=(",", ":"))) < _MAX_BYTES:
        return place, None
    pixels = np.array([complex(row, column) for row, column, *_ in points])
    # First the corners, and then always the point that is farthest from those that are kept.
    kept = {
        int((pixels * diagonal).real.argmax()) for diagonal in (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j)
    }
    distances = np.abs(pixels[:, None] - pixels[list(kept)]).min(axis=1)
    for _ in range(_THINNED_POINTS - len(kept)):
        kept.add(farthest := int(distances.argmax()))
        distances = np.minimum(distances, np.abs(pixels - pixels[farthest]))
    note = (
        f"The {len(points):,} control points are too many for the header, so they are thinned "
        f"to {len(kept)}, evenly spread."
    )
    return place | {"gcps": [points[at] for at in sorted(kept)]}, note


def nearest_turn(eastings: Any, reference: float, turn: float = 360) -> Any:
    """The same meridians, written as the numbers that are nearest to ``reference``."""
    return eastings - turn * np.round((np.asarray(eastings) - reference) / turn)


@dataclass(frozen=True)
class Ground:
    """The mapping between a raster's pixels and the map. ``elevation`` is what RPCs assume."""

    crs: CRS
    transform: Any
    shape: tuple[int, int]
    elevation: float = 0.0

    def bounds_in(self, crs: CRS | str) -> Bounds:
        """West is never greater than east, so a longitude may lie past 180."""
        west, south, east, north = warp.transform_bounds(self.crs, crs, *self._own_bounds)
        return west, south, east + 360 * (east < west), north

    def pixel_boxes(self, crs: CRS, boxes: Sequence[Bounds]) -> list[Bounds]:
        """(left, top, right, bottom) around each box's overlap with the raster's own bounds."""
        # Far from its zone a projection fails or folds over, so boxes are clipped before it.
        footprint, turn = self.bounds_in(crs), _turn(self.crs)
        west, _, east, _ = self._own_bounds
        middle = (west + east) / 2
        found = []
        for part in (part for box in boxes for part in _overlaps(box, footprint, crs)):
            xs, ys = warp.transform(crs, self.crs, *_grid(part))
            if turn:
                # A raster of the whole Earth has one meridian at both edges; leave those alone.
                outside = np.abs(np.subtract(xs, middle)) > (east - west) / 2 + turn * 1e-9
                xs = np.where(outside, nearest_turn(xs, middle, turn), xs)
            heights = np.full(len(xs), self.elevation)
            rows, columns = rowcol(self.transform, xs, ys, heights, op=float)
            found.append((min(columns), min(rows), max(columns), max(rows)))
        return found

    @cached_property
    def _own_bounds(self) -> Bounds:
        rows, columns = _grid((0, 0, *self.shape))
        xs, ys = xy(self.transform, rows, columns, np.full(rows.size, self.elevation), offset="ul")
        return min(xs), min(ys), max(xs), max(ys)


def ground_of(place: Georeference, shape: tuple[int, int]) -> Ground | None:
    """None unless the georeference puts the raster somewhere on the Earth."""
    options = creation_options(place)
    crs, transform, points = (options.get(key) for key in ("crs", "transform", "gcps"))
    # Too few control points, or a CRS of another planet.
    with suppress(CPLE_BaseError):
        if (transform or points) and crs and (crs.is_geographic or crs.is_projected):
            ground = Ground(crs, transform or _unwrapped(points, _turn(crs)), shape)
        elif rpcs := options.get("rpcs"):
            ground = Ground(CRS.from_string(DEGREES), rpcs, shape, rpcs.height_off)
        else:
            return None
        return ground if np.isfinite(ground.bounds_in(DEGREES)).all() else None
    return None


def poleward_latitude(place: Georeference, shape: tuple[int, int]) -> float | None:
    """The latitude of the raster's point that is nearest a pole."""
    if not (ground := ground_of(place, shape)):
        return None
    return float(np.clip(max(ground.bounds_in(DEGREES)[1::2], key=abs), -90, 90))


def _grid(box: Bounds) -> tuple[Any, Any]:
    first, second = np.meshgrid(*(box[at] + _GRID * (box[at + 2] - box[at]) for at in (0, 1)))
    return first.ravel(), second.ravel()


def _turn(crs: CRS) -> float | None:
    """How far east the map goes before it repeats, if it does."""
    if crs.is_geographic:
        return 360
    if crs.to_dict().get("proj") not in _CYLINDRICAL:
        return None
    # One of these steps may cross the map's edge.
    eastings, _ = warp.transform(DEGREES, crs, [0, 1, 2, 3], [0, 0, 0, 0])
    return 360 * float(np.median(np.diff(eastings)))


def _unwrapped(points: Any, turn: float | None) -> Any:
    """Control points that lie across the map's edge, moved to one side of it."""
    if not turn:
        return points
    xs = nearest_turn([point.x for point in points], points[0].x, turn)
    if not 0 < np.ptp(xs) < turn / 2:  # They go round the Earth.
        return points
    return [GroundControlPoint(p.row, p.col, x, p.y, p.z) for p, x in zip(points, xs, strict=True)]


def _overlaps(box: Bounds, footprint: Bounds, crs: CRS) -> Iterator[Bounds]:
    """The parts of a box that lie in the footprint, in the footprint's own longitudes."""
    west, south, east, north = box
    south, north = max(south, footprint[1]), min(north, footprint[3])
    shifts = range(1)
    if crs.is_geographic:
        east = east if west <= east else west + (east - west) % 360
        shifts = range(360 * math.ceil((footprint[0] - east) / 360), 1080, 360)
    for shift in shifts:
        left, right = max(west + shift, footprint[0]), min(east + shift, footprint[2])
        # A box that only touches the footprint's edge from outside holds none of it.
        if south <= north and (left < right or (left == right and west == east)):
            yield left, south, right, north
