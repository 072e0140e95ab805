"""The ARM's work on a scene: calibration, the mask, the decision and the first records."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.capture import GAIN_BITS, ZERO_BITS, Capture
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.features import VALUE_BITS, features, reflectance
from cloudsieve_golden.formats import grids
from cloudsieve_golden.formats.fields import MILLION, SHARE_BITS, millionths, share_steps
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.formats.header import (
    LONGEST_RUN,
    NO_DIGEST,
    Anomaly,
    Header,
    Reason,
    Verdict,
    header_record,
    parse_header,
)
from cloudsieve_golden.formats.records import CRC_BYTES, HEAD_BYTES
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.model import Declaration, Detector, Model
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.survey import Survey
from cloudsieve_golden.screening.water import water_patches

TYPICAL_GROUND = round(0.1 * (1 << GAIN_BITS))
# Low sun on snowy slopes passes 1, and the wavelet rings below 0 beside bright cloud.
MIN_PLAUSIBLE = round(-0.1 * (1 << VALUE_BITS))
MAX_PLAUSIBLE = 2 << VALUE_BITS
IMPLAUSIBLE_SHARE = 8  # More than one implausible value in so many contradicts the calibration.
DARKEST_DAY = round(0.01 * (1 << VALUE_BITS))


@dataclass(frozen=True, eq=False)
class Screening:
    """``settings`` start pass 2, and are empty for a dropped scene. ``records`` begin the part.

    ``budget_runs`` counts the runs of pass 2 that a byte budget took.
    """

    classes: NDArray[np.uint8]
    verdict: Verdict
    settings: registers.Settings
    records: tuple[bytes, ...]
    budget_runs: int = 0

    @property
    def header(self) -> Header:
        return parse_header(self.records[0][HEAD_BYTES:-CRC_BYTES])

    @property
    def keep(self) -> bool:
        return self.verdict.keep

    @property
    def reason(self) -> Reason:
        return self.verdict.reason

    @property
    def cloud_fraction(self) -> float | None:
        return self.verdict.cloud_fraction

    @property
    def blank_cells(self) -> NDArray[np.bool_]:
        return (self.classes == CellClass.SURE_CLOUD) & self.verdict.blanking

    @property
    def cloud_cells(self) -> NDArray[np.bool_]:
        return np.isin(self.classes, (CellClass.CLOUD, CellClass.SURE_CLOUD))


def stand_in(capture: Capture) -> tuple[int, ...]:
    """For each surveyed band, the sample of typical ground; mid-range if it is not calibrated."""
    lowest, highest = capture.coding.sample_range
    samples = []
    for zero, gain in map(capture.calibration, range(capture.coding.surveyed_bands)):
        typical = (zero >> ZERO_BITS) + TYPICAL_GROUND // gain if gain else (lowest + highest) // 2
        samples.append(min(max(typical, lowest), highest))
    return tuple(samples)


def despeckles(model: Model | None) -> bool:
    return model is not None and model.declaration.despeckle


def survey_settings(capture: Capture, model: Model | None) -> registers.Settings:
    return registers.survey_settings(
        capture.survey_coding, stand_in(capture), despeckles(model), capture.corrected
    )


def doubt(capture: Capture, survey: Survey, declared: Declaration) -> Reason:
    """Why a model should not judge this scene; `Reason.SCREENED` if it may."""
    coding = capture.coding
    if (declared.wavelet, declared.levels) != (coding.wavelet, coding.levels):
        return Reason.WRONG_MODEL
    bands = [band for band in map(capture.find, declared.inputs.bands) if band is not None]
    if len(bands) < len(declared.inputs.bands):
        return Reason.MISSING_BAND
    if not capture.sunlit:
        return Reason.LOW_SUN
    if not all(capture.calibration(band)[1] for band in bands):
        return Reason.NO_CALIBRATION
    return _plausibility(capture, survey, bands)


def judge_anomaly(detector: Detector, score: int, run_before: int) -> tuple[Anomaly, int]:
    """A defect is in every scene from then on, and must not end screening for good."""
    if score <= detector.threshold:
        return Anomaly.ORDINARY, 0
    run = min(run_before + 1, LONGEST_RUN)
    return Anomaly.SENSOR_FAULT if run > detector.run_limit else Anomaly.ANOMALOUS, run


def screen(capture: Capture, survey: Survey, model: Model | None) -> Screening:
    """``survey`` covers the segment's context too, which only the network reads."""
    coding, valid = capture.coding, _valid_pixels(capture, survey)
    own, masked = _cell_rows(capture)
    reason = doubt(capture, survey, model.declaration) if model else Reason.NO_MODEL
    classes = np.full(valid.shape, CellClass.CLEAR, np.uint8)
    mask = []
    if model and not reason:
        classes = model.classify(features(capture, survey, model.declaration.inputs), capture)
        classes[valid == 0] = CellClass.NO_DATA
        bias = model.declaration.inputs.mll_bias_steps
        water = water_patches(capture, survey.mll[:, own], classes[own], bias)
        mask = grids.mask_records(classes[masked], coding.part, water)
    valid_pixels = int(valid[own].sum())
    cloud_pixels = int(valid[own].sum(where=classes[own] != CellClass.CLEAR))
    sure_pixels = int(valid[own].sum(where=classes[own] == CellClass.SURE_CLOUD))
    anomaly, run, score = Anomaly.NOT_SCORED, 0, 0
    if model and model.detector and not reason and valid_pixels:
        planes = features(capture, survey, model.detector.declaration.inputs)
        score = model.detector.score(planes[:, own], valid[own] > 0)
        anomaly, run = judge_anomaly(model.detector, score, capture.anomaly_run)
    spared = bool(reason) or anomaly is Anomaly.ANOMALOUS or not capture.trusts_mask
    keep = spared or not may_drop(capture, valid_pixels, cloud_pixels, sure_pixels)
    blanking = keep and capture.blank and not spared
    step = grids.preview_step(coding, capture.preview_budget)
    verdict = Verdict(
        reason, keep, blanking, cloud_pixels, valid_pixels, step, anomaly, run, score, sure_pixels
    )
    header = header_record(Header(capture, verdict, model.digest if model else NO_DIGEST))
    return Screening(
        classes[masked],
        verdict,
        registers.encode_settings(coding, blanking) if keep else [],
        (header, *mask, *grids.preview_records(coding, survey.mll[:, own], step)),
    )


