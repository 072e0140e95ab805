"""Where a raster lies on the ground, as plain data that fits a scene's header."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio import Affine, warp
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import rowcol, xy

Georeference = dict[str, Any]
Bounds = tuple[float, float, float, float]

_DEGREES = "EPSG:4326"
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


@dataclass(frozen=True)
class Ground:
    """The mapping between a raster's pixels and the map. ``elevation`` is what RPCs assume."""

    crs: CRS
    transform: Any
    shape: tuple[int, int]
    elevation: float = 0.0

    def bounds_in(self, crs: CRS | str) -> Bounds:
        """West is greater than east where they lie across the antimeridian."""
        rows, columns = _grid((0, 0, *self.shape))
        xs, ys = xy(self.transform, rows, columns, np.full(rows.size, self.elevation), offset="ul")
        return warp.transform_bounds(self.crs, crs, min(xs), min(ys), max(xs), max(ys))

    def pixel_boxes(self, crs: CRS, boxes: Sequence[Bounds]) -> list[Bounds]:
        """(left, top, right, bottom) around each box's overlap with the raster's own bounds."""
        # Far from its zone a projection fails or folds over, so boxes are clipped before it.
        footprints = list(_split_at_antimeridian(self.bounds_in(crs)))
        found = []
        for box in (part for whole in boxes for part in _split_at_antimeridian(whole)):
            for footprint in footprints:
                west, south = np.maximum(box[:2], footprint[:2])
                east, north = np.minimum(box[2:], footprint[2:])
                if west <= east and south <= north:
                    xs, ys = warp.transform(crs, self.crs, *_grid((west, south, east, north)))
                    heights = np.full(len(xs), self.elevation)
                    rows, columns = rowcol(self.transform, xs, ys, heights, op=float)
                    found.append((min(columns), min(rows), max(columns), max(rows)))
        return found


def ground_of(place: Georeference, shape: tuple[int, int]) -> Ground | None:
    """None unless the georeference puts the raster somewhere on the Earth."""
    options = creation_options(place)
    crs, transform = options.get("crs"), options.get("transform") or options.get("gcps")
    if transform and crs and (crs.is_geographic or crs.is_projected):
        ground = Ground(crs, transform, shape)
    elif rpcs := options.get("rpcs"):
        ground = Ground(CRS.from_string(_DEGREES), rpcs, shape, rpcs.height_off)
    else:
        return None
    # Too few control points, or a CRS of another planet.
    with suppress(CPLE_BaseError):
        return ground if np.isfinite(ground.bounds_in(_DEGREES)).all() else None
    return None


def poleward_latitude(place: Georeference, shape: tuple[int, int]) -> float | None:
    """The latitude of the raster's point that is nearest a pole."""
    if not (ground := ground_of(place, shape)):
        return None
    return float(np.clip(max(ground.bounds_in(_DEGREES)[1::2], key=abs), -90, 90))


def _grid(box: Bounds) -> tuple[Any, Any]:
    first, second = np.meshgrid(*(box[at] + _GRID * (box[at + 2] - box[at]) for at in (0, 1)))
    return first.ravel(), second.ravel()


def _split_at_antimeridian(box: Bounds) -> Iterator[Bounds]:
    west, south, east, north = box
    yield from [box] if west <= east else [(west, south, 180, north), (-180, south, east, north)]
