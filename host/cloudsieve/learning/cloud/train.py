"""`cloudsieve train`: from labelled scenes to an int8 model with cross-validated thresholds."""

import json
import shutil
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from filelock import FileLock

from cloudsieve.errors import BadInput
from cloudsieve.extras import require
from cloudsieve.files import cache_dir, check_outputs, json_with, marked, writing
from cloudsieve.learning.arrival import arrived_parts
from cloudsieve.learning.cloud.comparison import Parent, compared
from cloudsieve.learning.cloud.recipe import FINE_TUNING_STEPS, MIN_FOLDS, Recipe
from cloudsieve.learning.cloud.recording import by_camera, require_cameras, through_cameras
from cloudsieve.learning.cloud.scoring import Report, Summary, Tally, report, tally
from cloudsieve.learning.cloud.thresholds import with_thresholds
from cloudsieve.learning.cloud.views import Prepared, prepare
from cloudsieve.models import find_model, read_model
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.datasets.catalogue import fingerprint, open_dataset
from cloudsieve.scenes.datasets.entries import Entry, Reading, scene_count
from cloudsieve_golden.model import Declaration, Model

is_model = marked(b"cloudsieve")
_is_float_model = marked(b"pytorch", b"planes", b"logits")


@dataclass(frozen=True)
class Training:
    """``out_of_fold`` scores each scene with an int8 model that was not trained on it.

    ``cameras`` does the same through each simulated camera that was asked for. ``parent`` scores
    the model that was fine-tuned, on the same scenes. ``not_arrived`` is as in `Evaluation`.
    """

    model: str
    recipe: Recipe
    wavelet: str
    levels: int
    cloud_threshold: float
    blank_threshold: float
    out_of_fold: Report
    cameras: dict[str, Summary]
    parent: Parent | None
    not_arrived: dict[str, float]


