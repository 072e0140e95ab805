"""The golden models' arrays as the beats that carry them between components.

An ``origin`` is the row and column, in the image, of the first pixel that is described.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cloudsieve.errors import BadInput
from cloudsieve.fpga import streams
from cloudsieve.harness.rtl.beats import Beats, Fields, Messages, Queues
from cloudsieve_golden.coding import encoder, ht
from cloudsieve_golden.coding.parameters import BLOCK_ROWS, Coding, Orientation
from cloudsieve_golden.formats import codestream, nodata, records
from cloudsieve_golden.formats.records import Kind, Place
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.survey import Survey

Origin = tuple[int, int]


def raster(values: ArrayLike, origin: Origin = (0, 0), **fields: ArrayLike) -> Beats:
    """An image of (bands, rows, columns), a pixel a beat, with `last_x` and `last_y` at its edges.

    Each further field is an array whose last two axes are the same rows and columns. Flags with an
    axis of bands become the bits of one number.
    """
    arrays = {name: np.asarray(array) for name, array in {"values": values, **fields}.items()}
    if arrays["values"].ndim != 3:
        raise BadInput(f"an image must be (bands, rows, columns), not {arrays['values'].shape}")
    height, width = np.size(arrays["values"], 1), np.size(arrays["values"], 2)
    y, x = np.indices((height, width))
    for name in fields:
        if arrays[name].dtype == bool and arrays[name].ndim == 3:
            arrays[name] = np.packbits(arrays[name], axis=0, bitorder="little")[0]
    arrays |= {"last_x": x == width - 1, "last_y": y == height - 1}
    return Beats.of(
        {name: array.reshape(*array.shape[:-2], -1) for name, array in arrays.items()},
        lambda beat: f"row {origin[0] + beat // width}, column {origin[1] + beat % width}",
    )


def level(
    number: int, values: NDArray[Any], cloudy: NDArray[np.bool_], origin: Origin = (0, 0)
) -> Beats:
    """A level with its sub-bands interleaved. ``cloudy`` has a flag for each pixel."""
    step = 1 << number - 1

    def place(beat: int) -> str:
        y, x = divmod(beat, values.shape[-1])
        return _in_subband(number, y % 2 * 2 + x % 2, origin, y // 2, x // 2)

    return Beats(raster(values, cloudy=cloudy[::step, ::step]).fields, place)


def _in_subband(number: int, orientation: int, origin: Origin, row: int, column: int) -> str:
    row, column = row + (origin[0] >> number), column + (origin[1] >> number)
    return f"level {number}, sub-band {Orientation(orientation).name}, row {row}, column {column}"


def cell_words(
    coding: Coding,
    survey: Survey,
    despeckle: bool,
    origin: Origin = (0, 0),
    count: int | None = None,
) -> Queues:
    """Pass 1's output, or its first ``count`` cells."""
    order, (top, left) = streams.cell_order(coding)[:count], (at >> coding.levels for at in origin)

    def plane_of(plane: int, band: int, grid: NDArray[Any]) -> Beats:
        def place(beat: int) -> str:
            row, column = divmod(order[beat], grid.shape[1])
            return f"plane {plane}, band {band}, cell row {top + row}, cell column {left + column}"

        return Beats.of({"value": grid.ravel()[order]}, place)

    grids = streams.planes_of(survey, despeckle)
    return Queues(("plane", "band"), {key: plane_of(*key, grid) for key, grid in grids.items()})


def no_data(strips: Iterable[tuple[NDArray[np.bool_], Origin]]) -> dict[str, Beats]:
    """The lister's two outputs, from each strip's (bands, rows, columns) of missing samples."""
    announced, entries = [], []
    for strip, (missing, (top, left)) in enumerate(strips):
        for row, first in enumerate(range(0, missing.shape[1], nodata.ROWS)):
            payload = nodata.pack(missing[:, first : first + nodata.ROWS])
            place = f"the no-data record from row {top + first}, column {left}"
            fields = _place_fields(Place(0, strip, row, 0)) | {"length": len(payload)}
            announced.append(one_beat(fields, place))
            entries.append(_all_at(place, {"value": np.frombuffer(payload, "<u8")}))
    return {"records": Beats.joined(announced), "entries": Beats.joined(entries)}


def _all_at(place: str, fields: dict[str, Any]) -> Beats:
    return Beats.of(fields, lambda _: place)


def _place_fields(place: Place) -> dict[str, int]:
    return {f"place.{name}": value for name, value in place._asdict().items()}


class Block(NamedTuple):
    """The same code-block of each lane, quantised, as (lanes, rows, columns)."""

    values: NDArray[Any]
    level: int = 1
    orientation: int = Orientation.HL
    origin: Origin = (0, 0)

    def place(self, row: int = 0, column: int = 0) -> str:
        return _in_subband(self.level, self.orientation, self.origin, row, column)


def precincts_of(
    coding: Coding,
    pyramid: list[NDArray[Any]],
    strip: int = 0,
    origin: Origin = (0, 0),
    group: int = 0,
) -> dict[Place, list[Block]]:
    """The code-blocks of a strip's precincts, for one group. ``pyramid`` has every band."""
    found = {}
    for place in codestream.places(coding, strip):
        if place.band == 0:
            number = coding.level_of(place.resolution)
            corner = origin[0] + (place.row * BLOCK_ROWS[number] << number), origin[1]
            stacks = defaultdict(list)
            for band in range(coding.bands)[coding.groups[group]]:
                own = encoder.blocks_at(coding, pyramid, place._replace(band=band))
                for orientation, (block, dropped) in own.items():
                    stacks[orientation].append(np.sign(block) * (np.abs(block) >> dropped))
            found[place] = [Block(np.stack(s), number, o, corner) for o, s in stacks.items()]
    return found


