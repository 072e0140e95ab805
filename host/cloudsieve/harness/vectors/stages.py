"""The arrays of one case, stage by stage."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.fpga import streams
from cloudsieve.harness.runs import Run
from cloudsieve_golden import cases, features
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding import encoder, gains
from cloudsieve_golden.coding.budget import queue_of
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.coding.parameters import Coding, Frame
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.model import Model
from cloudsieve_golden.screening import cells, decision
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_golden.screening.survey import Survey, survey
from cloudsieve_golden.stages import Repairs

_GRID = ("cell row", "cell column")
_PICTURE = ("band", "row", "column")
_CELL_QUEUES, _RECORD_QUEUES = 32, 8


class Vector(NamedTuple):
    """``expected`` is False for an input."""

    values: NDArray[Any]
    axes: tuple[str, ...]
    expected: bool = True


class Case(NamedTuple):
    coding: Coding
    vectors: dict[str, Vector]


def corner_cases(seed: int, name: Wavelet, levels: int) -> Iterator[tuple[str, Case]]:
    rng = np.random.default_rng(seed)

    def coding(width: int, height: int, bands: int = 4, **more: Any) -> Coding:
        more = {"depth": 16, "colour_transform": bands > 2} | more
        return Coding(width, height, bands, wavelet=name, levels=levels, **more)

    def noise(of: Coding) -> NDArray[np.int64]:
        return rng.integers(*of.sample_range, (of.bands, of.height, of.width), endpoint=True)

    worst = 65535 * (cases.worst_pattern(name, levels) > 0)
    board = 65535 * (np.indices((19, 21)).sum(axis=0) % 2)
    noisy = {
        "one-pixel": coding(1, 1),
        "one-column": coding(1, 37, 1, depth=8),
        "one-row": coding(37, 1, 2, depth=12, signed=True),
        "noise": coding(23, 35),
        "strips": coding(131, 9, 3, depth=10, strip_width=64),
        "lossy": gains.quantised(coding(21, 19), 700),
    }
    filled = coding(21, 11, fill=0)
    made = {title: (each, noise(each)) for title, each in noisy.items()} | {
        "flat": (coding(20, 20), np.full((4, 20, 20), 1234)),
        "checkerboard": (coding(21, 19), np.stack([board, 65535 - board, board, board])),
        "largest": (coding(len(worst), len(worst), 3), np.stack([worst, 65535 - worst, worst])),
        "no-data": (filled, noise(filled) * (rng.random((11, 21)) < 0.8)),
    }
    for title, (each, pixels) in made.items():
        marks = (rng.random(cells.shape(each)) < 0.4) & (title in ("strips", "no-data"))
        yield title, _corner_case(each, Repairs([100] * each.bands), streams.Inputs(pixels, marks))

    flawed = coding(70, 6, depth=12, strip_width=64, fill=0)
    with_options = {
        "flawed-detector": flawed,
        "tall-hole": coding(2, 270, 1, depth=8, fill=0),
        "seven-bands": coding(19, 9, 7, depth=12, fill=0),
        "error-bound": coding(21, 11, signed=True, fill=-9, max_error=(0, 1, 8, 255)),
        "segment": coding(21, 32, 3, part=5, continued=True),
        "byte-budget": gains.quantised(coding(37, 19, cloud_floor=2, blank_values=(9,) * 4), 9000),
    }
    for title, each in with_options.items():
        pixels = noise(each)
        if each.fill is not None:
            pixels[rng.random(pixels.shape) < 0.1] = pixels[:, 250:, 0] = each.fill
        marks, cloud = rng.random((2, *cells.mask_shape(each))) < 0.4
        tables = cases.random_tables(rng, each) if each is flawed else None
        repairs = Repairs([100] * each.bands, each is flawed, tables)
        yield title, _corner_case(each, repairs, streams.Inputs(pixels, marks, cloud, tables))


def _corner_case(coding: Coding, repairs: Repairs, inputs: streams.Inputs) -> Case:
    surveyed = survey(coding, inputs.pixels, *repairs)
    vectors = _pass_1_vectors(coding, repairs, inputs.pixels, surveyed)
    return Case(coding, vectors | _pass_2_vectors(coding, inputs))


def scene_case(
    capture: Capture, pixels: NDArray[Any], model: Model, tables: ColumnTables | None
) -> Case:
    """Both processors' stages. The scene is never dropped, so that pass 2 has vectors too."""
    capture = replace(capture, max_cloud=1.0)
    repairs = Repairs(decision.stand_in(capture), decision.despeckles(model), tables)
    surveyed = survey(capture.coding, pixels, *repairs)
    screened = decision.screen(capture, surveyed, model)
    vectors = _pass_1_vectors(capture.coding, repairs, pixels, surveyed)
    inputs = streams.Inputs(pixels, screened.blank_cells, screened.cloud_cells)
    vectors |= _pass_2_vectors(capture.coding, inputs)
    if screened.verdict.screened:
        planes = features.features(capture, surveyed, model.declaration.inputs)
        vectors["features"] = Vector(planes, ("plane", *_GRID))
        vectors["network"] = Vector(model.network.run(planes), ("channel", *_GRID))
    vectors["classes"] = Vector(screened.classes, _GRID)
    vectors["arm_records"] = Vector(np.frombuffer(b"".join(screened.records), np.uint8), ("byte",))
    return Case(capture.coding, vectors)


