"""The firmware as sources for another project, with a model and, if asked, a frame to try."""

from pathlib import Path

import numpy as np

from cloudsieve.arm.connect import check_ram
from cloudsieve.errors import BadInput
from cloudsieve.files import replacing
from cloudsieve.mission import Mission
from cloudsieve.models import mission_model
from cloudsieve.scenes import Scene, capture_of, read_scene
from cloudsieve_firmware.build import DEFAULT_RAM_KIB, source_files
from cloudsieve_firmware.compiler.blob import build_blob
from cloudsieve_golden import header


def export_firmware(
    out: Path | str,
    *,
    mission: Mission | None = None,
    ram_kib: int = DEFAULT_RAM_KIB,
    scene: Path | str | Scene | None = None,
) -> list[Path]:
    """Write the C sources, their Makefile and the mission's model.

    A ``scene`` is written to ``example/`` as the sequencer's inputs. A file in ``out`` that would
    change is never overwritten, since it may hold the user's port.
    """
    check_ram(ram_kib)
    out, mission = Path(out), mission or Mission()
    files = source_files(ram_kib) | {"model.blob": build_blob(mission_model(mission))}
    if scene is not None:
        files |= _example(
            scene if isinstance(scene, Scene) else read_scene(scene, mission=mission), mission
        )
    for name, content in files.items():
        if (out / name).exists() and (out / name).read_bytes() != content:
            raise BadInput(f"{out / name} exists and differs; export to a new folder, and merge.")
    for name, content in files.items():
        with replacing(out / name) as draft:
            draft.write_bytes(content)
    return [out / name for name in files]


def _example(scene: Scene, mission: Mission) -> dict[str, bytes]:
    capture = capture_of(scene, mission)
    samples = np.asarray(scene.pixels[:, :, 0 : scene.width])
    return {
        "example/scene.bin": bytes(header.scene_fields(capture)) + header.notes(capture),
        "example/frame.raw": samples.astype("<u2" if scene.depth > 8 else "u1").tobytes(),
    }
