"""The ARM's work on a scene: calibration, the mask, the decision and the first records."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden import grids, registers
from cloudsieve_golden.capture import GAIN_BITS, PARTS, ZERO_BITS, Capture
from cloudsieve_golden.features import VALUE_BITS, features, reflectance
from cloudsieve_golden.grids import CellClass
from cloudsieve_golden.header import (
    LONGEST_RUN,
    NO_DIGEST,
    Anomaly,
    Header,
    Reason,
    Verdict,
    header_record,
)
from cloudsieve_golden.model import Declaration, Detector, Model
from cloudsieve_golden.survey import Survey

TYPICAL_GROUND = round(0.1 * (1 << GAIN_BITS))
# Low sun on snowy slopes passes 1, and the wavelet rings below 0 beside bright cloud.
LEAST_PLAUSIBLE = round(-0.1 * (1 << VALUE_BITS))
MOST_PLAUSIBLE = 2 << VALUE_BITS
IMPLAUSIBLE_SHARE = 8  # More than one implausible value in so many contradicts the calibration.
DARKEST_DAY = round(0.01 * (1 << VALUE_BITS))


@dataclass(frozen=True, eq=False)
class Screening:
    """``settings`` start pass 2, and are empty for a dropped scene. ``records`` begin the file."""

    classes: NDArray[np.uint8]
    verdict: Verdict
    settings: registers.Settings
    records: tuple[bytes, ...]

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


def stand_in(capture: Capture) -> tuple[int, ...]:
    """For each band, the sample of typical ground; mid-range where it is not calibrated."""
    lowest, highest = capture.coding.sample_range
    samples = []
    for zero, gain in map(capture.calibration, range(len(capture.bands))):
        typical = (zero >> ZERO_BITS) + TYPICAL_GROUND // gain if gain else (lowest + highest) // 2
        samples.append(min(max(typical, lowest), highest))
    return tuple(samples)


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
    coding, has_data = capture.coding, survey.valid > 0
    model = model and model.after_run(capture.anomaly_run)
    reason = doubt(capture, survey, model.declaration) if model else Reason.NO_MODEL
    classes = np.full(has_data.shape, CellClass.CLEAR, np.uint8)
    mask = []
    if model and not reason:
        classes = model.classify(features(capture, survey, model.declaration.inputs))
        classes[~has_data] = CellClass.NO_DATA
        mask = grids.mask_records(classes)
    valid_pixels = int(survey.valid.sum())
    cloud_pixels = int(survey.valid.sum(where=classes != CellClass.CLEAR))
    anomaly, run, score = Anomaly.NOT_SCORED, 0, 0
    if model and model.detector and not reason and valid_pixels:
        planes = features(capture, survey, model.detector.declaration.inputs)
        score = model.detector.score(planes, has_data)
        anomaly, run = judge_anomaly(model.detector, score, capture.anomaly_run)
    spared = anomaly is Anomaly.ANOMALOUS
    keep = spared or cloud_pixels * PARTS <= capture.max_cloud_parts * valid_pixels
    blanking = keep and capture.blank and not reason and not spared
    step = grids.preview_step(coding, capture.preview_budget)
    verdict = Verdict(reason, keep, blanking, cloud_pixels, valid_pixels, step, anomaly, run, score)
    header = header_record(Header(capture, verdict, model.digest if model else NO_DIGEST))
    return Screening(
        classes,
        verdict,
        registers.encode_settings(coding, blanking) if keep else [],
        (header, *mask, *grids.preview_records(coding, survey.mll, step)),
    )


def _plausibility(capture: Capture, survey: Survey, bands: list[int]) -> Reason:
    """Whether the model's bands, in the cells that have data, look like sunlit reflectance."""
    has_data, brightest = survey.valid > 0, 0
    for band in bands:
        values = reflectance(survey.mll[band][has_data], *capture.calibration(band))
        implausible = np.count_nonzero((values < LEAST_PLAUSIBLE) | (values > MOST_PLAUSIBLE))
        if implausible * IMPLAUSIBLE_SHARE > values.size:
            return Reason.CONTRADICTED
        brightest = int(values.max(initial=brightest))
    return Reason.TOO_DARK if has_data.any() and brightest < DARKEST_DAY else Reason.SCREENED
