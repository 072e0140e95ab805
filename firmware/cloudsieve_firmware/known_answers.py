"""What a sound FPGA gives in the self-test: the golden twin of c/flight/self_test.c."""

import zlib
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cloudsieve_firmware.orders import Trial
from cloudsieve_golden import payload
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.budget import CLOUD_FLOOR
from cloudsieve_golden.coding.encoder import encode
from cloudsieve_golden.coding.parameters import COLUMN_GAIN_BITS, LANES, MAX_LEVELS, Coding
from cloudsieve_golden.formats.grids import BLOCK_COLUMNS, CellClass
from cloudsieve_golden.formats.records import CRC_BYTES
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.correction import ColumnTables
from cloudsieve_golden.screening.survey import survey

Integers = NDArray[np.int64]

WIDE_COLUMNS, WIDE_ROWS = 304, 72  # One window of pass 1; the scene's own ragged edge is added.
TALL_COLUMNS, TALL_ROWS = 8, 544
PATCH_COLUMNS, PATCH_ROWS, FLAT_ROWS = 16, 8, 10
PART = 0x1555  # Halved for the tall frame, so that each bit of the number is set once.
BLANK_VALUE = 100


def known_answers(capture: Capture) -> tuple[int, ...]:
    """A digest for each `Trial`. Nothing that a frame or a telecommand sets changes them."""
    codings = _codings(capture.coding)
    return tuple(_answer(trial, codings[trial], capture.corrected) for trial in Trial)


def trials_of(capture: Capture) -> dict[Trial, Coding]:
    """Those that the firmware runs for this scene, as it will use the logic that they are for."""
    coding = capture.coding
    is_needed = {
        Trial.BOUNDED: bool(coding.max_error or capture.blank),
        Trial.COARSE: bool(coding.drops_detail or capture.max_bytes),
        Trial.TALL_SURVEY: coding.height > WIDE_ROWS,
        Trial.TALL_EXACT: coding.height > WIDE_ROWS,
    }
    return {trial: each for trial, each in _codings(coding).items() if is_needed.get(trial, True)}


def _codings(scene: Coding) -> dict[Trial, Coding]:
    ragged, bands = (scene.width - 1) % (1 << MAX_LEVELS) + 1, range(min(scene.bands, LANES + 1))
    wide = replace(
        scene,
        width=min(scene.width, WIDE_COLUMNS + ragged),
        height=WIDE_ROWS,
        bands=len(bands),
        part=PART,
        continued=False,
        dropped_planes=(),
        max_error=(),
        cloud_floor=0,
        blank_values=(),
        omitted_resolutions=0,
    )
    tall = replace(wide, width=min(wide.width, TALL_COLUMNS), height=TALL_ROWS, part=PART >> 1)
    return {
        Trial.SURVEY: wide,
        Trial.EXACT: wide,
        Trial.BOUNDED: replace(wide, max_error=tuple(1 + band**2 for band in bands)),
        Trial.COARSE: replace(
            wide,
            cloud_floor=CLOUD_FLOOR,
            blank_values=tuple(BLANK_VALUE + band for band in bands),
            dropped_planes=tuple(tuple((b + s) % 8 for s in range(wide.subbands)) for b in bands),
        ),
        Trial.TALL_SURVEY: tall,
        Trial.TALL_EXACT: replace(tall, continued=True),
    }


@lru_cache
def _answer(trial: Trial, coding: Coding, is_corrected: bool) -> int:
    if trial in (Trial.SURVEY, Trial.TALL_SURVEY):
        has_tables = is_corrected and trial is Trial.SURVEY
        return _survey_digest(coding, _tables(coding) if has_tables else None)
    has_mask = trial in (Trial.BOUNDED, Trial.COARSE)
    return _coding_digest(coding, _classes(coding) if has_mask else None)


def _survey_digest(coding: Coding, tables: ColumnTables | None) -> int:
    bands = coding.surveyed_bands
    stand_in = [sum(coding.sample_range) >> 1] * bands
    found = survey(coding, known_frame(coding), stand_in, True, tables)
    grid = np.zeros(cells.shape(coding), payload.CELL)
    grid["mll"][..., :bands] = found.mll.transpose(1, 2, 0)
    grid["texture"][..., : coding.levels, :bands] = found.texture.transpose(2, 3, 0, 1)
    grid["speckle"][..., :bands] = found.speckle.transpose(1, 2, 0)
    grid["valid"] = found.valid
    return zlib.crc32(grid.view(np.uint8).data)


def _coding_digest(coding: Coding, classes: Integers | None = None) -> int:
    blanked = None if classes is None else classes == CellClass.SURE_CLOUD
    cloudy = None if classes is None else classes != CellClass.CLEAR
    return sum(
        zlib.crc32(record[:-CRC_BYTES], int.from_bytes(record[-CRC_BYTES:], "little"))
        for record in encode(coding, known_frame(coding), blanked, cloudy)
    ) % (1 << 32)


def _noise(seed: ArrayLike) -> Integers:
    value = (np.asarray(seed).astype(np.uint32) + 1) * np.uint32(0x9E3779B1)
    return np.asarray((value ^ value >> 15) * np.uint32(0x85EBCA6B) >> 8, np.int64)


def known_frame(coding: Coding) -> Integers:
    """Patches of noise of every size, dense or sparse; known_frames.c gives the reasons."""
    band, row, column = np.ogrid[: coding.bands, : coding.height, : coding.width]
    depth, lowest, is_flat = coding.depth, coding.sample_range[0], row + FLAT_ROWS >= coding.height
    left = column // PATCH_COLUMNS * PATCH_COLUMNS
    patch = np.where(is_flat, 0, _noise(row // PATCH_ROWS << 16 | left))
    level = _noise(np.where(is_flat, 0, row // 32 << 16 | left // 64 << 8) | band)
    reach = (1 << ((patch & 15) + 1) * depth // 16) - 1
    size = np.where(is_flat, 0, np.where(patch & 16, reach, reach >> depth // 2))
    grain = _noise(band << 24 | row << 12 | column)
    noisy = (level + (grain & size)) % (1 << depth)
    if coding.fill is not None:
        noisy = np.where(patch >> 8 & 7 == 1, coding.fill - lowest, noisy)
    is_skipped = (patch & 32 > 0) & (grain >> 20 & 7 > 0)
    return np.where(is_skipped, level % (1 << depth), noisy) + lowest


def _tables(coding: Coding) -> ColumnTables:
    grain = _noise(np.arange(coding.width * LANES)).reshape(-1, LANES).T
    gain = np.where(grain >> 19, (3 << COLUMN_GAIN_BITS) // 4 + (grain & 0x1FFF), 0)
    return ColumnTables(gain.astype(np.uint16), ((grain >> 13 & 63) - 32).astype(np.int16))


def _classes(coding: Coding) -> Integers:
    rows, columns = cells.shape(coding)
    words = _noise(np.arange(rows * -(-columns // BLOCK_COLUMNS))).reshape(rows, -1, 1)
    classes = (words >> 2 * np.arange(BLOCK_COLUMNS) & 3).reshape(rows, -1)[:, :columns]
    return np.asarray(np.minimum(classes, CellClass.SURE_CLOUD))
