"""The files that the timed commands read, generated at three sizes."""

from importlib.util import find_spec
from pathlib import Path

import imagecodecs
import numpy as np

import cloudsieve
from cloudsieve.models import find_model
from cloudsieve.scenes import write_scene

SIDES = {"small": 300, "usual": 1000, "large": 3200}
_FRAME_SIDE, _TEST_EVERY = 300, 4


def write_inputs(folder: Path, side: int, seed: int) -> None:
    """A four-band scene, the same cut into labelled frames, and what commands make of them."""
    scene, cloud = cloudsieve.generate_scene(side, side, seed=seed)
    write_scene(scene, folder / "scene.tif")
    frame, rows = min(_FRAME_SIDE, side // 3), ["image,label,split"]
    for count, (top, left) in enumerate(frame * np.array([*np.ndindex((side // frame,) * 2)])):
        write_scene(scene.crop(top, left, frame, frame), folder / "frames" / f"{count}.tif")
        labels = cloud[top : top + frame, left : left + frame].astype(np.uint8)
        (folder / "frames" / f"{count}.png").write_bytes(imagecodecs.png_encode(labels))
        rows.append(f"{count}.tif,{count}.png,{'train' if count % _TEST_EVERY else 'test'}")
    (folder / "frames" / "manifest.csv").write_text("\n".join(rows) + "\n")
    (folder / "net.onnx").write_bytes(find_model("mobunet-slim", "53", 4).read_bytes())
    cloudsieve.run(
        scene, folder, mission=cloudsieve.Mission().override(max_cloud=1), engine="golden"
    )
    cloudsieve.downlink([folder / "scene.rhb"], folder / "pass.bin")
    cloudsieve.batch(folder / "frames", folder / "screened", workers=1)
    if find_spec("pytorch_msssim"):
        from cloudsieve.studies.autoencoder.network import Autoencoder

        # Its weights do not change its speed.
        (folder / "cae.onnx").write_bytes(Autoencoder().to_onnx().SerializeToString())
        cloudsieve.autoencode(folder / "scene.tif", folder / "scene.cae", model=folder / "cae.onnx")
