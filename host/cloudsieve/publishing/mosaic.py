"""A Bayer mosaic's four planes as red, green and blue."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.scenes.scene import Description

COLOURS = ("red", "green", "blue")


def colour_planes(about: Description) -> list[int]:
    return [about.roles.index(colour) for colour in COLOURS]


def in_colour(
    about: Description, samples: NDArray[Any], valid: NDArray[np.bool_]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Bilinear, from valid samples alone. Each pixel keeps the sample that it measured."""
    shape = 2 * samples.shape[1], 2 * samples.shape[2]
    picture, known = np.empty((len(COLOURS), *shape), np.float32), []
    for colour, first in enumerate(colour_planes(about)):
        values, weights = np.zeros((2, *shape), np.float32)
        # The second green has no role, so that a model reads only the first.
        planes = [at for at, role in enumerate(about.roles) if (role or "green") == COLOURS[colour]]
        for plane in planes:
            row, column = divmod(about.bands[plane].position, 2)
            values[row::2, column::2] = _counts_of(first, about, samples, plane) * valid[plane]
            weights[row::2, column::2] = valid[plane]
        between = _spread(values) / np.maximum(_spread(weights), 1)
        picture[colour] = np.where(weights, values, between)
        known.append(valid[planes].any(axis=0))
    return picture, about.geometry.enlarged(np.stack(known))


def _counts_of(other: int, about: Description, samples: NDArray[Any], plane: int) -> NDArray[Any]:
    """A plane's samples in the units of another, as the two greens may be calibrated apart."""
    if not about.declared or plane == other or not about.declared.scales[other]:
        return samples[plane]
    scales, offsets = about.declared.scales, about.declared.offsets
    return (samples[plane] * scales[plane] + offsets[plane] - offsets[other]) / scales[other]


def _spread(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each value with its eight neighbours, weighted 1, 2, 1 each way."""
    padded = np.pad(values, 1)
    across = padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]
    return across[:-2] + 2 * across[1:-1] + across[2:]
