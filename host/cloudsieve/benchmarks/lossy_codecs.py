"""Our coder and its peers, each as a function from pixels to a size and what decodes."""

import io
import warnings
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import MemoryFile

from cloudsieve.ground.assembly import scene_strips
from cloudsieve.ground.rhb import Rhb, RhbPart
from cloudsieve.mission import Mission
from cloudsieve.pipeline.data_take import DataTake
from cloudsieve.pipeline.golden import fly
from cloudsieve.progress import silent
from cloudsieve.scenes import Scene
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats.codestream import tiled


@dataclass(frozen=True, eq=False)
class Coded:
    size: int
    decoded: NDArray[Any]

    @property
    def bits_a_sample(self) -> float:
        return 8 * self.size / self.decoded.size


@dataclass(frozen=True, eq=False)
class Flown(Coded):
    """``size`` is the whole `.rhb`; ``codestream_bytes`` is its packets as `.j2c` files."""

    mask: NDArray[np.uint8]
    codestream_bytes: int
    budget_runs: int
    lossless: bool


def flown(scene: Scene, mission: Mission) -> Flown:
    """By the golden engine, whose file every engine writes."""
    file = io.BytesIO()
    flight = fly(DataTake.of(scene, mission), file, silent)
    rhb = Rhb(file, scene.name)
    mask = np.empty((scene.height, scene.width), np.uint8)
    decoded = np.empty((len(scene.bands), *mask.shape), scene.pixels.dtype)
    for strip in scene_strips(rhb):
        decoded[:, strip.rows, strip.columns] = strip.pixels
        mask[strip.rows, strip.columns] = strip.mask
    return Flown(
        rhb.size,
        decoded,
        mask,
        sum(map(_codestream_bytes, rhb.parts())),
        sum(part.budget_runs for part in flight.parts),
        all(header.coding.lossless for header in rhb.headers.values()),
    )


def _codestream_bytes(part: RhbPart) -> int:
    coding = part.coding
    bodies = (part.packets(strip).tile_body for strip in range(len(coding.strips)))
    return sum(map(len, tiled(coding, (coding.height, coding.width), bodies)))


def openjpeg(coding: Coding, pixels: NDArray[Any], size: int, reversible: bool = True) -> Coded:
    """JPEG 2000 Part 1 with its own rate control, our levels and our colour transform."""
    options = {
        "CODEC": "J2K",
        "REVERSIBLE": "YES" if reversible else "NO",
        "QUALITY": min(100 * size / pixels.nbytes, 100),
        "RESOLUTIONS": coding.levels + 1,
        "YCC": "YES" if coding.colour_transform else "NO",
    }
    shape = {"width": coding.width, "height": coding.height, "count": coding.bands}
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        with MemoryFile(ext=".j2k") as file:
            with file.open("JP2OpenJPEG", dtype=pixels.dtype, **shape, **options) as image:
                image.write(pixels)
            stream = file.read()
        decoded = imagecodecs.jpeg2k_decode(stream, planar=True)
    return Coded(len(stream), decoded.reshape(pixels.shape))


def jpeg_ls(pixels: NDArray[Any], max_error: int) -> Coded:
    """CharLS, band by band. It takes only unsigned samples."""
    lowest = np.iinfo(pixels.dtype).min
    planes = (pixels.astype(np.int32) - lowest).astype(f"u{pixels.itemsize}")
    streams = [imagecodecs.jpegls_encode(plane, level=max_error) for plane in planes]
    decoded = np.stack([imagecodecs.jpegls_decode(stream) for stream in streams]).astype(np.int32)
    return Coded(sum(map(len, streams)), decoded.reshape(pixels.shape) + lowest)


def psnr(coding: Coding, pixels: NDArray[Any], coded: Coded, where: Any = ...) -> float | None:
    """Over the pixels that ``where`` selects. None if there are none, or if they are exact."""
    errors = coded.decoded[:, where].astype(np.float64) - pixels[:, where]
    if not errors.any():
        return None
    return float(10 * np.log10(((1 << coding.depth) - 1) ** 2 / np.mean(errors**2)))
