"""One run of the core that can be repeated, whole or on a part of its image."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cloudsieve.errors import LinkError, Mismatch
from cloudsieve.fpga import Fpga, streams
from cloudsieve.fpga.port import CorePort
from cloudsieve.fpga.streams import CellFlags
from cloudsieve.harness.evidence import Fault
from cloudsieve.harness.stages import Repairs
from cloudsieve_golden.coding import encoder
from cloudsieve_golden.coding.parameters import LANES, Coding, Frame
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.parts import Crop, Rectangle
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.screening import cells, survey
from cloudsieve_golden.screening.correction import ColumnTables

# A part starts where every level's packets and the fill-in do, so its own begin in the same rows.
_ALIGNED_ROWS = 512
_MARGIN_ROWS = 64  # further than the wavelet reaches


@dataclass(frozen=True, eq=False)
class Pass:
    """Pass 1 if it has ``repairs``; otherwise pass 2 of one ``group`` of bands.

    ``origin`` is the row and column of its first pixel in the image that it was cut from.
    """

    coding: Coding
    pixels: Frame
    repairs: Repairs | None = None
    group: int = 0
    blank_cells: CellFlags | None = None
    cloud_cells: CellFlags | None = None
    origin: tuple[int, int] = (0, 0)

    @property
    def settings(self) -> registers.Settings:
        if self.repairs:
            stand_in, despeckle, tables = self.repairs
            return registers.survey_settings(self.coding, stand_in, despeckle, tables is not None)
        every_group = registers.encode_settings(self.coding, self.blank_cells is not None)
        return registers.passes(every_group)[self.group]

    @property
    def strips(self) -> list[slice]:
        if self.repairs:
            return [window.columns for window in survey.windows(self.coding)]
        return self.coding.strips

    def run(self, core: CorePort) -> bytes:
        tables = self.repairs.tables if self.repairs else None
        inputs = streams.Inputs(self.pixels, self.blank_cells, self.cloud_cells, tables)
        [output] = Fpga(lambda _: core).run(self.settings, inputs)
        return output

    def golden_records(self) -> list[bytes]:
        found = encoder.encode(self.coding, self.pixels, self.blank_cells, self.cloud_cells)
        bands = (records.Place.at(records.file_order(record)[1]).band for record in found)
        return [
            each for each, band in zip(found, bands, strict=True) if band // LANES == self.group
        ]

    def is_right_on(self, core: CorePort) -> bool:
        try:
            output = self.run(core)
            if not self.repairs:
                return streams.file_records(output) == self.golden_records()
            actual = streams.file_cells(self.coding, output, self.repairs.despeckle)
        except (LinkError, Mismatch):
            return False
        expected = survey.survey(self.coding, self.pixels, *self.repairs)
        return all(map(np.array_equal, vars(expected).values(), vars(actual).values()))

    def around(self, fault: Fault) -> Self:
        """Some rows of the fault's strip and the one before; the top left, if it has no place."""
        coding, strip, row, rows = self.coding, 1, 0, _ALIGNED_ROWS
        if fault.cell:
            row, rows = fault.cell[2] << coding.levels, 1 << coding.levels
            strip = sum(each.cells.stop <= fault.cell[3] for each in survey.windows(coding))
        elif fault.packet:
            rows = coding.packet_height(fault.packet.resolution)
            strip, row = fault.packet.strip, fault.packet.row * rows
        strips = self.strips[max(strip - 1, 0) : strip + 1]
        top = max(row - _MARGIN_ROWS, 0) // _ALIGNED_ROWS * _ALIGNED_ROWS
        bottom = min(row + rows + _MARGIN_ROWS, coding.height)
        return self._cropped(top, bottom, slice(strips[0].start, strips[-1].stop))

    def _cropped(self, top: int, bottom: int, columns: slice) -> Self:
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
