"""The chosen layers' samples, as integers of one type with one no-data value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cloudsieve.errors import BadInput
from cloudsieve.mission import Camera
from cloudsieve.scenes.frame_store import Pixels, store_rows
from cloudsieve.scenes.reading.conversion import plan_conversion
from cloudsieve.scenes.reading.raw import RawFrame
from cloudsieve.scenes.reading.source import Layer, Source
from cloudsieve.scenes.reading.validity import plan_filling, read_blocks, sample_range
from cloudsieve_golden.coding.parameters import MAX_ROWS, MAX_SIDE, MIN_DEPTH

_CODED_TYPES = ("uint8", "int8", "uint16", "int16")


@dataclass(frozen=True)
class Loaded:
    """``unit`` is the stored value of one step of the samples."""

    pixels: Pixels
    depth: int
    fill: int | None
    unit: float = 1.0
    note: str | None = None


def require_one_grid(source: Source, layers: Sequence[Layer]) -> None:
    """Refuse layers that differ in size or place, or that are too large."""
    first = layers[0]
    for layer in layers:
        if layer.shape != first.shape:
            sizes = (f"{x.label} is {x.shape[1]} x {x.shape[0]}" for x in (first, layer))
            raise BadInput(f"the bands of {source.name} differ: {' but '.join(sizes)}")
        if layer.lies_apart_from(first):
            raise BadInput(f"{first.path} and {layer.path} do not cover the same ground")
    height, width = first.shape
    if width > MAX_SIDE or height > MAX_ROWS:
        raise BadInput(
            f"{source.name} is {width:,} x {height:,} pixels; "
            f"the limit is {MAX_SIDE:,} across and {MAX_ROWS:,} down"
        )


def load(source: Source, layers: Sequence[Layer], camera: Camera) -> Loaded:
    if layout := source.raw_layout:
        frame = RawFrame(layers[0].path, layout, [layer.index - 1 for layer in layers])
        frame.check()
        allowed, fill = sample_range(layout.depth, layout.dtype), camera.no_data
        return Loaded(frame, layout.depth, fill if fill is not None and fill in allowed else None)
    layers = [replace(x, no_data=camera.no_data) if x.no_data is None else x for x in layers]
    shape, kinds = (len(layers), *layers[0].shape), {layer.dtype for layer in layers}
    kind = kinds.pop() if len(kinds) == 1 else np.result_type(*kinds).name
    if kind not in _CODED_TYPES:
        conversion = plan_conversion(source.name, kind, read_blocks(layers))
        pixels = store_rows(shape, conversion.dtype, map(conversion.apply, read_blocks(layers)))
        return Loaded(pixels, 16, conversion.fill, conversion.unit, conversion.note)
    stated = max(layer.depth or camera.depth or 16 for layer in layers)
    depth = min(max(stated, MIN_DEPTH), 8 * np.dtype(kind).itemsize)
    filling = plan_filling(source.name, layers, np.dtype(kind), depth)
    pixels = store_rows(shape, filling.dtype, map(filling.apply, read_blocks(layers)))
    return Loaded(pixels, filling.depth, filling.fill, note=filling.note)
