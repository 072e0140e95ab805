"""`cloudsieve autoencoder encode` and `decode`: a scene as a `.cae` file, and back."""

import json
import zipfile
import zlib
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.files import marked, writing_file
from cloudsieve.ground.strips import sample_type, step_off_fill
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import capture_of
from cloudsieve.scenes.datasets.entries import Reading
from cloudsieve.scenes.maps.geotiff import geotiff_writer
from cloudsieve.scenes.metadata import describe
from cloudsieve.studies.autoencoder.codec import PATCH, Codec
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats import header
from cloudsieve_golden.formats.records import CRC_BYTES, HEAD_BYTES

VERSION = 1
_INDEX, _HEADER, _PATCH, _NO_DATA = "index.json", "header", "{}/{}-{}", "{}/no-data"
_is_cae = marked(_INDEX.encode(), b'"model":', start=b"PK")
_TAGS = {"CLOUDSIEVE_DECODED_FROM": "cae"}
_is_decoded = marked(b'"CLOUDSIEVE_DECODED_FROM">cae<', start=b"II")
_UNSCREENED = header.Verdict(header.Reason.NO_MODEL, True, False, 0, 0, 0)


@dataclass(frozen=True)
class Autoencoded:
    out: Path
    raw_bytes: int
    coded_bytes: int


def autoencode(
    image: Path | str,
    out: Path | str,
    *,
    model: Path | str,
    reading: Reading | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Autoencoded:
    """Code each band in patches, each scaled to its own range. This is lossy."""
    out, codec = Path(out), Codec(Path(model).read_bytes(), model)
    if out.suffix.lower() != ".cae":
        raise BadInput(f"--out must name a .cae file, not {out}")
    scene = (reading or Reading()).scene(image)
    capture = capture_of(scene)
    coding = capture.coding
    record = header.header_record(header.Header(capture, _UNSCREENED))
    with (
        writing_file(out, _is_cae, inputs=scene.files, force=force) as draft,
        zipfile.ZipFile(draft, "w") as file,
    ):
        file.writestr(_INDEX, json.dumps({"version": VERSION, "model": codec.digest}))
        file.writestr(_HEADER, record[HEAD_BYTES:-CRC_BYTES])
        for left in range(0, scene.width, PATCH):
            strip = scene.pixels[:, :, left : left + PATCH]
            absent = coding.missing(strip)
            if absent.any():
                bits = np.packbits(absent).tobytes()
                file.writestr(_NO_DATA.format(left), bits, zipfile.ZIP_DEFLATED)
            for band, top in _places(coding):
                patch = _whole_patch(strip[band, top : top + PATCH], absent[top : top + PATCH])
                file.writestr(_PATCH.format(left, band, top), codec.pack(patch))
            progress("Encoding", min((left + PATCH) / scene.width, 1))
    return _figures(out, coding, out)


def autodecode(
    path: Path | str,
    out: Path | str,
    *,
    model: Path | str,
    force: bool = False,
    progress: Progress = silent,
) -> Autoencoded:
    """Write the picture as a GeoTIFF. ``model`` must be the one that coded it."""
    path, out, codec = Path(path), Path(out), Codec(Path(model).read_bytes(), model)
    if out.suffix.lower() not in (".tif", ".tiff"):
        raise BadInput(f"--out must name a .tif file, not {out}")
    try:
        with zipfile.ZipFile(path) as file:
            index = json.loads(file.read(_INDEX))
            if index["version"] != VERSION:
                raise BadInput(
                    f"{path} is version {index['version']}; this release reads {VERSION}"
                )
            if index["model"] != codec.digest:
                raise BadInput(f"{path} was coded with another model than {model}")
            capture = header.parse_header(file.read(_HEADER)).capture
            coding, shape = capture.coding, (capture.coding.height, capture.coding.width)
            with (
                writing_file(out, _is_decoded, inputs=[path], force=force) as draft,
                geotiff_writer(
                    draft, describe(capture), shape, sample_type(coding), extra_tags=_TAGS
                ) as write,
            ):
                for left in range(0, coding.width, PATCH):
                    write(left, _decoded_strip(file, codec, coding, left))
                    progress("Decoding", min((left + PATCH) / coding.width, 1))
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
    ):
        raise BadInput(f"{path} is not a .cae file, or is damaged") from None
    return _figures(out, coding, path)


def _places(coding: Coding) -> "product[tuple[int, int]]":
    return product(range(coding.bands), range(0, coding.height, PATCH))


def _whole_patch(samples: NDArray[Any], absent: NDArray[np.bool_]) -> NDArray[Any]:
    """Mirrored to full size, and with the mean for no data, which would spoil the range."""
    if absent.any() and not absent.all():
        samples = np.where(absent, round(samples[~absent].mean()), samples)
    return np.pad(samples, [(0, PATCH - side) for side in samples.shape], "symmetric")


def _decoded_strip(file: zipfile.ZipFile, codec: Codec, coding: Coding, left: int) -> NDArray[Any]:
    shape = coding.height, min(PATCH, coding.width - left)
    strip = np.empty((coding.bands, *shape), sample_type(coding))
    for band, top in _places(coding):
        part = strip[band, top : top + PATCH]
        patch = codec.unpack(file.read(_PATCH.format(left, band, top)))
        part[:] = np.rint(patch[: len(part), : shape[1]])
    if coding.fill is not None:
        absent = np.zeros(shape, np.bool_)
        if (name := _NO_DATA.format(left)) in file.NameToInfo:
            bits = np.unpackbits(np.frombuffer(file.read(name), np.uint8), count=absent.size)
            absent = bits.reshape(shape) > 0
        step_off_fill(coding, strip, ~absent)
        strip[:, absent] = coding.fill
    return strip


def _figures(out: Path, coding: Coding, coded: Path) -> Autoencoded:
    return Autoencoded(out, coding.raw_bytes, coded.stat().st_size)
