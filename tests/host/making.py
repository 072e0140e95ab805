"""Small scenes, files and models for the host's tests."""

import io
import sys
import warnings
from functools import cache
from unittest import mock

import imagecodecs
import numpy as np
import rasterio
from onnx import TensorProto, helper, numpy_helper

from cloudsieve.ground.assembly import scene_strips
from cloudsieve.ground.rhb import Rhb
from cloudsieve.mission import Mission
from cloudsieve.pipeline.data_take import DataTake
from cloudsieve.pipeline.golden import fly
from cloudsieve.progress import silent
from cloudsieve.scenes import Band, Scene, generate_scene
from cloudsieve_firmware.compiler import quantise
from cloudsieve_golden.features import Inputs, Plane
from cloudsieve_golden.model import Declaration, load_model

COLOURS = ("blue", "green", "red", "nir")
CORNERS = {
    "1x1": lambda rng: rng.integers(0, 9000, (4, 1, 1)),
    "1x37": lambda rng: rng.integers(0, 9000, (4, 1, 37)),
    "37x1": lambda rng: rng.integers(0, 9000, (3, 37, 1)),
    "129x255": lambda rng: cloudy(129, 255).pixels,
    "flat": lambda rng: np.full((4, 70, 90), 1234),
    "black": lambda rng: np.zeros((4, 40, 40)),
    "noise": lambda rng: rng.integers(0, 65_536, (4, 70, 270)),
    "checkerboard": lambda rng: np.indices((4, 70, 90))[1:].sum(axis=0) % 2 * 65_535,
    "checkerboard of colours": lambda rng: np.indices((4, 70, 90)).sum(axis=0) % 2 * 65_535,
}


@cache
def cloudy(height=96, width=112, cloud=0.4, seed=3):
    return generate_scene(height, width, seed=seed, cloud=cloud)[0]


@cache
def threshold_model(wavelet="53", levels=4):
    """ONNX bytes of a model for which bright blue is cloud, so that no test leans on training."""
    graph = helper.make_graph(
        [helper.make_node("Conv", ["planes", "weight"], ["logit"], kernel_shape=[1, 1])],
        "threshold",
        [helper.make_tensor_value_info("planes", TensorProto.FLOAT, [1, 1, 8, 8])],
        [helper.make_tensor_value_info("logit", TensorProto.FLOAT, [1, 1, 8, 8])],
        [numpy_helper.from_array(np.full((1, 1, 1, 1), 4, np.float32), "weight")],
    )
    network = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    declaration = Declaration(Inputs((Plane("log", "blue", centre=-2.4),)), wavelet, levels)
    planes = np.arange(-32, 32, dtype=np.int8).reshape(1, 8, 8)
    return quantise(network, declaration, [planes]).SerializeToString()


PAPERS_RULE = {"max_cloud": 0.7, "blank": True}


def bare_scene(pixels, names=None, **fields):
    names = names or COLOURS[: len(pixels)]
    bands = tuple(Band(n, n if n in COLOURS else None, at) for at, n in enumerate(names))
    return Scene(
        **{"name": "bare", "depth": 8 * pixels.itemsize, **fields}, pixels=pixels, bands=bands
    )


def rhb_of(scene, regions=(), **options):
    """The bytes of a scene's file, screened by the threshold model under the paper's rule."""
    mission, file = Mission().override(**PAPERS_RULE | options), io.BytesIO()
    mission = mission.with_regions(*regions) if regions else mission
    model = load_model(threshold_model(mission.coding.wavelet, mission.coding.levels))
    with mock.patch("cloudsieve.pipeline.data_take.mission_model", return_value=model):
        fly(DataTake.of(scene, mission), file, silent)
    return file.getvalue()


def decoded(data):
    """The planes' pixels, mask and missing resolutions."""
    rows = {}
    for strip in scene_strips(Rhb(io.BytesIO(data), "test.rhb")):
        rows.setdefault(strip.top, []).append(strip)
    return [
        np.block([[getattr(strip, part) for strip in row] for row in rows.values()])
        for part in ("pixels", "mask", "missing")
    ]


def opened(path, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(path, *arguments, **options)


def read(path):
    with opened(path) as file:
        return file.read()


def write(path, pixels, names=None, scale=None, offset=0.0, driver="GTiff", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = pixels.shape
    profile = {"count": count, "height": height, "width": width, "dtype": pixels.dtype}
    if driver == "JP2OpenJPEG":
        options |= {"reversible": True, "quality": 100}
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", driver=driver, **profile, **options) as file,
    ):
        file.write(pixels)
        if names:
            file.descriptions = tuple(names)
        if scale:
            file.scales, file.offsets = [scale] * count, [offset] * count
    return path


def assert_stock_decoders_give(path, expected):
    for decoder in (imagecodecs.jpeg2k_decode, imagecodecs.htj2k_decode):
        picture = decoder(path.read_bytes(), planar=True)
        np.testing.assert_array_equal(picture.reshape(expected.shape), expected)


def model_file(folder, wavelet="53", levels=4):
    path = folder / f"threshold-{wavelet}-{levels}.onnx"
    path.write_bytes(threshold_model(wavelet, levels))
    return str(path)


def command(*arguments):
    """The arguments that start cloudsieve in a process of its own."""
    return [sys.executable, "-c", "from cloudsieve.cli import main; main()", *map(str, arguments)]
