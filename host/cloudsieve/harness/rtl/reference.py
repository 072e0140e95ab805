"""What each stream of each component should carry in one run, by the golden stages.

A port of pixels, of levels or of listed records follows from its stage with no word about it here.
"""

from dataclasses import replace

import numpy as np
from amaranth.hdl import ShapeLike

from cloudsieve.errors import LinkError, Mismatch
from cloudsieve.fpga import streams
from cloudsieve.fpga.port import CorePort
from cloudsieve.harness.rtl import catalogue, traffic
from cloudsieve.harness.rtl.beats import Beats, Expected, Fields, Queues, fields_of
from cloudsieve.harness.runs import Run
from cloudsieve_golden.coding import encoder
from cloudsieve_golden.coding.parameters import LANES
from cloudsieve_golden.screening import survey
from cloudsieve_golden.stages import Strip
from cloudsieve_hdl import layouts


def core_output(run: Run) -> tuple[str, ShapeLike, Queues]:
    """The AXI stream on which a run's output leaves, its payload, and what it should carry."""
    if run.repairs:
        return "m_axis_cells", layouts.CELL, traffic.cell_words(run, len(run.strips))
    return "m_axis_records", layouts.RECORD_BEAT, traffic.queued_records(run, _records_of(run))


def _records_of(run: Run) -> list[bytes]:
    return run.share_of(encoder.encode(run.coding, run.pixels, run.blank_cells, run.cloud_cells))


def is_right_on(run: Run, core: CorePort) -> bool:
    try:
        output = run.on(core)
        if run.repairs:
            words = np.frombuffer(output, "<u4").tolist()
            return not traffic.cell_words(run, len(run.strips)).first_wrong(layouts.CELL, words)
        return streams.file_records(output) == _records_of(run)
    except (LinkError, Mismatch):
        return False


def expected_traffic(run: Run, strips: int, announced: Fields) -> dict[str, Expected]:
    """By port, for the first ``strips`` strips. A port that is not listed should carry nothing."""
    geometries = []
    for index, columns in enumerate(run.strips[:strips]):
        kept = survey.windows(run.coding)[index].kept if run.repairs else None
        geometry = traffic.strip(run.coding, columns, kept) | {"index": index}
        place = f"the strip from column {run.origin[1] + columns.start}"
        geometries.append(traffic.one_beat(geometry, place))
    found: dict[str, Expected] = {
        "registers.settings": traffic.one_beat(traffic.settings(run)),
        "sequencer.strip": Beats.joined(geometries),
    }
    for name in (stage.name for stage in run.stages):
        for lane in range(len(run.bands)) if name == "coder" else [None]:
            ports = ports_of(run, name, strips, announced, lane or 0).items()
            found |= {f"{name}{'' if lane is None else lane}.{port}": each for port, each in ports}
    return found


def ports_of(
    run: Run, name: str, strips: int, announced: Fields | None = None, lane: int = 0
) -> dict[str, Expected]:
    """The streams of one component. There is a coder for each ``lane``.

    The block buffer chooses the order of its precincts, so that is taken from any ``announced``.
    """
    at = [stage.name for stage in run.stages].index(name)
    before, after = (
        [run.strip(index, columns, stages) for index, columns in enumerate(run.strips[:strips])]
        for stages in (at, at + 1)
    )
    ports = catalogue.streams_of(catalogue.signature_of(name, run.build))
    found: dict[str, Expected] = {}
    if "records" in ports:
        pairs = zip(before, after, strict=True)
        made = run.share_of(
            [each for old, new in pairs for each in new.records[len(old.records) :]]
        )
        if not made:  # It is then given no pixels.
            return found
        found |= traffic.listed(run, made)
    for port, stream in ports.items():
        if "values[0]" in fields_of(stream.shape):
            own = after if stream.is_output else before
            found[port] = Beats.joined([_pixels(run, strip, stream) for strip in own])
        elif port.endswith("_records"):
            source = port.removesuffix("_records")
            given = ports_of(run, source, strips)
            found |= {f"{source}_{n}": given[n] for n in ("records", "entries") if given}
    if name == "blanker":
        rows = (
            row for chunk in streams.pass_chunks(run.writes, run.inputs) for row in chunk.mask_rows
        )
        found["mask"] = Beats.of(
            {"value": np.array([int.from_bytes(r, "little") for r in rows], object)}
        )
    elif name == "checksummer":
        found["checksums"] = traffic.checksums(run, after)
    elif name == "tap":
        found["o"] = traffic.cell_words(run, strips)
    elif name in ("blocks", "coder", "writer"):
        found |= _coded(run, name, after, announced, lane)
    return found


def _pixels(run: Run, strip: Strip, stream: catalogue.Stream) -> Beats:
    """As much of a strip as the stream has fields for."""
    fields, origin = fields_of(stream.shape), (run.origin[0], run.origin[1] + strip.columns.start)
    group = run.coding.groups[run.group]
    bands = group if f"values[{LANES - 1}]" in fields else slice(run.bands.start, run.bands.stop)
    if stream.item is not None:
        if stream.item >= len(strip.levels):
            return Beats({})
        return traffic.level(
            stream.item + 1, strip.levels[stream.item][bands], strip.cloudy, origin
        )
    values, missing, above = strip.values[bands], strip.missing[group], 0
    if strip.tables:  # Their 16 bits are compared with the fill value too.
        tables = np.stack(
            [t[bands, strip.columns] for t in (strip.tables.gain, strip.tables.offset)], 1
        )
        is_fill = (tables - (run.coding.fill or 0)).astype(np.uint16) == 0
        missing = np.hstack([is_fill & (run.coding.fill is not None), missing])
        values, above = np.hstack([tables, values]), layouts.TABLE_ROWS
    more = {"cloudy": strip.cloudy} if "cloudy" in fields else {}
    if "missing" in fields:
        more["missing"] = missing if fields["missing"].width > 1 else strip.lacking
    speckle = {"speckle": strip.speckle[bands]} if "speckle[0]" in fields else {}
    beats = traffic.raster(values, (origin[0] - above, origin[1]), **more, **speckle)

    def place(beat: int) -> str:
        row, column = divmod(beat, values.shape[2])
        if row >= above:
            return beats.place(beat)
        return f"the {('gain', 'offset')[row]} of column {origin[1] + column}"

    return replace(beats, place=place)


def _coded(
    run: Run, name: str, strips: list[Strip], announced: Fields | None, lane: int
) -> dict[str, Expected]:
    precincts = {at: b for strip in strips for at, b in traffic.precincts_of(run, strip).items()}
    if announced is None:
        blocks = [block for each in precincts.values() for block in each]
        told = [traffic.announcement(run.coding, *each) for each in precincts.items()]
        order: Expected = Beats.joined(told)
    else:
        blocks = traffic.announced_blocks(precincts, announced)
        order = traffic.announcements(run.coding, precincts)
    if name == "blocks":
        return {"precincts": order, "o": traffic.columns(blocks)}
    if name == "coder":
        return {"i": traffic.columns(blocks, lane), "o": traffic.segments(blocks, lane)}
    framed = run.share_of([record for strip in strips for record in strip.records])
    segments = {f"segments__{n}": traffic.segments(blocks, n) for n in range(len(run.bands))}
    given = {"precincts": order, "checksums": traffic.checksums(run, strips), **segments}
    return {**given, "o": traffic.queued_records(run, framed)}
