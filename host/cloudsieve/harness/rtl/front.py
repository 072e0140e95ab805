"""Benches from the pixels to the wavelet's output and the tap."""

import itertools
from dataclasses import replace

import numpy as np

from cloudsieve.fpga import streams
from cloudsieve.harness.rtl.catalogue import BUILD
from cloudsieve.harness.rtl.rig import Rig, bench, packed, raster
from cloudsieve_golden import (
    cases,
    cells,
    correction,
    encoder,
    error_bound,
    nodata,
    survey,
    wavelet,
)
from cloudsieve_golden.coding import FILL_IN_ROWS, LANES, MAX_ERROR
from cloudsieve_hdl import layouts
from cloudsieve_hdl.layouts import MARKED_PIXEL
from cloudsieve_hdl.nodata import ANNOUNCEMENT

CORRECTED, DESPECKLED = layouts.corrected_pixel(BUILD), layouts.despeckled_pixel(BUILD)
GROUP, MASKED = layouts.group_pixel(BUILD), layouts.masked_pixel(BUILD)
COEFFICIENTS = layouts.coefficients(BUILD)


@bench
async def intake(rig: Rig) -> None:
    for fill in (None, 0, 0):
        coding, pixels = rig.scene(fill=fill)
        pixels[rig.rng.random(pixels.shape) < 0.1] = 0
        await rig.start(coding)
        beats = [packed(layouts.RAW_PIXEL, pixel) for pixel in pixels.reshape(LANES, -1).T]
        found = await rig.exchange({"i": beats}, ["o"])
        assert found["o"] == raster(MARKED_PIXEL, pixels, missing=pixels == fill)


@bench
async def corrector(rig: Rig) -> None:
    for corrected, signed in ((False, True), (True, False), (True, True)):
        coding, pixels = rig.scene(width=40, tallest=12, signed=signed)
        tables = cases.random_tables(rig.rng, coding)
        tables.gain[0, :2] = 0
        stand_in = rig.rng.integers(*coding.sample_range, LANES).tolist()
        await rig.start(coding, corrected=corrected, stand_in=stand_in)
        rows = np.hstack([tables.gain[:, None], tables.offset[:, None]] * corrected + [pixels])
        missing = rig.rng.random(rows.shape) < 0.1
        found = await rig.exchange({"i": 2 * raster(MARKED_PIXEL, rows, missing=missing)}, ["o"])
        if corrected:
            correction.correct_columns(coding, pixels, tables, slice(None), stand_in)
        any_missing = np.logical_or.reduce(missing[:, -coding.height :])
        assert found["o"] == 2 * raster(CORRECTED, pixels, missing=any_missing)


