"""A cloud model: an integer network, and what its file declares about inputs and thresholds."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding import MAX_BANDS, MAX_LEVELS, MIN_LEVELS
from cloudsieve_golden.features import Inputs, Plane
from cloudsieve_golden.grids import CellClass
from cloudsieve_golden.header import DIGEST_BYTES, LONGEST_RUN, SCORE_BITS, USUAL_RUN_LIMIT
from cloudsieve_golden.layers import Op, Window
from cloudsieve_golden.lifting import SCHEMES, Wavelet
from cloudsieve_golden.network import Network

METADATA_KEY = "cloudsieve"
DETECTOR_KEY = "cloudsieve-anomaly"  # A detector's file also has this, for its threshold.
MODEL_VERSION = 1


class ModelError(ValueError):
    """A file is not a model that can fly."""


@dataclass(frozen=True)
class Declaration:
    """A cell is cloud, or sure cloud, where its probability is above the threshold."""

    inputs: Inputs
    wavelet: Wavelet = "53"
    levels: int = MAX_LEVELS
    cloud_threshold: float = 0.5
    blank_threshold: float = 0.9
    name: str = ""

    def __post_init__(self) -> None:
        if self.wavelet not in SCHEMES:
            raise ModelError(f"the wavelet is {self.wavelet!r}; choose from {', '.join(SCHEMES)}")
        if self.levels not in range(MIN_LEVELS, MAX_LEVELS + 1):
            raise ModelError(f"levels is {self.levels}; it must be {MIN_LEVELS} to {MAX_LEVELS}")
        if not 0 < self.cloud_threshold <= self.blank_threshold <= 1:
            raise ModelError("the thresholds must satisfy 0 < cloud <= blank <= 1")
        if len(self.inputs.bands) > MAX_BANDS:
            raise ModelError(f"the planes name more than {MAX_BANDS} bands")
        if any(plane.level > self.levels for plane in self.inputs.planes):
            raise ModelError(f"a texture plane is deeper than the model's {self.levels} levels")

    def to_json(self) -> str:
        return json.dumps({"version": MODEL_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> "Declaration":
        try:
            fields = json.loads(text)
            if (version := fields.pop("version")) != MODEL_VERSION:
                raise ModelError(f"it is version {version}; this release reads {MODEL_VERSION}")
            inputs = fields.pop("inputs")
            planes = tuple(Plane(**plane) for plane in inputs.pop("planes"))
            return cls(Inputs(planes, **inputs), **fields)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"the model's declaration cannot be read: {error}") from error


@dataclass(frozen=True, eq=False)
class Detector:
    """An autoencoder of single cells. A scene is anomalous if its score is above ``threshold``.

    After ``run_limit`` such scenes in a row, the sensor is taken to be at fault.
    """

    declaration: Declaration
    network: Network
    threshold: int
    run_limit: int = USUAL_RUN_LIMIT

    def __post_init__(self) -> None:
        network = self.network
        _require_declared_input(self.declaration, network)
        if network.formats[-1] != network.formats[0] or network.channels[-1] > network.planes:
            raise ModelError("a detector must give back its first planes, on their own scale")
        for tensor, layer in enumerate(network.layers):
            if (layer.op, layer.window, layer.sources) != (Op.CONV, Window(), (tensor,)):
                raise ModelError("a detector must be a chain of 1x1 convolutions")
        if not (0 <= self.threshold < 1 << 16 and 1 <= self.run_limit < LONGEST_RUN):
            raise ModelError("the detector's threshold or its limit is out of range")

    def score(self, planes: NDArray[np.int8], has_data: NDArray[np.bool_]) -> int:
        """The mean error of what it gives back, in input steps with `SCORE_BITS` of fraction."""
        rebuilt = self.network.run(planes)
        total = np.abs(rebuilt - planes[: len(rebuilt)]).sum(where=has_data, dtype=np.int64)
        return (int(total) << SCORE_BITS) // (len(rebuilt) * int(has_data.sum()))


@dataclass(frozen=True, eq=False)
class Model:
    """``detector`` and ``fallback`` have files of their own, which ``digest`` does not cover.

    Stuck pixels swamp the texture that a model reads, so a ``fallback`` made for them takes over
    once a run of strange scenes has reached the detector's limit.
    """

    declaration: Declaration
    network: Network
    digest: bytes
    detector: Detector | None = None
    fallback: "Model | None" = None

    def __post_init__(self) -> None:
        own = self.declaration
        _require_declared_input(own, self.network)
        for other in (part.declaration for part in (self.detector, self.fallback) if part):
            if (other.wavelet, other.levels) != (own.wavelet, own.levels):
                raise ModelError(
                    f"it was made for --wavelet {other.wavelet} --levels {other.levels}"
                )
            if extra := [band for band in other.inputs.bands if band not in own.inputs.bands]:
                raise ModelError(f"it reads the {extra[0]} band, and the cloud model does not")
        self.after_run(LONGEST_RUN)  # The fallback must suit the detector too.

    def after_run(self, run: int) -> "Model":
        """The model that screens the next scene, after so many strange ones in a row."""
        if self.detector and self.fallback and run >= self.detector.run_limit:
            return replace(self.fallback, detector=self.detector, fallback=None)
        return self

    @property
    def thresholds(self) -> tuple[int, int]:
        """The least output that is cloud, and the least that is sure cloud."""
        output = self.network.formats[-1]
        low, high = output.limits

        def least_above(probability: float) -> int:
            if probability == 1:
                return high + 1
            logit = math.log(probability / (1 - probability))
            return min(max(math.floor(math.ldexp(logit, -output.exponent)) + 1, low), high + 1)

        declared = self.declaration
        return least_above(declared.cloud_threshold), least_above(declared.blank_threshold)

    def logits(self, planes: NDArray[np.int8]) -> NDArray[np.float32]:
        return self.network.formats[-1].real(self.network.run(planes)[0])

    def classify(self, planes: NDArray[np.int8]) -> NDArray[np.uint8]:
        output = self.network.run(planes)[0]
        cloud, sure = self.thresholds
        classes = np.full(output.shape, CellClass.CLEAR, np.uint8)
        classes[output >= cloud] = CellClass.CLOUD
        classes[output >= sure] = CellClass.SURE_CLOUD
        return classes


def load_model(source: Path | bytes) -> Model:
    """Read a compiled ONNX file. Its digest is the start of its SHA-256."""
    model, properties = _read(source)
    if DETECTOR_KEY in properties:
        raise ModelError("it is an anomaly detector, not a cloud model")
    return model


def load_detector(source: Path | bytes, run_limit: int = USUAL_RUN_LIMIT) -> Detector:
    model, properties = _read(source)
    if not (threshold := properties.get(DETECTOR_KEY, "")).isdecimal():
        raise ModelError("it does not come from `cloudsieve anomaly train`")
    return Detector(model.declaration, model.network, int(threshold), run_limit)


def _require_declared_input(declaration: Declaration, network: Network) -> None:
    inputs = declaration.inputs
    if (network.planes, network.input_exponent) != (len(inputs.planes), inputs.exponent):
        raise ModelError("the network's input is not the one that its file declares")


def _read(source: Path | bytes) -> tuple[Model, dict[str, str]]:
    # Imported here because onnx is slow to load, and the ground needs no model.
    import onnx
    from google.protobuf.message import DecodeError

    from cloudsieve_golden.qdq import read_network

    data = source if isinstance(source, bytes) else source.read_bytes()
    try:
        file = onnx.load_model_from_string(data)
        onnx.checker.check_model(file)
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise ModelError("it is not a whole ONNX file") from error
    declared = {entry.key: entry.value for entry in file.metadata_props}
    if METADATA_KEY not in declared or file.producer_name != METADATA_KEY:
        raise ModelError("it has not been through `cloudsieve model compile`")
    declaration = Declaration.from_json(declared[METADATA_KEY])
    try:
        network = read_network(file.graph)
    except (LookupError, TypeError, ValueError) as error:
        raise ModelError(f"its graph is not as the compiler writes it: {error}") from error
    return Model(declaration, network, hashlib.sha256(data).digest()[:DIGEST_BYTES]), declared
