"""One run of the core: a pass over as many of a group's bands as it has lanes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from cloudsieve.fpga import device, streams
from cloudsieve.fpga.port import CorePort
from cloudsieve_golden.coding.parameters import LANES
from cloudsieve_golden.formats.parts import Crop, Rectangle
from cloudsieve_golden.formats.records import Place, file_order
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.screening import cells, survey
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_golden.stages import CellFlags, Pass
from cloudsieve_hdl.build import FULL_SIZE, Build


@dataclass(frozen=True, eq=False)
class Run(Pass):
    """``origin`` is the row and column of its first pixel in the image that it was cut from."""

    build: Build = FULL_SIZE
    first_band: int = 0
    origin: tuple[int, int] = (0, 0)

    @property
    def group(self) -> int:
        return self.first_band // LANES

    @property
    def bands(self) -> range:
        """Those that its lanes take."""
        return range(self.coding.bands)[self.first_band :][: self.build.lanes]

    @property
    def strips(self) -> list[slice]:
        if self.repairs:
            return [window.columns for window in survey.windows(self.coding)]
        return self.coding.strips

    @property
    def writes(self) -> registers.Settings:
        stand_in, despeckle, tables = self.options
        if self.repairs:
            whole = registers.survey_settings(self.coding, stand_in, despeckle, tables is not None)
        else:
            whole = registers.encode_settings(self.coding, self.blank_cells is not None)
        return device.lane_runs(whole, self.build.lanes)[self.first_band // self.build.lanes]

    @property
    def inputs(self) -> streams.Inputs:
        return streams.Inputs(self.pixels, self.blank_cells, self.cloud_cells, self.options.tables)

    def on(self, core: CorePort) -> bytes:
        return device.run_once(core, self.writes, self.inputs)

    def all_bands(self) -> Iterator[Self]:
        """The runs that make up its whole pass."""
        bands = self.coding.surveyed_bands if self.repairs else self.coding.bands
        return (replace(self, first_band=band) for band in range(0, bands, self.build.lanes))

    def share_of(self, framed: list[bytes]) -> list[bytes]:
        """Of the records of a whole pass, those that this run writes."""
        return [record for record in framed if Place.at(file_order(record)[1]).band in self.bands]

    def cropped(self, top: int, bottom: int, columns: slice) -> Self:
        left, repairs = columns.start, self.repairs
        coding = replace(self.coding, width=columns.stop - left, height=bottom - top)
        if repairs and (tables := repairs.tables):
            own = ColumnTables(tables.gain[:, columns], tables.offset[:, columns])
            repairs = repairs._replace(tables=own)

        def cut(flags: CellFlags | None) -> CellFlags | None:
            rows, width = cells.mask_shape(coding)
            if flags is None:
                return None
            return flags[top >> coding.levels :, left >> coding.levels :][:rows, :width]

        return replace(
            self,
            coding=coding,
            pixels=Crop(self.pixels, Rectangle(left, top, coding.width, coding.height)),
            repairs=repairs,
            blank_cells=cut(self.blank_cells),
            cloud_cells=cut(self.cloud_cells),
            origin=(top, left),
        )
