"""Frames through the flight program, under an operator's commands."""

import io
from contextlib import closing
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from cloudsieve import Commander, Mission, Recipe, generate_scene, info, receive, request, train
from cloudsieve.flight.mission_blob import FlownScene
from cloudsieve.flight.spacecraft import Spacecraft
from cloudsieve.ground.downlink import packet_at
from cloudsieve.ground.masks import Mask
from cloudsieve.models import mission_model, read_model
from cloudsieve.pipeline import golden
from cloudsieve.pipeline.data_take import DataTake
from cloudsieve.progress import silent
from cloudsieve_firmware.orders import Outcome
from tests.firmware.operator.making import housekeeping_in
from tests.host.making import cloudy, decoded, model_file, write

LOSS = 0.1
COLOUR_ERROR = np.array([0.5, 0.8, 1, 1])[:, None, None]  # Its calibration says nothing of this.


class Operations:
    """A spacecraft, a link that loses packets both ways, and the ground's own tools."""

    def __init__(self, craft, folder, mission, rng):
        self.craft, self.folder, self.mission, self.rng = craft, folder, mission, rng
        self.ground, self.lost_up, self.heard = folder / "ground", 0, None

    def capture(self, scene):
        self.craft.capture(FlownScene.of(scene, self.mission).frame)

    def send_up(self, path):
        data = path.read_bytes()
        while packet := packet_at(data, 0):
            data, is_lost = data[len(packet) :], self.rng.random() < LOSS
            self.lost_up += is_lost
            if not is_lost:
                self.craft.command(packet)

    def fly_pass(self, size):
        packets = [x for x in self.craft.send_pass(size) if self.rng.random() >= LOSS]
        if packets:
            (capture := self.folder / "pass.bin").write_bytes(b"".join(packets))
            self.received = receive([capture], self.ground, mission=self.mission)
            self.heard = next(iter(self.received.housekeeping), self.heard)
            self.send_up(self.received.report)

    def until(self, is_done, size, send=lambda: None):
        for _ in range(25):
            send()
            self.fly_pass(size)
            if self.heard and is_done():
                return
        pytest.fail(f"25 passes were not enough: {self.heard}")

    def file(self, name):
        return next(self.ground.glob(f"{name}-*.rhb"), None)

    def whole(self, *scenes):
        """Takes these scenes, and gives their files once all of each is on the ground."""
        for scene in scenes:
            self.capture(scene)

        def have_come():
            whole = {each.path for each in self.received.files if not each.missing}
            return all(self.file(scene.name) in whole for scene in scenes)

        self.until(have_come, 2_000_000)
        return [self.file(scene.name) for scene in scenes]


def through_the_camera(seed, cloud, shape):
    scene, truth = generate_scene(*shape, seed=seed, cloud=cloud)
    pixels = (scene.pixels * COLOUR_ERROR).astype(np.uint16)
    return replace(scene, name=f"scene{seed}", pixels=pixels, georeference={}), truth


def cloud_masks(files):
    return np.array([decoded(file.read_bytes())[1] == Mask.CLOUD for file in files])


def fine_tune_on_requested_areas(operations, shape):
    """Half of each scene is asked for. The generator's cloud stands for an operator's labels."""
    folder, mission, side = operations.folder, operations.mission, shape[1] // 2
    scenes = [
        through_the_camera(seed, cloud, shape) for seed, cloud in enumerate((0.1, 0.8, 0.2, 0.7))
    ]
    names = [scene.name for scene, _ in scenes]
    for scene, truth in scenes:
        operations.capture(scene)
        write(folder / f"{scene.name}.png", truth[None].astype(np.uint8), driver="PNG")
    operations.until(lambda: all(map(operations.file, names)), 12_000)

    def ask():
        for name in names:
            area, out = (0, 0, side, shape[0]), folder / "request.bin"
            operations.send_up(request(operations.file(name), out, area=area, mission=mission).out)

    def have_come():
        files = map(operations.file, names)
        return not any(decoded(file.read_bytes())[2][:, :side].any() for file in files)

    operations.until(have_come, 300_000, ask)
    rows = [f"ground/{operations.file(name).name},{name}.png\n" for name in names]
    (folder / "manifest.csv").write_text("image,label\n" + "".join(rows))
    recipe = Recipe(steps=150, folds=2, batch=4)
    trained = train(folder / "manifest.csv", folder / "tuned.onnx", recipe, start="mobunet-slim")
    assert trained.not_arrived
    commander = Commander(mission)
    for name in names:
        discard = commander.discard(operations.file(name), folder / f"{name}.bin")
        operations.send_up(discard.out)
    return folder / "tuned.onnx"


