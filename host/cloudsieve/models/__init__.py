"""The shipped models: one int8 ONNX file for each network, wavelet and level."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cloudsieve.errors import BadInput
from cloudsieve.mission import Mission
from cloudsieve_golden.formats.header import SCORE_BITS
from cloudsieve_golden.model import (
    Declaration,
    Detector,
    Model,
    ModelError,
    load_detector,
    load_model,
)

NAMES, DETECTOR = ("mobunet-slim", "mobunet"), "autoencoder"
UNFILTERED_DETECTOR = "autoencoder-unfiltered"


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


def read_model(path: Path) -> Model:
    with _blaming(path, "a model"):
        return load_model(path)


def mission_model(mission: Mission) -> Model:
    """The mission's cloud model, with its detector if anomalies are on."""
    options = mission.screening
    path = find_model(options.model, mission.coding.wavelet, mission.coding.levels)
    model = read_model(path)
    _require_made_for(mission, path, model.declaration)
    if not options.anomaly:
        return model
    with _blaming(options.detector, "this model's detector"):
        return replace(model, detector=mission_detector(mission))


def mission_detector(mission: Mission) -> Detector:
    options = mission.screening
    path = _detector_path(mission)
    with _blaming(path, "a detector"):
        detector = load_detector(path, options.anomalies_in_a_row)
    if options.anomaly_threshold is not None:
        threshold = round(options.anomaly_threshold * (1 << SCORE_BITS))
        detector = replace(detector, threshold=threshold)
    _require_made_for(mission, path, detector.declaration)
    return detector


def models_digest(mission: Mission) -> bytes:
    """Changes with the file of any network that flies."""
    model = mission_model(mission)
    detector = _detector_path(mission).read_bytes() if model.detector else None
    return model.digest + (hashlib.sha256(detector).digest() if detector else b"")


def _detector_path(mission: Mission) -> Path:
    """Pass 1 serves both networks, so a cloud model without the median has its own detector."""
    options, wavelet, levels = mission.screening, mission.coding.wavelet, mission.coding.levels
    if options.detector.strip().lower() != DETECTOR:
        return find_model(options.detector, wavelet, levels, (DETECTOR,))
    despeckles = read_model(find_model(options.model, wavelet, levels)).declaration.despeckle
    name = DETECTOR if despeckles else UNFILTERED_DETECTOR
    return find_model(name, wavelet, levels, (name,))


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
