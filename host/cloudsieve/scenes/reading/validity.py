"""A raster's samples with their validity, and the one value that marks the invalid ones."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.errors import RasterioError
from rasterio.windows import Window

from cloudsieve.errors import BadInput
from cloudsieve.scenes.reading.source import Layer
from cloudsieve_golden.coding.parameters import MAX_DEPTH

_ROWS_PER_BLOCK = 256


class Block(NamedTuple):
    """Some whole rows, as (layers, rows, width)."""

    values: NDArray[Any]
    invalid: NDArray[np.bool_]


def read_blocks(layers: Sequence[Layer]) -> Iterator[Block]:
    """The layers from top to bottom."""
    height, width = layers[0].shape
    if planes := [layer.samples for layer in layers if layer.samples is not None]:
        yield Block(np.stack(planes), np.stack([x.samples == x.no_data for x in layers]))
        return
    with ExitStack() as stack:
        files = [
            (stack.enter_context(rasterio.open(dataset)), list(group))
            for dataset, group in groupby(layers, key=lambda layer: layer.dataset)
        ]
        for top in range(0, height, _ROWS_PER_BLOCK):
            window = Window(0, top, width, min(_ROWS_PER_BLOCK, height - top))
            blocks = [_read(file, group, window) for file, group in files]
            yield (
                Block(*map(np.concatenate, zip(*blocks, strict=True))) if blocks[1:] else blocks[0]
            )


def _read(file: Any, layers: list[Layer], window: Window) -> Block:
    try:
        values = file.read([layer.index for layer in layers], window=window)
        invalid = ~np.isfinite(values) if values.dtype.kind == "f" else np.zeros(values.shape, bool)
        for layer, plane, flags in zip(layers, values, invalid, strict=True):
            # GDAL's mask band, where there is one, ignores the no-data value.
            for value in {layer.no_data, layer.saturated} - {None}:
                with np.errstate(over="ignore"):
                    flags |= plane == value
            if layer.has_mask:
                flags |= file.read_masks(layer.index, window=window) == 0
            if layer.alpha:
                flags |= file.read(layer.alpha, window=window) == 0
    except RasterioError:
        raise BadInput(
            f"{file.name} is truncated or damaged: its pixels cannot be read "
            f"(failed in rows {window.row_off} to {window.row_off + window.height - 1})"
        ) from None
    return Block(values, invalid)


def is_true_alpha(layer: Layer) -> bool:
    """Whether a band with no name is a mask.

    The tag is not enough, since GDAL gives it to any fourth band of 8 bits, NIR included.
    """
    if layer.name or layer.colour != "alpha" or np.dtype(layer.dtype).kind != "u":
        return False
    opaque = (1 << (layer.depth or 8 * np.dtype(layer.dtype).itemsize)) - 1
    any_opaque = False
    for values, _ in read_blocks([layer]):
        if ((values != 0) & (values != opaque)).any():
            return False
        any_opaque |= bool(values.any())
    return any_opaque


def sample_range(depth: int, dtype: np.dtype[Any]) -> range:
    lowest = -(1 << depth - 1) if dtype.kind == "i" else 0
    return range(lowest, lowest + (1 << depth))


def require_depth(samples: NDArray[Any], depth: int, name: str) -> None:
    for extreme in (int(samples.min()), int(samples.max())) if samples.size else ():
        if extreme not in sample_range(depth, samples.dtype):
            raise BadInput(
                f"{name} holds the value {extreme}, which does not fit {depth} bits; "
                "check depth, signed, packing and byte_order under [camera]"
            )


@dataclass(frozen=True)
class Filling:
    """Integer samples as they are coded, with ``fill`` in place of the invalid ones."""

    name: str
    dtype: np.dtype[Any]
    depth: int
    fill: int | None
    note: str | None = None

    def apply(self, block: Block) -> NDArray[Any]:
        samples = block.values.astype(self.dtype, copy=False)
        if self.fill is not None:
            np.copyto(samples, self.fill, where=block.invalid)
        require_depth(samples, self.depth, self.name)
        return samples


def plan_filling(name: str, layers: Sequence[Layer], dtype: np.dtype[Any], depth: int) -> Filling:
    """Keep the layers' own no-data value if they share one; else find one that no sample has."""
    allowed = sample_range(depth, dtype)
    declared = {layer.no_data for layer in layers}
    masked = any(layer.has_mask or layer.alpha for layer in layers)
    if len(declared) == 1 and (value := declared.pop()) is not None and _holds(allowed, value):
        saturated = layers[0].saturated
        note = f"The product's value for saturation, {saturated}, is coded as no data."
        return Filling(name, dtype, depth, int(value), note if saturated else None)
    if not masked and all(layer.no_data is None and layer.saturated is None for layer in layers):
        return Filling(name, dtype, depth, None)
    unused, any_invalid = _unused_values(name, read_blocks(layers), allowed, depth)
    if not any_invalid:
        return Filling(name, dtype, depth, None)
    if unused.size:
        # An end of the range is least in the way of lossy coding.
        fill = int(
            unused[-1] if unused[0] != allowed[0] and unused[-1] == allowed[-1] else unused[0]
        )
        note = f"Samples that the file marks as invalid are coded as the no-data value {fill}."
        return Filling(name, dtype, depth, fill, note)
    if depth == MAX_DEPTH:
        raise BadInput(
            f"{name} has invalid samples, but its valid ones use all {len(allowed):,} values, so "
            "none is left to mark them; give the file a no-data value"
        )
    # The new values lie below the old, so the top value still means saturation.
    fill = allowed[0] - 1
    note = f"Valid samples use every value, so they are coded as signed, with {fill} for no data."
    return Filling(name, np.dtype(np.int16), depth + 1, fill, note)


def _holds(allowed: range, value: float) -> bool:
    return float(value).is_integer() and int(value) in allowed


def _unused_values(
    name: str, blocks: Iterable[Block], allowed: range, depth: int
) -> tuple[NDArray[np.int_], bool]:
    """The values that no valid sample has, and whether any sample is invalid."""
    used, any_invalid = np.zeros(len(allowed), bool), False
    for values, invalid in blocks:
        valid = values[~invalid]
        require_depth(valid, depth, name)
        used[valid] = True  # Negative samples index from the end.
        any_invalid |= valid.size < values.size
    candidates = np.array(allowed)
    return candidates[~used[candidates]], any_invalid
