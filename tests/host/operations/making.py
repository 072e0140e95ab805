"""Queues, and the count of what really decodes."""

import json

import numpy as np

from cloudsieve import Mission, receive
from cloudsieve.ground.masks import Mask
from cloudsieve.ground.rhb import Rhb, open_rhb
from cloudsieve.operations.ledger import LEDGER, make_ledger
from cloudsieve.pipeline.data_take import DataTake
from cloudsieve.pipeline.golden import fly
from cloudsieve.progress import silent
from cloudsieve.scenes import write_scene
from cloudsieve_golden.formats.records import Kind, Place
from tests.host.making import decoded, write


def save_labelled(folder, name, scene, cloud):
    write_scene(scene, folder / f"{name}.tif")
    write(folder / f"{name}.label.png", cloud[None].astype(np.uint8), driver="PNG")


def screen(scene, clear, folder, mission=None):
    """What `batch` does for a scene, less the report."""
    folder.mkdir(parents=True)
    with (folder / "scene.rhb").open("w+b") as file:
        fly(DataTake.of(scene, mission or Mission()), file, silent)
        make_ledger(scene, Rhb(file, scene.name), clear, "").save(folder / LEDGER)
    return folder


def list_as_batch(folder, names):
    outcomes = [{"name": name, "error": None} for name in names]
    (folder / "batch.json").write_text(json.dumps({"scenes": outcomes}))
    return folder


def passes(count, seconds, **link):
    return Mission(passes=[{"seconds": seconds}] * count).override(**link)


def landed(made, folder):
    return receive([folder / each.heard for each in made.passes], folder / "ground")


def exact_pixels(received, truth, max_error=0):
    """Each scene's name, and the pixels that its file vouches for, checked against their source.

    ``truth`` gives the planes and the clear pixels of the scene with some name.
    """
    for file in received.files:
        if file.decodable:
            with open_rhb(file.path) as rhb:
                name = rhb.capture.scene_id
            pixels, mask, missing = decoded(file.path.read_bytes())
            vouched = (missing == 0) & (mask != Mask.BLANKED) & (mask != Mask.NO_DATA)
            errors = abs(pixels.astype(int) - truth(name)[0])
            assert errors[:, vouched].max(initial=0) <= max_error
            yield name, vouched


def decoded_clear(received, truth, max_error=0):
    found = exact_pixels(received, truth, max_error)
    return sum(int((exact & truth(name)[1]).sum()) for name, exact in found)


def pixel_bytes(path, has_data=True):
    """Each pixel's part of the packets of a whole file with one segment."""
    with open_rhb(path) as rhb:
        coding, packets = rhb.coding, rhb.part(0).extents[Kind.PACKET]
    costs = np.zeros((coding.height, coding.width))
    has_data = np.broadcast_to(has_data, costs.shape)
    for address, (_, size) in packets.items():
        resolution, strip, row, _ = Place.at(address)
        height = coding.packet_height(resolution)
        window = np.s_[row * height : (row + 1) * height, coding.strips[strip]]
        costs[window] += has_data[window] * size / max(has_data[window].sum(), 1)
    return costs
