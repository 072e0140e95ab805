"""Compile a user's network for the ARM, check it against onnxruntime, and say what it costs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from cloudsieve.arm.calibration import Patch, read_patches
from cloudsieve.arm.client import NoRoom
from cloudsieve.arm.connect import open_arm
from cloudsieve.arm.profile import Profile, profile_model
from cloudsieve.errors import BadInput, Mismatch
from cloudsieve.files import check_outputs, marked, writing
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve_firmware.build import DEFAULT_RAM_KIB, MAX_RAM_KIB
from cloudsieve_firmware.compiler import quantiser
from cloudsieve_firmware.compiler.blob import build_blob
from cloudsieve_firmware.compiler.reading_check import check_reading
from cloudsieve_firmware.compiler.runtime import run_quantised
from cloudsieve_golden.features import Inputs, Plane
from cloudsieve_golden.model import METADATA_KEY, Declaration, Model, ModelError, load_model

RAM_CHOICES_KIB = (DEFAULT_RAM_KIB, 350, MAX_RAM_KIB)
CHECKED_SIDE = 32
CHECKING = "Running it on the emulated ARM"


@dataclass(frozen=True)
class QuantisationLoss:
    """On the calibration scenes' cells. The accuracies are None without labels."""

    cells: int
    changed_share: float
    logit_rms_error: float
    float_accuracy: float | None
    int8_accuracy: float | None


@dataclass(frozen=True)
class Compiled:
    """``profile`` is of a 1000 x 1000 scene, on a build with ``ram_kib`` of RAM."""

    onnx: Path
    blob: Path
    declaration: Declaration
    ram_kib: int
    profile: Profile
    loss: QuantisationLoss


def reflectance_planes(
    bands: Sequence[str],
    *,
    scale: float = 1.0,
    mean: Sequence[float] = (0.0,),
    std: Sequence[float] = (1.0,),
) -> tuple[Plane, ...]:
    """Inputs that are ``(reflectance * scale - mean) / std``; one value serves every band."""
    if {len(mean), len(std)} - {1, len(bands)}:
        raise BadInput(f"--mean and --std take one value, or one for each of {len(bands)} inputs")
    if not (scale > 0 and all(each > 0 for each in std)):
        raise BadInput("--scale and --std must be above 0")
    means, stds = (np.broadcast_to(each, len(bands)).tolist() for each in (mean, std))
    try:
        return tuple(
            Plane("reflectance", band, centre=centre / scale, scale=scale / spread)
            for band, centre, spread in zip(bands, means, stds, strict=True)
        )
    except ValueError as error:
        raise BadInput(f"--inputs, --mean or --std cannot be used: {error}") from None


