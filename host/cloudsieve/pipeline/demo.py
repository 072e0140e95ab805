"""`demo`: the whole path on a generated scene, for those who have no scene at hand."""

from dataclasses import replace
from pathlib import Path

from cloudsieve.files import marked, writing, writing_file
from cloudsieve.mission import Mission, camera_named, load_mission, mission_text
from cloudsieve.pipeline.run import Engine, run
from cloudsieve.pipeline.summary import Summary
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import generate_scene, read_scene, write_scene
from cloudsieve.scenes.sensor.column_tables import is_column_tables, write_responses
from cloudsieve.scenes.synthetic.cameras import RECORDERS
from cloudsieve.scenes.synthetic.landscape import GENERATED_NOTE, GENERATED_TIME

_RECOGNISED_BYTES = 1 << 16
_is_generated_tiff = marked(f"{GENERATED_TIME:%Y:%m:%d %H:%M:%S}".encode())


def demo(
    out: Path | str,
    *,
    seed: int = 0,
    camera: str | None = None,
    engine: Engine = "hardware",
    force: bool = False,
    progress: Progress = silent,
) -> Summary:
    """Generate a cloudy scene in ``out``, and run it.

    It is ``generated-SEED.tif`` or, for a "pushbroom" or "bayer" ``camera``, a raw frame with its
    mission file.
    """
    out = Path(out)
    progress("Generating a scene", 0)
    if camera:
        frame = _write_raw_frame(out, camera_named(camera), seed, force)
        mission = load_mission(frame.with_suffix(".toml"))
    else:
        frame, mission = out / f"generated-{seed}.tif", Mission()
        with writing_file(frame, _is_generated_tiff, force=force) as draft:
            write_scene(generate_scene(seed=seed)[0], draft)
    scene = read_scene(frame, mission=mission)
    progress("Generating a scene", 1)
    scene = replace(scene, notes=(GENERATED_NOTE, *scene.notes))
    return run(scene, out, mission=mission, engine=engine, force=force, progress=progress)


def _write_raw_frame(out: Path, camera: str, seed: int, force: bool) -> Path:
    name, recording = f"generated-{camera}-{seed}", RECORDERS[camera](seed)
    tables = f"{name}.csv"
    keys = recording.keys | ({"column_tables": tables} if recording.responses else {})
    contents = {f"{name}.toml": mission_text(keys).encode(), f"{name}.raw": recording.data}
    # A file is ours only if it is unchanged, since users edit the mission to experiment.
    members = {file: marked(start=data[:_RECOGNISED_BYTES]) for file, data in contents.items()}
    with writing(out, {tables: is_column_tables, **members}, force=force) as drafts:
        for file, data in contents.items():
            (drafts / file).write_bytes(data)
        if recording.responses:
            write_responses(drafts / tables, recording.responses)
    return out / f"{name}.raw"
