"""Benches from the pixels to the wavelet's output and the tap."""

import itertools
from dataclasses import replace

import numpy as np

from cloudsieve.harness.rtl import traffic
from cloudsieve.harness.rtl.beats import Beats
from cloudsieve.harness.rtl.rig import Rig, bench
from cloudsieve.harness.rtl.traffic import raster
from cloudsieve_golden import cases
from cloudsieve_golden.coding import encoder, error_bound, wavelet
from cloudsieve_golden.coding.parameters import FILL_IN_ROWS, LANES, MAX_ERROR, MAX_LEVELS
from cloudsieve_golden.screening import cells, correction, survey


@bench
async def intake(rig: Rig) -> None:
    for fill in (None, 0, 0):
        coding, pixels = rig.scene(fill=fill)
        pixels[rig.rng.random(pixels.shape) < 0.1] = 0
        await rig.start(coding)
        await rig.exchange({"i": raster(pixels)}, {"o": raster(pixels, missing=pixels == fill)})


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
        given = raster(rows, missing=missing)
        if corrected:
            correction.correct_columns(coding, pixels, tables, slice(None), stand_in)
        expected = raster(pixels, missing=missing[:, -coding.height :].any(axis=0))
        await rig.exchange({"i": Beats.joined([given] * 2)}, {"o": Beats.joined([expected] * 2)})


@bench
async def filler(rig: Rig) -> None:
    for size in ({}, {}, {"width": 2, "height": FILL_IN_ROWS + 3}):
        coding, pixels = rig.scene(**size)
        missing = rig.rng.random(pixels.shape[1:]) < 0.3
        missing[: coding.height // 2, ::3] = missing[-4:, -1] = True
        stand_in = rig.rng.integers(*coding.sample_range, LANES).tolist()
        await rig.start(coding, stand_in=stand_in)
        given = raster(pixels.copy(), missing=missing)
        correction.fill_in(pixels, missing, stand_in)
        await rig.exchange({"i": given}, {"o": raster(pixels, missing=missing)})


@bench
async def despeckler(rig: Rig) -> None:
    for on, width in ((False, 9), (True, 1), (True, 2), (True, 30)):
        coding, _ = rig.scene(width=width, height=6)
        pixels = rig.rng.integers(*coding.sample_range, (LANES, 6, width), np.int32, endpoint=True)
        missing = rig.rng.random(pixels.shape[1:]) < 0.3
        await rig.start(coding, despeckle=on)
        median = correction.median_of_three(pixels) if on else pixels
        expected = raster(median, speckle=pixels - median, missing=missing)
        await rig.exchange({"i": raster(pixels, missing=missing)}, {"o": expected})


@bench
async def divider(rig: Rig) -> None:
    for signed, fill in itertools.product((False, True), (None, 7)):
        bounds = 0, 1, int(rig.rng.integers(2, MAX_ERROR)), MAX_ERROR
        coding, _ = rig.scene(width=30, height=8, signed=signed, fill=fill, max_error=bounds)
        pixels = rig.rng.integers(*coding.sample_range, (LANES, 8, 30), np.int32)
        pixels[:, 0, :2] = coding.sample_range
        await rig.start(coding)
        bins = [error_bound.to_bins(coding, plane, band) for band, plane in enumerate(pixels)]
        await rig.exchange({"i": raster(pixels)}, {"o": raster(bins)})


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
        inputs = {"i": raster(pixels), "mask": Beats.of({"value": np.array(beats, object)})}
        blanked, cloudy = cells.expand(coding, marks) & blank, cells.expand(coding, cloud) & floor
        expected = np.where(blanked, np.array(values)[:, None, None], pixels)
        await rig.exchange(inputs, {"o": raster(expected, cloudy=cloudy)})


@bench
async def colour(rig: Rig) -> None:
    for on, signed in itertools.product((False, True), repeat=2):
        coding, pixels = rig.scene(20, 10, colour_transform=on, signed=signed)
        await rig.start(coding)
        cloudy = rig.rng.random(pixels.shape[1:]) < 0.5
        expected = raster(encoder.to_components(coding, pixels), cloudy=cloudy)
        await rig.exchange({"i": raster(pixels, cloudy=cloudy)}, {"o": expected})


@bench
async def transform(rig: Rig) -> None:
    for levels in (2, 3, 4):
        coding, pixels = rig.scene(levels=levels)
        await rig.start(coding)
        cloudy = rig.rng.random(pixels.shape[1:]) < 0.5
        expected = {f"o__{index}": Beats({}) for index in range(MAX_LEVELS)}
        for index, level in enumerate(wavelet.forward(pixels, "53", levels)):
            expected[f"o__{index}"] = traffic.level(index + 1, level, cloudy)
        await rig.exchange({"i": raster(pixels, cloudy=cloudy)}, expected)
        assert rig.port("done").value, "transform.done is low after the strip's last coefficient"


@bench
async def tap(rig: Rig) -> None:
    for levels, despeckle in ((2, True), (3, False), (4, True)):
        coding, pixels = rig.scene(levels=levels)
        await rig.start(coding, despeckle=despeckle)
        expected = survey.survey(coding, pixels, [0] * LANES, despeckle)
        missing = coding.missing(pixels)
        correction.fill_in(pixels, missing, [0] * LANES)
        median = correction.median_of_three(pixels) if despeckle else pixels
        inputs = {"pixels": raster(median, speckle=pixels - median, missing=missing)}
        for index, level in enumerate(wavelet.forward(median, "53", levels)):
            inputs[f"levels__{index}"] = raster(level)
        await rig.exchange(inputs, {"o": traffic.cell_words(coding, expected, despeckle)})


@bench
async def no_data(rig: Rig) -> None:
    for share, bands in ((0.0, 4), (0.02, 3), (0.5, 4)):
        coding, pixels = rig.scene(widest=70, tallest=70, fill=0, lossy=False)
        await rig.start(replace(coding, bands=bands, colour_transform=False))
        missing = rig.rng.random(pixels.shape) < share
        missing[bands:] = False
        strips = Beats.joined([raster(pixels, missing=missing)] * 2)
        await rig.exchange({"i": strips}, traffic.no_data([(missing[:bands], (0, 0))] * 2))
