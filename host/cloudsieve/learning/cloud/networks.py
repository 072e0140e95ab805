"""The default network, and the four of the MobU-Net paper."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import Any, TypeVar

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from cloudsieve_golden.screening import network as integer
from cloudsieve_golden.screening.layers import WEIGHTED

Block = Callable[..., nn.Sequential]
Network = TypeVar("Network", bound=nn.Module)


def dense(inputs: int, outputs: int, size: int = 3, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def pointwise(inputs: int, outputs: int) -> nn.Sequential:
    return dense(inputs, outputs, size=1)


def separable(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(*dense(inputs, inputs, groups=inputs), *pointwise(inputs, outputs))


def transposed(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    convolution = nn.ConvTranspose2d(inputs, outputs, 3, stride, 1, stride - 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Beside(nn.Sequential):
    """One storey of a U: the input, joined to what the storeys below make of it."""

    def forward(self, planes: Tensor) -> Tensor:
        return torch.cat([super().forward(planes), planes], dim=1)


def at_half_size(*layers: nn.Module) -> Beside:
    return Beside(nn.MaxPool2d(2), *layers, nn.Upsample(scale_factor=2))


def slim(planes: int) -> nn.Sequential:
    """1x1 layers at full size, and 3x3 layers below, where a cell's share of them is small."""
    eighth = at_half_size(dense(12, 16), dense(16, 8))
    quarter = at_half_size(dense(8, 12), eighth, pointwise(20, 4))
    half = at_half_size(pointwise(12, 8), quarter, dense(12, 4))
    return nn.Sequential(pointwise(planes, 12), half, pointwise(16, 8), nn.Conv2d(8, 1, 1))


def u_net(planes: int, block: Block) -> nn.Sequential:
    """The paper's Table 1, with ``block`` for its dw/s rows."""
    pool = partial(nn.MaxPool2d, 3, 2, 1)
    quarter = Beside(pool(), block(32, 64), block(64, 64), transposed(64, 32, 2))
    down = pool(), block(16, 32), block(32, 32)
    half = Beside(*down, quarter, dense(64, 32), dense(32, 32), transposed(32, 16, 2))
    logits = block(8, 2)[:-1]
    return nn.Sequential(dense(planes, 8), dense(8, 16), half, block(32, 16), block(16, 8), logits)


def deconv_net(planes: int, block: Block) -> nn.Sequential:
    """The paper's Table 2, with ``block`` for its dw/s rows."""
    down = block(planes, 8), block(8, 16), pointwise(16, 32), pointwise(32, 32)
    return nn.Sequential(*down, transposed(32, 16, 1), transposed(16, 8, 1), nn.Conv2d(8, 2, 1))


_BUILDERS: dict[str, Callable[[int], nn.Sequential]] = {
    "mobunet-slim": slim,
    "unet": partial(u_net, block=dense),
    "mobunet": partial(u_net, block=separable),
    "deconvnet": partial(deconv_net, block=dense),
    "mobdeconvnet": partial(deconv_net, block=separable),
}


def build(name: str, planes: int, seed: int = 0) -> nn.Module:
    return seeded(partial(_BUILDERS[name], planes), seed)


def hidden_kernels(network: nn.Module) -> list[nn.Parameter]:
    """The weights of the convolutions that mix channels, but for those that give the logits."""
    kernels = (each for each in network.parameters() if each.ndim == 4)
    return [each for each in kernels if each.shape[0] > 2 and each.shape[1] > 1]


def name_of(compiled: integer.Network) -> str | None:
    """Which of the networks that `build` makes was compiled into this one, if any."""
    shapes = [layer.weights.shape for layer in compiled.layers if layer.op in WEIGHTED]
    for name in _BUILDERS:
        *hidden, last = (weight for weight, _ in _parameters(build(name, compiled.planes)))
        # The compiler folds the paper's two classes into one logit.
        if shapes == [*(weight.shape for weight in hidden), last[-1:].shape]:
            return name
    return None


def load_integers(network: nn.Module, compiled: integer.Network) -> None:
    """Give a newly built network the weights of an int8 one of the same kind."""
    layers = (layer for layer in compiled.layers if layer.op in WEIGHTED)
    for layer, (weight, bias) in zip(layers, _parameters(network), strict=True):
        step = 2.0 ** (layer.format.exponent - layer.shifts)
        gain = step / 2.0 ** compiled.formats[layer.sources[0]].exponent
        for target, values in (
            (weight, layer.weights * gain[:, None, None, None]),
            (bias, layer.bias * step),
        ):
            # Of two classes, the first gets a logit of 0.
            target.zero_()[-layer.channels :] = torch.from_numpy(values.astype(np.float32))


def _parameters(network: nn.Module) -> Iterator[tuple[Tensor, Tensor]]:
    """Each convolution's weights, outputs first, and its bias or else its batch norm's."""
    modules: list[Any] = [each for each in network.modules() if not list(each.children())]
    for at, module in enumerate(modules):
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            weight = module.weight.detach()
            bias = modules[at + 1].bias if module.bias is None else module.bias
            yield weight.transpose(0, 1) if module.transposed else weight, bias.detach()


def seeded(make: Callable[[], Network], seed: int) -> Network:
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = make()
    # Channels last is up to twice as fast on a CPU.
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def cloud_logit(output: Tensor) -> Tensor:
    """From one logit, or from the paper's two classes."""
    return output[:, 0] if output.shape[1] == 1 else output[:, 1] - output[:, 0]


def to_onnx(network: nn.Module, planes: int, side: int = 16) -> onnx.ModelProto:
    """The float network, with its batch norms folded in."""
    file, any_size = BytesIO(), {2: "rows", 3: "columns"}
    with warnings.catch_warnings():
        # The newer exporter needs another package, and takes seconds.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, planes, side, side),),
            file,  # type: ignore[arg-type]
            input_names=["planes"],
            output_names=["logits"],
            dynamic_axes={"planes": any_size, "logits": any_size},
            dynamo=False,
        )
    return onnx.load_model_from_string(file.getvalue())
