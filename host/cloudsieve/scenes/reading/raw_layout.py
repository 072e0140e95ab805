"""Where each sample of a raw frame lies among its bytes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from cloudsieve.scenes.sensor.geometry import Geometry
from cloudsieve_golden import payload

if TYPE_CHECKING:
    from cloudsieve.mission import Packing

Bytes = NDArray[np.uint8]

_GIGE_BITS = 12  # Also for samples of 10.
_FPGA_PACKINGS = {
    "lsb-first": payload.Packing.LITTLE,
    "little": payload.Packing.LITTLE,
    "msb-first": payload.Packing.BIG,
    "big": payload.Packing.BIG,
    "mipi": payload.Packing.MIPI,
    "gige": payload.Packing.GIGE,
}


@dataclass(frozen=True)
class RawLayout:
    """A frame as the sensor wrote it: a header, then stored rows that lie `stride` bytes apart.

    A stored row is a line header, samples and padding. It holds one line of one band or, if they
    are interleaved by pixel, one line of every band. A Bayer mosaic is one band.
    """

    bands: int
    height: int
    width: int
    depth: int
    signed: bool = False
    interleave: Literal["band", "line", "pixel"] = "band"
    byte_order: Literal["little", "big"] = "little"
    packing: "Packing" = "none"
    header_bytes: int = 0
    line_header_bytes: int = 0
    row_bytes: int | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the unpacked samples."""
        return np.dtype(f"{'i' if self.signed else 'u'}{1 if self.depth == 8 else 2}")

    @property
    def packed(self) -> bool:
        return self.packing not in ("none", "msb-aligned") and self.depth != 8

    @property
    def stored_bits(self) -> int:
        """The room that one sample takes."""
        if not self.packed:
            return 8 * self.dtype.itemsize
        return _GIGE_BITS if self.packing == "gige" else self.depth

    @property
    def samples_per_pixel(self) -> int:
        """Within one stored row."""
        return self.bands if self.interleave == "pixel" else 1

    @property
    def sample_bytes(self) -> int:
        """The bytes of one stored row that hold samples."""
        samples = self.width * self.samples_per_pixel
        if self.packing == "mipi":
            samples += -samples % self._group_samples
        return -(-samples * self.stored_bits // 8)

    @property
    def stride(self) -> int:
        return self.row_bytes or self.line_header_bytes + self.sample_bytes

    @property
    def line_bytes(self) -> int:
        """Of one line of every band."""
        return self.stride * self.bands // self.samples_per_pixel

    @property
    def file_bytes(self) -> int:
        return self.header_bytes + self.height * self.line_bytes

    @property
    def line_step(self) -> int:
        """From one line of a band to its next."""
        return self.stride if self.interleave == "band" else self.line_bytes

    def line_start(self, band: int, line: int) -> int:
        """The offset of the first sample in the stored row that holds this line of this band."""
        rows_before = {"band": band * self.height, "line": band, "pixel": 0}[self.interleave]
        first = self.header_bytes + rows_before * self.stride + self.line_header_bytes
        return first + line * self.line_step

    def for_dma(self, bands: Sequence[int], geometry: Geometry) -> payload.FrameLayout:
        """The same bytes as the FPGA addresses them. ``bands`` gives each plane's stored band."""
        bits, scale = self.stored_bits, geometry.scale
        offsets, planes = geometry.band_offsets or [(0, 0)] * len(bands), []
        for band, position, (dy, dx) in zip(bands, geometry.positions, offsets, strict=True):
            line, place = (
                divmod(position, 2) if geometry.bayer else (0, band % self.samples_per_pixel)
            )
            planes.append(payload.BandLayout(self.line_start(band, line), place * bits, dx, dy))
        return payload.FrameLayout(
            width=self.width // scale,
            height=self.height // scale,
            row_bytes=self.line_step * scale,
            bands=tuple(planes),
            step_bits=bits * self.samples_per_pixel * scale,
            sample_bits=bits,
            low_bits=self.spare_low_bits,
            packing=_FPGA_PACKINGS[self.packing if self.packed else self.byte_order],
        )

    @property
    def _group_samples(self) -> int:
        """The fewest packed samples that fill whole bytes."""
        return 8 // math.gcd(self.stored_bits, 8)

    def words(self, rows: Bytes, band: int, columns: slice) -> NDArray[Any]:
        """A view of one band's whole words, in (lines, `sample_bytes`) that are not packed."""
        words = rows.view(self.dtype.newbyteorder("<" if self.byte_order == "little" else ">"))
        return words[:, band % self.samples_per_pixel :: self.samples_per_pixel][:, columns]

    @property
    def spare_low_bits(self) -> int:
        return self.stored_bits - self.depth if self.packing in ("msb-aligned", "gige") else 0

    def unpack(self, rows: Bytes, band: int, columns: slice, out: NDArray[Any]) -> None:
        """Fill ``out`` with some columns of one band, from (lines, `sample_bytes`) of its rows."""
        if not self.packed:
            out[:] = self.words(rows, band, columns)
            if self.spare_low_bits:
                out >>= self.spare_low_bits
            return
        group, spread = self._group_samples, self.samples_per_pixel
        group_bytes = group * self.stored_bits // 8
        # Columns that are a group apart have the same place in their groups.
        for phase in range(min(group, out.shape[1])):
            first_group, place = divmod((columns.start + phase) * spread + band % spread, group)
            wanted = out[:, phase::group]
            groups = rows[:, first_group * group_bytes :]
            byte = _byte_reader(groups, spread * group_bytes, wanted.shape[1])
            wanted[:] = self._sample_of_group(byte, place)
        if self.signed:
            out <<= 16 - self.depth
            out >>= 16 - self.depth

    def _sample_of_group(self, byte: Callable[[int], Bytes], place: int) -> NDArray[Any]:
        if self.packing in ("lsb-first", "msb-first"):
            return _bit_field(byte, place * self.depth, self.depth, self.packing == "msb-first")
        # The others give a sample's top eight bits a byte, and keep its low bits apart.
        low_bits = self.depth - 8
        if self.packing == "gige":
            top_byte, low_start = 2 * place, 8 + 4 * place
        else:
            top_byte, low_start = place, 8 * self._group_samples + place * low_bits
        low = _bit_field(byte, low_start, low_bits, False)
        return byte(top_byte).astype(np.uint16) << low_bits | low


def _byte_reader(rows: Bytes, step: int, count: int) -> Callable[[int], Bytes]:
    return lambda at: rows[:, at::step][:, :count]


def _bit_field(byte: Callable[[int], Bytes], start: int, bits: int, msb_first: bool) -> Any:
    spanned = range(start // 8, (start + bits - 1) // 8 + 1)
    highest, *others = spanned if msb_first else reversed(spanned)
    word: NDArray[Any] = byte(highest).astype(np.uint16 if len(spanned) < 3 else np.uint32)
    for at in others:
        word <<= 8
        word |= byte(at)
    word >>= -(start + bits) % 8 if msb_first else start % 8
    return word & (1 << bits) - 1
