"""The file of each column's dark level and gain, and the tables that the FPGA makes of it.

``corrected = (sample - dark) * gain + the band's mean dark``, so a corrected column looks like the
band's average one, and the camera's scale and offset hold with or without the tables.
"""

import csv
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.files import marked
from cloudsieve.scenes.reading.source import Layer
from cloudsieve.scenes.tables import read_rows
from cloudsieve_golden.coding.parameters import COLUMN_GAIN_BITS

if TYPE_CHECKING:
    from cloudsieve_golden.screening.correction import ColumnTables

HEADER = ("band", "column", "dark", "gain")
MAX_GAIN = 0xFFFF / (1 << COLUMN_GAIN_BITS)
# A laboratory's own table has the same header, and must not be taken for an earlier output.
_TITLE = "# Column tables made by cloudsieve\n"
is_column_tables = marked(start=_TITLE.encode())


@dataclass(frozen=True, eq=False)
class Response:
    """One band's columns. A gain of 0 marks a dead one."""

    dark: NDArray[np.float64]
    gain: NDArray[np.float64]

    @property
    def live(self) -> NDArray[np.bool_]:
        return self.gain > 0


def write_responses(path: Path, responses: Mapping[str, Response]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(_TITLE)
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(HEADER)
        for band, response in responses.items():
            # The apostrophe keeps a spreadsheet from running a band's name as a formula.
            name = f"'{band}" if band.startswith(tuple("=+-@#")) else band
            for column, (dark, gain) in enumerate(zip(response.dark, response.gain, strict=True)):
                writer.writerow([name, column, f"{dark:.2f}", f"{gain:.5f}"])


def read_responses(path: Path) -> dict[str, Response]:
    rows = list(read_rows(path, HEADER, HEADER))
    # If the file has no decimal point, a comma within a number is a decimal comma.
    decimal = "." if any("." in row["dark"] + row["gain"] for _, row in rows) else ","
    bands: dict[str, dict[int, tuple[float, float]]] = defaultdict(dict)
    for line, row in rows:
        column, dark, gain = (_number(path, line, key, row[key], decimal) for key in HEADER[1:])
        band = row["band"].removeprefix("'").lower()
        if not band or not column.is_integer():
            raise BadInput(f"{path}, line {line}: a row needs a band and a whole column number")
        if column in bands[band]:
            raise BadInput(f"{path}, line {line}: column {column:g} of {band} is listed twice")
        if not 0 <= gain <= MAX_GAIN:
            raise BadInput(f"{path}, line {line}: the gain is {gain:g}; it must be 0 to under 4")
        bands[band][int(column)] = dark, gain
    responses = {}
    for band, columns in bands.items():
        if lacking := set(range(len(columns))) - columns.keys():
            raise BadInput(f"{path} lacks column {min(lacking)} of {band}; columns count from 0")
        responses[band] = Response(*np.array([columns[at] for at in sorted(columns)]).T)
    return responses


def _number(path: Path, line: int, key: str, text: str, decimal: str) -> float:
    try:
        if math.isfinite(
            number := float(text.replace(decimal, ".").replace("\N{MINUS SIGN}", "-"))
        ):
            return number
    except ValueError:
        pass
    raise BadInput(f"{path}, line {line}: the {key} is {text!r}, which is not a number")


def tables_for(
    path: Path, layers: Sequence[Layer], band_offsets: Sequence[tuple[int, int]]
) -> "ColumnTables":
    """The FPGA's tables for these layers, shifted as their planes are."""
    from cloudsieve_golden.screening.correction import ColumnTables  # numba is slow to load

    responses, width = read_responses(path), layers[0].shape[1]
    names = list(responses)
    gains, offsets = np.empty((2, len(layers), width))
    for band, layer in enumerate(layers):
        if (index := layer.index_in(names)) is None:
            raise BadInput(
                f"{path} has tables for {len(names)} bands ({', '.join(names)}), but the scene has "
                f"{len(layers)} ({', '.join(each.label for each in layers)})"
            )
        response = responses[names[index]]
        if len(response.gain) != width:
            raise BadInput(
                f"{path} has {len(response.gain)} columns for {layer.label}, "
                f"but that band of the scene has {width}"
            )
        if not response.live.any():
            raise BadInput(f"{path} marks every column of {layer.label} as dead")
        offset = (
            response.dark[response.live].mean() - response.dark * response.gain
        ) * response.live
        shift = -band_offsets[band][1] if band_offsets else 0
        gains[band], offsets[band] = np.roll(response.gain, shift), np.roll(offset, shift)
    if np.abs(offsets).max() > np.iinfo(np.int16).max:
        raise BadInput(f"the dark levels in {path} differ by more than 16-bit offsets can correct")
    fixed_point = np.rint(gains * (1 << COLUMN_GAIN_BITS))
    return ColumnTables(fixed_point.astype(np.uint16), np.rint(offsets).astype(np.int16))