def _pass_1_vectors(
    coding: Coding, repairs: Repairs, pixels: Frame, surveyed: Survey
) -> dict[str, Vector]:
    stand_in, despeckle, tables = repairs
    stored = pixels[:, :, :].astype("<i2" if coding.signed else "<u2")
    vectors = {
        "pixels": Vector(stored, _PICTURE, False),
        "mll": Vector(surveyed.mll, ("band", *_GRID)),
        "texture": Vector(surveyed.texture, ("level", "band", *_GRID)),
        "valid": Vector(surveyed.valid, _GRID),
    }
    if tables:
        vectors["gains"] = Vector(tables.gain, ("band", "column"), False)
        vectors["offsets"] = Vector(tables.offset, ("band", "column"), False)
    if despeckle:
        vectors["speckle"] = Vector(surveyed.speckle, ("band", *_GRID))
    vectors |= _stage_vectors(Run(coding, pixels, repairs))

    settings = registers.survey_settings(coding, stand_in, despeckle, tables is not None)
    given = streams.cell_words(coding, surveyed, despeckle)
    words = [given.get(queue, np.empty(0, "<u4")) for queue in range(_CELL_QUEUES)]
    vectors |= _port_inputs("pass1", settings, streams.Inputs(pixels, tables=tables))
    del vectors["pass1_mask"]
    return vectors | _queued("pass1_cells", "word", words)


def _pass_2_vectors(coding: Coding, inputs: streams.Inputs) -> dict[str, Vector]:
    pixels, marks, cloud, _ = inputs
    assert marks is not None
    vectors = {"blank_cells": Vector(marks.astype(np.uint8), _GRID, False)}
    if coding.cloud_floor and cloud is not None:
        vectors["cloud_cells"] = Vector(cloud.astype(np.uint8), _GRID, False)
    vectors |= _stage_vectors(Run(coding, pixels, None, marks, cloud))

    framed = [bytearray() for _ in range(_RECORD_QUEUES)]
    for record in encoder.encode(coding, pixels, marks, cloud):
        framed[queue_of(record)] += record
    vectors |= _port_inputs("pass2", registers.encode_settings(coding, bool(marks.any())), inputs)
    return vectors | _queued("pass2_records", "byte", [np.frombuffer(q, np.uint8) for q in framed])


def _stage_vectors(run: Run) -> dict[str, Vector]:
    """The strips side by side, after each stage that has a vector. Only its last pass gives one."""
    arrays = defaultdict(list)
    for count, stage in enumerate(run.stages, 1):
        if stage.vector and stage.is_used(run) and stage.passes[-1] == run.number:
            for index, columns in enumerate(run.strips):
                strip = run.strip(index, columns, count)
                levels = {f"{stage.vector}{n}": level for n, level in enumerate(strip.levels, 1)}
                for name, values in (levels or {stage.vector: strip.values}).items():
                    arrays[name].append(values)
    return {name: Vector(np.dstack(strips), _PICTURE) for name, strips in arrays.items()}


def _port_inputs(
    name: str, settings: registers.Settings, inputs: streams.Inputs
) -> dict[str, Vector]:
    chunks = [c for each in registers.passes(settings) for c in streams.pass_chunks(each, inputs)]
    beats, mask, _ = zip(*chunks, strict=True)
    return {
        f"{name}_writes": Vector(np.array(settings, "<u4"), ("write", "field"), False),
        f"{name}_pixels": Vector(np.concatenate(beats), ("beat",), False),
        f"{name}_mask": Vector(np.concatenate(mask), ("beat", "byte"), False),
    }


def _queued(name: str, unit: str, queues: list[NDArray[Any]]) -> dict[str, Vector]:
    starts = np.cumsum([0, *map(len, queues)]).astype("<u4")
    return {
        name: Vector(np.concatenate(queues), (unit,)),
        f"{name}_starts": Vector(starts, ("queue",), False),
    }