def may_drop(capture: Capture, valid: int, cloud: int, sure: int) -> bool:
    """Whether these counts of pixels are above the cloud limit, with enough that are sure."""
    cloudy = cloud * MILLION > millionths(capture.max_cloud) * valid
    return cloudy and sure << SHARE_BITS >= share_steps(capture.sure_share) * cloud


def pass_region(capture: Capture) -> Screening:
    """A region skips pass 1 and the network: its header is all that the ARM writes."""
    verdict = Verdict(Reason.REGION, True, False, 0, 0, 0)
    return Screening(
        np.full(cells.mask_shape(capture.coding), CellClass.CLEAR, np.uint8),
        verdict,
        registers.encode_settings(capture.coding, False),
        (header_record(Header(capture, verdict)),),
    )


def _cell_rows(capture: Capture) -> tuple[slice, slice]:
    """The survey's rows that belong to the segment, and those that its mask holds."""
    coding = capture.coding
    first = capture.first_cell_row
    own, masked = cells.shape(coding)[0], cells.mask_shape(coding)[0]
    return slice(first, first + own), slice(first, first + masked)


def _valid_pixels(capture: Capture, survey: Survey) -> NDArray[np.uint16]:
    """The survey's counts, with none in any cell that touches a margin."""
    coding, margins, (height, width) = capture.coding, capture.margins, capture.scene_shape
    first_row = (capture.extent.top - capture.above) >> coding.levels
    rows = first_row + np.arange(survey.valid.shape[0])
    down = _clear_of_margins(coding, rows, height, margins.top, margins.bottom)
    columns = np.arange(survey.valid.shape[1])
    across = _clear_of_margins(coding, columns, width, margins.left, margins.right)
    return survey.valid * np.outer(down, across)


def _clear_of_margins(
    coding: Coding, indices: NDArray[np.intp], pixels: int, before: int, after: int
) -> NDArray[np.bool_]:
    """Which of these cells, along a side of so many pixels, hold no pixel of either margin."""
    starts = np.maximum((indices << coding.levels) - cells.lead(coding), 0)
    ends = ((indices + 1) << coding.levels) - cells.lead(coding)
    ends[indices == cells.count(coding, pixels) - 1] = pixels
    return (starts >= before) & (ends <= pixels - after)


def _plausibility(capture: Capture, survey: Survey, bands: list[int]) -> Reason:
    """Whether the model's bands, in the cells that have data, look like sunlit reflectance."""
    own = _cell_rows(capture)[0]
    has_data, brightest = _valid_pixels(capture, survey)[own] > 0, 0
    for band in bands:
        values = reflectance(survey.mll[band, own][has_data], *capture.calibration(band))
        implausible = np.count_nonzero((values < MIN_PLAUSIBLE) | (values > MAX_PLAUSIBLE))
        if implausible * IMPLAUSIBLE_SHARE > values.size:
            return Reason.CONTRADICTED
        brightest = int(values.max(initial=brightest))
    return Reason.TOO_DARK if has_data.any() and brightest < DARKEST_DAY else Reason.SCREENED
