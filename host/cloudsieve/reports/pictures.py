"""Samples as pictures that can be put inside a page."""

import base64
import math
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from cloudsieve.ground.masks import Mask
from cloudsieve.scenes.scene import Description
from cloudsieve_golden.coding.parameters import LANES

Picture = NDArray[np.uint8]

MASK_COLOURS = {Mask.CLOUD: "#f5b935", Mask.BLANKED: "#3d7fe0", Mask.NO_DATA: "#8a5a9e"}
_DIMMEST_WHITE = 0.3
_SMALL_SIDE = 200
_GUTTER_GREY = 128


class Tone:
    """One mapping from a scene's samples to the screen, so that its pictures can be compared."""

    def __init__(self, about: Description, samples: NDArray[Any], calibrated: bool) -> None:
        """``samples`` is (bands, n): the valid pixels to fit the mapping to."""
        colours = ("red", "green", "blue")
        # Only the first group of bands has a low-pass band and a preview.
        true_colour = set(colours) <= set(about.roles[:LANES])
        previewed = [band for band in about.file_order if band < LANES]
        first_three = previewed[:3] if len(previewed) >= 3 else [0] * 3
        self.bands = [about.roles.index(c) for c in colours] if true_colour else first_three
        shown = samples[self.bands] if samples.size else np.zeros((3, 1))
        low, high = np.percentile(shown, [0.1, 99.5], axis=1)
        if calibrated and true_colour and about.declared:
            # Equal spans of reflectance keep cloud white; the dark end takes off the haze.
            scales = np.array(about.declared.scales)[self.bands]
            offsets = np.array(about.declared.offsets)[self.bands]
            black = np.minimum(low * scales + offsets, (0.04, 0.06, 0.09)) - 0.008
            white = max((high * scales + offsets).max(), _DIMMEST_WHITE)
            low, high = (black - offsets) / scales, (white - offsets) / scales
        self._low, self._span = low, np.maximum(high - low, 1)

    def __call__(self, samples: NDArray[Any]) -> Picture:
        picture = np.empty((*samples.shape[1:], 3), np.uint8)
        for channel, (band, low, span) in enumerate(
            zip(self.bands, self._low, self._span, strict=True)
        ):
            level = (samples[band].astype(np.float32) - np.float32(low)) / np.float32(span)
            picture[..., channel] = 255 * np.sqrt(level.clip(0, 1))
        return picture


def with_mask(picture: Picture, mask: NDArray[np.uint8]) -> Picture:
    """The picture, tinted wherever the mask is not clear."""
    shifts, tints = np.zeros((2, 256, 3), np.uint8)
    for value, colour in MASK_COLOURS.items():
        shifts[value], tints[value] = 2, _rgb(colour) // 4 * 3
    return (picture >> shifts.take(mask, axis=0)) + tints.take(mask, axis=0)


def grey(samples: NDArray[Any], typical: NDArray[Any]) -> Picture:
    """One band, stretched over the range of the ``typical`` samples."""
    low, high = np.percentile(typical, [0.1, 99.5]) if typical.size else (0, 1)
    level = np.sqrt(((samples - low) / max(high - low, 1)).clip(0, 1))
    return np.repeat((255 * level).astype(np.uint8)[..., None], 3, axis=2)


def outline(picture: Picture, colour: str, thickness: int) -> None:
    """Paint a frame just inside the edges of a picture, or of a view of one."""
    for edge in (slice(thickness), slice(-thickness, None)):
        picture[edge] = picture[:, edge] = _rgb(colour)


def fold_count(height: int, width: int) -> int:
    """How many columns make a long strip about square."""
    return max(round(math.sqrt(height / width)), 1)


def folded(picture: Picture, count: int) -> Picture:
    """A long picture cut into ``count`` columns, set side by side like a newspaper's."""
    if count == 1:
        return picture
    height, width, _ = picture.shape
    gutter = -(-width // 16)
    padding = (0, -height % count), (0, gutter), (0, 0)
    padded = np.pad(picture, padding, constant_values=_GUTTER_GREY)
    return np.concatenate(np.split(padded, count), axis=1)[:, :-gutter]


def _rgb(colour: str) -> NDArray[np.uint8]:
    return np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)


def data_url(picture: Picture) -> str:
    """JPEG, or PNG where the picture is so small that each pixel will show."""
    picture = np.ascontiguousarray(picture)
    if min(picture.shape[:2]) < _SMALL_SIDE:
        # On photographs these are seven times as fast as the defaults, and as small.
        quick = {"strategy": imagecodecs.PNG.STRATEGY.RLE, "filter": imagecodecs.PNG.FILTER.PAETH}
        kind, data = "png", imagecodecs.png_encode(picture, **quick)
    else:
        kind, data = "jpeg", imagecodecs.jpeg8_encode(picture, level=85)
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
