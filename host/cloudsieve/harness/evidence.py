"""A fault's folder: the inputs that show it, a picture of it, and the serial traffic."""

import shlex
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from cloudsieve.errors import BadInput
from cloudsieve.files import json_with, marked, writing
from cloudsieve.harness.locate import Difference, first_index
from cloudsieve.link import Link
from cloudsieve.mission import Mission
from cloudsieve.models import mission_model
from cloudsieve.scenes import Scene, capture_of
from cloudsieve_firmware.messages import MAX_STRIP
from cloudsieve_golden.capture import Capture, PartKind
from cloudsieve_golden.coding.parameters import LANES, MAX_DEPTH, MAX_SIDE, Frame
from cloudsieve_golden.formats import parts
from cloudsieve_golden.formats.records import Place
from cloudsieve_golden.model import Model, load_detector, load_model
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_hdl.build import FULL_SIZE, Build

INDEX, PIXELS = "fault.json", "pixels.npy"
MODEL, DETECTOR, TABLES = "model.onnx", "detector.onnx", "column-tables.npy"
FALLBACK = "fallback.onnx"  # Only in version 1.
PICTURE, WAVEFORM, TRAFFIC = "difference.png", "waveform.vcd", "{}-traffic.txt"
_MEMBERS = {
    **dict.fromkeys((PIXELS, TABLES), marked(start=b"\x93NUMPY")),
    PICTURE: marked(b"Matplotlib", start=b"\x89PNG"),
    WAVEFORM: marked(b"$enddefinitions"),
    **dict.fromkeys((MODEL, DETECTOR, FALLBACK), marked(b"cloudsieve")),
    **dict.fromkeys(map(TRAFFIC.format, ("arm", "fpga")), marked(b": > sent, < received")),
    INDEX: json_with("fault", "model_digest"),
}
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Case:
    """All that decides one part's output.

    ``pixels`` include the capture's rows of context. ``widest_strip`` is the ARM's, in cells.
    """

    capture: Capture
    pixels: Frame
    model: Model
    widest_strip: int = MAX_STRIP
    tables: ColumnTables | None = None

    @classmethod
    def of(cls, scene: Scene, mission: Mission) -> Self:
        """A whole scene as one part."""
        if scene.height > MAX_SIDE:
            raise BadInput(f"{scene.name} has over {MAX_SIDE:,} rows; check a crop of it")
        capture, model = capture_of(scene, mission), mission_model(mission)
        return cls(capture, scene.pixels, model, tables=scene.column_tables)

    @classmethod
    def of_part(
        cls, part: Capture, scene: Frame, model: Model, tables: ColumnTables | None
    ) -> Self:
        if part.extent.kind is PartKind.REGION:
            return cls(part, parts.coded_pixels(part, scene), model)
        return cls(part, parts.surveyed_pixels(part, scene), model, tables=tables)

    @property
    def is_region(self) -> bool:
        return self.capture.extent.kind is PartKind.REGION

    @cached_property
    def coded_pixels(self) -> Frame:
        coding = self.capture.coding
        own = parts.Rectangle(0, self.capture.above, coding.width, coding.height)
        return parts.Crop(self.pixels, own)


@dataclass(frozen=True)
class Fault:
    """``cell`` or ``packet`` is where an FPGA's fault leaves the core.

    A cell is its plane, band, row and column.
    """

    processor: str
    message: str
    cell: tuple[int, int, int, int] | None = None
    packet: Place | None = None


class _Index(BaseModel):
    model_config = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex", defer_build=True)

    version: Literal[1, 2, 3] = 3
    fault: Fault
    capture: Capture
    model_digest: bytes
    widest_strip: int
    lanes: int = LANES  # of the simulated core
    depth: int = MAX_DEPTH
    run_limit: int | None = None  # of the detector, if there was one
    fallback_digest: bytes | None = None  # of version 1's second model


def traffic_of(link: Link) -> str:
    lines = [f"# {link.name}: > sent, < received"]
    return "\n".join(lines + [f"{way} {data.hex(' ')}" for way, data in link.transcript]) + "\n"


