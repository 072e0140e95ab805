"""The frame store's side of the core's streams: which beats go in, and where the output lands."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import Mismatch
from cloudsieve_golden.coding.parameters import LANES, Coding, Frame
from cloudsieve_golden.formats import checksums, records
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import Settings
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_golden.screening.survey import Survey, windows

CellFlags = NDArray[np.bool_]
_CHUNK_ROWS = 256  # between two reports of progress


class Inputs(NamedTuple):
    """All that the frame store may have to give the core; the registers say which a pass needs."""

    pixels: Frame
    blank_cells: CellFlags | None = None
    cloud_cells: CellFlags | None = None
    tables: ColumnTables | None = None


class Chunk(NamedTuple):
    """Some rows of a strip, the mask beats that begin among them, and the pass's share so far."""

    pixels: NDArray[np.uint64]
    mask_rows: NDArray[np.uint8]
    done: float


def pass_chunks(settings: Settings, inputs: Inputs) -> Iterator[Chunk]:
    """All the input of the one pass that ``settings`` start."""
    coding, first_band = registers.layout(settings), 0
    tables: list[NDArray[Any]] = []
    masks: list[CellFlags] = []
    if registers.setting(settings, "command") == registers.Command.SURVEY:
        strips = [window.columns for window in windows(coding)]
        if registers.setting(settings, "corrected"):
            if inputs.tables is None:
                raise ValueError("pass 1 is set to correct columns, but has no tables")
            tables = [inputs.tables.gain, inputs.tables.offset]
    else:
        strips, first_band = coding.strips, LANES * registers.setting(settings, "group")
        for name, flags in (("blank", inputs.blank_cells), ("cloud_floor", inputs.cloud_cells)):
            if registers.setting(settings, name):
                masks.append(np.zeros(cells.mask_shape(coding), bool) if flags is None else flags)
    bands = slice(first_band, first_band + coding.bands)
    mask_rows = cells.row_owners(coding)
    for index, columns in enumerate(strips):
        samples = replace(coding, bands=bands.stop).read(inputs.pixels, columns, bands)
        mask, sent = _mask_beats(coding, masks, columns), 0
        for top in range(0, coding.height, _CHUNK_ROWS):
            rows = slice(top, top + _CHUNK_ROWS)
            above = [table[bands, None, columns] for table in tables if top == 0]
            beats = _pixel_beats(np.concatenate([*above, samples[:, rows]], axis=1))
            needed = len(masks) * (mask_rows[rows][-1] + 1)
            done = (index + min(1, rows.stop / coding.height)) / len(strips)
            yield Chunk(beats, mask[sent:needed], done)
            sent = needed


def _pixel_beats(samples: NDArray[Any]) -> NDArray[np.uint64]:
    beats = np.zeros((*samples.shape[1:], LANES), "<u2")
    beats[..., : len(samples)] = np.moveaxis(samples, 0, -1)
    return beats.view("<u8").ravel()


def _mask_beats(coding: Coding, masks: list[CellFlags], columns: slice) -> NDArray[np.uint8]:
    """For each row of cells, a beat from each mask."""
    first, last = cells.owners(coding, coding.width)[[columns.start, columns.stop - 1]]
    bits = np.zeros((cells.mask_shape(coding)[0], len(masks), 8 * registers.MASK_ROW_BYTES), bool)
    for index, mask in enumerate(masks):
        bits[:, index, : last + 1 - first] = mask[:, first : last + 1]
    return np.packbits(bits, axis=2, bitorder="little").reshape(-1, registers.MASK_ROW_BYTES)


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


def planes_of(survey: Survey, despeckle: bool = False) -> dict[tuple[int, int], NDArray[Any]]:
    """Each grid that pass 1 gives, by its plane and band."""
    grids: dict[tuple[int, int], NDArray[Any]] = {(registers.VALID_PLANE, 0): survey.valid}
    planes: dict[int, NDArray[Any]] = dict(enumerate([survey.mll, *survey.texture]))
    if despeckle:
        planes[registers.SPECKLE_PLANE] = survey.speckle
    for plane, bands in planes.items():
        grids |= {(plane, band): grid for band, grid in enumerate(bands)}
    return grids


def cell_words(coding: Coding, survey: Survey, despeckle: bool) -> dict[int, NDArray[np.uint32]]:
    """What pass 1 gives for ``survey``, by the plane and band in the words' top bits."""
    order, bits, words = cell_order(coding), registers.CELL_BITS, {}
    for (plane, band), grid in planes_of(survey, despeckle).items():
        queue = plane << bits["band"] | band
        values = grid.ravel()[order].astype(np.int64) % (1 << bits["value"])
        words[queue] = (values | queue << bits["value"]).astype("<u4")
    return words


def file_cells(coding: Coding, output: bytes, despeckle: bool = False) -> Survey:
    """Put each word of pass 1 in its plane."""
    fields, order = cell_fields(output), cell_order(coding)
    sign = 1 << registers.CELL_BITS["value"] - 1
    values = (fields["value"] ^ sign) - sign

    survey = Survey.empty(coding)
    grids = planes_of(survey, despeckle)
    for (plane, band), grid in grids.items():
        found = values[(fields["plane"] == plane) & (fields["band"] == band)]
        if found.size != order.size or values.size != order.size * len(grids):
            raise Mismatch(
                f"FPGA pass 1 gave {values.size} words, {found.size} of them for plane {plane}, "
                f"band {band}; expected {order.size * len(grids)} and {order.size}"
            )
        grid.flat[order] = found
    return survey


def file_records(*outputs: bytes) -> list[bytes]:
    """The records of some runs of pass 2 in file order, as a frame store would file them.

    Each run's records go to a queue for each resolution, and the queues are merged. They are not
    sorted, which would hide a core that fills a queue in the wrong order.
    """
    queues = defaultdict(list)
    for run, output in enumerate(outputs):
        end = 0
        for record in records.scan(output):
            if record.offset != end:
                break
            end += record.size
            queue = run, record.kind, records.Place.at(record.address).resolution
            queues[queue].append(output[record.offset : end])
        if end != len(output):
            raise Mismatch(f"FPGA pass 2: the record at byte {end} of its output is not intact")
    return list(heapq.merge(*queues.values(), key=records.file_order))


def packets_of(coding: Coding, framed: list[bytes]) -> dict[records.Place, bytes]:
    """Without their checksums."""
    packets = {}
    for kind, address, payload, *_ in records.scan(b"".join(framed)):
        if kind == records.Kind.PACKET:
            place = records.Place.at(address)
            is_checked = checksums.is_carried(coding, place)
            packets[place] = payload[: -checksums.BYTES] if is_checked else payload
    return packets
