"""The firmware as sources for another project, with a model and, if asked, a frame to try."""

from pathlib import Path

from cloudsieve.arm.connect import check_ram
from cloudsieve.files import Recogniser, writing
from cloudsieve.mission import Mission
from cloudsieve.models import mission_model
from cloudsieve.scenes import Scene, capture_of, read_scene, regions_of
from cloudsieve_firmware.build import DEFAULT_RAM_KIB, source_files, write_files
from cloudsieve_firmware.compiler.blob import build_blob
from cloudsieve_golden.model import Model


def export_firmware(
    out: Path | str,
    *,
    mission: Mission | None = None,
    ram_kib: int = DEFAULT_RAM_KIB,
    scene: Path | str | Scene | None = None,
    force: bool = False,
) -> list[Path]:
    """Write the C sources, their Makefile and the mission's model.

    A ``scene`` is written to ``example/memory.bin``, as an order for the sequencer with its frame.
    Without ``force``, a file in ``out`` that would change is an error: it may hold the user's port.
    """
    check_ram(ram_kib)
    out, mission = Path(out), mission or Mission()
    model = mission_model(mission)
    files = source_files(ram_kib) | {"model.blob": build_blob(model)}
    if scene is not None:
        scene = scene if isinstance(scene, Scene) else read_scene(scene, mission=mission)
        files["example/memory.bin"] = _example(scene, mission, model)
    members = {name: _holding(content) for name, content in files.items()}
    with writing(out, members, inputs=scene.files if scene else (), force=force) as drafts:
        write_files(drafts, files)
    return [out / name for name in files]


def _holding(content: bytes) -> Recogniser:
    return lambda path: path.read_bytes() == content


def _example(scene: Scene, mission: Mission, model: Model) -> bytes:
    from cloudsieve.arm.shared_memory import FlownScene, SharedMemory  # It imports the gateware.

    rows = mission.screening.segment_rows
    request = FlownScene(
        capture_of(scene, mission),
        scene.pixels,
        model,
        scene.column_tables,
        rows and -(-rows // scene.geometry.scale),
        regions_of(scene, mission),
    )
    return SharedMemory(request, mission.payload).inputs.tobytes()
