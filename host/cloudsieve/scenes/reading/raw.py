"""Raw frames, laid out as the mission file's camera says, and read where they lie."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.mission import Camera
from cloudsieve.scenes.frame_store import Window, window_of
from cloudsieve.scenes.reading.raw_layout import Bytes, RawLayout
from cloudsieve.scenes.reading.source import Layer, Source
from cloudsieve.scenes.reading.validity import require_depth

RAW_SUFFIXES = (".raw", ".bin", ".dat")
# Mapped pages count as the process's memory, so only this much is mapped at a time.
_MAPPED_BYTES = 32 << 20


def is_raw(path: Path) -> bool:
    """With an ENVI header beside it, such a file describes itself, and GDAL reads it."""
    headers = (name + suffix for name in (path.stem, path.name) for suffix in (".hdr", ".HDR"))
    described = any(path.with_name(header).exists() for header in headers)
    return path.suffix.lower() in RAW_SUFFIXES and not described


def camera_layout(camera: Camera) -> RawLayout | None:
    """None unless the camera describes raw frames. The height is 0 if each frame has its own."""
    bands = 1 if camera.bayer else len(camera.bands or ())
    has_height = camera.height or camera.interleave != "band"
    if not (bands and camera.depth and camera.width and has_height):
        return None
    keys = camera.model_dump(include={key.name for key in fields(RawLayout)})
    keys.update(bands=bands, height=camera.height or 0)
    return RawLayout(**keys)


def open_raw(path: Path, camera: Camera) -> Source:
    names = ("",) if camera.bayer else camera.bands or ()
    if not (layout := camera_layout(camera)):
        raise BadInput(
            f"{path} is a raw frame: give --mission with width, height, depth and bands "
            "under [camera] (`cloudsieve init` writes one)"
        )
    layout = _fitted(layout, path)
    shape, dtype = (layout.height, layout.width), layout.dtype.name
    layers = tuple(
        Layer(path, index, name, shape, dtype, depth=camera.depth)
        for index, name in enumerate(names, 1)
    )
    return Source(path.stem, layers, (path,), raw_layout=layout)


def _fitted(layout: RawLayout, path: Path) -> RawLayout:
    """The layout, with the height that the file gives if it had none. The sizes must agree."""
    needed, size = layout.line_header_bytes + layout.sample_bytes, path.stat().st_size
    if layout.stride < needed:
        raise BadInput(
            f"row_bytes under [camera] is {layout.stride:,}, but a row needs {needed:,}: "
            f"{layout.line_header_bytes:,} of line header and {layout.sample_bytes:,} of samples"
        )
    lines = layout.height or max(round((size - layout.header_bytes) / layout.line_bytes), 1)
    fitted = replace(layout, height=lines)
    if size != fitted.file_bytes:
        nearest = "" if layout.height else " for the nearest whole number of lines"
        raise BadInput(
            f"{path} has {size:,} bytes, but the mission's camera gives {fitted.file_bytes:,}"
            f"{nearest} ({layout.width} x {lines}, {layout.bands} bands of {layout.depth} bits, "
            f"packing {layout.packing}, {layout.stride:,} bytes a row)"
        )
    return fitted


class RawFrame:
    """Some of a raw file's bands, unpacked as they are sliced."""

    def __init__(self, path: Path, layout: RawLayout, bands: Sequence[int]) -> None:
        self._path, self._layout, self._bands = path.absolute(), layout, bands
        self.shape, self.dtype = (len(bands), layout.height, layout.width), layout.dtype

    def __getitem__(self, key: Window) -> NDArray[Any]:
        bands, rows, columns = window_of(key, self.shape)
        size = len(bands), rows.stop - rows.start, columns.stop - columns.start
        block = np.empty(size, self.dtype)
        for plane, band in zip(block, bands, strict=True):
            for line, data in self._mapped(self._bands[band], rows):
                out = plane[line - rows.start :][: len(data)]
                self._layout.unpack(data, self._bands[band], columns, out)
        return block

    def check(self) -> None:
        """Refuse a frame whose words have bits set outside the depth, since they would be lost."""
        layout = self._layout
        if layout.packed or layout.depth == 8 * self.dtype.itemsize:
            return
        for band in self._bands:
            for _, data in self._mapped(band, slice(0, layout.height)):
                words = layout.words(data, band, slice(None))
                if not layout.spare_low_bits:
                    require_depth(words, layout.depth, self._path.stem)
                elif np.bitwise_or.reduce(words, axis=None) & (1 << layout.spare_low_bits) - 1:
                    raise BadInput(
                        f"{self._path} has bits set below the top {layout.depth} of its words; "
                        "check packing and byte_order under [camera], or keep them with depth = 16"
                    )

    def _mapped(self, band: int, rows: slice) -> Iterator[tuple[int, Bytes]]:
        """Runs of a band's lines: the first one's number, and (lines, bytes of samples)."""
        layout = self._layout
        step, run = layout.line_step, max(1, _MAPPED_BYTES // layout.line_step)
        for line in range(rows.start, rows.stop, run):
            shape = min(run, rows.stop - line), layout.sample_bytes
            length = (shape[0] - 1) * step + shape[1]
            try:
                data = np.memmap(self._path, np.uint8, "r", layout.line_start(band, line), length)
            except ValueError:
                raise BadInput(f"{self._path} became shorter while it was being read") from None
            yield line, np.ndarray(shape, np.uint8, data, strides=(step, 1))
