"""`cloudsieve eval`: score the integer model that flies on labelled scenes."""

import json
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from cloudsieve.errors import BadInput
from cloudsieve.files import replacing
from cloudsieve.learning.cloud.maps import error_map
from cloudsieve.learning.cloud.scoring import Report, Tally, cell_confusion, is_cloud, report, tally
from cloudsieve.learning.metrics import Confusion, Scores, scores
from cloudsieve.models import mission_model
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.datasets.catalogue import open_dataset
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve.scenes.datasets.samples import Sample, sample_of, sub_samples
from cloudsieve_firmware.compiler.quantiser import cloud_layers, run_float
from cloudsieve_golden import cells
from cloudsieve_golden.layers import Layer
from cloudsieve_golden.model import Declaration


@dataclass(frozen=True)
class Evaluation(Report):
    """``float_cells`` scores the float network on the mLL grid, if one was given."""

    model: str
    digest: str
    wavelet: str
    levels: int
    split: str
    float_cells: Scores | None


def evaluate(
    data: Path | str,
    *,
    reading: Reading | None = None,
    split: str = "test",
    groups: Collection[str] = (),
    out: Path | None = None,
    float_model: Path | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score the model of ``reading.mission``. ``out`` gets ``scores.json`` and ``maps/*.png``."""
    reading = reading or Reading()
    mission, entries = reading.mission, open_dataset(data, split, groups)
    model = mission_model(mission)
    declared = model.declaration
    layers = _float_layers(float_model, declared) if float_model else None
    tallies: list[Tally] = []
    float_counts: dict[str, Confusion] = {}
    for number, entry in enumerate(entries, 1):
        progress("score", (number - 1) / len(entries))
        scene, labels = entry.read(reading)
        whole = sample_of(scene, labels, mission)
        if not whole.labelled.any():
            continue
        tallies.append(tally(entry, whole, sub_samples(scene, labels, mission), model))
        screening = tallies[-1].screening
        if layers:
            counts = tallies[-1].cells if screening.reason else _run(layers, declared, whole)
            float_counts[entry.scene_id] = float_counts.get(entry.scene_id, 0) + counts
        if out:
            predicted = cells.expand(whole.capture.coding, is_cloud(screening.classes))
            name = re.sub(r"[^\w.-]+", "-", Path(entry.name).stem)[:50]
            with replacing(out / "maps" / f"{number:03}-{name}.png") as draft:
                draft.write_bytes(error_map(scene, labels, predicted))
    progress("score", 1)
    _require_screened(tallies)
    result = Evaluation(
        **vars(report(tallies)),
        model=mission.screening.model,
        digest=model.digest.hex(),
        wavelet=declared.wavelet,
        levels=declared.levels,
        split=split,
        float_cells=scores(np.array(list(float_counts.values()))) if layers else None,
    )
    if out:
        with replacing(out / "scores.json") as draft:
            draft.write_text(json.dumps(asdict(result), indent=1))
    return result


def _require_screened(tallies: list[Tally]) -> None:
    if not tallies:
        raise BadInput("no pixel of these images has both data and a label")
    if all(each.screening.reason for each in tallies):
        why = tallies[0].screening.reason.explanation
        raise BadInput(
            f"the model screened none of the images; {tallies[0].entry.name}: {why} "
            "(see --bands, --sensor and --mission)"
        )


def _float_layers(path: Path, declaration: Declaration) -> list[Layer]:
    try:
        return cloud_layers(onnx.load_model_from_string(path.read_bytes()), declaration)
    except (DecodeError, ValueError) as error:
        raise BadInput(f"--float {path} cannot be used: {error}") from None


def _run(layers: list[Layer], declaration: Declaration, sample: Sample) -> Confusion:
    inputs, threshold = declaration.inputs, declaration.cloud_threshold
    logits = run_float(layers, np.ldexp(sample.features(inputs), inputs.exponent, dtype=np.float32))
    return cell_confusion(sample, (1 + np.tanh(logits[0] / 2)) / 2 > threshold)
