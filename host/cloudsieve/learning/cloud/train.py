"""`cloudsieve train`: from labelled scenes to an int8 model with cross-validated thresholds."""

import json
import shutil
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from filelock import FileLock

from cloudsieve.errors import BadInput
from cloudsieve.extras import require
from cloudsieve.files import cache_dir, replacing
from cloudsieve.learning.cloud import thresholds
from cloudsieve.learning.cloud.recipe import Recipe
from cloudsieve.learning.cloud.scoring import Report, report, tally
from cloudsieve.learning.cloud.views import Prepared, prepare
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.datasets.catalogue import fingerprint, open_dataset
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve_golden.model import Declaration, Model

_SNOWY = 0.01


@dataclass(frozen=True)
class Training:
    """``out_of_fold`` scores each scene with an int8 model that never saw it."""

    model: str
    recipe: Recipe
    wavelet: str
    levels: int
    cloud_threshold: float
    blank_threshold: float
    out_of_fold: Report


def train(
    data: Path | str,
    out: Path | str,
    recipe: Recipe | None = None,
    *,
    reading: Reading | None = None,
    groups: Collection[str] = (),
    work: Path | None = None,
    progress: Progress = silent,
) -> Training:
    """Train on the ``train`` split, for the wavelet and level of ``reading.mission``.

    Beside the model ``NAME.onnx`` go ``NAME.float.onnx`` and the figures, ``NAME.json``. The same
    call resumes after an interruption. Checkpoints are kept afterwards only if ``work`` is given.
    """
    require("torch", extra="train")
    from cloudsieve.learning.cloud.fitting import fit_cloud_network

    out, recipe, reading = Path(out), recipe or Recipe(), reading or Reading()
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise BadInput(f"--out {out} must name a file that ends in .onnx")
    entries, coding = open_dataset(data, "train", groups), reading.mission.coding
    _require_scenes(len({entry.scene_id for entry in entries}), recipe.folds)
    out.parent.mkdir(parents=True, exist_ok=True)
    inputs = recipe.inputs(coding.levels)
    declaration = Declaration(inputs, coding.wavelet, coding.levels, name=out.stem)
    scenes = prepare(entries, reading, inputs, stuck_pixels=recipe.stuck_pixels, progress=progress)

    folder = (work or cache_dir() / "training") / fingerprint(entries, recipe, reading, inputs)
    folder.parent.mkdir(parents=True, exist_ok=True)
    held_out: list[tuple[Prepared, Model]] = []
    with FileLock(folder.with_suffix(".lock")):
        for number, fold in enumerate(split_into_folds(scenes, recipe.folds), 1):
            others = [scene for scene in scenes if scene not in fold]
            shown = partial(progress, f"fold {number} of {recipe.folds}")
            fitted = fit_cloud_network(others, recipe, declaration, folder / f"{number}.pt", shown)
            model = fitted.model
            held_out += [(scene, model) for scene in fold]
        declaration = _with_thresholds(declaration, held_out)
        shown = partial(progress, "all scenes")
        fitted = fit_cloud_network(scenes, recipe, declaration, folder / "all.pt", shown)
        tallies = [
            tally(scene.entry, scene.whole, scene.parts, replace(model, declaration=declaration))
            for scene, model in held_out
        ]
        limits = declaration.cloud_threshold, declaration.blank_threshold
        result = Training(out.name, recipe, coding.wavelet, coding.levels, *limits, report(tallies))
        for path, content in (
            (out.with_suffix(".float.onnx"), fitted.floats.SerializeToString()),
            (out.with_suffix(".json"), json.dumps(asdict(result), indent=1).encode()),
            (out, fitted.integers.SerializeToString()),
        ):
            with replacing(path) as draft:
                draft.write_bytes(content)
        if work is None:
            shutil.rmtree(folder)
    return result


def split_into_folds(scenes: Sequence[Prepared], count: int) -> list[list[Prepared]]:
    """Deal whole scenes in order of group, snow and cloud, so that every fold has its share."""

    def order(scene: Prepared) -> tuple[str, bool, float]:
        snowy = bool(scene.whole.snow.sum() > _SNOWY * scene.whole.labelled.sum())
        return scene.entry.group, snowy, scene.whole.cloud_share

    names = dict.fromkeys(scene.entry.scene_id for scene in sorted(scenes, key=order))
    _require_scenes(len(names), count)
    fold_of = {name: index % count for index, name in enumerate(names)}
    return [[each for each in scenes if fold_of[each.entry.scene_id] == n] for n in range(count)]


def _require_scenes(scenes: int, folds: int) -> None:
    if scenes < folds:
        raise BadInput(f"{folds} folds need at least {folds} training scenes, not {scenes}")


def _with_thresholds(
    declaration: Declaration, held_out: Sequence[tuple[Prepared, Model]]
) -> Declaration:
    wholes, frames = [], []
    for scene, model in held_out:
        whole, *parts = (
            (sample, model.logits(sample.features(declaration.inputs)))
            for sample in (scene.whole, *scene.parts)
        )
        wholes.append(whole)
        frames += parts
    return replace(
        declaration,
        cloud_threshold=thresholds.cloud_threshold(wholes, frames),
        blank_threshold=thresholds.blank_threshold(wholes),
    )
