"""The files that the timed commands read, generated at three sizes."""

from collections.abc import Collection
from pathlib import Path

import imagecodecs
import numpy as np
from numpy.typing import NDArray

import cloudsieve
from cloudsieve.models import find_model
from cloudsieve.scenes import Scene, write_scene

SIDES = {"small": 300, "usual": 1000, "large": 3200}
_FRAME_SIDE, _TEST_EVERY = 300, 4


def write_inputs(folder: Path, side: int, seed: int, names: Collection[str]) -> None:
    """A four-band `scene.tif`, and whichever of the files that are made from it are named."""
    scene, cloud = cloudsieve.generate_scene(side, side, seed=seed)
    write_scene(scene, folder / "scene.tif")
    (folder / "net.onnx").write_bytes(find_model("mobunet-slim", "53", 4).read_bytes())
    if "frames" in names or "screened" in names:
        _write_frames(folder / "frames", scene, cloud)
    if "screened" in names:
        cloudsieve.batch(folder / "frames", folder / "screened", workers=1)
    if "scene.rhb" in names or "pass.bin" in names:
        cloudsieve.run(scene, folder, engine="golden")
        cloudsieve.downlink([folder / "scene.rhb"], folder / "pass.bin")
    if "cae.onnx" in names:
        from cloudsieve.studies.autoencoder.network import Autoencoder

        # Its weights do not change its speed.
        (folder / "cae.onnx").write_bytes(Autoencoder().to_onnx().SerializeToString())
        cloudsieve.autoencode(folder / "scene.tif", folder / "scene.cae", model=folder / "cae.onnx")


def _write_frames(folder: Path, scene: Scene, cloud: NDArray[np.bool_]) -> None:
    """The scene, cut into labelled frames."""
    side, rows = min(_FRAME_SIDE, scene.width // 3), ["image,label,split"]
    for count, (top, left) in enumerate(side * np.array([*np.ndindex((scene.width // side,) * 2)])):
        write_scene(scene.crop(top, left, side, side), folder / f"{count}.tif")
        labels = cloud[top : top + side, left : left + side].astype(np.uint8)
        (folder / f"{count}.png").write_bytes(imagecodecs.png_encode(labels))
        rows.append(f"{count}.tif,{count}.png,{'train' if count % _TEST_EVERY else 'test'}")
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
