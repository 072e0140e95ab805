"""Queues, and the count of what really decodes."""

import json

import numpy as np

from cloudsieve.ground.masks import Mask
from cloudsieve.ground.rhb import open_rhb
from cloudsieve.scenes import write_scene
from tests.host.making import decoded, write


def save_labelled(folder, name, scene, cloud):
    write_scene(scene, folder / f"{name}.tif")
    write(folder / f"{name}.label.png", cloud[None].astype(np.uint8), driver="PNG")


def list_as_batch(folder, names):
    outcomes = [{"name": name, "error": None} for name in names]
    (folder / "batch.json").write_text(json.dumps({"scenes": outcomes}))


def decoded_clear(received, truth, max_error=0):
    """The truly clear pixels that the ground's files vouch for, each checked against its source.

    ``truth`` gives the planes and the clear pixels of the scene with some name.
    """
    total = 0
    for file in received.files:
        if file.decodable:
            with open_rhb(file.path) as rhb:
                source, clear = truth(rhb.capture.scene_id)
            pixels, mask, missing = decoded(file.path.read_bytes())
            vouched = (missing == 0) & (mask != Mask.BLANKED) & (mask != Mask.NO_DATA)
            assert abs(pixels.astype(int) - source)[:, vouched].max(initial=0) <= max_error
            total += int((vouched & clear).sum())
    return total