def save(
    folder: Path,
    case: Case,
    fault: Fault,
    found: Difference | None,
    traffic: Mapping[str, str],
    build: Build = FULL_SIZE,
) -> None:
    from cloudsieve_firmware.compiler.writer import declare, write_detector, write_network

    model = case.model
    index = _Index(
        fault=fault,
        capture=case.capture,
        model_digest=model.digest,
        widest_strip=case.widest_strip,
        lanes=build.lanes,
        depth=build.depth,
    )
    files = {TRAFFIC.format(name): text.encode() for name, text in traffic.items()}
    files[MODEL] = declare(write_network(model.network), model.declaration).SerializeToString()
    if model.detector:
        index.run_limit = model.detector.run_limit
        files[DETECTOR] = write_detector(model.detector).SerializeToString()
    files[INDEX] = index.model_dump_json(indent=2).encode() + b"\n"
    with writing(folder, _MEMBERS) as drafts:
        _save_pixels(case, drafts / PIXELS)
        if case.tables:
            np.save(drafts / TABLES, np.stack([case.tables.gain, case.tables.offset]))
        if found:
            _draw(found, fault.message, drafts / PICTURE)
        for name, content in files.items():
            (drafts / name).write_bytes(content)


def _save_pixels(case: Case, path: Path) -> None:
    """Write a .npy file in blocks. A memory map would kill the process on a full disk."""
    coding = case.capture.survey_coding
    dtype, shape = "<i2" if coding.signed else "<u2", (coding.bands, coding.height, coding.width)
    with path.open("wb") as file:
        header = {"descr": dtype, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        for top in range(0, coding.height, _ROWS_AT_ONCE):
            for band, rows in enumerate(case.pixels[:, top : top + _ROWS_AT_ONCE, :]):
                file.seek(start + (band * coding.height + top) * coding.width * 2)
                file.write(rows.astype(dtype).tobytes())


def load(folder: Path) -> tuple[Case, Fault, Build]:
    try:
        index = _Index.model_validate_json((folder / INDEX).read_bytes())
        detector = load_detector(folder / DETECTOR, index.run_limit) if index.run_limit else None
        name, digest = MODEL, index.model_digest
        # In version 1 a second model screened once the sensor was taken to be at fault.
        if index.fallback_digest and detector and index.capture.anomaly_run >= detector.run_limit:
            name, digest = FALLBACK, index.fallback_digest
        model = replace(load_model(folder / name), digest=digest, detector=detector)
        tables = None
        if index.capture.corrected:
            gain, offset = np.load(folder / TABLES)
            tables = ColumnTables(gain.astype(np.uint16), offset.astype(np.int16))
        pixels, coding = np.load(folder / PIXELS, mmap_mode="r"), index.capture.survey_coding
        if pixels.shape != (coding.bands, coding.height, coding.width):
            raise ValueError(f"{PIXELS} is of another scene")
        build = Build(coding.wavelet, index.lanes, index.depth)
    except (OSError, EOFError, ValueError) as error:
        raise BadInput(f"{folder} is not the whole folder of a fault: {error}") from None
    return Case(index.capture, pixels, model, index.widest_strip, tables), index.fault, build


def advice(folder: Path, fault: Fault, url: str | None, build: Build) -> str:
    options = [f"--{fault.processor}", url] if url else []
    for option in dict.fromkeys(option for own in build.own for option in own.options):
        options += ["--verilog", option]
    command = shlex.join(["cloudsieve", "replay", str(folder.absolute()), *options])
    return f"\nThe evidence is in {folder}. To see it again:\n  {command}"


def _draw(found: Difference, message: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    expected, actual = (plane.astype(np.int64) for plane in (found.expected, found.actual))
    (top, left), (rows, columns) = found.origin, expected.shape
    row, column = first_index(expected, actual)
    extent = left - 0.5, left + columns - 0.5, top + rows - 0.5, top - 0.5
    grey = "gray", expected.min(), expected.max()
    largest = np.abs(actual - expected).max()
    panels = {
        "Expected": (expected, *grey),
        "Actual": (actual, *grey),
        "Actual less expected": (actual - expected, "bwr", -largest, largest),
    }
    figure = Figure(figsize=(12, 4), layout="constrained")
    figure.suptitle(textwrap.fill(message, 150), fontsize=9, parse_math=False)
    for index, (title, (plane, colours, low, high)) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), index, title=title)
        image = axes.imshow(
            plane,
            colours,
            vmin=low,
            vmax=high,
            extent=extent,
            aspect="auto",
            interpolation="nearest",
        )
        axes.plot(left + column, top + row, "o", markersize=18, fillstyle="none", color="orange")
        axes.locator_params(integer=True, min_n_ticks=1)
        figure.colorbar(image, ticks=MaxNLocator(integer=True))
    figure.savefig(path)