def announcement(coding: Coding, place: Place, blocks: Sequence[Block]) -> Beats:
    """A precinct's beat."""
    fields = _place_fields(place) | {
        "level": coding.level_of(place.resolution),
        "blocks": sum(1 << block.orientation for block in blocks),
    }
    return one_beat(fields, f"the precinct from {blocks[0].place()}" if blocks else "")


def announcements(coding: Coding, precincts: dict[Place, list[Block]]) -> Queues:
    """The block buffer takes the levels in whatever order they fill."""
    queues = defaultdict(list)
    for place, blocks in precincts.items():
        queues[place.resolution,].append(announcement(coding, place, blocks))
    return Queues(("place.resolution",), {key: Beats.joined(each) for key, each in queues.items()})


def announced_blocks(precincts: dict[Place, list[Block]], announced: Fields) -> list[Block]:
    """The code-blocks in the order in which their precincts were ``announced``."""
    places = map(Place, *(announced[f"place.{name}"].tolist() for name in Place._fields))
    return [block for place in places for block in precincts.get(place, [])]


def columns(blocks: Sequence[Block], lane: int | None = None) -> Beats:
    """Each block in the coder's order: for all lanes, or for the coder of one."""
    return Beats.joined([_columns(block, lane) for block in blocks])


def _columns(block: Block, lane: int | None) -> Beats:
    _, rows, width = block.values.shape
    whole = np.pad(block.values, ((0, 0), (0, rows % 2), (0, width % 2)))
    width = whole.shape[2]
    beat = np.arange(whole[0].size // 2)
    fields: dict[str, Any] = {"last_x": beat % width == width - 1, "last": beat == beat[-1]}
    names = {n: f"lanes[{n}]" for n in range(len(whole))} if lane is None else {lane: "samples"}
    for number, name in names.items():
        for half in range(2):
            values = whole[number, half::2].ravel()
            fields[f"{name}[{half}].magnitude"] = np.abs(values)
            # The sign of a coefficient that quantises to zero means nothing.
            fields[f"{name}[{half}].negative"] = np.ma.masked_array(values < 0, values == 0)
    return Beats.of(fields, lambda at: block.place(at // width * 2, at % width))


def segments(blocks: Sequence[Block], lane: int) -> Messages:
    return Messages(
        [(f"the block from {each.place()}", ht.encode_block(each.values[lane])) for each in blocks]
    )


def queued_records(coding: Coding, framed: Iterable[bytes], origin: Origin = (0, 0)) -> Queues:
    queues = defaultdict(list)
    for record in framed:
        kind, address = records.file_order(record)
        resolution, strip, row, band = Place.at(address)
        is_packet = kind == Kind.PACKET
        name = f"resolution {resolution}'s packet" if is_packet else "the no-data record"
        top = origin[0] + row * (coding.packet_height(resolution) if is_packet else nodata.ROWS)
        left = origin[1] + strip * coding.strip_width
        place = f"{name} of band {band}, from row {top}, column {left}"
        queues[resolution + is_packet,].append((place, record))
    return Queues(("queue",), {key: Messages(each) for key, each in queues.items()})


def settings(coding: Coding, group: int = 0) -> dict[str, Any]:
    """The fields of `layouts.SETTINGS` that pass 2 of a group takes from ``coding``."""
    bands = range(coding.bands)[coding.groups[group]]
    present = (1 << len(bands)) - 1
    unchanged = "signed", "levels", "strip_width", "level_shift", "planes", "cloud_floor"
    return {name: getattr(coding, name) for name in (*unchanged, "continued")} | {
        "last_x": coding.width - 1,
        "last_y": coding.height - 1,
        "last_input_y": coding.height - 1,
        "min_sample": coding.sample_range[0],
        "max_sample": coding.sample_range[1],
        "first_lane": 0,
        "active_lanes": present,
        "fill_bands": 0 if coding.fill is None else present,
        "fill": coding.fill or 0,
        "stand_in": [coding.blank_values[band] if coding.blank_values else 0 for band in bands],
        "bias": [coding.bin_bias(band) for band in bands],
        "reciprocal": [registers.reciprocal(coding.bin_width(band)) for band in bands],
        "colour_transform": coding.colour_transform and group == 0,
        "dropped": [[coding.dropped(band, n) for n in range(coding.subbands)] for band in bands],
        "group": group,
        "stamp": records.stamp(coding.part),
    }


def strip(coding: Coding, columns: slice, kept: slice | None = None) -> dict[str, int]:
    """The geometry in `layouts.STRIP`. Only pass 1 has ``kept`` cells."""
    width = columns.stop - columns.start
    return ({"first_kept": kept.start, "last_kept": kept.stop - 1} if kept else {}) | {
        "last_x": width - 1,
        "last_cell_x": cells.count(coding, width) - 1 if columns.stop == coding.width else -1,
        "last_cell_y": cells.count(coding, coding.height) - 1 + coding.continued,
    }


def one_beat(fields: dict[str, Any], place: str = "") -> Beats:
    return _all_at(place, {name: np.asarray(value)[..., None] for name, value in fields.items()})
