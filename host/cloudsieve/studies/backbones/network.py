"""U-Nets over a VGG-16 or a ResNet-18 encoder, with ImageNet's weights."""

import re

import torch
from torch import Tensor, nn

from cloudsieve.errors import ToolError
from cloudsieve.studies.unet import UNet

HUB_WEIGHTS = {"vgg16": "timm/vgg16.tv_in1k", "resnet18": "timm/resnet18.a1_in1k"}
_DECODER_WIDTHS = (16, 32, 64, 128, 256)
# From the names of the hub's ResNet to those of pytorchcv's.
_RESNET_NAMES = (
    (r"^conv1", "0.conv"),
    (r"^bn1", "0.bn"),
    (r"^layer(\d)\.(\d)", lambda found: f"{found[1]}.1.unit{int(found[2]) + 1}"),
    (r"\.conv(\d)", r".body.conv\1.conv"),
    (r"\.bn(\d)", r".body.conv\1.bn"),
    (r"downsample\.0", "identity_conv.conv"),
    (r"downsample\.1", "identity_conv.bn"),
)


def on_backbone(name: str, bands: int, weights: dict[str, Tensor] | None) -> UNet:
    """``weights`` are from `hub_weights`. Bands are red, green, blue, then any other."""
    from pytorchcv.models.resnet import resnet18
    from pytorchcv.models.vgg import vgg16

    if name == "vgg16":
        blocks = [stage[:-1] for stage in vgg16(in_channels=bands, in_size=(32, 32)).features]
        stages = [blocks[0], *(nn.Sequential(nn.MaxPool2d(2), block) for block in blocks[1:])]
        channels, widths = (64, 128, 256, 512, 512), _DECODER_WIDTHS[:-1]
    else:
        stem, *blocks, _ = resnet18(in_channels=bands).features
        entries = [stem.pool] + [nn.Identity()] * (len(blocks) - 1)
        stages = [stem.conv, *map(nn.Sequential, entries, blocks)]
        channels, widths = (64, 64, 128, 256, 512), _DECODER_WIDTHS[1:]
    network = UNet(stages, channels, widths)
    if weights:
        _load(network.encoder, name, weights)
    return network


def hub_weights(name: str) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    try:
        return load_file(hf_hub_download(HUB_WEIGHTS[name], "model.safetensors"))
    except OSError as error:
        raise ToolError(
            f"the weights of {HUB_WEIGHTS[name]} did not download ({error}); "
            f"try again, or give --from-scratch {name}"
        ) from None


def _load(encoder: nn.Module, name: str, weights: dict[str, Tensor]) -> None:
    own, renamed = encoder.state_dict(), {}
    if name == "vgg16":
        keys = [key for key in weights if key.startswith("features.")]
        keys.sort(key=lambda key: (int(key.split(".")[1]), key.endswith("bias")))
        renamed = dict(zip(own, map(weights.__getitem__, keys), strict=True))
    else:
        for key, value in weights.items():
            for pattern, replacement in _RESNET_NAMES:
                key = re.sub(pattern, replacement, key)
            renamed[key] = value
    # A band that ImageNet lacks starts with no say.
    first = next(iter(own))
    widened = torch.zeros_like(own[first])
    widened[:, :3] = renamed[first]
    encoder.load_state_dict({key: renamed[key] for key in own} | {first: widened})
