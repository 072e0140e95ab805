"""The paper's autoencoder in torch: its layers, its start from principal components, its loss."""

from itertools import pairwise

import onnx
import torch
from pytorch_msssim import ssim as structural_similarity
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, pixel_unshuffle

from cloudsieve.learning.cloud.networks import to_onnx
from cloudsieve.studies.autoencoder.codec import BLOCK, CHANNELS, joined

_WIDTHS = (16, 32, 64, CHANNELS, CHANNELS)
_SLOPE, _HEADROOM, _MID_GREY = 0.01, 1.0, 0.5


class Leaky(nn.Module):
    """A convolution and a leaky ReLU whose bend lies at ``-headroom``, as a bias would put it."""

    def __init__(self, convolution: nn.Conv2d | nn.ConvTranspose2d) -> None:
        super().__init__()
        self.convolution = convolution
        self.headroom = nn.Buffer(torch.zeros(convolution.out_channels, 1, 1))

    def forward(self, values: Tensor) -> Tensor:
        return leaky_relu(self.convolution(values) + self.headroom, _SLOPE) - self.headroom

    def carry(self, kernel: Tensor, channels: int) -> None:
        """Make the first ``channels`` outputs the linear map ``kernel`` of the first inputs."""
        convolution = self.convolution
        transposed = isinstance(convolution, nn.ConvTranspose2d)
        (convolution.weight[:, :channels] if transposed else convolution.weight[:channels]).zero_()
        # Stride 2 sees a block of four at the end of its window; stride 1, the window's middle.
        taps = slice(1, 1 + kernel.shape[-1])
        convolution.weight[: len(kernel), : kernel.shape[1], taps, taps] = kernel
        assert convolution.bias is not None
        convolution.bias[:channels] = 0
        self.headroom[:channels] = _HEADROOM


class Shift(nn.Module):
    def __init__(self, by: float) -> None:
        super().__init__()
        self.by = by

    def forward(self, values: Tensor) -> Tensor:
        return values + self.by


class Autoencoder(nn.Sequential):
    """Ten convolutions down to 8 x 8 x 128 for a patch of 256 x 256, and their mirror image."""

    def __init__(self) -> None:
        self.down: list[Leaky] = []
        self.up: list[Leaky] = []
        for narrow, wide in pairwise((1, *_WIDTHS)):
            widening = nn.Conv2d(narrow, wide, 3, 1, 1)
            narrowing = nn.Conv2d(wide, max(narrow, _WIDTHS[0]), 3, 1, 1)
            self.down += Leaky(widening), Leaky(nn.Conv2d(wide, wide, 3, 2, 1))
            self.up += Leaky(narrowing), Leaky(nn.ConvTranspose2d(wide, wide, 3, 2, 1, 1))
        last = nn.Conv2d(_WIDTHS[0], 1, 3, 1, 1)
        super().__init__(
            nn.Sequential(Shift(-_MID_GREY), *self.down),
            nn.Sequential(*reversed(self.up), last, Shift(_MID_GREY)),
        )

    @torch.no_grad()
    def start_from(self, patches: Tensor) -> None:
        """Begin as the best linear coder of blocks, which random weights take hours to reach.

        Each stage keeps the principal components of two by two of the stage before.
        """
        values = patches - _MID_GREY
        for stage, width in enumerate(_WIDTHS):
            given = values.shape[1]
            blocks, kept = pixel_unshuffle(values, 2), min(4 * given, width)
            rows = blocks.movedim(1, -1).flatten(0, 2).double()
            basis = torch.linalg.eigh(rows.T @ rows).eigenvectors.flip(1)[:, :kept].T.float()
            kernel, same = basis.reshape(kept, given, 2, 2), torch.eye(given)[..., None, None]
            # Halving keeps the mean within the headroom.
            self.down[2 * stage].carry(same, given)
            self.down[2 * stage + 1].carry(kernel / 2, kept)
            self.up[2 * stage + 1].carry(kernel * 2, given)
            self.up[2 * stage].carry(same, given)
            values = torch.einsum("oi,niyx->noyx", basis / 2, blocks)
        last = self.get_submodule("1")[-2]  # type: ignore[index]
        last.weight.zero_()[0, 0, 1, 1] = 1
        last.bias.zero_()

    def to_onnx(self) -> onnx.ModelProto:
        encoder, decoder = self.cpu()
        return joined(to_onnx(encoder, 1, BLOCK), to_onnx(decoder, CHANNELS))


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """For each of (patches, 1, rows, columns) in 0 to 1; Gaussian windows of 11, sigma 1.5."""
    return structural_similarity(first, second, data_range=1, size_average=False)


def ssim_loss(output: Tensor, target: Tensor) -> Tensor:
    # As channels of one image, the windows are summed several times as fast.
    return 1 - ssim(output.transpose(0, 1), target.transpose(0, 1)).mean()
