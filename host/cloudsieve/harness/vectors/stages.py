"""The arrays of one case, stage by stage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.fpga import streams as frame_store
from cloudsieve_golden import cases, cells, encoder, features, gains, registers, screening, wavelet
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding import Coding
from cloudsieve_golden.lifting import Wavelet
from cloudsieve_golden.model import Model
from cloudsieve_golden.records import Kind, Place, file_order
from cloudsieve_golden.survey import Survey, survey

_GRID = ("cell row", "cell column")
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
        stand_in, blanked = [100] * each.bands, title in ("strips", "no-data")
        marks = (rng.random(cells.shape(each)) < 0.4) & blanked
        surveyed = survey(each, pixels, stand_in)
        yield title, Case(each, _fpga_vectors(each, pixels, stand_in, surveyed, marks))


def scene_case(capture: Capture, pixels: NDArray[Any], model: Model) -> Case:
    """Both processors' stages. The scene is never dropped, so that pass 2 has vectors too."""
    capture = replace(capture, max_cloud=1.0)
    coding, stand_in = capture.coding, screening.stand_in(capture)
    surveyed = survey(coding, pixels, stand_in)
    screened = screening.screen(capture, surveyed, model)
    vectors = _fpga_vectors(coding, pixels, stand_in, surveyed, screened.blank_cells)
    if screened.verdict.screened:
        planes = features.features(capture, surveyed, model.declaration.inputs)
        vectors["features"] = Vector(planes, ("plane", *_GRID))
        vectors["network"] = Vector(model.network.run(planes), ("channel", *_GRID))
    vectors["classes"] = Vector(screened.classes, _GRID)
    vectors["arm_records"] = Vector(np.frombuffer(b"".join(screened.records), np.uint8), ("byte",))
    return Case(coding, vectors)


def _fpga_vectors(
    coding: Coding,
    pixels: NDArray[Any],
    stand_in: Sequence[int],
    surveyed: Survey,
    marks: NDArray[np.bool_],
) -> dict[str, Vector]:
    picture = ("band", "row", "column")
    blanked = pixels.astype(np.int32) * ~cells.expand(coding, marks)
    components = encoder.to_components(coding, blanked)
    vectors = {
        "pixels": Vector(pixels.astype("<i2" if coding.signed else "<u2"), picture, False),
        "blank_cells": Vector(marks.astype(np.uint8), _GRID, False),
        "mll": Vector(surveyed.mll, ("band", *_GRID)),
        "texture": Vector(surveyed.texture, ("level", "band", *_GRID)),
        "valid": Vector(surveyed.valid, _GRID),
        "components": Vector(components, picture),
    }
    pyramids = [
        wavelet.forward(components[..., s], coding.wavelet, coding.levels) for s in coding.strips
    ]
    for level, strips in enumerate(zip(*pyramids, strict=True), 1):
        vectors[f"level{level}"] = Vector(np.concatenate(strips, axis=-1), picture)

    passes = (
        registers.survey_settings(coding, stand_in),
        registers.encode_settings(coding, bool(marks.any())),
    )
    for number, settings in enumerate(passes, 1):
        pieces = list(frame_store.pass_pieces(settings, pixels, marks))
        beats = np.concatenate([piece.pixels for piece in pieces])
        vectors[f"pass{number}_writes"] = Vector(
            np.array(settings, "<u4"), ("write", "field"), False
        )
        vectors[f"pass{number}_pixels"] = Vector(beats, ("beat",), False)
    mask = np.concatenate([piece.mask_rows for piece in pieces])
    vectors["pass2_mask"] = Vector(mask, ("beat", "byte"), False)

    words: list[NDArray[Any]] = [np.empty(0, "<u4")] * _CELL_QUEUES
    order, bits = frame_store.cell_order(coding), registers.CELL_BITS
    for (plane, band), grid in frame_store.planes_of(surveyed).items():
        queue = plane << bits["band"] | band
        values = grid.ravel()[order].astype(np.int64) % (1 << bits["value"])
        words[queue] = (values | queue << bits["value"]).astype("<u4")
    framed = [bytearray() for _ in range(_RECORD_QUEUES)]
    for record in encoder.encode(coding, pixels, marks):
        kind, address = file_order(record)
        framed[Place.at(address).resolution + (kind == Kind.PACKET)] += record
    for name, unit, queues in (
        ("pass1_cells", "word", words),
        ("pass2_records", "byte", [np.frombuffer(queue, np.uint8) for queue in framed]),
    ):
        vectors[name] = Vector(np.concatenate(queues), (unit,))
        starts = np.cumsum([0, *map(len, queues)]).astype("<u4")
        vectors[f"{name}_starts"] = Vector(starts, ("queue",), False)
    return vectors
