"""What the flight program is given: the mission as one checked blob, and then frames."""

import math
import struct
import zlib
from collections.abc import Callable, Sequence
from ctypes import sizeof
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.fpga.payload_memory import plain_layout, store_frame, tables_of
from cloudsieve.ground.downlink import pass_bytes, pass_settings, queue_settings
from cloudsieve.mission import Exposure, Mission
from cloudsieve.mission.flight import flight_settings
from cloudsieve.models import mission_model
from cloudsieve.scenes import Scene, capture_of, read_scene, regions_of
from cloudsieve.scenes.capture import require_core_depth, segment_rows_of
from cloudsieve.scenes.reading.raw import camera_layout
from cloudsieve_firmware import missions
from cloudsieve_firmware.compiler.blob import build_blob
from cloudsieve_firmware.known_answers import known_answers
from cloudsieve_firmware.missions import MissionHead
from cloudsieve_firmware.orders import Area, Order, StoredBand, StoredFrame
from cloudsieve_golden import payload
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.parameters import LANES, MAX_ROWS, Frame
from cloudsieve_golden.downlink.layout import PassSettings
from cloudsieve_golden.formats import header
from cloudsieve_golden.formats.parts import Rectangle
from cloudsieve_golden.model import Model
from cloudsieve_golden.payload import FrameLayout
from cloudsieve_golden.screening.correction import ColumnTables

_FIXED_BYTES = 16 << 20  # The network's RAM, the queue's, a model and the self-test.
_TRIAL_SCENES = 64  # The queue looks for each at every reset.
_BYTES_A_SAMPLE, _BYTES_A_CELL = 4, 64


@dataclass(frozen=True)
class CameraFrame:
    """program.h's frame. ``load`` writes its ``size`` bytes into an array of that size."""

    size: int
    load: Callable[[NDArray[np.uint8]], object]
    name: str = ""
    time: float | None = None
    sun_elevation: float | None = None
    latitude: float | None = None
    exposure_ms: float | None = None
    regions: Sequence[Rectangle] = ()
    corners: Sequence[Sequence[float]] = ()

    @property
    def place(self) -> str:
        pairs = ",".join(f"[{east:.7f},{north:.7f}]" for east, north in self.corners)
        return pairs and f'"corners":[{pairs}]'


class MemoryNeeds(NamedTuple):
    frame_bytes: int
    shared_bytes: int


@dataclass(frozen=True, eq=False)
class FlownScene:
    """Any scene as a frame, with a mission whose camera gives just such frames.

    ``stored`` is a raw file that holds its pixels, which goes into the frame store as it is.
    """

    capture: Capture
    pixels: Frame
    model: Model
    tables: ColumnTables | None = None
    segment_rows: int | None = None
    regions: Sequence[Rectangle] = ()
    stored: tuple[Path, FrameLayout] | None = None

    @classmethod
    def of(cls, scene: Scene, mission: Mission) -> Self:
        capture, model = capture_of(scene, mission), mission_model(mission)
        require_core_depth(scene, mission)
        rows, regions = segment_rows_of(scene, mission), regions_of(scene, mission)
        return cls(capture, scene.pixels, model, scene.column_tables, rows, regions, scene.stored)

    @property
    def frame(self) -> CameraFrame:
        capture, coding = self.capture, self.capture.coding
        if self.stored:
            size, load = self.stored[0].stat().st_size, partial(read_into, self.stored[0])
        else:
            size = coding.bands * coding.height * plain_layout(coding).row_bytes
            load = partial(store_frame, coding, self.pixels)
        known = capture.time, capture.sun_elevation, capture.latitude
        return CameraFrame(size, load, capture.scene_id, *known, regions=self.regions)

    def blob(self, mission: Mission, timeout_clocks: int = payload.DEFAULT_TIMEOUT) -> bytes:
        head, sections = _head_of(self, mission)
        head.order.timeout_clocks, head.queue.max_scenes = timeout_clocks, _TRIAL_SCENES
        return _joined(head, sections)


def camera_blob(mission: Mission) -> bytes:
    """The mission for its ``[camera]``'s raw frames. It knows only the regions of every frame."""
    camera = mission.camera
    sample = Exposure(file="frame.raw", exposure_ms=camera.exposure_ms)
    bare = mission.model_copy(update={"frames": (sample,), "regions": ()})
    with TemporaryDirectory() as folder:
        scene = _sample_scene(Path(folder, sample.file), bare)
        head, sections = _head_of(FlownScene.of(scene, bare), mission, scene.geometry.scale)
    head.order.scene.preview_budget = mission.coding.preview_bytes  # Each frame sets its own cap.
    head.exposure_ms = camera.exposure_ms or 0
    head.max_rows = camera.height or MAX_ROWS
    every_frame = [x for x in mission.regions if x.file is None and x.width]
    for region in every_frame:
        if (region.x or 0) >= (camera.width or 0) or (region.y or 0) >= head.max_rows:
            raise BadInput(f"the region at {region.x},{region.y} lies outside the camera's frame")
    sections["regions"] = b"".join(
        struct.pack("<4I", *(min(side or 0, MAX_ROWS) for side in (x.x, x.y, x.width, x.height)))
        for x in every_frame
    )
    return _joined(head, sections)


