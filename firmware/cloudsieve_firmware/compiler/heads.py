"""From whatever a user's network ends in to one logit of cloud."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve_firmware.compiler.rewrites import value_ranges
from cloudsieve_golden.model import ModelError
from cloudsieve_golden.screening.layers import RELU, Activation, Layer, Op


def with_one_logit(
    layers: Sequence[Layer], head: str, cloud_classes: Sequence[int] | None = None
) -> list[Layer]:
    """End in the logit of cloud, so that any sigmoid, softmax or argmax becomes a threshold."""
    classes, layers = layers[-1].channels, list(layers)
    if classes == 1 and head in ("", "Sigmoid") and not cloud_classes:
        low, high = value_ranges(layers)[-1]
        if not head and low >= 0 and high <= 1:  # A hard sigmoid has made it a probability.
            logit = Activation(curve="logit")
            layers.append(Layer("logit", Op.LOOKUP, (len(layers),), 1, activation=logit))
        return layers
    if classes == 1 or head == "Sigmoid" or (classes > 2 and not cloud_classes):
        raise ModelError(
            f"the network ends in {classes} channel(s){head and ' and a ' + head}; it must give "
            "one logit of cloud, or a score for each class. With over two classes, name the "
            "cloudy ones, counted from 0, as in --cloud-classes 1,2"
        )
    cloudy = set(cloud_classes or [1])
    if not cloudy < set(range(classes)):
        raise ModelError(f"the cloudy classes must be some, not all, of 0 to {classes - 1}")
    # An argmax follows each side's best class; a softmax adds up each side's probabilities.
    excess = RELU if head == "ArgMax" else Activation(curve="softplus")
    # Each merge adds a channel. A row of weights picks a score from all that there will be.
    picks = np.eye(2 * classes - 2)
    sides = []
    for first, *others in (sorted(cloudy), sorted(set(range(classes)) - cloudy)):
        score = picks[first]
        for other in others:
            # log(exp a + exp b) = a + softplus(b - a), and max(a, b) = a + relu(b - a).
            scores, channels = len(layers), layers[-1].channels
            layers.append(_mix(f"class {other}", layers, picks[other] - score))
            layers.append(Layer(f"excess {other}", Op.LOOKUP, (scores + 1,), 1, activation=excess))
            layers.append(Layer(f"merge {other}", Op.CONCAT, (scores, scores + 2), channels + 1))
            score = score + picks[channels]
        sides.append(score)
    return [*layers, _mix("logit", layers, sides[0] - sides[1])]


def _mix(name: str, layers: Sequence[Layer], row: NDArray[Any]) -> Layer:
    weights = row[: layers[-1].channels].reshape(1, -1, 1, 1)
    return Layer(name, Op.CONV, (len(layers),), 1, weights=weights, bias=np.zeros(1))
