"""A frame's place on the map, from the longitudes and latitudes of its four corners."""

from collections.abc import Sequence

import numpy as np
from rasterio import warp

from cloudsieve.errors import BadInput
from cloudsieve.scenes.maps.georeference import DEGREES, Georeference, nearest_turn

# Nearer a pole than this, meridians bend too much for a polynomial in degrees.
_POLAR_LATITUDE = 65
_ARCTIC, _ANTARCTIC = "EPSG:3995", "EPSG:3031"
_AFFINE_TOLERANCE = 0.5  # pixels
# Shares of the frame's width and height: the corners, clockwise, and then the points between.
# With nine points GDAL fits a second-order polynomial, which can follow a trapezoid.
_ACROSS = np.array([0, 1, 1, 0, 0.5, 1, 0.5, 0, 0.5])
_DOWN = np.array([0, 0, 1, 1, 0, 0.5, 1, 0.5, 0.5])


def georeference_from(
    corners: Sequence[Sequence[float]], shape: tuple[int, int], name: str
) -> Georeference:
    """A transform if one fits the frame, or else control points. Its edges are great circles."""
    crs, points = _control_points(np.array(corners, float), name)
    columns, rows = _ACROSS * shape[1], _DOWN * shape[0]
    pixels = np.c_[columns, rows, np.ones(len(rows))]
    affine = np.linalg.lstsq(pixels[:4], points[:4])[0]
    misses_in_pixels = (pixels @ affine - points) @ np.linalg.pinv(affine[:2])
    if np.abs(misses_in_pixels).max() <= _AFFINE_TOLERANCE:
        # Without the fit's last digits, a frame that faces north has no rotation.
        return {"crs": crs, "transform": (affine.T.ravel().round(13) + 0).tolist()}
    return {"crs": crs, "gcps": np.c_[rows, columns, points.round(8), 0 * rows].tolist()}


def _control_points(corners: np.ndarray, name: str) -> tuple[str, np.ndarray]:
    east, north = np.radians(corners.T)
    vectors = np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    # A mirror or a pass to the north turns the corners the other way on the map.
    turns = np.array([np.linalg.det(np.roll(vectors, at, axis=0)[:3]) for at in range(4)])
    if not ((turns > 1e-15).all() or (turns < -1e-15).all()):
        raise BadInput(
            f"the corners of {name} under [[frames]] do not go round a frame; give "
            "[longitude, latitude] of its top left, top right, bottom right and bottom left"
        )
    left, top = 1 - _ACROSS, 1 - _DOWN
    x, y, z = vectors.T @ [left * top, _ACROSS * top, _ACROSS * _DOWN, left * _DOWN]
    longitudes, latitudes = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    if np.abs(latitudes).max() < _POLAR_LATITUDE:
        return DEGREES, np.c_[nearest_turn(longitudes, longitudes[0]), latitudes]
    crs = _ARCTIC if latitudes[-1] > 0 else _ANTARCTIC
    return crs, np.transpose(warp.transform(DEGREES, crs, longitudes, latitudes))
