"""A cloud model: an integer network, and what its file declares about inputs and thresholds."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.lifting import SCHEMES, Wavelet
from cloudsieve_golden.coding.parameters import LANES, MAX_LEVELS, MIN_LEVELS
from cloudsieve_golden.features import Inputs, Plane
from cloudsieve_golden.formats.fields import LOGIT_BITS, NEVER, logit_steps
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.formats.header import DIGEST_BYTES, LONGEST_RUN, SCORE_BITS, USUAL_RUN_LIMIT
from cloudsieve_golden.screening.layers import Op, Window
from cloudsieve_golden.screening.network import Network

METADATA_KEY = "cloudsieve"
DETECTOR_KEY = "cloudsieve-anomaly"  # A detector's file also has this, for its threshold.
MODEL_VERSION = 2  # Version 1 lacks `despeckle`, `sure_share` and `mll_bias`: they default.


class ModelError(ValueError):
    """A file is not a model that can fly."""


@dataclass(frozen=True)
class Declaration:
    """A cell is cloud, or sure cloud, where its probability is above the threshold.

    ``despeckle`` asks pass 1 for a median of three along rows, which removes stuck pixels.
    ``sure_share`` is read only for mission files of versions 1 and 2, which lack that key.
    """

    inputs: Inputs
    wavelet: Wavelet = "53"
    levels: int = MAX_LEVELS
    cloud_threshold: float = 0.5
    blank_threshold: float = 0.9
    name: str = ""
    despeckle: bool = False
    sure_share: float = 0.5

    def __post_init__(self) -> None:
        if self.wavelet not in SCHEMES:
            raise ModelError(f"the wavelet is {self.wavelet!r}; choose from {', '.join(SCHEMES)}")
        if self.levels not in range(MIN_LEVELS, MAX_LEVELS + 1):
            raise ModelError(f"levels is {self.levels}; it must be {MIN_LEVELS} to {MAX_LEVELS}")
        if not 0 < self.cloud_threshold <= self.blank_threshold <= 1:
            raise ModelError("the thresholds must satisfy 0 < cloud <= blank <= 1")
        if not 0 < self.sure_share <= 1:
            raise ModelError(f"the sure share is {self.sure_share}; it must be above 0, up to 1")
        if not self.despeckle and any(plane.kind == "speckle" for plane in self.inputs.planes):
            raise ModelError("a speckle plane needs pass 1 to despeckle")
        if len(self.inputs.bands) > LANES:
            raise ModelError(f"the planes name more than {LANES} bands")
        if any(plane.level > self.levels for plane in self.inputs.planes):
            raise ModelError(f"a texture plane is deeper than the model's {self.levels} levels")

    def to_json(self) -> str:
        return json.dumps({"version": MODEL_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> "Declaration":
        try:
            fields = json.loads(text)
            if (version := fields.pop("version")) not in (1, MODEL_VERSION):
                raise ModelError(f"it is version {version}; we read up to {MODEL_VERSION}")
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
    """``detector`` has a file of its own, which ``digest`` does not cover."""

    declaration: Declaration
    network: Network
    digest: bytes
    detector: Detector | None = None

    def __post_init__(self) -> None:
        own = self.declaration
        _require_declared_input(own, self.network)
        if self.detector:
            other = self.detector.declaration
            if (other.wavelet, other.levels) != (own.wavelet, own.levels):
                raise ModelError(
                    f"it was made for --wavelet {other.wavelet} --levels {other.levels}"
                )
            if extra := [band for band in other.inputs.bands if band not in own.inputs.bands]:
                raise ModelError(f"it reads the {extra[0]} band, and the cloud model does not")
            if (other.despeckle, other.inputs.mll_bias) != (own.despeckle, own.inputs.mll_bias):
                raise ModelError(
                    "it and the cloud model differ in pass 1's median or in the mLL's bias; "
                    "make it again with `cloudsieve anomaly train`"
                )

    @property
    def thresholds(self) -> tuple[int, int]:
        """The lowest output that is cloud, and the lowest that is sure cloud."""
        cloud, sure = (
            self._lowest_above(math.log(p / (1 - p)) if p < 1 else math.inf)
            for p in (self.declaration.cloud_threshold, self.declaration.blank_threshold)
        )
        return cloud, sure

    def thresholds_for(self, capture: Capture) -> tuple[int, int]:
        """`thresholds`, with the mission's in place of the model's. Near a pole nothing is sure."""

        def chosen(own: int, probability: float | None) -> int:
            if probability is None:
                return own
            steps = logit_steps(probability)
            return self._lowest_above(steps / (1 << LOGIT_BITS) if steps < NEVER else math.inf)

        cloud = chosen(self.thresholds[0], capture.cloud_threshold)
        sure = chosen(self.thresholds[1], 1 if capture.polar else capture.blank_threshold)
        return cloud, max(cloud, sure)

    def _lowest_above(self, logit: float) -> int:
        output = self.network.formats[-1]
        low, high = output.limits
        return math.floor(min(max(math.ldexp(logit, -output.exponent), low - 1), high)) + 1

    def logits(self, planes: NDArray[np.int8]) -> NDArray[np.float32]:
        return self.network.formats[-1].real(self.network.run(planes)[0])

    def classify(
        self, planes: NDArray[np.int8], capture: Capture | None = None
    ) -> NDArray[np.uint8]:
        output = self.network.run(planes)[0]
        cloud, sure = self.thresholds_for(capture) if capture else self.thresholds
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

    from cloudsieve_golden.screening.qdq import read_network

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
