"""The shipped models: one int8 ONNX file for each network, wavelet and level."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cloudsieve.errors import BadInput
from cloudsieve.mission import Mission
from cloudsieve_golden.header import SCORE_BITS
from cloudsieve_golden.model import (
    Declaration,
    Detector,
    Model,
    ModelError,
    load_detector,
    load_model,
)

NAMES, DETECTOR = ("mobunet-slim", "mobunet"), "autoencoder"


def find_model(
    name_or_path: str | Path, wavelet: str, levels: int, names: tuple[str, ...] = NAMES
) -> Path:
    """The shipped model of that name for this wavelet and level, or else the user's own file."""
    name = str(name_or_path).strip().lower()
    if name in names:
        return Path(__file__).with_name(f"{name}-{wavelet}-{levels}.onnx")
    if not (path := Path(name_or_path)).is_file():
        raise BadInput(f"the model {name_or_path} is not a file, nor one of {', '.join(names)}")
    return path


def mission_model(mission: Mission) -> Model:
    """The mission's cloud model, with its detector if anomalies are on."""
    options = mission.screening
    path = find_model(options.model, mission.coding.wavelet, mission.coding.levels)
    with _blaming(path, "a model"):
        model = load_model(path)
    _require_made_for(mission, path, model.declaration)
    if not options.anomaly:
        return model
    with _blaming(options.detector, "this model's detector"):
        return replace(model, detector=mission_detector(mission))


def mission_detector(mission: Mission) -> Detector:
    options, coding = mission.screening, mission.coding
    path = find_model(options.detector, coding.wavelet, coding.levels, (DETECTOR,))
    with _blaming(path, "a detector"):
        detector = load_detector(path, options.anomalies_in_a_row)
    if options.anomaly_threshold is not None:
        threshold = round(options.anomaly_threshold * (1 << SCORE_BITS))
        detector = replace(detector, threshold=threshold)
    _require_made_for(mission, path, detector.declaration)
    return detector


def models_digest(mission: Mission) -> bytes:
    """Changes with the file of any network that flies."""
    model, coding = mission_model(mission), mission.coding
    digest = model.digest
    if model.detector:
        path = find_model(mission.screening.detector, coding.wavelet, coding.levels, (DETECTOR,))
        digest += hashlib.sha256(path.read_bytes()).digest()
    return digest


@contextmanager
def _blaming(file: Path | str, purpose: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise BadInput(f"{file} cannot be used as {purpose}: {error}") from None


def _require_made_for(mission: Mission, path: Path, declared: Declaration) -> None:
    wavelet, levels = mission.coding.wavelet, mission.coding.levels
    if (declared.wavelet, declared.levels) != (wavelet, levels):
        raise BadInput(
            f"{path} was made for --wavelet {declared.wavelet} --levels {declared.levels}, "
            f"not --wavelet {wavelet} --levels {levels}"
        )
