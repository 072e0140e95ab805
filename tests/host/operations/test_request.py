from dataclasses import replace

import numpy as np
import pytest

from cloudsieve import decode, plan, request
from cloudsieve.errors import BadInput
from cloudsieve.scenes.sensor.geometry import Planes
from tests.host.making import cloudy, model_file, read
from tests.host.operations.making import landed, list_as_batch, passes, screen

OFFSETS = ((0, 0), (9, 4), (-7, -5), (20, 0))


@pytest.fixture(scope="module")
def pushbroom(tmp_path_factory):
    """A batch of one scene whose bands lie apart, and its file's samples."""
    folder, scene = tmp_path_factory.mktemp("pushbroom"), cloudy(400, 640)
    shifted = replace(scene, band_offsets=OFFSETS)
    shifted = replace(shifted, pixels=Planes(scene.pixels, shifted.geometry))
    screen(shifted, None, folder / "a", passes(1, 1, model=model_file(folder)))
    return list_as_batch(folder, ["a"]), scene.pixels


@pytest.mark.parametrize("corner", [(0, 0), (630, 390), (0, 200), (300, 200)])
def test_an_area_arrives_in_every_band_for_what_it_was_said_to_cost(pushbroom, tmp_path, corner):
    (folder, samples), (x, y), ask = pushbroom, corner, tmp_path / "ask.bin"
    asked = request(folder / "a" / "scene.rhb", ask, area=(x, y, 10, 10))
    # The header goes twice, and each run of records starts a piece.
    made = plan(folder, tmp_path, mission=passes(1, 1.01 * asked.seconds + 0.6), commands=[ask])
    assert asked.bytes <= made.scenes[0].sent_bytes < made.scenes[0].rhb_bytes / 2
    assert made.passes[0].spent_bytes["requests and regions"] > 1200 * asked.seconds
    picture = read(decode(landed(made, tmp_path).files[0].path, tmp_path / "a.tif").image)
    assert (picture == samples)[:, y : y + 10, x : x + 10].all()


def test_a_cost_is_estimated_from_a_preview_and_leaves_out_what_has_arrived(pushbroom, tmp_path):
    folder, ask, area = pushbroom[0], tmp_path / "ask.bin", "300,200,150,100"
    true = request(folder / "a" / "scene.rhb", ask, area=area)
    first = plan(folder, tmp_path, mission=passes(1, 5, preview_share=1))
    path = landed(first, tmp_path).files[0].path
    asked = request(path, ask, area=area)
    assert asked.estimated > true.estimated and asked.bytes == pytest.approx(true.bytes, rel=0.25)
    mission = passes(1, 1.1 * true.seconds)
    landed(plan(folder, tmp_path, mission=mission, commands=[ask]), tmp_path)
    assert request(path, ask, area=area).bytes < true.bytes / 3
    assert request(path, ask, priority=0).bytes == 0


def test_a_request_for_what_was_given_up_is_told_the_reason(tmp_path):
    clear, overcast, ask = cloudy(128, 256, 0), cloudy(128, 256, 1), tmp_path / "ask.bin"
    scene = replace(clear, pixels=np.concatenate([clear.pixels, overcast.pixels], axis=2))
    whole = screen(scene, None, tmp_path / "in" / "a", passes(1, 1, model=model_file(tmp_path)))
    mission = passes(2, 10, memory_bytes=int(0.95 * (whole / "scene.rhb").stat().st_size))
    made = plan(list_as_batch(tmp_path / "in", ["a"]), tmp_path, mission=mission)
    path = landed(made, tmp_path).files[0].path
    with pytest.raises(BadInput, match="memory"):
        request(path, ask, area="300,0,9,9")
    left, both = (request(path, ask, area=(0, 0, width, 128)) for width in (256, 512))
    assert left.lacking is None and "memory" in both.lacking and left.bytes == both.bytes > 0
