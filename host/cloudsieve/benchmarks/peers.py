"""Our parts beside the libraries that do the same work, on the same scene and cores."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import onnxruntime
import rasterio

from cloudsieve.ground.decode import decode
from cloudsieve.models import find_model
from cloudsieve.parallel import coded_strips
from cloudsieve.scenes import Scene, capture_of, read_scene
from cloudsieve.scenes.reading.source import gdal
from cloudsieve_golden.coding import wavelet
from cloudsieve_golden.features import features
from cloudsieve_golden.model import load_model
from cloudsieve_golden.screening import decision
from cloudsieve_golden.screening.layers import pad_to_stride
from cloudsieve_golden.screening.survey import survey

_REPEATS = 3

Work = Callable[[], object]
Contest = tuple[str, Work, str, Work]


@dataclass(frozen=True)
class Race:
    """Each time is the best of a few, after one call to warm up.

    ``cpu_speed`` is the peer's CPU time over ours, which is our relative speed on one core.
    """

    what: str
    size: str
    seconds: float
    peer: str
    peer_seconds: float
    cpu_speed: float | None = None


def races(folder: Path, size: str) -> Iterator[Race]:
    scene = read_scene(folder / "scene.tif")
    for what, ours, peer, theirs in (*_coding(scene), _decoding(folder), _network(scene)):
        (seconds, cpu_seconds), (peer_seconds, peer_cpu_seconds) = _best(ours), _best(theirs)
        yield Race(what, size, seconds, peer, peer_seconds, peer_cpu_seconds / cpu_seconds)


def driver_race() -> Race:
    """In seconds for a million clocks of the whole core."""
    from cloudsieve.fpga.throughput import simulate_rate
    from cloudsieve.harness.rtl.runner import cocotb_rate

    ours = simulate_rate().simulated_clocks_per_second
    return Race("scene driver", "1 M clocks", 1e6 / ours, "cocotb", 1e6 / cocotb_rate())


def _best(work: Work) -> list[float]:
    """The min of the seconds that a call takes, and of its CPU seconds."""
    clocks = []
    for _ in range(1 + _REPEATS):
        work()
        clocks.append((time.perf_counter(), time.process_time()))
    return np.diff(clocks, axis=0).min(axis=0).tolist()


def _coding(scene: Scene) -> Iterator[Contest]:
    coding, pixels = capture_of(scene).coding, scene.pixels[:, :, :]
    levels = coding.levels
    if find_spec("pywt"):
        import pywt

        floats = pixels.astype(np.float32)
        theirs = partial(pywt.wavedec2, floats, "bior2.2", "reflect", levels)
        yield "golden wavelet", partial(wavelet.forward, pixels, "53", levels), "PyWavelets", theirs

    def code() -> object:
        return list(coded_strips(coding, pixels, None))

    lossless: dict[str, Any] = {"planar": True, "reversible": True}
    part_1 = partial(imagecodecs.jpeg2k_encode, pixels, resolutions=levels + 1, **lossless)
    yield "golden coding", code, "OpenJPEG", partial(part_1, numthreads=os.cpu_count())
    yield "golden coding", code, "OpenJPH", partial(imagecodecs.htj2k_encode, pixels, **lossless)


def _decoding(folder: Path) -> Contest:
    decode(folder / "scene.rhb", folder / "scene.j2c")

    def bare() -> None:
        pixels = imagecodecs.htj2k_decode((folder / "scene.j2c").read_bytes(), planar=True)
        layout = dict(zip(("count", "height", "width"), pixels.shape, strict=True))
        with gdal(), rasterio.open(folder / "bare.tif", "w", dtype=pixels.dtype, **layout) as file:
            file.write(pixels)

    ours = partial(decode, folder / "scene.rhb", folder / "ours.tif")
    return "decode", ours, "OpenJPH and GDAL", bare


def _network(scene: Scene) -> Contest:
    path, capture = find_model("mobunet-slim", "53", 4), capture_of(scene)
    model, session = load_model(path), onnxruntime.InferenceSession(path)
    surveyed = survey(capture.coding, scene.pixels, decision.stand_in(capture))
    planes, network = features(capture, surveyed, model.declaration.inputs), model.network
    given = {"planes": network.formats[0].real(pad_to_stride(network.layers, planes))[None]}
    ours, theirs = partial(network.run, planes), partial(session.run, None, given)
    return "golden network", ours, "onnxruntime", theirs
