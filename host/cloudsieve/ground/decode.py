"""From a `.rhb` to a GeoTIFF or a standard codestream, each with its mask."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import RasterioError

from cloudsieve.errors import BadInput
from cloudsieve.files import marked, writing
from cloudsieve.ground.masks import Mask, is_decoded_mask, mask_writer
from cloudsieve.ground.rhb import RhbFile, open_rhb
from cloudsieve.ground.strips import Strip, decode_strip, sample_type
from cloudsieve.parallel import each_strip
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.bands import has_colour
from cloudsieve.scenes.capture import describe
from cloudsieve.scenes.geotiff import TILE, geotiff_writer
from cloudsieve.scenes.scene import Description
from cloudsieve.scenes.source import gdal
from cloudsieve_golden import codestream, records
from cloudsieve_golden.records import Kind, Place

_TIFF, _CODESTREAM = (".tif", ".tiff"), (".j2c", ".j2k", ".jhc")
_SOFTWARE = "cloudsieve decode"


@dataclass(frozen=True)
class Decoded:
    """``transcoded`` says that a codestream was coded anew, losslessly, from the picture."""

    image: Path
    mask: Path
    decision: str
    lossless: bool
    pixels: int
    incomplete_pixels: int
    blanked_pixels: int
    transcoded: bool


def decode(
    path: Path | str, out: Path | str, *, force: bool = False, progress: Progress = silent
) -> Decoded:
    """Write the best picture that the file gives to ``out``, and its mask to ``*.mask.tif``."""
    out = Path(out)
    mask_path = out.with_suffix(".mask.tif") if out.name else out
    if out.suffix.lower() not in _TIFF + _CODESTREAM:
        raise BadInput(f"--out must name a .tif or a .j2c file, not {out}")
    is_tiff = out.suffix.lower() in _TIFF
    outputs = {
        mask_path.name: is_decoded_mask,
        out.name: _is_picture if is_tiff else _is_codestream,
    }
    with open_rhb(path) as file, writing(out.parent, outputs, inputs=[path], force=force) as drafts:
        coding, about = file.coding, describe(file.header.capture)
        incomplete = blanked = 0
        with mask_writer(drafts / mask_path.name, about, coding, decoded=True) as write_mask:

            def strips() -> Iterator[Strip]:
                nonlocal incomplete, blanked
                progress("Decoding", 0)
                for strip in each_strip(coding, partial(decode_strip, file)):
                    write_mask(strip.columns.start, np.stack([strip.mask, strip.missing]))
                    incomplete += int(np.count_nonzero(strip.missing))
                    blanked += int(np.count_nonzero(strip.mask == Mask.BLANKED))
                    progress("Decoding", strip.columns.stop / coding.width)
                    yield strip

            transcoded = False
            if is_tiff:
                shape = coding.height, coding.width
                with geotiff_writer(
                    drafts / out.name, about, shape, sample_type(coding), software=_SOFTWARE
                ) as write:
                    for strip in strips():
                        write(strip.columns.start, strip.pixels)
            else:
                transcoded = _write_codestream(file, about, strips(), drafts / out.name)
    decision = "keep" if file.header.verdict.keep else "drop"
    pixels = coding.width * coding.height
    return Decoded(
        out, mask_path, decision, coding.lossless, pixels, incomplete, blanked, transcoded
    )


def _is_picture(path: Path) -> bool:
    """Release 0.2.0 left no tag, so its pictures are known by their layout and their mask."""
    try:
        with gdal(), rasterio.open(path) as file:
            if software := file.tags().get("TIFFTAG_SOFTWARE"):
                return bool(software == _SOFTWARE)
            tile = tuple(min(TILE, side + -side % 16) for side in file.shape)
            plain = not file.compression and file.profile["interleave"] == "band"
            with rasterio.open(path.with_suffix(".mask.tif")) as mask:
                paired = mask.shape == file.shape and "TIFFTAG_SOFTWARE" not in mask.tags()
                paired = paired and is_decoded_mask(Path(mask.name))
            return bool(plain and paired and file.block_shapes[0] == tile)
    except RasterioError:
        return False


# Our COD marker's code-blocks (128 x 32, HT, reversible) are no encoder's default.
_is_codestream = marked(b"\x05\x03\x40\x01", start=b"\xff\x4f\xff\x51")


class _PacketsByStrip(dict[Place, bytes]):
    """Holds one strip's packets at a time, for a reader that goes from left to right."""

    def __init__(self, strips: Iterator[dict[Place, bytes]]) -> None:
        self._strips, self._strip = strips, -1

    def get(self, place: Place, default: Any = None) -> Any:
        while self._strip < place.strip:
            self.clear()
            self.update(next(self._strips))
            self._strip += 1
        return super().get(place, default)


def _write_codestream(
    file: RhbFile, about: Description, strips: Iterator[Strip], out: Path
) -> bool:
    """Each strip as the FPGA coded it, unless a stock decoder would then show something else."""
    order = about.file_order
    reordered = order != sorted(order)
    colour = file.coding.colour_transform and has_colour([about.roles[band] for band in order])
    coding = replace(
        file.coding,
        wavelet="53",
        dropped_planes=(),
        colour_transform=colour if reordered else file.coding.colour_transform,
    )
    transcoded = False

    def packets_of(index: int, strip: Strip) -> dict[Place, bytes]:
        nonlocal transcoded
        if strip.as_coded and not reordered:
            return file.payloads(Kind.PACKET, codestream.places(coding, index))
        from cloudsieve_golden import encoder, wavelet  # numba is slow to load

        transcoded = True
        components = encoder.to_components(coding, strip.pixels[order].astype(np.int32))
        framed = encoder.packet_records(
            coding, wavelet.forward(components, "53", coding.levels), index
        )
        return {Place.at(r.address): r.payload for r in records.scan(b"".join(framed))}

    coded = (packets_of(index, strip) for index, strip in enumerate(strips))
    with out.open("wb") as stream:
        stream.writelines(codestream.codestream(coding, _PacketsByStrip(coded)))
    return transcoded
