"""The U-Net on pixels that the backbone and bit-depth studies share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from cloudsieve.learning.cloud.networks import dense

STRIDE = 32  # Every one of these networks takes sides that are a multiple of it.


class UNet(nn.Module):
    """Each stage of ``encoder`` is half the size of the one before; the first is full size or half.

    ``channels`` are those of the stages. ``widths`` are the decoder's, beside all but the last.
    """

    def __init__(
        self, encoder: Sequence[nn.Module], channels: Sequence[int], widths: Sequence[int]
    ) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(encoder)
        below = *widths[1:], channels[-1]
        self.narrow = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(below, widths, strict=True))
        self.decoder = nn.ModuleList(
            _twice(skip + width, width) for skip, width in zip(channels, widths, strict=False)
        )
        self.head = nn.Conv2d(widths[0], 1, 1)
        self.half_precision = False

    def forward(self, planes: Tensor) -> Tensor:
        """The logit of cloud at each pixel."""
        with torch.autocast(planes.device.type, torch.bfloat16, self.half_precision):
            skips = [planes.contiguous(memory_format=torch.channels_last)]
            for stage in self.encoder:
                skips.append(stage(skips[-1]))
            values = skips.pop()
            for narrow, block in zip(self.narrow[::-1], self.decoder[::-1], strict=True):
                values = interpolate(narrow(values), scale_factor=2)
                values = block(torch.cat([values, skips.pop()], dim=1))
            logits = self.head(values).float()
        return interpolate(logits, planes.shape[2:], mode="bilinear")[:, 0]


def plain(bands: int, width: int, halvings: int) -> UNet:
    """Ronneberger's U-Net, with batch norms."""
    channels = [width << level for level in range(halvings + 1)]
    stages = [nn.Sequential(nn.MaxPool2d(2), _twice(*pair)) for pair in pairwise(channels)]
    return UNet([_twice(bands, width), *stages], channels, channels[:-1])


def _twice(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(dense(inputs, outputs), dense(outputs, outputs))
