"""The FPGA's work as one list of stages, each named after the core's component that it models.

The golden engine, the judge, the tracer, the benches and the vectors all walk `STAGES`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding import colour, error_bound, packets, wavelet
from cloudsieve_golden.coding.parameters import Coding, Frame
from cloudsieve_golden.formats import checksums, nodata, records
from cloudsieve_golden.formats.records import Kind, Place
from cloudsieve_golden.screening import cells, correction
from cloudsieve_golden.screening.texture import textures

CellFlags = NDArray[np.bool_]


class Repairs(NamedTuple):
    """Pass 1's options."""

    stand_in: Sequence[int]
    despeckle: bool = False
    tables: correction.ColumnTables | None = None


@dataclass(eq=False)
class Strip:
    """What the stages have made of one strip so far. Each changes it in place."""

    index: int
    columns: slice
    values: NDArray[np.int32]  # (bands, rows, columns)
    missing: NDArray[np.bool_]  # for each sample
    speckle: NDArray[np.int32]  # what the median took off each sample
    cloudy: NDArray[np.bool_]  # for each pixel
    tables: correction.ColumnTables | None  # They travel ahead of the pixels, until they are used.
    levels: list[wavelet.Plane] = field(default_factory=list)
    cells: dict[str, NDArray[Any]] = field(default_factory=dict)  # by their names in a `Survey`
    packets: dict[Place, bytes] = field(default_factory=dict)
    checksums: dict[Place, bytes] = field(default_factory=dict)  # by the packets that they end
    records: list[bytes] = field(default_factory=list)

    @property
    def lacking(self) -> NDArray[np.bool_]:
        """The pixels that have no data in some band."""
        return np.asarray(self.missing.any(axis=0))


@dataclass(frozen=True, eq=False)
class Pass:
    """Pass 1 if it has ``repairs``, and otherwise pass 2."""

    coding: Coding
    pixels: Frame
    repairs: Repairs | None = None
    blank_cells: CellFlags | None = None
    cloud_cells: CellFlags | None = None

    @property
    def number(self) -> int:
        return 1 if self.repairs else 2

    @property
    def options(self) -> Repairs:
        return self.repairs or Repairs(())

    @property
    def stages(self) -> list["Stage"]:
        return [stage for stage in STAGES if self.number in stage.passes]

    def strip(self, index: int, columns: slice, stages: int | None = None) -> Strip:
        """A strip after the first so many ``stages``, or all. The kernels release the GIL."""
        bands = self.coding.groups[0] if self.repairs else slice(None)
        samples = self.coding.read(self.pixels, columns, bands)
        no = np.broadcast_to(False, samples.shape)
        zero = np.broadcast_to(np.int32(0), samples.shape)
        strip = Strip(index, columns, samples, no, zero, no[0], self.options.tables)
        for stage in self.stages[:stages]:
            if stage.is_used(self):
                stage.model(self, strip)
        return strip


class Stage(NamedTuple):
    """Unless it ``is_used``, a strip goes by unchanged. ``vector`` names its output's vector."""

    name: str
    passes: tuple[int, ...]
    model: Callable[[Pass, Strip], None]
    is_used: Callable[[Pass], object] = lambda _: True
    vector: str = ""


def _mark_missing(run: Pass, strip: Strip) -> None:
    strip.missing = strip.values == run.coding.fill


def _correct(run: Pass, strip: Strip) -> None:
    tables, strip.tables, stand_in = strip.tables, None, run.options.stand_in
    assert tables
    correction.correct_columns(run.coding, strip.values, tables, strip.columns, stand_in)


def _fill_in(run: Pass, strip: Strip) -> None:
    correction.fill_in(strip.values, strip.lacking, run.options.stand_in)


def _despeckle(run: Pass, strip: Strip) -> None:
    strip.speckle, strip.values = strip.values, correction.median_of_three(strip.values)
    strip.speckle -= strip.values


