"""Lossy size at equal PSNR, beside OpenJPEG's 5/3 with its own rate control."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import MemoryFile

from cloudsieve.files import replacing
from cloudsieve.fpga.streams import packets_of
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import capture_of, read_scene
from cloudsieve_golden import codestream, encoder, gains
from cloudsieve_golden.coding import Coding

RATES = (1.0, 2.0)  # bits a sample
_PEER_RATES = (0.5, 0.7, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0)
Curve = list[tuple[float, float]]  # (bits a sample, PSNR in dB), rising


@dataclass(frozen=True)
class Comparison:
    """``extra`` is how much larger our codestream is than OpenJPEG's of the same PSNR.

    ``framed_extra`` counts each packet's `.rhb` framing too.

    Both are taken at our point nearest each of `RATES`, and are None where lossless coding is
    already smaller than that rate.
    """

    scene: str
    ours: Curve
    openjpeg: Curve
    extra: dict[float, float | None]
    framed_extra: dict[float, float | None]


def compare_lossy(
    scenes: Sequence[Path], *, plot: Path | None = None, progress: Progress = silent
) -> list[Comparison]:
    found = []
    for path in scenes:
        scene = read_scene(path)
        coding, pixels = capture_of(scene).coding, np.asarray(scene.pixels[:, :, :])
        curves, peer = _our_curves(coding, pixels), _openjpeg_curve(coding, pixels)
        extras = [{rate: _extra(curve, peer, rate) for rate in RATES} for curve in curves]
        found.append(Comparison(path.stem, curves[0], peer, *extras))
        progress("Coding", len(found) / len(scenes))
    if plot:
        _plot(found, plot)
    return found


def _extra(ours: Curve, peer: Curve, near: float) -> float | None:
    rates, psnrs = np.array(peer).reshape(-1, 2).T
    matched = [point for point in ours if peer and psnrs[0] <= point[1] <= psnrs[-1]]
    rate, psnr = min(matched, key=lambda point: abs(point[0] - near), default=(0.0, 0.0))
    if abs(rate - near) > near / 3:
        return None
    return round(rate / float(np.interp(psnr, psnrs, rates)) - 1, 3)


def _point(coding: Coding, pixels: NDArray[Any], stream: bytes) -> Curve:
    """No point if the stream is lossless."""
    decoded = imagecodecs.jpeg2k_decode(stream, planar=True).reshape(pixels.shape)
    error = np.mean((decoded.astype(float) - pixels) ** 2)
    peak = (1 << coding.depth) - 1
    return [(8 * len(stream) / pixels.size, float(10 * np.log10(peak**2 / error)))] if error else []


def _our_curves(lossless: Coding, pixels: NDArray[Any]) -> tuple[Curve, Curve]:
    """As a codestream, and as records."""
    curve: Curve = []
    framed: Curve = []
    steps = 2 ** np.arange(0.5, lossless.depth, 1 / 6)
    for coding in dict.fromkeys(gains.quantised(lossless, step) for step in steps):
        written = encoder.encode(coding, pixels, None)
        framed_rate = 8 * sum(map(len, written)) / pixels.size
        if framed_rate < _PEER_RATES[0]:
            break
        if framed_rate < _PEER_RATES[-1]:
            stream = b"".join(codestream.codestream(coding, packets_of(written)))
            for rate, psnr in _point(coding, pixels, stream):
                curve.append((rate, psnr))
                framed.append((framed_rate, psnr))
    return sorted(curve), sorted(framed)


def _openjpeg_curve(coding: Coding, pixels: NDArray[Any]) -> Curve:
    curve: Curve = []
    shape = {"width": coding.width, "height": coding.height, "count": coding.bands}
    for rate in _PEER_RATES:
        options = {
            "CODEC": "J2K",
            "REVERSIBLE": "YES",
            "QUALITY": 100 * rate / (8 * pixels.itemsize),
            "RESOLUTIONS": coding.levels + 1,
            "YCC": "YES" if coding.colour_transform else "NO",
        }
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            with MemoryFile(ext=".j2k") as file:
                with file.open("JP2OpenJPEG", dtype=pixels.dtype, **shape, **options) as image:
                    image.write(pixels)
                stream = file.read()
            curve += _point(coding, pixels, stream)
    return curve


def _plot(comparisons: Sequence[Comparison], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.4 * len(comparisons), 3.2), layout="constrained")
    for axes, found in zip(
        figure.subplots(1, len(comparisons), squeeze=False)[0], comparisons, strict=True
    ):
        for label, curve in (("OpenJPEG 5/3", found.openjpeg), ("cloudsieve", found.ours)):
            axes.plot(*np.array(curve).reshape(-1, 2).T, marker=".", label=label)
        axes.set_title(found.scene, fontsize=9, parse_math=False)
        axes.set(xlabel="bits a sample", ylabel="PSNR (dB)")
        axes.grid(alpha=0.3)
        axes.legend()
    with replacing(path) as draft:
        figure.savefig(draft, dpi=90)
