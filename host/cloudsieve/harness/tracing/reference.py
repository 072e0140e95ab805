"""What every stream between the core's components should carry in one pass."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.harness import stages
from cloudsieve.harness.rtl import traffic
from cloudsieve.harness.rtl.beats import Beats, Expected, Fields, Queues
from cloudsieve.harness.rtl.traffic import Origin, raster
from cloudsieve.harness.tracing.passes import Pass
from cloudsieve_golden.coding import encoder, wavelet
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats import records
from cloudsieve_golden.screening import cells, survey
from cloudsieve_hdl.layouts import TABLE_ROWS

_PASS_2_SETTINGS = (
    *("bias", "reciprocal", "cloud_floor", "level_shift", "colour_transform", "planes"),
    *("dropped", "group", "stamp"),
)
Streams = Iterator[tuple[str, Beats]]  # the ports that carry these beats, separated by spaces


def expected_traffic(run: Pass, strips: int, announced: Fields) -> Mapping[str, Expected]:
    """By port, for the first ``strips`` strips. A port that is not listed should carry nothing.

    The block buffer chooses the order of its precincts, so that is taken from those ``announced``.
    """
    found: dict[str, Expected] = {"registers.settings": traffic.one_beat(_settings(run))}
    by_port = defaultdict(list)
    precincts: dict[records.Place, list[traffic.Block]] = {}
    for index, columns in enumerate(run.strips[:strips]):
        origin = run.origin[0], run.origin[1] + columns.start
        kept = survey.windows(run.coding)[index].kept if run.repairs else None
        geometry = traffic.strip(run.coding, columns, kept) | {"index": index}
        place = f"the strip from column {origin[1]}"
        by_port["sequencer.strip"].append(traffic.one_beat(geometry, place))
        if run.repairs:
            streams = _pass_1(run, run.repairs, columns, origin)
        else:
            streams = _pass_2(run, index, origin, precincts)
        for ports, beats in streams:
            by_port[ports].append(beats)
    for ports, parts in by_port.items():
        found |= dict.fromkeys(ports.split(), Beats.joined(parts))
    if run.repairs:
        return found | {"tap.o": _cell_words(run, run.repairs, strips)}
    return found | _no_data(run, strips) | _coded(run, strips, precincts, announced)


def _settings(run: Pass) -> dict[str, Any]:
    fields = traffic.settings(run.coding, run.group)
    if not run.repairs:
        return fields | {"encode": 1, "blank": run.blank_cells is not None}
    stand_in, despeckle, tables = run.repairs
    return {name: value for name, value in fields.items() if name not in _PASS_2_SETTINGS} | {
        "encode": 0,
        "last_input_y": run.coding.height - 1 + TABLE_ROWS * (tables is not None),
        "stand_in": stand_in[: run.coding.surveyed_bands],
        "corrected": tables is not None,
        "despeckle": despeckle,
    }


def _admitted(coding: Coding, rows: NDArray[Any], origin: Origin) -> Beats:
    """``rows`` may begin with the tables, whose 16 bits are compared with the fill value too."""
    missing = ((rows - (coding.fill or 0)).astype(np.uint16) == 0) & (coding.fill is not None)
    tables, width = rows.shape[1] - coding.height, rows.shape[2]
    beats = raster(rows, (origin[0] - tables, origin[1]), missing=missing)

    def place(beat: int) -> str:
        row, column = divmod(beat, width)
        if row >= tables:
            return beats.place(beat)
        return f"the {('gain', 'offset')[row]} of column {origin[1] + column}"

    return replace(beats, place=place)


def _levels(
    consumer: str, pyramid: list[NDArray[Any]], cloudy: NDArray[np.bool_], origin: Origin
) -> Streams:
    for index, values in enumerate(pyramid):
        beats = traffic.level(index + 1, values.copy(), cloudy, origin)
        yield f"transform.o__{index} {consumer}.levels__{index}", beats


def _pass_1(run: Pass, repairs: stages.Repairs, columns: slice, origin: Origin) -> Streams:
    coding = run.coding
    samples = coding.read(run.pixels, columns, coding.groups[0])
    missing = coding.missing(samples)
    corrected, filled, median = stages.repaired(coding, samples, columns, repairs)
    tables = (repairs.tables.gain, repairs.tables.offset) if repairs.tables else ()
    rows = np.hstack([*(table[: len(samples), None, columns] for table in tables), samples])
    yield "intake.o corrector.i", _admitted(coding, rows, origin)
    yield "corrector.o filler.i", raster(corrected, origin, missing=missing)
    yield "filler.o despeckler.i", raster(filled, origin, missing=missing)
    speckle, clear = filled - median, np.zeros_like(missing)
    yield "despeckler.o tap.pixels", raster(median, origin, speckle=speckle, missing=missing)
    yield "transform.i", raster(median, origin, cloudy=clear)
    yield from _levels("tap", wavelet.forward(median, coding.wavelet, coding.levels), clear, origin)


def _cell_words(run: Pass, repairs: stages.Repairs, strips: int) -> Queues:
    surveyed = survey.survey(run.coding, run.pixels, *repairs)
    count = sum(surveyed.valid[:, each.cells].size for each in survey.windows(run.coding)[:strips])
    return traffic.cell_words(run.coding, surveyed, repairs.despeckle, run.origin, count)


def _pass_2(
    run: Pass, strip: int, origin: Origin, precincts: dict[records.Place, list[traffic.Block]]
) -> Streams:
    """Also adds the strip's ``precincts``."""
    coding, columns = run.coding, run.strips[strip]
    samples, group = coding.read(run.pixels, columns), coding.groups[run.group]
    blank, cloudy = (
        np.zeros(samples.shape[1:], bool)
        if flags is None
        else cells.expand(coding, flags, columns=columns)
        for flags in (run.blank_cells, run.cloud_cells if coding.cloud_floor else None)
    )
    bins, blanked, components = stages.prepared(coding, samples, blank)
    lister = " no_data.i" * (coding.fill is not None)
    yield "intake.o divider.i" + lister, _admitted(coding, samples[group], origin)
    yield "divider.o blanker.i", raster(bins[group], origin)
    yield "blanker.o colour.i", raster(blanked[group], origin, cloudy=cloudy)
    yield "colour.o transform.i", raster(components[group], origin, cloudy=cloudy)
    pyramid = wavelet.forward(components, coding.wavelet, coding.levels)
    yield from _levels("blocks", [level[group] for level in pyramid], cloudy, origin)
    encoder.apply_cloud_floor(coding, pyramid, cloudy)
    precincts |= traffic.precincts_of(coding, pyramid, strip, origin, run.group)


