"""The three wavelets, as data for one lifting engine.

A line holds low-pass values at even positions and details at odd ones. Every scheme passes a
constant through unchanged, so the low-pass band stays in sample units. Against PyWavelets'
orthonormal filters, each dimension scales the low band by 1/sqrt(2) and the details by sqrt(2).
"""

from typing import Literal, NamedTuple

Wavelet = Literal["53", "haar", "sym2"]


class Step(NamedTuple):
    """``x[i] += (weight * (left * x[i-1] + right * x[i+1]) + bias) >> shift`` at one parity.

    ``left`` and ``right`` are -1, 0 or 1. A neighbour beyond the end of the line is the one on
    the other side if ``mirror``, else zero. A line of one sample is left as it is.
    """

    parity: int
    weight: int
    left: int
    right: int
    bias: int
    shift: int
    mirror: bool


class Scheme(NamedTuple):
    steps: tuple[Step, ...]
    centred: bool  # Low-pass value i lies on sample 2i, not between 2i and 2i + 1.


SCHEMES: dict[Wavelet, Scheme] = {
    # ITU-T T.800, equation F-9.
    "53": Scheme(
        (
            Step(parity=1, weight=1, left=-1, right=-1, bias=1, shift=1, mirror=True),
            Step(parity=0, weight=1, left=1, right=1, bias=2, shift=2, mirror=True),
        ),
        centred=True,
    ),
    "haar": Scheme(
        (
            Step(parity=1, weight=1, left=-1, right=0, bias=0, shift=0, mirror=False),
            Step(parity=0, weight=1, left=0, right=1, bias=0, shift=1, mirror=False),
        ),
        centred=False,
    ),
    # The weights are 1/sqrt(3), sqrt(3)/4, 1 - 1/sqrt(3) and 1/2, each in four signed bits.
    # The usual factorisation has three steps and a scaling; the fourth step absorbs the scaling.
    "sym2": Scheme(
        (
            Step(parity=1, weight=591, left=0, right=-1, bias=512, shift=10, mirror=True),
            Step(parity=0, weight=887, left=1, right=-1, bias=1024, shift=11, mirror=True),
            Step(parity=1, weight=433, left=-1, right=0, bias=511, shift=10, mirror=False),
            Step(parity=0, weight=1, left=0, right=1, bias=0, shift=1, mirror=False),
        ),
        centred=True,
    ),
}