def _list_no_data(run: Pass, strip: Strip) -> None:
    for group in run.coding.groups:
        for row, top in enumerate(range(0, run.coding.height, nodata.ROWS)):
            payload = nodata.pack(strip.missing[group, top : top + nodata.ROWS])
            address = Place(0, strip.index, row, group.start).address
            strip.records.append(records.frame(Kind.NO_DATA, address, payload, run.coding.part))


def _divide(run: Pass, strip: Strip) -> None:
    for band, samples in enumerate(strip.values):
        samples[:] = error_bound.to_bins(run.coding, samples, band)


def _blank(run: Pass, strip: Strip) -> None:
    coding = run.coding
    if run.blank_cells is not None and run.blank_cells.any():
        blanked = cells.expand(coding, run.blank_cells, columns=strip.columns)
        stand_in = np.array(coding.blank_values or [0], np.int32)[:, None, None]
        np.copyto(strip.values, stand_in, where=blanked)
    if coding.cloud_floor and run.cloud_cells is not None:
        strip.cloudy = cells.expand(coding, run.cloud_cells, columns=strip.columns)


def _sum_pixels(run: Pass, strip: Strip) -> None:
    coding = run.coding
    for row, top in enumerate(range(0, coding.height, checksums.ROWS)):
        for band, values in enumerate(strip.values[:, top : top + checksums.ROWS]):
            place = Place(coding.levels, strip.index, row, band)
            strip.checksums[place] = checksums.of(coding, place, values)


def _mix_colours(run: Pass, strip: Strip) -> None:
    strip.values = colour.to_components(run.coding, strip.values)


def _transform(run: Pass, strip: Strip) -> None:
    strip.levels = wavelet.forward(strip.values, run.coding.wavelet, run.coding.levels)


def _tap(run: Pass, strip: Strip) -> None:
    """A value belongs to the cell of the pixel that it sits on."""
    rows, columns = (cells.owners(run.coding, side) for side in strip.values.shape[1:])
    valid = np.outer(np.bincount(rows), np.bincount(columns))
    if _has_fill(run) and strip.missing.any():
        valid -= cells.sums(run.coding, strip.lacking)
    texture = [
        textures(level, rows[:: 1 << index], columns[:: 1 << index], details_only=True)
        for index, level in enumerate(strip.levels)
    ]
    mll = wavelet.subband(strip.levels[-1], 0)
    strip.cells = {"mll": mll, "texture": np.stack(texture), "valid": valid}
    if run.options.despeckle:
        strip.cells["speckle"] = textures(strip.speckle, rows, columns, details_only=False)


def _apply_floor(run: Pass, strip: Strip) -> None:
    packets.apply_cloud_floor(run.coding, strip.levels, strip.cloudy)


def _code(run: Pass, strip: Strip) -> None:
    strip.packets = packets.coded_packets(run.coding, strip.levels, strip.index)


def _write(run: Pass, strip: Strip) -> None:
    for place, packet in strip.packets.items():
        if checksums.is_carried(run.coding, place):
            packet += strip.checksums[place]
        strip.records.append(records.frame(Kind.PACKET, place.address, packet, run.coding.part))


def _has_fill(run: Pass) -> bool:
    return run.coding.fill is not None


STAGES = (
    Stage("intake", (1, 2), _mark_missing, _has_fill),
    Stage("corrector", (1,), _correct, lambda run: run.options.tables, "corrected"),
    Stage("filler", (1,), _fill_in, _has_fill, "filled"),
    Stage(
        "despeckler",
        (1,),
        _despeckle,
        lambda run: run.options.despeckle,
        "despeckled",
    ),
    Stage("no_data", (2,), _list_no_data, _has_fill),
    Stage("divider", (2,), _divide, lambda run: run.coding.max_error, "bins"),
    Stage("blanker", (2,), _blank),
    Stage("checksummer", (2,), _sum_pixels),
    Stage("colour", (2,), _mix_colours, vector="components"),
    Stage("transform", (1, 2), _transform, vector="level"),
    Stage("tap", (1,), _tap),
    Stage("blocks", (2,), _apply_floor, lambda run: run.coding.cloud_floor),
    Stage("coder", (2,), _code),
    Stage("writer", (2,), _write),
)
