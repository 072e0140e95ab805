"""A trained autoencoder's file, run by onnxruntime, and the bytes of one patch."""

import hashlib
import lzma
import struct
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from cloudsieve.errors import BadInput

PATCH, BLOCK, CHANNELS = 256, 32, 128
LATENT_VALUES = (PATCH // BLOCK) ** 2 * CHANNELS
_KEY, _VERSION = "cloudsieve-autoencoder", "1"
_PIXELS, _LATENTS, _OUTPUT = "encoder/planes", "encoder/logits", "decoder/logits"
_STEP = 2.0**-9
_RANGE = struct.Struct("<ii")
_LZMA: dict[str, Any] = {
    "format": lzma.FORMAT_RAW,
    "filters": [{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 16, "lc": 0, "pb": 0}],
}

Floats = NDArray[np.float32]


def joined(encoder: onnx.ModelProto, decoder: onnx.ModelProto) -> onnx.ModelProto:
    """One file from pixels to pixels, with the latent values as a second output."""
    file = onnx.compose.merge_models(
        onnx.compose.add_prefix(encoder, "encoder/"),
        onnx.compose.add_prefix(decoder, "decoder/"),
        [(_LATENTS, "decoder/planes")],
        outputs=[_LATENTS, _OUTPUT],
    )
    onnx.helper.set_model_props(file, {_KEY: _VERSION})
    return file


def scaled(samples: NDArray[Any]) -> tuple[Floats, int, int]:
    """A patch from 0 to 1, and the least and greatest sample that those stand for."""
    low, high = int(samples.min()), int(samples.max())
    return ((samples.astype(np.int32) - low) / max(high - low, 1)).astype(np.float32), low, high


class Codec:
    def __init__(self, content: bytes, name: Path | str = "the model") -> None:
        try:
            file = onnx.load_model_from_string(content)
            version = {entry.key: entry.value for entry in file.metadata_props}[_KEY]
            if version != _VERSION:
                raise BadInput(f"{name} is version {version}; this release reads {_VERSION}")
            parts = onnx.utils.Extractor(file)
        except (DecodeError, KeyError):
            raise BadInput(f"{name} is not an autoencoder from `study autoencoder`") from None
        self.digest = hashlib.sha256(content).hexdigest()[:16]
        self._encoder, self._decoder = (
            onnxruntime.InferenceSession(parts.extract_model([start], [end]).SerializeToString())
            for start, end in ((_PIXELS, _LATENTS), (_LATENTS, _OUTPUT))
        )

    def latents(self, patch: Floats) -> Floats:
        return self._encoder.run(None, {_PIXELS: patch[None, None]})[0][0]

    def picture(self, latents: Floats) -> Floats:
        return self._decoder.run(None, {_LATENTS: latents[None]})[0][0, 0].clip(0, 1)

    def pack(self, samples: NDArray[Any]) -> bytes:
        """The range, then the rounded latent values, their low bytes before their high ones."""
        patch, low, high = scaled(samples)
        steps = np.rint(self.latents(patch) / _STEP).clip(-(1 << 14), 1 << 14).astype("<i2")
        folded = steps << 1 ^ steps >> 15
        planes = folded.reshape(-1, 1).view(np.uint8).T
        return _RANGE.pack(low, high) + lzma.compress(planes.tobytes(), **_LZMA)

    def unpack(self, packed: bytes) -> Floats:
        """The samples of a whole patch, unrounded. Raises ValueError for other bytes."""
        try:
            low, high = _RANGE.unpack_from(packed)
            planes = lzma.LZMADecompressor(**_LZMA).decompress(
                packed[_RANGE.size :], 2 * LATENT_VALUES
            )
        except (struct.error, lzma.LZMAError) as error:
            raise ValueError(error) from None
        folded = np.frombuffer(planes, np.uint8).reshape(2, LATENT_VALUES).T.copy().view("<u2")
        steps = (folded >> 1).astype(np.int32) ^ -(folded & 1).astype(np.int32)
        latents = (steps * _STEP).astype(np.float32).reshape(CHANNELS, PATCH // BLOCK, -1)
        return self.picture(latents) * (high - low) + low