def take_a_ready_model(operations, _shape):
    operations.until(lambda: True, 1000)
    return operations.folder / model_file(operations.folder)


@pytest.mark.parametrize(
    ("shape", "scenes", "make_model", "gain"),
    [
        pytest.param((32, 48), 1, take_a_ready_model, None, id="with a ready model"),
        pytest.param(
            (256, 512), 2, fine_tune_on_requested_areas, 0.1, marks=pytest.mark.campaign, id="whole"
        ),
    ],
)
def test_a_camera_with_a_colour_error_gets_a_better_model_in_orbit(
    tmp_path, rng, shape, scenes, make_model, gain
):
    if gain:
        pytest.importorskip("torch")
    mission, takes = Mission().override(loss=LOSS, parity=0, preview_share=0.5), count()
    later, truth = zip(
        *(through_the_camera(10 + n, 0.4, shape) for n in range(scenes)), strict=True
    )

    def screened_by(model):
        take = next(takes)
        files = operations.whole(*(replace(x, name=f"{x.name}.{take}") for x in later))
        assert {info(file).model_digest for file in files} == {model.digest.hex()}
        return cloud_masks(files)

    with closing(Spacecraft(FlownScene.of(later[0], mission).blob(mission))) as craft:
        operations, old = Operations(craft, tmp_path, mission, rng), mission_model(mission)
        before = screened_by(old)
        tuned = make_model(operations, shape)
        new, commander = read_model(tuned), Commander(mission, operations.ground)

        def is_whole():
            upload = operations.heard.upload
            return (
                upload and upload.digest == new.digest.hex() and not operations.heard.missing_pieces
            )

        def fly_until_in_force(written, model):
            is_in_force = lambda: operations.heard.model.digest == model.digest.hex()  # noqa: E731
            operations.until(is_in_force, 2000, lambda: operations.send_up(written.out))
            craft.reopen()

        upload = tmp_path / "upload.bin"
        operations.until(
            is_whole, 2000, lambda: operations.send_up(commander.upload(tuned, upload).out)
        )
        fly_until_in_force(commander.adopt(tuned, tmp_path / "adopt.bin"), new)
        after = screened_by(new)
        fly_until_in_force(commander.revert(tmp_path / "revert.bin"), old)
        assert np.array_equal(screened_by(old), before)
    accuracy = [(masks == np.array(truth)).mean() for masks in (before, after)]
    print(f"accuracy before and after: {accuracy}; packets lost going up: {operations.lost_up}")
    assert operations.lost_up and not np.array_equal(before, after)
    assert not gain or accuracy[1] > accuracy[0] + gain


def test_keys_that_are_set_give_the_file_of_a_mission_that_had_them(tmp_path):
    plain = Mission().override(model=model_file(tmp_path))
    launched = plain.override(step=4, max_bytes=9000)
    scene = replace(cloudy(48, 64), latitude=65.0, georeference={})
    screening = {"max_cloud": 0.9, "sure_share": 0.25, "blank": True, "polar_latitude": 70}
    screening |= {"cloud_threshold": 0.3, "blank_threshold": 0.6, "min_sun_elevation": 20}
    steps = [
        (screening | {"max_error": 2, "max_bytes": None, "preview_bytes": 40}),
        {"max_error": 0, "max_bytes": 3000, "blank": False},
    ]
    flown, keys = FlownScene.of(scene, launched), {}
    with closing(Spacecraft(flown.blob(launched))) as craft:
        for step in steps:
            craft.command(Commander().set(tmp_path / "set.bin", **step).out.read_bytes())
            craft.reopen()
            craft.capture(flown.frame)
            keys, expected = keys | step, io.BytesIO()
            golden.fly(DataTake.of(scene, plain.override(**keys)), expected, silent)
            assert b"".join(craft.file()) == expected.getvalue()


def test_housekeeping_counts_frames_and_a_run_of_anomalies_outlasts_a_reset():
    mission = Mission().override(anomaly=True, anomaly_threshold=0)
    flown = FlownScene.of(replace(cloudy(32, 32), georeference={}), mission)
    with closing(Spacecraft(flown.blob(mission))) as craft:
        assert craft.attempt(flown.frame).anomaly_run == 1
        craft.reopen()
        assert craft.attempt(replace(flown.frame, size=100, load=len)).outcome
        assert craft.attempt(flown.frame).anomaly_run == 2
        heard = housekeeping_in(craft.send_pass(300))
    assert (heard.frames, heard.failed_frames, heard.self_test) == (2, 1, "passed")
    assert (heard.last_failure, heard.scenes) == (Outcome.BAD_FRAME.explanation, 2)
