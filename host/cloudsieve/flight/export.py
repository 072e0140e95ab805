"""The firmware as sources for another project, with the mission's blob and a Zynq's files."""

import logging
import re
from pathlib import Path

import numpy as np

from cloudsieve.arm.connect import check_ram
from cloudsieve.files import Recogniser, writing
from cloudsieve.flight.mission_blob import FlownScene, camera_blob, memory_needs, rows_in
from cloudsieve.mission import Mission
from cloudsieve.models import mission_model
from cloudsieve.scenes import Scene, read_scene
from cloudsieve.scenes.reading.raw import camera_layout
from cloudsieve_firmware.build import DEFAULT_RAM_KIB, source_files, write_files
from cloudsieve_firmware.compiler.blob import build_blob

MISSION_BLOB, OVERLAY = "mission.blob", "zynq/cloudsieve.dts"
_STRIP_BYTES = 63 << 20  # The frame store for a camera whose frames have no fixed height.
_warn = logging.getLogger("cloudsieve").warning


def export_firmware(
    out: Path | str,
    *,
    mission: Mission | None = None,
    ram_kib: int = DEFAULT_RAM_KIB,
    scene: Path | str | Scene | None = None,
    force: bool = False,
) -> list[Path]:
    """Write the C sources, their Makefile, the model, and the blob for the mission's camera.

    A ``scene`` is written to ``example/``, as a frame with a blob of its own.
    Without ``force``, a file in ``out`` that would change is an error: it may hold the user's port.
    """
    check_ram(ram_kib)
    out, mission = Path(out), mission or Mission()
    files = source_files(ram_kib) | {"model.blob": build_blob(mission_model(mission))}
    if camera_layout(mission.camera):
        files[MISSION_BLOB] = blob = camera_blob(mission)
        rows = 0 if mission.camera.height else rows_in(blob, _STRIP_BYTES)
        sizes = (b"(%d << 20)" % (size >> 20) for size in memory_needs(blob, rows))
        files[OVERLAY] = re.sub(rb"\(\d+ << 20\)", lambda _: next(sizes), files[OVERLAY])
        if mission.camera.scale is None:
            _warn("The flight program will screen nothing: it needs scale under [camera].")
        if any(region.file or not region.width for region in mission.regions):
            _warn(
                "%s leaves out the [[regions]] that lie on the map or name a file. Give those "
                "with each frame, in pixels.",
                MISSION_BLOB,
            )
    else:
        _warn(
            "There is no %s for the flight program: that needs --mission, with width, height, "
            "depth and bands under [camera].",
            MISSION_BLOB,
        )
    if scene is not None:
        scene = scene if isinstance(scene, Scene) else read_scene(scene, mission=mission)
        flown = FlownScene.of(scene, mission)
        flown.frame.load(frame := np.zeros(flown.frame.size, np.uint8))
        files |= {f"example/{MISSION_BLOB}": flown.blob(mission), "example/frame.raw": bytes(frame)}
    members = {name: _holding(content) for name, content in files.items()}
    with writing(out, members, inputs=scene.files if scene else (), force=force) as drafts:
        write_files(drafts, files)
    return [out / name for name in files]


def _holding(content: bytes) -> Recogniser:
    return lambda path: path.read_bytes() == content
