"""From a `.rhb` to a GeoTIFF or a standard codestream, each with its mask."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cloudsieve.errors import BadInput
from cloudsieve.files import Recogniser, writing
from cloudsieve.ground.assembly import scene_strips
from cloudsieve.ground.findings import overall
from cloudsieve.ground.j2c import is_codestream, write_codestream
from cloudsieve.ground.masks import CORRUPT, Mask, is_decoded_mask, mask_writer
from cloudsieve.ground.picture import is_picture, write_picture
from cloudsieve.ground.rhb import NoHeader, Rhb, Undecodable, open_rhb, rhb_files_in
from cloudsieve.ground.strips import Strip
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.metadata import describe

TIFF_SUFFIXES = (".tif", ".tiff")
IMAGE_SUFFIXES = (*TIFF_SUFFIXES, ".j2c", ".j2k", ".jhc")
_STAGE = "Decoding"


@dataclass(frozen=True)
class Decoded:
    """``transcoded`` says that a codestream was coded anew, losslessly, from the picture.

    ``lost_parts`` counts the segments and regions whose header did not arrive. ``corrupt_pixels``
    arrived but fail their checksum or do not decode; they are among the ``incomplete_pixels``.
    """

    image: Path
    mask: Path
    decision: str
    lossless: bool
    pixels: int
    incomplete_pixels: int
    corrupt_pixels: int
    blanked_pixels: int
    transcoded: bool
    regions: int
    lost_parts: int


@dataclass(frozen=True)
class DecodedFolder:
    """``undecodable`` says, by name, why a file gave no picture.

    ``failed`` names those of them that lack more than their header, which a later pass may bring.
    """

    scenes: list[Decoded]
    undecodable: dict[str, str]
    failed: list[str]


def decode(
    path: Path | str, out: Path | str, *, force: bool = False, progress: Progress = silent
) -> Decoded:
    """Write the best picture that the file gives to ``out``, and its mask to ``*.mask.tif``.

    ``path`` may also be a folder that holds one `.rhb`.
    """
    path, out = Path(path), Path(out)
    if out.suffix.lower() not in IMAGE_SUFFIXES:
        raise BadInput(f"--out must name a .tif or a .j2c file, not {out}")
    if path.is_dir():
        first, *others = rhb_files_in(path)
        if others:
            raise BadInput(f"{path} holds {len(others) + 1} scenes, so --out must name a folder")
        path = first
    with open_rhb(path) as rhb:
        return _decode(rhb, path, out, force, progress)


def decode_folder(
    folder: Path | str, out: Path | str, *, force: bool = False, progress: Progress = silent
) -> DecodedFolder:
    """Decode each ``NAME.rhb`` of a folder, such as `receive` writes, to ``out/NAME.tif``."""
    paths, result = rhb_files_in(Path(folder)), DecodedFolder([], {}, [])
    for done, path in enumerate(paths):
        progress(_STAGE, done / len(paths))
        try:
            with open_rhb(path) as rhb:
                image = Path(out) / f"{path.stem}.tif"
                result.scenes.append(_decode(rhb, path, image, force, silent))
        except Undecodable as error:
            result.undecodable[path.name] = str(error)
            if not isinstance(error, NoHeader):
                result.failed.append(path.name)
    if not result.scenes:
        raise BadInput("; ".join(result.undecodable.values()))
    progress(_STAGE, 1)
    return result


def _decode(rhb: Rhb, path: Path, out: Path, force: bool, progress: Progress) -> Decoded:
    mask_path, is_tiff = out.with_suffix(".mask.tif"), out.suffix.lower() in TIFF_SUFFIXES
    outputs: dict[str, Recogniser] = {mask_path.name: is_decoded_mask, out.name: is_codestream}
    if is_tiff:
        # GDAL's own mask file belongs to the picture, and is replaced with it.
        outputs = {f"{out.name}.msk": lambda _: True, **outputs, out.name: is_picture}
    coding, about = rhb.coding, describe(rhb.capture)
    pixels = coding.width * coding.height
    done = incomplete = corrupt = blanked = 0
    with (
        writing(out.parent, outputs, inputs=[path], force=force) as drafts,
        mask_writer(drafts / mask_path.name, about, coding, decoded=True) as write_mask,
    ):

        def strips() -> Iterator[Strip]:
            nonlocal done, incomplete, corrupt, blanked
            progress(_STAGE, 0)
            for strip in scene_strips(rhb):
                write_mask(strip.left, np.stack([strip.mask, strip.missing]), strip.top)
                done += strip.mask.size
                incomplete += int(np.count_nonzero(strip.missing))
                corrupt += int(np.count_nonzero(strip.missing == CORRUPT))
                blanked += int(np.count_nonzero(strip.mask == int(Mask.BLANKED)))
                progress(_STAGE, done / pixels)
                yield strip

        transcoded = False
        if is_tiff:
            write_picture(rhb, about, strips(), drafts / out.name)
        else:
            transcoded = write_codestream(rhb, about, strips(), drafts / out.name, progress)
    headers = [rhb.headers[number] for number in rhb.segments or rhb.regions]
    per_pixel = about.geometry.scale**2
    return Decoded(
        image=out,
        mask=mask_path,
        decision=overall(headers)["decision"],
        lossless=all(header.coding.lossless for header in headers),
        pixels=per_pixel * pixels,
        incomplete_pixels=per_pixel * incomplete,
        corrupt_pixels=per_pixel * corrupt,
        blanked_pixels=per_pixel * blanked,
        transcoded=transcoded,
        regions=len(rhb.regions),
        lost_parts=rhb.part_count - len(rhb.headers),
    )
