"""`cloudsieve eval`: score the integer model that flies on labelled scenes."""

import json
import re
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from cloudsieve.errors import BadInput
from cloudsieve.files import check_outputs, json_with, marked, writing
from cloudsieve.learning.arrival import arrived_parts
from cloudsieve.learning.cloud.maps import error_map
from cloudsieve.learning.cloud.recording import by_camera, require_cameras, through_cameras
from cloudsieve.learning.cloud.scoring import (
    Report,
    Summary,
    Tally,
    cell_confusion,
    is_cloud,
    report,
    tally,
)
from cloudsieve.learning.metrics import Confusion, Scores, scores
from cloudsieve.models import mission_model
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.datasets.catalogue import open_dataset
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve.scenes.datasets.samples import Sample, sample_of, sub_samples
from cloudsieve_firmware.compiler.quantiser import cloud_layers, run_float
from cloudsieve_golden.model import Declaration
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.layers import Layer

_SCORES = {"scores.json": json_with("digest", "overall")}
_MAPS = {"maps/[0-9][0-9][0-9]*-*.png": marked(start=b"\x89PNG")}


@dataclass(frozen=True)
class Evaluation(Report):
    """``float_cells`` scores the float network on the mLL grid, if one was given.

    ``cameras`` scores all the scenes again through each simulated camera that was asked for.
    ``not_arrived`` has the share that was left out of each image that is not all on the ground.
    """

    model: str
    digest: str
    wavelet: str
    levels: int
    split: str
    float_cells: Scores | None
    cameras: dict[str, Summary]
    not_arrived: dict[str, float]


def evaluate(
    data: Path | str,
    *,
    reading: Reading | None = None,
    split: str = "test",
    groups: Collection[str] = (),
    out: Path | None = None,
    float_model: Path | None = None,
    cameras: Collection[str] = (),
    force: bool = False,
    progress: Progress = silent,
) -> Evaluation:
    """Score the model of ``reading.mission``. ``out`` gets ``scores.json`` and ``maps/*.png``.

    ``cameras`` are names from `cloudsieve.learning.cameras.CAMERAS`.
    """
    reading = reading or Reading()
    mission, entries = reading.mission, open_dataset(data, split, groups)
    require_cameras(cameras)
    inputs = [path for entry in entries for path in (entry.image, entry.label) if path]
    if out:
        check_outputs(out, _SCORES, inputs=inputs, force=force)
    model = mission_model(mission)
    declared = model.declaration
    layers = _float_layers(float_model, declared) if float_model else None
    tallies: list[Tally] = []
    recorded: list[tuple[str, Tally]] = []
    float_counts: dict[str, Confusion] = {}
    not_arrived: dict[str, float] = {}
    parts = arrived_parts(entries, reading, "score", progress, not_arrived)
    with (
        writing(out, _SCORES, patterns=_MAPS, inputs=inputs, force=force)
        if out
        else nullcontext() as drafts
    ):
        for number, (entry, scene, labels) in enumerate(parts, 1):
            whole = sample_of(scene, labels, mission, declared.despeckle)
            if not whole.labelled.any():
                continue
            frames = sub_samples(scene, labels, mission, declared.despeckle)
            tallies.append(tally(entry, whole, frames, model))
            screening = tallies[-1].screening
            if not screening.reason:
                recorded += through_cameras(entry, scene, labels, cameras, mission, model)
            if layers:
                counts = tallies[-1].cells if screening.reason else _run(layers, declared, whole)
                float_counts[entry.scene_id] = float_counts.get(entry.scene_id, 0) + counts
            if drafts:
                predicted = cells.expand(whole.capture.coding, is_cloud(screening.classes))
                name = re.sub(r"[^\w.-]+", "-", Path(entry.name).stem)[:50]
                (drafts / "maps").mkdir(exist_ok=True)
                picture = error_map(scene, labels, predicted)
                (drafts / "maps" / f"{number:03}-{name}.png").write_bytes(picture)
        _require_screened(tallies)
        result = Evaluation(
            **vars(report(tallies)),
            model=mission.screening.model,
            digest=model.digest.hex(),
            wavelet=declared.wavelet,
            levels=declared.levels,
            split=split,
            float_cells=scores(np.array(list(float_counts.values()))) if layers else None,
            cameras=by_camera(recorded),
            not_arrived=not_arrived,
        )
        if drafts:
            (drafts / "scores.json").write_text(json.dumps(asdict(result), indent=1))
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
    inputs, threshold = (
        declaration.inputs,
        sample.capture.cloud_threshold or declaration.cloud_threshold,
    )
    logits = run_float(layers, np.ldexp(sample.features(inputs), inputs.exponent, dtype=np.float32))
    return cell_confusion(sample, (1 + np.tanh(logits[0] / 2)) / 2 > threshold)
