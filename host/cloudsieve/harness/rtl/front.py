"""Benches from the pixels to the wavelet's output and the tap."""

import itertools

import numpy as np

from cloudsieve.fpga import streams as frame_store
from cloudsieve.harness.rtl.rig import Rig, bench, packed, raster
from cloudsieve_golden import cells, encoder, nodata, survey, wavelet
from cloudsieve_hdl import layouts
from cloudsieve_hdl.nodata import ANNOUNCEMENT

SCENES = 3  # for each mix of gaps and stalls


@bench
async def intake(rig: Rig) -> None:
    for _ in range(SCENES):
        coding, pixels = rig.scene()
        await rig.start(coding)
        beats = [packed(layouts.RAW_PIXEL, pixel) for pixel in pixels.reshape(4, -1).T]
        found = await rig.exchange({"i": beats}, ["o"])
        assert found["o"] == raster(pixels, coding.missing(pixels))


@bench
async def filler(rig: Rig) -> None:
    for _ in range(SCENES):
        coding, pixels = rig.scene(fill=0)
        pixels[:, : coding.height // 2, ::3] = 0
        stand_in = rig.rng.integers(*coding.sample_range, coding.bands).tolist()
        await rig.start(coding, stand_in=stand_in)
        missing = coding.missing(pixels)
        found = await rig.exchange({"i": raster(pixels, missing)}, ["o"])
        survey.fill_in(coding, pixels, stand_in)
        assert found["o"] == raster(pixels, missing)


@bench
async def blanker(rig: Rig) -> None:
    for _ in range(SCENES):
        coding, pixels = rig.scene()
        marks, missing = rig.rng.random(cells.shape(coding)) < 0.5, coding.missing(pixels)
        await rig.start(coding, blank=1)
        rows = [sum(int(mark) << at for at, mark in enumerate(row)) for row in marks]
        found = await rig.exchange({"i": raster(pixels, missing), "mask": rows}, ["o"])
        assert found["o"] == raster(pixels * ~cells.expand(coding, marks), missing)


@bench
async def colour(rig: Rig) -> None:
    for on, signed in itertools.product((False, True), repeat=2):
        coding, pixels = rig.scene(20, 10, colour_transform=on, signed=signed)
        await rig.start(coding)
        missing = coding.missing(pixels)
        found = await rig.exchange({"i": raster(pixels, missing)}, ["o"])
        assert found["o"] == raster(encoder.to_components(coding, pixels), missing)


@bench
async def transform(rig: Rig) -> None:
    for levels in (2, 3, 4):
        coding, pixels = rig.scene(levels=levels)
        await rig.start(coding)
        outputs = [f"o__{index}" for index in range(4)]
        found = await rig.exchange({"i": raster(pixels, coding.missing(pixels))}, outputs)
        expected = [raster(level) for level in wavelet.forward(pixels, "53", levels)]
        assert list(found.values()) == expected + [[]] * (4 - levels)
        assert rig.port("done").value


@bench
async def tap(rig: Rig) -> None:
    for levels in (2, 3, 4):
        coding, pixels = rig.scene(levels=levels)
        await rig.start(coding)
        expected, missing = survey.survey(coding, pixels, [0] * 4), coding.missing(pixels)
        survey.fill_in(coding, pixels, [0] * 4)
        pyramid = wavelet.forward(pixels, "53", levels)
        inputs = {f"levels__{index}": raster(level) for index, level in enumerate(pyramid)}
        words = (await rig.exchange(inputs | {"pixels": raster(pixels, missing)}, ["o"]))["o"]
        found = frame_store.file_cells(coding, np.array(words, "<u4").tobytes())
        for plane in ("mll", "texture", "valid"):
            assert (getattr(found, plane) == getattr(expected, plane)).all(), plane


@bench
async def no_data(rig: Rig) -> None:
    for share in (0.0, 0.02, 0.5):
        coding, pixels = rig.scene(widest=70, tallest=70)
        await rig.start(coding)
        missing = rig.rng.random(pixels.shape[1:]) < share
        found = await rig.exchange({"i": raster(pixels, missing)}, ["records", "entries"])
        tops = range(0, coding.height, nodata.ROWS)
        payloads = [nodata.pack(missing[top : top + nodata.ROWS]) for top in tops]
        assert np.array(found["entries"], "<u8").tobytes() == b"".join(payloads)
        assert found["records"] == [
            packed(ANNOUNCEMENT, {"place": {"row": row}, "length": len(payload)})
            for row, payload in enumerate(payloads)
        ]
