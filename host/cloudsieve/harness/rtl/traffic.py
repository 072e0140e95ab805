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
from cloudsieve.harness.runs import Run
from cloudsieve_golden.coding import ht, packets
from cloudsieve_golden.coding.budget import queue_of
from cloudsieve_golden.coding.parameters import BLOCK_ROWS, LANES, Coding, Orientation
from cloudsieve_golden.formats import codestream, nodata, records
from cloudsieve_golden.formats.checksums import ROWS as CHECKSUM_ROWS
from cloudsieve_golden.formats.records import CRC_BYTES, HEAD_BYTES, Kind, Place
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.screening import cells, survey
from cloudsieve_golden.stages import Strip
from cloudsieve_hdl.layouts import TABLE_ROWS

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


def cell_words(run: Run, strips: int) -> Queues:
    """What pass 1 gives for its first so many strips."""
    coding, (top, left) = run.coding, (at >> run.coding.levels for at in run.origin)
    surveyed = survey.survey(coding, run.pixels, *run.options)
    count = sum(surveyed.valid[:, each.cells].size for each in survey.windows(coding)[:strips])
    order = streams.cell_order(coding)[:count]

    def plane_of(plane: int, band: int, grid: NDArray[Any]) -> Beats:
        def place(beat: int) -> str:
            row, column = divmod(order[beat], grid.shape[1])
            return f"plane {plane}, band {band}, cell row {top + row}, cell column {left + column}"

        return Beats.of({"value": grid.ravel()[order]}, place)

    grids = streams.planes_of(surveyed, run.options.despeckle).items()
    own = ((key, grid) for key, grid in grids if key[1] in run.bands)
    return Queues(("plane", "band"), {key: plane_of(*key, grid) for key, grid in own})


def listed(run: Run, framed: Sequence[bytes]) -> dict[str, Beats]:
    """Records as a component hands them to the writer: announced, and as 64-bit entries."""
    announced, entries = [], []
    for record in framed:
        name, payload = _record_name(run, record), record[HEAD_BYTES:-CRC_BYTES]
        place = Place.at(records.file_order(record)[1])._replace(band=0)
        announced.append(one_beat(_place_fields(place) | {"length": len(payload)}, name))
        entries.append(_all_at(name, {"value": np.frombuffer(payload, "<u8")}))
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


def precincts_of(run: Run, strip: Strip) -> dict[Place, list[Block]]:
    """The code-blocks of each of a strip's precincts."""
    coding, found = run.coding, {}
    for place in codestream.places(coding, strip.index):
        if place.band == 0:
            number = coding.level_of(place.resolution)
            top = run.origin[0] + (place.row * BLOCK_ROWS[number] << number)
            corner, stacks = (top, run.origin[1] + strip.columns.start), defaultdict(list)
            for band in run.bands:
                own = packets.blocks_at(coding, strip.levels, place._replace(band=band))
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


def checksums(run: Run, strips: Iterable[Strip]) -> Beats:
    """A beat for each 32 rows of each strip."""
    beats = []
    for strip in strips:
        for row in range(run.coding.packet_rows(run.coding.levels)):
            places = (Place(run.coding.levels, strip.index, row, band) for band in run.bands)
            sums = [int.from_bytes(strip.checksums[place], "little") for place in places]
            top, left = run.origin[0] + row * CHECKSUM_ROWS, run.origin[1] + strip.columns.start
            beats.append(one_beat({"sums": sums}, f"the rows from {top}, column {left}"))
    return Beats.joined(beats)


def queued_records(run: Run, framed: Iterable[bytes]) -> Queues:
    queues = defaultdict(list)
    for record in framed:
        queues[queue_of(record),].append((_record_name(run, record), record))
    return Queues(("queue",), {key: Messages(each) for key, each in queues.items()})


def _record_name(run: Run, record: bytes) -> str:
    kind, address = records.file_order(record)
    resolution, strip, row, band = Place.at(address)
    name, rows = f"the {Kind(kind).name.lower().replace('_', '-')} record", nodata.ROWS
    if kind == Kind.PACKET:
        name, rows = f"resolution {resolution}'s packet", run.coding.packet_height(resolution)
    top, left = run.origin[0] + row * rows, run.origin[1] + strip * run.coding.strip_width
    return f"{name} of band {band}, from row {top}, column {left}"


def settings(run: Run) -> dict[str, Any]:
    """The fields of `layouts.SETTINGS` that matter to a run."""
    coding, (stand_in, despeckle, tables) = run.coding, run.options
    group = range(coding.bands)[coding.groups[run.group]]
    unchanged = "signed", "levels", "strip_width", "continued"
    fields = {name: getattr(coding, name) for name in unchanged} | {
        "encode": not run.repairs,
        "last_x": coding.width - 1,
        "last_y": coding.height - 1,
        "last_input_y": coding.height - 1 + TABLE_ROWS * (tables is not None),
        "min_sample": coding.sample_range[0],
        "max_sample": coding.sample_range[1],
        "first_lane": run.first_band % LANES,
        "active_lanes": (1 << len(run.bands)) - 1,
        "fill_bands": 0 if coding.fill is None else (1 << len(group)) - 1,
        "fill": coding.fill or 0,
    }
    if run.repairs:
        options = {"corrected": tables is not None, "despeckle": despeckle}
        return fields | options | {"stand_in": stand_in[: len(group)]}
    return fields | {
        **{name: getattr(coding, name) for name in ("level_shift", "planes", "cloud_floor")},
        "blank": run.blank_cells is not None,
        "stand_in": [coding.blank_values[band] if coding.blank_values else 0 for band in group],
        "bias": [coding.bin_bias(band) for band in group],
        "reciprocal": [registers.reciprocal(coding.bin_width(band)) for band in group],
        "colour_transform": coding.colour_transform and run.group == 0,
        "dropped": [[coding.dropped(b, n) for n in range(coding.subbands)] for b in run.bands],
        "group": run.group,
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
