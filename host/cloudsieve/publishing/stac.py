"""The static STAC catalogue. Its links are relative, so the folder can be moved or served."""

import json
import math
from collections.abc import Iterable
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pystac
from pystac.extensions.eo import EOExtension
from rasterio import warp
from rasterio.transform import xy

from cloudsieve.publishing.entry import Entry
from cloudsieve.publishing.rasters import IMAGE, MASK, THUMBNAIL
from cloudsieve.scenes.maps.georeference import DEGREES, Ground

CATALOG, ITEM = "catalog.json", "item.json"
_SIDE = np.linspace(0, 1, 4, endpoint=False)  # A long strip's sides are not straight on the map.
_ASSETS = {
    "image": (IMAGE, pystac.MediaType.COG, ["data"]),
    "mask": (MASK, pystac.MediaType.COG, ["metadata", "cloud"]),
    "thumbnail": (THUMBNAIL, pystac.MediaType.PNG, ["thumbnail"]),
}


def footprint_of(ground: Ground) -> dict[str, Any]:
    """The outline as GeoJSON, which wants it anticlockwise, and cut at 180 degrees."""
    corners = np.array([(0, 0), (0, 1), (1, 1), (1, 0), (0, 0)]) * ground.shape
    sides = [start + _SIDE[:, None] * (stop - start) for start, stop in pairwise(corners)]
    rows, columns = np.vstack([*sides, corners[0]]).T
    xs, ys = xy(ground.transform, rows, columns, np.full(rows.size, ground.elevation), offset="ul")
    longitudes, latitudes = warp.transform(ground.crs, DEGREES, xs, ys)
    ring = list(zip(np.unwrap(longitudes, period=360).tolist(), latitudes, strict=True))
    (start, latitude), (end, _) = ring[0], ring[-1]
    if abs(end - start) > 180:  # It goes round a pole.
        pole = math.copysign(90, latitude)
        ring += [(end, pole), (start, pole), ring[0]]
    pieces = (_on_the_map([(x + shift, y) for x, y in ring]) for shift in (-360, 0, 360))
    polygons = [[piece] for piece in pieces if piece]
    if len(polygons) == 1:
        return {"type": "Polygon", "coordinates": polygons[0]}
    return {"type": "MultiPolygon", "coordinates": polygons}


def _on_the_map(ring: list[tuple[float, float]]) -> list[list[float]]:
    """The part of a closed ring between 180 degrees west and east, anticlockwise; or nothing."""
    kept = []
    for (x0, y0), (x1, y1) in pairwise(ring):
        if abs(x0) <= 180:
            kept.append([x0, y0])
        for edge in (-180, 180):
            if min(x0, x1) < edge < max(x0, x1):
                kept.append([edge, y0 + (y1 - y0) * (edge - x0) / (x1 - x0)])
    if all(abs(x) == 180 for x, _ in kept):
        return []
    kept.append(kept[0])
    twice_area = sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in pairwise(kept))
    return kept if twice_area > 0 else kept[::-1]


def bbox_of(ground: Ground) -> list[float]:
    """West is greater than east where they lie across 180 degrees."""
    west, south, east, north = map(float, ground.bounds_in(DEGREES))
    if east - west >= 360:
        return [-180, south, 180, north]
    return [(west + 180) % 360 - 180, south, 180 - (180 - east) % 360, north]


def write_item(folder: Path, entry: Entry, time: datetime) -> None:
    properties = {"title": entry.name or entry.id, "cloudsieve:arrived": entry.arrived}
    if entry.model_digest:
        properties["cloudsieve:model_digest"] = entry.model_digest
    item = pystac.Item(entry.id, entry.footprint, entry.bbox, time, properties)
    if entry.cloud_fraction is not None:
        EOExtension.ext(item, add_if_missing=True).cloud_cover = 100 * entry.cloud_fraction
    for key, (name, media_type, roles) in _ASSETS.items():
        item.add_asset(key, pystac.Asset(f"./{name}", media_type=media_type, roles=roles))
    for relation in ("root", "parent"):
        item.add_link(pystac.Link(relation, f"../{CATALOG}", pystac.MediaType.JSON))
    _write(folder / ITEM, item)


def write_catalog(folder: Path, entries: Iterable[Entry]) -> None:
    catalog = pystac.Catalog("cloudsieve", "Scenes that have come down from the spacecraft.")
    catalog.clear_links()
    catalog.add_link(pystac.Link("root", f"./{CATALOG}", pystac.MediaType.JSON))
    for entry in entries:
        if entry.time:
            catalog.add_link(pystac.Link("item", f"./{entry.id}/{ITEM}", pystac.MediaType.GEOJSON))
    _write(folder / CATALOG, catalog)


def _write(path: Path, content: pystac.STACObject) -> None:
    fields = content.to_dict(include_self_link=False, transform_hrefs=False)
    path.write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")