def compile_model(
    network: Path | str,
    scenes: Sequence[Path | str],
    out: Path | str,
    *,
    planes: Sequence[Plane] | None = None,
    cloud_classes: Sequence[int] | None = None,
    wavelet: str | None = None,
    levels: int | None = None,
    cloud_threshold: float | None = None,
    blank_threshold: float | None = None,
    ram_kib: int | None = None,
    reading: Reading | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Compiled:
    """Write ``NAME.int8.onnx`` and ``NAME.blob`` in ``out``.

    ``scenes`` are images, folders or manifests. Whatever is not given here comes from the file's
    own declaration, or else from the mission. ``ram_kib`` defaults to the smallest build that
    fits. ``cloud_classes`` are the cloudy ones of the network's classes, counted from 0.
    """
    network, out, reading = Path(network), Path(out), reading or Reading()
    file = _read(network)
    onnx_name, blob_name = f"{network.stem}.int8.onnx", f"{network.stem}.blob"
    outputs = {blob_name: _is_blob, onnx_name: marked(b"cloudsieve")}
    check_outputs(out, outputs, inputs=[network], force=force)
    try:
        declared = _declared(file, planes, reading)
        mission = reading.mission.override(
            wavelet=wavelet or declared.wavelet,
            levels=declared.levels if levels is None else levels,
        )
        changes: dict[str, Any] = {
            "wavelet": mission.coding.wavelet,
            "levels": mission.coding.levels,
            "cloud_threshold": cloud_threshold,
            "blank_threshold": blank_threshold,
            "name": declared.name or network.stem,
        }
        declared = replace(declared, **{k: v for k, v in changes.items() if v is not None})
        layers = quantiser.cloud_layers(file, declared, cloud_classes)
        patches = read_patches(scenes, declared, replace(reading, mission=mission), progress)
        if planes:
            values = np.concatenate([patch.values(planes).ravel() for patch in patches])
            exponent = quantiser.best_format(values, signed=True).exponent
            declared = replace(declared, inputs=Inputs(tuple(planes), exponent))
        calibration = [patch.features(declared.inputs) for patch in patches]
        check_reading(file, [patch.values(declared.inputs.planes) for patch in patches])
        data = quantiser.quantise(file, declared, calibration, cloud_classes).SerializeToString()
        model = load_model(data)
        blob = build_blob(model)
    except ValueError as error:
        raise BadInput(f"{network} cannot be compiled: {error}") from None

    progress(CHECKING, 0)
    ram_kib = _smallest_build(model) if ram_kib is None else ram_kib
    _check(data, model, calibration[0][:, :CHECKED_SIDE, :CHECKED_SIDE], ram_kib)
    profile = profile_model(model, ram_kib=ram_kib)
    progress(CHECKING, 1)
    floats = [
        quantiser.run_float(layers, patch.values(declared.inputs.planes))[0] for patch in patches
    ]
    loss = _loss(model, patches, floats, [model.logits(planes) for planes in calibration])

    with writing(out, outputs, inputs=[network], force=force) as drafts:
        (drafts / onnx_name).write_bytes(data)
        (drafts / blob_name).write_bytes(blob)
    return Compiled(out / onnx_name, out / blob_name, declared, ram_kib, profile, loss)


def _is_blob(path: Path) -> bool:
    """A blob of any version has these letters after its CRC."""
    with path.open("rb") as file:
        return file.read(7)[4:] == b"CSM"


def _read(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise BadInput(f"{path} is not a file")
    try:
        file = onnx.load(path, format="protobuf")
        onnx.checker.check_model(file)
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        detail = str(error).strip().partition("\n")[0]
        raise BadInput(f"{path} is not a whole ONNX model: {detail}") from None
    return file


def _declared(
    file: onnx.ModelProto, planes: Sequence[Plane] | None, reading: Reading
) -> Declaration:
    properties = {entry.key: entry.value for entry in file.metadata_props}
    if METADATA_KEY in properties:
        declared = Declaration.from_json(properties[METADATA_KEY])
        return replace(declared, inputs=_provisional(planes)) if planes else declared
    if not planes:
        raise ModelError("it does not declare its inputs; name them, as in --inputs red,green,blue")
    coding = reading.mission.coding
    return Declaration(_provisional(planes), coding.wavelet, coding.levels)


def _provisional(planes: Sequence[Plane]) -> Inputs:
    """Inputs with a step that suits their scales, until calibration chooses a better one."""
    largest = max(abs(plane.scale) for plane in planes)
    return Inputs(tuple(planes), int(np.frexp(largest)[1]) - 8)


def _smallest_build(model: Model) -> int:
    for ram_kib in RAM_CHOICES_KIB[:-1]:
        with suppress(NoRoom), open_arm(ram_kib=ram_kib) as arm:
            arm.load(model)
            return ram_kib
    return RAM_CHOICES_KIB[-1]


def _check(data: bytes, model: Model, planes: NDArray[np.int8], ram_kib: int) -> None:
    # onnxruntime cannot mirror a grid that is narrower than the padding.
    planes = np.pad(planes, [(0, 0), *[(0, 4 * model.network.stride)] * 2], "symmetric")
    expected = model.network.run(planes)
    with open_arm(ram_kib=ram_kib) as arm:
        arm.load(model)
        results = {"The firmware": arm.probe(planes)}
    results["onnxruntime"] = run_quantised(data, model.network, planes)
    for name, result in results.items():
        if len(differing := np.argwhere(result != expected)):
            _, row, column = at = tuple(differing[0])
            raise Mismatch(
                f"{name} gives {result[at]} at row {row}, column {column}, "
                f"where the integer network gives {expected[at]}."
            )


def _loss(
    model: Model, patches: list[Patch], floats: list[NDArray[Any]], integers: list[NDArray[Any]]
) -> QuantisationLoss:
    def joined(grids: list[NDArray[Any]]) -> NDArray[Any]:
        pairs = zip(grids, patches, strict=True)
        return np.concatenate([grid[patch.has_data] for grid, patch in pairs])

    exact, rounded = joined(floats), joined(integers)
    probability = model.declaration.cloud_threshold
    with np.errstate(divide="ignore"):
        threshold = np.log(probability / np.float64(1 - probability))
    truth = joined([patch.truth for patch in patches])
    labelled = truth >= 0

    def accuracy(logits: NDArray[Any]) -> float | None:
        return float(((logits > threshold) == truth)[labelled].mean()) if labelled.any() else None

    # Beyond the logit's range every cell is certain, so an error there changes nothing.
    output = model.network.formats[-1]
    errors = np.clip(exact, *output.real(np.array(output.limits))) - rounded
    return QuantisationLoss(
        cells=exact.size,
        changed_share=float(((exact > threshold) != (rounded > threshold)).mean()),
        logit_rms_error=float(np.sqrt(np.square(errors).mean())),
        float_accuracy=accuracy(exact),
        int8_accuracy=accuracy(rounded),
    )