def rows_in(blob: bytes, frame_bytes: int) -> int:
    head = MissionHead.from_buffer_copy(blob)
    return int(max(frame_bytes - head.other_bytes, 0) // head.row_bytes)


def pass_of(blob: bytes, size: int) -> PassSettings:
    """The golden twin of program_pass_settings."""
    head = MissionHead.from_buffer_copy(blob)
    settings: PassSettings = getattr(head, "pass")
    settings.bytes, settings.preview_bytes = size, int(size * head.preview_share)
    return settings


def memory_needs(blob: bytes, rows: int = 0) -> MemoryNeeds:
    """For frames of the mission's fewest rows, or of up to so many, even of noise."""
    head = MissionHead.from_buffer_copy(blob)
    scene, rows = head.order.scene, max(rows, head.min_rows)
    pixels = scene.width * (rows >> head.mosaic_bits)
    work = pixels * scene.bands * _BYTES_A_SAMPLE + (pixels * _BYTES_A_CELL >> 2 * scene.levels)
    frame_bytes = head.other_bytes + rows * head.row_bytes + payload.READ_MARGIN_BYTES
    return MemoryNeeds(*(-(-size >> 20) << 20 for size in (frame_bytes, _FIXED_BYTES + work)))


def read_into(path: Path, into: NDArray[np.uint8]) -> None:
    with path.open("rb") as stream:
        stream.readinto(into.data)


def _sample_scene(path: Path, mission: Mission) -> Scene:
    """The camera's smallest frame, all zeros, less all that a reader would conclude from those."""
    camera = mission.camera
    lines = [0, *(lines for lines, _ in camera.band_offsets)]
    fewest_rows = 2 if camera.bayer else max(lines) - min(lines) + 1
    if not (layout := camera_layout(camera)):
        raise BadInput("the flight program needs width, height, depth and bands under [camera]")
    with path.open("wb") as blank:
        blank.truncate(replace(layout, height=camera.height or fewest_rows).file_bytes)
    scene = read_scene(path, mission=mission)
    fill = scene.fill if scene.fill == camera.no_data else None
    return replace(scene, fill=fill, calibration=scene.declared, sun_elevation=90)


def _head_of(
    flown: FlownScene, mission: Mission, scale: int = 1
) -> tuple[MissionHead, dict[str, bytes]]:
    capture, coding, link = flown.capture, flown.capture.coding, mission.link
    layout = flown.stored[1] if flown.stored else plain_layout(coding)
    rows, row_bytes = coding.height * scale, layout.row_bytes // scale
    head = MissionHead(
        queue=queue_settings(link),
        settings=flight_settings(mission),
        preview_share=link.preview_share,
        scale=tuple(math.nan if band.scale is None else band.scale for band in capture.bands),
        offset=tuple(band.offset for band in capture.bands),
        min_rows=rows,
        max_rows=rows,
        row_bytes=row_bytes,
        other_bytes=flown.frame.size - rows * row_bytes,
        mosaic_bits=scale - 1,
        order=Order(
            scene=header.scene_fields(replace(capture, coding=replace(coding, height=1))),
            segment_rows=flown.segment_rows or 0,
            anomaly_run=capture.anomaly_run,
            exact=capture.exact,
            timeout_clocks=payload.DEFAULT_TIMEOUT,
            repeat_passes=mission.payload.repeat_passes,
            known_answers=known_answers(capture),
            frame=_stored_frame(layout),
        ),
        **{"pass": pass_settings(link, pass_bytes(mission.passes[0], link))},
    )
    return head, {
        "names": header.band_names(capture),
        "metadata": capture.metadata,
        "tables": tables_of(flown.tables).tobytes() if flown.tables else b"",
        "model": build_blob(flown.model),
    }


def _stored_frame(layout: FrameLayout) -> StoredFrame:
    try:
        for group in range(-(-len(layout.bands) // LANES)):
            payload.frame_settings(layout, 0, group=group)
    except ValueError as error:
        raise BadInput(f"The FPGA cannot fetch this frame as it is stored: {error}.") from None
    bands = tuple(
        StoredBand(start, first_bit, dx % layout.width, int(math.fmod(dy, layout.height)))
        for start, first_bit, dx, dy in layout.bands
    )
    bits = layout.step_bits, layout.sample_bits, layout.low_bits
    return StoredFrame(layout.row_bytes, *bits, layout.packing, bands)


def _joined(head: MissionHead, sections: dict[str, bytes]) -> bytes:
    body = b""
    for name, content in sections.items():
        setattr(head, name, Area(sizeof(head) + len(body), len(content)))
        body += content + bytes(-len(content) % missions.ALIGNMENT)
    return sealed(head, body)


def sealed(head: MissionHead, body: bytes) -> bytes:
    head.magic, head.version = int.from_bytes(missions.MAGIC, "little"), missions.VERSION
    head.bytes = sizeof(head) + len(body)
    head.crc = zlib.crc32(bytes(head)[MissionHead.crc.offset + MissionHead.crc.size :] + body)
    return bytes(head) + body
