"""The decoded picture as a standard HTJ2K codestream."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.windows import Window

from cloudsieve.files import draft_folder, marked
from cloudsieve.ground.rhb import Rhb
from cloudsieve.ground.strips import Strip, sample_type
from cloudsieve.progress import Progress
from cloudsieve.scenes.maps.geotiff import geotiff_writer
from cloudsieve.scenes.reading.bands import has_colour
from cloudsieve.scenes.reading.source import gdal
from cloudsieve.scenes.scene import Description
from cloudsieve_golden.coding.parameters import MAX_STRIP_WIDTH, Coding
from cloudsieve_golden.formats import codestream

# A multiple of every packet's height, so each tile is coded like a strip of its own. The largest
# mosaic then has 32,768 tiles, within the standard's 65,535.
_TILE_ROWS = 8192

# Our code-blocks (128 x 32, HT, reversible) are no encoder's default.
is_codestream = marked(b"\x05\x03\x40\x01", start=b"\xff\x4f\xff\x51")


def write_codestream(
    rhb: Rhb, about: Description, strips: Iterable[Strip], path: Path, progress: Progress
) -> bool:
    """Write a codestream that stock decoders turn into the picture. Say if it was coded anew."""
    file = about.as_file()
    as_flown = file.file_order == list(range(rhb.coding.bands))
    colour = rhb.coding.colour_transform
    colour = colour and (as_flown or has_colour([file.roles[band] for band in file.file_order]))
    coding = replace(
        rhb.coding,
        bands=len(file.bands),
        wavelet="53",
        dropped_planes=(),
        max_error=(),
        blank_values=(),
        colour_transform=colour,
    )
    if rhb.part_count == 1 and as_flown and not (about.band_offsets or rhb.coding.max_error):
        return _from_packets(rhb, coding, strips, path)
    # A strip is no tile of the input here, so the picture is put together on disk first.
    with draft_folder(path.parent) as scratch:
        shape, picture = (coding.height, coding.width), scratch / "picture.tif"
        with geotiff_writer(picture, about, shape, sample_type(coding)) as write:
            for strip in strips:
                write(strip.left, strip.pixels, strip.top)
        _from_picture(picture, coding, path, progress)
    return True


def _from_packets(rhb: Rhb, coding: Coding, strips: Iterable[Strip], path: Path) -> bool:
    """Each strip as the FPGA coded it, unless a stock decoder would then show something else."""
    part, transcoded = rhb.part(0), False

    def tiles() -> Iterator[bytes]:
        nonlocal transcoded
        for index, strip in enumerate(strips):
            if strip.as_coded:
                yield part.packets(index).tile_body
            else:
                transcoded = True
                yield _coded_tile(coding, strip.pixels)

    with path.open("wb") as stream:
        stream.writelines(codestream.tiled(coding, (coding.height, coding.width), tiles()))
    return transcoded


def _from_picture(picture: Path, coding: Coding, path: Path, progress: Progress) -> None:
    with gdal(), rasterio.open(picture) as file, path.open("wb") as stream:
        height, width = file.shape
        tile = replace(coding, height=min(height, _TILE_ROWS), strip_width=MAX_STRIP_WIDTH)
        corners = list(product(range(0, height, tile.height), range(0, width, tile.strip_width)))

        def tiles() -> Iterator[bytes]:
            for done, (top, left) in enumerate(corners, 1):
                window = Window(left, top, tile.strip_width, tile.height)
                yield _coded_tile(tile, file.read(window=window.crop(height, width)))
                progress("Coding the picture", done / len(corners))

        stream.writelines(codestream.tiled(tile, (height, width), tiles()))


def _coded_tile(coding: Coding, pixels: NDArray[Any]) -> bytes:
    from cloudsieve_golden.coding import colour, packets, wavelet

    coding = replace(coding, height=pixels.shape[1], width=pixels.shape[2])
    pyramid = wavelet.forward(
        colour.to_components(coding, pixels.astype(np.int32)), "53", coding.levels
    )
    return b"".join(packets.coded_packets(coding, pyramid, 0).values())
