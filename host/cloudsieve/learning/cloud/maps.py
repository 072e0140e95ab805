"""Pictures of where a mask is right and wrong."""

from collections.abc import Sequence

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from cloudsieve.reports.pictures import Tone
from cloudsieve.scenes import Scene
from cloudsieve.scenes.datasets.entries import Label, Labels
from cloudsieve.scenes.frame_store import thin

LONGEST_SIDE = 1024
HIT, MISS, FALSE_ALARM = (255, 255, 255), (0, 114, 255), (255, 96, 0)
GROUND, UNSCORED = (24, 24, 24), (110, 110, 110)
_GAP = 8

Colour = tuple[int, int, int]
Picture = NDArray[np.uint8]


def palette(hit: Colour, miss: Colour, false_alarm: Colour, ground: Colour) -> Picture:
    """Indexed by whether cloud was predicted, then by the label."""
    rows = [ground, miss, ground, UNSCORED], [false_alarm, hit, false_alarm, UNSCORED]
    return np.array(rows, np.uint8)


_COLOURS = palette(HIT, MISS, FALSE_ALARM, GROUND)


def error_map(scene: Scene, labels: Labels, predicted: NDArray[np.bool_]) -> bytes:
    """A PNG of the scene beside its hits (white), misses (blue) and false alarms (orange)."""
    picture, errors = error_panels(scene, labels, [predicted], _COLOURS)
    gap = np.full((len(picture), _GAP, 3), UNSCORED, np.uint8)
    return bytes(imagecodecs.png_encode(np.hstack([picture, gap, errors]), level=1))


def error_panels(
    scene: Scene, labels: Labels, predictions: Sequence[NDArray[np.bool_]], colours: Picture
) -> list[Picture]:
    """The scene's picture, then a map for each prediction."""
    stride = -(-max(labels.shape) // LONGEST_SIDE)
    samples, truth = thin(scene.pixels, stride), labels[::stride, ::stride]
    valid = (samples != scene.fill).any(axis=0)
    picture = Tone(scene, samples[:, valid], scene.calibration is not None)(samples)
    truth = np.where(valid, truth, Label.UNLABELLED)
    maps = (colours[each[::stride, ::stride].astype(np.uint8), truth] for each in predictions)
    return [picture, *maps]