def train(
    data: Path | str,
    out: Path | str,
    recipe: Recipe | None = None,
    *,
    start: Path | str | None = None,
    reading: Reading | None = None,
    groups: Collection[str] = (),
    cameras: Collection[str] = (),
    work: Path | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Training:
    """Train on the ``train`` split, for the wavelet and level of ``reading.mission``.

    ``start`` is a model to fine-tune, by name or path; its network and bands replace the recipe's.
    Beside the model ``NAME.onnx`` go ``NAME.float.onnx`` and the figures, ``NAME.json``. The same
    call resumes after an interruption. Checkpoints are kept afterwards only if ``work`` is given.
    """
    require("torch", extra="train")
    from cloudsieve.learning.cloud.fitting import fit_cloud_network

    out, reading = model_path(out), reading or Reading()
    recipe = recipe or (Recipe(steps=FINE_TUNING_STEPS) if start else Recipe())
    require_cameras(cameras)
    entries, coding = open_dataset(data, "train", groups), reading.mission.coding
    inputs = recipe.inputs(coding.levels, coding.wavelet)
    declared = Declaration(inputs, coding.wavelet, coding.levels, name=out.stem, despeckle=True)
    read = [find_model(start, coding.wavelet, coding.levels)] if start else []
    if parent := read_model(read[0]) if read else None:
        declared, recipe = _inherited(parent, declared, recipe)
    _require_scenes(scene_count(entries), MIN_FOLDS if parent else recipe.folds)
    figures, floats = out.with_suffix(".json").name, out.with_suffix(".float.onnx").name
    outputs = {floats: _is_float_model, figures: json_with("out_of_fold"), out.name: is_model}
    check_outputs(out.parent, outputs, inputs=read, force=force)
    reading = replace(reading, model_bands=declared.inputs.bands)
    not_arrived: dict[str, float] = {}
    scenes = prepare(entries, reading, declared, recipe.views, progress, not_arrived)
    if parent:
        arrived = scene_count(scene.entry for scene in scenes)
        recipe = replace(recipe, folds=max(min(recipe.folds, arrived), MIN_FOLDS))

    settings = recipe, reading, declared.inputs, parent and parent.digest
    folder = (work or cache_dir() / "training") / fingerprint(
        entries, *settings, mission=reading.mission
    )
    folder.parent.mkdir(parents=True, exist_ok=True)
    fit = partial(fit_cloud_network, parent=parent.network if parent else None)
    held_out: list[tuple[Prepared, Model]] = []
    with FileLock(folder.with_suffix(".lock")):
        for number, fold in enumerate(split_into_folds(scenes, recipe.folds), 1):
            others = [scene for scene in scenes if scene not in fold]
            shown = partial(progress, f"fold {number} of {recipe.folds}")
            model = fit(others, recipe, declared, folder / f"{number}.pt", shown).model
            held_out += [(scene, model) for scene in fold]
        trials = [
            (frame, model.logits(frame.features(declared.inputs)))
            for scene, model in held_out
            for frame in scene.trials
        ]
        declared = with_thresholds(declared, trials, parent.declaration if parent else None)
        fitted = fit(scenes, recipe, declared, folder / "all.pt", partial(progress, "all scenes"))
        held_out = [(scene, replace(model, declaration=declared)) for scene, model in held_out]
        out_of_fold, before = _scored(held_out), None
        if parent:
            flown = _under(declared, parent)
            scores = _scored((scene, flown) for scene in scenes).overall
            before = compared(str(start), scores, out_of_fold.overall)
        result = Training(
            out.name,
            recipe,
            coding.wavelet,
            coding.levels,
            declared.cloud_threshold,
            declared.blank_threshold,
            out_of_fold,
            _camera_scores(entries, held_out, reading, cameras, progress) if cameras else {},
            before,
            not_arrived,
        )
        with writing(out.parent, outputs, inputs=read, force=force) as drafts:
            (drafts / floats).write_bytes(fitted.floats.SerializeToString())
            (drafts / figures).write_text(json.dumps(asdict(result), indent=1))
            (drafts / out.name).write_bytes(fitted.integers.SerializeToString())
        if work is None:
            shutil.rmtree(folder)
    return result


def model_path(out: Path | str) -> Path:
    if (path := Path(out)).suffix.lower() != ".onnx" or path.is_dir():
        raise BadInput(f"--out {out} must name a file that ends in .onnx")
    return path


def split_into_folds(scenes: Sequence[Prepared], count: int) -> list[list[Prepared]]:
    """Deal whole scenes in order of brightness, group and cloud, so each fold has its share."""

    def order(scene: Prepared) -> tuple[bool, str, float]:
        return not scene.bright, scene.entry.group, scene.whole.cloud_share

    names = dict.fromkeys(scene.entry.scene_id for scene in sorted(scenes, key=order))
    _require_scenes(len(names), count)
    fold_of = {name: index % count for index, name in enumerate(names)}
    return [[each for each in scenes if fold_of[each.entry.scene_id] == n] for n in range(count)]


def _require_scenes(scenes: int, folds: int) -> None:
    if scenes < folds:
        raise BadInput(f"{folds} folds need at least {folds} training scenes, not {scenes}")


def _inherited(parent: Model, new: Declaration, recipe: Recipe) -> tuple[Declaration, Recipe]:
    """The new model's declaration and recipe, with the parent's network and input planes."""
    from cloudsieve.learning.cloud.networks import name_of

    network, planes = name_of(parent.network), parent.declaration.inputs.planes
    if network is None:
        raise BadInput("--from needs a shipped model, or one that `cloudsieve train` made")
    if any(plane.level > new.levels for plane in planes):
        raise BadInput(f"the model of --from needs --levels {parent.declaration.levels}")
    inputs = replace(parent.declaration.inputs, mll_bias=new.inputs.mll_bias)
    return replace(new, inputs=inputs), replace(recipe, network=network, bands=inputs.bands)


def _under(declared: Declaration, parent: Model) -> Model:
    """The parent with its own thresholds, on the new model's wavelet and level."""
    own = replace(
        parent.declaration, inputs=declared.inputs, wavelet=declared.wavelet, levels=declared.levels
    )
    return replace(parent, declaration=own)


def _scored(scenes: Iterable[tuple[Prepared, Model]]) -> Report:
    return report([tally(scene.entry, scene.whole, scene.frames, model) for scene, model in scenes])


def _camera_scores(
    entries: Sequence[Entry],
    held_out: Sequence[tuple[Prepared, Model]],
    reading: Reading,
    cameras: Collection[str],
    progress: Progress,
) -> dict[str, Summary]:
    models = {scene.entry: model for scene, model in held_out}
    tallies: list[tuple[str, Tally]] = []
    for entry, scene, labels in arrived_parts(entries, reading, "score cameras", progress):
        if model := models.get(entry):
            tallies += through_cameras(entry, scene, labels, cameras, reading.mission, model)
    return by_camera(tallies)