@bench
async def filler(rig: Rig) -> None:
    for size in ({}, {}, {"width": 2, "height": FILL_IN_ROWS + 3}):
        coding, pixels = rig.scene(**size)
        missing = rig.rng.random(pixels.shape[1:]) < 0.3
        missing[: coding.height // 2, ::3] = missing[-4:, -1] = True
        stand_in = rig.rng.integers(*coding.sample_range, LANES).tolist()
        await rig.start(coding, stand_in=stand_in)
        found = await rig.exchange({"i": raster(CORRECTED, pixels, missing=missing)}, ["o"])
        correction.fill_in(pixels, missing, stand_in)
        assert found["o"] == raster(CORRECTED, pixels, missing=missing)


@bench
async def despeckler(rig: Rig) -> None:
    for on, width in ((False, 9), (True, 1), (True, 2), (True, 30)):
        coding, _ = rig.scene(width=width, height=6)
        pixels = rig.rng.integers(*coding.sample_range, (LANES, 6, width), np.int32, endpoint=True)
        missing = rig.rng.random(pixels.shape[1:]) < 0.3
        await rig.start(coding, despeckle=on)
        found = await rig.exchange({"i": raster(CORRECTED, pixels, missing=missing)}, ["o"])
        median = correction.median_of_three(pixels) if on else pixels
        assert found["o"] == raster(DESPECKLED, median, speckle=pixels - median, missing=missing)


@bench
async def divider(rig: Rig) -> None:
    for signed, fill in itertools.product((False, True), (None, 7)):
        bounds = 0, 1, int(rig.rng.integers(2, MAX_ERROR)), MAX_ERROR
        coding, _ = rig.scene(width=30, height=8, signed=signed, fill=fill, max_error=bounds)
        pixels = rig.rng.integers(*coding.sample_range, (LANES, 8, 30), np.int32)
        pixels[:, 0, :2] = coding.sample_range
        await rig.start(coding)
        found = await rig.exchange({"i": raster(MARKED_PIXEL, pixels)}, ["o"])
        bins = [error_bound.to_bins(coding, plane, band) for band, plane in enumerate(pixels)]
        assert found["o"] == raster(GROUP, np.stack(bins))


@bench
async def blanker(rig: Rig) -> None:
    for blank, floor in itertools.product((False, True), (0, 1)):
        values = tuple(rig.rng.integers(100, size=LANES).tolist())
        coding, pixels = rig.scene(continued=bool(floor), cloud_floor=floor, blank_values=values)
        marks, cloud = rig.rng.random((2, *cells.mask_shape(coding))) < 0.5
        await rig.start(coding, blank=blank)
        beats = [
            sum(int(mark) << at for at, mark in enumerate(mask[row]))
            for row in range(cells.row_owners(coding)[-1] + 1)
            for mask in [marks] * blank + [cloud] * floor
        ]
        found = await rig.exchange({"i": raster(GROUP, pixels), "mask": beats}, ["o"])
        blanked, cloudy = cells.expand(coding, marks) & blank, cells.expand(coding, cloud) & floor
        expected = np.where(blanked, np.array(values)[:, None, None], pixels)
        assert found["o"] == raster(MASKED, expected, cloudy=cloudy)


@bench
async def colour(rig: Rig) -> None:
    for on, signed in itertools.product((False, True), repeat=2):
        coding, pixels = rig.scene(20, 10, colour_transform=on, signed=signed)
        await rig.start(coding)
        cloudy = rig.rng.random(pixels.shape[1:]) < 0.5
        found = await rig.exchange({"i": raster(MASKED, pixels, cloudy=cloudy)}, ["o"])
        assert found["o"] == raster(MASKED, encoder.to_components(coding, pixels), cloudy=cloudy)


@bench
async def transform(rig: Rig) -> None:
    for levels in (2, 3, 4):
        coding, pixels = rig.scene(levels=levels)
        await rig.start(coding)
        cloudy = rig.rng.random(pixels.shape[1:]) < 0.5
        beats = raster(layouts.lane_pixel(BUILD), pixels, cloudy=cloudy)
        found = await rig.exchange({"i": beats}, [f"o__{index}" for index in range(4)])
        expected = [
            raster(COEFFICIENTS, level, cloudy=cloudy[:: 1 << index, :: 1 << index])
            for index, level in enumerate(wavelet.forward(pixels, "53", levels))
        ]
        assert list(found.values()) == expected + [[]] * (4 - levels)
        assert rig.port("done").value


@bench
async def tap(rig: Rig) -> None:
    for levels, despeckle in ((2, True), (3, False), (4, True)):
        coding, pixels = rig.scene(levels=levels)
        await rig.start(coding, despeckle=despeckle)
        expected = survey.survey(coding, pixels, [0] * LANES, despeckle)
        missing = coding.missing(pixels)
        correction.fill_in(pixels, missing, [0] * LANES)
        median = correction.median_of_three(pixels) if despeckle else pixels
        inputs = {"pixels": raster(DESPECKLED, median, speckle=pixels - median, missing=missing)}
        for index, level in enumerate(wavelet.forward(median, "53", levels)):
            inputs[f"levels__{index}"] = raster(COEFFICIENTS, level)
        words = (await rig.exchange(inputs, ["o"]))["o"]
        found = streams.file_cells(coding, np.array(words, "<u4").tobytes(), despeckle)
        for plane, grid in vars(expected).items():
            assert (getattr(found, plane) == grid).all(), plane


@bench
async def no_data(rig: Rig) -> None:
    for share, bands in ((0.0, 4), (0.02, 3), (0.5, 4)):
        coding, pixels = rig.scene(widest=70, tallest=70, fill=0, lossy=False)
        await rig.start(replace(coding, bands=bands, colour_transform=False))
        missing = rig.rng.random(pixels.shape) < share
        missing[bands:] = False
        beats = raster(MARKED_PIXEL, pixels, missing=missing)
        found = await rig.exchange({"i": 2 * beats}, ["records", "entries"])
        tops = range(0, coding.height, nodata.ROWS)
        payloads = [nodata.pack(missing[:bands, top : top + nodata.ROWS]) for top in tops]
        assert np.array(found["entries"], "<u8").tobytes() == 2 * b"".join(payloads)
        assert found["records"] == [
            packed(ANNOUNCEMENT, {"place": {"strip": strip, "row": row}, "length": len(payload)})
            for strip in range(2)
            for row, payload in enumerate(payloads)
        ]