def _no_data(run: Pass, strips: int) -> dict[str, Expected]:
    coding, (top, left) = run.coding, run.origin
    if coding.fill is None:
        return {}
    listed = traffic.no_data(
        (coding.read(run.pixels, s, coding.groups[run.group]) == coding.fill, (top, left + s.start))
        for s in run.strips[:strips]
    )
    ends = "no_data.", "writer.no_data_"
    return {end + name: beats for name, beats in listed.items() for end in ends}


def _coded(
    run: Pass, strips: int, precincts: dict[records.Place, list[traffic.Block]], announced: Fields
) -> dict[str, Expected]:
    coding, blocks = run.coding, traffic.announced_blocks(precincts, announced)
    found: dict[str, Expected] = dict.fromkeys(
        ("blocks.precincts", "writer.precincts"), traffic.announcements(coding, precincts)
    )
    found["blocks.o"] = traffic.columns(blocks)
    for lane in range(len(range(coding.bands)[coding.groups[run.group]])):
        found[f"coder{lane}.i"] = traffic.columns(blocks, lane)
        found[f"coder{lane}.o"] = found[f"writer.segments__{lane}"] = traffic.segments(blocks, lane)
    framed = (
        record
        for record in run.golden_records()
        if records.Place.at(records.file_order(record)[1]).strip < strips
    )
    return found | {"writer.o": traffic.queued_records(coding, framed, run.origin)}
