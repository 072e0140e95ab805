"""The frame store's side of the core's streams: which beats go in, and where the output lands."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import Mismatch
from cloudsieve_golden import cells, records, registers
from cloudsieve_golden.coding import MAX_BANDS, Coding, Frame
from cloudsieve_golden.registers import Settings
from cloudsieve_golden.survey import Survey, windows

_PIECE_ROWS = 256  # between two reports of progress


class Piece(NamedTuple):
    """Some rows of a strip, the mask rows that begin among them, and the pass's share so far."""

    pixels: NDArray[np.uint64]
    mask_rows: NDArray[np.uint8]
    done: float


def pass_pieces(
    settings: Settings, pixels: Frame, blank_cells: NDArray[np.bool_] | None
) -> Iterator[Piece]:
    """All the input of the pass that ``settings`` start."""
    coding = registers.layout(settings)
    if registers.setting(settings, "command") == registers.Command.SURVEY:
        strips, blank_cells = [window.columns for window in windows(coding)], None
    else:
        strips = coding.strips
        blank_cells = blank_cells if registers.setting(settings, "blank") else None
    for index, columns in enumerate(strips):
        for piece in _strip_pieces(coding, pixels, columns, blank_cells):
            yield piece._replace(done=(index + piece.done) / len(strips))


def _strip_pieces(
    coding: Coding, pixels: Frame, columns: slice, blank_cells: NDArray[np.bool_] | None
) -> Iterator[Piece]:
    """One strip, top to bottom."""
    samples = coding.read(pixels, columns)
    beats = np.zeros((*samples.shape[1:], MAX_BANDS), "<u2")
    beats[..., : coding.bands] = np.moveaxis(samples, 0, -1)
    mask = np.zeros((0, registers.MASK_ROW_BYTES), np.uint8)
    if blank_cells is not None:
        first, last = cells.owners(coding, coding.width)[[columns.start, columns.stop - 1]]
        packed = np.packbits(blank_cells[:, first : last + 1], axis=1, bitorder="little")
        mask = np.pad(packed, ((0, 0), (0, registers.MASK_ROW_BYTES - packed.shape[1])))
    owners, sent = cells.owners(coding, coding.height), 0
    for top in range(0, coding.height, _PIECE_ROWS):
        rows = slice(top, top + _PIECE_ROWS)
        needed = owners[rows][-1] + 1
        yield Piece(
            beats[rows].view("<u8").ravel(), mask[sent:needed], min(1, rows.stop / coding.height)
        )
        sent = needed


def cell_fields(output: bytes) -> dict[str, NDArray[np.int64]]:
    """The value, band and plane of each word of pass 1."""
    words, fields = np.frombuffer(output, "<u4").astype(np.int64), {}
    for name, bits in registers.CELL_BITS.items():
        words, fields[name] = np.divmod(words, 1 << bits)
    return fields


def cell_order(coding: Coding) -> NDArray[np.intp]:
    """Cells by their place in the grid, as they come: strip by strip, in raster order in each."""
    rows, columns = cells.shape(coding)
    places = np.arange(rows * columns).reshape(rows, columns)
    return np.concatenate([places[:, window.cells].ravel() for window in windows(coding)])


def planes_of(survey: Survey) -> dict[tuple[int, int], NDArray[Any]]:
    """Each grid of a survey, by its plane and band."""
    grids: dict[tuple[int, int], NDArray[Any]] = {(registers.VALID_PLANE, 0): survey.valid}
    for plane, bands in enumerate([survey.mll, *survey.texture]):
        grids |= {(plane, band): grid for band, grid in enumerate(bands)}
    return grids


def file_cells(coding: Coding, output: bytes) -> Survey:
    """Put each word of pass 1 in its plane."""
    fields, order = cell_fields(output), cell_order(coding)
    sign = 1 << registers.CELL_BITS["value"] - 1
    values = (fields["value"] ^ sign) - sign

    survey = Survey.empty(coding)
    grids = planes_of(survey)
    for (plane, band), grid in grids.items():
        found = values[(fields["plane"] == plane) & (fields["band"] == band)]
        if found.size != order.size or values.size != order.size * len(grids):
            raise Mismatch(
                f"FPGA pass 1 gave {values.size} words, {found.size} of them for plane {plane}, "
                f"band {band}; expected {order.size * len(grids)} and {order.size}"
            )
        grid.flat[order] = found
    return survey


def file_records(output: bytes) -> list[bytes]:
    """Append each record of pass 2 to its resolution's queue, and join the queues."""
    found, end = [], 0
    for record in records.scan(output):
        if record.offset != end:
            break
        end += record.size
        queue = record.kind, records.Place.at(record.address).resolution
        found.append((queue, output[record.offset : end]))
    if end != len(output):
        raise Mismatch(f"FPGA pass 2: the record at byte {end} of its output is not intact")
    return [framed for _, framed in sorted(found, key=lambda entry: entry[0])]


def packets_of(framed: list[bytes]) -> dict[records.Place, bytes]:
    found = records.scan(b"".join(framed))
    return {records.Place.at(r.address): r.payload for r in found if r.kind == records.Kind.PACKET}
