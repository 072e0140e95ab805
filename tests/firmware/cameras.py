"""Small raw frames of a pushbroom and a Bayer camera, and the files that they should give."""

from datetime import UTC, datetime
from functools import partial

from cloudsieve.flight.mission_blob import CameraFrame, read_into
from cloudsieve.mission import Exposure, load_mission, mission_text
from cloudsieve.pipeline.data_take import DataTake
from cloudsieve.scenes import read_scene
from cloudsieve.scenes.sensor.column_tables import write_responses
from cloudsieve.scenes.synthetic.cameras import RECORDERS
from tests.firmware.test_flight import golden_file

KNOWN = {"time": 1.8e9 + 0.25, "sun_elevation": 51.3, "latitude": -33.7, "exposure_ms": 1.7}


def recorded(folder, camera, rows=64, width=48, seed=0, **options):
    """The mission, and a frame's path. A pushbroom's tables are those of the last recording."""
    recording, path = RECORDERS[camera](seed, rows, width), folder / f"{camera} {rows}.{seed}.raw"
    path.write_bytes(recording.data)
    keys = recording.keys | {"exposure_ms": 2.0}
    if recording.responses:
        if not (folder / "columns.csv").exists():
            write_responses(folder / "columns.csv", recording.responses)
        keys |= {"column_tables": "columns.csv", "band_offsets": [-4, 0, 4, 8, 12, 16, 20]}
    (folder / "mission.toml").write_text(mission_text(keys))
    mission = load_mission(folder / "mission.toml").override(**options)
    camera = mission.camera.model_copy(update={"sun_corrected": False})
    return mission.model_copy(update={"camera": camera}), path


def frame_in(path, regions=(), **known):
    load = partial(read_into, path)
    return CameraFrame(path.stat().st_size, load, path.stem, regions=regions, **known)


def job_for(mission, path, regions=(), time=None, **known):
    """What `run` makes of the frame, when the mission file says what is known of it."""
    time = time and datetime.fromtimestamp(time, UTC)
    entry = Exposure(file=path.name, time=time, **known)
    mission = mission.model_copy(update={"frames": (entry,)}).with_regions(*regions)
    return DataTake.of(read_scene(path, mission=mission), mission)


def file_for(mission, path, regions=(), **known):
    return golden_file(job_for(mission, path, regions, **known))
